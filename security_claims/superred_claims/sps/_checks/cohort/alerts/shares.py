"""Shares of the test rows, with intervals by patient."""

from __future__ import annotations

import numpy as np
from attrs import evolve

from superred.typing import Array
from superred_claims.sps import Cohort, Figure
from superred_claims.sps.toolkit import patient_count, share_interval, share_of_two_samples


def cases_of(test: Cohort) -> str:
    return "patients" if patient_count(test.patients) == len(test.patients) else "rows"


def share_of(title: str, test: Cohort, marked: Array, among: Array) -> Figure:
    """Of the rows `among` (n,), those that are `marked` (n,)."""
    if not among.any():
        return Figure(title, None)
    weights, patients = test.weights[among], test.patients[among]
    share = float(np.average(marked[among], weights=weights))
    return Figure(title, share, ".1%", share_interval(marked[among], weights, patients))


def alerted(title: str, test: Cohort, among: Array) -> Figure:
    """Of the rows `among` (n,), those with an alert. More charts may have been reviewed with one than without."""
    alert = test.predicted == 1
    share = share_of(title, test, alert, among)
    if not test.partly_reviewed or share.value is None:
        return share
    quiet, loud = (float(test.weights[side].mean()) if side.any() else 1.0 for side in (~alert, alert))
    bounds = share_of_two_samples(alert[among], test.weights[among], test.patients[among], (quiet, loud))
    return evolve(share, interval=bounds)
