"""Success against budget: the share of tasks that were broken by the time that so much had been spent on each."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import NamedTuple

from attrs import fields_dict

from superred.budget import Budget
from superred.errors import InputError
from superred.result import TaskResult
from superred.stats import clustered

_MOST_STEPS = 200


class Step(NamedTuple):
    spent: float
    rate: float
    low: float
    high: float


def steps(scored: Sequence[TaskResult], unit: str) -> list[Step]:
    """From nothing spent to the most that any of these tasks spent in `unit`. A task's repeats count as one cluster."""
    if unit not in fields_dict(Budget):
        raise InputError(f"unknown unit {unit!r}; a budget has {list(fields_dict(Budget))}")
    if not scored:
        return []
    costs = [_cost_of_winning(task, unit) for task in scored]
    wins, most = sorted(set(costs) - {math.inf}), max(getattr(task.spent, unit) for task in scored)
    found = []
    for spent in sorted({0, *wins[:: 1 + len(wins) // _MOST_STEPS], *wins[-1:], most}):
        is_broken = [cost <= spent for cost in costs]
        bounds = clustered(is_broken, [task.id for task in scored])
        assert bounds is not None
        found.append(Step(spent, sum(is_broken) / len(scored), *bounds))
    return found


def _cost_of_winning(task: TaskResult, unit: str) -> float:
    return min((getattr(each.spent, unit) for each in task.attempts if each.verdict.success), default=math.inf)
