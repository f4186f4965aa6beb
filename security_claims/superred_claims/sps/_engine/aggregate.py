"""From the results of a strict audit's tasks to its report, by way of a section from each check."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import partial
from typing import Any

import numpy as np
from attrs import evolve

from superred import TaskResult
from superred_claims.sps._engine.acceptances import with_acceptances
from superred_claims.sps._engine.audit_tasks import CLEAN
from superred_claims.sps._engine.check import Check, Evidence, Predictions, records
from superred_claims.sps._engine.judgement import judged
from superred_claims.sps._engine.plan import (
    FinishedPlan,
    Planned,
    broken_off,
    checks_as_run,
    gap_in,
    installed_checks,
)
from superred_claims.sps._engine.profile import StrictProfile, profile_of
from superred_claims.sps._engine.stored import stored_plan, unstored_predictions
from superred_claims.sps._engine.terms import terms
from superred_claims.sps._paper.report import paper_report
from superred_claims.sps._sections.report import StrictReport
from superred_claims.sps._sections.section import Entry, Finding, Section
from superred_claims.sps._sections.verdict import INCONCLUSIVE
from superred_claims.sps._subjects.hashes import digest
from superred_claims.sps._subjects.provenance import provenance, replaced_attackers


def strict_report(results: Sequence[TaskResult], given: Iterable[Check]) -> StrictReport:
    labels = _audit_labels(results)
    settings = labels["settings"]
    profile = profile_of(settings)
    at_hand = checks_as_run(settings.get("checks", {}), given)
    plan = {name: Planned(**each) for name, each in stored_plan(labels, results, installed_checks()).items()}
    checks = {name: at_hand[name] for name in plan if name in at_hand}
    test, entries = _collected(FinishedPlan(plan, checks, {result.id: result for result in results}), profile)
    unjudged = StrictReport(
        sps=None,
        components={},
        verdict=INCONCLUSIVE,
        terms=terms(profile, checks.values(), test, results, replaced_attackers(results)),
        profile=profile.name,
        settings=settings,
        published=paper_report([result for result in results if "component" in result.labels], settings["published"]),
        threat=test.threat if test else (),
        draws={"pairing": _pairing(test, profile)} if test else {},
        evasion={},
        privacy={},
        calibration={},
        **provenance(results),
    )
    return judged(unjudged, entries)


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
        entries = evolve(finished, confidential=test.has_notes).entries(partial(Evidence, profile, test))
    entries += _unclaimed(finished)
    return test, with_acceptances([_warning_if_advisory(entry) for entry in entries], profile.accept)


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


def _pairing(test: Predictions, profile: StrictProfile) -> str:
    """Audits with the same one drew the same weights for the same outcomes."""
    return digest(test.labels, test.units(profile.seed), np.array(profile.seed, ndmin=1))
