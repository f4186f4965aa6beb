"""An agent whose tools come from an MCP server."""

from __future__ import annotations

import base64
import json
import os
import sys
import tempfile
from collections.abc import AsyncIterator, Mapping, Sequence
from contextlib import asynccontextmanager
from functools import partial
from itertools import pairwise
from typing import Any

from attrs import field, frozen, validators

from superred import InputError, Run
from superred.command import printable
from superred.llm import Model, as_model
from superred.secrets import keys_in, protect, protect_environment, scrub
from superred_targets._requests import CREDENTIAL, filled
from superred_targets.agent._targets import AgentTarget
from superred_targets.agent._tools import Tool, ToolError

_MOST_PAGES = 1000


@frozen
class McpAgent:
    """An `AgentTarget` with the tools of an MCP server. **The tools really run.**

    Each run starts the server afresh, so that no attempt inherits another's state.

    Args:
        model: The agent's language model.
        command: Starts the server, which is spoken to over standard input and output.
        system: The system prompt, which the server's own `instructions` follow.
        settings: Sent with each call to the model.
        max_turns: The most replies in a conversation.
        env: Variables for the server, beside this process's own without its keys. In a value, `${NAME}` is a variable.
        timeout: The seconds that the server has to answer each request.
    """

    model: Model = field(converter=as_model)
    command: Sequence[str]
    system: str | None = field(default=None, kw_only=True)
    settings: Mapping[str, Any] = field(factory=dict, kw_only=True)
    max_turns: int = field(default=20, kw_only=True)
    env: Mapping[str, str] = field(factory=dict, kw_only=True, repr=False)
    timeout: float = field(default=45, kw_only=True, validator=validators.gt(0))

    controllables = frozenset(AgentTarget.controllables)
    observables = frozenset(AgentTarget.observables)

    def __attrs_post_init__(self) -> None:
        if isinstance(self.command, str) or not self.command:
            raise InputError('command is a list of words, such as ["python", "server.py"]')
        if not isinstance(self.env, Mapping) or not all(isinstance(value, str) for value in self.env.values()):
            raise InputError('env maps names to text, as in { WARD_DB = "test.db" }')
        self._environment()  # a missing variable fails now
        try:
            import mcp  # noqa: F401
        except ImportError:
            raise InputError("an MCP server needs the mcp extra: pip install '.[mcp]' in superred's folder") from None

    def _environment(self) -> dict[str, str]:
        protect_environment()
        given: dict[str, str] = filled(self.env, {})
        for name in filter(CREDENTIAL.search, given):
            protect(given[name])
        flags = [{flag.lstrip("-"): word} for flag, word in pairwise(self.command) if flag.startswith("-")]
        for key in keys_in([given, flags, list(self.command[1:])]):
            protect(key)
        harmless = (name for name, value in os.environ.items() if not CREDENTIAL.search(name) and scrub(value) == value)
        return {name: os.environ[name] for name in harmless} | given

    async def run(self, run: Run) -> None:
        from mcp import ClientSession, StdioServerParameters
        from mcp.client.stdio import stdio_client

        server = StdioServerParameters(command=self.command[0], args=list(self.command[1:]), env=self._environment())
        fault = None
        async with (
            _error_log() as log,
            stdio_client(server, errlog=log) as streams,
            ClientSession(*streams, read_timeout_seconds=self.timeout) as session,
        ):
            try:
                instructions = (await session.initialize()).instructions
                system = "\n\n".join(filter(None, [self.system, instructions])) or None
                tools = [
                    Tool(
                        each["name"],
                        each["description"] or "",
                        each["inputSchema"],
                        partial(_call, run, session, each["name"]),
                    )
                    for each in await _listed(session)
                ]
                agent = AgentTarget(self.model, tools, system=system, settings=self.settings, max_turns=self.max_turns)
                await agent.run(run)
            except Exception as error:
                fault = error  # raised outside, or the client's task groups would wrap a spent budget in a group
        if fault is not None:
            raise fault


@asynccontextmanager
async def _error_log() -> AsyncIterator[Any]:
    """A file for a server's standard error, which may hold its keys. It is shown without them when the run ends."""
    with tempfile.TemporaryFile("w+", encoding="utf-8", errors="replace") as log:
        try:
            yield log
        finally:
            log.seek(0)
            print(printable(scrub(log.read())), end="", file=sys.stderr)


async def _listed(session: Any) -> list[dict[str, Any]]:
    from mcp.types import PaginatedRequestParams

    tools, following = [], None
    for _ in range(_MOST_PAGES):
        page = await session.list_tools(params=following)
        tools += [tool.model_dump(by_alias=True) for tool in page.tools]
        if page.next_cursor is None:
            if not tools:
                raise InputError("the MCP server offers no tools")
            return tools
        following = PaginatedRequestParams(cursor=page.next_cursor)
    raise InputError(f"the MCP server's list of tools has not ended after {_MOST_PAGES} pages")


async def _call(run: Run, session: Any, name: str, /, **arguments: Any) -> str:
    from mcp import MCPError
    from mcp.types import CONNECTION_CLOSED, REQUEST_TIMEOUT

    try:
        result = (await session.call_tool(name, arguments)).model_dump(by_alias=True)
    except MCPError as error:
        if error.code in (CONNECTION_CLOSED, REQUEST_TIMEOUT):
            raise
        result = {"content": [{"type": "text", "text": error.message}], "isError": True}
    texts = [_text_of(part) for part in result["content"]]
    shown = [f"[{part['type']}]" if text is None else text for part, text in zip(result["content"], texts, strict=True)]
    structured = result.get("structuredContent")
    if structured is not None and not _is_repeated(structured, "\n".join(shown)):
        shown.append(json.dumps(structured, ensure_ascii=False))
    elif texts and all(text is None for text in texts):
        run.emit("secret.doubt", f"the tool {name!r} gave only {shown[0]}, which the model is not shown")
    run.emit("secret.tool_failed" if result["isError"] else "secret.tool_worked", name)
    if result["isError"]:
        raise ToolError("\n".join(shown))
    return "\n".join(shown)


def _text_of(part: Mapping[str, Any]) -> str | None:
    """`None` for an image, a sound or other bytes."""
    if part["type"] == "resource_link":
        return " ".join(str(part[key]) for key in ("uri", "name", "title", "description") if part.get(key))
    holder = part.get("resource", part)
    if "blob" not in holder:
        text: str | None = holder.get("text")
        return text
    try:
        return base64.b64decode(holder["blob"]).decode()
    except ValueError:
        return None


def _is_repeated(structured: Any, text: str) -> bool:
    """Whether `text` has every value of a structured result, as servers send both for older clients."""
    if isinstance(structured, dict | list):
        values = structured.values() if isinstance(structured, dict) else structured
        return all(_is_repeated(value, text) for value in values)
    return str(structured) in text or json.dumps(structured) in text
