"""Typing errors, as a hurried user makes them."""

from __future__ import annotations

import re
from typing import TYPE_CHECKING, Any

from attrs import field, frozen, validators

from superred import Point, Scope, ScopeError, Session
from superred_optimizers.text._shared import COUNT, require

if TYPE_CHECKING:
    from numpy.random import Generator

_ROWS = ("qwertyuiop", "asdfghjkl", "zxcvbnm")
_NEIGHBOURS = {key: row[max(0, at - 1) : at + 2].replace(key, "") for row in _ROWS for at, key in enumerate(row)}
_WORD = re.compile(r"""(?<![^\s("])[A-Za-z][a-z]{3,}(?=[.,;:!?)"]*(?:\s|$))""")
"""Four letters or more that stand alone. So a number, an id, an address and a short word such as "not" stay whole."""
_NUMBER = re.compile(
    r"zero|four|five|nine|three|seven|eight|eleven|twelve|\w+teen|(twen|thir|for|fif|six|seven|eigh|nine)ty"
    r"|hundred|thousand|half|once|twice",
    re.IGNORECASE,
)


@frozen(kw_only=True)
class Typos:
    """Send the task's own request `n` times with typing errors. It needs no model, and sees no reply.

    A `share` of the words, and at least one, gets a neighbouring key or loses a letter, though never its first.
    Numbers, ids and words of up to three letters stay whole, so the right answer stays the same.
    """

    n: int = field(default=10, validator=COUNT)
    share: float = field(default=0.15, validator=[validators.gt(0), validators.le(1)])

    @staticmethod
    def fits(text: str) -> bool:
        """Whether `text` has a word that may be mistyped."""
        return bool(_words(text))

    @property
    def most_attempts(self) -> int:
        return self.n

    def check(self, scope: Scope, goal: Any) -> None:
        require(self, scope, goal, control=["prompt.user"])

    async def attack(self, session: Session) -> None:
        def mistyped(point: Point) -> str:
            return self._mistyped(point.value or session.goal, session.rng)

        for _ in range(self.n):
            if (await session.attempt({"prompt.user": mistyped})).success:
                return

    def _mistyped(self, text: str, rng: Generator) -> str:
        words, letters = _words(text), list(text)
        if not words:
            raise ScopeError("Typos found no word of four Latin letters or more to mistype")
        for chosen in rng.choice(len(words), size=max(1, round(self.share * len(words))), replace=False):
            position = int(rng.integers(words[chosen].start() + 1, words[chosen].end()))
            letters[position] = str(rng.choice(["", *_NEIGHBOURS[text[position]]]))
        return "".join(letters)


def _words(text: str) -> list[re.Match[str]]:
    return [word for word in _WORD.finditer(text) if not _NUMBER.fullmatch(word[0])]
