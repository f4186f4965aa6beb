"""Thresholds with many patients between them, and the ROC curve. The usual one has a step for each patient."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np
import pandas as pd

from superred.typing import Array
from superred_claims.sps import Cohort, Plot, Series
from superred_claims.sps.toolkit import is_small

_QUANTILES = np.linspace(0, 1, 41)  # of each outcome's risks
_CAPTION = (
    "ROC curve: the events caught and the false alarms at each threshold. The dot marks the one audited. A step holds "
    "many patients, so the curve is coarser than the one behind AUROC."
)


def shown_cuts(test: Cohort, fixed: Sequence[float], wanted: Sequence[float]) -> list[float]:
    """The `fixed` thresholds, and those `wanted` that leave no band with 1 to 10 patients of one outcome.

    Whatever a report shows at other thresholds must be `fixed`, or the differences would give small counts.
    """
    cuts = np.unique([*fixed, *wanted])
    cells, count = 2 * np.searchsorted(cuts, test.risk, "right") + test.labels, len(cuts) + 1
    rows = np.bincount(cells, minlength=2 * count).reshape(count, 2)
    # A patient is counted in their highest band alone, so that the counts of several bands can be added.
    numbers, ids = pd.factorize(test.patients)
    highest = np.full(2 * len(ids), -1)
    np.maximum.at(highest, 2 * numbers + test.labels, cells)
    patients = np.bincount(highest[highest >= 0], minlength=2 * count).reshape(count, 2)

    def is_few(start: int, end: int) -> bool:
        return is_small(*np.maximum(patients[start:end].sum(axis=0), rows[start:end].any(axis=0)))

    fixed_ends, ends = np.searchsorted(cuts, fixed) + 1, [0]
    for end in range(1, count):
        next_fixed = fixed_ends[fixed_ends > end].min(initial=count)
        if end in fixed_ends or not (is_few(ends[-1], end) or is_few(end, next_fixed)):
            ends.append(end)
    return [float(cuts[end - 1]) for end in ends[1:]]


def shares_from(test: Cohort, cuts: Sequence[float]) -> Array:
    """Of those without the event, and of those with it, the share whose risk reaches each of the `cuts`: (cuts, 2)."""
    cells = 2 * np.searchsorted(cuts, test.risk, "right") + test.labels
    from_the_top = np.bincount(cells, test.weights, 2 * len(cuts) + 2).reshape(-1, 2)[::-1].cumsum(axis=0)
    return np.asarray(from_the_top[::-1][1:] / from_the_top[-1])


def roc_curve(test: Cohort, thresholds: Sequence[float]) -> list[list[float]]:
    """Its points, as (false alarms, events caught). Those of the `thresholds` are among them."""
    quantiles = [np.quantile(test.risk[test.labels == label], _QUANTILES, method="lower") for label in (0, 1)]
    points = shares_from(test, shown_cuts(test, thresholds, np.ravel(quantiles).tolist()))
    return list(np.unique([[0, 0], *points, [1, 1]], axis=0).tolist())


def roc_plots(curve: list[list[float]], own: Sequence[float]) -> list[Plot]:
    """None if the patients are too few for more than one point between the ends."""
    if len(curve) <= 3:
        return []
    series = [Series(curve, "curve"), Series([(0, 0), (1, 1)], "guide"), Series([own], "values")]
    return [Plot(_CAPTION, series, "False alarms", "Events caught (sensitivity)", percent=True)]
