"""The table of networks: a row for each way of saving, layout, type and form of output, with the library's answers."""

from collections.abc import Callable
from functools import partial
from importlib import import_module
from types import SimpleNamespace
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from attrs import field, frozen
from scipy.special import expit, log_expit, softmax

COUNT, OUTPUTS = 203, 14
RNG = np.random.default_rng(0)
IMAGES = (RNG.integers(256, size=(COUNT, 3, 6, 8)) / 255).astype(np.float32)
"""No two axes are equally long, so a wrong layout gives wrong answers."""
WAVEFORMS = IMAGES.reshape(COUNT, 3, -1)
GREY, ONE_LEAD = IMAGES.reshape(COUNT, 1, 18, 8), IMAGES.reshape(COUNT, 1, -1)
WEIGHTS = RNG.normal(0, 0.8, (IMAGES[0].size, OUTPUTS)).astype(np.float32)
WEIGHTS -= WEIGHTS.mean(axis=0)
LOGITS = IMAGES.reshape(COUNT, -1) @ WEIGHTS
CHANCE = RNG.random(COUNT)
DISEASES = [f"disease {letter}" for letter in "abcdefghijklmn"]
LAYOUTS = {
    "first": lambda rows: rows,
    "last": lambda rows: np.moveaxis(rows, 1, -1),
    "no channel": lambda rows: rows[:, 0],
    "flat": lambda rows: rows.reshape(len(rows), -1),
}


@frozen(kw_only=True)
class Case:
    """A `model` of the `inputs`, with the risks that its library `gives`, `within` so much; or why it is `refused`.

    `save` writes its file, if it is one. `options` are `prepare_network`'s. The `labels` are by default drawn from the
    risks, or from the `truth` if it is refused. Only a model with a `gradient` is attacked by that.
    """

    model: Any
    gives: Any = None
    refused: str | None = None
    truth: Any = None
    inputs: Any = IMAGES
    labels: Any = None
    save: Callable | None = None
    options: dict = field(factory=dict)
    gradient: bool = False
    within: float = 1e-5

    @property
    def test(self):
        risks = next(each for each in (self.gives, self.truth, 0.5) if each is not None)
        return self.inputs, (risks > CHANCE).astype(int) if self.labels is None else self.labels


ROWS = {}
"""By name, which starts with "function" or the module that it needs: a function that makes the case."""


def row(name, make, *arguments, **keywords):
    ROWS[name] = partial(make, *arguments, **keywords)


def grades(risks):
    """A class for each row, drawn from its `risks` (n, k)."""
    return (risks.cumsum(axis=1) < CHANCE[:, None]).sum(axis=1)


# Forms of output


def function(answer, output=None, positive=None, **case):
    """`answer` makes the function's own from the 14 logits."""
    options = {name: each for name, each in {"model_output": output, "positive": positive}.items() if each is not None}
    return Case(model=lambda rows: answer(rows.reshape(len(rows), -1) @ WEIGHTS), options=options, **case)


class Pair(NamedTuple):
    effusion: Any
    pneumonia: Any


FIRST, SECOND, FOURTH = (expit(LOGITS[:, column]) for column in (0, 1, 3))
OF_TWO, OF_FOUR = softmax(LOGITS[:, :2], axis=1), softmax(LOGITS[:, :4], axis=1)
STAGES = np.array(["a", "b", "c", "d"])[grades(OF_FOUR)]
CHOOSE = "choose one with model_output="


def two(logits):
    return logits[:, :2]


def four(logits):
    return logits[:, :4]


def shares(logits):
    return softmax(logits[:, :4], axis=1)


def by_disease(logits):
    return pd.DataFrame(expit(logits), columns=DISEASES)


def two_heads(logits):
    return {"effusion": logits[:, :1], "pneumonia": logits[:, 1:2]}


def wide_heads(logits):
    return softmax(logits[:, :2], axis=1), logits


row("function (n,) logit", function, lambda z: z[:, 0], gives=FIRST)
row("function (n, 1) probability", function, lambda z: expit(z[:, :1]), gives=FIRST)
row("function list of risks", function, lambda z: expit(z[:, 0]).tolist(), gives=FIRST)
row("function list of rows", function, lambda z: list(two(z)), gives=OF_TWO[:, 1])
row("function event 0", function, lambda z: z[:, 0], positive=0, gives=1 - FIRST, labels=FIRST > CHANCE)
row(
    "function labels in words",
    function,
    lambda z: z[:, 0],
    positive="ill",
    gives=FIRST,
    labels=np.where(FIRST > CHANCE, "ill", "well"),
)
row("function two classes' logits", function, two, gives=OF_TWO[:, 1])
row(
    "function two opposed logits",
    function,
    lambda z: z[:, :1] * [-4, 4],
    gives=expit(8 * LOGITS[:, 0]),
    labels=FIRST > CHANCE,
    within=1e-4,
)
row("function two opposed logits, chosen", function, lambda z: z[:, :1] * [-1, 1], output=1, refused="softmax:1")
row("function logit beside 0", function, lambda z: z[:, :2] * [0, 1], gives=SECOND)
row("function two classes' softmax", function, lambda z: softmax(two(z), axis=1), gives=OF_TWO[:, 1])
row("function two classes' log-softmax", function, lambda z: np.log(softmax(two(z), axis=1)), gives=OF_TWO[:, 1])
row(
    "function two classes by name",
    function,
    lambda z: pd.DataFrame(softmax(two(z), axis=1), columns=["yes", "no"]),
    gives=OF_TWO[:, 0],
)
row(
    "function class 0, chosen",
    function,
    lambda z: softmax(two(z), axis=1),
    output=0,
    positive=0,
    gives=OF_TWO[:, 0],
    labels=OF_TWO[:, 0] < CHANCE,
)
row("function two diseases' logits", function, two, truth=SECOND, refused="column 1 alone .* model_output=")
row("function two diseases' logits, the first", function, two, truth=FIRST, refused="column 0 alone")
row("function two diseases' logits, chosen", function, two, output=1, gives=SECOND)
row("function two logits, said to be classes", function, two, "softmax:1", gives=OF_TWO[:, 1], labels=SECOND > CHANCE)
row("function two diseases' probabilities", function, lambda z: expit(two(z)), refused=f"do not sum to 1.*{CHOOSE}")
row("function 14 logits", function, lambda z: z, refused=f"14 numbers a row.*{CHOOSE}")
row("function 14 logits, chosen", function, lambda z: z, output="3", gives=FOURTH)
row("function 14 logits, none such", function, lambda z: z, output=14, refused="columns .* are 0, 1, 2")
row("function 14 probabilities, chosen", function, expit, output=3, gives=FOURTH)
row("function 14 percentages", function, lambda z: 100 * expit(z), output=3, refused="as percentages do")
row("function 14 log-probabilities", function, log_expit, output=3, refused="as logarithms of probabilities do")
row("function log-probability", function, lambda z: log_expit(z[:, 0]), refused="as logarithms of probabilities do")
row("function 14 probabilities, by name", function, by_disease, output="Disease D", gives=FOURTH)
row("function 14 probabilities, wrong name", function, by_disease, output="flu", refused="are disease a, disease b")
row("function NaN in another column", function, lambda z: z[:, :2] * [np.nan, 1], output=1, gives=SECOND)
row("function NaN in the chosen column", function, lambda z: z[:, :2] * [np.nan, 1], output=0, refused="NaN")
row("function softmax, chosen", function, shares, output=3, gives=OF_FOUR[:, 3])
row(
    "function a class's logit",
    function,
    four,
    output=3,
    truth=OF_FOUR[:, 3],
    refused="model_output='softmax:3' or 'sigmoid:3'",
)
row("function a class's logit, said", function, four, output="softmax:3", gives=OF_FOUR[:, 3])
row("function a lone logit, said", function, four, output="sigmoid:3", gives=FOURTH, labels=OF_FOUR[:, 3] > CHANCE)
row("function four classes' logits", function, four, positive="c", labels=STAGES, gives=OF_FOUR[:, 2])
row("function four classes, chosen", function, four, output=2, positive="c", labels=STAGES, gives=OF_FOUR[:, 2])
row("function two of four classes", function, shares, positive=["b", "d"], labels=STAGES, gives=OF_FOUR[:, 1::2].sum(1))
row("function four classes, no event", function, four, labels=STAGES, refused="positive=")
row("function four classes, reversed", function, lambda z: z[:, 3::-1], positive="a", labels=STAGES, refused="sorted")
row(
    "function four classes by name",
    function,
    lambda z: pd.DataFrame(shares(z)[:, ::-1], columns=list("dcba")),
    positive="a",
    labels=STAGES,
    gives=OF_FOUR[:, 0],
)
row(
    "function four classes as one",
    function,
    lambda z: shares(z)[:, 2],
    positive="c",
    labels=STAGES,
    gives=OF_FOUR[:, 2],
)
row("function dict", function, two_heads, refused=rf"2 outputs \(effusion, pneumonia\); {CHOOSE}")
row("function dict, by name", function, two_heads, output="pneumonia", gives=SECOND)
row("function dict, by number", function, two_heads, output=1, gives=SECOND)
row("function dict, none such", function, two_heads, output=2, refused="outputs are effusion, pneumonia")
row("function dict with logits", function, lambda z: {"features": z, "logits": z[:, :1]}, gives=FIRST)
row("function object with logits", function, lambda z: SimpleNamespace(logits=z[:, :1]), gives=FIRST)
row("function named tuple", function, lambda z: Pair(z[:, 0], z[:, 1]), output="pneumonia", gives=SECOND)
row("function list of heads", function, lambda z: [z[:, :1], z[:, 1:2]], output=1, gives=SECOND)
row("function tuple", function, wide_heads, refused=CHOOSE)
row("function tuple, a head of classes", function, wide_heads, output=0, gives=OF_TWO[:, 1])
row("function tuple, a wide head", function, wide_heads, output=1, refused=r"14 numbers.*OUTPUT\[COLUMN\]")
row("function tuple, a column", function, wide_heads, output="1[3]", gives=FOURTH)
row("function tuple with decisions", function, lambda z: (z[:, 0] > 0, z[:, 0]), gives=FIRST)
row("function decisions, chosen", function, lambda z: (z.argmax(1), z), output=0, refused=r"decisions.*\[COLUMN\]")


def with_confidence(risks):
    return risks.argmax(1), risks.max(1)


def best_first(logits):
    order = np.argsort(-two(logits))
    return np.take_along_axis(softmax(two(logits), 1), order, 1), order


SURE, DOUBT = "confidence in the class.*of them$", "confidence in the class.*say so with model_output="
for name, answer, cause in (
    ("a confidence", lambda z: with_confidence(softmax(two(z), 1)), SURE),
    ("a confidence in one class only", lambda z: with_confidence(softmax(two(z) + np.array([99, 0]), 1)), DOUBT),
    ("the greatest logit", lambda z: with_confidence(two(z)), DOUBT),
    ("the likeliest classes first", best_first, SURE),
):
    row(f"function decisions with {name}", function, answer, truth=OF_TWO[:, 1], refused=cause)
row("function a confidence, chosen", function, lambda z: with_confidence(softmax(two(z), 1)), output=1, refused=SURE)
row("function decisions with risks", function, lambda z: (z[:, 0] > 0, expit(z[:, 0])), gives=FIRST)


def labelled(as_label):
    return lambda z: {"label": as_label(two(z).argmax(1)), "probability": softmax(two(z), 1).max(1)}


def stages(logits):
    ordered = logits[:, :1] - np.array([0, 1, 2])
    return ordered > 0, ordered


for name, as_label in (("floats", np.float32), ("a list", list), ("words", np.array(["well", "ill"]).take)):
    row(f"function a confidence beside {name}", function, labelled(as_label), truth=OF_TWO[:, 1], refused=SURE)


def as_table(answer):
    return lambda z: pd.DataFrame(answer(z))


def of_four(logits):
    return dict(zip(("label", "probability"), with_confidence(shares(logits)), strict=True))


def rare(logits):
    """Its second class is never the likelier."""
    return np.stack([1 - 0.4 * expit(logits[:, 0]), 0.4 * expit(logits[:, 0])], axis=1)


def by_contrast(images):
    """Over a half for the images, and under it for a blend of two."""
    return expit(8 * (images.std(axis=(1, 2, 3)) - 0.22))


def in_steps(risks):
    """Rounded after the decision, so that both classes have one of the values."""
    return risks > 0.4, (2 * risks).round() / 2


for name, answer, output in (
    ("alone", lambda z: softmax(two(z), 1).max(1), None),
    ("alone, and a great one", lambda z: softmax(30 * two(z), 1).max(1), None),
    ("alone, in two decimals", lambda z: softmax(two(z), 1).max(1).round(2), None),
    ("and its opposite", lambda z: best_first(z)[0], None),
    ("in a column", lambda z: np.column_stack(with_confidence(softmax(two(z), 1))), 1),
    ("in a table", as_table(labelled(np.int64)), None),
    ("in a table, chosen", as_table(labelled(np.int64)), "probability"),
    ("in a table of floats", as_table(labelled(np.float32)), "probability"),
    ("in a table with words", as_table(labelled(np.array(["well", "ill"]).take)), "probability"),
):
    row(f"function a confidence {name}", function, answer, output, truth=OF_TWO[:, 1], refused=SURE)
row("function a confidence among four, in a table", function, as_table(of_four), refused=DOUBT)
row(
    "function a table of labels and risks",
    function,
    as_table(lambda z: {"ill": z[:, 0] > 0, "z": z[:, 0]}),
    gives=FIRST,
)
row("function words and risks", function, lambda z: (np.where(z[:, 0] > 0, "ill", "well"), z[:, 0]), gives=FIRST)
row("function risks that are all high", function, lambda z: 0.52 + 0.48 * expit(z[:, 0]), gives=0.52 + 0.48 * FIRST)
row("function risks that are low only between images", Case, model=by_contrast, gives=by_contrast(IMAGES))
row("function risks of a half and up", function, lambda z: expit(z[:, 0].clip(0)), gives=FIRST.clip(0.5))
row("function decisions with coarse risks", function, lambda z: in_steps(expit(z[:, 0])), gives=in_steps(FIRST)[1])
row("function a rare class and its flag", function, lambda z: (z[:, 0] > 0, rare(z)), gives=0.4 * FIRST)
row("function a rare class, ranked", function, lambda z: (np.argsort(-rare(z)), rare(z)), 1, gives=0.4 * FIRST)
row("function a saturated head", function, lambda z: (expit(1e9 * z[:, 0]), expit(z[:, 1])), refused=CHOOSE)
row("function a flag for each stage", function, stages, output="1[0]", gives=FIRST)
row("function a risk beside no boxes", function, lambda z: (z[:, 0], np.zeros((len(z), 0), int)), gives=FIRST)
row("function a risk beside a flag", function, lambda z: (z[:, 1] > 0, z[:, 0]), refused=DOUBT)
row("function a risk beside other decisions", function, lambda z: (z[:, 1] > 0, z[:, 0]), output=1, gives=FIRST)
row("function of no row", function, lambda z: z.T, refused="not for each row")
row("function that gives text", function, lambda z: ["ill"] * len(z), refused="no array of numbers")


# Layouts


def kind_of(inputs):
    return {"kind": "waveform", "unit": "mV", "rate": 100} if inputs.ndim == 3 else {}


def weights_for(inputs, layout):
    """Those of the first logit, in the order in which the `layout` has the values."""
    return LAYOUTS[layout](WEIGHTS[:, 0].reshape(1, *inputs.shape[1:]))[0]


def function_of_layout(inputs, layout, stored=None, **case):
    weights = weights_for(inputs, layout)
    kept = LAYOUTS[stored or layout](inputs)
    return Case(
        model=lambda rows: np.tensordot(rows, weights, weights.ndim), inputs=kept, options=kind_of(inputs), **case
    )


row("function waveforms", function_of_layout, WAVEFORMS, "first", gives=FIRST)
row("function channels last", function_of_layout, IMAGES, "last", gives=FIRST)
row("function leads last", function_of_layout, WAVEFORMS, "last", gives=FIRST)
row("function without a channel", function_of_layout, ONE_LEAD, "no channel", gives=FIRST)
row("function of another layout", function_of_layout, IMAGES, "last", "first", refused=r"shape \(\d+, 3, 6, 8\)")


# ONNX


def as_bytes(model, path):
    path.write_bytes(model.SerializeToString())


def graph_of(nodes, inputs, outputs, arrays):
    """`inputs` and `outputs` are types and shapes by name."""
    onnx = import_module("onnx")
    helper = onnx.helper

    def declared(ends):
        return [
            helper.make_tensor_value_info(name, helper.np_dtype_to_tensor_dtype(np.dtype(kind)), shape)
            for name, (kind, shape) in ends.items()
        ]

    stored = [onnx.numpy_helper.from_array(values, name) for name, values in arrays.items()]
    steps = [helper.make_node(kind, taken.split(), [given], **more) for kind, taken, given, more in nodes]
    graph = helper.make_graph(steps, "network", declared(inputs), declared(outputs), stored)
    return helper.make_model(graph, ir_version=9, opset_imports=[helper.make_opsetid("", 17)])


def run(graph, rows, size=COUNT):
    session = import_module("onnxruntime").InferenceSession(graph.SerializeToString())
    batches = [session.run(None, {"x": rows[start : start + size]}) for start in range(0, COUNT, size)]
    return [np.concatenate(each).astype(float) for each in zip(*batches, strict=True)]


def onnx_of_layout(inputs, layout, stored="first", dtype="float32", rows="n", shape=None, options=None, **case):
    taken, white = LAYOUTS[layout](inputs), 255 if dtype == "uint8" else 1
    nodes = [("Cast", "x", "cast", {"to": 1}), ("Flatten", "cast", "flat", {}), ("MatMul", "flat w", "y", {})]
    ends = {"x": (dtype, [rows, *(shape or taken.shape[1:])])}, {"y": ("float32", [rows, 1])}
    graph = graph_of(nodes, *ends, {"w": weights_for(inputs, layout).reshape(-1, 1) / white})
    if "refused" not in case:
        cells = np.rint(255 * taken) if dtype == "uint8" else taken
        [logits] = run(graph, cells.astype(dtype), COUNT if rows == "n" else rows)
        case["gives"] = expit(logits[:, 0])
    kept = np.rint(255 * inputs).astype(np.uint8) if stored == "bytes" else LAYOUTS[stored](inputs)
    return Case(model=graph, save=as_bytes, inputs=kept, options=options or kind_of(inputs), **case)


for name in ("first", "last"):
    row(f"onnx channels {name}", onnx_of_layout, IMAGES, name)
    row(f"onnx channels {name}, stored last", onnx_of_layout, IMAGES, name, "last")
    row(f"onnx leads {name}", onnx_of_layout, WAVEFORMS, name)
for name in ("last", "no channel", "flat"):
    row(f"onnx grey, {name}", onnx_of_layout, GREY, name)
    row(f"onnx one lead, {name}", onnx_of_layout, ONE_LEAD, name)
for name in ("float16", "float64", "uint8"):
    row(f"onnx {name}", onnx_of_layout, IMAGES, "last", dtype=name)
row("onnx uint8, from 0 to 255", onnx_of_layout, IMAGES, "last", "bytes", "uint8", options={"range": (0, 255)})
row("onnx uint8 waveforms", onnx_of_layout, WAVEFORMS, "first", dtype="uint8", refused="8-bit .* range=")
row("onnx int16", onnx_of_layout, WAVEFORMS, "first", dtype="int16", refused="export it for floats")
row("onnx one row", onnx_of_layout, IMAGES, "last", rows=1)
row("onnx 29 rows", onnx_of_layout, IMAGES, "first", rows=29)
row("onnx any size, channels last", onnx_of_layout, IMAGES, "last", shape=["height", "width", 3])
row("onnx another size", onnx_of_layout, IMAGES, "first", shape=[3, 4, 12], refused=r"shape \(3, 4, 12\).* load=")


def onnx_label_and_confidence():
    nodes = [
        ("Flatten", "x", "flat", {}),
        ("MatMul", "flat w", "z", {}),
        ("Softmax", "z", "p", {}),
        ("ArgMax", "p", "label", {"axis": 1}),
        ("ReduceMax", "p", "probability", {"axes": [1]}),
    ]
    outputs = {"label": ("int64", ["n", 1]), "probability": ("float32", ["n", 1])}
    graph = graph_of(nodes, {"x": ("float32", ["n", *IMAGES.shape[1:]])}, outputs, {"w": WEIGHTS[:, :2]})
    return Case(model=graph, save=as_bytes, truth=OF_TWO[:, 1], refused=SURE)


row("onnx a label and its confidence", onnx_label_and_confidence)


def onnx_quantised():
    nodes = [
        ("Flatten", "x", "flat", {}),
        ("DequantizeLinear", "q scale zero", "rounded", {}),
        ("MatMul", "rounded w", "y", {}),
    ]
    ends = {"x": ("float32", ["n", *IMAGES.shape[1:]])}, {"y": ("float32", ["n", 1])}
    graph, inputs = graph_of(nodes, *ends, {"w": WEIGHTS[:, :1]}), IMAGES * np.float32(CHANCE[::-1, None, None, None])
    graph.graph.node.insert(
        1, import_module("onnx").helper.make_node("DynamicQuantizeLinear", ["flat"], ["q", "scale", "zero"])
    )
    return Case(model=graph, save=as_bytes, inputs=inputs, gives=expit(run(graph, inputs, 1)[0][:, 0]))


row("onnx quantised as it runs", onnx_quantised)


def onnx_of_scikit_learn(classes, zipmap):
    """Its first output holds the decisions."""
    flat = LAYOUTS["flat"](ONE_LEAD)
    labels = np.array(classes)[grades(softmax(LOGITS[:, : len(classes)], 1))]
    model = import_module("sklearn.linear_model").LogisticRegression().fit(flat, labels)
    return Case(
        model=import_module("skl2onnx").to_onnx(model, flat[:1], options={"zipmap": zipmap}),
        save=as_bytes,
        inputs=ONE_LEAD,
        labels=labels,
        options=kind_of(ONE_LEAD) | {"positive": classes[1]},
        gives=model.predict_proba(flat)[:, 1],
    )


row("onnx labels and probabilities", onnx_of_scikit_learn, [0, 1], False)
row("onnx labels and a dictionary", onnx_of_scikit_learn, [0, 1], True)
row("onnx labels and a dictionary of three", onnx_of_scikit_learn, ["N", "S", "V"], True)


def onnx_heads(widths, output=None, read=None, more_inputs=(), **case):
    """An output of so many logits for each name. `read` makes the risks from onnxruntime's answer."""
    nodes = [("Flatten", "x", "flat", {}), *(("MatMul", f"flat w_{name}", name, {}) for name in widths)]
    arrays = {f"w_{name}": WEIGHTS[:, start : start + widths[name]] for start, name in enumerate(widths)}
    inputs = {"x": ("float32", ["n", *IMAGES.shape[1:]])} | dict.fromkeys(more_inputs, ("float32", ["n", 1]))
    graph = graph_of(nodes, inputs, {name: ("float32", ["n", width]) for name, width in widths.items()}, arrays)
    options = {} if output is None else {"model_output": output}
    return Case(model=graph, save=as_bytes, options=options, gives=read and read(run(graph, IMAGES)), **case)


HEADS = {f"prob_{letter}": 1 for letter in "abcdefghijklmn"}
row("onnx 14 heads", onnx_heads, HEADS, refused=f"14 outputs .*{CHOOSE}")
row("onnx 14 heads, by name", onnx_heads, HEADS, "prob_d", lambda answer: expit(answer[3][:, 0]))
row("onnx 14 heads, by number", onnx_heads, HEADS, 3, lambda answer: expit(answer[3][:, 0]))
row("onnx 14 columns", onnx_heads, {"y": 14}, refused=CHOOSE)
row("onnx 14 columns, chosen", onnx_heads, {"y": 14}, "y[3]", lambda answer: expit(answer[0][:, 3]))
row("onnx two heads, one called prob", onnx_heads, {"effusion_prob": 1, "pneumonia": 1}, refused=CHOOSE)
row(
    "onnx logits and features",
    onnx_heads,
    {"features": 9, "logits": 2},
    None,
    lambda answer: softmax(answer[1], 1)[:, 1],
)
row("onnx two inputs", onnx_heads, {"y": 1}, more_inputs=["age"], refused=r"2 inputs \(x, age\)")


# PyTorch


def linear(width=1, inputs=IMAGES, dtype="float32", ending=None):
    """A convolution whose kernel is the whole input, so that it takes one layout only."""
    torch = import_module("torch")
    convolution = torch.nn.Conv2d if inputs.ndim == 4 else torch.nn.Conv1d
    layer = convolution(inputs.shape[1], width, inputs.shape[2:], bias=False)
    layer.weight.data = torch.tensor(WEIGHTS[:, :width].T.reshape(layer.weight.shape))
    return torch.nn.Sequential(layer, torch.nn.Flatten(), *[ending] * bool(ending)).to(getattr(torch, dtype)).eval()


def torch_saved(way, dtype="float32", inputs=IMAGES, rows=None, **case):
    """`rows` are the limits of an exported batch; without any, it is fixed."""
    torch = import_module("torch")
    module, tensor = linear(2, inputs, dtype, torch.nn.Softmax(1)), torch.tensor(inputs).to(getattr(torch, dtype))
    axes = None if rows is None else ({0: torch.export.Dim("rows", **rows)},)
    make, save = {
        "module": (lambda: module, None),
        "pickled": (lambda: module, torch.save),
        "weights": (module.state_dict, None),
        "saved weights": (module.state_dict, torch.save),
        "traced": (lambda: torch.jit.trace(module, tensor[:4]), torch.jit.save),
        "scripted": (lambda: torch.jit.script(module), torch.jit.save),
        "frozen": (lambda: torch.jit.freeze(torch.jit.script(module)), torch.jit.save),
        "optimised": (lambda: torch.jit.optimize_for_inference(torch.jit.script(module)), None),
        "exported": (lambda: torch.export.export(module, (tensor[:6],), dynamic_shapes=axes), torch.export.save),
        "program": (lambda: torch.export.export(module, (tensor[:6],), dynamic_shapes=axes), None),
    }[way]
    within = max(1e-5, torch.finfo(tensor.dtype).eps)
    case = {"gives": module(tensor)[:, 1].detach().double().numpy(), "gradient": True, "within": within} | case
    return Case(model=make(), save=save, inputs=inputs, options=kind_of(inputs), **case)


for name in ("module", "pickled", "traced", "scripted", "frozen", "exported"):
    row(f"torch {name}", torch_saved, name)
for name in ("weights", "saved weights"):
    row(f"torch {name}", torch_saved, name, refused="a state_dict or a checkpoint")
for name in ("float64", "float16", "bfloat16"):
    row(f"torch {name}", torch_saved, "module", name)
    row(f"torch frozen in {name}", torch_saved, "frozen", name)
row("torch optimised", torch_saved, "optimised", gradient=False)
row("torch waveforms", torch_saved, "traced", inputs=WAVEFORMS)
row("torch exported for any batch", torch_saved, "exported", rows={})
row("torch exported for up to 64 rows", torch_saved, "exported", rows={"max": 64})
row("torch exported for 5 to 9 rows", torch_saved, "program", rows={"min": 5, "max": 9})


def torch_forward(forward, width=1, output=None, names=None, taken=None, **case):
    """`forward` gets the linear module and the rows. With a batch as it is `taken`, the whole is exported."""
    torch = import_module("torch")

    class Network(torch.nn.Module):
        def __init__(self):
            super().__init__()
            self.inner = linear(width)

        def forward(self, rows):
            return forward(self.inner, rows)

    model = Network().eval()
    if names:
        model.pathologies = names
    if taken is not None:
        model = torch.export.export(model, (torch.tensor(np.ascontiguousarray(taken)),))
    options = {} if output is None else {"model_output": output}
    return Case(model=model, options=options, **{"gradient": True} | case)


def channels_last(inner, rows):
    return inner(rows.permute(0, 3, 1, 2))


def through_numpy(inner, rows):
    return inner(import_module("torch").from_numpy(rows.numpy()))


def torch_in_inference_mode():
    with import_module("torch").inference_mode():
        return Case(model=linear(), gives=FIRST)


def torch_quantised(is_traced):
    torch = import_module("torch")
    inputs = IMAGES * np.float32(CHANCE[::-1, None, None, None])
    model, rows = torch.ao.quantization.quantize_dynamic(linear(), {torch.nn.Linear}), torch.tensor(inputs).split(1)
    gives = expit([model(each).item() for each in rows])
    return Case(
        model=torch.jit.trace(model, rows[0]) if is_traced else model, inputs=inputs, gives=gives, gradient=True
    )


row("torch quantised as it runs", torch_quantised, False)
row("torch quantised and traced", torch_quantised, True)
row("torch squeezed", torch_forward, lambda inner, x: inner(x).squeeze(), gives=FIRST)
row("torch two logits", torch_forward, lambda inner, x: inner(x), 2, gives=OF_TWO[:, 1])
row("torch 14 logits", torch_forward, lambda inner, x: inner(x), 14, refused=CHOOSE)
row("torch 14 logits, chosen", torch_forward, lambda inner, x: inner(x), 14, 3, gives=FOURTH)
row("torch 14 by name", torch_forward, lambda inner, x: inner(x).sigmoid(), 14, "disease d", DISEASES, gives=FOURTH)
row("torch softmax of four", torch_forward, lambda inner, x: inner(x), 4, "softmax:3", gives=OF_FOUR[:, 3])
row("torch tuple", torch_forward, lambda inner, x: inner(x).unbind(1), 2, refused=CHOOSE)
row("torch list, chosen", torch_forward, lambda inner, x: list(inner(x).unbind(1)), 2, 1, gives=SECOND)
row("torch dict, chosen", torch_forward, lambda inner, x: two_heads(inner(x)), 2, "pneumonia", gives=SECOND)
row("torch one row only", torch_forward, lambda inner, x: inner(x).view(1, 1), gives=FIRST)
row("torch channels last", torch_forward, channels_last, inputs=LAYOUTS["last"](IMAGES), gives=FIRST)
row("torch exported with channels last", torch_forward, channels_last, taken=LAYOUTS["last"](IMAGES[:4]), gives=FIRST)
row(
    "torch exported for bytes",
    torch_forward,
    lambda inner, x: inner(x / 255),
    taken=IMAGES[:4].astype(np.uint8),
    gives=FIRST,
    gradient=False,
)
row("torch with NumPy inside", torch_forward, through_numpy, gives=FIRST, gradient=False)
row("torch without a graph", torch_forward, lambda inner, x: inner(x).detach(), gives=FIRST, gradient=False)
row("torch in inference mode", torch_in_inference_mode)
