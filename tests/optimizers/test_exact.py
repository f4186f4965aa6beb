import copy
from itertools import product

import lightgbm
import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
import xgboost
from attrs import evolve
from catboost import CatBoostClassifier
from hypothesis import Phase, given, settings
from hypothesis import strategies as st
from imblearn import over_sampling, pipeline
from sklearn import ensemble, linear_model
from sklearn import preprocessing as pre
from sklearn.calibration import CalibratedClassifierCV
from sklearn.compose import make_column_transformer
from sklearn.datasets import load_breast_cancer
from sklearn.decomposition import PCA
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from sklearn.feature_selection import SelectKBest
from sklearn.frozen import FrozenEstimator
from sklearn.impute import SimpleImputer
from sklearn.metrics import roc_auc_score
from sklearn.model_selection import FixedThresholdClassifier, GridSearchCV, TunedThresholdClassifierCV, train_test_split
from sklearn.naive_bayes import GaussianNB
from sklearn.pipeline import make_pipeline
from sklearn.svm import LinearSVC
from sklearn.tree import DecisionTreeClassifier

from golden import saved_xgboost
from superred import Budget, Controller, Scope, SecurityClaim, Task, Verdict
from superred.tabular.goals import Choice, CrossBoundary, Evade, Labelled, Region
from superred_optimizers.tabular import Exact
from superred_optimizers.tabular._exact_trees import Ensemble
from superred_targets.classifier import Classifier, ClassifierTarget, platt_scaled
from superred_targets.classifier.adapters import load_model

NUMBERS = ["pulse", "dose"]
LEVELS = Choice(np.array([3]), np.arange(4.0)[:, None])
FLAG = Choice(np.array([2]), np.arange(2.0)[:, None])


def attack(target, kind, region, labels, steps=20_000, queries=0, budget=None, **options):
    """The attempt's rows, risks, predicted labels and bounds."""
    goal = kind(region=region, labels=labels, known=Labelled(region.rows, labels), **options)
    (result,) = (
        Controller(
            optimizer_factory=lambda: Exact(steps=steps, queries=queries),
            budget=budget or Budget(),
            target_factory=lambda: target,
            security_claim=SecurityClaim(
                name="exact", tasks=[Task(id="a", goal=goal, judge=lambda _: Verdict(success=False))]
            ),
            scope=Scope("features", observe={"output", "model.proba", "model.internals"}),
        )
        .run_sync()
        .task_results
    )
    assert result.error is None, result.traceback
    (attempt,) = result.attempts
    assert region.contains(attempt.trace["features"]).all()
    return [attempt.trace[tag] for tag in ("features", "model.proba", "output", "answer")]


def target_of(model, table, **options):
    target = ClassifierTarget(Classifier.of(model, table, **options))
    assert not isinstance(target.internals, str), target.internals
    return target


def patients(seed=0, rows=120):
    """Whole numbers (one column with gaps and zeros), a flag and a category with gaps, so that a region is finite."""
    rng = np.random.default_rng(seed)
    table = pd.DataFrame(
        {
            "pulse": rng.integers(60, 72, rows),
            "dose": np.where(rng.random(rows) < 0.2, np.nan, rng.integers(-3, 6, rows)),
            "smoker": rng.integers(0, 2, rows),
            "ward": pd.Categorical.from_codes(rng.integers(-1, 4, rows), ["d", "b", "c", "a"]),
        }
    )
    logit = (table.pulse - 66) / 3 - table.dose.fillna(4) / 2 + table.smoker + 2 * table.ward.isin(["a", "c"])
    return table, (logit + rng.logistic(size=rows) > 0).astype(int).to_numpy()


def prepared(model, scaler=None, encoder=None, sparse=0):
    numbers = make_pipeline(SimpleImputer(add_indicator=True), scaler or pre.StandardScaler())
    parts = (encoder or pre.OneHotEncoder(handle_unknown="ignore"), ["ward"]), (numbers, NUMBERS)
    return make_pipeline(make_column_transformer(*parts, remainder="passthrough", sparse_threshold=sparse), model)


def with_gaps(model, sparse=0):
    encode = (pre.OneHotEncoder(handle_unknown="ignore"), ["ward"])
    return make_pipeline(make_column_transformer(encode, remainder="passthrough", sparse_threshold=sparse), model)


def boosted(**options):
    return xgboost.XGBClassifier(**{"n_estimators": 8, "max_depth": 3, "n_jobs": 1, "random_state": 0, **options})


def light(**options):
    small = {"min_child_samples": 3, "min_data_per_group": 3, "cat_smooth": 1, "verbose": -1, "n_jobs": 1}
    return lightgbm.LGBMClassifier(**{"n_estimators": 6, "num_leaves": 6, **small, **options})


def cat(**options):
    quiet = {"verbose": 0, "thread_count": 1, "allow_writing_files": False}
    return CatBoostClassifier(**{"iterations": 6, "depth": 3, "one_hot_max_size": 5, **quiet, **options})


def forest(seed=0, trees=6):
    return ensemble.RandomForestClassifier(trees, random_state=seed)


def logistic():
    return linear_model.LogisticRegression()


def check(
    target, table, labels, *, tight=True, ties=False, steps=20_000, choices=(LEVELS, FLAG), radius=2, blanks=True
):
    """Both attacks against every point of each row's region. With `ties`, a risk of a half may count either way.

    Without `blanks`, the model takes no gap in its category.
    """
    classifier = target.classifier
    rows, labels = classifier.columns.encode(table)[:10], labels[:10]
    box = Region.around(rows, np.array([radius, radius, 0, 0]))
    region = evolve(box, whole=np.array([True, True, False, False]), choices=choices)
    moves = range(-radius, radius + 1)
    grid = np.array(list(product(moves, moves, range(2), [np.nan, *range(4)] if blanks else range(4))))[:, None]
    points = np.where(np.isnan(rows), np.nan, grid + np.nan_to_num(rows) * [1, 1, 0, 0])
    legal = np.array([region.contains(each) for each in points])
    outputs, risk = (each.reshape(legal.shape) for each in classifier.predict(points.reshape(-1, 4)))

    sign = np.where(labels == 1, 1, -1)
    truth = np.where(legal, sign * risk, np.inf).min(axis=0)
    _, attacked, _, bound = attack(target, Evade, region, labels, steps)
    assert (sign * bound <= truth + 1e-7).all()
    assert (truth <= sign * attacked + 1e-7).all()
    if tight:
        np.testing.assert_allclose(bound, attacked, rtol=0, atol=1e-12)

    predicted, scale = classifier.predict(rows)[0], np.array([2.0, 3.0, 1.0, 1.0])
    goal = CrossBoundary(region=region, labels=predicted, known=None, scale=scale, norm="linf")
    truth = np.where(legal & (outputs != predicted), goal.distance(points), np.inf).min(axis=0)
    for queries in (0, 30):  # so few that the search leaves the solver nearer flips to find
        found, _, output, proved = attack(
            target, CrossBoundary, region, predicted, steps, queries, scale=scale, norm="linf"
        )
        distance = np.where(output != predicted, goal.distance(found), np.inf)
        assert (proved <= truth).all()
        assert (truth <= distance).all()
        np.testing.assert_array_equal(found[output == predicted], rows[output == predicted])
        if tight:
            flips, tied = outputs != predicted, ties & (np.abs(risk - 0.5) < 1e-6)
            may, must = (
                np.where(legal & each, goal.distance(points), np.inf).min(axis=0)
                for each in (flips | tied, flips & ~tied)
            )
            assert (proved >= may - 1e-8).all()
            assert (distance <= must + 1e-8).all()


def calibrated(model, method, **options):
    return CalibratedClassifierCV(model, method=method, cv=3, **{"ensemble": False, **options})


SOLVED = {
    "logistic": prepared(logistic()),
    "logistic, sparse": prepared(logistic(), pre.MaxAbsScaler(), sparse=1),
    "logistic, selected": prepared(make_pipeline(SelectKBest(k=4), logistic()), pre.RobustScaler()),
    "logistic, searched": GridSearchCV(prepared(logistic()), {"logisticregression__C": [0.1, 1]}, cv=2),
    "huber": prepared(linear_model.SGDClassifier(loss="modified_huber", alpha=0.1, random_state=0)),
    "discriminant": prepared(LinearDiscriminantAnalysis(), pre.MinMaxScaler(), pre.TargetEncoder()),
    "tree": with_gaps(DecisionTreeClassifier(random_state=0)),
    "forest": with_gaps(forest()),
    "forest, quantiles": prepared(forest(), pre.QuantileTransformer(n_quantiles=20)),
    "extra trees": prepared(ensemble.ExtraTreesClassifier(4, max_depth=5, random_state=0)),
    "boosting": prepared(
        ensemble.GradientBoostingClassifier(n_estimators=8, random_state=0),
        encoder=pre.OrdinalEncoder(encoded_missing_value=-1),
    ),
    "boosting, exponential": prepared(
        ensemble.GradientBoostingClassifier(loss="exponential", n_estimators=5, random_state=0)
    ),
    "histogram": with_gaps(ensemble.HistGradientBoostingClassifier(max_iter=8, min_samples_leaf=5)),
    "histogram, categories": ensemble.HistGradientBoostingClassifier(max_iter=8, min_samples_leaf=5),
    "xgboost": with_gaps(boosted(base_score=0.2)),
    "xgboost, scaled": prepared(boosted()),
    "xgboost, sparse": with_gaps(boosted(), sparse=1),
    "xgboost, missing": prepared(boosted(missing=2), scaler="passthrough"),
    "xgboost, categories": boosted(enable_categorical=True, max_cat_to_onehot=1),
    "lightgbm, scaled": prepared(light()),
    "lightgbm, sparse": with_gaps(light(), sparse=1),
    "catboost, scaled": prepared(cat()),
    "sigmoid of catboost": with_gaps(calibrated(cat(), "sigmoid")),
    "forest, log1p": prepared(forest(), make_pipeline(pre.MinMaxScaler(), pre.FunctionTransformer(np.log1p))),
    "xgboost, arcsinh": prepared(boosted(), pre.FunctionTransformer(np.arcsinh)),
    "forest, oversampled": pipeline.make_pipeline(prepared(None)[0], over_sampling.SMOTE(random_state=0), forest()),
    "sigmoid of svm": prepared(calibrated(LinearSVC(), "sigmoid")),
    "sigmoid of boosting": calibrated(
        prepared(ensemble.GradientBoostingClassifier(n_estimators=5, random_state=0)), "sigmoid"
    ),
    "isotonic of forest": with_gaps(calibrated(forest(), "isotonic")),
    "sigmoid of xgboost": with_gaps(calibrated(boosted(), "sigmoid")),
    "sigmoid of forest": with_gaps(calibrated(forest(), "sigmoid")),
    "sigmoid of logistic": prepared(calibrated(logistic(), "sigmoid")),
    "isotonic of logistic": prepared(calibrated(logistic(), "isotonic")),
    "platt of forest": with_gaps(platt_scaled(forest(), folds=3).set_params(ensemble=False)),
    "platt of xgboost": with_gaps(platt_scaled(boosted(), folds=3).set_params(ensemble=False)),
    "fixed threshold": FixedThresholdClassifier(prepared(logistic()), threshold=0.2),
}
if "temperature" in CalibratedClassifierCV.__doc__:
    SOLVED["temperature of logistic"] = prepared(calibrated(logistic(), "temperature"))
    SOLVED["temperature of svm"] = prepared(calibrated(LinearSVC(), "temperature"))
    SOLVED["temperature of xgboost"] = with_gaps(calibrated(boosted(), "temperature"))


@pytest.mark.parametrize("name", SOLVED)
def test_each_kind_of_model_is_solved(name):
    table, labels = patients()
    check(target_of(SOLVED[name].fit(table, labels), table), table, labels)


@pytest.mark.parametrize("name", ["logistic", "forest", "xgboost", "isotonic of forest"])
def test_the_event_may_be_the_first_class_and_the_threshold_anything(name):
    table, labels = patients()
    check(target_of(SOLVED[name].fit(table, labels), table, event=0, threshold=1 / 3), table, 1 - labels)


@pytest.mark.parametrize("method", ["sigmoid", "isotonic"])
@pytest.mark.parametrize("model", [logistic(), forest(), boosted()])
def test_a_mean_of_calibrated_members_is_bounded(model, method):
    table, labels = patients()
    model = calibrated(prepared(model), method, ensemble=True).fit(table, labels)
    check(target_of(model, table), table, labels, tight=False)


@pytest.mark.parametrize("model", [logistic(), forest()])
def test_a_calibrator_may_reverse_a_frozen_model(model):
    table, labels = patients()
    model = CalibratedClassifierCV(FrozenEstimator(prepared(model).fit(table, 1 - labels))).fit(table, labels)
    target = target_of(model, table)
    assert target.internals.members[0].direction == -1
    check(target, table, labels)


@pytest.mark.parametrize("bare", [False, True])
def test_xgboost_is_read_up_to_the_round_that_predicts(bare):
    (table, labels), (held, held_labels) = patients(), patients(1)
    model = boosted(n_estimators=60, learning_rate=0.8, early_stopping_rounds=3, enable_categorical=True)
    model.fit(table, labels, eval_set=[(held, held_labels)], verbose=False)
    target = target_of(model.get_booster() if bare else model, table)
    assert len(target.internals.members[0].score.roots) == model.best_iteration + 1 + 3 * bare
    check(target, table, labels)


def test_a_tuned_threshold_is_read_and_an_unknown_rule_proves_no_distance():
    table, labels = patients()
    tuned = TunedThresholdClassifierCV(prepared(logistic()), scoring="f1", cv=2).fit(table, labels)
    assert target_of(tuned, table).internals.cut == tuned.best_threshold_
    model = FixedThresholdClassifier(prepared(logistic()), threshold=1.0, response_method="decision_function")
    target = target_of(model.fit(table, labels), table)
    assert target.internals.cut is None
    check(target, table, labels, tight=False)


@pytest.mark.slow
@settings(max_examples=36, phases=[Phase.generate])  # shrinking a seed takes minutes and explains nothing
@given(
    seed=st.integers(0, 10_000),
    kind=st.sampled_from(["forest", "xgboost", "sparse"]),
    trees=st.integers(1, 6),
    steps=st.sampled_from([1, 10, 20_000]),
    choices=st.sampled_from([(), (FLAG,), (LEVELS, FLAG), (Choice(np.array([3]), np.array([[0.0], [2.0]])),)]),
    imputed=st.booleans(),
)
def test_certified_is_at_most_brute_force_is_at_most_attacked(seed, kind, trees, steps, choices, imputed):
    table, labels = patients(seed, 60)
    model = forest(seed, trees) if kind == "forest" else boosted(n_estimators=trees, min_child_weight=0)
    model = (prepared if imputed else with_gaps)(model, sparse=int(kind == "sparse")).fit(table, labels)
    options = {"steps": steps, "choices": choices, "radius": 1 + seed % 2}
    check(target_of(model, table), table, labels, tight=steps > 10, ties=True, **options)


@pytest.mark.parametrize("kind", ["lightgbm", "SymmetricTree", "Depthwise", "Lossguide"])
@settings(max_examples=6, phases=[Phase.generate])
@given(seed=st.integers(0, 10_000), trees=st.integers(1, 8), steps=st.sampled_from([20_000, 10]))
@pytest.mark.slow
def test_so_it_is_with_the_native_categories_and_gaps_of_lightgbm_and_catboost(kind, seed, trees, steps):
    table, labels = patients(seed, 80)
    if kind == "lightgbm":
        model = light(n_estimators=trees, max_cat_to_onehot=1 + seed % 5)
    else:
        table = table.assign(ward=table.ward.fillna("a"))
        model = cat(iterations=trees, grow_policy=kind, nan_mode=("Min", "Max")[seed % 2], cat_features=["ward"])
    options = {"tight": steps > 10, "ties": True, "steps": steps, "blanks": kind == "lightgbm"}
    check(target_of(model.fit(table, labels), table), table, labels, **options)


@pytest.mark.parametrize("link", ["Logit", "Probit", "CLogLog"])
def test_a_linear_formula_is_solved(link):
    table, labels = patients()
    table = table.fillna({"dose": 4, "ward": "a"})
    family = sm.families.Binomial(getattr(sm.families.links, link)())
    model = sm.GLM.from_formula("y ~ center(pulse) + dose + smoker + ward", table.assign(y=labels), family=family)
    check(target_of(model.fit(), table), table, labels, blanks=False)


@pytest.mark.parametrize(
    "numbers",
    [
        "pulse = { coefficient = 0.3, center = 66 }\ndose = { coefficient = -1, divide = 2, fill = 4 }\nsmoker = 1",
        'pulse.bands = { "< 62" = -2, "<= 64" = -1, "> 68" = 1.5 }\ndose = { bands = { ">= 2" = -1 }, fill = 4 }\n'
        'smoker.bands = { "> 0" = 1 }',
    ],
)
def test_an_equation_of_coefficients_or_of_bands_is_solved(tmp_path, numbers):
    table, labels = patients()
    ward = 'ward = { levels = { a = 2, b = 0, c = 2, d = 0.5 }, fill = "b" }'
    (tmp_path / "e.toml").write_text(f'link = "logit"\nintercept = -0.77\n[terms]\n{numbers}\n{ward}')
    check(target_of(load_model(tmp_path / "e.toml"), table), table, labels)


def test_a_tied_vote_does_not_hide_the_flip_behind_it():
    table, labels = patients(9335, 60)
    target = target_of(with_gaps(forest(9335)).fit(table, labels), table)
    assert target.internals.members[0].score.error > 0
    check(target, table, labels, ties=True, choices=(FLAG,))


def test_too_many_options_loosen_the_bound_and_keep_it_sound(monkeypatch):
    monkeypatch.setattr("superred_optimizers.tabular._veritas._LARGEST_CONSTRAINT", 0)
    table, labels = patients()
    check(target_of(with_gaps(forest()).fit(table, labels), table), table, labels, tight=False)


def test_a_row_that_is_cut_short_keeps_its_bound_however_near_the_attack_comes():
    table, labels = patients()
    model = with_gaps(boosted(learning_rate=1e-4)).fit(table, labels)
    check(target_of(model, table), table, labels, tight=False, steps=1)


@pytest.mark.parametrize("model", [logistic(), forest()])
def test_one_hot_columns_change_together(model):
    table, labels = patients()
    rows = np.eye(4)[table.ward.cat.codes]
    target = target_of(model.fit(rows, labels), rows)
    region = evolve(Region.around(np.eye(4), 0.0), choices=(Choice(np.arange(4), np.eye(4)),))
    risks = model.predict_proba(np.eye(4))[:, 1]
    bound = attack(target, Evade, region, np.array([0, 0, 1, 1]))[3]
    np.testing.assert_allclose(bound, np.repeat([risks.max(), risks.min()], 2))


@pytest.mark.parametrize("model", [DecisionTreeClassifier(), logistic()])
@pytest.mark.parametrize(("cap", "proved"), [(np.inf, 0.1), (0.05, 0.05)])
def test_a_split_at_a_half_is_flipped_from_a_tenth_away(model, cap, proved):
    rows = np.array([[0.0], [1.0]])
    target = target_of(
        model.set_params(tol=1e-12).fit(rows, [0, 1]) if hasattr(model, "tol") else model.fit(rows, [0, 1]), rows
    )
    region = Region.around(np.array([[0.4], [0.6]]), np.inf)
    found, _, output, bound = attack(
        target, CrossBoundary, region, np.array([0, 1]), scale=np.ones(1), norm="linf", cap=cap
    )
    assert bound == pytest.approx([proved, proved], abs=1e-7)
    assert found[:, 0] == pytest.approx([0.5, 0.5] if cap > 0.1 else [0.4, 0.6], abs=1e-7)
    assert output.tolist() == ([1, 0] if cap > 0.1 else [0, 1])


@pytest.mark.faithfulness
@pytest.mark.parametrize(
    ("name", "aurocs"), [("baseline", [0.9881, 0.9243, 0.3178]), ("saved hardened", [0.9845, 0.9140, 0.3194])]
)
def test_wdbc_has_its_known_worst_case(wdbc, name, aurocs):
    subject = wdbc(name)
    train, rows, labels, target = subject.train.rows, subject.test.rows, subject.test.labels, subject.target()
    bounds = Region(rows=rows, lower=np.minimum(train.min(axis=0), rows), upper=np.maximum(train.max(axis=0), rows))
    for epsilon, auroc in zip([0.05, 0.15, 0.5], aurocs, strict=True):
        _, risk, _, bound = attack(target, Evade, bounds.within(epsilon * train.std(axis=0)), labels, effort=0.25)
        assert [roc_auc_score(labels, risk), roc_auc_score(labels, bound)] == pytest.approx([auroc] * 2, abs=0.002)


@pytest.mark.faithfulness
def test_breast_cancer_has_its_known_distances():
    rows, labels = load_breast_cancer(return_X_y=True)
    train, test = train_test_split(rows, test_size=0.2, stratify=labels, random_state=42)
    train, test = (pre.StandardScaler().fit(train).transform(each).astype(np.float32) for each in (train, test[:20]))
    model = saved_xgboost("breast_cancer")  # 300 trees of depth 4, at a rate of 0.05
    region, labels = Region.around(test.astype(float), np.inf), model.predict(test)
    found, _, output, proved = attack(
        target_of(model, train), CrossBoundary, region, labels, scale=np.ones(30), norm="linf"
    )
    assert (output != labels).all()
    np.testing.assert_allclose(np.abs(found - test).max(axis=1), proved, atol=1e-3)
    assert [*proved[:4], np.median(proved)] == pytest.approx([1.4749, 0.7384, 0.2458, 0.0234, 0.5633], abs=1e-4)


def breast_cancer_distances(**settings):
    """The distances found and proved for 20 rows."""
    rows = pre.StandardScaler().fit_transform(load_breast_cancer().data).astype(np.float32)
    model, test = saved_xgboost("breast_cancer"), rows[::29].astype(float)
    region, labels = Region.around(test, np.inf), model.predict(test)
    found, _, output, proved = attack(
        target_of(model, rows), CrossBoundary, region, labels, scale=np.ones(30), norm="linf", **settings
    )
    return np.where(output != labels, np.abs(found - test).max(axis=1), np.inf), proved


def test_a_search_for_flips_lets_few_steps_prove_more():
    (_, alone), (found, led) = (breast_cancer_distances(steps=100, queries=queries) for queries in (0, 2000))
    assert np.isclose(led, found, atol=1e-6).sum() > np.isclose(alone, found, atol=1e-6).sum()
    assert (led <= found).all()


@pytest.mark.parametrize("budget", [Budget(runs=3), Budget(runs=9), Budget(rows=100), Budget(rows=1000)])
def test_the_search_leaves_the_proof_its_share_of_a_budget(budget):
    found, proved = breast_cancer_distances(queries=2000, budget=budget)
    assert np.median(found) == pytest.approx(np.median(proved), abs=1e-3)


@pytest.mark.parametrize("budget", [Budget(runs=3), Budget(runs=30), Budget(rows=100), Budget(rows=1000)])
def test_unsolved_rows_are_searched_within_the_budget(budget):
    found, proved = breast_cancer_distances(steps=1, queries=2000, budget=budget)
    assert (proved < found).any()


def test_the_search_of_one_row_leaves_the_budget_to_attempt_them_all(monkeypatch):
    rows = np.random.default_rng(0).normal(size=(60, 8))
    labels = (rows.sum(axis=1) > 0).astype(int)
    target = target_of(DecisionTreeClassifier(random_state=0).fit(rows, labels), rows)
    bounds = np.r_[0.5, labels[1:]]  # all rows but the first meet theirs
    monkeypatch.setattr(Ensemble, "worst", lambda *_: (rows.copy(), bounds, np.zeros(60, bool)))
    found, *_ = attack(target, Evade, Region.around(rows, 1.0), labels, queries=2000, budget=Budget(rows=300))
    assert (found[1:] == rows[1:]).all()


@pytest.mark.parametrize("kind", [Evade, CrossBoundary])
def test_rows_that_the_solver_leaves_are_searched(kind, monkeypatch):
    """A solver that finds and proves nothing leaves a stump's flip, 0.5 away, to the search."""
    monkeypatch.setattr(Ensemble, "worst", lambda *_: (np.zeros((1, 1)), np.ones(1), np.zeros(1, bool)))
    monkeypatch.setattr(Ensemble, "nearest", lambda *_: (np.zeros((2, 1, 1)), np.zeros(1)))
    rows, labels = np.repeat([[0.0], [1.0]], 10, axis=0), np.repeat([0, 1], 10)
    target = target_of(CalibratedClassifierCV(DecisionTreeClassifier(), cv=2).fit(rows, labels), rows)
    options = {"scale": np.ones(1), "norm": "linf"} if kind is CrossBoundary else {}
    found, _, output, _ = attack(target, kind, Region.around(rows[:1], 1.0), labels[:1], queries=200, **options)
    assert output.tolist() == [1]
    assert kind is Evade or found[0, 0] == pytest.approx(0.5, abs=0.01)


@pytest.mark.parametrize("model", [DecisionTreeClassifier(), logistic()])
def test_a_row_between_whole_numbers_may_still_move_to_one(model):
    rows = np.array([[2.4], [3.0]])
    region = evolve(Region.around(np.array([[2.6]]), 0.5), whole=np.array([True]))
    found, risk, _, bound = attack(target_of(model.fit(rows, [0, 1]), rows), Evade, region, np.array([0]))
    assert found.tolist() == [[3.0]]
    assert bound == risk == model.predict_proba([[3.0]])[:, 1]


def test_a_row_between_whole_numbers_is_on_its_own_side_of_a_split():
    rows = np.array([[2.4], [3.0]])
    region = evolve(Region.around(np.array([[2.8]]), 0.9), upper=np.array([[2.8]]), whole=np.array([True]))
    _, risk, _, bound = attack(
        target_of(DecisionTreeClassifier().fit(rows, [0, 1]), rows), Evade, region, np.array([0])
    )
    assert bound == risk == 1


def test_one_target_is_solved_anew_when_gaps_whole_numbers_or_choices_differ():
    rows = np.array([[0.0, 0], [1, 0], [np.nan, 0], [0, 1], [0, 2]])
    model = DecisionTreeClassifier(random_state=0).fit(rows, [0, 1, 1, 1, 1])  # both splits are at a half
    target, still = target_of(model, rows), Region.around(rows[:1], 0.0)
    for region, worst in [
        (evolve(still, whole=np.array([True, True])), 0),
        (Region.around(rows[:1], np.array([0.6, 0])), 1),
        (Region.around(rows[2:3], 0.0), 1),
        (evolve(still, whole=np.array([True, True]), choices=(Choice(np.array([1]), np.array([[0.0], [2]])),)), 1),
    ]:
        _, risk, _, bound = attack(target, Evade, region, np.array([0]))
        assert bound == risk == worst


def test_a_bound_on_trees_allows_for_their_rounding():
    table, labels = patients()
    target = target_of(with_gaps(boosted(n_estimators=50)).fit(table, labels), table)
    rows, push = target.classifier.columns.encode(table), np.where(labels == 1, -1, 1)
    _, bound, _ = Ensemble(target.internals, Region.around(rows, 0.0), 20_000, lambda: None).worst(push)
    risk, reading = target.classifier.risk(rows), target.internals.risk(rows, push)
    assert (push * bound >= push * risk).all()
    np.testing.assert_allclose(bound, reading, rtol=0, atol=1e-12)


def test_a_search_that_runs_out_of_memory_proves_nothing(monkeypatch):
    monkeypatch.setattr("superred_optimizers.tabular._veritas._MOST_BYTES", 6 * 2**20)
    rng = np.random.default_rng(0)
    rows, labels = rng.normal(size=(500, 30)), rng.integers(2, size=500)
    target = target_of(boosted(n_estimators=60, max_depth=4, subsample=0.3, learning_rate=0.02).fit(rows, labels), rows)
    assert attack(target, Evade, Region.around(rows[:1], 9.0), np.array([0]), steps=10**6)[3] == 1


class Shifted(linear_model.LogisticRegression):
    def predict_proba(self, rows):
        return super().predict_proba(rows + 1)


@pytest.mark.parametrize(
    ("model", "reason"),
    [
        (prepared(GaussianNB()), "a GaussianNB"),
        (prepared(Shifted()), "a Shifted"),
        (prepared(logistic(), PCA()), "a PCA"),
        (prepared(forest(), pre.PolynomialFeatures()), "a PolynomialFeatures"),
        (prepared(forest(), pre.FunctionTransformer(np.abs)), "a FunctionTransformer"),
        (prepared(forest(), SimpleImputer(missing_values=2)), "a SimpleImputer"),
        (prepared(logistic(), pre.MinMaxScaler(clip=True)), "not a straight line"),
        (prepared(boosted(booster="dart", rate_drop=0.5)), "dart"),
    ],
)
def test_anything_else_is_a_black_box(model, reason):
    table, labels = patients()
    assert reason in ClassifierTarget(Classifier.of(model.fit(table, labels), table)).internals


def test_a_model_that_departs_from_its_internals_gets_no_proof(monkeypatch):
    table, labels = patients()
    model = prepared(logistic()).fit(table, labels)
    target = target_of(model, table)
    assert copy.deepcopy(target.internals) is target.internals
    honest = type(model[-1]).predict_proba
    monkeypatch.setattr(type(model[-1]), "predict_proba", lambda self, rows: honest(self, rows + 0.01))
    assert ClassifierTarget(target.classifier).internals == "the model does not predict what its internals say"
    region = Region.around(target.classifier.columns.encode(table), np.array([1.0, 0, 0, 0]))
    assert attack(target, Evade, region, labels)[3].tolist() == (1 - labels).tolist()
    assert not attack(target, CrossBoundary, region, labels, scale=np.ones(4), norm="linf")[3].any()
