"""Survival models from lifelines and scikit-survival, which give the risk of the event by a time."""

from __future__ import annotations

from typing import Any

from superred_targets.classifier._portable.survival import read
from superred_targets.classifier.adapters import Adapted, ModelAdapter
from superred_targets.classifier.adapters._interface import as_adapted


def _wrap(model: Any) -> Adapted | None:
    reading = read(model)
    return reading and as_adapted(reading)


ADAPTER = ModelAdapter(wrap=_wrap, priority=-2)
