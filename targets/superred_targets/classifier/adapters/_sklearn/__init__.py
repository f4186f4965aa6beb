"""scikit-learn's estimators and any others with a `predict_proba`. A step from another library goes to its adapter."""

from __future__ import annotations

from copy import copy
from functools import partial
from typing import Any

from attrs import evolve
from sklearn.base import BaseEstimator, clone
from sklearn.calibration import CalibratedClassifierCV
from sklearn.frozen import FrozenEstimator
from sklearn.pipeline import Pipeline
from sklearn.preprocessing import OneHotEncoder, OrdinalEncoder

from superred_targets.classifier._platt import lone_voter
from superred_targets.classifier.adapters import Adapted, ModelAdapter, adapt, libraries
from superred_targets.classifier.adapters._sklearn.internals import read_cut, read_members, read_score
from superred_targets.classifier.adapters._sklearn.needs import read_needs
from superred_targets.classifier.adapters._sklearn.wrappers import final, passes_through, unwrap


def _wrap(model: Any) -> Adapted | None:
    if not isinstance(model, BaseEstimator) and not hasattr(model, "predict_proba"):
        return None
    can_refit = Adapted.of(unwrap(model)).unfitted is not None
    return evolve(
        _answers(model),
        name=_name(model),
        needs=read_needs(model),
        cut=partial(read_cut, model),
        internals=partial(read_members, model),
        score_internals=partial(read_score, model),
        unfitted=partial(_unfitted, model) if can_refit else None,
    )


def _answers(model: Any) -> Adapted:
    """How to ask `model`. A pipeline may end in a model that only its own adapter can ask."""
    if "fairlearn" in libraries(model) and not hasattr(model, "predict_proba"):
        why_not = (
            f"fairlearn's {type(model).__name__} decides at random and gives no risk; audit the model inside it (its "
            "estimator_, or one of its predictors_), with --groups, and with --threshold at each group's cut-off"
        )
        return evolve(Adapted.of(model), probabilities=why_not, predict=None, scores=None)
    inner = unwrap(model)
    if not isinstance(inner, Pipeline) or passes_through(inner.steps[-1][1]):
        return Adapted.of(model)
    last = adapt(inner.steps[-1][1])
    own = evolve(
        Adapted.of(model),
        notes=last.notes,
        imports=last.imports,
        link_assumed=last.link_assumed,
        elsewhere=last.elsewhere,
        close=last.close,
        quota=last.quota,
    )
    if hasattr(model, "predict_proba"):
        return own

    def after_the_steps(ask: Any) -> Any:
        return partial(_through_steps, inner, ask) if callable(ask) else ask

    asks = {name: after_the_steps(getattr(last, name)) for name in ("probabilities", "predict", "scores", "risk_by")}
    return evolve(own, **asks)


def _through_steps(pipeline: Any, ask: Any, table: Any, *more: Any) -> Any:
    for _, step in pipeline.steps[:-1]:
        table = table if passes_through(step) else step.transform(table)
    return ask(table, *more)


def _name(model: Any) -> str:
    """That of the estimator which makes the prediction."""
    last = final(model)
    if last is not model:
        return adapt(last).name
    if isinstance(model, CalibratedClassifierCV) and hasattr(model, "calibrated_classifiers_"):
        estimator = model.calibrated_classifiers_[0].estimator
        voter = lone_voter(estimator)
        return f"{adapt(estimator if voter is None else voter).name}, calibrated"
    return type(model).__name__


def _unfitted(model: Any) -> Any:
    """A clone that learns afresh throughout: `clone` alone keeps a frozen part as it was fitted."""
    inner = unwrap(model)
    if inner is not model:
        return _unfitted_part(inner)
    if isinstance(model, Pipeline):
        *before, (name, last) = model.steps
        model = copy(model)
        model.steps, model.memory = [*before, (name, _unfitted_part(last))], None
    blank = clone(model)
    if isinstance(model, CalibratedClassifierCV) and (
        isinstance(model.estimator, FrozenEstimator) or model.cv == "prefit"
    ):
        blank.set_params(estimator=_unfitted_part(model.estimator), cv=3, ensemble=False)
    for part in blank.get_params().values():
        # Half of the rows may lack a rare level.
        if isinstance(part, OneHotEncoder) and part.handle_unknown == "error":
            part.set_params(handle_unknown="ignore")
        elif isinstance(part, OrdinalEncoder) and part.handle_unknown == "error":
            part.set_params(handle_unknown="use_encoded_value", unknown_value=-1)
    return blank


def _unfitted_part(part: Any) -> Any:
    unfitted = adapt(part).unfitted
    return clone(part) if unfitted is None else unfitted()


# After the others that wrap, since their models often have a predict_proba too.
ADAPTER = ModelAdapter(wrap=_wrap, priority=-3)
