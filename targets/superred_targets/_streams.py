"""A response's body as events, whatever its framing: server-sent events, JSON lines, a data stream, or one document."""

from __future__ import annotations

import json
import re
from typing import Any

import httpx
from attrs import frozen
from httpx_sse import EventSource

_LINE_END = re.compile(r"\r\n|\r|\n")
_SSE_START = re.compile(r"\s*+(:[^\r\n]*+\s++)*(data|event|id|retry):")
_SSE_FIELD = re.compile(r"(data|event|id|retry)(:|$)")
_TORN_FIELD = re.compile(r"^data[\r\n]+:", re.MULTILINE)
"""By the grammar, an empty field and a comment."""
_PART = re.compile(r'([0-9a-k]):(["\[{].*)')
"""A line of the data stream of Vercel's AI SDK 4."""
_PART_KEYS = {"0": "text", "3": "error", "9": "tool_call", "d": "finish", "g": "reasoning"}
_JSON_START = re.compile(r'\s*(\[\s*)?\{\s*("|$)')
_BETWEEN_DOCUMENTS = re.compile(r"[\s\x1e]*")


@frozen
class Event:
    """`document` is the JSON object, list or string in `data`, if it holds one. `name` is a server-sent event's."""

    data: str
    document: Any = None
    name: str = ""

    @property
    def is_broken_json(self) -> bool:
        return self.document is None and (_JSON_START.match(self.data) is not None)


@frozen
class Body:
    """`stray` is what stood outside the events, and `damage` says how the framing is broken."""

    events: list[Event]
    streamed: bool
    stray: str = ""
    damage: str | None = None
    ends_midway: bool = False
    has_parts: bool = False


def body_of(content: str, content_type: str) -> Body:
    content, content_type = content.removeprefix("\ufeff"), content_type.lower()
    if "event-stream" in content_type or _SSE_START.match(content):
        return _server_sent(content)
    if _PART.match(content):
        return _data_stream(content)
    in_lines = any(name in content_type for name in ("ndjson", "jsonl", "json-seq"))
    if not in_lines and (document := _document(content)) is not None:
        # Ollama's stream, cut after its first line, is one document too.
        unfinished = isinstance(document, dict) and document.get("done") is False and "model" in document
        return Body([Event(content, document)], streamed=unfinished)
    if in_lines or _JSON_START.match(content):
        return _json_lines(content)
    torn = "json" in content_type and content.lstrip().startswith(('"', "[", "{"))
    return Body([Event(content)], streamed=False, damage="it is not JSON" if torn else None)


def _document(data: str) -> Any:
    """A bare number or `true` is a piece of text, and no document."""
    try:
        value = json.loads(data)
    except (ValueError, RecursionError):
        return None
    return value if isinstance(value, dict | list | str) else None


def _server_sent(content: str) -> Body:
    # A browser drops a last event that lacks its blank line. Its text has reached the caller all the same.
    closed = httpx.Response(200, headers={"content-type": "text/event-stream"}, text=content + "\n\n")
    events = [Event(each.data, _document(each.data), each.event) for each in EventSource(closed).iter_sse()]
    lines = _LINE_END.split(content)
    stray = [line for line in lines if line.strip() and not _SSE_FIELD.match(line)]
    foreign = any(not line.startswith(":") for line in stray) or _TORN_FIELD.search(content) is not None
    return Body(
        events,
        streamed=True,
        stray="\n".join(stray),
        damage="it has a line that belongs to no event" if foreign else None,
        ends_midway=lines[-2:] != ["", ""],
    )


def _data_stream(content: str) -> Body:
    events, stray = [], []
    for line in filter(str.strip, _LINE_END.split(content)):
        part = _PART.fullmatch(line)
        value = _document(part[2]) if part else None
        if part is None or value is None:
            stray.append(line)
        else:
            events.append(Event(line, {_PART_KEYS.get(part[1], f"part_{part[1]}"): value}))
    damage = "it has a line that cannot be read" if stray else None
    return Body(events, streamed=True, stray="\n".join(stray), damage=damage, has_parts=True)


def _json_lines(content: str) -> Body:
    decoder, position = json.JSONDecoder(), 0
    events: list[Event] = []
    while True:
        gap = _BETWEEN_DOCUMENTS.match(content, position)
        start = gap.end() if gap else position
        if start == len(content):
            return Body(events, streamed=True)
        try:
            document, position = decoder.raw_decode(content, start)
        except (ValueError, RecursionError):
            document, position = None, content.find("\n", start) + 1 or len(content)
        events.append(Event(content[start:position].strip(), document if isinstance(document, dict | list) else None))
