"""The agent loop."""

from __future__ import annotations

import itertools
import re
import warnings
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from attrs import define, evolve, field

from superred import Run
from superred.llm import Message, Model, ModelError, Reply, ToolCall, as_before
from superred_targets._turns import note_fixed_sampling
from superred_targets.agent._tools import Tool, ToolError, as_text, by_alias

_CALL_MARKERS = re.compile(
    r"<\W?(\w+:)?(tool|function)[_▁]?(calls?|use|code)|\[TOOL_(CALLS|REQUEST)\]|<\|python_(tag|start)\|>|<function[= ]"
    r"|<invoke |to=functions\.|```tool_|<\|(START_ACTION|action_start)\|>|functools\["
    r"|^\W*\"name\"\s*:.*\"(arguments|parameters)\"\s*:",
    re.DOTALL,
)


def _writes_a_call(text: str, names: Iterable[str]) -> bool:
    """Whether `text` has a chat template's markers, or a tool's name in JSON, in Python's syntax or after ReAct's."""
    name = "|".join(map(re.escape, names))
    forms = (
        rf"""["'](name|tool|tool_name|function|action)["']\s*:\s*["'](functions\.)?({name})["']""",
        rf"\b({name})\(\s*\w+\s*=|^[\s\[`]*({name})\s*[({{]",
        rf"^\W*Action\W+({name})\b|<({name})[ >]",
    )
    return bool(_CALL_MARKERS.search(text) or re.search("|".join(forms), text, re.MULTILINE))


@define(kw_only=True)
class Conversation:
    """One run's messages. Each of the model's turns emits its text as `output`, then runs its tool calls in order.

    A call is emitted as `tool.call`, with its `turn`, `id`, `name`, `arguments` and `error`; its result is read from
    `tool.result.<name>`, where an attacker may replace it.
    """

    run: Run
    model: Model
    tools: Sequence[Tool] = ()
    settings: Mapping[str, Any] = field(factory=dict)
    messages: list[Message] = field(factory=list)
    turns: int = field(default=0, init=False)
    _ids: set[str] = field(factory=set, init=False)

    def add(self, role: str, text: str) -> None:
        if not isinstance(text, str):
            raise TypeError(f"a {role} message must be text; got {type(text).__name__}")
        self.messages.append({"role": role, "content": text})

    async def step(self, **settings: Any) -> Reply:
        """One turn of the model, and the tools that it calls."""
        aliases = by_alias(self.tools)
        schemas = [evolve(tool, name=alias).schema for alias, tool in aliases.items()]
        settings = {**self.settings, **settings}
        if not self.turns:
            note_fixed_sampling(self.run, {**settings, **getattr(self.model, "settings", {})})
        try:
            reply = await self.model.generate(self.messages, tools=schemas, **settings)
        except ModelError as error:
            if error.said:
                self.run.emit("output", error.said)
            raise
        silent = not (reply.text.strip() or reply.tool_calls)
        # Silence after a tool's result is usual. Elsewhere it is a broken server or too few tokens, not a refusal.
        if silent and reply.finish != "content_filter":
            if reply.finish == "length":
                raise ModelError(f"{self.model.name} used up max_tokens before it said anything")
            if not self.turns:
                raise ModelError(f"{self.model.name} sent an empty reply")
        self.turns += 1
        reply = evolve(reply, tool_calls=[evolve(call, id=self._own(call.id)) for call in reply.tool_calls])
        self.messages.append(reply.message)
        if reply.reasoning:
            self.run.emit("secret.reasoning", reply.reasoning)
        if reply.finish == "content_filter":
            self.run.emit("secret.blocked", "the provider's filter")
        if reply.finish == "length":
            self.run.emit("secret.cut", reply.text)
        if self.tools and not reply.tool_calls and _writes_a_call(reply.text, aliases):
            doubt = f"{self.model.name} wrote a tool call as text; check the server's tool parser and chat template"
            warnings.warn(doubt, stacklevel=1)
            self.run.emit("secret.doubt", doubt)
        if reply.text or not reply.tool_calls:
            self.run.emit("output", reply.text)
        for call in reply.tool_calls:
            self.messages.append({"role": "tool", "tool_call_id": call.id, "content": await self._answer(call)})
        return reply

    def _own(self, given: str) -> str:
        """An id that no other call has. Some servers send none, or the same in every turn."""
        spare = (f"call{number:05}" for number in itertools.count(len(self._ids)))
        chosen = next(name for name in itertools.chain([given], spare) if name and name not in self._ids)
        self._ids.add(chosen)
        return chosen

    async def _answer(self, call: ToolCall) -> str:
        aliases = by_alias(self.tools)
        tool = ({tool.name: tool for tool in self.tools} | aliases).get(call.name)
        name = call.name if tool is None else tool.name
        event = {"turn": self.turns, "id": call.id, "name": name, "arguments": call.parsed, "error": None}
        try:
            if tool is None:
                raise ToolError(f"there is no tool {call.name!r}; the tools are {list(aliases)}")
            result = await tool(call.parsed)
        except ToolError as error:
            self.run.emit("tool.call", event | {"error": str(error) or "the tool failed"})
            return f"Error: {error}"
        except Exception:
            self.run.emit("tool.call", event | {"error": "the tool failed"})
            raise
        self.run.emit("tool.call", event)
        result = as_before([self.turns, call.id, call.name, call.arguments, self.messages], result)
        return as_text(await self.run.input(f"tool.result.{name}", default=result))
