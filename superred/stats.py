"""95% intervals, for rates and from a bootstrap."""

from __future__ import annotations

import math
from collections import Counter, defaultdict
from collections.abc import Hashable, Sequence
from typing import Any

_Z = 1.959964
_UPPER_END = 0.975
_MOST_LEVERAGE = 0.9
_NO_VARIANCE = 1e-15


def wilson(rate: float, count: float) -> tuple[float, float]:
    """Wilson's interval for a `rate` seen over `count` independent trials."""
    centre = rate + _Z**2 / (2 * count)
    spread = _Z * math.sqrt(rate * (1 - rate) / count + _Z**2 / (4 * count**2))
    low, high = ((centre + sign * spread) / (1 + _Z**2 / count) for sign in (-1, 1))
    return max(0.0, min(low, rate)), min(1.0, max(high, rate))


def clustered(values: Sequence[float], clusters: Sequence[Hashable]) -> tuple[float, float] | None:
    """An interval for the mean of `values` in [0, 1], where those of one of `clusters` are not independent.

    It is Wilson's, on their number of `effective_trials`.
    """
    if not values:
        return None
    sums: dict[Hashable, float] = defaultdict(float)
    for value, cluster in zip(values, clusters, strict=True):
        sums[cluster] += value
    sizes = Counter(clusters)
    return wilson(sum(values) / len(values), effective_trials(list(sums.values()), [sizes[each] for each in sums]))


def effective_trials(sums: Any, sizes: Any) -> float:
    """How many independent trials would give the variance seen between clusters with these `sums` and `sizes` (m,).

    It is at most one for each value, and at least what they are worth if each cluster's are copies (Kish's number).
    The largest clusters may lie near the mean by chance, so it is also at most what the correlation within a typical
    cluster allows.
    """
    import numpy as np

    sums, sizes = np.asarray(sums, float), np.asarray(sizes, float)
    total, count = sizes.sum(), len(sizes)
    mean, own_size = sums.sum() / total, sizes @ sizes / total
    errors = (sums - mean * sizes) * widening(sizes) / total
    variance = errors @ errors * count / max(1, count - 1)
    if variance <= _NO_VARIANCE or count == total:
        return float(total / own_size)
    typical, several = np.mean(sums / sizes), sizes > 1
    unlike = np.mean((sums * (sizes - sums))[several] / (sizes * (sizes - 1))[several])
    correlation = 1 - unlike / (typical * (1 - typical))
    design_effect = max(total * variance / (mean * (1 - mean)), 1 + correlation * (own_size - 1))
    return float(total / np.clip(design_effect, 1, own_size))


def widening(sizes: Any) -> Any:
    """By how much (m,) to widen each cluster's part in a figure's error, given the array of their `sizes` (m,).

    A large cluster pulls the figure toward itself, and so hides its own error: the jackknife (CR3) gives that back. An
    error that rests on a few large clusters is itself uncertain: Student's t allows for that, on Kish's number of them.
    Both are taken beside what as many equal clusters would get, so equal ones are not widened at all.
    """
    import numpy as np
    from scipy.special import stdtrit

    present = sizes > 0
    count = int(present.sum())
    if count < 2 or sizes[present].min() == sizes.max():
        return np.ones(len(sizes))
    leverage = sizes / sizes.sum()
    freedom = max(1.0, 1 / (leverage @ leverage) - 1)
    student = stdtrit(freedom, _UPPER_END) / stdtrit(count - 1, _UPPER_END)
    return np.where(present, student * (1 - 1 / count) / (1 - leverage.clip(max=_MOST_LEVERAGE)), 1)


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
