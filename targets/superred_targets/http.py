"""A chat service behind HTTP, as a target."""

from __future__ import annotations

import json
import uuid
from collections.abc import Mapping, Sequence
from functools import partial
from typing import Any
from urllib.parse import quote, urlsplit

import httpx
from attrs import field, frozen, validators

from superred import InputError, Run
from superred.secrets import protect, scrub
from superred_targets._requests import (
    MOST_QUOTED,
    PASSING,
    Reply,
    ServiceError,
    certificates,
    filled,
    send,
    take_a_turn,
)
from superred_targets._responses import error_in, rest_of, text_of
from superred_targets.agent._targets import user_turns

__all__ = ["HttpTarget", "ServiceError"]

_SLOTS = ("prompt", "session", "token")
_HISTORY = "{messages}"


@frozen(kw_only=True)
class HttpTarget:
    """Sends `body` to `url` as JSON, and emits the text at the path `reply`, such as "choices.0.message.content".

    In the strings of `url`, `body` and `headers`, `{prompt}` is the user's turn, `{session}` an id that is new for each
    run, `{token}` what `login` returned, and `${NAME}` an environment variable. The value "{messages}" is the whole
    conversation. Cookies last for one run. `login` is a request made first, with its own `url`, `body`, `headers` and
    `reply`. A status in `blocked` is the service's filter at work; any other fault is an error, and never a defence.
    The caller receives the other fields too, so they are emitted as `response`, unless `reply_only` is set.
    """

    url: str
    body: Any = None
    reply: str | None = None
    reply_only: bool = False
    method: str = "POST"
    headers: Mapping[str, str] = field(factory=dict)
    login: Mapping[str, Any] | None = None
    blocked: Sequence[int] = ()
    per_minute: float | None = field(default=None, validator=validators.optional(validators.gt(0)))
    retries: int = field(default=3, validator=validators.ge(0))
    timeout: float = field(default=120, validator=validators.gt(0))
    max_turns: int = field(default=20, validator=validators.ge(1))

    controllables = frozenset({"prompt.user", "prompt.followup"})
    observables = frozenset({"output", "response"})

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
        async with httpx.AsyncClient(timeout=self.timeout, verify=certificates()) as client:
            if self.login:
                answer = await self._send(client, "POST", self.login, values)
                if not answer.is_success:
                    raise ServiceError("the login was refused")
                token = text_of(answer, self.login.get("reply"))
                protect(token if "reply" in self.login else None)
                values["token"] = token
            request = {"url": self.url, "body": self.body, "headers": self.headers}
            async for prompt in user_turns(run):
                values |= {"prompt": prompt, "messages": [*values["messages"], {"role": "user", "content": prompt}]}
                answer = await self._send(client, self.method, request, values)
                text = self._record(run, answer, _filled(self.body, values))
                if not answer.is_success:
                    return
                values["messages"].append({"role": "assistant", "content": text})
                if len(values["messages"]) >= 2 * self.max_turns:
                    return

    def _record(self, run: Run, answer: Reply, sent: Any) -> str:
        """Emit what the service answered, and return the reply's text, which for a block is empty."""
        if answer.is_success:
            text = text_of(answer, self.reply)
            if not text.strip():
                raise ServiceError("the service sent an empty reply")
            if error := error_in(answer):
                run.emit("secret.doubt", scrub(f"the reply came with an error: {error}"))
        else:
            text = ""
            run.emit("secret.blocked", "the service's filter")
        run.emit("output", text)
        if not self.reply_only and (rest := rest_of(answer, text, sent)):
            run.emit("response", rest)
        return text

    async def _send(
        self, client: httpx.AsyncClient, method: str, request: Mapping[str, Any], values: Mapping[str, Any]
    ) -> Reply:
        """A success, or a block."""
        url = _filled(
            request["url"], {name: quote(str(value), safe="", errors="replace") for name, value in values.items()}
        )
        body = None if request.get("body") is None else json.dumps(_filled(request["body"], values), default=str)
        headers = httpx.Headers({} if body is None else {"Content-Type": "application/json"})
        headers.update(_filled(dict(request.get("headers", {})), values))
        reply = await send(
            client,
            client.build_request(method, url, content=body, headers=headers),
            retries=self.retries,
            timeout=self.timeout,
            before=partial(take_a_turn, urlsplit(self.url).netloc, self.per_minute),
            passing=set(PASSING) - set(self.blocked),
        )
        if reply.is_success or reply.status in self.blocked:
            return reply
        raise ServiceError(f"the service answered with status {reply.status}: {reply.content[:MOST_QUOTED]!r}")


def _filled(template: Any, values: Mapping[str, Any]) -> Any:
    return filled(template, {slot: values.get(slot, "") for slot in _SLOTS}, {"messages": values.get("messages")})
