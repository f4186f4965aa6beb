"""A URL in the place of a model's file."""

from __future__ import annotations

import re

from attrs import field, frozen

# Any scheme and one slash, so that a mistyped address, which may hold a key, is not quoted as a missing file.
_SCHEME = re.compile(r"\s*[A-Za-z]{2,}:/")


@frozen
class Url:
    """It never shows its `text`."""

    text: str = field(repr=False)

    def __str__(self) -> str:
        return "the service"


def as_url(model: object) -> Url | None:
    if isinstance(model, str) and _SCHEME.match(model):
        return Url(model.strip())
    return model if isinstance(model, Url) else None
