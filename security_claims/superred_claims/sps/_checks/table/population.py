"""Whether the training and the test rows come from one population."""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np
from attrs import evolve, field, frozen

from superred import Task
from superred.tabular.goals import Labelled
from superred.typing import Array
from superred_claims.sps import Evidence, Figure, Finding, Section, Setup, Subject, measurement, setting
from superred_claims.sps.toolkit import (
    POSITIVE,
    SOUND_EVIDENCE,
    Auroc,
    bootstrap,
    column_aurocs,
    interval,
    length_of,
    of_both_tables,
    standard_error,
)
from superred_optimizers.tabular import out_of_fold

_MOST_NAMED = 3
_Z = 3
_DEPTH, _FOLDS = 3, 3


@frozen(eq=False)
class _Shift:
    """How well the features tell training rows from test rows: all together, and each column alone."""

    auc: float
    interval: tuple[float, float]
    by_column: dict[str, float]
    moved: dict[str, float] = field(factory=dict)
    """By column, how far the test rows' mean is from the training rows', in SD."""


@frozen(kw_only=True)
class Population:
    name = "population"
    title = "Same population"
    question = SOUND_EVIDENCE
    requires = ("rows", "train")
    findings = ("population_shift",)

    auc: float = setting(0.6, "lower")
    mean_moved: float = setting(1.0, "lower", POSITIVE)

    def tasks(self, setup: Setup) -> list[Task]:
        return [measurement("strict.population", _measure, setup)]

    def section(self, evidence: Evidence) -> Section:
        [shift] = evidence.read(_Shift)
        summary = (
            f"The features tell training rows from test rows with AUC {shift.auc:.2f}, where 0.5 is no difference."
        )
        figures = [Figure("AUC, cross-validated", shift.auc, interval=shift.interval)]
        section = Section(summary, figures=figures, details={"population": {"auc_interval": list(shift.interval)}})
        moved = sorted(
            (name for name, sd in shift.moved.items() if abs(sd) > self.mean_moved),
            key=lambda name: -abs(shift.moved[name]),
        )
        if moved:
            said = "; ".join(f"{name!r} by {shift.moved[name]:+.1f} SD" for name in moved[:_MOST_NAMED])
            message = (
                f"From the training to the test rows, a mean has moved: {said}. Check that the column has the same "
                "unit and place in both tables; if it has, these are other patients, and you may accept that."
            )
            return evolve(section, findings=[Finding("population_shift", "warning", message, blocks=True, about=moved)])
        if shift.interval[0] <= self.auc:
            return section
        named = ", ".join(
            map(repr, sorted(shift.by_column, key=shift.by_column.__getitem__, reverse=True)[:_MOST_NAMED])
        )
        message = (
            f"{summary} They differ most in {named}. That is expected of a later period or another site; otherwise "
            "check how the tables were made. Make sure that the test rows are like the patients who will be served."
        )
        caveat = "The two tables come from different populations, which can read as a leak of membership."
        return evolve(section, findings=[Finding("population_shift", "warning", message)], notes=[caveat])


def _measure(setup: Setup) -> _Shift:
    subject, profile = setup.subject, setup.profile
    pool = setup.pool
    mixed = subject.measured(pool.rows)
    rows, member = mixed.rows, pool.member.astype(int)
    # Copies of one row stay in one fold, or an oversampled table would be told by its repeats.
    together: Array = (
        pool.patients if subject.patients else np.unique(np.nan_to_num(pool.rows.rows), axis=0, return_inverse=True)[1]
    )
    guesses = out_of_fold(
        rows, member, np.random.default_rng(profile.seed), together.ravel(), depth=_DEPTH, folds=_FOLDS
    )
    weights = pool.of(*_weights(subject))
    kinds = 2 * member + pool.rows.labels  # the two tables' event rates must stay the same
    weights = weights * np.bincount(kinds)[kinds] / np.bincount(kinds, weights)[kinds]
    auc = Auroc(member, guesses, weights)
    draws = bootstrap(lambda drawn: auc(drawn * weights), pool.patients, profile.resamples, [profile.seed, 2], member)
    low, high = interval(draws, auc())
    table = Labelled(rows, member, mixed.categorical)
    return _Shift(auc(), (low, high), column_aurocs(table, table, _names(subject)), dict(_moves(subject)))


def _names(subject: Subject) -> list[str]:
    names = subject.classifier.columns.names
    return [length_of(name) if name in subject.texts else str(name) for name in names]


def _weights(subject: Subject) -> tuple[Array, Array]:
    return subject.weights or (np.ones(len(subject.train)), np.ones(len(subject.test)))


def _moves(subject: Subject) -> Iterator[tuple[str, float]]:
    """Of the numeric columns whose mean moved by more than chance."""
    patients, weights = of_both_tables(subject.patients, len(subject.train), len(subject.test)), _weights(subject)
    tables, names = [subject.measured(part) for part in (subject.train, subject.test)], _names(subject)
    for position in np.flatnonzero(~tables[0].categorical):
        train, test = (part.rows[:, position] for part in tables)
        if np.isnan(train).all() or np.isnan(test).all() or not np.nanstd(train) > 0:
            continue
        means, errors = zip(*map(_mean_with_error, (train, test), weights, patients), strict=True)
        if abs(shift := means[1] - means[0]) > _Z * np.hypot(*errors):
            yield names[position], float(shift / np.nanstd(train))


def _mean_with_error(cells: Array, weights: Array, patients: Array) -> tuple[float, float]:
    filled = ~np.isnan(cells)
    shares = weights[filled] / weights[filled].sum()
    mean = float(shares @ cells[filled])
    return mean, standard_error(shares * (cells[filled] - mean), patients[filled])
