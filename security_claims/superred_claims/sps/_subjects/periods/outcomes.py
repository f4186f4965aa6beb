"""Whether a log holds an outcome that was not named, and which of its outcomes are due."""

from __future__ import annotations

from collections.abc import Hashable, Iterable, Sequence
from contextlib import suppress

import numpy as np
import pandas as pd

from superred import InputError
from superred.typing import Array
from superred_claims._tables.times import DAY, Times, read_times, without_zone
from superred_claims.sps._request.request import Request
from superred_claims.sps._stats.estimates import Auroc
from superred_claims.sps._subjects.labels import key
from superred_claims.sps._subjects.roles.names import attribute_of, speaks_of_the_event, speaks_of_time, words
from superred_claims.sps._subjects.tables import find

_OUTCOMES = {"died", "death", "dead", "deceased", "hospdead", "mortality", "expire", "expired", "survived", "outcome"}
_OUTCOMES |= {"label", "target", "y", "event", "readmit", "readmitted", "readmission"}
_PLAIN_EVENTS = ("1", "yes", "y")
_WIDEST_RATIO, _LEAST_AUROC, _MOST_AUROC = 1.5, 0.6, 0.999
_MOSTLY, _FEWEST_DELAYS = 0.9, 10
_USUAL_DELAY = 0.95
_LATEST_IGNORED = 2  # events, whose year may be wrong


def unnamed_outcome(columns: pd.DataFrame, risk: Array, request: Request, notes: list[str]) -> Hashable | None:
    """Without --label: that one of the reference's `columns` which is named as an outcome, and which `risk` predicts.

    Raises:
        InputError: If a column shows only one of those signs, or several show both.
    """
    if request.outcome.label is not None or "label" in request.declined:
        return None
    is_score = request.outcome.score
    two_valued = [name for name, cells in columns.items() if cells.nunique() == 2 and not attribute_of(name)]
    named = [name for name in two_valued if _OUTCOMES.intersection(words(name))]
    # Points give no count to match, and rank many an input.
    events = {name: _predicted_value(columns[name], risk, is_score) for name in (named if is_score else two_valued)}
    predicted = [name for name in events if events[name] is not None]
    both: list[Hashable] = [name for name in named if name in predicted]
    if len(both) == 1 and key(events[both[0]]) in _PLAIN_EVENTS:
        notes.append(f"{both[0]!r} was taken for the outcome. If it is not, give --label, or --label none.")
        return both[0]
    if named or predicted:
        name = [*both, *named, *predicted][0]
        raise InputError(
            f"{name!r} seems to be the outcome. Give --label {name!r}, so that the model's performance is watched; "
            "or, if the log holds no outcome, --label none"
        )
    return None


def _predicted_value(cells: pd.Series, risk: Array, is_score: bool) -> object:
    """That one of its two values which the risks rank higher, and to whose count they add up; or `None`."""
    known = cells.notna().to_numpy() & ~np.isnan(risk)
    marks, values = pd.factorize(cells[known])
    for mark, value in enumerate(values if marks.any() else ()):
        has_it = marks == mark
        adds_up = is_score or 1 / _WIDEST_RATIO < risk[known].sum() / has_it.sum() < _WIDEST_RATIO
        # What the risks separate without fail is the alert, and no outcome.
        if adds_up and _LEAST_AUROC <= Auroc(has_it, risk[known])() < _MOST_AUROC:
            return value
    return None


def event_time_candidates(request: Request, names: Iterable[Hashable]) -> list[Hashable]:
    """Those of a table's columns that may hold the event's time."""
    header = pd.DataFrame(columns=list(names))
    if request.timing.event_at is not None:
        return [name for name in [find(header, request.timing.event_at)] if name is not None]
    label = request.outcome.label
    if label is None or "event_at" in request.declined:
        return []
    taken = {find(header, request.given[role]) for role in ("label", "risk", "at")}
    return [name for name in header if name not in taken and speaks_of_time(name) and speaks_of_the_event(name, label)]


def due_rows(
    times: Times, is_event: Array, event_times: Sequence[pd.Series], request: Request, notes: list[str]
) -> Array:
    """Whether each row (n,) is old enough for its outcome to count. Until then it may read as no event."""
    given, last = request.timing.outcome_after, float(times.values.max())
    if given is not None:
        notes.append(f"Rows within {given} of the log's end were not judged on their outcomes.")
        return np.asarray(times.values <= last - times.length(given, "--outcome-after"))
    for cells in event_times:
        events = _times_of(cells[is_event], times, request)
        delays = events - times.values[is_event]
        if len(np.unique(events[delays >= 0])) < _FEWEST_DELAYS or np.isnan(events).mean() > 1 - _MOSTLY:
            continue
        delay = float(np.nanquantile(delays, _USUAL_DELAY))
        known_to = max(last, np.unique(events[delays >= 0])[-1 - _LATEST_IGNORED])
        if known_to - delay < last:
            length = f"{delay / DAY:.1f} days" if times.in_seconds else f"{round(delay, 2):g}"
            notes.append(
                f"By {cells.name!r}, an event comes up to about {length} after its score, so younger rows were not "
                "judged on their outcomes. --outcome-after sets that."
            )
        return np.asarray(times.values <= known_to - delay)
    return np.ones(len(is_event), bool)


def _times_of(cells: pd.Series, like: Times, request: Request) -> Array:
    """All NaN, unless they are of the scores' kind."""
    with suppress(InputError):
        [times] = read_times(iter([without_zone(cells)]), request.timing.date_order)
        if times.kind == like.kind:
            return times.values
    return np.full(len(cells), np.nan)
