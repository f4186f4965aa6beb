"""Read a classifier for exact attacks. What its adapter reads must agree with the real model."""

from __future__ import annotations

from contextlib import suppress

import numpy as np
from attrs import evolve

from superred import InputError
from superred.errors import describe
from superred.tabular.internals import Internals, Linear, Score
from superred.typing import Array
from superred_targets.classifier._features import Features, Opaque
from superred_targets.classifier._model import Classifier

_PROBES = 256


def read_internals(classifier: Classifier) -> Internals | str:
    """The internals of `classifier`, or a clause that says why it is a black box."""
    try:
        with np.errstate(all="ignore"):
            read = classifier.adapted.internals
            if classifier.adapted.elsewhere:
                raise Opaque("the model runs elsewhere, and only its answers come back")
            if read is None:
                raise Opaque.at(classifier.model)
            features = Features(classifier.columns, np.arange(len(classifier.columns.names)), (classifier.table,))
            internals = Internals(
                tuple(read(features, classifier.event)), classifier.cut if classifier.has_cut else None
            )
            return _checked(internals, classifier, features)
    except Opaque as reason:
        return str(reason)
    except Exception as error:
        return f"superred could not read the model's internals ({describe(error, 200)})"


def _checked(internals: Internals, classifier: Classifier, features: Features) -> Internals:
    """`internals`, if they give the real model's answers at and beside the thresholds, and on rows with blanks."""
    rng = np.random.default_rng(0)
    scores = [member.score for member in internals.members]
    rows = np.vstack([_probes(score, features, rng)[:: len(scores)] for score in scores])
    whole = np.where([dtype.kind in "iu" for dtype in features.dtypes], np.rint(rows), rows)
    batches = [rows] if np.array_equal(rows, whole, equal_nan=True) else [rows, whole]
    answers = [classifier.predict(batch) for batch in batches]
    with suppress(InputError):  # many models take no blanks
        batches.append(np.where(features.of_gaps()[1] & (rng.random(rows.shape) < 0.2), np.nan, rows))
        answers.append(classifier.predict(batches[-1]))
    for batch, (labels, risk) in zip(batches, answers, strict=False):
        if not internals.explains(batch, risk):
            raise Opaque("the model does not predict what its internals say")
        if internals.cut is not None and ((risk >= internals.cut) != labels).any():
            internals = evolve(internals, cut=None)
    return internals


def _probes(score: Score, features: Features, rng: np.random.Generator) -> Array:
    rows = np.repeat(features.base, _PROBES, axis=0)
    for column, count in enumerate(features.counts):
        if features.columns.categorical[column]:
            rows[:, column] += rng.permutation(max(count, _PROBES))[:_PROBES] % max(count, 1)
        elif isinstance(score, Linear):
            # Near the boundary, where the link hides no error.
            if weight := score.weights[column]:
                rows[:, column] = (rng.normal(size=_PROBES) - score.bias) / np.count_nonzero(score.weights) / weight
        elif len(cuts := score.threshold[(score.column == column) & np.isfinite(score.threshold)]):
            cells = rng.choice(cuts, _PROBES)
            rows[:, column] = np.where(rng.random(_PROBES) < 0.5, cells, np.nextafter(cells, -np.inf))
        elif features.columns.lowest[column] > 0:  # the model may take its logarithm
            rows[:, column] = features.columns.lowest[column]
    return rows
