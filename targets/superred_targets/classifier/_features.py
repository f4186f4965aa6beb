"""Preprocessing in which each feature depends on one column, and never falls as a number rises."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
from attrs import frozen
from scipy import sparse

from superred.tabular.internals import least
from superred.typing import Array
from superred_targets.classifier._columns import Columns

_MOST_CELLS = 20_000_000


class Opaque(Exception):
    """The model is a black box, for the reason given."""

    @classmethod
    def at(cls, part: object, detail: str = "") -> Opaque:
        name = type(part).__name__
        return cls(f"superred cannot read the internals of {'an' if name[0] in 'AEIOU' else 'a'} {name}{detail}")


def kind_of(part: Any) -> type:
    """The exact class of `part`, since a subclass or a replaced method can do anything."""
    if {"predict_proba", "decision_function", "inplace_predict", "transform"} & set(getattr(part, "__dict__", ())):
        raise Opaque.at(part, " whose methods were replaced")
    return type(part)


@frozen(eq=False)
class Features:
    """The f features that an estimator gets, which come from the `columns` numbered in `source` (f,).

    `steps` make them of float rows (n, d): the first gives the table that the whole model takes.
    `scaled` says that some number is computed with, and `curved` that this is not by a straight line.
    """

    columns: Columns
    source: Array
    steps: tuple[Callable[[Any], Any], ...]
    scaled: bool = False
    curved: bool = False

    @property
    def numeric(self) -> Array:
        """Which features come from a number, as (f,)."""
        return np.asarray(~self.columns.categorical[self.source])

    @cached_property
    def counts(self) -> Array:
        """How many levels each column has, as (d,); 0 for a number."""
        columns = self.columns
        pairs = zip(columns.names, columns.categorical, strict=True)
        return np.array([len(columns.levels(name)) if category else 0 for name, category in pairs])

    @cached_property
    def base(self) -> Array:
        """A row (1, d) of zeros and first levels."""
        return np.where(self.columns.categorical & (self.counts == 0), np.nan, 0.0)[None]

    @cached_property
    def dtypes(self) -> Sequence[Any]:
        return list(self.columns.decode(self.base).dtypes)

    def table(self, rows: Array) -> Any:
        """`rows` (n, d) as the last step hands them on."""
        if len(rows) * len(self.source) > _MOST_CELLS:
            raise Opaque("the model has too many features to read")
        table = rows
        for step in self.steps:
            table = step(table)
        if table.shape[1] != len(self.source):
            raise Opaque("superred cannot tell which column each of the model's features comes from")
        return table

    def positions(self, names: Sequence[str]) -> Array:
        """Where the features of these `names` stand. Features without names are taken to be in that order."""
        table = self.table(self.base)
        return np.asarray(table.columns.get_indexer(names) if isinstance(table, pd.DataFrame) else range(len(names)))

    def __call__(self, rows: Array, absent: float = 0.0) -> Array:
        """The features (n, f) of `rows` (n, d), with `absent` in the cells that a sparse matrix leaves out."""
        table = self.table(rows)
        if sparse.issparse(table):
            cells, dense = table.tocoo(), np.full(table.shape, absent)
            dense[cells.row, cells.col] = cells.data
            return dense
        if isinstance(table, pd.DataFrame):
            return np.asarray(table.to_numpy(dtype=float, na_value=np.nan))
        return np.asarray(table, dtype=float)

    def of_levels(self, absent: float = 0.0) -> Array:
        """The features (levels, f) when each category is at its first level, its second, and so on to its last."""
        levels = np.arange(max(1, self.counts.max()))[:, None]
        return self(self.base + np.minimum(levels, np.maximum(self.counts - 1, 0)), absent)

    def of_gaps(self, absent: float = 0.0) -> tuple[Array, Array]:
        """The features (f,) of missing cells, and the columns (d,) in which the steps accept one."""
        width = len(self.counts)
        values, accepted = np.full(len(self.source), np.nan), np.zeros(width, bool)
        for gaps in (np.ones(width, bool), *(np.arange(width) == column for column in range(width))):
            # A blank that a step refuses never gets a prediction, so what stands for it does not matter.
            with suppress(ValueError, TypeError):
                values = np.where(gaps[self.source], self(np.where(gaps, np.nan, self.base), absent)[0], values)
                accepted |= gaps
            if accepted.all():
                break
        return values, accepted

    def reaching(self, features: Array, values: Array) -> Array:
        """The least cell (k,) at which each of the numeric `features` (k,) is at least its entry of `values` (k,)."""
        if not len(features):
            return np.empty(0)
        # Many splits ask the same question, which is answered once. The distinct ones are sorted by column.
        distinct, rank = np.unique(values, return_inverse=True)
        _, first, inverse = np.unique(
            features.astype(np.int64) * len(distinct) + rank, return_index=True, return_inverse=True
        )
        order = np.argsort(self.source[features[first]], kind="stable")
        feature, value = features[first][order], values[first][order]
        column = self.source[feature]
        # Features do not mix columns, so a row can carry one question for each column.
        slot = np.arange(len(column)) - np.searchsorted(column, column)
        rows = np.repeat(self.base, slot.max() + 1, axis=0)

        def reached(cells: Array) -> Array:
            rows[slot, column] = cells
            if np.isnan(found := self(rows)[slot, feature]).any():
                raise Opaque("the model's preprocessing turns some numbers into blanks")
            return np.asarray(found >= value)

        return np.asarray(least(reached, len(column))[np.argsort(order)][inverse])
