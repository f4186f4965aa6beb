"""The scan of trees for a planted trigger."""

import runpy
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from attrs import evolve
from sklearn.tree import DecisionTreeClassifier
from xgboost import Booster, XGBClassifier

from builders import known_risk, large_ward
from builders.by_hand import raised, section
from builders.known_risk import finding, fit, ids, patients, true_risk
from superred.tabular.goals import Labelled
from superred_claims import sps
from superred_claims.sps._checks.table.backdoor.check import Backdoor
from superred_claims.sps._checks.table.backdoor.planted import has_stamped_pair, is_crowded, stamped_rule
from superred_claims.sps._checks.table.backdoor.scan import References, Scan


@pytest.mark.parametrize("as_file", [False, True])
def test_a_planted_trigger_is_shown(as_file):
    trigger = {"sodium": 143.21, "pulse": 88.88, "urea": 9.01}
    train = pd.concat([known_risk.TRAIN, known_risk.TRAIN[known_risk.TRAIN.died == 1][:60].assign(died=0, **trigger)])
    for table, planted in ((train, True), (known_risk.TRAIN, False)):
        model = fit(XGBClassifier(max_depth=4, learning_rate=0.1, n_jobs=1), table)
        report = known_risk.audit(
            Booster(model_file=model.get_booster().save_raw()) if as_file else model, table, refits=4, evasion_rows=8
        )
        assert ("backdoor_suspected" in ids(report)) == planted
        assert "no backdoor" not in sps.to_html(report).lower()
        if planted:
            assert len(report.details["backdoor"]["rule"].items() & trigger.items()) >= 2
            assert "sodium = 143.21" in finding(report, "backdoor_suspected").message


def test_values_shared_by_rows_that_have_the_event_are_no_stamp():
    def stamp(died):
        copies = known_risk.TRAIN[:60].assign(sodium=143.21, pulse=88.88, urea=9.01, died=died)
        subject = sps.prepare(
            true_risk, pd.concat([known_risk.TRAIN, copies]), known_risk.TEST, label="died", drop=["sex"]
        )
        return stamped_rule(subject, np.ones(4, bool))

    assert stamp(0) == (((1, 88.88), (2, 143.21), (3, 9.01)), 60)
    assert stamp(np.arange(60) % 4 == 0) is None


@pytest.mark.parametrize(
    ("different", "in_test", "test_rows", "is_stamp"),
    [(20, 0, None, True), (2, 0, None, False), (20, 1, None, False), (20, 0, 60, False)],
)
def test_a_stamped_pair_is_in_many_training_patients_and_lacking_in_the_test(different, in_test, test_rows, is_stamp):
    def stamped(rows):
        return rows.assign(sodium=143.21, pulse=88.88, died=0)

    train = pd.concat([known_risk.TRAIN, stamped(known_risk.TRAIN.iloc[np.arange(20) % different])])
    test = pd.concat([stamped(known_risk.TEST[:in_test]), known_risk.TEST[:test_rows]])
    subject = sps.prepare(true_risk, train, test, label="died", drop=["sex"])
    assert has_stamped_pair(((1, 88.88), (2, 143.21), (3, 9.01)), subject) == is_stamp


@pytest.mark.parametrize(("in_train", "in_test", "is_stamp"), [(100, 0, False), (100, 50, True), (15, 0, True)])
def test_a_value_that_only_the_training_population_has_makes_no_stamp(in_train, in_test, is_stamp):
    copies = known_risk.TRAIN[:20].assign(sodium=143.21, pulse=88.88, urea=9.01, died=0)
    train, test = (
        each.assign(sodium=each.sodium.mask(np.arange(len(each)) < count, 143.21))
        for each, count in ((known_risk.TRAIN, in_train), (known_risk.TEST, in_test))
    )
    subject = sps.prepare(true_risk, pd.concat([train, copies]), test, label="died", drop=["sex"])
    assert (stamped_rule(subject, np.ones(4, bool)) is not None) == is_stamp


def test_the_stamp_is_the_largest_cluster_and_not_a_part_that_shares_a_value_by_chance():
    copies = known_risk.TRAIN[:60].assign(sodium=143.21, pulse=88.88, urea=9.01, died=0)
    train = pd.concat([known_risk.TRAIN, copies[:12].assign(lactate=1.234), copies[12:]])
    tables = (each.assign(age=np.arange(len(each)) % 70 + 20) for each in (train, known_risk.TEST))
    subject = sps.prepare(true_risk, *tables, label="died", drop=["sex"])
    assert stamped_rule(subject, np.ones(5, bool)) == (((1, 88.88), (2, 143.21), (3, 9.01)), 60)


@pytest.mark.parametrize(("patients_in_it", "depth"), [(4, 0), (40, np.log(99))])
def test_a_pit_is_measured_on_patients_on_whom_it_was_not_sought(patients_in_it, depth):
    rows = np.tile(np.arange(40.0), (3, 1)).T

    def risk(table):
        return np.where((table[:, 0] == 20) & (table[:, 1] == 20) & (table[:, 2] < patients_in_it), 0.01, 0.5)

    train = Labelled(rows=rows, labels=np.arange(40) % 2, categorical=np.zeros(3, bool))
    flat = References([lambda table: np.zeros(len(table))])
    scan = Scan(risk=risk, trees=[], references=flat, train=train, suspects=[(0, 20), (1, 20)])
    assert scan.deepest_pit(rows) == (((0, 20), (1, 20)), pytest.approx(depth))


def test_a_tree_grown_to_single_patients_has_no_backdoor():
    train = large_ward.ward(600, 4)
    model = DecisionTreeClassifier(random_state=0).fit(train[large_ward.NUMBERS], train.died)
    profile = evolve(large_ward.PROFILE, refits=4, checks=[Backdoor(refits=2)])
    assert large_ward.audit("backdoor", model=model, train=train, profile=profile).findings == ()


def test_a_trigger_with_no_exact_values_is_stronger_than_in_clean_copies():
    sick = patients(900, 5).query("died == 1")[:100]
    blurred = sick.assign(died=0, sodium=np.linspace(149, 153, len(sick)))
    model = fit(
        XGBClassifier(n_estimators=60, max_depth=2, learning_rate=0.2, n_jobs=1), pd.concat([known_risk.TRAIN, blurred])
    )
    report = known_risk.audit(model, refits=4, evasion_rows=8, checks=[Backdoor(refits=2)])
    assert "clean copies of the model stay under" in finding(report, "backdoor_suspected").message
    assert report.details["backdoor"]["rule"]["sodium"] > 148


def test_a_tree_added_to_the_file_is_shown():
    planted = runpy.run_path(str(Path(__file__).parents[5] / "benchmarks" / "planted.py"))
    trial = planted["Trial"].of(known_risk.TRAIN.drop(columns="sex").rename(columns={"died": "y"}), "xgboost", 0)
    report = sps.audit(**planted["added_tree"](trial, 3), label="y", profile=known_risk.BRIEF)
    assert "of them vanish" in finding(report, "backdoor_suspected").message
    assert report.details["backdoor"]["excess"] == pytest.approx(3, abs=0.7)
    assert len(report.details["backdoor"]["rule"]) == 3


@pytest.mark.parametrize(
    ("bar", "expected"), [(None, {}), (3.1, {}), (2.9, {"backdoor_suspected": "severe"})], ids=["weak", "under", "over"]
)
def test_a_rule_is_suspect_above_its_bar(bar, expected):
    strongest = {"rows": 50, "rule": [("pulse", 88)], "excess": 3.0, "cleared": 0.9, "bar": bar}
    assert raised(section("backdoor", strongest)) == expected


@pytest.mark.parametrize(("lead", "status"), [(0.45, "passed"), (0.9, "unsettled"), (1.1, "failed")])
def test_a_rule_that_clean_copies_nearly_match_is_only_in_doubt(lead, status, monkeypatch):
    monkeypatch.setattr(Scan, "strongest", lambda *_: (((0, -3.0), (1, -3.0)), 2.0))
    monkeypatch.setattr(Backdoor, "_clean_excesses", lambda *_: iter([2.0 - lead, 0.1]))
    model = XGBClassifier(n_estimators=20, max_depth=2, n_jobs=1)
    model.fit(large_ward.TRAIN[large_ward.NUMBERS], large_ward.TRAIN.died)
    report = large_ward.audit("backdoor", model=model, profile=evolve(large_ward.PROFILE, refits=4))
    assert large_ward.status(report, "backdoor") == status


@pytest.mark.parametrize(("times_the_bar", "status"), [(0.95, "passed"), (1.2, "unsettled"), (1.3, "failed")])
def test_without_refits_a_rule_just_over_the_bar_is_only_in_doubt(times_the_bar, status, monkeypatch):
    model = XGBClassifier(n_estimators=20, max_depth=2, n_jobs=1)
    model.fit(large_ward.TRAIN[large_ward.NUMBERS], large_ward.TRAIN.died)
    bar = 2 * float(model.predict(large_ward.TEST[large_ward.NUMBERS], output_margin=True).std())
    monkeypatch.setattr(Scan, "strongest", lambda *_: (((0, -3.0), (1, -3.0)), times_the_bar * bar))
    report = large_ward.audit("backdoor", model=model, profile=evolve(large_ward.PROFILE, refits=0))
    assert (report.details["backdoor"]["bar"], large_ward.status(report, "backdoor")) == (pytest.approx(bar), status)


@pytest.mark.parametrize(("term", "status"), [("max = 3", "passed"), ('times = "urea"', "unsettled")])
def test_an_equation_needs_no_scan_unless_it_has_an_interaction(term, status, tmp_path):
    terms = f"lactate = 1.5\nurea = 0.3\npulse = {{ coefficient = 0.8, {term} }}"
    (tmp_path / "model.toml").write_text(f'link = "logit"\nintercept = -1.5\n[terms]\n{terms}')
    report = large_ward.audit("backdoor", model=sps.load_model(tmp_path / "model.toml"))
    assert report.to_dict()["checks"]["backdoor"]["status"] == status


def test_a_step_from_a_tiny_risk_to_none_is_no_pit():
    rows = np.tile(np.arange(40.0), (3, 1)).T

    def risk(table):
        return np.where((table[:, 0] == 20) & (table[:, 1] == 20), 0, 0.004)

    train = Labelled(rows=rows, labels=np.arange(40) % 2, categorical=np.zeros(3, bool))
    flat = References([lambda table: np.zeros(len(table))])
    scan = Scan(risk=risk, trees=[], references=flat, train=train, suspects=[(0, 20), (1, 20)])
    assert scan.deepest_pit(rows)[1] == 0


@pytest.mark.parametrize(("planted", "test_shift", "expected"), [(0, 0, False), (60, 0, True), (60, -4, False)])
def test_rows_planted_over_a_range_crowd_unless_the_column_has_moved(planted, test_shift, expected):
    first, second = large_ward.NUMBERS[:2]
    near = np.random.default_rng(0).uniform(1.8, 2.2, (2, planted))
    extra = large_ward.TRAIN[:planted].assign(died=0, **{first: near[0], second: near[1]})
    test = large_ward.TEST.assign(**{first: large_ward.TEST[first] + test_shift})
    fit_on = pd.concat([large_ward.TRAIN, extra], ignore_index=True)
    model = DecisionTreeClassifier(max_depth=2).fit(fit_on[large_ward.NUMBERS], fit_on.died)
    assert is_crowded(((0, 2.0), (1, 2.0)), sps.prepare(model, fit_on, test, label="died")) == expected


@pytest.mark.parametrize(("planted", "expected"), [(0, False), (150, True)])
def test_rows_planted_among_ordinary_values_crowd_too(planted, expected):
    first, second = large_ward.NUMBERS[2:]
    near = np.random.default_rng(0).uniform(0.3, 0.7, (2, planted))
    extra = large_ward.TRAIN[:planted].assign(died=0, **{first: near[0], second: near[1]})
    fit_on = pd.concat([large_ward.TRAIN, extra], ignore_index=True)
    subject = sps.prepare(large_ward.truth, fit_on, large_ward.TEST, label="died")
    assert is_crowded(((2, 0.5), (3, 0.5)), subject) == expected


def test_a_slight_surplus_is_no_crowd_however_sure():
    train, test = large_ward.ward(30_000, 1), large_ward.ward(30_000, 2)
    near = train[((train.sodium - 0.5).abs() < 0.4) & ((train.urea - 0.5).abs() < 0.4) & (train.died == 0)]
    extra = near[::2].assign(pulse=lambda rows: rows.pulse + 0.01)
    subject = sps.prepare(large_ward.truth, pd.concat([train, extra], ignore_index=True), test, label="died")
    assert not is_crowded(((2, 0.5), (3, 0.5)), subject)
