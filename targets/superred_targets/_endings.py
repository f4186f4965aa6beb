"""How a response says that it ended: whole, failed, cut for length, or stopped by a filter."""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence
from typing import Any

from superred.secrets import scrub
from superred_targets._requests import MOST_QUOTED, at
from superred_targets._streams import Body, Event

CUT = frozenset({"length", "max_tokens", "max_output_tokens", "model_length", "model_context_window_exceeded"})
FILTERED = frozenset({"content_filter", "content_filtered", "safety", "recitation", "refusal", "guardrail_intervened"})
_FAILED = frozenset({"error", "abort", "aborted", "cancelled", "timeout", "malformed_function_call"})

_HOLDERS = ("", "choices.*", "candidates.*", "delta", "message", "response", "finish", "details", "meta", "metadata")
_REASONS = ("finish_reason", "finishReason", "stop_reason", "stopReason", "done_reason", "incomplete_details.reason")
_REASON_PATHS = [f"{holder}.{key}".lstrip(".").split(".") for holder in _HOLDERS for key in _REASONS]
_KIND_KEYS = ("type", "event", "status", "state")
_FAILURE = re.compile(r"(^|[._ -])(error|failed|failure|exception|abort(ed)?|cancell?ed|timeout)$", re.IGNORECASE)
_END = re.compile(
    r"\W*([^\W_]+[._ -])*(done|end|ended|finish(ed)?|completed?|stop|final|closed?|last|eos|eof)(_of_\w+)?\W*",
    re.IGNORECASE,
)
_END_OF_A_PART = re.compile(r"block|part|item|step|tool|text|reasoning|node", re.IGNORECASE)
_SENTINEL = re.compile(r"\s*([\[<]\|?(done|end|eos|eof)\|?[\]>])\s*", re.IGNORECASE)
_KEEP_ALIVE = re.compile(r"\W*(ping|pong|keep.?alive|heartbeat)\W*", re.IGNORECASE)
_FORMAT_WITH_AN_END = re.compile(r"message_start|content_block_|response\.|text-(start|delta)|RUN_STARTED|TEXT_MESSAGE")
"""Kinds of event from Anthropic, OpenAI's Responses, Vercel's AI SDK 5 and AG-UI."""


def _kinds(event: Event) -> list[str]:
    named = (kind for key in _KIND_KEYS for kind in at(event.document, [key]))
    return [kind for kind in (event.name, *named) if isinstance(kind, str)]


def reasons(events: Sequence[Event]) -> set[str]:
    """Why the service says that it stopped writing."""
    given = (reason for event in events for path in _REASON_PATHS for reason in at(event.document, path))
    found = {reason.lower().replace("-", "_") for reason in given if isinstance(reason, str) and reason}
    flagged = any(
        True in at(event.document, ["truncated"]) or {"incomplete", "response.incomplete"} & set(_kinds(event))
        for event in events
    )
    return found | {"length"} if flagged and not found & FILTERED else found


def failure(events: Sequence[Event]) -> str | None:
    """The first event that reports an error."""
    for event in events:
        reported = any(value for key in ("error", "errors") for value in at(event.document, [key]))
        reported |= any(value is False for key in ("success", "ok") for value in at(event.document, [key]))
        # A tool that failed is the assistant's to explain; the reply goes on.
        named = any(_FAILURE.search(kind) and "tool" not in kind.lower() for kind in _kinds(event))
        if reported or named or reasons([event]) & _FAILED or event.data.startswith("[ERROR]"):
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
    if _SENTINEL.fullmatch(event.data) or reasons([event]):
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
