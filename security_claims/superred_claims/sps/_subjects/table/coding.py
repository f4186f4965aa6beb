"""How a table writes its blanks and categories, against how the model learned them."""

from __future__ import annotations

import re
from collections.abc import Collection, Hashable, Iterator, Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd

from superred import InputError
from superred.typing import Array
from superred_claims._tables.cells import PLAIN, plain_name
from superred_claims.sps._subjects.labels import key
from superred_claims.sps._subjects.tables import find, pick
from superred_targets.classifier import Classifier, Needs

_USUAL_MARKERS = (-9999, -999, -99, -9, -1, 99, 999, 9999)
_ID_WORDS = {"id", "mrn", "nbr", "subject", "record", "encounter", "index"}
_FEWEST_IDS = 30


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
            raise InputError(f"--levels for {wanted!r} lacks {cells.iloc[numbers.index(None)]!r}, which the table has")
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


def words_and_numbers(missing: Collection[float | str]) -> tuple[list[str], list[float]]:
    """What `--missing` names, by kind."""
    words = [each for each in missing if isinstance(each, str) and not re.fullmatch(PLAIN, each.strip().lower())]
    return words, [float(each) for each in missing if each not in words]


def with_gaps(table: pd.DataFrame, wants: Needs, missing: Collection[float | str]) -> pd.DataFrame:
    """`table` with the model's own kind of blank for each of `missing`. A level that it knows is no blank."""
    table, spelt = table.copy(deep=False), set(map(key, missing))
    own, known = _by_column(table, wants, wants.missing_markers), _by_column(table, wants, wants.categories)
    for name, cells in list(table.items()):
        if pd.api.types.is_any_real_numeric_dtype(cells.dtype) and name not in known:
            gaps = cells.isin(list(missing))
        else:
            marks = spelt - set(map(key, known.get(name, ())))
            gaps = cells.isin([cell for cell in cells.dropna().unique() if key(cell) in marks])
        if gaps.any():
            table[name] = cells.mask(gaps, np.nan if name in known else own.get(name, np.nan))
    return table


def markers_in(table: pd.DataFrame, missing: Collection[float]) -> dict[Hashable, float]:
    return {name: marker for marker in missing for name, cells in table.items() if _holds(cells, marker)}


def remarks(classifier: Classifier, rows: Array) -> Iterator[str]:
    """Notes on columns that seem not to be what the audit takes them for."""
    columns, wants = classifier.columns, classifier.adapted.needs
    for index, name in enumerate(columns.names):
        cells = rows[:, index][~np.isnan(rows[:, index])]
        values, model_key = np.unique(cells), index if wants.names is None else name
        if model_key in wants.unused:
            continue
        if _is_id(name, values, len(rows), bool(columns.categorical[index])):
            yield (
                f"Column {name!r} looks like a record number, as no two rows share a value, yet it is a feature and is "
                "treated as one. If the model does not use it, leave it out with --drop."
            )
        elif columns.categorical[index]:
            known = set(map(key, wants.categories.get(model_key, ())))
            unseen = [code for code, level in enumerate(columns.levels(name)) if known and key(level) not in known]
            if count := int(np.isin(cells, unseen).sum()):
                yield f"In {count:,} rows, column {name!r} has a level that the model never saw. Check its spelling."
        elif (marker := _seeming_marker(values)) is not None and (count := int((cells == marker).sum())) > 1:
            yield (
                f"Column {name!r} holds {marker:g} in {count:,} rows, far from its other values. If that marks a "
                f"blank, give --missing {marker:g}: as a number it widens the attack, and may give wrong risks."
            )


def _is_id(name: Hashable, values: Array, rows: int, category: bool) -> bool:
    if len(values) < max(rows, _FEWEST_IDS) or (values % 1).any():
        return False
    return category or np.ptp(values) < 2 * rows or bool(_ID_WORDS & set(plain_name(name).split("_")))


def _seeming_marker(values: Array) -> float | None:
    """The lowest or highest of the sorted `values`, if it is a usual marker and lies far from the rest."""
    if len(values) < 5:
        return None
    for end, nearest, rest in ((values[0], values[1], values[1:]), (values[-1], values[-2], values[:-1])):
        outside = abs(end - nearest) > np.ptp(rest) / 2 or end < -1 < 0 <= nearest
        if end in _USUAL_MARKERS and outside:
            return float(end)
    return None
