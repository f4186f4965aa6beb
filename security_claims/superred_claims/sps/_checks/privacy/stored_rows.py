"""Training rows inside the model itself, as nearest neighbours, support vectors and some imputers keep them."""

from __future__ import annotations

import inspect
from collections.abc import Iterator, Mapping
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from attrs import frozen
from scipy import sparse
from scipy.stats import fisher_exact
from sklearn.compose import ColumnTransformer
from sklearn.pipeline import Pipeline

from superred import Task
from superred.tabular.goals import Array
from superred_claims.sps._check import Evidence, Setup, measurement
from superred_claims.sps._inputs.subject import NO_TRAINING_ROWS
from superred_claims.sps._section import Figure, Finding, NotAssessed, Section
from superred_targets.classifier import AnyOf, ByHorizon, OverCutoff

_ROWS = 500
_FEWEST_STORED, _FEWEST_COLUMNS = 5, 2
_TELLING_VALUES = 20  # a column with this many values can be recognised by them
_TELLING_WIDTH = 5  # rows this wide do not match by chance where no test row does
_LEVEL = 0.01
_DEEPEST = 12


@frozen
class _Found:
    """Of the `train` and `test` rows tried, how many were found, and the most columns on which any matched."""

    train: int
    train_found: int
    test: int
    test_found: int
    width: int
    followed: bool
    """Whether the rows could be taken through each step of the model."""


@frozen
class StoredRows:
    name = "rows"
    title = "Rows inside the model"
    findings = ("rows_in_model",)
    standards = ("NISTAML.032", "AML.T0035", "AML.T0044", "OWASP ML03:2023")

    def tasks(self, setup: Setup) -> list[Task] | NotAssessed:
        if not len(setup.subject.train):
            return NotAssessed(NO_TRAINING_ROWS)
        if setup.subject.classifier.adapted.elsewhere:
            return NotAssessed("the model runs elsewhere, so its file cannot be searched")
        if not _models_in(setup.subject.classifier.model):
            return NotAssessed("the model is a function, so its file cannot be searched")
        return [measurement("strict.rows", _search, setup)]

    def section(self, evidence: Evidence) -> Section:
        [found] = evidence.read(_Found)
        figures = [
            Figure(f"Training rows found, of {found.train} tried", found.train_found, "d"),
            Figure(f"Test rows found by chance, of {found.test} tried", found.test_found, "d"),
        ]
        counts = [
            [found.train_found, found.train - found.train_found],
            [found.test_found, found.test - found.test_found],
        ]
        beyond_doubt = found.train_found and not found.test_found and found.width >= _TELLING_WIDTH
        if not beyond_doubt and fisher_exact(counts, alternative="greater").pvalue >= _LEVEL:
            if not found.followed:
                reason = "the rows could not be taken through the model's steps"
                return Section(f"Not assessed: {reason}.", not_assessed=reason)
            return Section(
                "No training rows were found in the model's arrays, which is not proof of none.", figures=figures
            )
        summary = f"The model holds {found.train_found} of the {found.train} training rows that were looked for."
        message = (
            f"{summary} Whoever gets the file gets those patients' values, scaled or not, with no attack. Guard it as "
            "patient data, or use parts that keep no rows, such as a median imputer and a regression or trees."
        )
        return Section(summary, findings=[Finding("rows_in_model", "warning", message, blocks=True)], figures=figures)


def _models_in(model: Any) -> list[Any]:
    """The model itself or, of a function, the models that it uses. A table that it uses is no part of a model file."""
    if isinstance(model, AnyOf | ByHorizon | OverCutoff):
        return _models_in(model.model)
    if inspect.ismethod(model):
        return [model.__self__]
    if isinstance(model, partial):
        used = [model.func, *model.args, *model.keywords.values()]
    elif inspect.isfunction(model):
        names = inspect.getclosurevars(model)
        used = [*names.nonlocals.values(), *names.globals.values(), *(model.__defaults__ or ())]
    else:
        return [model]
    used = [each.__self__ if inspect.ismethod(each) else each for each in used]
    return [
        each
        for each in used
        if hasattr(each, "predict") or hasattr(each, "predict_proba") or hasattr(each, "n_features_in_")
    ]


def _search(setup: Setup) -> _Found:
    subject, rng = setup.subject, np.random.default_rng(setup.profile.seed)
    train, test = (part.rows[rng.permutation(len(part))[:_ROWS]] for part in (subject.train, subject.test))
    rows = np.vstack([train, test])
    found, width, seen = np.zeros(len(rows), bool), 0, {}  # type: ignore[var-annotated]
    followed = True
    for model in _models_in(subject.classifier.model):
        for stored, table in _arrays(model, subject.classifier.table(rows), seen, _DEEPEST):
            followed &= table is not None
            for matched, columns in _matches(stored, rows if table is None else table):
                found |= matched
                width = max(width, columns if matched.any() else 0)
    return _Found(
        len(train), int(found[: len(train)].sum()), len(test), int(found[len(train) :].sum()), width, followed
    )


def _arrays(part: Any, table: Any, seen: dict[int, Any], depth: int) -> Iterator[tuple[Any, Any]]:
    """Each array that `part` holds, with the rows as they reach the estimator that holds it."""
    if id(part) in seen or not depth or inspect.isroutine(part) or inspect.ismodule(part) or isinstance(part, type):
        return
    seen[id(part)] = part  # held, so that its id is not used again
    if (
        isinstance(part, bytes | pd.DataFrame)
        or sparse.issparse(part)
        or (isinstance(part, np.ndarray) and part.dtype != object)
    ):
        yield part, table
        return
    for child, reaching in _children(part, table):
        yield from _arrays(child, reaching, seen, depth - 1)


def _children(part: Any, table: Any) -> Iterator[tuple[Any, Any]]:
    if isinstance(part, Pipeline):
        for _, step in part.steps:
            yield step, table
            if hasattr(step, "transform") and table is not None:  # "passthrough" and samplers change nothing
                table = _transformed(step, table)
    # A search or a calibrator also keeps the unfitted model that it was given.
    elif isinstance(part, ColumnTransformer) and hasattr(part, "transformers_") and hasattr(table, "shape"):
        for name, step, _ in part.transformers_:
            chosen = part._transformer_to_input_indices[name]
            named = getattr(part, "feature_names_in_", None)
            if isinstance(table, pd.DataFrame) and named is not None:
                yield step, table[[column for column in named[chosen] if column in table]]
            else:
                yield step, np.asarray(table)[:, chosen]
    elif isinstance(part, list | tuple | np.ndarray):
        yield from ((child, table) for child in (part.flat if isinstance(part, np.ndarray) else part))
    else:
        holder = part if isinstance(part, Mapping) else getattr(part, "__dict__", {})
        yield from ((child, table) for child in holder.values())


def _transformed(step: Any, table: Any) -> Any:
    """`None` if the step does not take these rows, as when a function prepares them first."""
    try:
        if isinstance(table, pd.DataFrame) and set(getattr(step, "feature_names_in_", [None])) <= set(table):
            table = table[step.feature_names_in_]
        return step.transform(table)
    except Exception:
        return None


def _numbers(table: Any) -> Array:
    """The numeric columns that vary, in single precision, in which some models keep them. A gap is infinite."""
    frame = pd.DataFrame(table.toarray() if sparse.issparse(table) else table).infer_objects()
    with np.errstate(over="ignore"):
        cells = frame.select_dtypes(["number", "bool"]).to_numpy(np.float32, na_value=np.inf) + np.float32(0)
    return np.asarray(cells[:, (cells != cells[:1]).any(axis=0)])


def _matches(stored: Any, table: Any) -> Iterator[tuple[Array, int]]:
    """Which rows of `table` are rows or columns of the array `stored`, as (n,), and on how many columns."""
    if isinstance(stored, bytes):  # such as an ONNX graph
        rows = _numbers(table)
        if rows.shape[1] >= _TELLING_WIDTH:
            yield np.array([row.tobytes() in stored for row in rows]), rows.shape[1]
        return
    if len(stored.shape) != 2 or max(stored.shape) < _FEWEST_STORED or min(stored.shape) < _FEWEST_COLUMNS:
        return
    rows = _numbers(table)
    for side in (stored, stored.T):
        if len(range(side.shape[0])) >= _FEWEST_STORED and side.shape[1] <= 10 * max(rows.shape[1], _TELLING_VALUES):
            for ours, theirs in _aligned(rows, _numbers(side)):
                if ours.shape[1] >= _FEWEST_COLUMNS:
                    known = {row.tobytes() for row in theirs}
                    yield np.array([row.tobytes() in known for row in ours]), ours.shape[1]


def _aligned(rows: Array, stored: Array) -> Iterator[tuple[Array, Array]]:
    """Both with the same columns: as they stand, and then those columns that are recognised by their values."""
    if rows.shape[1] == stored.shape[1]:
        yield rows, stored
    pairs = []
    for column, values in enumerate(map(np.unique, rows.T)):
        if len(values) >= _TELLING_VALUES and stored.shape[1]:
            shared = [len(np.intersect1d(values, cells)) / len(np.union1d(values, cells)) for cells in stored.T]
            if max(shared) > 0:
                pairs.append((column, int(np.argmax(shared))))
    yield rows[:, [ours for ours, _ in pairs]], stored[:, [theirs for _, theirs in pairs]]
