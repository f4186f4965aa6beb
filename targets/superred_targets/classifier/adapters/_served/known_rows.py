"""Two rows whose answers are known. They go with all others, and show when a service stops being the same model."""

from __future__ import annotations

from typing import Any

import numpy as np
import pandas as pd
from attrs import frozen

from superred.typing import Array
from superred_targets.classifier.adapters import Unavailable

COUNT = 2

_ROUNDING = 1e-4
_CHANGED = (
    "the service has changed its answers for rows that it scored before: it gives a fallback, another model's risks "
    "or the rows in another order, or its answers depend on chance or on the other rows; audit it when it is steady"
)


@frozen(eq=False)
class KnownRows:
    """A `table` of two rows, and the service's first `answers` (2, k) for them."""

    table: Any
    answers: Array

    @classmethod
    def among(cls, table: Any, answers: Array) -> KnownRows | None:
        """`None` unless the answers differ, which no constant does. Not the extremes, which a sort would leave put."""
        values, rows = np.unique(answers[:, -1], return_index=True)
        rows = rows[np.isfinite(values)]
        if len(rows) < COUNT:
            return None
        chosen = rows[[3 * len(rows) // 4, len(rows) // 4]]
        return cls(table.iloc[chosen] if isinstance(table, pd.DataFrame) else table[chosen], answers[chosen])

    def fit(self, table: Any) -> bool:
        """Whether `table` has the same columns."""
        return table.shape[1] == self.table.shape[1] and _names(table) == _names(self.table)

    def around(self, table: Any) -> Any:
        """`table` between the two rows. Each cell keeps its own type."""
        parts = [self.table[:1], table, self.table[1:]]
        if isinstance(table, pd.DataFrame):
            return pd.concat([part.astype(object) for part in parts], ignore_index=True)
        return np.vstack([part.astype(object) for part in parts])

    def inside(self, answers: Array) -> Array:
        """Of the `answers` for `around(table)`, those for `table`. Raises `Unavailable` if the others have changed."""
        again = answers[[0, -1]]
        if again.shape != self.answers.shape or not np.allclose(again, self.answers, _ROUNDING, _ROUNDING, True):
            raise Unavailable(_CHANGED)
        return answers[1:-1]


def _names(table: Any) -> list[Any] | None:
    return list(table.columns) if isinstance(table, pd.DataFrame) else None
