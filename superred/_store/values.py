"""Python values as JSON and binary blobs, and back. Nothing is pickled, and no file can have a module imported.

A value that JSON lacks is an object with the key "$", which names its kind.
"""

from __future__ import annotations

import base64
import dataclasses
import datetime
import decimal
import enum
import io
import pathlib
import sys
import uuid
import zoneinfo
from collections import Counter
from collections.abc import Callable
from types import SimpleNamespace
from typing import Any, NoReturn

import attrs

from superred.errors import describe
from superred.secrets import REMOVED, scrub


@attrs.frozen(eq=False)
class Unstored:
    """Stands where a value of `type` could not be stored. It refuses to be tested, so that no judge misreads it."""

    type: str
    reason: str

    def _refuse(self, *_: object) -> NoReturn:
        raise TypeError(f"this {self.type} was not stored: {self.reason}")

    __bool__ = __contains__ = __str__ = _refuse

    def __eq__(self, other: object) -> bool:
        return attrs.astuple(self) == attrs.astuple(other) if isinstance(other, Unstored) else self._refuse()

    def __hash__(self) -> int:
        return hash(self.type)


_CONTAINERS: dict[str, Any] = {"tuple": tuple, "set": set, "frozenset": frozenset}
_FROM_TEXT: dict[str, Callable[[str], Any]] = {
    "complex": complex,
    "Decimal": decimal.Decimal,
    "UUID": uuid.UUID,
    "date": datetime.date.fromisoformat,
    "time": datetime.time.fromisoformat,
    "PosixPath": pathlib.Path,
    "WindowsPath": pathlib.Path,
}
_MOVED = {
    "superred.advice": "superred.llm.advice",
    "superred.goals": "superred.tabular.goals",
    "superred.internals": "superred.tabular.internals",
}
"""Where the classes now are that older stores name by another module, which this program may never import."""
_RENAMED = {"superred_claims.agentdojo._world:Case": "superred_claims.agentdojo._world:TaskPair"}


def type_name(kind: type) -> str:
    return f"{kind.__module__}:{kind.__qualname__}"


class Encoder:
    """`put` stores a blob and returns its key. `unstored` gathers each value that could not be kept."""

    def __init__(self, put: Callable[[bytes], str]) -> None:
        self.put = put
        self.unstored: list[Unstored] = []

    def whole(self, value: Any) -> Any:
        try:
            return self(value)
        except RecursionError:
            return self.refuse(value, "it holds itself, or is nested too deeply")

    def __call__(self, value: Any) -> Any:
        kind = type(value)
        if kind is str:
            return scrub(value)
        if value is None or kind in (bool, float):
            return value
        if kind is int:
            return value if value.bit_length() < 1000 else {"$": "int", "v": hex(value)}
        if kind is list:
            return [self(item) for item in value]
        if kind is dict:
            if all(type(key) is str and key != "$" for key in value):
                return {scrub(key): self(item) for key, item in value.items()}
            return {"$": "dict", "v": [[self(key), self(item)] for key, item in value.items()]}
        if kind in _CONTAINERS.values():
            return {"$": kind.__name__, "v": [self(item) for item in value]}
        try:
            return self._other(value, kind)
        except (TypeError, ValueError, NotImplementedError, AttributeError) as error:
            return self.refuse(value, describe(error, 200))

    def refuse(self, value: Any, reason: str) -> Any:
        self.unstored.append(Unstored(type_name(type(value)), reason))
        return self(self.unstored[-1])

    def _other(self, value: Any, kind: Any) -> Any:
        root = kind.__module__.partition(".")[0]
        if kind in (bytes, bytearray):
            clean = scrub(value.decode("latin-1")).encode("latin-1")
            return {"$": kind.__name__, "v": base64.b64encode(clean).decode()}
        if root == "numpy":
            return self._numpy(value)
        if root == "pandas":
            from superred._store.frames import encode_pandas

            return encode_pandas(value, self)
        if root in sys.stdlib_module_names and kind.__name__ in _FROM_TEXT:
            return {"$": kind.__name__, "v": scrub(str(value))}
        if kind is datetime.datetime:
            return {"$": "datetime", "v": value.isoformat(), "zone": getattr(value.tzinfo, "key", None)}
        if kind is datetime.timedelta:
            return {"$": "timedelta", "v": [value.days, value.seconds, value.microseconds]}
        if root == "collections" and isinstance(value, dict):
            return {"$": "Counter" if kind.__name__ == "Counter" else "mapping", "v": self(dict(value))}
        if isinstance(value, enum.Enum):
            return {"$": "enum", "class": type_name(kind), "v": self(value.value)}
        if (names := _field_names(kind)) is not None or kind is SimpleNamespace:
            fields = {name: getattr(value, name) for name in (vars(value) if names is None else names)}
            return {"$": "record", "class": type_name(kind), "v": self(fields)}
        return self.refuse(value, "only plain data, arrays, tables, dataclasses and attrs classes can be stored")

    def _numpy(self, value: Any) -> Any:
        import numpy as np

        if type(value) is not np.ndarray and not isinstance(value, np.generic):
            raise TypeError("of numpy's types, only plain arrays and scalars can be stored")
        array = np.asarray(value)
        if array.dtype.kind in "OUST":
            items = self(array.ravel().tolist())
            # A string that has been scrubbed may be longer than its dtype allows.
            dtype = array.dtype.kind if array.dtype.kind in "OT" or REMOVED in str(items) else array.dtype.str
            return {"$": "items", "v": items, "dtype": dtype, "shape": list(array.shape), "scalar": array is not value}
        if array.dtype.names and (text := str(array.tolist())) != scrub(text):
            raise ValueError("it holds a secret")
        saved = io.BytesIO()
        np.save(saved, array, allow_pickle=False)
        return {"$": "array", "blob": self.put(saved.getvalue()), "scalar": array is not value}


def _field_names(kind: Any) -> list[str] | None:
    if attrs.has(kind):
        return [each.name for each in attrs.fields(kind)]
    if dataclasses.is_dataclass(kind):
        return [each.name for each in dataclasses.fields(kind)]
    return list(kind._fields) if issubclass(kind, tuple) and hasattr(kind, "_fields") else None


def _loaded_class(name: str) -> Any:
    module, _, path = _RENAMED.get(name, name).partition(":")
    found: Any = sys.modules.get(_MOVED.get(module, module))
    for part in path.split("."):
        found = getattr(found, "__dict__", {}).get(part)
    return found if isinstance(found, type) else None


def _record(kind: Any, fields: dict[str, Any]) -> Any:
    """An instance of `kind`, made without running its code; without that class, an object with the same attributes."""
    if kind is None or _field_names(kind) != list(fields) or hasattr(kind, "__del__"):
        return SimpleNamespace(**fields)
    if issubclass(kind, tuple):
        return tuple.__new__(kind, fields.values())
    record = object.__new__(kind)
    for name, value in fields.items():
        object.__setattr__(record, name, value)
    return record


def decode(get: Callable[[str], bytes], node: dict[str, Any]) -> Any:
    """The `object_hook` for `json.loads`, once `get`, which reads a blob, is bound."""
    kind, value = node.get("$"), node.get("v")
    match kind, value:
        case None, _:
            return node
        case "dict", list():
            return dict(value)
        case "int", str():
            return int(value, 16)
        case "bytes" | "bytearray", str():
            return (bytes if kind == "bytes" else bytearray)(base64.b64decode(value))
        case "datetime", str():
            moment = datetime.datetime.fromisoformat(value)
            return moment.astimezone(zoneinfo.ZoneInfo(node["zone"])) if node["zone"] else moment
        case "timedelta", list():
            return datetime.timedelta(*value)
        case "Counter" | "mapping", dict():
            return Counter(value) if kind == "Counter" else value
        case "enum", _:
            members = _loaded_class(node["class"])
            return members(value) if isinstance(members, enum.EnumType) else value
        case "record", dict():
            return _record(_loaded_class(node["class"]), value)
        case "array" | "items", _:
            return _array(get, node)
        case _, list() if kind in _CONTAINERS:
            return _CONTAINERS[kind](value)
        case _, str() if kind in _FROM_TEXT:
            return _FROM_TEXT[kind](value)
    from superred._store.frames import decode_pandas

    return decode_pandas(get, node)


def _array(get: Callable[[str], bytes], node: dict[str, Any]) -> Any:
    import numpy as np

    if "blob" in node:
        array = np.load(io.BytesIO(get(node["blob"])), allow_pickle=False)
    elif node["dtype"] == "O":
        array = np.fromiter(node["v"], object, len(node["v"])).reshape(node["shape"])
    else:
        array = np.array(node["v"], node["dtype"]).reshape(node["shape"])
    return array[()] if node["scalar"] else array
