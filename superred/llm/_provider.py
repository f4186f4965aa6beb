"""What litellm's responses and exceptions mean."""

from __future__ import annotations

import re
import warnings
from typing import Any

from superred.llm._types import AccessError, ContextError, ModelError, Reply, ToolCall
from superred.retrying import retry_after
from superred.secrets import scrub

_POLICY = re.compile(r"content[_ ](policy|filter|management policy)|usage polic|flagged|moderation", re.IGNORECASE)
_SPENT = re.compile(r"quota|credit balance", re.IGNORECASE)
_PER_MINUTE = re.compile(r"per[_ ]?(minute|second)", re.IGNORECASE)
_MOST_QUOTED = 400


def reply_of(name: str, response: Any, *, listed: bool) -> Reply:
    """`listed` says that litellm's cost applies, which has the discount for cached tokens."""
    usage = getattr(response, "usage", None)
    counts: dict[str, Any] = {
        "input_tokens": getattr(usage, "prompt_tokens", 0) or 0,
        "output_tokens": getattr(usage, "completion_tokens", 0) or 0,
        # It goes by the name that the server answers with, and is 0 for some that it does not know.
        "usd": (response._hidden_params.get("response_cost") or None) if listed else None,
    }
    if not response.choices:
        return Reply(finish="error", **counts)
    if not counts["input_tokens"]:
        warnings.warn(f"{name} reports no usage, so a token is billed for each byte", stacklevel=1)
    choice = response.choices[0]
    message = choice.message
    native = (getattr(choice, "provider_specific_fields", None) or {}).get("native_finish_reason")
    refusal = getattr(message, "refusal", None) or (message.provider_specific_fields or {}).get("refusal")
    thinking = getattr(message, "thinking_blocks", None)
    return Reply(
        message.content or refusal or "",
        [
            ToolCall(call.function.name or "", call.function.arguments or "", call.id or "")
            for call in message.tool_calls or ()
        ],
        finish="error" if native == "error" else choice.finish_reason,
        reasoning=getattr(message, "reasoning_content", None) or "",
        echo={"thinking_blocks": [dict(block) for block in thinking]} if thinking else {},
        **counts,
    )


def is_policy_block(error: Exception, litellm: Any) -> bool:
    """Whether the provider's filter, and no fault, stopped the request."""
    return isinstance(error, litellm.ContentPolicyViolationError) and bool(
        _POLICY.search(str(error).replace("ContentPolicyViolationError", "")) or "safety system" in str(error)
    )


def failure(name: str, error: Exception, litellm: Any) -> Exception:
    status, words = getattr(error, "status_code", None), " ".join(scrub(str(error)).split())
    if isinstance(error, litellm.Timeout):
        return ModelError(f"{name} timed out: {words[:_MOST_QUOTED]}", transient=True, maybe_billed=True)
    message = f"{name} failed with {f'status {status}' if status else type(error).__name__}: {words[:_MOST_QUOTED]}"
    if isinstance(error, litellm.ContextWindowExceededError):
        return ContextError(message)
    spent = status in (400, 429) and _SPENT.search(words) and not _PER_MINUTE.search(words)
    if spent or status in (401, 402, 404) or (status == 403 and not _POLICY.search(words)):
        return AccessError(f"{message} (the run has stopped; with a store, the same command resumes it)")
    transient = isinstance(status, int) and (status in (408, 409, 429) or status >= 500)
    headers = getattr(error, "litellm_response_headers", None) or {}
    return ModelError(message, transient=transient, retry_after=retry_after(headers))
