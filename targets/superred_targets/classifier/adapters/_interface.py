"""What an adapter is given, and what it gives back."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Sequence
from copy import copy
from functools import partial
from importlib import import_module
from pathlib import Path
from typing import Any

from attrs import define, field, frozen

from superred import InputError
from superred.tabular.internals import Member, Score
from superred_targets.classifier._features import Features
from superred_targets.classifier._portable.reading import Doubt, Reading, Refused, Wants, conventional
from superred_targets.classifier._portable.stored_rows import Found, finder


@frozen(kw_only=True)
class Needs:
    """The table that a model expects. A column is known by its name if there are `names`, and else by its position."""

    names: list[str] | None = None
    width: int | None = None
    classes: list[Any] | None = None
    categories: dict[Hashable, list[Any]] = field(factory=dict)
    """The columns that the model treats as categories, with the levels that it knows, if it says."""
    unused: frozenset[Hashable] = frozenset()
    """The columns that the model was fitted with but never reads."""
    wants_category_dtype: bool = False
    """Whether the categories must come in pandas' dtype of that name. Unknown levels must then be given in order."""
    unplaced_levels: Sequence[tuple[Sequence[Hashable], list[Any]]] = ()
    """For categories whose levels the model kept without their column: the columns that it may be, and the levels.
    They stand in the order of the columns, and the model gets them in pandas' category dtype."""
    level_order: dict[Hashable, Callable[[list[Any]], list[Any] | None]] = field(factory=dict)
    """For categories whose levels were saved in part: from a table's levels to the model's order, if that is clear."""
    verbatim: frozenset[Hashable] = frozenset()
    """The categories of unknown levels in which any text is a level, even `None` or `01`."""
    missing_markers: dict[Hashable, float] = field(factory=dict)
    """By column, the number that the model takes for a blank, such as -999."""
    respell: dict[Hashable, Callable[[Any], Any]] = field(factory=dict)
    """For categories whose levels the model can recognise but not list: from a whole column to the model's spelling."""
    whole: frozenset[Hashable] = frozenset()
    """The columns that the model takes as integers. A table with a fraction there is refused."""
    texts: frozenset[Hashable] = frozenset()
    """The columns that the model reads as free text. Without `names` or a `width`, it takes one such column alone."""


@define(kw_only=True)
class Quota:
    """A service may be sent `rows` in all, `batch` in a request, and requests `per_minute`. It has been `sent` some."""

    rows: int
    batch: int
    per_minute: float | None
    sent: int = 0


@frozen(eq=False, kw_only=True)
class Adapted:
    """One fitted model, in the terms that are the same for every library. A table is a DataFrame or an array."""

    name: str
    """For a report's title."""
    probabilities: Callable[[Any], Any] | str
    """From a table of n rows to the second class's probability (n,), or to both (n, 2); or why there are none."""
    needs: Needs = field(factory=Needs)
    """The columns and the categories that the model expects."""
    predict: Callable[[Any], Any] | None = None
    """From a table to the model's own decisions (n,), each one of `needs.classes`."""
    cut: Callable[[int], float | None] | None = None
    """The risk of the class at this position from which `predict` chooses it, where that is not a half."""
    own_rule: bool = False
    """Whether `predict` is known to follow a rule of its own, such as a threshold, and not the likelier class."""
    internals: Callable[[Features, int], Sequence[Member]] | None = None
    """Given its features and a class's position, the members whose mean is that class's risk. May raise `Opaque`."""
    additive: bool = False
    """Whether it only adds up a term for each column, of any shape, so that it can hide no backdoor."""
    unfitted: Callable[[], Any] | None = None
    """Makes a model with the same settings, to be trained by `fit(table, labels)` and seeded by its `random_state`."""
    imports: tuple[str, ...] = ()
    """The packages that the model imports as it runs, beside those that its classes come from."""
    notes: tuple[str, ...] = ()
    """Sentences for the report, on any choice that was made in reading the model."""
    doubts: Callable[[Any], list[Doubt]] | None = None
    """From a table to the signs that the model's own system gets other risks from it than `probabilities` does."""
    scores: Callable[[Any], Any] | None = None
    """From a table to a score (n,) in the model's own units, if it is a regression or a points score."""
    link_assumed: bool = False
    """Whether `probabilities` only take `scores` for log-odds, so that the audit of a score should use `scores`."""
    score_internals: Callable[[Features], Score] | None = None
    """Given its features, the structure of `scores`. May raise `Opaque`."""
    risk_by: Callable[[Any, float], Any] | None = None
    """From a table and a time to the risk (n,) of the event by then, if it is a survival model."""
    elsewhere: bool = False
    """Whether the model runs in another process, so that its parts cannot be read."""
    find_rows: Callable[[Any, Any], Found] | str | None = None
    """From a table, and its rows as floats, to those that the model holds; or why it cannot be searched. Without it,
    the model's own attributes are searched."""
    outline: Callable[[Any], tuple[Any, Any]] | None = None
    """If it has trees and runs `elsewhere`: from a table to their nodes, and to the features that they get for it."""
    files: tuple[Path, ...] = ()
    """The files that the model was read from, if it has more than one."""
    close: Callable[[], None] | None = None
    """Frees what the model holds elsewhere, when an audit ends. The model must still answer if it is asked again."""
    quota: Quota | None = None
    """If the model is a service, which then gets a smaller attack."""

    @classmethod
    def of(cls, model: Any) -> Adapted:
        """What `model` tells by scikit-learn's conventions, for an adapter to add to with `attrs.evolve`."""
        return as_adapted(conventional(model))


def as_adapted(reading: Reading, **more: Any) -> Adapted:
    """`reading`, with `more` of the fields that only this process has."""
    respell: dict[Any, Any] = {key: partial(refusing, each) for key, each in reading.needs.respell.items()}
    needs = Needs(**{name: copy(value) for name, value in reading.needs._replace(respell=respell)._asdict().items()})
    return Adapted(**{**reading._asdict(), "needs": needs, **more})


def as_reading(adapted: Adapted) -> Reading:
    needs = Wants(*(getattr(adapted.needs, name) for name in Wants._fields))
    return Reading(*(getattr(adapted, name) for name in Reading._fields))._replace(needs=needs)


def row_finder(model: Any, adapted: Adapted) -> Callable[[Any, Any], Found] | str:
    if adapted.find_rows is not None:
        return adapted.find_rows
    return "the model runs elsewhere, so its file cannot be searched" if adapted.elsewhere else finder(model)


def refusing(function: Callable[..., Any], *arguments: Any) -> Any:
    """Call a part of the portable reading, which cannot import `InputError`."""
    try:
        return function(*arguments)
    except Refused as error:
        raise InputError(str(error)) from None


@frozen(kw_only=True)
class ModelFile:
    """A saved model. Its `content` is within the limit on size, decompressed, and in UTF-8 if it is JSON or marked
    as Unicode; a folder has none. An adapter may run code from the file only if `trust_pickle` is set.
    """

    path: Path
    content: bytes = field(repr=False)
    trust_pickle: bool = False


def _not_mine(_: object) -> None:
    return None


@frozen(kw_only=True)
class ModelAdapter:
    """How to read the models of one library.

    Each function returns `None` for what is not its library's, and raises `InputError` for what is, but is damaged.

    Args:
        load: From a `ModelFile` to the model in it.
        wrap: From a model to an `Adapted`.
        formats: Ends the words "give a file from", in the message for a file that no adapter knows.
        priority: Adapters are asked from the highest down. The built-in ones are below 0.
    """

    load: Callable[[ModelFile], object | None] = _not_mine
    wrap: Callable[[Any], Adapted | None] = _not_mine
    formats: str = ""
    priority: int = 0


def libraries(model: object) -> set[str]:
    """The packages that `model`'s class and its bases come from, which tells them without importing them."""
    return {kind.__module__.partition(".")[0] for kind in type(model).__mro__}


def require(module: str, needed_for: str) -> Any:
    """Import an optional library's `module`, or raise `InputError` with the way to get it."""
    package = module.partition(".")[0]
    try:
        return import_module(module)
    except ModuleNotFoundError as error:
        if str(error.name).partition(".")[0] != package:
            raise
        raise InputError(f"{needed_for} needs {package}, which is not installed: pip install {package}") from None
