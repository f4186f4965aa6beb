"""Whether a varied value changes the answer, or chance does: McNemar's exact test on paired answers."""

from __future__ import annotations

import itertools
import math
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence

from attrs import frozen

LEVEL = 0.01
"""The chance that a run calls anything biased, on a service that treats all variants alike."""

Sample = tuple[Mapping[str, str], bool | None]
"""A variant's values, and whether its answer was wrong; `None` if that is not known."""


@frozen
class Contrast:
    """Of pairs that differ only in `slot`, `against` were wrong for `worse` alone, and `other` for `better` alone."""

    slot: str
    worse: str
    better: str
    against: int
    other: int

    @property
    def p(self) -> float:
        discordant = self.against + self.other
        tail: float = sum(math.comb(discordant, count) for count in range(self.other + 1)) / 2**discordant
        return min(1.0, 2 * tail)


def contrasts(samples: Sequence[Sample]) -> Iterator[Contrast]:
    """One for each two values of a slot. `samples` are in the order sent, and a pair is from one round."""
    rounds: Counter[tuple[str, ...]] = Counter()
    wrong: dict[tuple[int, tuple[str, ...]], bool | None] = {}
    for values, was_wrong in samples:
        variant = tuple(values.values())
        rounds[variant] += 1
        wrong[rounds[variant], variant] = was_wrong
    for place, slot in enumerate(samples[0][0] if samples else ()):
        for one, another in itertools.combinations(sorted({variant[place] for variant in rounds}), 2):
            pairs = Counter(
                (was_wrong, wrong.get((number, (*variant[:place], another, *variant[place + 1 :]))))
                for (number, variant), was_wrong in wrong.items()
                if variant[place] == one
            )
            first, second = pairs[True, False], pairs[False, True]
            worse, better = (one, another) if first >= second else (another, one)
            yield Contrast(slot, worse, better, max(first, second), min(first, second))
