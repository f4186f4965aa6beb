"""The results of statsmodels' `fit()`: Logit, Probit and binomial GLMs give risks, and other regressions a score."""

from __future__ import annotations

import ast
import re
from collections.abc import Hashable
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from attrs import evolve, frozen

from superred.tabular.goals import Array
from superred.tabular.internals import Linear, Member, Stage
from superred_targets.classifier._scores import DOUBLE, LINKS, for_class
from superred_targets.classifier.adapters import (
    Adapted,
    Features,
    ModelAdapter,
    Needs,
    Opaque,
    libraries,
    linear_score,
)

_LEAST_SQUARES = ("OLS", "WLS", "GLS")
_INTERCEPTS = ("const", "constant", "intercept")
_STRAIGHT = ("center", "standardize", "scale", "I")  # the formula functions that keep a column linear


@frozen
class _Factor:
    """A part of a formula's term, such as `np.log(crea)`, with the `columns` that it reads."""

    code: str
    columns: tuple[str, ...]
    levels: list[Any] | None
    plain: bool
    """Whether it is one column as it stands: a category, or a number up to a shift and a scale."""


def _wrap(model: Any) -> Adapted | None:
    if "statsmodels" not in libraries(model):
        return None
    if not hasattr(model, "params") or not hasattr(model, "model"):
        name = type(model).__name__
        return Adapted(name=name, probabilities=f"the model ({name}) has not been fitted; give what its fit() returns")
    kind = type(model.model).__name__
    name, kinds = f"statsmodels {kind}", {each.__name__ for each in type(model.model).__mro__}
    if not kinds & {"BinaryModel", "GLM", "RegressionModel"}:
        advice = "give a function of your own that returns its risks, as module:function"
        return Adapted(name=name, probabilities=f"superred does not read statsmodels' {kind}; {advice}")
    if any(getattr(model.model, part, None) is not None for part in ("offset", "exposure")):
        advice = "give a function of your own that passes it to predict(), as module:function"
        return Adapted(name=name, probabilities=f"the model was fitted with an offset, which is no column; {advice}")
    ask = partial(_predict, model)
    own = Adapted(
        name=name,
        probabilities=f"the model ({name}) gives no probabilities, as Logit and a binomial GLM do; see --score",
        needs=_needs(model),
        scores=ask,
        score_internals=partial(_score, model) if kind in _LEAST_SQUARES else None,
        imports=("patsy",),
    )
    if "BinaryModel" not in kinds and type(getattr(model.model, "family", None)).__name__ != "Binomial":
        return own
    needs = evolve(own.needs, classes=_classes(model))
    return evolve(own, probabilities=ask, needs=needs, internals=partial(_internals, model), scores=None)


def _classes(results: Any) -> list[str] | None:
    """A GLM's formula makes two columns of an outcome in words, or of True and False, and predicts the first."""
    names = None if _formula(results) is None else results.model.endog_names
    levels = [re.fullmatch(r".*?\[(.*)\]", name) for name in names] if isinstance(names, list) else []
    return [level[1] for level in reversed(levels) if level] if len(levels) == 2 and all(levels) else None


def _formula(results: Any) -> Any:
    """How the model makes its matrix of a table, by patsy or by formulaic; `None` if it was given the matrix."""
    data = results.model.data
    return getattr(data, "model_spec", None) or getattr(data, "design_info", None)


def _intercept(results: Any) -> int | None:
    """The position of the column that `add_constant` made."""
    position = results.model.data.const_idx
    is_one = position is not None and str(_matrix_names(results)[position]).lower() in _INTERCEPTS
    return int(position) if is_one else None


def _matrix_names(results: Any) -> list[Any]:
    """`remove_data()` takes the names with it, unless they have been asked for before."""
    by_position = ["const" if n == results.model.data.const_idx else f"x{n}" for n in range(len(results.params))]
    return list(results.model.exog_names or by_position)


def _needs(results: Any) -> Needs:
    if _formula(results) is None:
        names = [name for position, name in enumerate(_matrix_names(results)) if position != _intercept(results)]
        made_up = all(re.fullmatch(r"x?\d+", str(name)) for name in names)
        named = not made_up or (isinstance(results.model.data.orig_exog, pd.DataFrame) and isinstance(names[0], str))
        return Needs(names=list(map(str, names)) if named else None, width=len(names))
    factors = [factor for term, _ in _terms(results) for factor in term]
    names = list(dict.fromkeys(column for factor in factors for column in factor.columns))
    computed = {column for factor in factors if not factor.plain or factor.levels is None for column in factor.columns}
    categories: dict[Hashable, list[Any]] = {
        factor.columns[0]: factor.levels for factor in factors if factor.plain and factor.levels is not None
    }
    # A column that is also computed with must keep its type.
    as_category = not computed & categories.keys()
    return Needs(names=names, width=len(names), categories=categories, wants_category_dtype=as_category)


def _terms(results: Any) -> list[tuple[list[_Factor], slice]]:
    """Each term's factors, and its columns in the matrix. The intercept has no factors."""
    formula, columns = _formula(results), list(results.model.data.frame)

    def read(factor: Any) -> _Factor:
        if hasattr(formula, "factor_infos"):
            return _factor(factor.name(), formula.factor_infos[factor].categories, columns)
        return _factor(factor.expr, formula.encoder_state.get(factor.expr, (None, {}))[1].get("categories"), columns)

    terms = [([read(factor) for factor in term.factors], span) for term, span in formula.term_slices.items()]
    return [([factor for factor in factors if factor.code != "1"], span) for factors, span in terms]


def _factor(code: str, levels: Any, columns: list[Any]) -> _Factor:
    levels = None if levels is None else list(levels)
    if code in columns:
        return _Factor(code, (code,), levels, True)
    root = ast.parse(re.sub(r"`([^`]*)`", lambda quoted: f"Q({quoted[1]!r})", code), mode="eval").body
    called = [node.func for node in ast.walk(root) if isinstance(node, ast.Call)]
    read = [name for node in ast.walk(root) if node not in called and (name := _column(node)) in columns]
    if isinstance(root, ast.Call) and root.args and ast.unparse(root.func) in (("C",) if levels else _STRAIGHT):
        root = root.args[0]
    return _Factor(code, tuple(dict.fromkeys(map(str, read))), levels, read == [_column(root)])


def _column(node: ast.AST) -> Any:
    """The name in `age` or in `Q("heart rate")`."""
    if isinstance(node, ast.Call) and ast.unparse(node.func) == "Q" and node.args:
        return getattr(node.args[0], "value", None)
    return node.id if isinstance(node, ast.Name) else None


def _predict(results: Any, table: Any) -> Array:
    if _formula(results) is None:
        answer = results.model.predict(np.asarray(results.params), _matrix(results, table))
    else:
        answer = results.predict(table) if table.notna().any(axis=None) else np.nan
    answer = np.asarray(answer, float)
    if answer.size != len(table) or np.isnan(answer).any():
        gaps = pd.DataFrame(table).isna().any()
        cause = f"a gap in {gaps.idxmax()!r}" if gaps.any() else "a value at which its formula is undefined"
        raise ValueError(f"statsmodels gives no answer for a row with {cause}; remove or fill such rows as in training")
    return answer


def _matrix(results: Any, table: Any) -> Array:
    """The numbers (n, f) that the coefficients multiply."""
    formula = _formula(results)
    if formula is None:
        numbers, intercept = pd.DataFrame(table).to_numpy(float, na_value=np.nan), _intercept(results)
        return np.asarray(numbers if intercept is None else np.insert(numbers, intercept, 1.0, axis=1))
    if table.isna().any(axis=None):
        raise ValueError("a formula takes no gaps")
    if hasattr(formula, "factor_infos"):
        import patsy

        return np.asarray(patsy.dmatrix(formula, table))
    return np.asarray(formula.get_model_matrix(table), float)


def _internals(results: Any, features: Features, event: int) -> list[Member]:
    model = results.model
    link = type(model.family.link if hasattr(model, "family") else model).__name__.lower()
    if link not in LINKS:
        raise Opaque(f"superred cannot read the internals of statsmodels with the link {link}")
    return [for_class(Member(_score(results, features), (Stage(LINKS[link], DOUBLE),)), event)]


def _score(results: Any, features: Features) -> Linear:
    if "statsmodels" not in type(results.model).__module__ or "predict" in vars(results):
        raise Opaque.at(results.model)
    weights = np.asarray(results.params, float)
    source = np.zeros(len(weights), int)  # the intercept, which never moves, may count as any column's
    if _formula(results) is None:
        source[np.arange(len(weights)) != _intercept(results)] = features.source
    else:
        for factors, span in _terms(results):
            if len(factors) > 1 or not all(factor.plain for factor in factors):
                raise Opaque(f"the formula's term {':'.join(x.code for x in factors)} is not linear in one column")
            if factors:
                [position] = features.positions(factors[0].columns)
                if factors[0].levels is not None and features.numeric[position]:
                    raise Opaque(f"the formula's term {factors[0].code} takes a column of numbers for a category")
                source[span] = features.source[position]
    features = evolve(features, source=source, steps=(*features.steps, partial(_matrix, results)))
    return linear_score(weights, 0.0, features)


ADAPTER = ModelAdapter(wrap=_wrap, priority=-1)
