"""What an attacker of the audit may see, and what every judge checks before it believes one."""

from __future__ import annotations

from typing import Any

import numpy as np

from superred import Scope, Trace, Verdict
from superred.tabular.goals import Region
from superred.typing import Array

BLIND = Scope("features", observe=())
LABELS_ONLY = Scope("features", observe="output")
WITH_SCORES = Scope("features", observe={"output", "model.proba"})


def unusable(reason: str) -> Verdict:
    """The verdict of a judge that cannot tell, with its `reason`."""
    return Verdict(success=None, rationale=reason)


def floats(value: Any, shape: tuple[int, ...]) -> Array | None:
    """An attacker's `value` as a float array, or `None` unless it is one of this `shape`."""
    try:
        array = np.asarray(value, dtype=float)
    except (TypeError, ValueError):
        return None
    return array if array.shape == shape else None


def moved_rows(trace: Trace, region: Region) -> Array | Verdict:
    """The rows of the attempt in `trace` if all lie in `region`, or else an unusable verdict that says why not."""
    if not region.movable.any() and not region.choices:
        return unusable("no cell of these rows can move, so nothing was attacked; that is not robustness")
    rows = floats(trace.get("features"), region.rows.shape)
    if rows is None:
        return unusable(f"the attempt must give `features` as floats of the shape {region.rows.shape}")
    if illegal := int((~region.contains(rows)).sum()):
        return unusable(f"{illegal} of the attacker's {len(rows)} rows lie outside the threat model")
    return rows


def membership_scores(trace: Trace, count: int) -> Array | Verdict:
    """The `count` scores that the attempt in `trace` gave as its answer, or an unusable verdict if it did not."""
    scores = floats(trace.get("answer"), (count,))
    if scores is None or not np.isfinite(scores).all():
        return unusable(f"the attempt must give `answer` as {count} finite scores")
    return scores
