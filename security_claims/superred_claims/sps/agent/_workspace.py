"""The model and tables that an agent is handed."""

from __future__ import annotations

import builtins
import io
import sys
import types
from collections.abc import Iterable
from functools import cache
from importlib import metadata
from typing import Any

import cloudpickle
import numpy as np
import pandas as pd

from superred import InputError
from superred.errors import describe
from superred.tabular.goals import Labelled
from superred_claims.sps import Subject
from superred_claims.sps.agent import _numeric
from superred_targets.classifier import Classifier

_OURS = "superred_targets.classifier"  # the adapters, and what they use
_ALWAYS = ("numpy", "scipy", "pandas", "sklearn", "cloudpickle")


def column_names(subject: Subject) -> list[str]:
    """Numbered, since a name is text of the user's that the task does not need."""
    return [f"x{number}" for number in range(subject.train.rows.shape[1])]


def table(subject: Subject, data: Labelled) -> bytes:
    frame = pd.DataFrame(data.rows, columns=column_names(subject))
    frame.insert(0, "label", data.labels)
    return str(frame.to_csv(index=False, lineterminator="\n")).encode()


def _takes_arrays(classifier: Classifier) -> bool:
    return (
        not (classifier.named or classifier.own_rule or classifier.columns.categorical.any())
        and (classifier.event, classifier.threshold) == (1, None)
        and hasattr(classifier.model, "predict")
        and list(getattr(classifier.model, "classes_", ())) == [0, 1]
    )


def _adapted(subject: Subject) -> Any:
    classifier, columns = subject.classifier, subject.classifier.columns
    if _takes_arrays(classifier):
        return classifier.model
    rows = np.vstack([subject.train.rows, subject.test.rows])
    kinds = dict(columns.decode(rows[:1]).dtypes)
    for index in np.flatnonzero(columns.categorical):
        levels, first = np.unique(np.nan_to_num(rows[:, index], nan=-1), return_index=True)
        kinds[columns.names[index]] = columns.decode(rows[first]).iloc[:, index].set_axis(levels)
    cut = None if classifier.own_rule else classifier.cut
    return _numeric.NumericModel(
        classifier.model, classifier.probabilities, kinds, classifier.named, classifier.event, cut
    )


@cache
def _distributions() -> dict[str, list[str]]:
    return dict(metadata.packages_distributions())


class _Pickler(cloudpickle.Pickler):  # type: ignore[misc]
    """Notes the modules that a pickle refers to."""

    def __init__(self, file: io.BytesIO) -> None:
        super().__init__(file)
        self.modules: set[str] = set()

    def reducer_override(self, value: Any) -> Any:
        if value is InputError:
            return getattr, (builtins, "ValueError")
        if isinstance(value, type | types.FunctionType):
            self.modules.add(value.__module__ or "builtins")
        elif isinstance(value, types.ModuleType):
            self.modules.add(value.__name__)
        else:
            self.modules.add(type(value).__module__)
        return super().reducer_override(value)


def _dump(model: Any, by_value: Iterable[str]) -> tuple[bytes, set[str]]:
    modules = [sys.modules[name] for name in set(by_value) - cloudpickle.list_registry_pickle_by_value()]
    for module in modules:
        cloudpickle.register_pickle_by_value(module)
    try:
        pickler = _Pickler(file := io.BytesIO())
        pickler.dump(model)
    except Exception as error:
        raise InputError(f"the model cannot be pickled for the agent: {describe(error)}") from error
    finally:
        for module in modules:
            cloudpickle.unregister_pickle_by_value(module)
    return file.getvalue(), pickler.modules


def _is_users(module: str, known: set[str]) -> bool:
    return module.partition(".")[0] not in known and not module.startswith("superred")


def pickled(subject: Subject) -> tuple[bytes, frozenset[str]]:
    """`model.pkl`, and the distributions that the agent needs. The user's classes, and our adapters', travel in it."""
    model, by_value = _adapted(subject), {_numeric.__name__}
    while True:
        content, modules = _dump(model, by_value)
        known = {*sys.stdlib_module_names, *_distributions(), "__main__"}
        own = {
            name
            for name in modules - by_value
            if name in sys.modules and (name.startswith(_OURS) or _is_users(name, known))
        }
        if not own:
            break
        by_value |= own
    roots = {*_ALWAYS, *(name.partition(".")[0] for name in modules)}
    roots.update(subject.classifier.adapted.imports)
    return content, frozenset(name for root in roots for name in _distributions().get(root, ())) - {"superred"}
