"""A PyTorch module, asked for its outputs and its gradients."""

from __future__ import annotations

import copy
import hashlib
from collections.abc import Callable
from typing import Any

import numpy as np

from superred import InputError
from superred.typing import Array
from superred_targets.classifier._portable.torch import fixed_rows
from superred_targets.classifier.adapters import require


class TorchNetwork:
    """`eval()` is not called: that would hide dropout which production leaves on."""

    def __init__(self, module: Any, device: str | None) -> None:
        torch = require("torch", "a PyTorch model")
        module = module.module() if isinstance(module, torch.export.ExportedProgram) else module
        first = next((each for each in module.parameters() if each.is_floating_point()), torch.zeros(0))
        self._dtype, self._device = first.dtype, first.device if device is None else _device(torch, device)
        # In training mode, being asked changes a module's statistics, so the user's own is left alone.
        if self._device != first.device or any(
            part.training and list(part.buffers(False)) for part in module.modules()
        ):
            module = copy.deepcopy(module).to(self._device)
        self._module, self.fixed_rows = module, fixed_rows(module)

    def __fingerprint__(self) -> Any:
        digest = hashlib.sha256(repr(self._module).encode())
        for values in self._module.parameters():
            digest.update(values.detach().cpu().double().numpy().tobytes())
        return digest.hexdigest()

    def __call__(self, rows: Array) -> Array:
        import torch

        with torch.no_grad():
            return np.asarray(self._outputs(self._tensor(rows)).cpu().double().numpy())

    def gradient(self, rows: Array, logit_of: Callable[[Any, Any], Any]) -> tuple[Array, Array]:
        """The logits (n,) and their gradients, which are 0 where the module cuts the way back to its input."""
        import torch

        inputs = self._tensor(rows).requires_grad_()
        with torch.enable_grad():
            logits = logit_of(self._outputs(inputs.clone()).double(), torch)
            [gradient] = (
                torch.autograd.grad(logits.sum(), inputs, allow_unused=True) if logits.requires_grad else [None]
            )
        found = np.zeros_like(rows) if gradient is None else gradient.cpu().float().numpy()
        return logits.detach().cpu().numpy(), np.nan_to_num(found, posinf=0, neginf=0)

    def _tensor(self, rows: Array) -> Any:
        import torch

        return torch.tensor(np.ascontiguousarray(rows), dtype=self._dtype, device=self._device)

    def _outputs(self, inputs: Any) -> Any:
        outputs = self._module(inputs)
        outputs = getattr(outputs, "logits", outputs)
        if not hasattr(outputs, "reshape"):
            raise TypeError(f"it gives a {type(outputs).__name__}; wrap it in a module that gives one tensor")
        return outputs.reshape(len(inputs), -1)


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
