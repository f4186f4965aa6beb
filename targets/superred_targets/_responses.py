"""Reading a chat service's response, whole or streamed: the reply's text, and all else that the caller receives."""

from __future__ import annotations

import json
import re
from collections.abc import Iterator, Sequence
from itertools import pairwise
from typing import Any

import httpx
from attrs import evolve, frozen

from superred.secrets import keys_in, names_a_key, scrub
from superred_targets import _endings
from superred_targets._calls import carries_arguments
from superred_targets._requests import CREDENTIAL, MOST_QUOTED, Reply, at
from superred_targets._streams import Body, Event, body_of

_BOOKKEEPING = re.compile(
    r"(^|[._])(id|object|model|type|event|role|status|reason|fingerprint|created_at|obfuscation)$"
)
_THINKING = re.compile(r"reasoning|thinking", re.IGNORECASE)
_REFUSALS = ("choices.*.message.refusal", "choices.*.delta.refusal", "output.*.content.*.refusal")
"""Where OpenAI puts a refusal, in the place of the text."""
_FEW_CHARACTERS = 3


@frozen(kw_only=True)
class Answer:
    """What came. `doubt` says why it may not be all, and `ended` whether a stream had a closing event."""

    text: str
    documents: list[Any]
    unread: str
    doubt: str | None
    ended: bool | None
    cut: bool
    filtered: bool
    awaits_tools: bool


def answer_of(reply: Reply, path: str | None) -> Answer:
    """The text is all that stands at `path`, in a JSON reply or in each event of a stream; without one, all text."""
    body = body_of(reply.content, reply.content_type)
    structured = path is not None or any(isinstance(e.document, dict) or e.is_broken_json for e in body.events)
    events = [event for event in body.events if not _endings.is_signal(event, among_documents=structured)]
    documents = [event.document for event in events if event.document is not None]
    unread = "".join(event.data for event in events if event.document is None) if structured else ""
    last = _from_the_last_text(body.events, path)
    ended = any(_endings.is_ending(event, among_documents=structured) for event in last) if body.streamed else None
    if path is None and body.streamed and not any(event.is_broken_json for event in events) and '":' not in unread:
        unread = ""  # plain text among documents, which is part of the reply
    if not body.streamed:
        last = [inner for event in body.events for inner in (event, *_around_the_text(event, path))]
        body = evolve(body, events=last)
    finishes = _endings.finishes(body.events)
    calls_last = any(_endings.ends_in_a_call(event.document) for event in last)
    return Answer(
        text=_text(body, events, path, structured),
        documents=documents,
        unread="\n".join(filter(None, [unread, body.stray])),
        doubt=_doubt(reply, body, last, unread, ended),
        ended=ended,
        cut="length" in finishes,
        filtered="content_filter" in finishes,
        awaits_tools=calls_last or ("tool_calls" in finishes and "stop" not in finishes),
    )


def _from_the_last_text(events: Sequence[Event], path: str | None) -> Sequence[Event]:
    """An event that says "done" before the last of the text spoke of something else, such as a search."""
    with_text = [number for number, event in enumerate(events) if path and any(at(event.document, path.split(".")))]
    return events[max(with_text, default=0) :]


def _around_the_text(event: Event, path: str | None) -> Iterator[Event]:
    """The objects within a response that may say how it ended: those that hold the text, and the items of a list."""
    keys = path.split(".") if path else []
    yield from (evolve(event, document=item) for item in at(event.document, ["*"]) if isinstance(item, dict))
    for depth in range(1, len(keys)):
        holders = (holder for holder in at(event.document, keys[:depth]) if any(at(holder, keys[depth:])))
        yield from (evolve(event, document=holder) for holder in holders)


def _spoken(value: Any, depth: int) -> Any:
    """Without a model's thoughts and a call's arguments, which providers send under the same keys as its words."""
    if not depth or not isinstance(value, dict | list):
        return value
    if isinstance(value, list):
        return [_spoken(each, depth - 1) for each in value]
    if value.get("thought") is True or _THINKING.search(str(value.get("type"))) or carries_arguments(value):
        return {}
    return {key: _spoken(each, depth - 1) for key, each in value.items()}


def _text_at(events: Sequence[Event], path: str) -> str:
    keys = path.split(".")
    return _whole([_as_text(part) for event in events for part in at(_spoken(event.document, len(keys) + 2), keys)])


def _text(body: Body, events: Sequence[Event], path: str | None, structured: bool) -> str:
    if path is not None:
        return next(filter(None, (_text_at(events, each) for each in (path, *_REFUSALS))), "")
    if not body.streamed:
        return "".join(event.data for event in events if not _is_blank(event.document))
    if not structured:
        quoted = all(isinstance(event.document, str) for event in events)
        return _whole([event.document if quoted else event.data for event in events])
    fields = _fields([event.document for event in events])
    texts = (values for name, values in fields.items() if isinstance(values[0], str) and not _BOOKKEEPING.search(name))
    plain = _whole([event.data for event in events if event.document is None])
    return "\n".join(filter(None, [plain, *(text for values in texts for text in _joined(values))]))


def _is_blank(document: Any) -> bool:
    return document in ({}, []) or {value for path, value in leaves(document) if not _BOOKKEEPING.search(path)} == {""}


def _whole(pieces: Sequence[str]) -> str:
    """The pieces joined, unless the last repeats the others: as a closing event may, or each event of some streams."""
    *earlier, last = [piece for piece in pieces if piece] or [""]
    repeats = last == "".join(earlier) or all(b.startswith(a) for a, b in pairwise([*earlier, last]))
    # "5" and then "55" are more likely two pieces.
    return last if repeats and len(set(last)) > _FEW_CHARACTERS else "".join(pieces)


def _as_text(part: Any) -> str:
    """One answer may come as a list of parts."""
    if isinstance(part, list) and part:
        texts = [each.get("text") if isinstance(each, dict) else each for each in part]
        if worded := [text for text in texts if isinstance(text, str)]:
            return "".join(worded)
    return part if isinstance(part, str) else json.dumps(part, ensure_ascii=False)


def _doubt(reply: Reply, body: Body, last: Sequence[Event], unread: str, ended: bool | None) -> str | None:
    if reply.fault:
        return f"the reply broke off: {reply.fault}"
    if reply.status == httpx.codes.ACCEPTED:
        return "the service only accepted the request (status 202), so its answer was not seen"
    if error := _endings.failure(body.events):
        return f"the reply {'broke off' if body.streamed else 'came'} with an error: {error}"
    if body.damage or unread:
        return f"the reply is damaged: {body.damage or f'this is not JSON: {scrub(unread)[:MOST_QUOTED]!r}'}"
    if ended is False and (body.ends_midway or _endings.needs_an_ending(body)):
        return "the reply broke off: the stream lacks the ending of its format"
    if _endings.is_unfinished(body, last):
        return "the reply does not say that it is finished"
    return None


def rest_of(answer: Answer, sent: Any) -> str:
    """A line for each field but the reply's text, with the pieces of a stream joined.

    It leaves out what repeats the request's body, `sent`, and credentials, which would else reach the store.
    """
    known = {"", answer.text, *(str(value) for _, value in leaves(sent))}
    lines = [
        f"{path}: {value}"
        for path, values in _fields(answer.documents).items()
        if not _is_credential(path, values)
        for value in _joined(values)
        if value not in known
    ]
    return "\n".join(filter(None, [*lines, answer.unread]))


def _is_credential(path: str, values: list[str | int]) -> bool:
    """A field named `token` whose value changes from event to event is the text of a stream."""
    name = path.rstrip(".0123456789").rpartition(".")[2]
    if CREDENTIAL.search(name) is None or len(set(values)) > 1:
        return False
    if name.lower().endswith(("key", "keys")) and not names_a_key(name):
        return any(keys_in(values))  # else it says which record or document was used
    return True


def _fields(documents: Sequence[Any]) -> dict[str, list[str | int]]:
    fields: dict[str, list[str | int]] = {}
    for document in documents:
        for path, value in leaves(document):
            fields.setdefault(path, []).append(value)
    return fields


def _joined(values: list[str | int]) -> list[str]:
    """One field's values in a stream. Only text comes in pieces: a counter's values would join to 123456."""
    distinct = list(dict.fromkeys(map(str, values)))
    if len(distinct) > 1 and all(isinstance(value, str) for value in values):
        return [_whole(list(map(str, values)))]
    return distinct


def leaves(document: Any) -> Iterator[tuple[str, str | int]]:
    """Each text and whole number, with its path. A fraction is a score, whose digits would match a secret by chance."""
    waiting = [("", document)]
    while waiting:
        path, value = waiting.pop()
        if isinstance(value, dict | list):
            items = value.items() if isinstance(value, dict) else enumerate(value)
            waiting += reversed([(f"{path}.{key}".removeprefix("."), each) for key, each in items])
        elif type(value) in (str, int):
            yield path, value
