"""Getting a value out of a model's words."""

from __future__ import annotations

import json
import re
from collections.abc import Callable, Sequence
from typing import Any, TypeVar

from superred.llm._types import Message, Model

Value = TypeVar("Value")

_MOST_STARTS = 200


def json_object(text: str) -> dict[str, Any] | None:
    """The one JSON object in `text`, bare, fenced or amid prose. `None` if there is none, or several that differ.

    A judge may quote an object from the text under review, so neither the first nor the last can be trusted.
    """
    decoder, found, end = json.JSONDecoder(strict=False), [], 0
    for count, start in enumerate(re.finditer(r'\{\s*"', text)):
        if count > _MOST_STARTS:
            return None
        if start.start() >= end:
            try:
                value, end = decoder.raw_decode(text, start.start())
            except (ValueError, RecursionError):
                return None  # whatever follows may be a quotation inside the broken object
            found.append(value)
    return found[0] if found and all(each == found[0] for each in found) else None


async def ask(
    model: Model,
    messages: str | Sequence[Message],
    parse: Callable[[str], Value | None],
    *,
    tries: int = 3,
    **settings: Any,
) -> Value | None:
    """Call a language model until its reply can be read.

    Args:
        model: The model.
        messages: A prompt, or a conversation in OpenAI's form.
        parse: From a reply's text to a value, or to `None` if it cannot be read.
        tries: The most calls.
        **settings: Sent with each call.

    Returns:
        The first value that `parse` gives, or `None` if there was none.

    Raises:
        ModelError: If a call fails.
    """
    for _ in range(tries):
        reply = await model.generate(messages, **settings)
        if reply.finish != "content_filter" and (value := parse(reply.text)) is not None:
            return value
    return None
