"""The checks of a strict audit, and the tasks that they ask for.

Every task is labelled with the whole plan, so that its results alone say what is missing, and make the whole report.
"""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import Any

import numpy as np
from attrs import asdict, evolve, frozen

from superred import InputError, Optimizer, Task, TaskResult, Trace, Verdict
from superred.errors import for_the_record
from superred.plugins import installed
from superred.tabular.goals import Array
from superred_claims.sps._check import Check, Predictions, Setup, as_metrics
from superred_claims.sps._judging import unusable
from superred_claims.sps._probing import risks
from superred_claims.sps._profile import StrictProfile, settings_of
from superred_claims.sps._provenance import stamp
from superred_claims.sps._section import NotAssessed
from superred_targets.classifier import Classifier

CLEAN = "strict.clean"
"""The id of the task that asks the model about the test rows, on which all checks depend."""

_SAME_RISK = 1e-4
_SMALL_BATCH = 8
# Version 0.1.0 stored no plan. It marked each task with a role, and measured the tables in the clean task.
_CHECK_OF_ROLE = {
    "clean": "data",
    "evade": "evasion",
    "distance": "distance",
    "curve": "curve",
    "membership": "privacy",
    "recheck": "published",
}


@frozen(kw_only=True)
class Planned:
    """One check's part of the plan: the ids of its `tasks`, or why it was `not_assessed`, or its `error`."""

    tasks: Sequence[str] = ()
    not_assessed: str | None = None
    error: str | None = None


def installed_checks() -> dict[str, Callable[..., Check]]:
    """The classes of the installed checks by name, the built-in ones first."""
    offered = installed("checks").items()
    return dict(sorted(offered, key=lambda offer: not offer[1].__module__.startswith(f"{__package__}.")))


def checks_of(profile: StrictProfile) -> dict[str, Check]:
    """The installed checks, with those of the profile beside them or in their place."""
    return {name: kind() for name, kind in installed_checks().items()} | {check.name: check for check in profile.checks}


def default_attackers(profile: StrictProfile) -> dict[str, Callable[[], Optimizer]]:
    offers = (check.attackers(profile) for check in checks_of(profile).values() if hasattr(check, "attackers"))
    return {name: factory for offer in offers for name, factory in offer.items()}


def tasks(setup: Setup) -> list[Task]:
    profile, checks = setup.profile, checks_of(setup.profile)
    _check_accepted(profile, checks)
    made, plan = [_clean_task(setup)], {}
    for name, check in checks.items():
        own, plan[name] = _ask(check, setup)
        made += [evolve(task, labels={"role": name, **task.labels}) for task in own]
    common = {
        "profile": profile.name,
        "settings": settings_of(profile, checks.values()),
        "plan": {name: asdict(planned) for name, planned in plan.items()},
    }
    return [
        evolve(task, labels={**common, "attack": getattr(task.goal, "attack", None), **task.labels}) for task in made
    ]


def _ask(check: Check, setup: Setup) -> tuple[list[Task], Planned]:
    try:
        answer = check.tasks(setup)
        if isinstance(answer, NotAssessed):
            return [], Planned(not_assessed=answer.reason)
        own = list(answer)
        return own, Planned(tasks=[task.id for task in own])
    except InputError:
        raise
    except Exception as error:
        return [], Planned(error=for_the_record(error))


def _check_accepted(profile: StrictProfile, checks: Mapping[str, Check]) -> None:
    known = sorted({finding for check in checks.values() for finding in check.findings})
    for finding in profile.accept:
        if finding not in known:
            raise InputError(f"cannot accept {finding!r}: no check raises it; the findings are {', '.join(known)}")


def _clean_task(setup: Setup) -> Task:
    subject, classifier = setup.subject, setup.subject.classifier
    expected = Predictions(
        labels=subject.test.labels,
        risk=subject.risk,
        predicted=subject.predicted,
        cut=classifier.cut
        if np.array_equal(subject.predicted, subject.risk >= classifier.cut) and classifier.has_cut
        else None,
        patients=subject.patients[1] if subject.patients else np.arange(len(subject.test)),
        sample=setup.attacked,
        threat=setup.moves.table,
        black_box=setup.black_box,
        no_refit=setup.no_refit,
        weights=subject.test_weights,
        score_cutoff=subject.cutoff,
    )
    judge = partial(_judge_clean, expected, classifier, subject.test.rows)
    return Task(id=CLEAN, goal=None, inputs={"features": subject.test.rows}, judge=judge, labels={"role": "clean"})


def _judge_clean(expected: Predictions, classifier: Classifier, rows: Array, trace: Trace) -> Verdict:
    if np.abs(trace["model.proba"] - expected.risk).max() > _SAME_RISK:
        return unusable("the model gave other answers when asked again about the same rows; make it deterministic")
    if (shift := _shift_with_batch(classifier, rows, expected.risk)) > _SAME_RISK:
        return unusable(
            f"a row's risk moves by {shift:.2g} with the other rows that the model is asked about; make it independent "
            "of its batch, by scaling with the training statistics, or by calling eval() on a network"
        )
    seen = evolve(expected, risk=trace["model.proba"], predicted=trace["output"])
    return Verdict(success=False, metrics=as_metrics(seen) | stamp())


def _shift_with_batch(classifier: Classifier, rows: Array, risk: Array) -> float:
    """The most that a risk changes when its row comes alone, or with only the rows of lowest or of highest risk."""
    order = np.argsort(risk, kind="stable")
    batches = (order[:_SMALL_BATCH], order[-_SMALL_BATCH:], order[[len(order) // 2]])
    return max(float(np.abs(risks(classifier, [rows[batch]], risk[batch]) - risk[batch]).max()) for batch in batches)


def read_plan(labels: Mapping[str, Any], results: Sequence[TaskResult]) -> dict[str, Planned]:
    """The plan that a strict task's `labels` hold, by check."""
    if "plan" in labels:
        return {name: Planned(**planned) for name, planned in labels["plan"].items()}
    plan = dict.fromkeys(installed_checks(), Planned(not_assessed="this audit was stored before the check existed"))
    plan["calibration"] = Planned()
    for role, name in _CHECK_OF_ROLE.items():
        ids = [result.id for result in results if result.labels.get("role") == role]
        missing = len(ids) < labels["tasks_by_role"].get(role, 0)
        if name == "published":
            ids += [result.id for result in results if "component" in result.labels]
        plan[name] = Planned(tasks=ids, error="a task did not run" if missing else None)
    return plan
