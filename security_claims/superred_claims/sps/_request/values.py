"""The kinds of value that an option takes, as text after a flag, in a TOML file, and from Python.

Each function raises `ValueError` with the end of a sentence that begins with the option's name.
"""

from __future__ import annotations

import csv
import os
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from functools import partial
from numbers import Real
from pathlib import Path
from typing import Any

from attrs import frozen

from superred.command import names
from superred.settings import plain_key
from superred_claims.sps._request.url import as_url

EVERY_TABLE = "every table"
"""The key of a sheet that was named without its table."""
NONE = "none"
NO_EVENT, UNREVIEWED = "no-event", "unreviewed"
"""What a blank outcome may mean."""
TABLE_ROLES = ("train", "test", "data", "log")

_NOTHING: Mapping[Any, Any] = {}


def _unchanged(value: Any) -> Any:
    return value


@frozen(kw_only=True)
class Kind:
    """`parse` makes a Python value of text, and `check` gives any Python value the form that a request holds."""

    parse: Callable[[str], Any] = str
    check: Callable[[Any], Any] = _unchanged
    default: Any = None
    repeats: bool = False
    """Whether the flag may be given again. `parse` then gives a list or a dict, and they add up."""
    choices: Sequence[str] = ()
    may_be_nested: bool = False
    """Whether its one value may be a list or a table in a TOML file."""

    @property
    def takes_names(self) -> bool:
        """Whether its value is a mapping, to which each further one adds."""
        return self.default is _NOTHING

    def from_user(self, given: Any) -> Any:
        """The value of a key in a TOML file, or the list of texts of a flag that repeats."""
        if self.repeats:
            return self.check(self._added_up(given if isinstance(given, list) else [given]))
        if isinstance(given, list | dict) and not self.may_be_nested:
            raise ValueError(f"takes one value, and not a {'list' if isinstance(given, list) else 'table'}")
        return self.check(self.parse(given) if isinstance(given, str) else given)

    def _added_up(self, items: Sequence[Any]) -> Any:
        parts = [self.parse(item) if isinstance(item, str) else item for item in items]
        if not self.takes_names:
            return [value for part in parts for value in several(part)]
        merged: dict[Any, Any] = {}
        for part in map(self.check, parts):
            if self is SHEETS and part.keys() & merged.keys():
                raise ValueError("names two sheets for one table; give each its table, as in train=NAME and test=NAME")
            merged |= part
        return merged


def several(given: Any) -> tuple[Any, ...]:
    """One value, or each of a collection's."""
    is_collection = isinstance(given, Iterable) and not isinstance(given, str | bytes | Mapping)
    return tuple(given) if is_collection else (given,)


def _columns(given: Any) -> tuple[Any, ...]:
    """One text is read as after its flag. A list's names stay whole."""
    return tuple(names(given)) if isinstance(given, str) else several(given)


def _one_or_several(given: Any) -> Any:
    values = several(given)
    return list(values) if len(values) > 1 else next(iter(values), None)


def _one(given: Any) -> Any:
    if isinstance(given, list | set | dict):
        raise ValueError(f"takes one value, and not a {type(given).__name__}")
    return given


def _switch(given: Any) -> bool:
    if isinstance(given, str) or given not in (True, False):
        raise ValueError(f"is true or false; got {given!r}")
    return bool(given)


def _parse_number(text: str) -> float:
    try:
        return float(text)
    except ValueError:
        raise ValueError(f"takes a number, such as 0.25; got {text!r}") from None


def _number(given: Any) -> float:
    if isinstance(given, bool) or not isinstance(given, Real):
        raise ValueError(f"takes a number; got {given!r}")
    return float(given)


def _whole_number(given: Any) -> int:
    if not _number(given).is_integer():
        raise ValueError(f"takes a whole number; got {given!r}")
    return int(given)


def _parse_bounds(text: str) -> list[float]:
    return [_parse_number(end) for end in text.split(",")]


def _bounds(given: Any) -> tuple[float, float]:
    ends = [_number(end) for end in several(given)]
    if len(ends) != 2 or not -float("inf") < ends[0] < ends[1] < float("inf"):
        raise ValueError(f"is the least and the greatest value, as in 0,255; got {given}")
    return ends[0], ends[1]


def _path(given: Any) -> Path:
    if not isinstance(given, str | os.PathLike):
        raise ValueError(f"takes a path; got {given!r}")
    return Path(given)


def _path_or_object(given: Any) -> Any:
    return Path(given) if isinstance(given, str | os.PathLike) else given


def _paths_or_objects(given: Any) -> tuple[Any, ...]:
    # Not `several`: a pipeline can be iterated, and is one step.
    return tuple(map(_path_or_object, given if isinstance(given, list | tuple) else [given]))


def _model(given: Any) -> Any:
    return as_url(given) or _path_or_object(given)


def as_chosen(choices: Sequence[str], text: str) -> str:
    """The one of the `choices` that `text` spells, or else `text`."""
    return next((choice for choice in choices if plain_key(choice) == plain_key(text)), text)


def _choice(choices: Sequence[str], given: Any) -> str:
    chosen = as_chosen(choices, str(given))
    if chosen not in choices:
        raise ValueError(f"is one of {', '.join(choices)}; got {given!r}")
    return chosen


def choice(*choices: str, default: str | None = None) -> Kind:
    return Kind(check=partial(_choice, choices), choices=choices, default=default)


def _choice_or_object(choices: Sequence[str], given: Any) -> Any:
    return _choice(choices, given) if isinstance(given, str | Real) else given


def choice_or_object(*choices: str, default: str) -> Kind:
    return Kind(check=partial(_choice_or_object, choices), choices=choices, default=default)


def _parse_assignment(text: str) -> dict[str, str]:
    name, _, value = text.partition("=")
    return {name.strip(): value.strip()}


def _mapping(given: Any) -> dict[Any, Any]:
    if not isinstance(given, Mapping):
        raise ValueError(f"takes names with their values; got a {type(given).__name__}")
    return dict(given)


def _dotted(table: Mapping[str, Any], prefix: str = "") -> Iterator[tuple[str, Any]]:
    """TOML reads `alerts.most_missed` as a table in a table."""
    for name, value in table.items():
        dotted = prefix + plain_key(str(name))
        if isinstance(value, Mapping):
            yield from _dotted(value, f"{dotted}.")
        else:
            yield dotted, value


def _settings(given: Any) -> dict[str, Any]:
    return dict(_dotted(_mapping(given)))


def _split_levels(text: str) -> list[str]:
    return next(csv.reader([text], skipinitialspace=True))


def _levels(given: Any) -> dict[Any, list[Any]]:
    levels = {}
    for column, listed in _mapping(given).items():
        levels[column] = _split_levels(listed) if isinstance(listed, str) else list(several(listed))
        if not levels[column] or len(set(levels[column])) < len(levels[column]):
            raise ValueError(
                f"takes a column and each of its levels once, as in ward=medical,icu; got {listed!r} for {column!r}"
            )
    return levels


def _parse_sheet(text: str) -> dict[str, str]:
    role, equals, name = text.partition("=")
    return {role: name} if equals and role in TABLE_ROLES else {EVERY_TABLE: text}


def _sheets(given: Any) -> dict[str, str]:
    by_table = given if isinstance(given, Mapping) else {EVERY_TABLE: given}
    return {role: str(name) for role, name in by_table.items()}


def _parse_header(text: str) -> dict[str, str]:
    """A line without a name is refused later, and never quoted: it may be a key."""
    name, colon, value = text.partition(":")
    return {name.strip() if colon else "": value}


def _headers(given: Any) -> dict[str, str]:
    if isinstance(given, Mapping):
        return {name: str(value) for name, value in given.items()}
    return {name: value for line in several(given) for name, value in _parse_header(str(line)).items()}


ONE = Kind(check=_one)
NESTED = Kind(may_be_nested=True)
SWITCH = Kind(check=_switch, default=False)
NUMBER = Kind(parse=_parse_number, check=_number)
WHOLE_NUMBER = Kind(parse=_parse_number, check=_whole_number)
BOUNDS = Kind(parse=_parse_bounds, check=_bounds, may_be_nested=True)
PATH = Kind(check=_path)
PATH_OR_OBJECT = Kind(check=_path_or_object)
MODEL = Kind(check=_model)

PATHS = Kind(check=_paths_or_objects, repeats=True, default=())
COLUMNS = Kind(parse=names, check=_columns, repeats=True, default=())
VALUES = Kind(check=several, repeats=True, default=())
LABELS = Kind(check=_one_or_several, repeats=True)

REASONS = Kind(parse=_parse_assignment, check=_mapping, repeats=True, default=_NOTHING)
SETTINGS = Kind(parse=_parse_assignment, check=_settings, repeats=True, default=_NOTHING)
LEVELS = Kind(parse=_parse_assignment, check=_levels, repeats=True, default=_NOTHING)
SHEETS = Kind(parse=_parse_sheet, check=_sheets, repeats=True, default=_NOTHING)
HEADERS = Kind(parse=_parse_header, check=_headers, repeats=True, default=_NOTHING)
