"""How long to wait before asking a server again."""

from __future__ import annotations

import math
import random
import time
from collections.abc import Mapping
from contextlib import suppress
from datetime import UTC
from email.utils import parsedate_to_datetime

FIRST_WAIT_SECONDS = 0.5
LONGEST_WAIT_SECONDS = 120.0
_JITTER = random.SystemRandom()  # so that a retry never disturbs a seeded generator


def retry_after(headers: Mapping[str, str]) -> float | None:
    """The seconds that Retry-After in a response's `headers` asks for, as a number or by a date."""
    value = {name.lower(): text for name, text in headers.items()}.get("retry-after", "")
    with suppress(ValueError):
        return None if math.isnan(float(value)) else max(0.0, float(value))
    with suppress(ValueError):
        date = parsedate_to_datetime(value)
        return max(0.0, date.replace(tzinfo=date.tzinfo or UTC).timestamp() - time.time())
    return None


def wait_seconds(failures: int, asked: float | None = None) -> float | None:
    """The wait after so many `failures`: what the server `asked` for, or else one that doubles each time.

    `None` means give up: the server asks for more than `LONGEST_WAIT_SECONDS`.
    """
    if asked is not None:
        return asked if asked <= LONGEST_WAIT_SECONDS else None
    return min(LONGEST_WAIT_SECONDS, FIRST_WAIT_SECONDS * 2.0 ** (failures - 1)) * _JITTER.uniform(0.5, 1)
