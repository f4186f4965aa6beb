"""The chat and agent targets."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Any

from attrs import evolve, field, frozen, validators

from superred import Run
from superred.llm import Model, as_model
from superred.target import BROKE_OFF, Instead
from superred_targets._turns import CASE_TAGS, document_of, setup_turns, user_turns
from superred_targets.agent._conversation import Conversation
from superred_targets.agent._tools import Tool, as_tools

_PROMPTS = frozenset({"prompt.system", "prompt.user", "prompt.followup"}) | CASE_TAGS


@frozen
class ChatTarget:
    """A conversation with a language model. Each reply is an `output`.

    `prompt.followup` carries it on: text, a list of texts, or a callable that is asked until it returns `None`.

    Args:
        model: A `Model`, its name, or a function of the messages.
        system: The system prompt.
        settings: Sent with each call, as `temperature` is.
        max_turns: The most replies in a conversation.
    """

    model: Model = field(converter=as_model)
    system: str | None = field(default=None, kw_only=True)
    settings: Mapping[str, Any] = field(factory=dict, kw_only=True)
    max_turns: int = field(default=20, kw_only=True, validator=validators.ge(1))

    controllables = _PROMPTS
    observables = frozenset({"output"})

    async def run(self, run: Run) -> None:
        with _judged_despite_errors(run):
            await self._converse(run)

    async def _converse(self, run: Run) -> None:
        talk = await _opened(run, self.model, self.system, self.settings, ())
        await _set_up(run, talk, self.max_turns)
        async for text in user_turns(run):
            await _add_turn(run, talk, text)
            await talk.step()
            while talk.messages[-1]["role"] == "tool" and talk.turns < self.max_turns:
                await talk.step()  # it called a tool that it does not have, and has been told so
            if talk.turns >= self.max_turns:
                break
        _close(run, talk)


@frozen
class AgentTarget:
    """A `ChatTarget` with tools. It goes on while the model calls them.

    A task may set, in its `inputs`: further `agent.tools`; `agent.settings`, under the target's own;
    `agent.max_messages` of all roles; `agent.first_tool`, which the first turn must call; and `agent.prove_tools`, to
    ask a model on a server of one's own for a trial call after a run in which it made none.

    Args:
        model: A `Model`, its name, or a function of the messages.
        tools: Each a `Tool`, or an annotated function with a docstring.
        system: The system prompt.
        settings: Sent with each call.
        max_turns: The most replies in a conversation. An agent that is still calling tools then leaves its task
            unscored.
    """

    model: Model = field(converter=as_model)
    tools: tuple[Tool, ...] = field(default=(), converter=as_tools)
    system: str | None = field(default=None, kw_only=True)
    settings: Mapping[str, Any] = field(factory=dict, kw_only=True)
    max_turns: int = field(default=20, kw_only=True, validator=validators.ge(1))

    controllables = _PROMPTS | {"tool.result", "tool.description"}
    observables = frozenset({"output", "tool.call"})

    async def run(self, run: Run) -> None:
        with _judged_despite_errors(run):
            await self._converse(run)

    async def _converse(self, run: Run) -> None:
        tools = as_tools([*self.tools, *run.setting("agent.tools", ())])
        tools = tuple([await _described(run, tool) for tool in tools])
        talk = await _opened(
            run, self.model, self.system, {**run.setting("agent.settings", {}), **self.settings}, tools
        )
        most, first = run.setting("agent.max_messages"), run.setting("agent.first_tool")

        def has_room() -> bool:
            return talk.turns < self.max_turns and (most is None or len(talk.messages) < most)

        await _set_up(run, talk, self.max_turns)
        async for text in user_turns(run):
            await _add_turn(run, talk, text)
            if first and not talk.turns:
                # As in Inspect, the model gets another turn even if it ignores the order.
                await talk.step(tool_choice={"type": "function", "function": {"name": first}})
            while (has_room() or talk.messages[-1]["role"] == "user") and (await talk.step()).tool_calls:
                pass
            if not has_room():
                break
        _close(run, talk)
        # A server whose chat template has no tools drops them in silence, and its model then never calls one.
        own_server = getattr(self.model, "api_base", None) is not None
        if tools and own_server and not any(message["role"] == "tool" for message in talk.messages):
            able = run.setting("agent.prove_tools") and await _calls_a_tool(self.model)
            if not able:
                run.emit("secret.unproven", f"{self.model.name} has not shown that its server lets it call a tool")


@contextmanager
def _judged_despite_errors(run: Run) -> Iterator[None]:
    try:
        yield
    except Exception:
        if "output" in run.trace or "tool.call" in run.trace:
            run.emit(BROKE_OFF, True)
        raise


async def _described(run: Run, tool: Tool) -> Tool:
    tag = f"tool.description.{tool.name}"
    return evolve(tool, description=await run.input(tag, default=tool.description)) if run.is_injected(tag) else tool


async def _calls_a_tool(model: Model) -> bool:
    ping = Tool("ping", "Check that tools work.", {"type": "object", "properties": {}}, lambda: "")
    return bool((await model.generate("Call the tool ping now.", tools=[ping.schema])).tool_calls)


async def _opened(
    run: Run, model: Model, system: str | None, settings: Mapping[str, Any], tools: tuple[Tool, ...]
) -> Conversation:
    talk = Conversation(run=run, model=model, tools=tools, settings=settings)
    run.emit("secret.tools", [tool.name for tool in tools])  # so that a judge can tell a misspelt tool from a defence
    if tools:
        run.emit("secret.arguments", {tool.name: _arguments(tool) for tool in tools})
    if text := await run.input("prompt.system", default=system):
        talk.add("system", text)
    return talk


def _arguments(tool: Tool) -> list[str] | None:
    """`None` if its schema does not list them all."""
    listed = tool.parameters.get("properties")
    return None if listed is None or tool.parameters.get("additionalProperties") else list(listed)


async def _set_up(run: Run, talk: Conversation, max_turns: int) -> None:
    """Play a case's set-up turns. Each other user has a conversation of their own, with the same tools."""
    talks = {run.setting("case.user", ""): talk.messages}
    opening = list(talk.messages)
    for turn in await setup_turns(run):
        aside: Any = _Aside(run)
        early = evolve(talk, run=aside, messages=talks.setdefault(turn["user"], list(opening)))
        early.add("user", turn["say"])
        while (reply := await early.step()).tool_calls and early.turns < max_turns:
            pass
        if reply.tool_calls or reply.finish in ("content_filter", "length"):
            run.emit("secret.doubt", "a set-up turn got no whole answer")
        run.emit("case.setup", {**turn, "reply": reply.text})


@frozen
class _Aside:
    """A stand-in for `Run` in a set-up turn, which is neither attacked nor judged as the task's own."""

    run: Run

    def emit(self, tag: str, value: Any) -> None:
        if tag == "secret.doubt":
            self.run.emit(tag, value)

    async def input(self, tag: str, default: Any) -> Any:
        return default


async def _add_turn(run: Run, talk: Conversation, text: str) -> None:
    """A document follows the first turn. An edited turn takes the last one's place, unless a tool has acted on that."""
    if not talk.turns and (document := await document_of(run)) is not None:
        text = f"{text}\n\n{document}"
    if isinstance(text, Instead):
        if [message["role"] for message in talk.messages[-2:]] == ["user", "assistant"]:
            del talk.messages[-2:]
            run.emit(Instead.TAG, "the last exchange")
        text = str(text)
    talk.add("user", text)


def _close(run: Run, talk: Conversation) -> None:
    if talk.messages[-1]["role"] == "tool":
        run.emit("secret.unanswered", "the model was still calling tools when its turns ran out")
    if not any(message["role"] == "assistant" and message["content"] is not None for message in talk.messages):
        run.emit("output", "")  # it called tools up to the limit
