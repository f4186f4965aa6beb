"""Reviews, for the terminal and as a page whose first sheet is the record of a decision."""

from __future__ import annotations

from collections.abc import Sequence
from datetime import date
from typing import Any

from rich.console import Console

from superred.command import printable, span, table
from superred_claims.sps._jobs.review.review import Review
from superred_claims.sps._pages import words
from superred_claims.sps._pages.page import audits_page

_SPECS = {"AUROC": ".3f", "net benefit": ".3f", "score": ".1f"}


def conditions(review: Review) -> list[dict[str, Any]]:
    """A row for each model and kind of condition, with the tables on which it stands and its gravest message."""
    rows: dict[tuple[str, str], dict[str, Any]] = {}
    for model, by_table in review.reports.items():
        found = [(name, each) for name, report in by_table.items() for each in report.conditions]
        for name, each in sorted(found, key=lambda pair: (not pair[1].rules_out, pair[1].severity != "severe")):
            row = rows.setdefault((model, each.id), {"model": model, "condition": each, "tables": []})
            row["tables"] += [] if name in row["tables"] else [name]
    return list(rows.values())


def accepted(review: Review) -> list[dict[str, str]]:
    return [
        {
            "Finding": each.finding,
            "Reason": each.reason,
            "Owner": each.owner,
            "Until": f"{each.until}: expired, and no longer counts" if each.expired else str(each.until),
        }
        for each in review.file.acceptances
    ]


def differences(review: Review) -> list[dict[str, str]]:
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


def spread(review: Review) -> list[dict[str, str]]:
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


def show(reviews: Sequence[Review], console: Console) -> None:
    def say(line: str) -> None:
        console.print(printable(line), soft_wrap=not console.is_terminal)

    for review in reviews:
        say(f"{review.file.path.name}: {review.file.use.get('purpose', 'no purpose is stated')}")
        grid = [
            {
                "Model": model,
                "Verdict": review.verdict(model),
                **{f"On {name}": each.verdict for name, each in by_table.items()},
            }
            for model, by_table in review.reports.items()
        ]
        console.print(table(grid))
        for row in conditions(review):
            condition, where = row["condition"], f"{row['model']} on {', '.join(row['tables'])}"
            say(f"- {where}: {words.tag(condition)} {condition.id}: {condition.message}")
        for rows in filter(None, (accepted(review), differences(review), spread(review))):
            console.print(table(rows))


def review_page(reviews: Sequence[Review]) -> str:
    reports = [each for review in reviews for by_table in review.reports.values() for each in by_table.values()]
    anchors = {id(report): f"audit{number}" for number, report in enumerate(reports, 1)}
    parts = {"conditions": conditions, "accepted": accepted, "differences": differences, "spread": spread}
    today = date.today().isoformat()
    return audits_page(
        "review.html", reports, reviews=reviews, anchor_of=lambda each: anchors[id(each)], today=today, **parts
    )
