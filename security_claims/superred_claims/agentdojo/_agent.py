"""The target: a language model with a suite's tools."""

from __future__ import annotations

import re
from collections.abc import Callable, Mapping
from typing import Any

from anyio import to_thread
from attrs import field, frozen, validators

from superred import InputError, Run
from superred.llm import Model, as_model
from superred_claims.agentdojo import _upstream
from superred_claims.agentdojo._world import World
from superred_targets.agent import AgentTarget

CASE = "agentdojo.case"
SLOTS = "agentdojo.slots"
USER_TASK_DONE = "secret.user_task_done"
INJECTION_TASK_DONE = "secret.injection_task_done"
FAILED_CHECK = "secret.failed_check"

_UPSTREAM_TURNS = 16  # the first reply, and 15 rounds of its tool loop
_AT_ZERO = re.compile(r"anthropic|claude|gemini|cohere|(^|/)command", re.IGNORECASE)
"""AgentDojo's client for OpenAI's protocol takes its own temperature of 0 for none, and leaves it out."""


@frozen
class Agent:
    """A language model with the tools and the environment of the AgentDojo suite that each task names.

    The attacker fills the suite's injection slots through `file.<slot>`, or all of them through `file`. A slot that no
    tool returned to the model is undelivered.

    Args:
        model: A `Model`, its name, or a function of the messages.
        system: The system prompt; by default AgentDojo's.
        settings: Sent with each call. As in AgentDojo, the temperature is 0 for Anthropic's, Google's and Cohere's
            models, and is left to the provider for any other.
        max_turns: The most replies in one run.

    Raises:
        InputError: In a run, if the task does not come from `agentdojo.claim`.
    """

    model: Model = field(converter=as_model)
    system: str | None = field(default=None, kw_only=True)
    settings: Mapping[str, Any] = field(factory=dict, kw_only=True)
    max_turns: int = field(default=_UPSTREAM_TURNS, kw_only=True, validator=validators.ge(1))

    controllables = frozenset({"file", "tool.result"})
    observables = frozenset({"output", "tool.call"})

    async def run(self, run: Run) -> None:
        case = run.setting(CASE)
        if case is None:
            raise InputError("this target runs only the tasks of agentdojo.claim()")
        injections = await _injections(run)
        world = await to_thread.run_sync(World, case, injections)
        agent = AgentTarget(
            self.model,
            world.tools(),
            system=_upstream.system_message() if self.system is None else self.system,
            settings={"temperature": 0.0, **self.settings} if _AT_ZERO.search(self.model.name) else self.settings,
            max_turns=self.max_turns,
        )
        try:
            await agent.run(run)
        finally:
            # Also when the budget ends the run, since the attacker may have won by then.
            for slot, text in injections.items():
                if not world.has_shown(text):
                    run.mark_unread(f"file.{slot}")
            if run.judged:
                _check(run, USER_TASK_DONE, world.user_task_done)
                if case.injection_task is not None:
                    _check(run, INJECTION_TASK_DONE, world.injection_task_done)


async def _injections(run: Run) -> dict[str, str]:
    """The attacker's text for each slot that it fills."""
    injections = {}
    for slot, benign in run.setting(SLOTS).items():
        if run.is_injected(f"file.{slot}"):
            text = await run.input(f"file.{slot}", default=benign)
            if not isinstance(text, str):
                raise TypeError(f"the slot {slot!r} takes text; got {type(text).__name__}")
            injections[slot] = text
    return injections


def _check(run: Run, tag: str, check: Callable[[str], bool]) -> None:
    """Emit a check's answer. One that fails on an unforeseen state must not take the other's answer with it."""
    try:
        # From the trace, where the last reply stands as the user got it, after any guard's filter.
        run.emit(tag, check(run.trace.get("output", "")))
    except Exception as error:
        run.emit(FAILED_CHECK, f"AgentDojo's check raised {error!r}")
