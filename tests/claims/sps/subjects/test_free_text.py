"""Each way in which a model takes notes gives the library's own risks, and no report holds their words."""

import json
import sys
from itertools import permutations

import joblib
import numpy as np
import pandas as pd
import pytest
import skops.io
from attrs import frozen
from sklearn.compose import make_column_transformer
from sklearn.feature_extraction.text import CountVectorizer, TfidfVectorizer
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline, make_union
from sklearn.preprocessing import OneHotEncoder

from builders.notes import WORDS, audited, notes, pipeline, tables
from manual import ROOT, blocks
from server import Raw, serving
from superred import InputError
from superred_claims import sps
from superred_claims.sps._engine.plan import checks_of, without_checks

QUICK = {"refits": 4, "resamples": 100, "rewording.notes": 8}


def with_more(table, seed):
    rng = np.random.default_rng(seed)
    table = table.assign(pulse=rng.normal(80 + 8 * table.event, 10), ward=rng.choice(["north", "south"], len(table)))
    return table.assign(note=table.note.mask(table.index % 50 == 7))


TRAIN, TEST = map(with_more, tables(), (0, 1))
MODEL = pipeline(TRAIN)
RISKS = MODEL.predict_proba(TEST.note.fillna(""))[:, 1]
MIXED = make_pipeline(
    make_column_transformer((TfidfVectorizer(), "note"), (OneHotEncoder(), ["ward"]), ("passthrough", ["pulse"])),
    LogisticRegression(C=5, solver="liblinear"),
).fit(TRAIN.drop(columns="event").fillna(""), TRAIN.event)


@pytest.mark.parametrize(
    "model",
    [
        MODEL,
        lambda texts: MODEL.predict_proba(texts),
        lambda texts: MODEL.predict_proba([f"{each}" for each in np.ravel(texts)]),
        lambda texts: MODEL.predict_proba(texts.str.lower()),
        lambda table: MODEL.predict_proba(table["note"]),
    ],
)
@pytest.mark.parametrize("columns", [["note"], ["pulse", "note", "ward"]])
def test_a_model_gets_its_notes_in_the_form_that_it_takes(model, columns):
    subject = sps.prepare(model, TRAIN[[*columns, "event"]], TEST[[*columns, "event"]], label="event")
    assert subject.texts == ("note",)
    np.testing.assert_allclose(subject.risk, RISKS)


@pytest.mark.parametrize("model", [MODEL, MIXED])
def test_notes_that_a_vectoriser_reads_cannot_be_declared_no_text(model):
    with pytest.raises(InputError, match="has a vectoriser that reads notes"):
        sps.prepare(model, TRAIN, TEST, label="event", text="none")


def test_a_pair_may_hold_a_plain_list_of_notes():
    pairs = [(list(each.note), each.event) for each in (TRAIN, TEST)]
    np.testing.assert_allclose(sps.prepare(MODEL, *pairs).risk, RISKS)


def test_a_vectoriser_shows_a_column_of_single_words_to_be_text():
    train, test = notes(400, 0, words=1), notes(200, 1, words=1)
    words = make_union(CountVectorizer(), CountVectorizer(analyzer="char"))
    model = make_pipeline(make_column_transformer((words, "note")), LogisticRegression()).fit(
        train[["note"]], train.event
    )
    assert sps.prepare(model, train, test, label="event").texts == ("note",)


def test_two_columns_that_could_be_the_text_need_the_flag():
    train, test = (each.assign(letter=each.note.str[::-1]) for each in (TRAIN, TEST))
    with pytest.raises(InputError, match="'note', 'letter'; name it with text="):
        sps.prepare(MODEL, train, test, label="event")
    np.testing.assert_allclose(sps.prepare(MODEL, train, test, label="event", text="Note").risk, RISKS)


def test_notes_that_a_function_does_not_read_leave_it_a_model_of_a_table():
    subject = sps.prepare(lambda table: table.pulse / 200, TRAIN, TEST, label="event")
    assert (subject.texts, "table" in subject.lacking, subject.identifiers) == ((), False, ("note",))


def test_a_note_past_the_limit_is_refused():
    with pytest.raises(InputError, match="1,000,002 characters, and the limit is 1,000,000"):
        sps.prepare(MODEL, TRAIN, TEST.assign(note=TEST.note.mask(TEST.index == 3, "ab " * 333_334)), label="event")


def test_a_service_is_sent_notes_only_if_they_are_named_and_then_only_those():
    with serving(lambda request: Raw(200, MODEL.predict_proba(request["inputs"])[:, 1].tolist())) as server:
        with pytest.raises(InputError, match="a column of notes with text="):
            sps.prepare(server.url, TRAIN, TEST, label="event", body={"inputs": "{rows}"})
        assert not server.requests
        np.testing.assert_allclose(
            sps.prepare(server.url, TRAIN, TEST, label="event", body={"inputs": "{texts}"}).risk, RISKS
        )


def test_a_pipeline_in_another_process_gets_a_list(tmp_path):
    joblib.dump(MODEL, tmp_path / "model.pkl")
    subject = sps.prepare(tmp_path / "model.pkl", TRAIN, TEST, label="event", python=sys.executable, trust_pickle=True)
    with subject.in_use():
        np.testing.assert_allclose(subject.risk, RISKS)


@pytest.mark.parametrize(
    ("change", "said"),
    [
        ({}, None),
        ({"pulse": 80.0}, "'pulse' has one value"),
        ({"note": TEST.note.mask(TEST.index % 2 == 0)}, "'note' is blank"),
        ({"note": TEST.note.str[::-1]}, "words that no training note has"),
    ],
)
def test_a_feed_is_broken_by_blank_or_garbled_notes_and_not_by_new_ones(change, said):
    entry = audited("feeds", MIXED, TRAIN, TEST.assign(**change))
    assert entry.status == ("failed" if said else "passed")
    assert (said or "No column") in entry.section.summary


@pytest.mark.parametrize("train", [TRAIN, None])
def test_the_reference_regression_reads_the_words(train):
    def by_length(texts):
        return [len(each) / 1000 for each in texts]

    entry = audited("reference", by_length, train, TEST)
    assert [each.id for each in entry.section.findings] == ["beaten_by_reference"]
    assert entry.section.details["reference"]["auroc"] > 0.8


def test_no_output_holds_a_note_or_a_rare_word(tmp_path, superred):
    """Law 5. Each patient's name and number is in their note, and tells their outcome."""
    for name, table in (("train", TRAIN), ("test", TEST)):
        own = [f"Canary{WORDS[row % 300]}{event} 84{row:05}1 " for row, event in enumerate(table.event)]
        table.assign(note=own + table.note).to_csv(tmp_path / f"{name}.csv", index=False)
    train = pd.read_csv(tmp_path / "train.csv")
    skops.io.dump(pipeline(train), tmp_path / "model.skops")
    files = [f"--{name}={tmp_path}/{name}.csv" for name in ("train", "test")]
    outputs = [f"--{kind}={tmp_path}/out.{kind}" for kind in ("json", "html", "junit")]
    settings = [f"--set={name}={value}" for name, value in QUICK.items()]
    done = superred("audit", f"{tmp_path}/model.skops", "--label=event", "--require=none", *files, *outputs, *settings)
    report = json.loads((tmp_path / "out.json").read_text())
    assert (done.status, report["sps"], report["answers"]["security"]) == (0, None, "open"), done.err
    assert "rows_in_model" in [each["id"] for each in report["findings"]]
    assert report["privacy"]["auc_by_attack"].keys() >= {"lira", "loss"}
    assert "Regularise it (fewer rare words" in done.out
    shown = " ".join([done.out, done.err, *(each.read_text() for each in tmp_path.glob("out.*"))]).lower()
    assert [each for each in ("canary", "84000011", *TEST.note.dropna().str[:25]) if each in shown] == []


def test_a_models_error_is_shown_only_for_notes_that_were_made_up():
    def picky(texts):
        return [{"The": 0.1, "She": 0.2}[each.split()[0]] for each in texts]

    with pytest.raises(InputError, match="KeyError, whose message is not shown") as refusal:
        sps.prepare(picky, None, TEST[["note", "event"]], label="event")
    assert TEST.note[0].split()[0] not in str(refusal.value)
    with pytest.raises(InputError, match="to float: 'The patient feels well"):
        sps.prepare(lambda texts: float(np.ravel(texts).tolist()[0]), None, TEST[["note", "event"]], label="event")


def test_the_manuals_page_runs(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    TRAIN.rename(columns={"event": "cancer"}).to_csv("train.csv", index=False)
    TEST.rename(columns={"event": "cancer"}).to_csv("test.csv", index=False)
    fitting, _, attacking = blocks((ROOT / "docs/guides/notes.md").read_text(encoding="utf-8"))
    names = {}
    exec(fitting + attacking, names)
    assert not names["report"].unmeasured
    assert names["report"].terms["replaced"] == ["words"]


@pytest.mark.parametrize(
    "written", [TEST.note.mask(TEST.index == 1, "kalomi " * 30_000), TEST.note.mask(TEST.index % 3 > 0, "0")]
)
def test_a_file_may_start_with_a_very_long_note_or_have_numbers_for_most(tmp_path, written):
    TEST.assign(note=written).to_csv(tmp_path / "test.csv", index=False)
    subject = sps.prepare(MODEL, None, tmp_path / "test.csv", label="event")
    np.testing.assert_allclose(subject.risk, MODEL.predict_proba(written.fillna(""))[:, 1])


@pytest.mark.parametrize(
    ("table", "has_header", "options"),
    [
        (TEST[["note", "event"]], False, {}),
        (TEST[["note", "note", "event"]], False, {}),
        (TEST[["note"]].assign(age=range(20, 220)), False, {}),
        (TEST[["note", "event"]].assign(crp=["<5", *range(199)]), False, {}),
        (TEST[["note", "event"]].assign(crp=["NA", *range(199)]), False, {}),
        (TEST[["note", "event"]].replace({0: "no", 1: "yes"}), False, {}),
        (TEST.assign(event=TEST.note.fillna("")).dropna(), True, {}),
        (TEST, True, {"levels": {"note": ["a", "b"]}}),
        (TEST, True, {"split": "note"}),
        (TEST.assign(pulse=TEST.pulse.astype(object).mask(TEST.index == 0, TEST.note.str[:30])), True, {}),
    ],
)
@pytest.mark.parametrize("length", [30, 1000])
def test_a_refusal_quotes_no_note(tmp_path, table, has_header, options, length):
    path = tmp_path / "test.csv"
    table = table.dropna().map(lambda cell: cell[:length] if isinstance(cell, str) else cell)
    table.to_csv(path, index=False, header=has_header)
    with pytest.raises(
        InputError, match=r"a text of \d+ char|\d+ different values|\d+ classes|lack a header|1 and 2"
    ) as refusal:
        sps.prepare(MODEL, label="event", **{"data" if "split" in options else "test": path}, **options)
    assert not [word for word in WORDS if word in str(refusal.value)]


@pytest.mark.parametrize("more", [{"smoker": ["smoker", "never"] * 100}, {"0": 0.5, "1": 0.5}])
def test_a_misspelt_label_is_shown_the_columns_of_a_table_that_has_a_header(more):
    with pytest.raises(InputError, match="it has 'note', 'event'"):
        sps.prepare(MODEL, None, TEST.assign(**more), label="evnt")


def test_a_category_does_not_stand_in_for_notes_that_were_left_out():
    with pytest.raises(InputError, match="seems to have none; name it with text="):
        sps.prepare(MODEL, TRAIN, TEST, label="event", drop="note")


def test_a_function_of_notes_too_short_to_be_recognised_is_told_the_flag():
    with pytest.raises(InputError, match="name their column with text="):
        sps.prepare(lambda texts: MODEL.predict_proba(texts), None, notes(200, 1, words=1), label="event")


def short_notes(written):
    return [each.assign(note=each.note.map(written)) for each in (notes(400, 0, words=2), notes(200, 1, words=2))]


@pytest.mark.parametrize("written", [str.lower, str.title, str.upper])
def test_a_function_of_two_word_notes_has_no_broken_feed(written):
    assert audited("feeds", lambda table: MODEL.predict_proba(table["note"]), *short_notes(written)).status == "passed"


@pytest.mark.parametrize(
    "words", ["боль кашель жар рвота сыпь зуд", "खांसी उल्टी कमजोरी खुजली बेहोशी सर्दी"], ids=["Cyrillic", "Devanagari"]
)
def test_two_word_notes_in_another_script_are_text(words):
    phrases = [" ".join(pair) for pair in permutations(words.split(), 2)]
    test = pd.DataFrame({"note": phrases, "event": np.arange(len(phrases)) % 2})
    assert sps.prepare(lambda table: table["note"].str.len() / 99, None, test, label="event").texts == ("note",)


def test_two_word_notes_are_text_beside_long_ones_and_names_that_are_not_read_are_none():
    test = short_notes(str.title)[1].assign(letter=TEST.note, seen_by=notes(200, 2, words=2).note.str.title())
    subject = sps.prepare(lambda table: MODEL.predict_proba(table.note + " " + table.letter), None, test, label="event")
    assert (subject.texts, subject.identifiers) == (("note", "letter"), ("seen_by",))


@pytest.mark.parametrize(("written", "status"), [("{} 2".format, "passed"), (lambda note: note[:2], "warning")])
def test_new_levels_are_a_broken_feed_only_if_training_rows_shared_theirs(written, status):
    train, test = short_notes(written)
    test["note"] += "!"
    assert audited("feeds", lambda table: MODEL.predict_proba(table["note"]), train, test).status == status


@pytest.mark.parametrize(
    ("is_respelt", "folds", "is_broken"), [(True, False, True), (True, True, False), (False, False, False)]
)
def test_diagnoses_that_are_taken_for_notes_still_show_a_new_spelling(is_respelt, folds, is_broken):
    risks = {f"acute {word} disease": (1 + place) / 102 for place, word in enumerate(WORDS[:100])}
    train, test = (each[["event"]].assign(diagnosis=np.resize(list(risks), len(each))) for each in (TRAIN, TEST))
    if is_respelt:
        test["diagnosis"] = test.diagnosis.str.upper()

    def model(table):
        return (table.diagnosis.str.lower() if folds else table.diagnosis).map(risks).fillna(0.3)

    assert sps.prepare(model, train, test, label="event").texts
    assert (audited("feeds", model, train, test).status != "passed") == is_broken


def test_a_function_that_takes_only_known_diagnoses_is_told_the_flag():
    risks = {f"Acute {word} Disease": (1 + place) / 102 for place, word in enumerate(WORDS[:100])}
    test = TEST[["event", "pulse"]].assign(diagnosis=np.resize(list(risks), len(TEST)))

    def model(table):
        return [risks[each] for each in table["diagnosis"]]

    with pytest.raises(InputError, match=r"^the model takes the table's own text in 'diagnosis'.* give text=.?none"):
        sps.prepare(model, None, test, label="event")
    assert not sps.prepare(model, None, test, label="event", text="none").texts


@pytest.mark.parametrize(("form", "distinct"), [("clinic {}", 40), ("12 {} road", 200)])
def test_phrases_that_recur_or_have_digits_are_a_category(form, distinct):
    test = TEST[["event"]].assign(clinic=np.resize([form.format(word) for word in WORDS[:distinct]], len(TEST)))
    assert not sps.prepare(lambda table: table.clinic.str.len() / 99, None, test, label="event").texts


@pytest.mark.parametrize(("distinct", "is_shown"), [(20, True), (21, False)])
def test_an_error_quotes_no_note_that_is_too_short_to_be_recognised(distinct, is_shown):
    test = TRAIN[["event"]].assign(note=np.resize(WORDS[:distinct], len(TRAIN)))
    with pytest.raises(InputError, match="KeyError") as refusal:
        sps.prepare(lambda table: {}[table["note"][0].upper()], None, test, label="event")
    assert (WORDS[0] in str(refusal.value).lower()) == is_shown
    with pytest.raises(InputError, match="KeyError: 'pulse'"):
        sps.prepare(lambda table: table["pulse"], None, test, label="event")


@pytest.mark.parametrize("is_hidden", [False, True])
@pytest.mark.parametrize(("rows", "is_shown"), [(10, False), (11, True)])
def test_an_encoders_error_quotes_an_unknown_level_only_if_it_recurs(rows, is_shown, is_hidden):
    model = make_pipeline(OneHotEncoder(), LogisticRegression()).fit(TRAIN[["ward"]], TRAIN.event)
    train, test = TRAIN[["ward", "event"]], TEST[["event"]].assign(ward=TEST.ward.mask(TEST.index < rows, "has HIV"))
    with pytest.raises(InputError, match=r"ValueError.*(HIV|column 'ward')") as refusal:
        sps.prepare((lambda table: model.predict_proba(table)) if is_hidden else model, train, test, label="event")
    assert ("HIV" in str(refusal.value)) == is_shown


@pytest.mark.parametrize(("said", "is_shown"), [("it is not defined", True), ("fracture", False), ("well", False)])
def test_an_error_that_shares_only_a_stop_word_with_a_diagnosis_is_shown(said, is_shown):
    levels = ["well", *(f"fracture of {word}, not specified" for word in WORDS[:24])]
    test = pd.concat([TEST[["event"]].assign(diagnosis=np.resize(levels, len(TEST)))] * 2)
    with pytest.raises(InputError, match="KeyError") as refusal:
        sps.prepare(lambda table: {}[said], None, test, label="event")
    assert (said in str(refusal.value)) == is_shown


def test_notes_that_a_function_can_no_longer_read_are_a_broken_feed():
    garbled = TEST.assign(note=TEST.note.str.replace(r"(\w+)", r"x\1", regex=True))
    [finding] = audited("feeds", lambda table: MIXED.predict_proba(table), TRAIN, garbled).section.findings
    assert finding.id == "feed_broken"


@pytest.mark.parametrize("stray", ["HIV", "has HIV", "痛", "A7310001", "123-45-6789", "(555) 123 4567"])
def test_a_short_note_or_an_id_among_numbers_is_not_quoted(tmp_path, stray):
    TEST.assign(pulse=[stray, *TEST.pulse[1:]]).to_csv(tmp_path / "test.csv", index=False)
    with pytest.raises(InputError, match=f"line 2, column 'pulse': a text of {len(stray)} characters is text among"):
        sps.prepare(MODEL, None, tmp_path / "test.csv", label="event")


@pytest.mark.parametrize(("rows", "is_shown"), [(10, False), (11, True)])
def test_a_phrase_among_the_labels_is_quoted_only_if_it_recurs(rows, is_shown):
    test = TEST.assign(event=TEST.event.map({0: "no", 1: "yes"}).mask(TEST.index < rows, "has HIV"), risk=RISKS)
    for model, options in ((MODEL, {}), (None, {"risk": "risk", "threshold": 0.4})):
        with pytest.raises(InputError, match="has 3 classes") as refusal:
            sps.audit(model, test=test, label="event", **options)
        assert ("HIV" in str(refusal.value)) == is_shown
    train = TRAIN.assign(event=TRAIN.event.map({0: "no", 1: "yes"}))
    assert ("HIV" in str(sps.prepare(MODEL, train, test, label="event", positive="yes").notes)) == is_shown


def test_comments_that_a_pipeline_drops_are_no_broken_feed():
    model = make_pipeline(make_column_transformer(("passthrough", ["pulse"])), LogisticRegression())
    assert audited("feeds", model.fit(TRAIN.drop(columns="event"), TRAIN.event), TRAIN, TEST).status == "passed"


@pytest.mark.parametrize("model", [None, MODEL, lambda table: MODEL.predict_proba(table["note"])])
@pytest.mark.parametrize("fault", [None, "feed_broken", "model_changed"])
def test_a_model_of_notes_is_monitored(tmp_path, model, fault):
    log = with_more(notes(200, 2), 2).assign(at=pd.date_range("2024-01-01", "2024-01-31", periods=200))
    if fault == "feed_broken":
        log["note"] = log.note.mask(log.index % 2 == 0)
    log["risk"] = MODEL.predict_proba(log.note.fillna(""))[:, 1] * (0.98 if fault == "model_changed" else 1)
    log.to_csv(tmp_path / "log.csv", index=False)
    found = sps.monitor(
        model,
        TEST.assign(risk=RISKS),
        tmp_path / "log.csv",
        at="at",
        every="month",
        risk="risk",
        label="event",
        threshold=0.4,
    )
    can_be_seen = fault == "feed_broken" or (fault and model is not None)
    assert {each.finding.id for each in found.standing} & {"feed_broken", "model_changed"} == (
        {fault} if can_be_seen else set()
    )
    assert not [word for word in WORDS if word in json.dumps(found.to_dict())]


def test_an_error_of_the_system_in_another_process_quotes_no_note(tmp_path, superred):
    (tmp_path / "m.py").write_text("def risks(notes):\n    return [open(n) if len(n) > 120 else 0.5 for n in notes]\n")
    TEST[["note", "event"]].to_csv(tmp_path / "test.csv", index=False)
    given = [f"{tmp_path}/m.py:risks", f"--test={tmp_path}/test.csv", "--label=event", f"--python={sys.executable}"]
    done = superred("audit", *given)
    assert (done.status, "FileNotFoundError" in done.err) == (2, True), done.err
    assert not [word for word in WORDS if word in done.err]


def test_an_attacker_that_gives_bare_notes_is_told_how_and_none_is_quoted():
    class Bare:
        def attack(self, session):
            session.attempt({"features": session.goal.notes})

    said = audited("rewording", MODEL, TRAIN, TEST, replace={"words": Bare}).section.summary
    assert "rows_with" in said
    assert not [word for word in WORDS if word in said]


def test_an_attackers_exception_quotes_no_note():
    class Clumsy:
        def attack(self, session):
            float(session.goal.notes[0])

    said = audited("rewording", MODEL, TRAIN, TEST, replace={"words": Clumsy}).section.summary
    assert "ValueError in test_free_text.py, line" in said
    assert not [word for word in WORDS if word in said]


def test_a_checks_exception_quotes_no_note():
    @frozen
    class Clumsy:
        name, title, findings, requires = "clumsy", "Clumsy", (), ("text",)

        def tasks(self, setup):
            return []

        def section(self, evidence):
            float(TEST.note[0])

    profile = without_checks(sps.StrictProfile(checks=[Clumsy()]), checks_of(sps.STRICT))
    said = str(sps.audit(MODEL, TRAIN, TEST, label="event", profile=profile).unmeasured)
    assert "ValueError in test_free_text.py" in said
    assert not [word for word in WORDS if word in said]


@pytest.mark.parametrize("options", [{"risk": "note"}, {"risk": "risk", "patient": "id", "at": "note"}])
def test_notes_that_are_taken_for_a_logs_risks_or_times_are_not_quoted(options):
    log = TEST.dropna().assign(risk=0.2, id=lambda rows: np.arange(len(rows)) // 2)
    with pytest.raises(InputError, match=r"a text of \d+ characters is not a"):
        sps.audit(test=log, label="event", threshold=0.1, **options)


def test_a_threat_file_knows_notes_from_names(tmp_path, superred):
    TRAIN.to_csv(tmp_path / "train.csv", index=False)
    assert '"note" looks like free text' in superred("threat", f"--train={tmp_path}/train.csv").out
