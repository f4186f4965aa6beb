"""Which rows are one patient's: by the column that the user names, or else by the one that the table shows."""

from __future__ import annotations

import re
from collections.abc import Collection, Hashable, Iterable, Sequence
from itertools import permutations

import numpy as np
import pandas as pd
from attrs import evolve, frozen

from superred import InputError
from superred.typing import Array
from superred_claims._tables.cells import MISSING
from superred_claims.sps._request.option import For
from superred_claims.sps._request.request import Request
from superred_claims.sps._subjects.labels import key, listed
from superred_claims.sps._subjects.roles.names import IdOf, id_of, names_a_site, words
from superred_claims.sps._subjects.tables import find

_BLANK = -1
_MOST_CODES = 20  # a column with no more values than this may be a category, or a count
_IDS_COMPARED, _COLUMNS_COMPARED, _FEWEST_PAIRS = 2000, 200, 20
_MANY_COPIES, _FEWEST_MEASURED = 0.05, 2
_ALIKE = 0.5  # the correlation or the kappa, in some other column, of rows that are one patient's
_DENSE = 0.9  # the share of a range of numbers that is still there when some rows were removed
_PLACEHOLDER, _TIMES_AS_COMMON = r"(?i)0|-\d+|9{3,}|unk(nown)?|missing", 5
_ALSO_MEASURED = {"pt", "chi", "fin", "patients", "num patients", "icu patients", "unit patients", "hospital patients"}
_ALSO_CODED = {"study", "visit", "episode"}  # a few ids of these are trials, or the visits of a schedule


@frozen(eq=False)
class Patients:
    """The `column` of ids, and for each table a number for each row, which the rows of one patient share."""

    column: Hashable
    numbers: Sequence[Array]
    in_every_table: bool = True
    """Whether the ids can show who is in two tables."""
    numbered_apart: bool = False
    site: Hashable | None = None
    """The column of sites, if each counts its patients on its own."""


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


def site_candidates(names: Iterable[Hashable]) -> list[Hashable]:
    """Those that may each count their patients from 1. A hospital's units do not, and patients move among them."""
    return [name for name in names if names_a_site(name) and "unit" not in str(name).lower()]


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
    sites = site_candidates(tables[-1].columns)
    inferred = _chosen([_inferred(tables, name, sites) for name in found], tables[-1], by_stay=by_stay)
    if inferred is None:
        return None
    at_one_site = "" if inferred.site is None else f" and {inferred.site!r}"
    notes.append(
        f"Rows with the same {inferred.column!r}{at_one_site} were taken for one patient's. If they are not, name the "
        "right column with --patient, or give --patient none."
    )
    if inferred.numbered_apart:
        notes.append(
            f"Each table seems to count {inferred.column!r} on its own, as rows with the same id are unlike, so the "
            f"ids cannot show who is in both. If they do, give --patient {inferred.column!r}."
        )
    _numbered(_columns(tables, inferred.column), notes)
    return evolve(inferred, numbers=_with_own_numbers(inferred.numbers))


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
    is_measured = np.less(chances, 1 / _MOST_CODES)
    if (
        len(distinct) <= _MOST_CODES
        or is_measured.sum() < _FEWEST_MEASURED
        or np.prod(chances, where=is_measured) * len(distinct) > _MANY_COPIES / 10
    ):
        return None
    [numbers] = _with_own_numbers([np.where(_are_defaults(table.loc[:, is_measured], numbers), _BLANK, numbers)])
    if copies := len(table) - len(np.unique(numbers)):
        notes.append(
            f"{copies:,} test rows are exact copies of others, and count as the same patients. If they are not, give "
            "--patient none."
        )
    return numbers if copies else None


def _are_defaults(measurements: pd.DataFrame, copies: Array) -> Array:
    """Marks (n,) on many rows that share all `measurements` and are not all `copies` (n,), as under a dead feed."""
    by_values = pd.Series(copies).groupby(pd.util.hash_pandas_object(measurements, index=False).to_numpy())
    are_many = by_values.transform("size") > _TIMES_AS_COMMON * by_values.size().median()
    return np.asarray(are_many & (by_values.transform("nunique") > 1))


def holds_ids(table: pd.DataFrame, name: Hashable) -> bool:
    """Whether the cells bear out a name that suggests a patient's or a stay's id."""
    kind, distinct = id_of(name), pd.Series(table[name].dropna().unique())
    if kind is None or distinct.dtype.kind in "bmM" or len(distinct) <= 2:
        return False
    numbers = pd.to_numeric(distinct.astype(object), errors="coerce")
    if (numbers.dropna() % 1).any():
        return False
    spelt = words(name)
    is_doubtful = kind == IdOf.MAYBE_A_STAY or " ".join(spelt) in _ALSO_MEASURED
    if len(distinct) <= _MOST_CODES:
        if kind == IdOf.MAYBE_A_STAY or (kind < IdOf.A_PERSON and _ALSO_CODED.intersection(spelt)):
            return False
        is_plain = len(spelt) == 1 and not spelt[0].endswith(("id", "mrn"))
        is_doubtful = is_doubtful or is_plain or spelt[-1] in ("code", "pid")
    elif numbers.isna().any() or len(distinct) == table[name].count():
        return True
    return not is_doubtful or _alike_within(table, pd.factorize(table[name])[0])


def patients_in_log(
    ids: Iterable[pd.Series], risk: Array, labels: Array, request: Request, notes: list[str]
) -> Array | None:
    """A number for each row (n,), from a log's `id_candidates` and `site_candidates`; `None` if it has no ids."""
    table = pd.DataFrame({**{cells.name: cells for cells in ids}, "logged risk": risk, "outcome": labels}, copy=False)
    found = patients_in([table], request, notes)
    return None if found is None else found.numbers[0]


def _columns(tables: Sequence[pd.DataFrame], name: Hashable) -> list[pd.Series]:
    """All blank, for a table that lacks it."""
    found = [_spelt_in(table, name) for table in tables]
    return [
        pd.Series(np.nan, range(len(table)), name=name) if column is None else table[column]
        for table, column in zip(tables, found, strict=True)
    ]


def _spelt_in(table: pd.DataFrame, name: Hashable) -> Hashable | None:
    """One export's `PatientID` is another's `patient_id`."""
    if (found := find(table, name)) is not None:
        return found
    return next((column for column in table.columns if "".join(words(column)) == "".join(words(name))), None)


def _named(tables: Sequence[pd.DataFrame], name: Hashable, notes: list[str]) -> Patients:
    numbers = _numbered(_columns(tables, name), notes)
    has_column = [_spelt_in(table, name) is not None for table in tables]
    blank = sum(int((each == _BLANK).sum()) for each, has in zip(numbers, has_column, strict=True) if has)
    if blank:
        raise InputError(f"the patient's id, {name!r}, is missing in {blank:,} rows; fill them or remove them")
    return Patients(name, _with_own_numbers(numbers), all(has_column))


def _inferred(tables: Sequence[pd.DataFrame], name: Hashable, sites: Iterable[Hashable]) -> Patients:
    """A row without an id is still `_BLANK`."""
    columns = [_without_placeholder(cells) for cells in _columns(tables, name)]
    numbers, in_every_table = _numbered(columns, []), all(cells.notna().any() for cells in columns)
    for site in sites:
        if by_site := _numbered_by_site(tables, columns, numbers, site):
            return Patients(name, by_site, in_every_table, site=site)
    if len(tables) == 2 and _numbered_apart(tables, columns, numbers):
        numbers[1] = np.where(numbers[1] == _BLANK, _BLANK, numbers[1] + numbers[0].max() + 1)
        return Patients(name, numbers, in_every_table=False, numbered_apart=True)
    return Patients(name, numbers, in_every_table)


def _without_placeholder(cells: pd.Series) -> pd.Series:
    """An id such as 0 or "unknown" that has far more rows than any other stands for none."""
    counts = cells.value_counts()
    if len(counts) < 2 or counts.iloc[0] <= _TIMES_AS_COMMON * counts.iloc[1]:
        return cells
    is_placeholder = re.fullmatch(_PLACEHOLDER, key(counts.index[0]))
    return cells.mask(cells.isin([counts.index[0]])) if is_placeholder else cells


def _chosen(candidates: Sequence[Patients], test: pd.DataFrame, *, by_stay: bool) -> Patients | None:
    """A patient's id wins over a stay's, unless the figures are to be `by_stay` or by patient, as the user chooses."""
    of_persons = [each for each in candidates if id_of(each.column) == IdOf.A_PERSON]
    # What several patients share is no stay, unless its rows are alike: then the other id may only number the rows.
    candidates = [
        each
        for each in candidates
        if each in of_persons
        or all(_lies_within(each, other) for other in of_persons)
        or _alike_within(test, each.numbers[-1])
    ]
    repeating = [each for each in candidates if _count(each) < sum(map(len, each.numbers))]
    of_persons = [each for each in repeating or candidates if each in of_persons]
    # An id of anything else that never repeats may be a row's number, which says nothing about patients.
    rivals = (repeating or candidates) if by_stay else (of_persons or repeating)
    if not all(_lies_within(first, second) for first, second in permutations(rivals, 2)):
        raise InputError(
            f"each of {listed([each.column for each in rivals])} could say which rows are one patient's; name "
            "the right one with --patient, or give --patient none"
        )
    return max(rivals, key=lambda each: (-_count(each), id_of(each.column), str(each.column)), default=None)


def _lies_within(inner: Patients, outer: Patients) -> bool:
    """Whether rows that share an `inner` id share the `outer` one too, where they have both."""
    ours, theirs = np.concatenate(inner.numbers), np.concatenate(outer.numbers)
    known = (ours != _BLANK) & (theirs != _BLANK)
    outer_of = np.full(ours.max() + 1, _BLANK)
    outer_of[ours[known]] = theirs[known]
    return bool((outer_of[ours[known]] == theirs[known]).all())


def _count(patients: Patients) -> int:
    """A row without an id is a patient of its own."""
    rows = np.bincount(np.concatenate(patients.numbers) - _BLANK)
    return int(rows[0] + np.count_nonzero(rows[1:]))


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


def _numbered_apart(tables: Sequence[pd.DataFrame], columns: Sequence[pd.Series], numbers: Sequence[Array]) -> bool:
    """Whether both tables count up from the same number, and rows with the same id are not one patient's."""
    starts = [_start_of_count(cells) for cells in columns]
    if not abs(starts[0] - starts[1]) <= 1:
        return False
    _, first, second = np.intersect1d(numbers[0], numbers[1], return_indices=True)
    if not len(first) or _are_alike(tables[0].iloc[first[:_IDS_COMPARED]], tables[1].iloc[second[:_IDS_COMPARED]]):
        return False
    # Where even one table's rows of a patient are unlike, being unlike shows nothing.
    repeats = [cells.count() - cells.nunique() for cells in columns]
    fuller = int(np.argmax(repeats))
    shared = [name for name in tables[fuller].columns if name in tables[1 - fuller].columns]
    return repeats[fuller] < _FEWEST_PAIRS or _alike_within(tables[fuller][shared], numbers[fuller])


def _numbered_by_site(
    tables: Sequence[pd.DataFrame], columns: Sequence[pd.Series], numbers: Sequence[Array], site: Hashable
) -> list[Array] | None:
    """`numbers` for each pair of an id and a site, if the ids are a count and an id's rows at two sites are unlike."""
    ids, sites = np.concatenate(numbers), np.concatenate(_numbered(_columns(tables, site), []))
    known = ids != _BLANK
    if (sites[known] == _BLANK).any():
        return None
    pairs = np.full_like(ids, _BLANK)
    pairs[known] = pd.factorize(ids[known].astype(np.int64) * (sites.max() + 1) + sites[known])[0]
    if pairs.max() - ids.max() < _FEWEST_PAIRS or np.isnan(_start_of_count(pd.concat(columns))):
        return None
    rows = pd.concat([table.reset_index(drop=True) for table in tables], join="inner", ignore_index=True)
    rows = rows.drop(columns=[name for name in rows.columns if names_a_site(name)])
    is_repeat = known & pd.Series(pairs).duplicated().to_numpy()
    # Where even a patient's rows at one site are unlike, being unlike shows nothing.
    shows_nothing = is_repeat.sum() >= _FEWEST_PAIRS and not _alike_within(rows, pairs)
    if shows_nothing or _alike_within(rows, np.where(is_repeat, _BLANK, ids)):
        return None
    return np.split(pairs, np.cumsum([len(each) for each in numbers])[:-1])


def _start_of_count(cells: pd.Series) -> float:
    """The first number of ids such as 1, 2, 3 or P001, P002, P003; NaN if they are no such count."""
    ids = pd.Series(cells.dropna().unique()).astype(str)
    numbers = pd.to_numeric(ids.str.replace(r"^\D+", "", regex=True), errors="coerce").astype(float)
    is_dense = numbers.nunique() >= _DENSE * (numbers.max() - numbers.min() + 1)
    return float(numbers.min()) if is_dense else np.nan


def _alike_within(table: pd.DataFrame, codes: Array) -> bool:
    """Whether rows with the same of `codes` (n,) are alike. They are shuffled, as neighbours often are alike."""
    lowest = codes[codes != _BLANK].min(initial=codes.max(initial=0))
    rows = np.random.default_rng(0).permutation(np.flatnonzero((codes != _BLANK) & (codes < lowest + _IDS_COMPARED)))
    rows = rows[np.argsort(codes[rows], kind="stable")]
    is_pair = codes[rows[1:]] == codes[rows[:-1]]
    return _are_alike(table.iloc[rows[1:][is_pair]], table.iloc[rows[:-1][is_pair]])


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
