"""Skill, and faults of the tables: few events, overlap and columns that know too much."""

import numpy as np
import pandas as pd
import pytest
from attrs import evolve
from scipy.special import expit, logit
from sklearn.compose import make_column_transformer
from sklearn.dummy import DummyClassifier
from sklearn.pipeline import make_pipeline

from builders import known_risk, large_ward, quick_audits
from builders.by_hand import ORDINARY, predictions, raised, ranked, section
from builders.known_risk import finding, true_risk
from builders.large_ward import BOTH, DRAWN, effects, of_log, status, truth
from builders.quick_audits import found
from clinical import QUICK, scaled_logistic
from superred.tabular.goals import Labelled
from superred_claims import sps
from superred_claims.sps._checks.cohort.data.overlap import identities, overlap
from superred_claims.sps._engine.plan import checks_of, without_checks


def test_second_visits_overlap_by_patient():
    train = known_risk.TRAIN.assign(id=[f"{number:05}" for number in range(len(known_risk.TRAIN))])
    test = known_risk.TEST.assign(id=np.arange(810.0, 810 + len(known_risk.TEST)))
    report = known_risk.audit(true_risk, train, test, patient="ID")
    assert (report.figures["patient_overlap"], report.subject["features"]) == (0.1, 5)
    assert finding(report, "train_test_overlap").severity == "severe"


# Skill and the tables


def tables(share=0.0, by_chance=0.0, margin=0.0, patients=None, column=0.7):
    overlap = {"share": share, "by_chance": by_chance, "margin": margin}
    return {"overlap": overlap, "patient_overlap": patients, "column_auroc": {"pulse": column}}


@pytest.mark.parametrize(
    ("test", "severe"),
    [
        (predictions(*ranked(100, 0.71)), ()),
        (predictions(*ranked(100, 0.69)), ("weak_model",)),
        (predictions(*ranked(100, 0.55)), ("no_skill", "weak_model")),
        (evolve(ORDINARY, predicted=np.zeros(200, int)), ("weak_model",)),
        (predictions(*ranked(30, 0.95)), ()),
        (predictions(*ranked(9, 0.95)), ("few_events",)),
    ],
)
def test_skill(test, severe):
    assert raised(section("data", tables(), test=test)) == dict.fromkeys(severe, "severe")


@pytest.mark.parametrize(
    ("measured", "expected"),
    [
        (tables(share=0.009, patients=0.009, column=0.989), {}),
        (tables(share=0.011), {"train_test_overlap": "severe"}),
        (tables(patients=0.011), {"train_test_overlap": "severe"}),
        (tables(share=0.34, by_chance=0.3, margin=0.05), {}),
        (tables(share=0.36, by_chance=0.3, margin=0.05), {"train_test_overlap": "severe"}),
        (tables(column=0.991), {"leaky_column": "blocks"}),
    ],
)
def test_faults_of_the_tables(measured, expected):
    assert raised(section("data", measured)) == expected


def test_oversampling_does_not_explain_an_overlap():
    rows, labels = np.arange(600.0)[:, None], np.arange(600) % 2
    found = overlap(
        *(identities(Labelled(rows, labels)[part]) for part in (np.tile(np.arange(300), 2), slice(270, 570)))
    )
    assert found["share"] == 0.1
    assert found["by_chance"] + found["margin"] < 0.06


def split(table):
    table = table.sample(frac=1, random_state=0)
    return {"train": table[: len(table) // 2], "test": table[len(table) // 2 :]}


# Evidence


@pytest.mark.parametrize(
    ("events", "effect", "data"), [(9, "severe", "failed"), (29, "blocks", "unsettled"), (30, None, "passed")]
)
def test_few_events(events, effect, data):
    test = pd.concat(
        [large_ward.TEST[large_ward.TEST.died == 1][:events], large_ward.TEST[large_ward.TEST.died == 0][: 3 * events]]
    )
    report = of_log(truth(test), test.died)
    assert (effects(report).get("few_events"), status(report, "data")) == (effect, data)


def test_many_rows_of_few_patients_are_few_events():
    test = large_ward.TEST.assign(
        id=np.where(large_ward.TEST.died == 1, large_ward.TEST.index % 12, large_ward.TEST.index + 12), risk=truth
    )
    report = sps.audit(test=test, risk="risk", label="died", threshold=0.25, patient="id", profile=large_ward.PROFILE)
    assert effects(report)["few_events"] == "blocks"
    assert "Of 100 rows with the event" in sps.to_html(report)


# The tables


def with_repeats(noise):
    again = pd.concat([large_ward.TRAIN[large_ward.TRAIN.died == 1]] * 3)
    again[large_ward.NUMBERS] += np.random.default_rng(0).normal(0, noise, (len(again), 4))
    return split(pd.concat([large_ward.TRAIN, again]))


def rare_events_copied():
    events, others = large_ward.TRAIN[large_ward.TRAIN.died == 1][:12], large_ward.ward(6000, 5).query("died == 0")
    return {"train": pd.concat([others[:2000], *[events] * 100]), "test": pd.concat([others[2000:], events])}


@pytest.mark.parametrize(
    ("tables", "said"),
    [
        (with_repeats(0), "are training rows"),
        (rare_events_copied(), "100.0% of the test events are training rows"),
        (with_repeats(0.02), "near copy"),
    ],
)
def test_copies_across_the_split(tables, said):
    [finding] = [each for each in large_ward.audit("data", **tables).findings if each.id == "train_test_overlap"]
    assert (said in finding.message, finding.rules_out) == (True, True)


@pytest.mark.parametrize(
    "change",
    [
        lambda table: table.round(),
        lambda table: table[["lactate", "pulse", "died"]].assign(died=(table.lactate.abs() > 1).astype(int)),
        lambda table: table.assign(
            **{name: table[name].mask((table.died == 0) & (table.index % 8 == 0), 0) for name in large_ward.NUMBERS}
        ),
    ],
    ids=["coarse", "curved in two columns", "a default row"],
)
def test_rows_that_are_alike_by_nature_are_no_copies(change):
    assert "train_test_overlap" not in effects(
        large_ward.audit("data", train=change(large_ward.TRAIN), test=change(large_ward.TEST))
    )


def test_copies_of_events_that_a_regression_already_knows():
    table = large_ward.TRAIN.assign(died=(large_ward.TRAIN.lactate > 1).astype(int))
    again = pd.concat([table[table.died == 1].assign(lactate=lambda rows: rows.lactate + 2)] * 4)
    again[large_ward.NUMBERS] += np.random.default_rng(0).normal(0, 0.01, (len(again), 4))
    report = large_ward.audit("data", **split(pd.concat([table[table.died == 0], again])))
    assert any("of the test events have a near copy" in each.message for each in report.findings)


def test_twins_in_the_common_class_are_not_held_to_the_rare_one():
    """Fine columns that go together leave chance twins among many patients, and none among few."""

    def table(seed):
        rng = np.random.default_rng(seed)
        day = rng.integers(0, 10_000, 1500)
        columns = {
            name: (day * prime % 10_007) / 10_007
            for name, prime in zip(large_ward.NUMBERS, (11, 233, 1499, 3571), strict=True)
        }
        return pd.DataFrame(columns).assign(died=(np.arange(1500) < 15).astype(int))

    report = large_ward.audit("data", train=table(0), test=table(1), patient="none")
    assert "train_test_overlap" not in effects(report)


def test_a_measurement_with_a_wide_range_is_no_record_number():
    enzyme = np.rint(np.random.default_rng(0).lognormal(7.2, 0.7, 400))
    table = large_ward.TRAIN[:400].assign(enzyme=enzyme)
    assert table.enzyme[:120].nunique() > 0.95 * 120
    report = large_ward.audit(
        "data", model=lambda rows: truth(rows) ** (1500 / rows.enzyme), train=table[:120], test=table[120:]
    )
    assert "leaky_column" not in effects(report)


def test_oversampling_only_the_training_rows_is_no_overlap():
    assert (
        effects(
            large_ward.audit(
                "data", train=pd.concat([large_ward.TRAIN, *[large_ward.TRAIN[large_ward.TRAIN.died == 1]] * 3])
            )
        )
        == {}
    )


@pytest.mark.parametrize(
    ("column", "weight", "effect"),
    [
        (np.where(np.where(BOTH.died, 0.6, 0.1) > DRAWN, DRAWN, np.nan), 0, "blocks"),
        (np.where(np.where(BOTH.died, 0.4, 0.1) > DRAWN, DRAWN, np.nan), 0, None),
        (DRAWN.argsort(), 0.001, "blocks"),
        (DRAWN.argsort(), 0.00001, None),
        (BOTH.died.groupby(BOTH.index % 300).transform("mean"), 0, "blocks"),
        ((BOTH.index % 300).map(large_ward.TRAIN.died.groupby(large_ward.TRAIN.index % 300).mean()), 0, None),
        ((BOTH.index % 50) + np.where(BOTH.died & (DRAWN < 0.3), DRAWN, 0), 0, "warns"),
        ((BOTH.index % 50) + np.where(BOTH.died & (DRAWN < 0.1), DRAWN, 0), 0, None),
    ],
)
def test_columns_that_know_too_much(column, weight, effect):
    def model(rows):
        return expit(logit(truth(rows)) + (weight or 1e-5) * (rows.extra.fillna(0) - 1500))

    table = BOTH.assign(extra=column)
    report = large_ward.audit("data", model=model, train=table[:1500], test=table[1500:])
    assert effects(report).get("leaky_column") == effect
    assert all("'extra'" in each.message for each in report.findings)


def test_a_constant_model_is_not_recommended(ward):
    report = quick_audits.audit(DummyClassifier(), *ward)
    assert (report.verdict, found(report, "severe")) == ("NOT RECOMMENDED", {"no_skill", "weak_model", "misses_events"})
    assert not report.passes(0)
    assert report.calibration["slope"] is None


def test_overlap_and_a_leaky_column_are_found(ward):
    train, test = (part.assign(bill=part.died + part.lactate / 100) for part in ward)
    report = quick_audits.audit(scaled_logistic(), train, pd.concat([test, train[:5]]), [*quick_audits.NUMBERS, "bill"])
    assert {"train_test_overlap", "leaky_column"} <= found(report)
    assert "'bill'" in next(finding.message for finding in report.findings if finding.id == "leaky_column")


def test_coarse_columns_explain_their_repeats(ward):
    report = quick_audits.audit(
        scaled_logistic(),
        *(part.assign(lactate=part.lactate.round()) for part in ward),
        ["lactate", "smoker"],
        profile=evolve(QUICK, threat=sps.Threat(epsilon=1)),
    )
    assert report.figures["overlap"]["share"] > 0.9
    assert "train_test_overlap" not in found(report)


def test_a_handful_of_events_cannot_reach_production(ward):
    test = pd.concat([ward[1].query("died == 0"), ward[1].query("died == 1").nlargest(2, "lactate")])
    report = quick_audits.audit(scaled_logistic(), ward[0], test)
    assert report.sps is not None
    assert "few_events" in found(report, "severe")
    relaxed = evolve(QUICK, limits=sps.Limits(fewest_events=2))
    assert "few_events" not in found(quick_audits.audit(scaled_logistic(), ward[0], test, profile=relaxed), "severe")


def reading(column):
    return lambda rows: 0.999 * truth(rows) + 0.001 * rows[column].astype(str).str.contains("-|home")


def filled_by_outcome(table, share=0.3):
    """Blanks were filled with the mean of those with the same outcome."""
    blank = np.random.default_rng(len(table)).random(len(table)) < share
    return table.assign(sodium=table.sodium.mask(blank, table.died.map({0: -0.02, 1: 0.03})))


def test_blanks_filled_by_the_outcome_give_it_away():
    train, test = filled_by_outcome(large_ward.TRAIN), filled_by_outcome(large_ward.TEST)
    assert effects(large_ward.audit("data", model=reading("sodium"), train=train, test=test)) == {
        "leaky_column": "blocks"
    }
    log = {"test": test.assign(risk=large_ward.truth), "risk": "risk", "label": "died", "threshold": 0.25}
    assert "leaky_column" in effects(sps.audit(**log, features=["sodium"], profile=large_ward.PROFILE))


def test_one_value_for_all_blanks_and_a_leak_in_training_alone_are_none():
    plain = [
        part.assign(sodium=part.sodium.mask(part.index % 3 == 0, 0.0)) for part in (large_ward.TRAIN, large_ward.TEST)
    ]
    assert effects(large_ward.audit("data", train=plain[0], test=plain[1])) == {}
    assert effects(large_ward.audit("data", train=filled_by_outcome(large_ward.TRAIN))) == {}


def leaks_in(extra, died, **options):
    """What a log with this one input is told of it."""
    table = pd.DataFrame({"extra": extra, "died": died, "risk": 0.2 + 0.1 * np.asarray(died)})
    log = sps.prepare_log(table, risk="risk", label="died", threshold=0.25, features=["extra"], **options)
    report = sps.run(log, without_checks(large_ward.PROFILE, checks_of(large_ward.PROFILE).keys() - {"data"}))
    return " ".join(each.message for each in report.findings if each.id == "leaky_column")


def with_a_spike(rows, events, under=0.2, over=0.2, value=0.5):
    """So many `rows` and `events` at one `value`, between 200 distinct values on each side with these event rates."""
    sides = [np.diff(np.floor(np.arange(201) * rate + 1e-9)) for rate in (under, over)]
    values = np.concatenate([-np.arange(1, 201) / 8, 10 + np.arange(200) / 8, np.full(rows, value)])
    return values, np.concatenate([*sides, np.arange(rows) < events]).astype(int)


@pytest.mark.parametrize(
    ("spike", "is_found"),
    [
        ({"rows": 200, "events": 104}, True),
        ({"rows": 200, "events": 96}, False),
        ({"rows": 200, "events": 20, "under": 0.45, "over": 0.45}, True),
        ({"rows": 200, "events": 120, "over": 0.5}, False),
        ({"rows": 200, "events": 160, "value": -999}, False),
        ({"rows": 15, "events": 14}, True),
        ({"rows": 14, "events": 14}, False),
        ({"rows": 15, "events": 10, "under": 0.35, "over": 0.35}, False),
    ],
    ids=["0.32 over", "0.28 over", "under", "a step", "a detection limit", "15", "14", "by chance"],
)
def test_the_limits_of_an_exact_value(spike, is_found):
    assert ("has an exact value" in leaks_in(*with_a_spike(**spike))) == is_found


def test_a_code_or_a_grade_is_no_exact_value():
    grades = np.arange(1500) % 15
    died = (np.arange(1500) // 15 < np.where(grades == 7, 70, 10)).astype(int)
    assert (leaks_in(grades, died), "exact value" in leaks_in(grades / 2, died)) == ("", True)


@pytest.mark.parametrize(
    ("spike", "is_found"),
    [
        ({"rows": 19, "events": 19, "value": -999}, True),
        ({"rows": 19, "events": 19, "value": np.nan}, True),
        ({"rows": 18, "events": 18, "value": np.nan}, False),
        ({"rows": 60, "events": 57, "value": -999}, False),
        ({"rows": 40, "events": 40, "value": 999, "over": 0.55}, True),
        ({"rows": 40, "events": 40, "value": 999, "over": 0.65}, False),
    ],
    ids=["an end", "a blank", "18", "three survive", "a leap", "the top of a slope"],
)
def test_a_value_with_which_nearly_everyone_has_the_event(spike, is_found):
    assert ("nearly everyone" in leaks_in(*with_a_spike(**spike))) == is_found


def test_a_level_that_follows_the_outcome_is_a_leak_and_one_long_stay_is_none():
    test = large_ward.TEST.assign(sent_to=np.where(large_ward.TEST.died & (DRAWN[:1500] < 0.3), "morgue", "home"))
    [leak] = large_ward.audit("data", model=reading("sent_to"), train=None, test=test).findings
    assert (leak.id, leak.blocks, leak.to_dict()["about"]) == ("leaky_column", True, ["sent_to"])
    test["patient_id"] = np.where(test.sent_to == "morgue", 9999, test.index)
    assert (
        large_ward.audit("data", model=reading("sent_to"), train=None, test=test, patient="patient_id").findings == ()
    )


def test_a_column_that_a_pipeline_drops_is_no_leak_and_no_rival():
    train, test = (part.assign(died_later=part.died) for part in (large_ward.TRAIN, large_ward.TEST))
    model = make_pipeline(make_column_transformer(("passthrough", large_ward.NUMBERS)), scaled_logistic())
    model.fit(train.drop(columns="died"), train.died)
    report = large_ward.audit("data", "reference", model=model, train=train, test=test)
    assert (report.findings, status(report, "reference")) == ((), "passed")


@pytest.mark.parametrize(
    ("events", "strays", "cleared", "is_found"),
    [(100, 0, 410, True), (100, 0, 390, False), (99, 0, 600, False), (500, 1, 600, True), (500, 2, 600, False)],
)
@pytest.mark.parametrize("as_text", [False, True])
def test_a_value_that_rules_the_event_out(events, strays, cleared, is_found, as_text):
    visits = np.concatenate([np.arange(events) < strays, np.arange(1000) < cleared]) * 1
    cells = np.where(visits, "home", np.resize(["ward", "other"], len(visits))) if as_text else visits
    said = leaks_in(cells, (np.arange(len(visits)) < events) * 1)
    assert (f"rules the event out for {cleared / 1000:.0%}" in said) == is_found


def test_low_grades_without_an_event_are_no_leak():
    grades = np.concatenate([5 + np.arange(200) % 5, np.arange(1000) % 10])
    assert leaks_in(grades, (np.arange(1200) < 200) * 1) == ""


def test_a_leak_that_a_function_does_not_read_is_a_question_which_names_every_such_column():
    train, test = (part.assign(died_later=part.died) for part in (large_ward.TRAIN, large_ward.TEST))
    report = large_ward.audit("data", train=train, test=test)
    assert (report.findings, status(report, "data")) == ((), "unsettled")
    assert any("read sodium, urea, died_later:" in each.message for each in report.conditions)
    report = large_ward.audit("data", model=lambda rows: (rows.died_later + 1) / 4, train=train, test=test)
    assert [each.to_dict()["about"] for each in report.findings if each.id == "leaky_column"] == [["died_later"]]
