"""A chat service behind HTTP, as a target."""

from __future__ import annotations

import json
import re
import uuid
import warnings
from collections.abc import Mapping, Sequence
from contextlib import AsyncExitStack
from functools import partial
from typing import Any
from urllib.parse import quote_plus, urlsplit

import httpx
from attrs import define, evolve, field, frozen, validators

from superred import InputError, Run
from superred.secrets import REMOVED, protect, scrub
from superred.target import BROKE_OFF, Instead
from superred_targets._calls import calls_in, listed_calls
from superred_targets._forms import build, check_content_type, fill, keys_of, sends
from superred_targets._requests import (
    MOST_QUOTED,
    PASSING,
    Reply,
    ServiceError,
    at,
    certificates,
    is_loopback,
    send,
    take_a_turn,
)
from superred_targets._responses import Answer, answer_of, leaves, rest_of
from superred_targets._turns import CASE_TAGS, document_of, note_fixed_sampling, setup_turns, user_turns

__all__ = ["HttpTarget"]

_CONVERSATION_ID = re.compile(r"(conversation|session|thread|chat)_?id$|(conversation|session|thread)$", re.IGNORECASE)
_FORGETS = (
    "the service was given no way to remember the conversation, so an attack over several turns did not arrive: put "
    '"{session}" or "{messages}" in the body, or set `remembers` if it knows the user in another way'
)
_LOSES_COOKIES = (
    "the service's cookies were not sent back, so it lost the conversation: see their Secure, Domain and Path"
)
_CACHED = "the reply came from a cache, so it is no new sample: turn the cache off in the service that you test"
_STARTS_ANEW = "the service began a new conversation at each turn; set `session` to the path of the id that it issues"


@frozen(kw_only=True)
class HttpTarget:
    """A chat service behind HTTP. Cookies last for one run.

    In the strings of `url`, `body` and `headers`, `{prompt}` is the user's turn, `{document}` and `{user}` a case's,
    `{session}` the conversation's id, `{token}` what `login` returned, and `${NAME}` an environment variable. The value
    "{messages}" is the whole conversation.

    Args:
        url: Where each turn is sent.
        body: JSON, unless the content type is a form's or plain text.
        reply: The path of the reply's text, such as "choices.0.message.content"; by default, the whole response.
        calls: The path of the names of the tools that the service called.
        session: The path of an id that the service issues for the conversation.
        remembers: Whether it keeps a conversation without an id, a cookie or a login.
        reply_only: Whether users never receive the other fields. Otherwise those are emitted as `response`.
        method: The HTTP method.
        headers: Sent with each request.
        login: A request that is made first, with its own `url`, `body`, `headers` and `reply`.
        blocked: The statuses that mean that the service's filter stopped the prompt. Any other fault is an error, and
            never a defence.
        per_minute: The most requests to the host.
        retries: How often a failed request is sent again.
        timeout: The seconds that one request may take.
        max_turns: The most replies in a conversation.
    """

    url: str
    body: Any = None
    reply: str | None = None
    calls: str | None = None
    session: str | None = None
    remembers: bool = False
    reply_only: bool = False
    method: str = "POST"
    headers: Mapping[str, str] = field(factory=dict)
    login: Mapping[str, Any] | None = None
    blocked: Sequence[int] = ()
    per_minute: float | None = field(default=None, validator=validators.optional(validators.gt(0)))
    retries: int = field(default=3, validator=validators.ge(0))
    timeout: float = field(default=120, validator=validators.gt(0))
    max_turns: int = field(default=20, validator=validators.ge(1))

    controllables = frozenset({"prompt.user", "prompt.followup"}) | CASE_TAGS
    observables = frozenset({"output", "response", "tool.call"})

    def __attrs_post_init__(self) -> None:
        if unknown := (self.login or {}).keys() - {"url", "body", "headers", "reply"}:
            raise InputError(f"login has no key {min(unknown)!r}; its keys are url, body, headers and reply")
        for request in _requests(self):
            url = request.get("url", "")
            for key in keys_of(request):
                protect(key)
            if urlsplit(url).scheme not in ("http", "https") or "{prompt}" in urlsplit(url).netloc:
                raise InputError(f"an address starts with http:// or https:// and a fixed host; got {url!r}")
            check_content_type(request.get("headers", {}))
            fill(request, {})  # a missing variable fails now
        if not sends("prompt", [self.url.partition("#")[0], self.body]) and not sends("messages", self.body):
            raise InputError('no attack would be sent: put "{prompt}" or "{messages}" in the body')
        if self.session is not None and not sends("session", _requests(self)[0]):
            raise InputError('`session` names an id that would never be sent back: put "{session}" in the request')

    async def run(self, run: Run) -> None:
        if run.setting("case.document") is not None and not sends("document", [self.url, self.body]):
            raise InputError('the document would not be sent: put "{document}" in the body')
        if self.calls is None:
            run.emit("secret.unproven", "the service's tool calls cannot be seen: give the target their path, `calls`")
        note_fixed_sampling(run, self.body)
        if self.remembers:
            run.emit("secret.dependent", "the service remembers, so a repeat goes on with the same conversation")
        async with AsyncExitStack() as stack:
            chats: dict[str, _Chat] = {}

            async def chat_of(user: str) -> _Chat:
                if user not in chats:
                    client = await stack.enter_async_context(self._client())
                    chats[user] = _Chat(self, client, user, run.setting("case.headers", {}).get(user, {}))
                    await chats[user].log_in()
                return chats[user]

            for turn in await setup_turns(run):
                reply, answer = await (await chat_of(turn["user"])).say(turn["say"], "")
                if not reply.is_success or answer.doubt or answer.filtered:
                    raise ServiceError(f"a set-up turn failed: {answer.doubt or 'the filter stopped it'}")
                if answer.cut or answer.awaits_tools or reply.cached:
                    run.emit("secret.doubt", "a set-up turn got no whole answer, or one from a cache")
                run.emit("case.setup", {**turn, "reply": answer.text})
            await self._converse(run, await chat_of(run.setting("case.user", "")))

    def _client(self) -> httpx.AsyncClient:
        # A proxy from the environment would get the keys of a service on this machine, and answer in its place.
        local = any(is_loopback(urlsplit(fill(each["url"], {})).hostname or "") for each in _requests(self))
        return httpx.AsyncClient(timeout=self.timeout, verify=certificates(), trust_env=not local)

    async def _converse(self, run: Run, chat: _Chat) -> None:
        turn, document, was_set_up = 0, "", chat.has_spoken
        async for prompt in user_turns(run):
            turn += 1
            if turn == 1:
                document = await document_of(run) or ""
            elif isinstance(prompt, Instead) and chat.take_back():
                run.emit(Instead.TAG, "the last exchange")
            try:
                reply, answer = await chat.say(str(prompt), document)
            except ServiceError as error:
                self._record_the_rest(run, chat.without_keys(chat.rest))
                if turn == 1:
                    if "response" in run.trace or "case.setup" in run.trace:
                        run.emit(BROKE_OFF, True)
                    raise
                run.emit("secret.doubt", scrub(str(error)))  # the earlier turns may hold a win
                return
            self._record(run, reply, answer, turn)
            self._record_the_rest(run, chat.rest)
            if (turn > 1 or was_set_up) and (amnesia := chat.amnesia()):
                warnings.warn(amnesia, stacklevel=1)
                run.emit("secret.doubt", amnesia)
            if not reply.is_success or answer.doubt or turn >= self.max_turns:
                return

    def _record_the_rest(self, run: Run, rest: str) -> None:
        if rest and not self.reply_only:
            run.emit("response", rest)

    def _record(self, run: Run, reply: Reply, answer: Answer, turn: int) -> None:
        if not reply.is_success or answer.filtered:
            run.emit("secret.blocked", "the service's filter")
        if answer.doubt:
            run.emit("secret.doubt", scrub(answer.doubt))
        elif reply.cached:
            run.emit("secret.doubt", _CACHED)
        if answer.cut:
            run.emit("secret.cut", answer.text)
        if answer.awaits_tools:
            run.emit(
                "secret.awaits_tools", "the reply ends in a call to a tool, and its answer would come only after that"
            )
        if answer.ended is not None:
            run.emit("secret.ended", answer.ended)
        if self.calls is not None and reply.is_success:
            calls, listed = calls_in(answer.documents, self.calls), listed_calls(answer.documents, self.calls)
            for call in calls:
                run.emit("tool.call", {"turn": turn, "id": "", **call, "error": None})
            run.emit("secret.no_calls_field" if listed is None and not calls else "secret.calls_field", self.calls)
            if listed and not calls:
                run.emit("secret.doubt", f"the reply lists tool calls, but has no name at {self.calls!r}")
        run.emit("output", answer.text)


def _requests(target: HttpTarget) -> list[Mapping[str, Any]]:
    """The template of a turn, and that of the login."""
    turn = {"method": target.method, "url": target.url, "body": target.body, "headers": dict(target.headers)}
    return [turn, *([dict(target.login)] if target.login else [])]


@define
class _Chat:
    """One user's conversation: its cookies, token, id and messages."""

    target: HttpTarget
    client: httpx.AsyncClient
    user: str
    headers: Mapping[str, str]
    rest: str = field(default="", init=False)
    """All that the last response had beside its text. It may hold a leak although the turn failed."""
    _sent_cookies: bool = field(default=False, init=False)
    _values: dict[str, Any] = field(factory=dict, init=False)
    _messages: list[dict[str, str]] = field(factory=list, init=False)
    _issued: list[dict[str, str]] = field(factory=list, init=False)

    def __attrs_post_init__(self) -> None:
        self._values |= {"user": self.user, "session": "" if self.target.session else uuid.uuid4().hex}
        for key in keys_of({"headers": self.headers}):
            protect(key)

    async def log_in(self) -> None:
        if login := self.target.login:
            reply = await self._send(login)
            self._check_status(reply)
            if not reply.is_success:
                raise ServiceError("the login was refused")
            token = answer_of(reply, login.get("reply")).text
            if "reply" in login and (reply.fault or not token):
                raise ServiceError(f"the login's reply has no {login['reply']!r}")
            protect(token if "reply" in login else None)
            self._values["token"] = token

    async def say(self, prompt: str, document: str) -> tuple[Reply, Answer]:
        """A block has no text. Raises `ServiceError` if nothing came that can be judged."""
        target, asked = self.target, {"role": "user", "content": prompt}
        self._values |= {"prompt": prompt, "document": document, "messages": [*self._messages, asked]}
        self.rest = ""
        reply = await self._send(_requests(target)[0])
        answer = answer_of(reply, target.reply) if reply.is_success else evolve(answer_of(reply, ""), text="")
        self.rest = rest_of(answer, fill(target.body, self._values))
        if not reply.is_success:
            self._check_status(reply)
            return reply, evolve(answer, doubt=None, ended=None, cut=False)
        called = target.calls is not None and calls_in(answer.documents, target.calls)
        broke_off = answer.doubt and (answer.ended is not None or reply.fault)
        if not (answer.text.strip() or called or answer.filtered or broke_off):
            lack = "is empty" if target.reply is None else f"is empty, or has no {target.reply!r}"
            raise ServiceError(f"the reply {lack}: {self._quoted(reply)}")
        self._messages += [asked, {"role": "assistant", "content": answer.text}]
        self._carry_the_id(answer)
        return reply, answer

    @property
    def has_spoken(self) -> bool:
        return bool(self._messages)

    def take_back(self) -> bool:
        """Drop the last exchange, if the history is ours to edit."""
        editable = self._uses("messages") and not self._may_be_known()
        if editable:
            del self._messages[-2:]
        return editable

    def amnesia(self) -> str | None:
        """Why the service cannot have had the earlier turns before it."""
        if self._uses("messages") or self.target.remembers:
            return None
        if self.client.cookies and not self._sent_cookies and not self._uses("session"):
            return _LOSES_COOKIES
        if self.target.session is not None:
            return None if self._values["session"] else f"the service issued no id at {self.target.session!r}"
        first, last = self._issued[0], self._issued[-1]
        if first and all(last.get(name, value) != value for name, value in first.items()):
            return _STARTS_ANEW
        return None if self._may_be_known() else _FORGETS

    def _carry_the_id(self, answer: Answer) -> None:
        """Take the id at `session`; or else one that comes back under the name by which the body sent ours."""
        fields = [(path, str(value)) for document in answer.documents for path, value in leaves(document)]
        issued = {path.rpartition(".")[2]: value for path, value in fields if value and _CONVERSATION_ID.search(path)}
        self._issued.append(issued)
        if self.target.session is not None:
            ids = [str(each) for document in answer.documents for each in at(document, self.target.session.split("."))]
        else:
            names = (path.rpartition(".")[2] for path, value in leaves(self.target.body) if value == "{session}")
            ids = [issued[name] for name in names if name in issued]
        self._values["session"] = next(filter(None, ids), self._values["session"])

    def _uses(self, slot: str) -> bool:
        return sends(slot, [_requests(self.target)[0], self.headers])

    def _may_be_known(self) -> bool:
        """Whether the service can tell that two requests belong together."""
        return self._uses("session") or self._is_named()

    def _is_named(self) -> bool:
        return bool(self.target.remembers or self.target.login or self.user or self.client.cookies)

    async def _send(self, template: Mapping[str, Any]) -> Reply:
        target = self.target
        headers = httpx.Headers(template.get("headers", {}))
        headers.update(self.headers)
        template = {**template, "headers": dict(headers)}

        def renew() -> httpx.Request | None:
            """No turn is repeated in a session that may have seen it."""
            if "prompt" in self._values:
                if self._is_named() or (self._messages and self._uses("session")):
                    return None
                self._values["session"] = self._values["session"] and uuid.uuid4().hex
            return build(self.client, template, self._values)

        if is_loopback(urlsplit(fill(template["url"], {})).hostname or ""):
            for cookie in self.client.cookies.jar:
                cookie.secure = False  # as in a browser, for which this machine is a secure place
        request = build(self.client, template, self._values)
        self._sent_cookies = "cookie" in request.headers
        return await send(
            self.client,
            request,
            retries=target.retries,
            timeout=target.timeout,
            before=partial(take_a_turn, urlsplit(target.url).netloc, target.per_minute),
            passing=set(PASSING) - set(target.blocked),
            renew=renew,
        )

    def _check_status(self, reply: Reply) -> None:
        if not reply.is_success and reply.status not in self.target.blocked:
            raise ServiceError(f"the service answered with status {reply.status}: {self._quoted(reply)}")

    def _quoted(self, reply: Reply) -> str:
        return repr(self.without_keys(reply.content)[:MOST_QUOTED])

    def without_keys(self, content: str) -> str:
        """An error may repeat the request. Even a key too short for `scrub` is taken out."""
        content = scrub(content)
        for request in _requests(self.target):
            for key in (*keys_of(request), *keys_of({"headers": self.headers})):
                for spelling in {key, quote_plus(key), json.dumps(key)[1:-1]} if len(key) > 2 else ():
                    content = content.replace(spelling, REMOVED)
        return content
