"""What `harden` returns, and its page."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import pandas as pd
from attrs import evolve, field, frozen

from superred.command import figure
from superred_claims.sps._pages.blocks import (
    Banner,
    Block,
    Grid,
    Group,
    Heading,
    PageOnly,
    Paragraph,
    Plots,
    TerminalOnly,
)
from superred_claims.sps._pages.page import Page
from superred_claims.sps._pages.plots import Plot, Series
from superred_claims.sps._sections import layout, words
from superred_claims.sps._sections.report import Report
from superred_claims.sps._sections.verdict import PRODUCTION
from superred_claims.sps._stats.score import CAVEAT, TITLES

FORMAT = 1
VALIDATE = "A retrained or recalibrated model is a new model, and needs its own clinical validation."
_RANKING = (
    "Each score is the mean of cheap audits on up to three folds. Candidates are ranked on the same folds, less 30 "
    "points for each clinical finding that blocks, 10 for each other or an unsettled check of security, and up to 10 "
    "for lost usefulness. So the highest score need not win."
)
_READING = (
    "The choice was made on the training rows alone. Cheap audits tend to score higher than whole ones. Net benefit is "
    "true alerts less weighted false alarms, per patient. A candidate that lost too much was not audited."
)


@frozen(kw_only=True)
class Hardening:
    """What `harden` returns. In a notebook it shows its reason, and both audits side by side.

    Attributes:
        model: The better model, fitted; or `None` if none was shown to be better.
        reason: Why, in a sentence.
        choice: The best candidate on the training rows, in words.
        before: The original's audit.
        after: That candidate's audit, on the same test rows.
        candidates: Each one that was tried, with its figures.
        change: The differences between the audits, with a paired 95% interval for the score's, and the answers that
            were `improved`.
        notes: What a clinician should confirm.
        code: Python source that rebuilds the model.
        input_ranges: By column, the values that it was trained on.
    """

    model: Any = field(repr=False)
    reason: str
    choice: str | None
    before: Report = field(repr=False)
    after: Report | None = field(default=None, repr=False)
    candidates: Sequence[Mapping[str, Any]] = field(repr=False)
    change: Mapping[str, Any] = field(factory=dict, repr=False)
    notes: Sequence[str] = ()
    code: str | None = field(default=None, repr=False)
    input_ranges: Mapping[str, Mapping[str, Any]] = field(repr=False)

    @property
    def improved(self) -> bool:
        return self.model is not None

    def to_dict(self) -> dict[str, Any]:
        """As plain JSON values, without the model. It holds no patient's row."""
        return {
            "improved": self.improved,
            "reason": self.reason,
            "choice": self.choice,
            "change": dict(self.change),
            "notes": list(self.notes),
            "code": self.code,
            "input_ranges": dict(self.input_ranges),
            "candidates": list(self.candidates),
            "before": self.before.to_dict(),
            "after": None if self.after is None else self.after.to_dict(),
            "format": FORMAT,
        }

    def to_frame(self) -> pd.DataFrame:
        """`Report.to_frame` of both audits, with a column `audit` that is "before" or "after"."""
        frames = {"before": self.before.to_frame()} | ({"after": self.after.to_frame()} if self.after else {})
        return pd.concat(frames, names=["audit"]).reset_index("audit").reset_index(drop=True)

    def _repr_html_(self) -> str:
        return hardening_page(self).framed()


def hardening_page(hardening: Hardening) -> Page:
    before = hardening.before
    title = f"Hardening of {words.name(before)}"
    candidates = [_candidate(number, each) for number, each in enumerate(hardening.candidates, 1)]
    blocks: list[Block] = [
        PageOnly(Heading(title, level=1), Paragraph(f"Audited on {before.date}. {words.data_line(before)}", "small")),
        _banner(hardening),
        Paragraph(""),
        *_before_and_after(hardening),
        Heading("The candidates"),
        Paragraph(_RANKING),
        PageOnly(Paragraph(_READING), Plots([_plot(hardening)])),
        Grid.of(candidates, "figures dense candidates"),
    ]
    if hardening.code:
        blocks.append(PageOnly(Heading("To rebuild it"), Paragraph(hardening.code, "code")))
    return Page(title, blocks)


def _banner(hardening: Hardening) -> Banner:
    headline = "A better model was found" if hardening.improved else "No better model was found"
    is_ready = hardening.improved and hardening.after is not None and hardening.after.verdict == PRODUCTION
    notes = [Paragraph(note, "strong" if note == VALIDATE else "") for note in hardening.notes]
    blocks: list[Block] = [Paragraph(hardening.reason), *notes, PageOnly(Paragraph(CAVEAT, "small"))]
    return Banner(words.name(hardening.before), headline, "good" if is_ready else "fair", blocks)


def _before_and_after(hardening: Hardening) -> Iterator[Block]:
    sides = {"Before": hardening.before}
    if hardening.after is not None:
        sides["After" if hardening.improved else "Best candidate"] = hardening.after
    head, columns = ["On the test rows", *sides], [_column(report) for report in sides.values()]
    rows = [[title, *(cells.get(title, "") for cells in columns)] for title in columns[0]]
    ids = [", ".join(each.id for each in report.conditions) or "none" for report in sides.values()]
    yield Heading("Before and after")
    yield TerminalOnly(Grid(head, [*rows, ["Conditions", *ids]]))
    yield PageOnly(Grid(head, rows, "figures dense"), Group("columns", [_side(*each) for each in sides.items()]))


def _side(side: str, report: Report) -> Group:
    verdict = Paragraph(f"{side}: {report.verdict}", "strong")
    return Group("side", [verdict, Paragraph(" ".join(words.score_and_terms(report))), layout.conditions(report)])


def _column(report: Report) -> dict[str, str]:
    figures = (each for entry in report.sections for each in entry.section.figures)
    return {
        **{name.capitalize(): state for name, state in report.answers.items()},
        "Verdict": report.verdict,
        "Security Posture Score": words.score(report),
        **{title: figure(report.components[name], ".2f") for name, title in TITLES.items()},
        "Threshold": words.threshold(report),
        **{each.title: str(evolve(each, interval=None)) for each in figures if each.headline},
    }


def _candidate(number: int, candidate: Mapping[str, Any]) -> dict[str, str]:
    return {
        "On the training rows, the model": f"{number}. {candidate['name']}",
        "Score": figure(candidate["score"], ".1f"),
        "AUROC": figure(candidate["auroc"]),
        "Net benefit gained": figure(candidate["net_benefit_change"], "+.3f"),
        "Outcome": candidate["outcome"],
    }


def _plot(hardening: Hardening) -> Plot:
    groups: dict[str, list[tuple[float, float]]] = {"Others": [], "As it is": [], "Chosen": []}
    for each in hardening.candidates:
        group = "Others" if each["remedies"] else "As it is"
        if each["score"] is not None:
            groups["Chosen" if each["outcome"] == "chosen" else group].append((each["auroc"], each["score"]))
    caption = "Security against usefulness, by cross-validation on the training rows. Up and to the right is better."
    return Plot(
        caption, [Series(points, "dots", label) for label, points in groups.items()], "AUROC", "Score, by a cheap audit"
    )
