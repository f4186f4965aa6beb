"""The rows whose outcomes are known, pooled over the latest periods until they hold enough events."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np
import pandas as pd
from attrs import frozen

from superred.typing import Array
from superred_claims.sps._subjects.periods.rows import Rows, taken

_MOST_OF_A_CLASS = 10_000
"""A pool of several periods is thinned to this, or to its last period's rows. Else rare events would make each period
cost as much as all before it."""


@frozen(eq=False, kw_only=True)
class Backlog:
    """Of a `log` in the order of its `periods`, which begin at `edges`: the judged rows' positions `by_label`.

    `events` is the number of patients who have had the event before each edge.
    """

    log: Rows
    periods: Sequence[Rows]
    edges: Array
    by_label: Sequence[Array]
    events: Array
    with_inputs: bool

    @classmethod
    def of(cls, log: Rows, periods: Sequence[Rows], *, with_inputs: bool) -> Backlog:
        edges = np.cumsum([0, *map(len, periods)])
        judged = np.concatenate([each.judged for each in periods])
        positions = log.sample[judged[log.sample]] if with_inputs else np.flatnonzero(judged).astype(np.int32)
        by_label = [positions[log.labels[positions] == label] for label in (0, 1)]
        firsts = by_label[1][~pd.Series(log.patients[by_label[1]]).duplicated().to_numpy()]
        events = np.searchsorted(firsts, edges)
        return cls(log=log, periods=periods, edges=edges, by_label=by_label, events=events, with_inputs=with_inputs)

    def pooled(self, count: int, events: int, rows: float) -> Rows | None:
        """From the last of the first `count` periods, back until so many patients have had `events`, or to `rows`."""
        judged = sum(np.searchsorted(each, self.edges[: count + 1].astype(each.dtype)) for each in self.by_label)
        first = max(_start(self.events[: count + 1], events), _start(np.asarray(judged), rows))
        classes = [each[slice(*np.searchsorted(each, self.edges[[first, count]]))] for each in self.by_label]
        ends = [each[end] for each in classes if len(each) for end in (0, -1)]
        if not ends:
            return None
        oldest, newest = (self.periods[at - 1] for at in np.searchsorted(self.edges, [min(ends), max(ends)], "right"))
        kept = [_thinned(each, max(_MOST_OF_A_CLASS, len(newest))) for each in classes]
        return taken(
            self.log,
            np.sort(np.concatenate(kept)),
            with_inputs=self.with_inputs,
            name=oldest.name if oldest is newest else f"{oldest.name} through {newest.name}",
            class_weights=tuple(len(whole) / max(1, len(part)) for whole, part in zip(classes, kept, strict=True)),
        )


def _start(totals: Array, wanted: float) -> int:
    """The latest period since whose start the running `totals` have grown by what is `wanted`; or else the first."""
    return max(0, int(np.searchsorted(totals[:-1], totals[-1] - wanted, side="right")) - 1)


def _thinned(positions: Array, most: int) -> Array:
    """One at random from each of `most` equal stretches."""
    if len(positions) <= most:
        return positions
    places = (np.arange(most) + np.random.default_rng(0).random(most)) * len(positions) / most
    return np.asarray(positions[places.astype(int)])
