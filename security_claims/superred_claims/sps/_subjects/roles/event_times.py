"""Whether a log shows, in a column that was not named, that some of its scores came after the event."""

from __future__ import annotations

import re
from collections.abc import Hashable, Iterable, Iterator, Mapping, Sequence
from contextlib import suppress

import numpy as np
import pandas as pd
from attrs import frozen

from superred import InputError
from superred.typing import Array
from superred_claims._tables.cells import MISSING, TEXT
from superred_claims._tables.times import DAY, Times, read_times, without_zone
from superred_claims.sps._request.request import Request
from superred_claims.sps._subjects.roles.identifiers import holds_dates
from superred_claims.sps._subjects.roles.markers import seeming_markers
from superred_claims.sps._subjects.roles.names import attribute_of, id_of, speaks_of_the_event, speaks_of_time, words

_MOSTLY = 0.9
_OF_A_SCORE = re.compile(r"scor|predict|calc|infer|timestamp|charttime")
_CLOCK = re.compile(r"\d\d?:\d\d(:\d\d(\.\d+)?)?( ?[ap]m)?", re.IGNORECASE)
_DATE_OR_CLOCK = re.compile(r"date|time|clock|day|\b(dt|tm|at|on|of)\b| ")
_CELLS_TRIED = 50
_LEAST_MARKER = 77  # -1 may well be an hour after the event
_COUNTDOWN, _COUNT_UP = {"to", "until", "before"}, {"since", "from", "after"}


def time_candidates(request: Request, names: Iterable[Hashable]) -> tuple[list[Hashable], list[Hashable]]:
    """Those of a log's columns that `check_no_late_scores` needs: by their names, and if they hold dates."""
    if "event_at" in request.declined or request.given.keys() & {"event_at", "time"}:
        return [], []
    label = request.outcome.label
    taken = [words(request.given[role]) for role in ("label", "risk", "at", "patient") if role in request.given]
    others = [name for name in names if words(name) not in taken and not id_of(name) and not attribute_of(name)]
    by_name = [name for name in others if speaks_of_time(name) or speaks_of_the_event(name, label)]
    return by_name, [name for name in others if name not in by_name]


def check_no_late_scores(
    candidates: Sequence[pd.Series], at: pd.Series | None, is_event: Array, patients: Array | None, request: Request
) -> None:
    """Refuse a log with scores from after the event. `is_event` (n,) marks the rows that have a score and the event.

    Without `at`, the scores' time is any of the `candidates` that is named so, or else that differs between a
    patient's rows.
    """
    if not candidates or not is_event.any():
        return
    rows = _Rows(is_event, np.arange(len(is_event)) if patients is None else patients, request.timing.date_order)
    clocks = {_stem(cells): cells for cells in candidates if _holds_clocks(cells)}
    candidates = [_with_clock(cells, clocks) for cells in candidates if not _holds_clocks(cells)]
    at = None if at is None else _with_clock(at, clocks)
    events = [cells for cells in candidates if rows.may_time_the_event(cells, request.outcome.label)]
    for cells in events:
        if count := rows.past_zero(cells):
            raise InputError(
                f"{cells.name!r} seems to count from or to the event, and {count:,} scores came after it, too late to "
                "warn anyone. Remove those rows; or, if it is no such count, give --event-at none"
            )
    found = [each for cells in events for each in rows.compared(cells, at, candidates)]
    # A date alone, such as MIMIC's dod, would make every score of that day late. A finer column knows better.
    has_clock = any(each.has_clock for each in found)
    for each in sorted(found, key=lambda each: not each.has_clock):
        if not (each.late_by_a_day if has_clock and not each.has_clock else each.late):
            continue
        flags = f"--event-at {each.event_at!r}"
        if at is None:
            flags = f"--at {each.scored_at!r} {flags}"
        if patients is None:
            flags += ", with the patients' ids in --patient"
        if clocks:
            flags += ", once each date is in one column with its time of day"
        raise InputError(
            f"{each.event_at!r} seems to be the time of the event, and {each.late:,} scores came at or after it, too "
            f"late to warn anyone. To leave them out, give {flags}; if it is no such time, --event-at none"
        )


def _stem(cells: pd.Series) -> str:
    """What `death_date` and `time_of_death` share."""
    return _DATE_OR_CLOCK.sub("", " ".join(words(cells.name)))


def _holds_clocks(cells: pd.Series) -> bool:
    first = cells[_is_filled(cells)][:_CELLS_TRIED]
    return len(first) > 0 and all(_CLOCK.fullmatch(str(each).strip()) for each in first)


def _with_clock(cells: pd.Series, clocks: Mapping[str, pd.Series]) -> pd.Series:
    """Dates with the time of day that another column holds. Alone, they would make every score of that day late."""
    clock = clocks.get(_stem(cells))
    if clock is None or not holds_dates(cells):
        return cells
    dates = cells.astype(TEXT).str.replace(r"[ T]00:00(:00)?$", "", regex=True)
    has_both = _is_filled(cells) & _is_filled(clock) & ~dates.str.contains(":", na=False)
    return dates.mask(has_both, dates + " " + clock.astype(TEXT).str.strip())


@frozen
class _Comparison:
    """Two columns' names, with the number of scores that came `late`."""

    scored_at: Hashable
    event_at: Hashable
    late: int
    late_by_a_day: int
    has_clock: bool


class _NotComparableError(Exception):
    """The two columns are not the times of a score and of the event."""


@frozen(eq=False)
class _Rows:
    """Whether each of a log's rows (n,) `is_event`, and whose it is."""

    is_event: Array
    patients: Array
    date_order: str | None

    @property
    def has_event(self) -> Array:
        """By patient (m,)."""
        return np.bincount(self.patients, self.is_event) > 0

    def may_time_the_event(self, cells: pd.Series, label: Hashable) -> bool:
        """It is named so, or only the patients with the event have one."""
        if speaks_of_the_event(cells.name, label):
            return True
        has_time = np.bincount(self.patients, _is_filled(cells)) > 0
        return bool(has_time.any() and self.has_event[has_time].mean() >= _MOSTLY)

    def past_zero(self, cells: pd.Series) -> int:
        """How many scores came after the event, by a count such as `hours_to_death` or `hours_from_onset`."""
        spelt = set(words(cells.name))
        if cells.dtype.kind in "mM" or not speaks_of_time(cells.name) or not spelt & (_COUNTDOWN | _COUNT_UP):
            return 0
        counts = pd.to_numeric(cells[self.is_event], errors="coerce")
        markers = seeming_markers(counts.to_numpy(float, na_value=np.nan))
        counts = counts[~counts.isin([each for each in markers if abs(each) >= _LEAST_MARKER])]
        below, above = int((counts < 0).sum()), int((counts > 0).sum())
        if spelt & _COUNTDOWN:
            return below
        # One that is hardly ever below 0 counts from something else, such as a first symptom.
        return above if below > (1 - _MOSTLY) * above else 0

    def compared(
        self, event_at: pd.Series, at: pd.Series | None, candidates: Sequence[pd.Series]
    ) -> Iterator[_Comparison]:
        others = [cells for cells in candidates if cells is not event_at]
        known = [at] if at is not None else [cells for cells in others if _OF_A_SCORE.search(str(cells.name).lower())]
        for scored_at in known or others:
            with suppress(_NotComparableError):
                yield self._comparison(scored_at, event_at, guessed=not known)

    def _comparison(self, scored_at: pd.Series, event_at: pd.Series, *, guessed: bool) -> _Comparison:
        patients = self.patients[self.is_event]
        scores, events = self._read(scored_at[self.is_event], event_at[self.is_event], guessed=guessed)
        if events.kind == "numbers":
            is_time = speaks_of_time(events.name) and event_at[self.is_event].nunique() > 2
            if not is_time or _share_of_changes(events, patients) > 1 / 2:
                raise _NotComparableError  # a flag or a measurement, such as the event's severity
        if guessed and (np.isnan(scores.values).mean() > 1 - _MOSTLY or not _share_of_changes(scores, patients)):
            raise _NotComparableError
        # A patient may have an event in each of several stays, or have its time in one row only.
        first = pd.Series(events.values).groupby(patients).transform("min").to_numpy()
        delays = scores.values - np.where(np.isnan(events.values), first, events.values)
        late = int((delays >= 0).sum())
        if late and self._is_passed_by_others(scored_at, event_at):
            raise _NotComparableError
        has_clock = not events.in_seconds or bool((np.nan_to_num(events.values) % DAY).any())
        return _Comparison(scored_at.name, event_at.name, late, int((delays >= DAY).sum()), has_clock)

    def _is_passed_by_others(self, scored_at: pd.Series, event_at: pd.Series) -> bool:
        """Whether patients without the event are scored after it too, as after an admission or a symptom's onset."""
        rows = ~self.has_event[self.patients] & _is_filled(event_at)
        # One value for them all, such as 1900-01-01, stands for a blank.
        if rows.sum() < (1 - _MOSTLY) * self.is_event.sum() or event_at[rows].nunique() <= 1:
            return False
        with suppress(_NotComparableError):
            scores, events = self._read(scored_at[rows], event_at[rows], guessed=True)
            return bool(pd.Series(scores.values > events.values).groupby(self.patients[rows]).any().mean() > 1 / 2)
        return False

    def _read(self, scored_at: pd.Series, event_at: pd.Series, *, guessed: bool) -> list[Times]:
        """A stray word, or a time zone in one column only, must not hide the late scores."""
        for columns in (iter([scored_at, event_at]), map(_bare_times, [scored_at, event_at])):
            try:
                return read_times(columns, self.date_order)
            except InputError as error:
                if "--date-order" in str(error) and not guessed:
                    raise
        raise _NotComparableError


def _is_filled(cells: pd.Series) -> Array:
    return np.asarray(cells.notna().to_numpy() & ~cells.isin(MISSING).to_numpy())


def _bare_times(cells: pd.Series) -> pd.Series:
    if cells.dtype.kind not in "iufmM":
        text = cells.astype(TEXT)
        cells = text.where(text.str.contains(r"\d", na=False))
    return without_zone(cells)


def _share_of_changes(times: Times, patients: Array) -> float:
    """Of the rows after each patient's first, the share that has a new value."""
    by_patient = pd.Series(times.values).groupby(patients)
    return float((by_patient.nunique() - 1).clip(lower=0).sum() / max(1, (by_patient.count() - 1).clip(lower=0).sum()))
