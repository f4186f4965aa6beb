"""What `monitor` returns, and its gate."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from functools import cached_property
from typing import Any

import pandas as pd
from attrs import asdict, frozen

from superred import InputError
from superred_claims.sps._jobs.monitor.episodes import Episode, Period, episodes
from superred_claims.sps._jobs.monitor.page import monitoring_page


@frozen(kw_only=True)
class Monitoring:
    """A log's `periods` in order, each held to the reference. It holds no patient's row, and no count of 1 to 10.

    Attributes:
        name: The log's.
        columns: The inputs that were watched.
        reference: Its `rows` and `patients`.
        threshold: The risk, or the points, from which the model raises an alert.
        settings: Each check's settings, by its name.
        notes: What had to be assumed or left out.
        just_begun: Whether the log ends in the first half of its last period.
        refusal: Why an acceptance was not applied, if one was too broad.
    """

    name: str
    periods: Sequence[Period]
    columns: Sequence[str]
    reference: Mapping[str, int | None]
    threshold: float
    settings: Mapping[str, Any]
    notes: Sequence[str]
    just_begun: bool = True
    refusal: str | None = None

    @property
    def current(self) -> Sequence[Period]:
        """The latest period with enough rows, and those after it."""
        enough = [position for position, each in enumerate(self.periods) if each.enough_rows]
        return self.periods[enough[-1] :] if enough else ()

    @cached_property
    def standing(self) -> Sequence[Episode]:
        """Each `finding` that no later period has cleared, with the `first` and `last` period that showed it."""
        return episodes(self.periods)[0]

    @property
    def incomplete(self) -> str | None:
        """Why the gate cannot decide, or `None` if it can."""
        if not self.current:
            return "no period has enough patients, in the log and the reference, to be judged"
        for period in self.current:
            for entry in period.sections:
                if entry.gap and not entry.advisory:
                    return f"in {period.period}, the check {entry.name!r} could not be completed: {entry.gap}"
        if len(self.current) > 1 + self.just_begun and not self._unaccepted:
            return f"no period since {self.current[0].period} has enough patients; a longer --every pools them"
        return None

    @property
    def exit_status(self) -> int:
        """2 if `incomplete`, or after a `refusal`; else 1 if a `standing` finding was not accepted; else 0."""
        return 2 if self.incomplete or self.refusal else int(bool(self._unaccepted))

    @property
    def verdict(self) -> str:
        """The `exit_status` in words."""
        return ("gate passed", "gate missed", "incomplete")[self.exit_status]

    @property
    def _unaccepted(self) -> list[Episode]:
        return [each for each in self.standing if not each.finding.accepted]

    def unmet(self, require: str | None = None) -> list[str]:
        """Lines on why the gate is missed; none if it is not. Monitoring has no verdict or answer to `require`."""
        if require is not None:
            raise InputError(f"monitoring has one gate, and no verdict or answer to require; got {require!r}")
        found = (f"- {each.finding.id}, since {each.first}: {each.finding.message}" for each in self._unaccepted)
        return [*filter(None, (self.incomplete, self.refusal)), *found]

    def to_dict(self) -> dict[str, Any]:
        """The report as plain values, as `--json` writes it."""
        lists = {name: [each.to_dict() for each in getattr(self, name)] for name in ("periods", "standing")}
        gate = {"exit_status": self.exit_status, "incomplete": self.incomplete}
        return asdict(self, recurse=False) | lists | gate | {"format": 1}

    def to_html(self) -> str:
        """One self-contained, printable page, with a time line."""
        return monitoring_page(self).html()

    def to_frame(self) -> pd.DataFrame:
        """A row for each finding, with its period and that period's status; and one for each period that has none."""
        rows = [
            {"period": period.period, "status": period.status, **finding}
            for period in self.periods
            for finding in [asdict(each) for each in period.findings] or [{}]
        ]
        return pd.DataFrame(rows, columns=["period", "status", "id", "severity", "column", "accepted", "message"])

    def _repr_html_(self) -> str:
        return monitoring_page(self).framed()
