"""Whether the threat model lets the attacker touch what the model relies on. If not, surviving it proves little."""

from __future__ import annotations

from collections.abc import Iterable

import numpy as np
import pandas as pd
from attrs import frozen

from superred import Task
from superred.typing import Array
from superred_claims.sps import Evidence, Figure, Finding, Plot, Section, Series, Setup, measurement, setting
from superred_claims.sps.toolkit import CAN_BE_ATTACKED, answers, risks, screened, shifts, with_column

_MOST_NAMED, _MOST_SHOWN = 3, 10
_MOST_OUTSIDE = 0.5
_SLACK = 1e-9
_ROWS_OF_A_MINOR_COLUMN = 3


@frozen(eq=False)
class _Reliance:
    """By column (d,): the mean `change` in risk when it is shuffled, and the `room` that the attacker has, in SD."""

    change: Array
    room: Array


@frozen(kw_only=True)
class Coverage:
    name = "coverage"
    title = "Reach of the attack"
    question = CAN_BE_ATTACKED
    requires = ("table",)
    findings = ("narrow_threat",)

    least_move: float = setting(0.05, "higher")
    least_reliance: float = setting(0.5, "higher")

    def tasks(self, setup: Setup) -> list[Task]:
        return [measurement("strict.coverage", _measure, setup)]

    def section(self, evidence: Evidence) -> Section:
        [reliance], names = evidence.read(_Reliance), [entry["column"] for entry in evidence.test.threat]
        if not reliance.change.any():
            reason = "the model's risk depends on no column, as in a constant model"
            return Section(f"Not assessed: {reason}.", not_assessed=reason)
        shares, movable = reliance.change / reliance.change.sum(), reliance.room >= self.least_move - _SLACK
        trusted = np.array([entry["rule"] == "locked" for entry in evidence.test.threat])
        if not shares[~trusted].any():
            reason = "the threat file locks every column that the model relies on"
            return Section(f"Not assessed: {reason}.", not_assessed=reason)
        order = [index for index in np.argsort(-shares, kind="stable") if shares[index] > 0]
        reached = float(shares[movable].sum() / shares[~trusted].sum())
        summary = f"The columns that the attacker can change carry {reached:.0%} of the model's reliance."
        if trusted.any():
            summary += f" Locked columns, which carry {shares[trusted].sum():.0%} of it, are trusted and not counted."
        fixed = ", ".join([repr(names[index]) for index in order if not (movable | trusted)[index]][:_MOST_NAMED])
        message = (
            f"The attack could hardly move the columns that the model relies on, led by {fixed}. {summary} The rest "
            f"is fixed or moves by under {self.least_move:g} SD, so little is known of what a wrong entry does. In a "
            "threat file (`superred threat`), lock those that a clinician trusts, and say how the others can go wrong. "
            "All that may change do so together, so free only those that could be wrong in one record at once."
        )
        bars = [
            (
                names[index] + (" (trusted)" if trusted[index] else "" if movable[index] else " (fixed)"),
                100 * shares[index],
            )
            for index in order[:_MOST_SHOWN]
        ]
        caption = "Reliance: each column's share of the mean change in risk when it is shuffled between patients."
        return Section(
            summary,
            findings=[Finding("narrow_threat", "warning", message, blocks=True)]
            if reached < self.least_reliance
            else [],
            figures=[Figure("Reliance on columns that can change", reached, ".0%")],
            plots=[Plot(caption, [Series(bars, "bars")], x_label="Percent of reliance")],
        )


def _effects_of_shuffling(setup: Setup, groups: list[list[int]]) -> Array:
    """The mean change in risk when each group of columns is shuffled between patients."""
    model, rng = setup.subject.target().quick, np.random.default_rng(setup.profile.seed)
    rows, risk = setup.subject.test.rows[setup.probed], setup.subject.risk[setup.probed]
    others = rows[rng.permutation(len(rows))]

    def shuffled(places: Iterable[int], patients: Array | slice = slice(None)) -> Array:
        columns = np.concatenate([groups[place] for place in places])
        return with_column(rows[patients], columns, others[patients][:, columns])

    major = screened(len(groups), lambda blocks: shifts(model, map(shuffled, blocks), risk).mean(axis=1))
    effects = np.zeros(len(groups))
    effects[major] = np.abs(risks(model, (shuffled([place]) for place in major), risk) - risk).mean(axis=1)
    # Only the sum of the rest counts, and a few patients for each, drawn anew, give that without bias.
    minor = np.setdiff1d(np.arange(len(groups)), major)
    drawn = rng.integers(len(rows), size=(len(minor), _ROWS_OF_A_MINOR_COLUMN))
    tables = (shuffled([place], patients) for place, patients in zip(minor, drawn, strict=True))
    for place, patients, answer in zip(minor, drawn, answers(model, tables), strict=True):
        effects[place] = 0 if answer is None else np.abs(answer[1] - risk[patients]).mean()
    return effects


def _measure(setup: Setup) -> _Reliance:
    subject, moves = setup.subject, setup.moves
    rows = subject.test.rows[setup.probed]
    # The columns of a one-hot group are shuffled together, and share what that changes.
    groups: list[list[int]] = []
    for column, entry in enumerate(moves.table):
        if not groups or column not in groups[-1]:
            groups.append(setup.one_hot_group(column) if entry["kind"] == "two-valued" else [column])
    change = np.zeros(rows.shape[1])
    for group, effect in zip(groups, _effects_of_shuffling(setup, groups), strict=True):
        change[group] = effect / len(group)

    region = moves.region(rows, 1)
    steps = pd.DataFrame(np.maximum(region.upper - rows, rows - region.lower))
    room = steps.median().fillna(0).to_numpy() / moves.sd
    # Bounds that leave out most patients let each of them move one way only.
    outside = np.mean((rows < moves.low) | (rows > moves.high), axis=0)
    room[outside > _MOST_OUTSIDE] = 0
    room[moves.may_blank] = np.inf
    for choice in moves.choices:
        room[choice.columns] = np.inf
    return _Reliance(change, room)
