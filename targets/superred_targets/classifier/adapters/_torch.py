"""A PyTorch module that takes one tensor of rows (n, d), and the files of torch.save, TorchScript and torch.export."""

from __future__ import annotations

import io
import warnings
import zipfile
from collections.abc import Mapping
from typing import Any

from superred import InputError
from superred_targets.classifier._portable.torch import read
from superred_targets.classifier.adapters import Adapted, ModelAdapter, ModelFile, require
from superred_targets.classifier.adapters._interface import as_adapted

ONLY_WEIGHTS = (
    "weights (a state_dict or a checkpoint), and not the module that uses them; load them into your module in a Python "
    "file and give that as module:name, or save the whole with torch.export.save"
)
_OLD_FORMAT = b"\x80\x02\x8a\nl\xfc\x9cF\xf9 j\xa8P\x19"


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
        raise InputError(f"this file holds {ONLY_WEIGHTS}")
    return model


def _wrap(model: Any) -> Adapted | None:
    reading = read(model)
    return reading and as_adapted(reading)


ADAPTER = ModelAdapter(load=_load, wrap=_wrap, formats="PyTorch", priority=-1)
