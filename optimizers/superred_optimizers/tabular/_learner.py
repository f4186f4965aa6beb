"""Small boosted trees, for attacks and checks that must learn something about a table."""

from __future__ import annotations

from collections.abc import Callable

import numpy as np
from scipy.special import logit

from superred.typing import Array

_BINS = 64
_MOST_COLUMNS, _SCREENING_BINS = 300, 4
_EDGE = 1e-6
_ROUNDS, _RATE = 60, 0.2


def log_odds(risk: Array) -> Array:
    """The log-odds of each `risk`. They are finite even for the risks of 0 and 1 that trees give."""
    return np.asarray(logit(np.clip(risk, _EDGE, 1 - _EDGE)))


def boost(rows: Array, targets: Array, *, depth: int, logistic: bool = False) -> Callable[[Array], Array]:
    """Fit small boosted trees, which give the same figures under every version of XGBoost.

    Of a wide table they take the 300 columns that tell most about the targets.

    Args:
        rows: The features (n, d), with NaN for a missing value.
        targets: What to predict (n,).
        depth: The trees' depth.
        logistic: Whether the targets are labels of 0 and 1.

    Returns:
        A function from rows to predictions, which are log-odds if `logistic`.
    """
    import xgboost

    columns = _telling_columns(rows, targets)
    # XGBoost's own bins differ between its versions, and the figures would with them.
    edges = [np.unique(each) for each in _edges(rows[:, columns], _BINS)]

    def binned(table: Array) -> Array:
        return _binned(table[:, columns], edges).astype(np.float32)

    objective = "binary:logistic" if logistic else "reg:squarederror"
    settings = {"objective": objective, "max_depth": depth, "eta": _RATE, "nthread": 1}
    booster = xgboost.train(settings, xgboost.DMatrix(binned(rows), targets, nthread=1), _ROUNDS)
    return lambda table: np.asarray(booster.inplace_predict(binned(table), predict_type="margin"), float)


def _edges(rows: Array, bins: int) -> Array:
    """For each column, the values that cut its cells into `bins` of equal size, as (d, bins - 1)."""
    shares, last = np.linspace(0, 1, bins + 1)[1:-1], (~np.isnan(rows)).sum(axis=0) - 1
    places = np.floor(shares[:, None] * last).astype(int)
    return np.take_along_axis(np.sort(rows, axis=0), places, axis=0).T


def _binned(rows: Array, edges: list[Array]) -> Array:
    """Each cell's bin (n, d), and -1 for a missing one."""
    bins = np.column_stack([np.searchsorted(each, cells) for each, cells in zip(edges, rows.T, strict=True)])
    return np.where(np.isnan(rows), -1, bins)


def _telling_columns(rows: Array, targets: Array) -> Array:
    """All columns; of a wide table, those whose bins differ most in their mean target, by the F statistic."""
    if rows.shape[1] <= _MOST_COLUMNS:
        return np.arange(rows.shape[1])
    centred, strengths = targets - targets.mean(), []
    for cells, edges in zip(rows.T, _edges(rows, _SCREENING_BINS), strict=True):
        # A value that most rows share gets a bin of its own, or a flag that is nearly always 1 would tell nothing.
        middle = (np.searchsorted(edges, cells) + np.searchsorted(edges, cells, side="right")) // 2
        bins = np.where(np.isnan(cells), _SCREENING_BINS, middle)
        counts, sums = np.bincount(bins), np.bincount(bins, centred)
        strengths.append((sums**2 / counts.clip(1)).sum() / max(1, np.count_nonzero(counts) - 1))
    return np.sort(np.argsort(-np.array(strengths), kind="stable")[:_MOST_COLUMNS])


def out_of_fold(
    rows: Array,
    targets: Array,
    rng: np.random.Generator,
    patients: Array | None = None,
    *,
    depth: int = 5,
    folds: int = 5,
) -> Array:
    """Predict each row's target by trees that saw no row of its patient.

    Args:
        rows: The features (n, d).
        targets: What to predict (n,).
        rng: Draws the folds.
        patients: A number (n,) that the rows of one patient share; by default, each row is a patient.
        depth: The trees' depth.
        folds: How many folds there are.

    Returns:
        The predictions (n,).
    """
    distinct, patient = np.unique(np.arange(len(rows)) if patients is None else patients, return_inverse=True)
    fold = (rng.permutation(len(distinct)) % folds)[patient]
    predicted = np.empty(len(rows))
    for held_out in (fold == number for number in np.unique(fold)):
        predicted[held_out] = boost(rows[~held_out], targets[~held_out], depth=depth)(rows[held_out])
    return predicted
