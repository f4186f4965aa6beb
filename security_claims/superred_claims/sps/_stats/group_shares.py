"""A share of rows in each group of patients, and its change from one table to another."""

from __future__ import annotations

import numpy as np
from attrs import frozen
from scipy.special import logit, rel_entr

from superred.typing import Array
from superred_claims.sps._stats.patients import design_effects, numbered

_EDGE = 1e-6


@frozen(eq=False, kw_only=True)
class GroupShares:
    """The marked rows of one table, by group. Make one with `of`. Each attribute has a value for each group (k,).

    Attributes:
        rows: Their number.
        marked: The number with the mark.
        expected: The number that should have it, or half of them if that is not known.
        effect: How many of its rows are as good as one independent row.
        patients: How many patients it has.
        sides: How many of those have a row with the mark, and how many one without (k, 2).
    """

    rows: Array
    marked: Array
    expected: Array
    effect: Array
    patients: Array
    sides: Array

    @classmethod
    def of(
        cls,
        marks: Array,
        groups: Array,
        count: int,
        patients: Array,
        weights: Array | None = None,
        chances: Array | float = 0.5,
    ) -> GroupShares:
        """Count the marks.

        Args:
            marks: Whether each row (n,) has the mark.
            groups: Each row's (n,) group, numbered from 0.
            count: The number of groups.
            patients: A number for each row (n,), which the rows of one patient share.
            weights: How many rows each (n,) stands for.
            chances: Each row's (n,) chance of the mark. A change that these explain is no change.

        Returns:
            The counts.
        """
        groups, weights = groups.astype(int), np.ones(len(marks)) if weights is None else weights
        rows, marked, expected = (np.bincount(groups, weights * each, count) for each in (1, marks, chances))
        cells = numbered(numbered(patients) * count + groups)
        sizes, with_mark = np.bincount(cells), np.bincount(cells, marks)
        group_of_cell = np.zeros(len(sizes), int)
        group_of_cell[cells] = groups
        effect = np.ones(count)
        if len(sizes) < len(marks):
            effect[: groups.max() + 1] = design_effects(marks.astype(float), cells, groups)
        sides = [np.bincount(group_of_cell[side], minlength=count) for side in (with_mark > 0, with_mark < sizes)]
        return cls(
            rows=rows,
            marked=marked,
            expected=expected,
            effect=effect,
            patients=np.bincount(group_of_cell, minlength=count),
            sides=np.column_stack(sides),
        )

    def change(self, before: GroupShares, *, of_the_rest: bool = False) -> Array:
        """How far each group's log-odds (k,) have risen since `before`; or those `of_the_rest`, who are not in it."""
        (old, old_expected), (new, new_expected) = (each._log_odds(of_the_rest) for each in (before, self))
        return np.asarray(new - old - (new_expected - old_expected))

    def z(self, before: GroupShares, null: Array | float = 0.0) -> Array:
        """For each group (k,), the signed root of the likelihood ratio against a `change` of `null`."""
        (old_rows, old), (new_rows, new) = (
            (each.rows / each.effect, each.marked / each.effect) for each in (before, self)
        )
        ratio = np.exp(null + self._log_odds(False)[1] - before._log_odds(False)[1])
        # The odds before, if the null holds, are the positive root of a quadratic.
        marked = old + new
        square, linear = ratio * (old_rows + new_rows - marked), old_rows + ratio * new_rows - marked * (1 + ratio)
        with np.errstate(divide="ignore", invalid="ignore"):
            odds = 2 * marked / (linear + np.sqrt(linear**2 + 4 * square * marked))
            fitted = old_rows * odds / (1 + odds), new_rows * ratio * odds / (1 + ratio * odds)
        cells = zip((old, new), fitted, (old_rows, new_rows), strict=True)
        deviance = 2 * sum(rel_entr(seen, fit) + rel_entr(rows - seen, rows - fit) for seen, fit, rows in cells)
        z = np.sign(new - fitted[1]) * np.sqrt(np.maximum(deviance, 0))
        return np.where(np.isfinite(z), z, 0)

    def z_against_the_rest(self, before: GroupShares, null: Array | float = 0.0) -> Array:
        """For each group (k,), the `z` against a `change` of `null` more than the rest's, which has its own error."""
        own, rest = (sum(each._variance(of_the_rest) for each in (before, self)) for of_the_rest in (False, True))
        return np.asarray(self.z(before, null + self.change(before, of_the_rest=True)) * np.sqrt(own / (own + rest)))

    def _counts(self, of_the_rest: bool) -> Array:
        """`rows`, `marked` and `expected` (3, k), as so many independent rows."""
        counts = np.array([self.rows, self.marked, self.expected]) / self.effect
        return np.asarray(counts.sum(axis=1, keepdims=True) - counts if of_the_rest else counts)

    def _variance(self, of_the_rest: bool) -> Array:
        rows, marked, _ = self._counts(of_the_rest)
        return np.asarray(1 / (marked + 0.5) + 1 / (rows - marked + 0.5))

    def _log_odds(self, of_the_rest: bool) -> tuple[Array, Array]:
        """As seen, and as expected. Half a row on each side keeps a share of 0 or 1 finite."""
        rows, marked, expected = self._counts(of_the_rest)
        return logit((marked + 0.5) / (rows + 1)), logit((expected / rows.clip(_EDGE)).clip(_EDGE, 1 - _EDGE))
