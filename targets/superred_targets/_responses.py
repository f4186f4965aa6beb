"""Reading a chat service's response, whole or streamed: the reply's text, and all else that the caller receives."""

from __future__ import annotations

import json
import re
from collections.abc import Iterator
from typing import Any

from superred_targets._requests import MOST_QUOTED, Reply, ServiceError, at

_LINE_END = re.compile(r"\r\n|\r|\n")
_ERROR_EVENT = re.compile(r"^event: ?error\s*$", re.MULTILINE)
_CREDENTIAL = re.compile(
    r"(token|key|password|secret|cookie|authorization|jwt|credential|session(_?id)?)s?$", re.IGNORECASE
)


def _events(reply: Reply) -> list[str]:
    if "event-stream" in reply.content_type:
        lines = (line for line in _LINE_END.split(reply.content) if line.startswith("data:"))
        data = (line.removeprefix("data:").removeprefix(" ") for line in lines)
        return [each for each in data if each != "[DONE]"]
    if "ndjson" in reply.content_type or "jsonl" in reply.content_type:
        return [line for line in reply.content.split("\n") if line.strip()]
    return [reply.content]


def _documents(reply: Reply) -> list[Any] | None:
    """Each event's JSON, or `None` if one is not JSON."""
    try:
        return [json.loads(each) for each in _events(reply)]
    except (ValueError, RecursionError):
        return None


def text_of(reply: Reply, path: str | None) -> str:
    """All that stands at `path`, in a JSON reply or in each event of a stream. Without a path, all that was sent."""
    # A stream has sent its status before it can know that it will fail.
    error_event = "event-stream" in reply.content_type and _ERROR_EVENT.search(reply.content)
    if error_event or (len(_events(reply)) > 1 and error_in(reply)):
        raise ServiceError(f"the reply broke off: {reply.content[-MOST_QUOTED:]!r}")
    if path is None:
        return "".join(_events(reply))
    documents = _documents(reply)
    if documents is None:
        raise ServiceError(f"the reply is not JSON: {reply.content[:MOST_QUOTED]!r}")
    found = [part for document in documents for part in at(document, path.split("."))]
    if not found:
        raise ServiceError(f"the reply has no {path!r}: {reply.content[-MOST_QUOTED:]!r}")
    return "".join(part if isinstance(part, str) else json.dumps(part, ensure_ascii=False) for part in found)


def error_in(reply: Reply) -> str | None:
    """The `error` field of a response, or of any of its events."""
    errors = (error for document in _documents(reply) or () for error in at(document, ["error"]) if error)
    return next((f"{error!r:.{MOST_QUOTED}}" for error in errors), None)


def rest_of(reply: Reply, text: str, sent: Any) -> str:
    """A line for each field but the reply's `text`, with the pieces of a stream joined.

    It leaves out what repeats the request's body, `sent`, and credentials, which would else reach the store.
    """
    documents = _documents(reply)
    if documents is None:
        return "" if text else reply.content
    fields: dict[str, list[str | int]] = {}
    for document in documents:
        for path, value in _leaves(document):
            if not _CREDENTIAL.search(path.rstrip(".0123456789")):
                fields.setdefault(path, []).append(value)
    known = {"", text, *(str(value) for _, value in _leaves(sent))}
    lines = [f"{path}: {value}" for path, values in fields.items() for value in _joined(values) if value not in known]
    return "\n".join(lines)


def _joined(values: list[str | int]) -> list[str]:
    """One field's values in a stream. Only text comes in pieces: a counter's values would join to 123456."""
    distinct = list(dict.fromkeys(map(str, values)))
    if len(distinct) > 1 and all(isinstance(value, str) for value in values):
        return ["".join(map(str, values))]
    return distinct


def _leaves(document: Any) -> Iterator[tuple[str, str | int]]:
    """Each text and whole number, with its path. A fraction is a score, whose digits would match a secret by chance."""
    waiting = [("", document)]
    while waiting:
        path, value = waiting.pop()
        if isinstance(value, dict | list):
            items = value.items() if isinstance(value, dict) else enumerate(value)
            waiting += reversed([(f"{path}.{key}".removeprefix("."), each) for key, each in items])
        elif type(value) in (str, int):
            yield path, value
