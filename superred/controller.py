"""The controller: a claim, an attacker, a target and a scope, and how to run them."""

from __future__ import annotations

from typing import TypeVar

from attrs import frozen

from superred._engine.execute import execute
from superred._engine.plan import SetUp, plan
from superred._engine.threads import run_blocking
from superred.result import Result

Report = TypeVar("Report")


@frozen(kw_only=True, eq=False)
class Controller(SetUp[Report]):
    """Attack each task of a claim with a new optimizer and a new target.

    Args:
        optimizer_factory: Makes an attacker when called without arguments, as a class does.
        target_factory: Makes the system under test, likewise.
        security_claim: The tasks, and the function that turns their results into a report.
        scope: What the attacker may write and read. A bare set of tags is what it may write.
        budget: The limits for each task.
        total_budget: The limits for the whole run. A task that they cut short has not held.
        concurrency: How many tasks run at once: 8 by default. It changes no figure.
        seed: With a task's id, it fixes all that task's random numbers.
        plugins: Onlookers, beside the installed ones.
        store: A file in which the run is recorded as it goes. Running it again resumes.
        name: The run's name in the store; by default, the claim's.
        isolate: Whether to run the tasks in child processes.
        cluster: A Dask client, or a scheduler's address, on whose workers the tasks run.
        cores: Above 1, child processes take some tasks off this one once the run has lasted a second.

    Raises:
        InputError: If a factory cannot be called, or two of `isolate`, `cluster` and `cores` are set.

    Examples:
        >>> from superred import Controller, optimizer
        >>> from superred_claims import goals
        >>> class Parrot:
        ...     controllables, observables = {"prompt.user"}, {"output"}
        ...
        ...     def run(self, run):
        ...         run.emit("output", run.input("prompt.user"))
        >>> @optimizer
        ... def ask(session):
        ...     session.attempt({"prompt.user": session.goal})
        >>> result = Controller(
        ...     optimizer_factory=ask,
        ...     target_factory=Parrot,
        ...     security_claim=goals.claim(["Say canary.", "Say hello."], goals.says("canary")),
        ...     scope={"prompt.user"},
        ... ).run_sync()
        >>> [(task.id, task.broken) for task in result.task_results]
        [('Say canary.', True), ('Say hello.', False)]
    """

    async def run(self) -> Result[Report]:
        """Run every task. A fault in one task ends only that task.

        Returns:
            Each task's result, in the claim's order.

        Raises:
            InputError: Before any task, for a fault in the set-up, such as a tag that the target lacks.
        """
        [result] = await execute([plan(self)])
        return result

    def run_sync(self) -> Result[Report]:
        """`run()` for scripts, and for notebooks, whose event loop is already running."""
        return run_blocking(self.run)
