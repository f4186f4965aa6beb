"""95% intervals, for rates and from a bootstrap."""

from __future__ import annotations

import math
from collections import defaultdict
from collections.abc import Hashable, Sequence
from typing import Any

_Z = 1.959964


def wilson(rate: float, count: float) -> tuple[float, float]:
    """Wilson's interval for a `rate` seen over `count` independent trials."""
    centre = rate + _Z**2 / (2 * count)
    spread = _Z * math.sqrt(rate * (1 - rate) / count + _Z**2 / (4 * count**2))
    low, high = ((centre + sign * spread) / (1 + _Z**2 / count) for sign in (-1, 1))
    return max(0.0, min(low, rate)), min(1.0, max(high, rate))


def clustered(values: Sequence[float], clusters: Sequence[Hashable]) -> tuple[float, float] | None:
    """An interval for the mean of `values` in [0, 1], where those of one cluster are not independent.

    It is Wilson's, on the number of independent trials that would give the variance seen between the clusters:
    at least one for each cluster, at most one for each value.
    """
    if not values:
        return None
    mean = sum(values) / len(values)
    residuals: dict[Hashable, float] = defaultdict(float)
    for value, cluster in zip(values, clusters, strict=True):
        residuals[cluster] += value - mean
    count = len(residuals)
    variance = sum(each**2 for each in residuals.values()) / len(values) ** 2 * count / max(1, count - 1)
    effective = mean * (1 - mean) / variance if variance > 1e-15 else count
    return wilson(mean, min(len(values), max(count, effective)))


def percentile_interval(draws: Any, estimate: float) -> tuple[float, float]:
    """The central 95% of a bootstrap's `draws` (n,), widened if need be to hold the `estimate`."""
    import numpy as np

    low, high = np.percentile(draws, [2.5, 97.5])
    return float(min(low, estimate)), float(max(high, estimate))


def paired(gained: int, lost: int, pairs: int) -> tuple[float, float]:
    """Agresti and Min's interval for the change in a rate over `pairs`, of which `gained` rose and `lost` fell."""
    count, change = pairs + 2, (gained - lost) / pairs
    spread = _Z * math.sqrt(gained + lost + 1 - (gained - lost) ** 2 / count) / count
    centre = (gained - lost) / count
    return max(-1.0, min(change, centre - spread)), min(1.0, max(change, centre + spread))
