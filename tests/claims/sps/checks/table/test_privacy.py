"""Membership inference, and training rows inside the model."""

import numpy as np
import pytest
from attrs import evolve
from sklearn.calibration import CalibratedClassifierCV
from sklearn.compose import make_column_transformer
from sklearn.decomposition import TruncatedSVD
from sklearn.ensemble import RandomForestClassifier, RandomTreesEmbedding
from sklearn.frozen import FrozenEstimator
from sklearn.impute import KNNImputer
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import GridSearchCV
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import QuantileTransformer, StandardScaler
from sklearn.svm import SVC
from xgboost import XGBClassifier

import clinical
from builders import known_risk, quick_audits
from builders.by_hand import guess, raised, section
from builders.known_risk import FEATURES, finding, fit, ids, patients
from builders.quick_audits import found
from clinical import QUICK, scaled_logistic
from superred.store import Store
from superred_claims import sps
from superred_claims.sps._checks.table.privacy.membership import held_out_hits
from superred_optimizers.tabular import LossThreshold, Residual
from superred_optimizers.tabular._learner import _telling_columns
from superred_targets.classifier import Classifier, ClassifierTarget
from superred_targets.classifier._recipe import _lighter


def figures(report, check):
    return [each["value"] for each in report.to_dict()["checks"][check]["figures"].values()]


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
    report = known_risk.audit(model, evasion_rows=8)
    assert figures(report, "rows") == [rows, 0]
    assert rows == 0 if "rows_in_model" not in ids(report) else finding(report, "rows_in_model").blocks


def leaky():
    return XGBClassifier(n_estimators=60, max_depth=6, n_jobs=1)


def test_hiding_a_leaking_model_does_not_help_it(tmp_path):
    model = fit(leaky())
    model.save_model(tmp_path / "model.json")
    forms = (model, sps.load_model(tmp_path / "model.json"), behind_a_function(model))
    reports = [known_risk.audit(form, refits=8, search_queries=400) for form in forms]
    assert [finding(report, "membership_leak").severity for report in reports] == ["severe"] * 3
    assert np.ptp([report.sps for report in reports]) < 2


def test_other_patients_as_training_rows_leave_privacy_unassessed():
    model = fit(leaky(), patients(900, 3))
    report = known_risk.audit(model, refits=4)
    assert finding(report, "train_mismatch").blocks
    assert (report.sps, report.components["mi"], report.verdict) == (None, None, "NOT RECOMMENDED")
    least = 35 * report.components["fgsm"] + 20 * report.components["ece"] + 20 * report.components["ba"]
    assert report.sps_range == pytest.approx((least, least + 25), abs=0.01)
    assert (report.passes(least + 0.1), "privacy" in report.terms["not_run"]) == (False, True)
    assert "train_mismatch" not in ids(known_risk.audit(model, patients(900, 3), refits=4))


# Privacy


@pytest.mark.parametrize(
    ("count", "auc", "copy", "expected"),
    [
        (100, 0.63, None, {}),
        (2000, 0.63, None, {"membership_leak": "severe"}),
        (100, 0.5, 0.6, {}),
        (2000, 0.5, 0.545, {}),
        (2000, 0.5, 0.56, {"train_mismatch": "blocks"}),
    ],
)
def test_a_leak_or_a_mismatch_must_be_beyond_its_interval(count, auc, copy, expected):
    copies = [guess(count, copy, "copy")] if copy else []
    both = [guess(count, auc), *copies]
    privacy = section("privacy", guess(count, auc), training=both)
    assert raised(privacy) | (raised(section("training", *both)) if copy else {}) == expected
    assert (privacy.component is None) == ("train_mismatch" in expected)


@pytest.mark.parametrize(
    ("train", "test", "width", "held"), [(1, 0, 5, True), (1, 0, 4, False), (12, 5, 9, False), (30, 5, 2, True)]
)
def test_rows_in_a_model_are_told_from_chance_matches(train, test, width, held):
    found = {"train": 500, "train_found": train, "test": 500, "test_found": test, "width": width}
    assert raised(section("rows", found | {"followed": True})) == ({"rows_in_model": "blocks"} if held else {})
    assert (section("rows", found | {"followed": False}).not_assessed is None) == held


@pytest.mark.slow
@pytest.mark.faithfulness
def test_a_forest_leaks_its_members_and_a_regression_does_not(support):
    columns = ["age", "num.co", "scoma", "hday", *clinical.SUPPORT_VITALS]
    tables = [part.fillna(support[0][columns].median()) for part in support]
    profile = evolve(QUICK, refits=8, evasion_rows=8, published=evolve(sps.PUBLISHED, fgsm_rows=8))
    profile = evolve(profile, checks=map(clinical.Skipped, ("backdoor", "faults", "coverage", "population", "rows")))
    forest = quick_audits.audit(RandomForestClassifier(random_state=42), *tables, columns, "hospdead", profile=profile)
    assert forest.components["mi"] <= 0.35
    assert "membership_leak" in found(forest, "severe")
    assert forest.privacy["tpr_at_1pct_fpr"] > 0.5
    regression = quick_audits.audit(scaled_logistic(), *tables, columns, "hospdead", profile=profile)
    assert regression.components["mi"] >= 0.9
    assert "membership_leak" not in found(regression)


def test_a_frozen_forest_is_refitted_too(ward):
    train, spare = ward[0], clinical.invented(seed=1)
    forest = RandomForestClassifier(20, random_state=0).fit(train[quick_audits.NUMBERS], train.died)
    model = CalibratedClassifierCV(FrozenEstimator(forest)).fit(spare[quick_audits.NUMBERS], spare.died)
    privacy = sps.audit(model, *ward, label="died", profile=QUICK).privacy
    assert privacy["auc_by_attack"]["lira"] > 0.58
    assert privacy["tpr_at_1pct_fpr"] is None  # 80 test rows cannot show 1%


def test_exposure_keeps_the_callers_order_and_index(ward):
    train, test = (part.set_index(part.index.map("patient {}".format)) for part in ward)
    odd = train.lactate.nlargest(4).index
    train.loc[odd, "died"] = 0  # only a model that has memorised these rows can get them right
    model = RandomForestClassifier(30, random_state=0).fit(train[quick_audits.NUMBERS], train.died)
    exposed = sps.exposure(sps.prepare(model, train, test, label="died"))
    assert exposed.index.equals(train.index)
    assert 1 - exposed.exposure[odd].mean() < (1 - exposed.exposure.mean()) / 4


@pytest.mark.parametrize(("rows_fitted", "given", "is_found"), [(500, 500, False), (1000, 500, True), (1000, 40, True)])
def test_a_regression_that_was_fitted_on_the_test_rows_too(rows_fitted, given, is_found):
    rng = np.random.default_rng(0)
    x = rng.normal(size=(1000, 40))
    y = (x[:, 0] + rng.logistic(size=1000) > 0).astype(int)
    model = LogisticRegression().fit(x[:rows_fitted], y[:rows_fitted])
    report = sps.audit(
        model, (x[:given], y[:given]), (x[500:], y[500:]), only="clinical", profile=evolve(known_risk.BRIEF, refits=4)
    )
    assert ("train_mismatch" in ids(report)) == is_found


@pytest.mark.parametrize(("rows_fitted", "is_found"), [(2500, False), (5000, True)])
def test_xgboost_on_a_narrow_table_is_set_beside_a_copy_with_all_its_bins(rows_fitted, is_found):
    rng = np.random.default_rng(2)
    x = rng.normal(size=(5000, 1))
    y = (rng.random(5000) < 1 / (1 + np.exp(1 - x[:, 0]))).astype(int)
    model = XGBClassifier(max_depth=3, n_jobs=1).fit(x[:rows_fitted], y[:rows_fitted])
    report = sps.audit(
        model, (x[:2500], y[:2500]), (x[2500:], y[2500:]), only="clinical", profile=evolve(known_risk.BRIEF, refits=4)
    )
    assert ("train_mismatch" in ids(report)) == is_found


@pytest.mark.parametrize(
    ("model", "changes"),
    [
        (make_pipeline(StandardScaler(), RandomForestClassifier(500)), {"randomforestclassifier__n_estimators": 300}),
        (CalibratedClassifierCV(RandomForestClassifier(200), cv=3), {"estimator__n_estimators": 100}),
        (RandomForestClassifier(200), {"n_estimators": 200}),
        (XGBClassifier(n_estimators=1500, learning_rate=0.03), {}),
        (GridSearchCV(RandomForestClassifier(500), {"n_estimators": [400]}), {}),
    ],
)
def test_only_a_forests_copy_for_lira_has_fewer_trees(model, changes):
    assert _lighter(model) == changes


def test_liras_copy_of_xgboost_learns_what_the_model_does():
    rng = np.random.default_rng(0)
    x, y = rng.normal(size=(2500, 2)), rng.integers(2, size=2500)
    model = XGBClassifier(n_estimators=10, n_jobs=1).fit(x, y)
    recipe = ClassifierTarget(Classifier.of(model, x)).recipe
    assert recipe(x, y, 0)(x) == pytest.approx(model.predict_proba(x)[:, 1], abs=1e-6)


@pytest.mark.parametrize("replaced", [{}, {"residual": LossThreshold}])
def test_the_check_of_training_shares_the_attack_on_the_model_unless_it_is_replaced(replaced, monkeypatch):
    attacked, scores = [], Residual.scores
    monkeypatch.setattr(Residual, "scores", lambda *arguments: attacked.append(1) or scores(*arguments))
    profile = evolve(known_risk.BRIEF, refits=4, evasion_rows=8)
    model = fit(leaky().set_params(subsample=0.8, random_state=1))  # its copy draws other rows
    report = sps.audit(model, known_risk.TRAIN, known_risk.TEST, label="died", profile=profile, replace=replaced)
    assert (len(attacked), report.unmeasured) == (2, {})  # once on the model, and once on its copy


@pytest.mark.parametrize(("shift", "is_attacked"), [(0, False), (1e-4, True)])
def test_a_copy_is_attacked_unless_it_gives_the_models_very_risks(shift, is_attacked, tmp_path):
    model, store = fit(scaled_logistic()), tmp_path / "audit.db"
    model[-1].intercept_ += shift
    profile = evolve(known_risk.BRIEF, refits=4, evasion_rows=8)
    subject = sps.prepare(model, known_risk.TRAIN, known_risk.TEST, label="died")
    for report in (sps.run(subject, profile=profile, store=store), Store(store).load().aggregate()):
        training = report.to_dict()["checks"]["training"]
        assert (training["status"], bool(training["figures"])) == ("passed", is_attacked)
        assert report.components["mi"] is not None


def test_a_trial_fit_grows_five_trees(monkeypatch):
    rows, labels, grown = known_risk.TRAIN[FEATURES].to_numpy(), known_risk.TRAIN.died.to_numpy(), []
    model, fitting = make_pipeline(RandomForestClassifier(9)).fit(rows, labels), RandomForestClassifier.fit
    monkeypatch.setattr(RandomForestClassifier, "fit", lambda *given: grown.append(len(fitting(*given))) or given[0])
    ClassifierTarget(Classifier.of(model, rows)).recipe.trial(rows, labels)
    assert grown == [5]


def test_a_model_that_needs_more_trees_than_a_trials_is_still_refitted():
    leaves = RandomTreesEmbedding(20, max_depth=2, random_state=0)  # five such trees have at most 20 leaves
    model = make_pipeline(leaves, TruncatedSVD(21), RandomForestClassifier(10, random_state=0))
    report = known_risk.audit(fit(model, patients(900, 3)), refits=4, evasion_rows=8)
    assert finding(report, "train_mismatch").blocks


@pytest.mark.parametrize(("rows", "effort"), [(4999, 1), (5000, 0.5)])
def test_lira_has_half_the_effort_from_5000_rows_on(rows, effort):
    subject = sps.prepare(fit(scaled_logistic()), patients(rows - 900, 1), known_risk.TEST, label="died")
    [lira] = [task for task in sps.claim(subject).tasks if task.id == "strict.membership.lira"]
    assert lira.goal.effort == effort


def test_the_learner_finds_a_bend_or_a_blank_among_many_columns():
    rows = np.random.default_rng(0).normal(size=(200, 900))
    rows[:100, 700] = np.nan
    targets = np.abs(rows[:, 800]) + np.isnan(rows[:, 700])
    assert {700, 800} <= set(_telling_columns(rows, targets))


@pytest.mark.parametrize(("usual", "rare"), [(0, 1), (1, 0)])
def test_the_learner_finds_a_flag_among_many_columns_however_it_is_coded(usual, rare):
    rows, targets = np.random.default_rng(0).normal(size=(200, 900)), np.arange(200) < 20
    rows[:, 700] = np.where(targets, rare, usual)
    assert 700 in _telling_columns(rows, targets)


@pytest.mark.parametrize(("shift", "is_used"), [(0, False), (3, True)])
def test_the_pooled_attempt_counts_only_where_it_finds_more(shift, is_used):
    rng, member = np.random.default_rng(0), np.arange(60) < 30
    attacks, pooled = {"loss": 0.6 * member + rng.normal(size=60)}, shift * member + rng.normal(size=60)
    alone = held_out_hits(member, attacks, 0).mean()
    with_it, as_another = (held_out_hits(member, attacks | {name: pooled}, 0).mean() for name in ("lira 3", "other"))
    assert (as_another > alone, with_it) == (is_used, as_another if is_used else alone)


def test_a_variant_that_superred_trained_needs_no_copy_to_show_its_rows():
    subject = sps.variant("baseline")
    for from_paper, expected in ((True, []), (False, ["strict.training.copy"])):
        tasks = sps.claim(evolve(subject, from_paper=from_paper)).tasks
        assert [task.id for task in tasks if task.id.startswith("strict.training")] == expected
