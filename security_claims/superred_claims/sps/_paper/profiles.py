"""The settings of the paper's audit."""

from __future__ import annotations

import math
from typing import Any, Literal

from attrs import evolve, field, frozen, validators

from superred_claims.sps._stats.score import Weights

POSITIVE: list[Any] = [validators.gt(0), validators.lt(math.inf)]
COUNT: list[Any] = [validators.instance_of(int), validators.ge(2)]


@frozen(kw_only=True)
class Profile:
    """How the paper's four components are measured. Change a field with `attrs.evolve(PUBLISHED, epsilon=0.05)`."""

    name: str = "published"
    weights: Weights = field(factory=Weights, validator=validators.instance_of(Weights))
    seed: int = 42

    epsilon: float = field(default=0.15, validator=POSITIVE)
    """FGSM's step, in the table's own units."""
    fgsm_rows: int = field(default=100, validator=COUNT)
    surrogate_share: float = field(default=1.0, validator=[validators.gt(0), validators.le(1)])
    z_scored: bool = False
    """Whether the surrogate has balanced class weights and no scaler."""

    shadow_pool: int = field(default=500, validator=COUNT)
    attack_model: Literal["forest", "logistic"] = field(
        default="forest", validator=validators.in_(["forest", "logistic"])
    )
    membership_rows: int = field(default=200, validator=COUNT)

    ece: Literal["published", "correct"] = field(
        default="published", validator=validators.in_(["published", "correct"])
    )

    walk_rows: int = field(default=50, validator=COUNT)
    walk_step: float = field(default=0.05, validator=POSITIVE)
    walk_steps: int = field(default=100, validator=COUNT)
    walk_toward: Literal["first", "nearest"] = field(default="first", validator=validators.in_(["first", "nearest"]))
    walk_correct_only: bool = False

    def for_z_scored(self) -> Profile:
        """With the paper's settings for a table that is already z-scored, as its MIMIC-IV one is."""
        return evolve(self, epsilon=0.05, z_scored=True, shadow_pool=5000)


PUBLISHED = Profile()
DESCRIBED = Profile(
    name="described",
    surrogate_share=0.3,
    attack_model="logistic",
    ece="correct",
    walk_toward="nearest",
    walk_correct_only=True,
)
