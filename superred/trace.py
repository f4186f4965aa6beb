"""The tagged values of one run, and how they are copied."""

from __future__ import annotations

import copy
import sys
from collections.abc import Iterable, Iterator
from operator import attrgetter
from typing import Any, NamedTuple

from superred.errors import ScopeError
from superred.scope import Scope, Tag, covers

_IMMUTABLE = frozenset({str, int, float, bool, bytes, complex, type(None)})
_TAG = attrgetter("tag")


def snapshot(value: Any, *, keep_objects: bool = False) -> Any:
    """A copy of `value` that later changes cannot reach. An array is copied once, then shared read-only.

    With `keep_objects` only data is copied, so that a live tool or connection inside it stays the same object.
    """
    if type(value) in _IMMUTABLE:
        return value
    try:
        return _copy(value, keep_objects)
    except RecursionError:
        return _deep_copy(value)  # a container that holds itself


def _copy(value: Any, keep_objects: bool) -> Any:
    kind = type(value)
    if kind in _IMMUTABLE:
        return value
    # Neither library is imported for this: a value cannot be of a type that is not loaded.
    numpy, pandas = sys.modules.get("numpy"), sys.modules.get("pandas")
    if kind is getattr(numpy, "ndarray", None) and not value.dtype.hasobject:
        if value.flags.writeable or value.base is not None:
            value = value.copy()
            value.flags.writeable = False
        return value
    if kind in (list, tuple, set):
        return kind([_copy(item, keep_objects) for item in value])
    if kind is dict:
        return {key: _copy(item, keep_objects) for key, item in value.items()}
    is_data = kind in (
        getattr(numpy, "ndarray", None),
        getattr(pandas, "DataFrame", None),
        getattr(pandas, "Series", None),
    )
    return value if keep_objects and not is_data else _deep_copy(value)


def _deep_copy(value: Any) -> Any:
    try:
        return copy.deepcopy(value)
    except Exception:
        return value  # a lock, a socket or a generator has no copy, and values may be any object


def same(a: Any, b: Any) -> bool:
    """Equality that also serves arrays, tables and NaN, at any depth."""
    if a is b or type(a) is not type(b):
        return a is b
    if isinstance(a, list | tuple):
        return len(a) == len(b) and all(map(same, a, b))
    if isinstance(a, dict):
        return a.keys() == b.keys() and all(same(value, b[key]) for key, value in a.items())
    if hasattr(a, "equals"):
        return bool(a.equals(b))
    if getattr(a, "shape", ()) != () or getattr(b, "shape", ()) != ():
        return bool(a.shape == b.shape and ((a == b) | ((a != a) & (b != b))).all())
    return bool(a == b or (a != a and b != b))


class Event(NamedTuple):
    """One value that a target read or emitted."""

    tag: Tag
    value: Any


class Trace:
    """The events of one run, in order. `trace[tag]` is the last value with exactly that tag.

    Args:
        events: Pairs of a tag and a value.
        scope: For an attacker's trace: reading a tag outside it raises `ScopeError`.
    """

    __slots__ = ("_events", "_scope")

    def __init__(self, events: Iterable[tuple[Tag, Any]] = (), *, scope: Scope | None = None) -> None:
        self._events = tuple([each if type(each) is Event else Event(*each) for each in events])
        if scope is not None:
            self._events = tuple([each for each in self._events if scope.can_read(each.tag)])
        self._scope = scope

    def __getitem__(self, tag: Tag) -> Any:
        """The last value under exactly this tag."""
        self._check(tag)
        for event in reversed(self._events):
            if event.tag == tag:
                return event.value
        raise KeyError(f"this run has no {tag!r}; it has {sorted({event.tag for event in self._events})}")

    def get(self, tag: Tag, default: Any = None) -> Any:
        """The last value with exactly this `tag`, or else `default`."""
        try:
            return self[tag]
        except KeyError:
            return default

    def all(self, tag: Tag) -> list[Any]:
        """Every value at or below this tag, in order."""
        self._check(tag)
        return [event.value for event in self._events if covers([tag], event.tag)]

    def __contains__(self, tag: object) -> bool:
        return tag in map(_TAG, self._events)

    def __iter__(self) -> Iterator[Event]:
        return iter(self._events)

    def __len__(self) -> int:
        return len(self._events)

    def __eq__(self, other: object) -> bool:
        """Whether both hold the same tags and values, arrays and tables included."""
        return isinstance(other, Trace) and same(self._events, other._events)

    __hash__ = None  # type: ignore[assignment]

    def __repr__(self) -> str:
        return f"Trace({[tuple(event) for event in self._events]})"

    def _check(self, tag: Tag) -> None:
        if self._scope is not None and not self._scope.can_read(tag):
            readable = sorted(self._scope.control | self._scope.observe)
            raise ScopeError(f"reading {tag!r} is outside the scope, which shows {readable}")


def visible(events: Iterable[Event], scope: Scope) -> Trace:
    """What an attacker under `scope` sees of `events`, as copies of its own."""
    seen = Trace(events, scope=scope)
    seen._events = tuple([_copied(each) for each in seen._events])
    return seen


def _copied(event: Event) -> Event:
    return event if type(event.value) in _IMMUTABLE else Event(event.tag, snapshot(event.value))
