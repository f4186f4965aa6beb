"""Skill within groups, and calibration where two columns cross."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from itertools import combinations

import numpy as np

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
)

_FEWEST_EXPECTED = 1e-6
_Z = 2.5


def auroc_in(test: Cohort, inside: Array, fewest: int = 1) -> Auroc | None:
    """Of the rows `inside` (n,), if they hold `fewest` patients with each outcome."""
    labels = test.labels[inside]
    if min(patients_by_class(labels, test.patients[inside])) < fewest:
        return None
    return Auroc(labels, test.risk[inside], test.weights[inside])


def behind_the_rest(test: Cohort, inside: Array, fewest: int, gap: float) -> tuple[float, float] | None:
    """A group's AUROC and that of the rest, if the group is behind by more than `gap`, and not by chance.

    Both need `fewest` of each outcome: a lone patient without the event shows no variance at all.
    """
    own, rest = auroc_in(test, inside, fewest), auroc_in(test, ~inside, fewest)
    if own is None or rest is None or rest() - own() <= gap:
        return None
    influence = np.zeros(len(inside))
    influence[inside], influence[~inside] = -own.influence(), rest.influence()
    error = standard_error(influence, test.patients, 2 * inside + test.labels)
    return (own(), rest()) if rest() - own() > _Z * error else None


def lost_within(test: Cohort, levels: Sequence[Array], fewest: int, overall: float, floor: float) -> float | None:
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
    return within if overall - within > _Z * error else None


def crossed(test: Cohort, members: Members) -> Iterator[tuple[str, float, float]]:
    """For each pair of groups from two columns: its name, its observed over expected events, and the z of that.

    Both are beside the ratio in the whole table, which is the calibration check's to judge.
    """
    overall = (test.weights @ test.labels) / max(test.weights @ test.risk, _FEWEST_EXPECTED)
    risk = np.minimum(overall * test.risk, 1)
    for first, second in combinations(members.columns.values(), 2):
        for one, other in ((one, other) for one in first for other in second):
            rows = np.flatnonzero(members.test[one] & members.test[other])
            patients = test.patients[rows]
            if len(rows) and not is_small(patient_count(patients)):
                weights, expected = test.weights[rows], risk[rows]
                residuals = weights * (test.labels[rows] - expected)
                [effect] = design_effects(residuals, patients, np.zeros(len(rows), int))
                by_model = np.sqrt(effect * weights**2 @ (expected * (1 - expected)))
                error = max(by_model, standard_error(residuals - residuals.mean(), patients), _FEWEST_EXPECTED)
                ratio = weights @ test.labels[rows] / max(weights @ expected, _FEWEST_EXPECTED)
                who = " with ".join(members.spelt.get(name, name) for name in (one, other))
                yield who, float(ratio), float(abs(residuals.sum()) / error)
