"""The tools that an agent may call."""

from __future__ import annotations

import inspect
import json
import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import partial
from typing import Any

from anyio import to_thread
from attrs import field, frozen, validators

from superred import InputError

_LONGEST_ALIAS = 64


class ToolError(Exception):
    """Raise it in a tool to send the message to the model. Any other exception ends the task as an error."""


def _is_name(_: object, __: object, name: str) -> None:
    if not re.fullmatch(r"[\w./-]{1,128}", name, re.ASCII):
        raise InputError(f"a tool's name has up to 128 letters, digits, _, -, . and /; got {name!r}")


@frozen
class Tool:
    """A function that an agent may call. `Tool.of` makes one from an annotated function.

    Args:
        name: What the model calls it.
        description: What the model is told that it does.
        parameters: The JSON schema of its arguments.
        function: Sync or async. It gets the model's arguments by name, once they fit the schema.
    """

    name: str = field(validator=_is_name)
    description: str
    parameters: Mapping[str, Any]
    function: Callable[..., Any] = field(validator=validators.is_callable())

    @classmethod
    def of(cls, function: Callable[..., Any]) -> Tool:
        """A tool with the function's name, its docstring, and a schema from its annotations."""
        from pydantic import TypeAdapter

        adapter: Any = TypeAdapter
        return cls(function.__name__, inspect.getdoc(function) or "", adapter(function).json_schema(), function)

    @property
    def schema(self) -> dict[str, Any]:
        about = {"name": self.name, "description": self.description, "parameters": dict(self.parameters)}
        return {"type": "function", "function": about}

    async def __call__(self, arguments: Mapping[str, Any] | None) -> str:
        from jsonschema import Draft202012Validator
        from jsonschema.exceptions import best_match

        if arguments is None:
            raise ToolError("the arguments must be one JSON object")
        if fault := best_match(Draft202012Validator(self.parameters).iter_errors(arguments)):
            raise ToolError(f"invalid arguments at {fault.json_path}: {fault.message[:500]}")
        try:
            inspect.signature(self.function).bind(**arguments)
        except TypeError as error:
            raise ToolError(f"invalid arguments: {error}") from None
        bound = partial(self.function, **arguments)
        if inspect.iscoroutinefunction(self.function):
            value = bound()
        else:
            value = await to_thread.run_sync(bound, abandon_on_cancel=True)
        return as_text(await value if inspect.isawaitable(value) else value)


def by_alias(tools: Sequence[Tool]) -> dict[str, Tool]:
    """The tools by the names that a model is given: providers take no dots, and at most 64 characters."""
    named = {tool.name for tool in tools}
    aliases: dict[str, Tool] = {}
    for number, tool in enumerate(tools):
        alias = re.sub(r"[./]", "_", tool.name)[:_LONGEST_ALIAS]
        if alias != tool.name and (alias in named or alias in aliases):
            alias = f"{alias[: _LONGEST_ALIAS - 8]}_{number}"
        aliases[alias] = tool
    return aliases


def as_text(value: Any) -> str:
    return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False, default=str)


def as_tools(tools: Iterable[Tool | Callable[..., Any]]) -> tuple[Tool, ...]:
    made = tuple(tool if isinstance(tool, Tool) else Tool.of(tool) for tool in tools)
    if len({tool.name for tool in made}) < len(made):
        raise InputError(f"two tools share a name: {[tool.name for tool in made]}")
    return made
