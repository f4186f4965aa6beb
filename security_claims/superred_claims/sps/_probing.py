"""Asking the model about changed rows, which it may refuse."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from itertools import islice

import numpy as np

from superred import InputError
from superred.tabular.goals import Array
from superred_targets.classifier import Classifier

_CELLS_PER_CALL = 2_000_000

Answer = tuple[Array, Array]
"""The predicted labels (n,) and the risks (n,)."""


def with_column(rows: Array, columns: int | Array, cells: Array | float) -> Array:
    changed = rows.copy()
    changed[:, columns] = cells
    return changed


def answers(classifier: Classifier, tables: Iterable[Array]) -> Iterator[Answer | None]:
    """The answer for each of `tables`, all of one shape, or `None` where the model raises or gives no risk.

    Several go in one call, since a forest's call costs as much as a thousand rows.
    """
    waiting = iter(tables)
    for first in waiting:
        yield from _answers(classifier, [first, *islice(waiting, _CELLS_PER_CALL // first.size)])


def _answers(classifier: Classifier, tables: Sequence[Array]) -> list[Answer | None]:
    try:
        with np.errstate(all="ignore"):
            predicted, risk = classifier.predict(np.vstack(tables))
    except InputError:
        return [None] if len(tables) == 1 else [answer for table in tables for answer in _answers(classifier, [table])]
    return list(zip(np.split(predicted, len(tables)), np.split(risk, len(tables)), strict=True))


def risks(classifier: Classifier, tables: Iterable[Array], otherwise: Array) -> Array:
    """The risks (tables, n), with `otherwise` (n,) for a table that is refused."""
    found = [otherwise if answer is None else answer[1] for answer in answers(classifier, tables)]
    return np.reshape(found, (len(found), len(otherwise)))
