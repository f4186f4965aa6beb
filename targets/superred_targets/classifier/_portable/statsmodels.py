"""The results of statsmodels' `fit()`: Logit, Probit and binomial GLMs give risks, and other regressions a score."""

import ast
import re
from functools import partial
from typing import Any, Dict, List, NamedTuple, Optional, Tuple

import numpy as np

from .kinds import dense, doubles, is_a, is_from
from .reading import OWN_FUNCTION, Reading, Wants

_READ = ("BinaryModel", "GLM", "RegressionModel")
# These descend from the above, but their predict() takes or gives something else.
_NOT_READ = ("MultinomialModel", "GLMGam", "NominalGEE", "OrdinalGEE")
_INTERCEPTS = ("const", "constant", "intercept")
_STRAIGHT = ("center", "standardize", "scale", "I")  # the formula functions that keep a column linear


def read(results: Any) -> Optional[Reading]:
    if not is_from(results, "statsmodels"):
        return None
    if not hasattr(results, "params") or not hasattr(results, "model"):
        name = type(results).__name__
        return Reading(name=name, probabilities=f"the model ({name}) has not been fitted; give what its fit() returns")
    model = results.model
    kind = type(model).__name__
    name = f"statsmodels {kind}"
    if not is_a(model, *_READ, library="statsmodels") or is_a(model, *_NOT_READ, library="statsmodels"):
        return Reading(name=name, probabilities=f"superred does not read statsmodels' {kind}; {OWN_FUNCTION}")
    if any(getattr(model, part, None) is not None for part in ("offset", "exposure")):
        advice = "give a function of your own that passes it to predict(), as module:function"
        return Reading(name=name, probabilities=f"the model was fitted with an offset, which is no column; {advice}")
    ask = partial(_predict, results)
    why_not = f"the model ({name}) gives no probabilities, as Logit and a binomial GLM do; see --score"
    own = Reading(name=name, probabilities=why_not, needs=_needs(results), scores=ask, imports=("patsy",))
    is_binomial = is_a(getattr(model, "family", None), "Binomial", library="statsmodels")
    if not is_binomial and not is_a(model, "BinaryModel", library="statsmodels"):
        return own
    return own._replace(probabilities=ask, needs=own.needs._replace(classes=_classes(results)), scores=None)


class _Factor(NamedTuple):
    """A part of a formula's term, such as `np.log(crea)`, with the `columns` that it reads."""

    code: str
    columns: Tuple[str, ...]
    levels: Optional[List[Any]]
    plain: bool
    """Whether it is one column as it stands: a category, or a number up to a shift and a scale."""


def _classes(results: Any) -> Optional[List[str]]:
    """A GLM's formula makes two columns of an outcome in words, or of True and False, and predicts the first."""
    names = None if formula_of(results) is None else results.model.endog_names
    levels = [re.fullmatch(r".*?\[(.*)\]", name) for name in names] if isinstance(names, list) else []
    return [level[1] for level in reversed(levels) if level] if len(levels) == 2 and all(levels) else None


def formula_of(results: Any) -> Any:
    """How the model makes its matrix of a table, by patsy or by formulaic; `None` if it was given the matrix."""
    data = results.model.data
    return getattr(data, "model_spec", None) or getattr(data, "design_info", None)


def intercept_of(results: Any) -> Optional[int]:
    """The position of the column that `add_constant` made."""
    position = results.model.data.const_idx
    is_one = position is not None and str(_matrix_names(results)[position]).lower() in _INTERCEPTS
    return int(position) if is_one else None


def _matrix_names(results: Any) -> List[Any]:
    """`remove_data()` takes the names with it, unless they have been asked for before."""
    by_position = ["const" if n == results.model.data.const_idx else f"x{n}" for n in range(len(results.params))]
    return list(results.model.exog_names or by_position)


def _needs(results: Any) -> Wants:
    if formula_of(results) is None:
        names = [name for position, name in enumerate(_matrix_names(results)) if position != intercept_of(results)]
        made_up = all(re.fullmatch(r"x?\d+", str(name)) for name in names)
        named = not made_up or (hasattr(results.model.data.orig_exog, "columns") and isinstance(names[0], str))
        return Wants(names=list(map(str, names)) if named else None, width=len(names))
    factors = [factor for term, _ in terms_of(results) for factor in term]
    names = list(dict.fromkeys(column for factor in factors for column in factor.columns))
    computed = {column for factor in factors if not factor.plain or factor.levels is None for column in factor.columns}
    categories: Dict[Any, List[Any]] = {
        factor.columns[0]: factor.levels for factor in factors if factor.plain and factor.levels is not None
    }
    # A column that is also computed with must keep its type.
    as_category = not computed & categories.keys()
    return Wants(names=names, width=len(names), categories=categories, wants_category_dtype=as_category)


def terms_of(results: Any) -> List[Tuple[List[_Factor], slice]]:
    """Each term's factors, and its columns in the matrix. The intercept has no factors."""
    formula, columns = formula_of(results), list(results.model.data.frame)

    def read(factor: Any) -> _Factor:
        if hasattr(formula, "factor_infos"):
            return _factor(factor.name(), formula.factor_infos[factor].categories, columns)
        return _factor(factor.expr, formula.encoder_state.get(factor.expr, (None, {}))[1].get("categories"), columns)

    terms = [([read(factor) for factor in term.factors], span) for term, span in formula.term_slices.items()]
    return [([factor for factor in factors if factor.code != "1"], span) for factors, span in terms]


def _factor(code: str, levels: Any, columns: List[Any]) -> _Factor:
    levels = None if levels is None else list(levels)
    if code in columns:
        return _Factor(code, (code,), levels, True)
    root = ast.parse(re.sub(r"`([^`]*)`", lambda quoted: f"Q({quoted[1]!r})", code), mode="eval").body
    called = [node.func for node in ast.walk(root) if isinstance(node, ast.Call)]
    read = [_column(node) for node in ast.walk(root) if node not in called and _column(node) in columns]
    if isinstance(root, ast.Call) and root.args and getattr(root.func, "id", None) in (("C",) if levels else _STRAIGHT):
        root = root.args[0]
    return _Factor(code, tuple(dict.fromkeys(map(str, read))), levels, read == [_column(root)])


def _column(node: ast.AST) -> Any:
    """The name in `age` or in `Q("heart rate")`."""
    if isinstance(node, ast.Call) and getattr(node.func, "id", None) == "Q" and node.args:
        return vars(node.args[0]).get("value", vars(node.args[0]).get("s"))  # the second before Python 3.8
    return node.id if isinstance(node, ast.Name) else None


def _predict(results: Any, table: Any) -> Any:
    import pandas as pd

    table = dense(table)
    if formula_of(results) is None:
        answer = results.model.predict(np.asarray(results.params), matrix_of(results, table))
    else:
        answer = results.predict(table) if table.notna().values.any() else np.nan
    answer = np.asarray(answer, float)
    if answer.size != len(table) or np.isnan(answer).any():
        gaps = pd.DataFrame(table).isna().any()
        cause = f"a blank in {gaps.idxmax()!r}" if gaps.any() else "a value at which its formula is undefined"
        raise ValueError(f"statsmodels gives no answer for a row with {cause}; remove or fill such rows as in training")
    return answer


def matrix_of(results: Any, table: Any) -> Any:
    """The numbers (n, f) that the coefficients multiply."""
    formula = formula_of(results)
    if formula is None:
        numbers, intercept = doubles(table), intercept_of(results)
        return np.asarray(numbers if intercept is None else np.insert(numbers, intercept, 1.0, axis=1))
    if table.isna().values.any():
        raise ValueError("a formula takes no blanks")
    if hasattr(formula, "factor_infos"):
        import patsy

        return np.asarray(patsy.dmatrix(formula, table))
    return np.asarray(formula.get_model_matrix(table), float)
