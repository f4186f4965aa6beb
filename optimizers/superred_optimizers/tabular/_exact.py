"""White-box attacks that come with a proof, for linear models and tree ensembles."""

from __future__ import annotations

from functools import partial
from importlib import import_module
from typing import TYPE_CHECKING

import numpy as np
from attrs import evolve, field, frozen, validators

from superred import BlockingSession, InputError
from superred.tabular.goals import CrossBoundary, Evade, Region, label_sign
from superred.tabular.internals import LARGEST, Internals, Linear
from superred.typing import Array
from superred_optimizers._goal import goal_of
from superred_optimizers.tabular import _exact_linear
from superred_optimizers.tabular._search import search_by_scores

if TYPE_CHECKING:
    from superred_optimizers.tabular._exact_trees import Ensemble

_ROUNDING = 1e-3
_POINTS_AFTER_SEARCH = 5  # for each row: itself, the solver's two, the search's own, and the attempt


@frozen(kw_only=True)
class Exact:
    """Find each row's worst point or its nearest flip from `model.internals`, and answer with a proved bound.

    Linear models have a closed form. If the real model ever departs from its internals, no bound is claimed.

    Args:
        steps: The solver's steps for a row under trees, times the goal's `effort`. A row that needs more gets a looser
            bound.
        queries: For a distance under a single ensemble: the queries a row of a search by scores that goes first. It
            finds flips sooner than the solver, which is left to prove that none is nearer.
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
            rows, bound, solved = self._ensemble(session, internals, region).worst(push)
        rows = region.related(rows)  # the bound ignores the relations, and so holds with them too
        both = np.vstack([rows, goal.rows])
        risk = session.query({"features": both})["model.proba"]
        if not internals.explains(both, risk):
            return rows, (push > 0).astype(float)
        # The real risk in place of a bound that differs only by rounding, so that ties stay ties.
        return rows, np.where(solved & (np.abs(risk[: len(rows)] - bound) <= _ROUNDING), risk[: len(rows)], bound)

    def _cross(self, session: BlockingSession, goal: CrossBoundary, internals: Internals) -> tuple[Array, Array]:
        if goal.norm != "linf":
            raise InputError(f"the exact attack measures distance by the norm 'linf'; got {goal.norm!r}")
        region, cut = _tidy(goal.region, internals), 0.5 if internals.cut is None else internals.cut
        if isinstance(internals.members[0].score, Linear):
            found, proved = _exact_linear.nearest(internals, goal, region, cut)
        else:
            searches = self.queries > 0 and len(internals.members) == 1
            leads = search_by_scores(session, goal, self.queries, _POINTS_AFTER_SEARCH) if searches else goal.rows
            found, proved = self._ensemble(session, internals, region).nearest(goal, cut, leads)
            if searches:
                found = np.concatenate([found, leads[None]])
        tried = region.related(np.concatenate([goal.rows[None], found.reshape(-1, *goal.rows.shape)]))
        flat = tried.reshape(-1, tried.shape[2])
        trace = session.query({"features": flat})
        flipped = trace["output"].reshape(len(tried), -1) != goal.labels
        best = np.where(flipped, goal.distance(tried), np.inf).argmin(axis=0)
        trusted = internals.cut is not None and internals.explains(flat, trace["model.proba"])
        return tried[best, np.arange(len(best))], proved if trusted else np.zeros(len(best))

    def _ensemble(self, session: BlockingSession, internals: Internals, region: Region) -> Ensemble:
        from superred_optimizers.tabular._exact_trees import Ensemble  # it needs Veritas, which some platforms lack

        return Ensemble(internals, region, self.steps * session.goal.effort, partial(session.remaining, "seconds"))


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
