"""What a monitoring check is given: the reference, and the periods so far."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence

import numpy as np
from attrs import frozen

from superred.typing import Array
from superred_claims.sps._subjects.periods.backlog import Backlog
from superred_claims.sps._subjects.periods.rows import Rows, taken

REQUIREMENTS = {
    "model": "no MODEL was given",
    "table": "no input column is in both tables",
    "groups": "no column of both tables is named sex, gender, race, ethnicity, age, site or by --groups",
    "probability": "the model gives a score, and no probability",
}
"""What a monitoring check may require, each with the reason that it is not met."""


@frozen(eq=False, kw_only=True)
class PeriodSetup:
    """One period of a log, as a monitoring check's `tasks` gets it.

    If the reference's or the latest periods' risks are rounded, all here are rounded alike.

    Attributes:
        reference: The rows on which the model was accepted.
        periods: The periods in order, up to and with this one. Earlier ones may have no rows.
        threshold: The risk, or the points, from which the model raises an alert.
        is_score: Whether `risk` holds points, and no probabilities.
        week: A week's length in the units of `Rows.duration`, or 0 if the times are plain numbers.
        sites: Those columns of `Rows.groups` that name a site or a unit.
        absent: The model's columns that the log does not have.
        model_risk: Given positions (k,) among this period's `inputs`, it asks the model for their risks (k,).
            It raises `InputError` if the model refuses them. It is `None` without a model.
        backlogs: What `pooled` draws on.
    """

    reference: Rows
    periods: Sequence[Rows]
    threshold: float
    is_score: bool
    week: float
    sites: Sequence[str]
    absent: Sequence[str]
    model_risk: Callable[[Array], Array] | None
    _backlogs: Mapping[bool, Backlog]

    @property
    def period(self) -> Rows:
        """The period to judge."""
        return self.periods[-1]

    def pooled(self, events: int, *, with_inputs: bool = False, rows: float = np.inf) -> tuple[Rows, Rows | None]:
        """The `judged` rows of the reference, and those of the latest periods, or `None` if they have none.

        Args:
            events: Periods are added, the latest first, until so many patients have had the event.
            with_inputs: Take only the rows that have `inputs` and `groups`, and keep those.
            rows: Add no more periods once they hold so many rows, however few their events.
        """
        latest = self._backlogs[with_inputs].pooled(len(self.periods), events, rows)
        return self.reference.once(_judged, with_inputs), latest


def _judged(rows: Rows, with_inputs: bool) -> Rows:
    positions = rows.sample[rows.judged[rows.sample]] if with_inputs else np.flatnonzero(rows.judged)
    return taken(rows, positions, with_inputs=with_inputs)


@frozen(eq=False, kw_only=True)
class Monitored:
    """A whole log with its reference. `setups` has one for each period, and `digest` changes with any value."""

    name: str
    setups: Sequence[PeriodSetup]
    just_begun: bool
    """Whether the log ends in the first half of its last period."""
    lacking: Mapping[str, str]
    notes: Sequence[str]
    digest: str
