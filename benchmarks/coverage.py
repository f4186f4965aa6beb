"""How often each 95% interval that decides a finding holds the truth, when stays are of very unequal length.

python benchmarks/coverage.py [--logs 400] [--seed 0]
"""

from __future__ import annotations

import argparse
from itertools import product

import numpy as np
import pandas as pd
from attrs import frozen
from scipy.special import expit

from superred.typing import Array
from superred_claims.sps._checks.cohort.calibration import fitted_slope
from superred_claims.sps.toolkit import (
    Auroc,
    bootstrap,
    interval,
    net_benefit,
    normal_interval,
    observed_over_expected,
    share_interval,
    stratified,
)

THRESHOLD, TOLERANCE = 0.3, 0.3
ATTACKED_ROWS, RESAMPLES = 400, 300
PATIENTS_FOR_THE_TRUTH = 500_000


@frozen(eq=False)
class Log:
    """For each row (n,): whose it is, the outcome, the model's log-odds and a rival's, and a group of patients."""

    patients: Array
    labels: Array
    odds: Array
    rival: Array
    inside: Array

    @classmethod
    def draw(cls, rng: np.random.Generator, lengths: Array, outcome: str) -> Log:
        """Each patient has a risk of their own, around which their rows drift."""
        count = len(lengths)
        patients, own = np.repeat(np.arange(count), lengths), rng.normal(-1.5, 1, count)
        odds = own[patients] + rng.normal(0, 0.3, len(patients))
        if outcome == "patient":
            labels = (rng.random(count) < expit(own))[patients]
        else:  # with a frailty that the model does not know
            labels = rng.random(len(patients)) < expit(odds + rng.normal(0, 1, count)[patients])
        rival = odds + rng.normal(0, 0.7, count)[patients]
        return cls(patients, labels.astype(int), odds, rival, (rng.random(count) < 0.4)[patients])


@frozen
class Estimate:
    value: float
    bounds: tuple[float, ...] | list[float]


def shares(log: Log) -> dict[str, Estimate]:
    event, alert = log.labels == 1, expit(log.odds) >= THRESHOLD
    silenced = expit(log.odds - TOLERANCE) < THRESHOLD
    wanted = {
        "Sensitivity": (alert, event),
        "False alarms": (alert, ~event),
        "Positive predictive value": (event, alert),
        "Event rate": (event, np.ones(len(event), bool)),
        "True alerts silenced": (silenced, event & alert),
    }
    return {
        name: Estimate(marks[among].mean(), share_interval(marks[among], np.ones(among.sum()), log.patients[among]))
        for name, (marks, among) in wanted.items()
        if among.any()
    }


def skill(log: Log) -> dict[str, Estimate]:
    own, rival = Auroc(log.labels, log.odds), Auroc(log.labels, log.rival)
    lead = rival() - own()
    slope = fitted_slope(log.labels, expit(log.odds), log.patients, np.ones(len(log.labels)))
    ratio, *ratio_bounds = observed_over_expected(log.labels, expit(log.odds), log.patients)
    return {
        "AUROC": Estimate(own(), own.interval(log.patients)),
        "AUROC less the reference's": Estimate(
            lead, normal_interval(lead, rival.influence() - own.influence(), log.patients, log.labels)
        ),
        "Calibration slope": Estimate(*slope),
        "Observed over expected": Estimate(ratio, ratio_bounds),
    }


def groups(log: Log) -> dict[str, Estimate]:
    inside, risk = log.inside, expit(log.odds)
    ratio, *ratio_bounds = observed_over_expected(log.labels[inside], risk[inside], log.patients[inside])
    auroc_gap, error_gap, of_auroc, of_error = 0.0, 0.0, np.zeros(len(risk)), np.zeros(len(risk))
    for side, sign in ((inside, 1), (~inside, -1)):
        auroc, residuals = Auroc(log.labels[side], risk[side]), (log.labels - risk)[side]
        auroc_gap, error_gap = auroc_gap + sign * auroc(), error_gap + sign * residuals.mean()
        of_auroc[side], of_error[side] = sign * auroc.influence(), sign * (residuals - residuals.mean()) / side.sum()
    return {
        "A group's observed over expected": Estimate(ratio, ratio_bounds),
        "A group's AUROC less the rest's": Estimate(
            auroc_gap, normal_interval(auroc_gap, of_auroc, log.patients, 2 * inside + log.labels)
        ),
        "A group's error in risk less the rest's": Estimate(
            error_gap, normal_interval(error_gap, of_error, log.patients, inside)
        ),
    }


def resampled(
    log: Log, seed: int, attacked_rows: int = ATTACKED_ROWS, resamples: int = RESAMPLES
) -> dict[str, Estimate]:
    """The figures whose intervals come from the bootstrap. The attack moves each row's log-odds the wrong way."""
    alert = expit(log.odds) >= THRESHOLD
    first_rows = np.flatnonzero(np.diff(log.patients, prepend=-1))
    cells = np.add.reduceat(np.eye(4)[2 * alert + log.labels], first_rows)
    sample = stratified(log.labels, attacked_rows, seed, at_least=attacked_rows // 4)
    labels, odds = log.labels[sample], log.odds[sample]
    clean, attacked = Auroc(labels, odds), Auroc(labels, odds + TOLERANCE * (1 - 2 * labels))

    def measured(weights: Array) -> tuple[float, ...]:
        of_sample = weights[sample]
        return *(weights[first_rows] @ cells).tolist(), clean(of_sample), attacked(of_sample)

    # The first of each array is the estimate, and the rest are the draws.
    draws = bootstrap(measured, log.patients, resamples, [seed, 0], log.labels)
    *totals, before, after = np.vstack([measured(np.ones(len(alert))), draws]).T
    spared, missed, false, true = totals / np.sum(totals, axis=0)
    own = net_benefit(true, false, THRESHOLD)
    figures = {
        "Net benefit": own,
        "Net benefit less that of alerting for all": own - net_benefit(true + missed, false + spared, THRESHOLD),
        "AUROC lost to the attack": before - after,
        "Share of skill lost": (before - after) / np.maximum(before - 0.5, np.finfo(float).eps),
    }
    return {name: Estimate(each[0], interval(each[1:], each[0])) for name, each in figures.items()}


def truth(outcome: str) -> dict[str, float]:
    """A stay's length says nothing of its patient here, so a great many stays of one row have the same figures."""
    log = Log.draw(np.random.default_rng(0), np.ones(PATIENTS_FOR_THE_TRUTH, int), outcome)
    found = shares(log) | skill(log) | groups(log) | resampled(log, 0, PATIENTS_FOR_THE_TRUTH, 1)
    return {name: each.value for name, each in found.items()}


def coverage(true: dict[str, float], outcome: str, sigma: float, count: int, logs: int, seed: int) -> pd.Series:
    rng, hits = np.random.default_rng([seed, count, round(10 * sigma)]), []
    for number in range(logs):
        log = Log.draw(rng, np.ceil(rng.lognormal(1, sigma, count)).astype(int), outcome)
        found = shares(log) | skill(log) | groups(log) | resampled(log, number)
        hits.append({name: float(each.bounds[0] <= true[name] <= each.bounds[1]) for name, each in found.items()})
    return pd.DataFrame(hits).mean()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--logs", type=int, default=400, help="for each column of the table")
    parser.add_argument("--seed", type=int, default=0)
    asked = parser.parse_args()
    for outcome in ("patient", "row"):
        true = truth(outcome)
        if outcome == "patient":
            print("outcome by", "sigma", "patients", *true, sep="\t")
        for sigma, count in product((1, 1.5), (300, 1000)):
            shares_covered = coverage(true, outcome, sigma, count, asked.logs, asked.seed)
            print(outcome, sigma, count, *(f"{100 * shares_covered[name]:.1f}" for name in true), sep="\t", flush=True)


if __name__ == "__main__":
    main()
