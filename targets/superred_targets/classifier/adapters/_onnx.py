"""ONNX files, run by onnxruntime behind the part of scikit-learn's interface that the audit uses."""

from __future__ import annotations

import re
from collections.abc import Hashable
from typing import Any

import numpy as np
import pandas as pd
from attrs import evolve

from superred import InputError
from superred.tabular.goals import Array
from superred_targets.classifier.adapters import Adapted, ModelAdapter, ModelFile

# A file opens with its format version, and then the next of its numbered fields.
_START = re.compile(rb"\x08[\x03-\x1f][\x12\x1a\x22\x28\x32\x3a]")
_DTYPES = {"float": np.float32, "double": np.float64, "int64": np.int64, "int32": np.int32, "bool": bool}


class OnnxModel:
    """A graph with one input for the whole table, or one for each column under the column's name."""

    def __init__(self, content: bytes) -> None:
        try:
            import onnx
            import onnxruntime
        except ImportError:
            raise InputError("an ONNX model needs the onnx extra: pip install '.[onnx]' in superred's folder") from None
        options = onnxruntime.SessionOptions()
        options.log_severity_level = 4  # its errors arrive as exceptions
        self.content = content
        self._session = onnxruntime.InferenceSession(content, options, providers=["CPUExecutionProvider"])
        self._inputs = {node.name: node.type.removeprefix("tensor(")[:-1] for node in self._session.get_inputs()}
        [first, *others] = self._session.get_inputs()
        if others:
            self.feature_names_in_ = list(self._inputs)
            self.n_features_in_ = len(self._inputs)
        elif len(first.shape) == 2 and isinstance(first.shape[1], int):
            self.n_features_in_ = first.shape[1]
        self._one_row_at_a_time = bool(first.shape) and first.shape[0] == 1
        scores = [node for node in self._session.get_outputs() if "float" in node.type or "double" in node.type]
        named = [node for node in scores if "prob" in node.name.lower()] or scores
        self._outputs = [node.name for node in named]
        self.levels: dict[Hashable, list[Any]] = {name: [] for name, kind in self._inputs.items() if kind == "string"}
        self.codes: list[Hashable] = []
        for node in onnx.load_from_string(content).graph.node:
            for attribute in node.attribute:
                if attribute.name.startswith("classlabels_"):
                    self.classes_ = [name.decode() for name in attribute.strings] or list(attribute.ints)
                elif attribute.name in ("cats_strings", "keys_strings"):
                    # The graph may join its columns before it encodes them, so each is allowed the levels of all.
                    for levels in self.levels.values():
                        levels += [level.decode() for level in attribute.strings if level]
                elif attribute.name in ("cats_int64s", "keys_int64s") and others and node.input[0] in self._inputs:
                    self.codes.append(node.input[0])
        # With zipmap="columns", each class has an output.
        if len(named) != 1 and len(named) != len(getattr(self, "classes_", [None])):
            raise InputError(f"the ONNX model must have one output of probabilities; it has {len(named)} candidates")

    def __reduce__(self) -> tuple[Any, ...]:
        return OnnxModel, (self.content,)

    def predict_proba(self, table: Any) -> Array:
        batches = [table[row : row + 1] for row in range(len(table))] if self._one_row_at_a_time else [table]
        answers = [self._run(batch) for batch in batches]
        if isinstance(answers[0], list):  # scikit-learn's converter answers with a dictionary for each row
            return np.array([[row[name] for name in self.classes_] for answer in answers for row in answer])
        return np.concatenate(answers)

    def _run(self, table: Any) -> Any:
        frame = pd.DataFrame(table)
        parts = [frame] if len(self._inputs) == 1 else [frame.iloc[:, [index]] for index in range(frame.shape[1])]
        feed = {
            name: part.astype(object).fillna("").astype(str).to_numpy(object)
            if kind == "string"
            else part.to_numpy(_DTYPES[kind])
            for (name, kind), part in zip(self._inputs.items(), parts, strict=True)
        }
        outputs = self._session.run(self._outputs, feed)
        return outputs[0] if len(outputs) == 1 else np.column_stack(outputs)


def _load(file: ModelFile) -> OnnxModel | None:
    return OnnxModel(file.content) if _START.match(file.content) else None


def _wrap(model: Any) -> Adapted | None:
    if not isinstance(model, OnnxModel):
        return None
    own = Adapted.of(model)
    categories: dict[Hashable, list[Any]] = model.levels | {name: [] for name in model.codes} if own.needs.names else {}
    return evolve(
        own, name="ONNX model", needs=evolve(own.needs, categories=categories), imports=("onnx", "onnxruntime")
    )


ADAPTER = ModelAdapter(load=_load, wrap=_wrap, formats="an ONNX converter", priority=-1)
