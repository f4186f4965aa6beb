"""ONNX files, run by onnxruntime behind the part of scikit-learn's interface that the audit uses."""

from __future__ import annotations

import re
from collections.abc import Hashable, Iterator
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from attrs import evolve

from superred import InputError
from superred.files import check_size
from superred.typing import Array
from superred_targets.classifier._cells import as_type
from superred_targets.classifier._portable.kinds import dense
from superred_targets.classifier._portable.reading import OWN_FUNCTION
from superred_targets.classifier.adapters import Adapted, ModelAdapter, ModelFile, _onnx_rows

# A file opens with its format version, and then the next of its numbered fields.
_START = re.compile(rb"\x08[\x03-\x1f][\x12\x1a\x22\x28\x32\x3a]")
_CELL_TYPES = re.compile(r"float|float16|double|u?int(8|16|32|64)|bool|string")
_LAST_ROWS = 3
_WIDENING, _NARROW = 10, 20  # an encoder may widen a table so many times, and a narrow one as if it had these columns
_LABEL_TYPES = ("tensor(int64)", "tensor(string)")


class OnnxModel:
    """A graph with one input for the whole table, or one for each column under the column's name."""

    def __init__(self, content: bytes, files: tuple[Path, ...] = ()) -> None:
        onnx, onnxruntime = _onnx()
        options = onnxruntime.SessionOptions()
        options.log_severity_level = 4  # its errors arrive as exceptions
        self.content, self.files = content, files
        self.session = onnxruntime.InferenceSession(content, options, providers=["CPUExecutionProvider"])
        self._read_inputs(self.session.get_inputs())
        self._read_levels(onnx.load_from_string(content).graph)
        self._read_outputs(self.session.get_outputs())

    def _read_inputs(self, nodes: list[Any]) -> None:
        self._inputs = {node.name: node.type.removeprefix("tensor(")[:-1] for node in nodes}
        self.no_table = None
        for node in nodes:
            fault = f"its input {node.name!r} is a {node.type} {node.shape}, and no table"
            if not _CELL_TYPES.fullmatch(self._inputs[node.name]):
                raise InputError(f"{fault}; {OWN_FUNCTION}")
            if len(node.shape) > 2:
                self.no_table = f"{fault}; give --kind image or --kind waveform, or {OWN_FUNCTION}"
        self._flat = {node.name for node in nodes if len(node.shape) == 1}
        shape = nodes[0].shape
        if len(nodes) > 1:
            self.feature_names_in_ = list(self._inputs)
            self.n_features_in_ = len(self._inputs)
        elif len(shape) == 2 and isinstance(shape[1], int):
            self.n_features_in_ = shape[1]
        self.fixed_rows = shape[0] if shape and isinstance(shape[0], int) else None

    def _read_levels(self, graph: Any) -> None:
        """The classes, the `levels` of the columns of text, and the columns whose numbers are `codes`."""
        self.levels: dict[Hashable, list[Any]] = {name: [] for name, kind in self._inputs.items() if kind == "string"}
        self.codes: list[Hashable] = []
        by_column = len(self._inputs) > 1
        for node in graph.node:
            for attribute in node.attribute:
                if attribute.name.startswith("classlabels_"):
                    self.classes_ = [name.decode() for name in attribute.strings] or list(attribute.ints)
                elif attribute.name in ("cats_strings", "keys_strings"):
                    # The graph may join its columns before it encodes them, so each is allowed the levels of all.
                    for levels in self.levels.values():
                        levels += [level.decode() for level in attribute.strings if level]
                elif attribute.name in ("cats_int64s", "keys_int64s") and by_column and node.input[0] in self._inputs:
                    self.codes.append(node.input[0])

    def _read_outputs(self, nodes: list[Any]) -> None:
        scores = [node.name for node in nodes if "float" in node.type or "double" in node.type]
        self._outputs = [name for name in scores if "prob" in name.lower()] or scores
        if not self._outputs:
            raise InputError("the ONNX model has no output of probabilities or scores; convert it with them")
        labels = [node.name for node in nodes if node.type in _LABEL_TYPES]
        self.label_output = labels[0] if len(labels) == 1 and hasattr(self, "classes_") else None

    def __reduce__(self) -> tuple[Any, ...]:
        return OnnxModel, (self.content,)

    @property
    def whole(self) -> frozenset[Hashable]:
        """The columns that go to an input of integers."""
        inputs = [name for name, kind in self._inputs.items() if kind != "string" and _dtype(kind).kind in "biu"]
        if len(self._inputs) > 1:
            return frozenset(inputs)
        return frozenset(range(getattr(self, "n_features_in_", 0)) if inputs else ())

    def predict_proba(self, table: Any) -> Any:
        batches = self._run(self._outputs, table)
        if isinstance(batches[0][0], list):  # scikit-learn's converter answers with a dictionary for each row
            rows = [row for outputs in batches for row in outputs[0]]
            return np.array([[row[name] for name in self.classes_] for row in rows])
        parts = [np.concatenate(part) for part in zip(*batches, strict=True)]
        parts = [part.reshape(len(part), -1) for part in parts]
        # With zipmap="columns", each class has an output.
        if len(parts) in (1, len(getattr(self, "classes_", ()))):
            return np.hstack(parts)
        names = [
            name if part.shape[1] == 1 else f"{name}[{column}]"
            for name, part in zip(self._outputs, parts, strict=True)
            for column in range(part.shape[1])
        ]
        return pd.DataFrame(np.hstack(parts), columns=names)

    def decisions(self, table: Any) -> Array:
        return np.concatenate([np.ravel(labels) for [labels] in self._run([self.label_output], table)])

    def match_stored_rows(self, table: Any) -> Iterator[tuple[Array, int]]:
        """For each array of the graph that holds rows of `table`: which (n,), and on how many columns."""
        graph = _onnx()[0].load_from_string(self.content)
        if arrays := _onnx_rows.stored_arrays(graph):
            forms = self._forms(graph, pd.DataFrame(dense(table)))
            for stored in arrays:
                found = [match for rows in forms for match in _onnx_rows.matches(stored, rows)]
                # A narrower match is of pieces of the same stored rows, which other patients share.
                widest = max((width for _, width in found), default=0)
                yield from ((held, width) for held, width in found if width == widest)

    def _forms(self, model: Any, table: pd.DataFrame) -> list[Array]:
        """The rows (n, k) as they enter the graph `model`, and as they leave each of its nodes."""
        outputs = {each.name for each in model.graph.output}
        names = [name for node in model.graph.node for name in node.output if name and name not in outputs]
        for name in names:
            model.graph.output.add(name=name)
        forms = [table.infer_objects().select_dtypes(["number", "bool"]).to_numpy(float)]
        if not names:
            return [form for form in forms if form.size]
        opened, widest = OnnxModel(model.SerializeToString()), _WIDENING * max(table.shape[1], _NARROW)
        last = {
            name: cells
            for name, cells in opened._steps(names, table[-_LAST_ROWS:]).items()
            if 1 < cells.shape[1] <= widest
        }
        for name, cells in opened._steps(list(last), table).items() if last else ():
            # A node may give a stored array, which is not of these rows.
            ending = cells[-_LAST_ROWS:]
            if ending.shape == last[name].shape and np.allclose(ending, last[name], 1e-3, 1e-5, equal_nan=True):
                forms.append(cells)
        return [form for form in forms if form.size]

    def _steps(self, names: list[str], table: pd.DataFrame) -> dict[str, Array]:
        """Those of the named outputs that have a row of numbers for each row of `table`."""
        steps = {}
        for name, batches in zip(names, zip(*self._run(names, table), strict=True), strict=True):
            is_numbers = all(isinstance(each, np.ndarray) and each.dtype.kind in "iuf" for each in batches)
            if is_numbers and sum(map(len, batches)) == len(table) and len({each.shape[1:] for each in batches}) == 1:
                steps[name] = np.concatenate(batches).reshape(len(table), -1)
        return steps

    def _run(self, outputs: list[Any], table: Any) -> list[Any]:
        """The `outputs` for each batch of the rows."""
        frame = pd.DataFrame(dense(table))
        parts = [frame] if len(self._inputs) == 1 else [frame.iloc[:, [index]] for index in range(frame.shape[1])]
        feed = {name: self._cells(name, part) for name, part in zip(self._inputs, parts, strict=True)}
        size = self.fixed_rows or len(frame)
        batches = []
        for start in range(0, len(frame), size):
            chosen = np.arange(start, start + size).clip(max=len(frame) - 1)  # the last row fills a short batch
            answers = self.session.run(outputs, {name: cells[chosen] for name, cells in feed.items()})
            batches.append(
                [(each if isinstance(each, list) else np.atleast_1d(each))[: len(frame) - start] for each in answers]
            )
        return batches

    def _cells(self, name: str, part: pd.DataFrame) -> Array:
        kind = self._inputs[name]
        if kind == "string":
            cells = part.astype(object).fillna("").astype(str).to_numpy(object)
        else:
            cells = np.column_stack([as_type(column, _dtype(kind)) for _, column in part.items()])
        return np.asarray(cells[:, 0] if name in self._flat and cells.shape[1] == 1 else cells)


def _dtype(kind: str) -> np.dtype[Any]:
    return np.dtype("float32" if kind == "float" else kind)


def _onnx() -> tuple[Any, Any]:
    try:
        import onnx
        import onnxruntime
    except ImportError:
        raise InputError("an ONNX model needs the onnx extra: pip install '.[onnx]' in superred's folder") from None
    return onnx, onnxruntime


def _load(file: ModelFile) -> OnnxModel | None:
    """Weights that lie in other files are read from beside this one, and become part of the graph."""
    if not _START.match(file.content):
        return None
    helper = _onnx()[0].external_data_helper
    graph = _onnx()[0].load_from_string(file.content)
    apart = [tensor for tensor in _onnx_rows.parts(graph, "TensorProto") if helper.uses_external_data(tensor)]
    if not apart:
        return OnnxModel(file.content)
    folder = file.path.absolute().parent
    names = sorted({helper.ExternalDataInfo(tensor).location for tensor in apart})
    for name in names:
        if Path(name).is_absolute() or ".." in Path(name).parts or not (folder / name).is_file():
            raise InputError(f"its weights are in {name!r}, which is not beside it; copy both files")
    check_size(len(file.content) + sum((folder / name).stat().st_size for name in names))
    for tensor in apart:
        helper.load_external_data_for_tensor(tensor, str(folder))
        tensor.ClearField("data_location")
        tensor.ClearField("external_data")
    return OnnxModel(graph.SerializeToString(), (file.path, *(folder / name for name in names)))


def _wrap(model: Any) -> Adapted | None:
    if not isinstance(model, OnnxModel):
        return None
    if model.no_table:
        raise InputError(model.no_table)
    own = Adapted.of(model)
    categories: dict[Hashable, list[Any]] = model.levels | {name: [] for name in model.codes} if own.needs.names else {}
    return evolve(
        own,
        name="ONNX model",
        needs=evolve(own.needs, categories=categories, whole=model.whole),
        predict=None if model.label_output is None else model.decisions,
        imports=("onnx", "onnxruntime"),
        files=model.files,
    )


ADAPTER = ModelAdapter(load=_load, wrap=_wrap, formats="an ONNX converter", priority=-1)
