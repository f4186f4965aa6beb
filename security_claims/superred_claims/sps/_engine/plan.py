"""The checks of a strict audit, and the tasks that they ask for.

Every task is labelled with the whole plan, so that its results alone say what is missing, and make the whole report.
"""

from __future__ import annotations

from collections.abc import Callable, Collection, Mapping, Sequence
from functools import partial
from typing import Any

import numpy as np
from attrs import asdict, evolve, frozen

from superred import InputError, Optimizer, Task, TaskResult, Trace, Verdict
from superred.errors import for_the_record
from superred.plugins import installed
from superred.typing import Array
from superred_claims.sps._engine.check import Check, Evidence, Predictions, Setup, as_metrics
from superred_claims.sps._engine.profile import StrictProfile, settings_of
from superred_claims.sps._engine.stored import first_plan
from superred_claims.sps._sections.section import NotAssessed, Section
from superred_claims.sps._subjects.cohort import OF_ONE_KIND, Audited, unmet
from superred_claims.sps._subjects.judging import unusable
from superred_claims.sps._subjects.network.subject import Network
from superred_claims.sps._subjects.provenance import stamp
from superred_claims.sps._subjects.table.probing import risks
from superred_targets.classifier import Classifier

CLEAN = "strict.clean"
"""The id of the task that asks the model about the test rows, on which all checks depend."""

_SAME_RISK = 1e-4
_SMALL_BATCH = 8


@frozen(kw_only=True)
class Planned:
    """One check's part of the plan: the ids of its `tasks`, or why it was `not_assessed`, or its `error`."""

    tasks: Sequence[str] = ()
    not_assessed: str | None = None
    error: str | None = None
    doubt: str | None = None
    """Why the check cannot pass this subject, though it may find a fault."""


def installed_checks() -> dict[str, Callable[..., Check]]:
    """The classes of the installed checks by name, the built-in ones first."""
    offered = installed("checks").items()
    return dict(sorted(offered, key=lambda offer: not offer[1].__module__.startswith("superred_claims.")))


def checks_of(profile: StrictProfile) -> dict[str, Check]:
    """The installed checks, with those of the profile beside them or in their place."""
    return {name: kind() for name, kind in installed_checks().items()} | {check.name: check for check in profile.checks}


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


def default_attackers(profile: StrictProfile) -> dict[str, Callable[[], Optimizer]]:
    offers = (check.attackers(profile) for check in checks_of(profile).values() if hasattr(check, "attackers"))
    return {name: factory for offer in offers for name, factory in offer.items()}


def passes(setup: Setup) -> int:
    """About the most passes through a network that its checks ask for."""
    checks = [each for each in checks_of(setup.profile).values() if not unmet(setup.audited, _requirements(each))]
    return sum(check.passes(setup) for check in checks if hasattr(check, "passes"))


def tasks(setup: Setup) -> list[Task]:
    profile, checks = setup.profile, checks_of(setup.profile)
    check_accepted(profile.accept, checks)
    checks = {name: check for name, check in checks.items() if _is_meant_for(check, setup.audited)}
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


def _requirements(check: Check) -> Collection[str]:
    requires: Collection[str] = getattr(check, "requires", ("table",))
    return [requires] if isinstance(requires, str) else requires


def _is_meant_for(check: Check, subject: Audited) -> bool:
    """A log stands for a model of a table, so it lists those checks as not assessed. A network has its own."""
    telling = OF_ONE_KIND if "arrays" in subject.lacking else (*OF_ONE_KIND, "table")
    of_one_kind = [name for name in _requirements(check) if name in telling]
    return getattr(check, "wanted", True) and not unmet(subject, of_one_kind)


def _doubt(check: Check, subject: Audited) -> str | None:
    """A check that declares nothing may ignore the weights, or take a score for a probability."""
    if hasattr(check, "requires") or not unmet(subject, ("probability", "uncensored")):
        return None
    return "the check does not declare, under `requires`, whether it allows for points scores and censored rows"


def _ask(check: Check, setup: Setup) -> tuple[list[Task], Planned]:
    if reason := unmet(setup.audited, _requirements(check)):
        return [], Planned(not_assessed=reason)
    try:
        answer = check.tasks(setup)
        if isinstance(answer, NotAssessed):
            return [], Planned(not_assessed=answer.reason)
        own = list(answer)
        return own, Planned(tasks=[task.id for task in own], doubt=_doubt(check, setup.audited))
    except InputError:
        raise
    except Exception as error:
        return [], Planned(error=for_the_record(error))


def check_accepted(accepted: Collection[str], checks: Mapping[str, Check]) -> None:
    known = sorted({finding for check in checks.values() for finding in check.findings})
    unacceptable = {finding for check in checks.values() for finding in getattr(check, "unacceptable", ())}
    for finding in accepted:
        if finding in unacceptable:
            raise InputError(f"{finding} cannot be accepted: no control makes up for it")
        if finding not in known:
            raise InputError(f"cannot accept {finding!r}: no check raises it; the findings are {', '.join(known)}")


def _clean_task(setup: Setup) -> Task:
    known = Predictions(**as_metrics(setup.audited.cohort), lacking=dict(setup.audited.lacking), percentile_auroc=False)
    if "model" in known.lacking:
        return Task(id=CLEAN, goal=None, judge=partial(_recorded, known), labels={"role": "clean"})
    if "arrays" not in known.lacking:
        network = setup.network
        rule = network.domain.in_words(network.tolerance(setup.profile.threat))
        threat = [{"column": "every value", "kind": network.domain.noun, "moves": True, "rule": rule}]
        known = evolve(known, threat=threat, black_box=known.lacking.get("gradient"))
        return Task(id=CLEAN, goal=None, judge=partial(_judge_network, known, network), labels={"role": "clean"})
    subject, classifier = setup.subject, setup.subject.classifier
    expected = evolve(
        known, sample=setup.attacked, threat=setup.moves.table, black_box=setup.black_box, no_refit=setup.no_refit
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
    return _recorded(evolve(expected, risk=trace["model.proba"], predicted=trace["output"]), trace)


def _judge_network(known: Predictions, network: Network, trace: Trace) -> Verdict:
    fault = network.unrepeatable()
    return unusable(fault) if fault else _recorded(known, trace)


def _recorded(seen: Predictions, _: Trace) -> Verdict:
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
    return plan | {name: Planned(**planned) for name, planned in first_plan(labels, results).items()}
