"""Outcomes that are blank: as no event, or as charts that nobody read."""

from __future__ import annotations

from collections.abc import Hashable, Iterator, Sequence
from typing import Any

import numpy as np
import pandas as pd

from superred import InputError
from superred.typing import Array
from superred_claims.sps._request.values import NO_EVENT, UNREVIEWED
from superred_claims.sps._subjects.labels import check_may_be_the_event, choose_event, classes_in, key, other_of
from superred_claims.sps._subjects.model import as_list

_UNEVEN = 1.95  # Kolmogorov's statistic at 0.001


def check_meaning(blank: Array, meaning: str | None, name: Hashable, cases: str, notes: list[str]) -> None:
    """Refuse outcomes that are `blank` (n,), unless the user has said what that means."""
    if not blank.any():
        return
    count = f"{blank.sum():,} of the {len(blank):,} {cases}"
    if meaning is None:
        raise InputError(
            f"the label{'' if name is None else f' {name!r}'} is blank in {count}. "
            f"If a blank means that there was no event, as after a join with a "
            f"table of events, give --blank-label {NO_EVENT}. If it means that the chart was not read, give "
            f"--blank-label {UNREVIEWED}, and do not remove those rows: that would flatter the model"
        )
    if meaning == NO_EVENT:
        notes.append(f"The label is blank in {count}, which were taken to have no event.")


def filled(labels: Sequence[pd.Series], positive: Any, classes: Sequence[Any] | None) -> tuple[list[pd.Series], Any]:
    """The tables' `labels` with one that is not the event in each blank, and the event. `classes` are the model's."""
    given = pd.concat([each.astype(object) for each in labels]).dropna()
    found = classes_in(given, "labelled")
    if not found:
        raise InputError(f"the label {labels[-1].name!r} is blank in every row")
    if positive is None and len(found) == 1:
        positive = given.iloc[0]
        check_may_be_the_event(key(positive))
    elif positive is None:
        positive = choose_event(given, given, None, "labelled")[1]
    events = [key(each) for each in as_list(positive)]
    named_as_here = classes if classes and found.keys() <= set(map(key, classes)) else ()
    others = [each for each in (*found.values(), *named_as_here) if key(each) not in events]
    other = others[0] if others else other_of(events[0])
    return [each.astype(object).where(each.notna(), other) for each in labels], positive


def review_weights(unread: Array, alerted: Array, scores: Array, cases: str, notes: list[str]) -> Array:
    """How many cases (n,) each reviewed one stands for, among those alike in their alert (Begg and Greenes, 1983).

    It is 0 for an `unread` one. Where the share that was read changes with the `scores` (n,), as when the charts were
    chosen at another threshold, each band of them is weighted apart.
    """
    weights, said = np.zeros(len(unread)), []
    for stratum, which in ((alerted, "with an alert"), (~alerted, "without an alert")):
        bands = list(_evenly_read(np.flatnonzero(stratum), unread, scores))
        for band in bands:
            if unread[band].all():
                who = f"{cases} {which}" if len(bands) == 1 else f"{cases} in one band of scores {which}"
                raise InputError(
                    f"none of the {len(band):,} {who} has an outcome, so what the model catches and misses cannot be "
                    "known; review a random sample of them, such as a tenth"
                )
            weights[band] = ~unread[band] / np.mean(~unread[band])
        apart = f" (at other rates in {len(bands)} bands of scores, which are weighted apart)" if len(bands) > 1 else ""
        said.append(f"{(stratum & ~unread).sum():,} of {stratum.sum():,} {cases} {which}{apart}")
    notes.append(
        f"Charts were reviewed for {' and '.join(said)}. In every figure they stand for the rest, which assumes that "
        "they were chosen at random among those with the same alert."
    )
    return weights


def _evenly_read(rows: Array, unread: Array, scores: Array) -> Iterator[Array]:
    """The positions `rows`, in bands of their `scores` (n,) within which the share that was read does not change."""
    if not len(rows):
        return
    share, rank = unread[rows].mean(), np.unique(scores[rows], return_inverse=True)[1]
    drift = np.abs(np.cumsum(np.bincount(rank, unread[rows] - share)))
    if drift.max() <= _UNEVEN * np.sqrt(len(rows) * share * (1 - share)):
        yield rows
        return
    for side in (rank <= drift.argmax(), rank > drift.argmax()):
        yield from _evenly_read(rows[side], unread, scores)
