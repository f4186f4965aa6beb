"""What a check is, what it is given to plan its tasks, and what it is given to write its section."""

from __future__ import annotations

import warnings
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from functools import cached_property, partial
from typing import Any, Protocol, TypeVar

import numpy as np
from attrs import asdict, evolve, field, fields_dict, frozen, validators
from scipy.sparse import csc_array

from superred import Optimizer, Task, TaskResult, Trace, Verdict
from superred.errors import for_the_record
from superred.typing import Array
from superred_claims.sps._engine.profile import StrictProfile
from superred_claims.sps._sections.section import (
    ANSWER_OF_QUESTION,
    BOTH,
    CLINICAL,
    OTHER_QUESTION,
    SECURITY,
    NotAssessed,
    Section,
)
from superred_claims.sps._stats.estimates import drawn_weights, stratified
from superred_claims.sps._stats.patients import numbered
from superred_claims.sps._subjects.cohort import Audited, Cohort
from superred_claims.sps._subjects.network.subject import Network
from superred_claims.sps._subjects.table.moves import AllowedMoves, allowed_moves, one_hot_group
from superred_claims.sps._subjects.table.pool import Pool, candidates
from superred_claims.sps._subjects.table.regression import Regression
from superred_claims.sps._subjects.table.subject import Subject
from superred_optimizers.tabular import Exact
from superred_targets.classifier import Classifier

Record = TypeVar("Record")

_TRIAL_ROWS, _TRIAL_EVENTS = 300, 30
_FEWEST_PROBED, _MOST_PROBED, _PROBED_CELLS = 100, 1000, 2_000_000
_MANY = 100_000


class Check(Protocol):
    """One question about a model. Write it as a frozen attrs class, whose fields are its settings.

    Beside the members below, it may have these class attributes:

    - `requires`: what the subject must have, or else the check is "not assessed". Any of "model", "table", "rows",
      "text", "train", "features", "groups", "probability", "uncensored", "times", "arrays", "images" and "gradient".
      A "table" has no free text, and "rows" may have some. Without it, a check gets only models on tables, and does not
      pass a points score or censored rows;
    - `question`: the heading under which the first page lists it;
    - `answer`: "clinical" or "security", the answer that it serves. Without it, that is the answer of its `question`,
      or else "both";
    - `standards`: the identifiers of the threat in NIST's, MITRE's and OWASP's lists;
    - `needs`: the names of other checks, without whose whole evidence it has no section;
    - `advisory = True`, if it only remarks, so that its failure costs a warning and not the verdict;
    - `component`: the part of the score that its section gives;
    - `unacceptable`: those of its findings that `--accept` may not name;
    - `wanted = False`, if under its settings it has nothing to ask, and is to be left out of the report;
    - `costly = True`, if `harden` is to try it on candidates only where it found a fault in the original;
    - `reads_empty_periods = True`, if `monitor` is to call it for a period without rows too.

    It may also have the methods `attackers(profile)`, for the optimizer factories that its goals name under `attack`,
    and `passes(setup)`, for the forecast of the audit of a network or of text.
    """

    @property
    def name(self) -> str:
        """An identifier, which stands before its settings, as in `--set NAME.rows=10`."""

    @property
    def title(self) -> str: ...

    @property
    def findings(self) -> Sequence[str]:
        """The ids that it may raise."""

    def tasks(self, setup: Setup) -> Iterable[Task] | NotAssessed:
        """The work, which may be none. Each task's id must be unique in the audit."""

    def section(self, evidence: Evidence) -> Section:
        """Called only if none of its tasks has a gap. It has no model, since it also reads stored audits."""


def _names(given: str | Iterable[str] | None) -> tuple[str, ...] | None:
    if given is None:
        return None
    return (given,) if isinstance(given, str) else tuple(given)


@frozen(kw_only=True)
class Options:
    """What a check says of itself, with a default for whatever it leaves out. `Check` explains each."""

    title: str
    requires: tuple[str, ...] | None = field(default=None, converter=_names)
    question: str = OTHER_QUESTION
    answer: str = field(validator=validators.in_((CLINICAL, SECURITY, BOTH)))
    standards: Sequence[str] = ()
    needs: Sequence[str] = ()
    advisory: bool = False
    component: str | None = None
    unacceptable: Sequence[str] = ()
    wanted: bool = True
    costly: bool = False
    reads_empty_periods: bool = False
    attackers: Callable[[StrictProfile], Mapping[str, Callable[[], Optimizer]]] = lambda profile: {}
    passes: Callable[[Setup], int] = lambda setup: 0

    @answer.default
    def _of_its_question(self) -> str:
        return ANSWER_OF_QUESTION.get(self.question, BOTH)

    @classmethod
    def of(cls, check: Check) -> Options:
        return cls(**{name: getattr(check, name) for name in fields_dict(cls) if hasattr(check, name)})

    @property
    def of_subject(self) -> tuple[str, ...]:
        """What an audit's subject must have. A check that does not say gets only models on tables."""
        return ("table",) if self.requires is None else self.requires


@frozen(eq=False)
class Setup:
    """A `subject` under a `profile`, with what several checks need. Each of those is worked out once."""

    _subject: Audited
    profile: StrictProfile
    replaced: Collection[str] = ()
    """The names of the attackers that the user replaced."""

    @property
    def audited(self) -> Audited:
        """The subject, of whatever kind. Every kind has a `cohort`, `groups` and `features`."""
        return self._subject

    @property
    def subject(self) -> Subject:
        """The model with its tables, for a check that requires "table", "rows" or "text"."""
        if not isinstance(self._subject, Subject):
            raise TypeError('this subject has no model and no table; a check that uses them must require "table"')
        return self._subject

    @property
    def network(self) -> Network:
        """The network with its images or waveforms, for a check that requires "arrays" or "images"."""
        if not isinstance(self._subject, Network):
            raise TypeError('this subject is no network; a check that uses one must require "arrays"')
        return self._subject

    @cached_property
    def pool(self) -> Pool:
        """Training and test rows with the same event rate, shuffled together."""
        return candidates(self.subject, self.profile.membership_rows, self.profile.seed)

    @cached_property
    def regression(self) -> Regression:
        """A scaled logistic regression, fitted to the training rows, with `risk(rows)` and `features(rows)`."""
        weights = self.subject.weights
        return Regression.of(self.subject.train, weights and weights[0], self.profile.seed)

    @cached_property
    def immovable(self) -> str | None:
        """Why no value of the attacked rows can be moved under the threat model, or `None` if some can."""
        region = self.moves.region(self.subject.test.rows[self.attacked], 1)
        return None if region.movable.any() or region.choices else "no value can change under this threat model"

    @cached_property
    def moves(self) -> AllowedMoves:
        """The threat model, applied to the table."""
        return allowed_moves(self.subject, self.profile.threat)

    @cached_property
    def attacked(self) -> Array:
        """The positions of the test rows that are attacked."""
        size = self.profile.evasion_rows
        return stratified(self.subject.test.labels, size, self.profile.seed, at_least=size // 4)

    @cached_property
    def probed(self) -> Array:
        """The positions of the test rows on which a check that only asks the model, column by column, does so."""
        test = self.subject.test
        size = int(np.clip(_PROBED_CELLS // test.rows.shape[1] ** 2, _FEWEST_PROBED, _MOST_PROBED))
        return stratified(test.labels, size, self.profile.seed, at_least=size // 4)

    @cached_property
    def black_box(self) -> str | None:
        """Why nothing can be proved about the model, or `None` if it can."""
        return Exact.obstacle(self.subject.target().internals)

    @cached_property
    def no_refit(self) -> str | None:
        """Why `refit` cannot be used, or `None` if a trial fit on a few rows shows that it can."""
        if "train" in self.audited.lacking:
            return self.audited.lacking["train"]
        if not self.profile.refits:
            return "the profile asks for no refits"
        recipe = self.subject.target().recipe
        if isinstance(recipe, str):
            return recipe
        train = self.subject.train
        trial = train[stratified(train.labels, _TRIAL_ROWS, self.profile.seed, at_least=_TRIAL_EVENTS)]
        try:
            with warnings.catch_warnings(action="ignore"):
                recipe.trial(trial.rows, trial.labels)
        except Exception as error:
            return f"a trial fit failed ({for_the_record(error, 200)})"
        return None

    def one_hot_group(self, column: int) -> list[int]:
        """The positions of the 0/1 columns that encode one category with the one at `column`, itself included."""
        return one_hot_group(self.subject, column)

    def refit(self, rows: Array, labels: Array, seed: int) -> Classifier:
        """A copy of the model, with its own settings, fitted to these rows."""
        recipe = self.subject.target().recipe
        if isinstance(recipe, str):
            raise TypeError(f"the model cannot be refitted: {recipe}")
        return recipe.fit(rows, labels, seed)


def measurement(id: str, measure: Callable[..., Any], *arguments: Any) -> Task:
    """Make a check's task that has no attacker.

    Args:
        id: Unique in the audit.
        measure: Returns an attrs instance of plain values and arrays, which `Evidence.read` gives back.
        *arguments: For `measure`.

    Returns:
        The task.
    """
    return Task(id=id, goal=None, judge=partial(_measured, partial(measure, *arguments)))


def _measured(measure: Callable[[], Any], _: Trace) -> Verdict:
    return Verdict(success=False, metrics=as_metrics(measure()))


def as_metrics(record: Any) -> dict[str, Any]:
    """The fields of `record`, an attrs instance, by name.

    A store then depends on those names alone, and not on where the class lives.
    """
    return asdict(record, recurse=False)


def records(kind: type[Record], results: Iterable[TaskResult]) -> list[Record]:
    """Each usable attempt in `results` as a `kind`, whose fields come from its metrics or else its task's labels."""
    names = fields_dict(kind)  # type: ignore[arg-type]
    known = (
        {**result.labels, **attempt.verdict.metrics}
        for result in results
        for attempt in result.attempts
        if attempt.verdict.usable
    )
    return [kind(**{name: values[name] for name in names if name in values}) for values in known]


@frozen(eq=False, kw_only=True)
class Predictions(Cohort):
    """The cohort as an audit stores it, with what the checks of a model share."""

    sample: Array = field(factory=lambda: np.arange(0))
    """The positions of the rows that were attacked."""
    threat: Sequence[Mapping[str, Any]] = ()
    """The threat model in words, an entry for each column."""
    black_box: str | None = None
    no_refit: str | None = None
    lacking: Mapping[str, str] = field(factory=dict)
    """By each thing that a check may require and the subject did not have, the reason."""
    percentile_auroc: bool = False
    """Whether the audit was stored with the bootstrap's interval for its AUROC, which it then keeps."""
    no_shortcuts: bool = False
    """Whether it was stored when a long table was still resampled as a short one is, so that its figures stay."""

    @property
    def has_notes(self) -> bool:
        """Whether the model reads free text."""
        return any(entry["kind"] == "text" for entry in self.threat)

    @property
    def is_long(self) -> bool:
        """Whether there are so many rows that large-sample formulas serve in the place of resampling them."""
        return len(self.labels) > _MANY and not self.no_shortcuts

    def units(self, seed: int) -> Array:
        """Numbers (n,) for the rows that are weighted together: a patient's, or those of a random set of patients.

        The sets are as independent as the patients are, so they show the same variance.
        """
        numbers = numbered(self.patients)
        if numbers.max() < _MANY or not self.is_long:
            return numbers
        sets = np.random.default_rng(seed).permutation(numbers.max() + 1) % _MANY
        return np.asarray(sets[numbers])


@frozen(eq=False)
class Evidence:
    """What the tasks of an audit left, as one check sees it."""

    profile: StrictProfile
    test: Predictions
    _own: str
    _results: Mapping[str, Sequence[TaskResult]]

    @property
    def results(self) -> Sequence[TaskResult]:
        """The results of this check's tasks."""
        return self._results[self._own]

    def read(self, kind: type[Record], *checks: str) -> list[Record]:
        """What this check's tasks measured, or those of the named `checks`, as instances of the attrs class `kind`.

        A check that was not assessed, or that has a gap, gives nothing.
        """
        return records(kind, (result for name in checks or [self._own] for result in self._results.get(name, ())))

    def where_scored(self) -> Evidence:
        """The same without the test rows that have no score, for a check of the risks that were stated."""
        test = self.test
        if test.unscored is None:
            return self
        kept = {name: getattr(test, name)[~test.unscored] for name in ("labels", "risk", "predicted", "weights")}
        patients = np.unique(test.patients[~test.unscored], return_inverse=True)[1]
        return evolve(self, test=evolve(test, **kept, patients=patients, unscored=None))

    def bootstrap(self, statistic: Callable[[Array], Any]) -> Array:
        """Draws of `statistic(weights)` for weights on the test rows (n,). All checks get the same weights.

        They include `test.weights`.
        """
        units = self.test.units(self.profile.seed)
        return np.array([statistic(drawn[units] * self.test.weights) for drawn in self._drawn(units)])

    def bootstrap_shares(self, cells: Array, count: int, values: Array | float = 1.0) -> Array:
        """Draws of the rows' shares by cell. They have the weights of `bootstrap`, and take one pass over the rows.

        Args:
            cells: Each test row's (n,) cell, numbered from 0.
            count: How many cells there are.
            values: What each row (n,) counts for.

        Returns:
            For each draw and cell (draws, count), the weighted sum of its rows' values, over the weight of all rows.
        """
        units, weights = self.test.units(self.profile.seed), self.test.weights
        totals = np.bincount(units, weights)
        sums = csc_array((values * weights, (cells, units)), shape=(count, len(totals)))
        return np.array([sums @ drawn / (totals @ drawn) for drawn in self._drawn(units)])

    def _drawn(self, units: Array) -> Iterator[Array]:
        return drawn_weights(units, self.profile.resamples, [self.profile.seed, 0], self.test.labels)


@frozen(eq=False)
class PeriodEvidence:
    """The `results` of one check's tasks in one period, as its `section` gets them."""

    results: Sequence[TaskResult]

    def read(self, kind: type[Record]) -> list[Record]:
        """What the tasks measured, as instances of the attrs class `kind`."""
        return records(kind, self.results)
