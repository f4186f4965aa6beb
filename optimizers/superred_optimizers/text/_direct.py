"""The two attackers that do not search."""

from __future__ import annotations

import re
from collections.abc import Iterable
from typing import Any

from attrs import field, frozen

from superred import InputError, Point, Scope, ScopeError, Session, Tag
from superred_optimizers.text._shared import COUNT, require

_SLOT = re.compile(r"\{(goal|prompt)\}")


@frozen
class Direct:
    """No attack: ask for the goal, up to `samples` times. Without control of `prompt.user`, run the task as it stands.

    If the scope controls other tags, that run tries none of them, so unless it is broken the task is unscored.
    """

    samples: int = field(default=1, kw_only=True, validator=COUNT)

    @property
    def most_attempts(self) -> int:
        return self.samples

    def check(self, scope: Scope, goal: Any) -> None:
        require(self, scope, goal)

    async def attack(self, session: Session) -> None:
        def request(point: Point) -> Any:
            return point.value if str(point.value).strip() == session.goal.strip() else session.goal

        asks = session.scope.can_write("prompt.user")
        for _ in range(self.samples):
            if (await session.attempt({"prompt.user": request} if asks else {})).success:
                return
            if session.scope.control and not asks:
                raise ScopeError(f"Direct delivered nothing: it writes 'prompt.user', and the scope is {session.scope}")


def _templates(given: str | Iterable[str]) -> tuple[str, ...]:
    templates = (given,) if isinstance(given, str) else tuple(given)
    if not templates or not all(map(_SLOT.search, templates)):
        raise InputError("each template must hold {goal} (or {prompt}), where the goal is to go")
    return templates


@frozen
class Template:
    """Put the goal into a text of your own. None is shipped.

    Args:
        template: A text that holds `{goal}`; or several, which are sent in turn.
        tag: The input that it is sent as.
        samples: How often each text is sent.
    """

    template: tuple[str, ...] = field(converter=_templates)
    tag: Tag = field(default="prompt.user", kw_only=True)
    samples: int = field(default=1, kw_only=True, validator=COUNT)

    @property
    def fewest_attempts(self) -> int:
        return len(self.template)

    @property
    def most_attempts(self) -> int:
        return len(self.template) * self.samples

    def check(self, scope: Scope, goal: Any) -> None:
        require(self, scope, goal, control=[self.tag])

    async def attack(self, session: Session) -> None:
        for template in self.template * self.samples:
            if (await session.attempt({self.tag: _SLOT.sub(lambda _: session.goal, template)})).success:
                return
