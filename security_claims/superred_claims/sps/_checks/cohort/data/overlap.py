"""Test rows that are training rows, or nearly so."""

from __future__ import annotations

import numpy as np
import pandas as pd
from sklearn.neighbors import NearestNeighbors

from superred.tabular.goals import Labelled
from superred.typing import Array
from superred_claims.sps import Setup

_FEWEST_VALUES = 20  # a column with more is a measurement
_TELLING_COLUMNS, _RARELY_ALIKE = 3, 0.05
_OVER_THE_OTHER_CLASS = 3
_Z = 4
"""The share to expect is the lower of two estimates, which is too low by most of a standard error."""
_NEIGHBOURS, _NEAR = 10, 0.15
_MOST_EVENTS = 500
_CELLS_AT_ONCE = 4_000_000
_SPARSE_FROM = 4
"""With fewer measurements than this, most rows have a near neighbour by chance."""


def identities(data: Labelled) -> pd.Series:
    """A number for each row with its label, which exact copies share."""
    # Adding 0 makes -0.0 and 0.0 the same bytes.
    return pd.util.hash_pandas_object(pd.DataFrame(data.rows + 0.0).fillna(np.inf).assign(y=data.labels), index=False)


def overlap(known: pd.Series, held_out: pd.Series) -> dict[str, float]:
    """From `identities`: the share of test rows that are training rows, what coarse columns explain, and its margin.

    Coarse columns also make training rows repeat each other, which gives the share to expect. So does oversampling,
    so that share is capped by what the repeats among the test rows allow, scaled up to the training table's size.
    """
    repeats = (held_out.duplicated(keep=False).sum() + 2) / len(held_out)
    chance = float(min(known.duplicated(keep=False).mean(), repeats * max(1, len(known) / len(held_out))))
    return _beside_chance(float(held_out.isin(known).mean()), chance, len(known), len(held_out))


def _beside_chance(share: float, chance: float, train_rows: int, test_rows: int) -> dict[str, float]:
    margin = _Z * np.sqrt(chance * (1 - chance) * (1 / test_rows + 2 / train_rows))
    return {"share": share, "by_chance": chance, "margin": float(margin)}


def overlap_by_class(train: Labelled, test: Labelled, known: pd.Series, held_out: pd.Series) -> list[dict[str, float]]:
    """`overlap` for each class's distinct test rows, with their number as `rows`.

    Oversampling makes the rarer class repeat in both tables, as coarse columns would. But where the measurements are
    too fine for two patients to be alike, the other class shows how much repeating is natural.
    """
    parts = [(known[train.labels == label], held_out[test.labels == label]) for label in (0, 1)]
    chances, found = [overlap(*part)["by_chance"] for part in parts], []
    for label, (ours, theirs) in enumerate(parts):
        chance, distinct = chances[label], theirs.drop_duplicates()
        is_rarer = ours.nunique() <= parts[1 - label][0].nunique()
        if is_rarer and _chance_of_a_twin(train.rows[train.labels == label]) * ours.nunique() < _RARELY_ALIKE:
            chance = min(chance, _OVER_THE_OTHER_CLASS * chances[1 - label])
        share = float(distinct.isin(ours).mean())
        found.append(_beside_chance(share, chance, len(ours), len(distinct)) | {"rows": len(distinct)})
    return found


def _chance_of_a_twin(rows: Array) -> float:
    """That two of the `rows` agree in the finest few columns, if those were independent."""
    shares = (np.unique(cells, return_counts=True)[1] / len(cells) for cells in rows[:: 1 + len(rows) // 20_000].T)
    return float(np.prod(sorted(each @ each for each in shares)[:_TELLING_COLUMNS]))


def near_copies(setup: Setup, known: pd.Series) -> dict[str, float] | None:
    """The test events whose nearest training row is far nearer than their tenth; `None` if the table is too coarse.

    `told` is how much those rows tell: the mean, over one test event of each patient, of having one times its label
    less a regression's risk. `error` is the standard error of that.

    Where a regression already knows the events, copies tell nothing more, so `share` is the share of events with such a
    copy, if the table is fine enough for that to be rare.
    """
    train, test, regression = setup.subject.train, setup.subject.test, setup.regression
    measurements = sum(len(np.unique(cells)) > _FEWEST_VALUES for cells in train.rows[:5000, ~train.categorical].T)
    distinct = np.flatnonzero(~known.duplicated())
    if measurements < 2 or len(distinct) <= _NEIGHBOURS:
        return None
    events = np.random.default_rng(setup.profile.seed).permutation(np.flatnonzero(test.labels == 1))
    one_each = ~pd.Series(setup.subject.cohort.patients[events]).duplicated().to_numpy()
    chosen = events[one_each][:_MOST_EVENTS]
    distances, labels = _nearest(setup, distinct, regression.features(test.rows[chosen]))
    usual = regression.risk(test.rows[chosen])
    if measurements < _SPARSE_FROM:  # the further neighbours know what a straight line cannot
        usual = np.maximum(usual, labels[:, 1:].mean(axis=1))
    has_copy = distances[:, 0] < _NEAR * distances[:, -1]
    told = has_copy * (labels[:, 0] - usual)
    share = float(np.mean(has_copy * labels[:, 0])) if measurements >= _SPARSE_FROM else 0.0
    return {"told": float(told.mean()), "error": float(told.std() / np.sqrt(len(told))), "share": share}


def _nearest(setup: Setup, among: Array, points: Array) -> tuple[Array, Array]:
    """The distances (m, 10) and labels (m, 10) of the training rows `among` that are nearest to `points` (m, f)."""
    distances, labels = [], []
    for piece in np.array_split(among, 1 + len(among) * points.shape[1] // _CELLS_AT_ONCE):
        rows = setup.subject.train[piece]
        search = NearestNeighbors(n_neighbors=min(_NEIGHBOURS, len(piece)), algorithm="brute")
        far, which = search.fit(setup.regression.features(rows.rows)).kneighbors(points)
        distances.append(far)
        labels.append(rows.labels[which])
    order = np.argsort(np.hstack(distances), axis=1, kind="stable")[:, :_NEIGHBOURS]
    return np.take_along_axis(np.hstack(distances), order, 1), np.take_along_axis(np.hstack(labels), order, 1)
