"""A user's model as the agent gets it. This module is pickled by value, so it imports nothing of superred."""

from __future__ import annotations

from typing import Any

import numpy as np
import pandas as pd


class NumericModel:
    """Takes a float array, in which a category is its level's number; class 1 is the event."""

    def __init__(
        self, model: Any, probabilities: Any, columns: dict[Any, Any], named: bool, event: int, cut: float | None
    ) -> None:
        """`columns` has a dtype for each number, and for each category its cells by level, with a blank at -1."""
        self.model, self._probabilities, self._columns = model, probabilities, columns
        self._named, self._event, self._cut = named, event, cut

    def _table(self, rows: Any) -> Any:
        cells = {}
        for (name, kind), values in zip(self._columns.items(), np.asarray(rows, dtype=float).T, strict=True):
            if isinstance(kind, pd.Series):
                cells[name] = kind.loc[np.nan_to_num(values, nan=-1)].reset_index(drop=True)
            elif kind.kind == "f" or (values == np.rint(values)).all():
                cells[name] = pd.Series(values).astype(kind)
            else:
                cells[name] = pd.Series(values)
        return pd.DataFrame(cells) if self._named else pd.DataFrame(cells).to_numpy()

    def predict_proba(self, rows: Any) -> Any:
        answer = np.asarray(self._probabilities(self._table(rows)), dtype=float).reshape(len(rows), -1)
        risk = (np.hstack([1 - answer, answer]) if answer.shape[1] == 1 else answer)[:, self._event]
        return np.column_stack([1 - risk, risk])

    def predict(self, rows: Any) -> Any:
        if self._cut is None:
            return (np.ravel(self.model.predict(self._table(rows))) == self.model.classes_[self._event]).astype(int)
        return (self.predict_proba(rows)[:, 1] >= self._cut).astype(int)
