"""The result of an audit."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

import pandas as pd
from attrs import asdict, field, frozen

from superred import InputError
from superred_claims.sps._sections import words
from superred_claims.sps._sections.audited import Audited
from superred_claims.sps._sections.layout import audits_page
from superred_claims.sps._sections.verdict import ANSWERS, CONDITIONAL, PASSED, PRODUCTION, VERDICTS
from superred_claims.sps._stats.score import CAVEAT

FORMAT = 1


@frozen(kw_only=True)
class Report(Audited):
    """The result of an audit. In a notebook it shows its page.

    Attributes:
        sps: The score, from 0 to 100; higher is safer. `None` if a component is missing, and for a log or a network.
        components: The score's four parts, each from 0 to 1.
        verdict: "PRODUCTION", "CONDITIONAL", "NOT RECOMMENDED", or "INCONCLUSIVE" if anything is `unmeasured`.
        answers: "clinical" and "security", each "passed", "open", "failed" or "not assessed".
        profile: The profile's name.
        unmeasured: By each component or check that could not be completed, the reason.
        sps_range: Where a component does not apply: the score with it at 0 and at 1.
        findings: What the checks found.
        conditions: All that keeps an answer from passing, each with its `answer`.
        terms: What the verdict rests on, such as the threshold and any loosened limit.
        intervals: 95% intervals for the score and its parts.
        sections: Each check's part of the report.
        figures: Raw figures, such as `test_auroc`.
        settings: The profile's fields.
        subject: The model's name, and counts of rows and events.
        notes: Caps and remarks.
        date: The day of the audit.
        versions: Those of the libraries.
        hashes: SHA-256 of the inputs and of the test predictions.
    """

    def passes(self, minimum: float) -> bool:
        """Whether the score, or the lower end of its range, clears `minimum`, with no finding that blocks.

        Accepted findings do not count, nor does `narrow_threat`, which most sound models have.
        """
        return not self._shortfalls(minimum)

    def meets(self, verdict: str) -> bool:
        """Whether a whole audit reaches `verdict`, "CONDITIONAL" or "PRODUCTION"; or passes an answer so named."""
        if verdict in ANSWERS:
            return self.answers[verdict] == PASSED and not self.unmeasured
        if verdict not in (CONDITIONAL, PRODUCTION):
            raise InputError(f"require {CONDITIONAL}, {PRODUCTION}, {' or '.join(ANSWERS)}; got {verdict!r}")
        return VERDICTS.index(self.verdict) >= VERDICTS.index(verdict)

    def unmet(self, require: str | None = None) -> list[str]:
        """Lines on why it does not meet `require`, by default "CONDITIONAL", with its conditions; none if it does."""
        require = require or CONDITIONAL
        if self.meets(require):
            return []
        return [f"{words.name(self)} {short_of(self, require)}", *condition_lines(self)]

    def _shortfalls(self, minimum: float) -> list[str]:
        """Why the gate is missed, as clauses."""
        least = self.sps_range[0] if self.sps_range else self.sps
        standing = (each.id for each in self.findings if each.blocks and not each.accepted)
        blocking = [name for name in dict.fromkeys(standing) if name != "narrow_threat"]
        reasons = []
        if least is None:
            reasons.append("has no score")
        elif not least >= minimum:  # a minimum of NaN is missed too
            reasons.append(f"scores under {minimum:g}")
        if blocking:
            reasons.append(f"has a finding that blocks ({', '.join(blocking)})")
        return reasons

    def to_dict(self) -> dict[str, Any]:
        """The report as plain JSON values. It holds no patient's row."""
        return {
            "answers": dict(self.answers),
            "sps": self.sps,
            "components": dict(self.components),
            "verdict": self.verdict,
            "profile": self.profile,
            "conditions": [asdict(condition) for condition in self.conditions],
            **self._more(),
            "unmeasured": dict(self.unmeasured),
            "figures": dict(self.figures),
            "settings": dict(self.settings),
            "subject": dict(self.subject),
            "notes": list(self.notes),
            "caveat": CAVEAT,
            "date": self.date,
            "versions": dict(self.versions),
            "hashes": dict(self.hashes),
            "format": FORMAT,
        }

    def _more(self) -> dict[str, Any]:
        return {}

    def to_frame(self) -> pd.DataFrame:
        """A row for each finding and each other condition, so that an audit in doubt never gives an empty table."""
        found = {each.id for each in self.findings}
        answer = {each.id: entry.answer for entry in self.sections for each in entry.section.findings}
        rows = [asdict(each) | {"answer": answer.get(each.id)} for each in self.findings]
        rows += [asdict(each) | {"blocks": True} for each in self.conditions if each.id not in found]
        return pd.DataFrame(rows, columns=["id", "severity", "blocks", "rules_out", "accepted", "message", "answer"])

    def _repr_html_(self) -> str:
        return audits_page([self]).framed()


@frozen(kw_only=True)
class StrictReport(Report):
    """A `Report` with 95% `intervals`, the `findings` behind its verdict, and the `published` report beside it."""

    published: Report = field(repr=False)
    evasion: Mapping[str, Any] = field(repr=False)
    privacy: Mapping[str, Any] = field(repr=False)
    calibration: Mapping[str, Any] = field(repr=False)
    threat: Sequence[Mapping[str, Any]] = field(repr=False)
    details: Mapping[str, Any] = field(factory=dict, repr=False)
    """The other keys that the checks' sections add to the JSON."""
    draws: Mapping[str, Any] = field(factory=dict, repr=False)
    """Bootstrap draws of the main figures, by which `compare` pairs two audits. They are no patient's data."""

    def _more(self) -> dict[str, Any]:
        return {
            "sps_range": self.sps_range,
            "terms": dict(self.terms),
            "findings": [finding.to_dict() for finding in self.findings],
            "checks": {entry.name: entry.to_dict() for entry in self.sections},
            **{name: getattr(self, name) for name in ("intervals", "evasion", "privacy", "calibration", "threat")},
            "details": dict(self.details),
            "draws": dict(self.draws),
            "published": self.published.to_dict(),
        }


def short_of(report: Report, require: str) -> str:
    """A clause on a verdict or an answer that the report does not meet."""
    if require in ANSWERS and report.answers[require] != PASSED:
        return f"has not passed the {require} answer, which is {report.answers[require]}"
    return f"is {report.verdict}, and {require} is required"


def condition_lines(report: Report) -> list[str]:
    return [f"- {words.tag(each)} {each.id}: {each.message}" for each in report.conditions]


def to_html(*reports: Report) -> str:
    """Make one self-contained, printable page. It holds no patient's row.

    Args:
        *reports: One audit, or several to set side by side.

    Returns:
        The page's HTML.
    """
    return audits_page(reports).html()
