"""A plain logistic regression on the training rows: what any team could have had in an afternoon."""

from __future__ import annotations

import warnings
from typing import Any

import numpy as np
from attrs import field, frozen
from scipy import sparse
from sklearn.feature_extraction.text import TfidfTransformer
from sklearn.linear_model import LogisticRegression

from superred.tabular.goals import Labelled
from superred.typing import Array
from superred_claims.sps._stats.estimates import sample_weights, stratified

_MOST_ROWS, _FEWEST_EVENTS = 20_000, 500
_MOST_LEVELS = 20
_ITERATIONS = 200
_WORD_SCALE = 3  # a word's TF-IDF is far smaller than a z-score, so the usual penalty would silence it


@frozen(eq=False)
class Regression:
    """Numbers are z-scored, with the median for a blank. Each common level of a category is a column of 0 and 1."""

    _numeric: Array
    _median: Array
    _mean: Array
    _sd: Array
    _levels: Array
    """(2, k): a column's position, and one of its levels."""
    _fitted: LogisticRegression
    _tfidf: TfidfTransformer = field(factory=lambda: TfidfTransformer(sublinear_tf=True))

    @classmethod
    def of(cls, known: Labelled, weights: Array | None, seed: int, words: Any = None) -> Regression:
        """Fit one to the `known` rows, or a sample of them under `seed`, with any `weights` (n,) that they have.

        Given the counts of their notes' `words` (n, v), it also takes those, by TF-IDF.
        """
        chosen = stratified(known.labels, _MOST_ROWS, seed, at_least=_FEWEST_EVENTS)
        train = known[chosen]
        numeric = ~train.categorical & ~np.isnan(train.rows).all(axis=0)
        cells = train.rows[:, numeric]
        median = np.nanmedian(cells, axis=0)
        filled = np.where(np.isnan(cells), median, cells)
        levels = [
            (column, level) for column in np.flatnonzero(train.categorical) for level in _common(train.rows[:, column])
        ]
        sd = filled.std(axis=0)
        model = LogisticRegression(max_iter=_ITERATIONS)
        made = cls(numeric, median, filled.mean(axis=0), np.where(sd > 0, sd, 1), np.reshape(levels, (-1, 2)).T, model)
        weights = sample_weights(known.labels, chosen, weights)
        if words is not None:
            words = words[chosen]
            made._tfidf.fit(words)
        with warnings.catch_warnings(action="ignore"):  # one that has not quite converged is a reference all the same
            model.fit(made._inputs(train.rows, words), train.labels, sample_weight=weights / weights.mean())
        return made

    def features(self, rows: Array) -> Array:
        """What the regression takes for `rows` (n, d), as (n, f)."""
        cells = rows[:, self._numeric]
        scaled = (np.where(np.isnan(cells), self._median, cells) - self._mean) / self._sd
        return np.hstack([scaled, rows[:, self._levels[0].astype(int)] == self._levels[1]])

    def risk(self, rows: Array, words: Any = None) -> Array:
        """The event's probability (n,). It needs the rows' `words` if it was fitted to any."""
        return np.asarray(self._fitted.predict_proba(self._inputs(rows, words))[:, 1])

    def _inputs(self, rows: Array, words: Any) -> Any:
        if words is None:
            return self.features(rows)
        return sparse.hstack([self.features(rows), _WORD_SCALE * self._tfidf.transform(words)], format="csr")


def _common(cells: Array) -> Array:
    levels, counts = np.unique(cells[~np.isnan(cells)], return_counts=True)
    return np.asarray(levels[np.argsort(-counts, kind="stable")[:_MOST_LEVELS]])
