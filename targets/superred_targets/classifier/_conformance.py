"""A check that an adapter's author can run."""

from __future__ import annotations

import os
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from attrs import evolve

from superred import InputError
from superred.typing import Array
from superred_targets.classifier._internals import read_internals
from superred_targets.classifier._model import Classifier
from superred_targets.classifier._recipe import read_recipe
from superred_targets.classifier.adapters import ModelAdapter, ModelFile, load_model
from superred_targets.classifier.adapters._lookup import adapters

_TOLERANCE = 1e-6


def check_adapter(name: str, model: Any, table: Any, labels: Any, risks: Any) -> None:
    """Check that an installed adapter is true to a model.

    Internals and an unfitted copy are optional, but must work if the adapter offers them.

    Args:
        name: The adapter's.
        model: A fitted object, or the path of its file.
        table: Rows for the model.
        labels: Their labels (n,), of 0 and 1.
        risks: The second class's probabilities (n,), as the library itself gives them.

    Raises:
        AssertionError: With what the adapter got wrong.
    """
    _require(name in adapters(), f"{name!r} is not among the installed adapters: {sorted(adapters())}")
    _check_declines(adapters()[name])
    try:
        if isinstance(model, str | os.PathLike):
            model = load_model(model, trust_pickle=True)
        chosen = next((each for each, adapter in adapters().items() if adapter.wrap(model) is not None), None)
        _require(chosen == name, f"the model goes to the adapter {chosen!r}; see to `wrap` and `priority`")
        classifier = Classifier.of(model, table)
        _require(bool(classifier.adapted.name.strip()), "the model has no name")
        rows = classifier.encode(pd.DataFrame(table).set_axis(classifier.columns.names, axis=1))
        risks = np.asarray(risks, float)
        _require_same(classifier.risk(rows), risks, "the adapter's risks differ from the library's")
        _require_same(classifier.risk(rows[-1:]), risks[-1:], "a row's risk changes when it is asked about alone")
        if classifier.adapted.internals is not None:
            _check_internals(classifier, rows)
        if classifier.adapted.unfitted is not None:
            _check_refit(classifier, rows, np.asarray(labels, int))
    except InputError as error:
        raise AssertionError(str(error)) from error


def _check_declines(adapter: ModelAdapter) -> None:
    _require(adapter.wrap(object()) is None, "`wrap` must return None for another library's model")
    for content in (b"", b"age,label\n61,0\n", bytes(range(255, 0, -1))):
        try:
            declined = adapter.load(ModelFile(path=Path("other"), content=content)) is None
        except Exception:
            declined = False
        _require(declined, f"`load` must return None for another kind of file, such as {content[:12]!r}")


def _check_internals(classifier: Classifier, rows: Array) -> None:
    for event in (1, 0):
        oriented = evolve(classifier, event=event)
        internals = read_internals(oriented)
        if isinstance(internals, str):
            raise AssertionError(f"nothing can be proved for class {event}: {internals}")
        _require(internals.explains(rows, oriented.risk(rows)), "the internals do not give the table's risks")


def _check_refit(classifier: Classifier, rows: Array, labels: Array) -> None:
    recipe = read_recipe(classifier)
    if isinstance(recipe, str):
        raise AssertionError(f"the model cannot be refitted: {recipe}")
    before = classifier.risk(rows)
    first, second = (recipe(rows, labels, seed=0)(rows) for _ in range(2))
    _require_same(first, second, "two refits with one seed differ")
    opposite = recipe(rows, 1 - labels, seed=0)(rows)
    _require(not np.allclose(first, opposite), "a refit does not learn from its labels")
    _require_same(classifier.risk(rows), before, "refitting changed the original model's risks")


def _require_same(found: Array, expected: Array, fault: str) -> None:
    difference = float(np.abs(found - expected).max())
    _require(difference <= _TOLERANCE, f"{fault}, by up to {difference:.2g}")


def _require(condition: bool, fault: str) -> None:
    if not condition:
        raise AssertionError(fault)
