"""Running checked plans: one after another, under one store and one total budget."""

from __future__ import annotations

import math
import os
from collections.abc import AsyncIterator, Callable, Coroutine, Sequence
from contextlib import AbstractAsyncContextManager, ExitStack, asynccontextmanager, suppress
from functools import partial
from typing import TYPE_CHECKING, Any

import anyio
from anyio.lowlevel import checkpoint
from attrs import asdict, evolve

from superred._engine.link import RunTask, Shared, TaskLink, Workers, with_earlier
from superred._engine.plan import Plan
from superred.budget import COUNTED, Account, add, paid
from superred.errors import InputError, StoreError
from superred.plugins import Onlookers
from superred.result import Result, TaskResult, cross_checked
from superred.secrets import protect_environment

if TYPE_CHECKING:
    from superred._store.writer import Writer

_WAITING_AT_ONCE = 8  # tasks in one process gain only while they wait, as for a language model


async def execute(plans: Sequence[Plan]) -> list[Result[Any]]:
    """The plans share the first one's store and total budget."""
    first = plans[0].controller
    protect_environment()
    with ExitStack() as stack:
        writer = None
        if first.store is not None:
            from superred._store.writer import open_writer

            writer = stack.enter_context(open_writer(first.store))
        seconds = first.total_budget.seconds
        deadline = math.inf if seconds is None else anyio.current_time() + seconds
        account = Account(first.total_budget)
        jobs = [_Job(plan, writer, account, deadline) for plan in plans]
        # What earlier processes paid counts, or each restart would renew the budget.
        before = asdict(
            paid(spent for tries in {k: v for job in jobs for k, v in job.earlier_spends()}.values() for spent in tries)
        )
        add(account.used, {unit: before[unit] for unit in COUNTED})
        started: set[str] = set()
        try:
            return [await job.run(started) for job in jobs]
        finally:
            for job in jobs:
                job.leave()


def _is_final(result: TaskResult) -> bool:
    """A judge that lost a call, but still ruled on the rest, asks for another try with the metric `retry`."""
    if not result.broken and any("secret.doubt" in each.trace for each in result.attempts):
        return False  # as after an error: a reply that broke off may come whole
    return result.error is None and not any(each.verdict.metrics.get("retry") is True for each in result.attempts)


class _Job:
    def __init__(self, plan: Plan, writer: Writer | None, account: Account, deadline: float) -> None:
        self._plan, self._deadline = plan, deadline
        self._tasks = plan.controller.security_claim.tasks
        self._onlookers = Onlookers(plan.controller.plugins)
        self._shared = Shared(account=account, writer=writer, halt=self._halt, on_spend=self._spent)
        self._stop = anyio.CancelScope()
        self._fatal: Exception | None = None
        self._ran = False
        self._resumption = None
        self._tries: list[list[TaskResult]] = [[]] * len(self._tasks)
        if writer is not None:
            from superred._store.resume import Resumption

            self._resumption = Resumption(writer, plan.parts, self._tasks)
            self._tries = self._resumption.begin(plan.name, plan.about)

    def earlier_spends(self) -> list[tuple[str, list[Any]]]:
        keys = self._resumption.keys if self._resumption else ()
        return [(key, [each.spent for each in tries]) for key, tries in zip(keys, self._tries, strict=False) if tries]

    def _halt(self, error: Exception) -> None:
        self._fatal = self._fatal or error
        with suppress(RuntimeError):  # from another thread; the task's end stops the run instead
            self._stop.cancel()

    def _spent(self, amounts: Any) -> None:
        self._onlookers.tell("superred_spent", tokens=amounts["tokens"], usd=amounts["usd"])

    async def run(self, started: set[str]) -> Result[Any]:
        """`started` gathers the keys of the tasks that are run, as a later plan may share some, such as baselines."""
        keys = self._resumption.keys if self._resumption else []
        for index, key in enumerate(keys):
            if self._resumption and key in started:
                self._tries[index] = self._resumption.tries(index)
        claim = self._plan.controller.security_claim
        self._onlookers.tell("superred_run_started", claim=claim)
        results: dict[int, TaskResult] = {}
        for index, tries in enumerate(self._tries):
            if tries and _is_final(tries[-1]):
                results[index] = with_earlier(tries[-1], tuple(tries[:-1]))
                self._onlookers.tell("superred_task_finished", task_result=results[index])
        pending = [index for index in range(len(self._tasks)) if index not in results]
        started.update(key for index, key in enumerate(keys) if index not in results)
        if pending:
            await self._run_all(pending, results)
        if self._fatal is not None:
            raise self._fatal
        await checkpoint()
        ordered = cross_checked(results[index] for index in range(len(self._tasks)))
        result = Result(
            claim=claim.name, task_results=ordered, aggregate=claim.aggregate, reused=len(ordered) - len(pending)
        )
        self._onlookers.tell("superred_run_finished", result=result)
        return result

    async def _run_all(self, pending: list[int], results: dict[int, TaskResult]) -> None:
        """Add the `pending` tasks' results to `results`, unless the run is stopped first."""
        controller = self._plan.controller
        if controller.cores > 1:
            pending.sort(key=lambda index: not self._tasks[index].slow)
        waiting = iter(pending)

        async def do_next(run_task: RunTask) -> bool:
            """Run the next task that waits, and say whether to go on."""
            await checkpoint()
            index = next(waiting, None)
            if index is None:
                return False
            results[index] = await self._one(index, run_task)
            if self._fatal is not None:
                self._stop.cancel()
                return False
            self._onlookers.tell("superred_task_finished", task_result=results[index])
            if len(results) == len(self._tasks):
                self._stop.cancel()  # a helper that is still starting is not waited for
            return True

        async def work(run_task: RunTask) -> None:
            while await do_next(run_task):
                pass

        self._ran = True
        helpers = self._helpers(pending)
        async with self._workers(pending) as (run_task, suitable):
            with self._stop:
                async with anyio.create_task_group() as group:
                    for helper in helpers:
                        group.start_soon(helper, do_next, run_task)
                    for _ in range(min(controller.concurrency or suitable, len(pending))):
                        group.start_soon(work, run_task)

    async def _one(self, index: int, run_task: RunTask) -> TaskResult:
        key = self._resumption.keys[index] if self._resumption else ""
        link = TaskLink(self._shared, self._tasks[index], key, tuple(self._tries[index]))
        if anyio.current_time() < self._deadline:
            with anyio.CancelScope(deadline=self._deadline):
                result = await run_task(index, link)
                if self._fatal is not None and result.error is None:
                    result = evolve(result, status="error", error="the run was stopped")
                return link.finish(result)
        return link.finish(link.so_far("timeout", "the whole run's time was up"))

    def _packed(self, pending: list[int]) -> bytes:
        from superred._remote.job import pack

        jobs = {index: (self._tasks[index], self._plan.scopes[self._tasks[index].scope]) for index in pending}
        return pack(self._plan.runner, jobs)

    def _helpers(self, pending: list[int]) -> list[Callable[..., Coroutine[Any, Any, None]]]:
        """One for each further core, or none if the run cannot be sent to another process."""
        count = min(self._plan.controller.cores, len(pending)) - 1
        if not count:
            return []
        from superred._remote.helpers import lend_a_hand

        at_once = any(self._tasks[index].slow for index in pending)
        try:
            return [partial(lend_a_hand, self._packed(pending), at_once)] * count
        except InputError:
            return []

    def _workers(self, pending: list[int]) -> AbstractAsyncContextManager[Workers]:
        controller = self._plan.controller
        if controller.cluster is None and not controller.isolate:
            return self._in_this_process()
        payload = self._packed(pending)
        if controller.isolate:
            from superred._remote.processes import processes

            return processes(payload, controller.budget.seconds, os.cpu_count() or 1)
        from superred._remote.cluster import cluster

        return cluster(controller.cluster, payload, self._halt)

    @asynccontextmanager
    async def _in_this_process(self) -> AsyncIterator[Workers]:
        runner, tasks, scopes = self._plan.runner, self._tasks, self._plan.scopes
        at_once = _WAITING_AT_ONCE if self._plan.controller.cores == 1 else 1
        yield (lambda index, link: runner.run(tasks[index], scopes[tasks[index].scope], link)), at_once

    def leave(self) -> None:
        if self._resumption is not None and self._ran:
            with suppress(StoreError):  # it only saves work, and must not hide the error that ended the run
                self._resumption.end()
        self._shared.writer = None  # an abandoned thread may still try to record
