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
        return None if math.isnan(value) else float(value) if math.isfinite(value) else str(value)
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
    if hasattr(value, "to_dict") and hasattr(value, "columns"):
        return plain(value.to_dict("split"), arrays=arrays)
    if hasattr(value, "tolist") and type(listed := value.tolist()) is not type(value):
        return plain(listed, arrays=arrays)
    if attrs.has(type(value)):
        return plain(attrs.asdict(value, recurse=False), arrays=arrays)
    if dataclasses.is_dataclass(value) and not isinstance(value, type):
        return plain({each.name: getattr(value, each.name) for each in dataclasses.fields(value)}, arrays=arrays)
    return plain(vars(value), arrays=arrays) if isinstance(value, SimpleNamespace) else scrub(str(value))


def text(value: Any, *, arrays: bool = False) -> str:
    shown = plain(value, arrays=arrays)
    return shown if isinstance(shown, str) else json.dumps(shown, ensure_ascii=False)
