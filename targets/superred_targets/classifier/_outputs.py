"""What the columns of a model's answer mean."""

from __future__ import annotations

from collections.abc import Hashable, Iterator, Sequence
from functools import lru_cache
from itertools import takewhile
from typing import Any

import numpy as np
import pandas as pd

from superred import InputError
from superred.typing import Array

PLAIN_CLASSES = ((0, 1), (-1, 1), ("no", "yes"), ("n", "y"), ("f", "t"), ("neg", "pos"), ("negative", "positive"))
"""The names of two classes whose order needs no telling."""
CHOOSE = "choose one with --model-output, by its name or its position from 0"

SUM_ROUNDING = 0.011  # a service may give two decimals, and bfloat16 has no more


def in_class_order(answer: Any, orders: Sequence[Sequence[Any]]) -> Any:
    """`answer` with its columns in the first of these `orders` of classes that they are named after, if any."""
    if not isinstance(answer, pd.DataFrame) or list(answer.columns) == list(range(answer.shape[1])):
        return answer
    positions = class_positions(tuple(map(str, answer.columns)), orders)
    return answer if positions is None else answer.iloc[:, positions]


def class_positions(names: tuple[str, ...], orders: Sequence[Sequence[Any]]) -> list[int] | None:
    """Where each class stands among the `names` of columns, for the first of these `orders` that they spell."""
    for classes in orders:
        if positions := _positions(names, tuple(map(_spelling, classes))):
            return positions
    return None


@lru_cache(maxsize=64)
def _positions(names: tuple[str, ...], classes: tuple[str, ...]) -> list[int] | None:
    for bare in _without_affixes(names) if len(names) == len(classes) > 1 else ():
        if sorted(bare) == sorted(classes):
            return [bare.index(name) for name in classes]
    return None


def _without_affixes(names: tuple[str, ...]) -> Iterator[list[str]]:
    """`names` less each start and end that all share, as in `p1` and `p0`, or `died_risk` and `lived_risk`."""
    for start in range(_shared(names) + 1):
        for end in range(_shared([name[::-1] for name in names]) + 1):
            yield [_spelling(name[start : len(name) - end]) for name in names]


def _shared(names: Sequence[str]) -> int:
    """How many first letters all of `names` have in common."""
    return len(list(takewhile(lambda letters: len(set(letters)) == 1, zip(*names, strict=False))))


def _spelling(label: Hashable) -> str:
    text = str(label).strip().casefold().removesuffix(".0")
    return {"true": "1", "false": "0"}.get(text, text)


def check_one_outcome(answer: Array) -> None:
    """Refuse several numbers a row (n, k) unless they are the probabilities of one outcome's classes."""
    sums, count = answer.sum(axis=1), answer.shape[1]
    if count > 1 and ((np.abs(sums - 1) > SUM_ROUNDING * (count - 1)).any() or (answer < -SUM_ROUNDING).any()):
        raise InputError(
            f"the model gives {count} numbers a row that are not the probabilities of {count} classes, which would sum "
            f"to 1. If they are several outcomes, or a prediction and its spread, {CHOOSE}"
        )
