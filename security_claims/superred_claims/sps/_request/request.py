"""A request: what is to be audited or monitored, and how, whether it came as flags, keywords or a review's keys."""

from __future__ import annotations

from collections.abc import Collection, Mapping
from itertools import filterfalse
from typing import Any

from attrs import fields, frozen

from superred import InputError
from superred.settings import plain_key
from superred_claims.sps._request import parts
from superred_claims.sps._request.option import METADATA_KEY, For, Option
from superred_claims.sps._request.values import NONE, several
from superred_claims.sps._request.variants import MIMIC_VARIANTS

PARTS: dict[str, Any] = {
    "source": parts.Source,
    "tables": parts.Tables,
    "outcome": parts.Outcome,
    "people": parts.People,
    "standard": parts.Standard,
    "outputs": parts.Outputs,
    "gate": parts.Gate,
    "timing": parts.Timing,
    "arrays": parts.Arrays,
    "hosting": parts.Hosting,
    "service": parts.Service,
}
OPTIONS = {
    field.name: Option(name=field.name, part=name, **field.metadata[METADATA_KEY])
    for name, part in PARTS.items()
    for field in fields(part)
}
CONSENTS = ("trust_pickle", "send_rows")
"""What only whoever runs a review can grant, and not its file."""
BY_SPELLING = {spelling: option for option in OPTIONS.values() for spelling in option.spellings}


@frozen(kw_only=True, eq=False, repr=False)
class Request:
    subject: For
    given: Mapping[str, Any]
    """The options that are not at their defaults, by name."""
    declined: Collection[str]
    """The options that were given as `none`, and so are not to be inferred."""

    source: parts.Source
    tables: parts.Tables
    outcome: parts.Outcome
    people: parts.People
    standard: parts.Standard
    outputs: parts.Outputs
    gate: parts.Gate
    timing: parts.Timing
    arrays: parts.Arrays
    hosting: parts.Hosting
    service: parts.Service

    @classmethod
    def of(cls, options: Mapping[str, Any], among: For = For.AUDIT) -> Request:
        """`options` are Python values, by name. They say which it is `among` these subjects."""
        given: dict[str, Any] = {}
        declined = set()
        for spelling, value in options.items():
            option = BY_SPELLING[spelling]
            if value is None:
                continue
            if option.name in given:
                raise InputError(f"{option.flag} was given twice, in different spellings")
            value = option.from_python(value)
            if option.is_inferred and any(map(_is_no, several(value))):
                declined.add(option.name)
                value = tuple(filterfalse(_is_no, value)) if option.kind.repeats else None
            if not _is_default(value, option.kind.default):
                given[option.name] = value
        built = {name: part(**_of_part(given, name)) for name, part in PARTS.items()}
        return cls(subject=_subject(given, among), given=given, declined=declined, **built)

    def given_of(self, part: str) -> dict[str, Any]:
        return _of_part(self.given, part)


def _of_part(given: Mapping[str, Any], part: str) -> dict[str, Any]:
    return {name: value for name, value in given.items() if OPTIONS[name].part == part}


def _is_no(value: Any) -> bool:
    return value is False or (isinstance(value, str) and plain_key(value) == NONE)


def _is_default(value: Any, default: Any) -> bool:
    if isinstance(default, tuple | Mapping):
        return not value
    return value is default or (isinstance(value, str) and value == default)


def _subject(given: Mapping[str, Any], among: For) -> For:
    if among == For.MONITOR:
        return For.MONITORED_MODEL if "model" in given else For.MONITORED_LOG
    if among != For.AUDIT:
        return among
    if "kind" in given:
        return For.NETWORK
    if "model" in given:
        return For.TABLE
    if "variant" in given:
        return For.MIMIC if given["variant"] in MIMIC_VARIANTS else For.WDBC
    if "risk" in given or _of_part(given, "timing"):
        return For.LOG
    return For.WDBC
