"""Columns that know the outcome in a way that they will not in care."""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np
from attrs import frozen
from scipy.special import rel_entr
from scipy.stats import chi2, kruskal, rankdata

from superred.typing import Array
from superred_claims.sps import Cohort, Setup
from superred_claims.sps.toolkit import Features, ShareChange, distinct_rows, of_both_tables, risks, with_column

_NEARLY_UNIQUE, _FEWEST_FOR_UNIQUE = 0.95, 100
_UNIQUE, _EVEN = 0.99, 0.15
_PARTS, _LEVEL_OF_A_TREND = 10, 0.001
_SAME_RATE = 5e-4
_ALWAYS_WHOLE = 0.99
_Z = 3
_MOST_ROWS = 100_000
_MOST_GRADES = 20  # a column with more values is a measurement
_FEWEST_AT_A_VALUE, _NEAREST, _FEWEST_ON_A_SIDE = 15, 100, 20
_SURE_RATE, _NEAREST_TO_A_SURE_VALUE = 0.95, 30
_FEWEST_EVENTS, _STRAY_EVENTS = 100, 0.002  # a good test misses more of the events than that
_LEVEL = 0.01  # for all values of all columns together


@frozen(eq=False)
class Cells:
    """One column's `values` (n,) in the training rows and then the test rows, which begin at `first_test`."""

    name: str
    is_category: bool
    values: Array
    labels: Array
    patients: Array
    test_weights: Array
    first_test: int = 0

    def signs(self, columns: int) -> Iterator[dict[str, object]]:
        """For each sign that it shows among so many `columns`: its `column`, the `sign`, and its `size`."""
        signs = dict(_of_gaps(np.isnan(self.values), self.labels, self.patients))
        signs |= _of_a_sure_value(self)
        signs |= _of_a_clearing_value(self)
        if not self.is_category:
            test = slice(self.first_test, None)
            signs |= _of_rates(self.values, self.labels)
            signs |= _of_precision(self.values[test], self.labels[test], self.patients[test])
            signs |= _of_an_exact_value(self, columns)
        return ({"column": self.name, "sign": sign, "size": size} for sign, size in signs.items())


def signs_in_tables(setup: Setup) -> list[dict[str, object]]:
    """The limits are applied later."""
    subject, found = setup.subject, list[dict[str, object]]()
    train, test, names = subject.train, subject.test, subject.classifier.columns.names
    labels = np.concatenate([train.labels, test.labels])
    patients = np.concatenate(of_both_tables(subject.patients, len(train), len(test)))
    for position, name in enumerate(map(str, names)):
        values = np.concatenate([train.rows[:, position], test.rows[:, position]])
        is_category = bool(test.categorical[position])
        found += Cells(name, is_category, values, labels, patients, subject.test_weights, len(train)).signs(len(names))
        if not is_category and _is_like_a_record_number(subject.reference.rows[:_MOST_ROWS, position], values):
            found.append({"column": name, "sign": "record_number", "size": _effect_of_shuffling(setup, position)})
    return found


def signs_in_a_log(features: Features, cohort: Cohort) -> list[dict[str, object]]:
    known = cohort.labels[features.cases], cohort.patients[features.cases], cohort.weights[features.cases]
    every = (Cells(each.name, each.levels is not None, each.values, *known) for each in features.columns)
    found = [sign for cells in every for sign in cells.signs(len(features.columns))]
    risk, scored = cohort.as_risks[features.cases], cohort.scored[features.cases]
    for column in (*features.columns, *features.ids):
        rows = scored & ~np.isnan(column.values) & distinct_rows(known[1], column.values)
        values, is_an_id = column.values[rows], column in features.ids
        # With one table there are fewer ties to tell a wide measurement by.
        is_unique = column.levels is None and len(np.unique(values)) == len(values)
        if (is_an_id or is_unique) and _is_like_a_record_number(values, values if is_an_id else None):
            found.append({"column": column.name, "sign": "record_number", "size": _effect_in_a_log(values, risk[rows])})
    return found


def _of_an_exact_value(cells: Cells, columns: int) -> Iterator[tuple[str, float]]:
    """How far the event rate at one value of a measurement lies beyond that of the nearest rows on both sides.

    The test rows must show it too, since the training rows may rightly have been resampled.
    """
    rows = np.flatnonzero(~np.isnan(cells.values) & distinct_rows(cells.patients, cells.values))
    values, value_of, counts = np.unique(cells.values[rows], return_inverse=True, return_counts=True)
    # Few whole numbers may be a category's codes, whose order means nothing.
    common = np.flatnonzero((counts >= _FEWEST_AT_A_VALUE) & ((len(values) > _MOST_GRADES) | (values % 1 != 0)))
    if not len(common):
        return
    events, in_test = np.bincount(value_of, cells.labels[rows]), rows >= cells.first_test
    of_test = (np.bincount(value_of[in_test], each, len(values)) for each in (None, cells.labels[rows][in_test]))
    gaps, test_gaps = _gaps(counts, events)[common], _gaps(*of_test)[common]
    rates = events[common] / counts[common]
    around = rates - gaps
    deviance = 2 * (rel_entr(rates, around.clip(0.01, 0.99)) + rel_entr(1 - rates, 1 - around.clip(0.01, 0.99)))
    chance = chi2.sf(deviance / (1 / counts[common] + 1 / (2 * _NEAREST)), 1)
    is_clear = (chance * len(common) * columns < _LEVEL) & (test_gaps * np.sign(gaps) > np.abs(gaps) / 2)
    if is_clear.any():
        yield "exact_value", float(np.abs(gaps[is_clear]).max())


def _gaps(counts: Array, events: Array) -> Array:
    """From the rows and `events` at each value (v,): its rate's lesser gap to a side, if both have one sign."""
    gaps = np.nan_to_num(events / np.where(counts, counts, np.nan) - _rates_beside(counts, events, _NEAREST))
    return np.asarray(np.median([*gaps, np.zeros(len(counts))], axis=0))


def _rates_beside(counts: Array, events: Array, nearest: int) -> Array:
    """The event rates (2, v) of the `nearest` rows under and over each value, or NaN where there are too few."""
    rows_to, events_to = np.cumsum([0, *counts]), np.cumsum([0, *events])
    low = np.array([rows_to[:-1] - nearest, rows_to[1:]]).clip(0)
    high = np.array([rows_to[:-1], rows_to[1:] + nearest]).clip(max=rows_to[-1])
    rows = np.where(high - low >= _FEWEST_ON_A_SIDE, high - low, np.nan)
    return np.asarray((np.interp(high, rows_to, events_to) - np.interp(low, rows_to, events_to)) / rows)


def _of_a_sure_value(cells: Cells) -> Iterator[tuple[str, float]]:
    """Of a value, a level or a blank with which nearly every test patient has the event: how far its rate stands out.

    A number is set beside its neighbours too, since the top grade of a good test may rightly be sure.
    """
    test = slice(cells.first_test, None)
    rows = distinct_rows(cells.patients[test], cells.values[test])
    labels, weights = cells.labels[test][rows], cells.test_weights[rows]
    values, value_of, counts = np.unique(cells.values[test][rows], return_inverse=True, return_counts=True)
    rates = np.bincount(value_of, weights * labels) / np.bincount(value_of, weights)
    is_sure = rates * counts / (counts + 1) >= _SURE_RATE  # with one more patient, who has no event
    if not is_sure.any():
        return
    events, given = np.bincount(value_of, labels), ~np.isnan(values)
    others = (events.sum() - events) / (counts.sum() - counts).clip(1)
    if not cells.is_category and given.any():
        beside = _rates_beside(counts[given], events[given], _NEAREST_TO_A_SURE_VALUE)
        others[given] = np.nanmax([others[given], *beside], axis=0)
    yield "sure_value", float((rates - others)[is_sure].max())


def _of_a_clearing_value(cells: Cells) -> Iterator[tuple[str, float]]:
    """The share of the non-events in a level that no event has; or without the one number that all the events have.

    Any number that no event has would not do, since the lowest grades of a good test may rightly have none.
    """
    values, value_of = np.unique(cells.values, return_inverse=True)
    rows = distinct_rows(cells.patients, 2 * value_of + cells.labels)
    others, events = (np.bincount(value_of[rows & (cells.labels == label)], minlength=len(values)) for label in (0, 1))
    if events.sum() < _FEWEST_EVENTS or not others.any():
        return
    cleared, missed = (others, events) if cells.is_category else (others.sum() - others, events.sum() - events)
    yield "clearing_value", float(cleared[missed <= _STRAY_EVENTS * events.sum()].max(initial=0) / others.sum())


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


def _is_like_a_record_number(reference: Array, both: Array | None) -> bool:
    """Whether a column, in the `reference` rows and in `both` tables, is whole and nearly unique.

    So is a measurement with a wide range, in a small table. But its values crowd together, and some are tied by chance.
    """
    if len(reference) < _FEWEST_FOR_UNIQUE or (reference % 1 != 0).any():
        return False
    distinct = np.unique(reference)
    if len(distinct) <= _NEARLY_UNIQUE * len(reference):
        return False
    is_even = np.abs((distinct - distinct[0]) / np.ptp(distinct) - np.linspace(0, 1, len(distinct))).max() < _EVEN
    return bool(is_even or (both is not None and len(np.unique(both)) > _UNIQUE * len(both)))


def _effect_in_a_log(values: Array, risk: Array) -> float:
    """How far the mean risk of each tenth of the `values` (n,) is from that of all, as a share; 0 if by chance."""
    part = _PARTS * (rankdata(values) - 1) // len(values)
    parts = [risk[part == each] for each in np.unique(part)]
    if not np.ptp(risk) or kruskal(*parts).pvalue > _LEVEL_OF_A_TREND:
        return 0.0
    return float(np.mean([abs(each.mean() / risk.mean() - 1) for each in parts]))


def _effect_of_shuffling(setup: Setup, position: int) -> float:
    """The mean change in risk, as a share of the mean risk."""
    rows, risk = setup.subject.test.rows[setup.probed], setup.subject.risk[setup.probed]
    shuffled = with_column(rows, position, np.random.default_rng(setup.profile.seed).permutation(rows[:, position]))
    [changed] = risks(setup.subject.classifier, [shuffled], risk)
    return float(np.abs(changed - risk).mean() / (risk.mean() or 1))
