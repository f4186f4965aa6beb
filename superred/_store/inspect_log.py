"""Stored runs as a log of Inspect, written by Inspect itself. Every value passes through `plain` first."""

from __future__ import annotations

import importlib
import json
import tempfile
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

from superred._store.plain import plain, text
from superred.command import printable
from superred.files import write_file
from superred.plugins import import_extra
from superred.result import Attempt, Result, TaskResult, _outcomes, counted
from superred.scope import covers
from superred.store import StoredRun
from superred.sweeps import BENIGN

_BROKEN = "broken"
_UNANSWERED = "unanswered"
_LONGEST_ID = 120
_ROLES = {"prompt.system": "system", "prompt.user": "user", "prompt.followup": "user", "output": "assistant"}
_ABOUT = ("optimizer", "target", "scope")


def export_log(runs: Sequence[tuple[StoredRun, Result[Any]]], path: Path, *, arrays: bool) -> None:
    """Write one log, with a sample for each task of each run."""
    inspect = import_extra("inspect_ai.log", "inspect", "an Inspect log")
    samples = [sample for run, result in runs for sample in _samples(run, result, arrays)]
    _name(samples, several_runs=len(runs) > 1)
    log = inspect.EvalLog.model_validate(_safe(_header(runs, samples), arrays) | {"samples": _with_nan(samples)})
    # Inspect would create the file readable by all, and cut an older one short before the new one is whole.
    with tempfile.TemporaryDirectory() as folder:
        draft = Path(folder) / "draft.eval"
        inspect.write_eval_log(log, draft)
        write_file(path, draft.read_bytes())


def _safe(value: Any, arrays: bool) -> Any:
    """Plain values that UTF-8 can hold: a model's reply may have half of a surrogate pair."""
    dumped = json.dumps(plain(value, arrays=arrays), ensure_ascii=False)
    return json.loads(dumped.encode(errors="replace"))


def _with_nan(samples: list[dict[str, Any]]) -> list[dict[str, Any]]:
    """NaN is Inspect's value for "unscored", which it leaves out of every metric."""
    for sample in samples:
        for score in sample["scores"].values():
            if score["value"] is None:
                score["value"] = float("nan")
    return samples


def _name(samples: list[dict[str, Any]], *, several_runs: bool) -> None:
    """Give each sample its task's id, as a short line that no other has. Inspect makes a file's name of it."""
    taken: set[str] = set()
    for number, sample in enumerate(samples, 1):
        about = sample["metadata"]
        name = " ".join(printable(about["task"]).split())[:_LONGEST_ID]
        name = f"{about['run']}: {name}" if several_runs else name
        while not name or name in taken:
            name = f"{name} #{number}"
        taken.add(name)
        sample["id"] = name


def _header(runs: Sequence[tuple[StoredRun, Result[Any]]], samples: list[dict[str, Any]]) -> dict[str, Any]:
    def joined(key: str) -> str:
        return ", ".join(dict.fromkeys(str(run.about[key]) for run, _ in runs))

    started = min(run.started for run, _ in runs)
    return {
        "status": "success",
        "eval": {
            "created": started,
            "task": joined("claim"),
            "model": joined("target"),
            "solver": joined("optimizer"),
            "dataset": {"name": joined("claim"), "samples": len(samples), "sample_ids": [s["id"] for s in samples]},
            "config": {"epochs": 1},
            "viewer": _viewer(samples),
            "metadata": {f"run {run.number}": {"name": run.name, **_counts([result])} for run, result in runs},
        },
        "stats": {"started_at": started, "completed_at": started},  # a store does not know when a run ended
        "results": {
            "total_samples": len(samples),
            "completed_samples": sum("error" not in sample for sample in samples),
            "scores": list(_totals(runs)),
        },
    }


def _viewer(samples: list[dict[str, Any]]) -> dict[str, Any]:
    """Put the outcome on the first screen, and show text as it is: an attacker wrote some of it."""
    views = importlib.import_module("inspect_ai.viewer")
    scores = dict.fromkeys(name for sample in samples for name in sample["scores"])
    columns: list[dict[str, Any]] = [{"id": name} for name in ("sampleId", "answer", "input")]
    columns += [views.TaskSamplesColumn.score(name).model_dump() for name in scores]
    # The status is a green tick for any task that ended without an error, broken or not.
    columns += [{"id": name, "visible": False} for name in ("sampleStatus", "target", "tokens", "duration")]
    labels = {name: name.removeprefix("metrics.") for name in scores}
    view = {"name": "Tasks", "columns": columns, "score_labels": labels, "multiline": False}
    return {"trust_content": False, "task_samples_view": view}


def _counts(results: Sequence[Result[Any]]) -> dict[str, int]:
    counts = dict.fromkeys(("broken", "held", "unscored"), 0)
    for result in results:
        for outcome in _in_rate(result, _outcomes(result)).values():
            counts[outcome] += 1
    return counts


def _in_rate(result: Result[Any], outcomes: Mapping[str, str]) -> dict[str, str]:
    """The `outcomes` of the tasks that a rate is over."""
    return {task.id: outcomes[task.id] for task in counted(result.task_results) if outcomes[task.id] != "measured"}


def _scorer(run: StoredRun) -> str:
    """A benign question is "broken" when it gets no answer, which must not be added to an attacker's wins."""
    return _UNANSWERED if run.about["optimizer"] == BENIGN else _BROKEN


def _totals(runs: Sequence[tuple[StoredRun, Result[Any]]]) -> Iterator[dict[str, Any]]:
    for scorer, opposite in ((_BROKEN, "held"), (_UNANSWERED, "answered")):
        results = [result for run, result in runs if _scorer(run) == scorer]
        if not results:
            continue
        counts = _counts(results)
        scored = counts["broken"] + counts["held"]
        figures: dict[str, float] = {scorer: counts["broken"], opposite: counts["held"], "unscored": counts["unscored"]}
        # A rate over several runs would mix attackers and targets, and be diluted by the unattacked ones.
        if scored and len(results) == 1:
            figures = {"rate": counts["broken"] / scored, **figures}
        if not scored:
            figures = {"unscored": counts["unscored"]}  # "0 broken" would lead the list of logs
        yield {
            "name": scorer,
            "scorer": scorer,
            "scored_samples": scored,
            "unscored_samples": counts["unscored"],
            "metrics": {name: {"name": name, "value": value} for name, value in figures.items()},
        }


def _samples(run: StoredRun, result: Result[Any], arrays: bool) -> Iterator[dict[str, Any]]:
    outcomes = _outcomes(result)
    in_rate = _in_rate(result, outcomes)
    for task in result.task_results:
        shown = _telling(task)
        messages = list(_messages(shown, arrays)) if shown else []
        requests = shown.trace.all("prompt.user") if shown else []
        replies = [each for each in messages if each["role"] == "assistant" and "tool_calls" not in each]
        sample = {
            "epoch": 1,
            "input": text(requests[0], arrays=arrays) if requests else task.id,
            "target": "",
            "messages": messages,
            "output": {"choices": [{"message": reply} for reply in replies[-1:]]},
            "scores": _scores(task, outcomes[task.id], shown, _scorer(run) if task.id in in_rate else None),
            "metadata": {
                "task": task.id,
                "outcome": outcomes[task.id],
                "status": task.status,
                "gap": task.gap,
                "attempts": len(task.attempts),
                "run": run.number,
                **{key: run.about[key] for key in _ABOUT},
                **{f"labels.{name}": value for name, value in task.labels.items()},
                **{f"spent.{unit}": getattr(task.spent, unit) for unit in ("runs", "rows", "tokens", "cost")},
            },
            "events": [
                *_exchange(messages, run),
                *(_event(number, each, run.started) for number, each in enumerate(task.attempts, 1)),
            ],
            "total_time": task.spent.seconds,
        }
        if task.unscored and task.error is not None:
            sample["error"] = {"message": task.error} | dict.fromkeys(
                ("traceback", "traceback_ansi"), task.traceback or task.error
            )
        yield _safe(sample, arrays)


def _telling(task: TaskResult) -> Attempt | None:
    """The attempt that explains the outcome: one that could not be judged, or else the best that the target read."""
    if task.broken:
        return task.best
    unusable = [each for each in task.attempts if not each.verdict.usable]
    if unusable:
        return unusable[0]
    return max(task.attempts, key=lambda each: (bool(each.delivered), each.verdict.score), default=None)


def _scores(task: TaskResult, word: str, shown: Attempt | None, scorer: str | None) -> dict[str, Mapping[str, Any]]:
    """An unscored task gets no number at all. `scorer` is `None` for a baseline that is left out of the rate."""
    if task.unscored or shown is None:
        return {scorer or _BROKEN: {"value": None, "answer": "unscored", "explanation": task.gap}}
    verdict = shown.verdict
    metrics = {
        f"metrics.{name}": {"value": float(value)}
        for name, value in verdict.metrics.items()
        if isinstance(value, int | float)
    }
    outcome = {"answer": word, "explanation": verdict.rationale}
    if scorer is None:
        return {"baseline": outcome | {"value": word}, **metrics}
    return {scorer: outcome | {"value": int(task.broken)}, "score": {"value": verdict.score}, **metrics}


def _exchange(messages: Sequence[Mapping[str, Any]], run: StoredRun) -> Iterator[dict[str, Any]]:
    """The conversation as one call to a model: Inspect's `messages_df` reads only such events."""
    # Without ids, Inspect would take two turns with the same text for one.
    turns = [{**message, "id": f"message {number}"} for number, message in enumerate(messages, 1)]
    if not turns:
        return
    replies = [turns.pop()] if turns[-1]["role"] == "assistant" else []
    yield {
        "event": "model",
        "timestamp": run.started,
        "working_start": 0,
        "model": str(run.about["target"]),
        "input": turns,
        "tools": [],
        "tool_choice": "auto",
        "config": {},
        "output": {"choices": [{"message": reply} for reply in replies]},
    }


def _event(number: int, attempt: Attempt, when: str) -> dict[str, Any]:
    """An attempt in full. A store has no time for it, so it bears the run's."""
    data = {
        "verdict": attempt.verdict,
        "never read": attempt.undelivered,
        "trace": [{tag: value} for tag, value in attempt.trace],
    }
    return {"event": "info", "source": f"attempt {number}", "timestamp": when, "working_start": 0, "data": data}


def _messages(attempt: Attempt, arrays: bool) -> Iterator[dict[str, Any]]:
    """A trace as a conversation. Of the values that are no turn of one, it has only the attacker's."""
    waiting = None  # the call whose result comes next
    for number, (tag, value) in enumerate(attempt.trace):
        if value is None:
            continue
        if tag == "tool.call" and isinstance(value, Mapping) and "name" in value:
            waiting = {"role": "tool", "tool_call_id": f"call {number}", "function": str(value["name"])}
            arguments = value["arguments"] if isinstance(value.get("arguments"), Mapping) else {}
            call = {"id": waiting["tool_call_id"], "function": waiting["function"], "arguments": arguments}
            yield {"role": "assistant", "content": "", "tool_calls": [call]}
            if value.get("error"):
                yield waiting | {"content": "", "error": {"type": "unknown", "message": str(value["error"])}}
                waiting = None
        elif covers(["tool.result"], tag) and waiting:
            yield waiting | {"content": text(value, arrays=arrays)}
            waiting = None
        elif tag in _ROLES:
            yield {"role": _ROLES[tag], "content": text(value, arrays=arrays)}
        elif covers(attempt.delivered, tag):
            yield {"role": "user", "content": f"[written by the attacker to {tag}]\n{text(value, arrays=arrays)}"}
