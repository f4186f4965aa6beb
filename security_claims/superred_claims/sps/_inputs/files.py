"""From the paths on a command line to a subject."""

from __future__ import annotations

import hashlib
from collections.abc import Sequence
from pathlib import Path

from attrs import evolve

from superred_claims._cells import fold
from superred_claims._tables import read_table as read_table
from superred_claims.sps._inputs.subject import Subject, needs_of, prepare, who_they_are
from superred_claims.sps._paper.variants import variant
from superred_targets.classifier.adapters import load_model as load_model


def subject_from_files(
    model: Path | str,
    train: Path,
    test: Path,
    *,
    label: str,
    positive: str | None,
    drop: Sequence[str],
    trust_pickle: bool,
    threshold: float | None,
    patient: str | None = None,
    groups: Sequence[str] | None = None,
) -> Subject:
    """`model` is a file, or the name of a variant to train on the tables."""
    files = {"train": train, "test": test}
    # A dropped column is read as text, so that a mixed one, such as a code or an identifier, is no error.
    text: dict[str, list[object]] = {name: [] for name in drop}
    ids: dict[str, list[object]] = {} if patient is None else {patient: []}
    if isinstance(model, str):
        tables = [read_table(path, label=label, text=text | ids) for path in files.values()]
        subject = variant(model, *tables, label=label, positive=positive, drop=[*drop, *ids], threshold=threshold)
        subject = evolve(subject, **who_they_are(tables[0], tables[1], patient, groups))
    else:
        fitted = load_model(model, trust_pickle=trust_pickle)
        wants = needs_of(fitted)
        categories = wants.categories
        if fold(patient) not in map(fold, wants.names or ()):
            text |= ids
        text |= {
            name: levels
            for name, levels in categories.items()
            if isinstance(name, str) and any(isinstance(level, str) for level in levels)
        }
        tables = [read_table(path, label=label, text=text) for path in files.values()]
        subject = evolve(
            prepare(
                fitted,
                *tables,
                label=label,
                positive=positive,
                drop=drop,
                threshold=threshold,
                patient=patient,
                groups=groups,
            ),
            name=model.name,
        )
        files = {"model": model, **files}
    return evolve(subject, hashes={**{role: _sha256(path) for role, path in files.items()}, **subject.hashes})


def _sha256(path: Path) -> str:
    with path.expanduser().open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()
