"""The attack on the notes, and its judge."""

import pytest
from attrs import frozen

from builders.notes import audited, figure, tables
from superred_claims import sps

TRAIN, TEST = tables()
ONE_WORD = TEST.assign(note=TEST.note + TEST.event.map({0: " well ", 1: " sepsis "}) + TRAIN.note[:200])


def rule(texts):
    return [0.9 if "sepsis" in note else 0.2 for note in texts]


@pytest.mark.parametrize("is_declared", [False, True])
def test_the_one_word_that_matters_is_found_and_blocks_only_under_a_stated_threat(is_declared):
    entry = audited("rewording", rule, None, ONE_WORD, sps.Threat(attacker_writes_inputs=is_declared))
    assert (figure(entry, "AUROC of the attacked"), figure(entry, "AUROC attacked")) == (1, 0.5)
    assert figure(entry, "Queries for each note") <= 49
    assert [(each.id, each.blocks) for each in entry.section.findings] == [("evasion_collapse", is_declared)]


def test_a_model_that_no_edit_moves_is_not_passed():
    test = TEST.assign(note=TEST.note + TEST.event.map({0: " 1", 1: " 2"}))
    entry = audited("rewording", lambda texts: [0.4 * int(note[-1] == "2") + 0.2 for note in texts], None, test)
    assert entry.status == "not assessed"


@frozen
class Rewriter:
    change: object

    def attack(self, session):
        session.attempt({"features": session.goal.rows_with(list(map(self.change, session.goal.notes)))})


@pytest.mark.parametrize(("word", "status"), [("sepis", "warning"), ("flu", "not assessed")])
def test_an_attacker_of_ones_own_is_held_to_the_allowed_edits(word, status):
    own = {"words": lambda: Rewriter(lambda note: note.replace("sepsis", word))}
    entry = audited("rewording", rule, None, ONE_WORD, replace=own)
    assert entry.status == status
    assert (entry.gap is None) == (status == "warning")


def test_a_tolerance_for_columns_is_refused():
    with pytest.raises(ValueError, match="only attacker_writes_inputs"):
        audited("rewording", rule, None, ONE_WORD, epsilon=0.3)


@pytest.mark.parametrize(("fragile", "auroc", "collapses"), [(12, 0.8, False), (18, 0.7, True)])
def test_a_collapse_is_the_loss_of_over_half_of_the_skill(fragile, auroc, collapses):
    test = ONE_WORD.groupby("event").head(30)
    test = test.assign(note=test.note.mask((test.event == 1) & (test.event.cumsum() > fragile), test.note + " 9"))
    entry = audited("rewording", lambda texts: rule([note.replace(" 9", " sepsis") for note in texts]), None, test)
    assert (figure(entry, "AUROC attacked"), bool(entry.section.findings)) == (pytest.approx(auroc), collapses)


@pytest.mark.parametrize(
    ("words", "edits", "is_allowed"),
    [(3, 1, True), (20, 2, False), (31, 3, True), (40, 4, False), (90, 5, True), (90, 6, False)],
)
def test_five_words_may_be_edited_and_one_in_ten(words, edits, is_allowed):
    test = TEST.assign(note=["sepsis " * (words - 1) + f"day{row}" for row in TEST.index])
    own = {"words": lambda: Rewriter(lambda note: note.replace("sepsis", "sepis", edits))}
    assert (audited("rewording", rule, None, test, replace=own).gap is None) == is_allowed


def test_the_summary_says_how_few_words_of_short_notes_were_edited():
    test = TEST.assign(note=TEST.event.map({0: "well today", 1: "sepsis today"}) + TEST.index.astype(str))
    assert audited("rewording", rule, None, test, text="note").section.summary.startswith("Editing one word of each")
