"""From a model and its tables to a subject."""

from __future__ import annotations

from collections.abc import Collection, Hashable, Iterator, Mapping
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from attrs import evolve, frozen
from sklearn.metrics import roc_auc_score

from superred import InputError
from superred.tabular.goals import Labelled
from superred.typing import Array
from superred_claims.sps._request.request import Request
from superred_claims.sps._request.values import UNREVIEWED
from superred_claims.sps._subjects import tables
from superred_claims.sps._subjects.blank_labels import check_meaning, filled, review_weights
from superred_claims.sps._subjects.chosen import chosen_rows
from superred_claims.sps._subjects.hashes import digest
from superred_claims.sps._subjects.labels import listed, unknowns_blanked
from superred_claims.sps._subjects.misreadings import check_reading
from superred_claims.sps._subjects.model import as_list, assemble, needs_of
from superred_claims.sps._subjects.outcomes import Outcome, by_horizon, classes_outcome, competing_events, reduced
from superred_claims.sps._subjects.roles.groups import group_columns
from superred_claims.sps._subjects.roles.identifiers import check_none_is_sent, identifiers
from superred_claims.sps._subjects.roles.markers import Markers, check_events_are_timed, check_no_unnamed_markers
from superred_claims.sps._subjects.roles.people import People, who_they_are
from superred_claims.sps._subjects.table import coding, free_text
from superred_claims.sps._subjects.table.matching import Matching
from superred_claims.sps._subjects.table.reading import read_for, remarks_on
from superred_claims.sps._subjects.table.subject import Subject
from superred_claims.sps._subjects.tables import find, pick, whole, without
from superred_targets.classifier import Classifier, Needs, reachable

_WORSE_THAN_CHANCE = 0.4


@reachable()
def table_subject(request: Request, *, from_paper: bool = False) -> Subject:
    """The request's model, matched to its tables. One that is `from_paper` was trained here, and cannot be misread."""
    model = assemble(request)
    wants, given = needs_of(model), request.tables.by_role
    files = {
        role: read_for(wants, source, request, request.tables.sheet(role))
        for role, source in given.items()
        if isinstance(source, Path)
    }
    remarks = list(remarks_on(files.values(), wants, request))
    try:
        by_role = given | {role: table.frame for role, table in files.items()}
        subject = _matched(model, wants, by_role, request, from_paper)
    except InputError as error:
        if not remarks:
            raise
        # There will be no report to hold them, and one of them may be the cause.
        raise InputError(" ".join([f"{str(error).rstrip('.')}.", *remarks])) from error
    return evolve(subject, notes=(*subject.notes, *remarks), from_paper=from_paper)


def _matched(model: Any, wants: Needs, by_role: Mapping[str, Any], request: Request, from_paper: bool) -> Subject:
    asked, notes = request.outcome, list[str]()
    given = _Given.of(by_role, request, notes)
    aside = [name for name in (asked.risk, asked.time) if name is not None]
    parts = given.parts(asked.label, request.tables.drop, aside)
    who = who_they_are(given.train if given.has_train else None, given.test, request, notes, wants.names or ())
    parts = parts.without(_spare_columns(parts.x_train, wants, who, request))
    cutoff = asked.threshold if asked.score else None
    if asked.horizon is None:
        classes = [*as_list(asked.positive), *(wants.classes or ())]
        y_train, y_test = (unknowns_blanked(each, asked.blank_label, classes) for each in (parts.y_train, parts.y_test))
        parts = evolve(parts, y_train=y_train, y_test=y_test)
    blank = parts.blank_labels(asked.blank_label, notes)
    if blank.any():
        (y_train, y_test), positive = filled([parts.y_train, parts.y_test], asked.positive, wants.classes)
        parts, asked = evolve(parts, y_train=y_train, y_test=y_test), evolve(asked, positive=positive)

    answering = reduced(model, asked.horizon, cutoff)
    outcome = classes_outcome(
        answering, parts.y_train, parts.y_test, asked.positive, given.first, own_classes=answering is model
    )
    if asked.horizon is not None:
        labels = pd.concat([parts.y_train.astype(object), parts.y_test.astype(object)], ignore_index=True)
        competing = competing_events(labels, outcome.labels == 1, asked.censored, notes)
        times = given.column(asked.time, "named by --time")
        of_events = pd.concat([each.astype(object) for each in times])[outcome.labels == 1]
        check_events_are_timed(asked.time, of_events, request.tables.not_missing)
        outcome = by_horizon(outcome, times, asked.horizon, competing, who.groups)

    table = parts.features(wants, notes)
    texts = free_text.text_columns(table, wants, request)
    free_text.check_lengths(table, texts)
    if free_text.takes_text_alone(wants) and texts:
        table = table[texts]
    ids = [name for name in _identifiers(table, given, request) if name not in texts]
    check_none_is_sent(ids, request)
    missing = Markers.of(request.tables.missing, table)
    if missing.words:
        table = coding.with_gaps(table, wants, missing.words)
    table = coding.in_order(table, wants, request.tables.levels, checked=asked.risk is not None)
    own_risks = None
    if asked.risk is not None:
        own_risks = pick(whole(given.test), [asked.risk], "test", "named by --risk")[asked.risk]
    count = len(parts.x_train)  # without a training table, these are the test rows
    matching = Matching(outcome, wants, parts.has_header, count, asked.threshold, asked.score, own_risks, texts)
    classifier, rows, risks_checked = matching.with_markers(table, missing.numbers, notes, is_labelled=True)
    own_rows = rows if given.has_train else rows[count:]
    used = coding.used_columns(classifier)
    measured = [name for name in used if not classifier.columns.categorical[used[name]] and name not in ids]
    check_no_unnamed_markers({name: own_rows[:, used[name]] for name in measured}, request.tables.not_missing)
    partly_reviewed = asked.blank_label == UNREVIEWED and bool(blank.any())
    if partly_reviewed:
        predicted, risk = classifier.predict(rows[count:])
        of_test = review_weights(blank[count:], predicted == 1, risk, "test rows", notes)
        outcome = evolve(outcome, weights=np.concatenate([~blank[:count], of_test]))
    if risks_checked is None and not from_paper:
        seen = ~blank[:count] if partly_reviewed else slice(None)
        check_reading(classifier, rows[:count][seen], outcome.labels[:count][seen], notes, has_header=parts.has_header)

    subject = _subject(classifier, rows, outcome, parts, who)
    read = free_text.those_read(classifier, rows[count:], request)
    ids += [name for name in texts if name not in read]
    notes += _on_text(read, classifier, table)
    subject = evolve(subject, texts=tuple(read), hashes={**subject.hashes, **_hash_of_notes(classifier)})
    subject = evolve(subject, identifiers=tuple(ids), cutoff=cutoff, risks_checked=risks_checked)
    subject = evolve(subject, independent=request.tables.independent, partly_reviewed=partly_reviewed)
    return evolve(subject, notes=(*notes, *_remarks(subject, outcome, own_rows, given.first)))


def _on_text(texts: list[Hashable], classifier: Classifier, table: pd.DataFrame) -> Iterator[str]:
    if not texts:
        return
    yield f"The model reads free text, in {listed(texts)}. It gets an empty note for a blank."
    yield "Where patients or tables are compared by their columns, a note counts by its length."
    if unused := [name for name in table.columns if name not in classifier.columns.names]:
        yield f"It takes the notes alone, so it was not given {listed(unused)}."


def _hash_of_notes(classifier: Classifier) -> dict[str, str]:
    """The rows hold only each note's number."""
    columns = classifier.columns
    notes = (note.encode(errors="replace") for name in columns.texts for note in columns.levels(name))
    return {"notes": digest(*(np.frombuffer(note, np.uint8) for note in notes))} if columns.texts else {}


def _identifiers(features: pd.DataFrame, given: _Given, request: Request) -> list[Hashable]:
    """The `features` that either table shows to be names or record numbers."""
    tables = [whole(table) for table in ([given.train, given.test] if given.has_train else [given.test])]
    found = {find(features, name) for table in tables for name in identifiers(table, request)}
    return [name for name in features.columns if name in found]


@frozen(eq=False)
class _Given:
    """The two tables as the user gave them. The test table stands in for an absent training table, until the end."""

    train: Any
    test: Any
    has_train: bool

    @classmethod
    def of(cls, by_role: Mapping[str, Any], request: Request, notes: list[str]) -> _Given:
        train, test = (tables.with_notes_as_a_column(by_role.get(role)) for role in ("train", "test"))
        if "data" in by_role:
            train, test = tables.two_parts(by_role["data"], request.tables.split, notes)
        test = chosen_rows(test, request.tables.where, notes)
        return cls(test if train is None else train, test, train is not None)

    @property
    def first(self) -> str:
        """What a message calls `train`."""
        return "training" if self.has_train else "test"

    def column(self, name: Hashable, role: str) -> list[pd.Series]:
        both = ((self.train, self.first), (self.test, "test"))
        return [pick(whole(table), [name], part, role)[name] for table, part in both]

    def parts(self, label: Hashable | None, drop: Collection[Hashable], aside: list[Hashable]) -> _Parts:
        """The training table must have the columns to `drop`. Those to set `aside` may be in either."""
        x_train, y_train = tables.split(self.train, label, drop, self.first)
        x_test, y_test = tables.split(self.test, label, drop, "test", strict_drop=False)
        has_header = isinstance(self.train if label is not None else self.train[0], pd.DataFrame)
        return _Parts(self, x_train, y_train, x_test, y_test, has_header, [y_train.name, *drop, *aside]).without(aside)


@frozen(eq=False)
class _Parts:
    """Each table's features and labels, and the names of the columns that the user `removed` from the features."""

    given: _Given
    x_train: pd.DataFrame
    y_train: pd.Series
    x_test: pd.DataFrame
    y_test: pd.Series
    has_header: bool
    removed: list[Hashable]

    def without(self, names: Collection[Hashable]) -> _Parts:
        x_train, x_test = (without(part, names, "", strict=False) for part in (self.x_train, self.x_test))
        return evolve(self, x_train=x_train, x_test=x_test)

    def blank_labels(self, meaning: str | None, notes: list[str]) -> Array:
        """Marks (n,) on the training rows and then the test rows. The user must have said what they mean."""
        of_train, of_test = self.y_train.isna().to_numpy(), self.y_test.isna().to_numpy()
        check_meaning(of_test, meaning, self.y_test.name, "test rows", notes)
        if self.given.has_train:
            check_meaning(of_train, meaning, self.y_train.name, "training rows", notes)
        return np.concatenate([of_train, of_test])

    def features(self, wants: Needs, notes: list[str]) -> pd.DataFrame:
        return tables.features(self.x_train, self.x_test, wants, self.has_header, self.removed, notes, self.given.first)


def _subject(classifier: Classifier, rows: Array, outcome: Outcome, parts: _Parts, who: People) -> Subject:
    """`rows` (n, d) are those of both tables. Those whose outcome is not known are left out."""
    count = len(parts.x_train)
    labelled = np.ones(len(rows), bool) if outcome.weights is None else outcome.weights > 0
    in_train, in_test = labelled[:count] & parts.given.has_train, labelled[count:]

    def kept(of_train: Array, of_test: Array) -> tuple[Array, Array]:
        return of_train[in_train], of_test[in_test]

    both = Labelled(rows, outcome.labels, classifier.columns.categorical)
    train, test = both[:count][in_train], both[count:][in_test]
    predicted, risk = classifier.predict(test.rows)
    return Subject(
        classifier=classifier,
        train=train,
        test=test,
        train_index=parts.x_train.index[in_train],
        predicted=predicted,
        risk=risk,
        name=classifier.adapted.name,
        label=None if parts.y_train.name is None else str(parts.y_train.name),
        event=outcome.event,
        notes=(),
        hashes={
            "train_values": digest(train.rows, train.labels),
            "test_values": digest(test.rows, test.labels),
            "predictions": digest(risk),
        },
        patients=who.patients and kept(*who.patients),
        ids_in_both=who.ids_in_both,
        groups={
            name: evolve(each, train=each.train[in_train], test=each.test[in_test]) for name, each in who.groups.items()
        },
        weights=None if outcome.weights is None or labelled.all() else kept(*np.split(outcome.weights, [count])),
    )


def _remarks(subject: Subject, outcome: Outcome, rows: Array, first: str) -> Iterator[str]:
    """What the audit had to assume, and what looks like a mistake."""
    classifier = subject.classifier
    if outcome.position is None:
        yield f"The model knows its classes as 0 and 1; by the {first} rows, {outcome.event!r} is {classifier.event}."
    yield from (*outcome.notes, *classifier.adapted.notes, *coding.unseen_levels(classifier, rows))
    given = coding.used_columns(classifier).keys() - classifier.columns.texts
    if ids := [name for name in subject.identifiers if name in given]:
        yield (
            f"The model is given what looks like a name or a record number, in {listed(ids)}. Its values are neither "
            "attacked nor shown. If the model does not use it, leave it out with --drop; if it is no id, give --not-id."
        )
    if (auroc := roc_auc_score(subject.test.labels, subject.risk)) < _WORSE_THAN_CHANCE:
        yield f"Test AUROC is {auroc:.2f}: check that the labels and columns are those that the model learned."
    if classifier.adapted.internals is None and np.isin(subject.risk, (0, 1)).all():
        yield "Every risk is 0 or 1. If the model gives decisions here, have it give its probabilities."
    if "train" in subject.lacking:
        yield "Without the training rows, each column's SD and range are those of the test rows."


def _spare_columns(table: pd.DataFrame, wants: Needs, who: People, request: Request) -> list[Hashable]:
    """Which of these columns to keep from a model that does not name its own: those that leave it its width.

    An id that was only inferred stays unless the width says otherwise, as a function may look it up.
    """
    if wants.names is not None:
        return []
    ids = [name for name in [who.column] if name is not None and find(table, name) is not None]
    groups = [column for name in request.people.groups for column in group_columns(table, name)]
    for spare in ([], ids, [*ids, *groups], groups):
        if table.shape[1] - len(spare) == wants.width:
            return spare
    return [] if request.people.patient is None else ids
