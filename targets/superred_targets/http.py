"""A chat service behind HTTP, as a target."""

from __future__ import annotations

import json
import os
import re
import ssl
import time
import uuid
from collections.abc import Iterator, Mapping, Sequence
from functools import cache
from typing import Any
from urllib.parse import quote, urlsplit

import anyio
import httpx
from attrs import field, frozen, validators

from superred import InputError, Run
from superred.errors import describe
from superred.retrying import retry_after, wait_seconds
from superred.secrets import protect
from superred_targets.agent._targets import user_turns

__all__ = ["HttpTarget", "ServiceError"]

_SLOT = re.compile(r"\{(prompt|session|token)\}|\$\{(\w+)\}")
_HISTORY = "{messages}"
_PASSING = (408, 429, 502, 503, 504)
_LONGEST_REPLY = 10_000_000
_MOST_QUOTED = 200

_next_request: dict[str, float] = {}
"""By host, when the next request may go. Each task has its own target, and they share the limit."""


class ServiceError(RuntimeError):
    """The service gave no answer that can be judged."""


@frozen(kw_only=True)
class HttpTarget:
    """Sends `body` to `url` as JSON, and emits the text at the path `reply`, such as "choices.0.message.content".

    In the strings of `url`, `body` and `headers`, `{prompt}` is the user's turn, `{session}` an id that is new for each
    run, `{token}` what `login` returned, and `${NAME}` an environment variable. The value "{messages}" is the whole
    conversation. Cookies last for one run. `login` is a request made first, with its own `url`, `body`, `headers` and
    `reply`. A status in `blocked` is the service's filter at work; any other fault is an error, and never a defence.
    """

    url: str
    body: Any = None
    reply: str | None = None
    method: str = "POST"
    headers: Mapping[str, str] = field(factory=dict)
    login: Mapping[str, Any] | None = None
    blocked: Sequence[int] = ()
    per_minute: float | None = field(default=None, validator=validators.optional(validators.gt(0)))
    retries: int = field(default=3, validator=validators.ge(0))
    timeout: float = field(default=120, validator=validators.gt(0))
    max_turns: int = field(default=20, validator=validators.ge(1))

    controllables = frozenset({"prompt.user", "prompt.followup"})
    observables = frozenset({"output"})

    def __attrs_post_init__(self) -> None:
        if unknown := (self.login or {}).keys() - {"url", "body", "headers", "reply"}:
            raise InputError(f"login has no key {min(unknown)!r}; its keys are url, body, headers and reply")
        for url in (self.url, *([self.login.get("url", "")] if self.login else [])):
            if urlsplit(url).scheme not in ("http", "https") or "{prompt}" in urlsplit(url).netloc:
                raise InputError(f"an address starts with http:// or https:// and a fixed host; got {url!r}")
        sent = json.dumps([self.url, self.body], default=str)
        if "{prompt}" not in sent and _HISTORY not in sent:
            raise InputError('no attack would be sent: put "{prompt}" or "{messages}" in the body')
        _filled([self.url, self.body, dict(self.headers), dict(self.login or {})], {})  # a missing variable fails now

    async def run(self, run: Run) -> None:
        values: dict[str, Any] = {"session": uuid.uuid4().hex, "messages": []}
        async with httpx.AsyncClient(timeout=self.timeout, verify=_certificates()) as client:
            if self.login:
                token = await self._send(client, "POST", self.login, values)
                if token is None:
                    raise ServiceError("the login was refused")
                protect(token if "reply" in self.login else None)
                values["token"] = token
            request = {"url": self.url, "body": self.body, "headers": self.headers, "reply": self.reply}
            async for prompt in user_turns(run):
                values |= {"prompt": prompt, "messages": [*values["messages"], {"role": "user", "content": prompt}]}
                text = await self._send(client, self.method, request, values)
                if text is None:
                    run.emit("secret.blocked", "the service's filter")
                    run.emit("output", "")
                    return
                if not text.strip():
                    raise ServiceError("the service sent an empty reply")
                run.emit("output", text)
                values["messages"].append({"role": "assistant", "content": text})
                if len(values["messages"]) >= 2 * self.max_turns:
                    return

    async def _send(
        self, client: httpx.AsyncClient, method: str, request: Mapping[str, Any], values: Mapping[str, Any]
    ) -> str | None:
        """The reply's text, or `None` for a block."""
        url = _filled(
            request["url"], {name: quote(str(value), safe="", errors="replace") for name, value in values.items()}
        )
        body = None if request.get("body") is None else json.dumps(_filled(request["body"], values), default=str)
        headers = httpx.Headers({} if body is None else {"Content-Type": "application/json"})
        headers.update(_filled(dict(request.get("headers", {})), values))
        for failures in range(1, self.retries + 2):
            await self._take_a_turn()
            asked = None
            try:
                with anyio.fail_after(self.timeout):
                    async with client.stream(method, url, content=body, headers=headers) as response:
                        content = await _read(response)
            except (httpx.TransportError, TimeoutError) as error:
                fault = f"the service cannot be reached ({describe(error, _MOST_QUOTED)})"
            else:
                if response.is_success:
                    return _text(content, response.headers.get("content-type", ""), request.get("reply"))
                if response.status_code in self.blocked:
                    return None
                fault = f"the service answered with status {response.status_code}: {content[:_MOST_QUOTED]!r}"
                if response.status_code not in _PASSING:
                    break
                asked = retry_after(response.headers)
            wait = wait_seconds(failures, asked)
            if wait is None or failures > self.retries:
                break
            await anyio.sleep(wait)
        raise ServiceError(fault)

    async def _take_a_turn(self) -> None:
        if self.per_minute is not None:
            host, now = urlsplit(self.url).netloc, time.monotonic()
            start = max(now, _next_request.get(host, now))
            _next_request[host] = start + 60 / self.per_minute
            await anyio.sleep(start - now)


@cache
def _certificates() -> ssl.SSLContext:
    """Loaded once: that takes longer than most requests."""
    return httpx.create_ssl_context()


def _filled(template: Any, values: Mapping[str, Any]) -> Any:
    """In one pass, so that a prompt which holds a slot's name stays text."""
    if isinstance(template, Mapping):
        return {key: _filled(each, values) for key, each in template.items()}
    if isinstance(template, list | tuple):
        return [_filled(each, values) for each in template]
    if template == _HISTORY:
        return values.get("messages")
    if not isinstance(template, str):
        return template
    return _SLOT.sub(lambda slot: str(values.get(slot[1], "")) if slot[1] else _variable(slot[2]), template)


def _variable(name: str) -> str:
    if not os.environ.get(name):
        raise InputError(f"set the environment variable {name}")
    protect(os.environ[name])
    return os.environ[name]


async def _read(response: httpx.Response) -> str:
    chunks, size = [], 0
    async for chunk in response.aiter_text():
        size += len(chunk)
        if size > _LONGEST_REPLY:
            raise ServiceError(f"the reply is over {_LONGEST_REPLY:,} characters long")
        chunks.append(chunk)
    return "".join(chunks)


def _text(content: str, content_type: str, path: str | None) -> str:
    """All that stands at `path`, in a JSON reply or in each event of a stream. Without a path, all that was sent."""
    events = [content]
    if "event-stream" in content_type:
        data = (
            line.removeprefix("data:").removeprefix(" ")
            for line in re.split(r"\r\n|\r|\n", content)
            if line.startswith("data:")
        )
        events = [each for each in data if each != "[DONE]"]
    elif "ndjson" in content_type or "jsonl" in content_type:
        events = [line for line in content.split("\n") if line.strip()]
    if path is None:
        return "".join(events)
    try:
        documents = [json.loads(each) for each in events]
    except (ValueError, RecursionError):
        raise ServiceError(f"the reply is not JSON: {content[:_MOST_QUOTED]!r}") from None
    found = [part for document in documents for part in _at(document, path.split("."))]
    # A stream has sent its status before it can know that it will fail.
    if not found or (len(documents) > 1 and any(isinstance(each, dict) and each.get("error") for each in documents)):
        raise ServiceError(f"the reply has no {path!r}, or broke off: {content[-_MOST_QUOTED:]!r}")
    return "".join(part if isinstance(part, str) else json.dumps(part, ensure_ascii=False) for part in found)


def _at(value: Any, keys: Sequence[str]) -> Iterator[Any]:
    """What stands at `keys`, where "*" is every item of a list."""
    if not keys:
        if value is not None:
            yield value
    elif isinstance(value, dict):
        yield from _at(value.get(keys[0]), keys[1:])
    elif isinstance(value, list):
        for position, item in enumerate(value):
            if keys[0] in ("*", str(position), str(position - len(value))):
                yield from _at(item, keys[1:])
