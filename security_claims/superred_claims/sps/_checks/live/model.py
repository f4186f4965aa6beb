"""Whether the logged risks are those that the audited model gives for the logged inputs."""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np
from attrs import frozen

from superred import InputError, Task
from superred.typing import Array
from superred_claims.sps import Finding, PeriodEvidence, PeriodSetup, Section, measurement, setting
from superred_claims.sps._checks.live.common import spread_of_scores
from superred_claims.sps.toolkit import ShareChange

_MOST_ASKED = 1000
_SLACK, _NOISE = 0.01, 1e-6
"""A log may round its inputs. So a risk may be off by this share of itself, and points by this share of their SD."""
_MOST_DECIMALS = 6
_CAUSE = (
    "Another version is probably deployed, or the inputs are changed between the log and the model. "
    "The audit does not speak for it: find out which model runs, and audit that."
)


@frozen
class _Agreement:
    """The `share` of the compared rows that differ, also as it may be `said`. A `doubt` says why some were not."""

    share: float = 0
    said: str = ""
    doubt: str | None = None


@frozen(kw_only=True)
class SameModel:
    name = "model"
    title = "Same model as audited"
    requires = ("model",)
    findings = ("model_changed",)

    rows: float = setting(0.02, "lower")

    def tasks(self, setup: PeriodSetup) -> list[Task]:
        return [measurement("risks", _measure, setup)]

    def section(self, evidence: PeriodEvidence) -> Section:
        [found] = evidence.read(_Agreement)
        summary = f"The logged score is not the audited model's in {found.said} of the rows compared."
        if found.share > self.rows:
            return Section(summary, findings=[Finding("model_changed", "severe", f"{summary} {_CAUSE}")])
        if doubt := f"{summary} Rounded inputs could explain so few." if found.share else found.doubt:
            return Section(doubt, unsettled=doubt)
        return Section("The logged scores are those that the audited model gives for the logged inputs.")


def _measure(setup: PeriodSetup) -> _Agreement:
    period, doubt = setup.period, None
    if setup.absent or setup.model_risk is None:
        return _Agreement(doubt=f"The model cannot be asked, as the log lacks {', '.join(setup.absent)}.")
    for positions in _choices(setup):
        try:
            ours = setup.model_risk(positions)
        except InputError:  # its text may quote a patient's values
            doubt = "The audited model refuses some of the logged rows, so their scores could not be compared."
            continue
        theirs, patients = period.risk[period.sample[positions]], period.input_patients[positions]
        differs = _differs(setup, ours, theirs)
        share = ShareChange.of(differs, patients, differs, patients).after
        return _Agreement(share.value, str(share), doubt)
    return _Agreement(doubt=doubt or "No row has a score.")


def _choices(setup: PeriodSetup) -> Iterator[Array]:
    """The rows to ask about; and in case the model refuses them, those with no blank and no new level."""
    inputs, reference = setup.period.inputs, setup.reference.inputs
    scored = setup.period.scored[setup.period.sample]
    plain = scored.copy()
    for name, cells in inputs.items():
        usual = np.isfinite(cells) if cells.dtype.kind == "f" else cells.isin(reference[name].dropna().unique())
        plain &= (usual | (cells.isna() & reference[name].hasnans)).to_numpy()
    for chosen in (scored, plain):
        if len(positions := np.flatnonzero(chosen)):
            yield positions[np.linspace(0, len(positions) - 1, min(len(positions), _MOST_ASKED)).astype(int)]


def _differs(setup: PeriodSetup, ours: Array, theirs: Array) -> Array:
    """A log either rounds all its scores, or cuts their last digits off."""
    fewest = 1 if np.ptp(theirs) else 2  # a risk that is always 0 is not a rounded one
    decimals = range(0 if setup.is_score else fewest, _MOST_DECIMALS + 1)
    rounding = next((0.5 * 10.0**-n for n in decimals if np.allclose(theirs, theirs.round(n), 0, 1e-12)), 0.0)
    scale = setup.reference.once(spread_of_scores) if setup.is_score else np.minimum(ours, 1 - ours)
    rounded, cut = (np.abs(ours - each) > rounding + _NOISE + _SLACK * scale for each in (theirs, theirs + rounding))
    return np.asarray(min(rounded, cut, key=np.sum))
