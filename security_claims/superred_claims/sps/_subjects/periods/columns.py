"""Which columns are watched, and how the log's cells are made comparable with the reference's."""

from __future__ import annotations

from collections.abc import Collection, Sequence
from typing import Any

import numpy as np
import pandas as pd

from superred import InputError
from superred.typing import Array
from superred_claims._tables.cells import MISSING
from superred_claims.sps._subjects.labels import key
from superred_claims.sps._subjects.log import log_columns

_GAPS = frozenset(map(key, MISSING))


def is_numeric(cells: pd.Series) -> bool:
    return bool(pd.api.types.is_any_real_numeric_dtype(cells.dtype))


def words_of(cells: pd.Series) -> list[str]:
    """The levels of a column that are text."""
    return [] if is_numeric(cells) else [each for each in cells.dropna().unique() if isinstance(each, str)]


def respelt(logged: pd.Series, reference: pd.Series) -> pd.Series:
    """The log's cells as the reference writes them, since two exports differ in case, blanks and types."""
    if is_numeric(logged) and is_numeric(reference):
        return logged
    levels = {} if is_numeric(reference) else {key(each): each for each in reference.dropna().unique()}
    exact = set(words_of(reference))

    def spelling(cell: Any) -> Any:
        spelt = key(cell)
        if cell in exact or spelt in levels:
            return cell if cell in exact else levels[spelt]
        if spelt in _GAPS:
            return np.nan
        number = pd.to_numeric(spelt, errors="coerce") if is_numeric(reference) else np.nan
        return cell if np.isnan(number) else float(number)

    codes, distinct = pd.factorize(logged)
    return pd.Series(np.array([*map(spelling, distinct), np.nan], object)[codes], name=logged.name).infer_objects()


def comparable(reference: pd.Series, logged: pd.Series, missing: Collection[float | str]) -> tuple[Any, Any]:
    """Both as floats, or as categories with the same levels. What `missing` names is blank."""
    gaps = {key(each) for each in missing}
    if not is_numeric(reference):
        codes, distinct = pd.factorize(pd.concat([reference.astype(object), logged.astype(object)]))
        spelt = [None if key(each) in gaps | _GAPS - {"none"} else str(each) for each in distinct]
        both = pd.Categorical(np.array([*spelt, None], object)[codes])
        return both[: len(reference)], both[len(reference) :]
    # 0.7 in single precision is under 0.7, and would be out of range.
    is_single = any(
        cells.dtype.kind == "f" and cells.dtype.itemsize <= np.float32().itemsize for cells in (reference, logged)
    )
    markers = pd.to_numeric(pd.Series([*gaps], dtype=object), errors="coerce").dropna().to_numpy(float)

    def floats(cells: pd.Series) -> Array:
        values = pd.to_numeric(cells, errors="coerce").to_numpy(float, na_value=np.nan, copy=True)
        if not is_numeric(cells):
            values[np.isnan(values) & cells.notna().to_numpy() & ~cells.map(key).isin(gaps).to_numpy()] = np.inf
        values[np.isin(values, markers)] = np.nan
        return np.asarray(values.astype(np.float32).astype(float) if is_single else values)

    return floats(reference), floats(logged)


def outcomes(reference: pd.Series, logged: pd.Series, positive: Any, notes: list[str]) -> Sequence[Array]:
    """The labels of both. The reference says which there are: any other word, such as "pending", is no outcome."""
    reference = reference.mask(reference.isin([each for each in words_of(reference) if not each.strip()]))
    try:
        labels, _ = log_columns.outcomes(reference, positive)
    except InputError as error:
        raise InputError(f"in the reference, {str(error).replace('the logged rows', 'the rows')}") from None
    firsts = reference.dropna().drop_duplicates()
    label_of = {key(cell): labels[row] for row, cell in firsts.items()}
    codes, distinct = pd.factorize(logged)
    spelt = [key(each) for each in distinct]
    if strange := set(spelt) - label_of.keys() - _GAPS:
        if not set(spelt) & label_of.keys():
            raise InputError(
                f"the label {reference.name!r} is written as {min(label_of)!r} in the reference and as "
                f"{min(strange)!r} in the log; write them alike, and leave an unknown outcome blank"
            )
        notes.append(f"The log has labels in {reference.name!r} that the reference lacks. They count as not yet known.")
    known = [label_of.get(each, log_columns.UNKNOWN) for each in spelt]
    return labels, np.array([*known, log_columns.UNKNOWN], np.int8)[codes]
