"""Whether the model has any skill, and the faults of the tables that would flatter any model."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np
import pandas as pd
from attrs import frozen

from superred import Task
from superred.tabular.goals import Labelled
from superred_claims.sps import Evidence, Figure, Finding, Limits, Section, Setup, Subject, measurement
from superred_claims.sps.toolkit import Auroc, column_aurocs, interval, stratified

_NOT_COMPARED = "not assessed"
_COIN = 0.5


@frozen
class _Tables:
    overlap: Mapping[str, float] | None
    column_auroc: Mapping[str, float]
    patient_overlap: float | None = None


@frozen
class Data:
    name = "data"
    title = "Skill and test data"
    requires = ()
    findings = ("no_skill", "weak_model", "few_events", "train_test_overlap", "leaky_column")
    unacceptable = ("no_skill",)

    def tasks(self, setup: Setup) -> list[Task]:
        return [] if "table" in setup.audited.lacking else [measurement("strict.data", _measure, setup.subject)]

    def section(self, evidence: Evidence) -> Section:
        test, limits = evidence.test, evidence.profile.limits
        auroc, [tables] = Auroc(test.labels, test.risk, test.weights), evidence.read(_Tables) or [_Tables(None, {})]
        found: dict[str, Any] = {
            "test_auroc": auroc(),
            "test_auroc_interval": interval(evidence.bootstrap(auroc), auroc()),
            "threshold": test.threshold,
            "predicts_one_class": bool(np.ptp(test.predicted) == 0),
            "rarer_class_rows": int(np.bincount(test.labels).min()),
            "overlap": tables.overlap,
            "patient_overlap": tables.patient_overlap,
            "column_auroc": tables.column_auroc,
        }
        figures = [Figure("AUROC of all test rows", auroc(), interval=found["test_auroc_interval"], headline=True)]
        summary = f"AUROC is {auroc():.2f} on all {len(test.labels):,} test rows, with {test.labels.sum():,} events."
        if test.shuffled_auroc is not None:
            found["shuffled_auroc"] = test.shuffled_auroc
            figures.append(Figure("AUROC of the same scores, shuffled across all rows", test.shuffled_auroc))
            summary = (
                f"AUROC is {auroc():.2f} at the highest score of each of {len(test.labels):,} patients, with "
                f"{test.labels.sum():,} events. Shuffled scores get {test.shuffled_auroc:.2f}, from the stays' lengths."
            )
        no_train = test.lacking.get("train")
        return Section(
            summary,
            findings=[*_of_skill(found, limits), *_of_tables(found, limits)],
            figures=[*figures, *_figures(tables)],
            notes=[f"Whether the model was trained on the test rows is unknown: {no_train}."] if no_train else [],
            details={"figures": found},
        )


def _figures(tables: _Tables) -> Iterator[Figure]:
    if not tables.column_auroc:
        return
    overlap: Mapping[str, Any] = tables.overlap or {"share": _NOT_COMPARED, "by_chance": _NOT_COMPARED}
    no_patients = "no --patient column" if tables.overlap else _NOT_COMPARED
    shared = no_patients if tables.patient_overlap is None else tables.patient_overlap
    yield Figure("Test rows that are also training rows", overlap["share"], ".1%")
    yield Figure("The share that coarse columns explain", overlap["by_chance"], ".1%")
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
        yield Finding("weak_model", "severe", f"{fault} A model that hardly reacts to its inputs only looks robust.")


def _of_tables(found: Mapping[str, Any], limits: Limits) -> Iterator[Finding]:
    fewest, overlap = found["rarer_class_rows"], found["overlap"]
    if fewest < limits.fewest_events:
        yield Finding(
            "few_events",
            "severe",
            f"The test table has only {fewest} rows of its rarer class, too few for the figures or their intervals to "
            f"be trusted. Test on at least {limits.fewest_events}, and better 100.",
        )
    if (found["patient_overlap"] or 0) > limits.overlap:
        yield Finding(
            "train_test_overlap",
            "severe",
            f"{found['patient_overlap']:.1%} of the test rows belong to patients who are also in the training rows. "
            "The model will do worse on new patients than it does here. Split by patient, and retrain.",
        )
    elif overlap and overlap["share"] - overlap["by_chance"] > max(limits.overlap, overlap["margin"]):
        yield Finding(
            "train_test_overlap",
            "severe",
            f"{overlap['share']:.1%} of the test rows are training rows, where coarse columns explain "
            f"{overlap['by_chance']:.1%}. That flatters accuracy and privacy. Split by patient, and retrain.",
        )
    if leaky := [name for name, value in found["column_auroc"].items() if value > limits.column_auroc]:
        yield Finding(
            "leaky_column",
            "warning",
            f"On its own, {' or '.join(map(repr, leaky))} tells the outcome with AUROC over {limits.column_auroc:g}. "
            "Check that it is known before the outcome is; if not, retrain without it.",
        )


def _measure(subject: Subject) -> _Tables:
    train, test = subject.train, subject.test
    names = subject.classifier.columns.names
    if not len(train):
        # A level's event rate is learned on half of the rows, and scored on the other half.
        half = np.isin(np.arange(len(test)), stratified(test.labels, len(test) // 2, 0, at_least=0))
        weights = subject.test_weights
        halves = column_aurocs(test[half], test[~half], names, (weights[half], weights[~half]))
        return _Tables(None, halves)
    shared = float(np.isin(subject.patients[1], subject.patients[0]).mean()) if subject.patients else None
    return _Tables(overlap(train, test), column_aurocs(train, test, names, subject.weights), shared)


def _identities(data: Labelled) -> pd.Series:
    # Adding 0 makes -0.0 and 0.0 the same bytes.
    return pd.util.hash_pandas_object(pd.DataFrame(data.rows + 0.0).fillna(np.inf).assign(y=data.labels), index=False)


def overlap(train: Labelled, test: Labelled) -> dict[str, float]:
    """The share of test rows that are training rows, the share that coarse columns explain, and its margin of error.

    Coarse columns also make training rows repeat each other, which gives the share to expect. So does oversampling,
    so that share is capped by what the repeats among the test rows allow, scaled up to the training table's size.
    """
    known, held_out = _identities(train), _identities(test)
    repeats = (held_out.duplicated(keep=False).sum() + 2) / len(test)
    chance = float(min(known.duplicated(keep=False).mean(), repeats * max(1, len(train) / len(test))))
    margin = 3 * np.sqrt(chance * (1 - chance) * (1 / len(test) + 2 / len(train)))
    return {"share": float(held_out.isin(known).mean()), "by_chance": chance, "margin": float(margin)}
