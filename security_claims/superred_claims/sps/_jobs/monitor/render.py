"""A monitoring report in the terminal, and as a page with a time line."""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from functools import partial
from typing import Any

from attrs import frozen
from rich.console import Console
from rich.text import Text

from superred.command import printable, table
from superred_claims.sps._pages.words import TONES
from superred_claims.sps._sections.section import Entry, Figure, Finding

Report = Any
"""A `Monitoring`, which imports this module."""

MARKS = {"passed": "✓", "measured": "·", "unsettled": "?", "warning": "!", "failed": "✕", "not assessed": "–"}
_MOST_TICKS = 6
_BAND, _LINE, _FINDING = "#d9efe4", "#1c2430", "#b3261e"


@frozen
class Episode:
    """One fault over the periods from `first` to `last`, with its `finding` in the last of them."""

    first: str
    last: str
    finding: Finding
    is_current: bool

    @property
    def when(self) -> str:
        return self.first if self.first == self.last else f"{self.first} through {self.last}"


def episodes(report: Report) -> list[Episode]:
    """Each unbroken run of a finding, the latest first. A period with too few rows does not break a run."""
    current = {period.period for period in report.current}
    ended: list[Episode] = []
    running: dict[tuple[str, str | None], Episode] = {}
    for period in report.periods:
        found = {(each.id, each.column): each for each in period.findings}
        if period.enough_rows:
            ended += [running.pop(key) for key in list(running) if key not in found]
        for key, finding in found.items():
            first = running[key].first if key in running else period.period
            running[key] = Episode(first, period.period, finding, period.period in current or not current)
    return [*sorted(running.values(), key=lambda each: each.finding.severity != "severe"), *reversed(ended)]


def headline(report: Report) -> tuple[str, str]:
    """The state of the model now, and its tone."""
    if report.incomplete:
        return f"Cannot tell: {report.incomplete}", "fair"
    latest, now = report.current[0], [each for each in episodes(report) if each.is_current]
    if report.exit_status:
        return f"Needs attention: {len(now)} finding{'s' * (len(now) > 1)} as of {report.periods[-1].period}", "bad"
    if now:
        return f"Only accepted findings as of {report.periods[-1].period}", "fair"
    if latest.status == "passed":
        return f"No finding in {latest.period}", "good"
    return f"No finding in {latest.period}, but not everything can be told yet", "fair"


def latest(report: Report) -> Any:
    """The period that the first lines speak of."""
    return report.current[0] if report.current else report.periods[-1]


def count(number: int | None) -> str:
    return "under 11" if number is None else f"{number:,}"


def _lines(report: Report) -> Iterator[str]:
    for each in episodes(report):
        state = "accepted" if each.finding.accepted else each.finding.severity if each.is_current else "earlier"
        yield f"- {state} {each.finding.id} ({each.when}): {each.finding.message}"
    yield f"\nIn {latest(report).period}:"
    for entry in latest(report).sections:
        yield f"- {entry.status}: {entry.title}. {entry.section.summary}"


def show(report: Report, console: Console) -> None:
    def say(line: str, style: str = "") -> None:
        console.print(Text(printable(line), style=style), soft_wrap=not console.is_terminal)

    say(f"{report.name}: {headline(report)[0]}.", "bold")
    for line in _lines(report):
        say(line)
    rows = [
        {
            "Period": period.period,
            "Rows": count(period.rows),
            "Status": period.status,
            "Findings": ", ".join(each.id + (f" ({each.column})" if each.column else "") for each in period.findings),
        }
        for period in report.periods
    ]
    console.print(table(rows))
    for line in (f"Watched: {', '.join(report.columns) or 'no input'}.", *report.notes):
        say(line)


def to_html(report: Report) -> str:
    from superred.pages import chart, page  # matplotlib is slow to load, and only a page needs it

    names = [period.period for period in report.periods]
    charts = {
        title: chart(partial(_draw, names, points), size=(4.6, 2.5)) for title, points in _time_lines(report).items()
    }
    words = {"headline": headline(report), "episodes": episodes(report), "latest": latest(report), "count": count}
    return page("superred_claims.sps", "monitor.html", report=report, charts=charts, tones=TONES, marks=MARKS, **words)


def _time_lines(report: Report) -> dict[str, dict[int, tuple[Figure, Entry]]]:
    """By its title, each headline figure in the periods that have it."""
    lines: dict[str, dict[int, tuple[Figure, Entry]]] = {}
    for entries in zip(*(period.sections for period in report.periods), strict=True):
        for position, entry in enumerate(entries):
            for figure in entry.section.figures:
                if figure.headline and isinstance(figure.value, int | float):
                    lines.setdefault(figure.title, {})[position] = figure, entry
    return lines


def _draw(names: Sequence[str], points: dict[int, tuple[Figure, Entry]], axes: Any) -> None:
    figures = [figure for figure, _ in points.values()]
    if band := next((each.band for each in figures if each.band), None):
        axes.axhspan(*band, color=_BAND, linewidth=0)
    axes.plot([points[x][0].value if x in points else math.nan for x in range(len(names))], color=_LINE, linewidth=1)
    for x, (figure, entry) in points.items():
        is_outside = figure.band is None or not figure.band[0] <= float(figure.value or 0) <= figure.band[1]
        is_finding = bool(entry.section.findings) and is_outside
        colour = _FINDING if is_finding else _LINE
        if figure.interval:
            axes.vlines(x, *figure.interval, color=colour, alpha=0.4)
        fill = "white" if entry.section.unsettled else colour
        axes.plot(
            x, figure.value, "X" if is_finding else "o", color=colour, mfc=fill, markersize=7 if is_finding else 4
        )
    ticks = range(len(names) - 1, -1, -math.ceil(len(names) / _MOST_TICKS))
    axes.set_xticks(ticks, [printable(names[x]) for x in ticks], rotation=25, ha="right")
    axes.set_xlim(-0.5, len(names) - 0.5)
    if figures[0].spec.endswith("%"):
        axes.yaxis.set_major_formatter(lambda value, _: f"{100 * value:.3g}%")
