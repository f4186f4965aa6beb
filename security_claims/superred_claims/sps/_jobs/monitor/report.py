"""What `monitor` returns, and its page."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import pandas as pd
from attrs import asdict, evolve, frozen

from superred_claims.sps._jobs.monitor import time_line
from superred_claims.sps._pages.blocks import (
    Banner,
    Block,
    Cell,
    Checks,
    Grid,
    Group,
    Heading,
    Item,
    Items,
    Line,
    Link,
    PageOnly,
    Paragraph,
    Tag,
    TerminalOnly,
)
from superred_claims.sps._pages.page import Page
from superred_claims.sps._sections.section import Entry, Finding

_NOT_WATCHED = (
    "Groups of patients were not compared, and nothing was attacked; an audit does that. Alerts that change care also "
    "change outcomes, which can look like a fall in performance."
)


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

    @property
    def verdict(self) -> str:
        """The `exit_status` in words."""
        return ("gate passed", "gate missed", "incomplete")[self.exit_status]

    def to_dict(self) -> dict[str, Any]:
        """The report as plain values, as `--json` writes it."""
        plain = asdict(self, recurse=False) | {"periods": [each.to_dict() for each in self.periods]}
        return plain | {"exit_status": self.exit_status, "incomplete": self.incomplete, "format": 1}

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


def monitoring_page(report: Monitoring) -> Page:
    title = f"Monitoring of {report.name}"
    return Page(title, [Group("monitoring", [PageOnly(Heading(title, level=1)), *_blocks(report)])])


def _blocks(report: Monitoring) -> Iterator[Block]:
    latest = report.current[0] if report.current else report.periods[-1]
    sections = {period.period: period.sections for period in report.periods}
    reference = f"rows: {_count(report.reference['rows'])}; patients: {_count(report.reference['patients'])}"
    about = (
        f"Each period is held to the reference: the rows on which the model was accepted ({reference}). "
        f"The model raises an alert from {report.threshold:g}."
    )
    now: list[Block] = [Items([each.item() for each in _episodes(report) if each.is_current])]
    if latest is not report.periods[-1]:
        now.append(Paragraph(f"Later periods, up to {report.periods[-1].period}, have too few patients to pass."))
    earlier = [each.item() for each in _episodes(report) if not each.is_current]
    yield PageOnly(Paragraph(about, "small"))
    yield Banner(report.name, *_headline(report), now)
    yield TerminalOnly(Items([evolve(each, tag="earlier") for each in earlier]), Paragraph(""))
    yield from time_line.statuses(sections)
    yield Heading(f"Each check in {latest.period}")
    yield Checks([Line(entry.status, [Link(entry.title)], entry.section.summary) for entry in latest.sections])
    yield from time_line.figures(sections)
    if earlier:
        yield PageOnly(Heading("Earlier findings"), Items(earlier))
    yield from (Paragraph(""), Heading("The periods"))
    yield Grid.of([_row(period) for period in report.periods], "periods")
    yield Heading("What was watched")
    yield Paragraph(f"Inputs: {', '.join(report.columns) or 'none'}.")
    yield Items(report.notes)
    yield PageOnly(Items([*(note for entry in latest.sections for note in entry.section.notes), _NOT_WATCHED]))


def _row(period: Period) -> dict[str, Cell]:
    findings = ", ".join(f"{each.id} ({each.column})" if each.column else each.id for each in period.findings)
    return {"Period": period.period, "Rows": _count(period.rows), "Status": Tag(period.status), "Findings": findings}


def _count(number: int | None) -> str:
    return "under 11" if number is None else f"{number:,}"


@frozen
class _Episode:
    """One fault over the periods from `first` to `last`, with its `finding` in the last of them."""

    first: str
    last: str
    finding: Finding
    is_current: bool

    def item(self) -> Item:
        finding = self.finding
        when = self.first if self.first == self.last else f"{self.first} through {self.last}"
        tag = "accepted" if finding.accepted else finding.severity
        return Item(tag, finding.id, finding.message, where=when, accepted=finding.accepted)


def _episodes(report: Monitoring) -> list[_Episode]:
    """Each unbroken run of a finding, the latest first. A period with too few rows does not break a run."""
    current = {period.period for period in report.current}
    ended: list[_Episode] = []
    running: dict[tuple[str, str | None], _Episode] = {}
    for period in report.periods:
        found = {(each.id, each.column): each for each in period.findings}
        if period.enough_rows:
            ended += [running.pop(key) for key in list(running) if key not in found]
        for key, finding in found.items():
            first = running[key].first if key in running else period.period
            running[key] = _Episode(first, period.period, finding, period.period in current or not current)
    return [*sorted(running.values(), key=lambda each: each.finding.severity != "severe"), *reversed(ended)]


def _headline(report: Monitoring) -> tuple[str, str]:
    """The state of the model now, and its tone."""
    if report.incomplete:
        return f"Cannot tell: {report.incomplete}", "fair"
    latest, now = report.current[0], [each for each in _episodes(report) if each.is_current]
    if report.exit_status:
        findings = "1 finding" if len(now) == 1 else f"{len(now)} findings"
        return f"Needs attention: {findings} as of {report.periods[-1].period}", "bad"
    if now:
        return f"Only accepted findings as of {report.periods[-1].period}", "fair"
    if latest.status == "passed":
        return f"No finding in {latest.period}", "good"
    return f"No finding in {latest.period}, but not everything can be told yet", "fair"
