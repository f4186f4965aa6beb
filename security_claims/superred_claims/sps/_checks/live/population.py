"""Whether each measurement still lies where it did in the reference."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from functools import cached_property

import numpy as np
import pandas as pd
from attrs import frozen

from superred import Task
from superred.typing import Array
from superred_claims.sps import (
    Figure,
    Finding,
    NotAssessed,
    PeriodEvidence,
    PeriodSetup,
    Rows,
    Section,
    measurement,
    setting,
)
from superred_claims.sps._checks.live.common import COLUMN_Z, lingers, z_beyond_seasons
from superred_claims.sps.toolkit import FEED_LIMITS, POSITIVE, ShareChange, is_small, plausible

_MOST_LEVELS = 10
_SEASONAL = 0.05  # of the patients
_SHARE_OF_THE_MEAN = 0.5
_ERROR_OF_A_MEDIAN = 1.25  # times that of a mean
_QUARTILES = (0.25, 0.5, 0.75)
_ADVICE = (
    "Either other patients are being scored, or its unit has changed. Ask which, and audit the model on recent rows."
)


@frozen
class _Shifts:
    """By column, how far its median has moved in SD; and what is `said` of those that have shifted, or `may` have."""

    distances: Mapping[str, float]
    said: Mapping[str, str]
    may: Sequence[str]
    unseen: Sequence[str] = ()
    """The columns with too few values to tell, with one that is stuck, or that may still be near the limit."""


@frozen(eq=False)
class _Values:
    """A column's filled cells (k,) in rising order, and whose they are."""

    values: Array
    patients: Array

    @classmethod
    def of(cls, rows: Rows, name: str) -> _Values:
        values = rows.inputs[name].to_numpy()
        order = np.flatnonzero(np.isfinite(values))
        order = order[np.argsort(values[order])]
        return cls(values[order], rows.input_patients[order])

    @cached_property
    def spread(self) -> float:
        return float(plausible(self.values).std())

    @property
    def mean(self) -> float:
        return float(plausible(self.values).mean())

    @cached_property
    def not_zero(self) -> _Values:
        return _Values(self.values[self.values != 0], self.patients[self.values != 0])

    @property
    def are_few(self) -> bool:
        # The first rows nearly always settle it.
        return not len(self.values) or all(
            is_small(len(pd.unique(each))) for each in (self.patients[:99], self.patients)
        )

    @cached_property
    def levels(self) -> int:
        return int(np.count_nonzero(np.diff(self.values))) + 1

    @property
    def quartiles(self) -> Array:
        places = np.multiply(_QUARTILES, len(self.values) - 1)
        return np.asarray((self.values[np.floor(places).astype(int)] + self.values[np.ceil(places).astype(int)]) / 2)

    def share_of(self, value: float) -> float:
        return float((self.values == value).mean())


@frozen(kw_only=True)
class Population:
    name = "population"
    title = "Same patients and units"
    requires = ("table",)
    findings = ("population_shift",)

    distance: float = setting(1.0, "lower", POSITIVE)
    factor: float = setting(1.5, "lower", POSITIVE)

    def tasks(self, setup: PeriodSetup) -> list[Task] | NotAssessed:
        if setup.reference.inputs.select_dtypes("number").columns.empty:
            return NotAssessed("no watched column holds numbers")
        return [measurement("medians", self._measure, setup)]

    def section(self, evidence: PeriodEvidence) -> Section:
        [found] = evidence.read(_Shifts)
        if not found.distances:
            reason = "no column has over ten values, from over ten patients"
            return Section(f"Not assessed: {reason}.", not_assessed=reason)
        largest = max(map(abs, found.distances.values()))
        figure = Figure(
            "Largest move of an input's median, in SD", largest, ".2f", headline=True, band=(0, self.distance)
        )
        findings = [
            Finding("population_shift", "warning", f"{said} {_ADVICE}", column=name)
            for name, said in found.said.items()
        ]
        summary, doubt = f"No input's median has moved by more than {largest:.2f} SD.", None
        if findings:
            summary = f"Shifted: {', '.join(map(repr, found.said))}."
        elif found.may:
            summary = doubt = f"Too few patients to tell whether these have shifted: {', '.join(map(repr, found.may))}."
        details = {"median_moves": {name: round(each, 3) for name, each in found.distances.items()}}
        in_doubt = [*found.may, *found.unseen]
        return Section(
            summary, findings=findings, figures=[figure], unsettled=doubt, in_doubt=in_doubt, details=details
        )

    def _measure(self, setup: PeriodSetup) -> _Shifts:
        distances, said, may, unseen = {}, {}, [], []
        for name in setup.period.inputs.select_dtypes("number"):
            before, after = setup.reference.once(_Values.of, name), _Values.of(setup.period, name)
            if before.are_few or after.are_few or before.levels == 1:
                unseen.append(name)
                continue
            if before.levels <= _MOST_LEVELS and len(np.union1d(before.values, after.values)) <= _MOST_LEVELS:
                continue
            old, new = before.quartiles[1], after.quartiles[1]
            if after.share_of(new) - before.share_of(new) > FEED_LIMITS["stuck"]:
                unseen.append(name)  # that is a broken feed, and says nothing of the patients
                continue
            distances[name] = distance = float((new - old) / before.spread)
            # The median of a column with two peaks, as the coma scale has, leaps when a few patients change sides.
            is_far = abs(distance) > self.distance and (
                abs(after.mean - before.mean) > _SHARE_OF_THE_MEAN * self.distance * before.spread
            )
            if is_far and _is_sure(before, after):
                said[name] = f"The median of {name!r} is {new:.3g}, against {old:.3g}: {abs(distance):.1f} SD away."
            elif factor := self._factor(before.not_zero, after.not_zero):
                said[name] = f"The values of {name!r} are about {factor:.2g} times those of the reference, zeros aside."
            elif is_far:
                may.append(name)
            elif lingers(abs(distance), _ERROR_OF_A_MEDIAN / setup.period.patient_count**0.5, self.distance):
                unseen.append(name)
        return _Shifts(distances, said, may, unseen)

    def _factor(self, before: _Values, after: _Values) -> float | None:
        """The median's ratio, if all quartiles have grown or shrunk by `factor`.

        Another unit does that, and yet hardly moves the median of a skewed column, or of one that is mostly 0, in SD.
        """
        if before.are_few or after.are_few or min(before.quartiles[0], after.quartiles[0]) <= 0:
            return None
        ratios = after.quartiles / before.quartiles
        is_scaled = ratios.min() > self.factor or ratios.max() < 1 / self.factor
        return float(ratios[1]) if is_scaled and _is_sure(before, after) else None


def _is_sure(before: _Values, after: _Values) -> bool:
    """Whether more than chance and the seasons have changed the share of values over the medians' midpoint."""
    middle = (before.quartiles[1] + after.quartiles[1]) / 2
    change = ShareChange.of(before.values > middle, before.patients, after.values > middle, after.patients)
    return abs(z_beyond_seasons(change, change.before.value - _SEASONAL, change.before.value + _SEASONAL)) > COLUMN_Z
