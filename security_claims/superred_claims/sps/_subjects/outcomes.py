"""Any outcome as a binary one: labels of 0 and 1, and a model that gives the risk of a 1."""

from __future__ import annotations

import re
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd
from attrs import evolve, frozen

from superred import InputError
from superred.typing import Array
from superred_claims.sps._request.values import NONE
from superred_claims.sps._subjects.cohort import Grouping
from superred_claims.sps._subjects.labels import as_events, choose_event, classes_in, event_position, key, listed_cells
from superred_claims.sps._subjects.model import as_list
from superred_targets.classifier import AnyOf, ByHorizon, OverCutoff
from superred_targets.classifier.adapters import adapt

_CENSORED, _EVENT, _COMPETING = 0, 1, 2
_Z_OF_FOLLOW_UP = 3.5
_CENSORING = re.compile(
    r"censor|^alive\b|^living|^lost|^ltfu|withdr[ae]w|^no$|^none$|^no event|event.free|^ongoing|end of study"
)
_DEATH = re.compile(r"(?<!no )(?<!not )\b(death|dead|died|deceased|expired|mortality)\b")
_EITHER = re.compile(r"transplant|discharg")  # some studies censor at these, and others have them compete


@frozen(eq=False, kw_only=True)
class Outcome:
    """The `labels` (n,) of the training rows and then the test rows, with the `event` in words.

    `position` is the event's among the two classes of `model`; `None` if only the data can tell.
    Under censoring there are `weights` (n,), which are 0 where the label is unknown.
    """

    model: Any
    labels: Array
    event: str
    position: int | None
    weights: Array | None = None
    notes: tuple[str, ...] = ()
    classes: tuple[Any, ...] = ()
    """The other label and the event's, if there are two."""


def classes_outcome(
    model: Any, train: pd.Series, test: pd.Series, positive: Any, first: str, *, own_classes: bool
) -> Outcome:
    """The classes `positive` against the rest. Without `own_classes`, the model's risk is that of the event.

    `first` names `train` in a message.
    """
    chosen = _by_key(positive)
    adapted = adapt(model)
    classes = adapted.needs.classes if own_classes else None
    found = classes_in(train, first) | classes_in(test, "test")
    if not chosen or (len(chosen) == 1 and max(len(found), len(classes or ())) <= 2):
        other, event = choose_event(train, test, next(iter(chosen.values()), None), first)
        labels = np.concatenate([as_events(train, event), as_events(test, event)])
        position = event_position(classes, other, event) if own_classes else 1
        return Outcome(model=model, labels=labels, event=str(event), position=position, classes=(other, event))

    known = {*found, *map(key, classes or ())}
    for name, each in chosen.items():
        if name not in known:
            shown = listed_cells([*found.values()], train, test)
            raise InputError(f"--positive {each!r} is not a label; the labels are {shown}")
    outcome = _against_the_rest(model, [(first, train), ("test", test)], chosen, found)
    if not own_classes:
        return outcome
    if list(map(key, classes or ())) == ["0", "1"] or (classes is None and adapted.internals is not None):
        return evolve(outcome, position=None)  # it was trained on two classes that were made of these
    return _summed(outcome, chosen, *_class_order(classes, found, train, test))


def _by_key(positive: Any) -> dict[str, Any]:
    several = isinstance(positive, list | tuple | set | frozenset | np.ndarray)
    return {key(each): each for each in (positive if several else [positive]) if each is not None}


def _against_the_rest(
    model: Any, tables: Sequence[tuple[str, pd.Series]], chosen: dict[str, Any], found: dict[str, Any]
) -> Outcome:
    """The event is any of the `chosen` classes, among those `found` in the named `tables` of labels."""
    event = " or ".join(str(found.get(name, each)) for name, each in chosen.items())
    parts = []
    for table, cells in tables:
        labels = np.sum([as_events(cells, each) for each in chosen.values()], axis=0)
        if np.ptp(labels) == 0:
            how_many = "all" if np.any(labels) else "none"
            raise InputError(f"{how_many} of the {table} rows are {event}; the audit needs both")
        parts.append(labels)
    rest = [each for name, each in found.items() if name not in chosen]
    notes = (f"The event is set against {listed_cells(rest, *(cells for _, cells in tables))}.",)
    return Outcome(model=model, labels=np.concatenate(parts), event=event, position=1, notes=notes)


def _summed(outcome: Outcome, chosen: dict[str, Any], order: Sequence[str], notes: Sequence[str]) -> Outcome:
    """With a model whose risk is the sum for the `chosen` classes, which it gives in this `order`."""
    positions = tuple(index for index, name in enumerate(order) if name in chosen)
    model = AnyOf(outcome.model, positions, len(order), tuple(order))
    return evolve(outcome, model=model, notes=(*outcome.notes, *notes))


def _class_order(
    classes: Sequence[Any] | None, found: dict[str, Any], *labels: pd.Series
) -> tuple[list[str], list[str]]:
    """The labels' keys in the order of the model's probabilities, with a note if that is an assumption."""
    known = list(map(key, classes or ()))
    if found.keys() <= set(known):
        return known, []
    if classes is not None and known != [str(number) for number in range(len(found))]:
        shown = listed_cells([*found.values()], *labels)
        raise InputError(f"the model's classes are {listed_cells(classes)}, but the labels are {shown}")
    ordered = sorted(found.values(), key=lambda label: (isinstance(label, str), label))
    note = f"The model does not name its classes, so they were taken in sorted order: {listed_cells(ordered, *labels)}."
    return list(map(key, ordered)), [note]


def by_horizon(
    outcome: Outcome, times: Sequence[pd.Series], horizon: float, competing: Array, groups: Mapping[str, Grouping]
) -> Outcome:
    """The event by `horizon`, given each table's `times` to the event or to the end of follow-up.

    `competing` (n,) marks the rows whose follow-up ended in a competing event.
    """
    if len(set(map(_holds_durations, times))) > 1:
        raise InputError(f"--time {times[1].name!r} holds durations in one table only; write it in days in both")
    in_train, in_test = np.split(endings(outcome.labels, competing), [len(times[0])])
    notes = list(outcome.notes)
    train, test = at_horizon(times[0], in_train, horizon, {}, []), at_horizon(times[1], in_test, horizon, groups, notes)
    labels, weights = map(np.concatenate, zip(train, test, strict=True))
    event = f"{outcome.event} by {times[1].name} {horizon:g}"
    return evolve(outcome, labels=labels, event=event, weights=weights, notes=tuple(notes))


def competing_events(labels: pd.Series, is_event: Array, censored: Any, notes: list[str]) -> Array:
    """The rows (n,) whose label is neither the event nor one that means `censored`."""
    others = classes_in(labels[~is_event], "labelled")
    given = as_list(censored)
    nobody_is_censored = list(map(key, given)) == [NONE] and NONE not in others
    given = [] if nobody_is_censored else given
    if unknown := [each for each in given if key(each) not in others]:
        shown = listed_cells([*others.values()], labels)
        raise InputError(f"--censored {unknown[0]!r} is not among the labels beside the event: {shown}")
    censoring = set(map(key, given)) if given or nobody_is_censored else _censoring_labels(others, labels)
    rivals = [each for name, each in others.items() if name not in censoring]
    if rivals:
        notes.append(
            f"A label of {listed_cells(rivals, labels)} is a competing event: the patient is known not to have the "
            "event. If it only ends follow-up, name it with --censored."
        )
    return np.asarray(sum((as_events(labels, each) for each in rivals), np.zeros(len(labels))) > 0)


def _censoring_labels(others: Mapping[str, Any], labels: pd.Series) -> set[str]:
    """Which of the labels beside the event, by their keys, mean that follow-up ended without an outcome."""
    if "0" in others:
        return {"0"}
    censoring = {name for name in others if _CENSORING.search(name)}
    unclear = [name for name in others if name not in censoring and not _DEATH.search(name)]
    if len(others) == 1 and not any(map(_EITHER.search, unclear)):
        return censoring | set(unclear)
    if unclear:
        raise InputError(
            f"beside the event, the labels are {listed_cells([*others.values()], labels)}. Name each that means "
            "censored with --censored, or give --censored none; the others are then competing events, such as death"
        )
    return censoring


def endings(labels: Array, competing: Array) -> Array:
    """How each row's follow-up ended (n,): as `_CENSORED`, `_EVENT` or `_COMPETING`."""
    return np.where(competing, _COMPETING, labels)


def at_horizon(
    cells: pd.Series, ended: Array, horizon: float, groups: Mapping[str, Grouping], notes: list[str]
) -> tuple[Array, Array]:
    """One table's labels (n,) and weights (n,), from its times, its `endings` and the `groups` of its rows.

    A competing event is a known outcome, weighted as the event is. The weighted share of events is then Aalen and
    Johansen's cumulative incidence.
    """
    if _holds_durations(cells):
        cells = pd.to_timedelta(cells.astype(object), errors="coerce") / pd.Timedelta(days=1)
        notes.append(
            f"Column {cells.name!r} holds durations, which were read in days: the horizon is {horizon:g} days."
        )
    if pd.api.types.infer_dtype(cells.astype(object)) in ("date", "datetime", "datetime64"):
        raise InputError(f"--time {cells.name!r} holds dates; give the time from the start of follow-up, as in days")
    time = pd.to_numeric(cells, errors="coerce").to_numpy(float, na_value=np.nan)
    if not (time >= 0).all():
        raise InputError(f"--time {cells.name!r} must hold a number from 0 up in every row")
    labels = ((ended == _EVENT) & (time <= horizon)).astype(np.int64)
    weights = censoring_weights(time, ended != _CENSORED, horizon)
    if len(np.unique(labels[weights > 0])) < 2:
        lacking = "is followed without the event up to" if labels.any() else "has the event by"
        raise InputError(f"no row {lacking} --horizon {horizon:g}; times run from {time.min():g} to {time.max():g}")
    within = ""
    if name := _followed_unequally(weights, groups):
        weights, within = (
            _by_group(time, ended != _CENSORED, horizon, weights, name, groups[name]),
            f" within each {name}",
        )
    if censored := int((weights == 0).sum()):
        notes.append(
            f"{censored:,} of {len(weights):,} test rows were censored before {horizon:g}. The others stand for them, "
            f"by inverse-probability weights of up to {weights.max():.2f}, which take censoring to be unrelated to "
            f"risk{within}."
        )
    return labels, weights


def _imbalance(weights: Array) -> float:
    """As a z: the weights (n,) of any set of patients add up to their number, unless theirs is another follow-up."""
    return float(abs(np.sum(weights - 1)) / (np.linalg.norm(weights - 1) or 1))


def _followed_unequally(weights: Array, groups: Mapping[str, Grouping]) -> str | None:
    """The column whose groups differ most in that. A site that joined late would seem to have too many events."""
    worst = {
        name: max(_imbalance(weights[each.test == level]) for level in np.unique(each.test))
        for name, each in sorted(groups.items())
    }
    return max((name for name in worst if worst[name] > _Z_OF_FOLLOW_UP), key=worst.__getitem__, default=None)


def _by_group(time: Array, happened: Array, horizon: float, pooled: Array, name: str, groups: Grouping) -> Array:
    """Each group's own weights (n,). A small one in which nobody was followed to the end keeps the `pooled` ones."""
    weights = pooled.copy()
    for level, called in enumerate(groups.names):
        rows = groups.test == level
        own = censoring_weights(time[rows], happened[rows], horizon)
        if np.isclose(own.sum(), rows.sum()):
            weights[rows] = own
        elif _imbalance(pooled[rows]) > _Z_OF_FOLLOW_UP:
            raise InputError(
                f"nobody whose {name} is {groups.spelt.get(called, called)} was followed up to --horizon {horizon:g}, "
                "so only their events are known. Give an earlier horizon, or leave those patients out"
            )
    return weights


def _holds_durations(cells: pd.Series) -> bool:
    """Whether they are typed so, or spelt as pandas and R save them: `5 days 06:00:00`, `5.25 days`."""
    if pd.api.types.is_numeric_dtype(cells.dtype):
        return False
    spelt = cells.dropna().astype(object).map(str).astype(str).str
    # pandas would take a bare number among them for nanoseconds.
    return cells.dtype.kind == "m" or bool(spelt.contains(r"\d days?\b").any() and spelt.contains("day|:").all())


def censoring_weights(time: Array, happened: Array, horizon: float) -> Array:
    """One over the chance of being followed until the outcome was known, by Kaplan-Meier (Uno et al., 2007), as (n,).

    It is 0 for a row censored before `horizon`. Where times tie, the event is taken to come first.
    """
    distinct, rank = np.unique(time, return_inverse=True)
    censored = np.bincount(rank, ~happened)
    at_risk = len(time) - np.cumsum(np.bincount(rank)) + censored
    followed = np.append(1, np.cumprod(1 - censored / np.maximum(at_risk, 1)))
    chance = followed[np.searchsorted(distinct, np.minimum(time, horizon))]  # just before that time
    known = happened | (time >= horizon)
    return np.asarray(np.divide(1, chance, out=np.zeros(len(time)), where=known))


def reduced(model: Any, horizon: float | None, cutoff: float | None) -> Any:
    """`model` as one that gives a number from 0 to 1, if it is a score or a survival model."""
    if cutoff is not None:
        return OverCutoff(model, cutoff)
    return model if horizon is None or adapt(model).risk_by is None else ByHorizon(model, horizon)
