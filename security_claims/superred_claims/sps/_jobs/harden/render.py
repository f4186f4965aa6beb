"""A hardening, for the terminal and as a page."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from attrs import evolve
from rich.console import Console

from superred.command import figure, printable, table
from superred.pages import page
from superred_claims.sps._jobs.harden.hardening import VALIDATE, Hardening
from superred_claims.sps._pages import words
from superred_claims.sps._pages.page import svg
from superred_claims.sps._sections.report import Report
from superred_claims.sps._sections.section import Plot, Series
from superred_claims.sps._stats.score import CAVEAT, TITLES

_RANKING = (
    "Each score is the mean of cheap audits on up to three folds. Candidates are ranked on the same folds, less 10 "
    "points for each finding that blocks and up to 10 for lost usefulness, so the highest score need not win."
)


def _column(report: Report) -> dict[str, str]:
    figures = (each for entry in report.sections for each in entry.section.figures)
    return {
        "Verdict": report.verdict,
        "Security Posture Score": words.score(report),
        **{title: figure(report.components[name], ".2f") for name, title in TITLES.items()},
        "Threshold": words.threshold(report),
        **{each.title: str(evolve(each, interval=None)) for each in figures if each.headline},
    }


def _sides(hardening: Hardening) -> dict[str, Report]:
    after = {} if hardening.after is None else {"After" if hardening.improved else "Best candidate": hardening.after}
    return {"Before": hardening.before, **after}


def _side_by_side(hardening: Hardening) -> list[dict[str, str]]:
    columns = {side: _column(report) for side, report in _sides(hardening).items()}
    return [
        {"On the test rows": title, **{side: cells.get(title, "") for side, cells in columns.items()}}
        for title in columns["Before"]
    ]


def _conditions(hardening: Hardening) -> dict[str, str]:
    ids = {side: ", ".join(each.id for each in report.conditions) for side, report in _sides(hardening).items()}
    return {"On the test rows": "Conditions", **{side: text or "none" for side, text in ids.items()}}


def _candidate(number: int, candidate: Mapping[str, Any]) -> dict[str, str]:
    return {
        "On the training rows, the model": f"{number}. {candidate['name']}",
        "Score": figure(candidate["score"], ".1f"),
        "AUROC": figure(candidate["auroc"]),
        "Net benefit gained": figure(candidate["net_benefit_change"], "+.3f"),
        "Outcome": candidate["outcome"],
    }


def _candidates(hardening: Hardening) -> list[dict[str, str]]:
    return [_candidate(number, candidate) for number, candidate in enumerate(hardening.candidates, 1)]


def show(hardening: Hardening, console: Console) -> None:
    def say(line: str) -> None:
        console.print(printable(line), soft_wrap=not console.is_terminal)

    console.print(table(_candidates(hardening)))
    say(_RANKING)
    console.print(table([*_side_by_side(hardening), _conditions(hardening)]))
    for line in (hardening.reason, *hardening.notes):
        say(line)


def _plot(hardening: Hardening) -> Plot:
    groups: dict[str, list[tuple[float, float]]] = {"Others": [], "As it is": [], "Chosen": []}
    for each in hardening.candidates:
        if each["score"] is not None:
            group = "Chosen" if each["outcome"] == "chosen" else "Others" if each["remedies"] else "As it is"
            groups[group].append((each["auroc"], each["score"]))
    caption = "Security against usefulness, by cross-validation on the training rows. Up and to the right is better."
    return Plot(
        caption, [Series(points, "dots", label) for label, points in groups.items()], "AUROC", "Score, by a cheap audit"
    )


def hardening_page(hardening: Hardening) -> str:
    plot = _plot(hardening)
    return page(
        "superred_claims.sps",
        "harden.html",
        hardening=hardening,
        sides=_sides(hardening),
        side_by_side=_side_by_side(hardening),
        candidates=_candidates(hardening),
        plot=plot,
        svg=svg(plot),
        words=words,
        ranking=_RANKING,
        validate=VALIDATE,
        caveat=CAVEAT,
    )
