"""Reviews as a page: the record of a decision, which prints alone, and each audit behind a link."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping, Sequence
from datetime import date
from operator import attrgetter

from attrs import evolve

from superred.command import span
from superred_claims.sps._jobs.review.acceptances import Ruling
from superred_claims.sps._jobs.review.review import Review, by_tables, figures_of, grounds, identity, on_tables
from superred_claims.sps._pages.blocks import (
    Block,
    Cell,
    Grid,
    Group,
    Heading,
    Item,
    Items,
    Link,
    PageOnly,
    Paragraph,
    Tag,
    Term,
    TerminalOnly,
)
from superred_claims.sps._pages.page import Page
from superred_claims.sps._request.spelling import as_keys
from superred_claims.sps._sections import layout, words
from superred_claims.sps._sections.report import Report
from superred_claims.sps._sections.section import SECURITY, Figure
from superred_claims.sps._sections.verdict import NOT_ASSESSED, Condition

_SPECS = {"AUROC": ".3f", "net benefit": ".3f", "score": ".1f"}
_TO_SIGN = ("Model chosen, or none", "Name and role", "Signature", "Date")
_NOT_RANKED = "A model whose security was not assessed is no safer than one whose faults were found."
_RULES_OUT = "rules out"
_OF_ANSWERS = (
    "Clinical: does it help these patients? Security: does it withstand misuse? An open answer has conditions, and is "
    'no pass. It fails only on a condition marked "rules out". A model is given its worst answers on any table.'
)
_OF_FIGURES = (
    "Small figures are 95% intervals. Alerts are a share of all who were tested. AUROC is the chance that a patient "
    "with the event is given a higher risk than one without: 0.5 is a coin's toss."
)
_OF_EQUAL_ALERTS = (
    "A model that alerts more often catches more. So each row takes one model's alerts, and gives every other model as "
    "many, for its highest risks; patients with tied scores share the last ones. Brackets hold the paired 95% interval "
    'of the gain, in percentage points. "More" and "fewer" mark one that leaves out 0.'
)
_OF_DIFFERENCES = (
    "Brackets hold paired 95% intervals, and bold marks one that leaves out 0; one in twenty does so by chance. Net "
    "benefit is compared only at the same threshold. The score measures resistance, and not clinical worth."
)
_OF_AUDITS = "Each opens on a click, and is printed only while it is open."


def reviews_page(reviews: Sequence[Review]) -> Page:
    reports = [each for review in reviews for each in review.audits]
    anchors = {id(report): layout.anchor(number) for number, report in enumerate(reports, 1)}
    blocks: list[Block] = []
    if len(reviews) > 1:
        blocks.append(PageOnly(_inventory(reviews)))
    blocks += [Group("decision", list(_decision(review, anchors))) for review in reviews]
    audits = [
        Group("whole", [article], folded=f"{words.name(report)}: {report.verdict}")
        for report, article in zip(reports, layout.articles(reports), strict=True)
    ]
    blocks.append(PageOnly(Group("unprinted", [Heading("The whole audits", level=1), Paragraph(_OF_AUDITS)]), *audits))
    return Page(f"Review of {', '.join(review.file.path.name for review in reviews)}", blocks)


def _verdict_row(review: Review, model: str) -> dict[str, Cell]:
    answers = {name.capitalize(): Tag(state) for name, state in review.answers(model).items()}
    return {"Model": model, **answers, "Verdict (its worst)": Tag(review.verdict(model))}


def _inventory(reviews: Sequence[Review]) -> Group:
    rows: list[dict[str, Cell]] = [
        {
            **_verdict_row(review, model),
            "Purpose": review.file.use.get("purpose", "not stated"),
            "Owner": review.file.use.get("owner", "not stated"),
            "First acceptance to end": min(
                (str(each.until) for each in review.file.acceptances if each.until), default="none"
            ),
        }
        for review in reviews
        for model in review.reports
    ]
    heading = Heading(f"Inventory of {len(reviews)} reviews", level=1)
    return Group("decision inventory", [heading, Grid.of(rows, "stacked")])


def _decision(review: Review, anchors: Mapping[int, str]) -> Iterator[Block]:
    """`anchors` are by the `id` of each report."""
    name = review.file.path.name
    yield TerminalOnly(Paragraph(f"{name}: {review.file.use.get('purpose', 'no purpose is stated')}"))
    yield PageOnly(Heading(f"Review of {name}", level=1), _use(review), Heading("Verdicts"))
    yield Grid.of([_verdict_row(review, model) for model in review.reports], "stacked")
    yield PageOnly(Paragraph(_OF_ANSWERS, "small"))
    if len({review.answers(model)[SECURITY] == NOT_ASSESSED for model in review.reports}) > 1:
        yield Paragraph(_NOT_RANKED, "small")
    audits = [_audit_row(Link(words.name(report), anchors[id(report)]), report) for report in review.audits]
    yield from (PageOnly(Heading("Each model on each table")), Grid.of(audits, "stacked audits"))
    yield PageOnly(Paragraph(_OF_FIGURES, "small"))
    yield from _comparison(review)
    yield PageOnly(Heading("What the verdicts rest on"), _grounds(review))
    for model, by_table in review.reports.items():
        whole, brief = _conditions(by_table, attrgetter("message")), _conditions(by_table, words.brief)
        yield TerminalOnly(Paragraph(""), Items([evolve(each, where=f"{model} on {each.where}") for each in whole]))
        yield PageOnly(Heading(f"Conditions on {model}"), Items(brief or ["None."], "plain"))
    yield from (TerminalOnly(Paragraph("")), PageOnly(Heading("Accepted risks")))
    yield (
        Grid.of(list(map(_accepted, review.rulings)), "stacked risks")
        if review.rulings
        else PageOnly(Paragraph("None."))
    )
    signatures = Group("signatures", [Paragraph(each, "small") for each in _TO_SIGN])
    yield PageOnly(Paragraph(words.BLIND_SPOTS, "small"), Heading(f"Decision on {name}"), signatures)


def _use(review: Review) -> Grid:
    use = review.file.use
    rows = [[key.capitalize(), use.get(key, "not stated")] for key in ("purpose", "population", "owner")]
    rate = "not stated, so a case-control sample would not show"
    if "event_rate" in use:
        rate = span(use["event_rate"], ".1%")
    return Grid((), [*rows, ["Event rate in care", rate], ["Audited on", date.today().isoformat()]], "facts")


def _audit_row(name: Link, report: Report) -> dict[str, Cell]:
    about = report.subject
    return {
        "Audit": name,
        **layout.answer_cells(report),
        "Events": f"{about['test_events']:,} of {about['test_rows']:,}" if "test_rows" in about else "–",
        "Threshold": words.threshold(report).partition(",")[0] if report.terms else "–",
        **{each.title: _with_interval(each) for each in figures_of(report).values()},
    }


def _with_interval(figure: Figure) -> Cell:
    if figure.interval is None:
        return str(figure)
    return Term(format(figure.value, figure.spec), span(figure.interval, figure.spec).replace("% to", " to"))


def _grounds(review: Review) -> Grid:
    """What holds for every model is said once."""
    said = {
        model: on_tables({table: grounds(report) for table, report in by_table.items()})
        for model, by_table in review.reports.items()
    }
    shared = [text for text, models in by_tables(said).items() if len(models) == len(said) > 1]
    rows = [
        [model, " ".join([identity(review.reports[model]), *(text for text in texts if text not in shared)])]
        for model, texts in said.items()
    ]
    return Grid((), [*rows, ["Every model", " ".join(shared)]] if shared else rows, "facts")


def _conditions(by_table: Mapping[str, Report], text: Callable[[Condition], str]) -> list[Item]:
    """One model's, the gravest first. Tables share a line only if it says the same of each."""
    said = {
        table: [(_tag(each), each.id, as_keys(text(each))) for each in report.conditions]
        for table, report in by_table.items()
    }
    items = [Item(*each, where=", ".join(tables)) for each, tables in by_tables(said).items()]
    return sorted(
        items, key=lambda each: (each.tag != _RULES_OUT, each.tag != "severe", each.tag == "accepted", each.id)
    )


def _tag(condition: Condition) -> str:
    return _RULES_OUT if condition.fails else words.tag(condition)


def _accepted(ruling: Ruling) -> dict[str, str]:
    asked, covers = ruling.acceptance, str(ruling)
    if asked.expired:
        covers = f"nothing: it has expired, and would cover {ruling}"
    elif ruling.refusal:
        covers = f"nothing: it was not applied, since it would cover {ruling}"
    return {
        "Finding": asked.finding,
        "Covers": covers,
        "Reason": asked.reason,
        "Owner": asked.owner or "not stated",
        "Until": str(asked.until or "not stated"),
    }


def _comparison(review: Review) -> Iterator[Block]:
    if review.equal_alerts:
        yield from (Heading("Events caught at an equal number of alerts"), _equal_alerts(review))
        yield Paragraph(_OF_EQUAL_ALERTS, "small")
    if differences := _differences(review):
        yield from (Heading("Differences on the same rows"), Grid.of(differences, "stacked"))
        yield Paragraph(_OF_DIFFERENCES, "small")


def _equal_alerts(review: Review) -> Grid:
    rows: dict[str, dict[str, str]] = {}
    for each in review.equal_alerts:
        first, second = each["first"], each["second"]
        title = f"{first} on {each['table']} ({each['alert_rate']:.0%})"
        row = rows.setdefault(title, dict.fromkeys(review.reports, "not compared"))
        sure = {None: "", first: ", fewer", second: ", more"}[each["better"]]
        gain = span([round(100 * end) for end in each["interval"]], "+")
        row[first] = f"{each['first_caught']:.0%}, its own"
        row[second] = f"{each['second_caught']:.0%}{sure} ({gain})"
    cells = [[title, *row.values()] for title, row in rows.items()]
    return Grid(["With the alerts of", *review.reports], cells, "stacked")


def _differences(review: Review) -> list[dict[str, Cell]]:
    found = list(review.differences())
    blank = {name: "–" for name in _SPECS if any(each["figure"] == name for each in found)}
    rows: dict[str, dict[str, Cell]] = {}
    for each in found:
        pair, spec = f"{each['second']} less {each['first']}, on {each['table']}", f"+{_SPECS[each['figure']]}"
        text = f"{each['difference']:{spec}} ({span(each['interval'], spec)})"
        rows.setdefault(pair, {"Models": pair, **blank})[each["figure"]] = Term(text) if each["better"] else text
    return list(rows.values())
