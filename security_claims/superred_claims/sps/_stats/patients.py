"""What it takes to count a patient once, however many rows they have.

Throughout, `patients` is a number for each row (n,), which the rows of one patient share.
"""

from __future__ import annotations

import numpy as np
import pandas as pd

from superred.stats import widening
from superred.typing import Array


def numbered(patients: Array) -> Array:
    """The `patients` (n,) as 0, 1, 2 and so on, in their own order."""
    if patients.dtype.kind == "i" and len(patients) and patients.min() >= 0 and patients.max() < 10 * len(patients):
        # Sorting would take longer than all the rest, in a long log.
        return np.asarray((np.cumsum(np.bincount(patients) > 0) - 1)[patients])
    return np.unique(patients, return_inverse=True)[1]


def patient_count(patients: Array) -> int:
    """How many different `patients` (n,) there are."""
    return int(numbered(patients).max(initial=-1)) + 1


def sample_of_patients(patients: Array, most_rows: int) -> Array:
    """The positions of all the rows, or of about `most_rows` of them that hold whole `patients` (n,)."""
    if len(patients) <= most_rows:
        return np.arange(len(patients))
    numbers = numbered(patients)
    chosen = np.random.default_rng(0).permutation(numbers.max() + 1) <= numbers.max() * most_rows / len(patients)
    return np.flatnonzero(chosen[numbers])


def patients_by_class(classes: Array, patients: Array) -> list[int]:
    """How many `patients` (n,) have a row with 0 among the `classes` (n,), and how many a row with 1."""
    return [patient_count(patients[classes == each]) for each in (0, 1)]


def of_both_tables(patients: tuple[Array, Array] | None, train_rows: int, test_rows: int) -> tuple[Array, Array]:
    """The `patients` of both tables. If they are not known, each of the `train_rows` and `test_rows` is a patient."""
    if patients is None:
        return np.arange(train_rows), train_rows + np.arange(test_rows)
    return patients


def distinct_rows(patients: Array, values: Array) -> Array:
    """Marks (n,) the rows that do not repeat an earlier one by both their `patients` (n,) and their `values` (n,)."""
    return np.asarray(~pd.DataFrame({"patient": patients, "value": values}).duplicated())


def widening_by_stratum(numbers: Array, strata: Array | None) -> Array:
    """Each patient's (m,) largest `widening` in any of the `strata` (n,), for patients that are `numbered`."""
    sizes = np.bincount(numbers)
    if strata is None or len(sizes) == len(numbers):
        return np.asarray(widening(sizes))
    kinds = int(strata.max()) + 1
    by_stratum = np.bincount(kinds * numbers.astype(np.int64) + strata, minlength=kinds * len(sizes)).reshape(-1, kinds)
    return np.asarray(np.max([np.where(each > 0, widening(each), 0) for each in by_stratum.T], axis=0))


def design_effects(residuals: Array, patients: Array, bins: Array) -> Array:
    """How many times the variance of each bin's sum is what it would be if the rows were independent (Kish, 1965).

    Args:
        residuals: Each row's (n,) outcome less its risk.
        patients: Whose the rows (n,) are.
        bins: Each row's (n,) bin, numbered from 0.

    Returns:
        A factor of 1 or more for each bin. One correlation between a patient's rows serves for all the bins.
    """
    rows = np.bincount(bins)
    cells = numbered(numbered(patients) * len(rows) + bins)
    sizes = np.bincount(cells)
    if len(sizes) == len(bins):
        return np.ones(len(rows))
    # Risks that are wrong for a whole bin must not read as a likeness between a patient's rows.
    centred = residuals - (np.bincount(bins, residuals) / rows.clip(1))[bins]
    sums, squares = np.bincount(cells, centred), np.bincount(cells, centred**2)
    if_copies = (sizes - 1) @ squares
    correlation = 1.0 if np.isclose(if_copies, 0) else np.clip((sums @ sums - squares.sum()) / if_copies, 0, 1)
    stay = np.bincount(bins, sizes[cells]).clip(1) / rows.clip(1)
    return np.asarray(1 + correlation * (stay - 1))
