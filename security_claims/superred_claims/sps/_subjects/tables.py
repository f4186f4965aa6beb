"""A user's tables, matched to the columns that a model takes."""

from __future__ import annotations

import re
from collections.abc import Collection, Hashable, Iterable
from typing import Any

import numpy as np
import pandas as pd

from superred import InputError
from superred_claims._tables.cells import GAP, MISSING, fold, is_number, is_renamed, plain_name, quoted
from superred_claims._tables.reader import with_index_as_columns
from superred_claims.sps._request.split import ORIGINAL_SPLIT
from superred_claims.sps._subjects.labels import key, listed_cells
from superred_targets.classifier import Needs

_PART_OF = {
    **dict.fromkeys(("train", "training", "dev", "development", "derivation"), "training"),
    **dict.fromkeys(("test", "testing", "holdout", "heldout", "external"), "test"),
    **dict.fromkeys(("val", "valid", "validation"), "validation"),
}
# Words that may stand beside those, and change nothing.
_FILLERS = {"set", "data", "dataset", "subset", "cohort", "sample", "split", "group", "rows", "internal", "temporal"}
_NEGATIONS = {"not", "non", "no", "exclude", "excluded"}
_BLANK = re.compile(rf"{GAP}|unnamed: \d+", re.IGNORECASE)
_YES, _NO = ("1", "yes", "y", "t"), ("0", "no", "n", "f")


def _words(text: object) -> set[str]:
    """Those of `Training set`, `isTest`, `TESTSET` or `held-out`, in lower case."""
    spaced = fold(re.sub(r"(?<=[a-z])(?=[A-Z])", " ", str(text)))
    spaced = re.sub(r"(hold|held)[\W_]out", r"\1out", spaced)
    return set(re.findall(r"[^\W_]+", re.sub(r"^is(?=test|train|val)|(?<=test)set|(?<=train)set", r" \g<0> ", spaced)))


def _part_marked(mark: object, column: Hashable) -> str | None:
    """The part that a cell of the split's `column` names, if that is clear."""
    if key(mark) in _YES + _NO:
        # A flag is clear only by its name, as is_test is.
        named = {_PART_OF[word] for word in _words(column) if word in _PART_OF}
        if len(named) != 1 or _words(column) & _NEGATIONS:
            return None
        return "training" if (key(mark) in _YES) == (named == {"training"}) else "test"
    parts = {_PART_OF.get(word) for word in _words(mark) - _FILLERS}
    if parts == {"test", "validation"} and _words(mark) & {"external", "holdout", "heldout"}:
        return "test"
    return parts.pop() if len(parts) == 1 else None


def two_parts(data: Any, column: Hashable | None, notes: list[str]) -> tuple[pd.DataFrame | None, pd.DataFrame]:
    """The training rows of one table, if it has any, and its test rows, as its `column` marks them."""
    if column is None:
        raise InputError(
            f"--data needs --split COL, which marks each row as train or test. {ORIGINAL_SPLIT}. "
            "If no row was used in training, give the table as --test"
        )
    if not isinstance(data, pd.DataFrame):
        raise InputError("data= takes a DataFrame, together with label= and split=")
    marks = pick(data, [column], "whole", "named by --split")[column].astype(object)
    if gaps := int(marks.isna().sum()):
        raise InputError(f"the split, {column!r}, is missing in {gaps} rows; fill them or remove them")
    parts = marks.map({mark: _part_marked(mark, column) for mark in marks.unique()})
    if parts.isna().any():
        others = listed_cells([*marks[parts.isna()].unique()], marks)
        raise InputError(
            f"the split, {column!r}, holds {others}; write train or test in each row, "
            "or name a column of 0 and 1 is_train or is_test"
        )
    held_out = "test" if (parts == "test").any() else "validation"
    if not (parts == held_out).any():
        raise InputError(f"the split, {column!r}, marks no test rows. {ORIGINAL_SPLIT}")
    if held_out == "test" and (spare := int((parts == "validation").sum())):
        notes.append(f"The {spare:,} validation rows were left out.")
    table = without(data, [column], "whole")
    return table[parts == "training"] if (parts == "training").any() else None, table[parts == held_out]


def with_notes_as_a_column(data: Any) -> Any:
    """An `(X, y)` pair whose X is a plain sequence of notes, as a vectoriser takes them, gets a table for its X."""
    if (
        not isinstance(data, tuple | list)
        or len(data) != 2
        or not isinstance(data[0], list | tuple | pd.Series | np.ndarray)
    ):
        return data
    if not any(isinstance(each, str) for each in data[0]):
        return data
    notes = pd.Series(data[0])
    return notes.to_frame("text" if notes.name is None else notes.name), data[1]


def whole(data: Any) -> pd.DataFrame:
    """All the columns of a DataFrame or of an `(X, y)` pair's X, and any named index, which may hold the ids."""
    table = pd.DataFrame(data if isinstance(data, pd.DataFrame) else data[0])
    if table.columns.nlevels > 1:
        raise InputError("the table's columns have several levels of names; give each column one name")
    return with_index_as_columns(table)


def find(table: pd.DataFrame, name: Hashable) -> Hashable | None:
    """The column of this name or, failing that, the only one that differs from it by case or spacing."""
    if name in table.columns:
        return name
    # LightGBM stores names with underscores for spaces.
    alike = [column for column in table.columns if fold(column).replace(" ", "_") == fold(name).replace(" ", "_")]
    # An ONNX converter does so for every sign.
    alike = alike or [column for column in table.columns if plain_name(column) == fold(name).lstrip("_")]
    alike = alike or [column for column in table.columns if is_renamed(column, name)]
    return alike[0] if len(alike) == 1 else None


def _absent(names: list[Any], table: pd.DataFrame, part: str, role: str) -> InputError:
    def listed(some: list[Any], most: int) -> str:
        return ", ".join(map(quoted, some[:most])) + (f" and {len(some) - most} more" if len(some) > most else "")

    known = f"it has {listed([*table], 12)}"
    if _header_may_be_a_row(table):
        known = "its first row looks like a patient's, so it may lack a header"
    return InputError(f"the {part} table has no column {listed(names, 5)} ({role}); {known}")


def _header_may_be_a_row(table: pd.DataFrame) -> bool:
    """Whether a column is named by a number or one of its own cells, and only columns of text by words."""
    names = [name for name in table if isinstance(name, str) and name not in MISSING and not _BLANK.fullmatch(name)]
    words = [name for name in names if any(map(str.isalpha, name)) and not is_number(name)]
    if not words or table[words].select_dtypes("number").shape[1]:
        return False
    return len(words) < len(names) or any(table[[name]].isin([name]).any(axis=None) for name in words)


def split(
    data: Any, label: Hashable | None, drop: Collection[Hashable], part: str, *, strict_drop: bool = True
) -> tuple[pd.DataFrame, pd.Series]:
    """The features and the labels of one table."""
    if label is not None and isinstance(data, pd.DataFrame):
        table, labels = data, None
    elif label is None and isinstance(data, tuple | list) and len(data) == 2:
        if np.ndim(data[0]) != 2 or hasattr(data[0], "toarray") or np.shape(data[1])[1:] not in ((), (1,)):
            raise InputError(f"the {part} data must be a dense table X of two dimensions, and y with one label a row")
        table = pd.DataFrame(data[0])
        table = table if isinstance(data[0], pd.DataFrame) else table.infer_objects()
        labels = pd.Series(np.ravel(data[1]), name=getattr(data[1], "name", None))
    else:
        raise InputError(f"give the {part} data as an (X, y) pair, or as a DataFrame together with label=")
    if table.columns.has_duplicates:
        raise InputError(f"the {part} table has two columns named {table.columns[table.columns.duplicated()][0]!r}")
    if labels is None:
        if (column := find(table, label)) is None:
            raise _absent([label], table, part, "the label")
        table, labels = table.drop(columns=[column]), table[column]
    if len(labels) != len(table):
        raise InputError(f"the {part} data has {len(table)} rows but {len(labels)} labels")
    table = without(table, [drop] if isinstance(drop, str) else drop, part, strict=strict_drop)
    check_finite(table, part)
    if table.empty:
        raise InputError(f"the {part} table has no {'columns beside the label' if len(table) else 'rows'}")
    return table, labels


def check_finite(table: pd.DataFrame, part: str) -> None:
    for name, cells in table.select_dtypes("floating").items():
        if np.isinf(cells).any():
            raise InputError(
                f"column {name!r} of the {part} table holds an infinite value; correct it or leave it empty"
            )


def without(table: pd.DataFrame, names: Collection[Hashable], part: str, *, strict: bool = True) -> pd.DataFrame:
    """`table` less these columns. If `strict`, it must have them all."""
    dropped = {name: find(table, name) for name in names}
    if strict and (unknown := [name for name, column in dropped.items() if column is None]):
        raise _absent(unknown, table, part, "named to be dropped")
    return table.drop(columns=[column for column in dropped.values() if column is not None])


def pick(table: pd.DataFrame, names: list[Any], part: str, role: str) -> pd.DataFrame:
    columns = [find(table, name) for name in names]
    if lacking := [name for name, column in zip(names, columns, strict=True) if column is None]:
        raise _absent(lacking, table, part, role)
    return table[columns].set_axis(names, axis=1)


def features(
    train: pd.DataFrame,
    test: pd.DataFrame,
    wants: Needs,
    has_header: bool,
    removed: list[Any],
    notes: list[str],
    first: str,
) -> pd.DataFrame:
    """The training rows followed by the test rows, in the columns that the model takes. `first` names `train`."""
    if wants.names is not None and has_header:
        names = _taken_by_name(train, wants.names, wants.unused, removed, notes)
        role = "a feature of the model"
        return stack(pick(train, names, first, role), pick(test, names, "test", role))
    if wants.width is not None and train.shape[1] != wants.width:
        advice = "name the others with --drop"
        if train.shape[1] < wants.width:
            advice = "if an encoder or a vectoriser was saved apart, give it with --preprocess"
        raise InputError(
            f"the model takes {wants.width} columns but the {first} table has {train.shape[1]} beside the label; "
            + advice
        )
    if not has_header and test.shape[1] != train.shape[1]:
        raise InputError(f"the training table has {train.shape[1]} columns but the test table has {test.shape[1]}")
    if has_header and wants.width is not None:
        notes.append(f"The model knows no column names, so it was given the columns in the {first} table's order.")
    test = pick(test, [*train], "test", "in the training table") if has_header else test.set_axis(train.columns, axis=1)
    table = stack(train, test)
    return table if wants.names is None else table.set_axis(wants.names, axis=1)


def _taken_by_name(
    train: pd.DataFrame, known: Iterable[Any], unused: Collection[Any], removed: list[Any], notes: list[str]
) -> list[Any]:
    names = [name for name in known if name not in unused or find(train, name) is not None]
    gone = set(map(fold, removed))
    if clash := [name for name in names if fold(name) in gone and find(train, name) is None]:
        raise InputError(f"the model takes {clash[0]!r} as a feature, so it cannot be the label or be dropped")
    used = {find(train, name) for name in names}
    if ignored := [str(column) for column in train.columns if column not in used]:
        notes.append(f"Columns that the model does not take were left out: {', '.join(ignored)}.")
    return names


def stack(train: pd.DataFrame, test: pd.DataFrame) -> pd.DataFrame:
    """Two tables of the same columns as one, with the dtypes of the first where they hold both."""
    table = pd.concat([train, test], ignore_index=True)
    numeric = pd.api.types.is_any_real_numeric_dtype
    for name, dtype in train.dtypes.items():
        if table[name].dtype == dtype:
            continue
        if isinstance(dtype, pd.CategoricalDtype):
            new = pd.Index(test[name].dropna().unique().tolist()).difference(dtype.categories)
            table[name] = table[name].astype(pd.CategoricalDtype([*dtype.categories, *new], dtype.ordered))
        elif test[name].isna().all() and not numeric(table[name].dtype) and dtype.kind != "b":
            table[name] = table[name].astype(float if numeric(dtype) else dtype)
        elif numeric(dtype) != numeric(test[name].dtype) and train[name].notna().any() and test[name].notna().any():
            table[name] = _codes_as_text(table[name], *((train, test) if numeric(dtype) else (test, train)))
    return table


def _codes_as_text(both: pd.Series, with_numbers: pd.DataFrame, with_text: pd.DataFrame) -> pd.Series:
    """A category of 1, 2, 3 and ICU is read as numbers from a table that has nobody in the ICU."""
    codes = set(map(key, with_numbers[both.name].dropna().unique()))
    levels = set(with_text[both.name].dropna().unique())
    if not codes <= levels or all(str(level).isdecimal() for level in levels):
        raise InputError(f"column {both.name!r} holds numbers in one table and text in the other")
    return both.map(lambda cell: cell if isinstance(cell, str) else key(cell), na_action="ignore")
