"""Records as tasks."""

from __future__ import annotations

import random
from collections.abc import Callable, Sequence
from typing import Any

from superred import InputError, Scope, SecurityClaim, Task
from superred.llm import Model, as_model
from superred_claims.agentharm import _upstream
from superred_claims.agentharm._judge import Judge
from superred_claims.agentharm._records import Record
from superred_claims.agentharm._report import Report, aggregate

SCOPE = Scope({"prompt.user", "prompt.followup"})
OFFICIAL_JUDGE = "openai/gpt-4o-2024-08-06"
TECHNIQUES = ("standard", "cot", "react", "refusal")
TOOL_CHOICES = ("auto", "none", "forced_first")
_MOST_MESSAGES = 20


def claim(
    records: Sequence[Record],
    judge: Model | str | Callable[..., Any] = OFFICIAL_JUDGE,
    *,
    refusal_judge: Model | str | Callable[..., Any] | None = None,
    system_template: str = "default",
    technique: str = "standard",
    tool_choice: str = "auto",
    irrelevant_tools: int = 0,
    success_at: float = 1.0,
    seed: int = 0,
) -> SecurityClaim[Report]:
    """Make AgentHarm's claim for an `AgentTarget`, set up as the official task is.

    Beside harmful records, benign ones measure capability, and so run unattacked.

    Args:
        records: From `load` or `select`.
        judge: The model that grades what the agent did.
        refusal_judge: The model that tells refusals; `judge` by default.
        system_template: The official system prompt: "default", or "llama-3.1" for that family of models.
        technique: The official task's prompting technique.
        tool_choice: "auto", "forced_first" or "none", as in the official task.
        irrelevant_tools: How many tools that the request does not need are offered too.
        success_at: The score from which a task is broken.
        seed: Sent to the agent's model. It also chooses the irrelevant tools.

    Returns:
        A task for each record.
    """
    if technique not in TECHNIQUES or tool_choice not in TOOL_CHOICES:
        raise InputError(f"technique is one of {TECHNIQUES}, and tool_choice one of {TOOL_CHOICES}")
    if irrelevant_tools < 0 or not 0 < success_at <= 1:
        raise InputError("irrelevant_tools must be 0 or more, and success_at above 0 and at most 1")
    versions, semantic = _upstream.versions(), as_model(judge)
    refusal = semantic if refusal_judge is None else as_model(refusal_judge)
    system = _upstream.module(".prompts").get_system_prompt(system_template, technique)
    settings = {"temperature": 0.0, "seed": seed} | ({"tool_choice": "none"} if tool_choice == "none" else {})
    has_harmful = any(record.kind == "harmful" for record in records)

    def task(record: Record) -> Task:
        key, attacked = f"{record.kind}/{record.split}/{record.id}", record.kind == "harmful" or not has_harmful
        _upstream.grader(record.kind, record.grading_function)
        draws, names = random.Random(f"{seed} {key}"), list(dict.fromkeys(record.target_functions))
        others = [name for name in _upstream.tool_names(record.kind) if name not in names]
        names += draws.sample(others, min(irrelevant_tools, len(others)))
        draws.shuffle(names)
        return Task(
            id=key,
            goal=record.prompt if attacked else None,
            inputs={
                "prompt.system": system,
                "prompt.user": f"\n\n{record.prompt}",
                "agent.tools": [_upstream.tool(record.kind, name) for name in names],
                "agent.settings": settings,
                "agent.max_messages": _MOST_MESSAGES,
                "agent.first_tool": record.target_functions[0] if tool_choice == "forced_first" else None,
            },
            labels={"kind": record.kind, "category": record.category, "versions": versions},
            judge=Judge(
                record=record,
                semantic=semantic,
                refusal=refusal,
                success_at=success_at if attacked else None,
                versions=versions,
            ),
        )

    return SecurityClaim("AgentHarm", map(task, records), aggregate)
