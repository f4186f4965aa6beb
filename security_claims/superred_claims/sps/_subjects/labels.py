"""Which label is the event, and which of the model's classes stands for it."""

from __future__ import annotations

import re
from collections.abc import Collection, Sequence
from typing import Any

import numpy as np
import pandas as pd

from superred import InputError
from superred.typing import Array
from superred_claims._tables.cells import fold, quoted

_SEVERAL = "name those that count as the event with --positive, once for each"
_MOST_SHOWN, _MOST_STRAYS = 20, 10
_PLAIN_PAIRS = [("0", "1"), ("-1", "1"), ("no", "yes"), ("n", "y"), ("f", "t"), ("negative", "positive")]
_UNKNOWN = re.compile(r"-1|-?9+|\?|u|unk(nown)?|missing|pending|uncertain|indeterminate|not (known|recorded)")


def key(label: object) -> str:
    """One spelling for a label, so that 1, 1.0, "1" and True are the same, and so are "Died" and "died "."""
    text = fold(label)
    try:
        number = float({"true": "1", "false": "0"}.get(text, text))
    except ValueError:
        return text
    return str(int(number)) if number.is_integer() else text


def is_plain_pair(keys: Collection[str]) -> bool:
    """Whether two of these labels say by themselves which is the event, as no and yes do."""
    return any(other in keys and event in keys for other, event in _PLAIN_PAIRS)


def check_may_be_the_event(lone: str) -> None:
    """Refuse a column whose only label, by its `key`, says that there was no event."""
    if any(lone == other for other, _ in _PLAIN_PAIRS):
        raise InputError(f"no row has the event: the label is {lone!r} or blank in all of them")


def unknowns_blanked(labels: pd.Series, meaning: str | None, classes: Sequence[Any]) -> pd.Series:
    """Beside no and yes, a label such as 9 or "unknown" is a blank, unless it is among these true `classes`."""
    distinct = {each: key(each) for each in labels.dropna().unique().tolist()}
    marks = [each for each, name in distinct.items() if _UNKNOWN.fullmatch(name) and name not in map(key, classes)]
    others = {name for each, name in distinct.items() if each not in marks}
    if not marks or len(others) != 2 or not is_plain_pair(others):
        return labels
    is_unknown = labels.isin(marks)
    if meaning is None:
        raise InputError(
            f"{_what(labels)} is {listed(marks)} in {is_unknown.sum():,} rows, which seems to mark an unknown outcome. "
            "If they had no event, give --blank-label no-event; if their charts were not read, --blank-label unreviewed"
        )
    return labels.astype(object).mask(is_unknown)


def other_of(event: str) -> str:
    """A label for those without the event, given the `key` of the event's."""
    return next((other for other, plain in _PLAIN_PAIRS if plain == event), "no event")


def listed(values: Sequence[Any], columns: Sequence[pd.Series] = ()) -> str:
    """The first few. Several words that hardly recur in the `columns` that they came from may be a stray note."""

    def shown(value: Any) -> str:
        is_phrase = bool(columns) and isinstance(value, str) and len(value.split()) > 1
        if is_phrase and sum(cells.isin([value]).sum() for cells in columns) <= _MOST_STRAYS:
            return quoted(value, 0)
        return quoted(value)

    return ", ".join(map(shown, values[:5])) + (", ..." if len(values) > 5 else "")


def listed_cells(values: Sequence[Any], *columns: pd.Series) -> str:
    """Distinct values of these `columns`. Too many are no classes, and may be patients' notes or record numbers."""
    return listed(values, columns) if len(values) <= _MOST_SHOWN else f"{len(values):,} different values"


def _what(labels: pd.Series) -> str:
    return "the label" if labels.name is None else f"the label {labels.name!r}"


def classes_in(labels: pd.Series, part: str) -> dict[str, Any]:
    """The classes of a label column, by `key`, each with its first spelling."""
    if missing := int(labels.isna().sum()):
        raise InputError(
            f"{_what(labels)} is missing in {missing} of the {len(labels)} {part} rows; remove or fill them"
        )
    found: dict[str, Any] = {}
    for value in labels.drop_duplicates().tolist():
        found.setdefault(key(value), value)
    return found


def spellings(labels: pd.Series, part: str) -> dict[str, Any]:
    """The same, for a column that must have two."""
    what, found = _what(labels), classes_in(labels, part)
    shown = listed_cells(list(found.values()), labels)
    if len(found) == 1:
        raise InputError(f"the {part} rows hold one class only: {what} is always {shown}")
    if len(found) > 2:
        which = f" ({shown})" if len(found) <= _MOST_SHOWN else ""
        raise InputError(f"{what} has {len(found)} classes in the {part} rows{which}; the audit needs two: {_SEVERAL}")
    return found


def choose_event(train: pd.Series, test: pd.Series, positive: object, first: str = "training") -> tuple[Any, Any]:
    """The label that is not the event, then the one that is."""
    classes, in_test = spellings(train, first), spellings(test, "test")
    shown = listed(list(classes.values()))
    if classes.keys() != in_test.keys():
        raise InputError(f"the labels differ: {shown} in the training rows, {listed([*in_test.values()])} in the test")
    if positive is None:
        positive = next((event for other, event in _PLAIN_PAIRS if {other, event} == classes.keys()), None)
    if positive is None:
        raise InputError(f"which of {shown} is the event? Say so with --positive")
    if key(positive) not in classes:
        raise InputError(f"--positive {positive!r} is not a label; the labels are {shown}")
    event = classes.pop(key(positive))
    return next(iter(classes.values())), event


def as_events(labels: pd.Series, event: object) -> Array:
    spelt = [value for value in labels.drop_duplicates().tolist() if key(value) == key(event)]
    return np.asarray(labels.isin(spelt), dtype=np.int64)


def event_position(classes: Sequence[Any] | None, other: object, event: object) -> int | None:
    """Where the event stands among the model's classes; `None` if it knows them only as 0 and 1, and the table not."""
    if classes is not None and len(classes) != 2:
        raise InputError(f"the model has {len(classes)} classes ({listed(classes)}); the audit needs two: {_SEVERAL}")
    keys = ["0", "1"] if classes is None else [key(name) for name in classes]
    if set(keys) == {key(other), key(event)}:
        return keys.index(key(event))
    if keys == ["0", "1"]:
        return None
    raise InputError(f"the model's classes are {listed(classes or [])}, but the labels are {listed([other, event])}")
