"""From the paths on a command line to a subject."""

from __future__ import annotations

import hashlib
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import pandas as pd
from attrs import evolve

from superred_claims._cells import ANY_LEVEL, fold
from superred_claims._tables import read_table as read_table
from superred_claims.sps._inputs.model import assemble, needs_of
from superred_claims.sps._inputs.subject import Subject, prepare, who_they_are
from superred_claims.sps._inputs.tables import without
from superred_claims.sps._paper.variants import variant
from superred_targets.classifier import Needs
from superred_targets.classifier.adapters import load_model as load_model


def subject_from_files(
    model: Any, tables: Mapping[str, Path], inputs: Mapping[str, Any], loading: Mapping[str, Any]
) -> Subject:
    """`model` is a file, a URL, or the name of a variant to train. `tables` are by the names of `prepare`'s arguments,
    `inputs` are more of those, and `loading` are `assemble`'s.
    """
    label, patient, drop = inputs["label"], inputs["patient"], inputs["drop"]
    # A dropped column is read as text, so that a mixed one, such as a code or an identifier, is no error.
    text: dict[str, Sequence[Any]] = {name: [] for name in drop}
    ids = [] if patient is None else [patient]
    if isinstance(model, str):
        train, test = (
            read_table(path, label=label, text=text | {name: [] for name in ids}) for path in tables.values()
        )
        subject = variant(
            model,
            train,
            test,
            label=label,
            positive=inputs["positive"],
            drop=[*drop, *ids],
            threshold=inputs["threshold"],
        )
        notes = list(subject.notes)
        people = who_they_are(train, test, patient, inputs["groups"], notes)
        subject, files = evolve(subject, **people, notes=tuple(notes)), dict(tables)
    else:
        fitted = assemble(model, score=inputs["score"], **loading)
        wants = needs_of(fitted)
        text |= {name: [] for name in ids if fold(name) not in map(fold, wants.names or ())}
        text |= {name: levels for name, levels in inputs["levels"].items() if not all(map(str.isdecimal, levels))}
        read = {role: _read_for(wants, path, text, inputs) for role, path in tables.items()}
        subject = prepare(fitted, **read, **inputs)
        subject = evolve(subject, name=model.name) if isinstance(model, Path) else subject
        steps = {f"preprocess_{number}": path for number, path in enumerate(loading["preprocess"], 1)}
        files = {"model": model, **steps, **tables}
    hashes = {
        role: _sha256(path) for role, path in files.items() if isinstance(path, Path) and path.expanduser().is_file()
    }
    return evolve(subject, hashes={**hashes, **subject.hashes})


def _read_for(wants: Needs, path: Path, text: dict[str, Sequence[Any]], inputs: Mapping[str, Any]) -> pd.DataFrame:
    """The table, with the model's categories as text."""
    levels = {key: list(known) for key, known in wants.categories.items()}
    for keys, known in wants.unplaced_levels:
        levels |= {key: [*levels.get(key, ()), *known] for key in keys}
    levels |= {key: [ANY_LEVEL] for key in wants.verbatim}
    levels = {key: known for key, known in levels.items() if any(isinstance(level, str) for level in known)}
    if wants.names is None and levels:  # the model knows its columns by position, so their names are read first
        others = [inputs[name] for name in ("label", "split", "risk", "time", "patient") if inputs[name] is not None]
        header = without(
            read_table(path, label=inputs["label"], text=text), [*others, *inputs["drop"]], "", strict=False
        )
        levels = {name: levels[position] for position, name in enumerate(header) if position in levels}
    return read_table(path, label=inputs["label"], text=text | {str(key): known for key, known in levels.items()})


def _sha256(path: Path) -> str:
    with path.expanduser().open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()
