"""Invented patients whose true risk is known, and brief audits of models of them."""

import numpy as np
import pandas as pd
from attrs import evolve
from scipy.special import expit

import clinical
from superred_claims import sps

BRIEF = evolve(
    clinical.QUICK, evasion_rows=60, search_queries=80, boundary_queries=40, solver_steps=500, refits=0, resamples=100
)
FEATURES = ["lactate", "pulse", "sodium", "urea"]


def true_risk(rows):
    return expit(1.6 * (rows.lactate - 2) + (rows.pulse - 95) / 25 + (rows.urea - 7) / 3 - 1.5)


def patients(count, seed):
    rng = np.random.default_rng(seed)
    means, spreads = [2, 95, 140, 7], [1, 20, 4, 2]
    table = pd.DataFrame(rng.normal(means, spreads, (count, 4)).round(2), columns=FEATURES)
    return table.assign(sex=rng.choice(["f", "m"], count), died=(rng.random(count) < true_risk(table)).astype(int))


TRAIN, TEST = patients(900, 1), patients(900, 2)


def fit(model, train=TRAIN, columns=FEATURES):
    return model.fit(train[columns], train.died)


def audit(model, train=TRAIN, test=TEST, *, threshold=0.25, drop=(), patient=None, groups=None, **settings):
    options = {"threshold": threshold, "drop": drop, "patient": patient, "groups": groups}
    report = sps.audit(model, train, test, label="died", profile=evolve(BRIEF, **settings), **options)
    assert report.unmeasured == {}
    assert "check_incomplete" not in ids(report)
    return report


def ids(report):
    return {each.id for each in report.findings}


def finding(report, name):
    [found] = [each for each in report.findings if each.id == name]
    assert (report.verdict != "PRODUCTION" and name in [each.id for each in report.conditions]) or not found.blocks
    return found
