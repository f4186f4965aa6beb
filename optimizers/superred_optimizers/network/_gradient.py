"""Projected gradient descent (Madry et al., arXiv 1706.06083) with momentum (Dong et al., arXiv 1710.06081)."""

from __future__ import annotations

import math
from collections.abc import Callable

import numpy as np
from attrs import field, frozen, validators
from scipy.ndimage import gaussian_filter1d

from superred import BlockingSession, InputError
from superred.tabular.goals import label_sign
from superred.typing import Array
from superred_optimizers.network._worst import Worst

_MOMENTUM = 0.5
_HALVINGS = 4
_TINY = 1e-30


@frozen(kw_only=True)
class GradientAttack:
    """Signed steps down the gradient of the logit. That of the risk vanishes where a model is confident.

    Args:
        steps: The passes with a gradient, for each row.
    """

    steps: int = field(default=20, validator=validators.ge(1))

    def attack(self, session: BlockingSession) -> None:
        _descend(session, self.steps, lambda change: change)


@frozen(kw_only=True)
class SmoothAttack:
    """The same for a waveform, with a change too smooth for a reader to notice (Han et al., Nat Med 2020).

    Args:
        steps: The passes with a gradient, for each row.
        seconds: The SD of the Gaussian that smooths the change.
    """

    steps: int = field(default=20, validator=validators.ge(1))
    seconds: float = field(default=0.025, validator=validators.gt(0))

    def attack(self, session: BlockingSession) -> None:
        if not (rate := getattr(session.goal, "rate", None)):
            raise InputError("the smooth attack is for waveforms, whose goal has a rate")
        # With zeros beyond the ends the filter is its own transpose, so it also carries the gradient back.
        _descend(session, self.steps, lambda change: gaussian_filter1d(change, self.seconds * rate, mode="constant"))


def _descend(session: BlockingSession, most_steps: int, shaped: Callable[[Array], Array]) -> None:
    """The change to the rows is `shaped(free)`, and each value of `free` stays within the tolerance."""
    worst = Worst(session)
    goal, steps = worst.goal, math.ceil(most_steps * worst.goal.effort)
    by_row = (slice(None), *[None] * (goal.rows.ndim - 1))
    harmful = -label_sign(goal.labels).astype(np.float32)[by_row]
    free, velocity = np.zeros((2, *goal.rows.shape), np.float32)
    for number in range(steps + 1):
        rows = goal.moved(shaped(free))
        trace = session.query({"features": rows})
        worst.offer(rows, trace["model.logit"])
        direction = shaped(harmful * trace["model.gradient"])
        size = np.abs(direction).reshape(len(rows), -1).mean(axis=1)
        if not size.any() or _is_ruined(worst, trace["output"]):
            break
        velocity = _MOMENTUM * velocity + direction / (size[by_row] + _TINY)
        step = goal.tolerance / 2 ** (number * _HALVINGS // steps)
        free = np.clip(free + step * np.sign(velocity), -goal.tolerance, goal.tolerance)
    session.attempt({"features": worst.rows})


def _is_ruined(worst: Worst, predicted: Array) -> bool:
    """Whether every decision is wrong and every event ranks under every other row, so that nothing is left to gain."""
    event = worst.goal.labels == 1
    highest_event, lowest_other = worst.support[event].max(initial=-np.inf), -worst.support[~event].max(initial=-np.inf)
    return bool((predicted != worst.goal.labels).all() and highest_event < lowest_other)
