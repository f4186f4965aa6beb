"""Calibration errors, as pure functions of labels (n,) and risks (n,)."""

from __future__ import annotations

import numpy as np

from superred.typing import Array

BINS = 10
_EDGES = np.linspace(0, 1, BINS + 1)


def bin_of(risk: Array) -> Array:
    """The bin of each `risk`, among 10 of equal width. They are closed on the right, as scikit-learn's are."""
    return np.searchsorted(_EDGES[1:-1], risk)


def ece(labels: Array, risk: Array) -> float:
    """The expected calibration error: each bin's gap between event rate and mean risk, weighted by its rows."""
    return float(np.abs(np.bincount(bin_of(risk), labels - risk)).sum() / len(risk))


def published_ece(labels: Array, risk: Array) -> float:
    """The ECE of the paper's code, which weights the k non-empty bins by the counts of the first k half-open bins."""
    bins = bin_of(risk)
    counts = np.bincount(bins)
    gaps = np.abs(np.bincount(bins, labels - risk))[counts > 0] / counts[counts > 0]
    weights = np.bincount(np.searchsorted(_EDGES, risk, side="right") - 1, minlength=BINS)[: len(gaps)]
    return float(gaps @ weights / weights.sum()) if weights.sum() else 0.0
