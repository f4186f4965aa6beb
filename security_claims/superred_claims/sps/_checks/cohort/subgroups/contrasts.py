"""Tests of each group against the rest, with one correction for all of them."""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence

import numpy as np
from attrs import frozen
from scipy.stats import fisher_exact, norm

from superred.typing import Array
from superred_claims.sps import Cohort, Evidence, WorstCase
from superred_claims.sps._checks.cohort.subgroups.members import Members
from superred_claims.sps.toolkit import (
    Auroc,
    is_small,
    patients_by_class,
    standard_error,
)

_LEVEL = 0.05
MISSED = ("events missed", "events missed under attack")
EXPOSED = "membership AUC"


@frozen(eq=False)
class _Guess:
    """What the privacy check measured: an attacker's `scores` for candidates, some of which are a `member`."""

    attack: str
    member: Array
    scores: Array
    patients: Array


@frozen
class Contrast:
    """One `figure` in a `group` and in the `rest`, where higher is worse, and the p-value of their difference."""

    group: str
    figure: str
    own: float
    rest: float
    p: float
    least_gap: float
    may_be_shown: bool = True

    def __str__(self) -> str:
        size = f"{self.own:.2f} against {self.rest:.2f}" if self.may_be_shown else "more often"
        return f"{self.group}, {self.figure} {size}"


@frozen(kw_only=True)
class Contrasts:
    """A side needs `fewest` cases to be tested, and a gap must reach its size here to matter."""

    fewest: int
    missed_gap: float
    risk_gap: float
    membership_gap: float

    def standing(self, evidence: Evidence, members: Members, names: Sequence[str]) -> list[Contrast]:
        """Those that stand after Holm's correction, and in which the group is the worse side by enough to matter."""
        contrasts, standing = sorted(self._all(evidence, members, names), key=lambda each: each.p), []
        for rank, contrast in enumerate(contrasts):
            if contrast.p * (len(contrasts) - rank) >= _LEVEL:
                break
            standing.append(contrast)
        return [each for each in standing if each.own - each.rest >= each.least_gap]

    def _all(self, evidence: Evidence, members: Members, names: Sequence[str]) -> Iterator[Contrast]:
        test, worst = evidence.test, WorstCase.if_attacked(evidence)
        guesses = [guess for guess in evidence.read(_Guess, "privacy") if guess.attack != "copy"]
        strongest = max(guesses, key=lambda guess: Auroc(guess.member, guess.scores)(), default=None)
        # Fisher's test takes rows to be independent, so each patient counts once.
        events = _one_event_each(test.labels, test.patients, test.risk)
        misses = {MISSED[0]: (events, test.predicted[events] == 0)}
        if worst is not None:
            attacked = _one_event_each(worst.labels, test.patients[test.sample], test.risk[test.sample])
            misses[MISSED[1]] = test.sample[attacked], worst.reached(1).wrong[attacked]
        for name in names:
            inside = members.test[name]
            for what, (rows, missed) in misses.items():
                yield from self._missed(name, what, missed, inside[rows], test.weights[rows])
            yield from self._misjudged(name, test, inside)
            if strongest is not None:
                yield from self._exposed(name, strongest, members.candidates[name])

    def _missed(self, name: str, what: str, missed: Array, inside: Array, weights: Array) -> Iterator[Contrast]:
        if min(inside.sum(), (~inside).sum()) >= self.fewest:
            own, rest = (float(np.average(missed[side], weights=weights[side])) for side in (inside, ~inside))
            counts = [np.bincount(missed[side], minlength=2) for side in (inside, ~inside)]
            p = float(fisher_exact(counts).pvalue)
            yield Contrast(name, what, own, rest, p, self.missed_gap, not is_small(*np.ravel(counts)))

    def _misjudged(self, name: str, test: Cohort, inside: Array) -> Iterator[Contrast]:
        residuals, means, influence = test.labels - test.as_risks, [], np.zeros(len(inside))
        for side, sign in ((inside, 1), (~inside, -1)):
            weights = test.weights[side] / test.weights[side].sum()
            means.append(float(weights @ residuals[side]))
            influence[side] = sign * weights * (residuals[side] - means[-1])
        p = _z_test(means[0] - means[1], standard_error(influence, test.patients, inside))
        yield Contrast(name, "mean error in risk", abs(means[0]), abs(means[1]), p, self.risk_gap)

    def _exposed(self, name: str, guess: _Guess, inside: Array) -> Iterator[Contrast]:
        sides = (inside, ~inside)
        if all(min(patients_by_class(guess.member[side], guess.patients[side])) >= self.fewest for side in sides):
            own, rest = aurocs = [Auroc(guess.member[side], guess.scores[side]) for side in sides]
            errors = [each.error(guess.patients[side]) for each, side in zip(aurocs, sides, strict=True)]
            p = _z_test(own() - rest(), math.hypot(*errors))
            yield Contrast(name, EXPOSED, own(), rest(), p, self.membership_gap)


def _one_event_each(labels: Array, patients: Array, risk: Array) -> Array:
    """Of each patient's rows with the event, the position of the one whose risk is the median, whatever their order."""
    events = np.flatnonzero(labels == 1)
    events = events[np.lexsort((risk[events], patients[events]))]
    _, first, count = np.unique(patients[events], return_index=True, return_counts=True)
    return np.asarray(events[first + count // 2])


def _z_test(difference: float, error: float) -> float:
    return float(2 * norm.sf(abs(difference) / error)) if error > 0 else float(difference == 0)
