"""An ONNX graph, asked for its outputs."""

from __future__ import annotations

import hashlib
from typing import Any

import numpy as np
import pandas as pd

from superred import InputError
from superred.typing import Array
from superred_targets.classifier.adapters._onnx import OnnxModel
from superred_targets.network._feed import Declared

_TYPES: dict[str, Any] = {
    "tensor(float)": np.float32,
    "tensor(double)": np.float64,
    "tensor(float16)": np.float16,
    "tensor(uint8)": np.uint8,
}
_ANSWERS = ("tensor", "seq(map")  # scikit-learn's converter gives each row's probabilities as a dictionary


class OnnxNetwork:
    """A graph with one input, of images or waveforms."""

    def __init__(self, model: OnnxModel) -> None:
        inputs = model.session.get_inputs()
        if len(inputs) != 1:
            raise InputError(
                f"the model takes {len(inputs)} inputs ({', '.join(each.name for each in inputs)}), and the audit has "
                "one array for each row; give a function of your own that calls it, as module:function"
            )
        [node] = inputs
        if node.type not in _TYPES:
            raise InputError(f"the model takes a {node.type}, in which a small change is lost; export it for floats")
        self._model, self._input, self._type = model, node.name, np.dtype(_TYPES[node.type])
        self._outputs = [each.name for each in model.session.get_outputs() if each.type.startswith(_ANSWERS)]
        takes_bytes = self._type == np.uint8
        # Dynamic quantisation takes its scale from all the rows of a call, so that they move one another's risks.
        scales_by_batch = b"DynamicQuantize" in model.content
        self.declared = Declared(
            shape=tuple(size if isinstance(size, int) else None for size in node.shape[1:]) or None,
            fewest_rows=model.fixed_rows or 1,
            most_rows=model.fixed_rows or (1 if scales_by_batch else None),
            takes_bytes=takes_bytes,
            rounding=0.0 if takes_bytes else float(np.finfo(self._type).eps),
        )

    def __fingerprint__(self) -> Any:
        return hashlib.sha256(self._model.content).hexdigest()

    def __call__(self, rows: Array) -> dict[str, Any]:
        with np.errstate(over="ignore"):  # a trial of another scale may pass the largest float16
            cells = rows.astype(self._type)
        answers = zip(self._outputs, self._model.session.run(self._outputs, {self._input: cells}), strict=True)
        return {name: pd.DataFrame(each) if isinstance(each, list) else each for name, each in answers}
