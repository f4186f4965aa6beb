"""Numbers and words that mark a missing value: those that the user names, and those that a column shows."""

from __future__ import annotations

import re
from collections.abc import Collection, Hashable, Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd
from attrs import frozen

from superred import InputError
from superred.typing import Array
from superred_claims._tables.cells import PLAIN
from superred_claims.sps._subjects.labels import key
from superred_claims.sps._subjects.roles.names import words
from superred_claims.sps._subjects.tables import pick

_USUAL = re.compile(r"-1|-?9+|-?99+\.9+|-?(7{3,}|8{3,})")
_BESIDE_THOSE = re.compile(r"-?(9*[78]|77|88)")  # a survey's "refused" and "not asked", beside its "unknown"
_FEWEST_VALUES = 4
_LARGEST_CODE = 4  # of an answer whose "unknown" is 9
_SPIKE = 10  # cells of one value
_NEARLY = 0.8
_LEAST_UNKNOWN_TIME = 77
_WIDE_GAP = 10  # times the usual one between a column's values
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
            if not (cells == number).any():
                continue
            values = np.unique(cells.dropna().to_numpy(float))
            others = values[~np.isin(values, [*numbers, *seeming_markers(cells.dropna().to_numpy(float))])]
            # Among counts, 0 is a true value beside 1, and -1 is none beside 0.
            reach = int(number >= 0 and not (others % 1).any())
            if len(others) and others[0] - reach <= number <= others[-1] + reach:
                raise InputError(
                    f"--missing {number:g} would also blank true values in {name!r}, which has others like it; "
                    f"name each column that it is for, as in --missing 'COL={number:g}'"
                )


def check_no_unnamed_markers(measurements: Mapping[Hashable, Array], not_missing: Collection[float | str]) -> None:
    """Refuse numbers such as -999, far from a column's others. The table cannot say how the model takes them."""
    found = unnamed_markers(measurements, not_missing)
    if not found:
        return
    flags, first = [], next(iter(found))
    for name, markers in found.items():
        for marker in markers:
            is_ordinary_elsewhere = any(
                marker not in found.get(other, ()) and (cells == marker).any() for other, cells in measurements.items()
            )
            flags.append(f"--missing '{name}={marker:.10g}'" if is_ordinary_elsewhere else f"--missing {marker:.10g}")
    spelt = f"{found[first][0]:.10g}"
    raise InputError(
        f"column {first!r} holds {spelt}, far from its other values, as a mark for a missing value would be. "
        f"Give {' '.join(dict.fromkeys(flags))}; or, if it is a true value, --not-missing {spelt}"
    )


def check_events_are_timed(name: Hashable, times: Any, not_missing: Collection[float | str]) -> None:
    """Refuse 9999 among the events' `times`. It would put an event past any horizon, and after every score."""
    numbers = pd.to_numeric(pd.Series(times, dtype=object), errors="coerce").to_numpy(float)
    found = seeming_markers(numbers[numbers >= 0], set(map(key, not_missing)))
    if found and found[0] >= _LEAST_UNKNOWN_TIME:
        raise InputError(
            f"some events have {found[0]:.10g} in {name!r}, far from its other times, as a mark for an unknown time "
            f"would be. Fill those in; or, if it is a true time, give --not-missing {found[0]:.10g}"
        )


def unnamed_markers(
    measurements: Mapping[Hashable, Array], not_missing: Collection[float | str]
) -> dict[Hashable, list[float]]:
    """By each column that seems to have any. Where one is said to be a true value, so are those beside it."""
    genuine = set(map(key, not_missing))
    found = {name: seeming_markers(cells, genuine) for name, cells in measurements.items()}
    return {name: markers for name, markers in found.items() if markers}


def seeming_markers(cells: Array, genuine: Collection[str] = ()) -> list[float]:
    """A column's lowest and highest values, if they are usual markers and lie far from the rest."""
    values, counts = np.unique(cells[~np.isnan(cells)], return_counts=True)
    found = _at_one_end(values, counts, -1)
    kept = ~np.isin(values, found)
    high = _at_one_end(values[kept][::-1], counts[kept][::-1], 1)
    if high and not found:  # they may have hidden how far the lowest lie
        found = _at_one_end(values[: -len(high)], counts[: -len(high)], -1)
    return [marker for end in (found, high) if not any(key(each) in genuine for each in end) for marker in end]


def _at_one_end(values: Array, counts: Array, sign: int) -> list[float]:
    """`values` run inward from that end, with the `counts` of their cells."""
    run = []
    for value in values[:-2]:
        spelt = f"{value:.7g}"  # also as single precision holds it
        if value * sign <= 0 or not (_USUAL.fullmatch(spelt) or _BESIDE_THOSE.fullmatch(spelt)):
            break
        run.append(float(spelt))
    for size in range(len(run), 0, -1):
        is_usual = any(_USUAL.fullmatch(f"{each:.7g}") for each in run[:size])
        cells = int(counts[:size].sum())
        if is_usual and cells > 1 and _lies_apart(run[size - 1], values[size:], cells):
            return run[:size]
    return []


def _lies_apart(marker: float, rest: Array, cells: int) -> bool:
    """`rest` are the column's other values, the nearest first."""
    nearest, gap, spread = rest[0], abs(marker - rest[0]), np.ptp(rest)
    is_far = gap > (spread / 2 if len(rest) >= _FEWEST_VALUES else 2 * spread)
    if marker < 0:
        is_alone = nearest >= 0 and gap > _WIDE_GAP * np.median(np.diff(rest))
        return bool(is_far or is_alone or marker < -1 <= nearest)
    if marker <= 9:
        return bool(is_far and nearest <= _LARGEST_CODE and cells >= _SPIKE and not (rest % 1).any())
    # Where values are only capped at it, others run up to the cap.
    return bool(nearest < _NEARLY * marker and (is_far or cells >= _SPIKE))
