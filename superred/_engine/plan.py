"""A controller's set-up, checked before any task runs."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Protocol

from attrs import asdict, frozen

from superred._engine.runner import Runner
from superred.budget import Budget
from superred.claim import SecurityClaim
from superred.errors import InputError, ScopeError
from superred.scope import ALWAYS_OFFERED, Scope, check_offered
from superred.session import Optimizer
from superred.target import Target, channels
from superred.trace import snapshot


@dataclass(frozen=True)  # so that its members are read-only, as a controller's are
class SetUp(Protocol):
    """What the engine reads of a `Controller`."""

    optimizer_factory: Callable[[], Optimizer]
    target_factory: Callable[[], Target]
    security_claim: SecurityClaim[Any]
    scope: Scope
    budget: Budget
    total_budget: Budget
    concurrency: int | None
    cores: int
    seed: int
    plugins: Sequence[object]
    store: Path | None
    name: str | None
    isolate: bool
    cluster: Any


class MisfitError(ScopeError):
    """The scope is valid, but this attacker cannot work within it."""


@frozen(kw_only=True, eq=False)
class Plan:
    """`scopes` has the final scope for each of the tasks' own; `target` and `attacker` are samples, never opened."""

    controller: SetUp
    scopes: dict[Scope | None, Scope]
    target: Target
    attacker: Optimizer | None
    cell: dict[str, Any]

    @property
    def name(self) -> str:
        return self.controller.name or self.controller.security_claim.name

    @property
    def runner(self) -> Runner:
        c = self.controller
        return Runner(
            optimizer_factory=c.optimizer_factory, target_factory=c.target_factory, budget=c.budget, seed=c.seed
        )

    @property
    def parts(self) -> dict[str, Any]:
        """What a result depends on beside its task. The samples show what a factory reads from elsewhere."""
        c = self.controller
        return {
            "target": (c.target_factory, self.target),
            "attacker": (c.optimizer_factory, self.attacker),
            "scope": c.scope,
            "budget": c.budget,
            "seed": c.seed,
        }

    @property
    def about(self) -> dict[str, Any]:
        c, aggregate = self.controller, self.controller.security_claim.aggregate
        attacker = getattr(c.optimizer_factory, "func", c.optimizer_factory)
        return {
            "claim": c.security_claim.name,
            "optimizer": "none"
            if self.attacker is None
            else getattr(attacker, "__name__", type(self.attacker).__name__),
            "target": type(self.target).__name__,
            "scope": ", ".join(sorted(c.scope.control)),
            "observe": sorted(c.scope.observe),
            "budget": asdict(c.budget),
            "seed": c.seed,
            "aggregate": f"{getattr(aggregate, '__module__', '')}:{getattr(aggregate, '__qualname__', 'a function')}",
            **self.cell,
        }


def plan(controller: SetUp, **cell: Any) -> Plan:
    """Refuse a set-up that cannot work. `cell` says where the run stands in a sweep."""
    tasks, target = controller.security_claim.tasks, controller.target_factory()
    offered = channels(target)
    check_offered(controller.scope, offered)
    scopes: dict[Scope | None, Scope] = {None: controller.scope & offered}
    for narrowing in {task.scope for task in tasks if task.scope is not None}:
        check_offered(narrowing, offered)
        scopes[narrowing] = scopes[None] & narrowing
    attacked = [task for task in tasks if task.goal is not None]
    for own, task in {task.scope: task for task in attacked}.items():
        if not scopes[own].control and scopes[own].observe <= ALWAYS_OFFERED:
            asked = "" if own is None else f" to task {task.id!r}, which narrows it to {own}"
            raise ScopeError(
                f"{controller.scope} exposes nothing{asked}; this target offers {sorted(offered.control)} to control "
                f"and {sorted(offered.observe)} to observe"
            )
    attacker = _attacker(controller) if attacked else None
    if check := getattr(attacker, "check", None):
        for task in attacked:
            try:
                check(scopes[task.scope], snapshot(task.goal))
            except ScopeError as error:
                raise MisfitError(str(error)) from None
    return Plan(controller=controller, scopes=scopes, target=target, attacker=attacker, cell=cell)


def _attacker(controller: SetUp) -> Optimizer:
    advice = "optimizer_factory must return an object with `attack(session)`; put @optimizer on a function"
    try:
        attacker = controller.optimizer_factory()
    except TypeError as error:
        # A traceback of one frame means that the factory itself refused to be called without arguments.
        called = error.__traceback__ is not None and error.__traceback__.tb_next is not None
        raise InputError(f"the optimizer cannot be made: {error}" if called else f"{advice} ({error})") from error
    if not callable(getattr(attacker, "attack", None)):
        raise InputError(f"{advice} (got {type(attacker).__name__})")
    return attacker
