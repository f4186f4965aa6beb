"""Columns of times, as numbers or as the dates that people export."""

from __future__ import annotations

import math
import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from datetime import datetime, timedelta
from itertools import product

import numpy as np
import pandas as pd
import pyarrow as pa
from attrs import frozen

from superred import InputError
from superred.typing import Array
from superred_claims._tables.cells import TEXT, is_number, quoted_stray, without_gaps

DAY = 86_400
DATE_ORDERS = ("dmy", "mdy")

_PIECE = 500_000
_SECONDS = {"s": 1, "m": 60, "h": 3600, "d": DAY, "w": 7 * DAY}
_DURATION = re.compile(r"(\d+\.?\d*|\.\d+) *(s(ec(ond)?s?)?|m(in(ute)?s?)?|h((ou)?rs?)?|d(ays?)?|w(eeks?)?)")
_SPAN = r"-?\d+ days?\b|-?P\d+D"  # as pandas and Python write a duration, or as ISO 8601 does
_CLOCK_END, _OFFSET = r":\d\d(?:\.\d+)?", r" ?(?:Z|UTC|GMT|[+-]\d\d(?::?\d\d)?)$"
_ZONE = _CLOCK_END + _OFFSET
_TRIED_FOR_ZONES = 1000
_ISO = r"\d{4}-\d\d-\d\d"
_YEAR_FIRST = ("%Y-%m-%d", "%Y/%m/%d", "%Y.%m.%d", "%Y%m%d")
_MONTH_NAMED = (
    "%d %b %Y",
    "%d %B %Y",
    "%d-%b-%Y",
    "%d-%b-%y",
    "%d%b%Y",
    "%d%b%y",
    "%b %d, %Y",
    "%B %d, %Y",
    "%b %d %Y",
)
_CLOCKS = ("%H:%M", "%H:%M:%S", "%H:%M:%S.%f", "%I:%M %p", "%I:%M:%S %p", "%I:%M%p")
_TIMES = ("", *map("".join, product((" ", "T", ":", ", "), _CLOCKS, ("", "%z", " %z", " UTC", " GMT"))))
_EARLIEST_DIGITS, _LATEST_DIGITS = 19000101, 21001231
_STRAY_SHARE, _STRAY_DAYS, _STRAY_GAPS, _FEWEST_FOR_STRAYS = 0.01, 31, 3, 20


@frozen(eq=False)
class Times:
    """`values` (n,) are seconds if `kind` is a kind of date or duration, and else the column's own numbers.

    A blank is NaN.
    """

    name: str
    values: Array
    kind: str | None
    """One of "numbers", "durations", "dates with a time zone" or without one; `None` if all are blank."""

    @property
    def in_seconds(self) -> bool:
        return self.kind != "numbers"

    def strays(self) -> Array:
        """Which dates (n,) lie far from all but a few others, as one with a wrong year does."""
        if not str(self.kind).startswith("dates") or len(self.values) < _FEWEST_FOR_STRAYS:
            return np.zeros(len(self.values), bool)
        ordered, few = np.sort(self.values), math.ceil(len(self.values) * _STRAY_SHARE)
        gaps = np.diff(ordered)
        wide = np.flatnonzero(gaps > max(_STRAY_DAYS * DAY, _STRAY_GAPS * gaps[few:-few].max()))
        first = ordered[wide[wide < few].max(initial=-1) + 1]
        last = ordered[wide[wide >= few].min(initial=len(gaps))]
        return np.asarray((self.values < first) | (self.values > last))

    def length(self, given: str | float | timedelta, flag: str) -> float:
        """A length of time, such as "6h" or a plain number, in the units of `values`."""
        text = f"{given.total_seconds():f}s" if isinstance(given, timedelta) else str(given).strip().lower()
        if with_unit := _DURATION.fullmatch(text):
            if not self.in_seconds:
                raise InputError(f"{self.name!r} holds plain numbers, so give {flag} as a plain number in their units")
            return float(with_unit[1]) * _SECONDS[with_unit[2][0]]
        with suppress(ValueError):
            number = float(text)
            if 0 <= number < math.inf and (number == 0 or not self.in_seconds):
                return number
        if self.in_seconds:
            raise InputError(f"{self.name!r} holds {self.kind}, so give {flag} with its unit, as in 30m, 6h or 2d")
        raise InputError(f"{flag} must be a number from 0 up, in the units of {self.name!r}; got {given!r}")


def read_times(columns: Iterator[pd.Series], date_order: str | None) -> list[Times]:
    """Columns that are to be compared. `date_order` says how to read 01/02/2024, if their other dates do not."""
    if date_order not in (None, *DATE_ORDERS):
        raise InputError(f"--date-order is {' or '.join(DATE_ORDERS)}; got {date_order!r}")
    readings = [_readings(cells, [date_order] if date_order else DATE_ORDERS) for cells in columns]
    pa.default_memory_pool().release_unused()  # a long log's text, which is no longer needed
    orders = [order for order in DATE_ORDERS if all(order in each for each in readings)]
    if not orders:
        raise InputError("one column of times has the day first, and another the month; write them as 2024-01-31")
    for first, last in ((each[orders[0]], each[orders[-1]]) for each in readings):
        if not np.array_equal(first.values, last.values, equal_nan=True):
            raise InputError(
                f"the dates in {first.name!r} could have the day or the month first; say which with "
                "--date-order dmy or --date-order mdy"
            )
    times = [each[orders[0]] for each in readings]
    if len({each.kind for each in times} - {None}) > 1:
        kinds = " and ".join(f"{each.name!r} holds {each.kind}" for each in times)
        raise InputError(f"the times cannot be compared: {kinds}; write them alike")
    return times


def without_zone(cells: pd.Series) -> pd.Series:
    """The times as each one's own clock showed them."""
    if isinstance(cells.dtype, pd.ArrowDtype) and cells.dtype.kind == "M":
        cells = pa.array(cells).to_pandas(date_as_object=False).rename(cells.name)
    if isinstance(cells.dtype, pd.DatetimeTZDtype):
        return cells.dt.tz_localize(None)
    if cells.dtype.kind in "biufmM":
        return cells
    text = cells.astype(TEXT)
    has_zones = text.dropna()[:_TRIED_FOR_ZONES].str.contains(_ZONE).any()
    return text.str.replace(rf"({_CLOCK_END}){_OFFSET}", r"\1", regex=True) if has_zones else cells


def _readings(cells: pd.Series, orders: Sequence[str]) -> dict[str, Times]:
    """The column under each order of day and month that fits all of it."""
    name = str(cells.name)
    if pd.api.types.is_any_real_numeric_dtype(cells.dtype):
        return dict.fromkeys(orders, _numbers(name, cells.to_numpy(float, na_value=np.nan)))
    if isinstance(cells.dtype, pd.PeriodDtype):
        cells = cells.dt.start_time
    if cells.dtype.kind in "mM":
        return dict.fromkeys(orders, _typed(cells))
    start = int(cells.notna().argmax()) if len(cells) else 0
    first = _text(cells.iloc[start : start + _PIECE]).dropna()
    if first.empty or is_number(first.iloc[0]):
        return dict.fromkeys(orders, _numbers(name, _written_numbers(cells)))
    if first.str.match(_SPAN).any():
        return dict.fromkeys(orders, _written_durations(cells))
    readings, faults = {}, []
    for order in orders:
        try:
            readings[order], depends_on_order = _dates(cells, order)
        except _UnreadableError as fault:
            faults.append(fault)
            continue
        if not depends_on_order:
            return dict.fromkeys(orders, readings[order])
    if not readings:
        raise max(faults, key=lambda fault: fault.row)  # of the order that got further
    return readings


class _UnreadableError(InputError):
    def __init__(self, cells: pd.Series, row: int) -> None:
        super().__init__(
            f"row {row + 1:,}, column {cells.name!r}: {quoted_stray(cells.iloc[row])} is not a time like the others; "
            "write it as 2024-01-31 14:05, or all times as numbers"
        )
        self.row = row


def _text(cells: pd.Series) -> pd.Series:
    text = without_gaps(pa.table({"text": pa.array(cells.astype(TEXT))})[0])
    return pd.Series(pd.array(text, TEXT), cells.index)


def _written_durations(cells: pd.Series) -> Times:
    codes, distinct = pd.factorize(_text(cells))
    # pandas would take a bare number for nanoseconds.
    spans = pd.to_timedelta(distinct.where(distinct.str.contains("day|:|P")), errors="coerce")
    if spans.hasnans:
        raise _UnreadableError(cells, int((codes == spans.isna().argmax()).argmax()))
    return Times(str(cells.name), np.append(spans.total_seconds(), np.nan)[codes], "durations")


def _written_numbers(cells: pd.Series) -> Array:
    text = _text(cells)
    # A comma before exactly three digits may group thousands, so it stays and is refused.
    is_decimal_comma = text.str.contains(r",(?:\d{1,2}|\d{4,})$").any()
    numbers = pd.to_numeric(text.str.replace(",", ".") if is_decimal_comma else text, errors="coerce")
    values = np.asarray(numbers.to_numpy(float, na_value=np.nan))
    if (unread := np.isnan(values) & text.notna().to_numpy()).any():
        raise _UnreadableError(cells, int(unread.argmax()))
    return values


def _numbers(name: str, values: Array) -> Times:
    if np.isinf(values).any():
        raise InputError(f"column {name!r} holds an infinite time; correct it or leave it empty")
    if np.isnan(values).all():
        return Times(name, values, None)
    if np.nanmin(values) >= _EARLIEST_DIGITS and np.nanmax(values) <= _LATEST_DIGITS:  # such as 20240131
        digits = pd.Series(values, name=name).round().astype("Int64").astype(pd.StringDtype("pyarrow"))
        dates = pd.to_datetime(digits, format="%Y%m%d", errors="coerce")
        if dates.count() == np.count_nonzero(values % 1 == 0) == np.count_nonzero(~np.isnan(values)):
            return _typed(dates)
    return Times(name, values, "numbers")


def _typed(cells: pd.Series) -> Times:
    if isinstance(cells.dtype, pd.ArrowDtype):
        cells = pa.array(cells).to_pandas(date_as_object=False).rename(cells.name)
    if cells.dtype.kind == "m":
        return Times(str(cells.name), cells.dt.total_seconds().to_numpy(float, na_value=np.nan), "durations")
    return Times(str(cells.name), _seconds(cells), _kind(cells.dt.tz is not None) if cells.notna().any() else None)


def _seconds(dates: pd.Series) -> Array:
    since = dates - pd.Timestamp(0, tz=dates.dt.tz).as_unit("s")
    return np.asarray(since.dt.total_seconds().to_numpy(float, na_value=np.nan))


def _kind(has_zone: bool) -> str:
    return f"dates {'with' if has_zone else 'without'} a time zone"


def _dates(cells: pd.Series, order: str) -> tuple[Times, bool]:
    """The dates, and whether any of them was read by `order`."""
    values, zones, depends_on_order = np.full(len(cells), np.nan), set(), False
    for start in range(0, len(cells), _PIECE):
        text = cells.iloc[start : start + _PIECE].astype(TEXT)
        with suppress(pa.ArrowInvalid):  # Arrow is many times quicker, but takes only ISO 8601 without a time zone
            dates = pa.array(text).cast(pa.timestamp("us")).to_pandas()
            values[start : start + _PIECE] = _seconds(dates)
            if dates.count():
                zones.add(False)
            continue
        codes, distinct = pd.factorize(_text(text))
        unread = pd.Series(distinct)
        zones |= set(unread.str.contains(_ZONE).unique())
        seconds = np.full(len(distinct) + 1, np.nan)  # the last is for the blanks
        while len(unread):
            form = _form_of(unread.iloc[0], order)
            fitting = unread[unread.str.match(_ISO)] if form == "ISO8601" else unread
            read = pd.to_datetime(fitting, format=form, utc=True, errors="coerce").dropna() if form else unread[:0]
            if unread.index[0] not in read.index:
                raise _UnreadableError(cells, start + int((codes == unread.index[0]).argmax()))
            seconds[read.index], unread = _seconds(read), unread.drop(read.index)
            depends_on_order |= str(form).startswith(_ordered_dates(order))
        values[start : start + _PIECE] = seconds[codes]
    if len(zones) > 1:
        raise InputError(f"some times in {cells.name!r} have a time zone and some have none; write them all alike")
    return Times(str(cells.name), values, _kind(any(zones))), depends_on_order


def _ordered_dates(order: str) -> tuple[str, ...]:
    return tuple(f"%{order[0]}{mark}%{order[1]}{mark}{year}" for mark in "/.-" for year in ("%Y", "%y"))


def _form_of(text: str, order: str) -> str | None:
    """The format that reads `text`. A column may need several, since some programs leave out midnight."""
    with suppress(ValueError):
        if re.match(_ISO, text) and datetime.fromisoformat(text):
            return "ISO8601"
    for form in map("".join, product((*_YEAR_FIRST, *_MONTH_NAMED, *_ordered_dates(order)), _TIMES)):
        with suppress(ValueError):
            datetime.strptime(text, form)
            return form
    return None
