"""A controller's set-up, checked before any task runs."""

from __future__ import annotations

import operator
import os
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any, Generic, TypeVar

from attrs import Attribute, asdict, converters, field, frozen, validators

from superred._engine.runner import Runner
from superred.budget import Budget
from superred.claim import SecurityClaim
from superred.errors import InputError, ScopeError
from superred.scope import ALWAYS_OFFERED, Scope, as_scope, check_offered
from superred.session import Optimizer
from superred.target import Target, channels
from superred.trace import snapshot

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
class SetUp(Generic[Report]):
    """The fields of a `Controller`, which documents them and adds the ways to run."""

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


class MisfitError(ScopeError):
    """The scope is valid, but this attacker cannot work within it."""


@frozen(kw_only=True, eq=False)
class Plan:
    """`scopes` has the final scope for each of the tasks' own; `target` and `attacker` are samples, never opened."""

    controller: SetUp[Any]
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


def plan(controller: SetUp[Any], **cell: Any) -> Plan:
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


def _attacker(controller: SetUp[Any]) -> Optimizer:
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
