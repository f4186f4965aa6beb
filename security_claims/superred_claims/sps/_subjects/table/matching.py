"""From a table of features to a classifier that answers for its rows, as the user's own system would."""

from __future__ import annotations

from collections.abc import Hashable, Mapping, Sequence
from functools import partial
from typing import Any

import pandas as pd
from attrs import evolve, frozen
from sklearn.metrics import log_loss, roc_auc_score

from superred import InputError
from superred.typing import Array
from superred_claims.sps._subjects.outcomes import Outcome
from superred_claims.sps._subjects.own_risks import compare_risks
from superred_claims.sps._subjects.roles.markers import Markers
from superred_claims.sps._subjects.table import coding
from superred_targets.classifier import Classifier, Needs
from superred_targets.classifier.adapters import adapt

_AS_BLANKS, _AS_THEY_ARE = "as blanks", "as they are"
_CLEARLY = 1.0  # in log-likelihood


@frozen(eq=False)
class Matching:
    """How to make a classifier of a table of features, whose first `train_rows` are the training rows."""

    outcome: Outcome
    wants: Needs
    has_header: bool
    train_rows: int
    threshold: float | None
    score: bool
    own_risks: pd.Series | None
    texts: Sequence[Hashable] = ()

    def with_markers(
        self, table: pd.DataFrame, missing: Markers, notes: list[str], *, is_labelled: bool = False
    ) -> tuple[Classifier, Array, Any]:
        """The model gets its own kind of blank for the numbers `missing`, unless it proves to want those numbers.

        It proves that by refusing blanks, by the user's own risks or, if the table `is_labelled`, by fitting better.
        """
        if not missing:
            return self._read(table, {})
        readings, refusals = {}, []
        for how, (cells, markers) in {
            _AS_BLANKS: (coding.with_gaps(table, self.wants, missing), {}),
            _AS_THEY_ARE: (table, coding.markers_in(table, missing)),
        }.items():
            try:
                classifier, rows, compared = self._read(cells, markers)
                classifier.risk(rows[self.train_rows :])
                readings[how] = classifier, rows, compared
            except InputError as error:
                refusals.append(error)
                continue
            if self.own_risks is not None or not is_labelled:
                break
        if not readings:
            raise refusals[0]
        how = next(iter(readings))
        if (
            len(readings) > 1
            and self._misfit(*readings[_AS_THEY_ARE][:2]) < self._misfit(*readings[how][:2]) - _CLEARLY
        ):
            how = _AS_THEY_ARE
        marks = " or ".join(dict.fromkeys(f"{value:g}" for _, value in missing.marks))
        notes.append(f"Cells that hold {marks} are blanks. The model gets them {how}.")
        return readings[how]

    def _misfit(self, classifier: Classifier, rows: Array) -> float:
        """Minus the log-likelihood of the training rows."""
        labels, risk = self.outcome.labels[: self.train_rows], classifier.risk(rows[: self.train_rows])
        return float(log_loss(labels, risk, normalize=False, labels=[0, 1]))

    def _classifier(self, table: pd.DataFrame, markers: Mapping[Hashable, float]) -> Classifier:
        """A function that cannot take the table may take its one column of notes."""
        outcome, wants = self.outcome, self.wants
        make = partial(
            Classifier.of,
            outcome.model,
            event=int(outcome.position != 0),
            threshold=0.5 if self.score else self.threshold,
            markers={**coding.own_markers(table, wants), **markers},
            labels=outcome.classes,
            texts=self.texts,
        )
        try:
            return make(table if self.has_header or wants.names else table.to_numpy())
        except InputError as refusal:
            is_function = wants.names is None and wants.width is None and adapt(outcome.model).quota is None
            if not is_function or len(self.texts) != 1 or table.shape[1] == 1:
                raise
            try:
                return make(table[list(self.texts)])
            except InputError as error:
                raise InputError(f"{refusal}. With {self.texts[0]!r} alone: {error}") from error

    def _read(self, table: pd.DataFrame, markers: Mapping[Hashable, float]) -> tuple[Classifier, Array, Any]:
        """The classifier, the table's rows (n, d), and what was compared with the user's own risks."""
        outcome, classifier = self.outcome, self._classifier(table, markers)
        rows = classifier.encode(table)
        train, test = rows[: self.train_rows], rows[self.train_rows :]
        if self.score:
            classifier.risk(test[:1])  # a model that gives no score says why
            classifier = evolve(classifier, model=evolve(classifier.model, scale=classifier.scores(test).std() or 1.0))
        # An encoder may have made the event 0: it is the class that the model gives to the training events.
        if outcome.position is None and roc_auc_score(outcome.labels[: self.train_rows], classifier.risk(train)) < 0.5:
            classifier = evolve(classifier, event=0)
        if self.own_risks is None:
            return classifier, rows, None
        ours = classifier.scores(test) if self.score else classifier.risk(test)
        return classifier, rows, compare_risks(ours, self.own_risks, score=self.score)
