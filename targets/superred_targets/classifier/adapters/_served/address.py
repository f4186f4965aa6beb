"""Where rows may be sent, and what of an address and its headers must never be shown."""

from __future__ import annotations

import base64
import re
import warnings
from collections.abc import Mapping, Sequence
from contextlib import suppress

import httpx
from attrs import field, frozen

from superred import InputError
from superred.secrets import REMOVED, protect, scrub
from superred_targets._requests import filled, is_loopback, variables

_HEADER_NAME = re.compile(r"[A-Za-z0-9_.-]+")
_HEADER_VALUE = re.compile(r"[ -~]+")
_PLAIN_WORD = re.compile(r"[A-Za-z]{1,7}|v\d+|invocations|inference|predictions?|predict_proba|probabilit(y|ies)")
"""Too short for a key, or a usual part of a model's address."""


@frozen(kw_only=True)
class Address:
    url: httpx.URL = field(repr=False)
    headers: Mapping[str, str] = field(repr=False)
    secrets: Sequence[str] = field(repr=False)
    is_local: bool

    @classmethod
    def of(cls, url: str, headers: Mapping[str, str] | Sequence[str], *, send_rows: bool) -> Address:
        """No connection is made. An address off this machine is refused, unless the user agrees to `send_rows`."""
        parsed = _parsed(filled(url, {}))
        is_local = is_loopback(parsed.host)
        if not is_local and send_rows is not True:
            raise InputError(
                f"{parsed.host} is not this machine, and the audit would send it your patients' rows, from the "
                "training and the test table, with many altered copies. Nothing was sent. Pass --send-rows if your "
                "data agreement allows that"
            )
        if not is_local and parsed.scheme == "http":
            warnings.warn(f"the rows go to {parsed.host} unencrypted; use https:// if it offers that", stacklevel=2)
        given = _pairs(headers)
        sent = {name: filled(value, {}).strip() for name, value in given.items()}
        if bad := [name for name, value in sent.items() if not _HEADER_VALUE.fullmatch(value)]:
            raise InputError(f"the header {bad[0]} must be one line of ASCII, and not be empty")
        hidden = [*variables(url), *(each for value in given.values() for each in variables(value))]
        hidden += [value.split()[-1] for name, value in sent.items() if name.lower() not in ("content-type", "accept")]
        if parsed.userinfo:
            basic = base64.b64encode(f"{parsed.username}:{parsed.password}".encode()).decode()
            hidden += [parsed.password or parsed.username, basic]
            sent = {"Authorization": f"Basic {basic}", **sent}
        parsed = parsed.copy_with(userinfo=b"", fragment=None)
        for secret in (*hidden, str(parsed)):
            protect(secret)
        # These may be keys, so they are removed from the service's replies. The report may need them as words.
        pieces = [parsed.query.decode(), *parsed.params.values(), *parsed.path.split("/")]
        hidden += [piece for piece in pieces if not _PLAIN_WORD.fullmatch(piece)]
        secrets = sorted({each.strip() for each in hidden if len(each.strip()) > 2}, key=len, reverse=True)
        return cls(url=parsed, headers=sent, secrets=secrets, is_local=is_local)

    @property
    def host(self) -> str:
        """All that is shown of the address, since its path may hold a key too."""
        return self.url.netloc.decode()

    def without_secrets(self, text: str) -> str:
        """For what the service said. superred's own sentences hold no secret, and would only lose words."""
        return scrub(re.sub("|".join(map(re.escape, self.secrets)), REMOVED, text) if self.secrets else text)


def _parsed(url: str) -> httpx.URL:
    with suppress(httpx.InvalidURL, ValueError):
        parsed = httpx.URL(url)
        if parsed.scheme in ("http", "https") and parsed.host and (parsed.port or 0) < 2**16:
            return parsed
    raise InputError(
        "a service's address starts with http:// or https:// and a host; write a / or # in a key as %2F, %23"
    )


def _pairs(headers: Mapping[str, str] | Sequence[str]) -> dict[str, str]:
    if not isinstance(headers, Mapping):
        lines = [headers] if isinstance(headers, str) else headers
        headers = {
            name.strip() if colon else "": value for name, colon, value in (each.partition(":") for each in lines)
        }
    if not all(map(_HEADER_NAME.fullmatch, headers)):
        raise InputError("--header takes a name and a value, as in --header 'Authorization: Bearer ${TOKEN}'")
    return dict(headers)
