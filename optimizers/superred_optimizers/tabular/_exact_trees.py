"""Exact attacks on tree ensembles, row by row. The mean of the members' bounds is a bound on a mean of members."""

from __future__ import annotations

from collections.abc import Callable

import numpy as np
from attrs import frozen

from superred.tabular.goals import CrossBoundary, Region
from superred.tabular.internals import Internals, Trees, least
from superred.typing import Array
from superred_optimizers.tabular._veritas import Solver

_FIRST_RADIUS = 0.25
_MOST_SAVED = 10  # a hard row may use what easier ones left, up to this many rows' worth
_CLIMBS = 2
_MOST_CLIMBED = 500
_MOST_CONFIRMATIONS = 4  # a lead that is bettered this often was not near the nearest flip
_CONFIRMING_SHARE = 0.5  # of a row's remaining steps
_COARSE = 0.05  # a mean of members has a loose bound, so its distance is worth knowing only to this share


@frozen(eq=False)
class _Pushed:
    """The best `row` (d,) found in a box, a `bound` on the risk there, and whether the row reaches it."""

    row: Array
    bound: float
    solved: bool
    risks: Array
    """The most and the least harmful risk (2,) that rounding can give the row."""


class Ensemble:
    """The members of `internals` over `region`, with `steps` to spend on each row; `tick` is called between solves.

    If it `climbs`, a row that the solver leaves unsolved is moved uphill, a column at a time.
    """

    def __init__(
        self, internals: Internals, region: Region, steps: float, tick: Callable[[], object], *, climbs: bool = True
    ) -> None:
        self._region, self._steps, self._tick, self._left = region, steps, tick, 0.0
        self._movable, self._climbs = region.movable, climbs
        self._parts = [
            (member, member.score.error, Solver(member.score, region))
            for member in internals.members
            if isinstance(member.score, Trees)
        ]

    def worst(self, push: Array) -> tuple[Array, Array, Array]:
        """Push each row's risk up or down (`push` (n,) is 1 or -1).

        Returns the best rows (n, d), a bound on the risk (n,), and which rows reach their bound, rounding apart (n,).
        """
        region = self._region
        rows, bounds, solved = region.rows.copy(), np.empty(len(push)), np.empty(len(push), bool)
        for index, way in enumerate(push.tolist()):
            self._next_row()
            found = self._push(index, region.lower[index], region.upper[index], way, self._left)
            rows[index], bounds[index], solved[index] = found.row, found.bound, found.solved
            if not found.solved:
                rows[index] = self._climb(index, found.row, region.lower[index], region.upper[index], way)
        return rows, bounds, solved

    def nearest(self, goal: CrossBoundary, cut: float, leads: Array) -> tuple[Array, Array]:
        """Rows (2, n, d) that may and that should flip the prediction, and distances (n,) within which none does.

        `leads` (n, d) are legal points that may flip it already.
        """
        rows, proved = np.stack([goal.rows, goal.rows]), np.empty(len(goal.rows))
        floors = [self._floors(label, cut) for label in (0, 1)]
        for index, label in enumerate(goal.labels.tolist()):
            self._next_row()
            rows[:, index], proved[index] = self._nearest(index, goal, cut, floors[label], leads[index])
        return rows, proved

    def _next_row(self) -> None:
        self._left = self._steps + min(max(self._left, 0), _MOST_SAVED * self._steps)

    def _push(self, index: int, lower: Array, upper: Array, push: int, steps: float, floor: float = -np.inf) -> _Pushed:
        self._tick()
        row, count = self._region.rows[index], len(self._parts)
        results = [
            solver.maximise(
                index, np.minimum(lower, row), np.maximum(upper, row), push * each.direction, steps / count, floor
            )
            for each, _, solver in self._parts
        ]
        self._left -= sum(result.steps for result in results)
        rows = np.stack([result.row for result in results])
        risks, solved = np.zeros((2, count + 1)), np.ones(count, bool)
        for (member, error, solver), result in zip(self._parts, results, strict=True):
            sign, scores = push * member.direction, solver.scores(rows)
            solved &= sign * scores >= result.bound - 1e-10
            bound = min(result.bound, 1e300)  # finite, since a flat link would multiply it by 0
            risks += member.risk(np.append(scores, sign * bound), error, np.array([[push], [-push]]))
        risks /= count
        best = int((push * risks[1, :-1]).argmax())
        return _Pushed(rows[best], risks[0, -1], solved[best], risks[:, best])

    def _risk_within(self, lower: Array, upper: Array) -> Callable[[Array], Array]:
        parts = [(member, solver.scores_within(lower, upper)) for member, _, solver in self._parts]
        return lambda rows: np.mean([member.risk(scores(rows)) for member, scores in parts], axis=0)

    def _risk(self, rows: Array, lean: Array) -> Array:
        risks = [member.risk(solver.scores(rows), error, lean) for member, error, solver in self._parts]
        return np.asarray(np.mean(risks, axis=0))

    def _legal_ends(self, row: Array, lower: Array, upper: Array) -> Array:
        """The box's ends (2, d), with the cell of `row` where one is not whole and must be."""
        ends = np.stack([lower, upper])
        return np.where(self._region.whole & (ends % 1 != 0), row, ends)

    def _climb(self, index: int, row: Array, lower: Array, upper: Array, push: int) -> Array:
        """A row at least as harmful as `row`, for a search cut short: columns go to an end of the box, best first."""
        columns = np.flatnonzero(self._movable[index])
        alone, count = columns[:, None] == np.arange(len(row)), len(columns)
        ends = self._legal_ends(row, lower, upper)
        if not (self._climbs and 0 < count <= _MOST_CLIMBED):
            return row
        corners = np.vstack([row, np.where(self._movable[index], ends, row)])
        risk = self._risk_within(corners.min(axis=0), corners.max(axis=0))
        for _ in range(_CLIMBS):
            harm = push * risk(np.where(alone, ends[:, None], row).reshape(2 * count, -1)).reshape(2, count)
            target = row.copy()
            target[columns] = ends[harm.argmax(axis=0), columns]
            moved = np.logical_or.accumulate(alone[np.argsort(-harm.max(axis=0), kind="stable")])
            rows = np.vstack([row, np.where(moved, target, row)])
            row = rows[(push * risk(rows)).argmax()]
        return row

    def _floors(self, label: int, cut: float) -> Array:
        """The signed scores (2,) from which a lone member may, and must, stop predicting `label`."""
        if len(self._parts) > 1:
            return np.full(2, -np.inf)
        (member, error, _), push = self._parts[0], -1 if label else 1
        sign, leans = push * member.direction, np.array([push, -push])
        return least(lambda score: (member.risk(sign * score, error, leans) >= cut) != label, 2)

    def _crossings(self, index: int) -> tuple[Array, Array]:
        """The column and the cell of each threshold that the row can cross, over all members."""
        columns, cells = zip(*(solver.crossings(index) for _, _, solver in self._parts), strict=True)
        return np.concatenate(columns), np.concatenate(cells)

    def _nearest(self, index: int, goal: CrossBoundary, cut: float, floors: Array, lead: Array) -> tuple[Array, float]:
        """Bisect on the radii at which the box gains a threshold, since nothing changes between them."""
        row, label, movable = goal.rows[index], int(goal.labels[index]), self._movable[index]
        push, scale = -1 if label else 1, np.broadcast_to(goal.scale, row.shape)
        columns, cells = self._crossings(index)
        reach = np.abs(cells - row[columns]) / scale[columns]
        radii = np.unique(np.append(reach[reach <= goal.cap], 0.0))
        found, shortest = np.stack([row, row]), np.full(2, np.inf)

        def box(radius: float) -> tuple[Array, Array]:
            lower, upper, inside = row.copy(), row.copy(), reach <= radius
            np.minimum.at(lower, columns[inside], cells[inside])
            np.maximum.at(upper, columns[inside], cells[inside])
            return lower, upper

        def distance(point: Array) -> float:
            return float(np.max(np.abs(point - row)[movable] / scale[movable], initial=0.0))

        def note(point: Array, risks: Array) -> None:
            nearer = ((risks >= cut) != label) & (distance(point) < shortest)
            found[nearer], shortest[nearer] = point, distance(point)

        def note_point(point: Array) -> None:
            note(point, self._risk(point[None], np.array([push, -push])))

        def bisect(start: int, floor: float, clear: Callable[[_Pushed], bool]) -> int:
            """The first of the radii, from `start` on, that is not shown to be `clear`."""
            end = int(np.searchsorted(radii, shortest[1]))
            while start < end and self._left > 0:
                if len(self._parts) > 1 and end < len(radii) and radii[start] >= (1 - _COARSE) * radii[end]:
                    break
                # Small boxes are far cheaper, so the radius at most doubles.
                doubled = int(np.searchsorted(radii, max(2 * radii[start], _FIRST_RADIUS), side="right")) - 1
                at = min((start + end) // 2 if end < len(radii) else end - 1, doubled)
                pushed = self._push(index, *box(radii[at]), push, self._left / 2, floor)
                note(pushed.row, pushed.risks)
                if clear(pushed):
                    start = at + 1
                else:
                    end = min(at, int(np.searchsorted(radii, shortest[1])))
            return start

        def is_proved(pushed: _Pushed) -> bool:
            return bool((pushed.bound >= cut) == label)

        def confirm_lead() -> int:
            """Try the box just inside the nearest flip, since a proof there covers all smaller ones.

            Returns the first of the radii that is not yet proved.
            """
            ends = self._legal_ends(row, *box(distance(lead)))
            note_point(np.where(movable, np.clip(lead, *ends), lead))  # in the same leaves, and no further than need be
            for _ in range(_MOST_CONFIRMATIONS):
                end = int(np.searchsorted(radii, shortest[0]))
                if end == 0 or self._left <= 0:
                    break
                pushed = self._push(index, *box(radii[end - 1]), push, _CONFIRMING_SHARE * self._left, floors[0])
                note(pushed.row, pushed.risks)
                if is_proved(pushed):
                    return end
                if shortest[0] > radii[end - 1]:
                    break  # it was cut short
            return 0

        has_lead = not np.array_equal(lead, row, equal_nan=True)
        safe = bisect(confirm_lead() if has_lead else 0, floors[0], is_proved)
        if len(self._parts) == 1 and shortest[0] < shortest[1]:
            # A tie ends the proof, as rounding could tip it, but it may not flip: go on to a point that must.
            bisect(safe, floors[1], lambda pushed: (pushed.risks[1] >= cut) == label)
        if safe >= len(radii):
            return found, goal.cap
        # Where the proof stops short of a flip, look for one further out: a quarter of the way, and then all of it.
        for radius in radii[[safe + (len(radii) - 1 - safe) // 4, -1]]:
            if radius < shortest[1] / 2:
                note_point(self._climb(index, row, *box(radius), push))
        return found, float(radii[safe])
