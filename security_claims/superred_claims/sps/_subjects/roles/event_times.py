"""Whether a log shows, in a column that was not named, that some of its scores came after the event."""

from __future__ import annotations

from collections.abc import Hashable, Iterable, Sequence
from contextlib import suppress

import numpy as np
import pandas as pd

from superred import InputError
from superred.typing import Array
from superred_claims._tables.cells import MISSING
from superred_claims._tables.times import Times, read_times
from superred_claims.sps._request.request import Request
from superred_claims.sps._subjects.roles.names import attribute_of, id_of, speaks_of_the_event, speaks_of_time, words

_MOSTLY = 0.9


def time_candidates(request: Request, names: Iterable[Hashable]) -> list[Hashable]:
    """Those of a log's columns that `check_no_late_scores` needs."""
    if "event_at" in request.declined or request.given.keys() & {"event_at", "time"}:
        return []
    label = request.outcome.label
    taken = [words(request.given[role]) for role in ("label", "risk", "at", "patient") if role in request.given]
    others = [name for name in names if words(name) not in taken and not id_of(name) and not attribute_of(name)]
    return [name for name in others if speaks_of_time(name) or speaks_of_the_event(name, label)]


def check_no_late_scores(
    candidates: Sequence[pd.Series], at: pd.Series | None, is_event: Array, patients: Array | None, request: Request
) -> None:
    """Refuse a log with scores from after the event. `is_event` (n,) marks the rows that have a score and the event.

    Without `at`, the scores' time is any of the `candidates` that differs between a patient's rows.
    """
    if patients is None or not is_event.any():
        return
    for event_at in candidates:
        name = event_at.name
        if not _may_time_the_event(event_at, is_event, patients, request.outcome.label):
            continue
        for scored_at in [at] if at is not None else [cells for cells in candidates if cells is not event_at]:
            with suppress(_NotComparableError):
                late = _late_scores(scored_at[is_event], event_at[is_event], patients[is_event], request, at is None)
                if late:
                    flags = f"--event-at {name!r}" if at is not None else f"--at {scored_at.name!r} --event-at {name!r}"
                    raise InputError(
                        f"{name!r} seems to be the time of the event, and {late:,} scores came at or after it, too "
                        f"late to warn anyone. To leave them out, give {flags}; if it is no such time, --event-at none"
                    )


class _NotComparableError(Exception):
    """The two columns are not both times of one kind."""


def _may_time_the_event(cells: pd.Series, is_event: Array, patients: Array, label: Hashable) -> bool:
    """It is named so, or only the patients with the event have one."""
    if speaks_of_the_event(cells.name, label):
        return True
    has_time = np.bincount(patients, cells.notna().to_numpy() & ~cells.isin(MISSING).to_numpy()) > 0
    has_event = np.bincount(patients, is_event) > 0
    return bool(has_time.any() and has_event[has_time].mean() >= _MOSTLY)


def _late_scores(scored_at: pd.Series, event_at: pd.Series, patients: Array, request: Request, guessed: bool) -> int:
    try:
        scores, events = read_times(iter([scored_at, event_at]), request.timing.date_order)
    except InputError as error:
        if "--date-order" in str(error) and not guessed:
            raise
        raise _NotComparableError from None
    if events.kind == "numbers" and not (speaks_of_time(events.name) and event_at.nunique() > 2):
        raise _NotComparableError  # a flag or a measurement, such as the event's severity
    if _share_that_varies(events, patients) > 1 - _MOSTLY:
        raise _NotComparableError
    if guessed and (np.isnan(scores.values).any() or not _share_that_varies(scores, patients)):
        raise _NotComparableError
    first = pd.Series(events.values).groupby(patients).transform("min").to_numpy()
    return int((scores.values >= first).sum())


def _share_that_varies(times: Times, patients: Array) -> float:
    """Of the patients, the share whose rows differ in it."""
    by_patient = pd.Series(times.values).groupby(patients)
    return float((by_patient.max() > by_patient.min()).mean())
