"""Each row's worst point so far."""

from __future__ import annotations

import numpy as np

from superred import BlockingSession
from superred.arrays import Perturb
from superred.tabular.goals import label_sign
from superred.typing import Array
from superred_optimizers._goal import goal_of


class Worst:
    """An attack that returns only the rows that it flips flatters the AUROC, so every row keeps its lowest support."""

    def __init__(self, session: BlockingSession) -> None:
        self.goal = goal_of(session, Perturb)
        self.rows, self.support = self.goal.rows.copy(), np.full(len(self.goal.rows), np.inf)

    def offer(self, rows: Array, logits: Array) -> Array:
        """Keep those of `rows` that do more harm, and say which (n,) they are."""
        support = label_sign(self.goal.labels) * logits
        worse = support < self.support
        self.rows[worse], self.support[worse] = rows[worse], support[worse]
        return np.asarray(worse)
