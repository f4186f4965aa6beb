"""What the monitoring checks share."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np
import pandas as pd
from attrs import evolve

from superred.typing import Array
from superred_claims.sps import Rows
from superred_claims.sps.toolkit import GroupShares, ShareChange, plausible

COLUMN_Z = 4
"""Each column is tested in each period, so chance has hundreds of tries a year."""
Z_95 = 1.96
SEASONAL, SEASONAL_Z = 2 / 3, 3.2
"""Rates move with the seasons by up to this share of their limit. A change must be beyond that by more than chance."""
LINGERING, MENDED_Z = 0.5, 3
_MOSTLY = 2 / 3


def numbers(cells: pd.Series) -> Array:
    """A watched column as floats (m,): a category's levels are numbered, and a blank is NaN."""
    if isinstance(cells.dtype, pd.CategoricalDtype):
        codes = cells.cat.codes.to_numpy()
        return np.where(codes < 0, np.nan, codes)
    return np.asarray(cells.to_numpy())


def group_shares(
    rows: Rows, column: str | None, among: Array, marks: Array, chances: Array | float = 0.5
) -> GroupShares:
    """Of the rows `among` (n,), by their group in `column`, for which all must have `groups`; or as one."""
    groups, count = np.zeros(len(rows), int), 1
    if column is not None:
        groups, count = rows.groups[column].cat.codes.to_numpy(), len(rows.groups[column].cat.categories)
    chances = np.broadcast_to(chances, len(rows))
    return GroupShares.of(marks[among], groups[among], count, rows.patients[among], rows.weights[among], chances[among])


def event_shares(rows: Rows, column: str | None) -> GroupShares:
    """The events, against those expected."""
    return group_shares(rows, column, rows.judged, rows.labels == 1, rows.as_risks)


def spread_of_scores(rows: Rows) -> float:
    return float(plausible(rows.risk[rows.scored]).std())


def z_beyond_seasons(change: ShareChange, low: float, high: float) -> float:
    """The `change`'s z, when the seasons alone may have moved the earlier share to anywhere from `low` to `high`."""
    nearest = float(np.clip(change.after.value, low, high))
    return evolve(change, before=evolve(change.before, value=nearest)).z


def may_be_faulty(change: float, error: float, limit: float) -> bool:
    """Whether a `change` for the worse is over its `limit`, or its 95% interval reaches twice that. It cannot pass."""
    return change > limit or change + Z_95 * error > 2 * limit


def lingers(change: float, error: float, limit: float) -> bool:
    """Whether a `change` is over half its `limit`, and not surely under it. An earlier finding then stands.

    A lasting fault near the limit dips under it by chance, so it takes more to clear a finding than to have none.
    """
    return change > max(LINGERING * limit, limit - MENDED_Z * error)


def can_clear(period: Rows) -> bool:
    """Whether its outcomes can clear a finding. All its patients count for that, though few may be old enough yet."""
    return bool(period.judged.any() and period.due.mean() >= _MOSTLY)


def during(name: str) -> str:
    """A period's name, or a pool's, with its preposition."""
    return f"from {name}" if " through " in name else f"in {name}"


def spanned(periods: Sequence[Rows]) -> str:
    return during(" through ".join(dict.fromkeys([periods[0].name, periods[-1].name])))
