"""The built-in remedies. None rounds a model's answers or adds adversarial copies: those hide faults, or add them."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np
from attrs import evolve
from scipy import sparse
from sklearn.base import BaseEstimator, clone
from sklearn.calibration import CalibratedClassifierCV
from sklearn.compose import ColumnTransformer
from sklearn.ensemble import HistGradientBoostingClassifier
from sklearn.impute import KNNImputer, SimpleImputer
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import cross_val_predict
from sklearn.pipeline import Pipeline, make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler

from superred.typing import Array
from superred_claims.sps._engine.check import Setup
from superred_claims.sps._jobs.harden.draft import Draft, training_data
from superred_claims.sps._stats.use import threshold_to_catch
from superred_claims.sps._subjects.table.moves import rules_by_position
from superred_claims.sps._subjects.table.probing import with_column

_OVERFITTED = ("evasion_collapse", "membership_leak", "low_score")
_FOLDS = 3
_BOOSTED_DEPTHS = (1, 2)
_FASTEST_RATE = 0.1
_PROBE_ROWS = 200
_LASSO_LAMBDA = 0.005
"""The penalty on the mean loss, as glmnet states it. A fixed `C` would shrink a small table's risks too far."""
_SIGNS = {"rises": 1, "falls": -1, "either": 0}


def _parts(model: Any) -> list[Any]:
    return [model, *(part for part in model.get_params().values() if isinstance(part, BaseEstimator))]


def _trees_in(model: Any) -> Any | None:
    return next((part for part in reversed(_parts(model)) if "max_depth" in part.get_params(deep=False)), None)


def _with_trees(draft: Draft, **settings: Any) -> Draft:
    model = clone(draft.model)
    trees = _trees_in(model)
    assert trees is not None
    trees.set_params(**settings)
    return evolve(draft, model=model)


class Recalibration:
    """A sigmoid on the model's answers, fitted out of fold; or the model without the class weights that bent them."""

    findings = ("miscalibrated", "misjudged_patients", "no_net_benefit", "low_score")

    def propose(self, draft: Draft, setup: Setup) -> Mapping[str, Draft]:
        if draft.model is None:
            return {}
        # One calibrator, and not a mean of folds, whose proofs would be loose.
        calibrated = CalibratedClassifierCV(draft.model, method="sigmoid", cv=_FOLDS, ensemble=False)
        proposals = {"recalibrated": evolve(draft, model=calibrated)}
        neutral = {"class_weight": None, "scale_pos_weight": 1.0, "is_unbalance": False}
        weights = {
            name: neutral[name.rpartition("__")[2]]
            for name, value in draft.model.get_params().items()
            if name.rpartition("__")[2] in neutral and value not in (None, False, 1)
        }
        if weights and draft.retrained:
            proposals["without class weights"] = evolve(draft, model=clone(draft.model).set_params(**weights))
        return proposals


class Threshold:
    """A lower threshold, which catches 80% of the events out of fold. It is never raised, and a stated one stays."""

    findings = ("misses_events", "weak_model")

    def propose(self, draft: Draft, setup: Setup) -> Mapping[str, Draft]:
        if draft.model is None or setup.subject.cohort.threshold_stated:
            return {}
        subject = setup.subject
        risk = cross_val_predict(draft.model, *training_data(subject), cv=_FOLDS, method="predict_proba")
        lower = threshold_to_catch(risk[subject.train.labels == 1, subject.classifier.event])
        threshold = min(draft.threshold, lower or draft.threshold)
        note = f"The threshold is now {threshold:g}. Confirm that care can take the extra alerts."
        return {"with a lower threshold": evolve(draft, threshold=threshold, notes=(*draft.notes, note))}


class SimplerTrees:
    """Shallower trees for boosting, and larger leaves for forests."""

    findings = _OVERFITTED

    def propose(self, draft: Draft, setup: Setup) -> Mapping[str, Draft]:
        trees = _trees_in(draft.model) if draft.retrained else None
        if trees is None:
            return {}
        now = trees.get_params(deep=False)
        if "learning_rate" not in now:
            sizes = [size for size in (5, 20, 50) if size > now.get("min_samples_leaf", np.inf)]
            return {f"with leaves of {size} or more": _with_trees(draft, min_samples_leaf=size) for size in sizes}
        # XGBoost counts a leaf's rows by their weight, which is at most a quarter each.
        leaf = next((name for name in ("min_samples_leaf", "min_child_samples") if name in now), "min_child_weight")
        per_row = 0.25 if leaf == "min_child_weight" else 1
        rate = min(now["learning_rate"] or _FASTEST_RATE, _FASTEST_RATE)
        deepest = now["max_depth"] if (now["max_depth"] or 0) > 0 else np.inf
        proposals = {}
        for depth, rows in ((2, 80), (2, 20), (1, 20), (3, 80)):
            settings = {"max_depth": depth, leaf: max(int(rows * per_row), now[leaf] or 0), "learning_rate": rate}
            if depth <= deepest:
                proposals[f"with trees of depth {depth} and leaves of about {rows}"] = _with_trees(draft, **settings)
        return proposals


class MonotoneTrees:
    """Trees whose risk can only rise, or only fall, with each measurement."""

    findings = _OVERFITTED

    def propose(self, draft: Draft, setup: Setup) -> Mapping[str, Draft]:
        trees = _trees_in(draft.model) if draft.retrained else None
        if trees is None or not setup.moves.numeric.any():
            return {}
        setting = "monotonic_cst" if "monotonic_cst" in trees.get_params() else "monotone_constraints"
        if setting == "monotone_constraints" and type(trees).__module__.startswith("sklearn"):
            return {}
        signs, inferred = _signs(setup)
        names = setup.subject.classifier.columns.names
        notes = draft.notes
        if inferred:
            rising, falling = (
                ", ".join(str(names[each]) for each in inferred if signs[each] == way) or "nothing" for way in (1, -1)
            )
            notes += (
                f"Risk now only rises with {rising}, and only falls with {falling}. These directions were inferred "
                "from the training rows. Confirm them, and correct any in the threat file, as "
                'risk = "rises", "falls" or "either".',
            )
        toward_second_class = signs if setup.subject.classifier.event == 1 else -signs
        constraints = tuple(_by_feature(draft.model, setup, toward_second_class).tolist())
        return {"monotone": evolve(_with_trees(draft, **{setting: constraints}), notes=notes)}


def _signs(setup: Setup) -> tuple[Array, list[int]]:
    """Each column's direction (d,), from the threat model or else a logistic regression, and which were inferred."""
    train, numeric = setup.subject.train, setup.moves.numeric
    regression = make_pipeline(
        SimpleImputer(keep_empty_features=True), StandardScaler(), LogisticRegression(max_iter=2000)
    )
    signs = np.zeros(len(numeric), int)
    signs[~train.categorical] = np.sign(regression.fit(train.rows[:, ~train.categorical], train.labels)[-1].coef_[0])
    signs *= numeric
    rules = rules_by_position(setup.subject.classifier.columns.names, setup.profile.threat)
    stated = {
        column: _SIGNS[rule.risk] for column, rule in rules.items() if rule.risk and not train.categorical[column]
    }
    signs[list(stated)] = list(stated.values())
    return signs, [column for column in np.flatnonzero(numeric).tolist() if column not in stated]


def _preprocessing(model: Any) -> Iterator[Any]:
    """The steps before the trees."""
    if isinstance(model, Pipeline):
        yield from (step for _, step in model.steps[:-1])
        yield from _preprocessing(model.steps[-1][1])
    elif isinstance(model, CalibratedClassifierCV):
        yield from _preprocessing(model.estimator)


def _by_feature(model: Any, setup: Setup, signs: Array) -> Array:
    """The columns' `signs` (d,) for the features (f,) that the trees get, found by raising one column at a time."""
    steps, subject = [clone(step, safe=False) for step in _preprocessing(model)], setup.subject
    if not steps:
        return signs
    front, rows = make_pipeline(*steps).fit(*training_data(subject)), subject.train.rows[:_PROBE_ROWS]

    def features(rows: Array) -> Array:
        table = front.transform(subject.classifier.table(rows))
        return np.asarray(np.nan_to_num(np.asarray(table.toarray() if sparse.issparse(table) else table, float)))

    before = features(rows)
    by_feature, sources = np.zeros((2, before.shape[1]), int)
    for column in np.flatnonzero(~subject.train.categorical).tolist():
        change = features(with_column(rows, column, rows[:, column] + np.ceil(setup.moves.sd[column]))) - before
        by_feature += signs[column] * ((change > 0).any(axis=0).astype(int) - (change < 0).any(axis=0))
        sources += (change != 0).any(axis=0)
    return np.asarray(np.where(sources == 1, by_feature, 0))


class PlainImputer:
    """The median in the place of an imputer that keeps the training rows."""

    findings = ("rows_in_model",)

    def propose(self, draft: Draft, setup: Setup) -> Mapping[str, Draft]:
        parts = draft.model.get_params() if draft.retrained else {}
        medians = {
            name: SimpleImputer(strategy="median", missing_values=part.missing_values, add_indicator=part.add_indicator)
            for name, part in parts.items()
            if isinstance(part, KNNImputer)
        }
        return (
            {"with blanks filled by the median": evolve(draft, model=clone(draft.model).set_params(**medians))}
            if medians
            else {}
        )


class Challenger:
    """A logistic regression on the same columns, plain or with a lasso penalty, in the place of the whole model."""

    findings = (
        *_OVERFITTED,
        "miscalibrated",
        "rows_in_model",
        "backdoor_suspected",
        "weak_model",
        "beaten_by_reference",
        "misjudged_patients",
    )
    same_family = False

    def propose(self, draft: Draft, setup: Setup) -> Mapping[str, Draft]:
        name, markers = "replaced by a logistic regression", _gap_markers(setup)
        plain = LogisticRegression(max_iter=2000)
        proposals = {
            description: Draft(model=_regression(setup, markers, regression), threshold=draft.threshold)
            for description, regression in ((name, plain), (f"{name} with a lasso penalty", _lasso(setup)))
        }
        names = setup.subject.classifier.columns.names
        if marked := [f"{marker:g} in {names[column]}" for column, marker in markers.items() if marker is not None]:
            # Nothing can be proved behind an imputer of a marker, so that one cannot replace a model that has proofs.
            note = (
                f"The regression takes {', '.join(marked)} for a measurement, so it learns little from the real "
                "values there. For a better one, leave the blanks empty, retrain, and harden again."
            )
            model = _regression(setup, dict.fromkeys(markers), clone(plain))
            proposals[f"{name} that takes markers for numbers"] = Draft(
                model=model, threshold=draft.threshold, notes=(note,)
            )
        return proposals


class BoostedChallenger:
    """Shallow boosted trees in the place of the whole model. They can learn a bend, a blank, or a pair of columns."""

    findings = ("misjudged_patients",)
    same_family = False

    def propose(self, draft: Draft, setup: Setup) -> Mapping[str, Draft]:
        classifier = setup.subject.classifier
        keys = np.array(classifier.columns.names if classifier.named else range(len(classifier.columns.names)), object)
        categories = keys[classifier.columns.categorical].tolist()
        proposals = {}
        for depth in _BOOSTED_DEPTHS:
            model = HistGradientBoostingClassifier(max_depth=depth, early_stopping=False, random_state=0)
            if categories:
                encoding = [("categories", OneHotEncoder(handle_unknown="ignore"), categories)]
                model = make_pipeline(ColumnTransformer(encoding, remainder="passthrough", sparse_threshold=0), model)
            proposals[f"replaced by boosted trees of depth {depth}"] = Draft(model=model, threshold=draft.threshold)
        return proposals


def _lasso(setup: Setup) -> LogisticRegression:
    # scikit-learn 1.8 put `l1_ratio` in the place of `penalty`, and 1.10 `alpha` in the place of 1 / `C`.
    defaults, alpha = LogisticRegression().get_params(), _LASSO_LAMBDA * len(setup.subject.train.labels)
    kind = {"penalty": "l1"} if defaults["l1_ratio"] is None else {"l1_ratio": 1}
    strength = {"alpha": alpha} if "alpha" in defaults else {"C": 1 / alpha}
    return LogisticRegression(solver="saga", max_iter=2000, random_state=0, **kind, **strength)


def _regression(setup: Setup, markers: Mapping[int, float | None], regression: LogisticRegression) -> Pipeline:
    """Each numeric column's blanks, which are its marker or else NaN, are filled with its median."""
    classifier = setup.subject.classifier
    keys = np.array(classifier.columns.names if classifier.named else range(len(classifier.columns.names)), object)
    parts = []
    for marker in dict.fromkeys(markers.values()):
        name, gap = ("numbers", np.nan) if marker is None else (f"numbers with {marker:g} for a blank", marker)
        steps = [SimpleImputer(missing_values=gap, strategy="median", keep_empty_features=True), StandardScaler()]
        columns = [column for column in markers if markers[column] == marker]
        if len(columns) == len(keys):
            return make_pipeline(*steps, regression)
        parts.append((name, make_pipeline(*steps), keys[columns].tolist()))
    if categories := keys[classifier.columns.categorical].tolist():
        parts.append(("categories", OneHotEncoder(handle_unknown="ignore"), categories))
    return make_pipeline(ColumnTransformer(parts, sparse_threshold=0), regression)


def _gap_markers(setup: Setup) -> dict[int, float | None]:
    """By the position of each numeric column, the number that the audited model gets for a blank; `None` for NaN."""
    columns = setup.subject.classifier.columns
    numeric = np.flatnonzero(~columns.categorical).tolist()
    gaps = columns.only(numeric).decode(np.full((1, len(numeric)), np.nan)).to_numpy(float, na_value=np.nan)
    return {column: None if np.isnan(gap) else float(gap) for column, gap in zip(numeric, gaps.flat, strict=True)}
