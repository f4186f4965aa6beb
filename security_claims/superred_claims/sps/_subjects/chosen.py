"""`--where`: the test rows that an audit is kept to."""

from __future__ import annotations

import re
from collections.abc import Hashable, Iterator, Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd
from attrs import evolve

from superred import InputError
from superred.typing import Array
from superred_claims._tables.cells import fold
from superred_claims._tables.long import LongTable
from superred_claims.sps._stats.disclosure import common_levels
from superred_claims.sps._subjects.labels import key, listed
from superred_claims.sps._subjects.tables import find, pick, whole

Where = Mapping[Hashable, Sequence[Any]]


def chosen_rows(test: Any, where: Where, notes: list[str]) -> Any:
    """Of a DataFrame or an `(X, y)` pair."""
    if not where:
        return test
    marks = _marks(pick(whole(test), list(where), "test", "named by --where"), where, notes)
    return test[marks] if isinstance(test, pd.DataFrame) else (test[0][marks], np.ravel(test[1])[marks])


def chosen_log(table: LongTable, where: Where, notes: list[str]) -> LongTable:
    if not where:
        return table
    header = pd.DataFrame(columns=table.names)
    pick(header, list(where), "log's", "named by --where")
    found = [find(header, name) for name in where]
    table.keep_as_text(found)  # a site may be 1, 2 or ICU
    columns = table.read(found)
    marks = _marks(pd.DataFrame(dict(zip(where, columns, strict=True))), where, notes)

    def read(names: Sequence[Any], chosen: Array | None = None) -> Iterator[pd.Series]:
        both = marks.copy()
        if chosen is not None:
            both[marks] = chosen
        return table.read(names, both)

    return evolve(table, read=read)


def _levels_named(value: Any, keys: Mapping[Any, str]) -> list[Any]:
    """A table may have both a site 01 and a site 1, which are otherwise the same number."""
    as_written = [level for level in keys if fold(level) == fold(value)]
    alike = [level for level, plain in keys.items() if plain == key(value)]
    is_padded = any(re.match(r"0\d", fold(level)) for level in alike)
    return as_written if as_written and is_padded else alike


def _marks(cells: pd.DataFrame, where: Where, notes: list[str]) -> Array:
    marks = np.ones(len(cells), bool)
    for name, values in where.items():
        keys = {level: key(level) for level in cells[name].dropna().unique()}
        for value in values:
            if key(value) not in keys.values():
                common = listed(common_levels(cells[name])[0]) or "no common value"
                raise InputError(f"--where: no test row has {value!r} in {name!r}, which has {common}")
        marks &= cells[name].isin([level for value in values for level in _levels_named(value, keys)]).to_numpy()
    said = " and ".join(f"{name} is {' or '.join(map(str, values))}" for name, values in where.items())
    if not marks.any():
        raise InputError(f"--where: there is no test row in which {said}")
    notes.append(f"The test rows are those where {said}.")
    return marks
