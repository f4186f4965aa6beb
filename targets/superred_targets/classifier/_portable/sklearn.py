"""scikit-learn's estimators and any others with a `predict_proba`. A step from another library goes to its reader."""

from copy import copy
from functools import partial
from typing import Any, Dict, List, Optional, Tuple

from .columns import read_needs
from .in_front import InFront
from .kinds import (
    THRESHOLDS,
    Chain,
    attribute,
    calibrated,
    is_a,
    is_chain,
    is_from,
    layers,
    passes_through,
    steps,
    unwrap,
)
from .reading import ANSWERS, Doubt, Reader, Reading, clone, conventional

_FOLDS = 3  # for a calibration whose own rows are not known
_GIVES_SPARSE = ("sparse_output_", "sparse_output", "sparse")
_SPARSE_NOTE = (
    "The step before XGBoost gives a sparse matrix. The cells that it leaves out were taken for {}, as the model's "
    "splits suggest. Give --risk to have that checked."
)


def read(model: Any, read_part: Reader) -> Optional[Reading]:
    if not (is_a(model, "BaseEstimator") or isinstance(model, Chain) or hasattr(model, "predict_proba")):
        return None
    path = layers(model)
    last = None if path[-1] is model or passes_through(path[-1]) else read_part(path[-1])
    own = _plain(model) if last is None else _around(path, last)
    if isinstance(model, Chain):
        can_refit = last is not None and last.unfitted is not None
    else:
        can_refit = conventional(unwrap(model)).unfitted is not None
    if calibrated(model) is not None:
        own = own._replace(doubts=partial(_calibrated_doubts, read_part(_voter(calibrated(model)))))
    return own._replace(
        needs=read_needs(model, read_part),
        unfitted=partial(_unfitted, model, read_part) if can_refit else None,
        name=own.name if calibrated(model) is None else f"{read_part(_voter(calibrated(model))).name}, calibrated",
    )


def _calibrated_doubts(inner: Reading, table: Any) -> List[Doubt]:
    """Only those that are sure: the calibrator was fitted to the model's plain answers."""
    return [doubt for doubt in inner.doubts(table) if not doubt.may_be_weights] if inner.doubts else []


def _plain(model: Any) -> Reading:
    if is_from(model, "fairlearn") and not hasattr(model, "predict_proba"):
        why_not = (
            f"fairlearn's {type(model).__name__} decides at random and gives no risk; audit the model inside it (its "
            "estimator_, or one of its predictors_), with --groups, and with --threshold at each group's cut-off"
        )
        return conventional(model)._replace(probabilities=why_not, predict=None, scores=None)
    # A support vector machine decides by its margin, whatever its probabilities say.
    return conventional(model)._replace(own_rule=is_a(model, "SVC", "NuSVC"))


def _around(path: List[Any], last: Reading) -> Reading:
    """The reading of the wrappers and pipelines in `path`, around an estimator that only its own reader can ask."""
    own, before = conventional(path[0]), _before(path)
    asks: Dict[str, Any] = {name: getattr(last, name) for name in (*ANSWERS, "doubts")}
    asks = {name: partial(_through, before, ask) if callable(ask) else ask for name, ask in asks.items()}
    is_refused = isinstance(last.probabilities, str) and hasattr(path[-1], "predict_proba")
    is_users = any(map(_is_the_users, path[:-1]))
    # A pipeline asks only scikit-learn's kind of estimator.
    if callable(own.probabilities) and not is_refused and (is_users or is_a(path[-1], "BaseEstimator")):
        asks["probabilities"] = own.probabilities
    reading = last._replace(notes=(*last.notes, *_sparse_notes(steps(path[0]))), **asks)
    if is_users and own.predict is not None:
        return reading._replace(predict=own.predict, scores=own.scores, cut=None, doubts=None)
    for depth, layer in enumerate(path):
        if is_a(layer, *THRESHOLDS):
            is_default = is_a(layer, "FixedThresholdClassifier") and layer.threshold == "auto"
            predict = partial(_through, _before(path[:depth]), layer.predict)
            return reading._replace(predict=predict, cut=partial(_cut, layer), own_rule=not is_default)
    return reading


def _before(path: List[Any]) -> List[Any]:
    """The transformers of the pipelines in `path`, in order."""
    return [step for layer in path if is_chain(layer) for _, step in layer.steps[:-1] if not passes_through(step)]


def _is_the_users(layer: Any) -> bool:
    """Whether this wrapper or pipeline is a subclass, or has a replaced method, and so may answer as it likes."""
    is_known = isinstance(layer, Chain) or type(layer).__module__.partition(".")[0] in ("sklearn", "imblearn")
    return not is_known or bool({"predict", "predict_proba"} & set(vars(layer)))


def _through(before: List[Any], ask: Any, table: Any, *more: Any) -> Any:
    for step in before:
        table = step.transform(table)
    return ask(table, *more)


def _sparse_notes(path: List[Any]) -> Tuple[str, ...]:
    """Whether an absent cell was a blank or a zero in training is not saved, and changes XGBoost's risks."""
    if len(path) < 2 or not is_from(path[-1], "xgboost") or not isinstance(path[-2], InFront):
        return ()
    step = path[-2]
    encoder = steps(step.step)[-1]
    if not any(attribute(encoder, name) is True for name in _GIVES_SPARSE):
        return ()
    return (_SPARSE_NOTE.format("missing" if step.keeps_sparse else "zeros"),)


def _voter(estimator: Any) -> Any:
    """The one model in a vote of one, which is how `platt_scaled` hands a probability to its calibrator."""
    vote = estimator.steps[0][1] if is_chain(estimator) else None
    voters = attribute(vote, "estimators_") if is_a(vote, "VotingClassifier") else None
    return voters[0] if voters is not None and len(voters) == 1 else estimator


def _cut(ruler: Any, event: int) -> Optional[float]:
    """The threshold that `ruler` was given or has tuned, if that is one on the risk of the class `event`."""
    threshold = ruler.threshold if is_a(ruler, "FixedThresholdClassifier") else ruler.best_threshold_
    positive = ruler._curve_scorer._get_pos_label() if hasattr(ruler, "_curve_scorer") else ruler.pos_label
    on_event = event == 1 if positive is None else positive == ruler.classes_[event]
    on_risk = ruler.response_method in ("auto", "predict_proba") and threshold != "auto"
    return float(threshold) if on_event and on_risk else None


def _unfitted(model: Any, read_part: Reader) -> Any:
    """A clone that learns afresh throughout: `clone` alone keeps a frozen part as it was fitted."""
    from sklearn.pipeline import Pipeline

    def afresh(part: Any) -> Any:
        unfitted = read_part(part).unfitted
        return clone(part) if unfitted is None else unfitted()

    if unwrap(model) is not model:
        return afresh(unwrap(model))
    if is_chain(model):
        *before, (name, last) = model.steps
        parts = [*before, (name, afresh(last))]
        model = Pipeline(parts) if isinstance(model, Chain) else copy(model)
        model.steps, model.memory = parts, None
    blank = clone(model)
    if is_a(model, "CalibratedClassifierCV"):
        settings = blank.get_params(deep=False)
        inner = "estimator" if settings.get("estimator") is not None else "base_estimator"
        if is_a(settings.get(inner), "FrozenEstimator") or str(model.cv) == "prefit":
            changes = {inner: afresh(getattr(model, inner)), "cv": _FOLDS, "ensemble": False}
            blank.set_params(**{name: value for name, value in changes.items() if name in settings})
    for part in blank.get_params().values():
        _allow_new_levels(part)
    return blank


def _allow_new_levels(part: Any) -> None:
    """Half of the rows may lack a rare level."""
    if not is_a(part, "OneHotEncoder", "OrdinalEncoder") or attribute(part, "handle_unknown") != "error":
        return
    if is_a(part, "OrdinalEncoder"):
        part.set_params(handle_unknown="use_encoded_value", unknown_value=-1)
    elif attribute(part, "drop") is None or hasattr(part, "get_feature_names_out"):  # before 1.0, not both
        part.set_params(handle_unknown="ignore")
