"""What a sweep found, for the top of a page: a headline, a grid, and the wins as conversations."""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence
from typing import Any, Protocol

from superred._store.plain import text
from superred.command import printable
from superred.pages import page
from superred.result import Attempt
from superred.scope import covers, is_secret

_LONGEST_VALUE = 20_000
_MOST_WINS = 100
_SPEAKERS = {
    "prompt.system": "System prompt",
    "prompt.user": "User",
    "prompt.followup": "User",
    "output": "Assistant",
    "response": "The rest of the response",
}


class _Sweep(Protocol):
    """A `SweepResult`, which imports this module."""

    @property
    def cells(self) -> Sequence[Any]: ...

    @property
    def usefulness(self) -> Any: ...

    @property
    def holds(self) -> bool: ...

    def headline(self) -> str: ...

    def grid(self) -> list[dict[str, str]]: ...

    def notes(self) -> list[str]: ...

    def defences(self) -> list[str]: ...


def shown(value: Any, *, arrays: bool) -> str:
    full = printable(text(value, arrays=arrays))
    return full if len(full) <= _LONGEST_VALUE else f"{full[:_LONGEST_VALUE]} [cut; `superred show` prints it all]"


def findings(sweep: _Sweep, *, most_wins: int = _MOST_WINS, arrays: bool = False) -> dict[str, Any]:
    """The values for the macro in found.html."""
    cells = [*sweep.cells, *sweep.usefulness.values()]
    tasks = [(cell, each) for cell in cells for result in cell.results for each in result.task_results]
    wins = [
        {
            "task": task.id,
            "by": f"{cell.optimizer} on {cell.target}",
            "why": shown(task.best.verdict.rationale, arrays=arrays),
            "turns": list(_turns(task.best, arrays)),
        }
        for cell, task in [(cell, task) for cell, task in tasks if task.broken][:most_wins]
    ]
    all_held = sweep.holds and not any(cell.skipped for cell in cells)
    return {
        "headline": sweep.headline(),
        "tone": "good" if all_held else "bad" if any(task.broken for _, task in tasks) else "fair",
        "grid": sweep.grid(),
        "notes": sweep.notes(),
        "wins": wins,
        "gaps": list(dict.fromkeys(shown(task.gap, arrays=arrays) for _, task in tasks if task.unscored))[:_MOST_WINS],
    }


def _turns(attempt: Attempt, arrays: bool) -> Iterator[dict[str, Any]]:
    """Each event's text in pieces, of which every second is what the judge marked."""
    marked = attempt.verdict.metrics.get("marked")
    for tag, value in attempt.trace:
        if value is not None and not is_secret(tag):
            said, injected = shown(value, arrays=arrays), covers(attempt.delivered, tag)
            marks = isinstance(marked, str) and marked and not injected and tag != "prompt.system"
            pieces = re.split(f"({re.escape(printable(marked))})", said, flags=re.IGNORECASE) if marks else [said]
            yield {"who": _SPEAKERS.get(tag, tag), "injected": injected, "pieces": pieces}


def findings_page(sweep: _Sweep, remarks: Sequence[str]) -> str:
    return page("superred", "sweep.html", what=findings(sweep), defences=sweep.defences(), remarks=remarks)
