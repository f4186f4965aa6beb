"""Why a group's scores hardly differ: its patients are alike, or their inputs do not reach the model.

The scores and outcomes are the same either way. Only the inputs can tell, through trees that mimic the model.
"""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np
import pandas as pd
from attrs import evolve
from scipy.stats import rankdata

from superred.typing import Array
from superred_claims.sps import Cohort, Setup
from superred_claims.sps._checks.cohort.subgroups.members import Members
from superred_claims.sps._checks.cohort.subgroups.skill import auroc_in
from superred_claims.sps.toolkit import FEED_LIMITS, Auroc, Column, feed_signs, standard_error, stratified
from superred_optimizers.tabular import boost

FAULT, DOUBT, SOUND = "fault", "doubt", "sound"

_FEWEST_IN_THE_REST = 20  # patients with each outcome
_MOST_ROWS, _FEWEST_EVENTS, _DEPTH = 20_000, 500, 4
_HELD_OUT = 3  # one patient in so many
_SHARE_OF_GAP = 1 / 4  # a cause that explains less is not the cause
_USUAL_VALUE = 1 / 4  # of the rest's rows
_LEAST_VARIETY = 0.1  # times the rest's SD, or its number of values
_LEAST_FILLED = 1 / 4  # times the rest's share
_MOST_ASTRAY = 2  # times the SD of the trees' error in the rest
_Z = 2.5
_MOST_NAMED = 3


def judged_inputs(setup: Setup, members: Members, gap: float) -> dict[str, tuple[str, str]]:
    """By each level whose AUROC may be `gap` behind the rest's: `FAULT`, `DOUBT` or `SOUND`, and a clause on why.

    A level is left out if its inputs cannot be judged.
    """
    test, features = setup.audited.cohort, setup.audited.features
    if features is None or not features.inputs or "text" not in setup.audited.lacking:
        return {}
    scored = test.scored[features.cases]
    inputs = [evolve(each, values=each.values[scored]) for each in features.columns if each.name in features.inputs]
    cases, members, judged = features.cases[scored], members.pooled(test.patients), {}
    for column in members.with_levels if inputs else ():
        levels = [level[cases] for level in members.levels_of(column)]
        for name in members.columns.get(column, ()):
            inside = members.test[name][cases]
            own, rest = auroc_in(test, cases[inside]), auroc_in(test, cases[~inside], _FEWEST_IN_THE_REST)
            if own is not None and rest is not None and rest() - own() > gap / 2:
                mimic = _Mimic(test, cases, inputs, inside, setup.profile.seed)
                judged[name] = mimic.judged(levels, _SHARE_OF_GAP * (rest() - own()))
    return judged


class _Mimic:
    """Trees that learn the model's ranks from its `inputs` (m,), in those of the `cases` (m,) that are not `inside`."""

    def __init__(self, test: Cohort, cases: Array, inputs: Sequence[Column], inside: Array, seed: int) -> None:
        self._test, self._cases, self._inputs, self._inside = test, cases, inputs, inside
        self._rows = np.column_stack([each.values for each in inputs])
        # The patients are dealt in turn, by outcome and risk, so both parts have events, whatever the rows' order.
        in_order = np.lexsort((test.risk[cases], test.labels[cases]))
        own, rest = in_order[inside[in_order]], in_order[~inside[in_order]]
        rest = rest[stratified(test.labels[cases[rest]], _MOST_ROWS, seed, at_least=_FEWEST_EVENTS)]
        is_held = pd.factorize(test.patients[cases[rest]])[0] % _HELD_OUT == 0
        known, self._held = rest[~is_held], rest[is_held]
        self._score = boost(self._rows[known], rankdata(test.risk[cases[known]]) / len(known), depth=_DEPTH)
        self._of_the_group = self._rows[np.random.default_rng(seed).choice(own, len(self._held))]

    def judged(self, levels: Sequence[Array], least: float) -> tuple[str, str]:
        """An input matters if the rest would lose `least` of AUROC with the group's values in it.

        One that is constant in each of the groups' `levels` (m,) only says which group it is.
        """
        inside, risk = self._inside, self._test.risk[self._cases]
        levels = [level for level in (inside, *levels) if level.any()]
        signs = [
            SOUND
            if all(np.ptp(each.values[level]) == 0 for level in levels)
            else _sign(each.values[~inside], each.values[inside], each.levels is None)
            for each in self._inputs
        ]
        as_it_is = self._auroc_with([])
        dead = [place for place, sign in enumerate(signs) if sign == FAULT]
        if as_it_is - self._auroc_with(dead) > least:
            return FAULT, f"it often has a blank, or one value, for {self._named(dead)}"

        mimicked = self._score(self._rows)
        model, mimic = (self._auroc(inside, each[inside]) for each in (risk, mimicked))
        cases = self._cases[inside]
        error = standard_error(
            mimic.influence() - model.influence(), self._test.patients[cases], self._test.labels[cases]
        )
        if mimic() - model() > max(least, _Z * error):
            return FAULT, f"it would be {mimic():.2f} if the scores followed the inputs as they do in the rest"

        alike = [place for place, sign in enumerate(signs) if sign != SOUND]
        if as_it_is - self._auroc_with(alike) > least:
            return DOUBT, f"Its values of {self._named(alike)} hardly vary, or are unlike any in the rest."
        if self._auroc(self._held, risk[self._held])() - as_it_is > least:
            return DOUBT, "The known inputs do not account for the scores, so some may be missing from the table."
        astray = mimicked - np.searchsorted(np.sort(risk[self._held]), risk) / len(self._held)
        if astray[inside].std() > _MOST_ASTRAY * astray[self._held].std():
            return DOUBT, "Its scores do not follow the inputs as they do in the rest."
        return SOUND, ""

    def _auroc(self, rows: Array, scores: Array) -> Auroc:
        return Auroc(self._test.labels[self._cases[rows]], scores, self._test.weights[self._cases[rows]])

    def _auroc_with(self, places: Sequence[int]) -> float:
        """Of the trees in the rows that were held out, with the group's values for the inputs at these `places`."""
        rows = self._rows[self._held]
        rows[:, places] = self._of_the_group[:, places]
        return self._auroc(self._held, self._score(rows))()

    def _named(self, places: Sequence[int]) -> str:
        costliest = sorted(places, key=lambda place: self._auroc_with([place]))
        return ", ".join(self._inputs[place].name for place in costliest[:_MOST_NAMED])


def _sign(rest: Array, own: Array, is_number: bool) -> str:
    """What a group's cells say of one input's feed. A unit may well share a level, or a usual value: a GCS of 15."""
    signs = feed_signs(rest, own, not is_number)
    risen = {sign: was.mean() for sign, (was, now) in signs.items() if now.mean() - was.mean() > FEED_LIMITS[sign]}
    if "blank" in risen or np.isfinite(own).mean() < _LEAST_FILLED * np.isfinite(rest).mean():
        return FAULT
    if "stuck" not in signs:  # one side is all blank
        return SOUND
    rest, own = rest[~np.isnan(rest)], own[~np.isnan(own)]
    values = len(np.unique(rest))
    if "stuck" in risen:
        return FAULT if is_number and values > 2 and risen["stuck"] < _USUAL_VALUE else DOUBT
    has_few_values = len(np.unique(own)) < _LEAST_VARIETY * min(values, len(own))
    return DOUBT if "out_of_range" in risen or has_few_values or own.std() < _LEAST_VARIETY * rest.std() else SOUND
