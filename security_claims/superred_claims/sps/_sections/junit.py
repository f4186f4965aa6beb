"""Checks and conditions as JUnit's test cases."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

from superred.junit import JunitCase
from superred_claims.sps._sections import words
from superred_claims.sps._sections.audited import Audited
from superred_claims.sps._sections.section import Entry, Finding
from superred_claims.sps._sections.verdict import LOW_SCORE, UNMEASURED, UNSETTLED, Condition


def check_case(suite: str, entry: Entry, failing: Sequence[Finding]) -> JunitCase:
    """`failing` are those of the entry's findings that count against it. What is in doubt is skipped, and no pass."""
    section = entry.section
    if failing:
        return JunitCase(suite, entry.name, "failure", "\n".join(map(_said, failing)))
    if entry.gap:
        return JunitCase(suite, entry.name, "error", f"It could not be completed: {entry.gap}")
    if section.not_assessed:
        return JunitCase(suite, entry.name, "skipped", f"Not assessed: {section.not_assessed}")
    if section.unsettled:
        return JunitCase(suite, entry.name, "skipped", f"Unsettled: {section.unsettled}")
    return JunitCase(suite, entry.name, "passed", "\n".join([section.summary, *map(_said, section.findings)]))


def audit_cases(report: Audited) -> Iterator[JunitCase]:
    """One for each check, and for each condition that is no check's."""
    suite = words.name(report)
    for entry in report.sections:
        yield check_case(suite, entry, [each for each in entry.section.findings if each.blocks and not each.accepted])
    of_checks = {UNMEASURED, UNSETTLED, *(each.id for each in report.findings)}
    for each in report.conditions:
        if each.id == LOW_SCORE:
            yield JunitCase(suite, each.id, "passed" if each.accepted else "failure", _said(each))
        elif each.id not in of_checks:
            yield JunitCase(suite, each.id, "skipped", each.message)
    if report.unmeasured:
        yield JunitCase(suite, UNMEASURED, "error", "\n".join(report.unmeasured.values()))


def _said(fault: Finding | Condition) -> str:
    return f"{fault.id}: {fault.message}" + (f" Accepted: {fault.accepted}" if fault.accepted else "")
