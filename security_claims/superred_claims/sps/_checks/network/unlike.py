"""Test inputs that are in another form than the training ones: their negatives, or on another scale or level."""

from __future__ import annotations

import numpy as np
from sklearn.neighbors import NearestNeighbors

from superred.typing import Array
from superred_claims.sps import Network

NEGATIVE, SCALE, LEVEL = "negative", "scale", "level"

_FEWEST_KNOWN, _MOST_KNOWN = 30, 3000
_FEWEST_FOR_ENDS = 300  # fewer do not show how dim a sound image can be
_CLOSER = 0.7
_AS_CLOSE_AS_USUAL = 1.5
_MOST_BY_CHANCE = 1 / 3
_FAR_SCALE, _OTHER_SCALE = 3, 1.5
_TINY = 1e-12


def unlike_rows(network: Network) -> dict[str, Array] | None:
    """By the way in which they differ, the positions of test rows; `None` if there are too few training rows."""
    if network.train is None:
        return None
    _, distinct = np.unique(network.train.thumbnails, axis=0, return_index=True)
    if len(distinct) < _FEWEST_KNOWN:
        return None
    chosen = np.random.default_rng(0).permutation(distinct)[:_MOST_KNOWN]
    known, labels = network.train.thumbnails[chosen].astype(float), network.train.labels[chosen]
    asked = network.test.thumbnails.astype(float)

    negative = _negatives(network, known, asked)
    scale = _beyond(_log_spread(known), _log_spread(asked), far=np.log(_FAR_SCALE), other=np.log(_OTHER_SCALE))
    spread, levels = float(np.median(known.std(axis=1))), known.mean(axis=1)
    width = float(np.ptp(np.quantile(levels, [0.01, 0.99])))
    level = _beyond(levels, asked.mean(axis=1), far=max(spread, width / 2), other=spread / 2)
    if network.domain.rate is None and len(known) >= _FEWEST_FOR_ENDS:
        # Sound images differ far more in their mean and SD than in their brightest and their darkest part.
        # A disease may change those too, and a test set may hold far more of it.
        classes = [known[labels == label] for label in np.unique(labels)]
        scale |= asked.max(axis=1) < min(np.quantile(each.max(axis=1), 0.01) for each in classes) - spread / 2
        level |= asked.min(axis=1) > max(np.quantile(each.min(axis=1), 0.99) for each in classes) + spread
    marks = {NEGATIVE: negative, SCALE: scale & ~negative, LEVEL: level & ~scale & ~negative}
    return {way: np.flatnonzero(rows) for way, rows in marks.items()}


def _negatives(network: Network, known: Array, asked: Array) -> Array:
    """Which of the `asked` thumbnails are negatives, as (n,)."""
    inverted = network.domain.inverted
    found = _closer_inverted(known, inverted(known), asked, inverted(asked))
    if network.domain.rate is None:
        return found
    # The beats of two recordings seldom line up, but their sorted values do. So does an odd patient's negative.
    by_values = _closer_inverted(*(np.sort(rows, axis=1) for rows in (known, inverted(known), asked, inverted(asked))))
    return found | by_values if by_values.mean() > _MOST_BY_CHANCE else found


def _closer_inverted(known: Array, known_inverted: Array, asked: Array, asked_inverted: Array) -> Array:
    """Which `asked` rows lie far closer to a `known` one once inverted, as hardly any known row does itself."""
    index = NearestNeighbors(n_neighbors=1).fit(known)

    def distance(rows: Array | None) -> Array:
        return np.asarray(index.kneighbors(rows)[0][:, 0] + _TINY)

    usual = distance(None)  # from each known row to its nearest other
    own_ratio = min(1.0, float(np.quantile(distance(known_inverted) / usual, 0.01)))
    after = distance(asked_inverted)
    fits = after < _AS_CLOSE_AS_USUAL * np.quantile(usual, 0.99)
    return np.asarray(fits & (after < _CLOSER * own_ratio * distance(asked)))


def _log_spread(rows: Array) -> Array:
    return np.asarray(np.log(rows.std(axis=1) + _TINY))


def _beyond(known: Array, asked: Array, *, far: float, other: float) -> Array:
    """Which `asked` values (n,) lie `far` beyond nearly all `known` ones.

    A smaller step shows if most rows take it: their median is then unusual, and over `other` from the known one.
    """
    least, low, middle, high, greatest = np.quantile(known, [0.01, 0.025, 0.5, 0.975, 0.99])
    median = np.median(asked)
    if not low <= median <= high and abs(median - middle) > other:
        return np.asarray((asked < low) | (asked > high))
    return np.asarray((asked < least - far) | (asked > greatest + far))
