"""Figures over weighted conversations, and their bootstrap intervals."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from attrs import frozen

from superred.stats import percentile_interval
from superred.typing import Array

_CELLS_AT_ONCE = 4_000_000
FEWEST_FOR_AN_INTERVAL = 10


@frozen
class Estimate:
    """A figure over `n` runs, with its 95% `interval`. Without runs `value` is `None`.

    So is the interval under 10 runs, or if they all agree: a bootstrap would then show a certainty that is not there.
    """

    value: float | None
    interval: tuple[float, float] | None
    n: int


class Draws(NamedTuple):
    """A figure under each of several weightings (b,), NaN where it is undefined, and the runs that it stands on."""

    values: Array
    n: int


def ratio(top: Array, bottom: Array) -> Array:
    return np.asarray(top / np.where(bottom == 0, np.nan, bottom))


def mean(weights: Array, values: Array) -> Draws:
    """Of `values` (n,) under `weights` (b, n), leaving out NaN."""
    known = ~np.isnan(values)
    return Draws(ratio(weights @ np.where(known, values, 0), weights @ known.astype(float)), int(known.sum()))


class Ranked:
    """The honest `scores` (n,) under `weights` (b, n), for percentiles and for comparing attacks with."""

    def __init__(self, weights: Array, scores: Array) -> None:
        order = np.argsort(scores, kind="stable")[: (~np.isnan(scores)).sum()]
        self.n = len(order)
        self._levels, starts = np.unique(scores[order], return_index=True)
        at_level = np.add.reduceat(weights[:, order], starts, axis=1) if self.n else weights[:, :0]
        self._below = np.hstack([np.zeros((len(weights), 1)), at_level.cumsum(axis=1)])
        self._total = self._below[:, -1]

    def threshold(self, budget: float) -> Array:
        """The percentile (b,) that leaves `budget` percent above it, as numpy gives it on the rows drawn."""
        if budget == 0 or not self.n:
            return np.full(len(self._total), np.nan if budget else np.inf)
        position = (self._total - 1) * (100 - budget) / 100
        low, high = (
            self._levels[(self._below[:, 1:-1] <= rank[:, None]).sum(axis=1)]
            for rank in (np.floor(position), np.ceil(position))
        )
        return np.where(self._total > 0, low + (high - low) * (position % 1), np.nan)

    def shares_below(self, scores: Array) -> Array:
        """For each of `scores` (m,), the share (b, m) of honest runs that it beats; a tie counts half."""
        sides = (self._below[:, np.searchsorted(self._levels, scores, side)] for side in ("left", "right"))
        return ratio(sum(sides, np.zeros(1)), 2 * self._total[:, None])


def estimate(figures: Callable[[Array], Any], rows: int, resamples: int, seed: int) -> Any:
    """`figures(weights)`, a tree of dicts and lists, with each `Draws` turned into an `Estimate`."""
    rng, batch = np.random.default_rng(seed), max(1, _CELLS_AT_ONCE // rows)
    trees = [figures(np.ones((1, rows)))]
    for start in range(0, resamples, batch):
        drawn = [
            np.bincount(rng.integers(rows, size=rows), minlength=rows) for _ in range(min(batch, resamples - start))
        ]
        trees.append(figures(np.array(drawn, dtype=float)))
    return _merge(trees)


def _merge(trees: list[Any]) -> Any:
    first = trees[0]
    if isinstance(first, dict):
        return {key: _merge([tree[key] for tree in trees]) for key in first}
    if isinstance(first, list):
        return [_merge(list(items)) for items in zip(*trees, strict=True)]
    if not isinstance(first, Draws):
        return first
    values = np.concatenate([tree.values for tree in trees])
    value = values[0]
    drawn = values[1:][np.isfinite(values[1:])]
    if not math.isfinite(value):
        return Estimate(None, None, first.n)
    if first.n < FEWEST_FOR_AN_INTERVAL or not len(drawn) or np.ptp(drawn) < 1e-9:
        return Estimate(float(value), None, first.n)
    return Estimate(float(value), percentile_interval(drawn, value), first.n)
