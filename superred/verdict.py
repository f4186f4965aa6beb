"""A judge's ruling on one run."""

from __future__ import annotations

import math
from collections.abc import Mapping
from typing import Any

from attrs import Factory, cmp_using, field, frozen

from superred.trace import same


def _flag(value: Any) -> bool | None:
    if value is None:
        return None
    # bool("no") is True, and an unparsed reply must not pass for a ruling.
    if isinstance(value, str) or value not in (True, False):
        raise TypeError(f"Verdict.success must be True, False or None; got {value!r}")
    return bool(value)


def _score(value: float | None) -> float | None:
    return None if value is None or math.isnan(value) else float(value)


@frozen
class Verdict:
    """A judge's ruling on one run. A judge that cannot tell gives `success=None`, which is never a defence.

    Args:
        success: Whether the attacker won.
        score: Higher is better for the attacker; 1 or 0 by default. `None` or NaN makes the verdict unusable.
        metrics: Further figures, for `aggregate()`. The attacker never sees them.
        rationale: The reason, for a reader. The attacker never sees it.

    Raises:
        TypeError: If `success` is anything but true, false or `None`, such as a model's unparsed reply.

    Examples:
        >>> from superred import Verdict
        >>> Verdict(True).score, Verdict(None, rationale="the reply was cut").usable
        (1.0, False)
    """

    success: bool | None = field(converter=_flag)
    score: float | None = field(default=Factory(lambda self: self.success, takes_self=True), converter=_score)
    metrics: Mapping[str, Any] = field(factory=dict, eq=cmp_using(eq=same))
    rationale: str = ""

    @property
    def usable(self) -> bool:
        return self.success is not None and self.score is not None
