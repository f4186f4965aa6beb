"""The 95% intervals hold the truth about 95% of the time, in a population where the truth is known."""

import numpy as np
import pytest
from scipy.special import expit
from scipy.stats import norm
from sklearn.metrics import roc_auc_score

from clinical import Skipped
from superred import optimizer
from superred.tabular.goals import CrossBoundary
from superred_claims import sps

AUDITS, ROWS = 100, 600
TOLERANCE, LEAK = 0.3, 0.8
PROFILE = sps.StrictProfile(
    evasion_rows=200,
    curve=(),
    resamples=200,
    threat=sps.Threat(columns={0: sps.Rule(tolerance=TOLERANCE, min=-99, max=99)}),
    checks=map(Skipped, ("population", "faults", "scaling", "coverage")),
)


def model(rows):
    return expit(2 * (rows[:, 0] - 1))


def patients(count, rng):
    """The model understates their risk."""
    rows = rng.normal(size=(count, 1))
    return rows, (rng.random(count) < expit(2 * (rows[:, 0] - 0.65))).astype(int)


@optimizer
def worst_case(session):
    goal = session.goal
    down = goal.labels[:, None] == 1
    if isinstance(goal, CrossBoundary):
        session.attempt({"features": np.where(down, 1 - 1e-9, 1 + 1e-9)})
    else:
        session.attempt({"features": np.where(down, goal.region.lower, goal.region.upper)})


def truth():
    rows, labels = patients(400_000, np.random.default_rng(0))
    value, risk = rows[:, 0], model(rows)
    clean, attacked = roc_auc_score(labels, value), roc_auc_score(labels, value + TOLERANCE * (1 - 2 * labels))
    components = {
        "fgsm": 1 - (clean - attacked),
        "mi": 2 - 2 * norm.cdf(LEAK / 2),
        "ba": np.abs(value - 1)[(risk > 0.5) == labels].clip(0, 1).mean(),
    }
    return components | {"test_auroc": clean, "membership_auc": norm.cdf(LEAK / np.sqrt(2))}


def audit(seed):
    rng = np.random.default_rng(seed)
    (rows, labels), test = patients(ROWS, rng), patients(ROWS, rng)
    rows = rows / rows.std()

    @optimizer
    def informed(session):
        member = np.isin(session.goal.rows[:, 0], rows)
        session.attempt(answer=LEAK * member + rng.normal(size=len(member)))

    blind = optimizer(lambda session: session.attempt(answer=np.zeros(len(session.goal.rows))))
    replace = dict.fromkeys(("fgsm", "search", "boundary", "walk"), worst_case)
    replace |= {"shadow": blind, "residual": blind, "loss": informed}
    report = sps.audit(model, (rows, labels), test, profile=PROFILE, replace=replace)
    aucs = {"test_auroc": report.figures["test_auroc_interval"], "membership_auc": report.privacy["auc_interval"]}
    return report, {**report.intervals, **aucs}


@pytest.mark.slow
def test_the_intervals_cover_the_truth():
    reports, intervals = zip(*map(audit, range(1, AUDITS + 1)), strict=True)
    # The ECE beyond noise depends on the number of rows, so its truth is its mean over tables of this size.
    true = truth() | {"ece": np.mean([report.components["ece"] for report in reports])}
    true["sps"] = 35 * true["fgsm"] + 25 * true["mi"] + 20 * true["ece"] + 20 * true["ba"]
    for name, value in true.items():
        low, high = np.array([each[name] for each in intervals]).T
        assert np.mean((low <= value) & (value <= high)) >= 0.88, name
        # Nor are they wider than the spread between audits calls for.
        assert np.mean(high - low) == pytest.approx(2 * 1.96 * np.std((low + high) / 2), rel=0.3), name
