"""Which of the installed adapters is asked, and in what order."""

from __future__ import annotations

import warnings
from functools import cache
from typing import Any

from superred import available, load
from superred.errors import describe
from superred_targets.classifier._own_code import own_code
from superred_targets.classifier._portable.reading import Reading
from superred_targets.classifier.adapters._interface import Adapted, ModelAdapter, Needs, as_reading


@cache
def adapters() -> dict[str, ModelAdapter]:
    """The installed adapters by name, from the highest priority down. A broken one costs a warning."""
    found = {}
    for name in available("adapters"):
        try:
            adapter = load("adapters", name)
            if not isinstance(adapter, ModelAdapter):
                raise TypeError(f"it is a {type(adapter).__name__}, not a ModelAdapter")
        except Exception as error:
            warnings.warn(f"the adapter {name!r} was skipped: {describe(error)}", stacklevel=2)
        else:
            found[name] = adapter
    return dict(sorted(found.items(), key=lambda entry: -entry[1].priority))


def adapt(model: Any) -> Adapted:
    """`model` as the first adapter that knows it sees it."""
    with own_code():  # its attributes may be properties
        for adapter in adapters().values():
            adapted = adapter.wrap(model)
            if adapted is not None:
                return adapted
        return Adapted.of(model)


def read_part(model: Any) -> Reading:
    """For the portable reading of a model that holds `model`."""
    return as_reading(adapt(model))


def needs(model: Any) -> Needs:
    """Read what `model` expects. A plain function says nothing."""
    return adapt(model).needs
