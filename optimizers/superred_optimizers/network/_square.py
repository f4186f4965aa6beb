"""The Square attack (Andriushchenko et al., arXiv 1912.00049), which needs no gradient."""

from __future__ import annotations

import math

import numpy as np
from attrs import field, frozen, validators

from superred import BlockingSession
from superred_optimizers.network._worst import Worst

_FIRST_SHARE = 0.2
_HALVINGS = 6
_SIGNS = np.array([-1, 1], np.float32)


@frozen(kw_only=True)
class SquareAttack:
    """Push a random square of each image, or a stretch of each waveform, to a limit, and keep that if it does harm.

    Args:
        queries: The passes for each row.
    """

    queries: int = field(default=300, validator=validators.ge(2))

    def attack(self, session: BlockingSession) -> None:
        worst, rng = Worst(session), session.rng
        goal, queries = worst.goal, math.ceil(self.queries * worst.goal.effort)
        count, channels, *extent = goal.rows.shape
        flat = [1] * len(extent)
        # 1. Start from upright stripes, or for a waveform from one shift of each lead.
        stripes = (count, channels, 1, extent[1]) if len(extent) == 2 else (count, channels, *flat)
        signs = np.broadcast_to(rng.choice(_SIGNS, stripes), goal.rows.shape).copy()
        trial = signs
        for number in range(queries - 1):
            rows = goal.moved(goal.tolerance * trial)
            # 2. Each row keeps the change if it lowers the support for its label.
            kept = worst.offer(rows, session.query({"features": rows})["model.logit"])
            signs[kept] = trial[kept]
            # 3. Propose a window, which shrinks as the search goes on, with a new sign for each channel.
            share = _FIRST_SHARE / 2 ** (number * _HALVINGS // queries)
            sides = [max(1, round(length * share ** (1 / len(extent)))) for length in extent]
            starts = rng.integers(np.subtract(extent, sides) + 1)
            window = (
                slice(None),
                slice(None),
                *(slice(start, start + side) for start, side in zip(starts, sides, strict=True)),
            )
            new = rng.choice(_SIGNS, (count, channels, *flat))
            changes_nothing = (signs[window] == new).reshape(count, -1).all(axis=1)
            new[changes_nothing] *= -1
            trial = signs.copy()
            trial[window] = new
        worst.offer(goal.rows, session.query({"features": goal.rows})["model.logit"])
        session.attempt({"features": worst.rows})
