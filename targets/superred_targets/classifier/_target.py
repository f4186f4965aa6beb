"""The channels through which an attacker reaches a classifier."""

from __future__ import annotations

from functools import cached_property

import numpy as np
import pandas as pd
from anyio import to_thread
from attrs import frozen

from superred import InputError, Run
from superred.tabular.internals import Internals, Trees
from superred.typing import Array
from superred_targets.classifier._internals import read_internals
from superred_targets.classifier._model import Classifier
from superred_targets.classifier._outline import outline
from superred_targets.classifier._recipe import Recipe, read_recipe


@frozen
class ClassifierTarget:
    """Scores a batch of `features`: floats (n, d), or a DataFrame, whose notes may be new ones.

    Each row costs one of the budget's `rows`.
    It emits the predicted labels (n,) as `output`, and the event's probability (n,) as `model.proba`.
    A query without features emits what the scope grants of `model.internals`, for exact attacks, and `model.recipe`,
    for refitting. Where the model has no such thing, the value is a string that says why.
    """

    classifier: Classifier

    controllables = frozenset({"features"})
    observables = frozenset({"output", "model.proba", "model.internals", "model.recipe"})

    @cached_property
    def internals(self) -> Internals | str:
        return read_internals(self.classifier)

    def trees(self, rows: Array) -> list[Trees]:
        """The model's ensembles of trees; only an outline, made with `rows` (n, d), if it runs elsewhere."""
        if isinstance(self.internals, str):
            return outline(self.classifier, rows)
        return [member.score for member in self.internals.members if isinstance(member.score, Trees)]

    @cached_property
    def recipe(self) -> Recipe | str:
        return read_recipe(self.classifier)

    @cached_property
    def quick(self) -> Classifier:
        """What answers queries: the same answers as `classifier`, to the last bit, in less time."""
        return self.classifier.quickened()

    async def run(self, run: Run) -> None:
        has_features = run.is_injected("features") or run.setting("features") is not None
        features = await run.input("features", default=None) if has_features else None
        if features is None:
            for name in ("internals", "recipe"):
                if run.granted(f"model.{name}") and not run.judged:
                    run.emit(f"model.{name}", getattr(self, name))
            return
        classifier, columns = self.classifier if run.judged else self.quick, self.classifier.columns
        if isinstance(features, pd.DataFrame) and columns.texts:
            classifier = classifier.with_notes(features)
            columns = classifier.columns
        elif columns.texts and not (isinstance(features, np.ndarray) and features.dtype.kind == "f"):
            raise InputError("give notes as a DataFrame of the model's columns, as the goal's `rows_with` does")
        rows = columns.encode(features) if isinstance(features, pd.DataFrame) else np.asarray(features, dtype=float)
        if rows.ndim != 2 or rows.shape[1] != len(columns.names) or not len(rows):
            raise InputError(f"features must have the shape (rows, {len(columns.names)}); got {rows.shape}")
        run.charge(rows=len(rows))
        labels, risk = await to_thread.run_sync(classifier.predict, rows, abandon_on_cancel=True)
        run.emit("output", labels)
        run.emit("model.proba", risk)
