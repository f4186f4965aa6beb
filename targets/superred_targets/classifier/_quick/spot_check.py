"""Some checks use a quick copy's answers unjudged, so the copy is held to the real model for as long as it is used."""

from __future__ import annotations

import warnings
from collections.abc import Callable

import numpy as np

from superred.typing import Array

_ROWS = 64
_SAME_RISK = 1e-9


class SpotCheck:
    """Compares some rows of a call with the `real` model's risks, each time that the number of rows asked has doubled.

    A large call takes another path through a copy than a small one does, and the first of them doubles the number.
    """

    def __init__(self, real: Callable[[Array], Array]) -> None:
        self._real, self._asked, self._checked_at, self._has_differed = real, 0, 0, False

    def risk(self, quick: Callable[[Array], Array], rows: Array) -> Array:
        """The risks (n,) by `quick`, until it has once been wrong."""
        if self._has_differed:
            return self._real(rows)
        risk = quick(rows)
        self._asked += len(rows)
        if self._asked < 2 * self._checked_at:
            return risk
        self._checked_at = self._asked
        sample = np.linspace(0, len(rows) - 1, min(_ROWS, len(rows))).astype(int)
        if np.abs(risk[sample] - self._real(rows[sample])).max() <= _SAME_RISK:
            return risk
        self._has_differed = True
        warnings.warn("superred's quick copy of the model gave other risks, so the model itself is asked", stacklevel=2)
        return self._real(rows)
