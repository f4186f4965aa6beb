"""How a table's file is read for one model: which columns are text, and which keep the codes under their labels."""

from __future__ import annotations

from collections.abc import Hashable, Iterable, Iterator, Sequence
from functools import partial
from pathlib import Path
from typing import Any

import pandas as pd

from superred import InputError
from superred_claims._tables.cells import ANY_LEVEL, GAP_WORDS, plain_name
from superred_claims._tables.long import open_table
from superred_claims._tables.reader import Table, read_file
from superred_claims._tables.statistical import ValueLabels
from superred_claims.sps._request.request import Request
from superred_claims.sps._subjects.labels import is_plain_pair, key, listed
from superred_claims.sps._subjects.model import as_list
from superred_claims.sps._subjects.table.free_text import takes_text_alone
from superred_claims.sps._subjects.tables import find, without
from superred_targets.classifier import Needs

Levels = dict[str, Sequence[Any]]


def read_for(wants: Needs, path: Path, request: Request, sheet: str | None) -> Table:
    """The table, with the model's categories as text."""
    tables, patient = request.tables, request.people.patient
    # A dropped column is read as text, so that a mixed one, such as a code or an identifier, is no error.
    # It may still name groups, of which one is called None.
    text: Levels = {str(name): () if _among(name, _with_roles(request)) else GAP_WORDS for name in tables.drop}
    if patient is not None and not _among(patient, wants.names or ()):
        text[str(patient)] = []
    stated: Levels = {str(name): [str(level) for level in levels] for name, levels in tables.levels.items()}
    text |= {name: levels for name, levels in stated.items() if not all(map(str.isdecimal, levels))}
    text |= {str(name): [ANY_LEVEL] for name in tables.text}
    label = None if request.outcome.label is None else str(request.outcome.label)

    def read(levels: Levels) -> Table:
        words = {name: known for name, known in levels.items() if any(isinstance(level, str) for level in known)}
        takes_codes = partial(_takes_codes, wants, request, levels | stated)
        return read_file(path, label=label, text=text | words, sheet=sheet, takes_codes=takes_codes)

    levels = _known_levels(wants)
    if wants.names is None and levels:  # the model knows its columns by position, so their names are read first
        header = _features(read({}).frame, request)
        levels = {name: levels[position] for position, name in enumerate(header) if position in levels}
    by_name: Levels = {str(name): known for name, known in levels.items()}
    try:
        return read(by_name)
    except InputError:
        if wants.names is None or not path.is_file():  # a pipe can be read only once
            raise
    # The fault may lie in a column that the model does not take, as with an age of "> 89".
    columns = pd.DataFrame(columns=open_table(path, label=label, sheet=sheet).names)
    taken = {find(columns, name) for name in wants.names}
    text = {name: GAP_WORDS for name in _features(columns, request) if name not in taken} | text
    return read(by_name)


def remarks_on(tables: Iterable[Table], wants: Needs, request: Request) -> Iterator[str]:
    """A sentence for each way in which features were read that may not be the model's."""
    columns: dict[str, dict[str, None]] = {}
    for table in tables:
        features = set(_features(table.frame, request))
        if wants.names is not None and table.remarks:
            features = {find(table.frame, name) for name in wants.names if name not in wants.unused}
        for name, remark in table.remarks.items():
            if name in features:
                columns.setdefault(remark, {})[name] = None
    for remark, names in columns.items():
        yield f"In {'columns' if len(names) > 1 else 'column'} {listed([*names])}, {remark}."


def _with_roles(request: Request) -> list[Hashable]:
    """The columns that have another part than a feature's."""
    return [request.given[role] for role in ("label", "split", "risk", "time", "patient") if role in request.given]


def _features(frame: pd.DataFrame, request: Request) -> list[Any]:
    return list(without(frame[:0], [*_with_roles(request), *request.tables.drop], "", strict=False))


def _known_levels(wants: Needs) -> dict[Hashable, list[Any]]:
    levels = {name: list(known) for name, known in wants.categories.items()}
    for names, known in wants.unplaced_levels:
        levels |= {name: [*levels.get(name, ()), *known] for name in names}
    texts = () if takes_text_alone(wants) else wants.texts
    return levels | {name: [ANY_LEVEL] for name in (*wants.verbatim, *texts)}


def _among(column: object, names: Iterable[object]) -> bool:
    return plain_name(column) in {plain_name(name) for name in names if name is not None}


def _takes_codes(wants: Needs, request: Request, levels: Levels, column: str, labels: ValueLabels) -> bool | None:
    """Whether a column with value labels is to be read as its codes; `None` if neither the model nor a flag tells."""
    tables, outcome = request.tables, request.outcome
    if _among(column, [*tables.codes, outcome.time, outcome.risk, request.people.patient]):
        return True
    if _among(column, [outcome.label]):
        return _outcome_takes_codes(wants.classes or (), as_list(outcome.positive), labels)
    known = {key(level) for name, each in levels.items() if _among(column, [name]) for level in each} - {ANY_LEVEL}
    if known:
        return len(known & set(map(key, labels))) > len(known & set(map(key, labels.values())))
    if _among(column, [*levels, *tables.drop, tables.split]):
        return None
    # What a model takes, and not as a category, it takes as a number.
    is_number = wants.width is not None if wants.names is None else _among(column, wants.names)
    return is_number or None


def _outcome_takes_codes(classes: Sequence[Any], positive: Sequence[Any], labels: ValueLabels) -> bool:
    codes, words = set(map(key, labels)), set(map(key, labels.values()))
    # Classes of 0 and 1 may be an encoder's, so they say nothing about the table.
    telling = [*positive, *(() if set(map(key, classes)) == {"0", "1"} else classes)]
    if telling:
        return key(telling[0]) not in words
    return {"0", "1"} <= codes and not is_plain_pair(words)
