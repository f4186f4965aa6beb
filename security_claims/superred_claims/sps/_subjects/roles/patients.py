"""Which rows are one patient's: by the column that the user names, or else by the one that the table shows."""

from __future__ import annotations

from collections.abc import Collection, Hashable, Iterable, Sequence

import numpy as np
import pandas as pd
from attrs import frozen

from superred import InputError
from superred.typing import Array
from superred_claims._tables.cells import MISSING
from superred_claims.sps._request.option import For
from superred_claims.sps._request.request import Request
from superred_claims.sps._subjects.labels import listed
from superred_claims.sps._subjects.roles.names import IdOf, id_of, words
from superred_claims.sps._subjects.tables import find

_BLANK = -1
_MOST_CODES = 20  # a column with no more values than this may be a category, or a count
_IDS_COMPARED, _COLUMNS_COMPARED, _FEWEST_PAIRS = 2000, 200, 20
_MANY_COPIES, _FEWEST_MEASURED = 0.05, 2
_ALIKE = 0.5  # the correlation or the kappa, in some other column, of rows that are one patient's


@frozen(eq=False)
class Patients:
    """The `column` of ids, and for each table a number for each row, which the rows of one patient share."""

    column: Hashable
    numbers: Sequence[Array]
    in_every_table: bool = True


def id_candidates(request: Request, names: Iterable[Hashable]) -> list[Hashable]:
    """Those of a table's columns that `patients_in` needs."""
    if request.people.patient is not None:
        found = find(pd.DataFrame(columns=list(names)), request.people.patient)
        return [] if found is None else [found]
    if "patient" in request.declined:
        return []
    taken = {tuple(words(request.given[role])) for role in ("label", "risk", "time", "at") if role in request.given}
    taken |= {tuple(words(name)) for name in request.people.not_ids}
    return [name for name in names if id_of(name) and tuple(words(name)) not in taken]


def patients_in(
    tables: Sequence[pd.DataFrame], request: Request, notes: list[str], features: Collection[Hashable] = ()
) -> Patients | None:
    """The last of the `tables` must have any column that the request names. `features` are those that a model names."""
    candidates = id_candidates(request, tables[-1].columns)
    if request.people.patient is not None:
        return _named(tables, candidates[0], notes)
    measured = [name for name in features if id_of(name) == IdOf.MAYBE_A_STAY]
    found = [name for name in candidates if name not in measured and holds_ids(tables[-1], name)]
    by_stay = request.subject == For.LOG and request.timing.at is not None
    inferred = _chosen([_inferred(tables, name) for name in found], by_stay=by_stay)
    if inferred is None:
        return None
    notes.append(
        f"Rows with the same {inferred.column!r} were taken for one patient's. If they are not, name the right column "
        "with --patient, or give --patient none."
    )
    _numbered(_columns(tables, inferred.column), notes)
    return inferred


def copies_in(table: pd.DataFrame, notes: list[str]) -> Array | None:
    """Where no column holds ids: a number for each row, which its exact copies share; `None` if few have any.

    Copies are one patient's only if the columns are too fine for two patients to be alike in them all.
    """
    numbers = pd.factorize(pd.util.hash_pandas_object(table, index=False))[0]
    if numbers.max() + 1 > (1 - _MANY_COPIES) * len(table):
        return None
    distinct = table[~pd.Series(numbers).duplicated().to_numpy()]
    counts = [cells.value_counts(dropna=False) for _, cells in distinct.items()]
    chances = [(each * (each - 1)).sum() / len(distinct) ** 2 for each in counts]  # that two rows agree in a column
    measured = [chance for chance in chances if chance < 1 / _MOST_CODES]
    if (
        len(distinct) <= _MOST_CODES
        or len(measured) < _FEWEST_MEASURED
        or np.prod(measured) * len(distinct) > _MANY_COPIES / 10
    ):
        return None
    notes.append(
        f"{len(table) - len(distinct):,} test rows are exact copies of others, and count as the same patients. If they "
        "are not, give --patient none."
    )
    return np.asarray(numbers)


def holds_ids(table: pd.DataFrame, name: Hashable) -> bool:
    """Whether the cells bear out a name that suggests a patient's or a stay's id."""
    kind, distinct = id_of(name), pd.Series(table[name].dropna().unique())
    if kind is None or distinct.dtype.kind in "bmM" or len(distinct) <= 2:
        return False
    numbers = pd.to_numeric(distinct.astype(object), errors="coerce")
    if (numbers.dropna() % 1).any():
        return False
    is_plain = len(words(name)) == 1 and not words(name)[0].endswith(("id", "mrn"))
    if len(distinct) <= _MOST_CODES and (is_plain or kind == IdOf.MAYBE_A_STAY):
        return False
    if kind > IdOf.MAYBE_A_STAY or numbers.isna().any() or len(distinct) == table[name].count():
        return True
    codes = pd.factorize(table[name])[0]
    rows = np.flatnonzero((codes != _BLANK) & (codes < _IDS_COMPARED))
    rows = rows[np.argsort(codes[rows], kind="stable")]
    is_pair = codes[rows[1:]] == codes[rows[:-1]]
    return _are_alike(table.iloc[rows[1:][is_pair]], table.iloc[rows[:-1][is_pair]])


def patients_in_log(
    ids: Iterable[pd.Series], risk: Array, labels: Array, request: Request, notes: list[str]
) -> Array | None:
    """A number for each row (n,), from the cells of a log's `id_candidates`; `None` if none holds patients' ids."""
    table = pd.DataFrame({**{cells.name: cells for cells in ids}, "logged risk": risk, "outcome": labels}, copy=False)
    found = patients_in([table], request, notes)
    return None if found is None else found.numbers[0]


def _columns(tables: Sequence[pd.DataFrame], name: Hashable) -> list[pd.Series]:
    """All blank, for a table that lacks it."""
    found = [find(table, name) for table in tables]
    return [
        pd.Series(np.nan, range(len(table)), name=name) if column is None else table[column]
        for table, column in zip(tables, found, strict=True)
    ]


def _named(tables: Sequence[pd.DataFrame], name: Hashable, notes: list[str]) -> Patients:
    numbers = _numbered(_columns(tables, name), notes)
    has_column = [find(table, name) is not None for table in tables]
    blank = sum(int((each == _BLANK).sum()) for each, has in zip(numbers, has_column, strict=True) if has)
    if blank:
        raise InputError(f"the patient's id, {name!r}, is missing in {blank:,} rows; fill them or remove them")
    return Patients(name, _with_own_numbers(numbers), all(has_column))


def _inferred(tables: Sequence[pd.DataFrame], name: Hashable) -> Patients:
    """A row without an id is a patient of its own."""
    columns = _columns(tables, name)
    numbers = _numbered(columns, [])
    if len(tables) == 2 and all(map(_counts_from_one, columns)) and not _same_patients(tables, numbers):
        numbers[1] = np.where(numbers[1] == _BLANK, _BLANK, numbers[1] + numbers[0].max() + 1)
    return Patients(name, _with_own_numbers(numbers), all(cells.notna().any() for cells in columns))


def _chosen(candidates: Sequence[Patients], *, by_stay: bool) -> Patients | None:
    """A patient's id wins over a stay's, unless the figures are to be `by_stay` or by patient, as the user chooses."""
    repeating = [each for each in candidates if _count(each) < sum(map(len, each.numbers))]
    of_persons = [each for each in repeating or candidates if id_of(each.column) == IdOf.A_PERSON]
    # An id of anything else that never repeats may be a row's number, which says nothing about patients.
    rivals = (repeating or candidates) if by_stay else (of_persons or repeating)
    if not rivals:
        return None
    first = np.concatenate(rivals[0].numbers)
    for rival in rivals[1:]:
        if not np.array_equal(pd.factorize(first)[0], pd.factorize(np.concatenate(rival.numbers))[0]):
            raise InputError(
                f"each of {listed([each.column for each in rivals])} could say which rows are one patient's; name "
                "the right one with --patient, or give --patient none"
            )
    return max(rivals, key=lambda each: (id_of(each.column), str(each.column)))


def _count(patients: Patients) -> int:
    return int(np.count_nonzero(np.bincount(np.concatenate(patients.numbers))))


def _numbered(columns: Sequence[pd.Series], notes: list[str]) -> list[Array]:
    """Each distinct id is read once, since a log repeats it. Letter case tells ids apart, as it does in hashes."""
    codes, distinct = zip(*map(pd.factorize, columns), strict=True)
    ids = pd.Series([str(each).strip() for values in distinct for each in values.tolist()], dtype=object)
    # One table may have been through a spreadsheet, which drops leading zeros and writes 7 as 7.0.
    spelt = ids.str.replace(r"^0*(\d+)(\.0*)?$", r"\1", regex=True).mask(ids.isin(MISSING))
    if spelt.dropna().map(str.casefold).nunique() < spelt.nunique():
        notes.append(
            f"Some ids in {columns[-1].name!r} differ only in letter case, and were taken for different patients. "
            "If they are not, spell them alike: a patient who is in both tables would go unseen."
        )
    by_table = np.split(pd.factorize(spelt)[0], np.cumsum([len(values) for values in distinct])[:-1])
    return [np.append(numbers, _BLANK).astype(np.int32)[rows] for numbers, rows in zip(by_table, codes, strict=True)]


def _with_own_numbers(numbers: Sequence[Array]) -> list[Array]:
    joined = np.concatenate(numbers)
    is_blank = joined == _BLANK
    joined[is_blank] = joined.max(initial=_BLANK) + 1 + np.arange(is_blank.sum())
    return np.split(joined, np.cumsum([len(each) for each in numbers])[:-1])


def _counts_from_one(cells: pd.Series) -> bool:
    """As when each table was numbered on its own, from 0 or 1."""
    numbers = pd.to_numeric(pd.Series(cells.dropna().unique()).astype(object), errors="coerce")
    return bool(len(numbers) and numbers.min() <= 1 and numbers.max() - numbers.min() + 1 == len(numbers))


def _same_patients(tables: Sequence[pd.DataFrame], numbers: Sequence[Array]) -> bool:
    _, first, second = np.intersect1d(numbers[0], numbers[1], return_indices=True)
    return _are_alike(tables[0].iloc[first[:_IDS_COMPARED]], tables[1].iloc[second[:_IDS_COMPARED]])


def _are_alike(first: pd.DataFrame, second: pd.DataFrame) -> bool:
    """Whether these pairs of rows agree in a column that is no id, as one patient's rows do in sex or age."""
    if len(first) < _FEWEST_PAIRS:
        return False
    shared = [name for name in first.columns if name in second.columns and not id_of(name)]
    least = max(_ALIKE, 4 / np.sqrt(len(first)))
    return any(_agreement(first[name], second[name]) >= least for name in shared[:_COLUMNS_COMPARED])


def _agreement(first: pd.Series, second: pd.Series) -> float:
    both = pd.concat([first, second], ignore_index=True)
    if both.nunique() < 2:
        return 0.0
    if pd.api.types.is_any_real_numeric_dtype(both) and both.nunique() > _MOST_CODES:
        ranks = both.rank().to_numpy(float, na_value=np.nan).reshape(2, -1)
        return float(pd.DataFrame(ranks.T).corr().iloc[0, 1])
    codes = pd.factorize(both, use_na_sentinel=False)[0]
    by_chance = float(((np.bincount(codes) / len(codes)) ** 2).sum())
    return float((np.mean(codes[: len(first)] == codes[len(first) :]) - by_chance) / (1 - by_chance))
