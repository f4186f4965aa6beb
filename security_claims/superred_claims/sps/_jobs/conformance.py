"""A test for the author of a check."""

from __future__ import annotations

import tempfile
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from attrs import evolve

from superred.store import Store
from superred.typing import Array
from superred_claims.sps._engine.check import Check, Options
from superred_claims.sps._engine.plan import checks_of, without_checks
from superred_claims.sps._engine.profile import StrictProfile
from superred_claims.sps._jobs.audit import aggregate, run
from superred_claims.sps._paper.variants import variant
from superred_claims.sps._sections.report import Report, to_html
from superred_claims.sps._sections.section import Entry
from superred_claims.sps._subjects.cohort import REQUIREMENTS, Audited, Cohort
from superred_claims.sps._subjects.log.subject import Log
from superred_claims.sps._subjects.table.subject import Subject

_POINTS = 5.0
_BRIEF = StrictProfile(evasion_rows=20, curve=(), search_queries=50, boundary_queries=50, refits=4, resamples=100)


def check_check(check: Check, subject: Audited | None = None) -> Report:
    """Check that a check of your own keeps the audit's rules.

    It must apply to the subject, finish, raise only the findings that it lists, give the same section under the same
    seed and from a store, and be fit for the page. It is then tried on the same rows with censoring, as a points score
    and as a log, as far as its `requires` admit those.

    Args:
        check: An instance of it.
        subject: What it is tried on; by default, WDBC's logistic model.

    Returns:
        The report of a brief audit with the check.

    Raises:
        AssertionError: With the rule that it broke.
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
    if isinstance(subject, Subject):
        first = next(_faults_on_other_kinds(check, subject, profile), None)
        if first is not None:
            kind, fault = first
            raise AssertionError(f"the check {check.name!r} is unsound on {kind}: {fault}")
    return report


def _faults_on_other_kinds(check: Check, subject: Subject, profile: StrictProfile) -> Iterator[tuple[str, str]]:
    """Only the check and those that it needs are run."""
    needed = {check.name, *Options.of(check).needs}
    alone = without_checks(profile, checks_of(profile).keys() - needed)
    for kind, (other, requirement) in _other_kinds(subject).items():
        entry = next((each for each in run(other, alone).sections if each.name == check.name), None)
        if entry is None:
            continue
        if entry.gap:
            yield kind, f"it did not finish ({entry.gap}); mend that, or add {requirement!r} to its `requires`"
        if unlisted := {finding.id for finding in entry.section.findings} - set(check.findings):
            yield kind, f"it raised {sorted(unlisted)}, which its `findings` do not list"
    if "table" not in Options.of(check).of_subject:
        yield from _misreadings(check, subject.cohort, alone)


def _misreadings(check: Check, cohort: Cohort, profile: StrictProfile) -> Iterator[tuple[str, str]]:
    """A figure that follows the outcomes must follow their weights. Of a score, only the order may count."""

    def figures(**changes: Any) -> list[float]:
        report = run(Log(cohort=evolve(cohort, **changes), name="a log", label=None, event="1"), profile)
        shown = (each for entry in report.sections if entry.name == check.name for each in entry.section.figures)
        return [each.value for each in shown if isinstance(each.value, float)]

    plain, weights = figures(), _weights(len(cohort.labels))
    if plain and figures(labels=np.roll(cohort.labels, 1)) != plain and figures(weights=weights) == plain:
        yield "censored rows", "its figures ignore `test.weights`; use them, or add 'uncensored' to its `requires`"
    as_score = {"score_cutoff": _POINTS, "no_probability": REQUIREMENTS["probability"]}
    # The square root keeps the order, and moves the threshold with the risks.
    if figures(**as_score) != figures(**as_score, risk=np.sqrt(cohort.risk), cut=cohort.cut and np.sqrt(cohort.cut)):
        yield "a points score", "it takes the score for a probability; add 'probability' to its `requires`"


def _weights(count: int) -> Array:
    return np.random.default_rng(0).uniform(1, 2, count)


def _other_kinds(subject: Subject) -> dict[str, tuple[Audited, str]]:
    """Each with the requirement that keeps it from a check."""
    weights = _weights(len(subject.train)), _weights(len(subject.test))
    log = Log(cohort=subject.cohort, name="a log", label=subject.label, event=subject.event, groups=subject.groups)
    return {
        "censored rows": (evolve(subject, weights=weights), "uncensored"),
        "a points score": (evolve(subject, cutoff=subject.cutoff or _POINTS), "probability"),
        "a log": (log, "table"),
    }
