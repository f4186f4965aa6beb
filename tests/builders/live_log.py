"""An invented reference and log, and ways to spoil and monitor the log."""

import numpy as np
import pandas as pd
from scipy.special import expit
from sklearn.compose import make_column_transformer
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder

from superred_claims import sps

INPUTS = ["lactate", "pulse", "dose", "ward"]


def ward(rows, seed, months=1):
    """Invented patients, whose `risk` is true. Most have a `dose` of 0."""
    rng = np.random.default_rng(seed)
    table = pd.DataFrame(
        {
            "lactate": rng.normal(2, 1, rows),
            "pulse": rng.integers(50, 140, rows).astype(float),
            "dose": rng.lognormal(0, 0.5, rows) * (rng.random(rows) < 0.25),
            "ward": rng.choice(["icu", "medical", "None"], rows),
            "month": 1 + np.arange(rows) * months // rows,
        }
    )
    table["risk"] = expit(1.2 * (table.lactate - 2) + (table.pulse - 95) / 40 - 1)
    return table.assign(died=(rng.random(rows) < table.risk).astype(float))


REFERENCE, LOG = ward(3000, 0).drop(columns="month"), ward(3000, 1, months=3)


def monitor(log=LOG, reference=REFERENCE, model=None, **changes):
    usual = {"at": "month", "every": 1, "risk": "risk", "label": "died", "threshold": 0.3}
    return sps.monitor(model, reference, log, **usual | changes)


def spoilt(first=3, log=LOG, **changes):
    return pd.concat([log[log.month < first], log[log.month >= first].assign(**changes)])


def found(report):
    return [{(each.id, each.column) for each in period.findings} for period in report.periods]


def check(report, name, period=-1):
    return report.to_dict()["periods"][period]["checks"][name]


def encoded_model(table):
    encode = make_column_transformer((OneHotEncoder(), ["ward"]), remainder="passthrough")
    return make_pipeline(encode, LogisticRegression(max_iter=500)).fit(table[INPUTS], table.died)
