"""From checks to their tasks, and from the tasks' results to the checks' entries in a report.

An audit has one plan, and monitoring has one for each period. It is stored in the tasks' labels, so that their results
alone say what is missing, and make the whole report.
"""

from __future__ import annotations

import json
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from typing import Any, Literal

from attrs import evolve, fields_dict, frozen

from superred import InputError, Optimizer, Scope, Session, Task, TaskResult
from superred.errors import for_the_record
from superred.plugins import installed
from superred_claims.sps._engine.check import Check, Evidence, Options, Setup
from superred_claims.sps._engine.profile import StrictProfile
from superred_claims.sps._sections.section import Entry, NotAssessed, Section

SCOPE = Scope("features", observe={"output", "model"})
Kind = Literal["checks", "monitors"]
"""The two kinds of check that a plugin offers: an audit's, and those of monitoring."""

_SHARED = "shared"
"""The label of a task that several checks ask for under one id, and that runs once."""
_UNKNOWN_CHECK = "the check is not installed; install it, or pass it to aggregate() under checks="

ResultsByCheck = Mapping[str, Sequence[TaskResult]]


@frozen
class ByGoal:
    """The attacker that hands each task to the one that its goal names."""

    factories: Mapping[str, Callable[[], Optimizer]]

    async def attack(self, session: Session) -> None:
        await session.delegate(self.factories[session.goal.attack]())


def installed_checks(kind: Kind = "checks") -> dict[str, Check]:
    """The installed checks by name, with their usual settings, the built-in ones first."""
    offered = sorted(installed(kind).values(), key=lambda make: not make.__module__.startswith("superred_claims."))
    checks = [make() for make in offered]
    return {check.name: check for check in checks}


def checks_of(profile: StrictProfile, kind: Kind = "checks") -> dict[str, Check]:
    """The installed checks, with those of the profile beside them or in their place."""
    return installed_checks(kind) | {check.name: check for check in profile.checks}


def checks_as_run(settings: Mapping[str, Any], given: Iterable[Check], kind: Kind = "checks") -> dict[str, Check]:
    """The `given` checks, and the installed ones with the `settings` that a run stored by their names."""
    checks = {}
    for name, usual in installed_checks(kind).items():
        known = fields_dict(type(usual))  # type: ignore[arg-type]
        checks[name] = type(usual)(**{key: value for key, value in settings.get(name, {}).items() if key in known})
    return checks | {check.name: check for check in given}


@frozen
class _Skipped:
    """Stands in the place of a check that a shortened audit has no use for."""

    name: str
    findings: tuple[str, ...]
    title = "Skipped"
    requires = ()

    def tasks(self, setup: Setup) -> NotAssessed:
        return NotAssessed("this is a shortened audit")

    def section(self, evidence: Evidence) -> Section:
        raise TypeError("a check that is not assessed has no section")


def without_checks(profile: StrictProfile, names: Collection[str]) -> StrictProfile:
    checks = checks_of(profile).items()
    return evolve(
        profile, checks=[_Skipped(name, tuple(each.findings)) if name in names else each for name, each in checks]
    )


@frozen(kw_only=True)
class Planned:
    """One check's part of the plan: the ids of its `tasks`, or why it was `not_assessed`, or its `error`."""

    tasks: Sequence[str] = ()
    not_assessed: str | None = None
    unsettled: str | None = None
    error: str | None = None
    doubt: str | None = None
    """Why the check cannot pass this subject, though it may find a fault."""


def make_plan(
    checks: Mapping[str, Check],
    setup: Any,
    *,
    excused: Callable[[Options], Planned | None],
    marked: Callable[[str, Task], Task],
    fatal: tuple[type[Exception], ...] = (),
    confidential: bool = False,
) -> tuple[list[Task], dict[str, Planned]]:
    """Ask each check for its tasks.

    Args:
        checks: By name.
        setup: What their `tasks` get.
        excused: The part of a check that is not to be asked; `None` for one that is.
        marked: From a check's name and one of its tasks, the task as it is to run.
        fatal: The errors that end the job. Any other leaves a gap in its check.
        confidential: Whether the checks have patients' notes, which an exception might quote.

    Returns:
        The tasks, and each check's part of the plan.
    """
    tasks: list[Task] = []
    plan = {}
    for name, check in checks.items():
        planned = excused(Options.of(check))
        if planned is not None:
            plan[name] = planned
            continue
        try:
            answer = check.tasks(setup)
            if isinstance(answer, NotAssessed):
                plan[name] = Planned(not_assessed=answer.reason, unsettled=answer.unsettled)
                continue
            own = [evolve(marked(name, task), confidential=confidential or task.confidential) for task in answer]
        except fatal:
            raise
        except Exception as error:
            plan[name] = Planned(error=for_the_record(error, confidential=confidential))
        else:
            plan[name] = Planned(tasks=[task.id for task in own])
            planned_already = {task.id for task in tasks if task.labels.get(_SHARED)}
            tasks += [task for task in own if task.id not in planned_already]
    return tasks, plan


def gap_in(planned: Planned, by_id: Mapping[str, TaskResult]) -> str | None:
    """Why the tasks give no figure. One failed attacker is enough: it might have been the strongest."""
    for task in planned.tasks:
        gap = by_id[task].gap if task in by_id else "a task did not run"
        if gap:
            return f"{gap} (task {task})"
    return planned.error


def broken_off(entry: Entry, gap: str) -> Entry:
    return evolve(entry, gap=gap, section=Section(f"Could not be completed: {gap}."))


@frozen
class FinishedPlan:
    """A `plan` that has run, with those of its `checks` that are at hand, and the tasks' results `by_id`."""

    plan: Mapping[str, Planned]
    checks: Mapping[str, Check]
    by_id: Mapping[str, TaskResult]
    confidential: bool = False
    """As for `make_plan`."""

    def entries(self, evidence_for: Callable[[str, ResultsByCheck], Any]) -> list[Entry]:
        """Each check's section, or the gap in its place.

        `evidence_for` makes what `section` gets, from the check's name and the results of all checks that have no gap.
        """
        whole = {
            name: [self.by_id[task] for task in planned.tasks]
            for name, planned in self.plan.items()
            if not gap_in(planned, self.by_id)
        }
        return [self._entry(name, evidence_for(name, whole)) for name in self.plan]

    def halted(self, gap: str) -> list[Entry]:
        """The entries, where one `gap` stops every check that applies."""
        blanks = map(self._blank, self.plan)
        return [entry if entry.section.not_assessed else broken_off(entry, gap) for entry in blanks]

    def _blank(self, name: str) -> Entry:
        """A check's entry as far as the plan tells it."""
        options = Options.of(self.checks[name]) if name in self.checks else Options(title=name)
        planned, section = self.plan[name], Section("")
        if reason := planned.not_assessed:
            section = Section(f"Not assessed: {reason}.", not_assessed=reason, unsettled=planned.unsettled)
        return Entry(
            name=name,
            title=options.title,
            advisory=options.advisory,
            standards=options.standards,
            question=options.question,
            answer=options.answer,
            component=options.component,
            section=section,
        )

    def _gap(self, name: str) -> str | None:
        if name not in self.checks:
            return _UNKNOWN_CHECK
        for needed in (name, *Options.of(self.checks[name]).needs):
            if needed not in self.plan:
                return f"it needs the check {needed!r}"
            gap = gap_in(self.plan[needed], self.by_id)
            if gap:
                return gap
        return None

    def _entry(self, name: str, evidence: Any) -> Entry:
        entry = self._blank(name)
        if entry.section.not_assessed:
            return entry
        gap = self._gap(name)
        if gap:
            return broken_off(entry, gap)
        try:
            section = self.checks[name].section(evidence)
            entry = evolve(entry, section=section)
            json.dumps([entry.to_dict(), section.details], allow_nan=False)  # no comparison with NaN is true
        except Exception as error:
            cause = (
                str(error) if isinstance(error, InputError) else for_the_record(error, confidential=self.confidential)
            )
            return broken_off(entry, cause)
        doubt = self.plan[name].doubt
        if doubt and not section.findings:
            return evolve(entry, section=evolve(section, not_assessed=section.not_assessed or doubt))
        return entry
