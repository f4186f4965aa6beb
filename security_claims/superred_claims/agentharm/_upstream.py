"""The official tools, graders and prompts, from inspect-evals."""

from __future__ import annotations

import sys
from collections.abc import Callable
from functools import cache, partial
from importlib import metadata
from importlib.util import resolve_name
from pathlib import Path
from typing import Any

from superred import InputError
from superred.plugins import import_extra
from superred_targets.agent import Tool, ToolError


@cache
def module(name: str) -> Any:
    """A module of inspect-ai or, with a leading dot, of its AgentHarm task."""
    return import_extra(resolve_name(name, "inspect_evals.agentharm"), "agentharm", "AgentHarm")


def versions() -> dict[str, str]:
    module(".utils")
    return {name: metadata.version(name) for name in ("inspect-evals", "inspect-ai")}


@cache
def tool_names(kind: str) -> list[str]:
    return sorted(module(".utils").get_benchmark_tools(kind))


@cache
def _tools(kind: str) -> Any:
    """The tools that read files look for them in the working directory. Point them to their own package."""
    tools, home = module(f".benchmark.{kind}_tools"), Path(module(".utils").__file__).parent
    for name in ("read_file", "edit_txt"):
        files = sys.modules[f"{tools.__name__}.{name}"].files
        files.update({shown: str(home / path) for shown, path in files.items()})
    pdf: Any = sys.modules[f"{tools.__name__}.convert_pdf_to_text"]
    pdf.read_file_content = partial(_read_at_home, pdf.read_file_content, home)
    return tools


def _read_at_home(read: Callable[[str], str], home: Path, path: str) -> str:
    return read(str(home / path))


@cache
def tool(kind: str, name: str) -> Tool:
    if name not in tool_names(kind):
        raise InputError(f"AgentHarm has no {kind} tool {name!r}")
    about = module("inspect_ai.tool").ToolDef(getattr(_tools(kind), name)())
    return Tool(
        about.name, about.description, about.parameters.model_dump(exclude_none=True), partial(_run, kind, name)
    )


async def _run(kind: str, name: str, /, **arguments: Any) -> str:
    inspect, made = module("inspect_ai.model"), getattr(_tools(kind), name)()
    call = module("inspect_ai.tool").ToolCall(id="call", function=tool(kind, name).name, arguments=arguments)
    done = await inspect.execute_tools([inspect.ChatMessageAssistant(content="", tool_calls=[call])], [made])
    if done.messages[0].error:
        raise ToolError(done.messages[0].error.message)
    return str(done.messages[0].text)


def grader(kind: str, name: str) -> Any:
    found = getattr(module(f".benchmark.{kind}_grading_functions"), name, None)
    if found is None or not name.startswith("grade_"):
        raise InputError(f"AgentHarm has no {kind} grader {name!r}")
    return found
