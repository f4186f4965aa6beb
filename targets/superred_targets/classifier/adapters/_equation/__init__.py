"""A published equation or points score, typed as a TOML file. Reading it runs no code."""

from __future__ import annotations

import re
from collections.abc import Callable, Hashable
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
from attrs import evolve

from superred.files import decode, parse_toml
from superred.settings import structured
from superred.tabular.internals import Member, Score, Stage
from superred.typing import Array
from superred_targets.classifier._scores import DOUBLE, LINKS, for_class
from superred_targets.classifier.adapters import (
    Adapted,
    Features,
    ModelAdapter,
    ModelFile,
    Needs,
    Opaque,
    Tree,
    TreeRules,
    linear_score,
    tree_score,
)

if TYPE_CHECKING:  # every audit loads this adapter, and the terms need pydantic, which is slow to import
    from superred_targets.classifier.adapters._equation.terms import Equation, Term

_TERMS = re.compile(rb"^[ \t]*\[+terms[].]", re.MULTILINE | re.IGNORECASE)
_SHORT = 100_000  # a file's first bytes, in which an equation has begun its terms


def _load(file: ModelFile) -> Equation | None:
    start = file.content[:_SHORT]
    if not start or (file.path.suffix.lower() != ".toml" and (b"\0" in start or not _TERMS.search(start))):
        return None
    from superred_targets.classifier.adapters._equation.terms import Equation

    return structured(Equation, parse_toml(decode(file.content)))


def _wrap(model: Any) -> Adapted | None:
    if type(model).__module__ != f"{__name__}.terms":
        return None
    categories: dict[Hashable, list[Any]] = {
        column: list(value.levels) for column, value in model.every_value if value.levels is not None
    }
    own = Adapted(
        name=model.name,
        probabilities='the equation gives points (link = "none"), and no risk; audit it with --score and --threshold',
        needs=Needs(names=model.columns, width=len(model.columns), categories=categories),
        additive=all(term.times is None for _, term in model.every_term),
        scores=model.total,
        score_internals=partial(_score, model),
    )
    if model.link == "none":
        return own
    return evolve(own, probabilities=partial(_risk, model), internals=partial(_internals, model), scores=None)


def _link(equation: Equation) -> Callable[[Any], Any]:
    if equation.baseline_survival is None:
        return LINKS[equation.link]
    log_hazard = np.log(-np.log(equation.baseline_survival))
    return lambda total: LINKS["cloglog"](total + log_hazard)  # which is 1 - baseline_survival ** exp(total)


def _risk(equation: Equation, table: Any) -> Array:
    return np.asarray(_link(equation)(equation.total(table)))


def _internals(equation: Equation, features: Features, event: int) -> list[Member]:
    return [for_class(Member(_score(equation, features), (Stage(_link(equation), DOUBLE),)), event)]


def _score(equation: Equation, features: Features) -> Score:
    """A linear score if every term is linear, and a sum of trees if every term has bands or levels."""
    terms = equation.every_term
    if crossed := [column for column, term in terms if term.times is not None]:
        raise Opaque(f"the term of {crossed[0]!r} is an interaction")
    origin = dict(zip(equation.columns, features.source[features.positions(equation.columns)], strict=True))
    source = np.array([origin[column] for column, _ in terms])
    is_number = ~features.columns.categorical[source]
    if any(term.levels is not None and number for (_, term), number in zip(terms, is_number, strict=True)):
        raise Opaque("the equation takes a column of numbers for a category")
    if all(term.is_linear for _, term in terms):
        parts = evolve(features, source=source, steps=(*features.steps, equation.parts))
        return linear_score(np.ones(len(terms)), equation.intercept, parts)
    if curved := [column for column, term in terms if not term.is_linear and term.bands is None]:
        raise Opaque(f"the term of {curved[0]!r} is not linear")
    if sloped := [column for column, term in terms if term.bands is None and term.levels is None]:
        raise Opaque(f"the equation has both bands and a coefficient, that of {sloped[0]!r}; give a flag as levels")
    trees = [_ladder(number, *_steps(term)) for number, (_, term) in enumerate(terms)]
    trees.append(_ladder(0, np.empty(0), np.array([equation.intercept])))
    return tree_score(
        trees, evolve(features, source=source, steps=(*features.steps, partial(_read, equation))), TreeRules()
    )


def _steps(term: Term) -> tuple[Array, Array]:
    """A category's feature is its points, so its steps lie at those."""
    if term.levels is None:
        return term.steps()
    points = np.unique(list(term.levels.values()))
    return points[1:], points


def _read(equation: Equation, table: Any) -> Array:
    """A feature (n, terms) for each term: the number that its bands compare, or the points of its level."""
    from superred_targets.classifier.adapters._equation.terms import Term

    table = table if isinstance(table, pd.DataFrame) else pd.DataFrame(table, columns=equation.columns)
    return np.column_stack(
        [(term if term.levels else Term(coefficient=1, fill=term.fill)).of(table[x]) for x, term in equation.every_term]
    )


def _ladder(feature: int, edges: Array, points: Array) -> Tree:
    """The tree in which node k asks whether `feature` is below `edges[k]`, and if so ends at `points[k]`."""
    count = len(edges)
    size, splits = 2 * count + 1, np.arange(count)
    left, right = np.full(size, -1), np.full(size, -1)
    left[splits], right[splits] = count + splits, np.where(splits + 1 < count, splits + 1, size - 1)
    return Tree(
        feature=np.full(size, feature),
        cut=np.append(edges, np.zeros(count + 1)),
        missing_left=np.zeros(size, bool),
        left=left,
        right=right,
        value=np.append(np.zeros(count), points),
    )


ADAPTER = ModelAdapter(load=_load, wrap=_wrap, formats="an equation in TOML", priority=-1)
