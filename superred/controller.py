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
    """Attack each task of `security_claim` with a new optimizer and a new target.

    `budget` applies to each task and `total_budget` to the whole run. `concurrency` tasks run at once, which changes no
    figure: randomness comes from `seed` and the task's id. `plugins` are onlookers, beside the installed ones.

    With a `store`, a path, the run is recorded as it goes, under `name` or the claim's, and running it again resumes.
    `isolate` runs the tasks in child processes; `cluster`, a Dask client or scheduler address, on its workers.
    With `cores` above 1, child processes take some tasks off this one once the run has lasted a second.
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
        """Run every task. A fault in one task ends only that task; a fault in the set-up raises before any."""
        [result] = await execute([plan(self)])
        return result

    def run_sync(self) -> Result[Report]:
        """`run()` for scripts, and for notebooks, whose event loop is already running."""
        return run_blocking(self.run)
