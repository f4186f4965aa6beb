"""The first page of a report, for the terminal."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

from rich import box
from rich.console import Console
from rich.table import Table
from rich.text import Text

from superred.command import figure, printable
from superred_claims.sps._pages import words
from superred_claims.sps._sections.report import PRODUCTION, Report
from superred_claims.sps._stats.score import CAVEAT, TITLES

_COLOURS = {"good": "green", "fair": "yellow", "none": "dim", "bad": "red"}
_TITLE_WIDTH = 25


def show(reports: Sequence[Report], console: Console) -> None:
    def say(line: Text | str) -> None:
        console.print(line if isinstance(line, Text) else Text(printable(line)), soft_wrap=not console.is_terminal)

    for report in reports:
        for line in _head(report):
            say(line)
        say("")
    if len(reports) == 1 and reports[0].terms:
        for question, lines in words.by_question(reports[0]).items():
            say(Text(printable(question), style="bold"))
            console.print(_checks(lines))
        for line in _parts(reports[0]):
            say(line)
    else:
        console.print(_side_by_side(reports))
    for note in _notes(reports):
        say(note)


def _coloured(word: str) -> Text:
    return Text(word, style=f"bold {_COLOURS[words.TONES.get(word, 'bad')]}")


def _head(report: Report) -> Iterator[Text | str]:
    """The verdict, its effect on patients, what stands between the model and PRODUCTION, and then the settings."""
    yield Text.assemble(f"{printable(words.name(report))}: ", _coloured(report.verdict), f". {words.reason(report)}")
    yield from words.effects(report)
    if report.conditions:
        yield "Between this model and PRODUCTION:"
    for condition in report.conditions:
        yield Text.assemble("- ", _coloured(words.tag(condition)), f" {condition.id}: {printable(condition.message)}")
    yield words.score_line(report)
    yield from words.terms(report)


def _remarks(report: Report) -> dict[str, str]:
    advisory = (entry for entry in report.sections if entry.advisory)
    return {printable(each.title): printable(each) for entry in advisory for each in entry.section.figures}


def _checks(lines: Sequence[words.Line]) -> Table:
    table = Table(box=None, show_header=False)
    table.add_column(no_wrap=True, width=len("not assessed"))
    table.add_column(width=_TITLE_WIDTH)
    table.add_column(overflow="fold")
    for line in lines:
        ids = "".join(f" [{finding.id}]" for entry in line.entries for finding in entry.section.findings)
        titles = ", ".join(entry.title for entry in line.entries)
        table.add_row(_coloured(line.status), Text(printable(titles)), Text(printable(line.summary + ids)))
    return table


def _parts(report: Report) -> Iterator[str]:
    if report.sps is not None or report.sps_range:
        parts = ", ".join(f"{title} {figure(report.components[name], '.2f')}" for name, title in TITLES.items())
        yield f"Score's parts: {parts}"
    if remarks := _remarks(report):
        yield "Remarks: " + "; ".join(f"{title} {text}" for title, text in remarks.items())


def _side_by_side(reports: Sequence[Report]) -> Table:
    table = Table(box=box.SIMPLE_HEAD, pad_edge=False, show_edge=False)
    table.add_column(f"{reports[0].profile} profile")
    for report in reports:
        table.add_column(Text(printable(words.name(report))), justify="right", overflow="fold")
    for block in zip(*map(_column, reports), strict=True):
        for title in dict.fromkeys(title for cells in block for title in cells):
            table.add_row(Text(title), *(cells.get(title, "") for cells in block))
        if any(block):
            table.add_section()
    return table


def _column(report: Report) -> list[dict[str, Text]]:
    """One model's cells, in blocks, by the row's title."""
    score = {"Verdict": _coloured(report.verdict), "Security Posture Score": Text(words.score(report), style="bold")}
    score |= {title: Text(figure(report.components[name], ".4f")) for name, title in TITLES.items()}
    checks = {printable(entry.title): _coloured(entry.status) for entry in report.sections if not entry.advisory}
    return [score, checks, {title: Text(text) for title, text in _remarks(report).items()}]


def _notes(reports: Sequence[Report]) -> Iterator[str]:
    yield ""
    yield words.data_line(reports[0])
    for note in dict.fromkeys(note for report in reports for note in words.own_notes(report)):
        whose = [words.name(report) for report in reports if note in report.notes]
        yield note if len(whose) == len(reports) else f"{', '.join(whose)}: {note}"
    if any(report.verdict == PRODUCTION and report.terms for report in reports):
        yield words.BLIND_SPOTS
    yield f"{CAVEAT} --html writes the whole report."
