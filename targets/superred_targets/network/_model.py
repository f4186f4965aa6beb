"""One way to ask any network for the log-odds of the event."""

from __future__ import annotations

import math
import threading
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from functools import partial
from typing import Any

import numpy as np
from attrs import evolve, frozen

from superred import InputError
from superred.errors import ConfidentialError, describe
from superred.typing import Array
from superred_targets.classifier import own_code
from superred_targets.classifier._outputs import PLAIN_CLASSES, class_positions
from superred_targets.classifier.adapters import Unavailable, adapt, libraries
from superred_targets.classifier.adapters._onnx import OnnxModel
from superred_targets.classifier.adapters._torch import ONLY_WEIGHTS
from superred_targets.network._feed import Declared, Feed, layout
from superred_targets.network._heads import (
    Choice,
    as_columns,
    check_crosses_a_half,
    check_is_no_confidence,
    choose,
    heads,
)
from superred_targets.network._onnx import OnnxNetwork
from superred_targets.network._reading import Reading, first_reading
from superred_targets.network._torch import TorchNetwork

_PROBES = 4
_EXTREMES = (-255, 255, -3, 3)
_ONE_AT_A_TIME = threading.Lock()  # few models allow concurrent calls

_Answers = list[tuple[dict[str, Any], int]]
"""For each batch, the model's outputs by name, and the number of rows."""


@frozen(eq=False, kw_only=True)
class ArrayModel:
    """A model of arrays, each of one `shape`, as a binary one. Make one with `of`.

    `feed` says how it takes rows, `choice` which of its outputs is audited, and `reading` how that gives the event's
    log-odds. `width` is the number of that output's columns.
    """

    name: str
    feed: Feed
    choice: Choice
    reading: Reading
    width: int = 1
    has_gradient: bool = False
    _ask: Callable[[Array], Any]
    close: Callable[[], object] | None = None

    @classmethod
    def of(
        cls,
        model: Any,
        sample: Array,
        *,
        output: str | int | None = None,
        classes: int = 2,
        device: str | None = None,
        bounds: tuple[float, float] = (0, 1),
        stored_shape: tuple[int, ...] | None = None,
    ) -> ArrayModel:
        """Read a model, and find out how it takes rows and whether it gives logits or probabilities.

        Args:
            model: A PyTorch module, a loaded ONNX file, or a function from a float32 array to numbers for each row.
            sample: Some of its inputs, with their channels first.
            output: Which of its several outputs or columns to read, as `--model-output` names it. By default, the
                event is its last class.
            classes: How many classes the labels have.
            device: Where a PyTorch module runs: "cpu", "cuda" or "auto". By default, where it is.
            bounds: The least and the greatest value of the inputs. A model of bytes gets them as 0 and 255.
            stored_shape: That of one input as the user keeps it, which is tried if the model refuses channels first.

        Raises:
            InputError: If it does not take the sample, or it is not clear which of its outputs is meant.
        """
        name, ask, close = _asker(model, device)
        declared = ask.declared if isinstance(ask, TorchNetwork | OnnxNetwork) else Declared()
        if declared.takes_bytes and not math.isfinite(bounds[1] - bounds[0]):
            raise InputError("the model takes 8-bit values; give those that stand for 0 and 255 as --range")
        shape = sample.shape[1:]
        feed = Feed(shape=shape, taken=layout(shape, declared.shape), declared=declared, bounds=bounds)
        feed, answers = _first_answers(ask, _feeds(feed, stored_shape), sample)
        choice = choose(*answers[0], output, ask.class_names if isinstance(ask, TorchNetwork) else ())
        unread = cls(name=name, feed=feed, choice=choice, reading=Reading(event=(0,)), ask=ask, close=close)
        usual = np.concatenate([as_columns(outputs[choice.head], rows) for outputs, rows in answers])
        check_is_no_confidence(usual, answers, choice.head, is_named=output is not None)
        numbers = np.concatenate([usual, *unread._for_extremes(sample)])
        network = evolve(unread, reading=first_reading(numbers, choice, classes), width=numbers.shape[1])
        for column in network.reading.columns:
            with suppress(ConfidentialError):  # it need not take inputs that were made up
                check_crosses_a_half(partial(network._number, column), sample, numbers[:, column])
        return evolve(network, has_gradient=network._gives_gradient(sample))

    @property
    def shape(self) -> tuple[int, ...]:
        """That of one row, with its channels first."""
        return self.feed.shape

    @property
    def gives_logits(self) -> bool:
        """Whether its outputs were taken for logits, and not for probabilities."""
        return self.reading.are_logits

    @property
    def batch(self) -> int:
        """How many rows go in one call."""
        return self.feed.batch

    def columns_of(self, classes: Sequence[Any]) -> list[int] | None:
        """The column of each of these `classes`, if the columns are named after them, or no and yes."""
        return class_positions(self.choice.names, [classes, *PLAIN_CLASSES])

    def outputs(self, rows: Array) -> Array:
        """The chosen output (n, width), as the model gives it."""
        answers = []
        for batch, count in self.feed.batches(rows):
            output = _answer(self._ask, batch)[self.choice.head]
            answers.append(as_columns(output, len(batch))[:count])
        return np.concatenate(answers)

    def _number(self, column: int, row: Array) -> float:
        return float(self.outputs(row[None])[0, column])

    def logits(self, rows: Array) -> Array:
        """The log-odds of the event (n,)."""
        outputs = self.outputs(rows)
        self.reading.check(outputs)
        return np.asarray(self.reading.logit(outputs))

    def gradient(self, rows: Array) -> tuple[Array, Array]:
        """The log-odds (n,), and their gradients in the shape of `rows`."""
        assert isinstance(self._ask, TorchNetwork)
        logits, gradients = [], []
        for batch, count in self.feed.batches(rows):
            with _asking(batch):
                of_batch, gradient = self._ask.gradient(batch, self.choice.head, self.reading)
            logits.append(of_batch[:count])
            gradients.append(self.feed.restored(gradient[:count]))
        return np.concatenate(logits), np.concatenate(gradients)

    def _for_extremes(self, sample: Array) -> list[Array]:
        """The outputs for far larger inputs than `sample`, whose logits may lie from 0 to 1 by chance."""
        outputs = []
        for factor in _EXTREMES:
            with suppress(InputError):
                extreme = self.outputs(factor * sample[:_PROBES])
                outputs.append(np.where(np.isfinite(extreme), extreme, np.nan))
        return outputs

    def _gives_gradient(self, sample: Array) -> bool:
        """A module may predict and have no backward pass, as with NumPy inside it."""
        if not isinstance(self._ask, TorchNetwork):
            return False
        try:
            self.gradient(sample[:_PROBES])
        except InputError:
            return False
        return True


def _asker(model: Any, device: str | None) -> tuple[str, Callable[[Array], Any], Callable[[], object] | None]:
    """The model's name, a function from a batch to its answer, and one that ends its process if it has one."""
    if isinstance(model, Mapping):
        raise InputError(f"the model is {ONLY_WEIGHTS}")
    if "torch" in libraries(model):
        return "PyTorch model", TorchNetwork(model, device), None
    if device not in (None, "cpu", "auto"):
        raise InputError("--device moves a PyTorch module; any other model chooses its own")
    if isinstance(model, OnnxModel):
        return "ONNX model", OnnxNetwork(model), None
    adapted = adapt(model)
    if isinstance(adapted.probabilities, str) or adapted.quota:
        raise InputError(
            "a network is a PyTorch module, an ONNX file, or a function of your own from an array to its "
            "risks; under --python and --sandbox, and for a service, give such a function"
        )
    return adapted.name, adapted.probabilities, adapted.close


def _feeds(usual: Feed, stored_shape: tuple[int, ...] | None) -> list[Feed]:
    """The ways to try. A trace or a function may take the user's own layout, or only one row, without saying so."""
    feeds = [usual]
    if stored_shape not in (None, usual.taken) and None in (usual.declared.shape or [None]):
        feeds.append(evolve(usual, taken=layout(usual.shape, stored_shape)))
    if usual.declared.most_rows is None:
        feeds += [evolve(each, declared=evolve(each.declared, most_rows=1)) for each in feeds]
    return feeds


def _answer(ask: Callable[[Array], Any], batch: Array) -> dict[str, Any]:
    with _asking(batch):
        return heads(ask(batch), len(batch))


def _first_answers(ask: Callable[[Array], Any], feeds: list[Feed], sample: Array) -> tuple[Feed, _Answers]:
    """The first of the `feeds` that the model takes, and its answers for the `sample`."""
    errors = []
    for feed in feeds:
        try:
            return feed, [(_answer(ask, batch), len(batch)) for batch, _ in feed.batches(sample)]
        except ConfidentialError as error:
            errors.append(error)
    raise errors[0]


@contextmanager
def _asking(batch: Array) -> Iterator[None]:
    try:
        with _ONE_AT_A_TIME, own_code():
            yield
    except Unavailable:
        raise
    except Exception as error:
        summary = f"the model cannot predict on these arrays, of the shape {batch.shape}"
        raise ConfidentialError(summary, describe(error, 400)) from error
