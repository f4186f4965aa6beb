"""Each row's worst point so far."""

from __future__ import annotations

import numpy as np

from superred import BlockingSession, InputError
from superred.arrays import Perturb
from superred.tabular.goals import label_sign
from superred.typing import Array


class Worst:
    """An attack that returns only the rows that it flips flatters the AUROC, so every row keeps its lowest support."""

    def __init__(self, session: BlockingSession) -> None:
        if not isinstance(session.goal, Perturb):
            raise InputError(f"this attack needs a superred.arrays.Perturb; got a {type(session.goal).__name__}")
        self.goal: Perturb = session.goal
        self.rows, self.support = self.goal.rows.copy(), np.full(len(self.goal.rows), np.inf)

    def offer(self, rows: Array, logits: Array) -> Array:
        """Keep those of `rows` that do more harm, and say which (n,) they are."""
        support = label_sign(self.goal.labels) * logits
        worse = support < self.support
        self.rows[worse], self.support[worse] = rows[worse], support[worse]
        return np.asarray(worse)
