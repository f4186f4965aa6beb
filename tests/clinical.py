"""Tables and models that several test modules use."""

from argparse import ArgumentParser

import numpy as np
import pandas as pd
from attrs import frozen
from sklearn.compose import ColumnTransformer
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import train_test_split
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler
from xgboost import XGBClassifier

from superred_claims import sps
from superred_claims.sps._cli.audit import AUDIT
from superred_claims.sps._cli.flags import options_in
from superred_claims.sps._jobs.subjects import subject_of
from superred_claims.sps._request.rules import checked_request

SUPPORT_TEXT = ["sex", "dzgroup", "dzclass", "race", "ca", "income"]
SUPPORT_VITALS = [
    "meanbp",
    "hrt",
    "resp",
    "temp",
    "wblc",
    "pafi",
    "alb",
    "bili",
    "crea",
    "sod",
    "ph",
    "glucose",
    "bun",
    "urine",
]
SUPPORT_FEATURES = [*SUPPORT_TEXT, "diabetes", "dementia", "num.co", "edu", "scoma", "hday", "age", *SUPPORT_VITALS]


def halves(table, label):
    return train_test_split(table, test_size=0.2, stratify=table[label], random_state=42)


def support_xgboost(train):
    encode = ColumnTransformer(
        [("text", OneHotEncoder(handle_unknown="ignore"), SUPPORT_TEXT)], remainder="passthrough"
    )
    trees = XGBClassifier(n_estimators=300, max_depth=4, learning_rate=0.05, random_state=42, n_jobs=1)
    return make_pipeline(encode, trees).fit(train[SUPPORT_FEATURES], train["hospdead"])


def invented(rows=400, seed=0):
    """An invented ward, with floats, whole numbers, a flag, a text category, gaps, and the label `died`."""
    rng = np.random.default_rng(seed)
    table = pd.DataFrame(
        {
            "lactate": rng.normal(2, 1, rows),
            "pulse": rng.integers(50, 140, rows),
            "albumin": np.where(rng.random(rows) < 0.2, np.nan, rng.normal(3.5, 0.6, rows)),
            "smoker": rng.integers(0, 2, rows),
            "ward": rng.choice(["icu", "medical", "surgical"], rows),
        }
    )
    logit = 1.6 * (table.lactate - 2) + (table.pulse - 95) / 25 + (table.ward == "icu") - 0.8
    table["died"] = (rng.random(rows) < 1 / (1 + np.exp(-logit))).astype(int)
    return table


def scaled_logistic():
    return make_pipeline(StandardScaler(), LogisticRegression(max_iter=2000))


@frozen
class Skipped:
    """Takes the place of the check with this name, where a slow test has no use for it."""

    name: str
    title, findings, section = "Skipped", (), None

    def tasks(self, setup):
        return sps.NotAssessed("this test has no use for it")


QUICK = sps.StrictProfile(search_queries=200, boundary_queries=200, curve=(), refits=4, resamples=200)
BRIEF = sps.StrictProfile(evasion_rows=30, search_queries=50, boundary_queries=50, curve=(), refits=0, resamples=100)
BRIEFLY = [
    f"--set={name}={getattr(BRIEF, name) or ('' if name == 'curve' else 0)}"
    for name in ("evasion_rows", "search_queries", "boundary_queries", "curve", "refits", "resamples")
]


def as_flags(table, folder):
    """The flags for `table`, with the label `died`, saved as a training and a test file of half the rows each."""
    table[: len(table) // 2].to_csv(folder / "train.csv", index=False)
    table[len(table) // 2 :].to_csv(folder / "test.csv", index=False)
    return ["--train", folder / "train.csv", "--test", folder / "test.csv", "--label", "died"]


def subject_from(*flags):
    """The subject that `superred audit` would make of these flags."""
    AUDIT.configure(parser := ArgumentParser())
    return subject_of(checked_request(options_in(parser.parse_args(map(str, flags)))))


def from_csv(model, table, folder, *flags):
    return subject_from(model, *as_flags(table, folder), *flags)
