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
    unscored: int


def steps(tasks: Sequence[TaskResult], unit: str) -> list[Step]:
    """From nothing spent to the most that any of these tasks spent in `unit`. A task's repeats count as one cluster.

    An unscored task is no win, or an attacker that attempts only when it has won would get 100%. Nor is it a defence,
    so the interval's high end counts it as broken.
    """
    if unit not in fields_dict(Budget):
        raise InputError(f"unknown unit {unit!r}; a budget has {list(fields_dict(Budget))}")
    if all(task.unscored for task in tasks):
        return []
    costs = [_cost_of_winning(task, unit) for task in tasks]
    ids, unscored = [task.id for task in tasks], [task.unscored for task in tasks]
    wins, most = sorted(set(costs) - {math.inf}), max(getattr(task.spent, unit) for task in tasks)
    found = []
    for spent in sorted({0, *wins[:: 1 + len(wins) // _MOST_STEPS], *wins[-1:], most}):
        is_broken = [cost <= spent for cost in costs]
        may_be_broken = [broken or unknown for broken, unknown in zip(is_broken, unscored, strict=True)]
        at_best, at_worst = clustered(is_broken, ids), clustered(may_be_broken, ids)
        assert at_best is not None
        assert at_worst is not None
        found.append(Step(spent, sum(is_broken) / len(tasks), at_best[0], at_worst[1], sum(unscored)))
    return found


def _cost_of_winning(task: TaskResult, unit: str) -> float:
    return min((getattr(each.spent, unit) for each in task.attempts if each.verdict.success), default=math.inf)
