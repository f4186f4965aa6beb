"""What the monitoring checks share."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np
import pandas as pd

from superred.typing import Array
from superred_claims.sps import Rows

COLUMN_Z = 4
"""Each column is tested in each period, so chance has hundreds of tries a year."""
Z_95 = 1.96


def numbers(cells: pd.Series) -> Array:
    """A watched column as floats (m,): a category's levels are numbered, and a blank is NaN."""
    if isinstance(cells.dtype, pd.CategoricalDtype):
        codes = cells.cat.codes.to_numpy()
        return np.where(codes < 0, np.nan, codes)
    return np.asarray(cells.to_numpy())


def may_be_faulty(change: float, error: float, limit: float) -> bool:
    """Whether a `change` for the worse is over its `limit`, or its 95% interval reaches twice that. It cannot pass."""
    return change > limit or change + Z_95 * error > 2 * limit


def spanned(periods: Sequence[Rows]) -> str:
    """These periods in words, with their preposition."""
    return f"in {periods[0].name}" if len(periods) == 1 else f"from {periods[0].name} through {periods[-1].name}"
