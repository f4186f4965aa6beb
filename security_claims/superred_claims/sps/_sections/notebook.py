"""How a result shows itself in a notebook."""

from __future__ import annotations

from pkgutil import resolve_name


def shown(result: object, renderer: str) -> str:
    """The page that `renderer`, a function named as "module:name", makes of `result`, in a frame.

    It is found by name and only now, since a renderer imports its result's module, and matplotlib is slow to load.
    """
    from superred.pages import framed

    return framed(resolve_name(renderer)(result))
