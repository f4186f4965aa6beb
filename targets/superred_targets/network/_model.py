"""One way to ask any network for the log-odds of the event."""

from __future__ import annotations

import math
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from typing import Any

import numpy as np
from attrs import evolve, frozen

from superred import InputError
from superred.errors import ConfidentialError, describe
from superred.typing import Array
from superred_targets.classifier import own_code
from superred_targets.classifier.adapters import Unavailable, adapt, libraries
from superred_targets.classifier.adapters._onnx import OnnxModel
from superred_targets.network._torch import TorchNetwork

_POSITIONS_PER_CALL, _MOST_PER_CALL = 400_000, 512
_EDGE = 1e-12
_ROUNDING = 1e-3
_PROBES = 4
_ONE_AT_A_TIME = threading.Lock()  # few models allow concurrent calls


@frozen(eq=False, kw_only=True)
class ArrayModel:
    """A binary model of arrays, each of one `shape`. Make one with `of`.

    `event` is the position of the event among its two classes, and `gives_logits` says how its outputs are read.
    """

    name: str
    shape: tuple[int, ...]
    gives_logits: bool
    event: int = 1
    _ask: Callable[[Array], Any]
    _fixed_rows: int | None = None
    close: Callable[[], object] | None = None

    @classmethod
    def of(cls, model: Any, sample: Array, *, device: str | None = None) -> ArrayModel:
        """Read a model, and find out whether it gives logits or probabilities.

        Args:
            model: A PyTorch module, a loaded ONNX file, or a function from a float32 array to one or two numbers a row.
            sample: Some of its inputs.
            device: Where a PyTorch module runs: "cpu", "cuda" or "auto". By default, where it is.

        Raises:
            InputError: If it does not take the sample, or its outputs are not those of two classes.
        """
        parts: dict[str, Any]
        if "torch" in libraries(model):
            module = TorchNetwork(model, device)
            parts = {"name": "PyTorch model", "ask": module, "fixed_rows": module.fixed_rows}
        elif device not in (None, "cpu", "auto"):
            raise InputError("--device moves a PyTorch module; any other model chooses its own")
        elif isinstance(model, OnnxModel):
            parts = {"name": "ONNX model", "ask": model.of_arrays, "fixed_rows": model.fixed_rows}
        else:
            adapted = adapt(model)
            if isinstance(adapted.probabilities, str) or adapted.quota:
                raise InputError(
                    "a network is a PyTorch module, an ONNX file, or a function of your own from an array to its "
                    "risks; under --python and --sandbox, and for a service, give such a function"
                )
            parts = {"name": adapted.name, "ask": adapted.probabilities, "close": adapted.close}
        unread = cls(shape=sample.shape[1:], gives_logits=True, **parts)
        return evolve(unread, gives_logits=unread._has_logits(sample))

    @property
    def has_gradient(self) -> bool:
        return isinstance(self._ask, TorchNetwork)

    @property
    def batch(self) -> int:
        """How many rows go in one call."""
        return self._fixed_rows or int(np.clip(_POSITIONS_PER_CALL // math.prod(self.shape[1:]), 1, _MOST_PER_CALL))

    def logits(self, rows: Array) -> Array:
        """The log-odds of the event (n,)."""
        outputs = self._outputs(rows)
        if not self.gives_logits and not _are_probabilities(outputs):
            raise InputError("the model gave probabilities at first, and now gives other numbers")
        return np.asarray(self._logit(outputs, np))

    def gradient(self, rows: Array) -> tuple[Array, Array]:
        """The log-odds (n,), and their gradients in the shape of `rows`."""
        assert isinstance(self._ask, TorchNetwork)
        with _asking():
            parts = [self._ask.gradient(batch, self._logit) for batch in self._batches(rows)]
        logits, gradients = (np.concatenate(each)[: len(rows)] for each in zip(*parts, strict=True))
        return logits, gradients

    def _logit(self, outputs: Any, library: Any) -> Any:
        """From the `outputs` (n, 1) or (n, 2), in NumPy or in PyTorch."""
        first, last = outputs[:, 0], outputs[:, -1]
        if outputs.shape[1] == 1:
            first = 0 * last if self.gives_logits else 1 - last
        if not self.gives_logits:
            first, last = (library.log(each.clip(_EDGE, 1)) for each in (first, last))
        return last - first if self.event == 1 else first - last

    def _batches(self, rows: Array) -> Iterator[Array]:
        """If the model takes a fixed number of rows, the last row fills a short batch."""
        for start in range(0, len(rows), self.batch):
            stop = start + self.batch if self._fixed_rows else min(start + self.batch, len(rows))
            yield np.asarray(rows[np.arange(start, stop).clip(max=len(rows) - 1)], np.float32)

    def _outputs(self, rows: Array) -> Array:
        answers = []
        for batch in self._batches(rows):
            with _asking():
                answer = np.atleast_1d(np.asarray(self._ask(batch), float))
            if len(answer) != len(batch) or answer[0].size > 2:
                raise InputError(
                    f"the model gave numbers of the shape {answer.shape} for {len(batch)} rows. The audit is of one "
                    "event, so it needs one or two for each row; wrap the model, so that it gives that event's alone"
                )
            answers.append(answer.reshape(len(batch), -1))
        outputs = np.concatenate(answers)[: len(rows)]
        if bad := int((~np.isfinite(outputs)).any(axis=1).sum()):
            raise InputError(f"the model gives NaN or infinity for {bad} of {len(rows)} rows")
        return outputs

    def _has_logits(self, sample: Array) -> bool:
        """Logits can all lie between 0 and 1 by chance, but not for far larger inputs too."""
        outputs = [self._outputs(sample)]
        for factor in (-255, 255, -3, 3):
            with suppress(InputError):
                outputs.append(self._outputs(factor * sample[:_PROBES]))
        every = np.concatenate(outputs)
        if _are_probabilities(every[:, :1]) and _are_probabilities(every[:, -1:]) and not _are_probabilities(every):
            raise InputError(
                "the model gives two probabilities that do not sum to 1, so they are not two classes; wrap it, so that "
                "it gives that of the event alone"
            )
        return not _are_probabilities(every)


def _are_probabilities(outputs: Array) -> bool:
    sums_to_one = outputs.shape[1] == 1 or np.allclose(outputs.sum(axis=1), 1, atol=_ROUNDING)
    return bool(sums_to_one and outputs.min() >= -_ROUNDING and outputs.max() <= 1 + _ROUNDING)


@contextmanager
def _asking() -> Iterator[None]:
    try:
        with _ONE_AT_A_TIME, own_code():
            yield
    except Unavailable:
        raise
    except Exception as error:
        raise ConfidentialError("the model cannot predict on these arrays", describe(error, 400)) from error
