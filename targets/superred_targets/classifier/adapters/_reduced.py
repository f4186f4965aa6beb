"""Other outcomes as binary ones: some classes against the rest, an event by a horizon, a score over a cut-off."""

from __future__ import annotations

from typing import Any

import numpy as np
from attrs import evolve, frozen
from scipy.special import expit

from superred import InputError
from superred.tabular.internals import Member
from superred.typing import Array
from superred_targets.classifier._outputs import CHOOSE, PLAIN_CLASSES, check_one_outcome, in_class_order
from superred_targets.classifier._scores import DOUBLE, for_class, sigmoid
from superred_targets.classifier.adapters import Adapted, Features, ModelAdapter, Opaque, adapt
from superred_targets.classifier.adapters._interface import row_finder


@frozen(eq=False, slots=False)
class AnyOf:
    """The risk of any of the classes at `positions`, among the `count` that `model` gives probabilities for.

    `classes` are their labels in that order, by which an answer with named columns is read.
    """

    model: Any
    positions: tuple[int, ...]
    count: int
    classes: tuple[Any, ...] = ()

    def adapted(self, inner: Adapted) -> Adapted:
        ask = inner.probabilities
        if isinstance(ask, str):
            return _binary(inner, ask)

        def risk(table: Any) -> Array:
            orders = [self.classes, range(self.count), *PLAIN_CLASSES]
            answer = np.asarray(in_class_order(ask(table), orders), float).reshape(len(table), -1)
            if inner.needs.classes is None and answer.shape[1] < min(3, self.count):
                return answer  # a function that has already made two classes of them
            if answer.shape[1] != self.count:
                raise InputError(f"it gives {answer.shape[1]} probabilities a row, for {self.count} classes")
            if inner.needs.classes is None or len(self.positions) > 1:  # one against all gives one class's risk
                check_one_outcome(answer)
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
            answer = np.asarray(in_class_order(ask(table), PLAIN_CLASSES), float).reshape(len(table), -1)
            if answer.shape[1] > 2 or (answer.shape[1] == 2 and ask is not inner.probabilities):
                raise InputError(f"it gives {answer.shape[1]} numbers a row, and a score is one; {CHOOSE}")
            check_one_outcome(answer)
            return answer[:, -1]

        def internals(features: Features, event: int) -> list[Member]:
            if inner.score_internals is None or ask is not inner.scores:
                raise Opaque.at(self.model)
            link = sigmoid(1 / self.scale, -self.cutoff / self.scale, DOUBLE * (1 + abs(self.cutoff) / self.scale))
            return [for_class(Member(inner.score_internals(features), (link,)), event)]

        squashed = _binary(inner, lambda table: expit((scores(table) - self.cutoff) / self.scale))
        return evolve(squashed, scores=scores, internals=internals)


@frozen(eq=False, slots=False)
class OneOutput:
    """One of the several numbers that `model` gives for a row: `which` is its name, or its position from 0."""

    model: Any
    which: str | int

    def adapted(self, inner: Adapted) -> Adapted:
        def chosen(ask: Any) -> Any:
            return (lambda table: self._column(ask(table))) if callable(ask) else ask

        scores, probabilities, notes = chosen(inner.scores), chosen(inner.probabilities), inner.notes
        note = f"Of the model's outputs, {self.which} was audited."
        if inner.link_assumed:
            probabilities = lambda table: expit(scores(table))  # noqa: E731
            notes, note = (), f"{note} It was taken for a logit: its risk is its sigmoid, and a --score is itself."
        one = _binary(inner, probabilities)
        needs = evolve(one.needs, classes=None)
        return evolve(one, needs=needs, scores=scores, link_assumed=inner.link_assumed, notes=(*notes, note))

    def _column(self, answer: Any) -> Array:
        names = list(map(str, getattr(answer, "columns", ())))
        numbers, which = np.asarray(answer, float).reshape(len(answer), -1), str(self.which)
        if which in names:
            return numbers[:, names.index(which)]
        if not which.isdecimal() or int(which) >= numbers.shape[1]:
            raise InputError(f"--model-output {which}: its outputs are {names or list(range(numbers.shape[1]))}")
        return numbers[:, int(which)]


def _binary(inner: Adapted, probabilities: Any) -> Adapted:
    return Adapted(
        name=inner.name,
        probabilities=probabilities,
        needs=evolve(inner.needs, classes=[0, 1]),
        imports=inner.imports,
        notes=inner.notes,
        doubts=inner.doubts,
        elsewhere=inner.elsewhere,
        close=inner.close,
        quota=inner.quota,
        files=inner.files,
    )


def _wrap(model: Any) -> Adapted | None:
    if not isinstance(model, AnyOf | ByHorizon | OverCutoff | OneOutput):
        return None
    inner = adapt(model.model)
    return evolve(model.adapted(inner), find_rows=row_finder(model.model, inner))


ADAPTER = ModelAdapter(wrap=_wrap, priority=-1)
