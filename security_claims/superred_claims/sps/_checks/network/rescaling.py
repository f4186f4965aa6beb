"""A search for the scale and the offset at which a network fits its inputs best."""

from __future__ import annotations

import math
from collections.abc import Callable

import numpy as np
from attrs import frozen
from scipy.optimize import minimize

from superred import InputError
from superred.typing import Array
from superred_claims.sps import Network

_STEP = math.log(4)
_ZEROS = (0.0, 0.5, 0.75)  # where the model's zero may lie, as shares of the inputs' span
_REFINEMENTS = 50
_TIE_BREAK = 0.01
_SHIFTS = np.linspace(-6, 6, 25)


@frozen
class Rescaling:
    """Subtracts `zero` from each value, and multiplies it by `scale`."""

    scale: float
    zero: float

    def __call__(self, rows: Array) -> Array:
        return (rows - np.float32(self.zero)) * np.float32(self.scale)


def most_trials(network: Network) -> int:
    """How often `search` passes its rows through the network."""
    return len(network.domain.powers_of_four) * len(_ZEROS) + _REFINEMENTS


def search(network: Network, rows: Array, loss: Callable[[Array], float]) -> Rescaling:
    """The rescaling of `rows` with the least `loss`, a function of their logits: from a grid, then by Nelder-Mead."""
    origin, span = network.domain.origin_and_span(rows)

    def at(point: Array) -> Rescaling:
        return Rescaling(math.exp(point[0]), origin + span * float(point[1]))

    def cost(point: Array, judge: Callable[[Array], float]) -> float:
        try:
            return judge(network.model.logits(at(point)(rows)))
        except InputError:  # a model that refuses a scale does not expect it
            return np.finfo(np.float32).max.item()

    def at_best_shift(logits: Array) -> float:
        """The grid's zeros are coarse, and a wrong one mostly shifts all logits alike. The plain loss breaks ties."""
        shifted = min(loss(logits - np.median(logits) + shift) for shift in _SHIFTS)
        return shifted + _TIE_BREAK * math.log1p(loss(logits))

    grid = [np.array([power * _STEP, zero]) for power in network.domain.powers_of_four for zero in _ZEROS]
    start = min(grid, key=lambda point: cost(point, at_best_shift))
    simplex = start + np.array([[0, 0], [_STEP / 2, 0], [0, 0.125]])
    options = {"initial_simplex": simplex, "maxfev": _REFINEMENTS}
    return at(minimize(cost, start, args=(loss,), method="Nelder-Mead", options=options).x)
