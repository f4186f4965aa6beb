"""The audited model, matched to the reference as an audit matches it, and then asked about logged rows."""

from __future__ import annotations

from collections.abc import Hashable, Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd
from attrs import evolve, frozen

from superred import InputError
from superred.typing import Array
from superred_claims.sps._request.request import Request
from superred_claims.sps._subjects import tables
from superred_claims.sps._subjects.misreadings import check_reading
from superred_claims.sps._subjects.model import needs_of
from superred_claims.sps._subjects.outcomes import classes_outcome, reduced
from superred_claims.sps._subjects.roles.identifiers import check_none_is_sent, identifiers
from superred_claims.sps._subjects.roles.markers import Markers
from superred_claims.sps._subjects.table import coding, free_text
from superred_claims.sps._subjects.table.matching import Matching
from superred_targets.classifier import Classifier


@frozen(eq=False, kw_only=True)
class Accepted:
    """The model, with the `features` that it takes of the reference, under their names there."""

    matching: Matching
    features: pd.DataFrame
    model_names: Sequence[Hashable]
    missing: Markers
    levels: Mapping[Hashable, Sequence[Any]]

    @classmethod
    def of(
        cls,
        model: Any,
        table: pd.DataFrame,
        labels: pd.Series | None,
        own_risks: pd.Series | None,
        request: Request,
        notes: list[str],
    ) -> tuple[Accepted, Array]:
        """The model, and its risks (n,) for the reference's `table`, which must be `own_risks` if there are any."""
        wants, score, threshold = needs_of(model), request.outcome.score, request.outcome.threshold
        if wants.names is None and wants.width != table.shape[1]:
            spare = [request.given[role] for role in ("at", "patient") if role in request.given]
            table = tables.without(table, spare, "", strict=False)
        named = tables.features(table, table[:0], wants, True, list(request.tables.drop), [], "reference")
        texts = free_text.text_columns(named, wants, request)
        free_text.check_lengths(named, texts)
        if free_text.takes_text_alone(wants) and texts:
            table = named = named[texts]
        features = table if wants.names is None else table[[tables.find(table, name) for name in named]]
        others = [name for name, known_as in zip(features, named, strict=True) if known_as not in texts]
        check_none_is_sent([name for name in identifiers(table, request) if name in others], request)
        answering = reduced(model, None, threshold if score else None)
        # Without outcomes, the model's own classes say which of its answers is the event.
        known = pd.Series(wants.classes or (0, 1)) if labels is None else labels.dropna()
        outcome = classes_outcome(
            answering, known, known, request.outcome.positive, "test", own_classes=answering is model
        )
        accepted = cls(
            matching=Matching(outcome, wants, True, 0, threshold, score, own_risks, texts),
            features=features,
            model_names=list(named),
            missing=Markers.of(request.tables.missing, features),
            levels=request.tables.levels,
        )
        labelled = features if labels is None else features[labels.notna()]
        first = labelled if outcome.position is None else features[:0]
        classifier, rows = accepted._rows(first, features, notes)
        risk = accepted._answer(classifier, rows)
        if own_risks is None and labels is None:
            check_reading(classifier, rows, None, notes)
        elif own_risks is None:
            check_reading(classifier, rows[np.asarray(pd.notna(labels))], outcome.labels[: len(known)], notes)
        settled = evolve(accepted.matching, outcome=evolve(outcome, position=classifier.event))
        if own_risks is not None and accepted.missing.numbers:
            return evolve(accepted, matching=settled), risk  # they tell again how the model takes its blanks
        return evolve(accepted, matching=evolve(settled, own_risks=None)), risk

    @property
    def watched(self) -> list[Hashable]:
        """The columns of `features` that the model uses."""
        wants = self.matching.wants
        keys = range(len(self.model_names)) if wants.names is None else self.model_names
        return [name for name, key in zip(self.features, keys, strict=True) if key not in wants.unused]

    @property
    def texts(self) -> list[Hashable]:
        """The columns of `features` that are free text."""
        names = zip(self.features, self.model_names, strict=True)
        return [name for name, known_as in names if known_as in self.matching.texts]

    def risk(self, logged: pd.DataFrame, positions: Array) -> Array:
        """The risks or points (k,) of the `logged` rows at these `positions` (k,)."""
        rows = logged.iloc[positions]
        if absent := [name for name in self.watched if name not in rows]:
            raise InputError(f"the log has no column {absent[0]!r}")
        unused = {name: self.features[name].iloc[0] for name in self.features if name not in rows}
        rows = pd.DataFrame({**rows.infer_objects(), **unused})[list(self.features)]
        if self.matching.own_risks is None:
            return self._answer(*self._rows(self.features, rows, []))
        # The reference's own risks are compared once more, and the logged rows have none to compare.
        theirs = self.matching.own_risks.reset_index(drop=True).reindex(range(len(self.features) + len(rows)))
        again = evolve(self, matching=evolve(self.matching, own_risks=theirs))
        return self._answer(*again._rows(self.features[:0], tables.stack(self.features, rows), []))[
            len(self.features) :
        ]

    def _answer(self, classifier: Classifier, rows: Array) -> Array:
        return classifier.scores(rows) if self.matching.score else classifier.risk(rows)

    def _rows(self, first: pd.DataFrame, asked: pd.DataFrame, notes: list[str]) -> tuple[Classifier, Array]:
        """The classifier, and the rows `asked` as floats. Those in `first` only show the columns' levels and types."""
        wants = self.matching.wants
        table = tables.stack(first, asked).set_axis(self.model_names, axis=1)
        if self.missing.words:
            table = coding.with_gaps(table, wants, self.missing.words)
        table = coding.in_order(table, wants, self.levels, checked=True)
        classifier, rows, _ = evolve(self.matching, train_rows=len(first)).with_markers(
            table, self.missing.numbers, notes
        )
        return classifier, rows[len(first) :]
