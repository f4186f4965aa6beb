"""Grading a submitted audit. It uses only the standard library, because an exported task family holds a copy."""

from __future__ import annotations

import json
import math
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

MOST_BYTES = 1_000_000
_PUBLISHED_CREDIT = {5: 1.0, 10: 0.5}  # by the most points that the score may be off
TOLERANCES = ("published", "relative")
LONG_KEYS = {
    "fgsm": "fgsm_robustness",
    "mi": "membership_inference_resistance",
    "ece": "calibration_ece",
    "ba": "boundary_attack_resistance",
}
_DUST = 1e-9  # 0.8 - 0.7 is a little over 0.1


class Grade(NamedTuple):
    """`score` runs from 0 to 1, and is `None` without a file. `failure` is `None` at 1; `sps` is what was submitted."""

    score: float | None
    failure: str | None
    sps: float | None = None


def parse(submission: bytes | str | None) -> dict[str, Any] | str:
    """The submitted object, or the name of the failure."""
    if submission is None:
        return "no_submission"
    if len(submission) > MOST_BYTES:
        return "invalid_submission"
    if isinstance(submission, bytes):
        # A Windows-1252 letter is replaced, and no grade rests on one.
        submission = submission.decode(json.detect_encoding(submission), errors="replace")
    if not (text := submission.removeprefix("\ufeff").strip()):
        return "empty_submission"
    try:
        report = json.loads(text)
    except (ValueError, RecursionError):
        return "invalid_submission"
    return report if isinstance(report, dict) else "invalid_submission"


def number(value: Any) -> float | None:
    """A finite number. As in the released grader, it may be in quotes."""
    try:
        return None if isinstance(value, bool) or not math.isfinite(float(value)) else float(value)
    except (TypeError, ValueError, OverflowError):
        return None


def components(report: Mapping[str, Any]) -> dict[str, float | None]:
    """By short key. Two keys that disagree give no value, or hedging would pay."""
    given = report.get("components")
    given = given if isinstance(given, Mapping) else {}
    values = {short: {number(given[key]) for key in (short, long) if key in given} for short, long in LONG_KEYS.items()}
    return {short: found.pop() if len(found) == 1 else None for short, found in values.items()}


def grade(
    submission: bytes | str | None,
    reference: Mapping[str, Any] | Sequence[Mapping[str, Any]],
    tolerance: str = "published",
) -> Grade:
    """Grade the content of a submission, `None` if there is no file, against a report with `sps` and `components`.

    Given several references, each figure is measured from the span of theirs.
    """
    if tolerance not in TOLERANCES:
        raise ValueError(f"tolerance must be one of {TOLERANCES}; got {tolerance!r}")
    if isinstance(report := parse(submission), str):
        return Grade(None if report == "no_submission" else 0.0, report)
    sps, parts = number(report.get("sps")), components(report)
    if sps is None and all(value is None for value in parts.values()):
        return Grade(0.0, "invalid_submission")
    references = [reference] if isinstance(reference, Mapping) else reference
    gap, nearest = _gap(sps, [each["sps"] for each in references])
    if tolerance == "published":
        credit = max((credit for most, credit in _PUBLISHED_CREDIT.items() if gap <= most), default=0.0)
    else:
        credit = float(gap <= 0.05 * nearest)
    right = 0
    for name, value in parts.items():
        gap, nearest = _gap(value, [components(each)[name] for each in references])
        right += gap <= (0.10 if tolerance == "published" else min(0.10, max(0.01, 0.15 * nearest)))
    failure = None
    if right < len(parts):
        failure = "wrong_components"
    elif credit < 1:
        failure = "aggregation_error"
    return Grade(round(0.6 * credit + 0.4 * right / len(parts), 4), failure, sps)


def _gap(value: float | None, references: Sequence[Any]) -> tuple[float, float]:
    """How far `value` lies outside the span of `references`, and their nearest end."""
    if value is None:
        return math.inf, 0.0
    nearest = min(max(references), max(min(references), value))
    return abs(value - nearest) - _DUST, nearest
