"""A test for the author of a check."""

from __future__ import annotations

import tempfile
from functools import partial
from pathlib import Path

from attrs import evolve

from superred.store import Store
from superred_claims.sps._audit import aggregate, run
from superred_claims.sps._check import Check
from superred_claims.sps._inputs.subject import Subject
from superred_claims.sps._paper.variants import variant
from superred_claims.sps._profile import StrictProfile
from superred_claims.sps._render.page import to_html
from superred_claims.sps._report import Report
from superred_claims.sps._section import Entry

_BRIEF = StrictProfile(evasion_rows=20, curve=(), search_queries=50, boundary_queries=50, refits=4, resamples=100)


def check_check(check: Check, subject: Subject | None = None) -> Report:
    """Run `check` in a brief audit of `subject`, by default WDBC's logistic model, and return the report.

    It must apply to the subject, finish, raise only the findings that it lists, give the same section under the
    same seed and from a store, and be fit for the page. Otherwise this raises `AssertionError`.
    """
    __tracebackhide__ = True
    subject, profile = subject or variant("baseline"), evolve(_BRIEF, checks=[check])

    def entry(report: Report) -> Entry:
        return next(each for each in report.sections if each.name == check.name)

    with tempfile.TemporaryDirectory() as folder:
        report = run(subject, profile, store=Path(folder) / "audit.db")
        stored = Store(Path(folder) / "audit.db").load(aggregate=partial(aggregate, checks=[check])).aggregate()
    section = entry(report).section
    unlisted = {finding.id for finding in section.findings} - set(check.findings)
    faults = {
        "its name must be an identifier": not check.name.isidentifier(),
        f"it did not finish: {entry(report).gap}": entry(report).gap,
        f"it does not apply to this subject, so give another: {section.not_assessed}": section.not_assessed,
        f"it raised {sorted(unlisted)}, which its `findings` do not list": unlisted,
        "its summary is empty": not section.summary.strip(),
        "a store gives another section; measure only plain values and arrays": entry(stored) != entry(report),
        "the same seed gave another section; draw from profile.seed": entry(run(subject, profile)) != entry(report),
    }
    for message, found in faults.items():
        if found:
            raise AssertionError(f"the check {check.name!r} is unsound: {message}")
    to_html(report)
    return report
