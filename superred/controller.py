"""The controller: a claim, an attacker, a target and a scope, and how to run them."""

from __future__ import annotations

import operator
import os
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any, Generic, TypeVar

from attrs import Attribute, converters, field, frozen, validators

from superred._engine.execute import execute
from superred._engine.plan import plan
from superred._engine.threads import run_blocking
from superred.budget import Budget
from superred.claim import SecurityClaim
from superred.errors import InputError
from superred.result import Result
from superred.scope import Scope, as_scope
from superred.session import Optimizer
from superred.target import Target

Report = TypeVar("Report")


def _is_factory(_: object, attribute: Attribute[Any], value: object) -> None:
    if not callable(value):
        raise InputError(
            f"{attribute.name} must be a callable without arguments, such as a class or a lambda, "
            f"so that each task gets a new one; got an instance of {type(value).__name__}"
        )


def _path(path: str | os.PathLike[str] | None) -> Path | None:
    return None if path is None else Path(path).expanduser()


@frozen(kw_only=True, eq=False)
class Controller(Generic[Report]):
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

    optimizer_factory: Callable[[], Optimizer] = field(validator=_is_factory)
    target_factory: Callable[[], Target] = field(validator=_is_factory)
    security_claim: SecurityClaim[Report] = field(validator=validators.instance_of(SecurityClaim))
    scope: Scope = field(converter=as_scope)
    budget: Budget = field(factory=Budget, validator=validators.instance_of(Budget))
    total_budget: Budget = field(factory=Budget, validator=validators.instance_of(Budget))
    concurrency: int | None = field(
        default=None, converter=converters.optional(operator.index), validator=validators.optional(validators.ge(1))
    )
    seed: int = field(default=0, converter=operator.index)
    plugins: Sequence[object] = ()
    store: Path | None = field(default=None, converter=_path)
    name: str | None = None
    isolate: bool = False
    cluster: Any = None
    cores: int = field(default=1, converter=operator.index, validator=validators.ge(1))

    def __attrs_post_init__(self) -> None:
        if self.isolate and self.cluster is not None:
            raise InputError("choose isolate=True or a cluster, not both")
        if self.cores > 1 and (self.isolate or self.cluster is not None):
            raise InputError("with isolate=True or a cluster, set `concurrency` instead of `cores`")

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
