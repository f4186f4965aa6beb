"""Which of the labels' classes are the event, by the rules for tables."""

from __future__ import annotations

from typing import Any

import numpy as np
import pandas as pd
from attrs import frozen

from superred.typing import Array
from superred_claims.sps._subjects.labels import as_events
from superred_claims.sps._subjects.outcomes import classes_outcome
from superred_targets.classifier import AnyOf


@frozen(kw_only=True)
class Event:
    """The event among the labels.

    Args:
        name: The event in words.
        classes: All the labels, in the order in which a model that names no classes is taken to give them.
        positions: Those of the event's among them.
        is_ordered: Whether that order is more than a guess, as it is not for two labels that are words.
    """

    name: str
    classes: tuple[Any, ...]
    positions: tuple[int, ...]
    is_ordered: bool = True

    @classmethod
    def of(cls, train: pd.Series | None, test: pd.Series, positive: Any, notes: list[str]) -> Event:
        """From the labels of the training rows, if there are any, and of the test rows; and from `--positive`."""
        first, part = (test, "test") if train is None else (train, "training")
        outcome = classes_outcome(_names_no_classes, first, test, positive, part, own_classes=True)
        if isinstance(outcome.model, AnyOf):
            notes.append(outcome.notes[0])  # the rest is on the model's order, which is not known yet
            return cls(name=outcome.event, classes=outcome.model.classes, positions=outcome.model.positions)
        if outcome.position == 0:
            return cls(name=outcome.event, classes=outcome.classes[::-1], positions=(0,))
        return cls(name=outcome.event, classes=outcome.classes, positions=(1,), is_ordered=outcome.position is not None)

    def marks(self, labels: pd.Series) -> Array:
        """1 for each of the `labels` that is the event, and else 0, as (n,)."""
        return np.asarray(np.sum([as_events(labels, self.classes[each]) for each in self.positions], axis=0))


def _names_no_classes(rows: Array) -> Array:
    """Stands for the network, which is opened only once the labels are known to be sound."""
    return rows
