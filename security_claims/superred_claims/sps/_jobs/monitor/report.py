"""What `monitor` returns."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

import pandas as pd
from attrs import asdict, frozen

from superred_claims.sps._jobs.monitor import render
from superred_claims.sps._sections.notebook import shown
from superred_claims.sps._sections.section import Entry, Finding


@frozen(kw_only=True)
class Period:
    """One period of the log, with a section for each check.

    Attributes:
        period: Its name, such as "2024-03".
        rows: How many it has; `None` for 1 to 10.
        patients: Likewise.
        enough_rows: Whether it and the reference both have enough patients for a pass.
        sections: Each check's section, with its `name`, `title` and `status`.
    """

    period: str
    rows: int | None
    patients: int | None
    enough_rows: bool
    sections: Sequence[Entry]

    @property
    def findings(self) -> list[Finding]:
        return [finding for entry in self.sections for finding in entry.section.findings]

    @property
    def status(self) -> str:
        """One of "failed", "warning", "unsettled" and "passed". It passes only if no check is left in doubt."""
        if self.findings:
            return "failed" if any(each.severity == "severe" for each in self.findings) else "warning"
        in_doubt = any(entry.gap or entry.section.unsettled for entry in self.sections)
        return "unsettled" if in_doubt or not self.enough_rows else "passed"

    def to_dict(self) -> dict[str, Any]:
        """The period as plain values."""
        return {
            "period": self.period,
            "rows": self.rows,
            "patients": self.patients,
            "enough_rows": self.enough_rows,
            "status": self.status,
            "findings": [asdict(finding) for finding in self.findings],
            "checks": {entry.name: entry.to_dict() | {"details": entry.section.details} for entry in self.sections},
        }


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
    """

    name: str
    periods: Sequence[Period]
    columns: Sequence[str]
    reference: Mapping[str, int | None]
    threshold: float
    settings: Mapping[str, Any]
    notes: Sequence[str]

    @property
    def current(self) -> Sequence[Period]:
        """The latest period with enough rows, and those after it. The gate looks at these."""
        enough = [position for position, each in enumerate(self.periods) if each.enough_rows]
        return self.periods[enough[-1] :] if enough else ()

    @property
    def incomplete(self) -> str | None:
        """Why the gate cannot decide, or `None` if it can."""
        for period in self.current:
            for entry in period.sections:
                if entry.gap and not entry.advisory:
                    return f"in {period.period}, the check {entry.name!r} could not be completed: {entry.gap}"
        return None if self.current else "no period has enough patients, in the log and the reference, to be judged"

    @property
    def exit_status(self) -> int:
        """2 if `incomplete`; else 1 if a `current` period has a finding that was not accepted; else 0."""
        if self.incomplete:
            return 2
        return int(any(not finding.accepted for period in self.current for finding in period.findings))

    def to_dict(self) -> dict[str, Any]:
        """The report as plain values, as `--json` writes it."""
        plain = asdict(self, recurse=False) | {"periods": [each.to_dict() for each in self.periods]}
        return plain | {"exit_status": self.exit_status, "incomplete": self.incomplete}

    def to_html(self) -> str:
        """One self-contained, printable page, with a time line."""
        return render.to_html(self)

    def to_frame(self) -> pd.DataFrame:
        """A row for each finding, with its period and that period's status; and one for each period that has none."""
        rows = [
            {"period": period.period, "status": period.status, **finding}
            for period in self.periods
            for finding in [asdict(each) for each in period.findings] or [{}]
        ]
        return pd.DataFrame(rows, columns=["period", "status", "id", "severity", "column", "accepted", "message"])

    def _repr_html_(self) -> str:
        return shown(self, "superred_claims.sps._jobs.monitor.render:to_html")
