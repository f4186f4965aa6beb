"""What a remedy is, and how a model that it proposes becomes a subject to audit."""

from __future__ import annotations

import warnings
from collections.abc import Mapping, Sequence
from typing import Any, Protocol

import numpy as np
from attrs import evolve, frozen
from sklearn.base import BaseEstimator, clone
from sklearn.frozen import FrozenEstimator

from superred.typing import Array
from superred_claims.sps._engine.check import Setup
from superred_claims.sps._subjects.table.subject import Subject
from superred_targets.classifier.adapters import libraries


@frozen(eq=False, kw_only=True)
class Draft:
    """A candidate for a better model, as a remedy gets and gives it.

    Args:
        model: An unfitted scikit-learn model; `None` where the audited model can be neither refitted nor wrapped.
        threshold: The risk from which it will alert.
        retrained: If not, the audited model stands frozen inside it.
        notes: Sentences for a clinician to confirm.
    """

    model: Any
    threshold: float
    retrained: bool = True
    notes: tuple[str, ...] = ()


class Remedy(Protocol):
    """One kind of change to a model. Write it as a class that takes no arguments."""

    @property
    def findings(self) -> Sequence[str]:
        """The ids of the findings or conditions that call for it."""

    def propose(self, draft: Draft, setup: Setup) -> Mapping[str, Draft]:
        """Changed drafts by a short description; none if the remedy does not fit this model.

        It is asked again for each fold, so it may learn from `setup.subject.train`, and must give the same
        descriptions. It must change neither `draft.model` nor the fitted parts inside it.
        """


def first_draft(setup: Setup) -> Draft:
    """The audited model as it is."""
    classifier, internals = setup.subject.classifier, setup.subject.target().internals
    threshold = round(getattr(internals, "cut", None) or classifier.cut, 12)
    unfitted = classifier.adapted.unfitted
    if unfitted is not None and not isinstance(setup.subject.target().recipe, str):
        model = unfitted()
        if isinstance(model, BaseEstimator):
            unseeded = [
                name for name, value in model.get_params().items() if name.endswith("random_state") and value is None
            ]
            return Draft(model=model.set_params(**dict.fromkeys(unseeded, setup.profile.seed)), threshold=threshold)
    return Draft(model=_frozen(classifier.model), threshold=threshold, retrained=False)


def proposals(remedy: Remedy, draft: Draft, setup: Setup) -> dict[str, Draft]:
    """What the remedy proposes. A threshold that the user stated is a clinical choice, which no remedy may undo."""
    may_change = not setup.subject.cohort.threshold_stated
    offered = remedy.propose(draft, setup).items()
    return {name: each for name, each in offered if may_change or np.isclose(each.threshold, draft.threshold)}


def _frozen(model: Any) -> Any:
    if "xgboost" in libraries(model) and hasattr(model, "save_raw"):
        from xgboost import XGBClassifier

        booster, model = model, XGBClassifier(enable_categorical=True)
        model.load_model(booster.save_raw())
    return FrozenEstimator(model) if isinstance(model, BaseEstimator) else None


def training_data(subject: Subject) -> tuple[Any, Array]:
    """The training table and labels, as the audited model takes them."""
    classifier, labels = subject.classifier, subject.train.labels
    classes = np.asarray(classifier.adapted.needs.classes or (0, 1))
    return classifier.table(subject.train.rows), classes[labels if classifier.event == 1 else 1 - labels]


def fitted(draft: Draft, subject: Subject, name: str) -> Subject:
    """`subject`, with the draft in the place of its model, fitted to its training rows."""
    model = subject.classifier.model
    if draft.model is not None:
        with warnings.catch_warnings(action="ignore"), subject.classifier.fitting():  # a poor fit shows in the audit
            model = clone(draft.model).fit(*training_data(subject))
    classifier = evolve(subject.classifier, model=model, threshold=draft.threshold, own_rule=False)
    predicted, risk = classifier.predict(subject.test.rows)
    hashes = {key: value for key, value in subject.hashes.items() if key not in ("model", "predictions")}
    return evolve(
        subject,
        classifier=classifier,
        predicted=predicted,
        risk=risk,
        name=name,
        hashes=hashes,
        from_paper=False,
        threshold_chosen=not subject.cohort.threshold_stated,
    )
