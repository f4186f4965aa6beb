"""Reviews as a page whose first sheet is the record of a decision."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from datetime import date

from attrs import evolve

from superred.command import span
from superred_claims.sps._jobs.review.review import Review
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
    TerminalOnly,
)
from superred_claims.sps._pages.page import Page
from superred_claims.sps._sections import layout, words
from superred_claims.sps._sections.section import SECURITY
from superred_claims.sps._sections.verdict import NOT_ASSESSED

_SPECS = {"AUROC": ".3f", "net benefit": ".3f", "score": ".1f"}
_TO_SIGN = ("Model chosen, or none", "Name and role", "Signature", "Date")
_NOT_RANKED = "A model whose security was not assessed is no better for that than one that showed its own."
_OF_DIFFERENCES = (
    "Net benefit is compared only at the same threshold. The score measures resistance, and not clinical worth. "
    "Of many such intervals, one in twenty leaves out 0 by chance."
)


def reviews_page(reviews: Sequence[Review]) -> Page:
    reports = [each for review in reviews for by_table in review.reports.values() for each in by_table.values()]
    anchors = {id(report): layout.anchor(number) for number, report in enumerate(reports, 1)}
    blocks: list[Block] = []
    if len(reviews) > 1:
        blocks.append(PageOnly(_inventory(reviews)))
    for review in reviews:
        blocks.append(Group("decision", list(_decision(review, anchors))))
        if comparison := list(_comparison(review)):
            heading = Heading(f"The models of {review.file.path.name}, side by side", level=1)
            blocks.append(Group("decision", [PageOnly(heading), *comparison]))
    blocks.append(PageOnly(*layout.articles(reports)))
    return Page(f"Review of {', '.join(review.file.path.name for review in reviews)}", blocks)


def _inventory(reviews: Sequence[Review]) -> Group:
    rows: list[dict[str, Cell]] = [
        {
            "Model": model,
            **{name.capitalize(): Tag(state) for name, state in review.answers(model).items()},
            "Verdict": Tag(review.verdict(model)),
            "Purpose": review.file.use.get("purpose", "not stated"),
            "Owner": review.file.use.get("owner", "not stated"),
            "First acceptance to end": min((str(each.until) for each in review.file.acceptances), default="none"),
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
    verdicts: list[dict[str, Cell]] = [
        {
            "Model": model,
            **{name.capitalize(): Tag(state) for name, state in review.answers(model).items()},
            "Verdict (its worst)": Tag(review.verdict(model)),
            **{f"On {table}": Link(each.verdict, anchors[id(each)]) for table, each in by_table.items()},
        }
        for model, by_table in review.reports.items()
    ]
    yield Grid.of(verdicts, "stacked")
    if len({review.answers(model)[SECURITY] == NOT_ASSESSED for model in review.reports}) > 1:
        yield Paragraph(_NOT_RANKED, "small")
    conditions = _conditions(review)
    brief = [evolve(each, text=words.first_sentence(each.text)) for each in conditions]
    yield TerminalOnly(Items(conditions), Paragraph(""))
    yield PageOnly(Heading("Conditions"), Items(brief or ["None."]), Heading("Accepted risks"))
    yield Grid.of(_accepted(review), "stacked") if review.file.acceptances else PageOnly(Paragraph("None."))
    signatures = Group("signatures", [Paragraph(each, "small") for each in _TO_SIGN])
    yield PageOnly(Paragraph(words.BLIND_SPOTS, "small"), Heading("Decision"), signatures)


def _use(review: Review) -> Grid:
    use = review.file.use
    rows = [[key.capitalize(), use.get(key, "not stated")] for key in ("purpose", "population", "owner")]
    rate = "not stated, so a case-control sample would not show"
    if "event_rate" in use:
        rate = span(use["event_rate"], ".1%")
    return Grid((), [*rows, ["Event rate in care", rate], ["Audited on", date.today().isoformat()]], "facts")


def _conditions(review: Review) -> list[Item]:
    """One for each model and kind of condition, with the tables on which it stands and its gravest message."""
    items = []
    for model, by_table in review.reports.items():
        found = [(name, each) for name, report in by_table.items() for each in report.conditions]
        found.sort(key=lambda pair: (not pair[1].rules_out, pair[1].severity != "severe"))
        for kind in dict.fromkeys(each.id for _, each in found):
            tables, (gravest, *_) = zip(*(pair for pair in found if pair[1].id == kind), strict=True)
            where = f"{model} on {', '.join(dict.fromkeys(tables))}"
            items.append(Item(words.tag(gravest), kind, gravest.message, where=where))
    return items


def _comparison(review: Review) -> Iterator[Block]:
    if differences := _differences(review):
        yield Grid.of(differences, "stacked")
        yield PageOnly(Paragraph(_OF_DIFFERENCES, "small"))
    if spread := _spread(review):
        yield Grid.of(spread, "stacked")


def _accepted(review: Review) -> list[dict[str, str]]:
    return [
        {
            "Finding": each.finding,
            "Reason": each.reason,
            "Owner": each.owner,
            "Until": f"{each.until}: expired, and no longer counts" if each.expired else str(each.until),
        }
        for each in review.file.acceptances
    ]


def _differences(review: Review) -> list[dict[str, str]]:
    return [
        {
            "On the same rows": f"{each['second']} less {each['first']}, on {each['table']}",
            "Figure": each["figure"],
            "Difference": f"{each['difference']:+{_SPECS[each['figure']]}}",
            "Paired 95% interval": span(each["interval"], _SPECS[each["figure"]]),
            "Surely higher": each["better"] or "neither",
        }
        for each in review.differences()
    ]


def _spread(review: Review) -> list[dict[str, str]]:
    return [
        {
            "Across the tables": each["model"],
            "Figure": each["figure"],
            **{
                end.capitalize(): f"{each[end]:{_SPECS[each['figure']]}} ({each[f'{end}_on']})"
                for end in ("lowest", "highest")
            },
        }
        for each in review.spread()
    ]
