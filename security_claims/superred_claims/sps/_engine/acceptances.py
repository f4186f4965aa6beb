"""The risks that a team takes. An acceptance covers what it names.

Throughout, `accept` maps `ID`, `ID:NAME` or `ID:*` to a reason. `NAME` is a column or a group.
"""

from __future__ import annotations

from collections.abc import Collection, Iterable, Mapping, Sequence

from attrs import evolve

from superred import InputError
from superred_claims._tables.cells import fold
from superred_claims.sps._engine.check import Check, Options
from superred_claims.sps._sections.section import Entry, Finding
from superred_claims.sps._sections.verdict import LOW_SCORE

EVERYTHING = "*"


def finding_of(acceptance: str) -> str:
    return acceptance.partition(":")[0].strip()


def check_accepted(accept: Collection[str], checks: Mapping[str, Check]) -> None:
    known = sorted({LOW_SCORE, *(finding for check in checks.values() for finding in check.findings)})
    unacceptable = {finding for check in checks.values() for finding in Options.of(check).unacceptable}
    for acceptance in accept:
        finding = finding_of(acceptance)
        if finding in unacceptable:
            raise InputError(f"{finding} cannot be accepted: no control makes up for it")
        if finding not in known:
            raise InputError(f"cannot accept {finding!r}: no check raises it; the findings are {', '.join(known)}")
        if finding == LOW_SCORE and acceptance != LOW_SCORE:
            raise InputError(f"{LOW_SCORE} is about no column, so accept it as {LOW_SCORE}=REASON")


def findings_in(entries: Iterable[Entry]) -> list[Finding]:
    return [finding for entry in entries for finding in entry.section.findings]


def unnamed(accept: Mapping[str, str], findings: Iterable[Finding], id: str) -> list[str]:
    """The columns and groups that the findings with this `id` are about, and that no acceptance names."""
    about = (names for finding in findings if finding.id == id for names in finding.about)
    return list(dict.fromkeys(names[0] for names in about if not _reason(accept, id, names)))


def is_too_broad(id: str, names: Collection[str], findings: Iterable[Finding]) -> bool:
    """Whether an acceptance that names nothing would cover several things: these `names`, and a finding on none."""
    has_general = any(finding.id == id and not finding.about for finding in findings)
    return len(names) + has_general > 1


def too_broad(accept: Mapping[str, str], findings: Sequence[Finding]) -> dict[str, list[str]]:
    """Each acceptance that is too broad, with the columns or groups that it would cover."""
    covered = {id: unnamed(accept, findings, id) for id in accept}
    return {id: names for id, names in covered.items() if is_too_broad(id, names, findings)}


def check_none_too_broad(accept: Mapping[str, str], findings: Sequence[Finding]) -> None:
    if refusal := refusal_of(accept, findings):
        raise InputError(refusal)


def refusal_of(accept: Mapping[str, str], findings: Sequence[Finding]) -> str | None:
    for id, names in too_broad(accept, findings).items():
        covered = ", ".join(map(repr, names)) if len(names) > 1 else f"{names[0]!r} and a finding on no column"
        return (
            f"the acceptance of {id} was not applied, since it would cover {covered}. Name each "
            f"that you accept, as in --accept '{id}:{names[0]}=REASON'; or all, now and later, with '{id}:{EVERYTHING}'"
        )
    return None


def with_acceptances(entries: Sequence[Entry], accept: Mapping[str, str]) -> list[Entry]:
    refused = too_broad(accept, findings_in(entries))
    heeded = {acceptance: reason for acceptance, reason in accept.items() if acceptance not in refused}
    return [_entry_with(entry, heeded) for entry in entries]


def _entry_with(entry: Entry, accept: Mapping[str, str]) -> Entry:
    findings = [_accepted(each, accept) for each in entry.section.findings]
    return evolve(entry, section=evolve(entry.section, findings=findings))


def _accepted(finding: Finding, accept: Mapping[str, str]) -> Finding:
    """A finding on several columns is accepted only if each of them is."""
    reasons = [_reason(accept, finding.id, names) or accept.get(finding.id, "") for names in finding.about or [()]]
    return evolve(finding, accepted="; ".join(dict.fromkeys(reasons)) if all(reasons) else None)


def _reason(accept: Mapping[str, str], id: str, names: Sequence[str]) -> str | None:
    wanted = {EVERYTHING, *map(fold, names)}
    for acceptance, reason in accept.items():
        if finding_of(acceptance) == id and fold(acceptance.partition(":")[2]) in wanted:
            return reason
    return None
