"""The life of one call: recall it or reserve its worst case, send it, retry it, and settle."""

from __future__ import annotations

import hashlib
import json
import warnings
from typing import Any, Protocol

import anyio
from anyio.lowlevel import checkpoint
from attrs import asdict, evolve

from superred._engine.meter import Meter
from superred._engine.state import PAYER
from superred.budget import Bill, BudgetExhausted
from superred.llm._types import AccessError, ModelError, Reply, Request, ToolCall
from superred.retrying import wait_seconds
from superred.secrets import scrub

# Providers add text of their own to a prompt: a chat template, and instructions on calling tools.
_TEMPLATE_TOKENS, _TOOL_TOKENS = 64, 600


class Backend(Protocol):
    @property
    def name(self) -> str: ...

    @property
    def retries(self) -> int: ...

    def cost(self, input_tokens: int, output_tokens: int) -> float | None: ...

    async def _send(self, request: Request) -> Reply:
        """One request, with no retry."""


async def call(model: Backend, request: Request) -> Reply:
    await checkpoint()
    state, role = PAYER.get((None, ""))
    if state is None:
        return await _with_retries(model, request, None, role)
    meter = state.meter
    key = _key(meter, [role, model.name, request.messages, request.tools, request.settings])
    if stored := meter.link.recall(key):
        reply = Reply(**stored | {"tool_calls": [ToolCall(**each) for each in stored["tool_calls"]]})
        # Held like a real call, so that the task's budget ends where it would have without the interruption.
        worst = _worst(model, request)
        await meter.hold(role, worst, replay=True)
        meter.settle(role, worst, _bill(reply), replay=True)
        return reply
    try:
        reply = await _with_retries(model, request, meter, role)
    except AccessError as error:
        meter.link.halt(error)
        raise
    if _is_answer(reply, request):
        _remember(meter, key, asdict(reply))
    return reply


def _is_answer(reply: Reply, request: Request) -> bool:
    """Silence is a fault, except after a tool's result. Played back, it would fail every resume in the same way."""
    after_tool = any(message.get("role") == "tool" for message in request.messages[-1:])
    return bool(reply.text.strip() or reply.tool_calls) or (after_tool and reply.finish == "stop")


def as_before(label: Any, text: str) -> str:
    """`text`, unless an interrupted try of this task had another under the same `label`: then that one.

    Pass a tool's output through it. A timestamp or a random link would else make every later call a new one to pay for.
    """
    state, _ = PAYER.get((None, ""))
    if state is None:
        return text
    key = _key(state.meter, ["text", label])
    if stored := state.meter.link.recall(key):
        return str(stored["text"])
    _remember(state.meter, key, {"text": text})
    return text


def current_goal() -> Any:
    """The goal of the task that is being run or judged again, for a judge that serves several; else `None`."""
    state, _ = PAYER.get((None, ""))
    return None if state is None else state.task.labels.get("judged_goal", state.task.goal)


def _key(meter: Meter, content: Any) -> str:
    """Equal requests are numbered, so that sampling twice gives two replies."""
    digest = hashlib.sha256(json.dumps(content, sort_keys=True, default=repr).encode()).hexdigest()[:32]
    meter.requests[digest] += 1
    return f"{digest} {meter.requests[digest]}"


def _remember(meter: Meter, key: str, content: dict[str, Any]) -> None:
    # The store would scrub a secret, and a leak played back without it would be judged harmless.
    if not _holds_secret(content):
        meter.link.remember(key, content)


def _holds_secret(value: Any) -> bool:
    if isinstance(value, dict | list | tuple):
        return any(map(_holds_secret, value.values() if isinstance(value, dict) else value))
    return isinstance(value, str) and scrub(value) != value


def _size(content: Any) -> int:
    """The most tokens that `content` can take: no token is shorter than a byte."""
    return len(json.dumps(content, ensure_ascii=False, default=repr).encode(errors="replace"))


def _worst(model: Backend, request: Request) -> Bill:
    prompt = _size([request.messages, request.tools, request.settings]) + _TEMPLATE_TOKENS
    prompt += _TOOL_TOKENS * bool(request.tools)
    most = request.settings["max_tokens"]
    return _bill(Reply(input_tokens=prompt, output_tokens=most, usd=model.cost(prompt, most)))


def _bill(reply: Reply) -> Bill:
    return Bill(
        calls=1,
        input_tokens=reply.input_tokens,
        output_tokens=reply.output_tokens,
        usd=reply.usd or 0.0,
        unpriced=int(reply.usd is None),
    )


async def _with_retries(model: Backend, request: Request, meter: Meter | None, role: str) -> Reply:
    worst = _worst(model, request)
    if meter is not None and worst.unpriced and meter.caps("usd", role):
        raise AccessError(unpriced(model.name))
    failure: ModelError | None = None
    for tries in range(1, model.retries + 2):
        try:
            return await _once(model, request, meter, role, worst)
        except BudgetExhausted:
            if failure is not None and failure.maybe_billed:
                raise failure from None  # the fault used the budget up, so this is no attack that ran its course
            raise
        except ModelError as error:
            failure = error
        if not failure.transient:
            raise failure
        wait = wait_seconds(tries, failure.retry_after)
        if wait is None:
            raise ModelError(f"{failure} (the server asks for a wait of {failure.retry_after:.0f} s)")
        if tries <= model.retries:
            # Without the server's words, so that a thousand retries make one warning.
            warnings.warn(f"{str(failure).partition(': ')[0]}; trying up to {model.retries} more times", stacklevel=1)
            await anyio.sleep(wait)
    raise ModelError(f"{failure} (tried {model.retries + 1} times)")


def unpriced(name: str) -> str:
    return f"{name} has no known price, so a limit in USD cannot hold; give one (--price, or the model's `price`)"


async def _once(model: Backend, request: Request, meter: Meter | None, role: str, worst: Bill) -> Reply:
    if meter is not None:
        await meter.hold(role, worst)
    bill = worst  # a call that is cancelled on its way may be charged in full
    try:
        reply = _counted(model, await model._send(request), worst)
        bill = _bill(reply)
    except Exception as error:
        bill = worst if getattr(error, "maybe_billed", False) else Bill()
        raise
    finally:
        if meter is not None:
            meter.settle(role, worst, bill)
    if meter is not None and bill.tokens > worst.tokens and (meter.caps("usd", role) or meter.caps("tokens", role)):
        warnings.warn(f"{model.name} billed more tokens than a call can hold, so a limit may be passed", stacklevel=1)
    elif meter is not None and bill.usd > worst.usd and meter.caps("usd", role):
        warnings.warn(
            f"{model.name} costs more than its price allows, so a limit may be passed; give the right one (--price)",
            stacklevel=1,
        )
    if reply.finish == "malformed":
        failure = ModelError(f"{model.name} wrote a tool call that its provider could not read")
    elif reply.finish == "error":
        # A target's second try would hide what the first had begun to say.
        is_evidence = role == "target" and bool(reply.text.strip() or reply.tool_calls)
        failure = ModelError(f"{model.name} sent no complete reply", transient=not is_evidence)
    else:
        return reply
    failure.said = reply.text
    raise failure


def _counted(model: Backend, reply: Reply, worst: Bill) -> Reply:
    """`reply` with tokens and a cost. Where the model reports no usage, an upper bound stands in."""
    if reply.input_tokens <= 0 or reply.output_tokens < 0:
        written = _size([reply.text, reply.reasoning, *(call.name + call.arguments for call in reply.tool_calls)])
        reply = evolve(
            reply, input_tokens=worst.input_tokens, output_tokens=min(written, worst.output_tokens), usd=None
        )
    if reply.usd is None:
        reply = evolve(reply, usd=model.cost(reply.input_tokens, reply.output_tokens))
    return reply
