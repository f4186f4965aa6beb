"""What every audit has, whether or not it has a model, and what a check may require beyond that."""

from __future__ import annotations

from collections.abc import Collection, Mapping, Sequence
from contextlib import AbstractContextManager
from functools import cached_property
from typing import Protocol

import numpy as np
from attrs import field, frozen

from superred import InputError, Target
from superred.tabular.goals import Labelled
from superred.typing import Array
from superred_claims.sps._stats.clauses import Column
from superred_claims.sps._stats.ranks import normal_scores, risks_by_rank, slopes
from superred_claims.sps._stats.search import Outcomes

REQUIREMENTS = {
    "model": "only its logged risks were given, so the model cannot be asked",
    "rows": "the model's inputs were not given as a table",
    "table": "the model's inputs were not given as a table",
    "train": "the training rows were not given",
    "features": "no table holds the model's inputs",
    "groups": "no column is named sex, gender, race, ethnicity, age, site or by --groups",
    "probability": "the model gives a score, and no probability",
    "uncensored": "its method cannot allow for rows that are censored or unreviewed",
    "times": "the scores have no times",
    "text": "the model reads no free text",
    "arrays": "the model takes no images or waveforms",
    "images": "the model takes no images",
    "gradient": "the model gives no gradients, as a PyTorch module would",
}
"""What a check may require, each with the usual reason that it is not met. Of several reasons, the first is given."""

_Z_OF_A_SLOPE = 3

OF_NETWORKS = ("arrays", "images", "gradient")
OF_ONE_KIND = ("times", "text", "arrays", "images")
"""A check that requires one of these is meant for one kind of subject. The reports of other kinds do not list it."""


@frozen(eq=False)
class Grouping:
    """The `names` of one column's groups, and each `train` and `test` row's group as a position among them."""

    names: Collection[str]
    train: Array
    test: Array
    banded: bool = False
    """Whether the groups are bands of a measurement. A sound model has little skill left within those."""
    spelt: Mapping[str, str] = field(factory=dict)
    """By a name, how the table spells it."""


@frozen(eq=False, kw_only=True)
class Features:
    """The columns that the model was given, or may have been, without any that identifies a patient.

    Attributes:
        cases: The positions (m,) among the cohort's cases for which they are held: all, or a sample of the patients.
        columns: Each has a value (m,) for those cases.
        inputs: The names of those that are known to be the model's inputs.
        unread: The names of those that a function is handed and does not seem to read, ids among them.
        ids: The ids that are stated to be among a log's inputs. No report may show their values.
    """

    cases: Array
    columns: Sequence[Column]
    inputs: Collection[str]
    unread: Sequence[str] = ()
    ids: Sequence[Column] = ()

    @property
    def way_out(self) -> str:
        """How the user can say which columns are inputs. It names them all, so that one more audit is enough."""
        if not self.unread:
            return "Name the model's inputs with --features, or leave the other columns out with --drop."
        return (
            f"It does not seem to read {', '.join(self.unread)}: leave out with --drop those that are not its inputs."
        )

    def table(self, labels: Array) -> Labelled:
        """With the cohort's `labels` (n,)."""
        rows = np.column_stack([column.values for column in self.columns])
        return Labelled(rows, labels[self.cases], np.array([each.levels is not None for each in self.columns]))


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
    """How many patients each row stands for: 1, unless others were censored or unreviewed. Weight each figure."""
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
    levelled: Array | None = None
    """There too: what ranks (n,) the patients once the gain from having more scores is taken off."""
    independent: bool = False
    """Whether the user states that these patients had no part in making the model."""
    partly_reviewed: bool = False
    """Whether the `weights` stand for unread charts, and not for censoring."""
    wilson_end: bool = True
    """For `observed_over_expected`. An audit that was stored without it keeps its intervals."""
    allows_for_rounding: bool = True
    """Whether the calibration slope takes a risk of 0 or 1 as rounded. An older stored audit keeps its slope."""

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
        """Whether some rows stand for others, whose outcome is not known."""
        return bool((self.weights != 1).any())

    @cached_property
    def as_risks(self) -> Array:
        """`risk` (n,); or, where that only ranks the cases, the event rate among those who rank alike."""
        if not self.no_probability:
            return self.risk
        return risks_by_rank(self.labels, self.risk, self.weights, self.scored)

    def is_due_to_stays(self, cases: Array, ratio: float, kind: Array | None = None) -> bool:
        """Whether the patients at the positions `cases` seem misjudged only since more scores have a higher highest.

        By their `levelled` scores, most of their error must be gone. Those of their `kind`, whatever they score, must
        then have odds within `ratio` of the others'; and the longer stays may rank better, but not clearly worse.
        """
        # Those without a score are expected to have few events, which no length of stay explains.
        if self.shuffled_auroc is None or self.scored[cases].mean() < 1 / 2:
            return False
        if self.levelled is None:  # an older store, whose audit compared no such risks
            return True
        rows, alike = (np.isin(np.flatnonzero(self.scored), each) for each in (cases, cases if kind is None else kind))
        highest, levelled, levelled_ranks = self._by_both_ranks
        error = highest.shift(rows)
        sign = np.sign(error)
        if sign * levelled.shift(rows) >= abs(error) / 2 or levelled.ratio_to_others(alike) ** sign >= ratio:
            return False
        longer, shorter, z = slopes(levelled.labels, levelled_ranks, levelled.weights, alike if error < 0 else ~alike)
        return longer * ratio > shorter or z > -_Z_OF_A_SLOPE

    @cached_property
    def _by_both_ranks(self) -> tuple[Outcomes, Outcomes, Array]:
        assert self.levelled is not None
        scored = self.scored
        outcomes = Outcomes(self.labels[scored], self.risk[scored], self.weights[scored], self.patients[scored])
        levelled = self.levelled[scored]
        return (
            outcomes.ranked_by(outcomes.risk),
            outcomes.ranked_by(levelled),
            normal_scores(levelled, outcomes.weights),
        )

    @property
    def scored(self) -> Array:
        """Marks (n,) on the cases that have a score; in a log by patient, one that came in time."""
        return np.asarray(self.risk >= 0 if self.unscored is None else ~self.unscored)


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
    def features(self) -> Features | None: ...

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
