"""A table's categories, spelt and numbered as the model learned them."""

from __future__ import annotations

from collections.abc import Hashable, Mapping, Sequence
from contextlib import suppress
from functools import cache
from typing import Any

import pandas as pd

from superred import InputError
from superred_targets.classifier.adapters import Needs


def with_categories(table: pd.DataFrame, wants: Needs) -> pd.DataFrame:
    """`table` with the categories that the model `wants`."""
    table = table.copy(deep=False)
    names = _names(table, wants)
    placed = _placed(table, names, wants.unplaced_levels)
    for key in {key for keys, _ in wants.unplaced_levels for key in keys} - placed.keys():
        with suppress(ValueError):  # it was read as text, in case it was the category
            table[names[key]] = pd.to_numeric(table[names[key]].astype(object))
    for key, levels in (wants.categories | placed).items():
        if key not in names:
            continue
        cells = _spelt(table[names[key]], levels)
        table[names[key]] = _category(cells, levels) if wants.wants_category_dtype or key in placed else cells
    return table


def listed_levels(table: pd.DataFrame, wants: Needs) -> dict[Hashable, list[Any]]:
    """By name, the levels of each category of `table` for which the model lists any."""
    names = _names(table, wants)
    by_key = wants.categories | _placed(table, names, wants.unplaced_levels)
    return {names[key]: levels for key, levels in by_key.items() if key in names and len(levels)}


def _names(table: pd.DataFrame, wants: Needs) -> dict[Any, Hashable]:
    """Each column's name, by the key under which the model knows it."""
    return dict(zip(range(table.shape[1]) if wants.names is None else table.columns, table.columns, strict=True))


def _spelling(level: Any) -> str:
    """The same for 7, 7.0 and "7", which a file does not keep apart."""
    return str(level).removesuffix(".0")


def _spelt(cells: pd.Series, levels: Sequence[Any]) -> pd.Series:
    """`cells` with the type of the level that each spells, and with the model's own kind of blank."""
    known = {_spelling(level): level for level in levels if not pd.isna(level)}
    exact = set(known.values())
    changes = {
        cell: known[_spelling(cell)]
        for cell in cells.dropna().unique()
        if cell not in exact and _spelling(cell) in known
    }
    if changes:
        cells = pd.Series([changes.get(cell, cell) for cell in cells], index=cells.index, dtype=object)
    # scikit-learn's encoders take None and NaN for two levels, and a file has only the second.
    if [level for level in levels if pd.isna(level)] == [None] and cells.isna().any():
        cells = cells.astype(object).where(cells.notna(), None)
    return cells


def _category(cells: pd.Series, levels: Sequence[Any]) -> pd.Series:
    if not levels:
        return cells.astype("category")
    known = set(levels)
    unseen = [cell for cell in cells.dropna().unique().tolist() if cell not in known]
    categories = pd.Index([*levels, *unseen])
    codes = categories.astype(object).get_indexer(cells.astype(object))
    return pd.Series(pd.Categorical.from_codes(codes, categories), index=cells.index)


def _placed(
    table: pd.DataFrame, names: Mapping[Any, Hashable], unplaced: Sequence[tuple[Sequence[Hashable], list[Any]]]
) -> dict[Hashable, list[Any]]:
    """A column for each list of levels, in their order, such that cells and levels agree most."""
    position = {key: index for index, key in enumerate(names)}

    @cache
    def agreement(number: int, key: Hashable) -> float:
        cells, levels = (
            set(map(_spelling, table[names[key]].dropna().unique())),
            set(map(_spelling, unplaced[number][1])),
        )
        is_category = isinstance(table[names[key]].dtype, pd.CategoricalDtype)
        has_words = pd.to_numeric(pd.Series(list(cells - {"True", "False"})), errors="coerce").isna().any()
        return len(cells & levels) / max(1, len(cells | levels)) + bool(is_category or has_words)

    @cache
    def best(number: int, after: int) -> tuple[float, tuple[Hashable, ...]]:
        if number == len(unplaced):
            return 0.0, ()
        options = [
            (agreement(number, key) + total, (key, *rest))
            for key in unplaced[number][0]
            if position[key] > after
            for total, rest in [best(number + 1, position[key])]
        ]
        return max(options, key=lambda option: option[0], default=(-float("inf"), ()))

    keys = best(0, -1)[1]
    if len(keys) < len(unplaced):
        raise InputError("the model's lists of levels fit none of its columns; save it again from the training session")
    return {key: levels for key, (_, levels) in zip(keys, unplaced, strict=True)}
