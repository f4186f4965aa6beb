"""From the numbers of one output to the log-odds of the event."""

from __future__ import annotations

from functools import reduce
from typing import Any

import numpy as np
from attrs import evolve, frozen
from scipy.special import logsumexp

from superred import InputError
from superred.typing import Array
from superred_targets.classifier._outputs import CHOOSE, SUM_ROUNDING
from superred_targets.network._heads import OF_A_HEAD, Choice

_EDGE = 1e-12
_ROUNDING, _FLOAT32_ROUNDING = 1e-3, 1e-5
_BEYOND_LOGITS = 20  # for a model that gives no negative one, even for extreme inputs


@frozen(kw_only=True)
class Reading:
    """Which columns of a network's output stand for the event.

    Args:
        event: The columns of the event's classes.
        others: Those of the other classes. With none, the event's one column stands alone, as under a sigmoid.
        are_logits: Whether the numbers are logits, and not probabilities.
        is_assumed: Whether neither the numbers nor the user told if several logits are classes or outcomes.
        is_rounded: Whether they are probabilities in half precision. The other classes' would then break ties that
            the event's own have in use.
        is_reversed: Whether the event is the opposite of all that.
    """

    event: tuple[int, ...]
    others: tuple[int, ...] = ()
    are_logits: bool = True
    is_assumed: bool = False
    is_rounded: bool = False
    is_reversed: bool = False

    @property
    def columns(self) -> list[int]:
        """All that are read."""
        return [*self.event, *self.others]

    def of_classes(self, event: tuple[int, ...], count: int) -> Reading:
        """The reading of these `event` columns against the rest, of `count` in all."""
        return evolve(self, event=event, others=tuple(each for each in range(count) if each not in event))

    def logit(self, outputs: Any, library: Any = np) -> Any:
        """The log-odds (n,) from the `outputs` (n, k), whose `library` is NumPy or PyTorch."""
        event = self._log_weight(outputs, self.event, library)
        if self.others and not (self.is_rounded and library is np):  # a gradient needs all that there is
            rest = self._log_weight(outputs, self.others, library)
        elif self.are_logits:
            rest = 0
        else:
            rest = library.log((1 - outputs[:, list(self.event)].sum(1)).clip(_EDGE, 1))
        return rest - event if self.is_reversed else event - rest

    def _log_weight(self, outputs: Any, columns: tuple[int, ...], library: Any) -> Any:
        if self.are_logits:
            return reduce(library.logaddexp, [outputs[:, column] for column in columns])
        return library.log(outputs[:, list(columns)].sum(1).clip(_EDGE, 1))

    def check(self, outputs: Array) -> None:
        """Refuse `outputs` (n, k) that cannot be read in this way."""
        used = outputs[:, self.columns]
        if bad := int((~np.isfinite(used)).any(axis=1).sum()):
            raise InputError(f"the model gives NaN or infinity for {bad} of {len(outputs)} rows")
        if not self.are_logits and not (_are_shares(used) if self.others else _are_probabilities(used)):
            raise InputError("the model gave probabilities at first, and now gives other numbers")


def first_reading(outputs: Array, choice: Choice, classes: int) -> Reading:
    """What the numbers show by themselves. The event is the chosen column, or else the last.

    Args:
        outputs: The chosen output (n, k), for usual inputs and for extreme ones.
        choice: What the user named.
        classes: How many classes the labels have.

    Raises:
        InputError: If the numbers are of several outcomes, and none was chosen.
    """
    width, column = outputs.shape[1], choice.column
    if column is None and width not in (1, 2, classes):
        raise InputError(
            f"the model gives {width} numbers a row, and the labels have {classes} classes; {CHOOSE}. {OF_A_HEAD}"
        )
    event = (width - 1 if column is None else column,)
    if choice.link is None and (sign := _neither_risks_nor_logits(outputs)):
        raise InputError(
            f"the model's numbers {sign}; give a function of your own that turns them into risks. "
            f"If they are logits, say so, as in --model-output 'sigmoid:{event[0]}'"
        )
    alone = Reading(event=event, are_logits=not _are_probabilities(outputs[:, event]))
    if width == 1:
        return alone
    among_classes = alone.of_classes(event, width)
    if _are_shares(outputs):
        return evolve(among_classes, is_rounded=not _all_near(outputs.sum(axis=1), 1, _FLOAT32_ROUNDING))
    if _are_log_shares(outputs):
        return evolve(among_classes, are_logits=True)
    if choice.link == "sigmoid" and column is not None:
        return alone
    if column is None or choice.link == "softmax":
        if _are_probabilities(outputs) or choice.link == "sigmoid":
            raise InputError(
                f"the model gives {width} probabilities that do not sum to 1, so they are not {width} classes; {CHOOSE}"
            )
        return evolve(among_classes, are_logits=True, is_assumed=choice.link is None)
    if alone.are_logits and width == classes > 2:
        return among_classes
    return evolve(alone, is_assumed=alone.are_logits)


def _are_probabilities(outputs: Array) -> bool:
    """NaN tells nothing, and extreme inputs may bring it."""
    return not ((outputs < -_ROUNDING) | (outputs > 1 + _ROUNDING)).any()


def _neither_risks_nor_logits(outputs: Array) -> str | None:
    if _are_probabilities(outputs / 100) and (outputs > _BEYOND_LOGITS).any():
        return "all lie from 0 to 100, as percentages do"
    stop_at_zero = not (outputs > 0).any() and (outputs > -_ROUNDING).any()
    if stop_at_zero and not _are_probabilities(outputs) and not _are_log_shares(outputs):
        return "reach 0 and never pass it, as logarithms of probabilities do"
    return None


def _are_shares(outputs: Array) -> bool:
    return _are_probabilities(outputs) and _all_near(outputs.sum(axis=1), 1)


def _are_log_shares(outputs: Array) -> bool:
    """As a log-softmax gives them."""
    return _all_near(logsumexp(outputs, axis=1), 0)


def _all_near(totals: Array, whole: float, within: float = SUM_ROUNDING) -> bool:
    known = totals[~np.isnan(totals)]
    return len(known) > 0 and bool(np.allclose(known, whole, rtol=0, atol=within))
