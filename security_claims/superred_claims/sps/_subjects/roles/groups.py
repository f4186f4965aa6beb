"""The groups of patients that are compared. Their columns need not be features."""

from __future__ import annotations

import re
from collections.abc import Hashable, Iterable, Mapping
from itertools import compress, pairwise

import numpy as np
import pandas as pd

from superred_claims._tables.cells import GAP_WORDS, fold
from superred_claims.sps._request.request import Request
from superred_claims.sps._subjects.cohort import Grouping
from superred_claims.sps._subjects.labels import key, listed
from superred_claims.sps._subjects.roles.markers import seeming_markers
from superred_claims.sps._subjects.roles.names import (
    ATTRIBUTES,
    attribute_of,
    is_only_an_attribute,
    names_a_site,
    words,
)
from superred_claims.sps._subjects.tables import find, pick

NOT_RECORDED = "not recorded"

_MOST_LEVELS = 20
_MOST_FRACTIONS = 10  # numbers that are not all whole are cut into bands if they have more values than this
_ROWS_PER_LEVEL = 10  # with fewer, the column is more like a name or a record number
_AGE = re.compile(r"(?<![a-z])age")
_RANGE = re.compile(r"\d *(-|–|to|,) *\d|[<>≤≥]=? *\d|\d\+")
_AGE_CUTS = (50, 65, 80)
_OLDEST_MEDIAN_AGE = 110


def group_candidates(request: Request, names: Iterable[Hashable]) -> list[Hashable]:
    """Those of a table's columns that `groupings` may need: the usual and the named, and their one-hot columns."""
    stems = [words(name) for name in request.people.groups]
    usual = "groups" not in request.declined
    return [
        name
        for name in names
        if (usual and (attribute_of(name) or names_a_site(name)))
        or any(words(name)[: len(stem)] == stem for stem in stems)
    ]


def groupings(train: pd.DataFrame, test: pd.DataFrame, request: Request, notes: list[str]) -> dict[str, Grouping]:
    """By the usual columns, and by those that the request names. Only the test table must have them."""
    named = {fold(find(test, name) or name): name for name in request.people.groups}
    taken = {*named, *(fold(request.given[role]) for role in ("label", "risk", "split") if role in request.given)}
    usual = [] if "groups" in request.declined else [name for name in _usual(train, test) if fold(name) not in taken]
    if "groups" in request.declined:
        notes.append(
            "As --groups none asked, patients were not compared by sex, race, age or site unless it names them."
        )
    if inferred := [name for name in usual if fold(name) not in ATTRIBUTES]:
        notes.append(f"Patients were compared by {listed(inferred)}, for what that name says. --groups none stops it.")
    found = {}
    for name in (*usual, *named.values()):
        of_train, of_test = _cells_of(train, name), _cells_of(test, name)
        if of_test is None:
            of_test = pick(test, [name], "test", "named as a group")[name]
        if of_train is None:
            of_train = pd.Series(np.nan, index=train.index)
        found[str(name)] = _grouping(name, of_train, of_test)
    return found


def group_columns(table: pd.DataFrame, name: Hashable) -> list[Hashable]:
    """The column of this name, or else its one-hot columns, if the table has either."""
    column = find(table, name)
    return list(_one_hot_levels(table, name)) if column is None else [column]


def _usual(train: pd.DataFrame, test: pd.DataFrame) -> list[Hashable]:
    """The columns of sex, site and so on, in the training table's order and spelling; then any that are one-hot."""
    chosen = [name for attribute in ATTRIBUTES for name in _columns_about(attribute, test)]
    chosen += [name for name in test.columns if names_a_site(name) and _is_a_category(test[name])]
    as_trained = {find(test, name): name for name in train.columns if attribute_of(name)}
    in_order = dict.fromkeys([*as_trained, *test.columns, *chosen])
    return [as_trained.get(name, name) for name in in_order if name in chosen]


def _columns_about(attribute: str, table: pd.DataFrame) -> list[Hashable]:
    """The column whose name says least beside `attribute`; or else its one-hot columns' stem; or all that name it."""
    about = [name for name in table.columns if attribute_of(name) == attribute and _fits(table[name], attribute)]
    plain = [name for name in about if is_only_an_attribute(name)]
    if plain:  # OMOP's concept may be 0 for all, beside a source value that is filled
        return [min(plain, key=lambda name: (table[name].nunique() < 2, len(words(name)), str(name)))]
    for name in about:
        stem = re.match(rf"(?:.+__)?(.*?{attribute})", fold(name))
        if stem and _one_hot_levels(table, stem[1]):
            return [stem[1]]
    return about


def _fits(cells: pd.Series, attribute: str) -> bool:
    """Whether a column with that word in its name is no measurement of something else, as sex hormones are."""
    if is_only_an_attribute(cells.name) or cells.nunique() <= _MOST_LEVELS:
        return True
    numbers = pd.to_numeric(cells, errors="coerce")
    return attribute == "age" and bool(numbers.min() >= 0 and numbers.median() < _OLDEST_MEDIAN_AGE)


def _is_a_category(cells: pd.Series) -> bool:
    """Whether it has several levels or codes, each with many rows."""
    numbers = pd.to_numeric(pd.Series(cells.dropna().unique()), errors="coerce")
    return 1 < len(numbers) <= cells.count() / _ROWS_PER_LEVEL and not (numbers.dropna() % 1).any()


def _cells_of(table: pd.DataFrame, name: Hashable) -> pd.Series | None:
    if (column := find(table, name)) is not None:
        return table[column]
    levels = _one_hot_levels(table, name)
    return _from_one_hot(table, levels) if levels else None


def _one_hot_levels(table: pd.DataFrame, name: Hashable) -> dict[Hashable, str]:
    """By column, the level that it marks: `race_White` from pandas, or `cat__race_White` from scikit-learn."""
    pattern = re.compile(rf"(?:.+__)?{re.escape(fold(name))}[ _.:=-]+(.+)")
    named = {column: pattern.fullmatch(fold(column)) for column in table.columns}
    return {column: match[1] for column, match in named.items() if match and _is_flag(table[column])}


def _is_flag(cells: pd.Series) -> bool:
    values = cells.dropna().unique()
    return 0 < len(values) <= 2 and set(map(key, values)) <= {"0", "1"}


def _from_one_hot(table: pd.DataFrame, levels: Mapping[Hashable, str]) -> pd.Series:
    """The column that these were made from. A row with no mark has the level that the encoder left out."""
    names = list(levels.values())
    unmarked = f"not {names[0]}" if len(names) == 1 else "none of the listed"

    def level(marks: tuple[str, ...]) -> str | None:
        marked = list(compress(names, (mark == "1" for mark in marks)))
        if marked == ["nan"] or not (marked or set(marks) == {"0"}):
            return None
        return " and ".join(marked) or unmarked

    rows = list(zip(*(table[column].tolist() for column in levels), strict=True))
    by_row = {row: level(tuple(map(key, row))) for row in set(rows)}
    return pd.Series([by_row[row] for row in rows], dtype=object)


def _grouping(name: Hashable, train: pd.Series, test: pd.Series) -> Grouping:
    cells = pd.concat([train.astype(object), test.astype(object)], ignore_index=True)
    numbers, unread = _numbers_in(cells)
    if numbers.nunique() > _MOST_LEVELS:  # an age of 999 is not recorded, and not the oldest
        numbers = numbers.mask(numbers.isin(seeming_markers(numbers.to_numpy())))
    if numbers.count() and unread.isin(GAP_WORDS).all():
        cells = cells.where(numbers.notna())
    may_be_codes = (numbers.dropna() % 1 == 0).all() and not _is_age_in_years(name, numbers)
    has_many_values = numbers.nunique() > (_MOST_LEVELS if may_be_codes else _MOST_FRACTIONS)
    is_measure = has_many_values and numbers.count() > cells.count() / 2 and not (may_be_codes and names_a_site(name))
    groups = _bands(name, numbers) if is_measure else _levels(cells)
    groups = groups.cat.add_categories([] if NOT_RECORDED in groups.cat.categories else [NOT_RECORDED])
    groups = groups.fillna(NOT_RECORDED).cat.remove_unused_categories()
    codes = groups.cat.codes.to_numpy()
    names = [str(each) for each in groups.cat.categories]
    # A table may come with its bands already made, as age_group or "60-69".
    banded = is_measure or bool(_AGE.search(fold(name))) or sum(map(bool, map(_RANGE.search, names))) > len(names) / 2
    written = [] if is_measure else sorted((each for each in cells.unique() if isinstance(each, str)), reverse=True)
    spelt = {key(each): each.strip() for each in written if key(each) in names}
    return Grouping(names, codes[: len(train)], codes[len(train) :], bool(banded), spelt)


def _numbers_in(cells: pd.Series) -> tuple[pd.Series, pd.Series]:
    """The cells as numbers, and the distinct ones that are no plain number. A long log repeats each many times."""
    codes, values = pd.factorize(cells)
    distinct = pd.Series(values, dtype=object)
    numbers = pd.to_numeric(distinct, errors="coerce").astype(float)
    # De-identified tables write the highest ages as "90+" or "> 89".
    unread = distinct[numbers.isna()]
    numbers = numbers.fillna(pd.to_numeric(unread.map(str).str.strip("<>=+ "), errors="coerce").astype(float))
    return pd.Series(np.append(numbers, np.nan)[codes]), unread


def _is_age_in_years(name: Hashable, numbers: pd.Series) -> bool:
    is_age = attribute_of(name) == "age" and is_only_an_attribute(name)
    return is_age and numbers.count() > 0 and _AGE_CUTS[0] / 2 < numbers.median() < _OLDEST_MEDIAN_AGE


def _bands(name: Hashable, numbers: pd.Series) -> pd.Series:
    """The usual bands for an adult's age in years, and quarters for anything else."""
    in_years = _is_age_in_years(name, numbers)
    cuts = list(_AGE_CUTS) if in_years else sorted({float(f"{cut:.3g}") for cut in numbers.quantile([0.25, 0.5, 0.75])})
    between = [f"{low:g} to under {high:g}" for low, high in pairwise(cuts)]
    names = [f"under {cuts[0]:g}", *between, f"{cuts[-1]:g} and over"]
    return pd.cut(numbers, [-np.inf, *cuts, np.inf], right=False, labels=names)


def _levels(cells: pd.Series) -> pd.Series:
    """The commonest levels, whatever their case. The rest go together, as a rare one could name a patient."""
    codes, values = pd.factorize(cells)
    keys = pd.Series([key(level) for level in values], dtype=object)
    counts = pd.Series(np.bincount(codes[codes >= 0])).groupby(keys, sort=False).sum()
    common = counts.nlargest(_MOST_LEVELS).index if len(counts) <= counts.sum() / _ROWS_PER_LEVEL else []
    return pd.Series(pd.Categorical(keys.where(keys.isin(common), "all others")).take(codes, allow_fill=True))
