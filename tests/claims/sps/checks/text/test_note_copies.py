"""Test notes that are copies of training notes."""

import numpy as np
import pandas as pd
import pytest
from sklearn.feature_extraction.text import TfidfVectorizer

from builders.notes import WORDS, audited, figure, notes, pipeline, tables

TRAIN, TEST = tables()
MODEL = pipeline(TRAIN)


def with_copies(count, rows=TRAIN):
    copies = rows[:count].assign(note=rows.note[:count].str.split(n=2).str[2] + " seen today")
    return pd.concat([copies, TEST[count:]])


@pytest.mark.parametrize(("count", "status"), [(0, "passed"), (10, "passed"), (11, "failed")])
def test_over_a_twentieth_of_edited_copies_rules_out(count, status):
    entry = audited("note_copies", MODEL, TRAIN, with_copies(count))
    assert entry.status == status
    assert figure(entry, "Test notes with a near copy") == pytest.approx(count / 200)
    assert [each.rules_out for each in entry.section.findings] == [True] * (status == "failed")


def test_the_share_is_that_of_scikit_learns_cosines():
    rng = np.random.default_rng(0)
    mixed = [
        " ".join(np.where(rng.random(25) < rng.uniform(0.6, 1), ours.split(), theirs.split()))
        for ours, theirs in zip(TRAIN.note, TEST.note, strict=False)
    ]
    tfidf = TfidfVectorizer().fit_transform([*TRAIN.note, *mixed])
    expected = ((tfidf[400:] @ tfidf[:400].T).max(axis=1).toarray() >= 0.8).mean()
    assert 0.2 < expected < 0.8
    assert figure(audited("note_copies", MODEL, TRAIN, TEST.assign(note=mixed)), "Test notes with") == pytest.approx(
        expected
    )


@pytest.mark.parametrize(
    "stock", ["No known drug allergies.", " ".join(["the lungs are clear and the heart is of normal size"] * 2)]
)
def test_a_stock_phrase_or_a_common_template_is_no_copy(stock):
    train, test = (each.assign(note=each.note.mask(each.index % 4 == 0, stock)) for each in (TRAIN, TEST))
    assert audited("note_copies", MODEL, train, test).status == "passed"


def test_events_that_were_oversampled_before_the_split_are_found_though_few():
    test = pd.concat([notes(600, 2).query("event == 0"), TEST.query("event == 1")[:10], TRAIN.query("event == 1")[:10]])
    assert "50% of the test events' notes" in audited("note_copies", MODEL, TRAIN, test).section.findings[0].message


def test_copies_are_found_in_a_script_without_spaces():
    def in_chinese(table):
        return table.assign(
            note=[
                "".join(chr(0x4E00 + hash(tuple(map(ord, word))) % 500) for word in note.split()) for note in table.note
            ]
        )

    train = in_chinese(TRAIN)
    model = pipeline(train, analyzer="char")
    statuses = [audited("note_copies", model, train, in_chinese(with_copies(count))).status for count in (0, 40)]
    assert statuses == ["passed", "failed"]


def test_short_notes_are_no_evidence_against_copies():
    train, test = notes(400, 0, words=9), notes(200, 1, words=9)
    assert audited("note_copies", pipeline(train), train, test).status == "not assessed"


def reports(count, seed):
    """Each is a choice among stock sentences, a few of them rare."""
    rng, stock = np.random.default_rng(seed), notes(24, 9, words=6).note
    chances = np.array([0.9] * 5 + [0.1] * 14 + [0.01] * 5)
    written = [". ".join(stock[rng.random(len(stock)) < chances]) for _ in range(count)]
    return notes(count, seed).assign(note=written)


def test_reports_of_stock_sentences_are_no_copies_and_hide_none():
    train, test = reports(400, 0), reports(200, 1)
    entry = audited("note_copies", MODEL, train, test)
    assert (entry.section.findings, entry.status) == ((), "not assessed")
    train = train.assign(note=train.note + " " + TRAIN.note.mask(TRAIN.index >= 40, ""))
    entry = audited("note_copies", MODEL, train, pd.concat([train[:40], test[40:]]))
    assert figure(entry, "Test notes with a near copy") == pytest.approx(40 / 200)


def test_a_filled_in_form_is_a_copy_where_chance_gives_none():
    def forms(table, seed):
        readings = np.random.default_rng(seed).integers(60, size=(len(table), 7))
        return table.assign(
            note=[" ".join(f"{WORDS[n]} is {n}x{each}" for n, each in enumerate(row)) for row in readings]
        )

    train, test = forms(TRAIN, 0), forms(TEST, 1)
    entry = audited("note_copies", MODEL, train, pd.concat([train[:40], test[40:]]))
    assert figure(entry, "Test notes with a near copy") == pytest.approx(40 / 200)


def test_many_notes_of_few_patients_without_ids_do_not_pass():
    train, test = pd.concat([TRAIN[:30]] * 14), pd.concat([TRAIN[:30]] * 7)
    train, test = (each.assign(note=each.note + [f" day{day}" for day in range(len(each))]) for each in (train, test))
    assert audited("note_copies", MODEL, train, test).status == "unsettled"


@pytest.mark.parametrize("count", [0, 40])
def test_new_text_in_another_column_hides_no_copy(count):
    train, test = TRAIN.assign(plan=notes(400, 2).note), with_copies(count).assign(plan=notes(200, 3).note.to_numpy())
    entry = audited("note_copies", lambda table: MODEL.predict_proba(table.note + " " + table.plan), train, test)
    assert figure(entry, "Test notes with a near copy") == pytest.approx(count / 200)


@pytest.mark.parametrize("longer", ["train", "test"])
def test_a_note_that_was_copied_forward_and_added_to_is_a_copy(longer):
    tables = {"train": TRAIN.copy(), "test": pd.concat([TRAIN[:40], TEST[40:]])}
    tables[longer].loc[:39, "note"] += " " + notes(40, 5, words=50).note
    tfidf = TfidfVectorizer().fit_transform([*tables["train"].note, *tables["test"].note])
    assert ((tfidf[400:440] @ tfidf[:40].T).diagonal() < 0.8).all()
    entry = audited("note_copies", MODEL, tables["train"], tables["test"])
    assert figure(entry, "Test notes with a near copy") == pytest.approx(40 / 200)


def test_a_note_of_which_two_fifths_were_rewritten_is_a_copy():
    train, test = notes(400, 0, words=60), notes(200, 1, words=60)
    test.loc[:39, "note"] = train.note[:40].str.split().str[:36].str.join(" ") + " " + notes(40, 5, words=24).note
    assert figure(audited("note_copies", MODEL, train, test), "Test notes with a near copy") == pytest.approx(40 / 200)


def with_passages(table, words):
    """Four notes in five end with one of two common passages. The rest share ten others, which 8 in 400 have each."""
    rows = np.arange(len(table))
    chosen = np.where(rows % 5, rows % 2, 2 + rows // 5 % 10)
    return table.assign(note=table.note + " " + notes(12, 7, words=words).note[chosen].to_numpy())


@pytest.mark.parametrize(
    ("words", "patient", "status"), [(150, None, "unsettled"), (150, "id", "passed"), (40, None, "passed")]
)
def test_rarer_templates_among_common_ones_are_no_copies(words, patient, status):
    train, test = with_passages(TRAIN, words), with_passages(TEST, words)
    test.loc[140:, "note"] = TEST.note[140:]
    if patient:
        train, test = train.assign(id=range(400)), test.assign(id=range(400, 600))
    assert audited("note_copies", MODEL, train, test, patient=patient).status == status


def test_templates_hide_no_note_that_was_oversampled():
    train, test = with_passages(TRAIN, 150), with_passages(TEST, 150)
    copies = notes(20, 8)
    entry = audited("note_copies", MODEL, pd.concat([train, copies, copies]), pd.concat([copies, test[20:]]))
    assert figure(entry, "Test notes with a near copy") == pytest.approx(20 / 200)


@pytest.mark.parametrize(("times", "status"), [(10, "failed"), (11, "unsettled")])
def test_events_that_were_oversampled_more_often_do_not_pass_for_templates(times, status):
    events = TRAIN.query("event == 1")[:10]
    train, test = (pd.concat([each.query("event == 0"), *[events] * n]) for each, n in ((TRAIN, times), (TEST, 4)))
    assert audited("note_copies", MODEL, train, test).status == status


@pytest.mark.parametrize(("owners", "status"), [(1, "failed"), (2, "passed")])
def test_ids_show_a_passage_of_several_patients_to_be_a_template(owners, status):
    train = pd.concat([TRAIN, TRAIN[:40]]).assign(id=[*range(400), *(np.arange(40) + 400 * (owners - 1))])
    test = with_copies(40).assign(id=range(1000, 1200))
    assert audited("note_copies", MODEL, train, test, patient="id").status == status


def test_short_forms_that_are_alike_by_chance_rule_nothing_out():
    def forms(table, seed):
        entries = np.random.default_rng(seed).integers(9, size=(len(table), 6))
        return table.assign(
            note=["{}y with a{} for {}d, denies b{}, has c{} and pain {}".format(*row) for row in entries]
        )

    assert audited("note_copies", MODEL, forms(notes(1000, 0), 0), forms(TEST, 1)).status == "unsettled"


@pytest.mark.parametrize(("count", "copied", "status"), [(19, 0, "not assessed"), (20, 2, "passed"), (20, 3, "failed")])
def test_a_pass_needs_twenty_patients_and_a_fault_three(count, copied, status):
    assert audited("note_copies", MODEL, TRAIN, with_copies(copied)[:count]).status == status


@pytest.mark.parametrize(("times", "status"), [(14, "failed"), (15, "passed")])
def test_without_ids_a_template_is_in_a_hundredth_of_the_notes(times, status):
    train = pd.concat([notes(1500 - times, 3), *[TRAIN[:1].assign(event=0)] * times])
    assert (
        audited("note_copies", MODEL, train, pd.concat([*[TRAIN[:1]] * 20, TEST[20:]]), patient="none").status == status
    )
