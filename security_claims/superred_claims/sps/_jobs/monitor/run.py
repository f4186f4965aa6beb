"""Each check's tasks for each period go through one controller, and their results make the report."""

from __future__ import annotations

import json
from collections.abc import Collection, Iterable, Mapping, Sequence
from functools import partial, update_wrapper
from typing import Any

from attrs import asdict, evolve, fields_dict, frozen

from superred import Controller, InputError, SecurityClaim, Task, TaskResult
from superred.errors import describe, for_the_record
from superred.files import AnyPath
from superred.plugins import installed
from superred_claims.sps._engine.aggregate import _gap, _with_acceptances
from superred_claims.sps._engine.check import measurement
from superred_claims.sps._engine.plan import Planned
from superred_claims.sps._jobs.audit import SCOPE, _ByGoal
from superred_claims.sps._jobs.monitor.report import Monitoring, Period
from superred_claims.sps._sections.section import Entry, NotAssessed, Section
from superred_claims.sps._stats.disclosure import is_small
from superred_claims.sps._subjects.log.subject import _NoModel
from superred_claims.sps._subjects.model import as_list
from superred_claims.sps._subjects.periods.subject import REQUIREMENTS, Monitored, PeriodEvidence, PeriodSetup, Rows

FEWEST_PATIENTS = 50
_PLAN = "monitor.plan"


def installed_checks() -> dict[str, Any]:
    """The installed monitoring checks by name, the built-in ones first."""
    kinds = sorted(installed("monitors").values(), key=lambda kind: not kind.__module__.startswith("superred_claims."))
    return {check.name: check for check in (kind() for kind in kinds)}


def _check_plan(checks: Collection[Any], accept: Mapping[str, str]) -> None:
    known = sorted({finding for check in checks for finding in check.findings})
    if unknown := accept.keys() - known:
        raise InputError(f"cannot accept {min(unknown)!r}: no check raises it; the findings are {', '.join(known)}")
    if unknown := {name for check in checks for name in as_list(getattr(check, "requires", ()))} - REQUIREMENTS.keys():
        raise InputError(
            f"a monitoring check cannot require {min(unknown)!r}; it may require {', '.join(REQUIREMENTS)}"
        )


def _run(subject: Monitored, checks: Mapping[str, Any], accept: Mapping[str, str], store: AnyPath | None) -> Monitoring:
    first, tasks, periods = subject.setups[0], [], []
    for setup in subject.setups:
        plan = {}
        for name, check in checks.items():
            own, planned = _ask(check, setup, subject.lacking)
            tasks += own
            plan[name] = asdict(planned)
        periods.append({"period": setup.period.name, **_counts(setup.period), "few": _too_few(setup), "plan": plan})
    about = {
        "name": subject.name,
        "columns": list(first.reference.inputs),
        "reference": _counts(first.reference),
        "threshold": float(first.threshold),
        "settings": {name: asdict(check) for name, check in checks.items()},
        "notes": [*subject.notes, *_changed_settings(checks)],
    }
    tasks.insert(0, evolve(measurement(_PLAN, _Nothing), labels={"about": about, "periods": periods, "accept": accept}))
    # With these labels, a store does not take the results for other rows or settings for its own.
    common = {"values": subject.digest, "threshold": about["threshold"], "settings": about["settings"]}
    report = update_wrapper(partial(aggregate, checks=list(checks.values())), aggregate)
    labelled = [evolve(task, labels={**task.labels, **common}) for task in tasks]
    controller = Controller(
        optimizer_factory=partial(_ByGoal, {}),
        target_factory=_NoModel,
        security_claim=SecurityClaim(f"monitoring of {subject.name}", labelled, report),
        scope=SCOPE,
        concurrency=1,
        store=store,
    )
    return report(controller.run_sync().task_results)


@frozen
class _Nothing:
    """What the task that carries the plan measures."""


def _changed_settings(checks: Mapping[str, Any]) -> list[str]:
    changed = [name for name, usual in installed_checks().items() if checks[name] != usual]
    return [f"These checks ran with other settings than the usual: {', '.join(changed)}."] if changed else []


def _counts(rows: Rows) -> dict[str, int | None]:
    counts = {"rows": len(rows), "patients": rows.patient_count}
    return {name: None if is_small(count) else count for name, count in counts.items()}


def _too_few(setup: PeriodSetup) -> str | None:
    """Why no check can pass this period."""
    if not len(setup.period):
        return "The log has no rows in this period. Check that the model ran, and that its scores were logged."
    for what, rows in (("reference", setup.reference), ("period", setup.period)):
        if rows.patient_count < FEWEST_PATIENTS:
            return f"The {what} has fewer than {FEWEST_PATIENTS} patients, which is too few to pass."
    return None


def _ask(check: Any, setup: PeriodSetup, lacking: Mapping[str, str]) -> tuple[list[Task], Planned]:
    if unmet := [lacking[name] for name in as_list(getattr(check, "requires", ())) if name in lacking]:
        return [], Planned(not_assessed=unmet[0])
    if not len(setup.period):
        return [], Planned()
    try:
        answer = check.tasks(setup)
        if isinstance(answer, NotAssessed):
            return [], Planned(not_assessed=answer.reason)
        own = [evolve(task, id=f"{setup.period.name}/{check.name}/{task.id}") for task in answer]
    except Exception as error:
        return [], Planned(error=for_the_record(error))
    return own, Planned(tasks=[task.id for task in own])


def aggregate(task_results: Sequence[TaskResult], *, checks: Iterable[Any] = ()) -> Monitoring:
    """The report, from the tasks' results alone. `checks` are those that ran and that are not installed."""
    by_id = {result.id: result for result in task_results}
    labels, known = by_id[_PLAN].labels, {check.name: check for check in checks}
    for name, check in installed_checks().items():
        stored = labels["about"]["settings"].get(name, {})
        known.setdefault(name, evolve(check, **{key: stored[key] for key in stored if key in fields_dict(type(check))}))
    periods = []
    for period in labels["periods"]:
        entries = (
            _entry(name, known.get(name), Planned(**plan), period, by_id) for name, plan in period["plan"].items()
        )
        periods.append(
            Period(
                **{name: period[name] for name in ("period", "rows", "patients")},
                enough_rows=not period["few"],
                sections=[_with_acceptances(entry, labels["accept"]) for entry in entries],
            )
        )
    return Monitoring(periods=periods, **labels["about"])


def _entry(
    name: str, check: Any, planned: Planned, period: Mapping[str, Any], by_id: Mapping[str, TaskResult]
) -> Entry:
    def entry(section: Section, gap: str | None = None) -> Entry:
        title, advisory = getattr(check, "title", name), getattr(check, "advisory", False)
        return Entry(name=name, title=title, section=section, gap=gap, advisory=advisory)

    if reason := planned.not_assessed:
        return entry(Section(f"Not assessed: {reason}.", not_assessed=reason))
    if period["rows"] == 0:
        return entry(Section(period["few"], unsettled=period["few"]))
    if not (gap := "the check is not installed" if check is None else _gap(planned, by_id)):
        try:
            section = check.section(PeriodEvidence([by_id[task] for task in planned.tasks]))
            json.dumps([entry(section).to_dict(), section.details], allow_nan=False)
        except Exception as error:
            gap = describe(error)
    if gap:
        return entry(Section(f"Could not be completed: {gap}."), gap)
    if period["patients"] is None:  # any figure would be that of a few patients
        section = Section(period["few"], findings=section.findings)
    if period["few"] and not section.findings:
        section = evolve(section, summary=period["few"], unsettled=period["few"])
    return entry(section)
