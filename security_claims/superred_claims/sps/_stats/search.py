"""A search for a set of patients whose risks are wrong.

The set is chosen in one half of the patients and tested in the other, so that trying many sets costs nothing.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from functools import cached_property

import numpy as np
import pandas as pd
from attrs import evolve, frozen
from scipy.optimize import brentq
from scipy.special import expit, logit, ndtr

from superred.typing import Array
from superred_claims.sps._stats.clauses import Clause, Column, clauses_on
from superred_claims.sps._stats.disclosure import FEWEST_SHOWN
from superred_claims.sps._stats.estimates import standard_error
from superred_claims.sps._stats.patients import design_effects, numbered, patient_count
from superred_claims.sps._stats.ranks import contrast, rising

FEWEST_PATIENTS = 20
"""In a set, in the half where it is chosen."""

_EDGE = 1e-6
_COARSEST_STEP = 0.01  # of a rounded risk
_WIDEST_SHIFT = 20  # log-odds
_LEAST_SURPRISE = 3  # patients whose outcome was not expected; fewer are too few for any approximation
_MOST_PAIRED, _PRODUCTS = 500, 2e9
"""So many clauses are tried in pairs, or fewer where the rows times the pairs would pass this."""
_PAIR_MUST_GAIN = 1.25
_SAME_PATIENTS = 0.5
_WORTH_A_CONTRAST = 0.1


@frozen(eq=False)
class Hit:
    """Patients of whom all the `clauses` hold, with marks (n,) on their `rows`.

    `beyond` and `differs` are p-values from the half that had no part in choosing them: that their odds of the event
    are within the limit of those stated, and that they are just those. The `odds_ratio` of observed to stated, and its
    `deviance`, are of all their rows. `beyond_others` is as `beyond`, against the other patients who rank alike.
    """

    clauses: tuple[Clause, ...]
    rows: Array
    beyond: float
    differs: float
    odds_ratio: float
    deviance: float
    beyond_others: float = 1.0

    def __str__(self) -> str:
        return " and ".join(map(str, self.clauses))


@frozen(eq=False, slots=False)
class Outcomes:
    """The `labels` (n,), with their stated `risk`, `weights` and `patients`."""

    labels: Array
    risk: Array
    weights: Array
    patients: Array
    only_ranks: bool = False
    """Whether the risks were not stated, but fitted to these labels by the rank of a score."""

    @cached_property
    def odds(self) -> Array:
        return np.asarray(logit(self.risk.clip(_EDGE, 1 - _EDGE)))

    @cached_property
    def stays(self) -> Array:
        """The number of rows of each row's (n,) patient."""
        numbers = numbered(self.patients)
        return np.asarray(np.bincount(numbers)[numbers])

    @cached_property
    def correlation(self) -> float:
        """Between the errors in two rows of one patient."""
        [effect] = design_effects(self.labels - self.risk, self.patients, np.zeros(len(self.labels), int))
        return float((effect - 1) / (self.stays.mean() - 1)) if effect > 1 else 0.0

    def ranked_by(self, scores: Array) -> Outcomes:
        """With risks that are fitted to these `scores` (n,).

        A fit that falls would excuse the patients under it, and a smooth one would blame those beside a step.
        """
        return evolve(self, risk=rising(self.labels, scores, self.weights), only_ranks=True)

    def unrounded(self) -> Outcomes:
        """A risk of 0 or 1 may have been rounded. It becomes the nearest to its rows' event rate that rounds so."""
        risk = self.risk.astype(float)
        for end in (0, 1):
            if (rows := self.risk == end).any():
                reach = np.abs(self.risk[~rows] - end).min(initial=_COARSEST_STEP) / 2
                rate = np.average(self.labels[rows], weights=self.weights[rows])
                risk[rows] = np.clip(rate, end - reach, end + reach)
        return evolve(self, risk=risk)

    def shift(self, rows: Array) -> float:
        """By how much the log-odds of these `rows` (n,) must move for their expected events to be the observed ones."""
        key = np.packbits(rows).tobytes()
        if key not in self._shifts:
            self._shifts[key] = self._fitted_shift(rows)
        return self._shifts[key]

    @cached_property
    def _shifts(self) -> dict[bytes, float]:
        """By the rows' marks. A set is tested against several nulls, and is often chosen again in the next halving."""
        return {}

    def _fitted_shift(self, rows: Array) -> float:
        labels, odds, weights = self.labels[rows], self.odds[rows], self.weights[rows]

        def surplus(shift: float) -> float:
            return float(weights @ (labels - expit(odds + shift)))

        if surplus(-_WIDEST_SHIFT) <= 0 or surplus(_WIDEST_SHIFT) >= 0:
            return float(np.sign(surplus(0)) * _WIDEST_SHIFT)
        return float(brentq(surplus, -_WIDEST_SHIFT, _WIDEST_SHIFT, xtol=1e-6))

    def z(self, rows: Array, null: float) -> float:
        """The signed root of the likelihood ratio against a `shift` of `null`, by patient. It holds for rare events."""
        labels, odds, weights, best = self.labels[rows], self.odds[rows], self.weights[rows], self.shift(rows)
        dispersion = self._dispersion(rows, null, best)
        if abs(weights @ (labels - expit(odds + null))) < _LEAST_SURPRISE * dispersion:
            return 0.0
        loss = [weights @ (np.logaddexp(0, odds + shift) - labels * (odds + shift)) for shift in (null, best)]
        deviance = max(0.0, 2 * float(loss[0] - loss[1]))
        return float(np.sign(best - null) * np.sqrt(deviance / dispersion))

    def ratio_to_others(self, rows: Array) -> float:
        """The odds of the event in these `rows` (n,), over those in the other rows that rank alike."""
        return float(np.exp(contrast(self.labels, self.odds, self.weights, rows, 0)[0]))

    def z_to_others(self, rows: Array, among: Array, limit: float) -> float:
        """As `z` against a signed `limit`, for the `rows` (n,) beside the others `among` (n,) these that rank alike.

        Fitted risks follow a set that fills one part of the ranks, and so hide how far it is from the rest.
        """
        sides = rows & among, ~rows & among
        if patient_count(self.patients[sides[1]]) < FEWEST_SHOWN:
            return 0.0
        z = contrast(self.labels[among], self.odds[among], self.weights[among], rows[among], limit)[1]
        dispersion = max(self._dispersion(side, 0, self.shift(side)) for side in sides)
        return float(z / np.sqrt(dispersion))

    def _dispersion(self, rows: Array, null: float, best: float) -> float:
        """What repeated patients and weights multiply the variance by: as expected, or as seen if that is more."""
        weights, patients = self.weights[rows], numbered(self.patients[rows])
        stated, fitted = (expit(self.odds[rows] + shift) for shift in (null, best))
        spread = weights * np.sqrt(stated * (1 - stated))
        if_copies = np.sum(np.bincount(patients, spread) ** 2)
        variance = (1 - self.correlation) * (spread @ spread) + self.correlation * if_copies
        expected = float(variance / (weights @ (stated * (1 - stated))))
        information = float(weights @ (fitted * (1 - fitted)))
        if information < expected:  # nearly all have one outcome, which shows no variance
            return expected
        return max(expected, standard_error(weights * (self.labels[rows] - fitted), patients) ** 2 / information)


def search(outcomes: Outcomes, columns: Sequence[Column], widest_ratio: float, seed: int, halvings: int) -> list[Hit]:
    """Find the sets of patients, named by one clause or two, whose risks seem most wrong.

    Args:
        outcomes: The rows.
        columns: What may be said of them.
        widest_ratio: Odds within this factor of those stated count as right.
        seed: For the halves. The order of the rows and of the columns does not matter.
        halvings: How often the patients are halved anew.

    Returns:
        Each set that was chosen, with its test.
    """
    limit, hits = float(np.log(widest_ratio)), []
    clauses, marks = _distinct_clauses(outcomes, columns)
    ranks, rng = _patients_in_order(outcomes, columns), np.random.default_rng(seed)
    deviances: dict[tuple[int, ...], float] = {}  # a set is often chosen again
    for _ in range(halvings if clauses else 0):
        first = (rng.permutation(ranks.max() + 1) % 2 == 0)[ranks]
        for half in (first, ~first):
            for chosen, sign in dict.fromkeys(_candidates(outcomes, marks.compress(half, axis=1), half, limit)):
                rows = np.asarray(marks[list(chosen)].all(axis=0))
                unseen = rows & ~half
                if patient_count(outcomes.patients[unseen]) >= FEWEST_SHOWN:
                    beyond, differs = (float(ndtr(-sign * outcomes.z(unseen, null))) for null in (sign * limit, 0))
                    if chosen not in deviances:
                        deviances[chosen] = outcomes.z(rows, 0) ** 2
                    ratio, deviance = float(np.exp(outcomes.shift(rows))), deviances[chosen]
                    hit = Hit(tuple(clauses[each] for each in chosen), rows, beyond, differs, ratio, deviance)
                    if outcomes.only_ranks and differs < _WORTH_A_CONTRAST:
                        z = outcomes.z_to_others(rows, ~half, sign * limit)
                        hit = evolve(hit, beyond_others=float(ndtr(-sign * z)))
                    hits.append(hit)
    return hits


def distinct_hits(hits: Sequence[Hit]) -> list[Hit]:
    """The `hits`, strongest first, without those that mostly share their patients with a stronger one."""
    kept: list[Hit] = []
    for hit in sorted(hits, key=lambda hit: -hit.deviance / _PAIR_MUST_GAIN ** len(hit.clauses)):
        shared = ((hit.rows & other.rows).sum() / min(hit.rows.sum(), other.rows.sum()) for other in kept)
        if max(shared, default=0) <= _SAME_PATIENTS:
            kept.append(hit)
    return kept


def _distinct_clauses(outcomes: Outcomes, columns: Sequence[Column]) -> tuple[list[Clause], Array]:
    """Those that hold of enough patients and not of all, with their marks (c, n). Of two that agree, the first."""
    found: dict[bytes, Clause] = {}
    for column in columns:
        for clause in clauses_on(column):
            rows = clause.holds()
            if FEWEST_PATIENTS <= rows.sum() < len(rows):
                found.setdefault(np.packbits(rows).tobytes(), clause)
    packed = np.frombuffer(b"".join(found), np.uint8).reshape(len(found), -(-len(outcomes.labels) // 8))
    return list(found.values()), np.unpackbits(packed, axis=1, count=len(outcomes.labels)).view(bool)


def _patients_in_order(outcomes: Outcomes, columns: Sequence[Column]) -> Array:
    """For each row (n,), its patient's place in an order that depends on what their rows hold, and on nothing else."""
    hashes = np.sum([pd.util.hash_array(column.values + 0.0) for column in columns], axis=0, dtype=np.uint64)
    by_content = outcomes.patients[np.lexsort((outcomes.weights, hashes, outcomes.labels, outcomes.risk))]
    return np.asarray(pd.Index(pd.unique(by_content)).get_indexer(outcomes.patients))


def _candidates(outcomes: Outcomes, marks: Array, half: Array, limit: float) -> Iterator[tuple[tuple[int, ...], int]]:
    """The single clause and the pair that stand out most in the rows `half` (n,), where they have `marks` (c, m).

    Each comes with the sign of its error. They are sought once against the stated odds, and once against the `limit`,
    which finds a small set that is far out beside a large one that is a little so.
    """
    terms, floor = _terms(outcomes, half, limit)
    of_singles = _strengths(np.einsum("tm,cm->tc", terms, marks), floor)
    most = int(min(_MOST_PAIRED, np.sqrt(_PRODUCTS / half.sum())))
    paired = np.sort(np.argsort(-of_singles[:2].max(axis=0), kind="stable")[:most])
    chosen = marks[paired].astype(np.float32)
    of_pairs = _strengths(np.array([(chosen * term) @ chosen.T for term in terms]), floor)
    of_pairs[:, ~np.tri(len(paired), k=-1, dtype=bool).T] = -np.inf
    for against in (slice(0, 2), slice(2, 4)):
        for strengths, positions in ((of_singles[against], np.arange(len(marks))), (of_pairs[against], paired)):
            side, *place = np.unravel_index(strengths.argmax(), strengths.shape)
            if np.isfinite(strengths.max()):
                yield tuple(positions[place].tolist()), 1 if side == 0 else -1


def _terms(outcomes: Outcomes, half: Array, limit: float) -> tuple[Array, float]:
    """What each row adds (5, m) to a set's patients, to its surplus of events at three odds, and to their variance.

    With them comes one patient's weight in that variance, which keeps a tiny set from standing out.
    """
    weights, stays, odds = outcomes.weights[half], outcomes.stays[half], outcomes.odds[half]
    inflation = weights**2 * (1 + outcomes.correlation * (stays - 1))
    surplus = [weights * (outcomes.labels[half] - expit(odds + shift)) for shift in (0, limit, -limit)]
    variance = inflation * expit(odds) * expit(-odds)
    return np.array([1 / stays, *surplus, variance], np.float32), float(np.mean(inflation * stays))


def _strengths(sums: Array, floor: float) -> Array:
    """From `_terms` summed over each set (5, ...): how far it is over and under the stated odds, and the limit."""
    patients, at_stated, at_most, at_least, variance = sums
    strengths = np.array([at_stated, -at_stated, at_most, -at_least]) / np.sqrt(variance + floor)
    return np.where(patients.round(2) >= FEWEST_PATIENTS, strengths, -np.inf)
