"""A Python function, or any other callable, from a table to probabilities."""

from __future__ import annotations

from typing import Any

from superred_targets.classifier._portable.reading import function
from superred_targets.classifier.adapters import Adapted, ModelAdapter
from superred_targets.classifier.adapters._interface import as_adapted


def _wrap(model: Any) -> Adapted | None:
    reading = function(model)
    return reading and as_adapted(reading)


ADAPTER = ModelAdapter(wrap=_wrap, priority=-2)
