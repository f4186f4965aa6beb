"""What every audit has, whether or not it has a model, and what a check may require beyond that."""

from __future__ import annotations

from collections.abc import Collection, Mapping
from contextlib import AbstractContextManager
from typing import Protocol

import numpy as np
from attrs import field, frozen

from superred import InputError, Target
from superred.typing import Array

REQUIREMENTS = {
    "model": "only its logged risks were given, so the model cannot be asked",
    "table": "the model's inputs were not given as a table",
    "train": "the training rows were not given",
    "groups": "no column is named sex, gender, race, ethnicity, age or by --groups",
    "probability": "the model gives a score, and no probability",
    "uncensored": "its method cannot allow for censored rows",
    "times": "the scores have no times",
    "arrays": "the model takes no images or waveforms",
    "images": "the model takes no images",
    "gradient": "the model gives no gradients, as a PyTorch module would",
}
"""What a check may require, each with the usual reason that it is not met. Of several reasons, the first is given."""

OF_NETWORKS = ("arrays", "images", "gradient")
OF_ONE_KIND = ("times", "arrays", "images")
"""A check that requires one of these is meant for one kind of subject. The reports of other kinds do not list it."""


@frozen(eq=False)
class Grouping:
    """The `names` of one column's groups, and each `train` and `test` row's group as a position among them."""

    names: Collection[str]
    train: Array
    test: Array
    banded: bool = False
    """Whether the groups are bands of a measurement. A sound model has little skill left within those."""


@frozen(eq=False, kw_only=True)
class Cohort:
    """The test cases, unattacked. Every kind of subject has one.

    Attributes:
        labels: The true outcomes (n,), of 0 and 1.
        risk: The model's risks (n,).
        predicted: 1 where it raises an alert (n,).
    """

    labels: Array
    risk: Array
    predicted: Array
    cut: float | None
    """The lowest risk that raises an alert; `None` if the model decides by another rule."""
    patients: Array = field()
    """A number for each row, which the rows of one patient share."""
    weights: Array = field()
    """How many patients each row stands for: 1, unless others were censored. Weight every figure that uses `labels`."""
    score_cutoff: float | None = None
    """If the model gives a score: the threshold, in its units. `risk` then rises with the score, and is no risk."""
    no_probability: str | None = field()
    """Why `risk` only ranks the cases, or `None` if it is a probability."""
    threshold_stated: bool = field()
    """Whether the user gave the threshold, so that it is the one used in care."""
    unscored: Array | None = None
    """If a log has rows without a score, marks (n,) on them. Their `risk` is 0, which the model never stated."""
    shuffled_auroc: float | None = None
    """Where each case is a patient's highest score: the AUROC that the scores get when shuffled across all rows."""

    @patients.default
    def _one_row_each(self) -> Array:
        return np.arange(len(self.labels))

    @weights.default
    def _unweighted(self) -> Array:
        return np.ones(len(self.labels))

    @no_probability.default
    def _if_a_score(self) -> str | None:
        return None if self.score_cutoff is None else REQUIREMENTS["probability"]

    @threshold_stated.default
    def _unless_the_default(self) -> bool:
        return self.score_cutoff is not None or (self.cut is not None and not np.isclose(self.cut, 0.5))

    @property
    def threshold(self) -> float | None:
        """`cut` as a report gives it: in the units of the score, if the model gives one."""
        if self.score_cutoff is not None:
            return self.score_cutoff
        return None if self.cut is None else round(self.cut, 12)

    @property
    def censored(self) -> bool:
        return bool((self.weights != 1).any())


class Audited(Protocol):
    """A subject of any kind: a model with its tables, a log of its risks, or a network."""

    @property
    def name(self) -> str: ...
    @property
    def label(self) -> str | None: ...
    @property
    def event(self) -> str: ...
    @property
    def notes(self) -> tuple[str, ...]: ...
    @property
    def hashes(self) -> Mapping[str, str]: ...
    @property
    def cohort(self) -> Cohort: ...
    @property
    def groups(self) -> Mapping[str, Grouping]: ...

    @property
    def lacking(self) -> Mapping[str, str]:
        """By each of the `REQUIREMENTS` that it does not meet, the reason."""

    def target(self) -> Target: ...

    def in_use(self) -> AbstractContextManager[None]:
        """Around an audit's run."""


def unmet(subject: Audited, requires: Collection[str]) -> str | None:
    """Why `subject` cannot give all that is required, or `None` if it can."""
    if unknown := set(requires) - REQUIREMENTS.keys():
        raise InputError(f"a check cannot require {min(unknown)!r}; it may require {', '.join(REQUIREMENTS)}")
    return next((subject.lacking[name] for name in REQUIREMENTS if name in requires and name in subject.lacking), None)
