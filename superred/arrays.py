"""The goal of an attack on images or waveforms, shared by claims and optimizers."""

from __future__ import annotations

import math

import numpy as np
from attrs import frozen

from superred.typing import Array

_ROUNDING = 4 * float(np.finfo(np.float32).eps)


@frozen(eq=False, kw_only=True)
class Perturb:
    """Move each of `rows` as far toward the wrong label as the threat model allows, and attempt them as `features`.

    Args:
        rows: Images (n, channels, height, width) or waveforms (n, channels, time), in single precision.
        labels: The true labels (n,), 1 for the event.
        tolerance: How far each value may move.
        low: The least value allowed.
        high: The greatest.
        rate: A waveform's samples a second.
        effort: The share of its own cap that an attacker is to spend.
        attack: The name of the attacker that the task is for.
    """

    rows: Array
    labels: Array
    tolerance: float
    low: float = -math.inf
    high: float = math.inf
    rate: float | None = None
    effort: float = 1.0
    attack: str = ""

    @property
    def unattacked(self) -> dict[str, Array]:
        """What a sweep's unattacked run is given."""
        return {"features": self.rows}

    def moved(self, change: Array) -> Array:
        """The allowed rows that are nearest to `rows + change`."""
        within = self.rows + np.clip(change, -self.tolerance, self.tolerance).astype(np.float32)
        return np.asarray(np.clip(within, self.low, self.high), np.float32)

    def allows(self, changed: Array) -> Array:
        """Which of the `changed` rows are within the threat model, as (n,)."""
        slack = _ROUNDING * (np.abs(self.rows) + self.tolerance)
        near = np.abs(changed - self.rows) <= self.tolerance + slack
        inside = near & (changed >= self.low - slack) & (changed <= self.high + slack)
        return np.asarray(inside.reshape(len(inside), -1).all(axis=1))
