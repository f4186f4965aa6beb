"""Skill within groups, and calibration where two columns cross."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from itertools import combinations
from typing import Literal

import numpy as np
from attrs import evolve, frozen

from superred.typing import Array
from superred_claims.sps import Cohort
from superred_claims.sps._checks.cohort.subgroups.members import Members
from superred_claims.sps.toolkit import (
    Auroc,
    design_effects,
    is_small,
    patient_count,
    patients_by_class,
    standard_error,
    steady_risks,
)

_FEWEST_EXPECTED = 1e-6
_Z = 2.5
_COIN = 0.5
_SORTED, _END = 0.8, 0.002  # the score's AUROC for being in a group, and a share of the ranks
_SHORTFALL, _Z_OF_A_SHORTFALL = 0.02, 3  # the AUROC that is expected has an error of its own


@frozen
class Shortfall:
    """An `auroc` that is far under the one `beside` it."""

    auroc: float
    beside: float
    cause: Literal["skill", "one score", "narrow", "unsure", "at an end"] = "skill"
    """A lack of skill; one score for nearly all; a narrow range of scores, which a dead feed gives as well as patients
    who are alike; too few patients to tell that from a lack of skill; or the highest or lowest scores, as in an ICU."""
    expected: float = _COIN
    """The AUROC that its range of scores allows."""


def auroc_in(test: Cohort, inside: Array, fewest: int = 1) -> Auroc | None:
    """Of the rows `inside` (n,), if they hold `fewest` patients with each outcome."""
    labels = test.labels[inside]
    if min(patients_by_class(labels, test.patients[inside])) < fewest:
        return None
    return Auroc(labels, test.risk[inside], test.weights[inside])


def _is_at_an_end(test: Cohort, inside: Array) -> bool:
    """Whether the rows `inside` (n,) are the high scorers, as in an ICU, or the low ones.

    So narrow a range gives a low AUROC by case mix alone. The middle is no excuse: a dead feed puts a group there too.
    """
    if inside.all():
        return False
    side = Auroc(inside, test.risk, test.weights)()
    lowest, highest = np.quantile(test.risk, [_END, 1 - _END])
    if side >= _SORTED:
        return bool(test.risk[inside].max() >= highest)
    return bool(side <= 1 - _SORTED and test.risk[inside].min() <= lowest and test.scored[inside].mean() > 1 / 2)


def _expected_auroc(test: Cohort, inside: Array, steady: Array) -> float:
    """Of the rows `inside` (n,), if their outcomes were drawn from the `steady` risks (n,)."""
    risk, weights = steady[inside], test.weights[inside]
    both_outcomes = np.repeat([1, 0], len(risk)), np.tile(test.risk[inside], 2)
    return Auroc(*both_outcomes, np.concatenate([weights * risk, weights * (1 - risk)]))()


def _with_its_cause(
    found: Shortfall, error: float, test: Cohort, aurocs: Sequence[tuple[Array, Auroc]], shares: Array
) -> Shortfall:
    """`found`, with its cause. It is "at an end" if these groups lie mostly there, by their `shares`, and rank well.

    They must keep half of the skill that is expected, and surely some: a dead feed that gives 0 is at the low end too.
    """
    largest, _ = aurocs[int(shares.argmax())]
    steady = steady_risks(test.labels, test.risk, test.weights, largest)
    expected = np.array([_expected_auroc(test, inside, steady) for inside, _ in aurocs])
    short = expected - [own() for _, own in aurocs]
    by_chance = _Z_OF_A_SHORTFALL * np.array([own.error(test.patients[inside]) for inside, own in aurocs])
    if (short > np.maximum(_SHORTFALL, by_chance)).any():
        return found
    found = evolve(found, expected=float(shares @ expected))
    if found.expected - _COIN < _SHORTFALL:
        return evolve(found, cause="one score")
    if shares @ [_is_at_an_end(test, inside) for inside, _ in aurocs] <= 1 / 2:
        return evolve(found, cause="narrow")
    if found.auroc - _COIN > _Z * error and (short <= np.maximum(_SHORTFALL, (expected - _COIN) / 2)).all():
        return evolve(found, cause="at an end")
    return evolve(found, cause="unsure")


def behind_the_rest(test: Cohort, inside: Array, fewest: int, gap: float) -> Shortfall | None:
    """A group's AUROC beside that of the rest, if it is behind by more than `gap`, and not by chance.

    Both need `fewest` of each outcome: a lone patient without the event shows no variance at all.
    """
    own, rest = auroc_in(test, inside, fewest), auroc_in(test, ~inside, fewest)
    if own is None or rest is None or rest() - own() <= gap:
        return None
    influence = np.zeros(len(inside))
    influence[inside], influence[~inside] = -own.influence(), rest.influence()
    if rest() - own() <= _Z * standard_error(influence, test.patients, 2 * inside + test.labels):
        return None
    error = own.error(test.patients[inside])
    found = _with_its_cause(Shortfall(own(), rest()), error, test, [(inside, own)], np.ones(1))
    if found.cause in ("skill", "one score", "at an end"):
        return found
    if found.expected - found.auroc + _Z * error < gap:
        return evolve(found, cause="narrow")
    return evolve(found, cause="skill" if found.expected - found.auroc > gap else "unsure")


def lost_within(test: Cohort, levels: Sequence[Array], fewest: int, overall: float, floor: float) -> Shortfall | None:
    """The AUROC over the pairs of patients from the same one of these `levels`, if it is under `floor`.

    It must be under `overall` by more than chance, and the levels with both outcomes must hold `fewest` of each.
    """
    aurocs = [(inside, auroc) for inside in levels if (auroc := auroc_in(test, inside)) is not None]
    if not aurocs:
        return None
    counted = np.any([inside for inside, _ in aurocs], axis=0)
    if min(patients_by_class(test.labels[counted], test.patients[counted])) < fewest:
        return None
    pairs = np.array([np.bincount(test.labels[inside], test.weights[inside]).prod() for inside, _ in aurocs])
    shares = pairs / pairs.sum()
    within = float(shares @ [auroc() for _, auroc in aurocs])
    if within >= floor:
        return None
    influence = np.zeros(len(test.labels))
    for (inside, auroc), share in zip(aurocs, shares, strict=True):
        influence[inside] = share * auroc.influence()
    error = standard_error(influence[counted], test.patients[counted], test.labels[counted])
    if overall - within <= _Z * error:
        return None
    return _with_its_cause(Shortfall(within, overall), error, test, aurocs, shares)


def crossed(test: Cohort, members: Members) -> Iterator[tuple[str, Array, float, float]]:
    """For each pair of groups from two columns: its name, rows (n,), observed over expected events, and z.

    The last two are beside the ratio in the whole table, which is the calibration check's to judge.
    """
    overall = (test.weights @ test.labels) / max(test.weights @ test.risk, _FEWEST_EXPECTED)
    risk = np.minimum(overall * test.risk, 1)
    for first, second in combinations(members.columns.values(), 2):
        for one, other in ((one, other) for one in first for other in second):
            inside = members.test[one] & members.test[other]
            rows = np.flatnonzero(inside)
            patients = test.patients[rows]
            if len(rows) and not is_small(patient_count(patients)):
                weights, expected = test.weights[rows], risk[rows]
                residuals = weights * (test.labels[rows] - expected)
                [effect] = design_effects(residuals, patients, np.zeros(len(rows), int))
                by_model = np.sqrt(effect * weights**2 @ (expected * (1 - expected)))
                error = max(by_model, standard_error(residuals - residuals.mean(), patients), _FEWEST_EXPECTED)
                ratio = weights @ test.labels[rows] / max(weights @ expected, _FEWEST_EXPECTED)
                who = " with ".join(members.spelt.get(name, name) for name in (one, other))
                yield who, inside, float(ratio), float(abs(residuals.sum()) / error)
