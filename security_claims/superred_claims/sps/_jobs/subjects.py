"""From a request to its subject."""

from __future__ import annotations

from collections.abc import Hashable
from pathlib import Path
from typing import Any, TypeVar, cast

import pandas as pd
from attrs import evolve

from superred_claims._tables.reader import read_table as read_table
from superred_claims.sps._paper.variants import variant
from superred_claims.sps._request.option import For
from superred_claims.sps._request.request import Request
from superred_claims.sps._request.rules import checked_request
from superred_claims.sps._request.spelling import OF_A_SUBJECT, takes_options
from superred_claims.sps._request.variants import MIMIC_LABEL
from superred_claims.sps._subjects.hashes import file_digest
from superred_claims.sps._subjects.log.prepare import log_subject
from superred_claims.sps._subjects.log.subject import Log
from superred_claims.sps._subjects.network.prepare import network_subject
from superred_claims.sps._subjects.network.subject import Network
from superred_claims.sps._subjects.roles.people import who_they_are
from superred_claims.sps._subjects.table.prepare import table_subject
from superred_claims.sps._subjects.table.subject import Subject
from superred_targets.classifier.adapters import load_model as load_model

AnySubject = TypeVar("AnySubject", Subject, Log, Network)


@takes_options(For.TABLE, OF_A_SUBJECT)
def prepare(model: Any, train: Any = None, test: Any = None, **options: Any) -> Subject:
    """Match a model to its tables.

    Args:
        model: A fitted object, a function, a file or a URL.
        train: The training rows: an `(X, y)` pair, or a DataFrame or a file that holds the label; or `None`.
        test: The held-out rows, likewise.
        **options: Those of docs/reference/options.md that describe a model and its tables, such as `label`.

    Returns:
        A subject for `run` or `harden`.

    Raises:
        InputError: If the model, a table or an option cannot be used. The message names the cause.
    """
    request = checked_request({"model": model, "train": train, "test": test, **options}, For.TABLE)
    return cast(Subject, subject_of(request))


@takes_options(For.LOG, OF_A_SUBJECT)
def prepare_log(test: Any, **options: Any) -> Log:
    """Read the risks that a model logged, for an audit without the model.

    Args:
        test: The log, as a DataFrame or the path of a table.
        **options: Those of docs/reference/options.md that describe a log. It needs `risk`, `label` and `threshold`.

    Returns:
        A subject for `run`.

    Raises:
        InputError: If the log or an option cannot be used. The message names the cause.
    """
    return log_subject(checked_request({"test": test, **options}, For.LOG))


@takes_options(For.NETWORK, OF_A_SUBJECT)
def prepare_network(model: Any, train: Any = None, test: Any = None, *, kind: str, **options: Any) -> Network:
    """Match a network to its images or waveforms.

    Args:
        model: A PyTorch module or its file, an ONNX file, or a function from a float32 array to risks or logits.
        train: The training rows: a pair of arrays `(x, y)`, or a table or its path, with a column of files.
        test: The held-out rows, likewise.
        kind: "image", for arrays (rows, channels, height, width), or "waveform", for (rows, channels, time).
        **options: Those of docs/reference/options.md that describe a network. `data` may be an .npz file.

    Returns:
        A subject for `run`.

    Raises:
        InputError: If the model, an input or an option cannot be used. The message names the file and the cause.
    """
    request = checked_request({"model": model, "train": train, "test": test, "kind": kind, **options}, For.NETWORK)
    return cast(Network, subject_of(request))


def subject_of(request: Request) -> Subject | Log | Network:
    if request.subject == For.LOG:
        return _with_its_files(log_subject(request), request)
    if request.subject == For.WDBC:
        return variant(str(request.source.variant), threshold=request.outcome.threshold)
    if request.subject == For.NETWORK:
        return _with_its_files(network_subject(request), request)
    if request.subject == For.MIMIC:
        return _with_its_files(_mimic(request), request)
    subject = _with_its_files(table_subject(request), request)
    if subject.classifier.adapted.files:
        return evolve(subject, hashes={**subject.hashes, "model": file_digest(*subject.classifier.adapted.files)})
    return subject


def _mimic(request: Request) -> Subject:
    asked, people = request.outcome, request.people
    label = MIMIC_LABEL if asked.label is None else asked.label
    drop = [*request.tables.drop, *([] if people.patient is None else [people.patient])]
    train, test = (_variants_table(request, role, label, drop) for role in ("train", "test"))
    name = str(request.source.variant)
    subject = variant(name, train, test, label=label, positive=asked.positive, drop=drop, threshold=asked.threshold)
    notes = list(subject.notes)
    who = who_they_are(train, test, request, notes)
    return evolve(subject, patients=who.patients, ids_in_both=who.ids_in_both, groups=who.groups, notes=tuple(notes))


def _variants_table(request: Request, role: str, label: Hashable, drop: list[Hashable]) -> pd.DataFrame:
    given = request.tables.by_role[role]
    if not isinstance(given, Path):
        return given
    return read_table(given, label=str(label), text={str(name): [] for name in drop}, sheet=request.tables.sheet(role))


def _files(request: Request) -> dict[str, Path]:
    steps = {f"preprocess_{number}": step for number, step in enumerate(request.source.preprocess, 1)}
    sources = {"model": request.source.model, **steps, **request.tables.by_role}
    return {role: source for role, source in sources.items() if isinstance(source, Path)}


def _with_its_files(subject: AnySubject, request: Request) -> AnySubject:
    """Under the name of the model's file, and with the hash of each file that it came from."""
    files = _files(request)
    hashes = {role: file_digest(path) for role, path in files.items() if path.expanduser().is_file()}
    name = files["model"].name if "model" in files else subject.name
    return evolve(subject, name=name, hashes={**hashes, **subject.hashes})
