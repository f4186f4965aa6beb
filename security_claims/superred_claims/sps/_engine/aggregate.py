"""From the results of a strict audit's tasks to its report: a section from each check, then the score and verdict."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import partial
from typing import Any

import numpy as np
from attrs import asdict, evolve

from superred import TaskResult
from superred_claims.sps._engine.audit_tasks import CLEAN
from superred_claims.sps._engine.check import Check, Evidence, Options, Predictions, records
from superred_claims.sps._engine.plan import (
    FinishedPlan,
    Planned,
    broken_off,
    checks_as_run,
    gap_in,
    installed_checks,
    with_acceptances,
)
from superred_claims.sps._engine.profile import StrictProfile, profile_of
from superred_claims.sps._engine.stored import stored_plan, top_level_details, unstored_predictions
from superred_claims.sps._engine.terms import terms
from superred_claims.sps._paper.report import paper_report
from superred_claims.sps._sections import verdict as _verdict
from superred_claims.sps._sections.report import StrictReport
from superred_claims.sps._sections.section import Component, Entry, Finding, Section
from superred_claims.sps._sections.verdict import INCONCLUSIVE
from superred_claims.sps._stats.estimates import interval
from superred_claims.sps._stats.score import COMPONENTS, weighted
from superred_claims.sps._subjects.hashes import digest
from superred_claims.sps._subjects.provenance import provenance, replaced_attackers

_MOST_DRAWS, _DRAW_DIGITS = 500, 6


def strict_report(results: Sequence[TaskResult], given: Iterable[Check]) -> StrictReport:
    labels = _audit_labels(results)
    settings = labels["settings"]
    profile = profile_of(settings)
    at_hand = checks_as_run(settings.get("checks", {}), given)
    plan = {name: Planned(**each) for name, each in stored_plan(labels, results, installed_checks()).items()}
    checks = {name: at_hand[name] for name in plan if name in at_hand}
    test, entries = _collected(FinishedPlan(plan, checks, {result.id: result for result in results}), profile)

    part_of = components_of(checks)
    no_score = _no_score(test) if test else None
    unmeasured = _unmeasured(entries, part_of, has_score=test is not None and not no_score)
    parts = _parts(entries, part_of)
    score = None if unmeasured or no_score else _verdict.score(parts, settings["weights"])
    findings = [finding for entry in entries for finding in entry.section.findings] + _verdict.uncertainty(score)
    findings.sort(key=lambda finding: (not finding.rules_out, finding.severity != "severe", not finding.blocks))
    unsettled = [entry.section.unsettled for entry in entries if entry.section.unsettled]
    return StrictReport(
        verdict=INCONCLUSIVE if unmeasured else _verdict.verdict(score, findings, unsettled),
        conditions=_verdict.conditions(score, findings, unmeasured, no_score, unsettled),
        terms=terms(profile, checks.values(), test, entries, results, replaced_attackers(results)),
        findings=tuple(findings),
        sections=tuple(entries),
        unmeasured=unmeasured,
        profile=profile.name,
        settings=settings,
        published=paper_report([result for result in results if "component" in result.labels], settings["published"]),
        threat=test.threat if test else (),
        draws=_draws(test, profile, entries, parts) if test else {},
        **_score_fields(score, parts),
        **_detail_fields(entries),
        **_provenance_fields(results, entries),
    )


def _audit_labels(results: Sequence[TaskResult]) -> Mapping[str, Any]:
    """Those that every task of the strict profile has. The paper's tasks, which run beside them, have their own."""
    return next(each.labels for each in results if each.labels.get("profile") == "strict" and "settings" in each.labels)


def _collected(finished: FinishedPlan, profile: StrictProfile) -> tuple[Predictions | None, list[Entry]]:
    """The test rows' predictions, unless the clean task has a gap; and the report's entries."""
    clean_gap = gap_in(Planned(tasks=[CLEAN]), finished.by_id)
    if clean_gap:
        test, entries = None, finished.halted(clean_gap)
    else:
        clean = finished.by_id[CLEAN]
        test = evolve(records(Predictions, [clean])[0], **unstored_predictions(clean))
        entries = finished.entries(partial(Evidence, profile, test))
    entries += _unclaimed(finished)
    return test, [with_acceptances(_warning_if_advisory(entry), profile.accept) for entry in entries]


def _unclaimed(finished: FinishedPlan) -> Iterator[Entry]:
    claimed = {CLEAN, *(task for planned in finished.plan.values() for task in planned.tasks)}
    strays = [task for task in finished.by_id if task not in claimed]
    if strays:
        entry = Entry(name="unclaimed", title="Other tasks", section=Section(""))
        yield broken_off(entry, f"no check claims the task {strays[0]}, so nothing says what its result means")


def _warning_if_advisory(entry: Entry) -> Entry:
    """A gap in a check that only remarks costs a warning, and not the verdict."""
    if not (entry.gap and entry.advisory):
        return entry
    message = f"{entry.title} could not be completed: {entry.gap}. Mend the cause and audit again."
    return evolve(entry, section=evolve(entry.section, findings=[Finding("check_incomplete", "warning", message)]))


def components_of(checks: Mapping[str, Check]) -> dict[str, str]:
    """By the name of each check that gives a part of the score, that part."""
    options = {name: Options.of(check) for name, check in checks.items()}
    return {name: each.component for name, each in options.items() if each.component}


def _parts(entries: Sequence[Entry], part_of: Mapping[str, str]) -> dict[str, Component]:
    return {
        part_of[each.name]: each.section.component
        for each in entries
        if each.name in part_of and each.section.component
    }


def _unmeasured(entries: Sequence[Entry], part_of: Mapping[str, str], *, has_score: bool) -> dict[str, str]:
    """By each part of the score and each other check that could not be completed, the reason."""
    unmeasured = {part: "no check measures it" for part in COMPONENTS if has_score and part not in part_of.values()}
    for entry in entries:
        if entry.gap and entry.name in part_of:
            unmeasured[part_of[entry.name]] = entry.gap
    for entry in entries:
        # One cause is given once, though it may stop several checks.
        if entry.gap and not entry.advisory and entry.gap not in unmeasured.values():
            unmeasured[entry.name] = entry.gap
    return unmeasured


def _score_fields(score: _verdict.Score | None, parts: Mapping[str, Component]) -> dict[str, Any]:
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


def _provenance_fields(results: Sequence[TaskResult], entries: Sequence[Entry]) -> dict[str, Any]:
    known = provenance(results)
    known["notes"] += tuple(note for entry in entries for note in entry.section.notes)
    return known


def _no_score(test: Predictions) -> str | None:
    """Why this kind of subject has no score, and what was therefore not tested."""
    reason = test.lacking.get("model")
    if reason:
        return f"There is no score, as {reason}. Audit the model itself to test its security and privacy."
    if "table" in test.lacking:
        return (
            "A network has no score: its privacy and backdoors are not tested, and nothing is proved about it. "
            "Test it on another site's patients, and restrict who may query it."
        )
    return None


def _draws(
    test: Predictions, profile: StrictProfile, entries: Sequence[Entry], parts: Mapping[str, Component]
) -> dict[str, Any]:
    """By figure, its bootstrap draws. Audits with the same `pairing` drew the same weights for the same outcomes."""
    draws = {name: part.draws for name, part in parts.items()}
    if len(parts) == len(COMPONENTS):
        draws["sps"] = weighted(draws, asdict(profile.weights))
    draws |= {name: each for entry in entries for name, each in entry.section.draws.items()}
    pairing = digest(test.labels, np.unique(test.patients, return_inverse=True)[1], np.array(profile.seed, ndmin=1))
    kept = {name: np.round(each[:_MOST_DRAWS], _DRAW_DIGITS).tolist() for name, each in draws.items()}
    return {"pairing": pairing, "figures": kept}


def _detail_fields(entries: Sequence[Entry]) -> dict[str, Any]:
    """The sections' details. Two may add to one mapping."""
    merged = top_level_details()
    for entry in entries:
        for key, value in entry.section.details.items():
            both_mappings = isinstance(value, Mapping) and isinstance(merged.get(key), Mapping)
            merged[key] = {**merged[key], **value} if both_mappings else value
    at_the_top = {name: merged.pop(name) for name in top_level_details()}
    return {**at_the_top, "details": merged}
