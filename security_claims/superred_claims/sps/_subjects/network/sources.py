"""Where a network's inputs and labels are: in arrays, in an .npz file, or in a table with a column of files."""

from __future__ import annotations

import zipfile
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from attrs import frozen

from superred import InputError
from superred.errors import describe
from superred.typing import Array
from superred_claims._tables.archives import check_unpacked_size
from superred_claims._tables.reader import read_table
from superred_claims.sps._request.request import Request
from superred_claims.sps._subjects.tables import pick, two_parts

_PATIENTS = "patient_id"
"""The column that an .npz file's ids of patients are given."""
_PART_OF = {"train": "training", "test": "test", "data": "whole"}


@frozen(eq=False)
class Part:
    """The training or the test rows: their `inputs`, their `labels`, and a `table` of what else is known of them."""

    inputs: Array | list[Path]
    labels: pd.Series
    table: pd.DataFrame


def parts(request: Request, notes: list[str]) -> tuple[Part | None, Part]:
    """The training rows, if there are any, and the test rows."""
    tables = request.tables
    if tables.data is None:
        return None if tables.train is None else _part(request, "train"), _part(request, "test")
    if _is_archive(tables.data):
        return _from_npz(tables.data.expanduser(), notes)
    table, folder = _table(request, "data")
    train, test = two_parts(table, tables.split, notes)
    of_train = None if train is None else _of_files(train, folder, request, "training")
    return of_train, _of_files(test, folder, request, "test")


def listed_files(request: Request) -> list[Path]:
    """The images or waveforms that its tables name."""
    if request.arrays.inputs is None or _is_archive(request.tables.data):
        return []
    listed = (_of_files(*_table(request, role), request, _PART_OF[role]) for role in request.tables.by_role)
    return [path for part in listed for path in part.inputs]


def _is_archive(data: object) -> bool:
    return isinstance(data, Path) and data.suffix.lower() == ".npz"


def _table(request: Request, role: str) -> tuple[pd.DataFrame, Path]:
    """With the folder that its paths are relative to."""
    given, inputs, label = request.tables.by_role[role], request.arrays.inputs, request.outcome.label
    if inputs is None or label is None:
        raise InputError("a table needs --inputs, its column of files, and --label; give an .npz file with --data")
    if not isinstance(given, Path):
        return given, Path.cwd()
    text: dict[str, Any] = {str(name): [] for name in (inputs, request.people.patient) if name is not None}
    table = read_table(given, label=str(label), text=text, sheet=request.tables.sheet(role))
    return table, given.expanduser().absolute().parent


def _part(request: Request, role: str) -> Part:
    given, part = request.tables.by_role[role], _PART_OF[role]
    if isinstance(given, Path | pd.DataFrame):
        return _of_files(*_table(request, role), request, part)
    if not isinstance(given, tuple | list) or len(given) != 2:
        raise InputError(f"give the {part} data as a pair of arrays (x, y), or as a table with inputs= and label=")
    return _of_arrays(np.asarray(given[0]), np.asarray(given[1]), part)


def _of_arrays(inputs: Array, labels: Array, part: str, patients: Array | None = None) -> Part:
    if not inputs.ndim or labels.ndim == 0 or labels.size != len(labels) or not 0 < len(labels) == len(inputs):
        raise InputError(
            f"the {part} inputs have the shape {inputs.shape} and the labels {labels.shape}; give one label a row"
        )
    if patients is not None and patients.size != len(labels):
        raise InputError(f"the {part} data has {len(labels):,} rows, and {patients.size:,} ids of patients")
    table = pd.DataFrame({} if patients is None else {_PATIENTS: patients.ravel()}, index=range(len(labels)))
    return Part(inputs, pd.Series(labels.ravel()), table)


def _of_files(table: pd.DataFrame, folder: Path, request: Request, part: str) -> Part:
    table, inputs, label = table.reset_index(drop=True), request.arrays.inputs, request.outcome.label
    names = pick(table, [inputs], part, "named by --inputs")[inputs]
    if blank := int(names.isna().sum()):
        raise InputError(f"{inputs!r} names no file in {blank:,} {part} rows; fill them or remove them")
    paths = [folder / str(name).strip().replace("\\", "/") for name in names]
    return Part(paths, pick(table, [label], part, "the label")[label], table)


def _from_npz(path: Path, notes: list[str]) -> tuple[Part | None, Part]:
    """With MedMNIST's names."""
    check_unpacked_size(path)
    try:
        with np.load(path) as archive:
            names, arrays = (
                archive.files,
                {name: archive[name] for name in archive.files if not name.startswith("val_")},
            )
    except (OSError, ValueError, EOFError, TypeError, zipfile.BadZipFile) as error:
        raise InputError(f"{path}: cannot be read as an .npz file of numbers ({describe(error, 200)})") from None
    if len(arrays) < len(names):
        notes.append("The validation rows were left out.")
    found: dict[str, Part | None] = {}
    for prefix, part in (("train", "training"), ("test", "test")):
        inputs = arrays.get(f"{prefix}_images", arrays.get(f"{prefix}_signals"))
        if inputs is None and prefix == "train" and "train_labels" not in arrays:
            continue
        if inputs is None or f"{prefix}_labels" not in arrays:
            raise InputError(f"{path} needs {prefix}_images or {prefix}_signals, and {prefix}_labels; it has {names}")
        found[prefix] = _of_arrays(inputs, arrays[f"{prefix}_labels"], part, arrays.get(f"{prefix}_patients"))
    assert found["test"] is not None
    return found.get("train"), found["test"]
