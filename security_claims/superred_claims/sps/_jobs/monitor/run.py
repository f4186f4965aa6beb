"""Each period has a plan. All their tasks go through one controller, and their results make the report."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from functools import partial, update_wrapper
from typing import Any

from attrs import asdict, evolve, frozen

from superred import Controller, InputError, SecurityClaim, Task, TaskResult
from superred.files import AnyPath
from superred_claims.sps._engine.acceptances import check_accepted, finding_of, refusal_of, with_acceptances
from superred_claims.sps._engine.check import Check, Options, PeriodEvidence, measurement
from superred_claims.sps._engine.plan import (
    SCOPE,
    ByGoal,
    FinishedPlan,
    Planned,
    checks_as_run,
    checks_of,
    installed_checks,
    make_plan,
)
from superred_claims.sps._engine.profile import StrictProfile
from superred_claims.sps._jobs.monitor.episodes import Period
from superred_claims.sps._jobs.monitor.report import Monitoring
from superred_claims.sps._sections.section import Entry, Section
from superred_claims.sps._stats.disclosure import is_small
from superred_claims.sps._subjects.log.subject import NoModel
from superred_claims.sps._subjects.periods.rows import Rows
from superred_claims.sps._subjects.periods.subject import REQUIREMENTS, Monitored, PeriodSetup

FEWEST_PATIENTS = 50
PLANS = "monitor.plan"
"""The id of the task whose labels hold the periods' plans."""


def checks_to_run(given: Iterable[Any], accept: Mapping[str, str]) -> dict[str, Check]:
    """The installed monitoring checks by name, with the `given` ones beside them or in their place.

    Raises:
        InputError: If a check is faulty, or `accept` names a finding that cannot be accepted.
    """
    profile = StrictProfile(checks=given, accept=accept)
    checks = checks_of(profile, "monitors")
    check_accepted(profile.accept, checks)
    unknown = {name for check in checks.values() for name in Options.of(check).requires or ()} - REQUIREMENTS.keys()
    if unknown:
        raise InputError(
            f"a monitoring check cannot require {min(unknown)!r}; it may require {', '.join(REQUIREMENTS)}"
        )
    return checks


def run(subject: Monitored, checks: Mapping[str, Any], accept: Mapping[str, str], store: AnyPath | None) -> Monitoring:
    """Hold each period of `subject` to its reference. `checks` come from `checks_to_run`."""
    first, tasks, periods = subject.setups[0], [], []
    for setup in subject.setups:
        excused, marked = partial(_excused, subject, setup.period), partial(_in_period, setup.period)
        own, plan = make_plan(checks, setup, excused=excused, marked=marked)
        tasks += own
        plain = {name: asdict(planned) for name, planned in plan.items()}
        periods.append({"period": setup.period.name, **_counts(setup.period), "few": _too_few(setup), "plan": plain})
    about = {
        "name": subject.name,
        "columns": list(first.reference.inputs),
        "reference": _counts(first.reference),
        "threshold": float(first.threshold),
        "settings": {name: asdict(check) for name, check in checks.items()},
        "just_begun": subject.just_begun,
        "notes": [*subject.notes, *_changed_settings(checks)],
    }
    tasks.insert(
        0, evolve(measurement(PLANS, _Nothing), labels={"about": about, "periods": periods, "accept": dict(accept)})
    )
    # With these labels, a store does not take the results for other rows or settings for its own.
    common = {"values": subject.digest, "threshold": about["threshold"], "settings": about["settings"]}
    report = update_wrapper(partial(aggregate, checks=list(checks.values())), aggregate)
    labelled = [evolve(task, labels={**task.labels, **common}) for task in tasks]
    controller = Controller(
        optimizer_factory=partial(ByGoal, {}),
        target_factory=NoModel,
        security_claim=SecurityClaim(f"monitoring of {subject.name}", labelled, report),
        scope=SCOPE,
        concurrency=1,
        store=store,
    )
    return report(controller.run_sync().task_results)


@frozen
class _Nothing:
    """What the task that carries the plan measures."""


def _changed_settings(checks: Mapping[str, Check]) -> list[str]:
    changed = [name for name, usual in installed_checks("monitors").items() if checks[name] != usual]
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


def _excused(subject: Monitored, period: Rows, options: Options) -> Planned | None:
    for name in options.requires or ():
        if name in subject.lacking:
            return Planned(not_assessed=subject.lacking[name])
    return None if len(period) or options.reads_empty_periods else Planned()


def _in_period(period: Rows, check: str, task: Task) -> Task:
    return evolve(task, id=f"{period.name}/{check}/{task.id}")


def aggregate(task_results: Sequence[TaskResult], *, checks: Iterable[Check] = ()) -> Monitoring:
    """The report, from the tasks' results alone. `checks` are those that ran and that are not installed."""
    by_id = {result.id: result for result in task_results}
    labels = by_id[PLANS].labels
    at_hand = checks_as_run(labels["about"]["settings"], checks, "monitors")
    periods = []
    for period in labels["periods"]:
        finished = FinishedPlan({name: Planned(**each) for name, each in period["plan"].items()}, at_hand, by_id)
        periods.append(
            Period(
                period=period["period"],
                rows=period["rows"],
                patients=period["patients"],
                enough_rows=not period["few"],
                sections=list(_entries(finished, period)),
            )
        )
    return _with_acceptances(Monitoring(periods=periods, **labels["about"]), labels["accept"])


def _with_acceptances(report: Monitoring, accept: Mapping[str, str]) -> Monitoring:
    """What was accepted for one column must not pass to another, even once the first is mended."""
    findings = [finding for period in report.periods for finding in period.findings]
    standing = {each.finding.id for each in report.standing}
    refusal = refusal_of({key: reason for key, reason in accept.items() if finding_of(key) in standing}, findings)
    sections = iter(with_acceptances([entry for period in report.periods for entry in period.sections], accept))
    periods = [evolve(period, sections=[next(sections) for _ in period.sections]) for period in report.periods]
    return evolve(report, periods=periods, refusal=refusal)


def _entries(finished: FinishedPlan, period: Mapping[str, Any]) -> Iterable[Entry]:
    """A period with too few patients can have findings, and no pass."""
    few = period["few"]
    for entry in finished.entries(lambda name, results: PeriodEvidence(results.get(name, ()))):
        section, planned = entry.section, finished.plan[entry.name]
        if period["rows"] == 0 and not (planned.tasks or planned.not_assessed or planned.error):  # it was not asked
            entry, section = evolve(entry, gap=None), Section("")
        if few and not entry.gap and not planned.not_assessed:
            if period["patients"] is None:  # any figure would be that of a few patients
                section = Section(few, findings=section.findings)
            if not section.findings:
                section = evolve(section, summary=few, unsettled=few)
        yield evolve(entry, section=section)
