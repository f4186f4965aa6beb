"""The clinical audit beside deepchecks' full suite, in CPU time on one core, after the imports.

uv venv --python 3.11 other
uv pip install --python other "deepchecks==0.19.*" "scikit-learn<1.6" "numpy<2" "pandas<2.3" "setuptools<80"
python benchmarks/clinical.py FOLDER other/bin/python

The two cannot share an environment. So each fits the same models to the same rows, and judges them in one process.
The exit status is 1 unless the audit is twice as fast on each.
"""

import json
import os
import subprocess
import sys
import time
import warnings
from pathlib import Path

import pandas as pd
from sklearn.ensemble import HistGradientBoostingClassifier, RandomForestClassifier
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import train_test_split
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

ROWS, TIMES_AS_FAST = 4000, 2
SUPPORT = "age num.co scoma hday diabetes dementia meanbp wblc hrt resp temp pafi alb bili crea sod ph"
MODELS = {
    "Regression": lambda: make_pipeline(StandardScaler(), LogisticRegression()),
    "Forest": lambda: RandomForestClassifier(min_samples_leaf=5, random_state=0),
    "Booster": lambda: HistGradientBoostingClassifier(max_depth=4, learning_rate=0.05, random_state=0),
}
ENVIRONMENT = {
    "OMP_NUM_THREADS": "1",
    "DISABLE_LATEST_VERSION_CHECK": "1",
    "DISABLE_DEEPCHECKS_ANONYMOUS_TELEMETRY": "1",
}


def tables(folder):
    support = pd.read_csv(folder / "support2.csv.gz").sample(ROWS, random_state=0)
    icu = pd.read_csv(folder / "icu2012.csv.gz").query("set == 'c'")
    found = {
        "SUPPORT2": support[SUPPORT.split()].assign(sex=support.sex == "male", y=support.hospdead),
        "ICU 2012": icu.loc[:, "Age":"Lactate"].assign(sex=icu.sex == "M", y=icu.died),
    }
    return {name: table.astype(float).fillna(table.median()).astype({"y": int}) for name, table in found.items()}


def by_superred(model, train, test):
    from superred_claims import sps

    sps.audit(model, train=train, test=test, label="y", threshold=round(train.y.mean(), 2), only="clinical")


def by_deepchecks(model, train, test):
    from deepchecks.tabular import Dataset
    from deepchecks.tabular.suites import full_suite

    flags = [name for name in train.columns.drop("y") if train[name].nunique() == 2]
    full_suite().run(Dataset(train, label="y", cat_features=flags), Dataset(test, label="y", cat_features=flags), model)


def measure(judge, folder):
    """CPU seconds, by table and model."""
    seconds = {}
    for table_name, table in tables(folder).items():
        train, test = train_test_split(table, test_size=0.3, stratify=table.y, random_state=0)
        for model_name, make in MODELS.items():
            model = make().fit(train.drop(columns="y"), train.y)
            if not seconds:  # both sides import on first use
                judge(model, train, test)
            started = time.process_time()
            judge(model, train, test)
            seconds[f"{table_name}, {len(table):,} by {table.shape[1] - 1} | {model_name}"] = (
                time.process_time() - started
            )
    return seconds


def measured(python, side, folder):
    command = [python, __file__, side, folder]
    output = subprocess.run(command, env=os.environ | ENVIRONMENT, check=True, stdout=subprocess.PIPE).stdout
    return json.loads(output.splitlines()[-1])


def main(folder, other_python):
    ours, theirs = measured(sys.executable, "superred", folder), measured(other_python, "deepchecks", folder)
    print("| Table | Model | superred, CPU s | deepchecks, CPU s | Times as fast |\n|---|---|---|---|---|")
    for case in ours:
        print(f"| {case} | {ours[case]:.2f} | {theirs[case]:.2f} | {theirs[case] / ours[case]:.1f} |")
    return all(theirs[case] >= TIMES_AS_FAST * ours[case] for case in ours)


if __name__ == "__main__":
    match sys.argv[1:]:
        case ["superred" | "deepchecks" as side, folder]:
            warnings.simplefilter("ignore")
            print("\n" + json.dumps(measure(by_superred if side == "superred" else by_deepchecks, Path(folder))))
        case [folder, other_python]:
            sys.exit(not main(folder, other_python))
        case _:
            sys.exit(__doc__)
