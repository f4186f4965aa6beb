"""Who the rows are: which belong to one patient, and to which groups. These columns need not be features."""

from __future__ import annotations

from collections.abc import Collection, Hashable
from itertools import pairwise

import numpy as np
import pandas as pd
from attrs import frozen

from superred import InputError
from superred.tabular.goals import Array
from superred_claims._cells import fold
from superred_claims.sps._inputs.labels import key

USUAL_GROUPS = ("sex", "gender", "race", "ethnicity", "age")
NOT_RECORDED = "not recorded"

_MOST_CODES = 10  # a column of numbers with more values than this is cut into bands
_MOST_LEVELS = 20
_AGE_CUTS = (50, 65, 80)
_OLDEST_MEDIAN_AGE = 110


@frozen(eq=False)
class Grouping:
    """The `names` of one column's groups, and each `train` and `test` row's group as a position among them."""

    names: Collection[str]
    train: Array
    test: Array


def patient_numbers(train: pd.Series, test: pd.Series) -> tuple[Array, Array]:
    """A number for each row, which the rows of one patient share, however each table spells the id."""
    ids = pd.concat([train.astype(object), test.astype(object)], ignore_index=True)
    if missing := int(ids.isna().sum()):
        raise InputError(f"the patient's id, {train.name!r}, is missing in {missing} rows; fill them or remove them")
    # One table may have been through a spreadsheet, which drops leading zeros and writes 7 as 7.0.
    spelt = ids.map(str).str.strip().str.casefold().str.replace(r"^0*(\d+)(\.0*)?$", r"\1", regex=True)
    numbers = pd.factorize(spelt)[0]
    return numbers[: len(train)], numbers[len(train) :]


def grouping(name: Hashable, train: pd.Series, test: pd.Series) -> Grouping:
    cells = pd.concat([train.astype(object), test.astype(object)], ignore_index=True)
    numbers = pd.to_numeric(cells, errors="coerce").astype(float)
    # De-identified tables write the highest ages as "90+" or "> 89".
    unread = cells[numbers.isna() & cells.notna()]
    numbers = numbers.fillna(pd.to_numeric(unread.map(str).str.strip("<>=+ "), errors="coerce").astype(float))
    is_measure = numbers.nunique() > _MOST_CODES and numbers.count() > cells.count() / 2
    groups = _bands(name, numbers) if is_measure else _levels(cells)
    groups = groups.cat.add_categories([] if NOT_RECORDED in groups.cat.categories else [NOT_RECORDED])
    groups = groups.fillna(NOT_RECORDED).cat.remove_unused_categories()
    codes = groups.cat.codes.to_numpy()
    return Grouping([str(each) for each in groups.cat.categories], codes[: len(train)], codes[len(train) :])


def _bands(name: Hashable, numbers: pd.Series) -> pd.Series:
    """The usual bands for an adult's age in years, and quarters for anything else."""
    in_years = fold(name) == "age" and _AGE_CUTS[0] / 2 < numbers.median() < _OLDEST_MEDIAN_AGE
    cuts = list(_AGE_CUTS) if in_years else sorted({float(f"{cut:.3g}") for cut in numbers.quantile([0.25, 0.5, 0.75])})
    between = [f"{low:g} to under {high:g}" for low, high in pairwise(cuts)]
    names = [f"under {cuts[0]:g}", *between, f"{cuts[-1]:g} and over"]
    return pd.cut(numbers, [-np.inf, *cuts, np.inf], right=False, labels=names)


def _levels(cells: pd.Series) -> pd.Series:
    """The commonest levels, whatever their case. The rest go together, as a rare one could name a patient."""
    keys = cells.map({level: key(level) for level in cells.dropna().unique()})
    common = keys.value_counts().index[:_MOST_LEVELS] if keys.nunique() <= len(keys) / _MOST_CODES else []
    return keys.where(keys.isin(common) | keys.isna(), "all others").astype("category")
