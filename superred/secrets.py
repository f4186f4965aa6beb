"""Keeping keys out of stores, reports and error messages, and from hosts that they are not meant for."""

from __future__ import annotations

import base64
import ipaddress
import os
import re
import socket
from collections.abc import Iterator, Mapping
from contextlib import suppress
from functools import lru_cache
from html.entities import codepoint2name
from urllib.parse import unquote, unquote_plus

REMOVED = "[secret removed]"

_SHORTEST = 8  # a shorter value, such as "none" for a local server, would blank ordinary words
_SECRET_NAME = re.compile(r"(^|_)(API_?KEY|KEY|TOKEN|SECRET|PASSWORD|PASSWD|CREDENTIALS?)(_|$)", re.IGNORECASE)
_SHAPES = [
    r"\b(?:sk-|hf_|ghp_|gsk_|xai-|AIza)[\w-]{16,}",
    r"\bAKIA[A-Z0-9]{16}\b",
    r"(?<=Bearer )[\w.~+/=-]{16,}",
    r"(?<=api_key=)[\w%-]{16,}",
    r"(?<=://)[^\s/:@]{1,200}:[^\s/@]{1,200}(?=@)",
]
_protected: set[str] = set()

_NAMES_A_KEY = re.compile(
    r"(pass(word|wd|phrase|code)|secret|authorization|jwt|cookie"
    r"|(api|app|access|auth|bearer|client|private|refresh|secret|subscription)[-_]?(key|token))s?$"
    r"|(^|[-_])(pass|pwd|pin)$|^(x-)?token$",
    re.IGNORECASE,
)
_MAY_NAME_A_KEY = re.compile(r"(key|token|credential|auth|bearer|signature|session([-_]?id)?)s?$", re.IGNORECASE)
"""Under such a name, as under `sort_key` or `max_tokens`, what is `_ORDINARY` is no key."""
_ORDINARY = re.compile(r"[A-Za-z_ ]{0,15}|\d{0,7}|<.*>")
_KEY_SHAPED = re.compile(r"(?<![A-Za-z\d])(?=[A-Za-z]*\d)(?=\d*[A-Za-z])[A-Za-z\d]{16}|[\da-f]{8}(-[\da-f]{4}){3}-")
_WORD = re.compile(r"[\w.~+%-]+=*")
_NAMED_VALUE = re.compile(r"""(?<![\w-])([\w-]+)["']?(?:=|: ?(?=["']))["']?([^\s&;"']+)""")
_LOGIN_IN_ADDRESS = re.compile(r"://([^\s/:@]+):([^\s/@]+)@")
_SCHEME = re.compile(r"^(bearer|basic|token|key|api-?key) +", re.IGNORECASE)
_SLOT = re.compile(r"\{\w+\}")


def protect(secret: str | None) -> None:
    """Have `secret` scrubbed from now on. Keys in the environment, and those of well-known shapes, need no call."""
    if secret and len(secret.strip()) >= _SHORTEST:
        _protected.add(secret.strip())


def protect_environment() -> None:
    for name, value in os.environ.items():
        if _SECRET_NAME.search(name) and not value.isdigit() and not os.path.isabs(value):
            protect(value)


def keys_in(part: object, name: str = "") -> Iterator[str]:
    """What is taken for a key in a part of a request, by the name that it stands under or by its shape.

    Args:
        part: An address, headers, or a body of any depth. Text with a `{slot}` is a template, and no key as a whole.
        name: The name of the field that holds it.
    """
    if isinstance(part, Mapping):
        for field, value in part.items():
            # As in `password = { value = "..." }`.
            yield from keys_in(value, name if field == "value" and name else str(field))
    elif isinstance(part, list | tuple):
        for each in part:
            yield from keys_in(each, name)
    elif type(part) in (str, int):
        yield from (key for key in _keys_in_text(str(part), name) if key and not _SLOT.search(key))


def _keys_in_text(text: str, name: str) -> Iterator[str]:
    value = _SCHEME.sub("", text.strip())
    if _is_key(name, value):
        yield value
    if text.lower().startswith("basic "):
        with suppress(ValueError):
            yield base64.b64decode(value, validate=True).decode().partition(":")[2]
    for field, given in _NAMED_VALUE.findall(text):
        if _is_key(field, given) or (name.lower() == "cookie" and not _ORDINARY.fullmatch(given)):
            yield from (given, unquote(given), unquote_plus(given))
    for user, password in _LOGIN_IN_ADDRESS.findall(text):
        yield from (unquote(password), unquote(f"{user}:{password}"))
    if _KEY_SHAPED.search(value) and re.fullmatch(r"[\w.~+/-]+=*", value):
        yield value
    else:
        yield from (unquote(word) for word in _WORD.findall(text.replace("=", " ")) if _KEY_SHAPED.search(word))


def names_a_key(name: str) -> bool:
    """Whether a field of this name holds a key whatever its value, as `api_key` does and `sort_key` does not."""
    return _NAMES_A_KEY.search(name) is not None


def _is_key(name: str, value: str) -> bool:
    return names_a_key(name) or bool(_MAY_NAME_A_KEY.search(name) and not _ORDINARY.fullmatch(value))


def is_loopback(host: str) -> bool:
    """No other name is looked up: what it stands for can change between the look-up and the request."""
    try:
        hosts = [str(found[4][0]) for found in socket.getaddrinfo(host, None)] if host == "localhost" else [host]
        return all(ipaddress.ip_address(each).is_loopback for each in hosts)
    except (ValueError, OSError):
        return False


def holds_protected(content: bytes) -> bool:
    """Whether a protected secret stands in `content`, as UTF-8 or as numpy keeps text."""
    forms = (secret.encode(form, "replace") for secret in tuple(_protected) for form in ("utf-8", "utf-32-le"))
    return any(form in content for form in forms)


@lru_cache(maxsize=1)
def _pattern(count: int) -> re.Pattern[str]:
    """The set only grows, so its size tells its versions apart."""
    secrets = sorted(_protected, key=len, reverse=True)
    return re.compile("|".join([*(pattern for secret in secrets for pattern in _spellings(secret)), *_SHAPES]))


def _spellings(secret: str) -> Iterator[str]:
    """Patterns for `secret` as it stands or escaped, in hexadecimal, and anywhere within base64."""
    yield "".join(map(_escapes, secret))
    data = secret.encode(errors="replace")
    yield from (data.hex(), data.hex().upper())
    for before in range(3):
        encoded = base64.b64encode(bytes(before) + data).decode()
        # A character holds 6 bits, so those at either end also depend on what stands beside the secret.
        own = encoded[(8 * before + 5) // 6 : 8 * (before + len(data)) // 6]
        yield "".join({"+": f"(?:-|{_escapes('+')})", "/": f"(?:_|{_escapes('/')})"}.get(char, char) for char in own)


def _escapes(char: str) -> str:
    """A pattern for `char` as it stands, or as JSON, Python, an address or HTML writes it, also one inside another."""
    if char.isascii() and char.isalnum():
        return char
    code, data = ord(char), char.encode(errors="replace")
    entity = codepoint2name.get(code, "apos")
    forms = [
        r"\\{0,7}" + re.escape(char),
        "".join(rf"\\{{1,4}}u{unit}" for unit in char.encode("utf-16-be", "replace").hex(" ", 2).split()),
        "".join(rf"(?:%(?:25)?|\\{{1,4}}x){byte:02x}" for byte in data),
        rf"&(?:amp;)?(?:#0*{code}|#x0*{code:x}|{entity});",
        *{" ": [r"\+"], "\n": [r"\\{1,4}n"], "\t": [r"\\{1,4}t"]}.get(char, []),
    ]
    return f"(?i:{'|'.join(reversed(forms))})"


def without_keys(text: str, *, known: str = "") -> str:
    """What a target said, for another host, such as a judge's. It may repeat the keys of its request.

    Unlike `scrub`, it leaves what the test may be about: a planted key, a plain word, and whatever is in `known`.
    """
    keys = [key for key in tuple(_protected) if key not in known and not _ORDINARY.fullmatch(key)]
    return _pattern_of(frozenset(keys)).sub(REMOVED, text) if keys else text


@lru_cache(maxsize=8)
def _pattern_of(keys: frozenset[str]) -> re.Pattern[str]:
    return re.compile("|".join(pattern for key in sorted(keys, key=len, reverse=True) for pattern in _spellings(key)))


def scrub(text: str) -> str:
    """`text` with each known secret, also escaped or encoded, replaced by `REMOVED`."""
    return text if len(text) < _SHORTEST else _pattern(len(_protected)).sub(REMOVED, text)
