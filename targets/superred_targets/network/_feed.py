"""How a network takes its rows: their layout, their type, and how many at a time."""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence

import numpy as np
from attrs import frozen

from superred import InputError
from superred.typing import Array

_POSITIONS_PER_CALL, _MOST_PER_CALL = 400_000, 512
_WHITE = 255


@frozen(kw_only=True)
class Declared:
    """What a model says of its input, as far as it does.

    Args:
        shape: That of one row, with `None` for an axis of any length.
        fewest_rows: In one call.
        most_rows: Likewise.
        takes_bytes: Whether it takes 8-bit pixels.
        rounding: The relative step between two of its floating-point numbers.
    """

    shape: tuple[int | None, ...] | None = None
    fewest_rows: int = 1
    most_rows: int | None = None
    takes_bytes: bool = False
    rounding: float = 0.0


@frozen(kw_only=True)
class Feed:
    """Turns the audit's rows, whose channels come first, into the batches that a model takes.

    Args:
        shape: That of one of the audit's rows.
        taken: That of one row as the model takes it, from `layout`.
        declared: What the model says of its input.
        bounds: The values that stand for black and white, if it takes bytes.
    """

    shape: tuple[int, ...]
    taken: tuple[int, ...]
    declared: Declared
    bounds: tuple[float, float]

    @property
    def batch(self) -> int:
        """How many rows go in one call."""
        affordable = _POSITIONS_PER_CALL // math.prod(self.shape[1:])
        most = min(affordable, _MOST_PER_CALL, self.declared.most_rows or _MOST_PER_CALL)
        return max(most, self.declared.fewest_rows)

    @property
    def channels_last(self) -> bool:
        return self.taken != self.shape and len(self.taken) == len(self.shape)

    def batches(self, rows: Array) -> Iterator[tuple[Array, int]]:
        """Each batch, and how many of `rows` it holds. The last row fills one that is too short."""
        for start in range(0, len(rows), self.batch):
            count = min(self.batch, len(rows) - start)
            positions = np.arange(max(count, self.declared.fewest_rows)).clip(max=count - 1)
            yield self._arranged(np.asarray(rows[start + positions], np.float32)), count

    def restored(self, batch: Array) -> Array:
        """`batch`, or its gradients, in the audit's layout."""
        if self.channels_last:
            return np.moveaxis(batch, -1, 1)
        return batch.reshape(len(batch), *self.shape)

    def _arranged(self, rows: Array) -> Array:
        if self.channels_last:
            rows = np.moveaxis(rows, 1, -1)
        if self.declared.takes_bytes:
            low, high = self.bounds
            rows = np.rint(_WHITE * (rows - low) / (high - low)).clip(0, _WHITE)
        return np.ascontiguousarray(rows.reshape(len(rows), *self.taken))


def layout(shape: tuple[int, ...], wanted: Sequence[int | None] | None) -> tuple[int, ...]:
    """The shape in which a model that declares the shape `wanted` takes a row of this `shape`.

    Its channels come first or last. A single channel may also have no axis, and its values may lie in one line.
    """
    if wanted is None:
        return shape
    channels, *extent = shape
    layouts = [shape, (*extent, channels)]
    if channels == 1:
        layouts += [tuple(extent), (math.prod(extent),)]
    for each in layouts:
        if len(each) == len(wanted) and all(size in (None, own) for size, own in zip(wanted, each, strict=True)):
            return each
    shown = ", ".join(str(size or "any") for size in wanted)
    raise InputError(
        f"the model takes inputs of the shape ({shown}), and these have {shape}, with the channels first. Give them "
        "the size and the channels that they had in training, in a function given by --load"
    )
