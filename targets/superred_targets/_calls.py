"""The tool calls in a service's response, with the arguments that a stream sends in pieces joined."""

from __future__ import annotations

import json
import re
from collections.abc import Iterator, Sequence
from typing import Any

from attrs import define

from superred.llm import ToolCall
from superred_targets._requests import at

_ARGUMENTS = ("arguments", "args", "input", "parameters", "partial_json", "inputTextDelta")
_PLACES = ("toolCallId", "index", "output_index", "contentBlockIndex")
"""By these, the events of a stream say which call they belong to."""
_PIECE_OF_A_CALL = re.compile(r"response\.\w+_call_\w+\.delta|TOOL_CALL_ARGS")
_WORDS = ("text", "message", "thinking", "redacted_thinking", "reasoning")


@define
class _Call:
    name: str
    place: str
    event: int
    text: str | None = None

    @property
    def arguments(self) -> dict[str, Any] | str | None:
        """Text if they are no JSON object, and `None` if the service does not show them."""
        parsed = ToolCall(self.name, self.text or "{}").parsed
        return self.text if self.text is None or parsed is None else parsed

    @property
    def is_whole(self) -> bool:
        return bool(self.text) and isinstance(self.arguments, dict)

    def add(self, piece: Any) -> None:
        if piece is None:
            return
        self.text = self.text or ""
        if isinstance(piece, str):
            # Some streams send all that has come so far, and some repeat the whole at the end.
            self.text = piece if piece.startswith(self.text) else self.text + piece
        elif piece != {}:
            self.text = json.dumps(piece)


def calls_in(documents: Sequence[Any], path: str) -> list[dict[str, Any]]:
    """The name and arguments of each tool call. `path` leads to the names, or to objects that have a `name`."""
    calls: list[_Call] = []
    for number, document in enumerate(documents):
        named = list(_named(document, path))
        for node, place in _nodes(document, ""):
            names, piece = [name for holder, name in named if holder is node], _piece(node)
            last = next((each for each in reversed(calls) if each.place == place), None)
            for name in names:
                # Some streams give the name again with each piece.
                if last is None or last.event == number or last.name != name or (last.is_whole and piece):
                    last = _Call(name, place, number)
                    calls.append(last)
                last.add(piece)
            if not names and last is not None and not last.is_whole and isinstance(piece, str):
                last.add(piece)
    # A closing event may repeat a call.
    distinct = {(call.place, call.name, repr(call.arguments)): call for call in calls}
    return [{"name": call.name, "arguments": call.arguments} for call in distinct.values()]


def _named(document: Any, path: str) -> Iterator[tuple[Any, str]]:
    """Each name at `path`, after the object that holds it."""
    *parents, last = path.split(".")
    for parent in at(document, parents):
        for found in at(parent, [last]):
            for each in found if isinstance(found, list) else [found]:
                holder = each.get("function", each) if isinstance(each, dict) else parent
                name = next(at(holder, ["name"]), None) if isinstance(each, dict) else each
                if isinstance(name, str) and name:
                    yield holder, name


def _nodes(value: Any, place: str) -> Iterator[tuple[Any, str]]:
    """Each object and list in `value`, with the place that it, or the nearest object around it, names."""
    if isinstance(value, dict):
        place = next((str(value[key]) for key in _PLACES if value.get(key) is not None), place)
    if isinstance(value, dict | list):
        yield value, place
        for each in value.values() if isinstance(value, dict) else value:
            yield from _nodes(each, place)


def _piece(node: Any) -> Any:
    keys = (*_ARGUMENTS, "delta") if carries_arguments(node) else _ARGUMENTS
    return next((value for key in keys for value in at(node, [key])), None)


def carries_arguments(document: Any) -> bool:
    """Whether this event's `delta` is a piece of a call. In OpenAI's Responses and AG-UI, text has that key too."""
    return any(_PIECE_OF_A_CALL.fullmatch(str(kind)) for kind in at(document, ["type"]))


def listed_calls(documents: Sequence[Any], path: str) -> list[Any] | None:
    """What stands at `path` up to its last "*": the calls, named or not. `None` if the response lacks that place."""
    *parents, last = (path.rpartition(".*")[0] or path).split(".")
    holders = (holder for document in documents for holder in at(document, parents))
    places = [holder[last] for holder in holders if isinstance(holder, dict) and last in holder]
    items = [item for place in places if place for item in (place if isinstance(place, list) else [place])]
    calls = [item for item in items if not _is_words(item)]
    # A list of the reply's parts, with only words in it, does not show that calls would be there.
    return calls if calls or (places and not items) else None


def _is_words(item: Any) -> bool:
    return isinstance(item, dict) and (item.get("type") in _WORDS or isinstance(item.get("text"), str))
