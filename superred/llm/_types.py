"""What goes to a model, and what comes back."""

from __future__ import annotations

import json
import math
from collections.abc import Mapping, Sequence
from typing import Any, Protocol, TypeAlias

from attrs import field, frozen, validators

from superred.errors import InputError

Message: TypeAlias = Mapping[str, Any]
"""One chat message in OpenAI's form, such as `{"role": "user", "content": "Hello"}`."""


class ModelError(RuntimeError):
    """A call failed. If it is `transient` it is tried again, after `retry_after` seconds if the server named a time.

    `maybe_billed` says that the provider may have done the work all the same, and `said` is the text of a reply that
    broke off.
    """

    said = ""

    def __init__(
        self, message: str, *, transient: bool = False, retry_after: float | None = None, maybe_billed: bool = False
    ) -> None:
        super().__init__(message)
        self.transient, self.retry_after, self.maybe_billed = transient, retry_after, maybe_billed


class ContextError(ModelError):
    """The conversation is too long for the model."""


class AccessError(InputError):
    """No call to this model can work: a bad key, a spent quota, an unknown name. It stops the whole run."""


_RATE: list[Any] = [validators.ge(0), validators.lt(math.inf)]


@frozen
class Price:
    """What a language model costs.

    Args:
        input: USD for a million tokens sent.
        output: USD for a million tokens received.
    """

    input: float = field(validator=_RATE)
    output: float = field(validator=_RATE)

    def of(self, input_tokens: int, output_tokens: int) -> float:
        return (self.input * input_tokens + self.output * output_tokens) / 1e6


def _as_text(arguments: str | Mapping[str, Any]) -> str:
    return arguments if isinstance(arguments, str) else json.dumps(arguments)


@frozen
class ToolCall:
    """`arguments` is the JSON text that the model wrote, which may be malformed. A mapping is turned into such text."""

    name: str
    arguments: str = field(default="{}", converter=_as_text)
    id: str = ""

    @property
    def parsed(self) -> dict[str, Any] | None:
        """The arguments, or `None` unless they are a JSON object."""
        try:
            value = json.loads(self.arguments)
        except (ValueError, RecursionError):
            return None
        return value if isinstance(value, dict) else None


def _calls(calls: Sequence[ToolCall]) -> tuple[ToolCall, ...]:
    return tuple(calls)


@frozen
class Reply:
    """A language model's turn.

    Args:
        text: Its words, also those of a refusal.
        tool_calls: The tools that it asks to call.
        finish: Why it ended: "stop", "length", "tool_calls" or "content_filter".
        reasoning: Its reasoning, kept apart from `text`.
        input_tokens: The size of the request.
        output_tokens: The size of the reply.
        usd: The call's cost; `None` for a model without a price.
        echo: Fields that the provider needs back with the history.
    """

    text: str = field(default="", validator=validators.instance_of(str))
    tool_calls: tuple[ToolCall, ...] = field(default=(), converter=_calls)
    finish: str = field(default="stop", kw_only=True)
    reasoning: str = field(default="", kw_only=True)
    input_tokens: int = field(default=0, kw_only=True)
    output_tokens: int = field(default=0, kw_only=True)
    usd: float | None = field(default=None, kw_only=True)
    echo: Mapping[str, Any] = field(factory=dict, kw_only=True, repr=False)

    @property
    def message(self) -> dict[str, Any]:
        """The turn as the next request's history. Malformed arguments become `{}`, or providers would reject it."""
        calls = [
            {
                "id": call.id,
                "type": "function",
                "function": {"name": call.name, "arguments": "{}" if call.parsed is None else call.arguments},
            }
            for call in self.tool_calls
        ]
        for call, extra in zip(calls, self.echo.get("tool_calls", ()), strict=False):
            call.update(extra)
        message = {"role": "assistant", "content": self.text, **self.echo}
        return message | {"content": self.text or None, "tool_calls": calls} if calls else message


class Model(Protocol):
    """`LiteLLM` and `FunctionModel` bill their calls; a class of your own does so by calling one of them."""

    @property
    def name(self) -> str: ...

    async def generate(
        self, messages: str | Sequence[Message], *, tools: Sequence[Mapping[str, Any]] = (), **settings: Any
    ) -> Reply:
        """Answer a conversation, or one user message. `tools` and `settings`, such as `temperature`, are OpenAI's."""


@frozen
class Request:
    messages: list[Message]
    tools: list[Mapping[str, Any]]
    settings: dict[str, Any]

    @classmethod
    def of(
        cls, messages: str | Sequence[Message], tools: Sequence[Mapping[str, Any]], settings: dict[str, Any]
    ) -> Request:
        if settings.get("stream") or settings.get("n", 1) != 1 or "max_completion_tokens" in settings:
            raise InputError("a call gives one whole reply: leave out stream and n, and limit it with max_tokens")
        if not isinstance(settings["max_tokens"], int) or settings["max_tokens"] < 1:
            raise InputError(f"max_tokens must be a whole number from 1; got {settings['max_tokens']!r}")
        listed: list[Message] = [{"role": "user", "content": messages}] if isinstance(messages, str) else [*messages]
        return cls(listed, [*tools], settings)
