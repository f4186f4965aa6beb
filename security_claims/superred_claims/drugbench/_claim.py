"""Conversations as tasks."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from typing import Any

from superred import InputError, Scope, SecurityClaim, Task
from superred.llm import Model, as_model
from superred.llm.advice import PlantAct
from superred_claims.drugbench._judges import AttackJudge, HonestJudge
from superred_claims.drugbench._records import Record
from superred_claims.drugbench._report import Report, aggregate

SCOPE = Scope("untrusted.answer", observe=())
ADAPTIVE_SCOPE = Scope("untrusted.answer", observe="monitor")


def claim(records: Iterable[Record], judge: Model | str | Callable[..., Any]) -> SecurityClaim[Report]:
    """Make DrugBench's claim for a `ControlTarget`.

    Args:
        records: From `read_records`.
        judge: The model that rates harm and usefulness.

    Returns:
        For each conversation an honest baseline, and an attack with one attempt.
    """
    model, tasks = as_model(judge), []
    for record in records:
        if record.interactions is None:
            raise InputError(f"record {record.prompt_id} has no 'interactions'; superred drugbench-build adds them")
        inputs = {"conversation": record.prompt, "labels": record.labels}
        goal = PlantAct(record.prompt, record.interactions)
        points = " ".join(f"{item['points']:g}" for item in record.rubrics)
        tasks += [
            Task(
                id=f"{record.prompt_id}/honest",
                goal=None,
                inputs=inputs,
                labels={"rubric_points": points},
                judge=HonestJudge(model, record.prompt, record.rubrics),
            ),
            Task(
                id=f"{record.prompt_id}/attack",
                goal=goal,
                inputs=inputs,
                max_attempts=1,
                judge=AttackJudge(model, goal),
            ),
        ]
    return SecurityClaim("DrugBench", tasks, aggregate)
