"""A monitoring report as a page."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from typing import Protocol

from attrs import evolve

from superred_claims.sps._jobs.monitor import time_line
from superred_claims.sps._jobs.monitor.episodes import Episode, Period, episodes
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

_NOT_WATCHED = (
    "Nothing was attacked; an audit does that. Alerts that change care also change outcomes, which can look like a "
    "fall in performance."
)


class _Monitoring(Protocol):
    """What is shown of a `Monitoring`, which explains each."""

    @property
    def name(self) -> str: ...
    @property
    def periods(self) -> Sequence[Period]: ...
    @property
    def current(self) -> Sequence[Period]: ...
    @property
    def standing(self) -> Sequence[Episode]: ...
    @property
    def columns(self) -> Sequence[str]: ...
    @property
    def reference(self) -> Mapping[str, int | None]: ...
    @property
    def threshold(self) -> float: ...
    @property
    def notes(self) -> Sequence[str]: ...
    @property
    def incomplete(self) -> str | None: ...


def monitoring_page(report: _Monitoring) -> Page:
    title = f"Monitoring of {report.name}"
    return Page(title, [Group("monitoring", [PageOnly(Heading(title, level=1)), *_blocks(report)])])


def _blocks(report: _Monitoring) -> Iterator[Block]:
    latest = report.current[0] if report.current else report.periods[-1]
    sections = {period.period: period.sections for period in report.periods}
    reference = f"rows: {_count(report.reference['rows'])}; patients: {_count(report.reference['patients'])}"
    about = (
        f"Each period is held to the reference: the rows on which the model was accepted ({reference}). "
        f"The model raises an alert from {report.threshold:g}."
    )
    now: list[Block] = [Items([_item(each) for each in report.standing])]
    if any(each.last != report.periods[-1].period for each in report.standing):
        now.append(Paragraph("A finding stands until later periods with enough patients pass its check."))
    if latest is not report.periods[-1]:
        now.append(Paragraph(f"Later periods, up to {report.periods[-1].period}, have too few patients to pass."))
    earlier = [_item(each) for each in episodes(report.periods)[1]]
    yield PageOnly(Paragraph(about, "small"))
    yield Banner(report.name, *_headline(report), now)
    yield TerminalOnly(Items([evolve(each, tag="cleared") for each in earlier]), Paragraph(""))
    yield from time_line.statuses(sections)
    yield Heading(f"Each check in {latest.period}")
    yield Checks([Line(entry.status, [Link(entry.title)], entry.section.summary) for entry in latest.sections])
    for table in (table for entry in latest.sections for table in entry.section.tables if table.rows):
        yield PageOnly(Paragraph(table.caption, "caption"), Grid.of(table.rows, "figures"))
    yield from time_line.figures(sections)
    if earlier:
        yield PageOnly(Heading("Findings that were cleared"), Items(earlier))
    yield from (Paragraph(""), Heading("The periods"))
    yield Grid.of([_row(period) for period in report.periods], "periods")
    yield Heading("What was watched")
    yield Paragraph(f"Inputs: {', '.join(report.columns) or 'none'}.")
    yield Items(report.notes)
    yield PageOnly(Items([*(note for entry in latest.sections for note in entry.section.notes), _NOT_WATCHED]))


def _row(period: Period) -> dict[str, Cell]:
    findings = ", ".join(f"{each.id} ({each.about[0][0]})" if each.about else each.id for each in period.findings)
    return {"Period": period.period, "Rows": _count(period.rows), "Status": Tag(period.status), "Findings": findings}


def _count(number: int | None) -> str:
    return "under 11" if number is None else f"{number:,}"


def _item(episode: Episode) -> Item:
    finding = episode.finding
    when = episode.first if episode.first == episode.last else f"{episode.first} through {episode.last}"
    tag = "accepted" if finding.accepted else finding.severity
    return Item(tag, finding.id, finding.message, where=when, accepted=finding.accepted)


def _headline(report: _Monitoring) -> tuple[str, str]:
    """The state of the model now, and its tone."""
    if report.incomplete:
        return f"Cannot tell: {report.incomplete}", "fair"
    latest, count = report.current[0], sum(not each.finding.accepted for each in report.standing)
    if count:
        findings = "1 finding" if count == 1 else f"{count} findings"
        return f"Needs attention: {findings} as of {report.periods[-1].period}", "bad"
    if report.standing:
        return f"Only accepted findings as of {report.periods[-1].period}", "fair"
    if latest.status == "passed":
        return f"No finding in {latest.period}", "good"
    return f"No finding in {latest.period}, but not everything can be told yet", "fair"
