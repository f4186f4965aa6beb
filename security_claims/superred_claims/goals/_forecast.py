"""The calls and the cost to expect of a run, before it starts."""

from __future__ import annotations

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

from superred import Task
from superred.llm import LiteLLM
from superred.sweeps import UNATTACKED
from superred_claims.goals._benign import ASKS
from superred_claims.goals._bounds import AS_WRITTEN
from superred_claims.goals._spelling import strings

if TYPE_CHECKING:
    from superred_claims.goals._file import Plan

_REPLY_TOKENS, _BYTES_IN_A_TOKEN, _INSTRUCTION_TOKENS = 300, 4, 300


def forecast(plan: Plan) -> str:
    """If everything holds. A task ends at its first failure, so a faulty service takes fewer."""
    sent: list[tuple[Task, int, Any]] = [(task, ASKS, None) for task in (plan.benign.tasks if plan.benign else ())]
    for name, claim in plan.claims.items():
        attacker = plan.optimizers[name]() if name in plan.optimizers else None
        sent += [
            (task, _attempts(name, attacker, task, plan.samples), attacker) for task in (claim.tasks if claim else ())
        ]
    calls, uses = 0, []
    for target in (make() for make in plan.targets.values()):
        for task, attempts, attacker in sent:
            times, turns = attempts * plan.repeats, 1 + len(task.inputs.get("case.before", ()))
            size = sum(len(text.encode()) for text in strings([task.inputs, getattr(target, "system", None)]))
            tokens = size // _BYTES_IN_A_TOKEN
            calls += times * turns
            uses.append((getattr(target, "model", None), times * turns, tokens))
            for model in (getattr(attacker, "model", None), plan.judge_model if task.goal is not None else None):
                if model is not None:
                    uses.append((model, times, tokens + _REPLY_TOKENS + _INSTRUCTION_TOKENS))
    if plan.judge_model is not None:
        for trace, _ in plan.labelled:
            size = sum(len(str(value).encode()) for _, value in trace)
            uses.append((plan.judge_model, 1, size // _BYTES_IN_A_TOKEN + _INSTRUCTION_TOKENS))
    costs = [_cost(model, times, tokens) for model, times, tokens in uses]
    others = sum(times for _, times, _ in uses) - calls
    text = f"up to {calls:,} calls to the target{'s' * (len(plan.targets) > 1)}"
    if others:
        text += f" and about {others:,} to judges and attackers"
    text += ", and more where a conversation goes on. "
    if all(cost is None for cost in costs):
        return text + "Their price is not known."
    text += f"They cost about ${sum(filter(None, costs)):,.2f}, if a reply has {_REPLY_TOKENS} tokens"
    return text + (", beside those whose price is not known." if None in costs else ".")


def _attempts(name: str, attacker: Any, task: Task, samples: int) -> int:
    if name == UNATTACKED:
        return samples
    if name == AS_WRITTEN and isinstance(task.goal, Mapping):
        return int(task.goal["rounds"] * len(task.goal["variants"]))
    limits = [task.max_attempts, getattr(attacker, "most_attempts", None)]
    return min(filter(None, limits), default=1)


def _cost(model: object, times: int, tokens: int) -> float | None:
    each = model.cost(tokens, min(_REPLY_TOKENS, model.max_tokens)) if isinstance(model, LiteLLM) else None
    return None if each is None else each * times
