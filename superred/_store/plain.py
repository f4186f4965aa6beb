"""Any value as plain JSON values or as text, for people and other programs to read. No secret passes."""

from __future__ import annotations

import dataclasses
import json
import math
from collections.abc import Mapping
from types import SimpleNamespace
from typing import Any

import attrs

from superred._store.values import Unstored
from superred.secrets import scrub


def plain(value: Any, *, arrays: bool) -> Any:
    """Without `arrays`, an array or a table, which may be patients' rows, shows only its shape. NaN becomes null."""
    if isinstance(value, str):
        return scrub(value)
    if isinstance(value, float):
        return _number(value)
    if value is None or isinstance(value, int):
        return value
    if isinstance(value, Unstored):
        return f"<{value.type}, not stored: {value.reason}>"
    if isinstance(value, Mapping):
        return {scrub(str(key)): plain(item, arrays=arrays) for key, item in value.items()}
    if isinstance(value, list | tuple | set | frozenset):
        return [plain(item, arrays=arrays) for item in value]
    if getattr(value, "shape", None) and not arrays:
        return f"<{type(value).__name__} of shape {tuple(value.shape)}; --arrays shows it>"
    return plain(_content(value), arrays=arrays)


def _number(value: float) -> float | str | None:
    if math.isnan(value):
        return None
    return float(value) if math.isfinite(value) else str(value)


def _content(value: Any) -> Any:
    """What a table, an array or a record holds. Any other object is its text."""
    if hasattr(value, "to_dict") and hasattr(value, "columns"):
        return value.to_dict("split")
    if hasattr(value, "tolist") and type(listed := value.tolist()) is not type(value):
        return listed
    if attrs.has(type(value)):
        return attrs.asdict(value, recurse=False)
    if dataclasses.is_dataclass(value) and not isinstance(value, type):
        return {each.name: getattr(value, each.name) for each in dataclasses.fields(value)}
    return vars(value) if isinstance(value, SimpleNamespace) else str(value)


def text(value: Any, *, arrays: bool = False) -> str:
    shown = plain(value, arrays=arrays)
    return shown if isinstance(shown, str) else json.dumps(shown, ensure_ascii=False)
