"""A log's periods, and each fault from its first finding until it is cleared."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from attrs import evolve, frozen

from superred_claims.sps._sections.section import Entry, Finding

_SHARE_NEEDED = 2 / 3
"""Of the patients who showed a finding, to clear it. Far fewer could miss a moderate fault by chance."""


@frozen(kw_only=True)
class Period:
    """One period of the log, with a section for each check.

    Attributes:
        period: Its name, such as "2024-03".
        rows: How many it has; `None` for 1 to 10.
        patients: Likewise.
        enough_rows: Whether it and the reference both have enough patients for a pass.
        sections: Each check's section, with its `name`, `title` and `status`.
    """

    period: str
    rows: int | None
    patients: int | None
    enough_rows: bool
    sections: Sequence[Entry]

    @property
    def findings(self) -> list[Finding]:
        return [finding for entry in self.sections for finding in entry.section.findings]

    @property
    def status(self) -> str:
        """One of "failed", "warning", "unsettled" and "passed". It passes only if no check is left in doubt."""
        if self.findings:
            return "failed" if any(each.severity == "severe" for each in self.findings) else "warning"
        in_doubt = any(entry.gap or entry.section.unsettled for entry in self.sections)
        return "unsettled" if in_doubt or not self.enough_rows else "passed"

    def to_dict(self) -> dict[str, Any]:
        """The period as plain values."""
        return {
            "period": self.period,
            "rows": self.rows,
            "patients": self.patients,
            "enough_rows": self.enough_rows,
            "status": self.status,
            "findings": [finding.to_dict() for finding in self.findings],
            "checks": {entry.name: entry.to_dict() | {"details": entry.section.details} for entry in self.sections},
        }


@frozen(kw_only=True)
class Episode:
    """One fault, which a `check` found from the period `first` to `last`, with its `finding` in the last of them.

    It stands until later periods with so many `patients_needed` have passed that check, or show none of its `signs`.
    """

    check: str
    finding: Finding
    first: str
    last: str
    patients_needed: float
    signs: frozenset[str]

    def to_dict(self) -> dict[str, Any]:
        return self.finding.to_dict() | {"check": self.check, "first": self.first, "last": self.last}


def episodes(periods: Sequence[Period]) -> tuple[list[Episode], list[Episode]]:
    """Those that stand, the gravest first; and those that were cleared, the latest first."""
    standing: dict[tuple[object, ...], Episode] = {}
    cleared = []
    for period in periods:
        patients, entries = period.patients or 0, {entry.name: entry for entry in period.sections}
        found = {(name, each.id, each.about): each for name in entries for each in entries[name].section.findings}
        for key, episode in list(standing.items()):
            if key not in found and period.enough_rows and _passes(entries[episode.check], episode):
                standing[key] = evolve(episode, patients_needed=episode.patients_needed - patients)
                if standing[key].patients_needed <= 0:
                    cleared.append(standing.pop(key))
        for key, finding in found.items():
            first, needed = period.period, _SHARE_NEEDED * patients
            if key in standing:
                first, needed = standing[key].first, max(needed, standing[key].patients_needed)
            of_it = f"{finding.about[0][0] if finding.about else finding.id}: "
            signs = frozenset(each for each in entries[key[0]].section.in_doubt if each and each.startswith(of_it))
            standing[key] = Episode(
                check=key[0], finding=finding, first=first, last=period.period, patients_needed=needed, signs=signs
            )
    return sorted(standing.values(), key=lambda each: each.finding.severity != "severe"), cleared[::-1]


def _passes(entry: Entry, episode: Episode) -> bool:
    """Whether a period's `entry` leaves no doubt about an earlier finding.

    A small site may never settle a whole check, so one that names its signs is judged on those.
    """
    section, finding = entry.section, episode.finding
    if entry.gap or section.not_assessed or episode.signs.intersection(section.in_doubt):
        return False
    if section.unsettled and not section.in_doubt and not episode.signs:
        return False
    if not finding.about:
        return None not in section.in_doubt
    return not any(name in section.in_doubt for names in finding.about for name in names)
