"""Audits as a page. It loops over the sections, and knows no check by name."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

from attrs import evolve

from superred.command import figure, span
from superred_claims.sps._pages.blocks import (
    Answer,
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
    Plots,
    Tag,
    Term,
    TerminalOnly,
    tone,
)
from superred_claims.sps._pages.page import Page
from superred_claims.sps._sections import words
from superred_claims.sps._sections.audited import Audited
from superred_claims.sps._sections.section import BOTH, CLINICAL, QUESTIONS, Entry
from superred_claims.sps._sections.verdict import PASSED
from superred_claims.sps._stats.score import CAVEAT, TITLES

_MOST_COLUMNS_ON_A_PHONE = 5
_MEANINGS = {
    "fgsm": "accuracy survives small changes to the inputs",
    "mi": "answers do not show who was in the training data",
    "ece": "stated risks match observed rates",
    "ba": "it takes a large change to flip a prediction",
}
_READING = (
    "The checks decide. The score measures resistance: a model of one column, or one that misses most events, can "
    "score higher than a useful one. AUROC is the chance that a patient with the event is given a higher risk than one "
    "without: 0.5 is a coin's toss. SD is a column's standard deviation in the training rows. Figures in brackets are "
    "95% intervals."
)
_NEVER_TESTED = (
    "Nothing else was tested. Unless a check above says so, that includes poisoning of the training data, theft of the "
    "model, drift after the test period, the software around the model, and clinical benefit."
)


def audits_page(reports: Sequence[Audited]) -> Page:
    """A terminal gets the first page of one audit, or several side by side. HTML has each of them whole."""
    whole: list[Block] = []
    if len(reports) > 1:
        rows: list[list[Cell]] = [
            [
                Link(words.name(report), anchor(number)),
                *answer_cells(report).values(),
                report.verdict,
                words.score(report),
            ]
            for number, report in enumerate(reports, 1)
        ]
        heading = Heading(f"Audit of {len(reports)} models", level=1)
        whole += [heading, Grid(["Model", *answer_cells(reports[0]), "Verdict", "Score"], rows)]
    title = f"Audit of {', '.join(map(words.name, reports))}"
    return Page(title, [TerminalOnly(*_in_brief(reports)), PageOnly(*whole, *articles(reports))])


def anchor(number: int) -> str:
    return f"audit{number}"


def articles(reports: Sequence[Audited]) -> Iterator[Group]:
    for number, report in enumerate(reports, 1):
        place = anchor(number)
        blocks = [Group("summary", list(_first_page(report, place))), *_score(report)]
        for entry in sorted(report.sections, key=lambda entry: (*QUESTIONS, entry.question).index(entry.question)):
            blocks += _section(entry, place)
        yield Group("audit", [*blocks, *_limits(report), *_provenance(report)], place)


def conditions(report: Audited) -> Items:
    items = [
        Item(words.tag(each), each.id, each.message, where="" if each.answer == BOTH else each.answer)
        for each in report.conditions
    ]
    return Items(items, "conditions")


def answer_cells(report: Audited) -> dict[str, Cell]:
    """For a grid of several audits, by the answers' titles."""
    return {name.capitalize(): Tag(state) for name, state in report.answers.items()}


def _banner(report: Audited) -> Banner:
    """The verdict, its two answers and the next step; then the effect on patients, and every condition."""
    blocks: list[Block] = []
    if report.terms:
        lines = [
            Answer(name.capitalize(), question, report.answers[name], words.why(report, name))
            for name, question in words.QUESTION_OF_ANSWER.items()
        ]
        blocks += [*lines, Paragraph(f"Next: {words.next_step(report)}", "strong")]
    blocks += [Paragraph(effect, "effect") for effect in words.effects(report)]
    if report.conditions:
        blocks += [Paragraph(""), Paragraph("Between this model and PRODUCTION:", "strong"), conditions(report)]
    return Banner(words.name(report), report.verdict, tone(report.verdict), blocks, words.reason(report))


def _checks(report: Audited, place: str = "") -> Iterator[Block]:
    """A line for each check. A remark gets one only if it warns, and checks skipped for one reason share one."""
    listed = [entry for entry in report.sections if not entry.advisory or entry.section.findings]
    questions: dict[str, dict[str, Line]] = {question: {} for question in QUESTIONS}
    for entry in sorted(listed, key=lambda entry: entry.status == "not assessed"):
        lines, summary = questions.setdefault(entry.question, {}), entry.section.summary
        key = summary if entry.status == "not assessed" else entry.name
        line = lines.get(key, Line(entry.status, [], summary))
        ids = [finding.id for finding in entry.section.findings]
        lines[key] = evolve(
            line, titles=[*line.titles, Link(entry.title, f"{place}-{entry.name}")], ids=[*line.ids, *ids]
        )
    for question, lines in questions.items():
        if lines:
            yield from (Heading(question), Checks(list(lines.values())))


def _first_page(report: Audited, place: str) -> Iterator[Block]:
    yield Heading(f"Audit of {words.name(report)}", level=1)
    when = f"Audited on {report.date}. " if report.date else ""
    yield Paragraph(when + words.data_line(report), "small")
    yield _banner(report)
    yield from _checks(report, place)
    if report.terms:
        yield from (Heading("What this audit cannot see"), Paragraph(words.BLIND_SPOTS))
    yield from (Heading("Score and settings"), Paragraph(" ".join(words.score_and_terms(report))))
    yield Paragraph(f"{CAVEAT} This report is no claim of compliance with any law or standard.", "small")


def _score(report: Audited) -> Iterator[Block]:
    if report.sps is not None or report.sps_range or report.unmeasured:
        interval = report.intervals.get
        rows: list[list[Cell]] = [
            [Term("Security Posture Score"), "", Term(words.score(report)), span(interval("sps"), ".1f")]
        ]
        for name, title in TITLES.items():
            weight, value = figure(report.settings["weights"][name], ".0%"), figure(report.components[name])
            rows.append([Term(title, _MEANINGS[name]), weight, value, span(interval(name), ".2f")])
        yield Heading("The score")
        yield Grid(
            ["Higher is safer", "Weight", f"{report.profile.capitalize()} profile", "95% interval"], rows, "figures"
        )
    yield Paragraph(_READING, "small")


def _section(entry: Entry, place: str) -> Iterator[Block]:
    section = entry.section
    status = entry.status if section.findings or not entry.advisory else ""
    yield Heading(entry.title, status=status, anchor=f"{place}-{entry.name}")
    yield Paragraph(section.summary)
    items = [Item(each.severity, each.id, each.message, accepted=each.accepted) for each in section.findings]
    if not items and section.unsettled and section.unsettled != section.summary:
        items.append(Item("unsettled", "", section.unsettled))
    yield Items(items, "findings")
    yield Grid((), [[each.title, str(each)] for each in section.figures], "figures values")
    yield Plots(section.plots)
    yield from section.pictures
    for table in section.tables:
        if table.rows:
            is_wide = len(table.rows[0]) > _MOST_COLUMNS_ON_A_PHONE
            yield Paragraph(table.caption, "caption")
            yield Grid.of(table.rows, "figures stacked" if is_wide else "figures")
    yield from (Paragraph(note, "small") for note in section.notes if note != section.summary)
    if entry.standards:
        lists = "NIST AI 100-2, MITRE ATLAS and the OWASP Machine Learning Top 10"
        yield Paragraph(f"In {lists}: {', '.join(entry.standards)}.", "small")


def _limits(report: Audited) -> Iterator[Block]:
    why = report.terms.get("not_run", {})
    skipped = [f"{each.title} was not assessed: {why[each.name]}." for each in report.sections if each.name in why]
    yield Heading("Limits, and what was not tested")
    yield Items([*words.own_notes(report), *skipped, _NEVER_TESTED])


def _provenance(report: Audited) -> Iterator[Block]:
    versions = ", ".join(f"{name} {version}" for name, version in report.versions.items())
    hashes = [[f"SHA-256 of {name.replace('_', ' ')}", digest] for name, digest in report.hashes.items()]
    yield Heading("Provenance")
    yield Grid((), [["Versions", versions], ["Seed", str(report.settings["seed"])], *hashes], "facts provenance")


def _in_brief(reports: Sequence[Audited]) -> Iterator[Block]:
    for report in reports:
        yield _banner(report)
        yield from map(Paragraph, [*words.score_and_terms(report), ""])
    if len(reports) == 1 and reports[0].terms:
        yield from _checks(reports[0])
        yield from map(Paragraph, [*_parts(reports[0]), ""])
    elif reports:
        yield _side_by_side(reports)
    yield from map(Paragraph, _notes(reports))


def _remarks(report: Audited) -> dict[str, str]:
    advisory = (entry for entry in report.sections if entry.advisory)
    return {each.title: str(each) for entry in advisory for each in entry.section.figures}


def _parts(report: Audited) -> Iterator[str]:
    if report.sps is not None or report.sps_range:
        parts = ", ".join(f"{title} {figure(report.components[name], '.2f')}" for name, title in TITLES.items())
        yield f"Score's parts: {parts}"
    if remarks := _remarks(report):
        yield "Remarks: " + "; ".join(f"{title} {text}" for title, text in remarks.items())


def _side_by_side(reports: Sequence[Audited]) -> Grid:
    rows: list[list[Cell]] = []
    for part in filter(any, zip(*map(_column, reports), strict=True)):
        titles = dict.fromkeys(title for cells in part for title in cells)
        rows += [[title, *(cells.get(title, "") for cells in part)] for title in titles]
        rows.append([])
    return Grid([f"{reports[0].profile} profile", *map(words.name, reports)], rows, "figures")


def _column(report: Audited) -> list[dict[str, Cell]]:
    """One model's cells, in parts, by the row's title."""
    score = answer_cells(report) if report.terms else {}
    score |= {"Verdict": Tag(report.verdict), "Security Posture Score": Term(words.score(report))}
    score |= {title: figure(report.components[name], ".4f") for name, title in TITLES.items()}
    return [
        score,
        {each.title: Tag(each.status) for each in report.sections if not each.advisory},
        {**_remarks(report)},
    ]


def _notes(reports: Sequence[Audited]) -> Iterator[str]:
    yield from map(words.data_line, reports[:1])
    for note in dict.fromkeys(note for report in reports for note in words.own_notes(report)):
        whose = [words.name(report) for report in reports if note in report.notes]
        yield note if len(whose) == len(reports) else f"{', '.join(whose)}: {note}"
    if any(report.answers[CLINICAL] == PASSED for report in reports):
        yield words.BLIND_SPOTS
    yield f"{CAVEAT} --html writes the whole report."
