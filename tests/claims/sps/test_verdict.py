"""The verdict tells a broken model from a sound one, and a pass needs evidence."""

import json
import re

import numpy as np
import pandas as pd
import pytest
from attrs import evolve
from scipy.special import expit, logit
from scipy.stats import norm
from sklearn.metrics import roc_auc_score

import clinical
from superred import InputError
from superred_claims import sps
from superred_claims.sps._engine.check import Predictions
from superred_claims.sps._engine.plan import checks_of, without_checks
from superred_claims.sps._jobs.compare import compare_audits
from superred_claims.sps._sections import verdict as _verdict
from superred_claims.sps.toolkit import Auroc, normal_interval

PROFILE = evolve(clinical.BRIEF, resamples=200)
NUMBERS = ["lactate", "pulse", "sodium", "urea"]


def ward(rows=1500, seed=0):
    rng = np.random.default_rng(seed)
    table = pd.DataFrame(rng.normal(size=(rows, 4)), columns=NUMBERS)
    return table.assign(died=(rng.random(rows) < truth(table)).astype(int))


def truth(rows):
    return expit(1.5 * rows.lactate.fillna(0) + rows.pulse.fillna(0) - 1.5)


TRAIN, TEST = ward(seed=1), ward(seed=2)


def audit(*checks, model=truth, train=TRAIN, test=TEST, threshold=0.25, profile=PROFILE, **inputs):
    """With only these checks, as if the rest did not apply."""
    subject = sps.prepare(model, train, test, label="died", threshold=threshold, **inputs)
    return sps.run(subject, without_checks(profile, checks_of(profile).keys() - set(checks)))


def of_log(risk, labels, threshold=0.25, accept=None, **columns):
    table = pd.DataFrame({"risk": np.asarray(risk), "died": np.asarray(labels), **columns})
    return sps.audit(
        test=table, risk="risk", label="died", threshold=threshold, groups=list(columns), accept=accept, profile=PROFILE
    )


def effects(report):
    def effect(finding):
        return (
            "rules out"
            if finding.rules_out
            else "severe"
            if finding.severity == "severe"
            else "blocks"
            if finding.blocks
            else "warns"
        )

    return {finding.id: effect(finding) for finding in report.findings}


def status(report, check):
    return report.to_dict()["checks"][check]["status"]


def split(table):
    table = table.sample(frac=1, random_state=0)
    return {"train": table[: len(table) // 2], "test": table[len(table) // 2 :]}


# The three words


def test_a_sound_model_on_enough_rows_gets_no_finding_and_no_green_badge_without_a_limit():
    report = sps.audit(truth, TRAIN, TEST, label="died", threshold=0.25, profile=evolve(PROFILE, evasion_rows=150))
    assert (report.verdict, report.findings, report.meets("PRODUCTION")) == ("PRODUCTION", (), True)
    assert [status(report, name) for name in ("distance", "faults", "evasion")] == ["measured", "measured", "passed"]
    page = re.sub(r"<style>.*?</style>", "", sps.to_html(report), flags=re.DOTALL)
    order = [
        "Nothing blocks it",
        "are right",
        "Does it help patients?",
        "Can it be attacked?",
        "cannot see",
        "Tolerance",
    ]
    assert sorted(order, key=page.index) == order


def test_a_fault_rules_a_model_out_until_it_is_accepted():
    report = of_log(truth(TEST) / 3, TEST.died, threshold=0.08)
    assert (report.verdict, report.meets("CONDITIONAL")) == ("NOT RECOMMENDED", False)
    accepted = of_log(truth(TEST) / 3, TEST.died, threshold=0.08, accept={"miscalibrated": "Only the order is used."})
    assert (effects(accepted)["miscalibrated"], accepted.verdict) == ("rules out", "CONDITIONAL")
    with pytest.raises(InputError, match="CONDITIONAL or PRODUCTION"):
        report.meets("fine")


@pytest.mark.parametrize(("threshold", "effect"), [(0.5, "rules out"), (None, "severe")])
def test_missed_events_rule_out_only_at_a_stated_threshold(threshold, effect):
    report = audit("alerts", model=lambda rows: truth(rows) * 0.6, threshold=threshold)
    assert effects(report) == {"misses_events": effect}
    assert ("Audit with --threshold" in report.findings[0].message) == (threshold is None)


def test_net_benefit_is_severe_only_where_the_model_is_shown_to_be_worse():
    assert effects(audit("alerts", model=lambda rows: 0.3 + truth(rows) / 2)) == {"no_net_benefit": "blocks"}
    assert effects(audit("alerts", model=lambda rows: 0.4 + 0.6 * truth(rows), threshold=0.41)) == {
        "no_net_benefit": "rules out"
    }


# Evidence


@pytest.mark.parametrize(
    ("events", "effect", "data"), [(9, "severe", "failed"), (29, "blocks", "unsettled"), (30, None, "passed")]
)
def test_few_events(events, effect, data):
    test = pd.concat([TEST[TEST.died == 1][:events], TEST[TEST.died == 0][: 3 * events]])
    report = of_log(truth(test), test.died)
    assert (effects(report).get("few_events"), status(report, "data")) == (effect, data)


def test_many_rows_of_few_patients_are_few_events():
    test = TEST.assign(id=np.where(TEST.died == 1, TEST.index % 12, TEST.index + 12), risk=truth)
    report = sps.audit(test=test, risk="risk", label="died", threshold=0.25, patient="id", profile=PROFILE)
    assert effects(report)["few_events"] == "blocks"
    assert "Of 100 rows with the event" in sps.to_html(report)


def test_calibration_on_few_events_is_unsettled_and_says_how_many_would_settle_it():
    def report(rows):
        test = ward(rows, seed=4)
        return of_log(truth(test), test.died)

    small = report(32)
    assert (status(small, "calibration"), "miscalibrated" in effects(small)) == ("unsettled", False)
    [message] = [each.message for each in small.conditions if each.id == "unsettled"]
    needed = int(re.search(r"About (\d+) test events", message)[1])
    assert small.subject["test_events"] < needed < 200
    assert status(report(8 * needed), "calibration") == "passed"


@pytest.mark.parametrize(
    ("change", "effect"),
    [
        (lambda risk: risk / 1.15, None),
        (lambda risk: risk / 1.33, "blocks"),
        (lambda risk: risk / 1.6, "rules out"),
        (lambda risk: expit(1.4 * logit(risk) + 0.25), None),
        (lambda risk: expit(1.9 * logit(risk) + 0.5), "blocks"),
        (lambda risk: (risk > 0.4) * 1.0, "rules out"),
    ],
)
def test_where_miscalibration_begins(change, effect):
    risk = truth(TEST) * TEST.died.sum() / truth(TEST).sum()
    assert effects(of_log(change(risk.clip(upper=0.999)), TEST.died)).get("miscalibrated") == effect


def test_an_unsettled_check_alone_keeps_a_model_from_production():
    parts = dict.fromkeys(("fgsm", "mi", "ece", "ba"), sps.Component(0.9, np.full(5, 0.9)))
    score = _verdict.score(parts, dict.fromkeys(parts, 0.25))
    assert [_verdict.verdict(score, [], doubts) for doubts in ([], ["Too few."])] == ["PRODUCTION", "CONDITIONAL"]


# The tables


def with_repeats(noise):
    again = pd.concat([TRAIN[TRAIN.died == 1]] * 3)
    again[NUMBERS] += np.random.default_rng(0).normal(0, noise, (len(again), 4))
    return split(pd.concat([TRAIN, again]))


def rare_events_copied():
    events, others = TRAIN[TRAIN.died == 1][:12], ward(6000, 5).query("died == 0")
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
    [finding] = [each for each in audit("data", **tables).findings if each.id == "train_test_overlap"]
    assert (said in finding.message, finding.rules_out) == (True, True)


@pytest.mark.parametrize(
    "change",
    [
        lambda table: table.round(),
        lambda table: table[["lactate", "pulse", "died"]].assign(died=(table.lactate.abs() > 1).astype(int)),
        lambda table: table.assign(
            **{name: table[name].mask((table.died == 0) & (table.index % 8 == 0), 0) for name in NUMBERS}
        ),
    ],
    ids=["coarse", "curved in two columns", "a default row"],
)
def test_rows_that_are_alike_by_nature_are_no_copies(change):
    assert "train_test_overlap" not in effects(audit("data", train=change(TRAIN), test=change(TEST)))


def test_copies_of_events_that_a_regression_already_knows():
    table = TRAIN.assign(died=(TRAIN.lactate > 1).astype(int))
    again = pd.concat([table[table.died == 1].assign(lactate=lambda rows: rows.lactate + 2)] * 4)
    again[NUMBERS] += np.random.default_rng(0).normal(0, 0.01, (len(again), 4))
    report = audit("data", **split(pd.concat([table[table.died == 0], again])))
    assert any("of the test events have a near copy" in each.message for each in report.findings)


def test_twins_in_the_common_class_are_not_held_to_the_rare_one():
    """Fine columns that go together leave chance twins among many patients, and none among few."""

    def table(seed):
        rng = np.random.default_rng(seed)
        day = rng.integers(0, 10_000, 1500)
        columns = {
            name: (day * prime % 10_007) / 10_007 for name, prime in zip(NUMBERS, (11, 233, 1499, 3571), strict=True)
        }
        return pd.DataFrame(columns).assign(died=(np.arange(1500) < 15).astype(int))

    assert "train_test_overlap" not in effects(audit("data", train=table(0), test=table(1)))


def test_a_measurement_with_a_wide_range_is_no_record_number():
    enzyme = np.rint(np.random.default_rng(0).lognormal(7.2, 0.7, 400))
    table = TRAIN[:400].assign(enzyme=enzyme)
    assert table.enzyme[:120].nunique() > 0.95 * 120
    report = audit("data", model=lambda rows: truth(rows) ** (1500 / rows.enzyme), train=table[:120], test=table[120:])
    assert "leaky_column" not in effects(report)


def test_oversampling_only_the_training_rows_is_no_overlap():
    assert effects(audit("data", train=pd.concat([TRAIN, *[TRAIN[TRAIN.died == 1]] * 3]))) == {}


BOTH = pd.concat([TRAIN, TEST], ignore_index=True)
DRAWN = np.random.default_rng(0).random(len(BOTH))


@pytest.mark.parametrize(
    ("column", "weight", "effect"),
    [
        (np.where(np.where(BOTH.died, 0.6, 0.1) > DRAWN, DRAWN, np.nan), 0, "blocks"),
        (np.where(np.where(BOTH.died, 0.4, 0.1) > DRAWN, DRAWN, np.nan), 0, None),
        (DRAWN.argsort(), 0.001, "blocks"),
        (DRAWN.argsort(), 0.00001, None),
        (BOTH.died.groupby(BOTH.index % 300).transform("mean"), 0, "blocks"),
        ((BOTH.index % 300).map(TRAIN.died.groupby(TRAIN.index % 300).mean()), 0, None),
        ((BOTH.index % 50) + np.where(BOTH.died & (DRAWN < 0.3), DRAWN, 0), 0, "warns"),
        ((BOTH.index % 50) + np.where(BOTH.died & (DRAWN < 0.1), DRAWN, 0), 0, None),
    ],
)
def test_columns_that_know_too_much(column, weight, effect):
    def model(rows):
        return expit(logit(truth(rows)) + weight * (rows.extra.fillna(0) - 1500))

    table = BOTH.assign(extra=column)
    report = audit("data", model=model, train=table[:1500], test=table[1500:])
    assert effects(report).get("leaky_column") == effect
    assert all("'extra'" in each.message for each in report.findings)


@pytest.mark.parametrize(
    ("changes", "expected"),
    [
        ({"pulse": TEST.pulse.mask(TEST.index % 3 == 0)}, {"feed_broken": "rules out"}),
        ({"pulse": TEST.pulse.mask(TEST.index % 5 == 0)}, {}),
        ({"pulse": TEST.pulse.mask(TEST.index % 2 == 0, 0)}, {"feed_broken": "rules out"}),
        ({"pulse": TEST.pulse.mask(TEST.index % 3 == 0, 0)}, {}),
        ({"pulse": TEST.pulse * 4}, {"feed_broken": "rules out"}),
        ({"urea": np.nan}, {"feed_broken": "warns"}),
    ],
)
def test_a_broken_feed(changes, expected):
    assert effects(audit("feeds", test=TEST.assign(**changes))) == expected


@pytest.mark.parametrize(("shift", "effect"), [(0.8, "warns"), (1.2, "blocks")])
def test_a_moved_mean_blocks_and_unsettles_privacy(shift, effect):
    report = audit("population", "privacy", test=TEST.assign(pulse=TEST.pulse + shift))
    assert (effects(report), status(report, "privacy")) == ({"population_shift": effect}, "unsettled")
    assert "'pulse'" in report.findings[0].message


@pytest.mark.parametrize(("pulse", "expected"), [(0.7, {}), (0, {"beaten_by_reference": "blocks"})])
def test_a_plain_regression_must_not_do_clearly_better(pulse, expected):
    report = audit("reference", model=lambda rows: expit(1.5 * rows.lactate + pulse * rows.pulse - 1.5))
    assert effects(report) == expected
    plain = clinical.scaled_logistic().fit(TRAIN[NUMBERS], TRAIN.died).predict_proba(TEST[NUMBERS])[:, 1]
    assert report.details["reference"]["auroc"] == pytest.approx(roc_auc_score(TEST.died, plain), abs=1e-4)


# Groups


@pytest.mark.parametrize(("column", "effect"), [("site", "rules out"), ("age_band", None)])
def test_a_model_that_knows_only_the_site(column, effect):
    site = (DRAWN[:1500] < np.where(TEST.died, 0.8, 0.2)).astype(int)
    risk = TEST.died.groupby(site).transform("mean") + TEST.urea / 1000
    assert effects(of_log(risk, TEST.died, **{column: site})).get("subgroup_gap") == effect


def test_a_group_in_which_the_model_ranks_badly_blocks():
    site = np.where(TEST.index % 4 == 0, "north", "south")
    risk = np.where(site == "north", truth(TEST).mean() + TEST.urea / 1000, truth(TEST))
    report = of_log(risk, TEST.died, site=site)
    assert effects(report)["subgroup_gap"] == "blocks"
    expected = roc_auc_score(TEST.died[site == "north"], risk[site == "north"])
    assert report.details["subgroups"]["site north"]["auroc"] == pytest.approx(expected, abs=5e-4)


def test_a_group_with_one_patient_without_the_event_has_no_auroc():
    risk = truth(TEST)
    north = [*TEST.index[(TEST.died == 1) & (risk > 0.8)][:12], risk[TEST.died == 0].idxmax()]
    report = of_log(risk, TEST.died, site=np.where(TEST.index.isin(north), "north", "south"))
    assert (effects(report).get("subgroup_gap"), report.details["subgroups"]["site north"]["auroc"]) == (None, None)


def test_a_fault_where_two_columns_cross_warns():
    test = ward(6000, 3)
    sex, site = test.index % 2, test.index // 2 % 10
    risk = np.where((sex == 1) & (site == 0), 0.3, np.where((sex == 0) & (site == 0), 1.5, 1)) * truth(test)
    report = of_log(risk.clip(upper=1), test.died, sex=sex, site=site)
    assert (effects(report).get("subgroup_gap"), "sex 1 with site 0" in sps.to_html(report)) == ("warns", True)


def test_a_calibrated_group_at_lower_risk_is_a_figure_and_no_finding():
    report = of_log(truth(BOTH), BOTH.died, sex=(BOTH.pulse > 0).astype(int))
    assert (effects(report), "sex 0, events missed" in " ".join(report.notes)) == ({}, True)


# Grades and yes-or-no items

ITEMS = pd.DataFrame(np.random.default_rng(0).integers(0, [2, 2, 5], (3000, 3)), columns=["cough", "fever", "grade"])


def checklist(rows):
    return expit(rows.cough + 1.5 * rows.fever + 0.7 * rows.grade - 4)


ITEMS["died"] = (checklist(ITEMS) > DRAWN).astype(int)


def test_a_checklist_gets_a_whole_audit_and_the_exact_effect_of_one_wrong_step():
    report = sps.audit(checklist, ITEMS[:2400], ITEMS[2400:], label="died", threshold=0.3, profile=PROFILE)
    assert (report.verdict, report.sps, status(report, "evasion")) == ("CONDITIONAL", None, "not assessed")
    assert effects(report) == {"narrow_threat": "blocks"}
    caught = ITEMS[2400:].query("died == 1")[lambda rows: checklist(rows) >= 0.3]
    lower = [
        checklist(caught.assign(**{name: (caught[name] - 1).clip(lower=0)})) for name in ("cough", "fever", "grade")
    ]
    assert report.details["steps"]["silenced"] == pytest.approx((np.min(lower, axis=0) < 0.3).mean())


def test_a_locked_column_is_trusted_and_stands_beside_the_verdict():
    def model(rows):
        return expit(logit(checklist(rows)) + 0.3 * rows.urea)

    table, locks = ITEMS.assign(urea=BOTH.urea), dict.fromkeys(("cough", "fever", "grade"), sps.Rule(locked=True))
    tables = {"model": model, "train": table[:1500], "test": table[1500:]}
    assert effects(audit("coverage", **tables)) == {"narrow_threat": "blocks"}
    report = audit("coverage", **tables, profile=evolve(PROFILE, threat=sps.Threat(columns=locks)))
    assert (effects(report), report.terms["trusted"]) == ({}, ["cough", "fever", "grade"])
    assert "threat file locks them: cough, fever, grade" in sps.to_html(report)


@pytest.mark.parametrize(
    ("rule", "expected"),
    [
        (sps.Rule(tolerance=0.1), {}),
        (sps.Rule(may_blank=True), {"fragile_to_data_faults": "warns"}),
        (sps.Rule(units={"g": 0.001}), {"fragile_to_data_faults": "warns"}),
    ],
)
def test_a_data_fault_is_a_finding_only_if_the_threat_file_names_it(rule, expected):
    assert effects(audit("faults", profile=evolve(PROFILE, threat=sps.Threat(columns={"lactate": rule})))) == expected


# The clinician's question


def test_a_sure_loss_on_the_same_rows_is_a_regression():
    old, new = (of_log(expit(logit(truth(TEST)) + noise * TEST.urea), TEST.died).to_dict() for noise in (0, 0.5))
    old, new = json.loads(json.dumps([old, new]))
    assert any("test AUROC fell" in each for each in compare_audits(old, new).regressions)
    assert not any("test AUROC" in each for each in compare_audits(old, new | {"draws": {}}).regressions)
    assert compare_audits(old, old).regressions == []


@pytest.mark.faithfulness
def test_the_decision_curve_is_that_of_dcurves():
    dcurves = pytest.importorskip("dcurves", reason="dcurves comes with the survival extra's older pandas")
    curve = pd.DataFrame(of_log(truth(TEST), TEST.died).details["alerts"]["decision_curve"])
    theirs = dcurves.dca(TEST.assign(risk=truth), outcome="died", modelnames=["risk"], thresholds=list(curve.threshold))
    for model, ours in (("risk", curve.net_benefit), ("all", curve.net_benefit_of_alerting_all)):
        np.testing.assert_allclose(ours, theirs[theirs.model == model].net_benefit, atol=1e-12)


def test_the_smoothed_curve_follows_the_true_rate():
    test = ward(20_000, 6)
    stated, observed = np.transpose(of_log(truth(test) / 2, test.died).calibration["smoothed"])
    np.testing.assert_allclose(observed, 2 * stated, atol=0.04)


# Intervals


def covered(truths, intervals):
    low, high = np.transpose(intervals)
    return np.mean((low <= truths) & (truths <= high))


@pytest.mark.parametrize(
    ("events", "auroc", "visits"), [(12, 0.75, 1), (12, 0.93, 1), (30, 0.85, 1), (100, 0.8, 1), (60, 0.8, 5)]
)
def test_the_interval_of_the_auroc_covers(events, auroc, visits):
    rng, labels = np.random.default_rng(0), np.arange(5 * events) < events
    patients = np.repeat(np.arange(len(labels)), visits)
    scores = (rng.normal(np.sqrt(2) * norm.ppf(auroc) * labels) for _ in range(600))
    assert (
        0.935
        <= covered(auroc, [Auroc(labels[patients], each[patients]).interval(patients) for each in scores])
        <= 0.995
    )


def test_the_paired_interval_of_two_aurocs_covers():
    rng, labels, intervals = np.random.default_rng(0), np.arange(400) < 80, []
    for _ in range(600):
        score = rng.normal(1.2 * labels)
        one, other = Auroc(labels, score), Auroc(labels, score + rng.normal(0, 0.75, 400))
        intervals.append(normal_interval(one() - other(), one.influence() - other.influence(), np.arange(400)))
    assert 0.93 <= covered(norm.cdf(1.2 / np.sqrt(2)) - norm.cdf(1.2 / 1.25 / np.sqrt(2)), intervals) <= 0.97


@pytest.mark.slow
def test_the_intervals_of_net_benefit_and_the_predictive_values_cover():
    everyone = ward(1_000_000, 9)
    alert, died = truth(everyone) >= 0.25, everyone.died == 1
    truths = {
        "net_benefit": (alert & died).mean() - (alert & ~died).mean() / 3,
        "ppv": died[alert].mean(),
        "npv": 1 - died[~alert].mean(),
    }
    found = []
    for seed in range(300):
        test = ward(400, 100 + seed)
        cohort = {"labels": test.died.to_numpy(), "risk": truth(test).to_numpy(), "cut": 0.25}
        predictions = Predictions(**cohort, predicted=(cohort["risk"] >= 0.25).astype(int))
        found.append(
            checks_of(PROFILE)["alerts"].section(sps.Evidence(PROFILE, predictions, "alerts", {})).details["alerts"]
        )
    for name, value in truths.items():
        assert 0.915 <= covered(value, [each[f"{name}_interval"] for each in found]) <= 0.985
