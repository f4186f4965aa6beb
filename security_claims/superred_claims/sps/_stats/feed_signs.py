"""The signs of a broken feed, which an audit and `monitor` both look for."""

from __future__ import annotations

import numpy as np

from superred.typing import Array

FEED_LIMITS = {"blank": 0.25, "stuck": 0.4, "out_of_range": 0.2}
"""By sign, how far its share of the rows may rise."""


def feed_signs(before: Array, after: Array, is_category: bool) -> dict[str, tuple[Array, Array]]:
    """Mark the cells of one column that are blank, that hold its commonest value, or that are out of its range.

    Args:
        before: The column (n,) as it should be, with NaN for a blank and a number for each level.
        after: The column (m,) as it is now.
        is_category: Whether a value is out of range when it is new, and not only beyond the lowest or highest.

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
            unseen = ~np.isin(after, known) & ~np.isnan(after)
        else:
            unseen = (after < known.min()) | (after > known.max())
        marks["out_of_range"] = np.zeros(len(before), bool), unseen
    return marks
