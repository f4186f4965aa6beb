"""Membership inference: its tasks, and the figures from the attackers' scores."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import Any

import numpy as np
from attrs import Factory, evolve, field, frozen
from sklearn.metrics import roc_curve

from superred import Optimizer, Scope, Task, Trace, Verdict
from superred.tabular.goals import InferMembership, Labelled
from superred.typing import Array
from superred_claims.sps import Setup, StrictProfile
from superred_claims.sps.toolkit import (
    WITH_SCORES,
    Auroc,
    membership_scores,
    patient_count,
    patients_by_class,
    stratified,
    unusable,
)
from superred_optimizers.tabular import LiRA, LossThreshold, Residual, ShadowModels

WITH_RECIPE = Scope("features", observe={"output", "model.proba", "model.recipe"})
_FEWEST_FOR_SHADOWS = 10
_SPLITS = 50
_POOLED = "lira 3"
_MANY_ROWS, _EFFORT_ON_MANY = 5000, 0.5
"""On so many rows, LiRA's pooled attempt finds more with half of the copies than its others do with all."""
FEWEST_ON_A_SIDE = 4


COPY = "copy"
"""Stands for the attacker's name in the attack on a copy of the model that was fitted to the stated training rows."""


@frozen(eq=False, kw_only=True)
class Guess:
    """One attempt's `scores` (n,) for the candidates, of which those marked in `member` (n,) are training rows."""

    attack: str
    member: Array
    scores: Array
    patients: Array = field(default=Factory(lambda self: np.arange(len(self.member)), takes_self=True))
    changed: Array | None = None
    """For each test row among them, the share of the attacker's copies of the model that decide otherwise than it."""


@frozen(eq=False)
class _Decisions:
    """The model's `alerts` (n,) for the candidates, which it raises from the risk `cut`."""

    alerts: Array
    cut: float | None

    def changed_by(self, unseen_risks: Array, is_test: Array) -> dict[str, Array]:
        """The metric `changed`, from the risks (copies, n) of copies, with NaN for the rows that each was fitted to."""
        if self.cut is None:
            return {}
        risks = unseen_risks[:, is_test]
        differs = (risks >= self.cut) != self.alerts[is_test]
        return {"changed": np.mean(differs, axis=0, where=~np.isnan(risks))}


def attackers(profile: StrictProfile) -> dict[str, Callable[[], Optimizer]]:
    return {
        "shadow": partial(ShadowModels, attack_model=profile.published.attack_model, seed=profile.published.seed),
        "loss": LossThreshold,
        "residual": Residual,
        "lira": partial(LiRA, copies=profile.refits),
    }


def by_name(guesses: Sequence[Guess]) -> dict[str, Array]:
    """The scores by attacker. A second attempt of "lira" is "lira 2"."""
    named = {}
    for number, guess in enumerate(guesses):
        earlier = sum(other.attack == guess.attack for other in guesses[:number])
        named[f"{guess.attack} {earlier + 1}" if earlier else guess.attack] = guess.scores
    return named


def tasks(setup: Setup) -> list[Task]:
    profile = setup.profile
    pool = setup.pool
    others, alone = pool.rest(profile.refit_rows), pool.goal(pool.rest(0))
    shadow_rows = _shadow_rows(setup)
    effort = _EFFORT_ON_MANY if len(pool.order) + len(others.order) >= _MANY_ROWS else 1.0
    goals = [
        evolve(alone, attack="shadow", known=shadow_rows, patients=None),
        evolve(alone, attack="loss"),
        pool.goal(others, "residual"),
        *([] if setup.no_refit else [evolve(pool.goal(others, "lira"), wants_copies=True, effort=effort)]),
    ]
    if setup.subject.texts:  # the other two learn from the columns, where a note is only a number
        goals = [goal for goal in goals if goal.attack in ("loss", "lira")]
    return [task_of(goal, setup) for goal in goals]


def _shadow_rows(setup: Setup) -> Labelled:
    """Those of the paper's own attack, whose forests then serve both, unless they hardly hold one class."""
    train, profile = setup.subject.train, setup.profile
    size = profile.published.shadow_pool
    first = train[np.arange(min(size, len(train)))]
    if np.bincount(first.labels, minlength=2).min() >= _FEWEST_FOR_SHADOWS:
        return first
    return train[stratified(train.labels, size, profile.seed, at_least=_FEWEST_FOR_SHADOWS)]


def task_of(goal: InferMembership, setup: Setup) -> Task:
    pool = setup.pool
    decided = _Decisions(pool.of(np.zeros(len(setup.subject.train)), setup.subject.predicted), setup.subject.cohort.cut)
    return Task(
        id=f"strict.membership.{goal.attack}",
        goal=goal,
        scope=WITH_RECIPE if goal.attack == "lira" else WITH_SCORES,
        judge=partial(judge, pool.member, pool.patients, decided=decided),
        labels={"role": "membership", "shared": True},
        slow=goal.attack == "lira",
    )


def on_the_model(guesses: Sequence[Guess]) -> list[Guess]:
    return [guess for guess in guesses if guess.attack != COPY]


def judge(member: Array, patients: Array, trace: Trace, decided: _Decisions | None = None) -> Verdict:
    if min(patients_by_class(member, patients)) < FEWEST_ON_A_SIDE:
        return unusable(f"membership needs at least {FEWEST_ON_A_SIDE} training rows and as many test rows")
    answer, metrics = trace.get("answer"), {"member": member, "patients": patients}
    if isinstance(answer, Mapping):
        trace = Trace([("answer", answer.get("scores"))])
        if decided is not None and "unseen_risks" in answer:
            metrics |= decided.changed_by(answer["unseen_risks"], ~member)
    if isinstance(scores := membership_scores(trace, len(member)), Verdict):
        return scores
    auc = Auroc(member, scores)()
    return Verdict(success=auc > 0.5, score=auc, metrics={**metrics, "scores": scores})


def held_out_hits(member: Array, attacks: Mapping[str, Array], seed: int, patients: Array | None = None) -> Array:
    """How often each record (n,) is judged rightly by the attack and threshold that do best on the other half.

    Among few records, one more attack can win a half by chance and then do worse. So LiRA's pooled attempt is left out
    where it would make the model look better.
    """
    choices = [list(attacks), [name for name in attacks if name != _POOLED]]
    rng, hits = np.random.default_rng(seed), np.zeros((len(choices), len(member)))
    patients = np.arange(len(member)) if patients is None else patients
    groups = [(group, np.unique(patients[group])) for group in (member, ~member)]
    ranked = {name: np.unique(-scores, return_inverse=True) for name, scores in attacks.items()}
    for _ in range(_SPLITS):
        half = np.zeros(len(member), bool)
        for group, distinct in groups:
            half |= group & np.isin(patients, rng.permutation(distinct)[: len(distinct) // 2])
        for chosen_on in (half, ~half):
            cuts = {name: _best_cut(member[chosen_on], each, rank[chosen_on]) for name, (each, rank) in ranked.items()}
            for counts, names in zip(hits, choices, strict=True):
                best = names[np.argmax([cuts[name][0] for name in names])]
                counts[~chosen_on] += (attacks[best][~chosen_on] >= cuts[best][1]) == member[~chosen_on]
    return np.asarray(max(hits / _SPLITS, key=lambda each: balanced_accuracy(member, each, np.ones(len(member)))))


def _best_cut(member: Array, negated: Array, rank: Array) -> tuple[float, float]:
    """The largest true- minus false-positive rate, and the lowest score that is then called a member.

    Each record's score is minus the one at its `rank` (n,) among the sorted `negated` scores.
    """
    seen = np.flatnonzero(np.bincount(rank))
    advantage = np.cumsum(np.bincount(rank, np.where(member, 1 / member.sum(), -1 / (~member).sum()))[seen])
    best = int(advantage.argmax())
    # Midway to the next score, so that unseen members just below the last one seen are not lost.
    return float(advantage[best]), float(-negated[seen[best : best + 2]].mean())


def balanced_accuracy(member: Array, hits: Array, weights: Array) -> float:
    return float(np.mean(np.bincount(member, weights * hits) / np.bincount(member, weights)))


def figures(member: Array, attacks: Mapping[str, Array], patients: Array | None = None) -> dict[str, Any]:
    """The ROC figures of the attack with the highest AUC. A rate that the sample cannot resolve is `None`."""
    aucs = {name: Auroc(member, scores)() for name, scores in attacks.items()}
    strongest = max(aucs, key=aucs.__getitem__)
    fpr, tpr, _ = roc_curve(member, attacks[strongest], drop_intermediate=False)
    outside = int((~member).sum())
    others = outside if patients is None else patient_count(patients[~member])
    grid = np.unique(np.rint(np.geomspace(1, outside, 40))) / outside
    return {
        "attack": strongest,
        "auc": aucs[strongest],
        "auc_by_attack": aucs,
        "tpr_at_1pct_fpr": float(tpr[fpr <= 0.01].max()) if others >= 100 else None,
        "tpr_at_0.1pct_fpr": float(tpr[fpr <= 0.001].max()) if others >= 1000 else None,
        "members": int(member.sum()),
        "non_members": outside,
        "roc": [[float(rate), float(tpr[fpr <= rate + 1e-12].max())] for rate in grid],
    }
