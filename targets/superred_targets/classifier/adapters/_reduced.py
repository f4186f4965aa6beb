"""Other outcomes as binary ones: some classes against the rest, an event by a horizon, a score over a cut-off."""

from __future__ import annotations

from typing import Any

import numpy as np
from attrs import evolve, frozen
from scipy.special import expit

from superred import InputError
from superred.tabular.goals import Array
from superred.tabular.internals import Member
from superred_targets.classifier._scores import DOUBLE, for_class, sigmoid
from superred_targets.classifier.adapters import Adapted, Features, ModelAdapter, Opaque, adapt


@frozen(eq=False, slots=False)
class AnyOf:
    """The risk of any of the classes at `positions`, among the `count` that `model` gives probabilities for."""

    model: Any
    positions: tuple[int, ...]
    count: int

    def adapted(self, inner: Adapted) -> Adapted:
        ask = inner.probabilities
        if isinstance(ask, str):
            return _binary(inner, ask)

        def risk(table: Any) -> Array:
            answer = np.asarray(ask(table), float).reshape(len(table), -1)
            if inner.needs.classes is None and answer.shape[1] < min(3, self.count):
                return answer  # a function that has already made two classes of them
            if answer.shape[1] != self.count:
                raise InputError(f"it gives {answer.shape[1]} probabilities a row, for {self.count} classes")
            return np.asarray(answer[:, self.positions].sum(axis=1))

        return _binary(inner, risk)


@frozen(eq=False, slots=False)
class ByHorizon:
    """The risk of the event by the time `horizon`, by a survival `model`."""

    model: Any
    horizon: float

    def adapted(self, inner: Adapted) -> Adapted:
        risk_by = inner.risk_by
        assert risk_by is not None
        return _binary(inner, lambda table: risk_by(table, self.horizon))


@frozen(eq=False, slots=False)
class OverCutoff:
    """Whether the score of `model` reaches `cutoff`. Attackers need a number from 0 to 1 that rises with the score,
    so they get the sigmoid of its distance from the cut-off in units of `scale`. That is no probability.
    """

    model: Any
    cutoff: float
    scale: float = 1.0

    def adapted(self, inner: Adapted) -> Adapted:
        ask = inner.scores if isinstance(inner.probabilities, str) or inner.link_assumed else inner.probabilities
        if ask is None:
            return _binary(inner, inner.probabilities)

        def scores(table: Any) -> Array:
            answer = np.asarray(ask(table), float).reshape(len(table), -1)
            if answer.shape[1] > 2:
                raise InputError(f"it gives {answer.shape[1]} numbers a row, and a score is one")
            return answer[:, -1]

        def internals(features: Features, event: int) -> list[Member]:
            if inner.score_internals is None or ask is not inner.scores:
                raise Opaque.at(self.model)
            link = sigmoid(1 / self.scale, -self.cutoff / self.scale, DOUBLE * (1 + abs(self.cutoff) / self.scale))
            return [for_class(Member(inner.score_internals(features), (link,)), event)]

        squashed = _binary(inner, lambda table: expit((scores(table) - self.cutoff) / self.scale))
        return evolve(squashed, scores=scores, internals=internals)


def _binary(inner: Adapted, probabilities: Any) -> Adapted:
    return Adapted(
        name=inner.name,
        probabilities=probabilities,
        needs=evolve(inner.needs, classes=[0, 1]),
        imports=inner.imports,
        notes=inner.notes,
        elsewhere=inner.elsewhere,
        close=inner.close,
        quota=inner.quota,
    )


def _wrap(model: Any) -> Adapted | None:
    return model.adapted(adapt(model.model)) if isinstance(model, AnyOf | ByHorizon | OverCutoff) else None


ADAPTER = ModelAdapter(wrap=_wrap, priority=-1)
