"""Each fault gets its finding, with the right figure, and the sound model beside it gets none."""

import json
import re
import runpy
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from attrs import evolve
from scipy.special import expit, logit
from sklearn.calibration import CalibratedClassifierCV
from sklearn.compose import make_column_transformer
from sklearn.ensemble import RandomForestClassifier
from sklearn.impute import KNNImputer, SimpleImputer
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import GridSearchCV
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import MinMaxScaler, QuantileTransformer, StandardScaler
from sklearn.svm import SVC
from xgboost import Booster, XGBClassifier

import clinical
from clinical import scaled_logistic
from superred import InputError
from superred_claims import sps
from superred_claims.sps._checks.table.backdoor.check import Backdoor
from superred_claims.sps._checks.table.backdoor.planted import stamped_rule
from superred_claims.sps._sections import words

BRIEF = evolve(
    clinical.QUICK, evasion_rows=60, search_queries=80, boundary_queries=40, solver_steps=500, refits=0, resamples=100
)
FEATURES = ["lactate", "pulse", "sodium", "urea"]


def true_risk(rows):
    return expit(1.6 * (rows.lactate - 2) + (rows.pulse - 95) / 25 + (rows.urea - 7) / 3 - 1.5)


def patients(count, seed):
    rng = np.random.default_rng(seed)
    means, spreads = [2, 95, 140, 7], [1, 20, 4, 2]
    table = pd.DataFrame(rng.normal(means, spreads, (count, 4)).round(2), columns=FEATURES)
    return table.assign(sex=rng.choice(["f", "m"], count), died=(rng.random(count) < true_risk(table)).astype(int))


TRAIN, TEST = patients(900, 1), patients(900, 2)


def fit(model, train=TRAIN, columns=FEATURES):
    return model.fit(train[columns], train.died)


def audit(model, train=TRAIN, test=TEST, *, threshold=0.25, drop=(), patient=None, groups=None, **settings):
    options = {"threshold": threshold, "drop": drop, "patient": patient, "groups": groups}
    report = sps.audit(model, train, test, label="died", profile=evolve(BRIEF, **settings), **options)
    assert report.unmeasured == {}
    assert "check_incomplete" not in ids(report)
    return report


def ids(report):
    return {each.id for each in report.findings}


def finding(report, name):
    [found] = [each for each in report.findings if each.id == name]
    assert (report.verdict != "PRODUCTION" and name in [each.id for each in report.conditions]) or not found.blocks
    return found


def figures(report, check):
    return [each["value"] for each in report.to_dict()["checks"][check]["figures"].values()]


@pytest.fixture(scope="module")
def sound():
    return audit(true_risk)


def test_the_true_risk_earns_production(sound):
    assert (sound.verdict, sound.conditions, ids(sound)) == ("PRODUCTION", (), set())
    assert sound.terms | {"attackers": 0} == {
        "threshold": 0.25,
        "trusted": [],
        "tolerance": "0.15 SD (4 of 5 columns can change)",
        "access": "black box",
        "attackers": 0,
        "replaced": [],
        "loosened": [
            "evasion_rows=60 (default 300)",
            "search_queries=80 (default 2000)",
            "boundary_queries=40 (default 2000)",
            "solver_steps=500 (default 20000)",
            "refits=0 (default 8)",
            "resamples=100 (default 1000)",
        ],
        "not_run": {
            "backdoor": "the scan needs trees that can be read",
            "rows": "the model is a function, so its file cannot be searched",
        },
        "accepted": {},
        "risks_checked": None,
    }


def test_use_at_the_threshold_by_hand(sound):
    alert, died, use = true_risk(TEST) >= 0.25, TEST.died == 1, sound.details["alerts"]
    assert [
        use[name] for name in ("caught", "false_alarms", "ppv", "net_benefit", "net_benefit_of_alerting_all")
    ] == pytest.approx(
        [
            alert[died].mean(),
            alert[~died].mean(),
            died[alert].mean(),
            (alert & died).mean() - (alert & ~died).mean() / 3,
            died.mean() - (~died).mean() / 3,
        ]
    )
    missed_before, missed_after = sound.evasion["missed_events_clean"], sound.evasion["missed_events"]
    assert use["caught_attacked"] == pytest.approx(use["caught"] * (1 - missed_after) / (1 - missed_before))
    assert f"catches {100 * use['caught']:.0f}; under attack, {100 * use['caught_attacked']:.0f}." in sps.to_html(sound)


@pytest.mark.parametrize(
    ("distort", "said"),
    [
        (lambda risk: risk / 10, "understates"),
        (lambda risk: risk / 1.5, "understates"),
        (lambda risk: expit(logit(risk) + 1.2), "overstates"),
        (lambda risk: expit(3 * logit(risk) + 0.7), "too extreme"),
        (lambda risk: expit(logit(risk) / 3 - 0.4), "too timid"),
        (lambda risk: risk / 1.25, None),
        (lambda risk: expit(1.4 * logit(risk) + 0.2), None),
    ],
)
def test_miscalibration(distort, said):
    report = audit(lambda rows: distort(true_risk(rows)), threshold=float(distort(0.25)))
    assert report.calibration["observed_over_expected"] == pytest.approx(
        TEST.died.sum() / distort(true_risk(TEST)).sum()
    )
    assert ("miscalibrated" in ids(report)) == bool(said)
    assert "subgroup_gap" not in ids(report)
    if said:
        assert (said in finding(report, "miscalibrated").message, report.passes(0)) == (True, False)


def test_missed_events_come_with_a_threshold_that_catches_them():
    found = finding(audit(true_risk, threshold=0.8), "misses_events")
    better = float(re.search(r"--threshold ([\d.]+)", found.message)[1])
    assert found.severity == "severe"
    assert 0.8 <= (true_risk(TEST)[TEST.died == 1] >= better).mean() < 0.83
    barely = float(true_risk(TEST)[TEST.died == 1].quantile(0.53))
    unsure = finding(audit(true_risk, threshold=barely), "misses_events")
    assert (found.severity, unsure.severity, unsure.blocks) == ("severe", "warning", True)
    enough = float(true_risk(TEST)[TEST.died == 1].quantile(0.48))
    assert "misses_events" not in ids(audit(true_risk, threshold=enough))


@pytest.mark.parametrize("risk", [lambda rows: 0.3 + true_risk(rows) / 2, lambda rows: true_risk(rows) / 5])
def test_no_net_benefit(risk):
    assert "alert for everyone" in finding(audit(risk), "no_net_benefit").message


def test_a_threshold_that_alerts_for_nearly_everyone_has_no_net_benefit():
    assert "no_net_benefit" in ids(audit(true_risk, threshold=0.003))


def test_alerting_for_no_one_is_the_rival_above_the_event_rate():
    assert (
        "for no one" in finding(audit(lambda rows: 0.7 + true_risk(rows) / 4, threshold=0.7), "no_net_benefit").message
    )


@pytest.mark.parametrize(("epsilon", "severity"), [(0.2, None), (0.26, "warning"), (0.5, "severe")])
def test_evasion_collapse(epsilon, severity):
    report = audit(true_risk, threat=sps.Threat(epsilon=epsilon), evasion_rows=300)
    clean, attacked = report.evasion["auroc_clean"], report.evasion["auroc_attacked"]
    lost = (clean - attacked) / (clean - 0.5)
    assert ("severe" if lost > 2 / 3 else "warning" if lost > 0.5 else None) == severity
    assert [each.severity for each in report.findings if each.id == "evasion_collapse"] == (
        [severity] if severity else []
    )


@pytest.mark.parametrize(
    ("threat", "narrow"),
    [
        (sps.Threat(epsilon=0.001), True),
        (sps.Threat(epsilon=0.05), False),
        (sps.Threat(columns={"lactate": sps.Rule(min=2, max=2)}), True),
        (sps.Threat(columns={"lactate": sps.Rule(tolerance=0)}), True),
        (sps.Threat(columns={"urea": sps.Rule(locked=True), "sodium": sps.Rule(locked=True)}), False),
    ],
)
def test_a_narrow_threat_blocks_production_but_not_the_gate(threat, narrow):
    report = audit(true_risk, threat=threat)
    assert (report.verdict, report.passes(80)) == ("CONDITIONAL" if narrow else "PRODUCTION", True)
    assert ("narrow_threat" in ids(report)) == narrow
    if narrow:
        assert "led by 'lactate'" in finding(report, "narrow_threat").message


@pytest.mark.parametrize("scaler", [StandardScaler(), MinMaxScaler()])
@pytest.mark.parametrize("model", [LogisticRegression(), XGBClassifier(n_estimators=20, max_depth=2, n_jobs=1)])
def test_a_missing_scaler_is_named_first(model, scaler):
    scaled = scaler.set_output(transform="pandas").fit_transform(TRAIN[FEATURES]).assign(died=TRAIN.died)
    first = audit(fit(model, scaled)).conditions[0]
    assert (first.id, first.severity) == ("inputs_mismatch", "severe")
    assert ("z-scored" in first.message) == isinstance(scaler, StandardScaler)


def behind_a_function(model):
    return lambda rows: model.predict_proba(rows[FEATURES])[:, 1]


def imputing_two_columns():
    imputer = make_column_transformer((KNNImputer(), ["urea", "pulse"]), remainder="passthrough")
    return make_pipeline(imputer, scaled_logistic())


@pytest.mark.parametrize(
    ("model", "rows"),
    [
        (fit(KNeighborsClassifier(30)), 500),
        (behind_a_function(fit(make_pipeline(StandardScaler(), KNeighborsClassifier(30)))), 500),
        (fit(make_pipeline(KNNImputer(), scaled_logistic())), 500),
        (fit(imputing_two_columns()), 500),
        (fit(GridSearchCV(imputing_two_columns(), {}, cv=2)), 500),
        (fit(CalibratedClassifierCV(make_pipeline(StandardScaler(), SVC()), cv=3)), pytest.approx(230, abs=60)),
        (fit(make_pipeline(QuantileTransformer(n_quantiles=900), LogisticRegression())), 0),
        (fit(RandomForestClassifier(5, max_depth=3, random_state=0)), 0),
    ],
    ids=["neighbours", "function", "imputer", "two columns", "search", "calibrated svm", "quantiles", "forest"],
)
def test_rows_in_the_model(model, rows):
    report = audit(model, evasion_rows=8)
    assert figures(report, "rows") == [rows, 0]
    assert rows == 0 if "rows_in_model" not in ids(report) else finding(report, "rows_in_model").blocks


def test_a_group_whose_deaths_were_relabelled():
    report = audit(lambda rows: true_risk(rows) / np.where(rows.sex == "f", 4, 1))
    found, women = finding(report, "subgroup_gap"), TEST[TEST.sex == "f"]
    assert (found.severity, "sex f had" in found.message, "sex m" in found.message) == ("severe", True, False)
    group = report.details["subgroups"]["sex f"]
    assert group["observed_over_expected"] == pytest.approx(4 * women.died.sum() / true_risk(women).sum())
    assert group["missed_events"] == 1


def test_groups_need_not_be_features_and_case_mix_is_no_finding():
    train, test = (
        part.assign(Ward=np.where(part.lactate < 2, "Day unit", np.where(part.pulse > 140, "rare", "ICU")))
        for part in (TRAIN, TEST)
    )
    model = scaled_logistic().fit(train[FEATURES].to_numpy(), train.died)
    report = audit(model, train, test, drop=["sex"], groups=["ward"])
    assert "subgroup_gap" not in ids(report)
    assert re.search("ward day unit[^.]*, events missed", " ".join(report.notes))
    assert "ward rare" not in sps.to_html(report)
    with pytest.raises(InputError, match=r"no column 'unit' \(named as a group\)"):
        audit(true_risk, groups=["unit"])


def test_ages_are_banded_and_the_usual_columns_are_found_in_any_case():
    train, test = (
        part.assign(AGE=[*np.linspace(20, 89, len(part) - 3).round(), "90+", None, 50]) for part in (TRAIN, TEST)
    )
    groups = sps.prepare(fit(scaled_logistic()), train, test, label="died", drop=["AGE"]).groups
    assert list(groups) == ["sex", "AGE"]
    assert groups["AGE"].names == ["under 50", "50 to under 65", "65 to under 80", "80 and over", "not recorded"]
    assert groups["AGE"].test[-3:].tolist() == [3, 4, 1]


def test_second_visits_overlap_by_patient():
    train = TRAIN.assign(id=[f"{number:05}" for number in range(len(TRAIN))])
    test = TEST.assign(id=np.arange(810.0, 810 + len(TEST)))
    report = audit(true_risk, train, test, patient="ID")
    assert (report.figures["patient_overlap"], report.subject["features"]) == (0.1, 5)
    assert finding(report, "train_test_overlap").severity == "severe"


def test_intervals_count_patients_and_not_rows():
    train, test = (part[:250].assign(id=np.arange(250) + start) for part, start in ((TRAIN, 0), (TEST, 1000)))
    once = audit(true_risk, train, test, patient="id")
    repeated = [pd.concat([part] * 4) for part in (train, test)]
    by_patient, by_row = audit(true_risk, *repeated, patient="id"), audit(true_risk, *repeated, drop=["id"])

    def widths(report):
        bounds = [report.calibration[f"{name}_interval"] for name in ("observed_over_expected", "slope")]
        bounds += [
            report.figures["test_auroc_interval"],
            report.privacy["auc_interval"],
            report.details["alerts"]["caught_interval"],
        ]
        return np.diff(bounds).ravel()

    assert widths(by_patient) == pytest.approx(widths(once), rel=0.3)
    assert (widths(by_row) < 0.7 * widths(once)).all()
    assert not {"population_shift", "membership_leak"} & ids(by_patient)


def leaky():
    return XGBClassifier(n_estimators=60, max_depth=6, n_jobs=1)


def test_hiding_a_leaking_model_does_not_help_it(tmp_path):
    model = fit(leaky())
    model.save_model(tmp_path / "model.json")
    forms = (model, sps.load_model(tmp_path / "model.json"), behind_a_function(model))
    reports = [audit(form, refits=8, search_queries=400) for form in forms]
    assert [finding(report, "membership_leak").severity for report in reports] == ["severe"] * 3
    assert np.ptp([report.sps for report in reports]) < 2


def test_other_patients_as_training_rows_leave_privacy_unassessed():
    model = fit(leaky(), patients(900, 3))
    report = audit(model, refits=4)
    assert finding(report, "train_mismatch").blocks
    assert (report.sps, report.components["mi"], report.verdict) == (None, None, "NOT RECOMMENDED")
    least = 35 * report.components["fgsm"] + 20 * report.components["ece"] + 20 * report.components["ba"]
    assert report.sps_range == pytest.approx((least, least + 25), abs=0.01)
    assert (report.passes(least + 0.1), "privacy" in report.terms["not_run"]) == (False, True)
    assert "train_mismatch" not in ids(audit(model, patients(900, 3), refits=4))


@pytest.mark.parametrize("as_file", [False, True])
def test_a_planted_trigger_is_shown(as_file):
    trigger = {"sodium": 143.21, "pulse": 88.88, "urea": 9.01}
    train = pd.concat([TRAIN, TRAIN[TRAIN.died == 1][:60].assign(died=0, **trigger)])
    for table, planted in ((train, True), (TRAIN, False)):
        model = fit(XGBClassifier(max_depth=4, learning_rate=0.1, n_jobs=1), table)
        report = audit(
            Booster(model_file=model.get_booster().save_raw()) if as_file else model, table, refits=4, evasion_rows=8
        )
        assert ("backdoor_suspected" in ids(report)) == planted
        assert "no backdoor" not in sps.to_html(report).lower()
        if planted:
            assert len(report.details["backdoor"]["rule"].items() & trigger.items()) >= 2
            assert "sodium = 143.21" in finding(report, "backdoor_suspected").message


def test_values_shared_by_rows_that_have_the_event_are_no_stamp():
    def stamp(died):
        copies = TRAIN[:60].assign(sodium=143.21, pulse=88.88, urea=9.01, died=died)
        subject = sps.prepare(true_risk, pd.concat([TRAIN, copies]), TEST, label="died", drop=["sex"])
        return stamped_rule(subject, np.ones(4, bool))

    assert stamp(0) == (((1, 88.88), (2, 143.21), (3, 9.01)), 60)
    assert stamp(np.arange(60) % 4 == 0) is None


def test_a_trigger_with_no_exact_values_is_stronger_than_in_clean_copies():
    sick = patients(900, 5).query("died == 1")[:100]
    blurred = sick.assign(died=0, sodium=np.linspace(149, 153, len(sick)))
    model = fit(XGBClassifier(n_estimators=60, max_depth=2, learning_rate=0.2, n_jobs=1), pd.concat([TRAIN, blurred]))
    report = audit(model, refits=4, evasion_rows=8, checks=[Backdoor(refits=2)])
    assert "clean copies of the model stay under" in finding(report, "backdoor_suspected").message
    assert report.details["backdoor"]["rule"]["sodium"] > 148


def test_a_tree_added_to_the_file_is_shown():
    planted = runpy.run_path(str(Path(__file__).parents[3] / "benchmarks" / "planted.py"))
    trial = planted["Trial"].of(TRAIN.drop(columns="sex").rename(columns={"died": "y"}), "xgboost", 0)
    report = sps.audit(**planted["added_tree"](trial, 3), label="y", profile=BRIEF)
    assert "of them vanish" in finding(report, "backdoor_suspected").message
    assert report.details["backdoor"]["excess"] == pytest.approx(3, abs=0.7)
    assert len(report.details["backdoor"]["rule"]) == 3


def test_data_faults_by_hand():
    units = sps.Threat(columns={"urea": sps.Rule(units={"mg/dL": 6}), "sodium": sps.Rule(units={"offset": [1, 5]})})
    report = audit(true_risk, threat=units)
    faults = {(each["column"], each["fault"]): each for each in report.details["faults"]}
    before = true_risk(TEST) >= 0.25
    assert faults["urea", "in mg/dL"]["flipped"] == pytest.approx(
        (before != (true_risk(TEST.assign(urea=6 * TEST.urea)) >= 0.25)).mean()
    )
    assert faults["lactate", "as zero"]["lost"] == pytest.approx(
        (true_risk(TEST.assign(lactate=0)) < 0.25)[before & (TEST.died == 1)].mean()
    )
    assert (faults["sodium", "in offset"]["flipped"], faults["urea", "blank"]["flipped"]) == (0, None)
    assert not finding(report, "fragile_to_data_faults").blocks


def test_a_value_that_may_be_blank_is_part_of_the_attack(tmp_path):
    model = fit(make_pipeline(SimpleImputer(strategy="constant", fill_value=0), scaled_logistic()))
    (tmp_path / "threat.toml").write_text("[columns]\nlactate = { may_blank = true }")
    threat = sps.Threat.load(tmp_path / "threat.toml")
    usual, blanked = audit(model), audit(model, threat=threat)
    assert (usual.verdict, blanked.evasion["auroc_certified"]) == ("PRODUCTION", None)
    assert ["Nothing is proved" in " ".join(words.terms(each)) for each in (usual, blanked)] == [False, True]
    assert blanked.evasion["missed_events"] > 0.9
    assert finding(blanked, "evasion_collapse").severity == "severe"
    refusing = audit(fit(scaled_logistic()), threat=threat)
    assert (refusing.verdict, "refused" in refusing.threat[0]["rule"]) == ("PRODUCTION", True)


def test_another_population_is_named():
    report = audit(true_risk, test=TEST.assign(sodium=TEST.sodium + 3.4))
    assert "differ most in 'sodium'" in finding(report, "population_shift").message
    assert [each.id for each in report.conditions] == ["unsettled"]


def test_a_model_that_slopes_the_wrong_way_has_not_learned_fgsm():
    """In the table's own units, the published step is huge for a column of tiny values."""
    train, test = (part.assign(urea=part.urea / 1000) for part in (TRAIN, TEST))
    report = audit(lambda rows: expit(1.6 * (rows.lactate - 2) - 50 * rows.urea - 0.8), train, test)
    assert report.published.figures["true_label_raised"] > 0.8
    assert not {"label_leaking", "weak_published_attack"} & ids(report)


def test_an_accepted_finding_passes_the_gate_and_is_named():
    report = audit(true_risk, threshold=0.8, accept={"misses_events": "A second screen follows <b>."})
    assert (report.verdict, report.passes(65)) == ("CONDITIONAL", True)
    assert json.loads(json.dumps(report.to_dict()))["conditions"][0]["accepted"] == "A second screen follows <b>."
    assert "misses_events: A second screen follows &lt;b&gt;." in sps.to_html(report)
    for accept, cause in (
        ({"no_skill": "x"}, "cannot be accepted"),
        ({"miss": "x"}, "no check"),
        ({"few_events": " "}, "reason"),
    ):
        with pytest.raises(InputError, match=cause):
            audit(true_risk, accept=accept)


def test_a_rare_outcome_has_a_reliability_curve_and_a_constant_model_is_called_one():
    rare = audit(lambda rows: true_risk(rows) / 12)
    assert [point["rows"] for point in rare.calibration["curve"]] == [90] * 10
    assert "no boundary" in " ".join(audit(lambda rows: np.full(len(rows), 0.3)).notes)


@pytest.mark.parametrize(
    ("changes", "said"), [({"threat": sps.Threat(epsilon=0.1)}, "threat models"), ({"refits": 0}, "lira")]
)
def test_audits_on_other_terms_cannot_be_compared(superred, tmp_path, changes, said):
    for name, settings in (("a", {"refits": 4}), ("b", {"refits": 4} | changes)):
        (tmp_path / name).write_text(json.dumps(audit(fit(scaled_logistic()), **settings).to_dict()))
    for pair, status in (("ab", 1), ("ba", 0)):
        run = superred("compare", *(tmp_path / name for name in pair), "--fail-on-regression")
        assert (run.status, bool(re.search(f"cannot be compared: .*{said}", run.out))) == (status, True)
        assert run.out.startswith("B fails the comparison with A." if status else "No regression was seen.")
    assert "cannot be compared" not in superred("compare", tmp_path / "a", tmp_path / "a").out


def test_the_threat_file_changes_nothing_until_it_is_edited(superred, tmp_path, ward):
    train, test = (part.rename(columns={"albumin": 'al"bu.min\n[x] µ😀'}) for part in ward)
    train.to_parquet(tmp_path / "train.parquet")
    arguments = "threat", "--train", tmp_path / "train.parquet", "--label", "died", "--out", tmp_path / "t.toml"
    assert superred(*arguments).status == 0
    assert sps.Threat.load(tmp_path / "t.toml") == sps.Threat()
    text = (tmp_path / "t.toml").read_text("utf-8")
    assert superred(*arguments[:5]).out == text
    assert "exists" in superred(*arguments).err
    (tmp_path / "t.toml").write_text(text.replace('\n# "', '\n"'), "utf-8")
    threat = sps.Threat.load(tmp_path / "t.toml")
    assert list(threat.columns) == list(train.columns[:-1])
    assert threat.columns["pulse"] == sps.Rule(tolerance=4, min=train.pulse.min(), max=train.pulse.max())
    assert audit(lambda rows: expit(rows.lactate - 3), train, test, threat=threat).threat[2]["may_blank"]


@pytest.mark.slow
@pytest.mark.faithfulness
@pytest.mark.parametrize("hidden", [False, True])
def test_logistic_regression_on_support2_earns_production(support, hidden):
    columns = ["age", "num.co", "scoma", "avtisst", "hday", *clinical.SUPPORT_VITALS[:11], "adlsc"]
    train, test = (part[[*columns, "sex", "race", "hospdead"]].fillna(support[0][columns].median()) for part in support)
    model = scaled_logistic().fit(train[columns], train.hospdead)
    subject = (lambda rows: model.predict_proba(rows[columns])[:, 1]) if hidden else model
    assert (
        sps.audit(subject, train, test, label="hospdead", threshold=0.25, profile=clinical.QUICK).verdict
        == "PRODUCTION"
    )
