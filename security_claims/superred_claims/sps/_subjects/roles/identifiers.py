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
from superred_claims.sps._subjects.roles.names import is_personal, may_be_an_id, words
from superred_claims.sps._subjects.roles.patients import holds_ids
from superred_claims.sps._subjects.tables import find

_FEWEST_VALUES = 21  # fewer may be a category's levels
_FEWEST_UNNAMED = 30
_MOST_ROWS_A_VALUE = 3
_NEARLY_ALL = 0.9
_LONG_NUMBER = 100_000
_LARGEST_INDEX = 1000  # of a clinical one, such as Barthel's
_COMMONEST_ID = 0.1  # the share of rows; a code that is commoner is a category's
_TRIED_AS_DATES = 20
_AMOUNT = re.compile(r"\b(platelet|plt|count|load|charge|cost|paid|amount|income)")
_NO_CATEGORY = re.compile(r".name|initials|dob|birth")  # a bare "name" may be a drug's, and an "address" rural or urban
_EMAIL = re.compile(r"[^@\s]+@[^@\s]+\.\w+")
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
            f"Leave them out with --drop {names!r}; or, if it needs one, name that with --not-id, or a "
            "column of notes with --text"
        )


def _identifies(cells: pd.Series, ids: list[pd.Series]) -> bool:
    filled = cells.dropna()
    count = filled.nunique()
    if is_personal(cells.name) and (count >= _FEWEST_VALUES or _NO_CATEGORY.search(" ".join(words(cells.name)))):
        return True
    is_number = pd.api.types.is_any_real_numeric_dtype(cells.dtype)
    if count < _FEWEST_VALUES or cells.dtype.kind in "mM" or (is_number and (filled.to_numpy(float) % 1).any()):
        return False
    each_their_own = count >= _NEARLY_ALL * len(filled) or any(_is_one_patients(cells, each) for each in ids)
    is_named_so = may_be_an_id(cells.name) and (each_their_own or len(filled) <= _MOST_ROWS_A_VALUE * count)
    is_unnamed_id = each_their_own and count >= _FEWEST_UNNAMED
    if not is_number:
        return is_named_so or bool(_EMAIL.fullmatch(str(filled.iloc[0]))) or (is_unnamed_id and not holds_dates(cells))
    if is_named_so and (filled.is_unique or filled.max() > _LARGEST_INDEX or "index" not in words(cells.name)):
        return True
    return _is_named_record_number(filled) or (is_unnamed_id and _looks_numbered(filled))


def _is_one_patients(cells: pd.Series, ids: pd.Series) -> bool:
    """Whether nearly every value is found in one patient's rows only, however many those are."""
    pairs = pd.DataFrame({"value": cells.array, "id": ids.array}).dropna().drop_duplicates()
    return bool(len(pairs) >= _FEWEST_VALUES and pairs["value"].nunique() >= _NEARLY_ALL * len(pairs))


def _is_named_record_number(numbers: pd.Series) -> bool:
    """As `account_number` is, with any number of rows for each. OMOP's concepts are codes."""
    spelt = words(numbers.name)
    if spelt[-1:] not in (["id"], ["number"], ["no"], ["nbr"], ["key"]) or "concept" in spelt:
        return False
    return bool(numbers.median() >= _LONG_NUMBER and numbers.value_counts(normalize=True).iloc[0] <= _COMMONEST_ID)


def _looks_numbered(numbers: pd.Series) -> bool:
    if _AMOUNT.search(" ".join(words(numbers.name))):
        return False
    low, high = float(numbers.min()), float(numbers.max())
    is_counter = numbers.is_unique and (high - low < 2 * len(numbers) or numbers.is_monotonic_increasing)
    # A measurement in the hundreds of thousands mostly spans several lengths, or is rounded.
    is_record_number = low >= _LONG_NUMBER and len(str(int(low))) == len(str(int(high))) and (numbers % 10).any()
    return bool(is_counter or is_record_number)


def holds_dates(cells: pd.Series) -> bool:
    first = cells.dropna()[:_TRIED_AS_DATES]
    if cells.dtype.kind == "M":
        return True
    if pd.api.types.is_any_real_numeric_dtype(cells.dtype):  # such as 20240131
        return str(read_times(iter([first[np.isfinite(first)]]), None)[0].kind).startswith("dates")
    return len(first) > 0 and all(_DATE.match(str(each).strip()) for each in first)
