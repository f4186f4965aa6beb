"""A PyTorch module that takes one tensor of rows (n, d), and the files of torch.save, TorchScript and torch.export."""

from __future__ import annotations

import io
import re
import warnings
import zipfile
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import expit, softmax

from superred import InputError
from superred.tabular.goals import Array
from superred_targets.classifier.adapters import Adapted, ModelAdapter, ModelFile, Needs, libraries, require

_OLD_FORMAT = b"\x80\x02\x8a\nl\xfc\x9cF\xf9 j\xa8P\x19"
_MOST_COLUMNS = 1024  # the widest table that is tried, if the first layer does not tell
_FUNCTION = "give a function of your own from a table to its probabilities, as module:function"
# Steps by their names in autograd's graph. The first kind only rearranges, averages or rescales what it gets.
_PASSING = re.compile(
    r"Squeeze|Unsqueeze|View|UnsafeView|Reshape|ReshapeAlias|Select|Slice|Index|Split|Unbind|Clone|ToCopy|Alias|T|"
    r"Transpose|Permute|Expand|Cat|Stack|Mean|Sum|Add|Sub|Rsub|Mul|Div|Neg"
)
_ENDINGS = {"Sigmoid": "probabilities", "Softmax": "probabilities", "LogSoftmax": "log-probabilities"}
_ENDINGS |= dict.fromkeys(("Addmm", "Mm", "Mv", "Addmv", "Linear"), "logits")
_NOTES = {
    "logits": (
        "The module ends in a linear layer, so its outputs were taken for logits: a risk is their sigmoid or softmax, "
        "and a --score is the output itself. Give --risk to have that checked."
    ),
    "log-probabilities": "The module ends in a log-softmax, so a risk is the exponential of its output.",
    "probabilities": "The module ends in a sigmoid or a softmax, so its outputs were taken for probabilities.",
}


def _load(file: ModelFile) -> object | None:
    parts = zipfile.ZipFile(io.BytesIO(file.content)).namelist() if file.content.startswith(b"PK\x03\x04") else []
    parts = [name.partition("/")[2] or name for name in parts]
    exported = bool({"archive_format", "serialized_exported_program.json"} & set(parts))
    if not exported and "data.pkl" not in parts and not file.content.startswith(_OLD_FORMAT):
        return None
    if not file.trust_pickle:
        raise InputError(
            "this is a PyTorch file, and loading one can run any code; "
            "pass --trust-pickle if you trust its source, or export the model to ONNX"
        )
    torch, stream = require("torch", "a PyTorch model"), io.BytesIO(file.content)
    with warnings.catch_warnings(action="ignore"):  # they are about torch's own calls
        if exported:
            model: object = torch.export.load(stream).module()
        elif "constants.pkl" in parts:
            model = torch.jit.load(stream, map_location="cpu")
        else:
            model = torch.load(stream, map_location="cpu", weights_only=False)
    if isinstance(model, Mapping):
        raise InputError(
            "this file holds weights (a state_dict or a checkpoint), and not the module that uses them; load them into "
            "your module in a Python file and give that as module:name, or save the whole with torch.export.save"
        )
    return model


def _wrap(model: Any) -> Adapted | None:
    if "torch" not in libraries(model) or hasattr(model, "predict_proba"):
        return None
    torch = require("torch", "a PyTorch model")
    if isinstance(model, torch.export.ExportedProgram):
        model = model.module()
    if not isinstance(model, torch.nn.Module):
        return None
    name = "PyTorch model"
    first = next((weights.shape[1] for weights in model.parameters() if weights.ndim == 2), 1)
    width = next((each for each in (first, *range(1, _MOST_COLUMNS)) if _probe(model, each) is not None), None)
    if width is None:
        why_not = f"the module does not take one tensor of rows and give one tensor back; {_FUNCTION}"
        return Adapted(name=name, probabilities=why_not)
    needs = Needs(width=width if _probe(model, width + 1) is None else None)
    output, ask = _probe(model, width), partial(_outputs, model)
    endings = _endings(output.grad_fn)
    if len(endings) != 1 or not endings <= _NOTES.keys():
        why_not = f"superred cannot tell whether the module gives logits or probabilities; {_FUNCTION}; or see --score"
        return Adapted(name=name, probabilities=why_not, needs=needs, scores=ask)
    [ending] = endings
    notes = [_NOTES[ending]]
    if any(part.training and re.search("Dropout|BatchNorm", _layer_name(part)) for part in model.modules()):
        notes.append("The module is in training mode. It was audited as after eval(), which your system must call too.")
    return Adapted(
        name=name,
        probabilities=partial(_probabilities, model, ending),
        needs=needs,
        notes=tuple(notes),
        scores=ask,
        link_assumed=ending == "logits",
    )


def _layer_name(part: Any) -> str:
    return str(getattr(part, "original_name", type(part).__name__))


def _probe(module: Any, width: int) -> Any:
    """The output for rows of zeros, which remembers the steps that made it; `None` if `module` refuses the `width`."""
    torch = require("torch", "a PyTorch model")
    rows = _tensor(module, np.zeros((_fixed_rows(module) or 2, width))).requires_grad_()
    try:
        with _evaluating(module), torch.enable_grad(), torch.jit.optimized_execution(False):
            output = module(rows.clone())
    except Exception:
        return None
    return output if isinstance(output, torch.Tensor) and output.shape[:1] in ((), rows.shape[:1]) else None


def _endings(last_step: Any) -> set[str]:
    """What the last steps that change a number's meaning give, on every path to the output."""
    endings, steps, seen = set(), [last_step], set()
    while steps:
        if (step := steps.pop()) is None or step in seen or hasattr(step, "variable"):
            continue
        seen.add(step)
        name = re.sub(r"Backward\d*$", "", step.name())
        if _PASSING.fullmatch(name):
            steps += [earlier for earlier, _ in step.next_functions]
        else:
            endings.add(_ENDINGS.get(name, name))
    return endings


def _probabilities(module: Any, ending: str, table: Any) -> Array:
    outputs = _outputs(module, table)
    if ending == "logits":
        return np.asarray(expit(outputs) if outputs.shape[1] == 1 else softmax(outputs, axis=1))
    return np.exp(outputs) if ending == "log-probabilities" else outputs


def _outputs(module: Any, table: Any) -> Array:
    """What `module` gives for `table`, as (n, k)."""
    torch = require("torch", "a PyTorch model")
    rows = pd.DataFrame(table).to_numpy(float, na_value=np.nan)
    size = _fixed_rows(module) or len(rows)
    filled = np.pad(rows, ((0, -len(rows) % size), (0, 0)), mode="edge")
    with _evaluating(module), torch.no_grad():
        outputs = [module(batch).reshape(size, -1) for batch in _tensor(module, filled).split(size)]
    return np.asarray(torch.cat(outputs).cpu().double().numpy()[: len(rows)])


def _fixed_rows(module: Any) -> int | None:
    """torch.export keeps its example's number of rows, unless it was told that this may vary."""
    if not isinstance(module, require("torch", "a PyTorch model").fx.GraphModule):
        return None
    example = next(iter(module.graph.find_nodes(op="placeholder"))).meta.get("val")
    return example.shape[0] if example is not None and isinstance(example.shape[0], int) else None


def _tensor(module: Any, rows: Array) -> Any:
    tensor = require("torch", "a PyTorch model").tensor(np.ascontiguousarray(rows))
    weights = next((each for each in module.parameters() if each.is_floating_point()), None)
    return tensor.float() if weights is None else tensor.to(weights.device, weights.dtype)


@contextmanager
def _evaluating(module: Any) -> Iterator[None]:
    """As after `eval()`, which an exported module refuses. The user's module is left as it was."""
    training = [part for part in module.modules() if getattr(part, "training", False)]
    try:
        for part in training:
            part.training = False
        yield
    finally:
        for part in training:
            part.training = True


ADAPTER = ModelAdapter(load=_load, wrap=_wrap, formats="PyTorch", priority=-1)
