"""Where a network's inputs and labels are: in arrays, in an .npz file, or in a table with a column of files."""

from __future__ import annotations

import zipfile
from collections.abc import Hashable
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
from superred_claims.sps._request.split import ORIGINAL_SPLIT
from superred_claims.sps._subjects.model import is_source
from superred_claims.sps._subjects.tables import pick, two_parts

PATIENTS = "patients"
"""The column that an .npz file's ids of patients are given."""


@frozen(eq=False)
class Part:
    """The training or the test rows: their `inputs`, their `labels`, and a `table` of what else is known of them."""

    inputs: Array | list[Path]
    labels: pd.Series
    table: pd.DataFrame


@frozen(kw_only=True)
class Columns:
    """What the user named in a table, and the `sheet` that holds it."""

    inputs: Hashable | None
    label: Hashable | None
    split: Hashable | None
    patient: Hashable | None
    sheet: str | None


def parts(train: Any, test: Any, data: Any, columns: Columns, notes: list[str]) -> tuple[Part | None, Part]:
    if data is None:
        if test is None:
            raise InputError(f"give the held-out rows with --test, or --data. {ORIGINAL_SPLIT}")
        return None if train is None else _part(train, columns, "training"), _part(test, columns, "test")
    if train is not None or test is not None:
        raise InputError("give one file with --data, or two with --train and --test; not both")
    if is_source(data) and Path(data).suffix.lower() == ".npz":
        return _from_npz(Path(data).expanduser(), notes)
    table, folder = _table(data, columns)
    of_train, of_test = two_parts(table, columns.split, notes)
    return None if of_train is None else _of_files(of_train, folder, columns, "training"), _of_files(
        of_test, folder, columns, "test"
    )


def _table(given: Any, columns: Columns) -> tuple[pd.DataFrame, Path]:
    """With the folder that its paths are relative to."""
    if columns.inputs is None or columns.label is None:
        raise InputError("a table needs --inputs, its column of files, and --label; give an .npz file with --data")
    if not is_source(given):
        return given, Path.cwd()
    text: dict[str, Any] = {str(name): [] for name in (columns.inputs, columns.patient) if name is not None}
    table = read_table(given, label=str(columns.label), text=text, sheet=columns.sheet)
    return table, Path(given).expanduser().absolute().parent


def _part(given: Any, columns: Columns, part: str) -> Part:
    if is_source(given) or isinstance(given, pd.DataFrame):
        return _of_files(*_table(given, columns), columns, part)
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
    table = pd.DataFrame({} if patients is None else {PATIENTS: patients.ravel()}, index=range(len(labels)))
    return Part(inputs, pd.Series(labels.ravel()), table)


def _of_files(table: pd.DataFrame, folder: Path, columns: Columns, part: str) -> Part:
    table = table.reset_index(drop=True)
    names = pick(table, [columns.inputs], part, "named by --inputs")[columns.inputs]
    if blank := int(names.isna().sum()):
        raise InputError(f"{columns.inputs!r} names no file in {blank:,} {part} rows; fill them or remove them")
    paths = [folder / str(name).strip().replace("\\", "/") for name in names]
    return Part(paths, pick(table, [columns.label], part, "the label")[columns.label], table)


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
