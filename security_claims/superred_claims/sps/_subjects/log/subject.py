"""The subject of an audit that has no model: the risks that one left in a log, with the outcomes."""

from __future__ import annotations

from collections.abc import Mapping
from contextlib import AbstractContextManager, nullcontext

from attrs import field, frozen

from superred import InputError, Run
from superred.typing import Array
from superred_claims.sps._stats.clauses import Column
from superred_claims.sps._subjects.cohort import OF_NETWORKS, REQUIREMENTS, Cohort, Features, Grouping


@frozen(eq=False, kw_only=True)
class Timeline:
    """When the alerts came, in a log of `rows` scores of which `alerts` reach the threshold."""

    rows: int
    alerts: int
    lead_times: Array
    """For each event that was caught, the time from the patient's first alert to the event, in `unit`."""
    unit: str
    span: float
    """From the log's first score to its last, in `span_unit`."""
    span_unit: str


@frozen(eq=False, kw_only=True)
class Log:
    """Logged risks and their outcomes, by row or by patient. Make one with `prepare_log`."""

    cohort: Cohort
    name: str
    label: str | None
    event: str
    notes: tuple[str, ...] = ()
    hashes: Mapping[str, str] = field(factory=dict)
    groups: Mapping[str, Grouping] = field(factory=dict)
    features: Features | None = None
    timeline: Timeline | None = None
    """If the unit is the patient, and each has several scores in time."""
    days_left: Column | None = None
    """If the log has dates: for each case, the days from the patient's first one to the log's end."""

    @property
    def lacking(self) -> Mapping[str, str]:
        """By each thing that a check may require and a log does not have, the reason."""
        reasons = {
            **dict.fromkeys(("model", "rows", "table", "train"), REQUIREMENTS["model"]),
            "features": None if self.features else REQUIREMENTS["features"],
            "groups": None if self.groups else REQUIREMENTS["groups"],
            "probability": self.cohort.no_probability,
            "uncensored": REQUIREMENTS["uncensored"] if self.cohort.censored else None,
            "times": None if self.timeline else REQUIREMENTS["times"],
            **{name: REQUIREMENTS[name] for name in ("text", *OF_NETWORKS)},
        }
        return {name: reason for name, reason in reasons.items() if reason}

    def target(self) -> NoModel:
        """The controller's `target_factory`."""
        return NoModel()

    def in_use(self) -> AbstractContextManager[None]:
        """A log holds nothing that must be set up or released."""
        return nullcontext()


class NoModel:
    """It has the tags of the audit's scope, and answers nothing."""

    controllables = frozenset({"features"})
    observables = frozenset({"output", "model.proba"})

    async def run(self, run: Run) -> None:
        if await run.input("features", default=None) is not None:
            raise InputError(REQUIREMENTS["model"])
