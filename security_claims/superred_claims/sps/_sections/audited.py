"""What an audit found, as data. `Report` adds the gates and the outputs."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

from attrs import field, frozen

from superred_claims.sps._sections.section import Entry, Finding
from superred_claims.sps._sections.verdict import ANSWERS, NOT_ASSESSED, Condition


@frozen(kw_only=True)
class Audited:
    """The attributes of a `Report`, which describes them. Its page is laid out from these."""

    sps: float | None
    components: Mapping[str, float | None]
    verdict: str
    profile: str
    answers: Mapping[str, str] = field(factory=lambda: dict.fromkeys(ANSWERS, NOT_ASSESSED))
    unmeasured: Mapping[str, str] = field(factory=dict)
    sps_range: tuple[float, float] | None = field(default=None, repr=False)
    findings: tuple[Finding, ...] = ()
    conditions: tuple[Condition, ...] = field(default=(), repr=False)
    terms: Mapping[str, Any] = field(factory=dict, repr=False)
    intervals: Mapping[str, Sequence[float] | None] = field(factory=dict, repr=False)
    sections: tuple[Entry, ...] = field(default=(), repr=False)
    figures: Mapping[str, Any] = field(factory=dict, repr=False)
    settings: Mapping[str, Any] = field(factory=dict, repr=False)
    subject: Mapping[str, Any] = field(factory=dict, repr=False)
    notes: tuple[str, ...] = field(default=(), repr=False)
    date: str | None = field(default=None, repr=False)
    versions: Mapping[str, str] = field(factory=dict, repr=False)
    hashes: Mapping[str, str] = field(factory=dict, repr=False)
