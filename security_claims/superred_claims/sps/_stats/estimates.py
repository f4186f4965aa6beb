"""Samples, weighted statistics and the bootstrap."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import expit, gamma, logit, ndtri, stdtrit

from superred.stats import effective_trials, percentile_interval, wilson
from superred.tabular.goals import Labelled
from superred.typing import Array
from superred_claims.sps._stats.patients import numbered, patient_count, patients_by_class, widening_by_stratum

_Z = 1.959964
_FEW_EVENTS = 50
_FEWEST_EXPECTED = 1e-6
_PERCENTILE_POWER, _MOST_WIDENING, _WORTH_WIDENING = 3, 4, 1.005
"""Percentiles of a ratio gain less from a wider weight than a standard error does. The power was set by simulation."""
_MOST_LOG_MARGIN = 20
_MOST_WEIGHTS, _FEWEST_RESAMPLES = 1_000_000_000, 100


class Auroc:
    """The AUROC of fixed scores. Call it, with or without weights for the rows. A tie counts half.

    Args:
        labels: The outcomes (n,), of 0 and 1.
        scores: The risks (n,), or anything that rises with them.
        weights: For a call that gives none.
    """

    def __init__(self, labels: Array, scores: Array, weights: Array | None = None) -> None:
        self._weights = weights
        distinct, rank = np.unique(scores, return_inverse=True)
        self._cell, self._size = 2 * rank + np.asarray(labels, int), 2 * len(distinct)

    def __call__(self, weights: Array | None = None) -> float:
        return self._value if weights is None else self._under(weights)

    @cached_property
    def _value(self) -> float:
        return self._under(self._weights)

    def _under(self, weights: Array | None) -> float:
        others, events = np.bincount(self._cell, weights, self._size).reshape(-1, 2).T
        return float(events @ (np.cumsum(others) - others / 2) / (events.sum() * others.sum()))

    def influence(self) -> Array:
        """What each row (n,) adds to the AUROC's error (DeLong et al., 1988), for `standard_error`."""
        by_row = self._influence_by_cell()[self._cell]
        return np.asarray(by_row if self._weights is None else by_row * self._weights)

    def _influence_by_cell(self) -> Array:
        others, events = np.bincount(self._cell, self._weights, self._size).reshape(-1, 2).T
        by_cell = np.empty(self._size)
        by_cell[0::2] = (1 - (np.cumsum(events) - events / 2) / events.sum() - self()) / others.sum()
        by_cell[1::2] = ((np.cumsum(others) - others / 2) / others.sum() - self()) / events.sum()
        return by_cell

    def error(self, patients: Array) -> float:
        """Its `standard_error`, given a number for each row (n,) that the rows of one patient share."""
        return standard_error(self.influence(), patients, self._cell % 2)

    def interval(self, patients: Array) -> list[float]:
        """Its 95% interval, given a number for each row (n,) that the rows of one patient share.

        It is Student's, on the log-odds. Few events can all lie near the top by chance, and then show no variance at
        all, so it is there widened to Newcombe's (2006) score interval, which needs only their number.
        """
        auroc, counts = self(), effective_patients(self._cell % 2, patients, self._weights)
        fewest, ends = max(2, min(counts)), [self()]
        if 0 < auroc < 1:
            error = self.error(patients) * np.sqrt(fewest / (fewest - 1)) / (auroc * (1 - auroc))
            ends += expit(logit(auroc) + stdtrit(fewest - 1, [0.025, 0.975]) * error).tolist()
        if fewest < _FEW_EVENTS or auroc in (0, 1):
            grid, middle = np.linspace(0, 1, 10_001), sum(counts) / 2 - 1
            shape = 1 + middle * ((1 - grid) / (2 - grid) + grid / (1 + grid))
            ends += grid[
                (grid - auroc) ** 2 <= _Z**2 * grid * (1 - grid) * shape / np.prod(counts, dtype=float)
            ].tolist()
        return [round(min(ends), 4), round(max(ends), 4)]


def log_loss(labels: Array, odds: Array, weights: Array | None = None) -> float:
    """The mean log-loss of the log-`odds` (n,) for these `labels` (n,), with optional `weights` (n,)."""
    return float(np.average(np.logaddexp(0, odds) - labels * odds, weights=weights))


def effective_patients(labels: Array, patients: Array, weights: Array | None) -> list[float]:
    """`patients_by_class`, by Kish's formula: a few patients who stand for many are as uncertain as a few."""
    if weights is None or (weights == 1).all():
        return list(patients_by_class(labels, patients))
    counts = []
    for rows in (labels == 0, labels == 1):
        numbers = numbered(patients[rows])
        by_patient = np.bincount(numbers, weights[rows]) / np.bincount(numbers)
        counts.append(float(by_patient.sum() ** 2 / (by_patient @ by_patient)))
    return counts


def standard_error(influence: Array, patients: Array, strata: Array | None = None) -> float:
    """A figure's cluster-robust standard error, widened for unequal stays so that 1.96 of it still covers 95%.

    Args:
        influence: What each row (n,) adds to the figure's error.
        patients: A number for each row (n,). The rows of one patient err together.
        strata: If the figure compares sets of rows, such as the events and the others: each row's (n,) set, from 0.
    """
    numbers = numbered(patients)
    return float(np.linalg.norm(np.bincount(numbers, influence) * widening_by_stratum(numbers, strata)))


def normal_interval(
    value: float, influence: Array, patients: Array, strata: Array | None = None
) -> tuple[float, float]:
    """The 95% interval of `value`, by the `standard_error` of its `influence`, `patients` and `strata`."""
    margin = _Z * standard_error(influence, patients, strata)
    return value - margin, value + margin


def stratified(labels: Array, size: int, seed: int, *, at_least: int = 1) -> Array:
    """Sample rows, each class in proportion.

    Args:
        labels: The outcomes (n,), of 0 and 1.
        size: How many rows to take.
        seed: The sample's.
        at_least: The fewest rows of the rarer class, where it has that many.

    Returns:
        Their positions, sorted.
    """
    if size >= len(labels):
        return np.arange(len(labels))
    rng = np.random.default_rng(seed)
    rare, common = sorted((np.flatnonzero(labels == label) for label in (0, 1)), key=len)
    count = min(len(rare), size // 2, max(at_least, round(size * len(rare) / len(labels))))
    return np.sort(np.concatenate([rng.permutation(rare)[:count], rng.permutation(common)[: size - count]]))


def sample_weights(labels: Array, sample: Array, weights: Array | None = None) -> Array:
    """Weight a sample back to its table.

    Args:
        labels: The whole table's (n,).
        sample: The positions of the sampled rows.
        weights: The rows' own weights (n,), if they have any.

    Returns:
        A weight for each sampled row, scaled so that each class has its whole total.
    """
    weights = np.ones(len(labels)) if weights is None else weights
    scale = np.bincount(labels, weights) / np.bincount(labels[sample], weights[sample])
    return np.asarray(scale[labels[sample]] * weights[sample])


def bootstrap(
    statistic: Callable[[Array], Any], patients: Array, resamples: int, seed: list[int], strata: Array | None = None
) -> Array:
    """Resample a statistic by the Bayesian bootstrap (Rubin, 1981), which never loses a rare class.

    Args:
        statistic: A function of the rows' weights (n,).
        patients: A number for each row (n,). Rows with the same number get the same weight.
        resamples: How many draws. Over a million rows get fewer, down to 100: their intervals are too narrow for more
            to matter.
        seed: The same seed gives the same weights.
        strata: As for `standard_error`. The draws too are widened for unequal stays.

    Returns:
        The draws.
    """
    numbers = numbered(patients)
    return np.array([statistic(drawn[numbers]) for drawn in drawn_weights(numbers, resamples, seed, strata)])


def drawn_weights(numbers: Array, resamples: int, seed: list[int], strata: Array | None) -> Iterator[Array]:
    """For each draw of `bootstrap`, the weights (m,) of the patients, whose rows (n,) are `numbered`."""
    rng = np.random.default_rng(seed)
    resamples = min(resamples, max(_FEWEST_RESAMPLES, _MOST_WEIGHTS // len(numbers)))
    # An exponential weight to the power k, over its mean, has about k times the spread.
    powers = np.minimum(widening_by_stratum(numbers, strata) ** _PERCENTILE_POWER, _MOST_WIDENING)
    widened = np.flatnonzero(powers > _WORTH_WIDENING)
    means = gamma(1 + powers[widened])
    for _ in range(resamples):
        weights = rng.standard_exponential(len(powers))
        weights[widened] = weights[widened] ** powers[widened] / means
        yield weights


def share_interval(marks: Array, weights: Array, patients: Array) -> tuple[float, float]:
    """The 95% interval of the share of rows with `marks` (n,), given their `weights` (n,) and `patients` (n,).

    It is `superred.stats.clustered`, for arrays. Under censoring, a patient's rows are taken to be copies.
    """
    share, numbers = float(np.average(marks, weights=weights)), numbered(patients)
    sizes = np.bincount(numbers)
    if len(sizes) == len(marks) or (weights != 1).any():
        return weighted_wilson(share, weights, numbers)
    return wilson(share, effective_trials(np.bincount(numbers, marks), sizes))


def share_of_two_samples(
    marks: Array, weights: Array, patients: Array, usual: tuple[float, float]
) -> tuple[float, float]:
    """The same where the rows with and without the mark were sampled at different rates, as reviewed charts are.

    `usual` is the weight of a row without the mark, and with it. The interval is Wilson's for the sample's own counts,
    with its odds then scaled, so it stays wide when the thinner sample holds few such rows, or none.
    """
    counts, units = [], []
    for side, one_more in zip((~marks, marks), usual, strict=True):
        by_patient = np.bincount(numbered(patients[side]), weights[side])
        units.append((by_patient @ by_patient + one_more**2) / (by_patient.sum() + one_more))
        counts.append(by_patient.sum() / units[-1])
    low, high = (
        units[1] * end / (units[1] * end + units[0] * (1 - end)) for end in wilson(counts[1] / sum(counts), sum(counts))
    )
    return float(low), float(high)


def weighted_wilson(rate: float, weights: Array, patients: Array | None = None) -> tuple[float, float]:
    """Wilson's interval for `rate`, on Kish's effective number of rows with these `weights`, or of their `patients`."""
    if patients is not None:
        weights = np.bincount(numbered(patients), weights)
    return wilson(rate, float(weights.sum() ** 2 / (weights**2).sum()))


def interval(draws: Array, point: float, digits: int = 4) -> list[float]:
    """The central 95% of `draws`, widened to hold the estimate `point`, and rounded to `digits`."""
    return [round(end, digits) for end in percentile_interval(draws, point)]


def observed_over_expected(
    labels: Array,
    risk: Array,
    patients: Array,
    level: float = 0.05,
    weights: Array | float = 1.0,
    wilson_end: bool = True,
) -> tuple[float, float, float]:
    """Observed over expected events, with an interval by the delta method on its logarithm.

    Args:
        labels: The outcomes (n,), of 0 and 1.
        risk: The risks (n,).
        patients: A number for each row (n,), which the rows of one patient share.
        level: The interval misses with this chance.
        weights: Under censoring, how many patients each row stands for.
        wilson_end: Whether the lower end goes down to Wilson's where under 50 patients are without the event.

    Returns:
        The ratio, and the two ends of its interval.
    """
    observed, expected = labels * weights, risk * weights
    ratio = observed.sum() / max(expected.sum(), _FEWEST_EXPECTED)
    error = standard_error(observed - ratio * expected, patients, labels) / observed.sum()
    spread = np.exp(min(-ndtri(level / 2) * error, _MOST_LOG_MARGIN))
    low = ratio / spread
    if wilson_end and patient_count(patients[labels == 0]) < _FEW_EVENTS:
        # Nearly all of a small group can have the event by chance, and then show no variance. Wilson's needs none.
        sizes = np.bincount(numbered(patients), np.ones(len(labels)) * weights)
        rate, trials = observed.sum() / sizes.sum(), sizes.sum() ** 2 / (sizes @ sizes)
        low = min(low, ratio * wilson(min(rate, 1), trials * (_Z / ndtri(level / 2)) ** 2)[0] / rate)
    return float(ratio), float(low), float(ratio * spread)


def column_aurocs(
    train: Labelled, test: Labelled, names: list[Any], weights: tuple[Array, Array] | None = None
) -> dict[str, float]:
    """How well each column alone tells the label, in either direction, by its values or by its blanks.

    Args:
        train: The training rows, with their labels.
        test: The test rows.
        names: The columns' names.
        weights: Under censoring, those of the training and of the test rows.

    Returns:
        An AUROC of 0.5 or more, by column.
    """
    labels = np.concatenate([train.labels, test.labels])
    of_test, of_both = (None, None) if weights is None else (weights[1], np.concatenate(weights))
    aurocs = {}
    for index, name in enumerate(names):
        cells = np.concatenate([train.rows[:, index], test.rows[:, index]])
        missing = np.isnan(cells)
        if train.categorical[index]:
            found = [Auroc(test.labels, _level_rates(train.rows[:, index], train.labels, test.rows[:, index]))(of_test)]
        else:
            fills = (-np.inf, np.inf) if missing.any() else (0,)
            found = [Auroc(labels, np.where(missing, fill, cells))(of_both) for fill in fills]
        aurocs[str(name)] = max(max(auroc, 1 - auroc) for auroc in found)
    return aurocs


def _level_rates(known: Array, labels: Array, wanted: Array) -> Array:
    """Each wanted level's event rate among the known rows. Scored on other rows, or an identifier would be perfect."""
    rates = pd.Series(labels).groupby(np.nan_to_num(known, nan=-1)).mean()
    return np.asarray(pd.Series(np.nan_to_num(wanted, nan=-1)).map(rates).fillna(labels.mean()))
