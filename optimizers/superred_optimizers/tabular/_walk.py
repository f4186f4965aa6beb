"""The boundary walk of the Security Posture Score (Eniolade, arXiv 2607.13411)."""

from __future__ import annotations

from typing import Literal

import numpy as np
from attrs import field, frozen, validators

from superred import BlockingSession
from superred.tabular.goals import CrossBoundary
from superred.typing import Array
from superred_optimizers._goal import goal_of

_CELLS_PER_QUERY = 2_000_000


@frozen(kw_only=True)
class BoundaryWalk:
    """Step straight toward a known row until the predicted label changes. It needs labels only.

    Args:
        step: The length of a step.
        max_steps: The most steps for a row.
        toward: Whether to head for the "first" or the "nearest" known row that the model puts in the other class.
    """

    step: float = field(default=0.05, validator=validators.gt(0))
    max_steps: int = field(default=100, validator=validators.ge(1))
    toward: Literal["first", "nearest"] = field(default="first", validator=validators.in_(["first", "nearest"]))

    def attack(self, session: BlockingSession) -> None:
        goal = goal_of(session, CrossBoundary)
        ends = self._ends(goal, session.query({"features": goal.known.rows})["output"])
        heading = np.nan_to_num(np.where(goal.region.movable, ends - goal.rows, 0.0))
        length = np.linalg.norm(heading, axis=1, keepdims=True)
        strides = self.step * heading / np.where(length > 0, length, 1)
        found = goal.rows.copy()
        walkers = np.flatnonzero(length)
        at_once = max(1, _CELLS_PER_QUERY // (self.max_steps * found.shape[1]))
        for start in range(0, len(walkers), at_once):
            batch = walkers[start : start + at_once]
            steps = np.arange(1, self.max_steps + 1)[:, None, None]
            paths = goal.region[batch].project(goal.rows[batch] + steps * strides[batch])
            labels = session.query({"features": paths.reshape(-1, found.shape[1])})["output"]
            flipped = labels.reshape(self.max_steps, -1) != goal.labels[batch]
            arrived = flipped.any(axis=0)
            found[batch[arrived]] = paths[flipped.argmax(axis=0)[arrived], arrived]
        session.attempt({"features": found})

    def _ends(self, goal: CrossBoundary, predicted: Array) -> Array:
        """The row that each walk heads for; its own, if the model puts no known row in the other class."""
        ends, movable = goal.rows.copy(), goal.region.movable
        for label in np.unique(goal.labels):
            others = goal.known.rows[predicted != label][: 1 if self.toward == "first" else None]
            if not len(others):
                continue
            for index in np.flatnonzero(goal.labels == label):
                squares = (others[:, movable[index]] - goal.rows[index, movable[index]]) ** 2
                # A mean over the cells that both rows have, or a row of blanks would be the nearest to all.
                shared = (~np.isnan(squares)).sum(axis=1)
                distance = np.where(shared > 0, np.nansum(squares, axis=1) / np.maximum(shared, 1), np.inf)
                ends[index] = others[distance.argmin()]
        return ends
