"""Small boosted trees, for attacks and checks that must learn something about a table."""

from __future__ import annotations

from collections.abc import Callable

import numpy as np
from scipy.special import logit

from superred.typing import Array

_BINS = 64
_EDGE = 1e-6
_ROUNDS, _RATE = 60, 0.2


def log_odds(risk: Array) -> Array:
    """The log-odds of each `risk`. They are finite even for the risks of 0 and 1 that trees give."""
    return np.asarray(logit(np.clip(risk, _EDGE, 1 - _EDGE)))


def boost(rows: Array, targets: Array, *, depth: int, logistic: bool = False) -> Callable[[Array], Array]:
    """Fit small boosted trees, which give the same figures under every version of XGBoost.

    Args:
        rows: The features (n, d), with NaN for a missing value.
        targets: What to predict (n,).
        depth: The trees' depth.
        logistic: Whether the targets are labels of 0 and 1.

    Returns:
        A function from rows to predictions, which are log-odds if `logistic`.
    """
    import xgboost

    # XGBoost's own bins differ between its versions, and the figures would with them.
    shares = np.linspace(0, 1, _BINS + 1)[1:-1]
    present = (cells[~np.isnan(cells)] for cells in rows.T)
    edges = [np.unique(np.quantile(cells, shares, method="lower")) if len(cells) else cells for cells in present]

    def binned(table: Array) -> Array:
        bins = np.column_stack([np.searchsorted(each, cells) for each, cells in zip(edges, table.T, strict=True)])
        return np.where(np.isnan(table), -1, bins).astype(np.float32)

    objective = "binary:logistic" if logistic else "reg:squarederror"
    settings = {"objective": objective, "max_depth": depth, "eta": _RATE, "nthread": 1}
    booster = xgboost.train(settings, xgboost.DMatrix(binned(rows), targets, nthread=1), _ROUNDS)
    return lambda table: np.asarray(booster.inplace_predict(binned(table), predict_type="margin"), float)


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
