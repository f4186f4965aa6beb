"""Invented images, and audits of functions on them, so that PyTorch stays optional."""

import numpy as np
from attrs import evolve
from scipy.ndimage import gaussian_filter
from scipy.special import expit

from clinical import BRIEF
from superred import load
from superred_claims import sps
from superred_claims.sps._engine.plan import checks_of, without_checks

PROFILE = evolve(BRIEF, evasion_rows=60, checks=[load("checks", "perturbation")(queries=40)])
CENTRE = np.pad(np.ones((6, 6), np.float32), 4) / 36


def scans(count, seed):
    """The event is likelier where the centre is bright."""
    rng = np.random.default_rng(seed)
    x = (
        np.rint(255 * (0.5 + 0.6 * gaussian_filter(rng.normal(size=(count, 1, 14, 14)), (0, 0, 1.5, 1.5))).clip(0, 1))
        / 255
    )
    return x.astype(np.float32), (rng.random(count) < expit(logit(x))).astype(int)


def logit(x):
    return 40 * ((x[:, 0] * CENTRE).sum(axis=(1, 2)) - 0.5)


TRAIN, TEST = scans(300, 1), scans(200, 2)


def audit(*checks, model=logit, train=TRAIN, test=TEST, profile=PROFILE, replace=None, **inputs):
    """With only these checks, or all."""
    subject = sps.prepare_network(model, train, test, **{"kind": "image", "threshold": 0.4} | inputs)
    alone = without_checks(profile, checks_of(profile).keys() - set(checks)) if checks else profile
    return sps.run(subject, alone, replace=replace)


def ids(report):
    return {each.id for each in report.findings}
