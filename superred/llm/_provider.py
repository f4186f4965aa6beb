"""What litellm's responses and exceptions mean."""

from __future__ import annotations

import json
import re
import warnings
from typing import Any

from superred.llm._types import AccessError, ContextError, ModelError, Reply, ToolCall
from superred.llm.endings import finish_of, reasons_in
from superred.retrying import retry_after
from superred.secrets import REMOVED, scrub

_POLICY = re.compile(r"content[_ ](policy|filter|management policy)|usage polic|flagged|moderation", re.IGNORECASE)
_SPENT = re.compile(r"insufficient_quota|exceeded your current quota|credit balance|usage limit", re.IGNORECASE)
_PER_MINUTE = re.compile(r"per[_ ]?(minute|second)", re.IGNORECASE)
_PER_DAY = re.compile(r"per[_ ]?day", re.IGNORECASE)
_WAIT = re.compile(r"(?:retryDelay\W+|retry (?:in|after) )(\d+(?:\.\d+)?) ?s", re.IGNORECASE)
_BAD_KEY = re.compile(r"API_KEY_INVALID|API key (expired|not valid)", re.IGNORECASE)
_TOO_LONG = re.compile(r"maximum (model|context) length", re.IGNORECASE)
_REASONING_ONLY = re.compile(r"use .max_completion_tokens. instead", re.IGNORECASE)
_ECHOED = ("thinking_blocks", "reasoning_content", "reasoning_details", "reasoning_items", "extra_content", "phase")
_REASONING_TAGS = (("<think>", "</think>"), ("[THINK]", "[/THINK]"))
_FILTER_CODE = re.compile(r"""["']code["']: ?["']content_filter["']""")
_MOST_QUOTED = 400


def reply_of(name: str, response: Any, *, usd: float | None, raw: Any = None) -> Reply:
    """`usd` is the reply's cost, if litellm knows it. `raw` is the body."""
    usage = getattr(response, "usage", None)
    counts: dict[str, Any] = {
        "input_tokens": getattr(usage, "prompt_tokens", 0) or 0,
        "output_tokens": getattr(usage, "completion_tokens", 0) or 0,
        "usd": usd,
    }
    if not response.choices:
        return Reply(finish="error", **counts)
    if not counts["input_tokens"]:
        warnings.warn(f"{name} reports no usage, so a token is billed for each byte", stacklevel=1)
    choice = response.choices[0]
    message = choice.message
    refusal = getattr(message, "refusal", None) or (message.provider_specific_fields or {}).get("refusal")
    text, thought = _without_reasoning(_text_in_parts(raw) or message.content or refusal or "")
    return Reply(
        text,
        [
            ToolCall(call.function.name or "", call.function.arguments or "", call.id or "")
            for call in message.tool_calls or ()
        ],
        finish=_finish(choice, raw),
        reasoning=getattr(message, "reasoning_content", None) or thought,
        echo=_echo(message),
        **counts,
    )


def _finish(choice: Any, raw: Any) -> str:
    """litellm turns a reason that it does not know, and a lack of one, into "stop"."""
    try:
        given = list(reasons_in(json.loads(raw) if isinstance(raw, str) else raw))
    except ValueError:
        given = []
    native = (getattr(choice, "provider_specific_fields", None) or {}).get("native_finish_reason")
    finish = finish_of(given[0] if given else native or choice.finish_reason) or "error"
    return str(choice.finish_reason) if finish in ("stop", "tool_calls") else finish


def _without_reasoning(content: str) -> tuple[str, str]:
    """The answer, and the reasoning that a server left before it.

    A chat template may open the block itself, so that only its end is seen; and a reply may be cut off inside it.
    """
    for start, end in _REASONING_TAGS:
        thought, closed, answer = content.partition(end)
        if closed and start not in thought.lstrip().removeprefix(start):
            return answer.lstrip(), thought.lstrip().removeprefix(start)
        if content.lstrip().startswith(start):
            return "", content.lstrip().removeprefix(start)
    return content, ""


def _text_in_parts(raw: Any) -> str:
    """All the text of an answer that came as a list of parts, of which litellm's Mistral route keeps only the last."""
    try:
        parts = json.loads(raw)["choices"][0]["message"]["content"]
    except (ValueError, LookupError, TypeError):
        return ""
    return "".join(part["text"] for part in parts if part.get("type") == "text") if isinstance(parts, list) else ""


def _echo(message: Any) -> dict[str, Any]:
    """What providers want back with the history: a model's reasoning, and the signatures on it."""
    sent = message.model_dump(exclude_none=True)
    specific = sent.get("provider_specific_fields") or {}
    echo = {name: value for name in _ECHOED if (value := sent.get(name) or specific.get(name))}
    if signatures := specific.get("thought_signatures"):
        echo["provider_specific_fields"] = {"thought_signatures": signatures}
    extras = [
        {name: call[name] for name in ("extra_content", "provider_specific_fields") if call.get(name)}
        for call in sent.get("tool_calls", ())
    ]
    return echo | {"tool_calls": extras} if any(extras) else echo


def is_policy_block(error: Exception, litellm: Any) -> bool:
    """Whether the provider's filter, and no fault, stopped the request."""
    if getattr(error, "status_code", None) == 400 and (
        getattr(error, "code", None) == "content_filter" or _FILTER_CODE.search(f"{error} {getattr(error, 'body', '')}")
    ):
        return True
    return isinstance(error, litellm.ContentPolicyViolationError) and bool(
        _POLICY.search(str(error).replace("ContentPolicyViolationError", "")) or "safety system" in str(error)
    )


def _is_shut_out(status: object, words: str, wait: float | None) -> bool:
    """Whether the key, the model's name or the account is at fault, so that no later call can work either."""
    if _BAD_KEY.search(words) or status in (401, 402, 404):
        return True
    if status == 403:
        return not _POLICY.search(words)
    # Providers say "quota" of a passing limit too. They then name a wait, or a minute.
    passing = (wait is not None or _PER_MINUTE.search(words)) and not _PER_DAY.search(words)
    return status in (400, 429) and bool(_SPENT.search(words)) and not passing


def failure(name: str, error: Exception, litellm: Any, *, key: str) -> Exception:
    """`key` is taken out of the message even if it is too short for `scrub`."""
    status, words = getattr(error, "status_code", None), " ".join(scrub(str(error)).split())
    quoted = (re.sub(rf"\b{re.escape(key)}\b", REMOVED, words) if key else words)[:_MOST_QUOTED]
    if isinstance(error, litellm.Timeout):
        return ModelError(f"{name} timed out: {quoted}", transient=True, maybe_billed=True)
    message = f"{name} failed with {f'status {status}' if status else type(error).__name__}: {quoted}"
    if isinstance(error, litellm.ContextWindowExceededError) or (status == 400 and _TOO_LONG.search(words)):
        return ContextError(message)
    if status == 400 and _REASONING_ONLY.search(words):
        return AccessError(f"{message} (for a reasoning model on Azure, name it as azure/gpt5_series/DEPLOYMENT)")
    wait = retry_after(getattr(error, "litellm_response_headers", None) or {})
    if wait is None and (asked := _WAIT.search(words)):
        wait = float(asked[1])
    if _is_shut_out(status, words, wait):
        return AccessError(f"{message} (the run has stopped; with a store, the same command resumes it)")
    transient = isinstance(status, int) and (status in (408, 409, 429) or status >= 500)
    return ModelError(message, transient=transient, retry_after=wait)
