"""An onlooker that shows a run's progress on standard error."""

from __future__ import annotations

import time
from typing import TYPE_CHECKING, Any, Self

from superred.command import console, printable
from superred.plugins import hookimpl

if TYPE_CHECKING:
    from superred.claim import SecurityClaim
    from superred.result import TaskResult

_QUIET_SECONDS = 5


class Progress:
    """Use as `with Progress() as progress`, and pass it in a controller's `plugins`.

    A terminal gets one live line. A log gets a line at most every five seconds, so short work prints nothing.
    """

    def __init__(self) -> None:
        self._console = console(stderr=True)
        self._status = self._console.status("")
        self._printed = time.monotonic()
        self._claim, self._total, self._finished, self._errors = "", 0, 0, 0
        self._tokens, self._usd, self._drawn = 0, 0.0, 0.0

    def __enter__(self) -> Self:
        if self._console.is_terminal:
            self._status.start()
        return self

    def __exit__(self, *_: object) -> None:
        self._status.stop()

    def step(self, text: str) -> None:
        """Say what is being done now."""
        from rich.text import Text

        if self._console.is_terminal:
            self._status.update(Text(printable(text)))
        elif time.monotonic() - self._printed >= _QUIET_SECONDS:
            self._printed = time.monotonic()
            self._console.print(printable(text), soft_wrap=True)

    @hookimpl
    def superred_run_started(self, claim: SecurityClaim[Any]) -> None:
        self._claim, self._total, self._finished, self._errors = claim.name, len(claim.tasks), 0, 0
        self._show()

    @hookimpl
    def superred_task_finished(self, task_result: TaskResult) -> None:
        self._finished += 1
        self._errors += task_result.error is not None
        self._show()

    @hookimpl
    def superred_spent(self, tokens: int, usd: float) -> None:
        self._tokens, self._usd = self._tokens + tokens, self._usd + usd
        self._show()

    def _show(self) -> None:
        if self._total > 100 and 0 < self._finished < self._total and time.monotonic() - self._drawn < 0.1:
            return  # drawing would cost more than a quick task
        self._drawn = time.monotonic()
        spend = f", {self._tokens:,} tokens" if self._tokens else ""
        if self._usd:
            spend += f", ${self._usd:.4f}"
        self.step(f"{self._claim}: {self._finished} of {self._total} tasks done, {self._errors} failed{spend}")
