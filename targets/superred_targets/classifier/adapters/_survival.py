"""Survival models from lifelines and scikit-survival, which give the risk of the event by a time."""

from __future__ import annotations

from collections.abc import Hashable
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from attrs import evolve

from superred import InputError
from superred.tabular.goals import Array
from superred_targets.classifier.adapters import Adapted, ModelAdapter, Needs, libraries

_NEEDS_A_HORIZON = "this is a survival model: name the column of follow-up times with --time, and give --horizon"
_NO_CURVE = "this survival model ranks patients and gives no survival curve; audit it with --score and --threshold"


def _wrap(model: Any) -> Adapted | None:
    found = libraries(model)
    if "lifelines" in found:
        return _lifelines(model)
    if "sksurv" in found and hasattr(model, "predict"):
        adapted = evolve(Adapted.of(model), probabilities=_NO_CURVE, predict=None)
        if hasattr(model, "predict_survival_function"):
            return evolve(adapted, probabilities=_NEEDS_A_HORIZON, risk_by=partial(_sksurv_risk, model))
        return adapted
    return None


def _check_horizon(horizon: float, last: float) -> None:
    # Both libraries would go on with the last value of the curve.
    if horizon > last:
        raise InputError(f"its follow-up ends at {last:g}, before --horizon {horizon:g}; are the units the same?")


def _sksurv_risk(model: Any, table: Any, horizon: float) -> Array:
    _check_horizon(horizon, model.unique_times_[-1])
    step = int(np.searchsorted(model.unique_times_, horizon, side="right")) - 1
    if step < 0:
        return np.zeros(len(table))
    if type(model).__name__ in ("CoxPHSurvivalAnalysis", "GradientBoostingSurvivalAnalysis"):
        # Under proportional hazards, one point of the baseline saves building each row's whole curve.
        baseline = model._baseline_model.baseline_survival_.y[step]
        return np.asarray(1 - baseline ** np.exp(model.predict(table)))
    return np.asarray(1 - model.predict_survival_function(table, return_array=True)[:, step])


def _lifelines(model: Any) -> Adapted:
    name = type(model).__name__
    if not hasattr(model, "regressors") or not hasattr(model, "predict_survival_function"):
        return Adapted(name=name, probabilities=f"this {name} is not a fitted regression with survival curves")
    return Adapted(
        name=name,
        probabilities=_NEEDS_A_HORIZON,
        needs=_lifelines_needs(model),
        risk_by=partial(_lifelines_risk, model),
        scores=getattr(model, "predict_partial_hazard", None),
    )


def _lifelines_needs(model: Any) -> Needs:
    """Each of the model's parameters has a list of columns or a formula. Strata are categories too."""
    strata = getattr(model, "strata", None) or []
    names = [strata] if isinstance(strata, str) else list(strata)
    categories: dict[Hashable, list[Any]] = {name: [] for name in names}
    if names and hasattr(model, "baseline_cumulative_hazard_"):
        # A column for each stratum, named by its level or by a tuple of them.
        seen = pd.DataFrame(list(model.baseline_cumulative_hazard_.columns), columns=names)
        categories = {name: seen[name].unique().tolist() for name in names}
    for columns in model.regressors.mappings.values():
        if isinstance(columns, list):
            names += [name for name in columns if name != "Intercept"]
            continue
        names += sorted(map(str, columns.required_variables))
        for factor, (_, state) in columns.encoder_state.items():
            column = str(factor).removeprefix("C(").partition(",")[0].removesuffix(")").strip("`")
            if "categories" in state and column in names:
                categories[column] = list(state["categories"])
    return Needs(names=list(dict.fromkeys(names)), categories=categories)


def _lifelines_risk(model: Any, table: Any, horizon: float) -> Array:
    if hasattr(model, "baseline_cumulative_hazard_") or hasattr(model, "cumulative_hazards_"):
        _check_horizon(horizon, float(np.max(model.durations)))
    table = pd.DataFrame(table).reset_index(drop=True)
    curves = model.predict_survival_function(table, times=[horizon])
    # A stratified model answers stratum by stratum, and Aalen's for all of its own times.
    return np.asarray(1 - curves.loc[:horizon].iloc[-1].reindex(table.index), float)


ADAPTER = ModelAdapter(wrap=_wrap, priority=-2)
