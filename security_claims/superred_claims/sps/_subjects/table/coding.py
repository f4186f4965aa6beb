"""How a table writes its blanks and categories, against how the model learned them."""

from __future__ import annotations

from collections import Counter
from collections.abc import Hashable, Iterator, Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd

from superred import InputError
from superred.typing import Array
from superred_claims.sps._subjects.labels import key, listed_cells
from superred_claims.sps._subjects.roles.markers import Markers
from superred_claims.sps._subjects.tables import find, pick
from superred_targets.classifier import Classifier, Needs


def _by_column(table: pd.DataFrame, wants: Needs, by_key: Mapping[Hashable, Any]) -> dict[Hashable, Any]:
    keys = range(table.shape[1]) if wants.names is None else table.columns
    return {name: by_key[each] for name, each in zip(table.columns, keys, strict=True) if each in by_key}


def in_order(
    table: pd.DataFrame, wants: Needs, levels: Mapping[Hashable, Sequence[Any]], checked: bool
) -> pd.DataFrame:
    """`table` with the `levels` that the user has put in order. A model that numbers levels and did not save them
    needs that, unless its risks will be `checked`.
    """
    table = table.copy(deep=False)
    for wanted, order in levels.items():
        cells, codes = (
            pick(table, [wanted], "model's", "named by --levels")[wanted],
            {key(each): n for n, each in enumerate(order)},
        )
        exact = {str(level): number for number, level in enumerate(order)}
        numbers = [-1 if pd.isna(cell) else exact.get(str(cell), codes.get(key(cell))) for cell in cells]
        if None in numbers:
            lacking = listed_cells(cells[[each is None for each in numbers]].unique().tolist(), cells)
            raise InputError(f"--levels for {wanted!r} lacks {lacking}, which the table has")
        table[find(table, wanted)] = pd.Categorical.from_codes(numbers, list(order))
    for name, respell in _by_column(table, wants, wants.respell).items():
        table[name] = respell(table[name])
    if not wants.wants_category_dtype or wants.names is None:
        return table
    for name in (name for name, known in wants.categories.items() if not known and name in table):
        cells = table[name]
        seen = cells.dropna().unique().tolist()
        if isinstance(cells.dtype, pd.CategoricalDtype):
            continue
        if name in wants.level_order and (found := wants.level_order[name](seen)):
            table[name] = pd.Categorical(cells, found)
        elif not checked and set(seen) != set(range(len(seen))):
            raise InputError(
                f"the model numbers the levels of {name!r}, and its file does not say how. Give them in the order of "
                f"training, as in --levels '{name}={','.join(sorted(map(str, seen))[:8])}'; or give --risk COL, "
                "to have the alphabetical order checked"
            )
    return table


def own_markers(table: pd.DataFrame, wants: Needs) -> dict[Hashable, float]:
    """By column, the number that the model takes for a blank, where the table has it among measurements."""
    categories = _by_column(table, wants, wants.categories)
    return {
        name: marker
        for name, marker in _by_column(table, wants, wants.missing_markers).items()
        if name not in categories and _holds(table[name], marker) and table[name].nunique() > 2
    }


def _holds(cells: pd.Series, marker: float) -> bool:
    return bool(pd.api.types.is_any_real_numeric_dtype(cells.dtype) and (cells == marker).any())


def with_gaps(table: pd.DataFrame, wants: Needs, missing: Markers) -> pd.DataFrame:
    """`table` with the model's own kind of blank for each of `missing`. A level that it knows is no blank."""
    table = table.copy(deep=False)
    own, known = _by_column(table, wants, wants.missing_markers), _by_column(table, wants, wants.categories)
    for name, cells in list(table.items()):
        if pd.api.types.is_any_real_numeric_dtype(cells.dtype) and name not in known:
            gaps = cells.isin(missing.in_column(name))
        else:
            marks = set(map(key, missing.in_column(name))) - set(map(key, known.get(name, ())))
            gaps = cells.isin([cell for cell in cells.dropna().unique() if key(cell) in marks])
        if gaps.any():
            table[name] = cells.mask(gaps, np.nan if name in known else own.get(name, np.nan))
    return table


def markers_in(table: pd.DataFrame, missing: Markers) -> dict[Hashable, float]:
    """`missing` holds only numbers."""
    marks = ((name, float(marker)) for name in table.columns for marker in missing.in_column(name))
    return {name: marker for name, marker in marks if _holds(table[name], marker)}


def used_columns(classifier: Classifier) -> dict[Hashable, int]:
    """By name, the position of each column that the model does not ignore."""
    wants = classifier.adapted.needs
    positions = {name: index for index, name in enumerate(classifier.columns.names)}
    return {
        name: index for name, index in positions.items() if (index if wants.names is None else name) not in wants.unused
    }


def levels_in_use(classifier: Classifier, rows: Array) -> dict[Hashable, tuple[Counter[str], set[str]]]:
    """By category whose levels the model lists: how many of `rows` have each level, and those that it lists."""
    columns, listed = classifier.columns, classifier._listed_levels(rows)
    found = {}
    for name, index in used_columns(classifier).items():
        if columns.categorical[index] and name in listed:
            counts = Counter[str]()
            for code, level in enumerate(columns.levels(name)):
                counts[key(level)] += int((rows[:, index] == code).sum())
            found[name] = +counts, set(map(key, listed[name]))
    return found


def unseen_levels(classifier: Classifier, rows: Array) -> Iterator[str]:
    """A note on each category with a level that the model does not know."""
    for name, (counts, known) in levels_in_use(classifier, rows).items():
        if count := sum(counts[level] for level in counts.keys() - known):
            yield f"In {count:,} rows, column {name!r} has a level that the model never saw. Check its spelling."
