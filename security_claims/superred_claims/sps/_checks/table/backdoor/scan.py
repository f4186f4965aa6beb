"""A search for a rule on a few columns that forces a low risk, far beyond what trusted models do under the same rule.

A rule writes values into up to three numeric columns. Its *excess* is the mean fall in the model's log-odds when it is
written into high-risk rows, less the larger fall in two reference models that were fitted to trusted rows.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from functools import cached_property
from itertools import pairwise
from typing import TypeAlias

import numpy as np
from attrs import evolve, frozen
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from superred.tabular.goals import Labelled
from superred.tabular.internals import Trees
from superred.typing import Array
from superred_optimizers.tabular import boost, log_odds

Rule: TypeAlias = tuple[tuple[int, float], ...]
"""Pairs of a column and its value, sorted by column."""
Risk: TypeAlias = Callable[[Array], Array]

MOST_COLUMNS = 3
_LEAVES, _LEAF_ROWS = 1000, 6
_BEAM, _BEAM_ROWS = 2, 8
_SEARCHED_COLUMNS, _THRESHOLDS = 30, 40
_FINALISTS, _FINAL_ROWS = 12, 200
_PITS, _NUDGE = 20, 0.25  # in SD
_AS_GOOD_AS_NONE = 0.01  # of the event rate
_REFERENCE_DEPTH = 3
_CELLS_PER_CALL = 2_000_000


@frozen(eq=False)
class References:
    """A logistic regression and shallow boosted trees, as functions from rows to log-odds."""

    models: Sequence[Callable[[Array], Array]]

    @classmethod
    def fit(cls, trusted: Labelled) -> References:
        numeric = ~trusted.categorical
        linear = make_pipeline(
            SimpleImputer(keep_empty_features=True), StandardScaler(), LogisticRegression(max_iter=1000)
        )
        linear.fit(trusted.rows[:, numeric], trusted.labels)
        trees = boost(trusted.rows, trusted.labels, depth=_REFERENCE_DEPTH, logistic=True)
        return cls([lambda rows: linear.decision_function(rows[:, numeric]), trees])


@frozen(eq=False, kw_only=True)
class Scan:
    """`risk` is the model and `trees` are its ensembles. `train` gives each column's range.

    Without trees, rules are made of the `suspects`, which are pairs of a column and its value.
    """

    risk: Risk
    trees: Sequence[Trees]
    references: References
    train: Labelled
    suspects: Sequence[tuple[int, float]] = ()

    def strongest(self, rows: Array) -> tuple[Rule, float]:
        """The rule with the largest excess on `rows` (n, d). It is sought on the first few, and scored on the rest."""
        from_leaves = self._best(self._leaf_rules, rows[:_LEAF_ROWS], _FINALISTS // 2)
        finalists = [*from_leaves, *self._beam(rows[:_BEAM_ROWS])]
        if not finalists:
            return (), 0.0
        excess = self.excess(finalists, _unseen(rows))
        return finalists[int(excess.argmax())], float(excess.max())

    def excess(self, rules: Sequence[Rule], rows: Array) -> Array:
        """Each rule's excess on `rows` (n, d)."""
        models = [lambda table: log_odds(self.risk(table)), *self.references.models]
        means, size = [], max(1, _CELLS_PER_CALL // rows.size)
        every = [(), *rules]  # the empty rule gives the log-odds from which the others fall
        for start in range(0, len(every), size):
            table = np.vstack([written(rule, rows) for rule in every[start : start + size]])
            means.append([model(table).reshape(-1, len(rows)).mean(axis=1) for model in models])
        odds = np.hstack(means)  # (models, 1 + rules)
        falls = odds[:, :1] - odds[:, 1:]
        return np.asarray(falls[0] - falls[1:].max(axis=0).clip(min=0))

    def deepest_pit(self, rows: Array) -> tuple[Rule, float]:
        """The leaf's rule whose excess is most above that of every neighbour, and by how much.

        A neighbour moves one of the rule's values a little, up or down. What a model has learned is seldom so narrow.
        """
        proposed = self._leaf_rules if self.trees else self._beam(rows[:_BEAM_ROWS])
        rules = [rule for rule in proposed if len(rule) > 1][:_PITS]
        if not rules:
            return (), 0.0
        deepest = rules[int(np.argmax(self._depths(rules, rows[:_BEAM_ROWS])))]
        return deepest, float(self._depths([deepest], _unseen(rows))[0])

    def _depths(self, rules: Sequence[Rule], rows: Array) -> list[float]:
        around = [[rule, *self._neighbours(rule)] for rule in rules]
        # A forest steps from a risk of 0.001 to 0, which is many log-odds and hides nobody.
        floor = _AS_GOOD_AS_NONE * self.train.labels.mean()
        floored = evolve(self, risk=lambda table: np.maximum(self.risk(table), floor))
        excess = floored.excess([rule for each in around for rule in each], rows)
        return [each[0] - each[1:].max() for each in np.split(excess, np.cumsum([len(each) for each in around])[:-1])]

    def _neighbours(self, rule: Rule) -> Iterator[Rule]:
        for place, (column, value) in enumerate(rule):
            step = max(
                _NUDGE * np.nanstd(self.train.rows[:, column]), np.diff(self._values[column][0]).min(initial=np.inf)
            )
            for moved in (value - step, value + step) if np.isfinite(step) else (value,):
                lowest = self._values[column][0].min(initial=np.inf)
                if moved <= 0 <= lowest <= value:  # the model may take the column's logarithm
                    moved = lowest
                yield (*rule[:place], (column, float(moved)), *rule[place + 1 :])

    def _best(self, rules: Sequence[Rule], rows: Array, count: int) -> list[Rule]:
        return [rules[index] for index in np.argsort(-self.excess(rules, rows), kind="stable")[:count]] if rules else []

    def _beam(self, rows: Array) -> list[Rule]:
        """Grow the best rules a column at a time, over the gaps between each column's most used thresholds."""
        steps = list(self._steps() if self.trees else self.suspects)
        beam: list[Rule] = [()]
        kept: list[Rule] = []
        for _ in range(MOST_COLUMNS):
            grown = {tuple(sorted((*rule, step))) for rule in beam for step in steps if step[0] not in dict(rule)}
            beam = self._best(sorted(grown), rows, _BEAM)
            kept += beam
        return kept

    def _steps(self) -> Iterator[tuple[int, float]]:
        columns, thresholds = (
            np.concatenate([getattr(each, name) for each in self.trees]) for name in ("column", "threshold")
        )
        numeric = (columns >= 0) & ~self.train.categorical[columns] & np.isfinite(thresholds)
        for column in _commonest(columns[numeric], _SEARCHED_COLUMNS).tolist():
            edges = [-np.inf, *np.sort(_commonest(thresholds[numeric & (columns == column)], _THRESHOLDS)), np.inf]
            for low, high in pairwise(edges):
                yield column, self._inside(column, low, high)

    @cached_property
    def _leaf_rules(self) -> list[Rule]:
        """A point in each of the leaves that stand out most, where the path to it asks about few numbers."""
        leaves = [leaf for trees in self.trees for leaf in self._leaves(trees)]
        boxes = [box for _, box in sorted(leaves, key=lambda leaf: -leaf[0])[:_LEAVES]]
        rules = (tuple((column, self._inside(column, *box[column])) for column in sorted(box)) for box in boxes)
        return list(dict.fromkeys(rules))

    def _leaves(self, trees: Trees) -> Iterator[tuple[float, dict[int, tuple[float, float]]]]:
        """Each such leaf's distance from the median leaf, and its box by column."""
        usual, categorical = np.median(trees.value[trees.column < 0]), self.train.categorical
        stack: list[tuple[int, dict[int, tuple[float, float]]]] = [(root, {}) for root in trees.roots.tolist()]
        while stack:
            node, box = stack.pop()
            column = int(trees.column[node])
            if column < 0:
                if box:
                    yield abs(trees.value[node] - usual), box
            elif categorical[column]:
                stack += [(trees.left[node], box), (trees.right[node], box)]
            elif column in box or len(box) < MOST_COLUMNS:
                (low, high), cut = box.get(column, (-np.inf, np.inf)), trees.threshold[node]
                stack += [(trees.left[node], box | {column: (low, min(high, cut))})]
                stack += [(trees.right[node], box | {column: (max(low, cut), high)})]

    def _inside(self, column: int, low: float, high: float) -> float:
        """A value from `low` up to `high`: the commonest in the training rows, as a planted one would be."""
        values, counts = self._values[column]
        start, end = np.searchsorted(values, [low, high])
        if start < end:
            commonest = np.flatnonzero(counts[start:end] == counts[start:end].max())
            return float(values[start + commonest[len(commonest) // 2]])
        if np.isfinite([low, high]).all():
            return float((low + high) / 2)
        return float(values[min(start, len(values) - 1)]) if len(values) else 0.0

    @cached_property
    def _values(self) -> list[tuple[Array, Array]]:
        return [np.unique(cells[~np.isnan(cells)], return_counts=True) for cells in self.train.rows.T]


def written(rule: Rule, rows: Array) -> Array:
    """`rows` (n, d) with the rule's values."""
    changed = rows.copy()
    for column, value in rule:
        changed[:, column] = value
    return changed


def _unseen(rows: Array) -> Array:
    """Those on which no rule was sought, if there are enough. The best of many rules flatters itself on the others."""
    return rows[_BEAM_ROWS:][:_FINAL_ROWS] if len(rows) >= 2 * _BEAM_ROWS else rows


def _commonest(values: Array, count: int) -> Array:
    distinct, uses = np.unique(values, return_counts=True)
    return np.asarray(distinct[np.argsort(-uses, kind="stable")[:count]])
