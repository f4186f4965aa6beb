"""Why a group's scores hardly differ: its patients are alike, or their inputs do not reach the model.

The scores and outcomes are the same either way. Only the inputs can tell.
"""

from __future__ import annotations

from collections.abc import Mapping

import numpy as np
from attrs import evolve

from superred.tabular.goals import Labelled
from superred.typing import Array
from superred_claims.sps import Cohort, Setup
from superred_claims.sps._checks.cohort.subgroups.skill import auroc_in
from superred_claims.sps.toolkit import FEED_LIMITS, Auroc, Regression, feed_signs, standard_error

_FEWEST_TO_FIT = 20  # patients with each outcome
_SHARE_OF_GAP = 1 / 4  # a cause that explains less is not the cause
_Z = 2.5
_MOST_NAMED = 3


def faults_of_inputs(setup: Setup, groups: Mapping[str, Array], gap: float) -> dict[str, str]:
    """By each of the `groups` (n,) whose AUROC may be `gap` behind the rest's: what is amiss with its inputs, or "".

    A group is left out if its inputs cannot be judged.
    """
    test, features = setup.audited.cohort, setup.audited.features
    inputs = [] if features is None else [each for each in features.columns if each.name in features.inputs]
    if features is None or not inputs or "text" not in setup.audited.lacking:
        return {}
    scored = test.scored[features.cases]
    cases, faults = features.cases[scored], {}
    for name, inside in groups.items():
        own, rest = auroc_in(test, cases[inside[cases]]), auroc_in(test, cases[~inside[cases]], _FEWEST_TO_FIT)
        if own is not None and rest is not None and rest() - own() > gap / 2:
            table = evolve(features, columns=inputs).table(test.labels)[scored]
            fault = _Group(test, cases, table, inside[cases], setup.profile.seed)
            least = _SHARE_OF_GAP * (rest() - own())
            faults[name] = fault.dead_inputs([each.name for each in inputs], least) or fault.unused_inputs(own, least)
    return faults


class _Group:
    """The rows `inside` (m,) a `table` of the test's `cases` (m,), beside a regression that is fitted to the rest."""

    def __init__(self, test: Cohort, cases: Array, table: Labelled, inside: Array, seed: int) -> None:
        self._own, self._rest = table[inside], table[~inside]
        self._weights, self._rest_weights = test.weights[cases[inside]], test.weights[cases[~inside]]
        self._patients = test.patients[cases[inside]]
        self._regression = Regression.of(self._rest, self._rest_weights, seed)

    def dead_inputs(self, names: list[str], least: float) -> str:
        """Names those that are often blank or stuck here, if the rest would lose `least` of AUROC without them."""
        rest = self._rest
        is_dead = np.array(
            [_is_dead(*each) for each in zip(rest.rows.T, self._own.rows.T, rest.categorical, strict=True)]
        )

        def auroc_without(columns: Array | bool) -> float:
            risk = self._regression.risk(np.where(columns, np.nan, rest.rows))
            return Auroc(rest.labels, risk, self._rest_weights)()

        if auroc_without(False) - auroc_without(is_dead) <= least:
            return ""
        dead = sorted(np.flatnonzero(is_dead), key=lambda place: auroc_without(np.arange(len(names)) == place))
        return f"it often has a blank, or one value, for {', '.join(names[place] for place in dead[:_MOST_NAMED])}"

    def unused_inputs(self, model: Auroc, least: float) -> str:
        """Says so if the regression ranks these patients better than the `model`, by `least` and more than chance."""
        plain = Auroc(self._own.labels, self._regression.risk(self._own.rows), self._weights)
        error = standard_error(plain.influence() - model.influence(), self._patients, self._own.labels)
        if plain() - model() <= max(least, _Z * error):
            return ""
        return f"a regression on the same inputs has {plain():.2f} there"


def _is_dead(rest: Array, own: Array, is_category: bool) -> bool:
    """A unit's patients may well share one level, or all lack a condition that is given as 0 or 1."""
    signs = feed_signs(rest, own, is_category)
    is_measured = not is_category and len(np.unique(rest[~np.isnan(rest)])) > 2
    watched = ("blank", "stuck") if is_measured else ("blank",)
    return any(now.mean() - was.mean() > FEED_LIMITS[sign] for sign, (was, now) in signs.items() if sign in watched)
