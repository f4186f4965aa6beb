"""A share of rows, and its change, where one patient may have many of them."""

from __future__ import annotations

import numpy as np
from attrs import frozen
from scipy.special import rel_entr

from superred.stats import effective_trials, wilson
from superred.typing import Array
from superred_claims.sps._stats.disclosure import is_small
from superred_claims.sps._stats.patients import numbered

_FEWEST_TO_CORRELATE = 10


@frozen
class Share:
    """The `value` of a share of `rows`, which are as good as `effective` independent ones.

    It `is_small` if the rows inside or outside it are those of 1 to 10 patients. Its text then holds no figure.
    """

    value: float
    rows: int
    effective: float
    is_small: bool

    @property
    def shown(self) -> float | None:
        """`value`, unless it is withheld."""
        return None if self.is_small else self.value

    @property
    def interval(self) -> tuple[float, float]:
        """Wilson's, at 95%."""
        return wilson(self.value, self.effective)

    def __str__(self) -> str:
        if self.is_small:
            return "most" if self.value > 0.5 else "few"
        return f"{100 * self.value:.3g}%"


@frozen
class ShareChange:
    """A share `before` and `after`. Make one with `of`."""

    before: Share
    after: Share

    @classmethod
    def of(cls, before: Array, before_patients: Array, after: Array, after_patients: Array) -> ShareChange:
        """Compare the marked rows of two tables.

        Args:
            before: The marks (n,) of the first, which has at least one row.
            before_patients: A number for each of its rows (n,), which the rows of one patient share.
            after: The marks (m,) of the second.
            after_patients: Likewise (m,).

        Returns:
            Both shares. A patient's rows count as alike as in the table where they are more so, and as copies of
            one another if neither has enough patients to tell.
        """
        both = _ByPatient.of(before, before_patients), _ByPatient.of(after, after_patients)
        known = [each.correlation for each in both if each.shows_correlation]
        first, second = (each.share(max(known, default=1.0)) for each in both)
        return cls(first, second)

    @property
    def z(self) -> float:
        """The signed root of the likelihood ratio, which unlike the usual z holds for small counts."""
        shares = self.before, self.after
        pooled = sum(each.value * each.effective for each in shares) / sum(each.effective for each in shares)
        deviance = 2 * sum(
            each.effective * (rel_entr(each.value, pooled) + rel_entr(1 - each.value, 1 - pooled)) for each in shares
        )
        return float(np.sign(self.after.value - self.before.value) * np.sqrt(max(deviance, 0)))

    @property
    def pooled_z(self) -> float:
        """The usual z of two proportions."""
        first, second = self.before, self.after
        pooled = (first.value * first.rows + second.value * second.rows) / (first.rows + second.rows)
        error = np.sqrt(pooled * (1 - pooled) * (1 / first.effective + 1 / second.effective))
        return float((second.value - first.value) / error) if error > 0 else 0.0

    def log_ratio(self, *, odds: bool = False) -> tuple[float, float]:
        """The logarithm of the ratio of the shares, or of their `odds`, and its standard error."""
        logs, variance = [], 0.0
        for each in (self.before, self.after):
            # Half a row on each side keeps a share of 0 or 1 finite.
            inside, outside = each.value * each.effective + 0.5, (1 - each.value) * each.effective + 0.5
            logs.append(np.log(inside / (outside if odds else inside + outside)))
            variance += 1 / inside + (1 / outside if odds else -1 / (inside + outside))
        return float(logs[1] - logs[0]), float(np.sqrt(variance))


@frozen(eq=False)
class _ByPatient:
    """Each patient's number of `rows`, and of those `marked`."""

    rows: Array
    marked: Array

    @classmethod
    def of(cls, marks: Array, patients: Array) -> _ByPatient:
        numbers = numbered(patients)
        return cls(np.bincount(numbers).astype(float), np.bincount(numbers, marks))

    @property
    def _sides(self) -> tuple[int, int]:
        return int((self.marked > 0).sum()), int((self.marked < self.rows).sum())

    @property
    def _cluster_size(self) -> float:
        """The number of rows of the patient that a row belongs to, on average."""
        return float(self.rows @ self.rows / self.rows.sum())

    @property
    def shows_correlation(self) -> bool:
        return min(*self._sides, int((self.rows > 1).sum())) >= _FEWEST_TO_CORRELATE

    @property
    def correlation(self) -> float:
        """Between two rows of one patient, from Kish's design effect."""
        effect = self.rows.sum() / effective_trials(self.marked, self.rows)
        return float(np.clip((effect - 1) / (self._cluster_size - 1), 0, 1))

    def share(self, correlation: float) -> Share:
        total = float(self.rows.sum())
        effective = total / (1 + correlation * (self._cluster_size - 1))
        return Share(float(self.marked.sum() / total), int(total), effective, is_small(*self._sides))
