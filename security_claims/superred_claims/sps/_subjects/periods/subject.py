"""What a monitoring check is given: the reference, and the periods so far."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from functools import cached_property

import numpy as np
import pandas as pd
from attrs import frozen

from superred.typing import Array
from superred_claims.sps._subjects.log.log_columns import UNKNOWN

REQUIREMENTS = {
    "model": "no MODEL was given",
    "table": "no input column is in both tables",
    "probability": "the model gives a score, and no probability",
}
"""What a monitoring check may require, each with the reason that it is not met."""

_MOST_UNKNOWN = 0.1


@frozen(eq=False, kw_only=True)
class Rows:
    """The reference, or one period of the log, under its `name`.

    Attributes:
        risk: The logged risks or points (n,), with NaN for a blank.
        labels: 1 for the event, 0 for none, and -1 where the outcome is not known or not yet due (n,).
        due: Whether each row (n,) is old enough for its outcome to count.
        patients: A number for each row (n,), which the rows of one patient share, in every period.
        sample: The positions (m,) of the rows in `inputs`: all, or a random sample if there are very many.
        inputs: The watched columns (m, d), as floats or categories. Text among numbers is infinite.
    """

    name: str
    risk: Array
    labels: Array
    due: Array
    patients: Array
    sample: Array
    inputs: pd.DataFrame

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


@frozen(eq=False, kw_only=True)
class PeriodSetup:
    """One period of a log, as a monitoring check's `tasks` gets it.

    Attributes:
        reference: The rows on which the model was accepted.
        periods: The periods in order, up to and with this one. Earlier ones may have no rows.
        threshold: The risk, or the points, from which the model raises an alert.
        is_score: Whether `risk` holds points, and no probabilities.
        absent: The model's columns that the log does not have.
        model_risk: Given positions (k,) among this period's `inputs`, it asks the model for their risks (k,).
            It raises `InputError` if the model refuses them. It is `None` without a model.
    """

    reference: Rows
    periods: Sequence[Rows]
    threshold: float
    is_score: bool
    absent: Sequence[str]
    model_risk: Callable[[Array], Array] | None

    @property
    def period(self) -> Rows:
        """The period to judge, which has at least one row."""
        return self.periods[-1]


@frozen(eq=False, kw_only=True)
class Monitored:
    """A whole log with its reference. `setups` has one for each period, and `digest` changes with any value."""

    name: str
    setups: Sequence[PeriodSetup]
    lacking: Mapping[str, str]
    notes: Sequence[str]
    digest: str
