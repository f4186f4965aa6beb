"""Survival models from lifelines and scikit-survival, which give the risk of the event by a time."""

import re
from functools import partial
from typing import Any, Dict, List, Optional

import numpy as np

from .kinds import is_from
from .reading import Reading, Refused, Wants, conventional

_NEEDS_A_HORIZON = "this is a survival model: name the column of follow-up times with --time, and give --horizon"
_NO_CURVE = "this survival model ranks patients and gives no survival curve; audit it with --score and --threshold"


def read(model: Any) -> Optional[Reading]:
    if is_from(model, "lifelines"):
        return _lifelines(model)
    if is_from(model, "sksurv") and hasattr(model, "predict"):
        reading = conventional(model)._replace(probabilities=_NO_CURVE, predict=None)
        if hasattr(model, "predict_survival_function"):
            return reading._replace(probabilities=_NEEDS_A_HORIZON, risk_by=partial(_sksurv_risk, model))
        return reading
    return None


def _check_horizon(horizon: float, last: float) -> None:
    # Both libraries would go on with the last value of the curve.
    if horizon > last:
        raise Refused(f"its follow-up ends at {last:g}, before --horizon {horizon:g}; are the units the same?")


def _sksurv_risk(model: Any, table: Any, horizon: float) -> Any:
    _check_horizon(horizon, model.unique_times_[-1])
    step = int(np.searchsorted(model.unique_times_, horizon, side="right")) - 1
    if step < 0:
        return np.zeros(len(table))
    if type(model).__name__ in ("CoxPHSurvivalAnalysis", "GradientBoostingSurvivalAnalysis"):
        # Under proportional hazards, one point of the baseline saves building each row's whole curve.
        baseline = model._baseline_model.baseline_survival_.y[step]
        return np.asarray(1 - baseline ** np.exp(model.predict(table)))
    return np.asarray(1 - model.predict_survival_function(table, return_array=True)[:, step])


def _lifelines(model: Any) -> Reading:
    name = type(model).__name__
    if not hasattr(model, "regressors") or not hasattr(model, "predict_survival_function"):
        return Reading(name=name, probabilities=f"this {name} is not a fitted regression with survival curves")
    return Reading(
        name=name,
        probabilities=_NEEDS_A_HORIZON,
        needs=_lifelines_needs(model),
        risk_by=partial(_lifelines_risk, model),
        scores=getattr(model, "predict_partial_hazard", None),
    )


def _lifelines_needs(model: Any) -> Wants:
    """Each of the model's parameters has a list of columns or a formula. Strata are categories too."""
    import pandas as pd

    names = _strata(model)
    categories: Dict[Any, List[Any]] = {name: [] for name in names}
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
            column = re.sub(r"^C\(|\)$", "", str(factor).partition(",")[0]).strip("`")
            if "categories" in state and column in names:
                categories[column] = list(state["categories"])
    return Wants(names=list(dict.fromkeys(names)), categories=categories)


def _strata(model: Any) -> List[str]:
    strata = getattr(model, "strata", None) or []
    return [strata] if isinstance(strata, str) else list(strata)


def _ends(model: Any) -> Dict[Any, float]:
    """The end of follow-up by stratum. The model keeps only its times, sorted by stratum and then by time.

    Where the times do not fall between two strata, only each one's last event is known, and that is taken for its end.
    """
    times, hazards = np.asarray(model.durations, float), model.baseline_hazard_
    ends = times[np.append(np.diff(times) < 0, True)].tolist()
    if len(ends) != hazards.shape[1]:
        ends = [max(hazards.index[cells > 0], default=0) for cells in hazards.values.T]
    return dict(zip(hazards.columns, ends))


def _check_strata(model: Any, table: Any, horizon: float) -> None:
    """Each stratum has a curve of its own, which ends with its own patients' follow-up."""
    strata = _strata(model)
    if not strata or getattr(model, "baseline_estimation_method", "breslow") != "breslow":
        return
    asked = set(map(tuple, table[strata].drop_duplicates().values.tolist()))
    for level, last in _ends(model).items():
        levels = level if isinstance(level, tuple) else (level,)
        if levels in asked and horizon > last:
            stratum = ", ".join(f"{name} = {each}" for name, each in zip(strata, levels))
            raise Refused(
                f"its follow-up in the stratum {stratum} ends at {last:g}, before --horizon {horizon:g}; "
                "give an earlier horizon, or leave that stratum's rows out"
            )


def _lifelines_risk(model: Any, table: Any, horizon: float) -> Any:
    import pandas as pd

    table = pd.DataFrame(table).reset_index(drop=True)
    if hasattr(model, "baseline_cumulative_hazard_") or hasattr(model, "cumulative_hazards_"):
        _check_horizon(horizon, float(np.max(model.durations)))
        _check_strata(model, table, horizon)
    curves = model.predict_survival_function(table, times=[horizon])
    # A stratified model answers stratum by stratum, and Aalen's for all of its own times.
    return np.asarray(1 - curves.loc[:horizon].iloc[-1].reindex(table.index), float)
