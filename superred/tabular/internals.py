"""What a white-box attacker learns of a classifier, in terms of the table's own columns (see `superred.tabular.goals`).

Preprocessing is folded in. Each part says how far the real model's rounding can take it, so that bounds stay sound.
"""

from __future__ import annotations

from collections.abc import Callable, Mapping
from typing import TypeAlias

import numpy as np
from attrs import frozen

from superred.typing import Array

LARGEST = 1e20
"""Internals describe the model on cells no larger than this."""


def least(holds: Callable[[Array], Array], count: int) -> Array:
    """The least doubles (count,) at which `holds`, which turns true once along each entry; infinite past `LARGEST`."""

    def double(order: Array) -> Array:
        return np.asarray(np.copysign(np.abs(order).view(float), order))

    high = np.full(count, LARGEST).view(np.int64)
    low = -high
    always, ever = holds(double(low)), holds(double(high))
    for _ in range(64):
        middle = (low >> 1) + (high >> 1) + (low & high & 1)
        true = holds(double(middle))
        low, high = np.where(true, low, middle), np.where(true, middle, high)
    return np.select([always, ever], [-np.inf, double(high)], np.inf)


@frozen(eq=False, kw_only=True)
class Linear:
    """A score: `bias` plus a term for each cell, which is `weights` (d,) times a number, `missing` (d,) for a blank,
    and `levels[column][level]` for a category. Rounding is at most `precision` times `bulk` plus the terms' sizes.
    """

    bias: float
    weights: Array
    missing: Array
    levels: Mapping[int, Array]
    precision: float
    bulk: float

    def terms(self, rows: Array) -> Array:
        """What each cell of `rows` (n, d) adds to the score, as (n, d)."""
        terms = rows * self.weights
        for column, table in self.levels.items():
            terms[:, column] = table[np.nan_to_num(rows[:, column]).astype(int)]
        return np.where(np.isnan(rows), self.missing, terms)

    def score(self, rows: Array) -> tuple[Array, Array]:
        """The scores (n,) and their greatest rounding errors (n,)."""
        terms = self.terms(rows)
        return self.bias + terms.sum(axis=1), self.precision * (self.bulk + np.abs(terms).sum(axis=1))


@frozen(eq=False, kw_only=True)
class Trees:
    """A score: `bias` plus the `value` of the leaf that a row reaches from each of `roots`, give or take `error`.

    The other arrays run over nodes (m,), and `column` is -1 at a leaf. A number goes `left` if it is below `threshold`,
    and a blank if `missing_left`. Where `subset` is not -1, a category goes left if `subsets[subset, level]`.
    """

    bias: float
    error: float
    roots: Array
    column: Array
    threshold: Array
    missing_left: Array
    subset: Array
    subsets: Array
    left: Array
    right: Array
    value: Array

    def goes_left(self, nodes: Array, cells: Array) -> Array:
        """Whether `cells` go left at `nodes`; the two broadcast."""
        subset, gap = self.subset[nodes], np.isnan(cells)
        listed = self.subsets[subset, np.where((subset < 0) | gap, 0, cells).astype(int)]
        return np.where(gap, self.missing_left[nodes], np.where(subset < 0, cells < self.threshold[nodes], listed))

    def score(self, rows: Array) -> tuple[Array, Array]:
        """The scores (n,) and their greatest rounding errors (n,)."""
        sums = []
        for batch in np.array_split(rows, 1 + len(rows) * len(self.roots) // 500_000):
            nodes = np.tile(self.roots, len(batch))
            moving = np.arange(len(nodes))
            while len(moving := moving[self.column[nodes[moving]] >= 0]):
                at = nodes[moving]
                left = self.goes_left(at, batch[moving // len(self.roots), self.column[at]])
                nodes[moving] = np.where(left, self.left[at], self.right[at])
            sums.append(self.value[nodes].reshape(len(batch), len(self.roots)).sum(axis=1))
        return self.bias + np.concatenate(sums), np.full(len(rows), self.error)


Score: TypeAlias = Linear | Trees


@frozen(eq=False)
class Stage:
    """A monotone `function` on the way from a score to a risk, whose result the real model has within `error`."""

    function: Callable[[Array], Array]
    error: float = 0.0
    rising: bool = True


@frozen(eq=False)
class Member:
    """A `score`, and the stages of the `link` that turn it into the event's risk."""

    score: Score
    link: tuple[Stage, ...]

    @property
    def direction(self) -> int:
        """1 if the risk rises with the score, else -1."""
        return -1 if sum(not stage.rising for stage in self.link) % 2 else 1

    def risk(self, score: Array, error: Array | float = 0.0, lean: Array | int = 0) -> Array:
        """The risk at `score`; with `lean` 1 the highest that rounding can make it, and with -1 the lowest."""
        lean = lean * self.direction
        value = score + lean * error
        for stage in self.link:
            lean = lean if stage.rising else -lean
            value = stage.function(value) + lean * stage.error
        return np.asarray(np.minimum(np.maximum(value, 0.0), 1.0))


@frozen(eq=False)
class Internals:
    """The risk is the mean over `members`, and the event is predicted from `cut` up (`None`: by another rule)."""

    members: tuple[Member, ...]
    cut: float | None

    def risk(self, rows: Array, lean: Array | int = 0) -> Array:
        """The risk of `rows` (n, d), as (n,). `lean` is that of `Member.risk`, and broadcasts."""
        return np.asarray(np.mean([each.risk(*each.score.score(rows), lean) for each in self.members], axis=0))

    def explains(self, rows: Array, risk: Array) -> bool:
        """Whether the real model's `risk` (n,) for `rows` (n, d) is what these internals give, rounding apart."""
        low, high = self.risk(rows, np.array([[-1], [1]]))
        return bool(((low - 1e-12 <= risk) & (risk <= high + 1e-12)).all())

    def __deepcopy__(self, _: object) -> Internals:
        return self
