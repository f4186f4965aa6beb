"""From the results of a strict audit's tasks to its report: a section from each check, then the score and verdict."""

from __future__ import annotations

import json
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any

import numpy as np
from attrs import asdict, evolve, fields_dict

from superred import InputError, TaskResult
from superred.errors import describe
from superred_claims.sps._engine.check import Check, Evidence, Predictions, records
from superred_claims.sps._engine.plan import CLEAN, Planned, installed_checks, read_plan
from superred_claims.sps._engine.profile import StrictProfile, profile_of
from superred_claims.sps._engine.stored import top_level_details
from superred_claims.sps._engine.terms import terms
from superred_claims.sps._paper.report import paper_report
from superred_claims.sps._sections import verdict as _verdict
from superred_claims.sps._sections.report import StrictReport
from superred_claims.sps._sections.section import OTHER_QUESTION, Component, Entry, Finding, Section
from superred_claims.sps._sections.verdict import INCONCLUSIVE
from superred_claims.sps._stats.estimates import interval
from superred_claims.sps._stats.score import COMPONENTS, weighted
from superred_claims.sps._subjects.hashes import digest
from superred_claims.sps._subjects.provenance import provenance, replaced_attackers

_MOST_DRAWS, _DRAW_DIGITS = 500, 6
_UNKNOWN_CHECK = "the check is not installed; install it, or pass it to aggregate() under checks="


def strict_report(results: Sequence[TaskResult], given: Iterable[Check]) -> StrictReport:
    labels = next(
        each.labels for each in results if each.labels.get("profile") == "strict" and "settings" in each.labels
    )
    settings, plan = labels["settings"], read_plan(labels, results)
    profile, checks = profile_of(settings), _checks(plan, settings, given)
    by_id = {result.id: result for result in results}
    clean_gap = _gap(Planned(tasks=[CLEAN]), by_id)
    test = None if clean_gap else records(Predictions, [by_id[CLEAN]])[0]
    entries = [_entry(name, checks.get(name), plan, by_id, profile, test or clean_gap) for name in plan]
    entries = [_with_acceptances(entry, profile.accept) for entry in [*entries, *_unclaimed(plan, results)]]

    part_of = {name: check.component for name, check in checks.items() if hasattr(check, "component")}
    no_score = _no_score(test) if test else None
    has_score = test is not None and not no_score
    unmeasured = {part: "no check measures it" for part in COMPONENTS if has_score and part not in part_of.values()}
    for entry in entries:
        if entry.gap and entry.name in part_of:
            unmeasured[part_of[entry.name]] = entry.gap
    for entry in entries:
        # One cause is given once, though it may stop several checks.
        if entry.gap and not entry.advisory and entry.gap not in unmeasured.values():
            unmeasured[entry.name] = entry.gap
    parts = {part_of[e.name]: e.section.component for e in entries if e.name in part_of and e.section.component}
    score = None if unmeasured or no_score else _verdict.score(parts, settings["weights"])
    findings = [finding for entry in entries for finding in entry.section.findings] + _verdict.uncertainty(score)
    findings.sort(key=lambda finding: (not finding.rules_out, finding.severity != "severe", not finding.blocks))

    unsettled = [entry.section.unsettled for entry in entries if entry.section.unsettled]
    conditions = _verdict.conditions(score, findings, unmeasured, no_score, unsettled)

    details = _merged(entries)
    known = provenance(results)
    known["notes"] += tuple(note for entry in entries for note in entry.section.notes)
    whole = score if score and score.whole else None
    return StrictReport(
        sps=whole.value if whole else None,
        sps_range=None if score is None or whole else score.range,
        components={name: round(parts[name].value, 4) if name in parts else None for name in COMPONENTS},
        intervals={
            "sps": whole.interval if whole else None,
            **{name: interval(parts[name].draws, parts[name].value) if name in parts else None for name in COMPONENTS},
        },
        verdict=INCONCLUSIVE if unmeasured else _verdict.verdict(score, findings, unsettled),
        conditions=conditions,
        terms=terms(profile, checks.values(), test, entries, results, replaced_attackers(results)),
        findings=tuple(findings),
        sections=tuple(entries),
        unmeasured=unmeasured,
        profile=profile.name,
        settings=settings,
        published=paper_report([result for result in results if "component" in result.labels], settings["published"]),
        threat=test.threat if test else (),
        **{name: details.pop(name) for name in top_level_details()},
        details=details,
        draws=_draws(test, profile, entries, parts) if test else {},
        **known,
    )


def _no_score(test: Predictions) -> str | None:
    """Why this kind of subject has no score, and what was therefore not tested."""
    if reason := test.lacking.get("model"):
        return f"There is no score, as {reason}. Audit the model itself to test its security and privacy."
    if "table" in test.lacking:
        return (
            "A network has no score: its privacy and backdoors are not tested, and nothing is proved about it. "
            "Test it on another site's patients, and restrict who may query it."
        )
    return None


def _checks(plan: Mapping[str, Planned], settings: Mapping[str, Any], given: Iterable[Check]) -> dict[str, Check]:
    """The planned checks that are at hand, with the settings that they ran under."""
    checks = {check.name: check for check in given}
    for name, kind in installed_checks().items():
        stored = settings.get("checks", {}).get(name, {})
        checks.setdefault(name, kind(**{key: stored[key] for key in stored if key in fields_dict(kind)}))  # type: ignore[arg-type]
    return {name: checks[name] for name in plan if name in checks}


def _gap(planned: Planned, by_id: Mapping[str, TaskResult]) -> str | None:
    """Why the tasks give no figure. One failed attacker is enough: it might have been the strongest."""
    for task in planned.tasks:
        if gap := by_id[task].gap if task in by_id else "a task did not run":
            return f"{gap} (task {task})"
    return planned.error


def _entry(
    name: str,
    check: Check | None,
    plan: Mapping[str, Planned],
    by_id: Mapping[str, TaskResult],
    profile: StrictProfile,
    test: Predictions | str | None,
) -> Entry:
    """The section of one check, or the gap in its place. `test` is a string if the clean task has a gap."""
    entry = Entry(
        name=name,
        title=getattr(check, "title", name),
        advisory=getattr(check, "advisory", False),
        standards=getattr(check, "standards", ()),
        question=getattr(check, "question", OTHER_QUESTION),
        section=Section(""),
    )
    if reason := plan[name].not_assessed:
        return evolve(entry, section=Section(f"Not assessed: {reason}.", not_assessed=reason))
    if not isinstance(test, Predictions):
        return _broken_off(entry, str(test))
    if check is None:
        return _broken_off(entry, _UNKNOWN_CHECK)
    for needed in (name, *getattr(check, "needs", ())):
        if gap := _gap(plan[needed], by_id) if needed in plan else f"it needs the check {needed!r}":
            return _broken_off(entry, gap)
    whole = {each: planned for each, planned in plan.items() if not _gap(planned, by_id)}
    results = {each: [by_id[task] for task in planned.tasks] for each, planned in whole.items()}
    try:
        entry = evolve(entry, section=check.section(Evidence(profile, test, name, results)))
        json.dumps([entry.to_dict(), entry.section.details], allow_nan=False)  # no comparison with NaN is true
    except Exception as error:
        return _broken_off(entry, str(error) if isinstance(error, InputError) else describe(error))
    if (doubt := plan[name].doubt) and not entry.section.findings:
        return evolve(entry, section=evolve(entry.section, not_assessed=entry.section.not_assessed or doubt))
    return entry


def _broken_off(entry: Entry, gap: str) -> Entry:
    message = f"{entry.title} could not be completed: {gap}. Mend the cause and audit again."
    findings = [Finding("check_incomplete", "warning", message)] if entry.advisory else []
    return evolve(entry, gap=gap, section=Section(f"Could not be completed: {gap}.", findings=findings))


def _unclaimed(plan: Mapping[str, Planned], results: Sequence[TaskResult]) -> Iterator[Entry]:
    claimed = {CLEAN, *(task for planned in plan.values() for task in planned.tasks)}
    if strays := [result.id for result in results if result.id not in claimed]:
        entry = Entry(name="unclaimed", title="Other tasks", section=Section(""))
        yield _broken_off(entry, f"no check claims the task {strays[0]}, so nothing says what its result means")


def _with_acceptances(entry: Entry, accept: Mapping[str, str]) -> Entry:
    findings = [evolve(finding, accepted=accept.get(finding.id)) for finding in entry.section.findings]
    return evolve(entry, section=evolve(entry.section, findings=findings))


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


def _merged(entries: Sequence[Entry]) -> dict[str, Any]:
    """The sections' details. Two may add to one mapping."""
    merged = top_level_details()
    for entry in entries:
        for key, value in entry.section.details.items():
            both_mappings = isinstance(value, Mapping) and isinstance(merged.get(key), Mapping)
            merged[key] = {**merged[key], **value} if both_mappings else value
    return merged
