"""The fast gradient sign method (Goodfellow, Shlens and Szegedy, arXiv 1412.6572), by transfer from a surrogate."""

from __future__ import annotations

import numpy as np
from attrs import frozen
from sklearn.linear_model import LogisticRegression
from sklearn.preprocessing import StandardScaler

from superred import BlockingSession
from superred.tabular.goals import Evade, Labelled, label_sign
from superred.typing import Array
from superred_optimizers._goal import goal_of

_MOST_LEVELS = 30


@frozen(kw_only=True)
class FGSM:
    """Fit a logistic regression on the known rows, and move each row to the corner that it finds worst.

    The model is never queried.

    Args:
        z_scored: Whether the rows are z-scores. The regression then has no scaler, and balanced class weights.
    """

    z_scored: bool = False

    def attack(self, session: BlockingSession) -> None:
        session.attempt({"features": self.perturb(goal_of(session, Evade))})

    def perturb(self, goal: Evade) -> Array:
        """The adversarial rows, as (n, d)."""
        push = -label_sign(goal.labels)[:, None] * self._weights(goal.known)
        return goal.region.related(np.select([push > 0, push < 0], [goal.region.upper, goal.region.lower], goal.rows))

    def _weights(self, known: Labelled) -> Array:
        """The surrogate's weight for each column (d,); 0 for categories, which inform it but have no direction."""
        numeric = ~known.categorical & ~np.isnan(known.rows).all(axis=0)
        weights = np.zeros(len(numeric))
        if not numeric.any():
            return weights
        blocks = [known.rows[:, numeric]]
        if not self.z_scored:
            blocks[0] = StandardScaler(copy=False).fit_transform(blocks[0])
        np.nan_to_num(blocks[0], copy=False)  # a missing cell becomes the mean, which is 0 by now
        for cells in known.rows[:, known.categorical].T:
            levels, counts = np.unique(cells[~np.isnan(cells)], return_counts=True)
            blocks.append(cells[:, None] == levels[np.argsort(-counts, kind="stable")[:_MOST_LEVELS]])
        surrogate = LogisticRegression(max_iter=2000, class_weight="balanced" if self.z_scored else None)
        weights[numeric] = surrogate.fit(np.hstack(blocks), known.labels).coef_[0, : numeric.sum()]
        return weights
