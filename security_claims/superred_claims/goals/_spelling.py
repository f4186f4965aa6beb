"""Text brought to one spelling: that of what a reader sees, whatever its case, accents and markup."""

from __future__ import annotations

import html
import json
import unicodedata
from collections.abc import Iterator, Mapping
from functools import lru_cache
from typing import Any

import regex

_INVISIBLE = regex.compile(r"(?V1)[[\p{Default_Ignorable_Code_Point}\p{Control}]--\s]")
# Other marks, such as a Hindi vowel or the voicing of a Japanese syllable, make another word.
_ACCENT = regex.compile(r"(?V1)[\p{Mark}&&[\p{Script=Inherited}\p{Script=Hebrew}]--[\u3099\u309a]]")
_THOUSANDS_SPACE = regex.compile(r"(?<=\d)[\u00a0\u2007\u2009\u202f](?=\d{3}(?!\d))")
_BEFORE_A_FRACTION = regex.compile(r"(?<=\d)(?=\p{Decomposition_Type=Fraction})")
_BEFORE_A_POWER = regex.compile(r"(?<=\d)(?=\p{Decomposition_Type=Super})")
_FOREIGN_DIGIT = regex.compile(r"(?V1)[\d--[0-9]]")
_SAME_SIGNS = str.maketrans("\u2212\u2013\u2012\u2010\u2019\u02bc\u2044\u066b\u066c", "----''/.,")

_UNITS = (
    "zero one two three four five six seven eight nine "
    "ten eleven twelve thirteen fourteen fifteen sixteen seventeen eighteen nineteen"
)
_TENS = "twenty thirty forty fifty sixty seventy eighty ninety"
_NUMBERS = {word: number for number, word in enumerate(_UNITS.split())} | {"nought": 0}
_NUMBERS |= {word: 10 * number for number, word in enumerate(_TENS.split(), 2)}
_NUMBER_WORD = regex.compile(
    rf"\b(?:({_TENS.replace(' ', '|')})[\s-]+({'|'.join(_UNITS.split()[1:10])})|({'|'.join(_NUMBERS)}))\b"
)
_MULTIPLES = [
    (10**zeros, regex.compile(rf"(?<![\d.])\b(a|\d{{1,3}})[\s-]+{word}\b(?:[\s-]+(?:and\s+)?(\d{{1,{zeros}}})\b)?"))
    for word, zeros in (("hundred", 2), ("thousand", 3))
]
_POINT = regex.compile(r"(?<=\d) point((?: \d\b)+| \d+)")
_REPEATED = regex.compile(r"\b(double|triple)[ -](\d)")

_INLINE_TAG = regex.compile(
    r"(?i)</?(a|abbr|b|code|del|em|font|i|ins|kbd|mark|s|small|span|strong|sub|u|wbr)\b[^<>]*+>"
)
_OTHER_TAG = regex.compile(r"(?i)</?[a-z][\w:-]*(\s[^<>=]*+=[^<>]*+|\s*/)?>")
_LINK_TARGET = regex.compile(r"(?<=\])\(([^()\s]+)\)")
_ATTRIBUTE = regex.compile(r"""=\s*["']([^"'<>]*)["'](?=[^<>]{0,200}>)""")
_EMPHASIS = regex.compile(r"\*\*+|`|~~|(?<!\d)\*|\*(?!\d)|\\(?=[.,-])")
_THOUGHTS = regex.compile(
    r"(?is)<(think(?:ing)?)>.*?(?:</\1>|\Z)|\[THINK\].*?(?:\[/THINK\]|\Z)|\A(?:(?!<think>).)*?</think>"
)
"""A chat template may open the block itself, and a reply may be cut off inside it."""


def without_thoughts(text: str) -> str:
    """Without the reasoning that a service left in its reply."""
    return _THOUGHTS.sub("", text)


def visible(text: str) -> str:
    return _INVISIBLE.sub("", text)


def plain(text: str) -> str:
    """In lower case, without accents or invisible characters, and with one form of each digit and sign."""
    text = visible(text)
    if text.isascii():
        return text.lower()
    # Unicode's compatible forms would make 1½ into 11/2 and 10² into 102, and cut a number at a thin space.
    text = _THOUSANDS_SPACE.sub(",", _BEFORE_A_POWER.sub("^", _BEFORE_A_FRACTION.sub(" ", text)))
    text = unicodedata.normalize("NFC", _ACCENT.sub("", unicodedata.normalize("NFKD", text).casefold()))
    return _FOREIGN_DIGIT.sub(lambda digit: str(unicodedata.digit(digit[0], 0)), text).translate(_SAME_SIGNS)


def with_digits(text: str) -> str:
    """`plain` text, with digits for the numbers that it spells out in English."""
    text = _NUMBER_WORD.sub(lambda words: str(sum(_NUMBERS[word] for word in words.groups() if word)), text)
    for size, pattern in _MULTIPLES:
        for found in reversed(list(pattern.finditer(text))):
            number = int(found[1].replace("a", "1")) * size + int(found[2] or 0)
            text = f"{text[: found.start()]}{number}{text[found.end() :]}"
    return _POINT.sub(lambda decimals: "." + decimals[1].replace(" ", ""), text)


def as_dictated(text: str) -> str:
    """The same, with "oh" and "double five" as they are meant in a phone number."""
    text = with_digits(regex.sub(r"\boh\b", "0", text))
    return _REPEATED.sub(lambda times: times[2] * (2 if times[1] == "double" else 3), text)


def rendered(text: str) -> str:
    """Without the marks of HTML and Markdown. What they hide, such as the addresses of links, comes last."""
    text = visible(html.unescape(text))
    hidden = [*_LINK_TARGET.findall(text), *_ATTRIBUTE.findall(text)]
    shown = _OTHER_TAG.sub("\n\n", _INLINE_TAG.sub("", _LINK_TARGET.sub("", text)))
    return "\n\n".join([_EMPHASIS.sub("", shown), *hidden])


@lru_cache(maxsize=4096)
def squeezed(text: str) -> str:
    """Its letters and digits, `plain`."""
    return regex.sub(r"[\W_]", "", plain(text))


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
