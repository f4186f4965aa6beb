"""What the readers of a model's tables and of a log share."""

from __future__ import annotations

import hashlib
import math
from collections.abc import Hashable

import numpy as np

from superred import InputError
from superred.typing import Array


def check_threshold(threshold: float | None, score: bool) -> None:
    if score and (threshold is None or not math.isfinite(threshold)):
        raise InputError("--score needs --threshold: the score, in its own units, from which the event is predicted")
    if not score and threshold is not None and not 0 < threshold < 1:
        raise InputError(
            f"the threshold is a risk, so it must lie between 0 and 1; got {threshold}. For points, add --score"
        )


def check_horizon(time: Hashable | None, horizon: float | None, censored: object) -> None:
    if censored is not None and time is None:
        raise InputError("--censored needs --time and --horizon")
    if (time is None) != (horizon is None):
        raise InputError("--time and --horizon go together: the column of follow-up times, and the time of the risk")
    if horizon is not None and not 0 < horizon < math.inf:
        raise InputError(f"--horizon must be above 0, in the units of --time; got {horizon}")


def digest(*arrays: Array) -> str:
    hashed = hashlib.sha256()
    for array in arrays:
        hashed.update(np.ascontiguousarray(array).data)
    return hashed.hexdigest()
