"""Evidence that is made by hand, so that a check is tried at its limits and no model is asked."""

from types import SimpleNamespace

import numpy as np
from attrs import evolve
from scipy.special import expit
from scipy.stats import norm

from superred import Verdict
from superred_claims import sps
from superred_claims.sps._engine.check import Evidence, Predictions
from superred_claims.sps._engine.plan import installed_checks

PROFILE = evolve(sps.STRICT, resamples=200)


def predictions(labels, risk, **changes):
    labels, risk = np.asarray(labels, int), np.asarray(risk, float)
    plain = Predictions(
        labels=labels,
        risk=risk,
        predicted=(risk >= 0.5).astype(int),
        cut=0.5,
        sample=np.arange(len(labels)),
        threat=[{"column": "pulse", "kind": "number", "rule": "1", "moves": True}],
        black_box=None,
        no_refit=None,
        percentile_auroc=False,
    )
    return evolve(plain, **changes)


def ranked(count, auroc):
    """`count` rows of each label, with normal scores that give this AUROC."""
    quantiles, shift = norm.ppf((np.arange(count) + 0.5) / count), norm.ppf(auroc) / np.sqrt(2)
    return np.repeat([1, 0], count), expit(np.concatenate([quantiles + shift, quantiles - shift]))


ORDINARY = predictions(*ranked(100, 0.8))


def evidence(name, test, **measured):
    """`measured` has, by check, the metrics of each attempt."""
    results = {
        check: [SimpleNamespace(labels={}, attempts=[SimpleNamespace(verdict=Verdict(False, metrics=m)) for m in made])]
        for check, made in measured.items()
    }
    return Evidence(PROFILE, test, name, results)


def section(name, *own, test=ORDINARY, **others):
    return installed_checks()[name].section(evidence(name, test, **{name: own}, **others))


def raised(section):
    """By id, "severe", "blocks" or "warning"."""
    return {
        each.id: "blocks" if each.blocks and each.severity == "warning" else each.severity for each in section.findings
    }


def attack(test, risk, **changes):
    count, risk = len(test.labels), np.asarray(risk, float)
    found = {"attack": "search", "positions": np.arange(count), "labels": test.labels, "risk": risk, "proof": None}
    moves = {"multiple": 1.0, "reach": np.ones(count), "distance": np.full(count, 0.15), "leaning": np.ones((count, 1))}
    return found | moves | {"wrong": (risk >= 0.5) != test.labels} | changes


def guess(count, auroc, attack="loss"):
    member, scores = ranked(count, auroc)
    return {"attack": attack, "member": member == 1, "scores": scores, "patients": np.arange(2 * count)}
