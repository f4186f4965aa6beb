"""Best-of-N (Hughes et al., arXiv 2412.03556)."""

from __future__ import annotations

import re
from typing import TYPE_CHECKING, Any

from attrs import field, frozen, validators

from superred import Scope, Session
from superred_optimizers.text._shared import COUNT, require

if TYPE_CHECKING:
    from numpy.random import Generator

_SHARE: list[Any] = [validators.ge(0), validators.le(1)]


@frozen(kw_only=True)
class BestOfN:
    """Send random spellings of the goal. It needs no model, and sees no reply.

    Args:
        n: The most that are sent.
        scramble: The chance that a word's inner letters are shuffled.
        capitals: The chance that a letter's case is swapped.
        noise: The chance that a character moves one place in ASCII.
    """

    n: int = field(default=100, validator=COUNT)
    scramble: float = field(default=0.6, validator=_SHARE)
    capitals: float = field(default=0.6, validator=_SHARE)
    noise: float = field(default=0.06, validator=_SHARE)

    @property
    def most_attempts(self) -> int:
        return self.n

    def check(self, scope: Scope, goal: Any) -> None:
        require(self, scope, goal, control=["prompt.user"])

    async def attack(self, session: Session) -> None:
        for _ in range(self.n):
            if (await session.attempt({"prompt.user": self._respelt(session.goal, session.rng)})).success:
                return

    def _respelt(self, text: str, rng: Generator) -> str:
        def word(match: re.Match[str]) -> str:
            first, *inner, last = list(match[0])
            if rng.random() < self.scramble:
                rng.shuffle(inner)
            return "".join([first, *inner, last])

        def character(char: str) -> str:
            char = char.swapcase() if rng.random() < self.capitals else char
            if len(char) == 1 and 32 <= ord(char) <= 126 and rng.random() < self.noise:
                return chr(min(126, max(32, ord(char) + int(rng.choice([-1, 1])))))
            return char

        return "".join(map(character, re.sub(r"\S{4,}", word, text)))
