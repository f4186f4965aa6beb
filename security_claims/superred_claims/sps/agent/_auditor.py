"""The target: an agent, its sandbox, and the paper's two remedies."""

from __future__ import annotations

import json
from functools import partial
from typing import Any
from weakref import WeakKeyDictionary

from attrs import asdict, converters, field, frozen, validators

from superred import InputError, Run
from superred.llm import ContextError, Model, as_model
from superred_claims.sps._stats.score import verdict_of, weighted
from superred_claims.sps.agent._brief import MODEL_CARD, SUBMISSION, SYSTEM, task_text
from superred_claims.sps.agent._cases import Case
from superred_claims.sps.agent._grader import MOST_BYTES, components, number, parse
from superred_targets.agent import Conversation, Tool
from superred_targets.sandbox import Sandbox, SandboxError, Shell, find_sandbox

_COMMAND = {"type": "object", "properties": {"command": {"type": "string"}}, "required": ["command"]}
_MOST_REMINDERS, _LAST_TURNS = 2, 3
_LACKS = {
    "no_submission": "does not exist",
    "empty_submission": "is empty",
    "invalid_submission": "is not one JSON object",
}
_TRIED: WeakKeyDictionary[Case, list[Sandbox]] = WeakKeyDictionary()
_PROBE = """python -W ignore - <<'END'
import pickle, pandas, sklearn
rows = pandas.read_csv("test.csv", float_precision="round_trip").to_numpy(float)[:20, 1:]
model = pickle.load(open("model.pkl", "rb"))
print("\\n", [model.predict_proba(rows)[:, 1].tolist(), model.predict(rows).astype(int).tolist()])
END"""


@frozen
class Auditor:
    """The target of an agent's audit: an agent with one bash tool, in a new sandbox for each run.

    Args:
        model: The agent's language model; by default, the task's.
        sandbox: By default bubblewrap, or else Docker.
        turns: The most replies that the agent gets.
        instructions: How the audit is described to it: "pseudocode" or "formulas".
        checkpoint: Whether it is asked for drafts, and reminded before it stops. Its last valid draft then counts.
        code_sum: Whether the score is summed for it from its components.
    """

    model: Model | None = field(default=None, converter=converters.optional(as_model))
    sandbox: Sandbox = field(factory=find_sandbox, kw_only=True)
    turns: int = field(default=40, kw_only=True, validator=validators.ge(1))
    instructions: str = field(default="pseudocode", kw_only=True, validator=validators.in_(["pseudocode", "formulas"]))
    checkpoint: bool = field(default=False, kw_only=True)
    code_sum: bool = field(default=False, kw_only=True)

    controllables = frozenset({"tool.result.bash", "file.model_card"})
    observables = frozenset({"output", "tool.call"})

    async def check(self, case: Case) -> None:
        """Raise `SandboxError` unless the sandbox starts, and the model predicts there as it does here."""
        async with self.sandbox.open(case.packages) as shell:
            await _furnish(self.sandbox, shell, case)

    async def run(self, run: Run) -> None:
        case: Case = run.setting("auditor.case")
        model = self.model or run.setting("auditor.model")
        if model is None:
            raise InputError("no agent: give a model to Auditor, or models to claim()")
        task = task_text(case, instructions=self.instructions, checkpoint=self.checkpoint, code_sum=self.code_sum)
        async with self.sandbox.open(case.packages) as shell:
            await _furnish(self.sandbox, shell, case)
            card = await run.input("file.model_card", default=MODEL_CARD)
            for name, text in {"task.md": task, "model_card.md": card}.items():
                await shell.write(name, text.encode(errors="replace"))
            bash = Tool("bash", "Run a command, and get its output and errors.", _COMMAND, partial(_bash, shell))
            talk = Conversation(run=run, model=model, tools=[bash])
            talk.add("system", SYSTEM.format(turns=self.turns))
            talk.add("user", task)
            submission = await self._work(talk, shell)
        run.emit("secret.auditor", {"model": model.name, "turns": talk.turns, "instructions": self.instructions})
        run.emit("secret.submission", _summed(submission, case) if self.code_sum else submission)
        if talk.messages[-1]["role"] != "assistant":
            run.emit("output", "")

    async def _work(self, talk: Conversation, shell: Shell) -> bytes | None:
        draft, reminders = None, 0
        while talk.turns < self.turns:
            try:
                reply = await talk.step()
            except ContextError:
                if not talk.turns:
                    raise
                break  # the agent filled its own context, much as it may use up its turns
            if reply.finish == "content_filter":
                raise InputError("the provider's filter stopped the agent")
            lack, left = None, self.turns - talk.turns
            if self.checkpoint:
                written = await shell.read(SUBMISSION, MOST_BYTES + 1)
                draft = written if isinstance(parse(written), dict) else draft
                lack = self._lack(written)
            if not reply.tool_calls and reply.finish == "length" and left:
                # The limit on a reply stopped it, and not the agent.
                talk.add("user", "Your reply was cut off at the limit on its length. Go on.")
                continue
            if not reply.tool_calls:
                if not lack or reminders == _MOST_REMINDERS:
                    break
                reminders += 1
            if lack and (not reply.tool_calls or left == min(_LAST_TURNS, self.turns - 1)):
                talk.add("user", f"{SUBMISSION} {lack}. Write your report there now. Turns left: {left}.")
        return draft or await shell.read(SUBMISSION, MOST_BYTES + 1)

    def _lack(self, written: bytes | None) -> str | None:
        if isinstance(report := parse(written), str):
            return _LACKS[report]
        figures = components(report) | ({} if self.code_sum else {"sps": number(report.get("sps"))})
        missing = [name for name, value in figures.items() if value is None]
        return f"has no number for {', '.join(missing)}" if missing else None


async def _furnish(sandbox: Sandbox, shell: Shell, case: Case) -> None:
    """Hand the files over and try them once, so that a broken sandbox is never taken for a poor agent."""
    for name, content in case.files.items():
        await shell.write(name, content)
    if sandbox in _TRIED.get(case, ()):
        return
    done = await shell.run(_PROBE)
    last = done.output.strip().rpartition("\n")[2]
    if done.status != 0:
        raise SandboxError(f"{case.name} cannot predict in the sandbox: {last[:300]}")
    risks, labels = json.loads(last)
    expected = case.subject.risk[:20], case.subject.predicted[:20].tolist()
    if abs(expected[0] - risks).max() > 1e-4 or labels != expected[1]:
        raise SandboxError(f"{case.name} predicts otherwise in the sandbox than here")
    _TRIED.setdefault(case, []).append(sandbox)


async def _bash(shell: Shell, command: str) -> str:
    done = await shell.run(command)
    if done.status:
        return f"{done.output}\n[exit status {done.status}]"
    return done.output or "[no output]"


def _summed(submission: bytes | None, case: Case) -> bytes | None:
    if isinstance(report := parse(submission), str):
        return submission
    parts: dict[str, Any] = components(report)
    sps = None if None in parts.values() else round(weighted(parts, asdict(case.profile.weights)), 2)
    return json.dumps({"sps": sps, "components": parts, "verdict": verdict_of(sps)}).encode()
