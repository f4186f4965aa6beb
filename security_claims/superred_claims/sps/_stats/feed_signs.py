"""The signs of a broken feed, which an audit and `monitor` both look for."""

from __future__ import annotations

import numpy as np

from superred.typing import Array

FEED_LIMITS = {"blank": 0.25, "stuck": 0.4, "out_of_range": 0.2}
"""By sign, how far its share of the rows may rise."""

_BULK, _FENCE = (0.05, 0.95), 2


def plausible(values: Array) -> Array:
    """Those of the filled `values` (n,) that are not far beyond the bulk, as a pH of 735 is.

    A range or a spread of them rests on no few rows.
    """
    low, high = np.quantile(values, _BULK)
    reach = _FENCE * (high - low) or np.inf
    return np.asarray(values[(values >= low - reach) & (values <= high + reach)])


def feed_signs(before: Array, after: Array, is_category: bool) -> dict[str, tuple[Array, Array]]:
    """Mark the cells of one column that are blank, that hold its commonest value, or that are out of its range.

    Args:
        before: The column (n,) as it should be, with NaN for a blank and a number for each level.
        after: The column (m,) as it is now.
        is_category: Whether a value is out of range when it is new, and not only beyond the `plausible` ones.

    Returns:
        By each of `FEED_LIMITS`, the marks before (n,) and after (m,). Only "blank", if either has no value.
    """
    known, filled = before[~np.isnan(before)], after[~np.isnan(after)]
    marks = {"blank": (np.isnan(before), np.isnan(after))}
    if len(known) and len(filled):
        values, counts = np.unique(filled, return_counts=True)
        commonest = values[counts.argmax()]
        marks["stuck"] = before == commonest, after == commonest
        if is_category:
            marks["out_of_range"] = np.zeros(len(before), bool), ~np.isin(after, known) & ~np.isnan(after)
        else:
            usual = plausible(known) if np.isfinite(known).all() else known
            was, now = ((cells < usual.min()) | (cells > usual.max()) for cells in (before, after))
            marks["out_of_range"] = was, now
    return marks
