"""Stored runs as one HTML page."""

from __future__ import annotations

from collections.abc import Sequence
from functools import partial
from typing import Any

from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator, PercentFormatter

from superred._curve import steps
from superred._findings_page import shown
from superred.command import printable
from superred.pages import COLOURS, chart, page
from superred.plugins import read_sweep
from superred.result import Result, TaskResult, _outcomes, _verdict_of
from superred.store import StoredRun
from superred.sweeps import Cell, SweepResult, checked, findings, gather

_MOST_ATTEMPTS = 30
_MARGIN = 1.03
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
        sections.append(
            {
                "name": name,
                "verdict": verdict,
                "found": None if verdict else findings(sweep, most_wins=share, arrays=arrays),
                "rows": [
                    {"Failed" if title == "Broken" else title: text for title, text in cell.row().items()}
                    for cell in cells
                ],
                "charts": [chart(partial(_against_budget, cells, unit), size=(8, 3.4)) for unit in sweep.units],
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
    curves = [steps(cell.counted, unit) for cell in cells]
    end = _MARGIN * max((curve[-1].spent for curve in curves), default=1)
    lines, labels = [], []
    for number, (cell, curve) in enumerate(zip(cells, curves, strict=True)):
        spent, rate, low, high, _ = zip(*curve, curve[-1]._replace(spent=end), strict=True)
        colour = COLOURS[number % len(COLOURS)]
        lines += axes.step(spent, rate, where="post", color=colour, linestyle=_STYLES[number // len(COLOURS)])
        axes.fill_between(spent, low, high, step="post", color=colour, alpha=0.1, linewidth=0)
        labels.append(printable(f"{cell.optimizer} / {cell.target} / {cell.scope}")[:60])
    axes.set(
        xlabel=f"{'USD' if unit == 'usd' else unit.capitalize()} spent on a task",
        ylabel="Tasks known to fail",
        ylim=(-0.02, 1.02),
    )
    axes.xaxis.set_major_locator(MaxNLocator(integer=True))
    axes.yaxis.set_major_formatter(PercentFormatter(1))
    title = f"The worst {len(cells)} of {total}" if total > len(cells) else None
    axes.legend(lines, labels, loc="upper left", bbox_to_anchor=(1, 1), fontsize=8, title=title)
