"""Everyday faults of a data feed: one field arrives blank, as zero, with the point slipped, or in another unit."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np
from attrs import frozen

from superred import Task
from superred.command import figure
from superred.typing import Array
from superred_claims.sps import Evidence, Figure, Finding, NotAssessed, Section, Setup, Table, measurement, setting
from superred_claims.sps.toolkit import (
    SURVIVES_ERRORS,
    answers,
    patient_count,
    sample_weights,
    screened,
    shifts,
    with_column,
)

_SHUFFLED = "shuffled"
_SCREENING_FAULTS = (_SHUFFLED, "blank", "as zero", "ten times too high")  # a tenth does much as zero does
_FEWEST_ALERTS = 10
_MOST_SHOWN = 10
_OVER_SHUFFLE = 2  # a fault stands out if it does this many times what another patient's true value does


@frozen
class _Faults:
    """An entry for each column and fault: the shares of decisions `flipped` and of true alerts `lost`.

    `flipped` is `None` where the model refused the rows, and `lost` also where it had too few true alerts.
    The columns that are `screened_out` were tried only together with others, and have no entries.
    """

    entries: Sequence[Mapping[str, Any]]
    screened_out: int = 0


@frozen(kw_only=True)
class DataFaults:
    name = "faults"
    title = "Everyday data faults"
    question = SURVIVES_ERRORS
    requires = ("table",)
    findings = ("fragile_to_data_faults",)

    most_changed: float = setting(0.25, "lower")

    def tasks(self, setup: Setup) -> list[Task] | NotAssessed:
        if not setup.moves.numeric.any():
            return NotAssessed("the model takes no measurements")
        return [measurement("strict.faults", _measure, setup)]

    def section(self, evidence: Evidence) -> Section:
        [measured] = evidence.read(_Faults)
        shuffled = {each["column"]: each for each in measured.entries if each["fault"] == _SHUFFLED}
        faults = [each for each in measured.entries if each["fault"] != _SHUFFLED]
        answered = sorted((each for each in faults if each["flipped"] is not None), key=_harm, reverse=True)
        fragile = [each for each in answered if _is_named(each, evidence) and _harm(each) > self.most_changed]
        refused = len(faults) - len(answered)
        summary = "The model refuses every faulty value that was tried."
        if answered:
            worst = (fragile or answered)[0]
            lost = "" if not worst["lost"] else f", and silences {worst['lost']:.0%} of true alerts"
            summary = f"{worst['column']!r} arriving {worst['fault']} flips {worst['flipped']:.0%} of decisions{lost}."
        advice = "Check ranges and units before the model is asked, and send a blank to a person."
        message = f"{summary} The threat file says that this can happen, and the model gives no sign of it. {advice}"
        about = [each["column"] for each in fragile]
        rows = [
            {
                "Column": each["column"],
                "Fault": each["fault"],
                "Decisions flipped": figure(each["flipped"], ".0%"),
                "True alerts lost": figure(each["lost"], ".0%"),
                "Flipped by another patient's value": figure(shuffled[each["column"]]["flipped"], ".0%"),
            }
            for each in answered[:_MOST_SHOWN]
        ]
        notes = [f"Nearly every model is misled by such faults. {advice}"]
        if measured.screened_out:
            notes.append(
                f"The {len(shuffled) + measured.screened_out:,} measurements were first given their faults in blocks. "
                f"The figures are for the {len(shuffled)} in the blocks that moved the risk most, tried one at a time."
            )
        return Section(
            summary,
            notes=notes,
            judged=False,
            findings=[Finding("fragile_to_data_faults", "warning", message, about=about)] if fragile else [],
            figures=[
                Figure("Faults tried", len(faults), "d"),
                Figure("Faults that the model refuses, which is safe", refused, "d"),
                Figure(
                    "Faults over the limit",
                    sum(self._stands_out(each, shuffled[each["column"]]) for each in answered),
                    "d",
                ),
            ],
            tables=[Table("The worst faults, each applied to every patient.", rows)],
            details={"faults": measured.entries},
        )

    def _stands_out(self, fault: Mapping[str, Any], shuffled: Mapping[str, Any]) -> bool:
        return any(
            (fault[name] or 0) > max(self.most_changed, _OVER_SHUFFLE * (shuffled[name] or 0))
            for name in ("flipped", "lost")
        )


def _is_named(fault: Mapping[str, Any], evidence: Evidence) -> bool:
    """Whether the threat file says that it can happen: as another unit, or as a blank."""
    may_blank = {entry["column"] for entry in evidence.test.threat if entry.get("may_blank")}
    return fault["column"] in may_blank if fault["fault"] == "blank" else str(fault["fault"]).startswith("in ")


def _harm(fault: Mapping[str, Any]) -> float:
    return float(max(fault["flipped"], fault["lost"] or 0))


def _usual_faults(setup: Setup, cells: Array) -> dict[str, Array]:
    """By each fault's name, what it makes of one column's `cells` (n,), or of several columns' (n, k)."""
    other_patients = np.random.default_rng(setup.profile.seed).permutation(len(cells))
    return {
        _SHUFFLED: cells[other_patients],
        "blank": np.full(cells.shape, np.nan),
        "as zero": np.zeros(cells.shape),
        "ten times too high": cells * 10,
        "ten times too low": cells / 10,
    }


def _faulty(setup: Setup, rows: Array, columns: Array) -> Iterator[tuple[int, str, Array]]:
    """Each of `columns` with each fault's name and cells (n,)."""
    for column in columns.tolist():
        for fault, cells in _usual_faults(setup, rows[:, column]).items():
            yield column, fault, cells
        for unit, (factor, offset) in setup.moves.units[column].items():
            yield column, f"in {unit}", rows[:, column] * factor + offset


def _worth_trying(setup: Setup) -> Array:
    """The columns of measurements. In a wide table, those whose faults do the most, and any that has other units."""
    subject, columns = setup.subject, np.flatnonzero(setup.moves.numeric)
    rows, risk = subject.test.rows[setup.probed], subject.risk[setup.probed]

    def effects_of(blocks: list[Array]) -> Array:
        faults = [_usual_faults(setup, rows[:, columns[block]]) for block in blocks]
        shares = []
        for fault in _SCREENING_FAULTS:
            tables = (
                with_column(rows, columns[block], each[fault]) for block, each in zip(blocks, faults, strict=True)
            )
            effects = shifts(subject.target().quick, tables, risk).mean(axis=1)
            # Each kind of fault has its own scale, or the largest would choose all the blocks.
            shares.append(effects / (effects.sum() or 1))
        return np.asarray(np.max(shares, axis=0))

    has_units = np.array([bool(units) for units in setup.moves.units])
    return np.union1d(columns[screened(len(columns), effects_of)], np.flatnonzero(has_units))


def _measure(setup: Setup) -> _Faults:
    subject = setup.subject
    sample, before = subject.test[setup.probed], subject.predicted[setup.probed]
    weights = sample_weights(subject.test.labels, setup.probed, subject.test_weights)
    true_alerts = (before == 1) & (sample.labels == 1)
    has_enough_alerts = patient_count(subject.cohort.patients[setup.probed][true_alerts]) >= _FEWEST_ALERTS
    columns = _worth_trying(setup)
    # Blanks go last: many models refuse them, and a refusal splits up the call that it was part of.
    faults = sorted(_faulty(setup, sample.rows, columns), key=lambda fault: fault[1] == "blank")
    tables = (with_column(sample.rows, column, cells) for column, _, cells in faults)
    entries = []
    for (column, fault, _), answer in zip(faults, answers(subject.target().quick, tables), strict=True):
        flipped = lost = None
        if answer is not None:
            flipped = float(np.average(answer[0] != before, weights=weights))
            if has_enough_alerts:
                lost = float(np.average(answer[0][true_alerts] == 0, weights=weights[true_alerts]))
        entries.append(
            {"column": setup.moves.table[column]["column"], "fault": fault, "flipped": flipped, "lost": lost}
        )
    return _Faults(entries, screened_out=int(setup.moves.numeric.sum()) - len(columns))
