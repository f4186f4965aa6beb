"""A log's columns as arrays. Each distinct id or label is read once, since a log repeats them millions of times."""

from __future__ import annotations

from collections.abc import Hashable, Iterator, Mapping
from typing import Any

import numpy as np
import pandas as pd

from superred import InputError
from superred.typing import Array
from superred_claims._tables.long import LongTable
from superred_claims.sps._subjects.labels import choose_event, classes_in, key, listed
from superred_claims.sps._subjects.model import as_list
from superred_claims.sps._subjects.people import patient_numbers
from superred_claims.sps._subjects.tables import find, pick

UNKNOWN = -1
"""The label of a row whose outcome is blank."""


def read(table: LongTable, by_flag: Mapping[str, Hashable]) -> Iterator[pd.Series]:
    """The columns that the flags name, in their order."""
    header = pd.DataFrame(columns=table.names)
    for flag, name in by_flag.items():
        pick(header, [name], "log's", f"named by {flag}")
    return table.read([find(header, name) for name in by_flag.values()])


def scores(cells: pd.Series, is_score: bool) -> Array:
    """The logged risks or points (n,), with NaN for a blank."""
    if cells.dtype.kind in "mM":
        raise InputError(f"--risk {cells.name} holds times, and no risks")
    values = pd.to_numeric(cells, errors="coerce").to_numpy(float, na_value=np.nan)
    if cells.dtype == np.float32:  # 0.35 in single precision is under a threshold of 0.35
        values = np.round(values, 7)
    if (unread := ~np.isfinite(values) & cells.notna().to_numpy()).any():
        row = int(unread.argmax())
        raise InputError(f"row {row + 1:,}, column {cells.name!r}: {str(cells.iloc[row])[:40]!r} is not a number")
    if np.isnan(values).all():
        raise InputError(f"--risk {cells.name} holds no score")
    if not is_score and not 0 <= np.nanmin(values) <= np.nanmax(values) <= 1:
        raise InputError(
            f"--risk {cells.name} runs from {np.nanmin(values):g} to {np.nanmax(values):g}, and a risk from 0 to 1. "
            "For points, add --score; divide percentages by 100; and leave a missing score blank"
        )
    return np.asarray(values)


def outcomes(cells: pd.Series, positive: Any) -> tuple[Array, str]:
    """The labels (n,), which are 1, 0 or `UNKNOWN`, and the event in words."""
    codes, values = pd.factorize(cells)
    distinct = pd.Series(np.asarray(values, object), name=cells.name)
    if distinct.empty:
        raise InputError(f"the label {cells.name!r} is blank in every row")
    found = classes_in(distinct, "logged")
    chosen = as_list(positive)
    if not chosen:
        chosen = [choose_event(distinct, distinct, None, "logged")[1]]
    if unknown := [each for each in chosen if key(each) not in found]:
        raise InputError(f"--positive {unknown[0]!r} is not a label; the labels are {listed([*found.values()])}")
    is_event = distinct.map(key).isin([key(each) for each in chosen])
    return np.array([*is_event, UNKNOWN], np.int8)[codes], " or ".join(str(found[key(each)]) for each in chosen)


def require_filled(labels: Array, name: Hashable) -> None:
    if blank := int((labels == UNKNOWN).sum()):
        raise InputError(f"the label {name!r} is missing in {blank:,} of the {len(labels):,} rows; remove or fill them")


def patients(cells: pd.Series, notes: list[str]) -> Array:
    """A number from 0 up for each row (n,), which the rows of one patient share."""
    codes, ids = pd.factorize(cells)
    distinct = pd.Series(np.asarray(ids, object), name=cells.name)
    if blank := int(np.append(distinct.map(str).str.strip() == "", True)[codes].sum()):
        raise InputError(f"the patient's id, {cells.name!r}, is missing in {blank:,} rows; fill them or remove them")
    return np.asarray(patient_numbers(distinct[:0], distinct, notes)[1].astype(np.int32)[codes])
