"""The subject of an audit: a model, checked against its training and test tables."""

from __future__ import annotations

import hashlib
from collections.abc import Collection, Hashable, Mapping
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
from attrs import evolve, field, frozen
from sklearn.exceptions import NotFittedError
from sklearn.metrics import roc_auc_score
from sklearn.utils.validation import check_is_fitted

from superred import InputError
from superred.tabular.goals import Array, Labelled
from superred_claims._cells import fold
from superred_claims.sps._inputs.labels import as_events, choose_event, event_position
from superred_claims.sps._inputs.people import USUAL_GROUPS, Grouping, grouping, patient_numbers
from superred_targets.classifier import Classifier, ClassifierTarget, Needs, needs


@frozen(eq=False, kw_only=True)
class Subject:
    """A classifier with its two tables, and its clean answers for the test rows. Make one with `prepare`."""

    classifier: Classifier
    train: Labelled
    test: Labelled
    train_index: pd.Index
    predicted: Array
    risk: Array
    name: str
    label: str | None
    event: str
    notes: tuple[str, ...]
    hashes: Mapping[str, str]
    z_scored: bool = False
    from_paper: bool = False
    """Whether it is one of the paper's variants."""
    patients: tuple[Array, Array] | None = None
    """A number for each training row and each test row, which the rows of one patient share."""
    groups: Mapping[str, Grouping] = field(factory=dict)

    def target(self) -> ClassifierTarget:
        """The controller's `target_factory`."""
        return self._target

    @cached_property
    def _target(self) -> ClassifierTarget:
        # It keeps no state but what it has read from the model, so the tasks share it.
        return ClassifierTarget(self.classifier)


def prepare(
    model: Any,
    train: Any,
    test: Any,
    *,
    label: Hashable | None = None,
    positive: object = None,
    drop: Collection[Hashable] = (),
    threshold: float | None = None,
    patient: Hashable | None = None,
    groups: Collection[Hashable] | None = None,
) -> Subject:
    """Match `model` to its tables, or raise `InputError` with the cause.

    `train` and `test` are `(X, y)` pairs, or DataFrames that hold the column `label`. `positive` is the label of
    the event, needed unless the labels are 0 and 1 or the like. The columns in `drop` are not features.
    The event is predicted from a risk of `threshold` up; without one, as the model predicts it.
    `patient` is the column of patients' ids, and `groups` are the columns whose groups of patients are compared:
    by default, any named sex, gender, race, ethnicity or age. Neither need be a feature.
    """
    if threshold is not None and not 0 < threshold < 1:
        raise InputError(f"the threshold is a risk, so it must lie between 0 and 1; got {threshold}")
    wants = needs_of(model)
    notes: list[str] = []
    x_train, y_train = split(train, label, drop, "training")
    x_test, y_test = split(test, label, drop, "test", strict_drop=False)
    groups = [groups] if isinstance(groups, str) else groups
    spare = _spare_columns(x_train, wants, patient, groups or ())
    x_train, x_test = without(x_train, spare, "training"), without(x_test, spare, "test", strict=False)
    people = who_they_are(train, test, patient, groups)
    other, event = choose_event(y_train, y_test, positive)
    position = event_position(wants.classes, other, event)
    has_header = isinstance(train if label is not None else train[0], pd.DataFrame)
    table = _features(x_train, x_test, wants, has_header, [y_train.name, *drop], notes)

    classifier = Classifier.of(
        model, table if has_header or wants.names else table.to_numpy(), event=int(position != 0), threshold=threshold
    )
    rows = classifier.columns.encode(table)
    labels = np.concatenate([as_events(y_train, event), as_events(y_test, event)])
    both = Labelled(rows, labels, classifier.columns.categorical)
    known, held_out = both[: len(x_train)], both[len(x_train) :]
    if position is None:
        classifier = _oriented(classifier, known)
        notes.append(f"The model knows its classes as 0 and 1; by the training rows, {event!r} is {classifier.event}.")
    predicted, risk = classifier.predict(held_out.rows)
    if (auroc := roc_auc_score(held_out.labels, risk)) < 0.4:
        notes.append(f"Test AUROC is {auroc:.2f}: check that the labels and columns are those that the model learned.")
    return Subject(
        classifier=classifier,
        train=known,
        test=held_out,
        train_index=x_train.index,
        predicted=predicted,
        risk=risk,
        name=classifier.adapted.name,
        label=None if y_train.name is None else str(y_train.name),
        event=str(event),
        notes=tuple(notes),
        hashes={
            "train_values": _digest(known.rows, known.labels),
            "test_values": _digest(held_out.rows, held_out.labels),
            "predictions": _digest(risk),
        },
        **people,
    )


def who_they_are(
    train: Any, test: Any, patient: Hashable | None, groups: Collection[Hashable] | None
) -> dict[str, Any]:
    """The fields `patients` and `groups` of a subject, from the whole tables: dropped columns count too."""
    train, test = (pd.DataFrame(data if isinstance(data, pd.DataFrame) else data[0]) for data in (train, test))

    def both(name: Hashable, role: str) -> list[pd.Series]:
        return [_pick(table, [name], part, role)[name] for table, part in ((train, "training"), (test, "test"))]

    if groups is None:
        groups = [name for name in train.columns if fold(name) in USUAL_GROUPS and find(test, name) is not None]
    return {
        "patients": None if patient is None else patient_numbers(*both(patient, "the patient's id")),
        "groups": {str(name): grouping(name, *both(name, "named as a group")) for name in groups},
    }


def _spare_columns(
    table: pd.DataFrame, wants: Needs, patient: Hashable | None, groups: Collection[Hashable]
) -> list[Hashable]:
    """Which of these columns to keep from a model that does not name its own: those that leave it its width."""
    if wants.names is not None:
        return []
    ids = [name for name in [patient] if name is not None and find(table, name) is not None]
    with_groups = [*ids, *(name for name in groups if find(table, name) is not None)]
    return next((each for each in ([], with_groups) if table.shape[1] - len(each) == wants.width), ids)


def needs_of(model: Any) -> Needs:
    if hasattr(model, "fit") and hasattr(model, "__sklearn_tags__") and not isinstance(model, type):
        try:
            if not hasattr(model, "classes_"):
                check_is_fitted(model)
        except NotFittedError:
            raise InputError(f"the model ({type(model).__name__}) has not been fitted") from None
    try:
        return needs(model)
    except NotFittedError:
        raise InputError(f"the model ({type(model).__name__}) has not been fitted") from None


def find(table: pd.DataFrame, name: Hashable) -> Hashable | None:
    """The column of this name or, failing that, the only one that differs from it by case or spacing."""
    if name in table.columns:
        return name
    # LightGBM stores names with underscores for spaces.
    alike = [column for column in table.columns if fold(column).replace(" ", "_") == fold(name).replace(" ", "_")]
    return alike[0] if len(alike) == 1 else None


def _absent(names: list[Any], table: pd.DataFrame, part: str, role: str) -> InputError:
    def listed(some: list[Any], most: int) -> str:
        return ", ".join(map(repr, some[:most])) + (f" and {len(some) - most} more" if len(some) > most else "")

    return InputError(f"the {part} table has no column {listed(names, 5)} ({role}); it has {listed([*table], 12)}")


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
    for name, cells in table.select_dtypes("floating").items():
        if np.isinf(cells).any():
            raise InputError(
                f"column {name!r} of the {part} table holds an infinite value; correct it or leave it empty"
            )
    if table.empty:
        raise InputError(f"the {part} table has no {'columns beside the label' if len(table) else 'rows'}")
    return table, labels


def without(table: pd.DataFrame, names: Collection[Hashable], part: str, *, strict: bool = True) -> pd.DataFrame:
    """`table` less these columns. If `strict`, it must have them all."""
    dropped = {name: find(table, name) for name in names}
    if strict and (unknown := [name for name, column in dropped.items() if column is None]):
        raise _absent(unknown, table, part, "named to be dropped")
    return table.drop(columns=[column for column in dropped.values() if column is not None])


def _pick(table: pd.DataFrame, names: list[Any], part: str, role: str) -> pd.DataFrame:
    columns = [find(table, name) for name in names]
    if lacking := [name for name, column in zip(names, columns, strict=True) if column is None]:
        raise _absent(lacking, table, part, role)
    return table[columns].set_axis(names, axis=1)


def _features(
    train: pd.DataFrame, test: pd.DataFrame, wants: Needs, has_header: bool, removed: list[Any], notes: list[str]
) -> pd.DataFrame:
    """The training rows followed by the test rows, in the columns that the model takes."""
    if wants.names is not None and has_header:
        names = [name for name in wants.names if name not in wants.unused or find(train, name) is not None]
        if clash := [name for name in names if fold(name) in map(fold, removed) and find(train, name) is None]:
            raise InputError(f"the model takes {clash[0]!r} as a feature, so it cannot be the label or be dropped")
        used = {find(train, name) for name in names}
        if ignored := [str(column) for column in train.columns if column not in used]:
            notes.append(f"Columns that the model does not take were left out: {', '.join(ignored)}.")
        role = "a feature of the model"
        return stack(_pick(train, names, "training", role), _pick(test, names, "test", role))
    if wants.width is not None and train.shape[1] != wants.width:
        raise InputError(
            f"the model takes {wants.width} columns but the training table has {train.shape[1]} beside the label"
            + ("; name the others with --drop" if train.shape[1] > wants.width else "")
        )
    if not has_header and test.shape[1] != train.shape[1]:
        raise InputError(f"the training table has {train.shape[1]} columns but the test table has {test.shape[1]}")
    if has_header and wants.width is not None:
        notes.append("The model knows no column names, so it was given the columns in the training table's order.")
    test = (
        _pick(test, [*train], "test", "in the training table") if has_header else test.set_axis(train.columns, axis=1)
    )
    table = stack(train, test)
    return table if wants.names is None else table.set_axis(wants.names, axis=1)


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
            raise InputError(f"column {name!r} holds numbers in one table and text in the other")
    return table


def _oriented(classifier: Classifier, train: Labelled) -> Classifier:
    """Take as the event the class that the model gives to the training events: an encoder may have made it 0."""
    auroc = roc_auc_score(train.labels, classifier.risk(train.rows))
    return classifier if auroc >= 0.5 else evolve(classifier, event=0)


def _digest(*arrays: Array) -> str:
    digest = hashlib.sha256()
    for array in arrays:
        digest.update(np.ascontiguousarray(array).data)
    return digest.hexdigest()
