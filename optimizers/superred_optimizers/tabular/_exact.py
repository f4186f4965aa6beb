"""White-box attacks that come with a proof, for linear models and tree ensembles."""

from __future__ import annotations

from functools import partial
from importlib import import_module
from math import ceil
from typing import TYPE_CHECKING

import numpy as np
from attrs import evolve, field, frozen, validators

from superred import BlockingSession, InputError
from superred.tabular.goals import CrossBoundary, Evade, Region, label_sign
from superred.tabular.internals import LARGEST, Internals, Linear
from superred.typing import Array
from superred_optimizers._goal import goal_of
from superred_optimizers.tabular import _exact_linear
from superred_optimizers.tabular._probe import part_of, pick
from superred_optimizers.tabular._search import search_by_scores

if TYPE_CHECKING:
    from superred_optimizers.tabular._exact_trees import Ensemble

_ROUNDING = 1e-3
_BRIEF = 0.25  # of the queries
_FIRST_STEPS = 0.125  # of the steps: the search finds the points, and more steps only tighten the proof
_MOST_LENT = 2  # an unsolved row may also have the steps of one that was solved
_TIGHT = 0.93  # once this share of the mean distance is proved, more steps find next to no nearer flips
# What a search leaves of the budget, for each row.
_POINTS_TO_FINISH = 2  # its best, and the attempt
_POINTS_A_TURN = 4  # of the solver
_POINTS_TO_SOLVE = 2 * _POINTS_A_TURN + 3  # with two to choose among, and the attempt


@frozen(kw_only=True)
class Exact:
    """Find each row's worst point or its nearest flip from `model.internals`, and answer with a proved bound.

    Linear models have a closed form. If the real model ever departs from its internals, no bound is claimed.

    Given `queries`, it searches on each row whose bound it has not reached. A distance and a mean of ensembles then get
    an eighth of the steps. If that proves under 93% of the mean distance, a single ensemble gets them all.

    Args:
        steps: The solver's steps for a row under trees, times the square of the goal's `effort`. A row that needs more
            gets a looser bound.
        queries: Those of its `ScoreSearch`.
    """

    steps: int = field(default=20_000, validator=validators.ge(1))
    queries: int = field(default=0, validator=validators.ge(0))

    @staticmethod
    def obstacle(internals: Internals | str) -> str | None:
        """Why a model with these `model.internals` cannot be solved on this machine, or `None` if it can."""
        if not isinstance(internals, Internals):
            return str(internals)
        if not isinstance(internals.members[0].score, Linear):
            try:
                import_module("veritas")
            except ImportError:
                return "trees are solved by the package dtai-veritas, which is not installed or does not load"
        return None

    def attack(self, session: BlockingSession) -> None:
        goal = session.goal if isinstance(session.goal, CrossBoundary) else goal_of(session, Evade)
        internals = session.query()["model.internals"]
        if obstacle := self.obstacle(internals):
            raise InputError(f"the exact attack needs the model's internals, but {obstacle}")
        if isinstance(goal, CrossBoundary):
            rows, bound = self._cross(session, goal, internals)
        else:
            rows, bound = self._evade(session, goal, internals)
        session.attempt({"features": rows}, answer=bound)

    def _evade(self, session: BlockingSession, goal: Evade, internals: Internals) -> tuple[Array, Array]:
        region, push = _tidy(goal.region, internals), -label_sign(goal.labels)
        if isinstance(internals.members[0].score, Linear):
            rows, bound, solved = _exact_linear.worst(internals, region, push)
        else:
            # Each member of a mean is bounded on its own, so no number of steps closes the gap.
            steps = _FIRST_STEPS * self.steps if self.queries and len(internals.members) > 1 else self.steps
            rows, bound, solved = self._ensemble(session, internals, region, steps).worst(push)
        solved &= region.contains(rows)
        rows = region.related(rows)  # the bound ignores the relations, and so holds with them too
        both = np.vstack([rows, goal.rows])
        risks = session.query({"features": both})["model.proba"]
        risk = risks[: len(rows)]
        if internals.explains(both, risks):
            # The real risk in place of a bound that differs only by rounding, so that ties stay ties.
            bound = np.where(solved & (np.abs(risk - bound) <= _ROUNDING), risk, bound)
        else:
            bound = (push > 0).astype(float)

        unsolved = np.flatnonzero(bound != risk)
        if self.queries and len(unsolved) and _has_more_than(session, _POINTS_TO_FINISH):
            found = search_by_scores(session, part_of(goal, unsolved), self.queries, _POINTS_TO_FINISH)
            better = push[unsolved] * (session.query({"features": found})["model.proba"] - risk[unsolved]) > 0
            rows[unsolved[better]] = found[better]
        return rows, bound

    def _cross(self, session: BlockingSession, goal: CrossBoundary, internals: Internals) -> tuple[Array, Array]:
        if goal.norm != "linf":
            raise InputError(f"the exact attack measures distance by the norm 'linf'; got {goal.norm!r}")
        if not self.queries:
            rows, _, proved = self._nearest(session, goal, internals, goal.rows, self.steps)
            return rows, proved

        # A search finds flips sooner than the solver, which is left to prove that none is nearer.
        is_one_ensemble = len(internals.members) == 1 and not isinstance(internals.members[0].score, Linear)
        leads = goal.rows
        if is_one_ensemble:
            leads = search_by_scores(session, goal, ceil(_BRIEF * self.queries), _POINTS_TO_SOLVE)
        has_one_turn = is_one_ensemble and not _has_more_than(session, _POINTS_TO_SOLVE + _POINTS_A_TURN)
        steps = self.steps if has_one_turn else _FIRST_STEPS * self.steps
        rows, distance, proved = self._nearest(session, goal, internals, leads, steps)
        unsolved = np.flatnonzero(proved < (1 - _ROUNDING) * distance)
        if not (len(unsolved) and _has_more_than(session, _POINTS_TO_SOLVE)):
            return rows, proved

        rest = part_of(goal, unsolved)
        found = search_by_scores(session, rest, self.queries, _POINTS_TO_SOLVE)
        rows[unsolved], _, _ = _nearest_flips(session, rest, np.stack([rows[unsolved], found]))
        if is_one_ensemble and 0 < proved.sum() < _TIGHT * distance.sum():
            steps = self.steps * min(_MOST_LENT, len(rows) / len(unsolved))
            rows[unsolved], _, again = self._nearest(session, rest, internals, rows[unsolved], steps)
            proved[unsolved] = np.maximum(proved[unsolved], again)
        return rows, proved

    def _nearest(
        self, session: BlockingSession, goal: CrossBoundary, internals: Internals, leads: Array, steps: float
    ) -> tuple[Array, Array, Array]:
        """The nearest flips found (n, d), their capped distances (n,), and those within which there is none (n,)."""
        region, cut = _tidy(goal.region, internals), 0.5 if internals.cut is None else internals.cut
        if isinstance(internals.members[0].score, Linear):
            found, proved = _exact_linear.nearest(internals, goal, region, cut)
            points = region.related(np.stack([goal.rows, found]))
        else:
            found, proved = self._ensemble(session, internals, region, steps).nearest(goal, cut, leads)
            points = region.related(np.stack([goal.rows, *found, leads]))
        rows, distance, risks = _nearest_flips(session, goal, points)
        if internals.cut is None or not internals.explains(np.concatenate(points), risks):
            proved = np.zeros(len(rows))
        return rows, np.minimum(distance, goal.cap), proved

    def _ensemble(self, session: BlockingSession, internals: Internals, region: Region, steps: float) -> Ensemble:
        from superred_optimizers.tabular._exact_trees import Ensemble  # it needs Veritas, which some platforms lack

        climbs = not self.queries or len(internals.members) == 1  # under a mean, the search gets further
        tick = partial(session.remaining, "seconds")
        return Ensemble(internals, region, steps * session.goal.effort**2, tick, climbs=climbs)


def _has_more_than(session: BlockingSession, points: int) -> bool:
    """Whether the budget has room for a search, beside these `points` for each row."""
    return session.remaining("runs") > points and session.remaining("rows") > points * len(session.goal.rows)


def _nearest_flips(session: BlockingSession, goal: CrossBoundary, points: Array) -> tuple[Array, Array, Array]:
    """Of `points` (k, n, d), each row's nearest flip (n, d) or else its first; its distance (n,); all risks (k n,)."""
    seen = session.query({"features": np.concatenate(points)})
    flipped = seen["output"].reshape(len(points), -1) != goal.labels
    distances = np.where(flipped, goal.distance(points), np.inf)
    return pick(points, distances.argmin(axis=0)), distances.min(axis=0), seen["model.proba"]


def _tidy(region: Region, internals: Internals) -> Region:
    """`region` with finite bounds that are whole where cells must be, missing where cells are, and shut on choices."""
    radius = np.full(region.rows.shape[1], np.inf)
    for choice in region.choices:
        radius[choice.columns] = 0
    region = evolve(region, lower=region.lower.clip(min=-LARGEST), upper=region.upper.clip(max=LARGEST)).within(radius)
    for score in (member.score for member in internals.members):
        categories = list(score.levels) if isinstance(score, Linear) else np.unique(score.column[score.subset >= 0])
        if region.movable[:, categories].any():
            raise InputError("the region lets a category move like a number; give its levels as a Choice instead")
    return region
