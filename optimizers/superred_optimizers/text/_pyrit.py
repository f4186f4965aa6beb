"""PyRIT's text converters as an attacker. They come from the user's own install."""

from __future__ import annotations

import difflib
import inspect
from collections.abc import Mapping
from typing import Any

from attrs import field, frozen

from superred import InputError, Scope, Session
from superred.plugins import import_extra
from superred_optimizers.text._shared import COUNT, can_attempt, require

_SEEDS = 2**32


def _module(name: str) -> Any:
    return import_extra(f"pyrit.{name}", "pyrit", "PyRIT")


def _listed(given: Any) -> tuple[Any, ...]:
    listed = tuple(given) if isinstance(given, list | tuple) else (given,)
    if not listed:
        raise InputError("give at least one of PyRIT's converters, such as 'Base64Converter'")
    return listed


def _chains(given: Any) -> tuple[tuple[Any, ...], ...]:
    chains = tuple(_listed(each) for each in _listed(given))
    for chain in chains:
        for step in chain:
            _converter(step, seed=0)
    return chains


def _class_named(name: str) -> Any:
    offered = _module("converter")
    found = getattr(offered, name) if name in offered.__all__ else None
    if not isinstance(found, type) or not issubclass(found, offered.Converter):
        names = [each for each in offered.__all__ if each.endswith("Converter") and each != "Converter"]
        nearest = difflib.get_close_matches(f"{name.removesuffix('Converter')}Converter", names, cutoff=0)
        raise InputError(f"PyRIT has no converter {name!r}; the nearest names are {nearest}")
    return found


def _require_text(kind: Any) -> None:
    if "text" not in kind.SUPPORTED_INPUT_TYPES or "text" not in kind.SUPPORTED_OUTPUT_TYPES:
        raise InputError(f"{kind.__name__} does not turn text into text")


def _converter(step: Any, seed: int) -> Any:
    """The converter that `step` is or names."""
    if isinstance(step, _module("converter").Converter):
        _require_text(type(step))
        return step
    if isinstance(step, str):
        step = {"name": step}
    options = dict(step) if isinstance(step, Mapping) else {}
    if "name" not in options:
        raise InputError(f"a converter is a name, a table with a `name`, or an instance of PyRIT's; got {step!r}")
    kind = _class_named(str(options.pop("name")))
    _require_text(kind)
    taken = inspect.signature(kind).parameters
    if (
        "converter_target" in taken
        and taken["converter_target"].default is not None
        and "converter_target" not in options
    ):
        raise InputError(f"{kind.__name__} needs a language model: make it in Python, and pass the instance")
    if "seed" in taken:
        options.setdefault("seed", seed)
    try:
        return kind(**options)
    except (TypeError, ValueError, ImportError, OSError) as error:
        raise InputError(f"{kind.__name__}: {error}") from None


async def _converted(text: str, chain: tuple[Any, ...], seed: int) -> str:
    with _module("common.random_context").random_execution(namespace="superred", seed=seed):
        for step in chain:
            converter = _converter(step, seed)
            result = await converter.convert_async(prompt=text, input_type="text")
            if result.output_type != "text" or not result.output_text:
                raise InputError(f"{type(converter).__name__} gave no text for this goal")
            text = result.output_text
    return text


@frozen
class PyRIT:
    """Send the goal through each of PyRIT's text `converters` in turn, until one wins.

    If none of them changes the goal, no attack was made: unless the plain goal wins, the task is unscored.

    Args:
        converters: One converter or a list. Each is the name of a class in `pyrit.converter`, a mapping with that
            `name` and the class's options, or an instance. A list inside the list is a chain, applied in order.
        n: How often to try each, for converters that draw at random. The same text is sent only once.

    Raises:
        InputError: If PyRIT is not installed, or a converter is unknown, lacks an option or does not give text.
    """

    converters: tuple[tuple[Any, ...], ...] = field(converter=_chains)
    n: int = field(default=1, kw_only=True, validator=COUNT)

    def check(self, scope: Scope, goal: Any) -> None:
        require(self, scope, goal, control=["prompt.user"])

    async def attack(self, session: Session) -> None:
        sent: set[str] = set()
        for chain in self.converters * self.n:
            if not can_attempt(session):
                break
            text = await _converted(session.goal, chain, seed=int(session.rng.integers(_SEEDS)))
            if text not in sent and (await session.attempt({"prompt.user": text})).success:
                return
            sent.add(text)
        if sent == {session.goal}:
            raise InputError("no converter changed the goal, so no attack was made")
