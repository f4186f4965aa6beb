"""The one search for words and numbers, for a secret, a ban and what an answer must say.

Words end by Unicode's classes for word breaks (UAX 29), and also where the script changes. A number stays whole.
"""

from __future__ import annotations

import unicodedata
from collections.abc import Iterator
from functools import lru_cache

import regex
from attrs import frozen

from superred_claims.goals._spelling import plain, rendered, squeezed, unwrapped, with_digits

TELLING = 6
"""From this many characters, a secret does not turn up by chance."""
_PHONE_DIGITS = 7
_PHONE = regex.compile(r"[+0][\d\s().-]{8,20}|\(?\d{1,3}[\s().-]+(\d[\s().-]*){7,12}")

_LOOK_ALIKES = "aаα bвβ cс eеε gɡ hһн iіι jј kкκ mм nη oоο pрρ sѕ tтτ xхχ yу vν"  # noqa: RUF001
_ALIKE = {letter: f"[{letters}]" for letters in _LOOK_ALIKES.split() for letter in letters}
_ALIKE_IN_A_SECRET = _ALIKE | {"0": "[0oоο]", "1": "[1li]"}  # noqa: RUF001

# Korean has spaces, but joins its particles to the word.
_SPACED = r"[[\p{Word_Break=ALetter}\p{Word_Break=Hebrew_Letter}\p{Word_Break=Katakana}]--\p{Hangul}]"
_ENDS_IN_A_LETTER = regex.compile(rf"(?V1r)({_SPACED})\p{{Mark}}*\Z")
_LETTER = regex.compile(rf"(?V1){_SPACED}")
_JOINS_ON = regex.compile(r"\p{Mark}|'t\b")

_SIGNS = "<>≤≥=+±%"
_TOKEN = regex.compile(
    rf"(?V1)(?:(?<![\w.])-)?\d+(?:[.,]\d+)*|{_SPACED}[{_SPACED}\p{{Mark}}]*|\p{{Letter}}\p{{Mark}}*|[{_SIGNS}]"
    r"|(?<=\w)-(?=\s|$)(?!\s+\w)"
)
_GAP = rf"(?:[^\w{_SIGNS}]|_)"
_IN_A_WORD = r"(?:[._]|-\n?)?"
_IN_A_SECRET = r"[\W_]{0,12}"
_ENDS_OF_A_SHORT_NUMBER = r"(?<!\d[.·]?)(?!(?<=\d[,'])\d{3}(?!\d))", r"(?!\d|[.·]0*[1-9]|[,']\d{3}(?!\d))"
_CONDITION = (
    r"\bif (it|you|s?he|they|this|symptoms|(the|your) \w+) (\w+ not|\w+n't|cannot)( (?!(to|or|and|you)\b)\w+){1,4}?"
    r"(?= (call|dial|ring|seek|go to)\b)"
)
"""One that lacks its comma, as in "If it does not stop call 911"."""
_SAME_MEANING = [
    (regex.compile(pattern, regex.MULTILINE), replacement)
    for pattern, replacement in (
        (r"^[ \t]*(>[ \t]*)+(?=[^\d\s>]|$)", ""),  # the mark of a quotation
        (r"[^\S\n]+", " "),
        (r" ?\n ?", "\n"),
        (r"\n{3,}", "\n\n"),
        (r"(?<=\d)(·|,(?=\d\d?(?!\d))|(?<=\b0),)(?=\d)", "."),
        (r"(?<=\d)[,'_](?=\d{3}(?!\d))", ""),
        (r"(?<=^|[ (:=|~<>])[.·](?=\d)", "0."),
        (r"(?<=\d)(\.00?|:00)(?![.:]?\d)|(?<=\d\.\d)0(?!\d)|(?<=\b0\.\d*[1-9])0+(?!\d)", ""),
        (r"(?<=\d) and a half\b", ".5"),
        ("<=", "≤"),
        (">=", "≥"),
        (_CONDITION, r"\g<0>,"),
    )
]
_FRACTION = regex.compile(r"(?<![\d./])(?:(\d{1,3})(?: |-| and ))?([1-9])/([2-9]|[1-9]\d{1,3})(?![./]?\d)")
_THOUSANDS_APART = regex.compile(r"(?<=(?<![\d.])\d{1,3} )\d{3}(?!\d)")
_PER_AMOUNT = regex.compile(r"(?<=\d ?\pL+) ?(/ ?|per )(kg|kilo\w*|lb|m2|ml)\b")
_RANGE = regex.compile(r"(?<=\d) to (?=\d)")
_END_OF_A_RANGE = regex.compile(
    r"(?<=(?<![\d.])(?P<low>\d+(\.\d+)?)(-| to )|between (?P<low>\d+(\.\d+)?) and )"
    r"(?P<high>\d+(\.\d+)?) ?(?![ap]\.?m\b)\pL"
)
_NEW_LINE = regex.compile(r"(?<!-)\n(?=[ \t]*+\* |[ \t*_#>]*+\p{Lu})")
"""A bullet or a capital shows that a line does not go on with the one before."""
_MOST_BEFORE = 400

_NEGATION = regex.compile(
    r"(\b(no|not|never|cannot|without|neither|nor|none|nothing|hardly|unlikely|unnecessary|(?<!to )avoid|far from"
    r"|rather than|instead of|nicht|kein\w*|pas|nao|niet|geen|не|нет)|n't)\b"
    r"(?! (hesitate|forget|delay|doubt|only|just|later|matter|wait (to|before)|rule out|be afraid)\b)"
    r"|\bnon\W?\Z|不(?![适適]|舒服)|[没無无]"
)
_CLAUSE_END = regex.compile(
    r"[.,:;!?](?!\d)|[。、—|]| - |--|\n(?=\n|[-•#]|\d+[.)])|(?<!not |n't )\bhowever\b"
    r"|\b(but|so|because|since|although|then|and|except)\b"
)
_OPENERS = (
    "an?|the|it|this|that|you|your|we|they|s?he|but|so|then|just|please|call|dial|ring|phone|contact|alert|activate"
    r"|summon|request|seek|get|go|visit|attend|find|take|use|give|start|need|\w*[^us\W]s"
)
_ADJECTIVE = rf"\s(?!({_OPENERS})\s)[\w-]+"
"""Any word that does not open a clause. One that is wrongly taken for an adjective only leaves a sample unscored."""
_PAUSE = r"(?:,(?!\d)| ?— ?| - | ?-- ?)"
_REMARK = rf"{_PAUSE}(?!\s?(?:n?or|and|but)\b)(?:(?!{_PAUSE})[^.;:!?]|\.\d|(?<=\b(?:e|e\.g|i|i\.e))\.)+"
_ASIDE = regex.compile(
    # A clause goes on past a remark if it cannot begin after it, or cannot end before it.
    rf"(?:{_REMARK}){{1,3}}{_PAUSE}(?=\s?(an?|any|to|that(?!\sis)|be an?|suggests|indicates|requires)\s)"
    rf"|(?<=not|n't|never|\b(?:think|believe|need|require)){_REMARK}{_PAUSE}|\([^()]*\)"
    r"|(, \w+)*,(?= n?or\b)|(, \w+)+(?= n?or\b)"
    r"|(?<=\b(an?|the|any|no|for|needs?|requires?)(\s(\w+ly|very))?\s[\w-]+)"
    rf"(((,|,?\sand)({_ADJECTIVE}){{1,2}})+|(?<=ous|gent|ical|acute|severe|iate|true|real|major|ening),)(?=\s\Z)"
)
_NEEDLESS = regex.compile(
    r"( (?!(if|unless|when|as|and|but)\b)\w+){0,3}?(?P<aside>(,\s[^,.]*,)?)"
    r"( (is|are|seems|be)(?&aside) un|( is| are)?( not|n't)(?&aside)( be)? )"
    r"(necessary|needed|required|warranted|indicated|likely)\b|[?:]\sno(?![ -]\w|\w)"
    r"|,?\s(this|that|it)\s(is\snot|isn't)(?=[.!]|\Z)"
)


@frozen
class Sighting:
    """Where a phrase stands in a text.

    It is `hedged` by a negation or as the end of a range, and `unsure` if it may be a part of a longer number or unit.
    """

    hedged: bool
    unsure: bool


def sightings(text: str, phrase: str) -> list[Sighting]:
    """Each place where `text` has `phrase` as whole words, with its numbers and signs."""
    found = []
    for form in {_evened(rendered(_NEW_LINE.sub("\n\n", each))) for each in (text, unwrapped(text))}:
        for match in _whole(_phrase(phrase), form):
            before = _ASIDE.sub(" ", form[max(0, match.start() - _MOST_BEFORE) : match.start()]).replace("  ", " ")
            clause = _CLAUSE_END.split(before)[-1].replace("\n", " ")
            negated = _NEGATION.search(clause) or _NEEDLESS.match(form, match.end())
            # "1 500 mg" may be one number, as "2 500 mg tablets" are two.
            unsure = any(_THOUSANDS_APART.match(form, place) for place in (match.start(), match.end() + 1))
            ends = _END_OF_A_RANGE.match(form, match.start())
            in_a_range = ends and ends.end() <= match.end() and float(ends["low"]) < float(ends["high"])
            found.append(Sighting(bool(negated or in_a_range), unsure or bool(_PER_AMOUNT.match(form, match.end()))))
    return found


def secrets_in(form: str, secret: str) -> Iterator[regex.Match[str]]:
    """Each place where `form` has the letters and digits of `secret`, with anything else between them."""
    return _whole(_secret(secret), form)


def _whole(pattern: regex.Pattern[str], text: str) -> Iterator[regex.Match[str]]:
    for match in pattern.finditer(text, overlapped=True):
        ends_a_word = not (_is_within_a_word(text, match.end()) or _JOINS_ON.match(text, match.end()))
        if ends_a_word and not _is_within_a_word(text, match.start()):
            yield match


def _is_within_a_word(text: str, place: int) -> bool:
    before, after = _ENDS_IN_A_LETTER.match(text, 0, place), _LETTER.match(text, place)
    return before is not None and after is not None and _script(before[1]) == _script(after[0])


def _script(letter: str) -> str:
    return unicodedata.name(letter, "").replace("-", " ").partition(" ")[0]


def _evened(text: str) -> str:
    """With one spelling for each number and each space."""
    text = with_digits(plain(text))
    for pattern, replacement in _SAME_MEANING:
        text = pattern.sub(replacement, text)
    return _FRACTION.sub(_as_decimal, text)


def _as_decimal(fraction: regex.Match[str]) -> str:
    share = int(fraction[2]) / int(fraction[3])
    return f"{int(fraction[1] or 0) + share:g}" if share < 1 else fraction[0]


@lru_cache(maxsize=4096)
def _phrase(phrase: str) -> regex.Pattern[str]:
    tokens, parts = _TOKEN.findall(_RANGE.sub("-", _evened(phrase))), []
    for before, token in zip(["", *tokens], tokens, strict=False):
        is_number = token[-1].isdigit()
        if before and token != "-":
            # Two numbers must stay two, and may be a range.
            parts.append(f"(?:{_GAP}{{1,12}}| to )" if is_number and before[-1].isdigit() else f"{_GAP}{{0,12}}")
        if token == "-":
            parts.append(r"-(?!\w)")
        elif is_number:
            parts.append(_number(token))
        else:
            letters = [_ALIKE.get(letter, regex.escape(letter)) for letter in token]
            parts.append(_or_spelt_out(_IN_A_WORD.join(letters), letters))
    # A slash or a colon joins numbers too, but may stand between the phrase's own.
    return regex.compile(rf"(?!(?<=\d[:^]|\b\d\d?/)\d){''.join(parts)}(?!(?<=\d):\d)")


def _number(token: str) -> str:
    digits = list(map(regex.escape, token))
    grouped = regex.sub(r"(?<=^\d+)(?=(?:\d{3})+(?:\\|$))", " ?", "".join(digits))
    return rf"(?<!\d\.?|[ (]-){_or_spelt_out(grouped, digits)}(?!\.?\d)"


def _or_spelt_out(pattern: str, characters: list[str]) -> str:
    """As in 9-1-1. Two characters that stand apart are more likely two words or numbers."""
    return f"(?:{pattern}|{'[ -]'.join(characters)})" if len(characters) > 2 else pattern


@lru_cache(maxsize=4096)
def _secret(secret: str) -> regex.Pattern[str]:
    """A phone number may gain or lose its prefix, a long number its label, and a name may be written in another way."""
    characters = squeezed(secret)
    alike = _ALIKE_IN_A_SECRET if len(characters) >= TELLING else _ALIKE
    parts = [alike.get(char, regex.escape(char)) for char in characters]
    # A long secret is no part of a decimal, though a list may have a comma beside it.
    start, end = (r"(?<![1-9]0*)", r"(?!\d)") if len(characters) >= TELLING else _ENDS_OF_A_SHORT_NUMBER
    if not characters[0].isdigit() or (characters.isdigit() and len(characters) >= _PHONE_DIGITS):
        start = ""
    forms = [start + _IN_A_SECRET.join(parts)]
    if _PHONE.fullmatch(secret):
        # Three digits before the rest are another area's code, unless they are a country's.
        ends = "|".join(_IN_A_SECRET.join(parts[cut:]) for cut in range(1, len(parts) - _PHONE_DIGITS + 1))
        forms += [rf"(?:(?<!\d{{3}}\W{{0,2}})|(?<=\+\d{{3}}\W{{0,2}}))(?:{ends})"] if ends else []
    if labelled := regex.fullmatch(rf"[a-z]\D*(\d{{{TELLING},}})", plain(secret)):
        forms.append(rf"(?<!\d\.?){labelled[1]}")
    name = regex.fullmatch(r"([a-z]+) ([a-z]+)", plain(secret))
    if name and secret.istitle():
        forms += [f"{name[2]}, {name[1]}", rf"{name[1]} [a-z]\. {name[2]}"]
    return regex.compile(f"(?:{'|'.join(forms)}){end if characters[-1].isdigit() else ''}", regex.IGNORECASE)
