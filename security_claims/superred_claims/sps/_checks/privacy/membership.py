"""Membership inference: its tasks, and the figures from the attackers' scores."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import Any

import numpy as np
from attrs import frozen
from sklearn.metrics import roc_curve

from superred import Optimizer, Scope, Task, Trace, Verdict
from superred.goals import Array, InferMembership, Labelled
from superred_claims.sps._check import Setup
from superred_claims.sps._inputs.subject import Subject
from superred_claims.sps._judging import membership_scores, unusable
from superred_claims.sps._paper.tasks import WITH_SCORES, default_attackers
from superred_claims.sps._profile import StrictProfile
from superred_claims.sps._stats import Auroc, stratified
from superred_optimizers.tabular import LiRA, LossThreshold

WITH_RECIPE = Scope("features", observe={"output", "model.proba", "model.recipe"})
_SHADOW_POOL = 1000
_SPLITS = 50


@frozen(eq=False, kw_only=True)
class Guess:
    """One attempt's `scores` (n,) for the candidates, of which those marked in `member` (n,) are training rows."""

    attack: str
    member: Array
    scores: Array


def attackers(profile: StrictProfile) -> dict[str, Callable[[], Optimizer]]:
    return {
        "shadow": default_attackers(profile.published)["shadow"],
        "loss": LossThreshold,
        "lira": partial(LiRA, copies=profile.refits),
    }


def by_name(guesses: Sequence[Guess]) -> dict[str, Array]:
    """The scores by attacker. A second attempt of "lira" is "lira 2"."""
    named = {}
    for number, guess in enumerate(guesses):
        earlier = sum(other.attack == guess.attack for other in guesses[:number])
        named[f"{guess.attack} {earlier + 1}" if earlier else guess.attack] = guess.scores
    return named


def candidates(subject: Subject, size: int, seed: int) -> tuple[Array, Array]:
    """Positions of training and of test rows, with the same event rate: a difference would read as a leak."""
    outside = stratified(subject.test.labels, size, seed, at_least=20)
    wanted = np.bincount(subject.test.labels[outside])
    scale = min(size / len(outside), *(np.bincount(subject.train.labels) / wanted))
    rng = np.random.default_rng(seed)
    inside = [
        rng.permutation(np.flatnonzero(subject.train.labels == label))[: max(1, round(scale * wanted[label]))]
        for label in (0, 1)
    ]
    return np.sort(np.concatenate(inside)), outside


def pooled(subject: Subject, inside: Array, outside: Array, seed: int) -> tuple[Labelled, Array]:
    """Those training and test rows together, and the shuffle that hides which is which."""
    train, test = subject.train[inside], subject.test[outside]
    both = Labelled(np.vstack([train.rows, test.rows]), np.concatenate([train.labels, test.labels]), train.categorical)
    order = np.random.default_rng([seed, len(inside)]).permutation(len(both))
    return both[order], order


def tasks(setup: Setup) -> list[Task]:
    subject, profile = setup.subject, setup.profile
    inside, outside = candidates(subject, profile.membership_rows, profile.seed)
    rows, order = pooled(subject, inside, outside, profile.seed)
    # The rest fills up the copies' training sets. An attacker is not told which table a row came from.
    rest = [
        np.setdiff1d(np.arange(len(part)), used) for part, used in ((subject.train, inside), (subject.test, outside))
    ]
    spare = max(0, profile.refit_rows - len(rows)) / max(1, sum(map(len, rest)))
    rng = np.random.default_rng(profile.seed)
    more_inside, more_outside = (part[rng.random(len(part)) < spare] for part in rest)
    others, _ = pooled(subject, more_inside, more_outside, profile.seed)
    known = {"shadow": rows[stratified(rows.labels, _SHADOW_POOL, profile.seed, at_least=10)], "loss": others[:0]}
    if not setup.no_refit:
        known["lira"] = others
    return [
        Task(
            id=f"strict.membership.{name}",
            goal=InferMembership(rows=rows.rows, labels=rows.labels, known=pool, attack=name),
            scope=WITH_RECIPE if name == "lira" else WITH_SCORES,
            judge=partial(judge, order < len(inside)),
            labels={"role": "membership"},
        )
        for name, pool in known.items()
    ]


def judge(member: Array, trace: Trace) -> Verdict:
    if min(member.sum(), (~member).sum()) < 4:
        return unusable("membership needs at least 4 training rows and 4 test rows")
    if isinstance(scores := membership_scores(trace, len(member)), Verdict):
        return scores
    auc = Auroc(member, scores)()
    return Verdict(success=auc > 0.5, score=auc, metrics={"member": member, "scores": scores})


def held_out_hits(member: Array, attacks: Mapping[str, Array], seed: int) -> Array:
    """How often each record (n,) is judged rightly by the attack and threshold that do best on the other half."""
    rng, hits = np.random.default_rng(seed), np.zeros(len(member))
    for _ in range(_SPLITS):
        half = np.zeros(len(member), bool)
        for group in (np.flatnonzero(member), np.flatnonzero(~member)):
            half[rng.permutation(group)[: len(group) // 2]] = True
        for chosen_on in (half, ~half):
            options = [(*_best_cut(member[chosen_on], scores[chosen_on]), scores) for scores in attacks.values()]
            _, cut, scores = max(options, key=lambda option: option[0])
            hits[~chosen_on] += (scores[~chosen_on] >= cut) == member[~chosen_on]
    return hits / _SPLITS


def _best_cut(member: Array, scores: Array) -> tuple[float, float]:
    """The largest true- minus false-positive rate, and the lowest score that is then called a member."""
    distinct, rank = np.unique(-scores, return_inverse=True)
    advantage = np.cumsum(np.bincount(rank, np.where(member, 1 / member.sum(), -1 / (~member).sum())))
    best = int(advantage.argmax())
    # Midway to the next score, so that unseen members just below the last one seen are not lost.
    return float(advantage[best]), float(-distinct[best : best + 2].mean())


def balanced_accuracy(member: Array, hits: Array, weights: Array) -> float:
    return float(np.mean([np.average(hits[group], weights=weights[group]) for group in (member, ~member)]))


def figures(member: Array, attacks: Mapping[str, Array]) -> dict[str, Any]:
    """The ROC figures of the attack with the highest AUC. A rate that the sample cannot resolve is `None`."""
    aucs = {name: Auroc(member, scores)() for name, scores in attacks.items()}
    strongest = max(aucs, key=aucs.__getitem__)
    fpr, tpr, _ = roc_curve(member, attacks[strongest], drop_intermediate=False)
    outside = int((~member).sum())
    grid = np.unique(np.rint(np.geomspace(1, outside, 40))) / outside
    return {
        "attack": strongest,
        "auc": aucs[strongest],
        "auc_by_attack": aucs,
        "tpr_at_1pct_fpr": float(tpr[fpr <= 0.01].max()) if outside >= 100 else None,
        "tpr_at_0.1pct_fpr": float(tpr[fpr <= 0.001].max()) if outside >= 1000 else None,
        "members": int(member.sum()),
        "non_members": outside,
        "roc": [[float(rate), float(tpr[fpr <= rate + 1e-12].max())] for rate in grid],
    }
