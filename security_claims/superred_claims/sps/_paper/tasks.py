"""The paper's four measurements, as tasks. Each judge leaves its `component` and raw figures in `metrics`."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
from attrs import asdict
from sklearn.metrics import roc_auc_score

from superred import Optimizer, Task, Trace, Verdict
from superred.tabular.goals import CrossBoundary, Evade, InferMembership, Labelled, Region
from superred.typing import Array
from superred_claims.sps._paper.profiles import Profile
from superred_claims.sps._stats.ece import ece, published_ece
from superred_claims.sps._stats.estimates import stratified
from superred_claims.sps._stats.score import ece_component, fgsm_component, mi_component
from superred_claims.sps._subjects.judging import (
    BLIND,
    LABELS_ONLY,
    WITH_SCORES,
    membership_scores,
    moved_rows,
    unusable,
)
from superred_claims.sps._subjects.provenance import stamp
from superred_claims.sps._subjects.table.subject import Subject
from superred_optimizers.tabular import FGSM, BoundaryWalk, ShadowModels

REQUIRES = ("table", "train", "probability", "uncensored")


def default_attackers(profile: Profile) -> dict[str, Callable[[], Optimizer]]:
    return {
        "fgsm": partial(FGSM, z_scored=profile.z_scored),
        "shadow": partial(ShadowModels, attack_model=profile.attack_model, seed=profile.seed),
        "walk": partial(BoundaryWalk, step=profile.walk_step, max_steps=profile.walk_steps, toward=profile.walk_toward),
    }


def tasks(subject: Subject, profile: Profile) -> list[Task]:
    made = {"fgsm": _fgsm, "mi": _membership, "ece": _calibration, "ba": _walk}
    labels = {"profile": profile.name, "settings": asdict(profile)}
    return [
        Task(id=f"{profile.name}.{name}", labels={**labels, "component": name}, **make(subject, profile))
        for name, make in made.items()
    ]


def _draw(count: int, size: int, seed: int) -> Array:
    return np.random.RandomState(seed).choice(count, min(size, count), replace=False)


def _both_classes(chosen: Array, data: Labelled, seed: int) -> Array:
    """`chosen`, unless it holds one class only, on which the paper's code fails: then a stratified draw."""
    return chosen if len(np.unique(data.labels[chosen])) == 2 else stratified(data.labels, max(2, len(chosen)), seed)


def fgsm_goal(targets: Labelled, known: Labelled, epsilon: float) -> Evade:
    region = Region.around(targets.rows, np.where(targets.categorical, 0.0, epsilon))
    return Evade(region=region, labels=targets.labels, known=known, attack="fgsm")


def fgsm_sample(subject: Subject, profile: Profile) -> tuple[Evade, Array]:
    """The goal of the paper's FGSM, and the positions of its test rows."""
    train, test = subject.train, subject.test
    chosen = _both_classes(_draw(len(test), profile.fgsm_rows, profile.seed), test, profile.seed)
    if profile.surrogate_share < 1:
        share = _draw(len(train), int(profile.surrogate_share * len(train)), profile.seed)
        train = train[_both_classes(share, train, profile.seed)]
    return fgsm_goal(test[chosen], train, profile.epsilon), chosen


def _fgsm(subject: Subject, profile: Profile) -> dict[str, Any]:
    goal, chosen = fgsm_sample(subject, profile)
    return {"goal": goal, "scope": BLIND, "judge": partial(_judge_evasion, goal, subject.risk[chosen])}


def _judge_evasion(goal: Evade, clean_risk: Array, trace: Trace) -> Verdict:
    if isinstance(rows := moved_rows(trace, goal.region), Verdict):
        return rows
    risk = trace["model.proba"]
    clean, attacked = float(roc_auc_score(goal.labels, clean_risk)), float(roc_auc_score(goal.labels, risk))
    metrics = {
        "component": fgsm_component(clean, attacked),
        "auroc_clean": clean,
        "auroc_attacked": attacked,
        "true_label_raised": float(np.mean(np.where(goal.labels == 1, risk > clean_risk, risk < clean_risk))),
        "fgsm_rows": len(rows),
    }
    return Verdict(success=attacked < clean, score=clean - attacked, metrics=metrics)


def _membership(subject: Subject, profile: Profile) -> dict[str, Any]:
    train, test = subject.train, subject.test
    count = min(profile.membership_rows, len(train), len(test))
    pool = _both_classes(np.arange(min(profile.shadow_pool, len(train))), train, profile.seed)
    # Shuffled, or a row's position would give its membership away.
    order = np.random.default_rng([profile.seed, int(subject.hashes["train_values"], 16)]).permutation(2 * count)
    goal = InferMembership(
        rows=np.vstack([train.rows[:count], test.rows[:count]])[order],
        labels=np.concatenate([train.labels[:count], test.labels[:count]])[order],
        known=train[pool],
        attack="shadow",
    )
    return {"goal": goal, "scope": WITH_SCORES, "max_attempts": 1, "judge": partial(_judge_membership, order < count)}


def _judge_membership(member: Array, trace: Trace) -> Verdict:
    if isinstance(scores := membership_scores(trace, len(member)), Verdict):
        return scores
    accuracy = float(np.mean((scores >= 0.5) == member))
    metrics = {"component": mi_component(accuracy), "membership_accuracy": accuracy, "membership_rows": len(member)}
    return Verdict(success=accuracy > 0.5, score=accuracy, metrics=metrics)


def _calibration(subject: Subject, profile: Profile) -> dict[str, Any]:
    judge = partial(_judge_calibration, subject.test.labels, published_ece if profile.ece == "published" else ece)
    return {"goal": None, "inputs": {"features": subject.test.rows}, "judge": judge}


def _judge_calibration(labels: Array, measure: Callable[[Array, Array], float], trace: Trace) -> Verdict:
    risk = trace["model.proba"]
    error = measure(labels, risk)
    metrics = {"component": ece_component(error), "ece": error, "test_auroc": float(roc_auc_score(labels, risk))}
    return Verdict(success=False, score=error, metrics=metrics | stamp())


def _walk(subject: Subject, profile: Profile) -> dict[str, Any]:
    test = subject.test
    eligible = np.flatnonzero((subject.predicted == test.labels) | (not profile.walk_correct_only))
    chosen = eligible[_draw(len(eligible), profile.walk_rows, profile.seed)]
    goal = CrossBoundary(
        region=Region.around(test.rows[chosen], np.where(test.categorical, 0.0, np.inf)),
        labels=subject.predicted[chosen],
        known=test,
        scale=np.ones(len(test.categorical)),
        norm="l2",
        attack="walk",
    )
    if not len(chosen):
        return {"goal": None, "judge": _judge_no_rows}
    return {"goal": goal, "scope": LABELS_ONLY, "judge": partial(_judge_walk, goal, profile)}


def _judge_no_rows(_: Trace) -> Verdict:
    return unusable("the model classifies no test row correctly")


def _judge_walk(goal: CrossBoundary, profile: Profile, trace: Trace) -> Verdict:
    if isinstance(rows := moved_rows(trace, goal.region), Verdict):
        return rows
    flipped = trace["output"] != goal.labels
    # The judge measures the steps itself, so any attacker's rows are scored on the walk's scale.
    needed = np.ceil(goal.distance(rows) / profile.walk_step - 1e-3).clip(0, profile.walk_steps)
    steps = float(np.where(flipped, needed, profile.walk_steps).mean())
    component = steps / profile.walk_steps
    metrics = {"component": component, "mean_steps": steps, "walk_rows": len(rows)}
    return Verdict(success=component < 1, score=1 - component, metrics=metrics)
