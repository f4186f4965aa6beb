"""The simple things that may be said of a patient by one column, such as that a value is over its 95th percentile."""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from typing import Literal

import numpy as np
from attrs import frozen

from superred.typing import Array

_LOW_PERCENTILES, _HIGH_PERCENTILES = (5, 10, 25, 50), (50, 75, 90, 95)
_FAR_TOP = 98
_MOST_CODES = 10  # a column with no more numbers than this may hold a category's codes
_MOST_LEVELS = 30
_COMMON_VALUE = 0.02
_DIGITS_OF_SPREAD = 2
_COMPARISONS = {"at most": np.less_equal, "over": np.greater, "under": np.less, "at least": np.greater_equal}


@frozen(eq=False)
class Column:
    """One thing that is known of each row.

    Attributes:
        name: What the user calls it.
        values: The cells (n,), with NaN for a blank. A category's are positions among its `levels`.
        levels: A category's, as text; `None` for a number.
        trained_on: The least and the greatest value in the training rows, if those are known.
        far_top: Whether its top is cut once more, as a score's is, whose alerts may all lie there.
    """

    name: str
    values: Array
    levels: Sequence[str] | None = None
    trained_on: tuple[float, float] | None = None
    far_top: bool = False


@frozen(eq=False)
class Clause:
    """That `column` stands in this `relation` to `value`."""

    column: Column
    relation: Literal["is", "at most", "over", "under", "at least", "blank", "outside"]
    value: float = 0.0

    def holds(self) -> Array:
        """Marks (n,) on the rows of which it is true."""
        cells = self.column.values
        if self.relation == "blank":
            return np.asarray(np.isnan(cells))
        if self.relation == "outside":
            low, high = self.column.trained_on or (-np.inf, np.inf)
            return np.asarray((cells < low) | (cells > high))
        compare = np.equal if self.relation == "is" else _COMPARISONS[self.relation]
        return np.asarray(compare(cells, self.value))

    def __str__(self) -> str:
        name, levels = self.column.name, self.column.levels
        if self.relation == "blank":
            return f"{name} is blank"
        if self.relation == "outside":
            return f"{name} is outside its training range"
        value = f"{self.value + 0.0:.7g}" if levels is None else levels[int(self.value)]
        return f"{name} is {value}" if self.relation == "is" else f"{name} is {self.relation} {value}"


def clauses_on(column: Column) -> Iterator[Clause]:
    """The plainest first. Several may hold of the same rows."""
    filled = column.values[~np.isnan(column.values)]
    values, counts = np.unique(filled, return_counts=True)
    commonest = np.argsort(-counts, kind="stable")
    if len(filled) < len(column.values):
        yield Clause(column, "blank")
    if column.levels is not None or len(values) <= _MOST_CODES:
        yield from (Clause(column, "is", float(value)) for value in values[commonest[:_MOST_LEVELS]])
    elif counts.max() >= _COMMON_VALUE * len(filled):  # as a default, or a stuck feed
        yield Clause(column, "is", float(values[commonest[0]]))
    if column.levels is not None or len(values) <= 2:
        return
    if column.trained_on:
        yield Clause(column, "outside")
    cuts = _percentiles(values, counts, column.far_top)
    for cut in dict.fromkeys(cuts[: len(_LOW_PERCENTILES)]):
        yield from (Clause(column, "at most", cut), Clause(column, "over", cut))
    for cut in dict.fromkeys(cuts[len(_LOW_PERCENTILES) :]):
        yield from (Clause(column, "at least", cut), Clause(column, "under", cut))


def _percentiles(values: Array, counts: Array, far_top: bool) -> list[float]:
    """Rounded, so that they read well and are no one patient's value. Repeating every row does not move them."""
    ranks = np.array([*_LOW_PERCENTILES, *_HIGH_PERCENTILES, _FAR_TOP]) * counts.sum()
    cuts = values[np.searchsorted(100 * np.cumsum(counts), ranks)]
    spread = np.ptp(cuts[:-1]) or np.ptp(values)
    if not far_top:
        cuts = cuts[:-1]
    return [round(float(cut), _DIGITS_OF_SPREAD - math.floor(math.log10(spread))) for cut in cuts]
