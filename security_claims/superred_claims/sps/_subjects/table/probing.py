"""Asking the model about changed rows, which it may refuse."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import islice

import numpy as np

from superred import InputError
from superred.typing import Array
from superred_optimizers.tabular import log_odds
from superred_targets.classifier import Classifier

# Changing each column in turn costs the square of the width, so the columns of a wider table are screened in blocks.
_MOST_UNSCREENED = 300
_BLOCKS, _BLOCKS_KEPT = 80, 20

Answer = tuple[Array, Array]
"""The predicted labels (n,) and the risks (n,)."""


def with_column(rows: Array, columns: int | Array, cells: Array | float) -> Array:
    """A copy of `rows`, with `cells` written into the `columns` at these positions."""
    changed = rows.copy()
    changed[:, columns] = cells
    return changed


def answers(classifier: Classifier, tables: Iterable[Array]) -> Iterator[Answer | None]:
    """Ask a model about several changed tables, any of which it may refuse.

    Several go in one call, since a forest's call costs as much as a thousand rows.

    Args:
        classifier: The model.
        tables: Arrays of one shape (n, d).

    Yields:
        For each table, its decisions and risks; or `None` where the model raises or gives no risk.
    """
    for batch in _batches(classifier, tables):
        found = _together(classifier, batch)
        if found is not None:
            yield from found
        elif len(batch) == 1:
            yield None
        else:
            for table in batch:
                yield from answers(classifier, [table])


def _batches(classifier: Classifier, tables: Iterable[Array]) -> Iterator[list[Array]]:
    waiting = iter(tables)
    for first in waiting:
        yield [first, *islice(waiting, max(0, classifier._rows_per_call // len(first) - 1))]


def _together(classifier: Classifier, tables: Sequence[Array]) -> list[Answer] | None:
    try:
        with np.errstate(all="ignore"):
            predicted, risk = classifier.predict(np.vstack(tables))
    except InputError:
        return None
    return list(zip(np.split(predicted, len(tables)), np.split(risk, len(tables)), strict=True))


def screened(count: int, effects_of: Callable[[list[Array]], Array]) -> Array:
    """Choose the columns that are worth changing one at a time: all, unless the table is wide.

    Args:
        count: How many columns there are.
        effects_of: From several blocks of positions to the effect of changing each. The blocks that do the most are
            split, and tried again.

    Returns:
        The positions of the chosen columns.
    """
    kept = np.arange(count)
    while count > _MOST_UNSCREENED and len(kept) > _BLOCKS:
        # Neighbours are often alike, as a test's least, mean and greatest value are, and so stay together.
        blocks = np.array_split(kept, _BLOCKS)
        ranked = [blocks[place] for place in np.argsort(-effects_of(blocks), kind="stable")]
        kept = np.sort(np.concatenate(ranked)[: max(_BLOCKS, len(kept) * _BLOCKS_KEPT // _BLOCKS)])
    return kept


def shifts(classifier: Classifier, tables: Iterable[Array], risk: Array) -> Array:
    """How far each of `tables` moves the log-odds that `classifier` gives, from those of `risk` (n,).

    Returns:
        An array (tables, n). A refused call moves nothing.
    """
    moved = []
    for batch in _batches(classifier, tables):
        found = _together(classifier, batch)
        moved += [risk] * len(batch) if found is None else [answer[1] for answer in found]
    return np.asarray(np.abs(log_odds(np.array(moved)) - log_odds(risk)))


def risks(classifier: Classifier, tables: Iterable[Array], otherwise: Array) -> Array:
    """The risks (tables, n) that `classifier` gives to `tables`, with `otherwise` (n,) for one that it refuses."""
    found = [otherwise if answer is None else answer[1] for answer in answers(classifier, tables)]
    return np.reshape(found, (len(found), len(otherwise)))
