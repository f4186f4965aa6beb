"""What the black-box attacks share: legal points, starting points, the budget, and the best point of each row.

There are n rows of d columns. `at` (m,) picks the rows that a call works on, and points come as (k, m, d): k of them
for each of those rows. A radius is an L-infinity distance in units of `scale`.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator
from typing import TypeVar

import numpy as np
from attrs import evolve

from superred import BlockingSession, InputError
from superred.tabular.goals import CrossBoundary, Evade, Region, label_sign
from superred.typing import Array

_Goal = TypeVar("_Goal", bound=Evade | CrossBoundary)

PER_ROUND = 40
"""About how many points a round of an attack tries for each row."""
NEARER = 0.995
"""A nearer flip is sought within this share of the best one's distance."""
LEAST_GAIN = 1e-3
"""A smaller fall in log-odds, or in the logarithm of a distance, is no progress."""
TINY = 1e-300
"""Added before a logarithm, to keep that of 0 finite."""

_BELOW_ROUNDING = 1e-17  # the same for 1 - risk, which is 0 or at least 1e-16
_ROUNDING = 1e-12  # a relative difference that may be rounding alone
_FEWEST_ROUNDS = 8  # without a gain, before a row is left

# Memory.
_CELLS_PER_QUERY = 2_000_000
_MOST_POINTS_A_ROW = 48  # in any one call
_KNOWN_CELLS, _FEWEST_KNOWN_ROWS = 200_000, 200

# Random points.
_FAR = 1000  # an infinite bound is searched to this many times the column's spread
_OVERSHOOT = (-0.5, 1.5)  # a cell is drawn over twice the box's width and clipped, so half land on a face
_KNOWN_VALUE_CHANCE = 0.4

# Starting points.
_RIDGE_PENALTIES = np.array([0.01, 0.3, 30])  # for each known row: from almost none to almost a difference of means
_RANKING_SURROGATE = 1  # which of those ranks the known rows
_NEAREST_STARTS, _SUREST_STARTS = 6, 2

# The line search from a flip back toward its row, which stands for HopSkipJump's binary search.
_PULL_IN_SHARES = np.array([0.99, 0.97, 0.94, 0.9, 0.84, 0.75, 0.6, 0.4, 0.15, 0.0])
_LEAST_DISTANCE = 1e-9
_POLISH_CALLS, _POLISH_POINTS = 5, 5
_POLISH_SPAN = 0.4  # the share of the distance that the first call divides
_POLISH_ONE_IN = 5  # at most one query in this many is held back for it


def search_rows(
    session: BlockingSession,
    goal: Evade | CrossBoundary,
    queries: int,
    search: Callable[[Probe], None],
    spared: int = 1,
) -> Array:
    """Each row's best point (n, d). `search` gets groups of rows that fit in a call, and share the budget.

    It leaves `spared` runs, and as many queries for each row of the task: one of them for the attempt.
    """
    if isinstance(goal, CrossBoundary) and goal.norm != "linf":
        raise InputError(f"this attack measures distance by the norm 'linf'; got {goal.norm!r}")
    found = goal.rows.astype(float)
    numeric, category = _free_cells(goal.region)
    movable_rows = np.flatnonzero((numeric | category).any(axis=1))
    if len(movable_rows):
        affordable = (session.remaining("rows") - spared * len(session.goal.rows)) / len(movable_rows)
        queries_a_row = int(min(np.ceil(queries * goal.effort), affordable))
        group_size = max(1, _CELLS_PER_QUERY // (_MOST_POINTS_A_ROW * found.shape[1]))
        groups = np.array_split(movable_rows, -(-len(movable_rows) // group_size))
        for done, group in enumerate(groups):
            runs = (session.remaining("runs") - spared) / (len(groups) - done)
            probe = Probe(session, part_of(goal, group), queries_a_row, runs)
            search(probe)
            found[group] = probe.best
    return found


def part_of(goal: _Goal, rows: Array) -> _Goal:
    """The same goal for the rows at these positions."""
    return evolve(goal, region=goal.region[rows], labels=goal.labels[rows])


def pick(values: Array, which: Array) -> Array:
    """From `values` (k, m, ...), the entry `which` (m,) of each row."""
    return np.asarray(values[which, np.arange(len(which))])


def last_lowest(values: Array) -> Array:
    """Where each row's lowest of `values` (k, m) is, as (m,). A tie goes to the last."""
    return np.asarray(len(values) - 1 - values[::-1].argmin(axis=0))


class Probe:
    """Asks the model about at most `queries` points for each row of `goal`, in at most `runs` calls."""

    best: Array
    """Each row's best point so far (n, d)."""
    cost: Array
    """Its cost (n,): the true label's log-odds for `Evade`; for `CrossBoundary` a flip's distance, or infinity."""
    numeric: Array
    """The cells (n, d) that hold a number that may move."""
    free: Array
    """Those, and the cells of a category that may change."""
    leader: Array
    """For each column (d,), the first column of its one-hot group, or itself."""
    scale: Array
    """Each column's unit of distance (d,)."""
    reach: Array
    """The radius (n,) that holds each row's whole region."""

    def __init__(self, session: BlockingSession, goal: Evade | CrossBoundary, queries: int, runs: float) -> None:
        self._session, self._queries, self._runs_left = session, queries, runs
        self.goal, self.rng, self.rows = goal, session.rng, goal.rows.astype(float)
        self.seeks_flip = isinstance(goal, CrossBoundary)
        self._enough = goal.enough if isinstance(goal, CrossBoundary) else None
        count, width = self.rows.shape
        self.everyone = np.arange(count)
        self.best, self.cost = self.rows.copy(), np.full(count, np.inf)
        self._queries_left = np.full(count, queries)

        self.numeric, self._category = _free_cells(goal.region)
        self.free = self.numeric | self._category
        self.leader = np.arange(width)
        for choice in goal.region.choices:
            self.leader[choice.columns] = choice.columns[0]

        most_known = max(_FEWEST_KNOWN_ROWS, _KNOWN_CELLS // width)
        self._known = goal.known[self.rng.permutation(len(goal.known))[:most_known]]
        seen = np.ma.masked_invalid(np.vstack([self._known.rows, self.rows]))
        self._mean, self._sd = seen.mean(axis=0).filled(0), seen.std(axis=0).filled(0)
        self._sd[self._sd <= _ROUNDING * np.abs(self._mean)] = 1
        self.scale = np.where(goal.scale > 0, goal.scale, 1) if isinstance(goal, CrossBoundary) else self._sd

        far = _FAR * np.maximum(self._sd, self.scale)
        self._lower = np.where(np.isinf(goal.region.lower), self.rows - far, goal.region.lower)
        self._upper = np.where(np.isinf(goal.region.upper), self.rows + far, goal.region.upper)
        self.reach = self._distance(self.everyone, np.stack([self._lower, self._upper])).max(axis=0)

    # Legal points

    def _distance(self, at: Array, points: Array) -> Array:
        moves = np.abs(points - self.rows[at]) / self.scale
        return np.asarray(moves.max(axis=-1, where=self.numeric[at], initial=0))

    def box(self, at: Array, radius: Array) -> tuple[Array, Array]:
        """The legal ends (..., m, d) within `radius` (..., m). Both are the row's own cell where no number can move."""
        rows, whole = self.rows[at], self.goal.region.whole
        span = radius[..., None] * self.scale * (1 + _ROUNDING)  # rounding must not lose the last whole step
        lower, upper = np.maximum(self._lower[at], rows - span), np.minimum(self._upper[at], rows + span)
        lower[..., whole], upper[..., whole] = np.ceil(lower[..., whole]), np.floor(upper[..., whole])
        has_room = self.numeric[at] & (lower <= upper)
        return np.where(has_room, lower, rows), np.where(has_room, upper, rows)

    def clip(self, at: Array, points: Array, radius: Array) -> Array:
        """The nearest legal points within `radius`, which broadcasts against (k, m). Categories stay as they come."""
        region = self.goal.region
        rounded = np.where(region.whole, np.rint(points), points) if region.whole.any() else points
        legal: Array = np.clip(rounded, *self.box(at, radius))
        return np.where(self._category[at], points, legal) if region.choices else legal

    def like(self, at: Array, others: Array) -> Array:
        """The rows with the numbers of `others` (k, m, d), where both have one."""
        return np.where(self.numeric[at] & np.isfinite(others), others, self.rows[at])

    def differ(self, at: Array, points: Array, others: Array) -> Array:
        """Which of `points` are not the same as `others`, as (k, m)."""
        return np.asarray(((points != others) & self.free[at]).any(axis=-1))

    # Random points and starting points

    def shuffle_categories(self, at: Array, points: Array) -> Array:
        """Give `points` random categories, in place."""
        for choice in self.goal.region.choices:
            drawn = choice.options[self.rng.integers(len(choice.options), size=points.shape[:-1])]
            cells = np.ix_(at, choice.columns)
            points[..., choice.columns] = np.where(self._category[cells], drawn, self.rows[cells])
        return points

    def scatter(self, at: Array, radius: Array, count: int) -> Array:
        """Random points (count, m, d), whose cells lie at an end of the box, inside it, or at a known row's value."""
        lower, upper = self.box(at, radius)
        points = lower + (upper - lower) * self.rng.uniform(*_OVERSHOOT, (count, *lower.shape))
        if len(self._known):
            # A box that is wide beside the data would otherwise seldom be tried where the splits are.
            known = self._known.rows[self.rng.integers(len(self._known), size=points.shape[:2])]
            taken = (known > lower) & (known < upper) & (self.rng.random(points.shape) < _KNOWN_VALUE_CHANCE)
            points = np.where(taken, known, points)
        return self.clip(at, self.shuffle_categories(at, points), radius)

    def mutate(self, at: Array, points: Array, radius: Array, chances: Array) -> Array:
        """k copies of `points` (m, d), with each cell drawn anew by its `chances` (k, m, d or 1)."""
        redrawn = self.rng.random((len(chances), *points.shape)) < chances
        return np.where(redrawn[..., self.leader], self.scatter(at, radius, len(chances)), points)

    def starts(self) -> Array:
        """Points (k, n, d) to head for, not yet legal, of which the first are the rows themselves.

        If the known rows hold both labels, there follow the corners that linear surrogates find worst, the nearest
        known rows of the other label, and those that a surrogate is surest have it.
        """
        known, labels = self._known, self.goal.labels
        aims = [self.rows[None]]
        if 0 < known.labels.sum() < len(known):
            known_z, rows_z = (np.nan_to_num((part - self._mean) / self._sd) for part in (known.rows, self.rows))
            slopes = _ridge_slopes(known_z, known.labels)
            downhill = np.sign(slopes[:, None] * -label_sign(labels)[:, None])
            corners = self.rows + downhill * self.reach[:, None] * self.scale

            # Squared distances (n, known) over the movable cells, less the term that is the same along each row.
            squares = self.numeric @ known_z.T**2 - 2 * (rows_z * self.numeric) @ known_z.T
            squares = np.where(known.labels != labels[:, None], squares, np.inf)
            nearest = np.argsort(squares, axis=1)[:, :_NEAREST_STARTS].T

            by_risk = np.argsort(known_z @ slopes[_RANKING_SURROGATE])
            surest = np.where(labels == 1, by_risk[:_SUREST_STARTS, None], by_risk[-_SUREST_STARTS:, None])
            aims += [corners, known.rows[nearest], known.rows[surest]]
        return self.like(self.everyone, np.concatenate(aims))

    # Queries

    def ask(self, at: Array, points: Array, wanted: Array | bool = True) -> tuple[Array, Array]:
        """The true label's log-odds, where the scope shows them, and whether the label flipped, as (k, m).

        A point that is not `wanted` (k, m), or is beyond the budget, gets infinity and no flip.
        """
        odds, flipped = np.full(points.shape[:2], np.inf), np.zeros(points.shape[:2], bool)
        wanted = np.broadcast_to(wanted, odds.shape)
        asked = wanted & (wanted.cumsum(axis=0) <= self._queries_left[at])
        if self._runs_left < 1 or not asked.any():
            return odds, flipped
        self._runs_left -= 1
        self._queries_left[at] -= asked.sum(axis=0)

        if self.goal.region.relations:
            points = self.goal.region[at].related(points)
        seen = self._session.query({"features": points[asked]})
        labels = np.broadcast_to(self.goal.labels[at], odds.shape)[asked]
        flipped[asked] = seen["output"] != labels
        if "model.proba" in seen:
            risk = np.asarray(seen["model.proba"], float)
            odds[asked] = label_sign(labels) * (np.log(risk + TINY) - np.log(1 - risk + _BELOW_ROUNDING))

        costs = np.where(flipped, self._distance(at, points), np.inf) if self.seeks_flip else odds
        point, cost = pick(points, costs.argmin(axis=0)), costs.min(axis=0)
        better = cost < self.cost[at]
        self.best[at[better]], self.cost[at[better]] = point[better], cost[better]
        self._attempt_if_won()
        return odds, flipped

    def _attempt_if_won(self) -> None:
        """Once, and only if these are all of the task's rows."""
        if self._enough is None or (self.cost > self._enough).any():
            return
        self._enough = None
        if len(self.rows) == len(self._session.goal.rows) and self._runs_left >= 1 and self._queries_left.all():
            self._runs_left -= 1
            self._queries_left -= 1
            self._session.attempt({"features": self.best})

    def rounds(self, progress: Callable[[], Array], patience: float) -> Iterator[Array]:
        """Round by round, the rows that are worth more work.

        A row drops out once its `progress()` (n,) has not fallen for the share `patience` of its queries.
        """
        held_back = min(_POLISH_CALLS * _POLISH_POINTS, self._queries // _POLISH_ONE_IN) if self.seeks_flip else 0
        most_idle = max(_FEWEST_ROUNDS, patience * self._queries / PER_ROUND)
        lowest, idle_rounds = np.full(len(self.rows), np.inf), np.zeros(len(self.rows), int)
        while self._runs_left >= 1:
            now = progress()
            gained = now < lowest - LEAST_GAIN
            lowest = np.where(gained, now, lowest)
            idle_rounds = np.where(gained, 0, idle_rounds + 1)
            going = (idle_rounds <= most_idle) & (self._queries_left > held_back)
            if self.seeks_flip:
                going &= self.cost > 0
            if not going.any():
                return
            yield np.flatnonzero(going)

    def pull_in(self, at: Array, points: Array) -> None:
        """Try `points` (m, d) in ever smaller boxes than that of the best flip, and again if the smallest flips."""
        while len(at):
            radii = _PULL_IN_SHARES[:, None] * self.cost[at]
            _, flipped = self.ask(at, self.clip(at, points, radii), self.cost[at] > 0)
            smallest_flips = flipped[-2]  # the last radius is 0
            further = smallest_flips & (self.cost[at] > _LEAST_DISTANCE)
            at, points = at[further], points[further]

    def polish(self) -> None:
        """Find the smallest box in which each row's best flip holds. Each call divides the last one's interval."""
        at = np.flatnonzero(np.isfinite(self.cost) & (self.cost > 0))
        interval = _POLISH_SPAN * self.cost[at]
        for _ in range(_POLISH_CALLS):
            interval = interval / (_POLISH_POINTS + 1)
            radii = self.cost[at] - interval * np.arange(1, _POLISH_POINTS + 1)[:, None]
            self.ask(at, self.clip(at, self.best[at], radii))


def _free_cells(region: Region) -> tuple[Array, Array]:
    """The cells (n, d) that hold a number that may move, and those of a category that may change."""
    present = ~np.isnan(region.rows)
    numeric, category = region.movable & present, np.zeros(present.shape, bool)
    for choice in region.choices:
        numeric[:, choice.columns] = False
        category[:, choice.columns] = present[:, choice.columns].all(axis=1, keepdims=True)
    return numeric, category


def _ridge_slopes(table: Array, labels: Array) -> Array:
    """Slopes (3, d) of `labels` on the standardised `table`, for each of `_RIDGE_PENALTIES`.

    With table = U S V', ridge regression with the penalty p gives V (S / (S² + p)) U' y.
    """
    u, s, v_transposed = np.linalg.svd(table, full_matrices=False)
    shrunk = s / (s**2 + len(table) * _RIDGE_PENALTIES[:, None])
    return np.asarray(shrunk * (u.T @ (labels - labels.mean())) @ v_transposed)
