"""Whether the model has any skill, and the faults of the tables that would flatter any model."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np
from attrs import evolve, frozen, validators

from superred import Task
from superred.tabular.goals import Labelled
from superred.typing import Array
from superred_claims.sps import Evidence, Figure, Finding, Limits, Section, Setup, measurement, setting
from superred_claims.sps._checks.cohort.data.leaks import signs_in_a_log, signs_in_tables
from superred_claims.sps._checks.cohort.data.overlap import identities, near_copies, overlap, overlap_by_class
from superred_claims.sps.toolkit import (
    SOUND_EVIDENCE,
    Auroc,
    column_aurocs,
    distinct_rows,
    interval,
    of_both_tables,
    patients_by_class,
    stratified,
)

_NOT_COMPARED = "not assessed"
_COIN = 0.5
_FEWEST_COPIES = 5
_FEWEST_TO_HALVE = 10
_MOST_EVENTS = 0.5
_Z = 2.5
_MOST_NAMED = 3
_IF_IT_LEAKS = (
    "If that value comes after the outcome, was filled in by it, or was made from the test rows, the model will do far "
    "worse in care. Find out when and how it is made, and retrain without it."
)
_SPLIT_AGAIN = "The model will do worse on new patients. Split by patient before any resampling, and retrain."


@frozen
class _Tables:
    overlap: Mapping[str, float] | None
    column_auroc: Mapping[str, float]
    patient_overlap: float | None = None
    overlap_by_class: Sequence[Mapping[str, float]] = ()
    near_copies: Mapping[str, float] | None = None
    signs_of_leaks: Sequence[Mapping[str, Any]] = ()
    maybe_no_inputs: Sequence[str] = ()
    """The columns that the model may not take. The `way_out` says how to settle that."""
    way_out: str = ""


@frozen(kw_only=True)
class Data:
    name = "data"
    title = "Skill and test data"
    question = SOUND_EVIDENCE
    requires = ()
    findings = ("no_skill", "weak_model", "few_events", "train_test_overlap", "leaky_column")
    unacceptable = ("no_skill",)

    enough_events: int = setting(30, "higher", validators.ge(0))
    near_copies: float = setting(0.15, "lower")
    gaps_auroc: float = setting(0.7, "lower")
    record_number_effect: float = setting(0.05, "lower")
    event_rate_rows: float = setting(0.9, "lower")
    precision_gap: float = setting(0.2, "lower")
    exact_value_gap: float = setting(0.3, "lower")
    sure_value_gap: float = setting(0.4, "lower")

    def tasks(self, setup: Setup) -> list[Task]:
        if "features" in setup.audited.lacking:
            return []
        return [measurement("strict.data", _of_a_log if "rows" in setup.audited.lacking else _measure, setup)]

    def section(self, evidence: Evidence) -> Section:
        test, limits = evidence.test, evidence.profile.limits
        auroc, [tables] = Auroc(test.labels, test.risk, test.weights), evidence.read(_Tables) or [_Tables(None, {})]
        draws = _projected(auroc, evidence) if test.is_long else evidence.bootstrap(auroc)
        found: dict[str, Any] = {
            "test_auroc": auroc(),
            "test_auroc_interval": interval(draws, auroc()) if test.percentile_auroc else auroc.interval(test.patients),
            "threshold": test.threshold,
            "predicts_one_class": bool(np.ptp(test.predicted) == 0),
            "rarer_class_rows": int(np.bincount(test.labels).min()),
            "overlap": tables.overlap,
            "patient_overlap": tables.patient_overlap,
            "column_auroc": tables.column_auroc,
        }
        figures = [Figure("AUROC of all test rows", auroc(), interval=found["test_auroc_interval"], headline=True)]
        rows = "test rows whose outcome is known" if test.censored else "test rows"
        summary = f"AUROC is {auroc():.2f} on all {len(test.labels):,} {rows}, with {test.labels.sum():,} events."
        if test.shuffled_auroc is not None:
            found["shuffled_auroc"] = test.shuffled_auroc
            figures.append(Figure("AUROC of the same scores, shuffled across all rows", test.shuffled_auroc))
            summary = (
                f"AUROC is {auroc():.2f} at the highest score of each of {len(test.labels):,} patients, with "
                f"{test.labels.sum():,} events. Shuffled scores get {test.shuffled_auroc:.2f}, from the stays' lengths."
            )
        fewest = min(patients_by_class(test.labels, test.patients))
        if test.partly_reviewed:  # a few events that stand for many are as uncertain as a few
            of_events = np.bincount(test.patients, test.weights * test.labels)
            fewest = min(fewest, round(of_events.sum() ** 2 / (of_events @ of_events)))
        few = list(self._few_events(fewest, limits))
        no_train = test.lacking.get("train")
        doubts = [each.message for each in (*few, *self._leaks(tables, limits, of_inputs=False)) if each.blocks]
        return Section(
            summary,
            findings=[
                *_of_skill(found, limits),
                *few,
                *self._overlap(tables, limits),
                *self._leaks(tables, limits, of_inputs=True),
            ],
            figures=[*figures, *_figures(tables)],
            notes=[f"Whether the model was trained on the test rows is unknown: {no_train}."]
            if no_train and not test.independent
            else [],
            details={"figures": found},
            draws={"test AUROC": draws},
            unsettled=next(iter(doubts), None),
        )

    def _few_events(self, fewest: int, limits: Limits) -> Iterator[Finding]:
        needed = max(self.enough_events, limits.fewest_events)
        if fewest < needed:
            yield Finding(
                "few_events",
                "severe" if fewest < limits.fewest_events else "warning",
                f"The test table has only {fewest} patients of its rarer class, too few for the figures to be trusted. "
                f"Test it on at least {needed} of each class; 100 is a good aim.",
                blocks=True,
            )

    def _overlap(self, tables: _Tables, limits: Limits) -> Iterator[Finding]:
        if fault := next(self._overlaps(tables, limits), None):
            yield Finding("train_test_overlap", "severe", f"{fault} {_SPLIT_AGAIN}", rules_out=True)

    def _overlaps(self, tables: _Tables, limits: Limits) -> Iterator[str]:
        """The plainest first."""

        def is_beyond_chance(copies: Mapping[str, float]) -> bool:
            return copies["share"] - copies["by_chance"] > max(limits.overlap, copies["margin"])

        def said(copies: Mapping[str, float], of: str) -> str:
            explained = f"where coarse columns explain {copies['by_chance']:.1%}"
            return f"{copies['share']:.1%} of the {of} are training rows, {explained}."

        if (tables.patient_overlap or 0) > limits.overlap:
            yield f"{tables.patient_overlap:.1%} of the test rows belong to patients who are also in the training rows."
        if tables.overlap and is_beyond_chance(tables.overlap):
            yield said(tables.overlap, "test rows")
        for copies, of in zip(tables.overlap_by_class, ("test rows without the event", "test events"), strict=False):
            if is_beyond_chance(copies) and round(copies["share"] * copies["rows"]) >= _FEWEST_COPIES:
                yield said(copies, of)
        if not (near := tables.near_copies):
            return
        cause = "as repeated visits and oversampling leave"
        if near["share"] > _MOST_EVENTS:
            yield f"{near['share']:.0%} of the test events have a near copy among the training events, {cause}."
        if near["told"] > max(self.near_copies, _Z * near["error"]):
            yield (
                f"Many test events have a near copy among the training events ({near['told']:.2f} on a scale where "
                f"sound splits stay under 0.1), {cause}."
            )

    def _leaks(self, tables: _Tables, limits: Limits, *, of_inputs: bool) -> Iterator[Finding]:
        rules = {
            "alone": (limits.column_auroc, "tells the outcome on its own, with AUROC {:.3f}"),
            "gaps": (self.gaps_auroc, "tells the outcome by whether it is blank, with AUROC {:.2f}"),
            "record_number": (self.record_number_effect, "looks like a record number, and moves the risk by {:.0%}"),
            "event_rate": (self.event_rate_rows, "is the event rate over both tables, in {:.0%} of rows"),
            "exact_value": (self.exact_value_gap, "has an exact value whose event rate is {:.2f} off its neighbours'"),
            "sure_value": (self.sure_value_gap, "has a value, or a blank, with which nearly everyone has the event"),
            "clearing_value": (self.sure_value_gap, "rules the event out for {:.0%} of the patients without it"),
            "precision": (self.precision_gap, "is whole in one class, and not in {:.0%} of the other, as after SMOTE"),
        }
        alone = [{"column": name, "sign": "alone", "size": size} for name, size in tables.column_auroc.items()]
        leaks = [each for each in (*alone, *tables.signs_of_leaks) if each["size"] > rules[each["sign"]][0]]
        leaks.sort(key=lambda each: each["sign"] == "precision")
        by_column: dict[str, Mapping[str, Any]] = {}
        for each in leaks:
            if of_inputs != (each["column"] in tables.maybe_no_inputs):
                by_column.setdefault(each["column"], each)
        leaks = [*by_column.values()]
        if leaks:
            said = (f"{each['column']!r} {rules[each['sign']][1].format(each['size'])}" for each in leaks[:_MOST_NAMED])
            blocking = [each["column"] for each in leaks if each["sign"] != "precision"]
            message = f"{'; '.join(said)}. {_IF_IT_LEAKS if of_inputs else tables.way_out}"
            yield Finding("leaky_column", "warning", message, blocks=bool(blocking), about=blocking)


def _figures(tables: _Tables) -> Iterator[Figure]:
    if not tables.column_auroc:
        return
    copies: Mapping[str, Any] = tables.overlap or {"share": _NOT_COMPARED, "by_chance": _NOT_COMPARED}
    no_patients = "no --patient column" if tables.overlap else _NOT_COMPARED
    shared = no_patients if tables.patient_overlap is None else tables.patient_overlap
    yield Figure("Test rows that are also training rows", copies["share"], ".1%")
    yield Figure("The share that coarse columns explain", copies["by_chance"], ".1%")
    if tables.overlap_by_class:
        yield Figure("Test events that are also training rows", tables.overlap_by_class[1]["share"], ".1%")
    if tables.near_copies:
        yield Figure("What near copies tell of the test events (ideal 0)", tables.near_copies["told"], ".2f")
    yield Figure("Test rows of patients who are in the training rows", shared, ".1%")
    yield Figure("Highest AUROC of one column alone", max(tables.column_auroc.values()))


def _of_skill(found: Mapping[str, Any], limits: Limits) -> Iterator[Finding]:
    auroc, (low, high) = found["test_auroc"], found["test_auroc_interval"]
    chance = max(_COIN, found.get("shuffled_auroc", _COIN))
    if low <= chance:
        rival = "chance" if chance == _COIN else f"shuffled scores, which get {chance:.2f} as longer stays score higher"
        yield Finding(
            "no_skill",
            "severe",
            f"The model is not shown to beat {rival}: test AUROC {auroc:.2f} (95% interval {low:.2f} to {high:.2f}). "
            "Do not deploy it. Check the label and the columns, then retrain, or test on more rows.",
            rules_out=True,
        )
    if auroc < limits.weak_auroc or found["predicts_one_class"]:
        fault = (
            f"Test AUROC is {auroc:.3f}, under {limits.weak_auroc:g}, so it ranks patients poorly. Check that it gets "
            "its columns as it did in training; if it does, improve it before relying on its score."
        )
        if found["predicts_one_class"]:
            advice = fault if auroc < limits.weak_auroc else "Give the threshold used in care with --threshold."
            fault = f"Every test row gets the same prediction. {advice}"
        yield Finding("weak_model", "severe", fault)


def _projected(auroc: Auroc, evidence: Evidence) -> Array:
    """Draws of Hájek's projection of the AUROC: each class is weighted anew, and ranked against the other as it is."""
    labels, weights = evidence.test.labels, evidence.test.weights
    errors = evidence.bootstrap_shares(labels, 2, auroc.influence() / weights) / evidence.bootstrap_shares(labels, 2)
    return np.asarray(auroc() + errors @ np.bincount(labels, weights))


def _aurocs_by_halves(test: Labelled, names: list[Any], weights: Array) -> dict[str, float]:
    """A level's event rate is learned on half of the rows, and scored on the other half."""
    half = np.isin(np.arange(len(test)), stratified(test.labels, len(test) // 2, 0, at_least=0))
    return column_aurocs(test[half], test[~half], names, (weights[half], weights[~half]))


def _of_a_log(setup: Setup) -> _Tables:
    cohort, features = setup.audited.cohort, setup.audited.features
    assert features is not None
    table, names = features.table(cohort.labels), [each.name for each in features.columns]
    if np.bincount(table.labels, minlength=2).min() < _FEWEST_TO_HALVE:
        return _Tables(None, {})
    aurocs = _aurocs_by_halves(table, names, cohort.weights[features.cases])
    signs, others = signs_in_a_log(features, cohort), [name for name in names if name not in features.inputs]
    return _Tables(None, aurocs, signs_of_leaks=signs, maybe_no_inputs=others, way_out=features.way_out)


def _measure(setup: Setup) -> _Tables:
    subject = setup.subject
    train, test, names = subject.train, subject.test, subject.classifier.columns.names
    # A pipeline may be handed a column, such as another outcome, only to drop it.
    taken = {*(each.name for each in subject.features.columns), *map(str, subject.identifiers)}
    signs = [each for each in signs_in_tables(setup) if each["column"] in taken]
    if "train" in subject.lacking:
        aurocs = _aurocs_by_halves(test, names, subject.test_weights)
    else:
        aurocs = column_aurocs(train, test, names, subject.weights)
    aurocs = {name: auroc for name, auroc in aurocs.items() if name in taken}
    features = subject.features
    tables = _Tables(None, aurocs, signs_of_leaks=signs, maybe_no_inputs=features.unread, way_out=features.way_out)
    if "train" in subject.lacking:
        return tables
    shared = None
    if subject.patients and subject.ids_in_both:
        shared = float(np.isin(subject.patients[1], subject.patients[0]).mean())
    if subject.texts and not aurocs:  # notes alone have a check of their own, to which a stock phrase is no copy
        return evolve(tables, patient_overlap=shared)
    known, held_out = identities(train), identities(test)
    # A patient's own repeats say nothing of how often two patients are alike.
    patients = of_both_tables(subject.patients, len(train), len(test))
    ours, theirs = distinct_rows(patients[0], known.to_numpy()), distinct_rows(patients[1], held_out.to_numpy())
    return evolve(
        tables,
        overlap=overlap(known[ours], held_out[theirs]),
        patient_overlap=shared,
        overlap_by_class=overlap_by_class(train[ours], test[theirs], known[ours], held_out[theirs]),
        near_copies=near_copies(setup, known),
    )
