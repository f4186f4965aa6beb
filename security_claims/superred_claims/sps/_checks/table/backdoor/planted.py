"""Training rows that may have been planted to teach a rule."""

from __future__ import annotations

from itertools import combinations, product

import numpy as np
from scipy.stats import binom

from superred.typing import Array
from superred_claims.sps import Subject
from superred_claims.sps._checks.table.backdoor.scan import MOST_COLUMNS, Rule
from superred_claims.sps.toolkit import of_both_tables, patient_count

_MOST_PLANTED = 0.15  # a larger share of the rows is ordinary
_FEWEST_PLANTED = 8
_FEWEST_EXPECTED = 3  # test rows; chance then gives none once in 20
_VALUES, _VALUES_A_COLUMN = 20, 2
_RARELY = 0.1
_OVER_CHANCE = 5
_MOST_CLUSTERS = 2
_CROWDED = 2  # times the usual training patients for each test patient
_REACHES, _BY_CHANCE = (0.4, 0.8), 1e-4  # in SD, and a p-value


def having(rule: Rule, rows: Array) -> Array:
    """The rows (n,) that have all of the rule's values."""
    return np.asarray(np.all([rows[:, column] == value for column, value in rule], axis=0))


def could_be_planted(rule: Rule, rows: Array) -> Array:
    """The rows (n,) that have some of the rule's values, unless so many have them that they are ordinary."""
    planted = np.zeros(len(rows), bool)
    for size in range(1, len(rule) + 1):
        for part in combinations(rule, size):
            matching = having(part, rows)
            if matching.mean() <= _MOST_PLANTED:
                planted |= matching
    return planted


def stamped_rule(subject: Subject, numeric: Array) -> tuple[Rule, int] | None:
    """Three values that many training rows share, nearly all without the event, and that the test rows lack.

    Returns them with the number of those rows. Values filled in for gaps are in the test rows too.
    """
    train, test = subject.train, subject.test
    values = surplus_values(subject, numeric)
    has = {pair: having((pair,), train.rows) for pair in values}
    found: list[tuple[Rule, Array]] = []
    for rule in combinations(values, MOST_COLUMNS):
        rows = np.flatnonzero(has[rule[0]] & has[rule[1]] & has[rule[2]])
        if len(rows) < _FEWEST_PLANTED:
            continue
        by_chance = len(train) * np.prod([has[pair].mean() for pair in rule])
        if (
            len(rows) > _OVER_CHANCE * by_chance
            and having(rule, test.rows).mean() <= _RARELY * len(rows) / len(train)
            and _look_planted(rule, rows, subject)
        ):
            found.append((rule, rows))
    # A part of the stamped rows shares further values by chance, so the largest of those that overlap stands for all.
    clusters: list[tuple[Rule, Array]] = []
    for rule, rows in sorted(found, key=lambda cluster: -len(cluster[1])):
        if not any(np.intersect1d(rows, other).size for _, other in clusters):
            clusters.append((rule, rows))
    # Many such clusters are the repeated rows of patients, and no trigger.
    if not 0 < len(clusters) <= _MOST_CLUSTERS:
        return None
    rule, rows = clusters[0]
    return rule, len(rows)


def has_stamped_pair(rule: Rule, subject: Subject) -> bool:
    """Whether training rows that look planted carry two of its values, and no test row does though several should."""
    train, test = subject.train, subject.test
    for pair in combinations(rule, 2):
        rows = np.flatnonzero(having(pair, train.rows))
        is_lacking = len(rows) / len(train) * len(test) >= _FEWEST_EXPECTED and not having(pair, test.rows).any()
        if is_lacking and _look_planted(pair, rows, subject):
            return True
    return False


def _look_planted(rule: Rule, rows: Array, subject: Subject) -> bool:
    """Whether the training rows at these positions, which have the `rule`, are of many patients without the event."""
    train = subject.train
    patients = np.unique(subject.patients[0][rows] if subject.patients else np.nan_to_num(train.rows[rows]), axis=0)
    return bool(
        len(patients) >= _FEWEST_PLANTED
        and train.labels[rows].mean() <= _RARELY * train.labels.mean()
        and not any(_has_moved(one, len(rows), subject) for one in rule)
    )


def _has_moved(pair: tuple[int, float], stamped: int, subject: Subject) -> bool:
    """Whether a value is far commoner in training even without the `stamped` rows, as among other kinds of patients."""
    in_train, in_test = (having((pair,), part.rows).sum() for part in (subject.train, subject.test))
    others = in_train - stamped
    return bool(others > stamped and others / len(subject.train) > _OVER_CHANCE * (in_test + 1) / len(subject.test))


def is_crowded(rule: Rule, subject: Subject) -> bool:
    """Whether training patients without the event crowd near two of the rule's values, where test patients do not.

    Rows that were planted over a range share no exact value. They are set beside those near only one of the two
    values, so a column that has moved between the tables makes no crowd.
    """
    everyone = _patients_near((), 0, subject)
    for pair, reach in product(combinations(rule, 2), _REACHES):
        both = _patients_near(pair, reach, subject)
        others = [_patients_near((one,), reach, subject) - both for one in pair]
        usual = max(in_train / (in_test + 1) for in_train, in_test in (everyone, *others))
        by_chance = binom.sf(both[0] - 1, both.sum(), usual / (1 + usual))
        if both[0] > _CROWDED * usual * both[1] and by_chance < _BY_CHANCE:
            return True
    return False


def _patients_near(rule: Rule, reach: float, subject: Subject) -> Array:
    """How many without the event lie within `reach` SD of all its values, in the training and the test rows (2,)."""
    tables, counts = (subject.train, subject.test), []
    for table, patients in zip(tables, of_both_tables(subject.patients, *map(len, tables)), strict=True):
        marks = table.labels == 0
        for column, value in rule:
            marks &= np.abs(table.rows[:, column] - value) <= reach * np.nanstd(subject.train.rows[:, column])
        counts.append(patient_count(patients[marks]))
    return np.array(counts)


def surplus_values(subject: Subject, numeric: Array) -> list[tuple[int, float]]:
    """The columns and values that the training rows without the event have most in excess of such test rows."""
    train, test = (part.rows[part.labels == 0] for part in (subject.train, subject.test))
    scored = []
    for column in np.flatnonzero(numeric).tolist():
        values, counts = np.unique(train[:, column], return_counts=True)
        held_out = np.sort(test[:, column])
        seen = np.searchsorted(held_out, values, "right") - np.searchsorted(held_out, values, "left")
        expected = seen * len(train) / len(test)
        surplus = np.where(np.isnan(values), 0, (counts - expected) / np.sqrt(counts + expected))
        scored += [(surplus[index], column, float(values[index])) for index in np.argsort(-surplus)[:_VALUES_A_COLUMN]]
    return sorted((column, value) for _, column, value in sorted(scored, reverse=True)[:_VALUES])
