"""Columns that say who or when, and so are no measurements. Their values go into no report and to no service."""

from __future__ import annotations

import re
from collections.abc import Hashable, Sequence

import numpy as np
import pandas as pd

from superred import InputError
from superred_claims._tables.times import read_times
from superred_claims.sps._request.request import Request
from superred_claims.sps._request.url import Url
from superred_claims.sps._subjects.labels import listed
from superred_claims.sps._subjects.roles.names import is_personal, may_be_an_id
from superred_claims.sps._subjects.roles.patients import holds_ids
from superred_claims.sps._subjects.tables import find

_FEWEST_VALUES = 21  # fewer may be a category's levels
_FEWEST_UNNAMED = 30
_MOST_ROWS_A_VALUE = 3
_NEARLY_ALL = 0.9
_LONG_NUMBER = 100_000
_TRIED_AS_DATES = 20
_DATE = re.compile(r"\d{1,4}([-/.])\d\d?\1\d{1,4}|\d\d?[- ]?[A-Za-z]{3,9}[- ]?\d\d|[A-Za-z]{3,9} \d\d?,? \d{4}")


def identifiers(table: pd.DataFrame, request: Request) -> list[Hashable]:
    """The table's columns of names, record numbers and other ids, but for those that the request says are none."""
    excused = {find(table, name) for name in request.people.not_ids}
    named = None if request.people.patient is None else find(table, request.people.patient)
    ids = [name for name in table.columns if name == named or holds_ids(table, name)]
    return [
        name
        for name in table.columns
        if name not in excused and (name in ids or _identifies(table[name], [table[each] for each in ids]))
    ]


def check_none_is_sent(ids: Sequence[Hashable], request: Request) -> None:
    """Refuse, before the first request, to send a service these `ids` among its features."""
    if ids and isinstance(request.source.model, Url):
        names = ",".join(map(str, ids))
        raise InputError(
            f"the service would be sent what looks like names or record numbers, in {listed(ids)}. Nothing was sent. "
            f"Leave them out with --drop {names!r}; or, if it needs one, name that with --not-id"
        )


def _identifies(cells: pd.Series, ids: list[pd.Series]) -> bool:
    filled = cells.dropna()
    count = filled.nunique()
    if count < _FEWEST_VALUES:
        return False
    if is_personal(cells.name):
        return True
    is_number = pd.api.types.is_any_real_numeric_dtype(cells.dtype)
    if cells.dtype.kind in "mM" or (is_number and (filled.to_numpy(float) % 1).any()):
        return False
    if may_be_an_id(cells.name) and len(filled) <= _MOST_ROWS_A_VALUE * count:
        return True
    # One value for each patient, however many rows each has.
    each_their_own = count >= _NEARLY_ALL * min([len(filled), *(each.nunique() for each in ids)])
    if count < _FEWEST_UNNAMED or not each_their_own:
        return False
    if not is_number:
        return not holds_dates(cells)
    low, high = float(filled.min()), float(filled.max())
    is_counter = filled.is_unique and (high - low < 2 * count or filled.is_monotonic_increasing)
    # A count in the hundreds of thousands, such as platelets, spans several lengths or is rounded.
    is_record_number = low >= _LONG_NUMBER and len(str(int(low))) == len(str(int(high))) and (filled % 10).any()
    return bool(is_counter or is_record_number)


def holds_dates(cells: pd.Series) -> bool:
    first = cells.dropna()[:_TRIED_AS_DATES]
    if cells.dtype.kind == "M":
        return True
    if pd.api.types.is_any_real_numeric_dtype(cells.dtype):  # such as 20240131
        return str(read_times(iter([first[np.isfinite(first)]]), None)[0].kind).startswith("dates")
    return len(first) > 0 and all(_DATE.match(str(each).strip()) for each in first)
