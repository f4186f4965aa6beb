"""Membership inference from risks alone, for a model whose training settings are hidden."""

from __future__ import annotations

import numpy as np
from attrs import frozen

from superred import BlockingSession
from superred.tabular.goals import InferMembership, label_sign
from superred.typing import Array
from superred_optimizers._goal import goal_of
from superred_optimizers.tabular._learner import log_odds, out_of_fold
from superred_optimizers.tabular._membership import squash

_DOUBTED_SHARE = 0.3


@frozen
class Residual:
    """Learn what the model says about rows like this one, and see how far the row sticks out toward its true label.

    The log-odds of the candidates and the known rows are predicted from their features, out of fold. The first attempt
    is that residual. The second also marks down the rows of which the model is least sure, since a model that has
    memorised its training rows is sure of every one.
    """

    def attack(self, session: BlockingSession) -> None:
        goal = goal_of(session, InferMembership)
        risk = session.query({"features": np.vstack([goal.rows, goal.known.rows])})["model.proba"]
        for scores in self.scores(goal, risk, session.rng):
            if session.remaining("attempts"):
                session.attempt(answer=scores)

    def scores(self, goal: InferMembership, risk: Array, rng: np.random.Generator) -> tuple[Array, Array]:
        """Both attempts' scores (n,), from the `risk` of the candidates followed by the known rows."""
        odds, count = log_odds(risk), len(goal.rows)
        expected = out_of_fold(np.vstack([goal.rows, goal.known.rows]), odds, rng, goal.patients)
        sign = label_sign(goal.labels)
        residual, confidence = sign * (odds - expected)[:count], sign * odds[:count]
        doubt = np.maximum(np.quantile(confidence, _DOUBTED_SHARE) - confidence, 0)
        return squash(residual), squash(residual - doubt)
