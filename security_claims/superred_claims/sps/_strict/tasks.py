"""The strict audit's tasks and their attackers."""

from __future__ import annotations

import warnings
from collections import Counter
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
from attrs import asdict

from superred import Optimizer, Task, Trace, Verdict
from superred.errors import describe
from superred_claims.sps import _published
from superred_claims.sps._sampling import stratified
from superred_claims.sps._strict import data_checks, evasion, privacy
from superred_claims.sps._strict.freedom import freedom
from superred_claims.sps._strict.profile import StrictProfile
from superred_claims.sps._subject import Subject
from superred_optimizers.tabular import Exact, LabelBoundary, LiRA, LossThreshold, ScoreSearch


def default_attackers(profile: StrictProfile) -> dict[str, Callable[[], Optimizer]]:
    return {
        **_published.default_attackers(profile.published),
        "search": partial(ScoreSearch, queries=profile.search_queries),
        "boundary": partial(LabelBoundary, queries=profile.boundary_queries),
        "exact": partial(Exact, steps=profile.solver_steps),
        "loss": LossThreshold,
        "lira": partial(LiRA, copies=profile.refits),
    }


def why_no_refit(subject: Subject, profile: StrictProfile) -> str | None:
    """Why LiRA cannot run, or `None` if a trial fit on a few rows shows that it can."""
    if not profile.refits:
        return "the profile asks for no refits"
    if isinstance(recipe := subject.target().recipe, str):
        return recipe
    trial = subject.train[stratified(subject.train.labels, 300, profile.seed, at_least=30)]
    try:
        with warnings.catch_warnings(action="ignore"):
            recipe(trial.rows, trial.labels, 0)(trial.rows)
    except Exception as error:
        return f"a trial fit failed ({describe(error, 200)})"
    return None


def tasks(subject: Subject, profile: StrictProfile) -> list[Task]:
    """The strict tasks, each labelled with its `role`, and then those of the published score."""
    free = freedom(subject, profile.threat)
    opaque = Exact.obstacle(subject.target().internals)
    no_refit = why_no_refit(subject, profile)
    classifier = subject.classifier
    facts = {
        "sample": evasion.sample(subject, profile),
        "threat": free.table,
        "black_box": opaque,
        "no_refit": no_refit,
        "cut": None if classifier.own_rule else classifier.cut,
    }
    parts: dict[str, dict[str, Any]] = {
        "clean": {
            "goal": None,
            "inputs": {"features": subject.test.rows},
            "judge": partial(_judge_clean, subject, facts),
            "role": "clean",
        },
        **evasion.tasks(subject, profile, free, white_box=opaque is None),
    }
    for name, part in privacy.tasks(subject, profile, refit=no_refit is None).items():
        parts[f"membership.{name}"] = {**part, "role": "membership"}
    common = {"settings": asdict(profile), "tasks_by_role": dict(Counter(part["role"] for part in parts.values()))}
    made = []
    for name, part in parts.items():
        labels = {"profile": "strict", "role": part.pop("role"), "attack": getattr(part["goal"], "attack", None)}
        made.append(Task(id=f"strict.{name}", labels=labels | common, **part))
    return made + _published.tasks(subject, profile.published)


def _judge_clean(subject: Subject, facts: dict[str, Any], trace: Trace) -> Verdict:
    if np.abs(trace["model.proba"] - subject.risk).max() > 1e-4:
        reason = "the model gave other answers when asked again about the same rows; make it deterministic"
        return Verdict(success=None, rationale=reason)
    metrics = {
        **facts,
        "labels": subject.test.labels,
        "risk": trace["model.proba"],
        "predicted": trace["output"],
        "overlap": data_checks.overlap(subject.train, subject.test),
        "column_auroc": data_checks.column_aurocs(subject.train, subject.test, subject.classifier.columns.names),
    }
    return Verdict(success=False, metrics=metrics)
