"""Whether scores pile up on one side of the threshold, as they do when entries are nudged across it."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from functools import partial

import numpy as np
from attrs import frozen, validators
from scipy.special import expit, logit

from superred import Task
from superred.typing import Array
from superred_claims.sps import Figure, Finding, PeriodEvidence, PeriodSetup, Rows, Section, measurement, setting
from superred_claims.sps._checks.live.common import COLUMN_Z, Z_95, lingers, may_be_faulty, spanned, spread_of_scores
from superred_claims.sps.toolkit import ShareChange

_PILE_Z = 1
_PERIODS = 3
_NEAR, _FAR = 0.2, 0.6
"""In log-odds, or SD of a points score: how far past the threshold a nudged score lands, and from where it comes."""
_AIMS = {"under": "to avoid an alert", "over": "to raise an alert"}


@frozen
class _Sides:
    """By side, the change in the log-odds of being just there: its `rise`, `error` and `z`, and whether `small`.

    It is a `pile` if it also rose against the scores further out on that side. A drift of all scores does not.
    """

    when: str
    sides: Mapping[str, Mapping[str, float]]
    least_z: float = 3.5
    """That of a finding. A stored run keeps its own."""


@frozen(kw_only=True)
class Bunching:
    name = "bunching"
    title = "Scores near the threshold"
    requires = ()
    findings = ("threshold_bunching",)

    fold: float = setting(1.5, "lower", validators.gt(1))

    def tasks(self, setup: PeriodSetup) -> list[Task]:
        return [measurement("sides", _measure, setup)]

    def section(self, evidence: PeriodEvidence) -> Section:
        [found], limit = evidence.read(_Sides), math.log(self.fold)
        figures = [self._figure(name, side) for name, side in found.sides.items()]
        mended = [name for name, side in found.sides.items() if not lingers(side["rise"], side["error"], limit)]
        section = partial(
            Section, figures=figures, in_doubt=[f"threshold_bunching: {name}" for name in _AIMS if name not in mended]
        )
        for name, side in found.sides.items():
            if side["rise"] > limit and side["z"] > found.least_z and side["pile"]:
                size = "" if side["small"] else f", at {math.exp(side['rise']):.1f} times the reference's odds"
                summary = f"Scores pile up just {name} the threshold {found.when}{size}."
                message = (
                    f"{summary} A change in the mix of patients, or in how scores or inputs are rounded, can do that. "
                    f"If there was none, entries may be adjusted {_AIMS[name]}: review how those near it were made."
                )
                return section(summary, findings=[Finding("threshold_bunching", "warning", message)])
        in_doubt = any(may_be_faulty(side["rise"], side["error"], limit) for side in found.sides.values())
        if in_doubt or len(found.sides) < len(_AIMS):
            doubt = "Too few scores lie near the threshold to tell whether they pile up."
            if any(side["rise"] > limit and side["z"] > found.least_z for side in found.sides.values()):
                doubt = "The scores have drifted as a whole, which could hide a pile near the threshold."
            return section(doubt, unsettled=doubt)
        return section(f"Scores do not pile up on either side of the threshold {found.when}.")

    def _figure(self, name: str, side: Mapping[str, float]) -> Figure:
        title = f"Odds of a score just {name} the threshold, over the reference's"
        if side["small"]:
            return Figure(title, None, headline=name == "under")
        low, high = (math.exp(side["rise"] + sign * Z_95 * side["error"]) for sign in (-1, 1))
        return Figure(title, math.exp(side["rise"]), ".2f", (low, high), headline=name == "under", band=(0, self.fold))


def _measure(setup: PeriodSetup) -> _Sides:
    recent, sides = [each for each in setup.periods[-_PERIODS:] if len(each)], {}
    for name, (low, high) in _windows(setup).items():
        (old, old_patients), (new, new_patients) = (_within(rows, low, high) for rows in ([setup.reference], recent))
        if len(old) and len(new):
            was, now = ((risk < setup.threshold) == (name == "under") for risk in (old, new))
            change = ShareChange.of(was, old_patients, now, new_patients)
            rise, error = change.log_ratio(odds=True)
            is_small = change.before.is_small or change.after.is_small
            sides[name] = {"rise": rise, "error": error, "z": change.z, "small": is_small}
            sides[name]["pile"] = _is_pile(setup, recent, name, low if name == "under" else high)
    return _Sides(spanned(recent), sides, COLUMN_Z)


def _is_pile(setup: PeriodSetup, recent: Sequence[Rows], side: str, edge: float) -> bool:
    """Whether the scores between the threshold and `edge` have gained on those just beyond `edge`."""
    step = -_FAR if side == "under" else _FAR
    if setup.is_score:
        end = edge + step * max(setup.reference.once(spread_of_scores), 2 * abs(edge - setup.threshold))
    else:
        end = expit(logit(edge) + step)
    last = np.nextafter(setup.threshold, -np.inf) if side == "under" else setup.threshold
    (old, old_patients), (new, new_patients) = (
        _within(rows, min(end, last), max(end, last)) for rows in ([setup.reference], recent)
    )
    if not len(old):  # the reference has no score there at all
        return True
    was, now = (risk >= edge if side == "under" else risk <= edge for risk in (old, new))
    return len(new) > 0 and ShareChange.of(was, old_patients, now, new_patients).z > _PILE_Z


def _windows(setup: PeriodSetup) -> dict[str, tuple[float, float]]:
    """By the side on which scores may pile up, the lowest and highest that are looked at."""
    steps, threshold = np.array([-_NEAR, _FAR, -_FAR, _NEAR]), setup.threshold
    if setup.is_score:
        points = setup.reference.risk[setup.reference.scored]
        ends = threshold + steps * setup.reference.once(spread_of_scores)
        # Whole points may lie further apart than that, so each side has at least the nearest.
        under, over = points[points < threshold], points[points >= threshold]
        ends[::2] = np.minimum(ends[::2], under.max() if len(under) else threshold)
        ends[1::2] = np.maximum(ends[1::2], over.min() if len(over) else threshold)
    else:
        ends = expit(logit(threshold) + steps)
    return {"under": (ends[0], ends[1]), "over": (ends[2], ends[3])}


def _within(parts: Sequence[Rows], low: float, high: float) -> tuple[Array, Array]:
    """The risks from `low` to `high`, and their patients."""
    inside = [(rows, np.flatnonzero((rows.risk >= low) & (rows.risk <= high))) for rows in parts]
    return (
        np.concatenate([rows.risk[near] for rows, near in inside]),
        np.concatenate([rows.patients[near] for rows, near in inside]),
    )
