"""Numbers and words that mark a missing value: those that the user names, and those that a column shows."""

from __future__ import annotations

import re
from collections.abc import Collection, Hashable, Mapping, Sequence

import numpy as np
import pandas as pd
from attrs import frozen

from superred import InputError
from superred.typing import Array
from superred_claims._tables.cells import PLAIN
from superred_claims.sps._subjects.labels import key
from superred_claims.sps._subjects.roles.names import words
from superred_claims.sps._subjects.tables import pick

_USUAL = (-99999, -9999, -999, -99, -9, -1, 99, 999, 9999, 99999)
_FEWEST_VALUES = 5
_OF_ONE_COLUMN = re.compile(r"(.*\w.*)=(.+)")


@frozen
class Markers:
    """What --missing names. Each is a column's name, or `None` for every column, with a number or a word."""

    marks: Sequence[tuple[Hashable | None, float | str]] = ()

    @classmethod
    def of(cls, missing: Collection[float | str], table: pd.DataFrame) -> Markers:
        """Each of `missing` is a value, or `COL=VALUE` for one of the `table`'s columns."""
        marks: list[tuple[Hashable | None, float | str]] = []
        for each in missing:
            column, value = None, each
            if isinstance(each, str) and (named := _OF_ONE_COLUMN.fullmatch(each)):
                column, value = named[1].strip(), named[2]
                pick(table, [column], "model's", "named by --missing")
            is_word = isinstance(value, str) and not re.fullmatch(PLAIN, value.strip().lower())
            marks.append((column, value if is_word else float(value)))
        _check_unambiguous(marks, table)
        return cls(marks)

    def __bool__(self) -> bool:
        return bool(self.marks)

    @property
    def words(self) -> Markers:
        return Markers([mark for mark in self.marks if isinstance(mark[1], str)])

    @property
    def numbers(self) -> Markers:
        return Markers([mark for mark in self.marks if not isinstance(mark[1], str)])

    def in_column(self, name: Hashable) -> list[float | str]:
        return [value for column, value in self.marks if column is None or words(column) == words(name)]


def _check_unambiguous(marks: Sequence[tuple[Hashable | None, float | str]], table: pd.DataFrame) -> None:
    """A number for every column must not lie among any column's true values, as 99 does among pulses."""
    numbers = [value for column, value in marks if column is None and not isinstance(value, str)]
    for number in numbers:
        for name, cells in table.select_dtypes("number").items():
            others = cells[~cells.isin(numbers) & ~cells.isin(_USUAL)]
            if (cells == number).any() and len(others.dropna()) and others.min() < number < others.max():
                raise InputError(
                    f"--missing {number:g} would also blank true values in {name!r}, which has lower and higher ones; "
                    f"name each column that it is for, as in --missing 'COL={number:g}'"
                )


def check_no_unnamed_markers(measurements: Mapping[Hashable, Array], not_missing: Collection[float | str]) -> None:
    """Refuse numbers such as -999, far from a column's others. The table cannot say how the model takes them."""
    genuine = set(map(key, not_missing))
    found: dict[Hashable, float] = {}
    for name, cells in measurements.items():
        marker = _seeming_marker(np.unique(cells[~np.isnan(cells)]))
        if marker is not None and key(marker) not in genuine and (cells == marker).sum() > 1:
            found[name] = marker
    if not found:
        return
    flags, first = [], next(iter(found))
    for name, marker in found.items():
        is_ordinary_elsewhere = any(
            found.get(other) != marker and (cells == marker).sum() > 1 for other, cells in measurements.items()
        )
        flags.append(f"--missing '{name}={marker:g}'" if is_ordinary_elsewhere else f"--missing {marker:g}")
    raise InputError(
        f"column {first!r} holds {found[first]:g}, far from its other values, as a mark for a missing value would be. "
        f"Give {' '.join(dict.fromkeys(flags))}; or, if it is a true value, --not-missing {found[first]:g}"
    )


def _seeming_marker(values: Array) -> float | None:
    """The lowest or highest of the sorted `values`, if it is a usual marker and lies far from the rest."""
    if len(values) < _FEWEST_VALUES:
        return None
    rest = values[~np.isin(values, _USUAL) | ((values > values[1]) & (values < values[-2]))]
    if len(rest) < _FEWEST_VALUES - 1:
        return None
    for end, nearest in ((values[0], rest[0]), (values[-1], rest[-1])):
        outside = abs(end - nearest) > np.ptp(rest) / 2 or end < -1 < 0 <= nearest
        if end in _USUAL and outside:
            return float(end)
    return None
