"""Pickle and joblib files, which are opened only on the user's word."""

from __future__ import annotations

import io
import re

import joblib

from superred import InputError
from superred_targets.classifier.adapters import ModelAdapter, ModelFile

# Protocols 2 to 5; LZ4, which joblib opens itself; protocols 0 and 1, which have no mark but soon name a class.
PICKLE = re.compile(rb"\x80[\x02-\x05]|\x04\x22\x4d\x18|(?s:.{0,64}?)c[\w.]+\n[\w.]+\n[pq]")


def _load(file: ModelFile) -> object | None:
    if not PICKLE.match(file.content):
        return None
    if not file.trust_pickle:
        raise InputError(
            "this is a pickle or joblib file, and loading one can run any code; "
            "pass --sandbox, or --trust-pickle if you trust its source, or save the model with skops or as XGBoost JSON"
        )
    model: object = joblib.load(io.BytesIO(file.content))
    if model is None:
        raise InputError("this pickle holds None; save the fitted model itself")
    return model


# Last, since the oldest protocols have no mark.
ADAPTER = ModelAdapter(load=_load, formats="pickle or joblib", priority=-4)
