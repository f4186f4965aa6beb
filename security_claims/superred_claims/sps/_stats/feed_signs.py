"""The signs of a broken feed, which an audit and `monitor` both look for."""

from __future__ import annotations

import numpy as np
import pandas as pd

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


def new_to_the_others(values: Array, patients: Array, is_category: bool) -> Array:
    """Mark the cells that would be out of range without their own patient.

    That is how often a sound table is out of range: often, if the reference is small or the column has many levels.

    Args:
        values: A column (n,) of the reference, as for `feed_signs`. Only a category's may have blanks.
        patients: A number (n,) that the rows of one patient share.
        is_category: As for `feed_signs`.
    """
    if is_category:
        return np.asarray(pd.Series(patients).groupby(values).transform("nunique") == 1)
    lower, higher = (values[patients != patients[end]] for end in (values.argmin(), values.argmax()))
    return np.asarray((values < lower.min(initial=np.inf)) | (values > higher.max(initial=-np.inf)))
