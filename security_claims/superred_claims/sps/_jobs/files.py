"""From the paths on a command line to a subject."""

from __future__ import annotations

import hashlib
from collections.abc import Collection, Mapping, Sequence
from pathlib import Path
from typing import Any

from attrs import evolve

from superred import InputError
from superred_claims._tables.reader import read_table as read_table
from superred_claims.sps._paper.variants import variant
from superred_claims.sps._subjects.log.prepare import prepare_log
from superred_claims.sps._subjects.log.subject import Log
from superred_claims.sps._subjects.model import assemble, needs_of
from superred_claims.sps._subjects.network.prepare import prepare_network
from superred_claims.sps._subjects.network.subject import Network
from superred_claims.sps._subjects.table.prepare import prepare, who_they_are
from superred_claims.sps._subjects.table.reading import read_for, remarks_on
from superred_claims.sps._subjects.table.subject import Subject
from superred_targets.classifier.adapters import load_model as load_model


def subject_from_files(
    model: Any,
    tables: Mapping[str, Path],
    inputs: Mapping[str, Any],
    loading: Mapping[str, Any],
    sheets: Mapping[str, str],
    codes: Collection[str],
) -> Subject:
    """`model` is a file, a URL, or the name of a variant to train. `tables` are by the names of `prepare`'s arguments,
    `inputs` are more of those, and `loading` are `assemble`'s. `sheets` are by the same names as `tables`,
    and the columns in `codes` are read without their value labels.
    """
    label, patient, drop = inputs["label"], inputs["patient"], inputs["drop"]
    if isinstance(model, str):
        ids = [] if patient is None else [patient]
        text: dict[str, Sequence[Any]] = {name: [] for name in (*drop, *ids)}
        train, test = (
            read_table(path, label=label, text=text, sheet=sheets.get(role)) for role, path in tables.items()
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
        read = {role: read_for(wants, path, inputs, sheets.get(role), codes) for role, path in tables.items()}
        remarks = list(remarks_on(read.values(), wants, inputs))
        try:
            subject = prepare(fitted, **{role: table.frame for role, table in read.items()}, **inputs)
        except InputError as error:
            if not remarks:
                raise
            # There will be no report to hold them, and one of them may be the cause.
            raise InputError(" ".join([f"{str(error).rstrip('.')}.", *remarks])) from error
        subject = evolve(subject, notes=(*subject.notes, *remarks))
        subject = evolve(subject, name=model.name) if isinstance(model, Path) else subject
        steps = {f"preprocess_{number}": path for number, path in enumerate(loading["preprocess"], 1)}
        files = {"model": model, **steps, **tables}
    hashes = {
        role: _sha256(path) for role, path in files.items() if isinstance(path, Path) and path.expanduser().is_file()
    }
    if several := subject.classifier.adapted.files:
        hashes["model"] = _sha256(*several)
    return evolve(subject, hashes={**hashes, **subject.hashes})


def log_from_file(path: Path, inputs: Mapping[str, Any]) -> Log:
    """`inputs` are `prepare_log`'s arguments."""
    log = prepare_log(path, **inputs)
    return evolve(log, hashes={"test": _sha256(path), **log.hashes}) if path.expanduser().is_file() else log


def network_from_files(model: Any, inputs: Mapping[str, Any]) -> Network:
    """`inputs` are `prepare_network`'s arguments."""
    if not isinstance(model, Path):
        raise InputError("a network behind a URL is audited through a function of your own that calls it")
    network = prepare_network(model, **inputs)
    files = {"model": model, **{role: inputs[role] for role in ("train", "test", "data") if inputs[role]}}
    hashes = {role: _sha256(path) for role, path in files.items() if path.expanduser().is_file()}
    return evolve(network, name=model.name, hashes={**hashes, **network.hashes})


def _sha256(*paths: Path) -> str:
    """Of the files' contents, one after another."""
    digest = hashlib.sha256()
    for path in paths:
        with path.expanduser().open("rb") as file:
            hashlib.file_digest(file, lambda: digest)
    return digest.hexdigest()
