"""The reference, a period, or several periods pooled."""

from __future__ import annotations

from collections.abc import Callable, Hashable
from functools import cached_property
from typing import Any, ClassVar, TypeVar

import numpy as np
import pandas as pd
from attrs import evolve, field, frozen

from superred.typing import Array
from superred_claims.sps._subjects.log.log_columns import UNKNOWN
from superred_claims.sps._subjects.roles.groups import NOT_RECORDED

Result = TypeVar("Result")

_MOST_UNKNOWN = 0.1
_BY_ROW = ("risk", "labels", "due", "patients")


@frozen(eq=False, kw_only=True)
class Rows:
    """The reference, one period of the log, or several pooled, under its `name`.

    Attributes:
        risk: The logged risks or points (n,), with NaN for a blank.
        labels: 1 for the event, 0 for none, and -1 where the outcome is not known or not yet due (n,).
        due: Whether each row (n,) is old enough for its outcome to count.
        patients: A number for each row (n,), which the rows of one patient share, in every period.
        sample: The positions (m,) of the rows in `inputs`: all, or a random sample if there are very many.
        inputs: The watched columns (m, d), as floats or categories. Text among numbers is infinite.
        groups: For the same rows (m, g), a category for each column by which patients are compared. A blank
            has the level `Rows.NOT_RECORDED`.
        points: If `risk` holds points: each number of them in the reference, and the event rate that goes with it.
        duration: How much of a period the log spans, in the units of its times: all of it, but for the last.
        lull: A period's fewest rows in a fortnight, or `None` if its times cannot show that.
        is_overdue: Whether a period is so old that the outcomes which are `due` should have been recorded.
        class_weights: How many rows each one without, and with, the event stands for in a large pool.
    """

    NOT_RECORDED: ClassVar[str] = NOT_RECORDED

    name: str
    risk: Array
    labels: Array
    due: Array
    patients: Array
    sample: Array = field(factory=lambda: np.arange(0))
    inputs: pd.DataFrame = field(factory=pd.DataFrame)
    groups: pd.DataFrame = field(factory=pd.DataFrame)
    points: tuple[Array, Array] | None = None
    duration: float = 0
    lull: int | None = None
    is_overdue: bool = False
    class_weights: tuple[float, float] = (1, 1)
    _results: dict[Hashable, Any] = field(factory=dict, init=False, repr=False)

    def __len__(self) -> int:
        return len(self.risk)

    @cached_property
    def patient_count(self) -> int:
        return len(pd.unique(self.patients))

    @cached_property
    def scored(self) -> Array:
        """Whether each row (n,) has a risk."""
        return np.asarray(~np.isnan(self.risk))

    @cached_property
    def judged(self) -> Array:
        """The rows (n,) with a risk and an outcome. None, if over a tenth of the outcomes that are due are unknown.

        Events are recorded sooner than their absence, so the known rows would then be no fair sample.
        """
        known = self.labels != UNKNOWN
        is_fair = (self.due & ~known).sum() <= _MOST_UNKNOWN * self.due.sum()
        return np.asarray(known & self.scored & is_fair)

    @cached_property
    def input_patients(self) -> Array:
        """`patients` for the rows of `inputs` (m,)."""
        return np.asarray(self.patients[self.sample])

    @property
    def as_risks(self) -> Array:
        """`risk` (n,); or for points, the event rate of those who had as many in the reference."""
        return self.risk if self.points is None else np.interp(self.risk, *self.points)

    @property
    def weights(self) -> Array:
        """The `class_weights` of each row (n,)."""
        return np.where(self.labels == 1, self.class_weights[1], self.class_weights[0]).astype(float)

    def once(self, measure: Callable[..., Result], *arguments: Hashable) -> Result:
        """`measure(rows, *arguments)`, worked out only the first time. Every period asks the same of the reference."""
        key = measure, *arguments
        if key not in self._results:
            self._results[key] = measure(self, *arguments)
        result: Result = self._results[key]
        return result


def taken(rows: Rows, positions: Array, *, with_inputs: bool = False, **more: Any) -> Rows:
    """Those at these `positions` (k,). If they are to come `with_inputs`, all must be in the `sample`."""
    part = Rows(name=rows.name, points=rows.points, **{name: getattr(rows, name)[positions] for name in _BY_ROW})
    if with_inputs:
        places = np.searchsorted(rows.sample, positions)
        inputs, groups = (each.iloc[places].reset_index(drop=True) for each in (rows.inputs, rows.groups))
        more |= {"sample": np.arange(len(places)), "inputs": inputs, "groups": groups}
    return evolve(part, **more)


def between(rows: Rows, start: int, stop: int, **more: Any) -> Rows:
    """Those from `start` to before `stop`, with what inputs they have."""
    first, last = np.searchsorted(rows.sample, [start, stop])
    inputs, groups = (each.iloc[first:last].reset_index(drop=True) for each in (rows.inputs, rows.groups))
    by_row = {name: getattr(rows, name)[start:stop] for name in _BY_ROW}
    return evolve(rows, sample=rows.sample[first:last] - start, inputs=inputs, groups=groups, **by_row, **more)
