"""A pipeline's `ColumnTransformer`, applied straight to float rows.

Making a DataFrame of the rows, which the transformer then takes apart again, costs more than 300 trees do.
"""

from __future__ import annotations

import math
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse
from sklearn.compose import ColumnTransformer
from sklearn.preprocessing import FunctionTransformer

from superred.typing import Array
from superred_targets.classifier._columns import Columns

_MOST_COMPARED = 1000
_MOST_COMBINATIONS = 2**62  # of the levels of a part's columns, so that an integer can number them


def is_plain(step: Any, columns: Columns) -> bool:
    """Whether `step` is a `ColumnTransformer` of `columns` that only sets its parts' dense outputs side by side."""
    return (
        type(step) is ColumnTransformer
        and "transform" not in vars(step)
        and list(getattr(step, "feature_names_in_", ())) == columns.names
        and hasattr(step, "_transformer_to_input_indices")
        and not (step.sparse_output_ or step.transformer_weights)
    )


class FromRows:
    """Transforms float rows (n, d) as `step` would transform their DataFrame.

    Some of the first batch goes both ways. If the results differ, `step` does all the work.
    """

    def __init__(self, step: Any, columns: Columns) -> None:
        self._step, self._columns = step, columns
        self._agrees: bool | None = None
        self._parts = [
            (chosen, _part(part, columns.only(chosen), keys))
            for name, part, keys in step.transformers_
            if part != "drop" and len(chosen := step._transformer_to_input_indices[name])
        ]

    def __call__(self, rows: Array) -> Any:
        if self._agrees is None:
            some = rows[:: 1 + len(rows) // _MOST_COMPARED]
            real = self._step.transform(self._columns.decode(some))
            is_doubles = isinstance(real, np.ndarray) and real.dtype == np.float64
            self._agrees = is_doubles and np.array_equal(self._side_by_side(some), real, equal_nan=True)
        return self._side_by_side(rows) if self._agrees else self._step.transform(self._columns.decode(rows))

    def _side_by_side(self, rows: Array) -> Array:
        return np.hstack([transform(rows[:, chosen]) for chosen, transform in self._parts], dtype=float)


def _part(part: Any, columns: Columns, keys: Any) -> Callable[[Array], Array]:
    """The function from the cells (n, m) of `columns` to their features (n, f)."""
    passes = part == "passthrough" or (type(part) is FunctionTransformer and part.func is None)
    if passes and columns.keeps_numbers:
        return np.asarray
    transform = partial(_transformed, None if passes else part, columns, isinstance(keys, str | int))
    if columns.categorical.all():
        sizes = [len(columns.levels(name)) + 1 for name in columns.names]
        if math.prod(sizes) < _MOST_COMBINATIONS:
            return _Remembered(transform, sizes)
    return transform


def _transformed(part: Any, columns: Columns, takes_series: bool, cells: Array) -> Array:
    table = columns.decode(cells)
    features = table if part is None else part.transform(table.iloc[:, 0] if takes_series else table)
    return np.asarray(features.toarray() if sparse.issparse(features) else features, dtype=float)


class _Remembered:
    """`transform` for categories with these `sizes`, a blank included. A search repeats the same few rows of them."""

    def __init__(self, transform: Callable[[Array], Array], sizes: list[int]) -> None:
        self._transform, self._sizes = transform, np.array(sizes)
        self._known, self._features = pd.Index([], dtype=np.int64), np.empty((0, 0))

    def __call__(self, cells: Array) -> Array:
        gaps = np.isnan(cells)
        if not (gaps | ((cells >= 0) & (cells < self._sizes - 1) & (cells == np.rint(cells)))).all():
            return self._transform(cells)  # which says what is wrong
        numbers = np.ravel_multi_index(tuple(np.where(gaps, 0, cells + 1).astype(int).T), tuple(self._sizes))
        positions = self._known.get_indexer(numbers)
        if (positions < 0).any():
            distinct, first, positions = np.unique(numbers, return_index=True, return_inverse=True)
            self._known, self._features = pd.Index(distinct), self._transform(cells[first])
        return np.asarray(self._features[positions])
