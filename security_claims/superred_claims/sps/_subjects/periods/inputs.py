"""The inputs and groups of a sample of the log's rows, made comparable with the reference's."""

from __future__ import annotations

from collections.abc import Collection, Hashable, Mapping, Sequence

import pandas as pd

from superred import InputError
from superred.typing import Array
from superred_claims._tables.cells import ANY_NUMBER, GAP, read_alone
from superred_claims._tables.long import LongTable
from superred_claims.sps._request.request import Request
from superred_claims.sps._subjects import tables
from superred_claims.sps._subjects.periods import columns
from superred_claims.sps._subjects.periods.reference import Reference
from superred_claims.sps._subjects.roles.groups import NOT_RECORDED, group_candidates, group_columns, groupings
from superred_claims.sps._subjects.roles.markers import Markers, unnamed_markers
from superred_claims.sps._subjects.roles.names import attribute_of, names_a_time, words
from superred_claims.sps._subjects.table.corpus import length_of

_SPLITS = {"set", "subset", "dataset", "split", "partition", "cohort"}


def watched_in(log: LongTable, reference: Reference, request: Request, notes: list[str]) -> dict[Hashable, Hashable]:
    """By each watched column that the log has too, its name there."""
    for name in request.tables.drop:
        if tables.find(log.header, name) is None and tables.find(reference.table, name) is None:
            raise InputError(f"neither table has the column {name!r}, which is named to be dropped")
    found = {name: tables.find(log.header, name) for name in reference.watched}
    if absent := [str(name) for name in found if found[name] is None]:
        notes.append(f"Not watched, as the log lacks them: {', '.join(absent)}.")
    return {name: in_log for name, in_log in found.items() if in_log is not None}


def groups_in(log: LongTable, reference: Reference, request: Request, notes: list[str]) -> dict[Hashable, Hashable]:
    """The same for the columns that may give groups."""
    found = {name: tables.find(log.header, name) for name in group_candidates(request, reference.table.columns)}
    if absent := [str(name) for name in found if found[name] is None]:
        notes.append(f"Patients were not compared by these, as the log lacks them: {', '.join(absent)}.")
    if empty := [str(name) for name in found if reference.table[name].isna().all()]:
        notes.append(f"Patients were not compared by these, as the reference leaves them blank: {', '.join(empty)}.")
    return {name: in_log for name, in_log in found.items() if in_log is not None}


def read_sample(
    log: LongTable, chosen: Array, in_log: Mapping[Hashable, Hashable], reference: Reference, request: Request
) -> pd.DataFrame:
    """These columns of the `chosen` rows, named and spelt as in the reference."""
    at = tables.find(log.header, request.timing.at)
    names = list(dict.fromkeys([at, *in_log.values()]))
    cells = log.read(names, chosen, lenient=names, mend=_with_stray_text)
    taken = pd.DataFrame(dict(zip(names, cells, strict=True)))
    respelt = {
        name: taken[there] if name in reference.texts else columns.respelt(taken[there], reference.table[name])
        for name, there in in_log.items()
    }
    return pd.DataFrame(respelt, taken.index).reset_index(drop=True)


def with_lengths(table: pd.DataFrame, texts: Collection[Hashable]) -> pd.DataFrame:
    """`table` with each note's length in its place, and a blank for an empty one."""
    table = table.copy(deep=False)
    for name in (name for name in texts if name in table):
        lengths = table.pop(name).astype("string").str.strip().str.len().astype(float)
        table[length_of(name)] = lengths.where(lengths > 0)
    return table


def _with_stray_text(text: pd.Series) -> pd.Series | None:
    """Text among numbers, such as <0.6, is for the check of feeds to judge. Unclear decimal marks are refused."""
    is_stray = text.notna() & ~text.str.fullmatch(f"(?:{ANY_NUMBER}|{GAP})", case=False)
    if not is_stray.any():
        return None
    return read_alone(text.mask(is_stray)).astype(object).mask(is_stray, text)


def without_bookkeeping(
    watched: Mapping[Hashable, Hashable], accepted: pd.DataFrame, logged: pd.DataFrame, notes: list[str]
) -> dict[Hashable, Hashable]:
    """Less a count of days that goes on where the reference's ends, and a column that says which table a row is of."""

    def must_differ(name: Hashable) -> bool:
        before, after = accepted[name], logged[name]
        if names_a_time(name) and columns.is_numeric(before) and columns.is_numeric(after):
            return bool(after.nunique() > 1 and before.count() and after.min() >= before.max())
        return bool(_SPLITS.intersection(words(name))) and before.nunique() == after.nunique() == 1

    if others := list(filter(must_differ, watched)):
        notes.append(f"Not watched, as they seem to date a row or name its table: {', '.join(map(str, others))}.")
    return {name: in_log for name, in_log in watched.items() if name not in others}


def comparable(
    accepted: pd.DataFrame, logged: pd.DataFrame, request: Request, notes: list[str]
) -> tuple[pd.DataFrame, pd.DataFrame]:
    """A marker that the reference shows is a blank here, named or not: these cells go to no model."""
    missing = Markers.of(request.tables.missing, accepted)
    numeric = [name for name in logged if columns.is_numeric(accepted[name])]
    measured = {name: accepted[name].to_numpy(float, na_value=float("nan")) for name in numeric}
    shown = unnamed_markers(measured, request.tables.not_missing)
    pairs = {}
    for name in logged:
        named = missing.in_column(name)
        unnamed = [marker for marker in shown.get(name, ()) if marker not in named]
        if unnamed:
            notes.append(f"In {name!r}, {' or '.join(f'{each:.10g}' for each in unnamed)} was watched as a blank.")
        pairs[str(name)] = columns.comparable(accepted[name], logged[name], [*named, *unnamed])
    return _both(pairs, len(accepted), len(logged))


def grouped(
    accepted: pd.DataFrame, logged: pd.DataFrame, watched: Collection[Hashable], request: Request, notes: list[str]
) -> tuple[pd.DataFrame, pd.DataFrame]:
    """The audit's groups in both, by the columns of `logged`. New codes in a `watched` one are a broken feed."""
    for name in request.people.groups:
        if not group_columns(logged, name):
            raise InputError(f"--groups names {name!r}, which must be a column of both the reference and the log")
    pairs = {}
    for name, groups in groupings(logged, accepted[list(logged)], request, notes).items():
        levels = [groups.spelt.get(level, level) for level in groups.names]
        pairs[name] = [pd.Categorical.from_codes(codes, levels) for codes in (groups.test, groups.train)]
        before, now = (set(each.unique()) - {NOT_RECORDED} for each in pairs[name])
        if attribute_of(name) and name not in watched and min(len(before), len(now)) > 1 and not before & now:
            raise InputError(
                f"no value of {name!r} is in both the reference and the log, so its groups cannot be compared; "
                "write them alike, or give --groups none"
            )
    return _both(pairs, len(accepted), len(logged))


def _both(
    pairs: Mapping[str, Sequence[object]], accepted_rows: int, logged_rows: int
) -> tuple[pd.DataFrame, pd.DataFrame]:
    return (
        pd.DataFrame({name: pair[0] for name, pair in pairs.items()}, range(accepted_rows)),
        pd.DataFrame({name: pair[1] for name, pair in pairs.items()}, range(logged_rows)),
    )
