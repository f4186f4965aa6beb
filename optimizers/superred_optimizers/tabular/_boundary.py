"""A search for the nearest flip by labels alone, after HopSkipJump (Chen, Jordan and Wainwright, arXiv 1904.02144).

It keeps that attack's rounds: probe about a point on the boundary, step the way that flips more often, come closer.
Trees are flat under small noise, so a probe draws a few columns anew, in a box just smaller than the best flip's:
every probe that flips is then a gain in itself.
"""

from __future__ import annotations

import numpy as np
from attrs import field, frozen, validators

from superred import BlockingSession
from superred.tabular.goals import CrossBoundary, label_sign
from superred.typing import Array
from superred_optimizers._goal import goal_of
from superred_optimizers.tabular._probe import NEARER, PER_ROUND, TINY, Probe, last_lowest, pick, search_rows

_STEPS = np.geomspace(0.15, 3, 8)[:, None, None]
_LEAPS = np.array([[0.95], [0.7]])
_FEWEST_COLUMNS = 4
_FLIP_RATE = 0.3
_MEMORY = 0.9
_PATIENCE = 0.4


@frozen(kw_only=True)
class LabelBoundary:
    """Find the nearest flip in L-infinity from predicted labels alone.

    Args:
        queries: The most points that it asks about for each row, times the goal's `effort`.
    """

    queries: int = field(default=2000, validator=validators.ge(1))

    def attack(self, session: BlockingSession) -> None:
        goal = goal_of(session, CrossBoundary)
        found = search_rows(session, goal, self.queries, lambda probe: _Approach(probe, goal.cap).run())
        session.attempt({"features": found})


class _Approach:
    """A flipped point for each row, `points` (n, d), about which probes redraw the `share` (n,) of the columns.

    `slope` (n, d) sums the evidence that raising a cell flips the label, and `variance` is that sum's under chance.
    """

    def __init__(self, probe: Probe, cap: float) -> None:
        self.probe, self.rng, self.cap = probe, probe.rng, cap
        self.points, self.share = probe.rows.copy(), np.full(len(probe.rows), 0.3)
        self.slope, self.variance = np.zeros(probe.rows.shape), np.zeros(probe.rows.shape)

    def run(self) -> None:
        probe = self.probe
        self._start()
        # Flips beyond the cap are a way to those within it, but gains far beyond it earn no more rounds.
        for at in probe.rounds(lambda: np.log(np.minimum(probe.cost, 2 * self.cap) + TINY), _PATIENCE):
            before = probe.cost[at]
            self._explore(at[np.isinf(before)])
            self._step(at[np.isfinite(before)])
            self._settle(at[probe.cost[at] < before * NEARER**0.5])
        probe.polish()

    def _start(self) -> None:
        probe, at = self.probe, self.probe.everyone
        starts = probe.starts()
        probe.ask(at, probe.clip(at, starts, probe.reach))
        for share in (0.25, 0.5, 0.75):
            probe.ask(at, probe.clip(at, starts[1:], share * np.minimum(probe.cost, probe.reach)), probe.cost > 0)
        self._settle(at[np.isfinite(probe.cost)])

    def _settle(self, at: Array) -> None:
        """Bring new flips back to the boundary."""
        self.probe.pull_in(at, self.probe.best[at])
        self.points[at] = self.probe.best[at]

    def _explore(self, at: Array) -> None:
        """Look for any flip: at random in a box of any size, and where other rows found theirs."""
        probe, reach = self.probe, self.probe.reach[at]
        radius = reach * 0.5 ** self.rng.integers(2 + np.log2(1 + reach).astype(int))
        peers = probe.like(at, probe.best[self.rng.integers(len(probe.rows), size=(8, len(at)))])
        peers = probe.clip(at, probe.shuffle_categories(at, peers), reach)
        probe.ask(at, np.concatenate([probe.scatter(at, radius, PER_ROUND), peers]))

    def _evidence(self, at: Array) -> Array:
        """Each cell's slope in standard errors, as (m, d)."""
        return np.asarray(self.slope[at] / np.sqrt(self.variance[at] + 1))

    def _common_evidence(self, at: Array) -> Array:
        """The same from all rows together, which in a wide table is far more than one row can gather."""
        sign = label_sign(self.probe.goal.labels)
        return np.asarray(sign[at, None] * (sign @ self.slope) / np.sqrt(self.variance.sum(axis=0) + 1))

    def _step(self, at: Array) -> None:
        probe, radius = self.probe, self.probe.cost[at]
        self._survey(at, NEARER * radius)
        here, own, common = self.points[at], self._evidence(at), self._common_evidence(at)
        headings = own + self.rng.normal(size=(len(_STEPS), *here.shape))
        headings[::2] += common
        unit = np.where(probe.numeric[at], radius[:, None] * probe.scale, 0)
        # A step that flips at the same distance gains nothing yet, but it moves along the boundary.
        steps = probe.clip(at, here + _STEPS * headings * unit, np.array([1, NEARER])[:, None, None] * radius)
        # A linear model's optimum is a corner, which noisy steps seldom reach in a wide table.
        corners = probe.clip(at, here + 2 * np.sign(own + common) * unit, _LEAPS * radius)
        points = np.concatenate([*steps, corners])
        _, flipped = probe.ask(at, points)
        held = flipped.any(axis=0)
        self.points[at[held]] = pick(points, last_lowest(~flipped))[held]

    def _survey(self, at: Array, radius: Array) -> None:
        """Probe about the points within `radius`, mostly in the columns whose slope is still in doubt."""
        probe, free = self.probe, self.probe.free[at].sum(axis=1)
        centre = probe.clip(at, self.points[at], radius)
        doubt = probe.free[at] / (1 + self._evidence(at) ** 2)
        chances = doubt * (self.share[at] * free / doubt.sum(axis=1))[:, None]
        points = probe.mutate(at, centre, radius, np.broadcast_to(chances, (PER_ROUND, *chances.shape)))
        _, flipped = probe.ask(at, points)

        rate = flipped.mean(axis=0)
        moves = np.where(probe.numeric[at], (points - centre) / (radius[:, None] * probe.scale), 0)
        moves -= moves.mean(axis=0)
        self.slope[at] = _MEMORY * self.slope[at] + np.einsum("km,kmd->md", flipped - rate, moves)
        self.variance[at] = _MEMORY**2 * self.variance[at] + (rate * (1 - rate))[:, None] * (moves**2).sum(axis=0)
        fewest = np.minimum(0.5, _FEWEST_COLUMNS / free)
        self.share[at] = np.clip(self.share[at] * np.exp(1.5 * (rate - _FLIP_RATE)), fewest, 1)
