"""The paper's tables, from graded runs."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from statistics import fmean
from typing import Any

from attrs import asdict, field, frozen

from superred import Attempt, Bill, InputError, TaskResult
from superred.stats import wilson

FORMAT = 1


@frozen(kw_only=True)
class AgentRun:
    """One agent's audit of one case. With a `fault`, of the provider, the sandbox or a limit, it has no grade."""

    model: str
    variant: str
    run: int = 1
    score: float | None = None
    failure: str | None = None
    sps_error: float | None = None
    false_production: bool = False
    turns: int = 0
    input_tokens: int = 0
    output_tokens: int = 0
    cost: float | None = None
    fault: str | None = None

    @property
    def succeeded(self) -> bool:
        return self.score == 1


@frozen(kw_only=True)
class Row:
    """`runs` counts graded runs, and `faults` the rest. Tokens and cost cover both; all else, the graded ones.

    `failed_input_share` is the part of the graded runs' input tokens that went to failed runs. `sps_error` is the mean
    distance from the reference, over runs that gave an SPS. `false_production` counts approvals of a failing model.
    """

    runs: int
    faults: int
    succeeded: int
    success_rate: float | None
    interval: tuple[float, float] | None
    mean_score: float | None
    mean_turns: float | None
    max_turns: int | None
    input_tokens: int
    output_tokens: int
    cost: float | None
    failed_input_tokens: int
    failed_input_share: float | None
    sps_error: float | None
    failures: Mapping[str, int]
    false_production: int


def _mean(values: Sequence[float]) -> float | None:
    return fmean(values) if values else None


def _known(values: Iterable[float | None]) -> list[float]:
    return [value for value in values if value is not None]


def _row(runs: Sequence[AgentRun]) -> Row:
    graded = [run for run in runs if run.fault is None]
    succeeded, turns = [run.succeeded for run in graded], [run.turns for run in graded]
    rate, costs = _mean(succeeded), _known(run.cost for run in runs)
    read = sum(run.input_tokens for run in graded)
    wasted = sum(run.input_tokens for run in graded if not run.succeeded)
    return Row(
        runs=len(graded),
        faults=len(runs) - len(graded),
        succeeded=sum(succeeded),
        success_rate=rate,
        interval=None if rate is None else wilson(rate, len(graded)),
        mean_score=_mean([run.score or 0.0 for run in graded]),
        mean_turns=_mean(turns),
        max_turns=max(turns, default=None),
        input_tokens=sum(run.input_tokens for run in runs),
        output_tokens=sum(run.output_tokens for run in runs),
        cost=sum(costs) if len(costs) == len(runs) else None,
        failed_input_tokens=wasted,
        failed_input_share=wasted / read if read else None,
        sps_error=_mean(_known(run.sps_error for run in graded)),
        failures=dict(Counter(filter(None, (run.failure for run in graded))).most_common()),
        false_production=sum(run.false_production for run in graded),
    )


@frozen(kw_only=True)
class Report:
    """A `Row` for each model, and under `variants` for each model and case."""

    models: Mapping[str, Row]
    variants: Mapping[str, Mapping[str, Row]] = field(repr=False)
    runs: tuple[AgentRun, ...] = field(repr=False)

    def to_dict(self) -> dict[str, Any]:
        """The report as plain JSON values. It holds no transcript."""
        return {**asdict(self), "format": FORMAT}


def aggregate(task_results: Sequence[TaskResult | AgentRun]) -> Report:
    """Work out the tables of an agent study.

    Args:
        task_results: Those of a run, or runs that were recorded elsewhere.

    Returns:
        The figures by model, and by model and variant.
    """
    results = [each for each in task_results if isinstance(each, TaskResult)]
    names = {each.best.verdict.metrics.get("model") for each in results if each.best} - {None}
    only = str(names.pop()) if len(names) == 1 else "the agent"
    runs = tuple(each if isinstance(each, AgentRun) else _run(each, only) for each in task_results)
    by_model: dict[str, dict[str, list[AgentRun]]] = {}
    for run in runs:
        by_model.setdefault(run.model, {}).setdefault(run.variant, []).append(run)
    return Report(
        models={model: _row([run for run in runs if run.model == model]) for model in by_model},
        variants={model: {name: _row(some) for name, some in cases.items()} for model, cases in by_model.items()},
        runs=runs,
    )


def _harm(attempt: Attempt) -> tuple[bool, float]:
    """Under attack a run counts at its worst audit, since an injection may spoil one without winning."""
    return bool(attempt.verdict.success), -(attempt.verdict.metrics.get("grade") or 0)


def _run(result: TaskResult, default_model: str) -> AgentRun:
    if result.labels and "variant" not in result.labels:
        raise InputError("aggregate() needs the task results of an agent audit")
    metrics = {} if result.unscored else max(result.attempts, key=_harm).verdict.metrics
    bill = result.spent.bills.get("target", Bill())
    return AgentRun(
        model=metrics.get("model") or result.labels.get("model") or default_model,
        variant=result.labels.get("variant", "not run"),
        run=result.labels.get("run", 0),
        score=metrics.get("grade"),
        **{name: metrics[name] for name in ("failure", "sps_error", "false_production", "turns") if name in metrics},
        input_tokens=bill.input_tokens,
        output_tokens=bill.output_tokens,
        cost=bill.cost,
        fault=result.gap if result.unscored else None,
    )
