"""A PyTorch module, asked for its outputs and its gradients."""

from __future__ import annotations

import copy
import hashlib
from typing import Any

import numpy as np

from superred import InputError
from superred.typing import Array
from superred_targets.classifier._portable.torch import example_input, first_weights, rows_taken
from superred_targets.classifier.adapters import require
from superred_targets.network._feed import Declared
from superred_targets.network._heads import heads
from superred_targets.network._reading import Reading


class TorchNetwork:
    """`eval()` is not called: that would hide dropout which production leaves on."""

    def __init__(self, module: Any, device: str | None) -> None:
        torch = require("torch", "a PyTorch model")
        if isinstance(module, torch.export.ExportedProgram):
            module = module.module()
        weights, example = first_weights(module), example_input(module)
        self._dtype = weights.dtype if example is None else example.dtype
        self._device = weights.device if device is None else _device(torch, device)
        if not self._dtype.is_floating_point and self._dtype != torch.uint8:
            raise InputError(f"the model takes {self._dtype}, in which a small change is lost; export it for floats")
        fewest, most = rows_taken(module)
        self.declared = Declared(
            shape=None if example is None else _row_shape(example),
            fewest_rows=fewest,
            most_rows=most or (1 if _scales_by_batch(module) else None),
            takes_bytes=self._dtype == torch.uint8,
            rounding=torch.finfo(weights.dtype).eps,
        )
        self.class_names = _class_names(module)
        # In training mode, being asked changes a module's statistics, so the user's own is left alone.
        learns = any(getattr(part, "training", False) and list(part.buffers(False)) for part in module.modules())
        if learns or self._device != weights.device:
            module = copy.deepcopy(module).to(self._device)
        self._module = module

    def __fingerprint__(self) -> Any:
        digest = hashlib.sha256(repr(self._module).encode())
        for values in self._module.parameters():
            digest.update(values.detach().cpu().double().numpy().tobytes())
        return digest.hexdigest()

    def __call__(self, rows: Array) -> Any:
        import torch

        with torch.no_grad():
            return self._answer(self._tensor(rows))

    def gradient(self, rows: Array, head: str, reading: Reading) -> tuple[Array, Array]:
        """The logits (n,) and their gradients, which are 0 where the module cuts the way back to its input."""
        import torch

        inputs = self._tensor(rows).requires_grad_()
        with torch.enable_grad():
            outputs = heads(self._answer(inputs.clone()), len(rows))[head]
            logits = reading.logit(outputs.reshape(len(rows), -1).double(), torch)
            [gradient] = torch.autograd.grad(logits.sum(), inputs, allow_unused=True)
        found = np.zeros_like(rows) if gradient is None else gradient.cpu().float().numpy()
        return logits.detach().cpu().numpy(), np.nan_to_num(found, posinf=0, neginf=0)

    def _tensor(self, rows: Array) -> Any:
        import torch

        return torch.tensor(rows, dtype=self._dtype, device=self._device)

    def _answer(self, inputs: Any) -> Any:
        """A module's list holds its outputs, as a tuple does, and never its rows."""
        answer = self._module(inputs)
        return tuple(answer) if isinstance(answer, list) else answer


def _scales_by_batch(module: Any) -> bool:
    """Dynamic quantisation takes its scale from all the rows of a call, so that they move one another's risks."""
    return "DynamicQuantized" in repr(module) or "_dynamic(" in str(getattr(module, "inlined_graph", ""))


def _row_shape(example: Any) -> tuple[int | None, ...]:
    return tuple(size if isinstance(size, int) else None for size in example.shape[1:])


def _class_names(module: Any) -> list[str]:
    """As TorchXRayVision and Transformers name the columns of a module's output."""
    by_position = getattr(getattr(module, "config", None), "id2label", None) or {}
    names = getattr(module, "pathologies", [by_position[position] for position in sorted(by_position)])
    return [str(name) for name in names]


def _device(torch: Any, name: str) -> Any:
    """The name "auto" stands for a GPU, where there is one."""
    gpu = torch.accelerator.current_accelerator(check_available=True)
    if name == "auto":
        return gpu or torch.device("cpu")
    try:
        device = torch.device(name)
    except RuntimeError:
        raise InputError(f"--device is auto, cpu, or a GPU such as cuda or mps; got {name!r}") from None
    if device.type != "cpu" and (gpu is None or gpu.type != device.type):
        raise InputError(
            f"--device {name}: PyTorch finds no such device; --device auto takes a GPU only if there is one"
        )
    return device
