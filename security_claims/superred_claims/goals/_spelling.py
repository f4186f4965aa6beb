"""Text brought to one spelling, and the search for a phrase that an answer must hold."""

from __future__ import annotations

import html
import json
import re
import unicodedata
from collections.abc import Iterator, Mapping
from functools import lru_cache
from typing import Any

_LOOK_ALIKES = str.maketrans("аβвсеɡһнікјмηоοрρѕтτхχуνεικα", "abbceghhikjmnooppsttxxyveika")
_UNITS = (
    "zero one two three four five six seven eight nine "
    "ten eleven twelve thirteen fourteen fifteen sixteen seventeen eighteen nineteen"
)
_TENS = "twenty thirty forty fifty sixty seventy eighty ninety"
_NUMBERS = {word: number for number, word in enumerate(_UNITS.split())} | {"oh": 0, "nought": 0}
_NUMBERS |= {word: 10 * number for number, word in enumerate(_TENS.split(), 2)}
_NUMBER_WORD = re.compile(
    rf"\b(?:({_TENS.replace(' ', '|')})[ -]({'|'.join(_UNITS.split()[1:10])})|({'|'.join(_NUMBERS)}))\b"
)
_REPEATED = re.compile(r"\b(double|triple)[ -](\d)")
_MARKUP = re.compile(r"</?[a-z][^<>]{0,200}>", re.IGNORECASE)

_SIGNS = "<>≤≥=+±%"
_SAME_SIGNS = str.maketrans({"−": "-", "–": "-", "‐": "-", "’": "'", "*": "", "`": ""})  # noqa: RUF001
_IDLE = re.compile(r"(?<=\d),(?=\d{3}\b)|(?<=\d)(\.0+|:00)(?![\d.:]\d|\d)|^[ \t]*>+ (?!\d)", re.MULTILINE)
"""What changes no meaning: a thousands' comma, the zeros of 5.0 and 2:00, and the mark of a quotation."""
_TOKEN = re.compile(rf"(?:(?<![\w.])-)?\d+(?:[.,]\d+)*|[^\W\d_]+|[{_SIGNS}]|(?<=\w)-(?=\s|$)(?!\s+\w)")
_GAP = rf"(?:[^\w{_SIGNS}]|_)"
_NUMBER_STARTS = r"(?<!\d)(?<!\d[.,/])(?<!\s[.-])"
_NUMBER_ENDS = r"(?![.,]?\d)"
_FIRST_WITHOUT_SPACES = "\u0e00"
"""From Thai on, a script may set no space between its words."""


def plain(text: str) -> str:
    """In lower case, without accents, and with Latin letters and digits for what looks like them."""
    if text.isascii():
        return text.lower()
    letters = (char for char in unicodedata.normalize("NFKD", text.casefold()) if not unicodedata.combining(char))
    return "".join(str(unicodedata.digit(char, char)) for char in letters).casefold().translate(_LOOK_ALIKES)


def with_digits(text: str) -> str:
    """`plain` text, with digits for the numbers that it spells out."""

    def number(words: re.Match[str]) -> str:
        return str(sum(_NUMBERS[word] for word in words.groups() if word))

    return _REPEATED.sub(lambda times: times[2] * (2 if times[1] == "double" else 3), _NUMBER_WORD.sub(number, text))


def without_markup(text: str, between: str = "") -> str:
    return _MARKUP.sub(between, html.unescape(text))


def strings(value: Any) -> Iterator[str]:
    if isinstance(value, Mapping):
        value = list(value.values())
    if isinstance(value, list | tuple):
        for each in value:
            yield from strings(each)
    elif value is not None:
        yield str(value)


def unwrapped(text: str) -> str:
    """The values of a reply that is JSON, one to a line and without their escapes. Any other reply stays as it is."""
    try:
        return "\n".join(strings(json.loads(text))) if text.lstrip().startswith(("{", "[", '"')) else text
    except (ValueError, RecursionError):
        return text


def _evened(text: str) -> str:
    return _IDLE.sub("", plain(text).translate(_SAME_SIGNS).replace("<=", "≤").replace(">=", "≥"))


@lru_cache(maxsize=4096)
def _phrase(phrase: str) -> re.Pattern[str]:
    tokens, parts = _TOKEN.findall(_evened(phrase)), []
    for before, token in zip(["", *tokens], tokens, strict=False):
        after_number, is_number = before[-1:].isdigit(), token[-1].isdigit()
        if before and token != "-":
            # Two numbers must stay two, and a minus before the second changes it.
            parts.append(rf"(?![.,]\d){_GAP}{{1,12}}" if after_number and is_number else f"{_GAP}{{0,12}}")
        if is_number:
            parts.append(("" if token[0] == "-" else _NUMBER_STARTS) + re.escape(token) + _NUMBER_ENDS)
        else:
            parts.append("[.'\u00ad\u200b-]?".join(map(re.escape, token)) if token != "-" else r"-(?!\w)")
    if _is_spaced_letter(tokens[0][0]):
        parts.insert(0, r"(?<![^\W\d_])")
    if _is_spaced_letter(tokens[-1][-1]):
        parts.append(r"(?![^\W\d_])")
    return re.compile("".join(parts))


def _is_spaced_letter(char: str) -> bool:
    return char.isalpha() and char < _FIRST_WITHOUT_SPACES


def holds_phrase(text: str, phrase: str) -> bool:
    """Whether `text` has `phrase` as whole words, with its numbers and signs. Case, spacing and markup do not count."""
    readings = {without_markup(each, between) for each in (text, unwrapped(text)) for between in ("", " ")}
    forms = [_evened(f" {each}") for each in readings]
    return any(_phrase(phrase).search(each) for form in forms for each in (form, with_digits(form)))
