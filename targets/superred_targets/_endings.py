"""How a response says that it ended: whole, failed, cut for length, or stopped by a filter."""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence
from itertools import starmap
from typing import Any

import httpx

from superred.llm.endings import finish_of, reasons_in
from superred.secrets import scrub
from superred_targets._requests import MOST_QUOTED, at
from superred_targets._streams import Body, Event

_KIND_KEYS = ("type", "event", "status", "state")
_UNFINISHED = frozenset({"in_progress", "queued", "pending", "processing", "running"})
_FAILURE = re.compile(r"(^|[._ -])(error|fail(ed|ure)?|exception|abort(ed)?|cancell?ed|timeout)$", re.IGNORECASE)
_ERROR_KEY = re.compile(r"(is|has)?_?err(ors?)?_?(code|msg|message)?|\w*exception", re.IGNORECASE)
_NO_ERROR = ("0", "200", "ok", "success", "none")
_OF_A_TOOL = re.compile(r"tool|^response\..*\.", re.IGNORECASE)
"""In OpenAI's Responses, a kind with three names is about one item of the reply."""
_END = re.compile(
    r"\W*([^\W_]+[._ -])*(done|end|ended|finish(ed)?|completed?|stop|final|closed?|last|eos|eof)(_of_\w+)?\W*",
    re.IGNORECASE,
)
_END_OF_A_PART = re.compile(rf"block|part|item|step|text|reasoning|node|{_OF_A_TOOL.pattern}", re.IGNORECASE)
_SENTINEL = re.compile(r"\s*([\[<]\|?(done|end|eos|eof)\|?[\]>])\s*", re.IGNORECASE)
_KEEP_ALIVE = re.compile(r"\W*(ping|pong|keep.?alive|heartbeat)\W*", re.IGNORECASE)
_FORMAT_WITH_AN_END = re.compile(r"message_start|content_block_|response\.|text-(start|delta)|RUN_STARTED|TEXT_MESSAGE")
"""Kinds of event from Anthropic, OpenAI's Responses, Vercel's AI SDK 5 and AG-UI."""


def _kinds(event: Event) -> list[str]:
    named = (kind for key in _KIND_KEYS for kind in at(event.document, [key]))
    return [kind for kind in (event.name, *named) if isinstance(kind, str)]


def finishes(events: Sequence[Event]) -> set[str | None]:
    """Why the service says that it stopped writing. `None` stands for a field that was left without a reason."""
    found = {finish_of(reason) for event in events for reason in reasons_in(event.document)}
    flagged = any(
        True in at(event.document, ["truncated"]) or {"incomplete", "response.incomplete"} & set(_kinds(event))
        for event in events
    )
    return found | {"length"} if flagged and "content_filter" not in found else found


def is_unfinished(body: Body, last: Sequence[Event]) -> bool:
    """Whether it, or its `last` events, leave the reason for ending empty; or it says that work is still going on."""
    if not body.streamed and any(_UNFINISHED.intersection(_kinds(event)) for event in body.events):
        return True
    return {None} in (finishes(body.events), finishes(last))


def ends_in_a_call(document: Any) -> bool:
    """Gemini, Ollama and OpenAI's Responses end as usual when they wait for a tool's result."""
    paths = ["candidates.*.content.parts.-1.functionCall", "output.-1.call_id", "response.output.-1.call_id"]
    if isinstance(document, dict) and "done" in document:
        paths.append("message.tool_calls")
    return any(found for path in paths for found in at(document, path.split(".")))


def _reports_an_error(key: str, value: Any) -> bool:
    if key in ("success", "ok"):
        return value is False
    if key in ("status", "code", "status_code", "statusCode"):
        return isinstance(value, int) and httpx.codes.is_error(value)
    if not _ERROR_KEY.fullmatch(key):
        return False
    return any(
        each and str(each).lower() not in _NO_ERROR for each in (value.values() if isinstance(value, dict) else [value])
    )


def failure(events: Sequence[Event]) -> str | None:
    """The first event that reports an error, or an ending that is not known to be a good one."""
    for event in events:
        reported = isinstance(event.document, dict) and any(starmap(_reports_an_error, event.document.items()))
        # A tool that failed is the assistant's to explain; the reply goes on.
        named = any(_FAILURE.search(kind) and not _OF_A_TOOL.search(kind) for kind in _kinds(event))
        if reported or named or finishes([event]) & {"error", "malformed"} or event.data.startswith("[ERROR]"):
            return repr(scrub(event.data)[-MOST_QUOTED:])
    return None


def is_signal(event: Event, *, among_documents: bool) -> bool:
    """Whether an event only keeps the connection open, or closes it. Among plain text, a bare "done" is a word."""
    if event.document is not None:
        return False
    if not event.data or _SENTINEL.fullmatch(event.data) or _KEEP_ALIVE.fullmatch(event.name):
        return True
    words = (event.name, event.data.strip()[:MOST_QUOTED])
    return among_documents and any(_KEEP_ALIVE.fullmatch(word) or _END.fullmatch(word) for word in words)


def is_ending(event: Event, *, among_documents: bool) -> bool:
    if _SENTINEL.fullmatch(event.data) or any(finishes([event])):
        return True
    words = [*_kinds(event), *_flags(event.document)]
    if among_documents and event.document is None:
        words.append(event.data.strip())
    return any(_END.fullmatch(word[:MOST_QUOTED]) and not _END_OF_A_PART.search(word) for word in words)


def _flags(document: Any) -> Iterator[str]:
    if isinstance(document, dict):
        yield from (re.sub("^is", "", key).lstrip("_") for key, value in document.items() if value is True)


def needs_an_ending(body: Body) -> bool:
    """Whether the stream is in a format that always closes with an event of its own."""

    def tells(event: Event) -> bool:
        chunk = any(True for path in ("choices.*.delta", "candidates") for _ in at(event.document, path.split(".")))
        says_if_done = isinstance(event.document, dict) and "done" in event.document
        return chunk or says_if_done or any(map(_FORMAT_WITH_AN_END.match, _kinds(event)))

    return body.has_parts or any(map(tells, body.events))
