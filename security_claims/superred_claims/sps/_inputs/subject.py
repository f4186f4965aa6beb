"""The subject of an audit: a model, checked against its training and test tables."""

from __future__ import annotations

import hashlib
import math
from collections.abc import Collection, Hashable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
from attrs import evolve, field, frozen
from sklearn.metrics import roc_auc_score

from superred import InputError
from superred.tabular.goals import Array, Labelled
from superred_claims.sps._cohort import REQUIREMENTS, Cohort, Grouping, unmet
from superred_claims.sps._inputs import ORIGINAL_SPLIT, coding, tables
from superred_claims.sps._inputs.model import as_list, assemble, needs_of, reachable
from superred_claims.sps._inputs.outcomes import Outcome, by_horizon, classes_outcome, reduced
from superred_claims.sps._inputs.own_risks import compare_risks
from superred_claims.sps._inputs.people import group_columns, groupings, patient_numbers
from superred_claims.sps._inputs.tables import find, pick, whole, without
from superred_targets.classifier import Classifier, ClassifierTarget, Needs


@frozen(eq=False, kw_only=True)
class Subject:
    """A classifier with its two tables, and its clean answers for the test rows. Make one with `prepare`.

    `train` has no rows if they were not given.
    """

    classifier: Classifier
    train: Labelled
    test: Labelled
    train_index: pd.Index
    predicted: Array
    risk: Array
    name: str
    label: str | None
    event: str
    notes: tuple[str, ...]
    hashes: Mapping[str, str]
    z_scored: bool = False
    from_paper: bool = False
    """Whether it is one of the paper's variants."""
    patients: tuple[Array, Array] | None = None
    """A number for each training row and each test row, which the rows of one patient share."""
    groups: Mapping[str, Grouping] = field(factory=dict)
    weights: tuple[Array, Array] | None = None
    """Under censoring, how many patients each training row and each test row stands for."""
    cutoff: float | None = None
    """If the model gives a score: the threshold, in its units. `risk` then rises with the score, and is no risk."""
    risks_checked: Mapping[str, Any] | None = None
    """The `column` of the user's own risks, with the number of `rows` compared and the `largest_difference`."""

    @property
    def reference(self) -> Labelled:
        """The rows that give each column its scale and range: the training rows, or else the test rows."""
        return self.train if len(self.train) else self.test

    @property
    def test_weights(self) -> Array:
        return np.ones(len(self.test)) if self.weights is None else self.weights[1]

    @cached_property
    def cohort(self) -> Cohort:
        """The test rows without the model and its columns."""
        cut = self.classifier.cut
        decides_by_cut = self.classifier.has_cut and np.array_equal(self.predicted, self.risk >= cut)
        return Cohort(
            labels=self.test.labels,
            risk=self.risk,
            predicted=self.predicted,
            cut=cut if decides_by_cut else None,
            patients=self.patients[1] if self.patients else np.arange(len(self.test)),
            weights=self.test_weights,
            score_cutoff=self.cutoff,
        )

    @property
    def lacking(self) -> Mapping[str, str]:
        """By each thing that a check may require and this subject does not have, the reason."""
        has = {
            "train": len(self.train) > 0,
            "groups": bool(self.groups),
            "probability": self.cutoff is None,
            "uncensored": self.weights is None,
            "times": False,
        }
        return {name: REQUIREMENTS[name] for name in has if not has[name]}

    def obstacle(self, *, training_rows: bool = True) -> str | None:
        """Why a method cannot be used that needs a probability, labels without weights, and maybe `training_rows`."""
        return unmet(self, ["probability", "uncensored", *["train"] * training_rows])

    def target(self) -> ClassifierTarget:
        """The controller's `target_factory`."""
        return self._target

    @contextmanager
    def in_use(self) -> Iterator[None]:
        """Around an audit's run: a library's model gets one thread, and a model's own process is ended afterwards."""
        try:
            with self.classifier.on_one_thread():
                yield
        finally:
            if close := self.classifier.adapted.close:
                close()

    @cached_property
    def _target(self) -> ClassifierTarget:
        # It keeps no state but what it has read from the model, so the tasks share it.
        return ClassifierTarget(self.classifier)


@reachable()
def prepare(
    model: Any,
    train: Any = None,
    test: Any = None,
    *,
    label: Hashable | None = None,
    positive: object = None,
    drop: Collection[Hashable] = (),
    threshold: float | None = None,
    patient: Hashable | None = None,
    groups: Collection[Hashable] | None = None,
    data: Any = None,
    split: Hashable | None = None,
    risk: Hashable | None = None,
    missing: float | str | Collection[float | str] | None = None,
    levels: Mapping[Hashable, Sequence[Any]] | None = None,
    time: Hashable | None = None,
    horizon: float | None = None,
    score: bool = False,
    preprocess: Any = None,
    trust_pickle: bool = False,
    **elsewhere: Any,
) -> Subject:
    """Match `model`, an object, a file or a URL, to its tables, or raise `InputError` with the cause.

    `train` and `test` are `(X, y)` pairs, or DataFrames that hold the column `label`; `train` may be `None`. Or `data`
    is one DataFrame, whose column `split` marks them. `positive` is the label of the event, or a list of such, needed
    unless the labels are 0 and 1 or the like. The columns in `drop` are not features.
    The event is predicted from a risk of `threshold` up; without one, as the model predicts it.
    `patient` is the column of patients' ids, and `groups` are the columns whose groups of patients are compared:
    by default, any named sex, gender, race, ethnicity or age. Neither need be a feature, and a group's column
    may be one-hot, or in the test table alone.
    The other arguments are the flags of those names, which docs/inputs.md explains. Those of a model that runs
    `elsewhere`, such as `python` and `sandbox`, are in docs/elsewhere.md.
    """
    _check_arguments(threshold, score, time, horizon)
    notes: list[str] = []
    train, test = _given_tables(train, test, data, split, notes)
    # The test table stands in for an absent training table while the columns are matched, and is then cut off again.
    has_train, first, train = (
        train is not None,
        "test" if train is None else "training",
        test if train is None else train,
    )
    model = assemble(model, preprocess, trust_pickle=trust_pickle, score=score, **elsewhere)
    wants, drop = needs_of(model), [drop] if isinstance(drop, str) else drop
    x_train, y_train = tables.split(train, label, drop, first)
    x_test, y_test = tables.split(test, label, drop, "test", strict_drop=False)
    groups = [groups] if isinstance(groups, str) else groups
    aside = [name for name in (risk, time) if name is not None]
    x_train, x_test = (without(part, aside, first, strict=False) for part in (x_train, x_test))
    spare = _spare_columns(x_train, wants, patient, groups or ())
    x_train, x_test = without(x_train, spare, first), without(x_test, spare, "test", strict=False)

    answering = reduced(model, horizon, threshold if score else None)
    outcome = classes_outcome(answering, y_train, y_test, positive, first, own_classes=answering is model)
    if time is not None and horizon is not None:
        times = [
            pick(whole(part), [time], name, "named by --time")[time] for part, name in ((train, first), (test, "test"))
        ]
        outcome = by_horizon(outcome, times, horizon)
    has_header = isinstance(train if label is not None else train[0], pd.DataFrame)
    table = tables.features(x_train, x_test, wants, has_header, [y_train.name, *drop, *aside], notes, first)
    words, markers = coding.words_and_numbers(as_list(missing))
    table = coding.with_gaps(table, wants, words) if words else table
    table = coding.in_order(table, wants, levels or {}, checked=risk is not None)
    theirs = None if risk is None else pick(whole(test), [risk], "test", "named by --risk")[risk]
    reading = _Reading(outcome, wants, has_header, len(x_train), threshold, score, theirs)
    classifier, rows, risks_checked = reading.with_markers(table, markers, notes)
    if outcome.position is None:
        notes.append(
            f"The model knows its classes as 0 and 1; by the {first} rows, {outcome.event!r} is {classifier.event}."
        )

    labelled = np.ones(len(rows), bool) if outcome.weights is None else outcome.weights > 0
    in_train, in_test = labelled[: len(x_train)] & has_train, labelled[len(x_train) :]
    both = Labelled(rows, outcome.labels, classifier.columns.categorical)
    known, held_out = both[: len(x_train)][in_train], both[len(x_train) :][in_test]
    predicted, risks = classifier.predict(held_out.rows)
    notes += [
        *outcome.notes,
        *classifier.adapted.notes,
        *coding.remarks(classifier, rows[0 if has_train else len(x_train) :]),
    ]
    if (auroc := roc_auc_score(held_out.labels, risks)) < 0.4:
        notes.append(f"Test AUROC is {auroc:.2f}: check that the labels and columns are those that the model learned.")
    if classifier.adapted.internals is None and np.isin(risks, (0, 1)).all():
        notes.append("Every risk is 0 or 1. If the model gives decisions here, have it give its probabilities.")
    if not has_train:
        notes.append("Without the training rows, each column's SD and range are those of the test rows.")

    def kept(of_train: Array, of_test: Array) -> tuple[Array, Array]:
        return of_train[in_train], of_test[in_test]

    people = who_they_are(train, test, patient, groups, notes, first)
    return Subject(
        classifier=classifier,
        train=known,
        test=held_out,
        train_index=x_train.index[in_train],
        predicted=predicted,
        risk=risks,
        name=classifier.adapted.name,
        label=None if y_train.name is None else str(y_train.name),
        event=outcome.event,
        notes=tuple(notes),
        hashes={
            "train_values": _digest(known.rows, known.labels),
            "test_values": _digest(held_out.rows, held_out.labels),
            "predictions": _digest(risks),
        },
        patients=people["patients"] and kept(*people["patients"]),
        groups={name: Grouping(each.names, *kept(each.train, each.test)) for name, each in people["groups"].items()},
        weights=None if outcome.weights is None or labelled.all() else kept(*np.split(outcome.weights, [len(x_train)])),
        cutoff=threshold if score else None,
        risks_checked=risks_checked,
    )


def _check_arguments(threshold: float | None, score: bool, time: Hashable | None, horizon: float | None) -> None:
    if score and (threshold is None or not math.isfinite(threshold)):
        raise InputError("--score needs --threshold: the score, in its own units, from which the event is predicted")
    if not score and threshold is not None and not 0 < threshold < 1:
        raise InputError(
            f"the threshold is a risk, so it must lie between 0 and 1; got {threshold}. For points, add --score"
        )
    if (time is None) != (horizon is None):
        raise InputError("--time and --horizon go together: the column of follow-up times, and the time of the risk")
    if horizon is not None and not 0 < horizon < math.inf:
        raise InputError(f"--horizon must be above 0, in the units of --time; got {horizon}")


def _given_tables(train: Any, test: Any, data: Any, split: Hashable | None, notes: list[str]) -> tuple[Any, Any]:
    if data is not None:
        if train is not None or test is not None:
            raise InputError("give one table with --data, or two with --train and --test; not both")
        return tables.two_parts(data, split, notes)
    if split is not None:
        raise InputError("--split names a column of the table in --data")
    if test is None:
        raise InputError(f"give the held-out rows with --test, or --data with --split. {ORIGINAL_SPLIT}")
    return train, test


@frozen(eq=False)
class _Reading:
    """How to make a classifier of a table of features, whose first `train_rows` are the training rows."""

    outcome: Outcome
    wants: Needs
    has_header: bool
    train_rows: int
    threshold: float | None
    score: bool
    own_risks: pd.Series | None

    def with_markers(
        self, table: pd.DataFrame, missing: list[float], notes: list[str]
    ) -> tuple[Classifier, Array, Any]:
        """The model gets its own kind of gap for the numbers `missing`, unless it proves to want those numbers."""
        if not missing:
            return self._read(table, {})
        try:
            found = self._read(coding.with_gaps(table, self.wants, missing), {})
            how = "as gaps. If it was trained on the number itself, give --risk, which finds that out"
        except InputError as error:
            try:
                found, how = self._read(table, coding.markers_in(table, missing)), "as they are"
            except InputError:
                raise error from None
        marks = " or ".join(f"{each:g}" for each in missing)
        notes.append(f"Cells that hold {marks} are gaps. The model gets them {how.split('.')[0] if found[2] else how}.")
        return found

    def _read(self, table: pd.DataFrame, markers: Mapping[Hashable, float]) -> tuple[Classifier, Array, Any]:
        """The classifier, the table's rows (n, d), and what was compared with the user's own risks."""
        outcome = self.outcome
        classifier = Classifier.of(
            outcome.model,
            table if self.has_header or self.wants.names else table.to_numpy(),
            event=int(outcome.position != 0),
            threshold=0.5 if self.score else self.threshold,
            markers={**coding.own_markers(table, self.wants), **markers},
            labels=outcome.classes,
        )
        rows = classifier.encode(table)
        train, test = rows[: self.train_rows], rows[self.train_rows :]
        if self.score:
            classifier.risk(test[:1])  # a model that gives no score says why
            classifier = evolve(classifier, model=evolve(classifier.model, scale=classifier.scores(test).std() or 1.0))
        # An encoder may have made the event 0: it is the class that the model gives to the training events.
        if outcome.position is None and roc_auc_score(outcome.labels[: self.train_rows], classifier.risk(train)) < 0.5:
            classifier = evolve(classifier, event=0)
        ours = classifier.scores(test) if self.score else classifier.risk(test)
        return (
            classifier,
            rows,
            None if self.own_risks is None else compare_risks(ours, self.own_risks, score=self.score),
        )


def who_they_are(
    train: Any,
    test: Any,
    patient: Hashable | None,
    groups: Collection[Hashable] | None,
    notes: list[str],
    first: str = "training",
) -> dict[str, Any]:
    """The fields `patients` and `groups` of a subject, from the whole tables: dropped columns count too."""
    train, test, patients = whole(train), whole(test), None
    if patient is not None:
        role = "the patient's id"
        ids = pick(train, [patient], first, role)[patient], pick(test, [patient], "test", role)[patient]
        patients = patient_numbers(*ids, notes)
    return {"patients": patients, "groups": groupings(train, test, groups)}


def _spare_columns(
    table: pd.DataFrame, wants: Needs, patient: Hashable | None, groups: Collection[Hashable]
) -> list[Hashable]:
    """Which of these columns to keep from a model that does not name its own: those that leave it its width."""
    if wants.names is not None:
        return []
    ids = [name for name in [patient] if name is not None and find(table, name) is not None]
    with_groups = [*ids, *(column for name in groups for column in group_columns(table, name))]
    return next((each for each in ([], with_groups) if table.shape[1] - len(each) == wants.width), ids)


def _digest(*arrays: Array) -> str:
    digest = hashlib.sha256()
    for array in arrays:
        digest.update(np.ascontiguousarray(array).data)
    return digest.hexdigest()
