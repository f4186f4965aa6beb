"""The risks that a review takes. Only the findings of all its audits show whether an acceptance is too broad."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping, Sequence
from datetime import date
from typing import Any

from attrs import asdict, evolve, frozen

from superred_claims.sps._engine.acceptances import EVERYTHING, is_too_broad, unnamed, with_acceptances
from superred_claims.sps._engine.judgement import judged
from superred_claims.sps._sections.report import Report, StrictReport
from superred_claims.sps._sections.verdict import LOW_SCORE

Reports = Mapping[str, Mapping[str, Report]]
"""By model, and then by table."""


@frozen(kw_only=True)
class Acceptance:
    """The `owner` takes the risk of a `finding`, for a `reason`, up to and including the day `until`.

    It is kept to the `models`, `tables` and `columns` that it names. An `accept` key has no owner and no last day.
    """

    finding: str
    reason: str
    owner: str | None = None
    until: date | None = None
    models: Sequence[str] = ()
    tables: Sequence[str] = ()
    columns: Sequence[str] = ()

    @property
    def expired(self) -> bool:
        return self.until is not None and self.until < date.today()

    @property
    def reasons(self) -> dict[str, str]:
        """As an audit's `accept`."""
        reason = self.reason if self.owner is None else f"{self.reason} ({self.owner}, until {self.until})"
        return dict.fromkeys([f"{self.finding}:{name}" for name in self.columns] or [self.finding], reason)

    def is_for(self, model: str, table: str) -> bool:
        return model in (self.models or [model]) and table in (self.tables or [table])


@frozen
class Cover:
    """An audit in which an acceptance meets its finding, and the columns or groups that this is `about`."""

    model: str
    table: str
    about: Sequence[str]


@frozen
class Ruling:
    """What an `acceptance` `covers`; or would cover, if it has expired or `is_too_broad`."""

    acceptance: Acceptance
    covers: Sequence[Cover]
    is_too_broad: bool

    @property
    def refusal(self) -> str | None:
        """Why it is too broad, with the forms to use; `None` if it is not."""
        if not self.is_too_broad:
            return None
        asked, names = self.acceptance, [name for each in self.covers for name in each.about]
        forms = f'`models = ["{self.covers[0].model}"]` for all of that finding in a model'
        if names:
            forms += f', or `columns = ["{names[0]}"]` for a column or group, or both'
        return (
            f"the acceptance of {asked.finding} was not applied, since it would cover {self}. "
            f"Under [accept.{asked.finding}], write {forms}. For several reasons, repeat [[accept.{asked.finding}]]"
        )

    def __str__(self) -> str:
        tables: dict[tuple[str, str], list[str]] = {}
        for each in self.covers:
            tables.setdefault((each.model, f" ({', '.join(each.about)})" if each.about else ""), []).append(each.table)
        return "; ".join(f"{model} on {', '.join(on)}{about}" for (model, about), on in tables.items()) or "nothing"

    def to_dict(self) -> dict[str, Any]:
        asked = self.acceptance
        found = {"expired": asked.expired, "refusal": self.refusal, "covers": [asdict(each) for each in self.covers]}
        return asdict(asked) | {"until": asked.until and str(asked.until)} | found


def accept_for(acceptances: Iterable[Acceptance], model: str, table: str) -> dict[str, str]:
    """One audit's `accept`."""
    own = (each for each in acceptances if each.is_for(model, table) and not each.expired)
    return {key: reason for each in own for key, reason in each.reasons.items()}


def ruled(acceptances: Sequence[Acceptance], reports: Reports) -> tuple[list[Ruling], Reports]:
    """The `reports` were judged under the acceptances that name columns. They come back under all that stand."""
    rulings = [_ruling(each, acceptances, reports) for each in acceptances]
    standing = [each.acceptance for each in rulings if not each.is_too_broad]
    return rulings, {
        model: {table: _under(accept_for(standing, model, table), report) for table, report in by_table.items()}
        for model, by_table in reports.items()
    }


def _ruling(asked: Acceptance, acceptances: Sequence[Acceptance], reports: Reports) -> Ruling:
    """An audit's rule holds for all the audits together. Beyond it, several models must be named."""
    covers = list(_covers(asked, acceptances, reports))
    if asked.expired or asked.columns:
        return Ruling(asked, covers, is_too_broad=False)
    names = {name for each in covers for name in each.about}
    findings = [finding for each in covers for finding in reports[each.model][each.table].findings]
    spans_models = not asked.models and len({each.model for each in covers}) > 1
    return Ruling(asked, covers, is_too_broad=spans_models or is_too_broad(asked.finding, names, findings))


def _covers(asked: Acceptance, acceptances: Sequence[Acceptance], reports: Reports) -> Iterator[Cover]:
    for model, by_table in reports.items():
        for table, report in by_table.items():
            if asked.is_for(model, table):
                others = accept_for([each for each in acceptances if each.columns or each.models], model, table)
                about = _covered_in(report, asked, others)
                if about is not None:
                    yield Cover(model, table, about)


def _covered_in(report: Report, asked: Acceptance, others: Mapping[str, str]) -> list[str] | None:
    """`None` if nothing is covered. An acceptance that names nothing covers what the `others`, which do, have left."""
    id, findings = asked.finding, report.findings
    is_about_none = any(each.id == id and not each.about for each in findings)
    is_about_none |= id == LOW_SCORE and any(each.id == id for each in report.conditions)
    if asked.columns:
        left = unnamed(asked.reasons, findings, id)
        names = [name for name in unnamed({}, findings, id) if name not in left]
        return names if names or (is_about_none and EVERYTHING in asked.columns) else None
    if not asked.models and others.keys() & {id, f"{id}:{EVERYTHING}"}:
        return None
    names = unnamed(others, findings, id)
    return names if names or is_about_none else None


def _under(accept: Mapping[str, str], report: Report) -> Report:
    if not isinstance(report, StrictReport):
        return report
    accepting = evolve(report, settings={**report.settings, "accept": accept})
    return judged(accepting, with_acceptances(report.sections, accept))
