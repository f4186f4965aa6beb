"""A log's columns as arrays. Each distinct id or label is read once, since a log repeats them millions of times."""

from __future__ import annotations

from collections.abc import Collection, Hashable, Iterator, Mapping, Sequence
from contextlib import suppress
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
from attrs import evolve

from superred import InputError
from superred.typing import Array
from superred_claims._tables.cells import MISSING, quoted_stray, read_alone
from superred_claims._tables.long import LongTable
from superred_claims._tables.times import DAY, Times, read_times
from superred_claims.sps._request.request import OPTIONS, Request
from superred_claims.sps._stats.clauses import Column
from superred_claims.sps._subjects.labels import check_may_be_the_event, choose_event, classes_in, key, listed_cells
from superred_claims.sps._subjects.log.stays import by_patient
from superred_claims.sps._subjects.model import as_list
from superred_claims.sps._subjects.roles.identifiers import holds_dates
from superred_claims.sps._subjects.roles.markers import Markers
from superred_claims.sps._subjects.roles.names import names_the_start
from superred_claims.sps._subjects.tables import find, pick

UNKNOWN = -1
"""The label of a row whose outcome is blank."""
_ROWS_TRIED = 200
_MOST_UNDATED = 0.05


def named(table: LongTable, request: Request, *roles: str) -> dict[str, Hashable]:
    """By each of these `roles` that the request gives, the log's own name for that column. Any --patient is checked."""
    for role in (*roles, "patient"):
        if role in request.given:
            pick(table.header, [request.given[role]], "log's", f"named by {OPTIONS[role].flag}")
    return {role: find(table.header, request.given[role]) for role in roles if role in request.given}


def dates_in(table: LongTable, names: Sequence[Hashable], among: Array) -> Iterator[pd.Series]:
    """Those of these columns that hold dates, by the first few of the rows that `among` (n,) marks."""
    if not among.any():
        return iter(())
    chosen = np.zeros(len(among), bool)
    chosen[np.flatnonzero(among)[:_ROWS_TRIED]] = True
    found = [cells.name for cells in table.read(names, chosen, lenient=names) if holds_dates(cells)]
    table.keep_as_text(found)
    return table.read(found)


def starts(table: LongTable, request: Request, among: Array, held: Mapping[Hashable, pd.Series]) -> Times | None:
    """The dates of the scores or of the admissions, if a column is named for them and can be read.

    The columns that are `held` already, by name, spare a pass over the file.
    """
    left_out = {find(table.header, name) for name in (*request.tables.drop, request.outcome.risk)}
    names = sorted((name for name in table.names if name not in left_out and names_the_start(name)), key=str)
    if held.keys() >= set(names):
        tried = np.flatnonzero(among)[:_ROWS_TRIED]
        dated: Iterator[pd.Series] = (held[name] for name in names if holds_dates(held[name].iloc[tried]))
    else:
        dated = dates_in(table, names, among)
    for cells in dated:
        with suppress(InputError):
            return read_times(iter([cells]), request.timing.date_order)[0]
    return None


def days_left(starts: Times | None, patients: Array, rows: Array) -> Column | None:
    """For the cases at these `rows` (m,). By a patient's first date, since the last rows are those of long stays."""
    if starts is None:
        return None
    first = by_patient(np.fmin, starts.values, patients, patients.max() + 1)[patients[rows]]
    if np.isnan(first).mean() > _MOST_UNDATED:  # it may be the date of the event
        return None
    dated = evolve(starts, values=first[~np.isnan(first)])
    end = dated.values[~dated.strays()].max()
    return Column(f"the number of days from {starts.name} to the log's end", (end - first) // DAY)


def scores(cells: pd.Series, is_score: bool, threshold: float | None, missing: Collection[float | str] = ()) -> Array:
    """The logged risks or points (n,), with NaN for a blank. One that equals `threshold` in its own type is that."""
    if cells.dtype.kind in "mM":
        raise InputError(f"--risk {cells.name!r} holds times, and no risks")
    if isinstance(cells.dtype, pd.CategoricalDtype):
        cells = pd.Series(np.asarray(cells), name=cells.name)
    if cells.dtype.kind not in "biuf":  # decimals and text, which give the nearest float only by way of their digits
        cells = read_alone(cells).rename(cells.name)
    values = _as_typed(pd.to_numeric(cells, errors="coerce"), threshold)
    if (unread := ~np.isfinite(values) & cells.notna().to_numpy()).any():
        row = int(unread.argmax())
        raise InputError(f"row {row + 1:,}, column {cells.name!r}: {quoted_stray(cells.iloc[row])} is not a number")
    if missing:
        marks = Markers.of(missing, pd.DataFrame({cells.name: np.unique(values)})).numbers.in_column(cells.name)
        values = np.where(np.isin(values, marks), np.nan, values)
    if np.isnan(values).all():
        raise InputError(f"--risk {cells.name!r} holds no score")
    if not is_score and not 0 <= np.nanmin(values) <= np.nanmax(values) <= 1:
        raise InputError(
            f"--risk {cells.name!r} runs from {np.nanmin(values):g} to {np.nanmax(values):g}, and a risk from 0 to 1. "
            "For points, add --score; divide percentages by 100; and name a mark for no score with --missing"
        )
    return np.asarray(values)


def _as_typed(numbers: pd.Series, threshold: float | None) -> Array:
    """In single precision 0.35 is under 0.35, so each number becomes the shortest decimal that gives it."""
    values = numbers.to_numpy(float, na_value=np.nan)
    is_narrow = numbers.dtype.kind == "f" and numbers.dtype.itemsize < values.itemsize
    with np.errstate(over="ignore"):
        narrow = values.astype(f"f{numbers.dtype.itemsize}" if is_narrow else np.float32)
    # A database may have widened them.
    if numbers.dtype.kind != "f" or not np.array_equal(narrow, values, equal_nan=True):
        return np.asarray(values)
    if narrow.dtype == np.float16:  # Arrow would write all its digits
        distinct, codes = np.unique(narrow, return_inverse=True)
        values = distinct.astype(str).astype(float)[codes]
    elif is_narrow:
        values = pa.array(narrow).cast(pa.string()).cast(pa.float64()).to_numpy()
    if threshold is None:
        return np.asarray(values)
    return np.where(narrow == narrow.dtype.type(threshold), threshold, values)


def _distinct(cells: pd.Series, blanks: Collection[str]) -> tuple[Array, pd.Series]:
    """The position (n,) of each cell among the distinct values, or -1 for a blank; and those values."""
    codes, values = pd.factorize(cells)
    distinct = pd.Series(np.asarray(values, object), name=cells.name)
    is_filled = ~distinct.map(lambda each: str(each).strip()).isin(blanks).to_numpy()
    positions = np.append(np.where(is_filled, np.cumsum(is_filled) - 1, -1), -1).astype(np.int32)
    return positions[codes], distinct[is_filled].reset_index(drop=True)


def outcomes(cells: pd.Series, positive: Any, *, may_be_lone: bool = False) -> tuple[Array, str]:
    """The labels (n,), which are 1, 0 or `UNKNOWN`, and the event in words.

    If it `may_be_lone`, a label that has only blanks beside it is the event.
    """
    codes, distinct = _distinct(cells, set(MISSING) - {"None"})
    if distinct.empty:
        raise InputError(f"the label {cells.name!r} is blank in every row")
    found = classes_in(distinct, "logged")
    chosen = as_list(positive)
    if may_be_lone and not chosen and len(found) == 1 and (codes < 0).any():
        chosen = list(found.values())
        check_may_be_the_event(key(chosen[0]))
    if not chosen:
        # A refusal tells a class from a stray note by how often it recurs.
        labels = distinct if len(found) == 2 else distinct.iloc[codes[codes >= 0]]
        chosen = [choose_event(labels, labels, None, "logged")[1]]
    if unknown := [each for each in chosen if key(each) not in found]:
        shown = listed_cells([*found.values()], cells)
        raise InputError(f"--positive {unknown[0]!r} is not a label; the labels are {shown}")
    is_event = distinct.map(key).isin([key(each) for each in chosen])
    return np.array([*is_event, UNKNOWN], np.int8)[codes], " or ".join(str(found[key(each)]) for each in chosen)
