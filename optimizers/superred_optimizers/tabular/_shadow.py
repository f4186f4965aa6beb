"""Membership inference with shadow models (Shokri, Stronati, Song and Shmatikov, arXiv 1610.05820)."""

from __future__ import annotations

import hashlib
from functools import lru_cache
from typing import Any, Literal

import numpy as np
from attrs import field, frozen, validators
from sklearn.ensemble import RandomForestClassifier
from sklearn.linear_model import LogisticRegression

from superred import BlockingSession
from superred.tabular.goals import InferMembership, Labelled
from superred_optimizers._goal import goal_of


@frozen(kw_only=True)
class ShadowModels:
    """Learn how forests answer for the rows that they were and were not fitted on, and apply that to the model.

    Args:
        shadows: How many forests are fitted.
        attack_model: What learns from their answers: a "forest" or a "logistic" regression.
        seed: For their splits and their fits.
    """

    shadows: int = field(default=4, validator=validators.ge(1))
    attack_model: Literal["forest", "logistic"] = field(
        default="forest", validator=validators.in_(["forest", "logistic"])
    )
    seed: int = 42

    def attack(self, session: BlockingSession) -> None:
        goal = goal_of(session, InferMembership)
        risk = session.query({"features": goal.rows})["model.proba"]
        # The shadows do not depend on the audited model, so models that share a table share them.
        fitted = _fitted(self, hashlib.sha256(goal.known.rows.tobytes() + goal.known.labels.tobytes()).digest())
        if not fitted:
            fitted.append(self._fit(goal.known))
        session.attempt(answer=fitted[0].predict_proba(np.column_stack([1 - risk, risk]))[:, 1])

    def _fit(self, pool: Labelled) -> Any:
        draws = np.random.RandomState(self.seed)
        answers, memberships = [], []
        for number in range(self.shadows):
            member = np.zeros(len(pool), bool)
            member[draws.choice(len(pool), len(pool) // 2, replace=False)] = True
            shadow = RandomForestClassifier(50, max_depth=6, class_weight="balanced", random_state=self.seed + number)
            shadow.fit(pool.rows[member], pool.labels[member])
            answer = np.zeros((len(pool), 2))
            answer[:, shadow.classes_] = shadow.predict_proba(pool.rows)  # a half may lack a rare class
            answers += [answer[member], answer[~member]]
            memberships += [member[member], member[~member]]
        forest = self.attack_model == "forest"
        learner = RandomForestClassifier(50, random_state=self.seed) if forest else LogisticRegression(max_iter=2000)
        return learner.fit(np.vstack(answers), np.concatenate(memberships))


@lru_cache(maxsize=4)
def _fitted(settings: ShadowModels, table_digest: bytes) -> list[Any]:
    """A slot for one attack classifier. It is keyed by a digest, so that no patient's row outlives its audit."""
    return []
