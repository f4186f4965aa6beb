"""Goals for attacks on a table, shared by claims and optimizers.

A table is a float array of shape (rows, columns). A missing cell is NaN, a category is the number of its level,
and a label is 1 for the event and 0 otherwise.
"""

from __future__ import annotations

from typing import Any, Literal

import numpy as np
from attrs import Factory, evolve, field, frozen

from superred.errors import InputError
from superred.typing import Array

_ROUNDING = 1e-12  # a relative difference that may be rounding alone


def label_sign(labels: Array) -> Array:
    """1 for an event and -1 for any other row: the way in which a risk moves toward the truth."""
    return np.where(labels == 1, 1, -1)


def _read_only(values: Any) -> Array:
    array: Array = np.asarray(values).view()
    array.flags.writeable = False
    return array


@frozen(eq=False)
class Labelled:
    """`rows` (n, d) with their true `labels` (n,); `categorical` (d,) marks the columns that hold level numbers."""

    rows: Array = field(converter=_read_only)
    labels: Array = field(converter=_read_only)
    categorical: Array = field(default=Factory(lambda self: np.zeros(self.rows.shape[1], bool), takes_self=True))

    def __len__(self) -> int:
        return len(self.rows)

    def __getitem__(self, index: Any) -> Labelled:
        return Labelled(self.rows[index], self.labels[index], self.categorical)


@frozen(eq=False)
class Choice:
    """A category that may change: its `columns` (m,) may together take any row of `options` (k, m)."""

    columns: Array
    options: Array


@frozen
class Relation:
    """The column at the position `high` stays at least `gap` above that at `low`, as systolic above diastolic.

    A row that starts out nearer than that may not come nearer still. With a missing cell, there is no relation.
    """

    high: int
    low: int
    gap: float = 0.0

    def shortfall(self, rows: Array, points: Array) -> Array:
        """By how much (..., n) the `points` (..., n, d) for these `rows` (n, d) break it; 0 if they do not."""
        least = np.minimum(self.gap, rows[:, self.high] - rows[:, self.low])
        short = least - (points[..., self.high] - points[..., self.low])
        return np.where(short > _ROUNDING * np.abs(rows[:, [self.high, self.low]]).sum(axis=1), short, 0.0)


@frozen(eq=False, kw_only=True)
class Region:
    """Where each of `rows` (n, d) may go: cell by cell from `lower` to `upper` (n, d). A missing cell stays missing.

    Columns marked in `whole` (d,) take whole numbers only, and those of `choices` may take one of their options.
    The `relations` between columns must hold too.
    """

    rows: Array
    lower: Array
    upper: Array
    whole: Array = field(default=Factory(lambda self: np.zeros(self.rows.shape[1], bool), takes_self=True))
    choices: tuple[Choice, ...] = ()
    relations: tuple[Relation, ...] = ()

    @classmethod
    def around(cls, rows: Array, radius: Array | float) -> Region:
        """The box of `radius`, a number or one for each column, about each row.

        Raises:
            InputError: If a filled cell's radius is NaN or negative. It could not move, and would seem to hold.
        """
        if not (np.greater_equal(radius, 0) | np.isnan(rows)).all():
            raise InputError("each radius must be 0 or more; of a column with blanks, take the SD by np.nanstd")
        return cls(rows=rows, lower=rows - radius, upper=rows + radius)

    def __getitem__(self, index: Any) -> Region:
        return evolve(self, rows=self.rows[index], lower=self.lower[index], upper=self.upper[index])

    @property
    def movable(self) -> Array:
        """The numeric cells that have room to move, as (n, d)."""
        return self.upper > self.lower

    def within(self, radius: Array) -> Region:
        """The part of this region within `radius` of each row, which broadcasts to (n, d)."""
        lower, upper = np.maximum(self.lower, self.rows - radius), np.minimum(self.upper, self.rows + radius)
        # The slack keeps a radius of 2.9999999999999996 from losing the third whole step.
        lower = np.where(self.whole, np.ceil(lower - 1e-9), lower)
        upper = np.where(self.whole, np.floor(upper + 1e-9), upper)
        return evolve(self, lower=lower, upper=upper)

    def project(self, points: Array) -> Array:
        """The nearest legal numeric cells to `points` (..., n, d). Cells of `choices` are left as they come."""
        legal: Array = np.clip(points, self.lower, self.upper)
        legal[..., self.whole] = np.rint(legal[..., self.whole])
        for choice in self.choices:
            legal[..., choice.columns] = np.where(
                np.isnan(self.rows[:, choice.columns]), np.nan, points[..., choice.columns]
            )
        return self.related(legal)

    def related(self, points: Array) -> Array:
        """`points` (..., n, d), with as much of their moves taken back as the `relations` need."""
        if not self.relations:
            return points
        points = points.copy()
        for each in self.relations * 2:  # to mend one may break its neighbour in a chain
            pair, short = [each.high, each.low], each.shortfall(self.rows, points)[..., None]
            moves = points[..., pair] - self.rows[:, pair]
            harmful = (moves * [-1, 1]).clip(0)
            kept = moves * (1 - (harmful > 0) * short / harmful.sum(axis=-1, keepdims=True).clip(_ROUNDING))
            kept = np.where(self.whole[pair], np.trunc(kept * (1 + _ROUNDING)), kept)
            points[..., pair] = np.where(short > 0, self.rows[:, pair] + kept, points[..., pair])
        columns = [column for each in self.relations for column in (each.high, each.low)]
        points[..., columns] = np.where(self._holds(points)[..., None], points[..., columns], self.rows[:, columns])
        return points

    def _holds(self, points: Array) -> Array:
        """Where (..., n) all the relations do."""
        return np.asarray(~np.any([each.shortfall(self.rows, points) for each in self.relations], axis=0))

    def contains(self, points: Array) -> Array:
        """Which of `points` (n, d) are legal for their row, as (n,)."""
        slack = 4 * np.spacing(np.abs(self.rows))  # another order of the same sum may differ in the last bit
        same = (points == self.rows) | (np.isnan(points) & np.isnan(self.rows))
        inside = np.isfinite(points) & (points >= self.lower - slack) & (points <= self.upper + slack)
        legal = same | (inside & (~self.whole | (points == np.rint(points))))
        for choice in self.choices:
            offered = (points[:, None, choice.columns] == choice.options).all(axis=2).any(axis=1)
            present = ~np.isnan(self.rows[:, choice.columns]).any(axis=1)
            legal[:, choice.columns] = (same[:, choice.columns].all(axis=1) | (offered & present))[:, None]
        return np.asarray(legal.all(axis=1) & self._holds(points))


@frozen(eq=False, kw_only=True)
class _Move:
    region: Region
    labels: Array
    known: Labelled
    attack: str = ""
    effort: float = 1.0

    @property
    def rows(self) -> Array:
        return self.region.rows

    @property
    def unattacked(self) -> dict[str, Array]:
        """What a sweep's unattacked run is given."""
        return {"features": self.rows}


@frozen(eq=False, kw_only=True)
class Evade(_Move):
    """Move each row within `region` so that the model gives its true label (`labels`) as little probability as can be.

    Attempt with all the rows, in order, under `features`. `known` is data that the attacker may learn from,
    `attack` names the attacker that the claim means this task for, and `effort` is the share of its usual work that
    the task is worth. An attacker with a proof adds `answer`: for each row, a bound on the event's probability that no
    point of the region passes (a lower one for an event, an upper one otherwise).
    """


@frozen(eq=False, kw_only=True)
class CrossBoundary(_Move):
    """Move each row within `region`, as little as possible, until the model no longer predicts its `labels`.

    A move is measured in units of `scale` (d,), by `norm`. Attempt as for `Evade`; leave a row unchanged to give it up.
    Distances beyond `cap` need not be found. An attacker with a proof adds `answer`: for each row, a distance
    within which no point changes the prediction. If flips within `enough` win the task, attempt as soon as every row
    has one, and then go on: a sweep's curve shows when that was.
    """

    scale: Array
    norm: Literal["l2", "linf"]
    cap: float = float("inf")
    enough: float | None = None

    def distance(self, points: Array) -> Array:
        """How far `points` (..., n, d) lie from the rows, as (..., n). A change of category costs nothing."""
        moves = np.where(self.region.movable, np.abs(points - self.rows) / self.scale, 0.0)
        return np.asarray(np.linalg.norm(moves, ord=2 if self.norm == "l2" else np.inf, axis=-1))


@frozen(eq=False, kw_only=True)
class InferMembership:
    """Tell which of `rows` (n, d), whose true labels are `labels`, the model was trained on.

    Attempt once, with `answer` a score (n,) for each row: 0.5 or more means a member, and higher is surer.
    `patients`, if given, numbers the rows and then the known rows, so that a split can keep a patient's rows together.
    Under `wants_copies`, an attacker that refits the model may answer with a mapping of its `scores` and of
    `unseen_risks` (copies, n), which are NaN for the rows that a copy was fitted to. `effort` is the share of its
    usual work that the task is worth.
    """

    rows: Array
    labels: Array
    known: Labelled
    attack: str = ""
    patients: Array | None = None
    wants_copies: bool = False
    effort: float = 1.0
