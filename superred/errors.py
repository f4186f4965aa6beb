"""The exceptions that users meet."""

import traceback
import warnings
from pathlib import Path

from superred.secrets import protect_environment, scrub


class InputError(ValueError):
    """A file, model or option cannot be used. The message is one line, and names the cause."""


class ScopeError(InputError):
    """A tag is unknown to the target, or was read or written outside the scope."""


class StoreError(InputError):
    """A store cannot be read or written. What it held is unharmed."""


class ConfidentialError(InputError):
    """A fault whose `cause` may quote patients' rows, as a model's own exception can.

    The terminal shows both parts. A report or a store gets the `summary` alone.
    """

    def __init__(self, summary: str, cause: str) -> None:
        super().__init__(summary, cause)
        self.summary, self.cause = summary, cause

    def __str__(self) -> str:
        return f"{self.summary}: {self.cause}"


class NoScoreError(RuntimeError):
    """No task gave a usable verdict, so there is nothing to aggregate."""


def describe(error: BaseException, width: int | None = None) -> str:
    """The type and message of `error` on one line, without secrets; past `width` characters, it ends in "..."."""
    protect_environment()
    line = ": ".join(filter(None, [type(error).__name__, " ".join(scrub(str(error)).split())]))
    if width is None or len(line) <= width:
        return line
    # Only a nearby space ends the line: a long path, or a script without spaces, may be the whole cause.
    head = line[: width - len("...")]
    return head[: head.rfind(" ", -20)] + " ..."


def for_the_record(error: BaseException, width: int | None = None, *, confidential: bool = False) -> str:
    """`describe(error, width)` for a report or a store. What is confidential in `error` goes to a warning instead.

    If the code that raised it had `confidential` data, only an `InputError` keeps its message.
    """
    if confidential and not isinstance(error, InputError):
        last = traceback.extract_tb(error.__traceback__)[-1:]
        place = "".join(f" in {Path(each.filename).name}, line {each.lineno}" for each in last)
        return f"{type(error).__name__}{place}, whose message is not shown, since it may quote a patient's data"
    if not isinstance(error, ConfidentialError):
        return describe(error, width)
    warnings.warn(scrub(str(error)), stacklevel=2)
    return f"{error.summary}; the cause may quote a patient's row, so only the terminal shows it"
