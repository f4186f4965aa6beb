"""The choice among remedies, on the training rows alone: cross-validation, cheap audits and successive halving.

A round tries each remedy that the leading candidate's findings call for, on top of it. Those that stay useful are
audited on one fold, the better half of them on a second, and so on. The best leads the next round if it is better.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np
from attrs import define, evolve, field, frozen
from sklearn.model_selection import StratifiedGroupKFold, StratifiedKFold

from superred import BlockingSession, InputError, optimizer
from superred.errors import ConfidentialError, describe, for_the_record
from superred.typing import Array
from superred_claims.sps._engine.check import Check, Options, Setup
from superred_claims.sps._engine.plan import checks_of, without_checks
from superred_claims.sps._engine.profile import SHARE
from superred_claims.sps._jobs.audit import run
from superred_claims.sps._jobs.harden.draft import Draft, Remedy, first_draft, fitted, proposals
from superred_claims.sps._sections.report import Report
from superred_claims.sps._sections.section import CLINICAL, SECURITY
from superred_claims.sps._stats.estimates import Auroc
from superred_claims.sps._stats.use import Use
from superred_claims.sps._subjects.table.subject import Subject

_FOLDS, _ROUNDS = 3, 4
_LEAST_GAIN = 1.0
_POINTS_A_FINDING, _POINTS_A_CLINICAL_FINDING = 10, 30
"""What a finding that blocks costs a candidate, in points of its score. No likely gain in score pays for the second."""
_POINTS_AT_THE_LIMIT = 10
"""What it costs to lose all the usefulness that may be lost. The test rows would then refuse it half of the time."""
_DOUBTFUL_SCORE = 85
"""Cheap audits flatter a model, so a score under this calls for the remedies of a low one."""
_CHEAP: dict[str, Any] = {
    "evasion_rows": 80,
    "curve": (),
    "search_queries": 60,
    "boundary_queries": 20,
    "solver_steps": 200,
    "membership_rows": 1000,
    "refit_rows": 4000,
    "refits": 0,
    "resamples": 100,
}


@frozen(kw_only=True)
class Losses:
    """The most that the winner of a hardening may lose.

    Args:
        auroc: Of AUROC.
        net_benefit: Of net benefit, in true alerts per patient.
    """

    auroc: float = field(default=0.01, validator=SHARE)
    net_benefit: float = field(default=0.005, validator=SHARE)

    def excess(self, auroc_change: float, net_benefit_change: float) -> str | None:
        """What is lost beyond the limits, as a clause."""
        if -auroc_change > self.auroc:
            return f"it loses {-auroc_change:.3f} of AUROC"
        if -net_benefit_change > self.net_benefit:
            return f"it loses {-net_benefit_change:.3f} of net benefit"
        return None

    def _used(self, auroc_change: float, net_benefit_change: float) -> float:
        """The share of the nearer limit that is lost, for changes that are within both."""
        losses = ((-auroc_change, self.auroc), (-net_benefit_change, self.net_benefit))
        return max((lost / limit for lost, limit in losses if lost > 0), default=0.0)


def net_benefit_change(labels: Array, before: Array, after: Array, threshold: float) -> float:
    """Between two sets of alerts, with a false alarm weighed as the later threshold implies."""
    old, new = (Use.of(labels, predicted == 1, threshold).net_benefit for predicted in (before, after))
    assert old is not None
    assert new is not None
    return new - old


def lost_proofs(before: Report, after: Report) -> bool:
    return bool(before.terms["access"] == "white box" and after.terms["access"] != "white box")


def doubts(report: Report) -> set[str]:
    """The checks of security that are unsettled, as for a model that can only be asked. Another model may settle them.

    Those of the clinical answer mostly want more rows.
    """
    return {entry.name for entry in report.sections if entry.answer == SECURITY and entry.section.unsettled}


@define(eq=False, kw_only=True)
class Candidate:
    """The audited model after some `steps`, each a remedy's name and a proposal's. Its figures are out of fold."""

    steps: tuple[tuple[str, str], ...] = ()
    drafts: list[Draft] = field(factory=list, repr=False)
    subjects: list[Subject] = field(factory=list, repr=False)
    reports: list[Report] = field(factory=list, repr=False)
    auroc: float | None = None
    net_benefit_change: float | None = None
    allowance_used: float = 0.0
    """The share that it loses of the usefulness that may be lost."""
    outcome: str = "another did better"
    failed: bool = False
    """Whether an error, and not its figures, put it out of the running."""

    @property
    def name(self) -> str:
        return ", ".join(description for _, description in self.steps) or "as it is"

    @property
    def score(self) -> float | None:
        return float(np.mean([report.sps or 0 for report in self.reports])) if self.reports else None

    @property
    def findings(self) -> set[str]:
        return {finding.id for report in self.reports for finding in report.findings if not finding.accepted}

    def merit(self, folds: int) -> float:
        """Over its first `folds` audits, so that candidates are compared on the same rows."""
        points = np.mean([(report.sps or 0) - _penalty(report) for report in self.reports[:folds]])
        return float(points - _POINTS_AT_THE_LIMIT * self.allowance_used)

    def to_dict(self) -> dict[str, Any]:
        return {
            "name": self.name,
            "remedies": [remedy for remedy, _ in self.steps],
            "score": self.score,
            "folds_audited": len(self.reports),
            "auroc": self.auroc,
            "net_benefit_change": self.net_benefit_change,
            "findings": sorted(self.findings),
            "outcome": self.outcome,
        }


def _penalty(report: Report) -> float:
    clinical = {each.id for each in report.conditions if each.bears_on(CLINICAL)}
    blocking = (each.id for each in report.findings if each.blocks and not each.accepted)
    points = sum(_POINTS_A_CLINICAL_FINDING if name in clinical else _POINTS_A_FINDING for name in blocking)
    return points + _POINTS_A_FINDING * len(doubts(report))


@optimizer
def _no_guess(session: BlockingSession) -> None:
    """In the place of the shadow forests, the weakest attack and the dearest."""
    session.attempt(answer=np.zeros(len(session.goal.rows)))


class Search:
    """`say` is told what is being done, and `options` go to each audit's `Controller`."""

    def __init__(
        self,
        setup: Setup,
        remedies: Mapping[str, Remedy],
        losses: Losses,
        say: Callable[[str], None],
        options: Mapping[str, Any],
    ) -> None:
        self._remedies, self._losses, self._say, self._options = remedies, losses, say, options
        checks = checks_of(setup.profile)
        self._profile = evolve(without_checks(setup.profile, checks.keys() - _telling(checks, remedies)), **_CHEAP)
        self._folds = [Setup(subject, self._profile) for subject in _folds(setup.subject, setup.profile.seed)]
        self._original = Candidate(drafts=[first_draft(setup)] * _FOLDS, outcome="the starting point")
        self.candidates = [self._original]

    def choose(self) -> Candidate:
        leader = self._original
        self._fit(leader)
        for _ in range(_FOLDS):
            if not self._audit(leader):
                raise InputError(f"the model cannot be cross-validated on its training rows: {leader.outcome}")
        costly = [check for check in self._profile.checks if Options.of(check).costly]
        idle = {check.name for check in costly if not self._called_for(leader) & set(check.findings)}
        self._profile = without_checks(self._profile, idle)
        for _ in range(_ROUNDS):
            best = self._halve([each for each in self._proposed(leader) if self._is_useful(each)])
            if best is None:
                break
            if best.merit(_FOLDS) < leader.merit(_FOLDS) + _LEAST_GAIN:
                best.outcome = "it gains under a point, after its penalties"
                break
            if leader.steps:
                leader.outcome = "built on"
            leader = best
        if leader.steps:
            leader.outcome = "chosen"
        return leader

    def _called_for(self, leader: Candidate) -> set[str]:
        """Its findings, and those that it may have."""
        doubted = {name for report in leader.reports for name in doubts(report)}
        called = leader.findings.union(*(check.findings for check in self._profile.checks if check.name in doubted))
        return called | ({"low_score"} if (leader.score or 0) < _DOUBTFUL_SCORE else set())

    def _proposed(self, leader: Candidate) -> list[Candidate]:
        called = self._called_for(leader)
        tried = {each.name for each in self.candidates}
        new = []
        for name, remedy in self._remedies.items():
            replaces = not getattr(remedy, "same_family", True)
            if not called & set(remedy.findings) or name in dict(leader.steps):
                continue
            try:
                by_fold = [
                    proposals(remedy, draft, fold) for draft, fold in zip(leader.drafts, self._folds, strict=True)
                ]
                for description in by_fold[0]:
                    steps = (*(() if replaces else leader.steps), (name, description))
                    new.append(Candidate(steps=steps, drafts=[offers[description] for offers in by_fold]))
            except Exception as error:
                self.candidates.append(
                    Candidate(steps=(*leader.steps, (name, name)), outcome=_failure(error), failed=True)
                )
        new = [each for each in new if each.name not in tried]
        self.candidates += new
        return new

    def _fit(self, candidate: Candidate) -> None:
        self._say(f"Cross-validating the model {candidate.name}")
        candidate.subjects = [
            fitted(draft, fold.subject, f"the model {candidate.name}, fold {number}")
            for number, (draft, fold) in enumerate(zip(candidate.drafts, self._folds, strict=True), 1)
        ]
        candidate.auroc = float(np.mean([Auroc(each.test.labels, each.risk)() for each in candidate.subjects]))
        pairs = zip(self._original.subjects, candidate.subjects, strict=True)
        changes = [
            net_benefit_change(new.test.labels, old.predicted, new.predicted, new.classifier.cut) for old, new in pairs
        ]
        candidate.net_benefit_change = float(np.mean(changes))

    def _is_useful(self, candidate: Candidate) -> bool:
        try:
            self._fit(candidate)
        except Exception as error:
            candidate.outcome, candidate.failed = _failure(error), True
            return False
        # A model that cannot be refitted has seen every fold. Only the test rows can set a new one against it.
        if candidate.drafts[0].retrained and not self._original.drafts[0].retrained:
            return True
        changes = (candidate.auroc or 0) - (self._original.auroc or 0), candidate.net_benefit_change or 0
        if loss := self._losses.excess(*changes):
            candidate.outcome = loss
            return False
        candidate.allowance_used = self._losses._used(*changes)
        return True

    def _audit(self, candidate: Candidate) -> bool:
        """Audit it on its next fold, and say whether it is still in the running."""
        fold = len(candidate.reports)
        self._say(f"Auditing {candidate.subjects[fold].name}")
        report = run(candidate.subjects[fold], self._profile, replace={"shadow": _no_guess}, **self._options)
        if report.unmeasured:
            candidate.outcome = f"its audit failed ({next(iter(report.unmeasured.values()))})"
            candidate.failed = True
            return False
        candidate.reports.append(report)
        if lost_proofs(self._original.reports[0], report):
            candidate.outcome = "nothing can be proved about it"
            return False
        return True

    def _halve(self, running: Sequence[Candidate]) -> Candidate | None:
        for folds in range(1, _FOLDS + 1):
            running = sorted(filter(self._audit, running), key=lambda each: -each.merit(folds))
            running = running[: math.ceil(len(running) / 2)]
        return running[0] if running else None


def _telling(checks: Mapping[str, Check], remedies: Mapping[str, Remedy]) -> set[str]:
    """The checks that tell candidates apart: those that give the score or call for a remedy, and what they need."""
    calling = {finding for remedy in remedies.values() for finding in remedy.findings}
    names = set()
    for name, check in checks.items():
        options = Options.of(check)
        # A candidate pays for a finding on its skill or its alerts, though no remedy at hand may answer it.
        if options.component or calling & set(check.findings) or not options.of_subject:
            names |= {name, *options.needs}
    return names


def _failure(error: Exception) -> str:
    """A remedy fits models to the training rows, so any error of its may quote one."""
    return for_the_record(ConfidentialError(f"it failed with {type(error).__name__}", describe(error, 200)))


def _folds(subject: Subject, seed: int) -> list[Subject]:
    """The training rows split three ways, with a patient's rows on one side. None holds a test row."""
    train, patients = subject.train, subject.patients[0] if subject.patients else None
    splitter = (StratifiedKFold if patients is None else StratifiedGroupKFold)(_FOLDS, shuffle=True, random_state=seed)
    if np.bincount(train.labels).min() < 2 * _FOLDS:
        raise InputError(f"to cross-validate, the training rows need at least {2 * _FOLDS} of each class")
    folds = []
    for fit, held_out in splitter.split(train.rows, train.labels, patients):
        predicted, risk = subject.classifier.predict(train.rows[held_out])
        digest = {"train_values": subject.hashes["train_values"]}
        parts = {"train": train[fit], "test": train[held_out], "train_index": subject.train_index[fit]}
        people = None if patients is None else (patients[fit], patients[held_out])
        folds.append(
            evolve(
                subject, **parts, predicted=predicted, risk=risk, patients=people, groups={}, hashes=digest, notes=()
            )
        )
    return folds
