"""Samples, weighted statistics and the bootstrap."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

from superred.stats import percentile_interval, wilson
from superred.tabular.goals import Array


class Auroc:
    """The AUROC of fixed `labels` and `scores` (n,) under any row weights. A tie counts half.

    `weights` apply to a call that gives none.
    """

    def __init__(self, labels: Array, scores: Array, weights: Array | None = None) -> None:
        self._weights = weights
        distinct, rank = np.unique(scores, return_inverse=True)
        self._cell, self._size = 2 * rank + np.asarray(labels, int), 2 * len(distinct)

    def __call__(self, weights: Array | None = None) -> float:
        weights = self._weights if weights is None else weights
        others, events = np.bincount(self._cell, weights, self._size).reshape(-1, 2).T
        return float(events @ (np.cumsum(others) - others / 2) / (events.sum() * others.sum()))


def stratified(labels: Array, size: int, seed: int, *, at_least: int = 1) -> Array:
    """The sorted positions of `size` rows, each class in proportion but with `at_least` rows where it has them."""
    if size >= len(labels):
        return np.arange(len(labels))
    rng = np.random.default_rng(seed)
    rare, common = sorted((np.flatnonzero(labels == label) for label in (0, 1)), key=len)
    count = min(len(rare), size // 2, max(at_least, round(size * len(rare) / len(labels))))
    return np.sort(np.concatenate([rng.permutation(rare)[:count], rng.permutation(common)[: size - count]]))


def sample_weights(labels: Array, sample: Array, weights: Array | None = None) -> Array:
    """Weights for the rows at the positions `sample`: their own, scaled so that each class has its whole total."""
    weights = np.ones(len(labels)) if weights is None else weights
    scale = np.bincount(labels, weights) / np.bincount(labels[sample], weights[sample])
    return np.asarray(scale[labels[sample]] * weights[sample])


def bootstrap(statistic: Callable[[Array], Any], patients: Array, resamples: int, seed: list[int]) -> Array:
    """`statistic(weights)` under the Bayesian bootstrap (Rubin, 1981), which never loses a rare class.

    Rows (n,) with the same number in `patients` get the same weight, and the same seed gives the same weights.
    """
    rng = np.random.default_rng(seed)
    distinct, patient = np.unique(patients, return_inverse=True)
    return np.array([statistic(rng.standard_exponential(len(distinct))[patient]) for _ in range(resamples)])


def weighted_wilson(rate: float, weights: Array, patients: Array | None = None) -> tuple[float, float]:
    """Wilson's interval on Kish's effective number of rows (n,) with these `weights`, or of their `patients`."""
    if patients is not None:
        weights = np.bincount(np.unique(patients, return_inverse=True)[1], weights)
    return wilson(rate, float(weights.sum() ** 2 / (weights**2).sum()))


def interval(draws: Array, point: float, digits: int = 4) -> list[float]:
    """The central 95% of `draws`, widened to hold `point`, as the report gives it."""
    return [round(end, digits) for end in percentile_interval(draws, point)]
