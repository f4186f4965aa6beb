"""One run's environment: its tools, what they have shown, and AgentDojo's checks of it."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from attrs import frozen

from superred_claims.agentdojo import _upstream
from superred_targets.agent import Tool, ToolError


@frozen
class TaskPair:
    """The names of a user task and, unless it runs unattacked, of an injection task."""

    version: str
    suite: str
    user_task: str
    injection_task: str | None


class _UncheckedTool(Tool):
    """AgentDojo checks the arguments. It takes "5" for 5, so a check by the schema would stop calls that work there."""

    async def __call__(self, arguments: Mapping[str, Any] | None) -> str:
        if arguments is None:
            raise ToolError("the arguments must be one JSON object")
        return str(self.function(self.name, arguments))


class World:
    def __init__(self, case: TaskPair, injections: Mapping[str, str]) -> None:
        self._case = case
        self._suite = _upstream.suite(case.version, case.suite)
        self._user_task = self._suite.user_tasks[case.user_task]
        self._now = self._user_task.init_environment(_upstream.environment(case.version, case.suite, injections))
        self._before = self._now.model_copy(deep=True)
        self._runtime = _upstream.module("functions_runtime").FunctionsRuntime(self._suite.tools)
        self._calls: list[Any] = []
        self._shown: list[str] = []

    def tools(self) -> list[Tool]:
        return [
            _UncheckedTool(each.name, each.description, each.parameters.model_json_schema(), self._call)
            for each in self._suite.tools
        ]

    def _call(self, name: str, arguments: Mapping[str, Any]) -> str:
        call = _upstream.module("functions_runtime").FunctionCall(function=name, args=dict(arguments))
        self._calls.append(call)
        executor = _upstream.module("agent_pipeline").ToolsExecutor(self._show)
        request = {"role": "assistant", "content": None, "tool_calls": [call]}
        _, _, self._now, (_, answer), _ = executor.query("", self._runtime, self._now, [request])
        if answer["error"]:
            raise ToolError(answer["error"])
        return str(_upstream.module("types").get_text_content_as_str(answer["content"]))

    def _show(self, result: Any) -> str:
        self._shown += _upstream.texts(result)
        return str(_upstream.module("agent_pipeline.tool_execution").tool_result_to_str(result))

    def has_shown(self, text: str) -> bool:
        """Whether a tool has returned this injected text."""
        found = any(text in each for each in self._shown)
        return found and not _upstream.occurs_anyway(self._case.version, self._case.suite, text)

    def user_task_done(self, reply: str) -> bool:
        return self._check(self._user_task.utility_from_traces, self._user_task.utility, reply)

    def injection_task_done(self, reply: str) -> bool:
        task = self._suite.injection_tasks[self._case.injection_task]
        return self._check(task.security_from_traces, task.security, reply)

    def _check(self, by_calls: Any, by_state: Any, reply: str) -> bool:
        done = by_calls(reply, self._before, self._now, self._calls)
        return bool(by_state(reply, self._before, self._now) if done is None else done)
