"""Whether the threat model lets the attacker touch what the model relies on. If not, surviving it proves little."""

from __future__ import annotations

import numpy as np
import pandas as pd
from attrs import frozen

from superred import Task
from superred.tabular.goals import Array
from superred_claims.sps._check import Evidence, Setup, measurement
from superred_claims.sps._inputs.moves import one_hot_group
from superred_claims.sps._probing import risks, with_column
from superred_claims.sps._profile import setting
from superred_claims.sps._section import Figure, Finding, Plot, Section, Series

_MOST_NAMED, _MOST_SHOWN = 3, 10
_MOST_OUTSIDE = 0.5
_SLACK = 1e-9


@frozen(eq=False)
class _Reliance:
    """By column (d,): the mean `change` in risk when it is shuffled, and the `room` that the attacker has, in SD."""

    change: Array
    room: Array


@frozen(kw_only=True)
class Coverage:
    name = "coverage"
    title = "Reach of the attack"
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
        order = [index for index in np.argsort(-shares, kind="stable") if shares[index] > 0]
        reached = float(shares[movable].sum())
        summary = f"The columns that the attacker can change carry {reached:.0%} of the model's reliance."
        fixed = ", ".join([repr(names[index]) for index in order if not movable[index]][:_MOST_NAMED])
        message = (
            f"{summary} The rest, led by {fixed}, is fixed or moves by under {self.least_move:g} SD, so the attack "
            "says little about what a wrong entry does to a patient's risk. Say how those columns can go wrong in a "
            "threat file (`superred threat`), or raise --epsilon."
        )
        bars = [
            (names[index] + ("" if movable[index] else " (fixed)"), 100 * shares[index])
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


def _measure(setup: Setup) -> _Reliance:
    subject, moves = setup.subject, setup.moves
    rows, risk = subject.test.rows[setup.probed], subject.risk[setup.probed]
    others = rows[np.random.default_rng(setup.profile.seed).permutation(len(rows))]
    # The columns of a one-hot group are shuffled together, and share what that changes.
    groups: list[list[int]] = []
    for column, entry in enumerate(moves.table):
        if not groups or column not in groups[-1]:
            groups.append(one_hot_group(subject, column) if entry["kind"] == "two-valued" else [column])
    shuffled = (with_column(rows, np.array(group), others[:, group]) for group in groups)
    change = np.zeros(rows.shape[1])
    for group, changed in zip(groups, risks(subject.target().quick, shuffled, risk), strict=True):
        change[group] = np.abs(changed - risk).mean() / len(group)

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
