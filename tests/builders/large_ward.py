"""A ward with enough patients to settle a verdict, and audits of it."""

import numpy as np
import pandas as pd
from attrs import evolve
from scipy.special import expit

import clinical
from superred_claims import sps
from superred_claims.sps._engine.plan import checks_of, without_checks

PROFILE = evolve(clinical.BRIEF, resamples=200)
NUMBERS = ["lactate", "pulse", "sodium", "urea"]


def ward(rows=1500, seed=0):
    rng = np.random.default_rng(seed)
    table = pd.DataFrame(rng.normal(size=(rows, 4)), columns=NUMBERS)
    return table.assign(died=(rng.random(rows) < truth(table)).astype(int))


def truth(rows):
    return expit(1.5 * rows.lactate.fillna(0) + rows.pulse.fillna(0) - 1.5)


TRAIN, TEST = ward(seed=1), ward(seed=2)


def audit(*checks, model=truth, train=TRAIN, test=TEST, threshold=0.25, profile=PROFILE, **inputs):
    """With only these checks, as if the rest did not apply."""
    subject = sps.prepare(model, train, test, label="died", threshold=threshold, **inputs)
    return sps.run(subject, without_checks(profile, checks_of(profile).keys() - set(checks)))


def of_log(risk, labels, threshold=0.25, accept=None, **columns):
    table = pd.DataFrame({"risk": np.asarray(risk), "died": np.asarray(labels), **columns})
    return sps.audit(
        test=table, risk="risk", label="died", threshold=threshold, groups=list(columns), accept=accept, profile=PROFILE
    )


def effects(report):
    def effect(finding):
        return (
            "rules out"
            if finding.rules_out
            else "severe"
            if finding.severity == "severe"
            else "blocks"
            if finding.blocks
            else "warns"
        )

    return {finding.id: effect(finding) for finding in report.findings}


def status(report, check):
    return report.to_dict()["checks"][check]["status"]


BOTH = pd.concat([TRAIN, TEST], ignore_index=True)
DRAWN = np.random.default_rng(0).random(len(BOTH))


# Grades and yes-or-no items

ITEMS = pd.DataFrame(np.random.default_rng(0).integers(0, [2, 2, 5], (3000, 3)), columns=["cough", "fever", "grade"])


def checklist(rows):
    return expit(rows.cough + 1.5 * rows.fever + 0.7 * rows.grade - 4)


ITEMS["died"] = (checklist(ITEMS) > DRAWN).astype(int)
