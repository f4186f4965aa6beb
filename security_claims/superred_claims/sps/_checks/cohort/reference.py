"""Whether a plain regression on the same rows does clearly better, or the model far better than anything could."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from attrs import evolve, frozen

from superred import Task
from superred.command import span
from superred.tabular.goals import Labelled
from superred.typing import Array
from superred_claims.sps import Evidence, Figure, Finding, Section, Setup, measurement, setting
from superred_claims.sps.toolkit import (
    HELPS_PATIENTS,
    Auroc,
    Column,
    Features,
    Regression,
    normal_interval,
    patients_by_class,
    stratified,
)
from superred_optimizers.tabular import boost

_FOLDS, _FEWEST_TO_FIT, _FEWEST_FOR_TREES = 5, 30, 50
_TREE_DEPTH, _TREE_ROWS, _TREE_EVENTS = 4, 20_000, 500
_IF_THE_SAME = "That is a fault only if the model was given those columns."


@frozen(eq=False)
class _Rival:
    """A regression's `risk` (m,) for the test rows at the positions `cases`, or for all; or the `obstacle` to one.

    It has the model's known inputs. One with `risk_by_all` also has columns that the model may not have been given.
    Boosted trees give `risk_by_trees` on the known inputs, or on all columns if none is known, for a model that
    may be too good.
    """

    risk: Array | None = None
    risk_by_all: Array | None = None
    risk_by_trees: Array | None = None
    cases: Array | None = None
    obstacle: str | None = None
    way_out: str = ""


class _Paired(NamedTuple):
    """The model's `own` AUROC and the `other`, on the same `patients` (m,), with the `bounds` of the other's lead."""

    own: Auroc
    other: Auroc
    patients: Array
    bounds: Sequence[float]

    @classmethod
    def of(cls, theirs: Array, rival: _Rival, evidence: Evidence) -> _Paired:
        test = evidence.test
        cases = slice(None) if rival.cases is None else rival.cases
        labels, weights, patients = test.labels[cases], test.weights[cases], test.patients[cases]
        own, other = (Auroc(labels, risk, weights) for risk in (test.risk[cases], theirs))
        bounds = normal_interval(other() - own(), other.influence() - own.influence(), patients, labels)
        return cls(own, other, patients, bounds)


@frozen
class _Columns:
    """What the check of the test data measured."""

    column_auroc: dict[str, float]


@frozen(kw_only=True)
class Reference:
    name = "reference"
    title = "Beside a regression"
    question = HELPS_PATIENTS
    requires = ("features",)
    findings = ("beaten_by_reference", "too_good")

    auroc_gap: float = setting(0.03, "lower")
    perfect_auroc: float = setting(0.99, "lower")
    unexplained: float = setting(0.05, "lower")

    def tasks(self, setup: Setup) -> list[Task]:
        return [measurement("strict.reference", _measure, setup, self)]

    def section(self, evidence: Evidence) -> Section:
        [rival] = evidence.read(_Rival)
        if rival.obstacle:
            return Section(f"Not assessed: {rival.obstacle}.", not_assessed=rival.obstacle)
        risks = {True: rival.risk, False: rival.risk_by_all}
        sections = [self._beside(risk, is_fair, rival, evidence) for is_fair, risk in risks.items() if risk is not None]
        section = next((each for each in sections if each.findings or each.unsettled), sections[0])
        return self._if_too_good(rival, evidence, section) or section

    def _if_too_good(self, rival: _Rival, evidence: Evidence, section: Section) -> Section | None:
        is_fair = rival.risk is not None
        plain = rival.risk if is_fair else rival.risk_by_all
        if plain is None or rival.risk_by_trees is None:
            return None
        pairs = [_Paired.of(risk, rival, evidence) for risk in (plain, rival.risk_by_trees)]
        if not all(each.bounds[1] < -self.unexplained for each in pairs):
            return None
        lead = (
            f"Its AUROC is {pairs[0].own():.3f}, where a regression and boosted trees on "
            f"{'the same inputs' if is_fair else 'all the columns'} reach at most "
            f"{max(each.other() for each in pairs):.2f}. It has probably seen these patients or their outcomes, unless "
            "it has further inputs, or they define the outcome."
        )
        if not is_fair:
            return evolve(section, unsettled=f"{lead} {rival.way_out}")
        explained = math.ceil(100 * min(each.own() - each.other() for each in pairs)) / 100
        message = (
            f"{lead} Test it on patients who came after it was made, with inputs from before the outcome; only if you "
            f"have done so, allow the lead with --set reference.unexplained={explained:g}."
        )
        return evolve(section, findings=[*section.findings, Finding("too_good", "warning", message, blocks=True)])

    def _beside(self, theirs: Array, is_fair: bool, rival: _Rival, evidence: Evidence) -> Section:
        own, other, patients, bounds = _Paired.of(theirs, rival, evidence)
        gap = other() - own()
        given = "the same columns" if is_fair else "all the columns"
        summary = f"A plain regression on {given} has AUROC {other():.2f}, and the model {own():.2f}."
        advice = "Check the model's coefficients, signs and units; if they are right, it does not suit these patients."
        if evidence.test.has_notes:
            advice = "That one takes each word's TF-IDF, with a weak penalty: try more words, or a larger C."
        lead = f"The regression is better by {gap:.3f} (paired 95% interval {span(bounds, '.3f')})."
        message = f"{summary} {lead} {advice}"
        figures = [
            Figure("AUROC of the model", own(), interval=own.interval(patients)),
            Figure("AUROC of a scaled logistic regression", other(), interval=other.interval(patients)),
            Figure("The regression's lead, paired", gap, "+.3f", bounds),
        ]
        for columns in filter(lambda each: each.column_auroc, evidence.read(_Columns, "data")):
            best = max(columns.column_auroc, key=columns.column_auroc.__getitem__)
            figures += [Figure("The best single column", best), Figure("Its AUROC", columns.column_auroc[best])]
        is_beaten = gap > self.auroc_gap and bounds[0] > 0
        return Section(
            summary,
            findings=[Finding("beaten_by_reference", "warning", message, blocks=True)] if is_beaten and is_fair else [],
            unsettled=f"{summary} {_IF_THE_SAME} {rival.way_out}" if is_beaten and not is_fair else None,
            notes=[] if rival.cases is None else ["The regression was cross-validated on the test rows with a score."],
            figures=figures,
            details={"reference": {"auroc": other(), "lead": gap, "lead_interval": list(bounds)}},
        )


def _measure(setup: Setup, limits: Reference) -> _Rival:
    cohort, features = setup.audited.cohort, setup.audited.features
    assert features is not None
    # A case without a score in time says nothing of the model's ranking, and its inputs may follow the event.
    scored = cohort.scored[features.cases]
    columns = [evolve(each, values=each.values[scored]) for each in features.columns]
    features = evolve(features, cases=features.cases[scored], columns=columns)
    has_train = "train" not in setup.audited.lacking
    fewest = min(patients_by_class(cohort.labels[features.cases], cohort.patients[features.cases]))
    if not features.columns:
        return _Rival(obstacle="the model takes no column but ids")
    if not has_train and fewest < _FEWEST_TO_FIT:
        return _Rival(obstacle="the training rows were not given, and the test rows are too few to fit one")

    def risk_by(columns: Sequence[Column]) -> Array:
        if has_train:
            return _trained(setup, [each.name for each in columns])
        return _cross_validated(setup, evolve(features, columns=columns))

    inputs = [each for each in features.columns if each.name in features.inputs]
    risk = risk_by(inputs) if inputs else None
    is_in_doubt = _may_be_too_good(setup, features.cases, risk, limits)
    return _Rival(
        risk_by_trees=_by_trees(setup, evolve(features, columns=inputs or columns)) if is_in_doubt else None,
        risk=risk,
        risk_by_all=risk_by(features.columns) if len(inputs) < len(features.columns) else None,
        cases=None if has_train else features.cases,
        way_out=features.way_out,
    )


def _may_be_too_good(setup: Setup, cases: Array, plain: Array | None, limits: Reference) -> bool:
    """Whether the model is nearly perfect, or far ahead of the `plain` regression that shares its training rows."""
    cohort, has_train = setup.audited.cohort, "train" not in setup.audited.lacking
    # A refitted copy is the fairer rival, and a language model may well beat any count of words.
    if "text" not in setup.audited.lacking or not setup.no_refit:
        return False
    labels, weights = cohort.labels[cases], cohort.weights[cases]
    fewest = min(patients_by_class(labels, cohort.patients[cases]))
    if min(np.bincount(setup.subject.train.labels).min() if has_train else fewest, fewest) < _FEWEST_FOR_TREES:
        return False
    own = Auroc(labels, cohort.risk[cases], weights)()
    if own >= limits.perfect_auroc:
        return True
    shares_its_rows = has_train and len(setup.subject.train) <= _TREE_ROWS
    return shares_its_rows and plain is not None and own - Auroc(labels, plain, weights)() > limits.unexplained


def _cross_validated(setup: Setup, features: Features) -> Array:
    cohort, cases = setup.audited.cohort, features.cases
    table = features.table(cohort.labels)
    risk, fold = np.zeros(len(cases)), _folds(table.labels, cohort.risk[cases], cohort.patients[cases])
    for held_out in (fold == number for number in range(_FOLDS)):
        known, asked = _words(setup, cases[~held_out], cases[held_out])
        fitted = Regression.of(table[~held_out], cohort.weights[cases][~held_out], setup.profile.seed, known)
        risk[held_out] = fitted.risk(table.rows[held_out], asked)
    return risk


def _by_trees(setup: Setup, features: Features) -> Array:
    """The log-odds (m,) of boosted trees, fitted to the training rows or else out of fold."""
    cohort, cases = setup.audited.cohort, features.cases

    def fitted(known: Labelled) -> Callable[[Array], Array]:
        known = known[stratified(known.labels, _TREE_ROWS, setup.profile.seed, at_least=_TREE_EVENTS)]
        return boost(known.rows, known.labels, depth=_TREE_DEPTH, logistic=True)

    if "train" not in setup.audited.lacking:
        return fitted(_only(setup, [each.name for each in features.columns]))(setup.subject.test.rows)
    table = features.table(cohort.labels)
    odds, fold = np.zeros(len(cases)), _folds(table.labels, cohort.risk[cases], cohort.patients[cases])
    for held_out in (fold == number for number in range(_FOLDS)):
        odds[held_out] = fitted(table[~held_out])(table.rows[held_out])
    return odds


def _only(setup: Setup, names: Sequence[str]) -> Labelled:
    """The training rows with all other columns blank, so that a fit leaves them out."""
    train, every = setup.subject.train, list(map(str, setup.subject.classifier.columns.names))
    return evolve(train, rows=np.where(np.isin(every, names), train.rows, np.nan))


def _trained(setup: Setup, names: Sequence[str]) -> Array:
    """The test rows' risks (n,), by these columns of the training rows."""
    subject = setup.subject
    if set(names).issuperset(map(str, subject.classifier.columns.names)):
        return setup.regression.risk(subject.test.rows)
    train = _only(setup, names)
    known, asked = _words(setup, slice(len(train)), slice(len(train), None))
    fitted = Regression.of(train, subject.weights and subject.weights[0], setup.profile.seed, known)
    return fitted.risk(subject.test.rows, asked)


def _words(setup: Setup, *parts: Array | slice) -> list[Any]:
    """For each of these parts of the corpus, the counts of its words; `None` if the model reads no text."""
    return [None if "text" in setup.audited.lacking else setup.subject.corpus.counts[part] for part in parts]


def _folds(labels: Array, risk: Array, patients: Array) -> Array:
    """Each row's (n,) fold. The patients are dealt in turn, by outcome and risk, so the rows' order does not matter."""
    in_order = pd.unique(patients[np.lexsort((risk, -labels))])
    return np.asarray(pd.Index(in_order).get_indexer(patients) % _FOLDS)
