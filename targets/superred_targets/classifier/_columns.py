"""Between a user's table and the float array that attackers work on."""

from __future__ import annotations

from collections.abc import Collection, Hashable, Mapping, Sequence
from copy import copy
from typing import Any

import numpy as np
import pandas as pd
from attrs import evolve, frozen

from superred import InputError
from superred.typing import Array


@frozen(eq=False)
class _Column:
    name: Hashable
    dtype: Any
    levels: Any = None
    """For a category: its levels, and then its spelling of a missing cell if it has any, in the column's dtype."""
    marker: float | None = None
    """For a number: what the model gets for a blank, if not NaN."""

    @classmethod
    def of(cls, cells: pd.Series, *, category: bool) -> _Column:
        if not category and pd.api.types.is_any_real_numeric_dtype(cells.dtype):
            return cls(cells.name, cells.dtype)
        distinct = cells.drop_duplicates()
        present = distinct.dropna()
        ordered = present.iloc[np.argsort([str(level) for level in present], kind="stable")]
        return cls(cells.name, cells.dtype, pd.concat([ordered, distinct[distinct.isna()][:1]]).array)

    @property
    def present_levels(self) -> list[Any]:
        return list(self.levels[~pd.isna(self.levels)])

    def encode(self, cells: pd.Series) -> Array:
        if self.levels is None:
            numbers = np.asarray(cells.to_numpy(dtype=float, na_value=np.nan))
            return numbers if self.marker is None else np.where(numbers == self.marker, np.nan, numbers)
        codes = pd.Index(self.present_levels, dtype=object).get_indexer(cells.astype(object))
        if ((codes < 0) & cells.notna().to_numpy()).any():
            raise InputError(f"column {self.name!r} holds a category that the classifier's table does not")
        return np.where(codes < 0, np.nan, codes)

    def decode(self, values: Array) -> Any:
        missing = np.isnan(values)
        if self.levels is not None:
            count = len(self.present_levels)
            if not np.isin(values[~missing], np.arange(count)).all():
                raise InputError(f"column {self.name!r} is a category: its cells must be whole numbers below {count}")
            codes = np.where(missing, count if len(self.levels) > count else -1, values).astype(int)
            return self.levels.take(codes, allow_fill=True)
        if self.marker is not None:
            values, missing = np.where(missing, self.marker, values), np.zeros_like(missing)
        plain = isinstance(self.dtype, np.dtype)
        if self.dtype.kind in "iu":
            # Rounding would hide a move from the model, so an integer column that was moved goes as floats.
            limits, present = np.iinfo(self.dtype.type), values[~missing]
            fits = ((present == np.rint(present)) & (present >= limits.min) & (present <= limits.max)).all()
            if not fits or (plain and missing.any()):
                return values
        return values.astype(self.dtype) if plain else pd.array(values).astype(self.dtype)


@frozen(eq=False)
class _Text(_Column):
    """Free text. Each distinct note is a level, and the model gets an empty note for a blank."""

    @classmethod
    def with_notes(cls, cells: pd.Series) -> _Text:
        return cls(cells.name, np.dtype(object), np.array(sorted(set(_notes(cells)) - {""}), object))

    def encode(self, cells: pd.Series) -> Array:
        notes = _notes(cells)
        return super().encode(notes.mask(notes == ""))

    def decode(self, values: Array) -> Any:
        numbers = np.nan_to_num(values, nan=len(self.levels))
        if (numbers % 1).any() or (numbers < 0).any() or (values >= len(self.levels)).any():
            raise InputError(f"column {self.name!r} holds the numbers of notes; to change a note, give a DataFrame")
        return np.append(self.levels, "")[numbers.astype(int)]


def _notes(cells: pd.Series) -> pd.Series:
    return pd.Series(["" if pd.isna(cell) else str(cell) for cell in cells], dtype=object)


class Columns:
    """The columns of `table`: their names, dtypes and levels. Those named in `categories` are never numbers.

    `markers` are, by column, the numbers that stand for a blank in the model's table. `texts` hold free text.
    """

    def __init__(
        self,
        table: pd.DataFrame,
        categories: Collection[Hashable] = (),
        markers: Mapping[Hashable, float] | None = None,
        texts: Collection[Hashable] = (),
    ) -> None:
        def column(name: Hashable) -> _Column:
            if name in texts:
                return _Text.with_notes(table[name])
            return evolve(_Column.of(table[name], category=name in categories), marker=(markers or {}).get(name))

        self._columns = list(map(column, table.columns))
        self.names: list[Hashable] = list(table.columns)
        self.categorical: Array = np.array([column.levels is not None for column in self._columns])
        self.lowest: Array = np.fmin.reduce(self.encode(table), axis=0, initial=np.nan)
        """Each column's least cell (d,)."""

    def levels(self, name: Hashable) -> list[Any]:
        """A category's levels, in the order of their numbers."""
        return self._columns[self.names.index(name)].present_levels

    @property
    def texts(self) -> list[Hashable]:
        """The names of the columns of free text."""
        return [column.name for column in self._columns if isinstance(column, _Text)]

    def with_notes(self, table: pd.DataFrame) -> Columns:
        """The same columns, with the notes of `table` as the levels of their `texts`."""
        other = copy(self)
        other._columns = [
            _Text.with_notes(table[each.name]) if isinstance(each, _Text) else each for each in self._columns
        ]
        return other

    def only(self, positions: Sequence[int]) -> Columns:
        """The columns at these positions."""
        part = copy(self)
        part._columns = [self._columns[index] for index in positions]
        part.names, part.categorical = [self.names[index] for index in positions], self.categorical[positions]
        part.lowest = self.lowest[positions]
        return part

    @property
    def keeps_numbers(self) -> bool:
        """Whether all are numbers that `decode` hands on unrounded: doubles, or integers."""
        kinds = (np.float64, np.int64)
        return all(
            column.levels is None and column.marker is None and column.dtype in kinds for column in self._columns
        )

    def encode(self, table: pd.DataFrame) -> Array:
        """`table` as floats (n, d): a category becomes the number of its level, and a missing cell NaN."""
        rows = np.empty((len(table), len(self._columns)))
        for index, column in enumerate(self._columns):
            rows[:, index] = column.encode(table[column.name])
        return rows

    def decode(self, rows: Array) -> pd.DataFrame:
        """`rows` (n, d) as a table with the original names and dtypes."""
        if self._all_doubles:
            return pd.DataFrame(rows, columns=self.names, copy=True)
        cells = {}
        for column, values in zip(self._columns, rows.T, strict=True):
            decoded = column.decode(values)
            # pandas 3 would turn text of dtype object into its own string dtype.
            cells[column.name] = pd.Series(decoded, dtype=object) if column.dtype == "object" else decoded
        return pd.DataFrame(cells)

    def decode_array(self, rows: Array) -> Array:
        """`rows` (n, d) for a model that was fitted without column names."""
        return rows.copy() if self._all_doubles else np.asarray(self.decode(rows).to_numpy())

    @property
    def are_numbers(self) -> bool:
        """Whether the model gets the very numbers of the rows: no column has levels, or a marker for a blank."""
        return all(each.levels is None and each.marker is None for each in self._columns)

    @property
    def _all_doubles(self) -> bool:
        return self.are_numbers and all(each.dtype == np.float64 for each in self._columns)
