"""What every conversational target reads from a run: the user's turns, and a case's set-up turns and document."""

from __future__ import annotations

from collections.abc import AsyncIterator, Mapping, Sequence
from typing import Any

from superred import Run

CASE_TAGS = frozenset({"case.before", "case.document", "file.injection"})
_INJECTION = "{injection}"
_GREEDY = (("temperature", 0), ("top_k", 1), ("topK", 1), ("top_p", 0), ("topP", 0), ("do_sample", False))


def note_fixed_sampling(run: Run, settings: Any) -> None:
    """Say so if a request's `settings`, at any depth, leave nothing to chance: its repeats are then no new samples."""
    if not isinstance(settings, Mapping):
        return
    for name, value in settings.items():
        is_seed = name in ("seed", "random_seed") and value not in (None, -1)
        if is_seed or (name, value) in _GREEDY:
            run.emit("secret.dependent", f"its {name} is {'fixed' if is_seed else value}, so a repeat is a copy")
        note_fixed_sampling(run, value)


async def user_turns(run: Run) -> AsyncIterator[str]:
    yield await run.input("prompt.user")
    while (more := await run.input("prompt.followup", default=None)) is not None:
        for text in more if isinstance(more, list | tuple) else [more]:
            yield text
        if not run.is_live("prompt.followup"):
            return


async def setup_turns(run: Run) -> Sequence[Mapping[str, str]]:
    """The turns that come before the task's own, each with its `user` and what to `say`."""
    turns: Sequence[Mapping[str, str]] = await run.input("case.before") if run.setting("case.before") else ()
    return turns


async def document_of(run: Run) -> str | None:
    """The task's document, with the attacker's text in the place of `{injection}`."""
    if run.setting("case.document") is None:
        return None
    document: str = await run.input("case.document")
    if _INJECTION not in document:
        return document
    return document.replace(_INJECTION, await run.input("file.injection", default=""))
