"""Membership inference from the probability of the true label."""

from __future__ import annotations

import numpy as np
from attrs import field, frozen, validators
from scipy.ndimage import uniform_filter1d
from scipy.special import expit, logit
from scipy.stats import norm

from superred import BlockingSession, InputError
from superred.tabular.goals import InferMembership
from superred.typing import Array
from superred_optimizers._goal import goal_of

_FEWEST_COPIES = 4
_LEAST_SD = 1e-6
_NEIGHBOURS, _FEWEST_NEIGHBOURS = 0.2, 20  # a share of the rows with the same label


def _confidence(risk: Array, labels: Array) -> Array:
    return np.where(labels == 1, risk, 1 - risk)


@frozen
class LossThreshold:
    """A row is likelier a member the more probability its true label gets (Yeom et al., arXiv 1709.01604).

    It attempts twice: with that probability, and with its rank within the row's class, since a rare class is less
    confident throughout.
    """

    def attack(self, session: BlockingSession) -> None:
        goal = goal_of(session, InferMembership)
        confidence = _confidence(session.query({"features": goal.rows})["model.proba"], goal.labels)
        session.attempt(answer=confidence)
        rank = np.empty(len(confidence))
        for label in (0, 1):
            group = confidence[goal.labels == label]
            rank[goal.labels == label] = np.searchsorted(np.sort(group), group) / len(group)
        if session.remaining("attempts"):
            session.attempt(answer=rank)


@frozen(kw_only=True)
class LiRA:
    """The likelihood-ratio attack on membership (Carlini et al., arXiv 2112.03570).

    The first attempt compares the model's confidence with that of copies that did and did not see the row (online); the
    second, with only those that did not (offline). The third is the first with its gap and variance pooled over the
    rows that get a like confidence, which few copies estimate far better than one row's own.

    Args:
        copies: How many are refitted from `model.recipe`, each on half of the candidates and known rows. The
            goal's `effort` scales it, down to 4.
    """

    copies: int = field(default=8, validator=validators.ge(_FEWEST_COPIES))

    def attack(self, session: BlockingSession) -> None:
        goal = goal_of(session, InferMembership)
        refit = session.query()["model.recipe"]
        if isinstance(refit, str):
            raise InputError(f"the model cannot be refitted: {refit}")
        rows, labels = np.vstack([goal.rows, goal.known.rows]), np.concatenate([goal.labels, goal.known.labels])
        patients = np.arange(len(rows)) if goal.patients is None else goal.patients
        _, first_row, patient = np.unique(patients, return_index=True, return_inverse=True)
        risks, seen = [], []
        for _ in range(max(_FEWEST_COPIES, int(self.copies * goal.effort)) // 2):
            # A patient goes whole into one half, by the label of their first row.
            half = _stratified_half(labels[first_row], session.rng)[patient]
            for chosen in (half, ~half):
                session.remaining("seconds")  # lets a deadline or Ctrl-C end the attack between two fits
                risks.append(refit(rows[chosen], labels[chosen], int(session.rng.integers(2**31)))(goal.rows))
                seen.append(chosen[: len(goal.rows)])
        confidence = _confidence(np.stack([session.query({"features": goal.rows})["model.proba"], *risks]), goal.labels)
        # Trees answer exactly 0 and 1, which are set just beyond the most extreme other answer.
        inner = confidence[(confidence > 0) & (confidence < 1)]
        edge = max(1e-12, min(inner.min(initial=0.01), 1 - inner.max(initial=0.99)) / 2)
        signal = logit(confidence.clip(edge, 1 - edge))
        inside, outside = (_fit(signal[1:], mask) for mask in (np.array(seen), ~np.array(seen)))
        ratio = norm.logpdf(signal[0], *inside) - norm.logpdf(signal[0], *outside)
        with_copies = {"scores": squash(ratio), "unseen_risks": np.where(seen, np.nan, risks)}
        session.attempt(answer=with_copies if goal.wants_copies else squash(ratio))
        if session.remaining("attempts"):
            session.attempt(answer=squash((signal[0] - outside[0]) / outside[1]))
        if session.remaining("attempts"):
            session.attempt(answer=squash(_pooled_ratio(signal, np.array(seen), inside[0], outside[0], goal.labels)))


def _pooled_ratio(signal: Array, seen: Array, inside: Array, outside: Array, labels: Array) -> Array:
    """The log-likelihood ratio (n,) of the model's `signal` (1 + copies, n), between each row's two means (n,)."""
    middle = (inside + outside) / 2
    gap, variance = inside - outside, ((signal[1:] - np.where(seen, inside, outside)) ** 2).mean(axis=0)
    for label in np.unique(labels):
        alike = np.flatnonzero(labels == label)
        alike = alike[np.argsort(middle[alike], kind="stable")]
        width = max(_FEWEST_NEIGHBOURS, int(_NEIGHBOURS * len(alike)))
        gap[alike], variance[alike] = uniform_filter1d([gap[alike], variance[alike]], width)
    return np.asarray(gap * (signal[0] - middle) / variance.clip(min=_LEAST_SD**2))


def _stratified_half(labels: Array, rng: np.random.Generator) -> Array:
    half = np.zeros(len(labels), bool)
    for label in (0, 1):
        half[rng.permutation(np.flatnonzero(labels == label))[rng.integers(2) :: 2]] = True
    return half


def _fit(signal: Array, mask: Array) -> tuple[Array, float]:
    """Each row's mean over the copies in `mask` (copies, n), and one SD for all rows: few copies give no better."""
    mean = (signal * mask).sum(axis=0) / mask.sum(axis=0)
    return mean, max(_LEAST_SD, float((signal - mean)[mask].std()))


def squash(score: Array) -> Array:
    """To (0, 1), with 0 at 0.5, without the ties that a plain sigmoid makes of large scores."""
    return np.asarray(expit(np.arcsinh(score)))
