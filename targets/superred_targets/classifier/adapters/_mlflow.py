"""An MLflow model's folder. The file inside goes to its own adapter, so MLflow is needed only for a custom model."""

from __future__ import annotations

import json
import os
import sys
from collections.abc import Hashable
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from attrs import evolve, frozen

from superred import InputError
from superred.files import read_text
from superred_targets.classifier._cells import as_type
from superred_targets.classifier.adapters import (
    Adapted,
    Features,
    ModelAdapter,
    ModelFile,
    Needs,
    adapt,
    load_model,
    require,
)

# By flavour, the key that names its file.
_FILES = dict.fromkeys(("xgboost", "lightgbm", "catboost", "statsmodels", "onnx"), "data")
_FILES |= {"sklearn": "pickled_model", "pytorch": "model_data"}
_DTYPES = {"double": "float64", "float": "float32", "long": "int64", "integer": "int32", "boolean": "bool"}


@frozen(eq=False, slots=False)
class Signed:
    """A `model` that knows its columns only by position, with the `names` that its signature gives them."""

    model: Any
    names: list[str]


@frozen(eq=False, slots=False)
class Custom:
    """A `model` as MLflow serves it, with the type of each column in its `signature`."""

    model: Any
    signature: dict[str, str]

    def risks(self, table: Any) -> Any:
        """MLflow refuses a column of another type, and a file's 61 may have been 61.0."""
        types = {name: _DTYPES[kind] for name, kind in self.signature.items() if kind in _DTYPES}
        # An optional column of integers may have blanks, and MLflow is the judge of those.
        typed = {name: as_type(table[name], kind) for name, kind in types.items() if _is_full(table[name], kind)}
        try:
            return self.model.predict(table.assign(**typed) if typed else table)
        except Exception as error:
            if "Failed to enforce schema" not in str(error):
                raise
            # That message quotes patients' rows before its cause.
            raise ValueError(f"its signature refuses the rows: {str(error).rpartition('Error: ')[2]}") from None


def _is_full(cells: pd.Series, kind: str) -> bool:
    return "float" in kind or bool(cells.notna().all())


def _load(file: ModelFile) -> object | None:
    folder = file.path.parent if file.path.name == "MLmodel" else file.path
    if not (folder / "MLmodel").is_file():
        return None
    import yaml

    saved = yaml.safe_load(read_text(folder / "MLmodel"))
    flavours = saved.get("flavors") if isinstance(saved, dict) else None
    if not isinstance(flavours, dict) or not flavours:
        raise InputError("its MLmodel file lists no flavors; log the model again")
    signature = _signature(saved)
    flavour = next((name for name in _FILES if name in flavours), None)
    if flavour is None:
        return Custom(_served(folder, file.trust_pickle), signature)
    if file.trust_pickle and (code := flavours[flavour].get("code")):
        sys.path.insert(0, str(_inside(folder, code)))
    inner = _inside(folder, flavours[flavour].get(_FILES[flavour]))
    if flavour == "pytorch":
        inner = next((path for path in (inner / "model.pt2", inner / "model.pth") if path.exists()), inner)
    if not inner.is_file() or inner.name == "MLmodel":
        raise InputError(f"it lacks {inner.name}, the model that its MLmodel file names; copy the whole folder")
    model = load_model(inner, trust_pickle=file.trust_pickle)
    wants = adapt(model).needs
    return Signed(model, list(signature)) if wants.names is None and wants.width == len(signature) else model


def _signature(saved: dict[str, Any]) -> dict[str, str]:
    """The type of each named column."""
    columns = json.loads((saved.get("signature") or {}).get("inputs") or "[]")
    named = [each for each in columns if isinstance(each.get("name"), str)]
    return {each["name"]: each["type"] for each in named if each["type"] != "tensor"}


def _inside(folder: Path, name: Any) -> Path:
    if not isinstance(name, str) or Path(name).is_absolute() or ".." in Path(name).parts:
        raise InputError(f"its MLmodel file must name a file in the folder; it names {name!r}")
    return folder.resolve() / name


def _served(folder: Path, trusted: bool) -> Any:
    if not trusted:
        raise InputError("this MLflow model runs its own code; pass --trust-pickle if you trust its source")
    os.environ.setdefault("MLFLOW_DISABLE_TELEMETRY", "true")
    return require("mlflow.pyfunc", "an MLflow model of this flavour").load_model(str(folder.resolve()))


def _wrap(model: Any) -> Adapted | None:
    if isinstance(model, Signed):
        return _with_names(adapt(model.model), model.names)
    if type(model).__module__ == "mlflow.pyfunc" and hasattr(model, "metadata"):
        schema = model.metadata.get_input_schema()
        named = schema is not None and schema.has_input_names() and not schema.is_tensor_spec()
        model = Custom(model, {each["name"]: each["type"] for each in schema.to_dict()} if named else {})
    if not isinstance(model, Custom):
        return None
    text: dict[Hashable, list[Any]] = {name: [] for name, kind in model.signature.items() if kind == "string"}
    whole = frozenset(name for name, kind in model.signature.items() if kind in ("long", "integer", "boolean"))
    needs = Needs(names=list(model.signature) or None, width=len(model.signature) or None, categories=text, whole=whole)
    return Adapted(name="MLflow model", probabilities=model.risks, needs=needs, imports=("mlflow",))


def _with_names(inner: Adapted, names: list[str]) -> Adapted:
    wants = inner.needs
    # Such a model's categories need a DataFrame, whose names it ignores.
    bare = pd.DataFrame if wants.unplaced_levels or (wants.wants_category_dtype and wants.categories) else np.asarray

    def ask(method: Any) -> Any:
        return partial(_unnamed, method, bare) if callable(method) else method

    def read(method: Any) -> Any:
        return method and partial(_read_unnamed, method, bare)

    def keyed(by_position: Any) -> Any:
        return {names[position]: value for position, value in by_position.items()}

    needs = evolve(
        wants,
        names=names,
        unused=frozenset(),
        whole=frozenset(keyed(dict.fromkeys(wants.whole))),
        verbatim=frozenset(keyed(dict.fromkeys(wants.verbatim))),
        unplaced_levels=[(list(keyed(dict.fromkeys(keys))), levels) for keys, levels in wants.unplaced_levels],
        **{part: keyed(getattr(wants, part)) for part in ("categories", "level_order", "missing_markers", "respell")},
    )
    asks = {part: ask(getattr(inner, part)) for part in ("probabilities", "predict", "scores", "risk_by", "doubts")}
    reads = {part: read(getattr(inner, part)) for part in ("internals", "score_internals")}
    return evolve(inner, needs=needs, **asks, **reads)


def _unnamed(method: Any, bare: Any, table: Any, *more: Any) -> Any:
    return method(bare(table), *more)


def _read_unnamed(method: Any, bare: Any, features: Features, *more: Any) -> Any:
    return method(evolve(features, steps=(*features.steps, bare)), *more)


ADAPTER = ModelAdapter(load=_load, wrap=_wrap, formats="MLflow (its folder)", priority=-1)
