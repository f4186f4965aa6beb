"""The tasks of a strict audit: the clean one, and those that its checks ask for."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial

import numpy as np
from attrs import asdict, evolve

from superred import InputError, Optimizer, Task, Trace, Verdict
from superred.typing import Array
from superred_claims.sps._engine.acceptances import check_accepted
from superred_claims.sps._engine.check import Check, Options, Predictions, Setup, as_metrics
from superred_claims.sps._engine.plan import Planned, checks_of, make_plan
from superred_claims.sps._engine.profile import StrictProfile, settings_of
from superred_claims.sps._sections.section import BOTH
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
_UNDECLARED = "the check does not declare, under `requires`, whether it allows for points scores and censored rows"


def default_attackers(profile: StrictProfile) -> dict[str, Callable[[], Optimizer]]:
    offers = (Options.of(check).attackers(profile) for check in checks_of(profile).values())
    return {name: factory for offer in offers for name, factory in offer.items()}


def forecast_passes(setup: Setup) -> int:
    """About the most passes through a network, or a model of text, that its checks ask for."""
    options = map(Options.of, _called_for(setup).values())
    return sum(each.passes(setup) for each in options if not unmet(setup.audited, each.of_subject))


def audit_tasks(setup: Setup) -> list[Task]:
    """Every task is labelled with the whole plan."""
    profile, subject, checks = setup.profile, setup.audited, _called_for(setup)
    check_accepted(profile.accept, checks_of(profile))
    clean = _clean_task(setup)
    excused, has_notes = partial(_excused, subject), "text" not in subject.lacking
    tasks, plan = make_plan(
        checks, setup, excused=excused, marked=_with_role, fatal=(InputError,), confidential=has_notes
    )
    if unmet(subject, ("probability", "uncensored")):
        # A check that declares nothing may ignore the weights, or take a score for a probability.
        for name, check in checks.items():
            if Options.of(check).requires is None:
                plan[name] = evolve(plan[name], doubt=_UNDECLARED)
    common = {
        "profile": profile.name,
        "settings": settings_of(profile, checks.values()),
        "plan": {name: asdict(planned) for name, planned in plan.items()},
    }
    return [
        evolve(task, labels={**common, "attack": getattr(task.goal, "attack", None), **task.labels})
        for task in (clean, *tasks)
    ]


def _called_for(setup: Setup) -> dict[str, Check]:
    """The checks for this kind of subject. If one answer is asked for, they are those that it can have alone."""
    checks, only = checks_of(setup.profile), setup.profile.only
    options = {name: Options.of(check) for name, check in checks.items()}
    of_another = {name for name, each in options.items() if only and each.answer not in (only, BOTH)}
    return {
        name: checks[name]
        for name, each in options.items()
        if _is_meant_for(each, setup.audited) and of_another.isdisjoint((name, *each.needs))
    }


def _is_meant_for(options: Options, subject: Audited) -> bool:
    """A log stands for a model of a table, so it lists those checks as not assessed. The other kinds have their own."""
    telling = OF_ONE_KIND if "model" in subject.lacking else (*OF_ONE_KIND, "rows", "table")
    return options.wanted and not unmet(subject, [name for name in options.of_subject if name in telling])


def _excused(subject: Audited, options: Options) -> Planned | None:
    reason = unmet(subject, options.of_subject)
    return Planned(not_assessed=reason) if reason else None


def _with_role(name: str, task: Task) -> Task:
    return evolve(task, labels={"role": name, **task.labels})


def _clean_task(setup: Setup) -> Task:
    known = Predictions(**as_metrics(setup.audited.cohort), lacking=dict(setup.audited.lacking))
    if "model" in known.lacking:
        return Task(id=CLEAN, goal=None, judge=partial(_recorded, known), labels={"role": "clean"})
    if "arrays" not in known.lacking:
        network = setup.network
        rule = network.domain.in_words(network.tolerance(setup.profile.threat))
        threat = [{"column": "every value", "kind": network.domain.noun, "moves": True, "rule": rule}]
        known = evolve(known, threat=threat, black_box=known.lacking.get("gradient"))
        return Task(id=CLEAN, goal=None, judge=partial(_judge_network, known, network), labels={"role": "clean"})
    subject, classifier = setup.subject, setup.subject.classifier
    if subject.texts:
        expected = evolve(known, threat=[setup.profile.threat.for_text()], black_box=known.lacking["table"])
    else:
        black_box = "its security was not assessed" if setup.profile.only else setup.black_box
        expected = evolve(known, sample=setup.attacked, threat=setup.moves.table, black_box=black_box)
    expected = evolve(expected, no_refit=setup.no_refit)
    judge = partial(_judge_clean, expected, classifier, subject.test.rows)
    return Task(id=CLEAN, goal=None, inputs={"features": subject.test.rows}, judge=judge, labels={"role": "clean"})


def _judge_clean(expected: Predictions, classifier: Classifier, rows: Array, trace: Trace) -> Verdict:
    if np.abs(trace["model.proba"] - expected.risk).max() > _SAME_RISK:
        return unusable("the model gave other answers when asked again about the same rows; make it deterministic")
    shift = _shift_with_batch(classifier, rows, expected.risk)
    if shift > _SAME_RISK:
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
