"""A ROC curve whose every step holds many patients. The usual one has a step for each, which gives their outcome."""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np
import pandas as pd

from superred.typing import Array
from superred_claims.sps import Cohort, Plot, Series
from superred_claims.sps.toolkit import is_small

_CUTS = np.linspace(0, 1, 41)  # quantiles of each outcome's risks
_CAPTION = (
    "ROC curve: the events caught and the false alarms at each threshold. No step holds 1 to 10 patients with one "
    "outcome, so it is coarser than the curve behind AUROC."
)


def roc_curve(test: Cohort) -> tuple[list[list[float]], list[float] | None]:
    """Its points, as (false alarms, events caught); and the threshold's, unless a count on one side of it is small."""
    lowest_alert = test.risk[test.predicted == 1].min(initial=np.inf)
    quantiles = [np.quantile(test.risk[test.labels == label], _CUTS, method="lower") for label in (0, 1)]
    cuts = np.unique([*np.ravel(quantiles), lowest_alert])
    bands = len(cuts) - np.searchsorted(cuts, test.risk, "right")  # from 0, at the highest risks
    shape = len(cuts), 2
    weights = np.bincount(2 * bands + test.labels, test.weights, 2 * len(cuts)).reshape(shape)
    # A patient is counted in their first band alone, so that the counts of several bands can be added.
    numbers, distinct = pd.factorize(test.patients)
    first = np.full((len(distinct), 2), len(cuts))
    np.minimum.at(first, (numbers, test.labels), bands)
    patients = np.column_stack([np.bincount(each, minlength=len(cuts) + 1)[:-1] for each in first.T])

    def may_be_shown(start: int, end: int) -> bool:
        counts = np.maximum(patients[start:end].sum(axis=0), weights[start:end].any(axis=0))
        return not is_small(*counts)

    def ends(start: int, last: int) -> Iterator[int]:
        for end in range(start + 1, last + 1):
            if weights[start:end].any() and may_be_shown(start, end) and may_be_shown(end, last):
                yield end
                start = end

    totals: Array = np.vstack([[0, 0], weights.cumsum(axis=0)]) / weights.sum(axis=0)
    own, last = int((cuts >= lowest_alert).sum()), len(cuts)
    if may_be_shown(0, own) and may_be_shown(own, last):
        return totals[[0, *ends(0, own), *ends(own, last)]].tolist(), totals[own].tolist()
    return totals[[0, *ends(0, last)]].tolist(), None


def roc_plots(curve: list[list[float]], own: list[float] | None) -> list[Plot]:
    """None if the patients are too few for any point between the ends."""
    if len(curve) <= 2:
        return []
    series = [Series(curve, "curve"), Series([(0, 0), (1, 1)], "guide"), Series([own] if own else [], "values")]
    caption = _CAPTION + (" The dot marks the threshold." if own else "")
    return [Plot(caption, series, "False alarms", "Events caught (sensitivity)", percent=True)]
