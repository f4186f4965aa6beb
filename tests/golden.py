"""Audits whose whole reports are kept in fixtures/golden. `python tests/golden.py` writes them anew.

XGBoost grows other trees from one version to the next, so its models are loaded as XGBoost 3.2 fitted them.
"""

import gzip
import json
import sys
from pathlib import Path

import numpy as np
from attrs import evolve
from sklearn.compose import make_column_transformer
from sklearn.ensemble import RandomForestClassifier
from sklearn.pipeline import Pipeline, make_pipeline
from sklearn.preprocessing import OneHotEncoder
from xgboost import XGBClassifier

import clinical
from superred_claims import sps

FOLDER = Path(__file__).parent / "fixtures" / "golden"
UNPINNED = ("versions", "hashes", "date", "draws")


def saved_xgboost(name):
    model = XGBClassifier(n_jobs=1)
    model.load_model(bytearray(gzip.decompress((FOLDER / f"{name}.ubj.gz").read_bytes())))
    return model


def saved_hardened():
    """The paper's `hardened` variant, with the trees on which its exact worst case is known."""
    variant = sps.variant("hardened")
    model = Pipeline([variant.classifier.model.steps[0], ("trees", saved_xgboost("hardened"))])
    tables = ((variant.classifier.columns.decode(part.rows), part.labels) for part in (variant.train, variant.test))
    return evolve(sps.prepare(model, *tables), name="hardened", from_paper=True)


def forest():
    """Gaps, whole numbers, a category that may change, a threshold, and a leak."""
    train, test = clinical.halves(clinical.invented(600), "died")
    encode = make_column_transformer((OneHotEncoder(), ["ward"]), remainder="passthrough")
    model = make_pipeline(encode, RandomForestClassifier(12, random_state=0))
    model.fit(train.drop(columns="died"), train.died)
    threat = sps.Threat(columns={"ward": sps.Rule(may_change=True), "pulse": sps.Rule(tolerance=3)})
    return sps.prepare(model, train, test, label="died", threshold=0.3), evolve(clinical.QUICK, threat=threat)


def rare_event():
    """A black box that overstates a 6% outcome, on more test rows than are attacked."""
    table = clinical.invented(8000, seed=3)[["lactate", "pulse", "died"]]
    table = table[(table.died == 0) | (np.arange(len(table)) % 11 == 0)]

    def risk(rows):
        return 1 / (1 + np.exp(9.4 - 1.6 * rows.lactate - rows.pulse / 25))

    subject = sps.prepare(risk, *clinical.halves(table, "died"), label="died", threshold=0.1)
    return subject, evolve(clinical.QUICK, evasion_rows=100, curve=(2.0,))


CASES = {
    "baseline": lambda: (sps.variant("baseline"), sps.STRICT),
    "calibrated": lambda: (sps.variant("calibrated"), evolve(clinical.QUICK, evasion_rows=30, refits=0)),
    "hardened": lambda: (saved_hardened(), evolve(sps.STRICT, refits=0)),
    "forest": forest,
    "rare_event": rare_event,
}


def pinned(report):
    """The report's JSON, without what differs from machine to machine."""

    def keep(part):
        return {key: value for key, value in part.items() if key not in UNPINNED}

    return json.loads(json.dumps(report.to_dict(), allow_nan=False), object_hook=keep)


if __name__ == "__main__":
    for name in sys.argv[1:] or CASES:
        (FOLDER / f"{name}.json").write_text(json.dumps(pinned(sps.run(*CASES[name]())), indent=1) + "\n")
