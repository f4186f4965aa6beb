"""What hardening gains on SUPPORT2, and how long it takes beside one audit of the same model.

python benchmarks/harden.py ../shared/data/clinical/support2.csv.gz [xgboost forest weighted logistic]
"""

import sys
import time

import pandas as pd
from sklearn.ensemble import RandomForestClassifier
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import train_test_split
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from xgboost import XGBClassifier

from superred_claims import sps

NUMBERS = "age num.co edu scoma hday meanbp hrt resp temp wblc pafi alb bili crea sod ph glucose bun urine"
OTHERS = "diabetes dementia sex dzgroup dzclass race ca income"
TRAINING_ROWS, THRESHOLD = 3000, 0.25
MODELS = {
    "xgboost": XGBClassifier(n_estimators=100, max_depth=4, learning_rate=0.1, random_state=0, n_jobs=1),
    "forest": RandomForestClassifier(random_state=0),
    "weighted": make_pipeline(StandardScaler(), LogisticRegression(max_iter=1000, class_weight="balanced")),
    "logistic": make_pipeline(StandardScaler(), LogisticRegression(max_iter=1000)),
}


def tables(path):
    table = pd.read_csv(path)
    features = pd.get_dummies(table[NUMBERS.split() + OTHERS.split()], dtype=int).assign(died=table.hospdead)
    train, test = train_test_split(features, test_size=0.2, stratify=features.died, random_state=42)
    train = train[:TRAINING_ROWS]
    return train.fillna(train.median()), test.fillna(train.median())


def timed(work):
    start = time.perf_counter()
    return work(), time.perf_counter() - start


def main(path, *names):
    train, test = tables(path)
    for name in names or MODELS:
        model = MODELS[name].fit(train.drop(columns="died"), train.died)

        def subject(model=model):
            return sps.prepare(model, train, test, label="died", threshold=THRESHOLD)

        _, audit = timed(lambda: sps.run(subject()))
        for same_family in (True, False) if name in ("xgboost", "forest") else (False,):
            result, seconds = timed(lambda same_family=same_family: sps.harden(subject(), same_family=same_family))
            family = ", same family" if same_family else ""
            print(f"{name}{family}: {seconds:.0f} s, {seconds / audit:.1f} audits. {result.reason}")
            if after := result.after:
                severe = [finding.id for finding in after.findings if finding.severity == "severe"]
                print(f"  {result.before.sps} to {after.sps}, {after.verdict}; severe: {severe}; {result.change}")


if __name__ == "__main__":
    main(*sys.argv[1:])
