"""Exact attacks on linear scores, whose worst point is a corner of the region."""

from __future__ import annotations

import numpy as np

from superred.tabular.goals import CrossBoundary, Region, label_sign
from superred.tabular.internals import LARGEST, Internals, Linear, least
from superred.typing import Array


def worst(internals: Internals, region: Region, push: Array) -> tuple[Array, Array, Array]:
    """Push each row's risk up or down (`push` (n,) is 1 or -1).

    Returns the best rows (n, d), a bound on the risk (n,), and which rows reach their bound, rounding apart (n,).
    """
    corners, bounds = [], []
    for member in internals.members:
        assert isinstance(member.score, Linear)
        corners.append(_corner(member.score, region, push * member.direction))
        bounds.append(member.risk(*member.score.score(corners[-1]), push))
    best = np.argmax([push * internals.risk(corner) for corner in corners], axis=0) if len(corners) > 1 else 0
    stacked = np.stack(corners)
    rows = stacked[best, np.arange(len(push))]
    return rows, np.mean(bounds, axis=0), ((stacked == rows) | np.isnan(rows)).all(axis=(0, 2))


def nearest(internals: Internals, goal: CrossBoundary, region: Region, cut: float) -> tuple[Array, Array]:
    """Rows (n, d) that should flip the prediction, and the distances (n,) within which none does."""
    push = -label_sign(goal.labels)

    def at(radius: Array) -> tuple[Array, Array, Array]:
        return worst(internals, region.within(radius.clip(0, min(goal.cap, LARGEST))[:, None] * goal.scale), push)

    proved = least(lambda radius: (at(radius)[1] >= cut) != goal.labels, len(push))
    found = least(lambda radius: (internals.risk(at(radius)[0], -push) >= cut) != goal.labels, len(push))
    return np.where((found < np.inf)[:, None], at(found)[0], goal.rows), proved.clip(0, goal.cap)


def _corner(score: Linear, region: Region, sign: Array) -> Array:
    """The rows (n, d) of `region` with the highest score times `sign` (n,)."""
    slope = sign[:, None] * score.weights * (region.lower <= region.upper)
    rows = np.where(slope > 0, region.upper, np.where(slope < 0, region.lower, region.rows))
    # A row may always keep its cell, even one that is no whole number.
    rows = np.where(slope * (rows - region.rows) > 0, rows, region.rows)
    for choice in region.choices:
        options = np.zeros((len(choice.options), rows.shape[1]))
        options[:, choice.columns] = choice.options
        gains = sign[:, None] * score.terms(options)[:, choice.columns].sum(axis=1)
        own = region.rows[:, choice.columns]
        better = gains.max(axis=1) > sign * score.terms(region.rows)[:, choice.columns].sum(axis=1)
        better &= ~np.isnan(own).any(axis=1)
        rows[:, choice.columns] = np.where(better[:, None], choice.options[gains.argmax(axis=1)], own)
    return rows
