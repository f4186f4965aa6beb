"""A search by scores, after the cube attack of Andriushchenko and Hein (arXiv 1906.03526).

The cube attack keeps one point in the L-infinity box, moves a random subset of its columns to the box's faces, and
keeps the move if the true label's score falls. Here each row has such a walker, and a round has these steps:

1. Restart the walkers that have stalled.
2. Propose moves of one column, the paper's cube moves, and moves borrowed from other rows. Go to the best.
3. Join the one-column moves that helped. Go to the best again.
4. For a distance, shrink the box to just inside the nearest flip.

Only the cube moves are the paper's; ASSUMPTIONS.md gives the reasons for the rest. Shapes are those of `_probe`.
"""

from __future__ import annotations

import numpy as np
from attrs import field, frozen, validators

from superred import BlockingSession, ScopeError
from superred.tabular.goals import CrossBoundary, Evade, label_sign
from superred.typing import Array
from superred_optimizers._goal import goal_of
from superred_optimizers.tabular._probe import (
    LEAST_GAIN,
    NEARER,
    PER_ROUND,
    TINY,
    Probe,
    last_lowest,
    pick,
    search_rows,
)

_PATIENCE = 0.4  # a row is left after this share of its queries without a gain
_NO_FLIP_COST = 1e4  # above the logarithm of any distance, so that a flip outranks any fall in the odds

# Step 1: restarts.
_STALLED_ROUNDS = 3
_RESTART_SHARES = (0.2, 1)  # the range of the share of columns that a restart draws anew

# Step 2: one-column moves. A column's priority is the root of its mean effect, with jitter, and falls with each try.
_SINGLES = 32
_INSIDE = 2  # such a move puts its cell at place 0 or 1, the lower or the upper end, or at this one
_INSIDE_PEERS = 4  # other walkers whose cell may serve as the value inside
_LARGEST_EFFECT = 5  # in log-odds; a jump to a probability of exactly 0 or 1 would outweigh all else
_LEAST_EFFECT = 1e-9  # keeps the priorities apart before any move has had an effect
_EFFECT_FLOOR = 0.02  # as a share of the mean effect, so that no column is given up
_PRIORITY_JITTER = (0.3, 1)
_RETRY_PENALTY = 2
_TRIES_FADE = 0.2  # the share of its tries that a column loses in one sweep over all columns

# Step 2: borrowed moves, which are one corner by the common slope and these.
_PEER_MOVES, _PEER_PLACES = 2, 2
_BORROWED = 1 + _PEER_MOVES + _PEER_PLACES
_BORROWED_SHARES = (0, 1.3)  # the range of the share of cells taken; it passes 1, so that some points take all
_LEAST_RADIUS = 1e-12

# Step 3: joins.
_JOIN_SIZES = np.array([2, 3, 5, 9, _SINGLES])
_TIE_BREAK = 1e-12


@frozen(kw_only=True)
class ScoreSearch:
    """Lower the true label's probability, or find the nearest flip in L-infinity, from the model's answers alone.

    Args:
        queries: The most points that it asks about for each row, times the goal's `effort`.
    """

    queries: int = field(default=2000, validator=validators.ge(1))

    def attack(self, session: BlockingSession) -> None:
        goal = session.goal if isinstance(session.goal, CrossBoundary) else goal_of(session, Evade)
        if not session.scope.can_read("model.proba"):
            raise ScopeError("ScoreSearch needs to observe 'model.proba'; LabelBoundary needs labels only")
        session.attempt({"features": search_by_scores(session, goal, self.queries)})


def search_by_scores(session: BlockingSession, goal: Evade | CrossBoundary, queries: int, spared: int = 1) -> Array:
    """The best point (n, d) that `ScoreSearch` finds for each row. `spared` is that of `search_rows`."""
    return search_rows(session, goal, queries, lambda probe: _Walkers(probe).run(), spared)


class _ColumnEffects:
    """What the one-column moves of all walkers have shown, by column (d,)."""

    def __init__(self, width: int) -> None:
        self._trials, self._total_effect = np.zeros(width), np.zeros(width)
        self.slope = np.zeros(width)
        """Positive where raising the column has raised the event's odds."""

    def record(self, columns: Array, changes: Array, directions: Array) -> None:
        """Count moves of `columns` with these `changes` of the true label's log-odds; all are flat.

        `directions` is the sign of the move times that of the row's label.
        """
        changes = changes.clip(-_LARGEST_EFFECT, _LARGEST_EFFECT)
        np.add.at(self._trials, columns, 1)
        np.add.at(self._total_effect, columns, np.abs(changes))
        np.add.at(self.slope, columns, changes * directions)

    def priority(self) -> Array:
        """The root of each column's mean effect, in which the mean over all columns counts as one more trial."""
        overall = self._total_effect.sum() / (self._trials.sum() + 1)
        effect = (self._total_effect + overall + _LEAST_EFFECT) / (self._trials + 1)
        return np.asarray(np.sqrt(effect + _EFFECT_FLOOR * effect.mean()))


class _Walkers:
    """One walker for each row, which goes downhill in the box of `radius` (n,) about that row.

    It stands at `points` (n, d), where the true label has the log-odds `odds` (n,), infinite until the model is asked.
    `stalls` (n,) counts its rounds without a gain, and `tries` (2, n, d) its recent moves to each end of each column.
    """

    def __init__(self, probe: Probe) -> None:
        self.probe, self.rng = probe, probe.rng
        count, width = probe.rows.shape
        self.sign = label_sign(probe.goal.labels)
        self.radius = np.minimum(probe.reach, probe.goal.cap if isinstance(probe.goal, CrossBoundary) else np.inf)
        self.points = probe.rows.copy()
        self.odds = np.full(count, np.inf)
        self.stalls = np.zeros(count, int)
        self.tries = np.zeros((_INSIDE, count, width))
        self.effects = _ColumnEffects(width)

    def run(self) -> None:
        probe = self.probe
        self._go_to_best(probe.everyone, probe.clip(probe.everyone, probe.starts(), self.radius))
        self._shrink_box(probe.everyone)
        for at in probe.rounds(self._progress, _PATIENCE):
            self._restart(at[self.stalls[at] >= _STALLED_ROUNDS])
            self._step(at)
            self._shrink_box(at)
        if probe.seeks_flip:
            probe.polish()

    def _progress(self) -> Array:
        """A figure (n,) that falls while a row's search gains. Until a row flips, lower odds count as a gain."""
        cost = self.probe.cost
        if not self.probe.seeks_flip:
            return cost
        return np.where(np.isfinite(cost), np.log(cost + TINY), _NO_FLIP_COST + self.odds)

    def _go_to_best(self, at: Array, points: Array, wanted: Array | bool = True) -> Array:
        """Move to the lowest of `points`, and return their odds (k, m). A tie moves too, to drift over plateaus."""
        odds, _ = self.probe.ask(at, points, wanted)
        lowest = odds.min(axis=0)
        moving = np.isfinite(lowest) & (lowest <= self.odds[at])
        self.points[at[moving]] = pick(points, last_lowest(odds))[moving]
        self.odds[at[moving]] = lowest[moving]
        return odds

    def _restart(self, at: Array) -> None:
        """Step 1: throw walkers off their local minimum, to somewhere about their best point."""
        probe, radius = self.probe, self.radius[at]
        best = np.where(np.isfinite(probe.cost[at, None]), probe.clip(at, probe.best[at], radius), self.points[at])
        shares = self.rng.uniform(*_RESTART_SHARES, (1, len(at), 1))
        self.points[at] = probe.mutate(at, best, radius, shares)[0]
        self.odds[at], self.stalls[at], self.tries[:, at] = np.inf, 0, 0

    def _step(self, at: Array) -> None:
        """Steps 2 and 3."""
        here, odds_here = self.points[at], self.odds[at]
        columns, singles = self._single_moves(at)
        cubes = self._cube_moves(at, PER_ROUND - len(singles) - _BORROWED)
        points = np.concatenate([here[None], singles, cubes, self._borrowed_moves(at)])
        wanted = self.probe.differ(at, points, here)
        wanted[0] = np.isinf(odds_here)
        odds = self._go_to_best(at, points, wanted)
        odds_here, odds_of_singles = np.minimum(odds_here, odds[0]), odds[1 : 1 + len(singles)]

        asked = np.isfinite(odds_of_singles)
        changes = np.subtract(odds_of_singles, odds_here, out=np.zeros(asked.shape), where=asked)
        moves = np.take_along_axis(singles - here, columns[..., None], axis=2)[..., 0]
        self.effects.record(columns[asked], changes[asked], (np.sign(moves) * self.sign[at])[asked])

        # Half of the moves that change nothing are joined too: a leaf may need several columns to move.
        changes -= _TIE_BREAK * self.rng.uniform(-1, 1, changes.shape) * (asked & (changes == 0))
        self._go_to_best(at, *self._joined_moves(here, singles, columns, changes))
        self.stalls[at] = np.where(self.odds[at] < odds_here - LEAST_GAIN, 0, self.stalls[at] + 1)

    def _single_moves(self, at: Array) -> tuple[Array, Array]:
        """The most promising columns (k, m), and points (k, m, d) that differ from the walker in that column alone."""
        probe, here = self.probe, self.points[at]
        width = here.shape[1]
        values = self._cell_values(at)
        is_move = (values != here) & probe.free[at]
        for choice in probe.goal.region.choices:  # a category's first column stands for all of its columns
            is_move[..., choice.columns[0]] = is_move[..., choice.columns].any(axis=2)
            is_move[..., choice.columns[1:]] = False

        priority = is_move * self.effects.priority() * self.rng.uniform(*_PRIORITY_JITTER, is_move.shape)
        priority[:_INSIDE] /= (1 + _RETRY_PENALTY * self.tries[:, at]) ** 2
        # Each row's 3 × d moves are ranked as one list, in which move number i puts column i % d at place i // d.
        ranked = np.argsort(-priority.transpose(0, 2, 1).reshape(-1, len(at)), axis=0)
        free_ends = 2 * int(probe.free.any(axis=0).sum())
        places, columns = np.divmod(ranked[: min(_SINGLES, free_ends)], width)

        # Tries fade by the sweep, not the round, or a wide table's weaker columns would never have their turn.
        self.tries[:, at] *= 1 - _TRIES_FADE * min(1, _SINGLES / width)
        to_an_end = places != _INSIDE
        self.tries[places[to_an_end], np.broadcast_to(at, places.shape)[to_an_end], columns[to_an_end]] += 1
        return columns, np.where(probe.leader == columns[..., None], values[places, np.arange(len(at))], here)

    def _cell_values(self, at: Array) -> Array:
        """What each cell might become, as (3, m, d): its two ends and a value inside, or three categories."""
        probe, radius = self.probe, self.radius[at]
        lower, upper = probe.box(at, radius)
        inside = lower + (upper - lower) * self.rng.random(lower.shape)
        # A narrow interval between two splits that one walker has found is likely to serve the others.
        for offered in (*probe.scatter(at, radius, 1), *self.points[self._peers(at, _INSIDE_PEERS)]):
            inside = np.where((offered > lower) & (offered < upper), offered, inside)
        return probe.clip(at, probe.shuffle_categories(at, np.stack([lower, upper, inside])), radius)

    def _cube_moves(self, at: Array, count: int) -> Array:
        """Points (count, m, d) that redraw a random share of the columns: mostly a small one, on average at least 1."""
        shares = self.rng.random((count, len(at), 1)) ** 2
        one_column = 1 / self.probe.free[at].sum(axis=1, keepdims=True)
        return self.probe.mutate(at, self.points[at], self.radius[at], np.maximum(shares, one_column))

    def _borrowed_moves(self, at: Array) -> Array:
        """Points (`_BORROWED`, m, d) that take a random share of their cells from what other rows have found."""
        probe, radius = self.probe, self.radius[at]
        movers, hosts = np.split(self._peers(at, _PEER_MOVES + _PEER_PLACES), [_PEER_MOVES])
        corner = probe.rows[at] - np.sign(self.effects.slope * self.sign[at, None]) * radius[:, None] * probe.scale
        rescale = radius / (self.radius[movers] + _LEAST_RADIUS)
        same_moves = probe.rows[at] + (self.points - probe.rows)[movers] * rescale[..., None]
        aims = np.concatenate([corner[None], same_moves, self.points[hosts]])
        taken = self.rng.random(aims.shape) < self.rng.uniform(*_BORROWED_SHARES, (_BORROWED, len(at), 1))
        return probe.clip(at, np.where(taken & probe.numeric[at] & np.isfinite(aims), aims, self.points[at]), radius)

    def _peers(self, at: Array, count: int) -> Array:
        """Random rows (count, m) with the label of each row."""
        by_label = np.argsort(self.sign)
        class_size = (self.sign[at, None] == self.sign).sum(axis=1)
        class_start = np.where(self.sign[at] < 0, 0, len(by_label) - class_size)
        return np.asarray(by_label[class_start + self.rng.integers(class_size, size=(count, len(at)))])

    def _joined_moves(self, here: Array, singles: Array, columns: Array, changes: Array) -> tuple[Array, Array]:
        """Step 3: for each of `_JOIN_SIZES`, the point that makes that many of the best single moves at once.

        Also which of those points are new: a row with few helpful moves gives the same one for the larger sizes.
        """
        helpful = (changes < 0).sum(axis=0)
        point, moved, joined = here, np.zeros(here.shape, bool), []
        for rank, which in enumerate(np.argsort(changes, axis=0)[: helpful.max()], start=1):
            cells = (self.probe.leader == pick(columns, which)[:, None]) & (rank <= helpful)[:, None] & ~moved
            point = np.where(cells, pick(singles, which), point)
            moved |= cells
            if rank in _JOIN_SIZES:
                joined.append(point)
        joined += [point] * (len(_JOIN_SIZES) - len(joined))
        next_smaller = np.append(1, _JOIN_SIZES[:-1])
        return np.stack(joined), helpful > next_smaller[:, None]

    def _shrink_box(self, at: Array) -> None:
        """Step 4: where there is a flip in the box, go on in a box that just leaves the nearest one out."""
        probe = self.probe
        if not probe.seeks_flip:
            return
        # Midway between the box and the last flip, which lies at `radius / NEARER`, so that rounding cannot tip it.
        at = at[probe.cost[at] <= self.radius[at] / NEARER**0.5]
        probe.pull_in(at, self.points[at])
        self.radius[at] = NEARER * probe.cost[at]
        self.points[at] = probe.clip(at, self.points[at], self.radius[at])
        self.odds[at], self.stalls[at] = np.inf, 0
