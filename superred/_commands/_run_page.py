"""Stored runs as one HTML page."""

from __future__ import annotations

from collections.abc import Sequence
from functools import partial
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator, PercentFormatter

from superred._findings_page import shown
from superred.command import printable
from superred.pages import COLOURS, chart, page
from superred.plugins import read_sweep
from superred.result import Result, TaskResult, _outcomes, _verdict_of, counted
from superred.store import StoredRun
from superred.sweeps import Cell, SweepResult, checked, findings, gather

_MOST_ATTEMPTS = 30
_STYLES = ("-", "--")
_MOST_LINES = len(_STYLES) * len(COLOURS)


def run_page(runs: Sequence[tuple[StoredRun, Result[Any]]], *, most_tasks: int, arrays: bool) -> str:
    groups: dict[str, list[tuple[StoredRun, Result[Any]]]] = {}
    for run, result in runs:
        # Only the repeats of one sweep are pooled: two runs of other names may differ in ways that `about` lacks.
        groups.setdefault(run.about.get("sweep", run.name), []).append((run, result))
    # Each run gets an even share of the traces, its broken and unscored tasks first.
    share = -(-most_tasks // len(runs))
    sections = []
    for name, stored in groups.items():
        members = list(
            zip([run for run, _ in stored], checked([(run.about, each) for run, each in stored]), strict=True)
        )
        sweep = read_sweep(gather((run.about, result) for run, result in members))
        verdict = _verdict_of(members[0][1]) if len(members) == 1 else None
        cells = sweep.cells
        units = ["runs", *(["tokens"] if any(cell.spent.tokens for cell in cells) else [])]
        sections.append(
            {
                "name": name,
                "verdict": verdict,
                "found": None if verdict else findings(sweep, most_wins=share, arrays=arrays),
                "rows": [
                    {"Failed" if title == "Broken" else title: text for title, text in cell.row().items()}
                    for cell in cells
                ],
                "charts": [chart(partial(_against_budget, cells, unit), size=(8, 3.4)) for unit in units],
                "runs": [(run, _words(sweep, run, result), _chosen(result, share)) for run, result in members],
            }
        )

    text = partial(shown, arrays=arrays)
    return page("superred", "runs.html", sections=sections, remarks=(), shown=text, attempts=_attempts)


def _words(sweep: SweepResult, run: StoredRun, result: Result[Any]) -> dict[str, str]:
    """By task id, its outcome in the words of the `sweep`."""
    names = tuple(run.about[name] for name in ("optimizer", "target", "scope"))
    [cell] = [c for c in (*sweep.cells, *sweep.usefulness.values()) if (c.optimizer, c.target, c.scope) == names]
    kept = {task.id for task in cell.task_results}
    words = _outcomes(result) | {task.id: sweep.word_for(cell, task) for task in result.task_results if task.broken}
    return {name: word if name in kept else "not counted" for name, word in words.items()}


def _chosen(result: Result[Any], count: int) -> list[TaskResult]:
    return sorted(result.task_results, key=lambda each: (not each.broken, each.held))[:count]


def _attempts(result: TaskResult) -> list[tuple[int, Any]]:
    best = result.best
    return [(n, each) for n, each in enumerate(result.attempts, 1) if n <= _MOST_ATTEMPTS or each is best]


def _against_budget(cells: Sequence[Cell], unit: str, axes: Axes) -> None:
    """A line for each of the worst cells, as many as can be told apart."""
    total = sum(cell.summary.scored > 0 for cell in cells)
    cells = sorted((cell for cell in cells if cell.summary.scored), key=lambda cell: -(cell.summary.rate or 0))
    cells = cells[:_MOST_LINES]
    tasks = [
        [each for result in cell.results for each in counted(result.task_results) if not each.unscored]
        for cell in cells
    ]
    end = max((getattr(each.spent, unit) for scored in tasks for each in scored), default=1)
    lines, labels = [], []
    for number, (cell, scored) in enumerate(zip(cells, tasks, strict=True)):
        wins = [
            min(getattr(a.spent, unit) for a in each.attempts if a.verdict.success) for each in scored if each.broken
        ]
        costs, counts = np.unique(wins, return_counts=True)
        style: dict[str, Any] = {"linestyle": _STYLES[number // len(COLOURS)], "color": COLOURS[number % len(COLOURS)]}
        rates = [0, *np.cumsum(counts) / len(scored), len(wins) / len(scored)]
        lines += axes.step([0, *costs, max([end, *costs]) * 1.03], rates, where="post", **style)
        labels.append(printable(f"{cell.optimizer} / {cell.target} / {cell.scope}")[:60])
    axes.set(xlabel=f"{unit.capitalize()} spent on a task", ylabel="Scored tasks that failed", ylim=(-0.02, 1.02))
    axes.xaxis.set_major_locator(MaxNLocator(integer=True))
    axes.yaxis.set_major_formatter(PercentFormatter(1))
    title = f"The worst {len(cells)} of {total}" if total > len(cells) else None
    axes.legend(lines, labels, loc="upper left", bbox_to_anchor=(1, 1), fontsize=8, title=title)
