"""Cells as the types that a model's inputs declare."""

from __future__ import annotations

from typing import Any

import numpy as np
import pandas as pd

from superred.typing import Array


def as_type(cells: pd.Series, dtype: Any) -> Array:
    """`cells` (n,) as the numeric `dtype`. Raises `ValueError` if a cast would do more than round a float."""
    numbers, dtype = cells.to_numpy(float, na_value=np.nan), np.dtype(dtype)
    with np.errstate(all="ignore"):
        cast = numbers.astype(dtype)
    lost = np.isinf(cast) & np.isfinite(numbers) if dtype.kind == "f" else cast != numbers
    if lost.any():
        first = numbers[lost][0]
        if np.isnan(first):
            what = "a blank"
        elif first % 1 and dtype.kind != "f":
            what = "a fraction"
        else:
            what = "a number out of range"
        raise ValueError(f"it takes column {cells.name!r} as {dtype}, which cannot hold {what}")
    return np.asarray(cast)
