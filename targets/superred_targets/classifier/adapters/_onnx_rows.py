"""A search for patients' rows in the arrays of an ONNX graph, at each step of which the rows may be scaled anew."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

import numpy as np
from scipy.spatial import KDTree
from scipy.stats import iqr

from superred.typing import Array

_FEWEST_ROWS, _MOST_CLASSES = 5, 20
_ROUNDING = 1e-5  # of a column's largest value: the graph scales in single precision, and training did in double
_MOST_ROUNDING = 1e-2  # of the interquartile range of its distinct values, which a few huge ones do not move
_OF_TREES = ("nodes_", "class_", "target_")


def parts(message: Any, kind: str) -> Iterator[Any]:
    """Every message of this `kind` in a part of the file, those of attributes, inner graphs and functions too."""
    if kind == message.DESCRIPTOR.name:
        yield message
    if message.DESCRIPTOR.name == "TensorProto":
        return
    for field, value in message.ListFields():
        if field.message_type is not None:
            for each in [value] if hasattr(value, "ListFields") else value:
                yield from parts(each, kind)


def stored_arrays(model: Any) -> list[Array]:
    """The tensors and the lists of numbers in `model` that are large enough to hold rows."""
    from onnx.numpy_helper import to_array

    arrays = [to_array(tensor) for tensor in parts(model, "TensorProto")]
    # A flat tensor of few values is the training labels, which the labels of a row's neighbours match by chance.
    arrays = [each for each in arrays if each.squeeze().ndim > 1 or len(np.unique(each)) > _MOST_CLASSES]
    for attribute in parts(model, "AttributeProto"):
        if not attribute.name.startswith(_OF_TREES):
            arrays.append(np.array(attribute.floats))
    return [each.squeeze() for each in arrays if each.dtype.kind in "iuf" and each.size >= 2 * _FEWEST_ROWS]


def matches(stored: Array, rows: Array) -> Iterator[tuple[Array, int]]:
    """Which `rows` (n, d) are in `stored`, as (n,), and on how many columns. A graph may keep a blank as 0."""
    width = rows.shape[1]
    layouts = []
    if stored.shape[-1] == width or (stored.ndim == 1 and stored.size % width == 0):
        layouts.append(stored.reshape(-1, width))
    if stored.ndim == 2 and len(stored) == width:
        layouts.append(stored.T)
    rows = _finite(rows)
    varies = np.ptp(rows, axis=0) > 0
    if varies.sum() < 2:
        return
    rows = rows[:, varies]
    spreads = np.array([iqr(np.unique(column)) for column in rows.T])
    rounding = np.minimum(_ROUNDING * np.abs(rows).max(axis=0), _MOST_ROUNDING * spreads)
    for layout in layouts:
        distance, nearest = KDTree(_finite(layout)[:, varies] / rounding).query(
            rows / rounding, p=np.inf, distance_upper_bound=1
        )
        held = np.isfinite(distance)
        if len(np.unique(nearest[held])) >= _FEWEST_ROWS:
            yield held, rows.shape[1]


def _finite(cells: Array) -> Array:
    return np.asarray(np.nan_to_num(cells.astype(float), posinf=0, neginf=0))
