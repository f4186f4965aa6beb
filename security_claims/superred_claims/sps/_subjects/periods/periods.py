"""A log's times, cut into periods."""

from __future__ import annotations

import math
from collections.abc import Sequence
from datetime import datetime, timedelta
from itertools import pairwise
from typing import Literal

import numpy as np
import pandas as pd
from attrs import frozen

from superred import InputError
from superred.typing import Array
from superred_claims._tables.times import DAY, Times

_CALENDAR = {"week": "W", "month": "M", "quarter": "Q"}
_MOST_PERIODS = 1000
_LULL_DAYS = 14
"""A clinic may close for less than that."""
_NEARLY_ALL = 0.9


@frozen(eq=False)
class Periods:
    """The periods' `names`, also of those without rows, and the position among them of each row's period (n,).

    `durations` say how much of each the log spans, and `last_share` what share of the last one that is.
    `lulls` are each one's fewest rows in a fortnight.
    """

    names: Sequence[str]
    of_row: Array
    durations: Array
    last_share: float
    lulls: Sequence[int | None]


def cut(times: Times, every: str | float | timedelta | None, notes: list[str]) -> Periods:
    if blank := int(np.isnan(times.values).sum()):
        raise InputError(f"the time, {times.name!r}, is missing in {blank:,} rows of the log; fill them or remove them")
    strays = np.flatnonzero(times.strays())
    if len(strays):
        raise InputError(
            f"{len(strays):,} rows of the log have a time far from all the others, first row {strays[0] + 1:,}, where "
            f"{times.name!r} is {_date(times.values[strays[0]])}; correct their year or remove them"
        )
    first, last = float(times.values.min()), float(times.values.max())
    is_dated = str(times.kind).startswith("dates")
    word = "month" if every is None else str(every).strip().lower()
    if word not in _CALENDAR:
        edges, names = _of_one_length(times, first, last, _length(times, word if every is None else every), is_dated)
    elif is_dated:
        edges, names = _by_calendar(first, last, word)
    else:
        raise InputError(f"{times.name!r} holds {times.kind} and no dates, so give a period's length, as in --every 14")
    if is_dated:
        notes.append(f"The log runs from {_date(first)} to {_date(last)}; its last period may be partial.")
    else:
        notes.append("The last period holds the rows logged so far, and may be partial.")
    of_row = (np.searchsorted(edges, times.values, side="right") - 1).astype(np.int16)
    durations = np.diff([*edges[:-1], last])
    share = float(durations[-1] / (edges[-1] - edges[-2]))
    if not is_dated or (edges % DAY).any():
        return Periods(names, of_row, durations, share, [None] * len(names))
    by_day = np.bincount(((times.values - edges[0]) / DAY).astype(np.int32))
    spans = list(pairwise(((edges - edges[0]) // DAY).astype(int).clip(max=len(by_day))))
    if _is_all_in(by_day, spans):
        share = 1.0
        if durations[-1]:  # else the times may be mere names of months
            durations[-1] = edges[-1] - edges[-2]
    return Periods(names, of_row, durations, share, [_lull(by_day, *span) for span in spans])


def _is_all_in(by_day: Array, spans: Sequence[tuple[int, int]]) -> bool:
    """Whether earlier periods had their rows by the day that the last has reached, as when patients come in a batch."""
    start, stop = spans[-1]
    by_then = sum(by_day[first:last][: stop - start].sum() for first, last in spans[:-1])
    return bool(spans[0][1] > 1 and by_then > _NEARLY_ALL * by_day[:start].sum())


def _lull(by_day: Array, start: int, stop: int) -> int | None:
    """Of the fortnights within these days; or of the one that ends with them, if they are fewer."""
    start = min(start, stop - _LULL_DAYS)
    if start < 0:
        return None
    return int(np.lib.stride_tricks.sliding_window_view(by_day[start:stop], _LULL_DAYS).sum(axis=1).min())


def _length(times: Times, every: str | float | timedelta) -> float:
    is_days = times.in_seconds and str(every).replace(".", "", 1).isdecimal()
    try:
        length = times.length(f"{every}d" if is_days else every, "--every")
    except InputError:
        length = 0
    if not length:
        allowed = "month, week, quarter, a number of days, or a length such as 12h"
        allowed = allowed if times.in_seconds else f"a number above 0, in the units of {times.name!r}"
        raise InputError(f"--every is {allowed}; got {every!r}")
    return length


def _check_count(count: float) -> None:
    if count > _MOST_PERIODS:
        raise InputError(
            f"the log spans {count:,.0f} periods, and the limit is {_MOST_PERIODS:,}; "
            "give a longer --every, or correct a stray time"
        )


def _date(seconds: float, unit: Literal["D", "m"] = "D") -> str:
    return str(np.datetime_as_string(np.datetime64(math.floor(seconds), "s"), unit)).replace("T", " ")


def _by_calendar(first: float, last: float, word: str) -> tuple[Array, list[str]]:
    spans = pd.period_range(*(datetime.fromisoformat(_date(each)) for each in (first, last)), freq=_CALENDAR[word])
    _check_count(len(spans))
    edges = np.array([each.start_time.timestamp() for each in (*spans, spans[-1] + 1)])
    if word == "week":
        return edges, ["{}-W{:02}".format(*each.start_time.isocalendar()) for each in spans]
    return edges, [str(each).replace("Q", "-Q") for each in spans]


def _of_one_length(times: Times, first: float, last: float, length: float, is_dated: bool) -> tuple[Array, list[str]]:
    """They begin with the log's first day, or its first whole number."""
    unit = DAY if times.in_seconds else 1
    step = min(unit, length)
    origin = math.floor(first / step) * step
    _check_count((last - origin) / length)
    edges = np.round(origin + length * np.arange(int((last - origin) / length) + 3), 9)
    edges[0] = min(edges[0], first)
    edges = edges[: np.searchsorted(edges, last, side="right") + 1]
    if is_dated:
        return edges, [_date(each, "m" if length % DAY else "D") for each in edges[:-1]]
    if times.in_seconds or length % 1 or (times.values % 1).any():
        return edges, [f"{start / unit:.10g} to {end / unit:.10g}" for start, end in pairwise(edges)]
    names = [f"{start:.0f}" if length == 1 else f"{start:.0f} to {end - 1:.0f}" for start, end in pairwise(edges)]
    return edges, names
