"""A request to a chat service, from its template: JSON, a form or plain text."""

from __future__ import annotations

import json
import re
from collections.abc import Iterator, Mapping
from typing import Any
from urllib.parse import parse_qsl, quote, unquote, urlencode, urlsplit

import httpx

from superred import InputError
from superred.secrets import keys_in
from superred_targets._requests import CREDENTIAL, filled

_SLOTS = ("prompt", "session", "token", "document", "user")
_WORDS = re.compile(r"[A-Za-z_.-]{0,19}|v?[\d.]{1,5}|.*\{\w+\}.*")
"""A piece of an address that is no key: a word, a version or a slot."""


def fill(template: Any, values: Mapping[str, Any]) -> Any:
    return filled(template, {slot: values.get(slot, "") for slot in _SLOTS}, {"messages": values.get("messages")})


def build(client: httpx.AsyncClient, template: Mapping[str, Any], values: Mapping[str, Any]) -> httpx.Request:
    """`template` has the `url`, and may have the `method`, `headers` and `body`."""
    quoted = {name: quote(str(value), safe="", errors="replace") for name, value in values.items()}
    body = template.get("body")
    headers = httpx.Headers({} if body is None else {"Content-Type": "application/json"})
    headers.update(fill(dict(template.get("headers", {})), values))
    content = None if body is None else _encoded(body, headers["content-type"].lower(), values, quoted)
    url = fill(template["url"], quoted)
    return client.build_request(template.get("method", "POST"), url, content=content, headers=headers)


def _encoded(body: Any, kind: str, values: Mapping[str, Any], quoted: Mapping[str, str]) -> bytes:
    if "x-www-form-urlencoded" in kind and isinstance(body, str):
        text = fill(body, quoted)
    elif "x-www-form-urlencoded" in kind:
        fields = fill(body, values).items()
        flat = {name: value if isinstance(value, str) else json.dumps(value, default=str) for name, value in fields}
        text = urlencode(flat, errors="replace")
    elif kind.startswith("text/plain") and isinstance(body, str):
        text = fill(body, values)
    else:
        text = json.dumps(fill(body, values), default=str)
    return str(text).encode(errors="replace")


def check_content_type(headers: Mapping[str, str]) -> None:
    kind = {name.lower(): value for name, value in headers.items()}.get("content-type", "json").lower()
    if not any(known in kind for known in ("json", "x-www-form-urlencoded", "text/plain")):
        raise InputError(f"a body is sent as JSON, a URL-encoded form or plain text; got the content type {kind!r}")


def sends(slot: str, template: Any) -> bool:
    """Whether the value of `slot` reaches a request made from `template`."""
    probe = f"<the {slot}>"
    return probe in json.dumps(fill(template, {slot: probe}), default=str)


def keys_of(template: Mapping[str, Any]) -> Iterator[str]:
    """What may be a key that is written into a request. In an address or a header, less is enough than in a body."""
    parts, headers = urlsplit(template.get("url", "")), template.get("headers", {})
    pieces = [piece for piece in parts.path.split("/") if not _WORDS.fullmatch(piece)]
    pieces += [
        value for name, value in parse_qsl(parts.query) if CREDENTIAL.search(name) or not _WORDS.fullmatch(value)
    ]
    pieces += [value.split()[-1] for name, value in headers.items() if CREDENTIAL.search(name) and value.strip()]
    for piece in (*pieces, parts.password or parts.username or ""):
        if piece and "{" not in piece:
            yield from {piece, unquote(piece)}
    yield from keys_in([parts.geturl(), headers, template.get("body")])
