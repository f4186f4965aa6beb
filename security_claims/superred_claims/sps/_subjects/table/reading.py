"""How a table's file is read for one model: which columns are text, and which keep the codes under their labels."""

from __future__ import annotations

from collections.abc import Collection, Hashable, Iterable, Iterator, Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import Any

import pandas as pd

from superred_claims._tables.cells import ANY_LEVEL, GAP_WORDS, plain_name
from superred_claims._tables.reader import Table, read_file
from superred_claims._tables.statistical import ValueLabels
from superred_claims.sps._subjects.labels import is_plain_pair, key, listed
from superred_claims.sps._subjects.model import as_list
from superred_claims.sps._subjects.tables import find, without
from superred_targets.classifier import Needs

Levels = dict[str, Sequence[Any]]
_ROLES = ("label", "split", "risk", "time", "patient")


def read_for(wants: Needs, path: Path, inputs: Mapping[str, Any], sheet: str | None, codes: Collection[str]) -> Table:
    """The table, with the model's categories as text. `inputs` are `prepare`'s, and `codes` are never labelled."""
    # A dropped column is read as text, so that a mixed one, such as a code or an identifier, is no error.
    # It may still name groups, of which one is called None.
    roles = [inputs[role] for role in _ROLES]
    text: Levels = {name: () if _among(name, roles) else GAP_WORDS for name in inputs["drop"]}
    if inputs["patient"] is not None and not _among(inputs["patient"], wants.names or ()):
        text[inputs["patient"]] = []
    text |= {name: levels for name, levels in inputs["levels"].items() if not all(map(str.isdecimal, levels))}

    def read(levels: Levels) -> Table:
        words = {name: known for name, known in levels.items() if any(isinstance(level, str) for level in known)}
        takes_codes = partial(_takes_codes, wants, inputs, levels | inputs["levels"], codes)
        return read_file(path, label=inputs["label"], text=text | words, sheet=sheet, takes_codes=takes_codes)

    levels = _known_levels(wants)
    if wants.names is None and levels:  # the model knows its columns by position, so their names are read first
        header = _features(read({}).frame, inputs)
        levels = {name: levels[position] for position, name in enumerate(header) if position in levels}
    return read({str(name): known for name, known in levels.items()})


def remarks_on(tables: Iterable[Table], wants: Needs, inputs: Mapping[str, Any]) -> Iterator[str]:
    """A sentence for each way in which features were read that may not be the model's."""
    columns: dict[str, dict[str, None]] = {}
    for table in tables:
        features = set(_features(table.frame, inputs))
        if wants.names is not None and table.remarks:
            features = {find(table.frame, name) for name in wants.names if name not in wants.unused}
        for name, remark in table.remarks.items():
            if name in features:
                columns.setdefault(remark, {})[name] = None
    for remark, names in columns.items():
        yield f"In {'columns' if len(names) > 1 else 'column'} {listed([*names])}, {remark}."


def _features(frame: pd.DataFrame, inputs: Mapping[str, Any]) -> list[Any]:
    others = [inputs[role] for role in _ROLES if inputs[role] is not None]
    return list(without(frame[:0], [*others, *inputs["drop"]], "", strict=False))


def _known_levels(wants: Needs) -> dict[Hashable, list[Any]]:
    levels = {name: list(known) for name, known in wants.categories.items()}
    for names, known in wants.unplaced_levels:
        levels |= {name: [*levels.get(name, ()), *known] for name in names}
    return levels | {name: [ANY_LEVEL] for name in wants.verbatim}


def _among(column: object, names: Iterable[object]) -> bool:
    return plain_name(column) in {plain_name(name) for name in names if name is not None}


def _takes_codes(
    wants: Needs, inputs: Mapping[str, Any], levels: Levels, codes: Collection[str], column: str, labels: ValueLabels
) -> bool | None:
    """Whether a column with value labels is to be read as its codes; `None` if neither the model nor a flag tells."""
    if _among(column, [*codes, inputs["time"], inputs["risk"], inputs["patient"]]):
        return True
    if _among(column, [inputs["label"]]):
        return _outcome_takes_codes(wants.classes or (), as_list(inputs["positive"]), labels)
    known = {key(level) for name, each in levels.items() if _among(column, [name]) for level in each} - {ANY_LEVEL}
    if known:
        return len(known & set(map(key, labels))) > len(known & set(map(key, labels.values())))
    if _among(column, [*levels, *inputs["drop"], inputs["split"]]):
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
