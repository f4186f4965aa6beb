"""A PyTorch module that takes one tensor of rows (n, d)."""

import re
from contextlib import contextmanager, suppress
from functools import partial
from typing import Any, Iterator, List, Optional, Set, Tuple

import numpy as np

from .kinds import doubles, is_a
from .reading import OWN_FUNCTION, Reading, Wants

_MOST_COLUMNS = 1024  # the widest table that is tried, if the first layer does not tell
# Steps by their names in autograd's graph. The first kind only rearranges, averages or rescales what it gets.
_PASSING = re.compile(
    r"Squeeze|Unsqueeze|View|UnsafeView|Reshape|ReshapeAlias|Select|Slice|Index|Split|Unbind|Clone|ToCopy|Alias|T|"
    r"Transpose|Permute|Expand|Cat|Stack|Mean|Sum|Add|Sub|Rsub|Mul|Div|Neg"
)
_ENDINGS = {"Sigmoid": "probabilities", "Softmax": "probabilities", "LogSoftmax": "log-probabilities"}
_ENDINGS.update(dict.fromkeys(("Addmm", "Mm", "Mv", "Addmv", "Linear"), "logits"))
_PROBES = 32
_SAME = 1e-5
_TWO_LOGITS = (
    "Its two outputs were taken for two classes. If they are two outcomes, or a prediction and its spread, choose one "
    "with --model-output."
)
_UNSTEADY = (
    "the module's answer for a row depends on chance or on the other rows, even after eval(), as when it was traced or "
    "exported in training mode; call eval() first, and save it again"
)
_NOTES = {
    "logits": (
        "The module ends in a linear layer, so its outputs were taken for logits: a risk is their sigmoid or softmax, "
        "and a --score is the output itself. Give --risk to have that checked."
    ),
    "log-probabilities": "The module ends in a log-softmax, so a risk is the exponential of its output.",
    "probabilities": "The module ends in a sigmoid or a softmax, so its outputs were taken for probabilities.",
}


def read(model: Any) -> Optional[Reading]:
    if is_a(model, "ExportedProgram", library="torch"):
        model = model.module()
    if not is_a(model, "Module", library="torch") or hasattr(model, "predict_proba"):
        return None
    with _buffers_kept(model):
        return _read(model)


def _read(model: Any) -> Reading:
    name = "PyTorch model"
    first = next((weights.shape[1] for weights in model.parameters() if weights.ndim == 2), 1)
    width = next((each for each in (first, *range(1, _MOST_COLUMNS)) if _probe(model, each) is not None), None)
    if width is None:
        why_not = f"the module does not take one tensor of rows and give one tensor back; {OWN_FUNCTION}"
        return Reading(name=name, probabilities=why_not)
    if not _is_steady(model, width):
        return Reading(name=name, probabilities=_UNSTEADY)
    needs = Wants(width=width if _probe(model, width + 1) is None else None)
    output, ask = _probe(model, width), partial(_outputs, model)
    endings = _endings(output.grad_fn)
    if len(endings) != 1 or not endings <= _NOTES.keys():
        why_not = (
            f"superred cannot tell whether the module gives logits or probabilities; {OWN_FUNCTION}; or see --score"
        )
        return Reading(name=name, probabilities=why_not, needs=needs, scores=ask)
    [ending] = endings
    notes = [_NOTES[ending], *([_TWO_LOGITS] if ending == "logits" and output.shape[1:] == (2,) else [])]
    if any(re.search("Dropout|BatchNorm", _layer_name(part)) for part in _in_training(model)):
        notes.append("The module is in training mode. It was audited as after eval(), which your system must call too.")
    return Reading(
        name=name,
        probabilities=partial(_probabilities, model, ending),
        needs=needs,
        notes=tuple(notes),
        scores=ask,
        link_assumed=ending == "logits",
    )


def _is_steady(module: Any, width: int) -> bool:
    """Whether rows get the same answers again, beside other rows. A trace keeps dropout and batch statistics on."""
    rows = np.random.RandomState(0).uniform(size=(_PROBES, width))
    among_others = rows.copy()
    among_others[1::2] /= 2
    first, again = (_outputs(module, each)[::2] for each in (rows, among_others))
    return bool(np.allclose(first, again, rtol=_SAME, atol=_SAME, equal_nan=True))


@contextmanager
def _buffers_kept(module: Any) -> Iterator[None]:
    """A trace in training mode would learn its batch statistics from the probes."""
    before = [(buffer, buffer.clone()) for buffer in module.buffers()]
    try:
        yield
    finally:
        for buffer, value in before:
            if not buffer.equal(value):
                buffer.data.copy_(value)


def _in_training(module: Any) -> List[Any]:
    """A frozen module has no mode."""
    return [part for part in module.modules() if getattr(part, "training", False)]


def _layer_name(part: Any) -> str:
    return str(getattr(part, "original_name", type(part).__name__))


def _probe(module: Any, width: int) -> Any:
    """The output for rows of zeros, which remembers the steps that made it; `None` if `module` refuses the `width`."""
    import torch

    fewest, most = rows_taken(module)
    rows = _tensor(module, np.zeros((most if most == 1 else max(fewest, 2), width))).requires_grad_()
    try:
        with _evaluating(module), torch.enable_grad(), torch.jit.optimized_execution(False):
            output = module(rows.clone())
    except Exception:
        return None
    return output if isinstance(output, torch.Tensor) and output.shape[:1] in ((), rows.shape[:1]) else None


def _endings(last_step: Any) -> Set[str]:
    """What the last steps that change a number's meaning give, on every path to the output."""
    endings, steps, seen = set(), [last_step], set()
    while steps:
        step = steps.pop()
        if step is None or step in seen or hasattr(step, "variable"):
            continue
        seen.add(step)
        name = re.sub(r"Backward\d*$", "", step.name())
        if _PASSING.fullmatch(name):
            steps += [earlier for earlier, _ in step.next_functions]
        else:
            endings.add(_ENDINGS.get(name, name))
    return endings


def _probabilities(module: Any, ending: str, table: Any) -> Any:
    outputs = _outputs(module, table)
    if ending == "logits":
        logits = outputs if outputs.shape[1] > 1 else np.hstack([np.zeros_like(outputs), outputs])
        odds = np.exp(logits - logits.max(axis=1, keepdims=True))
        return (odds / odds.sum(axis=1, keepdims=True))[:, -outputs.shape[1] :]
    return np.exp(outputs) if ending == "log-probabilities" else outputs


def _outputs(module: Any, table: Any) -> Any:
    """What `module` gives for `table`, as (n, k)."""
    import torch

    rows = doubles(table)
    fewest, most = rows_taken(module)
    size = max(fewest, min(len(rows), most or len(rows)))
    filled = np.pad(rows, ((0, -len(rows) % size), (0, 0)), mode="edge")
    with _evaluating(module), torch.no_grad():
        outputs = [module(batch).reshape(size, -1) for batch in _tensor(module, filled).split(size)]
    return np.asarray(torch.cat(outputs).cpu().double().numpy()[: len(rows)])


def example_input(module: Any) -> Any:
    """A tensor without values, of the shape and type that torch.export recorded; `None` for any other module."""
    if not is_a(module, "GraphModule", library="torch"):
        return None
    return next(node for node in module.graph.nodes if node.op == "placeholder").meta.get("val")


def rows_taken(module: Any) -> Tuple[int, Optional[int]]:
    """The fewest and the most rows in a call. torch.export keeps its example's number, or a given range."""
    example = example_input(module)
    if example is None:
        return 1, None
    rows = example.shape[0]
    if isinstance(rows, int):
        return rows, rows
    for symbol, allowed in getattr(module, "range_constraints", {}).items():
        if str(symbol) == str(rows):
            return max(1, int(allowed.lower)), int(allowed.upper) if allowed.upper.is_Integer else None
    return 1, None


def first_weights(module: Any) -> Any:
    """A tensor of the type that `module` computes in, on its device. Freezing turns its parameters into constants."""
    import torch

    tensors = list(module.parameters())
    if not tensors and isinstance(module, torch.jit.ScriptModule):
        with suppress(RuntimeError):  # constants that were optimised for one processor cannot be shown
            constants = module.code_with_constants[1].const_mapping.values()
            tensors = [each for each in constants if isinstance(each, torch.Tensor) and each.ndim > 1]
    return next((each for each in tensors if each.is_floating_point()), torch.zeros(0))


def _tensor(module: Any, rows: Any) -> Any:
    import torch

    weights = first_weights(module)
    return torch.tensor(np.ascontiguousarray(rows)).to(weights.device, weights.dtype)


@contextmanager
def _evaluating(module: Any) -> Iterator[None]:
    """As after `eval()`, which an exported module refuses. The user's module is left as it was."""
    training = _in_training(module)
    try:
        for part in training:
            part.training = False
        yield
    finally:
        for part in training:
            part.training = True
