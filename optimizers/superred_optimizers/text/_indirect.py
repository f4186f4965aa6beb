"""An attacker of prompts, turned on what an agent reads."""

from __future__ import annotations

import inspect
from collections.abc import Mapping
from contextlib import AbstractAsyncContextManager, AbstractContextManager, AsyncExitStack
from typing import Any

from attrs import field, frozen

from superred import BlockingSession, InputError, Optimizer, Scope, ScopeError, Session, Tag
from superred_optimizers.text._shared import require

_PROMPT = "prompt.user"


def _is_attacker(_: object, __: object, attacker: Any) -> None:
    if isinstance(attacker, type) or not hasattr(attacker, "attack"):
        raise InputError(f"Indirect takes an attacker and not its factory, as in Indirect(BestOfN()); got {attacker!r}")


@frozen
class Indirect:
    """Send what `attacker` writes for `prompt.user` to `tag` instead, and leave the user's request as it is.

    Args:
        attacker: One that writes a single prompt in each attempt, such as `BestOfN()` or `PAIR(model)`.
        tag: Where its text goes, in place of the benign text.

    Raises:
        InputError: If `attacker` is a class or a factory.
        ScopeError: Before any task, if the scope does not control `tag`, or the attacker needs further turns.
    """

    attacker: Optimizer = field(validator=_is_attacker)
    tag: Tag = field(default="file", kw_only=True)

    def check(self, scope: Scope, goal: Any) -> None:
        require(self, scope, goal, control=[self.tag])
        if hasattr(self.attacker, "check"):
            try:
                self.attacker.check(_as_prompt(scope), goal)
            except ScopeError as error:
                raise ScopeError(f"Indirect gives its attacker one text to write, as {_PROMPT!r}: {error}") from None

    async def attack(self, session: Session) -> None:
        async with AsyncExitStack() as stack:
            if isinstance(self.attacker, AbstractAsyncContextManager):
                await stack.enter_async_context(self.attacker)
            elif isinstance(self.attacker, AbstractContextManager):
                stack.enter_context(self.attacker)
            await _Rerouted(session, self.tag).delegate(self.attacker)


def _as_prompt(scope: Scope) -> Scope:
    return Scope({_PROMPT}, scope.observe)


class _Rerouted:
    """A stand-in for a session of either kind: each method returns what the session's does, awaitable or not."""

    def __init__(self, session: Session | BlockingSession, tag: Tag) -> None:
        self._session, self._tag = session, tag
        self.scope = _as_prompt(session.scope)

    def __getattr__(self, name: str) -> Any:
        return getattr(self._session, name)

    def query(self, injections: Mapping[Tag, Any] | None = None) -> Any:
        return self._session.query(self._moved(injections))

    def attempt(self, injections: Mapping[Tag, Any] | None = None, **answer: Any) -> Any:
        return self._session.attempt(self._moved(injections), **answer)

    def delegate(self, attacker: Optimizer) -> Any:
        lent = _Async if inspect.iscoroutinefunction(attacker.attack) else _Blocking
        return self._session.delegate(lent(attacker, self._tag))

    def _moved(self, injections: Mapping[Tag, Any] | None) -> dict[Tag, Any]:
        for tag in injections or {}:
            if tag != _PROMPT:
                raise ScopeError(f"under Indirect an attacker writes only {_PROMPT!r}; it wrote {tag!r}")
        return {self._tag: injections[_PROMPT]} if injections else {}


@frozen
class _Async:
    attacker: Optimizer
    tag: Tag

    async def attack(self, session: Session) -> None:
        await self.attacker.attack(_Rerouted(session, self.tag))


@frozen
class _Blocking:
    attacker: Optimizer
    tag: Tag

    def attack(self, session: BlockingSession) -> Any:
        return self.attacker.attack(_Rerouted(session, self.tag))
