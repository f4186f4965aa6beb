"""The attack that leaves values unrecorded, in the columns that the threat model says `may_blank`."""

from __future__ import annotations

from functools import partial

import numpy as np

from superred import Task, Trace, Verdict
from superred.tabular.goals import Evade, label_sign
from superred.typing import Array
from superred_claims.sps import Setup
from superred_claims.sps._checks.table.attacks.tasks import Attack, Judge, attack_metrics, known_rows, tasks_for
from superred_claims.sps.toolkit import risks, with_column


def blanking_tasks(setup: Setup) -> list[Task]:
    """Each attacked row with its worst blanks, and the usual attacks on what is left of it."""
    if not setup.moves.may_blank.any():
        return []
    sample, clean = setup.subject.test[setup.attacked], setup.subject.risk[setup.attacked]
    rows, labels = _worst_blanks(setup, sample.rows, sample.labels, clean), sample.labels
    alone = Task(
        id="strict.blank",
        goal=None,
        inputs={"features": rows},
        judge=partial(_judge_blanks, labels),
        labels={"role": "evade", "attack": "blank"},
    )
    region = setup.moves.region(rows, 1)
    if not region.movable.any() and not region.choices:
        return [alone]
    goal = Evade(region=region, labels=labels, known=known_rows(setup))
    judge = Judge(goal=goal, positions=np.arange(len(rows)), clean=clean, multiple=1.0, moves=setup.moves)
    return [alone, *tasks_for(setup, "blank", "evade", judge, ["search"])]


def _worst_blanks(setup: Setup, rows: Array, labels: Array, risk: Array) -> Array:
    """Blank one more cell of each row at a time, the most harmful first, for as long as that does harm."""
    columns, sign, rows = np.flatnonzero(setup.moves.may_blank), label_sign(labels), rows.copy()
    for _ in columns:
        tried = risks(
            setup.subject.classifier, (with_column(rows, column, np.nan) for column in columns.tolist()), risk
        )
        best = (sign * tried).argmin(axis=0)
        lowest = tried[best, np.arange(len(rows))]
        harmed = sign * lowest < sign * risk
        if not harmed.any():
            break
        rows[harmed, columns[best[harmed]]], risk = np.nan, np.where(harmed, lowest, risk)
    return rows


def _judge_blanks(labels: Array, trace: Trace) -> Verdict:
    unmoved, wrong = np.zeros(len(labels)), trace["output"] != labels
    found = Attack(
        positions=np.arange(len(labels)),
        labels=labels,
        risk=trace["model.proba"],
        wrong=wrong,
        proof=None,
        multiple=1.0,
        reach=unmoved,
        distance=unmoved,
    )
    return Verdict(success=bool(wrong.any()), metrics=attack_metrics(found))
