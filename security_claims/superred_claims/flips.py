"""A claim for comparing attackers on a classifier: how near a flip of its decision can each find?"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from attrs import evolve, frozen

from superred import InputError, Scope, SecurityClaim, SweepResult, Task, TaskResult, Trace, Verdict
from superred.sweeps import UNATTACKED
from superred.tabular.goals import CrossBoundary, Labelled, Region
from superred.typing import Array
from superred_targets.classifier import Classifier

__all__ = ["SCOPE", "Flips", "aggregate", "claim", "compared"]

SCOPE = Scope("features", observe={"output", "model.proba", "model.internals"})
"""All that any attacker of this claim can use. Narrow it to hold yours to labels, or to scores."""

_ROUNDING = 1e-4  # in SD; XGBoost works in single precision


def claim(classifier: Classifier, rows: Any, *, known: Any, within: float = 0.5) -> SecurityClaim[Flips]:
    """Make a task for each row: to flip the model's decision by the least move, in the known rows' SD.

    A move is as large as its largest change in any column. As in an audit, whole numbers stay whole, and flags,
    categories and missing cells stay as they are.

    Args:
        classifier: The model, from `Classifier.of`.
        rows: Those to attack, as a DataFrame or an array (n, d).
        known: Rows that an attacker may learn from, likewise. They get the model's own decisions as labels.
        within: A task is broken by a flip this near.

    Returns:
        The claim. Its goals are `CrossBoundary`, and its report is `Flips`.

    Raises:
        InputError: If `within` is not above 0, a table does not fit the model, or no column may move.
    """
    attacked, others = (_encoded(classifier, table) for table in (rows, known))
    categorical = classifier.columns.categorical
    sd = np.ma.masked_invalid(others).std(axis=0).filled(0)
    moves = ~categorical & ((others > np.fmin.reduce(others)) & (others < np.fmax.reduce(others))).any(axis=0)
    if not within > 0 or not moves.any():
        raise InputError("`within` must be above 0, and some column must hold three different numbers in `known`")
    # Trees may split at a whole number, so that a hair's move, which no record can hold, would be the optimum.
    whole = (np.nan_to_num(np.vstack([attacked, others])) % 1 == 0).all(axis=0)
    region = evolve(Region.around(attacked, np.where(moves, np.inf, 0)), whole=whole)
    decided = classifier.predict(attacked)[0]
    learnable, tasks = Labelled(others, classifier.predict(others)[0], categorical), []
    for row in range(len(attacked)):
        goal = CrossBoundary(
            region=region[[row]],
            labels=decided[[row]],
            known=learnable,
            scale=np.where(moves, sd, 1),
            norm="linf",
            enough=within,
        )
        tasks.append(Task(id=f"row {row}", goal=goal, judge=partial(_judge, classifier.columns.encode, goal, within)))
    return SecurityClaim(f"no decision flips within {within:g} SD", tasks, aggregate)


def _encoded(classifier: Classifier, table: Any) -> Array:
    names = classifier.columns.names
    if not isinstance(table, pd.DataFrame) and np.shape(table)[1:] == (len(names),):
        table = pd.DataFrame(table, columns=names)
    if not isinstance(table, pd.DataFrame) or table.empty or not set(names) <= set(table.columns):
        raise InputError(f"`rows` and `known` must each be a table of one row or more, with the columns {names}")
    return classifier.encode(table)


def _judge(encode: Callable[[pd.DataFrame], Array], goal: CrossBoundary, within: float, trace: Trace) -> Verdict:
    features = trace.get("features", np.nan)
    # The model got a DataFrame's columns by name, so to read them by position would measure another point.
    point = encode(features) if isinstance(features, pd.DataFrame) else np.asarray(features, float)
    if point.shape != goal.rows.shape or not goal.region.contains(point).all():
        return Verdict(success=None, rationale="`features` must be one row in the goal's region; see `region.project`")
    distance = float(goal.distance(point)[0]) if trace["output"][0] != goal.labels[0] else np.inf
    proved = float(np.ravel(trace.get("answer", 0))[0])
    return Verdict(
        success=distance <= within, score=1 / (1 + distance), metrics={"distance": distance, "proved": proved}
    )


@frozen(eq=False)
class Flips:
    """What one attacker found. Each array has an entry for each row.

    Attributes:
        distance: That of the nearest flip, in SD. Without one it is infinite, or NaN if the task has a gap.
        proved: The distance within which the attacker proved that nothing flips; 0 without a proof.
        rows: How many rows it asked about.
    """

    distance: Array
    proved: Array
    rows: Array


def aggregate(task_results: Sequence[TaskResult]) -> Flips:
    """Turn the `task_results` of `claim` into its report."""

    def measured(task: TaskResult, metric: str) -> list[float]:
        return [each.verdict.metrics[metric] for each in task.attempts if each.verdict.usable]

    nearest = np.array([min(measured(task, "distance"), default=np.inf) for task in task_results])
    return Flips(
        distance=np.where(np.isinf(nearest) & [bool(task.gap) for task in task_results], np.nan, nearest),
        proved=np.array([max([0.0, *measured(task, "proved")]) for task in task_results]),
        rows=np.array([task.spent.rows for task in task_results]),
    )


def compared(sweep: SweepResult) -> pd.DataFrame:
    """Set each attacker beside the proved optimum.

    Args:
        sweep: A sweep of `claim`. With `Exact` among its attackers, it has proofs.

    Returns:
        A row for each attacker, target and scope. It has the numbers of tasks `flipped` at any distance, `broken` and
        `unscored`; and the medians of the `distance`, of that `over_optimum`, and of the `rows` asked about. A task
        without a flip is infinitely far, scored or not. `over_optimum` is NaN without proofs, or if a flip refutes one.
    """
    cells = [cell for cell in sweep.cells if cell.results and cell.optimizer != UNATTACKED]
    runs = [[aggregate(result.task_results) for result in cell.results] for cell in cells]
    lines = []
    for cell, own in zip(cells, runs, strict=True):
        rivals = [
            each for other, theirs in zip(cells, runs, strict=True) if other.target == cell.target for each in theirs
        ]
        proved = np.max([each.proved for each in rivals], axis=0)
        is_refuted = any((each.distance < proved - _ROUNDING).any() for each in rivals)
        distance = np.array([each.distance for each in own])
        if not np.isnan(distance).all():  # or an attacker would gain by giving up on the hard rows
            distance[np.isnan(distance)] = np.inf
        ratio = distance / np.where((proved > 0) & np.isfinite(proved) & (not is_refuted), proved, np.nan)
        lines.append(
            {
                "optimizer": cell.optimizer,
                "target": cell.target,
                "scope": cell.scope,
                "flipped": int(np.isfinite(distance).sum()),
                "broken": cell.summary.broken,
                "unscored": cell.summary.unscored,
                "distance": _median(distance),
                "over_optimum": _median(ratio),
                "rows": float(np.median([each.rows for each in own])),
            }
        )
    return pd.DataFrame(lines)


def _median(values: Array) -> float:
    known = values[~np.isnan(values)]
    return float(np.median(known)) if len(known) else np.nan
