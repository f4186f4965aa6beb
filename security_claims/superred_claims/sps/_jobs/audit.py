"""The SPS claim, its attackers, and the one call that runs them through a controller."""

from __future__ import annotations

import os
import warnings
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from functools import partial, update_wrapper
from typing import Any, TypeAlias, cast

import joblib
from attrs import asdict, evolve

from superred import Controller, InputError, Optimizer, SecurityClaim, TaskResult
from superred_claims.sps._engine.aggregate import strict_report
from superred_claims.sps._engine.audit_tasks import audit_tasks, default_attackers, forecast_passes
from superred_claims.sps._engine.check import Check, Setup
from superred_claims.sps._engine.plan import SCOPE, ByGoal, installed_checks
from superred_claims.sps._engine.profile import STRICT, StrictProfile
from superred_claims.sps._jobs.monitor import run as monitoring
from superred_claims.sps._jobs.monitor.report import Monitoring
from superred_claims.sps._jobs.served import SERVED, rows_forecast, smaller_attack
from superred_claims.sps._paper import tasks as paper
from superred_claims.sps._paper.profiles import DESCRIBED, PUBLISHED, Profile
from superred_claims.sps._paper.report import paper_report
from superred_claims.sps._sections.report import Report
from superred_claims.sps._subjects.cohort import Audited, unmet
from superred_claims.sps._subjects.network.subject import Network
from superred_claims.sps._subjects.provenance import about
from superred_claims.sps._subjects.table.subject import Subject
from superred_targets.classifier import reachable

Factory: TypeAlias = Callable[[], Optimizer]
AnyProfile: TypeAlias = Profile | StrictProfile

PROFILES: dict[str, AnyProfile] = {"strict": STRICT, "published": PUBLISHED, "described": DESCRIBED}

_MOST_CORES = 4  # the longest task is about a quarter of an audit, so more would only take memory


def resolve(profile: AnyProfile | str, subject: Audited) -> AnyProfile:
    if not isinstance(profile, str):
        return profile
    if profile not in PROFILES:
        raise InputError(f"unknown profile {profile!r}; choose from {list(PROFILES)}")
    if not isinstance(subject, Subject):
        return PROFILES[profile]
    if profile == STRICT.name and subject.classifier.adapted.quota:
        return SERVED
    return PROFILES[profile].for_z_scored() if subject.z_scored else PROFILES[profile]


def claim(subject: Audited, profile: AnyProfile | str = "strict") -> SecurityClaim[Report]:
    """Make the audit into a claim, for a `Controller` of your own.

    Args:
        subject: What to audit, as for `run`.
        profile: As for `run`.

    Returns:
        The claim. Each task narrows `SCOPE` to what its attacker is allowed.
    """
    return _claim(subject, resolve(profile, subject), replaced=())


def _claim(subject: Audited, profile: AnyProfile, replaced: Collection[str]) -> SecurityClaim[Report]:
    checks: Sequence[Check] = ()
    if isinstance(profile, StrictProfile):
        tasks, checks = audit_tasks(Setup(subject, profile, replaced)), profile.checks
    elif reason := unmet(subject, paper.REQUIRES):
        raise InputError(f"the {profile.name} profile cannot be used, as {reason}; use the strict profile")
    else:
        tasks = paper.tasks(cast(Subject, subject), profile)
    label = about(subject, [*_changes(subject, profile), *smaller_attack(subject, profile)], replaced)
    labelled = [evolve(task, labels={**task.labels, **label}) for task in tasks]
    # Under the public function's name, by which a store finds it again.
    report = update_wrapper(partial(_audit_report, checks=checks), aggregate)
    return SecurityClaim(f"{profile.name} audit of {subject.name}", labelled, report)


def _changes(subject: Audited, profile: AnyProfile) -> list[str]:
    if profile.name not in PROFILES:
        return []
    standard = asdict(resolve(profile.name, subject))
    changed = [
        name
        for name, value in asdict(profile).items()
        if value != standard.get(name) and name not in ("threat", "accept", "only")
    ]
    return [f"These settings differ from the {profile.name} profile: {', '.join(changed)}."] if changed else []


def aggregate(task_results: Sequence[TaskResult], *, checks: Iterable[Check] = ()) -> Report | Monitoring:
    """Turn the task results of an audit, or of monitoring, into its report.

    A task that erred, timed out, went unjudged or belongs to no check leaves no score.

    Args:
        task_results: Those of a run of `claim` or of `monitor`, maybe from a store.
        checks: Those that ran and that are not installed.

    Returns:
        The report.

    Raises:
        InputError: If the results are of another claim.
    """
    if any(result.id == monitoring.PLANS for result in task_results):
        return monitoring.aggregate(task_results, checks=checks)
    return _audit_report(task_results, checks=checks)


def _audit_report(task_results: Sequence[TaskResult], *, checks: Iterable[Check]) -> Report:
    labelled = [result.labels for result in task_results if {"profile", "settings"} <= result.labels.keys()]
    if any(labels["profile"] == STRICT.name for labels in labelled):
        return strict_report(task_results, checks)
    if not labelled:
        raise InputError("aggregate() needs the task results of an SPS claim")
    return paper_report(task_results, labelled[0]["settings"])


def attackers(subject: Audited, profile: AnyProfile | str = "strict", **replacements: Factory) -> Factory:
    """Make the `optimizer_factory` for `claim`, which gives each task to its attacker.

    Args:
        subject: What to audit, as for `run`.
        profile: As for `run`.
        **replacements: Optimizer factories, by the name of the attacker that each replaces.

    Returns:
        The factory.

    Raises:
        InputError: If the profile has no attacker of such a name.
    """
    settings = resolve(profile, subject)
    factories = (
        default_attackers(settings) if isinstance(settings, StrictProfile) else paper.default_attackers(settings)
    )
    if unknown := replacements.keys() - factories.keys():
        raise InputError(f"this profile has no attacker {min(unknown)!r}; it has {list(factories)}")
    return partial(ByGoal, {**factories, **replacements})


def forecast(subject: Audited, profile: AnyProfile | str = "strict") -> int:
    """Estimate an audit's work. It warns if a service's total of rows may not be enough.

    Args:
        subject: What to audit, as for `run`.
        profile: As for `run`.

    Returns:
        About the most rows that the model will be asked to score; for a network, passes.
    """
    settings = resolve(profile, subject)
    if isinstance(subject, Network) and isinstance(settings, StrictProfile):
        return int(float(f"{forecast_passes(Setup(subject, settings)):.2g}"))
    if not isinstance(subject, Subject):
        return 0
    rows, quota = rows_forecast(subject, settings), subject.classifier.adapted.quota
    if quota and rows > quota.rows:
        warnings.warn(
            f"the audit may need {rows:,} rows, and --max-rows allows {quota.rows:,}; if they run out, it has no score",
            stacklevel=2,
        )
    return rows


@reachable()
def run(
    subject: Audited,
    profile: AnyProfile | str = "strict",
    *,
    replace: Mapping[str, Factory] | None = None,
    accept: Mapping[str, str] | None = None,
    only: str | None = None,
    **options: Any,
) -> Report:
    """Audit a prepared subject.

    Args:
        subject: From `prepare`, `prepare_log`, `prepare_network` or `variant`.
        profile: "strict", "published" or "described"; or a profile with your own settings.
        replace: Optimizer factories, by the name of the attacker that each replaces.
        accept: By a finding's id, the reason for which you take that risk.
        only: "clinical", to skip the attacks and give that answer alone.
        **options: Those of `Controller`, such as `store` and `cores`.

    Returns:
        The report, which is a `StrictReport` under the strict profile.

    Raises:
        InputError: If the profile, an attacker's name or a finding's id is unknown, or does not fit the subject.
    """
    settings = resolve(profile, subject)
    if accept or only:
        if not isinstance(settings, StrictProfile):
            raise InputError("only the strict profile has findings to accept, and a clinical answer")
        settings = evolve(settings, accept={**settings.accept, **(accept or {})}, only=only or settings.only)
    if isinstance(subject, Subject) and subject.classifier.adapted.quota:
        forecast(subject, settings)
    if not (options.get("isolate") or options.get("cluster")):
        cores = 1 if "concurrency" in options else _cores(subject, settings, replace)
        # In one process the tasks would only contend for the interpreter.
        options = {"concurrency": 1, "cores": cores, **options}
    controller = Controller(
        optimizer_factory=attackers(subject, settings, **(replace or {})),
        target_factory=subject.target,
        security_claim=_claim(subject, settings, replace or ()),
        scope=SCOPE,
        seed=settings.seed,
        **options,
    )
    with subject.in_use():
        results = controller.run_sync().task_results
    # Not `result.aggregate()`: an audit in which every task failed still has a report, which says why.
    return controller.security_claim.aggregate(results)


def _cores(subject: Audited, profile: AnyProfile, replace: Mapping[str, Factory] | None) -> int:
    """How many cores an audit uses unless told. A user's own code stays in this process, since it may keep state."""
    given = set(map(type, profile.checks)) if isinstance(profile, StrictProfile) else set()
    own_checks = given and not given <= set(map(type, installed_checks().values()))
    if replace or own_checks or not (isinstance(subject, Subject) and subject.classifier.from_library):
        return 1
    cores = min(_MOST_CORES, int(joblib.cpu_count()))
    limit = os.environ.get("OMP_NUM_THREADS", "")
    if limit.isdecimal() and int(limit):
        cores = min(cores, int(limit))
    return 1 if cores > 1 and subject.classifier.has_own_code else cores
