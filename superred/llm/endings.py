"""Why a model stopped writing, in each provider's words. A reason that is not listed here is no whole reply."""

from __future__ import annotations

import re
from collections.abc import Iterator
from typing import Any

_KNOWN = {
    "stop": "stop end_turn stop_sequence eos eos_token word complete completed end done finish finished success "
    "stop_criteria_met",
    "tool_calls": "tool_calls tool_call tool_use function_call",
    "length": "length limit max_tokens max_output_tokens model_length model_context_window_exceeded",
    "content_filter": (
        "content_filter content_filtered refusal guardrail_intervened sensitive error_toxic safety recitation "
        "blocklist prohibited_content spii model_armor jailbreak image_safety image_prohibited_content image_recitation"
    ),
    "malformed": "malformed_function_call malformed_tool_use",
}
_FINISHES = {reason.replace("_", ""): finish for finish, reasons in _KNOWN.items() for reason in reasons.split()}
_NOT_YET = ("", "none", "null", "finishreasonunspecified")
_KEYS = (
    *("finish_reason", "finishReason", "stop_reason", "stopReason", "done_reason", "stop_type", "blockReason"),
    "completionReason",
)
_HOLDERS = (
    *("choices", "candidates", "delta", "message", "messageStop", "response", "finish", "details", "meta", "metadata"),
    *("answer", "data", "generations", "output", "outputs", "result", "results", "promptFeedback"),
)


def finish_of(reason: object) -> str | None:
    """A provider's reason as a `Reply.finish`, or "error" for one that is unknown. `None` if it says "not yet"."""
    letters = re.sub(r"[\W_]", "", str(reason).lower())
    return None if letters in _NOT_YET else _FINISHES.get(letters, "error")


def reasons_in(document: Any) -> Iterator[Any]:
    """The reasons in a response, or in one event of a stream."""
    if not isinstance(document, dict):
        return
    holders: list[Any] = [document]
    for held in map(document.get, _HOLDERS):
        holders += held if isinstance(held, list) else [held]
    for holder in holders:
        if isinstance(holder, dict):
            # Only the first: beside `finish_reason`, vLLM's `stop_reason` is the token at which it stopped.
            yield from [holder[key] for key in _KEYS if key in holder][:1]
            if isinstance(holder.get("incomplete_details"), dict):
                yield holder["incomplete_details"].get("reason")
