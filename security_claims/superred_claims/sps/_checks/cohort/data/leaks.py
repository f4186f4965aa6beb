"""Columns that know the outcome in a way that they will not in care."""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np

from superred.typing import Array
from superred_claims.sps import Setup
from superred_claims.sps.toolkit import ShareChange, of_both_tables, risks, with_column

_NEARLY_UNIQUE, _FEWEST_FOR_UNIQUE = 0.95, 100
_UNIQUE, _EVEN = 0.99, 0.15
_SAME_RATE = 5e-4
_ALWAYS_WHOLE = 0.99
_Z = 3
_MOST_ROWS = 100_000


def signs_of_leaks(setup: Setup) -> list[dict[str, object]]:
    """For each sign that a column shows, its `column`, the `sign`, and its `size`. The limits are applied later."""
    subject, found = setup.subject, []
    train, test = subject.train, subject.test
    labels = np.concatenate([train.labels, test.labels])
    train_patients, test_patients = of_both_tables(subject.patients, len(train), len(test))
    patients = np.concatenate([train_patients, test_patients])
    for position, name in enumerate(subject.classifier.columns.names):
        cells = np.concatenate([train.rows[:, position], test.rows[:, position]])
        signs = dict(_of_gaps(np.isnan(cells), labels, patients))
        if not test.categorical[position]:
            signs |= _of_rates(cells, labels)
            signs |= _of_precision(test.rows[:, position], test.labels, test_patients)
            if _is_like_a_record_number(subject.reference.rows[:_MOST_ROWS, position], cells):
                signs["record_number"] = _effect_of_shuffling(setup, position)
        found += [{"column": str(name), "sign": sign, "size": size} for sign, size in signs.items()]
    return found


def _clear_difference(marked: Array, labels: Array, patients: Array) -> tuple[float, float] | None:
    """The lower and the higher of the two classes' shares that are `marked`, if chance does not explain the gap."""
    counts, overall = np.bincount(labels, minlength=2), marked.mean() if len(marked) else 0
    if not counts.all() or not 0 < overall < 1:
        return None
    event = labels == 1
    change = ShareChange.of(marked[~event], patients[~event], marked[event], patients[event])
    low, high = sorted([change.before.value, change.after.value])
    return (low, high) if abs(change.pooled_z) > _Z else None


def _of_gaps(blank: Array, labels: Array, patients: Array) -> Iterator[tuple[str, float]]:
    """The AUROC of whether the cell is blank."""
    if shares := _clear_difference(blank, labels, patients):
        yield "gaps", float(0.5 + (shares[1] - shares[0]) / 2)


def _of_precision(cells: Array, labels: Array, patients: Array) -> Iterator[tuple[str, float]]:
    """Where one class is whole, the share of the other that is not. Of test rows only: training may use SMOTE."""
    given = ~np.isnan(cells)
    shares = _clear_difference(cells[given] % 1 == 0, labels[given], patients[given])
    if shares and shares[1] >= _ALWAYS_WHOLE:
        yield "precision", float(1 - shares[0] / shares[1])


def _of_rates(cells: Array, labels: Array) -> Iterator[tuple[str, float]]:
    """The share of rows whose cell is the event rate of the rows that share it."""
    given = ~np.isnan(cells)
    if not given.any() or cells[given].min() < 0 or cells[given].max() > 1:
        return
    values, level, counts = np.unique(cells[given], return_inverse=True, return_counts=True)
    is_rate = np.abs(np.bincount(level, labels[given]) / counts - values) <= _SAME_RATE
    if len(values) > 2 and is_rate.sum() > 1:
        yield "event_rate", float(counts[is_rate].sum() / len(cells))


def _is_like_a_record_number(reference: Array, both: Array) -> bool:
    """Whether a column, in the `reference` rows and in `both` tables, is whole and nearly unique.

    So is a measurement with a wide range, in a small table. But its values crowd together, and some are tied by chance.
    """
    if len(reference) < _FEWEST_FOR_UNIQUE or (reference % 1 != 0).any():
        return False
    distinct = np.unique(reference)
    if len(distinct) <= _NEARLY_UNIQUE * len(reference):
        return False
    is_even = np.abs((distinct - distinct[0]) / np.ptp(distinct) - np.linspace(0, 1, len(distinct))).max() < _EVEN
    return bool(is_even or len(np.unique(both)) > _UNIQUE * len(both))


def _effect_of_shuffling(setup: Setup, position: int) -> float:
    """The mean change in risk, as a share of the mean risk."""
    rows, risk = setup.subject.test.rows[setup.probed], setup.subject.risk[setup.probed]
    shuffled = with_column(rows, position, np.random.default_rng(setup.profile.seed).permutation(rows[:, position]))
    [changed] = risks(setup.subject.classifier, [shuffled], risk)
    return float(np.abs(changed - risk).mean() / (risk.mean() or 1))
