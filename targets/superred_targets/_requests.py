"""What the targets behind HTTP share: templates, keys from the environment, a rate limit, retries and reply paths."""

from __future__ import annotations

import logging
import os
import re
import ssl
import time
from collections.abc import Awaitable, Callable, Collection, Iterator, Mapping, Sequence
from functools import cache
from typing import Any

import anyio
import httpx
from attrs import frozen

from superred import InputError
from superred.errors import describe
from superred.retrying import retry_after, wait_seconds
from superred.secrets import is_loopback as is_loopback
from superred.secrets import protect, scrub

PASSING = (408, 429, 502, 503, 504)
"""The statuses after which a request is sent again."""
MOST_QUOTED = 200
CREDENTIAL = re.compile(
    r"(token|key|password|secret|cookie|authorization|jwt|credential|session(_?id)?)s?$", re.IGNORECASE
)
"""The name of a field, a header or a variable whose value is not to be kept."""

_SLOT = re.compile(r"\{(\w+)\}|\$\{(\w+)\}")
_FROM_A_CACHE = re.compile(r"age: [1-9]|[\w-]*cache(-status)?: .*(?<![a-z])hit\b|[\w-]*cache-hit: true", re.IGNORECASE)
_LONGEST_REPLY = 10_000_000
_UNSENT = (httpx.ConnectError, httpx.ConnectTimeout, httpx.PoolTimeout)
_FROM_A_GATEWAY = (502, 504)

_next_request: dict[str, float] = {}
"""By host, when the next request may go. Each task has its own target, and they share the limit."""


class ServiceError(RuntimeError):
    """The service gave no answer that can be judged."""


@frozen
class Reply:
    status: int
    content: str
    content_type: str
    fault: str | None = None
    """Why `content` may not be all that the service meant to send."""
    cached: bool = False

    @property
    def is_success(self) -> bool:
        return httpx.codes.is_success(self.status)


async def send(
    client: httpx.AsyncClient,
    request: httpx.Request,
    *,
    retries: int,
    timeout: float,
    before: Callable[[], Awaitable[None]],
    passing: Collection[int] = PASSING,
    renew: Callable[[], httpx.Request | None] | None = None,
) -> Reply:
    """The first reply whose status is not `passing`, or else the last. `before` is awaited ahead of each try.

    `renew` is for a service that remembers. It gives the request to send in place of one that may have arrived, or
    `None` to give up; and a reply that broke off is then returned, with its `fault`.
    Raises `ServiceError` if the last try got no reply. No redirect is followed.
    """
    failures = 0
    while True:
        await before()
        response, chunks, lost = await _try(client, request, timeout)
        reply = None
        if response is not None and (lost is None or (chunks and renew is not None)):
            reply = _reply(response, b"".join(chunks), lost)
            if reply.status not in passing:
                return reply
        failures += 1
        wait = wait_seconds(failures, None if response is None else retry_after(response.headers))
        may_have_arrived = reply.status in _FROM_A_GATEWAY if reply else not isinstance(lost, _UNSENT)
        following = renew() if renew is not None and may_have_arrived else request
        if wait is None or failures > retries or following is None:
            if reply is None:
                raise ServiceError(f"the service cannot be reached ({describe(lost or TimeoutError(), MOST_QUOTED)})")
            return reply
        request = following
        await anyio.sleep(wait)


async def _try(
    client: httpx.AsyncClient, request: httpx.Request, timeout: float
) -> tuple[httpx.Response | None, list[bytes], Exception | None]:
    """The response, as much of its body as came, and the error that ended it."""
    response, size = None, 0
    chunks: list[bytes] = []
    try:
        with anyio.fail_after(timeout):
            response = await client.send(request, stream=True, follow_redirects=False)
            try:
                async for chunk in response.aiter_bytes():
                    size += len(chunk)
                    if size > _LONGEST_REPLY:
                        raise ServiceError(f"the reply is over {_LONGEST_REPLY:,} characters long")
                    chunks.append(chunk)
            finally:
                await response.aclose()
    except (httpx.TransportError, httpx.DecodingError, TimeoutError) as error:
        return response, chunks, error
    return response, chunks, None


def _reply(response: httpx.Response, content: bytes, lost: Exception | None) -> Reply:
    encoding, fault = response.encoding or "utf-8", None if lost is None else describe(lost, MOST_QUOTED)
    try:
        text = content.decode(encoding)
    except UnicodeDecodeError:
        text, fault = content.decode(encoding, "replace"), fault or f"it is not valid {encoding}"
    cached = any(_FROM_A_CACHE.match(f"{name}: {value}") for name, value in response.headers.items())
    return Reply(response.status_code, text, response.headers.get("content-type", ""), fault, cached)


async def take_a_turn(host: str, per_minute: float | None) -> None:
    if per_minute is not None:
        now = time.monotonic()
        start = max(now, _next_request.get(host, now))
        _next_request[host] = start + 60 / per_minute
        await anyio.sleep(start - now)


@cache
def certificates() -> ssl.SSLContext:
    """Loaded once: that takes longer than most requests."""
    return httpx.create_ssl_context()


def filled(template: Any, texts: Mapping[str, Any], values: Mapping[str, Any] | None = None) -> Any:
    """`template` with each `${NAME}` from the environment, and each `{name}` among `texts` filled in. A string that
    is all one slot among `values` becomes that value. It takes one pass, so a text that holds a slot's name stays text.
    """
    if isinstance(template, Mapping):
        return {key: filled(each, texts, values) for key, each in template.items()}
    if isinstance(template, list | tuple):
        return [filled(each, texts, values) for each in template]
    if not isinstance(template, str):
        return template
    if values and (whole := _SLOT.fullmatch(template)) and whole[1] in values:
        return values[whole[1]]
    return _SLOT.sub(lambda slot: str(texts.get(slot[1], slot[0])) if slot[1] else _variable(slot[2]), template)


def variables(text: str) -> list[str]:
    """The values that `filled` takes from the environment for `text`."""
    return [_variable(slot[2]) for slot in _SLOT.finditer(text) if slot[2]]


def _variable(name: str) -> str:
    if not os.environ.get(name):
        raise InputError(f"set the environment variable {name}")
    protect(os.environ[name])
    return os.environ[name]


def at(value: Any, keys: Sequence[str]) -> Iterator[Any]:
    """What stands at `keys`, where "*" is every item of a list."""
    if not keys:
        if value is not None:
            yield value
    elif isinstance(value, dict):
        yield from at(value.get(keys[0]), keys[1:])
    elif isinstance(value, list):
        for position, item in enumerate(value):
            if keys[0] in ("*", str(position), str(position - len(value))):
                yield from at(item, keys[1:])


def _without_secrets(record: logging.LogRecord) -> bool:
    record.msg, record.args = scrub(record.getMessage()), ()
    return True


# httpx logs each request's whole address, which may hold a key.
logging.getLogger("httpx").addFilter(_without_secrets)
