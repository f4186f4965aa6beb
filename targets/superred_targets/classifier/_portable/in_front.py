"""A scaler or an encoder that was saved apart from its model."""

from typing import Any, Iterator, List, Type

import numpy as np

from . import xgboost
from .kinds import dense, doubles, is_sparse, steps
from .reading import Reader, Refused, names_of


class InFront:
    """Applies `step` to the columns that it `takes`, names what it `gives`, and hands on the columns `wanted`.

    With `keeps_sparse`, a sparse matrix stays one, for a model to which an absent cell is missing and not 0.
    """

    keeps_sparse = False  # for those that were pickled without it

    def __init__(
        self, step: Any, takes: List[str], gives: List[str], wanted: List[str], keeps_sparse: bool = False
    ) -> None:
        self.step, self.takes, self.gives, self.wanted, self.keeps_sparse = step, takes, gives, wanted, keeps_sparse

    @property
    def passed(self) -> List[str]:
        """The columns that go round the step."""
        return [name for name in self.wanted if name not in self.gives]

    @property
    def feature_names_in_(self) -> Any:
        return np.array(list(dict.fromkeys([*self.takes, *self.passed])), dtype=object)

    @property
    def n_features_in_(self) -> int:
        return len(self.feature_names_in_)

    def fit(self, table: Any, labels: Any = None) -> "InFront":
        """A step that was fitted again could give other columns than the model names."""
        return self

    def transform(self, table: Any) -> Any:
        import pandas as pd

        table = pd.DataFrame(dense(table), columns=list(self.feature_names_in_))
        taken = table[self.takes]
        knows_names = any(names_of(each) for each in [self.step, *steps(self.step)[:1]])
        made = self.step.transform(taken if knows_names else np.asarray(taken))
        if self.keeps_sparse and is_sparse(made):
            return self._sparse(made, table[self.passed])
        made = pd.DataFrame(dense(made), copy=True).infer_objects()
        made.columns, made.index = self.gives, table.index
        return pd.concat([made, table[self.passed]], axis=1)[self.wanted]

    def _sparse(self, made: Any, passed: Any) -> Any:
        from scipy import sparse

        position = {name: index for index, name in enumerate([*self.gives, *self.passed])}
        joined = sparse.hstack([made, sparse.csr_matrix(doubles(passed))], format="csr")
        return joined[:, [position[name] for name in self.wanted]].sorted_indices()


def fitted_to(step: Any, model: Any, read: Reader, kind: Type[InFront] = InFront) -> Any:
    """The transformer `step`, such that it gives `model` its columns by the names that it knows."""
    if not hasattr(step, "transform"):
        advice = (
            "; save the scaler or encoder in it as a file of its own" if isinstance(step, (dict, list, tuple)) else ""
        )
        raise Refused(
            f"--preprocess needs a fitted scaler or encoder; a {type(step).__name__} has no transform{advice}"
        )
    for each in steps(step):
        _check_not_inside(each, model)
    wanted, takes = read(model).needs.names, read(step).needs.names
    if wanted is None:
        return step
    gives = _gives(step, takes, wanted) if takes else wanted
    return kind(step, takes or wanted, gives, wanted, any(map(xgboost.was_trained_sparse, steps(model)[:1])))


def _check_not_inside(step: Any, model: Any) -> None:
    """A pipeline may hold its scaler already, as one that `harden` wrote does."""
    learned = _learned(step)
    for own in _transformers(model):
        theirs = _learned(own)
        if type(own) is type(step) and learned.size and learned.shape == theirs.shape and np.allclose(learned, theirs):
            raise Refused(f"the model already holds this {type(step).__name__}; leave out --preprocess")


def _transformers(model: Any) -> Iterator[Any]:
    for step in steps(model)[:-1]:
        yield from steps(step.step) if isinstance(step, InFront) else [step]


def _learned(step: Any) -> Any:
    """The numbers that a transformer was fitted to, such as its means, as (k,)."""
    fitted = [value for name, value in sorted(getattr(step, "__dict__", {}).items()) if name.endswith("_")]
    numbers = [each.ravel() for each in fitted if isinstance(each, np.ndarray) and each.dtype.kind == "f"]
    inner = [_learned(each) for _, part, _ in getattr(step, "transformers_", ()) for each in steps(part)]
    return np.concatenate([[], *numbers, *inner])


def _gives(step: Any, takes: List[str], wanted: List[str]) -> List[str]:
    """The model's names for the step's outputs: the step's own if the model has them, and else by position."""
    try:
        own = [str(name) for name in step.get_feature_names_out()]
    except AttributeError:  # a step of the user's own, or most of them before scikit-learn 1.1
        return takes if set(takes) <= set(wanted) else wanted
    for names in (own, [name.replace(" ", "_") for name in own]):  # the second as LightGBM keeps them
        if set(names) <= set(wanted) or set(wanted) <= set(names):
            return names
    if len(own) != len(wanted):
        stray = next(name for name in own if name not in wanted)
        raise Refused(f"--preprocess gives the column {stray!r}, which the model does not take; is it this model's?")
    return wanted
