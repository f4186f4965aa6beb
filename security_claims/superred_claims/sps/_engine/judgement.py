"""From the checks' entries to the score, the conditions, the two answers and the verdict."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np
from attrs import evolve

from superred_claims.sps._engine.stored import top_level_details
from superred_claims.sps._sections import verdict, words
from superred_claims.sps._sections.report import StrictReport
from superred_claims.sps._sections.section import BOTH, CLINICAL, SECURITY, Component, Entry
from superred_claims.sps._sections.verdict import INCONCLUSIVE, LOW_SCORE, Condition, Score
from superred_claims.sps._stats.estimates import interval
from superred_claims.sps._stats.score import COMPONENTS, weighted

_MOST_DRAWS, _DRAW_DIGITS = 500, 6
_OVERLAP_UNKNOWN = (
    "Without the training rows, nothing shows that the model was not made with these patients. If they had no part in "
    "making it, say so with --independent."
)
_LET_IT_MOVE = (
    "In a threat file (`superred threat`), let a value that can be wrong change; if none can be, gate the model with "
    "--require clinical."
)
_TO_MEASURE = {
    "fgsm": _LET_IT_MOVE,
    "mi": "Give the rows that it was trained on with --train, and test rows from the same source.",
    "ece": "Audit the risks that the points stand for, as an equation with a link does.",
    "ba": _LET_IT_MOVE,
}


def judged(report: StrictReport, entries: Sequence[Entry]) -> StrictReport:
    """`report` with these `entries` as its sections, and with all that follows from them under its terms."""
    terms, weights = report.terms, report.settings["weights"]
    no_score = _no_score(terms)
    unmeasured = _unmeasured(entries, has_score=terms["access"] is not None and not no_score)
    parts = {each.component: each.section.component for each in entries if each.component and each.section.component}
    score = None if unmeasured or no_score else verdict.score(parts, weights)

    conditions = [*_gaps(entries, unmeasured, no_score), *verdict.checks_conditions(entries)]
    if "train" in terms["lacking"] and not terms["independent"]:
        conditions.append(Condition("overlap_unknown", _OVERLAP_UNKNOWN, answer=CLINICAL))
    if score is not None:
        accepted = report.settings.get("accept", {}).get(LOW_SCORE)
        for each in verdict.score_conditions(score, parts, weights, _to_complete(entries)):
            conditions.append(evolve(each, accepted=accepted) if each.id == LOW_SCORE else each)
    if no_score:
        conditions.append(Condition("score_incomplete", no_score, answer=SECURITY))
    conditions.sort(key=lambda each: (each.id != verdict.UNMEASURED, not each.rules_out, each.answer == SECURITY))

    was_attacked = not terms["only"] and "model" not in terms["lacking"]
    answers = {
        CLINICAL: verdict.answer_of(CLINICAL, conditions),
        SECURITY: verdict.answer_of(SECURITY, conditions, is_assessed=was_attacked),
    }
    findings = [finding for entry in entries for finding in entry.section.findings]
    findings.sort(key=lambda finding: (not finding.rules_out, finding.severity != "severe", not finding.blocks))
    not_run = {entry.name: entry.gap or entry.section.not_assessed for entry in entries}
    found_terms = {
        "not_run": {name: reason for name, reason in not_run.items() if reason},
        "accepted": {each.id: each.accepted for each in findings if each.accepted}
        | {each.id: each.accepted for each in conditions if each.accepted},
    }
    return evolve(
        report,
        answers=answers,
        verdict=INCONCLUSIVE if unmeasured else verdict.verdict_from(answers),
        conditions=tuple(conditions),
        terms={**terms, **found_terms},
        findings=tuple(findings),
        sections=tuple(entries),
        unmeasured=unmeasured,
        notes=(*words.own_notes(report), *(note for entry in entries for note in entry.section.notes)),
        draws={**report.draws, "figures": _draws(entries, parts, weights)} if report.draws else {},
        **_score_fields(score, parts),
        **_detail_fields(entries),
    )


def _no_score(terms: Mapping[str, Any]) -> str | None:
    """Why this kind of audit has no score, and how to have that tested."""
    if "model" in terms["lacking"]:
        return (
            "Only its logged risks were given, so it could not be attacked. To test its security, audit the model "
            "itself; if you cannot get it, gate the log with --require clinical."
        )
    if terms["only"]:
        return "Only the clinical answer was asked for. To test its security, audit it without --only."
    if terms.get("text"):
        return (
            "Nothing is proved about a model of text, and backdoors and wrong entries in other columns are not tested, "
            "so it has no score. Gate it with --require clinical, and restrict who may query it."
        )
    if "table" in terms["lacking"]:
        return (
            "A network's privacy and backdoors are not tested, and nothing is proved about it, so it has no score. "
            "Gate it with --require clinical, and restrict who may query it."
        )
    return None


def _to_complete(entries: Sequence[Entry]) -> str:
    for entry in entries:
        if entry.component in _TO_MEASURE and not entry.section.component:
            why = entry.section.not_assessed or "the test rows are unlike the training rows"
            return f"That is because {why}. {_TO_MEASURE[entry.component]}"
    return ""


def _unmeasured(entries: Sequence[Entry], *, has_score: bool) -> dict[str, str]:
    """By each part of the score and each other check that could not be completed, the reason."""
    offered = {entry.component for entry in entries}
    unmeasured = {part: "no check measures it" for part in COMPONENTS if has_score and part not in offered}
    unmeasured |= {entry.component: entry.gap for entry in entries if entry.gap and entry.component}
    for entry in entries:
        # One cause is given once, though it may stop several checks.
        if entry.gap and not entry.advisory and entry.gap not in unmeasured.values():
            unmeasured[entry.name] = entry.gap
    return unmeasured


def _gaps(entries: Sequence[Entry], unmeasured: Mapping[str, str], no_score: str | None) -> Iterator[Condition]:
    """Each bears on the answers of the checks that it stopped. Any gap also leaves security without its score."""
    for name, reason in unmeasured.items():
        stopped = {entry.answer for entry in entries if entry.gap == reason and not entry.advisory}
        if not no_score:
            stopped.add(SECURITY)
        yield verdict.unmeasured_condition(name, reason, stopped.pop() if len(stopped) == 1 else BOTH)


def _score_fields(score: Score | None, parts: Mapping[str, Component]) -> dict[str, Any]:
    components: dict[str, float | None] = dict.fromkeys(COMPONENTS)
    intervals: dict[str, Sequence[float] | None] = dict.fromkeys(("sps", *COMPONENTS))
    for name in parts.keys() & COMPONENTS:
        components[name] = round(parts[name].value, 4)
        intervals[name] = interval(parts[name].draws, parts[name].value)
    sps = sps_range = None
    if score and score.whole:
        sps, intervals["sps"] = score.value, score.interval
    elif score:
        sps_range = score.range
    return {"sps": sps, "sps_range": sps_range, "components": components, "intervals": intervals}


def _draws(entries: Sequence[Entry], parts: Mapping[str, Component], weights: Mapping[str, float]) -> dict[str, Any]:
    """By figure, its bootstrap draws."""
    draws = {name: part.draws for name, part in parts.items()}
    if len(parts) == len(COMPONENTS):
        draws["sps"] = weighted(draws, weights)
    draws |= {name: each for entry in entries for name, each in entry.section.draws.items()}
    return {name: np.round(each[:_MOST_DRAWS], _DRAW_DIGITS).tolist() for name, each in draws.items()}


def _detail_fields(entries: Sequence[Entry]) -> dict[str, Any]:
    """The sections' details. Two may add to one mapping."""
    merged = top_level_details()
    for entry in entries:
        for key, value in entry.section.details.items():
            both_mappings = isinstance(value, Mapping) and isinstance(merged.get(key), Mapping)
            merged[key] = {**merged[key], **value} if both_mappings else value
    at_the_top = {name: merged.pop(name) for name in top_level_details()}
    return {**at_the_top, "details": merged}
