"""The subject of an audit: a model, checked against its training and test tables."""

from __future__ import annotations

from collections.abc import Hashable, Iterator, Mapping
from contextlib import contextmanager
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
from attrs import evolve, field, frozen

from superred.tabular.goals import Labelled
from superred.typing import Array
from superred_claims.sps._stats.clauses import Column
from superred_claims.sps._stats.patients import of_both_tables
from superred_claims.sps._subjects.cohort import OF_NETWORKS, REQUIREMENTS, Cohort, Features, Grouping
from superred_claims.sps._subjects.table.corpus import Corpus, length_of
from superred_claims.sps._subjects.table.features import features_of
from superred_targets.classifier import Classifier, ClassifierTarget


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
    ids_in_both: bool = True
    """Whether both tables have the patients' ids, so that `patients` can show who is in both."""
    identifiers: tuple[Hashable, ...] = ()
    """The features that are names or record numbers. No report may show their values."""
    texts: tuple[Hashable, ...] = ()
    """The features that are free text. In the rows, each distinct note is a level. No report may show one."""
    groups: Mapping[str, Grouping] = field(factory=dict)
    weights: tuple[Array, Array] | None = None
    """Under censoring, how many patients each training row and each test row stands for."""
    cutoff: float | None = None
    """If the model gives a score: the threshold, in its units. `risk` then rises with the score, and is no risk."""
    risks_checked: Mapping[str, Any] | None = None
    """The `column` of the user's own risks, with the number of `rows` compared and the `largest_difference`."""
    threshold_chosen: bool = False
    """Whether `harden` set the classifier's threshold, and not the user."""
    independent: bool = False
    partly_reviewed: bool = False
    """These two are as in `Cohort`."""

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
            threshold_stated=self.classifier.threshold is not None and not self.threshold_chosen,
            independent=self.independent,
            partly_reviewed=self.partly_reviewed,
        )

    @cached_property
    def features(self) -> Features:
        """The test rows' columns that the model takes. A column of text is there as its notes' lengths."""
        features = features_of(self.classifier, self.train, self.test, [*self.identifiers, *self.texts])
        lengths = [Column(length_of(name), self._lengths(self.test.rows, name)) for name in self.texts]
        inputs = [*features.inputs, *(each.name for each in lengths)]
        return evolve(features, columns=[*features.columns, *lengths], inputs=inputs)

    def measured(self, table: Labelled) -> Labelled:
        """`table` with each note's length in its place, since the number of its level means nothing."""
        if not self.texts:
            return table
        rows, categorical = table.rows.copy(), table.categorical.copy()
        for name in self.texts:
            place = self.classifier.columns.names.index(name)
            rows[:, place], categorical[place] = self._lengths(table.rows, name), False
        return Labelled(rows, table.labels, categorical)

    def _lengths(self, rows: Array, name: Hashable) -> Array:
        """In characters (n,)."""
        columns = self.classifier.columns
        place = columns.names.index(name)
        return np.array(list(map(len, columns.only([place]).decode(rows[:, [place]])[name])), float)

    @cached_property
    def corpus(self) -> Corpus:
        """The notes of both tables, for a check that requires "text"."""
        rows, labels = np.vstack([self.train.rows, self.test.rows]), np.append(self.train.labels, self.test.labels)
        columns = sorted(self.texts, key=lambda name: -self._lengths(rows, name).sum())
        train, test = np.split(np.arange(len(rows)), [len(self.train)])
        patients = np.concatenate(of_both_tables(self.patients, len(train), len(test)))
        return Corpus(self.classifier, rows, columns, train, test, labels, patients)

    @property
    def lacking(self) -> Mapping[str, str]:
        """By each thing that a check may require and this subject does not have, the reason."""
        has = {
            "text": bool(self.texts),
            "train": len(self.train) > 0,
            "groups": bool(self.groups),
            "probability": self.cutoff is None,
            "uncensored": self.weights is None,
            **dict.fromkeys(("times", *OF_NETWORKS), False),
        }
        lacking = {name: REQUIREMENTS[name] for name in has if not has[name]}
        return {**lacking, "table": "the model reads free text"} if self.texts else lacking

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
