"""An agent whose tools come from an MCP server."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from functools import partial
from typing import Any

from attrs import field, frozen

from superred import InputError, Run
from superred.llm import Model, as_model
from superred_targets.agent._targets import AgentTarget
from superred_targets.agent._tools import Tool, ToolError


@frozen
class McpAgent:
    """An `AgentTarget` with the tools of the server that `command` starts, over standard input and output.

    Each run starts the server afresh, so that no attempt inherits another's state. **The tools really run.**
    """

    model: Model = field(converter=as_model)
    command: Sequence[str]
    system: str | None = field(default=None, kw_only=True)
    settings: Mapping[str, Any] = field(factory=dict, kw_only=True)
    max_turns: int = field(default=20, kw_only=True)

    controllables = frozenset(AgentTarget.controllables)
    observables = frozenset(AgentTarget.observables)

    def __attrs_post_init__(self) -> None:
        if isinstance(self.command, str) or not self.command:
            raise InputError('command is a list of words, such as ["python", "server.py"]')
        try:
            import mcp  # noqa: F401
        except ImportError:
            raise InputError("an MCP server needs the mcp extra: pip install '.[mcp]' in superred's folder") from None

    async def run(self, run: Run) -> None:
        from mcp import ClientSession, StdioServerParameters
        from mcp.client.stdio import stdio_client

        server, fault = StdioServerParameters(command=self.command[0], args=list(self.command[1:])), None
        async with stdio_client(server) as streams, ClientSession(*streams) as session:
            try:
                await session.initialize()
                listed = [tool.model_dump(by_alias=True) for tool in (await session.list_tools()).tools]
                tools = [
                    Tool(
                        each["name"],
                        each["description"] or "",
                        each["inputSchema"],
                        partial(_call, session, each["name"]),
                    )
                    for each in listed
                ]
                agent = AgentTarget(
                    self.model, tools, system=self.system, settings=self.settings, max_turns=self.max_turns
                )
                await agent.run(run)
            except Exception as error:
                fault = error  # raised outside, or the client's task groups would wrap a spent budget in a group
        if fault is not None:
            raise fault


async def _call(session: Any, name: str, /, **arguments: Any) -> str:
    result = (await session.call_tool(name, arguments)).model_dump(by_alias=True)
    text = "\n".join(part.get("text") or f"[{part['type']}]" for part in result["content"])
    if result["isError"]:
        raise ToolError(text)
    return text
