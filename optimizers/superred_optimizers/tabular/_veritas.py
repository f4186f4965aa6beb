"""The highest sum of trees in a box, by Veritas (Devos, Meert and Davis, arXiv 2010.13880).

Veritas searches best first, as A* does. A state is a box in which some of the trees have one leaf left. Its heuristic
adds each other tree's highest leaf in that box, so the best open state bounds the output at any time, and the first
state with one leaf in every tree is the optimum. For one row the steps are:

1. Prune the trees to the row's box, in which its categories are open.
2. Negate them, if the lowest score is wanted.
3. For each category, add a tree that rules out the features which none of its options has.
4. Search, until the optimum, a point above the floor if there is one, or the limit on steps.
5. Take the point of the solution's box that is nearest to the row.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np
import veritas
from attrs import frozen

from superred.tabular.goals import Region
from superred.tabular.internals import Trees
from superred.typing import Array
from superred_optimizers.tabular._veritas_trees import CATEGORY_THRESHOLD, VeritasTrees

# A step is one state scored against this many leaves, so that a limit on steps means about the same time for any model.
_LEAVES_A_STEP = 250
_STATE_OVERHEAD = 100  # a state costs as much again as this many leaves
_PRUNING_COST = 30  # and steps 1 to 3 as much as this many states
_MOST_BYTES = 128 * 2**20
_FOCAL_STATES = 100
_ANY_SCORE = -1e9  # an ε so loose that no state's score keeps it out of the focal list
_LARGEST_CONSTRAINT = 4096  # options times features; a larger category goes without step 3, which only loosens a bound


@frozen(eq=False)
class Result:
    """No point scores above `bound`. `row` (d,) is the search's solution if it found one, else the start."""

    bound: float
    row: Array
    steps: float


@frozen(eq=False)
class _Category:
    """A category of one row. Its `columns` (m,) may take any of `options` (k, m), of which the first is the row's own.

    The options differ in the 0/1 `features` (f,), where they have the `values` (k, f).
    """

    columns: Array
    options: Array
    features: Array
    values: Array


class Solver:
    """`trees`, ready for the rows of `region`."""

    def __init__(self, trees: Trees, region: Region) -> None:
        self._trees, self._region = VeritasTrees(trees, region), region

    def scores(self, rows: Array) -> Array:
        """The scores (n,) of `rows` (n, d), which have blanks only in columns where the region's rows do."""
        return np.asarray(self._trees.ensemble.eval(self._trees.features(rows))[:, 0])

    def scores_within(self, lower: Array, upper: Array) -> Callable[[Array], Array]:
        """A quicker `scores` for many rows from `lower` to `upper` (d,), which have the same blanks and categories."""
        ensemble = self._trees.pruned(self._trees.features(lower), self._trees.features(upper))
        return lambda rows: np.asarray(ensemble.eval(self._trees.features(rows))[:, 0])

    def crossings(self, index: int) -> tuple[Array, Array]:
        """Where row `index` can first stand beyond each threshold in its region: columns (k,) and cells (k,)."""
        region, columns, thresholds = self._region, self._trees.split_columns, self._trees.split_thresholds
        own = region.rows[index, columns]
        cells = np.where(thresholds > own, thresholds, _just_below(thresholds, self._trees.whole[columns]))
        legal = np.where(cells > own, cells <= region.upper[index, columns], cells >= region.lower[index, columns])
        return columns[legal], cells[legal]

    def maximise(self, index: int, lower: Array, upper: Array, sign: int, steps: float, floor: float) -> Result:
        """Maximise `sign` times the score of row `index`, from `lower` to `upper` (d,) and over its categories.

        With a finite `floor`, the search asks only whether a point reaches it, and ends at the first that does.
        """
        row = self._region.rows[index]
        categories = self._categories(row)
        low, high = self._trees.features(lower), self._trees.features(upper)
        for category in categories:
            low[category.features], high[category.features] = 0.0, 1.0
        ensemble = self._trees.pruned(low, high)
        if sign < 0:
            ensemble = ensemble.neutralize_negative_leaf_values().negate_leaf_values()
        for category in categories:
            if category.values.size <= _LARGEST_CONSTRAINT:
                _constrain(ensemble.add_tree(), category, penalty=self._trees.score_range)
        bound, box, spent = _search(ensemble, steps, floor)
        return Result(bound, row if box is None else self._nearest_point(index, box, categories), spent)

    def _categories(self, row: Array) -> list[_Category]:
        categories = []
        for choice in self._region.choices:
            if np.isnan(row[choice.columns]).any():
                continue
            variants = np.tile(row, (1 + len(choice.options), 1))
            variants[1:, choice.columns] = choice.options
            values = self._trees.category_features(variants)
            differing = np.flatnonzero((values != values[0]).any(axis=0))
            features = 2 * self._trees.width + differing
            categories.append(_Category(choice.columns, variants[:, choice.columns], features, values[:, differing]))
        return categories

    def _nearest_point(self, index: int, box: Any, categories: list[_Category]) -> Array:
        """Step 5. `box` maps some features to intervals, which leave out their upper end. The point is (d,)."""
        region, trees, row = self._region, self._trees, self._region.rows[index]
        low, high = np.full(trees.feature_count, -np.inf), np.full(trees.feature_count, np.inf)
        for feature, interval in box.items():
            low[feature], high[feature] = interval.lo, interval.hi
        point: Array = np.clip(row, low[: trees.width], _just_below(high[: trees.width], trees.whole))

        needs_rounding = region.whole & ~trees.whole & (point != row)
        if needs_rounding.any():
            rounded = np.where(point > row, np.ceil(point), np.floor(point))
            legal = (rounded >= region.lower[index]) & (rounded <= region.upper[index])
            point = np.where(needs_rounding, np.where(legal, rounded, row), point)
        for category in categories:
            in_box = (category.values >= low[category.features]) & (category.values < high[category.features])
            point[category.columns] = category.options[in_box.sum(axis=1).argmax()]
        return point


def _just_below(thresholds: Array, whole: Array) -> Array:
    """The highest cells that are below `thresholds`: the next double down or, where `whole`, the next whole number."""
    return np.asarray(np.minimum(thresholds - whole, np.nextafter(thresholds, -np.inf)))


def _constrain(tree: Any, category: _Category, penalty: float) -> None:
    """Step 3: grow the empty `tree` to be 0 where the features are those of an option, and `-penalty` elsewhere."""
    stack = [(tree.root(), 0, category.values)]
    while stack:
        node, depth, matching = stack.pop()
        if len(matching) and depth < len(category.features):
            tree.split(node, int(category.features[depth]), CATEGORY_THRESHOLD)
            stack.append((tree.left(node), depth + 1, matching[matching[:, depth] == 0]))
            stack.append((tree.right(node), depth + 1, matching[matching[:, depth] == 1]))
        else:
            tree.set_leaf_value(node, 0, 0.0 if len(matching) else -penalty)


def _search(ensemble: Any, steps: float, floor: float) -> tuple[float, Any, float]:
    """Step 4: a bound on the output of `ensemble`, the box of its solution if it found one, and the steps taken."""
    config = veritas.Config(veritas.HeuristicType.MAX_OUTPUT)
    config.max_memory = _MOST_BYTES
    config.ignore_state_when_worse_than = floor
    if floor == -np.inf:
        # The paper's ε = 1, strictly best first: the bound falls fastest, and the first solution is the optimum.
        config.focal_eps = 1.0
    else:
        # To rule out the floor, every state above it must be expanded, in whatever order. So the deepest of the best
        # states goes first, which costs a proof nothing and comes to a solution far sooner.
        config.focal_eps, config.max_focal_size = _ANY_SCORE, _FOCAL_STATES
    config.stop_when_num_solutions_exceeds = 1
    search = config.get_search(ensemble)

    # Veritas counts expansions, and each scores as many new states as a tree has leaves in the box. So it runs in
    # growing batches, each of at most half of the expansions that the remaining steps are likely to pay for.
    steps_a_state = (ensemble.num_leafs() + _STATE_OVERHEAD) / _LEAVES_A_STEP
    stopped_by = veritas.StopReason.NONE
    while True:
        expansions = search.stats.num_steps
        states = expansions + search.stats.num_states_ignored + search.num_open()
        branching = states / expansions if expansions else ensemble.num_leafs() / len(ensemble)
        affordable = int((steps / steps_a_state - states) / max(branching, 1))
        if affordable < 1 or stopped_by != veritas.StopReason.NONE:
            break
        stopped_by = search.steps(min(1 + affordable // 2, 2 + 2 * expansions))

    solution = search.get_solution(0) if search.num_solutions() else None
    bounds = [np.nextafter(floor, -np.inf)]  # for the states that were ignored
    if search.num_open():
        bounds.append(search.current_bounds().top_of_open)
    if solution is not None:
        bounds.append(solution.output)
    if stopped_by == veritas.StopReason.OUT_OF_MEMORY or search.stats.num_update_scores_fails:
        bounds.append(np.inf)  # states were lost, and any of them may hold the optimum
    return float(max(bounds)), None if solution is None else solution.box(), steps_a_state * (states + _PRUNING_COST)
