"""The black-box evasion attacks of the Adversarial Robustness Toolbox (Nicolae et al., arXiv 1807.01069)."""

from __future__ import annotations

import inspect
import math
from collections.abc import Callable, Mapping
from contextlib import suppress
from functools import partial
from typing import Any

import numpy as np
from attrs import frozen

from superred import BlockingSession, InputError, Optimizer
from superred.tabular.goals import CrossBoundary, Evade, label_sign
from superred.typing import Array
from superred_optimizers._goal import goal_of
from superred_optimizers.tabular._probe import part_of

_SMALLEST_SIDE = 5  # Square's first window must leave it room to move
_CLASSES = 3  # Sign-OPT refuses two, so ART is shown a third that is never predicted


def from_art(attack: type, **settings: Any) -> Callable[[], Optimizer]:
    """Make one of ART's black-box evasion attacks into an optimizer for `Evade` or `CrossBoundary`.

    It attacks one row at a time, with an even share of the budget, and the best point that it asked about is attempted.
    ART sees the cells that may move, scaled into 0 to 1; an attack that takes only images sees them as a small one. ART
    draws its own random numbers, so a seed does not repeat its runs.

    Args:
        attack: A class of `art.attacks.evasion`, such as `HopSkipJump`, `BoundaryAttack` or `ZooAttack`.
        **settings: For that class, such as `max_iter=20`. Its `norm` is the goal's by default.

    Returns:
        An optimizer factory.

    Raises:
        InputError: If it is no such class, or has no such setting.
    """
    if not inspect.isclass(attack) or not hasattr(attack, "generate"):
        raise InputError(f"give a class of art.attacks.evasion, such as HopSkipJump; got {attack!r}")
    try:
        inspect.signature(attack).bind(None, **settings)
    except TypeError as error:
        raise InputError(f"{attack.__name__}: {error}") from None
    return partial(_ART, attack, settings)


@frozen
class _ART:
    kind: type
    settings: Mapping[str, Any]

    def attack(self, session: BlockingSession) -> None:
        goal = session.goal if isinstance(session.goal, CrossBoundary) else goal_of(session, Evade)
        found = goal.rows.astype(float)
        waiting = np.flatnonzero(goal.region.movable.any(axis=1)).tolist()
        for done, row in enumerate(waiting):
            # The attempt is paid for first.
            rows = (session.remaining("rows") - len(found)) / (len(waiting) - done)
            runs = (session.remaining("runs") - 1) / (len(waiting) - done)
            oracle = _Oracle(session, part_of(goal, np.array([row])), rows, runs)
            with suppress(_ShareSpent):
                self._search(oracle)
            found[row] = oracle.best
        session.attempt({"features": found})

    def _search(self, oracle: _Oracle) -> None:
        from art.estimators.classification import BlackBoxClassifier, BlackBoxClassifierNeuralNetwork
        from art.exceptions import EstimatorError

        start = oracle.start
        # ART's own defaults suit large images, and some aim at a chosen class.
        usual: dict[str, Any] = dict.fromkeys(("verbose", "targeted", "use_resize", "use_importance"), False)
        usual["nb_parallel"] = len(start)
        usual["norm"] = 2 if isinstance(oracle.goal, CrossBoundary) and oracle.goal.norm == "l2" else np.inf
        known = inspect.signature(self.kind).parameters
        make = partial(self.kind, **{name: usual[name] for name in usual if name in known} | dict(self.settings))
        try:
            attack = make(BlackBoxClassifier(oracle, start.shape, _CLASSES, clip_values=(0, 1)))
        except (EstimatorError, AttributeError):  # it wants a network, with channels
            side = max(_SMALLEST_SIDE, math.ceil(math.sqrt(len(start))))
            start = np.pad(start, (0, side**2 - len(start)), constant_values=0.5).reshape(1, side, side)
            network = BlackBoxClassifierNeuralNetwork(
                oracle, start.shape, _CLASSES, channels_first=True, clip_values=(0, 1)
            )
            attack = make(network)
        oracle(attack.generate(start[None].astype(np.float32)))


class _ShareSpent(BaseException):
    """Ends ART's search for one row. It is no `Exception`, lest ART catch it."""


class _Oracle:
    """The model as ART asks it about one row, for at most so many `rows` and `runs`. It keeps the `best` point (d,)."""

    def __init__(self, session: BlockingSession, goal: Evade | CrossBoundary, rows: float, runs: float) -> None:
        self.goal, self._session, self._rows_left, self._runs_left = goal, session, rows, runs
        self.best, self._cost = goal.rows[0].astype(float), np.inf
        is_whole_task = len(session.goal.rows) == 1
        self._enough = goal.enough if isinstance(goal, CrossBoundary) and is_whole_task else None

        self._columns = np.flatnonzero(goal.region.movable[0])
        own, seen = self.best[self._columns], np.vstack([goal.known.rows, goal.rows])[:, self._columns]
        lower, upper = goal.region.lower[0, self._columns], goal.region.upper[0, self._columns]
        scale = goal.scale[self._columns] if isinstance(goal, CrossBoundary) else None
        # Where the region has no end, the known rows give one.
        margin = 1 if scale is None else scale
        lower = np.where(np.isinf(lower), np.nanmin(seen, axis=0) - margin, lower)
        upper = np.where(np.isinf(upper), np.nanmax(seen, axis=0) + margin, upper)
        # For a distance, one unit must mean the same in every column.
        self._span = upper - lower if scale is None else scale * ((upper - lower) / scale).max()
        self._zero = (lower + upper - self._span) / 2
        self.start: Array = (own - self._zero) / self._span

    def __call__(self, scaled: Array) -> Array:
        """Scores (m, 3) of the classes, whose highest is the model's decision."""
        affordable = int(min(len(scaled), self._rows_left))
        if affordable < 1 or self._runs_left < 1:
            raise _ShareSpent
        points = np.repeat(self.goal.rows.astype(float), affordable, axis=0)
        cells = np.nan_to_num(scaled.reshape(len(scaled), -1)[:affordable, : len(self._columns)])
        points[:, self._columns] = self._zero + cells * self._span
        points = self.goal.region.project(points[:, None])[:, 0]
        seen = self._session.query({"features": points})
        self._pay(affordable)
        decided = seen["output"]
        risk = seen["model.proba"] if self._session.scope.can_read("model.proba") else decided
        self._keep_best(points, decided, risk)
        if affordable < len(scaled):
            raise _ShareSpent
        score = (decided + risk) / 2  # the model's threshold need not be a half
        return np.column_stack([1 - score, score, np.zeros(len(score))])

    def _pay(self, rows: int) -> None:
        self._rows_left -= rows
        self._runs_left -= 1

    def _keep_best(self, points: Array, decided: Array, risk: Array) -> None:
        goal = self.goal
        costs = label_sign(goal.labels) * risk
        if isinstance(goal, CrossBoundary):
            costs = np.where(decided != goal.labels, goal.distance(points[:, None])[:, 0], np.inf)
        if costs.min() < self._cost:
            self.best, self._cost = points[costs.argmin()], costs.min()
        if self._enough is not None and self._cost <= self._enough and min(self._rows_left, self._runs_left) >= 1:
            self._enough = None
            self._pay(1)
            self._session.attempt({"features": self.best[None]})
