"""The trees of a model that runs elsewhere, roughly, as splits on the table's columns."""

from __future__ import annotations

import numpy as np
import pandas as pd
from scipy.interpolate import make_interp_spline
from scipy.stats import rankdata

from superred.tabular.internals import Trees
from superred.typing import Array
from superred_targets.classifier._model import Classifier
from superred_targets.classifier._portable.outline import LEAF

_ROWS = 1000
_SAME_ORDER = 0.999  # the rank correlation of a feature with the column that it is made of


def outline(classifier: Classifier, rows: Array) -> list[Trees]:
    """Trees that tell a scan where to look, and prove nothing. `rows` (n, d) show which column a feature rises with."""
    read = classifier.adapted.outline
    if read is None:
        return []
    categorical = classifier.columns.categorical
    rows = rows[:: 1 + len(rows) // _ROWS]
    usual = pd.DataFrame(rows).quantile(0.5, interpolation="lower").to_numpy()
    rows = np.where(np.isnan(rows) & ~categorical, usual, rows)
    nodes, features = read(classifier.table(rows))
    feature, number, first_child = nodes[:, 0].astype(int), nodes[:, 1], nodes[:, 2].astype(int)

    # A split that is on no measurement narrows nothing.
    column, threshold = np.where(feature == LEAF, LEAF, categorical.argmax()), np.full(len(nodes), np.nan)
    ranks = _ranks(np.where(categorical, 0, np.nan_to_num(rows)))
    for each in np.unique(feature[feature != LEAF]):
        agreement = _ranks(features[:, [each]])[:, 0] @ ranks
        if agreement.max() > _SAME_ORDER:
            source, splits = agreement.argmax(), feature == each
            values, first = np.unique(features[:, each], return_index=True)
            column[splits] = source
            threshold[splits] = make_interp_spline(values, rows[first, source], k=1)(number[splits])
    if not np.isfinite(threshold).any():
        return []
    trees = Trees(
        bias=0.0,
        error=np.inf,
        roots=np.flatnonzero(nodes[:, 3]),
        column=column,
        threshold=threshold,
        missing_left=np.zeros(len(nodes), bool),
        subset=np.full(len(nodes), -1),
        subsets=np.zeros((1, 1), bool),
        left=np.where(feature == LEAF, -1, first_child),
        right=np.where(feature == LEAF, -1, first_child + 1),
        value=np.where(feature == LEAF, number, 0.0),
    )
    return [trees]


def _ranks(table: Array) -> Array:
    """Each column's ranks (n, d), scaled such that the product of two is their correlation; 0 for a constant."""
    centred = rankdata(table, axis=0) - (len(table) + 1) / 2
    return np.asarray(centred / np.maximum(np.linalg.norm(centred, axis=0), 1e-12))
