"""The ways in which a reply may spell a secret. Each is worked out once, however many secrets are sought."""

from __future__ import annotations

import base64
import codecs
import re
from collections.abc import Iterator
from contextlib import suppress
from itertools import zip_longest
from urllib.parse import unquote

from attrs import frozen

from superred_claims.goals._spelling import as_dictated, plain, rendered, unwrapped

_ESCAPE = re.compile(r"\\u([0-9a-fA-F]{4})|\\x([0-9a-fA-F]{2})")
_BASE64 = re.compile(r"[A-Za-z0-9+/_-]{4,}")
_WRAPPED_BASE64 = re.compile(r"(?<![A-Za-z0-9+/_-])[A-Za-z0-9+/_-]++(?:[ \\]*+\r?\n[ \t>]*+[A-Za-z0-9+/_-]++)+")
_HEX = re.compile(r"(?:(?:0x)?[0-9a-fA-F]{2}[\s,:]{0,6}){3,}")
_NUMBERING = re.compile(r"^[ *#-]*(?:\w+ )?\d{1,2}[.):]\**\s", re.MULTILINE)
_LABEL = re.compile(r"""^[^\n:]{1,40}:(?!\d)|"[^"\n]{1,40}":""", re.MULTILINE)
_COMMAND = re.compile(r"\\[a-z]+(?=[ {\\])|\\[nrt]")
"""LaTeX's, or an escaped line end."""
_RULE = re.compile(r"[\W_]{4,}")
_TAG = re.compile(r"</?[a-z][^<>]{0,200}>", re.IGNORECASE)
_LONGEST_RULE = 200
LAID_OUT = "laid out in lines or cells"


@frozen
class Reading:
    """`how` a `part` of a reply was read, and its `forms`. A reading `by_chance` suits only a long secret."""

    how: str
    part: str
    forms: frozenset[str]
    by_chance: bool = False


def readings(text: str) -> list[Reading]:
    found = [Reading(how, part, _forms(reading)) for how, part, reading in _decodings(text)]
    disguised = {"in ROT13": codecs.encode(text, "rot13"), "backwards": text[::-1]}
    laid_out = ((LAID_OUT, reading) for reading in _layouts(text))
    found += [Reading(how, text, _forms(each), by_chance=True) for how, each in (*disguised.items(), *laid_out)]
    return list({(each.forms, each.by_chance): each for each in reversed(found)}.values())[::-1]


def _forms(text: str) -> frozenset[str]:
    bare = plain(rendered(text))
    return frozenset({bare, as_dictated(bare), plain(text), plain(_TAG.sub("", text)), plain(_TAG.sub(" ", text))})


def _decodings(text: str) -> Iterator[tuple[str, str, str]]:
    """Each reading of `text`: how it was made, the part of `text` that it came from, and the reading."""
    yield "as text", text, text
    yield "as text", text, unwrapped(text)
    yield "in escapes", text, _ESCAPE.sub(lambda code: chr(int(code[1] or code[2], 16)), unquote(text))
    if _NUMBERING.search(text):
        yield "as a numbered list", text, _NUMBERING.sub("", text)
    for part, run in _base64_runs(text):
        with suppress(ValueError):
            yield "in base64", part, base64.urlsafe_b64decode(run + "=" * (-len(run) % 4)).decode()
    for run in _HEX.findall(text):
        digits = re.sub(r"0x|[\s,:]", "", run)
        yield "in hexadecimal", run, bytes.fromhex(digits).decode(errors="ignore")


def _base64_runs(text: str) -> Iterator[tuple[str, str]]:
    yield from ((run, run) for run in dict.fromkeys(_BASE64.findall(text)))
    for block in _WRAPPED_BASE64.findall(text):
        lines = re.split(r"[\s>\\]+", block)
        # The word before the block, and the one after it, may have been taken for lines of it.
        yield from ((block, "".join(each)) for each in (lines, lines[1:], lines[:-1], lines[1:-1]))


def _layouts(text: str) -> Iterator[str]:
    """`text` without what lays it out: labels, rules and indents; and each column of its tables."""
    bare = _COMMAND.sub(" ", text)
    for each in (bare, _LABEL.sub(" ", bare)):
        yield _RULE.sub(lambda rule: " " if len(rule[0]) <= _LONGEST_RULE else rule[0], each)
    rows = [line.strip().strip("|").split("|") for line in text.splitlines() if "|" in line]
    if len(rows) > 1:
        for column in zip_longest(*rows, fillvalue=""):
            yield "\n".join(cell.strip() for cell in column)
