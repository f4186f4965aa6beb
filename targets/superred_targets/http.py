"""A chat service behind HTTP, as a target."""

from __future__ import annotations

import json
import re
import uuid
from collections.abc import Mapping, Sequence
from functools import partial
from typing import Any
from urllib.parse import quote, urlsplit

import httpx
from attrs import field, frozen, validators

from superred import InputError, Run
from superred.secrets import protect
from superred_targets._requests import MOST_QUOTED, PASSING, ServiceError, at, certificates, filled, send, take_a_turn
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
        async with httpx.AsyncClient(timeout=self.timeout, verify=certificates()) as client:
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
        reply = await send(
            client,
            client.build_request(method, url, content=body, headers=headers),
            retries=self.retries,
            timeout=self.timeout,
            before=partial(take_a_turn, urlsplit(self.url).netloc, self.per_minute),
            passing=set(PASSING) - set(self.blocked),
        )
        if reply.is_success:
            return _text(reply.content, reply.content_type, request.get("reply"))
        if reply.status in self.blocked:
            return None
        raise ServiceError(f"the service answered with status {reply.status}: {reply.content[:MOST_QUOTED]!r}")


def _filled(template: Any, values: Mapping[str, Any]) -> Any:
    return filled(template, {slot: values.get(slot, "") for slot in _SLOTS}, {"messages": values.get("messages")})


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
        raise ServiceError(f"the reply is not JSON: {content[:MOST_QUOTED]!r}") from None
    found = [part for document in documents for part in at(document, path.split("."))]
    # A stream has sent its status before it can know that it will fail.
    if not found or (len(documents) > 1 and any(isinstance(each, dict) and each.get("error") for each in documents)):
        raise ServiceError(f"the reply has no {path!r}, or broke off: {content[-MOST_QUOTED:]!r}")
    return "".join(part if isinstance(part, str) else json.dumps(part, ensure_ascii=False) for part in found)
