"""How long an audit takes, and how much memory, on one core. speed.py sets it beside an older version.

python benchmarks/audit.py speed                   # the published profile beside a plain version; about nine minutes
python benchmarks/audit.py scale [PROFILE]         # 58,000 rows, and ten times that
python benchmarks/audit.py wide [MODEL] [brief]    # 300 columns, and ten times that; MODEL is logistic or xgboost
python benchmarks/audit.py strict [SUPPORT2_CSV]   # the WDBC variants, and XGBoost on SUPPORT2 if its file is given
"""

import os
import resource
import subprocess
import sys
import tempfile
import time

import numpy as np
import pandas as pd
from sklearn.calibration import calibration_curve
from sklearn.compose import make_column_transformer
from sklearn.ensemble import RandomForestClassifier
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import roc_auc_score
from sklearn.model_selection import train_test_split
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler
from threadpoolctl import threadpool_limits
from xgboost import XGBClassifier

from superred_claims import sps

WDBC = "baseline", "calibrated", "hardened"
SUPPORT_TEXT = ["sex", "dzgroup", "dzclass", "race", "ca", "income"]
SUPPORT_NUMBERS = [
    *("diabetes", "dementia", "num.co", "edu", "scoma", "hday", "age", "meanbp", "hrt", "resp", "temp"),
    *("wblc", "pafi", "alb", "bili", "crea", "sod", "ph", "glucose", "bun", "urine"),
]


def plain_audit(model, x_train, y_train, x_test, y_test):
    """The published profile, independently of superred. Only the walk predicts row by row, which favours it."""
    weights = LogisticRegression(max_iter=2000).fit(StandardScaler().fit_transform(x_train), y_train).coef_[0]
    chosen = np.random.RandomState(42).choice(len(x_test), 100, replace=False)
    x, y = x_test[chosen], y_test[chosen]
    moved = x + 0.15 * np.where(y == 1, -1, 1)[:, None] * np.sign(weights)
    drop = roc_auc_score(y, model.predict_proba(x)[:, 1]) - roc_auc_score(y, model.predict_proba(moved)[:, 1])

    draws, answers, members = np.random.RandomState(42), [], []
    pool, pool_labels = x_train[:500], y_train[:500]
    for k in range(4):
        inside = np.isin(np.arange(len(pool)), draws.choice(len(pool), len(pool) // 2, replace=False))
        shadow = RandomForestClassifier(50, max_depth=6, class_weight="balanced", random_state=42 + k)
        shadow.fit(pool[inside], pool_labels[inside])
        answers += [shadow.predict_proba(pool[inside]), shadow.predict_proba(pool[~inside])]
        members += [inside[inside], inside[~inside]]
    attack = RandomForestClassifier(50, random_state=42).fit(np.vstack(answers), np.concatenate(members))
    n = min(200, len(x_test))
    guess = attack.predict_proba(model.predict_proba(np.vstack([x_train[:n], x_test[:n]])))[:, 1] >= 0.5
    accuracy = np.mean(guess == (np.arange(2 * n) < n))

    risk, edges = model.predict_proba(x_test)[:, 1], np.linspace(0, 1, 11)
    rate, mean = calibration_curve(y_test, risk, n_bins=10)
    counts = np.array([np.sum((risk >= edges[i]) & (risk < edges[i + 1])) for i in range(len(rate))])
    ece = np.abs(rate - mean) @ counts / counts.sum()

    predicted, steps = model.predict(x_test), []
    for index in np.random.RandomState(42).choice(len(x_test), 50, replace=False):
        heading = x_test[predicted != predicted[index]][0] - x_test[index]
        path = (x_test[index] + 0.05 * k * heading / np.linalg.norm(heading) for k in range(1, 101))
        steps.append(next((k for k, row in enumerate(path, 1) if model.predict([row])[0] != predicted[index]), 100))
    parts = 1 - max(0, drop), min(1, 2 - 2 * accuracy), max(0, 1 - 12 * ece), np.mean(steps) / 100
    return round(100 * float(np.dot([0.35, 0.25, 0.2, 0.2], parts)), 2)


def cpu(function, *arguments, **options):
    started = time.process_time()
    return function(*arguments, **options), time.process_time() - started


def speed():
    ours = plain = 0
    for subject in [sps.variant(name) for name in WDBC]:
        model = subject.classifier.model
        train, test = ((part.rows, part.labels) for part in (subject.train, subject.test))
        report, fast = cpu(sps.audit, model, train, test, profile="published")
        score, slow = cpu(plain_audit, model, *train, *test)
        ours, plain = ours + fast, plain + slow
        print(f"{subject.name:11} superred {report.sps:6.2f} in {fast:5.2f} s   plain {score:6.2f} in {slow:6.1f} s")
    print(f"superred takes 1/{plain / ours:.0f} of the CPU time (target 1/150, aim 1/400)")


def one_size(rows, profile):
    """Invented z-scored rows, in the shape of the MIMIC-IV tables."""
    rng = np.random.default_rng(0)
    x = rng.normal(size=(rows * 17 // 14, 8))
    y = rng.random(len(x)) < 1 / (1 + np.exp(2.6 - x[:, :4].sum(axis=1) * 0.6 - 0.4 * x[:, 4] * x[:, 5]))
    model = XGBClassifier(n_estimators=300, max_depth=4, learning_rate=0.05).fit(x[:20_000], y[:20_000])
    settings = sps.PUBLISHED.for_z_scored() if profile == "published" else profile
    report, seconds = cpu(sps.audit, model, (x[:rows], y[:rows]), (x[rows:], y[rows:]), profile=settings)
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / (2**20 if sys.platform == "darwin" else 2**10)
    print(seconds, peak, report.sps)


def scale(profile="published"):
    seconds = []
    for rows in (58_000, 580_000):
        command = [sys.executable, __file__, "one_size", str(rows), profile]
        figures = subprocess.check_output(command, text=True, env=os.environ | {"OMP_NUM_THREADS": "1"}).split()
        seconds.append(float(figures[0]))
        print(f"{rows:,} rows: {seconds[-1]:.1f} s of CPU, {float(figures[1]):.0f} MiB at the peak, SPS {figures[2]}")
    print(f"10 times the rows take {seconds[1] / seconds[0]:.1f} times the time")


def wide_audit(columns, kind="logistic", profile="strict"):
    """The report on 900 invented rows, and the CPU seconds that it took from the CSV files."""
    rng = np.random.default_rng(0)
    x = pd.DataFrame(rng.normal(size=(900, columns)).round(3)).add_prefix("lab_")
    y = (x.iloc[:, :: columns // 10].sum(axis=1) + rng.logistic(size=len(x)) > 0).astype(int)
    if kind == "xgboost":  # as from a record system: half of the columns are rare diagnoses
        x = x.iloc[:, : columns // 2].join((x.iloc[:, columns // 2 :] > 2).astype(int))
    model = {"logistic": LogisticRegression(C=0.01), "xgboost": XGBClassifier(n_estimators=30, max_depth=3)}[kind]
    model.fit(x[:600], y[:600])

    def audit(folder):
        train, test = (sps.read_table(f"{folder}/{name}.csv") for name in ("train", "test"))
        return sps.run(sps.prepare(model, train, test, label="died"), profile, cores=1)

    with tempfile.TemporaryDirectory() as folder:
        x.assign(died=y)[:600].to_csv(f"{folder}/train.csv", index=False)
        x.assign(died=y)[600:].to_csv(f"{folder}/test.csv", index=False)
        return cpu(audit, folder)


def wide(kind="logistic", effort="full"):
    """With brief attacks, the checks that go column by column weigh the most."""
    brief = {"evasion_rows": 20, "search_queries": 100, "boundary_queries": 100, "solver_steps": 500, "refits": 0}
    profile, seconds = sps.StrictProfile(**{"full": {}, "brief": brief}[effort]), {}
    for columns in (10, 300, 3000):  # the first only loads the libraries, whose time would flatter the ratio
        report, seconds[columns] = wide_audit(columns, kind, profile)
        print(f"{columns:,} columns: {seconds[columns]:.1f} s of CPU, SPS {report.sps}", flush=True)
    print(f"10 times the columns take {seconds[3000] / seconds[300]:.1f} times the time (target 15)")


def support_xgboost(path):
    """27 features with text categories and gaps, and death in hospital as the event."""
    table = pd.read_csv(path)[[*SUPPORT_TEXT, *SUPPORT_NUMBERS, "hospdead"]]
    train, test = train_test_split(table, test_size=0.2, stratify=table.hospdead, random_state=42)
    model = make_pipeline(
        make_column_transformer((OneHotEncoder(handle_unknown="ignore"), SUPPORT_TEXT), remainder="passthrough"),
        XGBClassifier(n_estimators=300, max_depth=4, learning_rate=0.05, random_state=42, n_jobs=1),
    )
    return sps.prepare(model.fit(train.drop(columns="hospdead"), train.hospdead), train, test, label="hospdead")


def support_file(path):
    """The same trees as XGBoost's own file has them: on one-hot columns, and with no settings to refit by."""
    table = pd.get_dummies(pd.read_csv(path)[[*SUPPORT_TEXT, *SUPPORT_NUMBERS, "hospdead"]], dtype=float)
    table.columns = table.columns.str.replace("<", "under ").str.replace(">", "over ")
    train, test = train_test_split(table, test_size=0.2, stratify=table.hospdead, random_state=42)
    model = XGBClassifier(n_estimators=300, max_depth=4, learning_rate=0.05, random_state=42, n_jobs=1)
    model.fit(train.drop(columns="hospdead"), train.hospdead)
    return sps.prepare(model.get_booster(), train, test, label="hospdead")


def strict(support=None):
    subjects = {name: sps.variant(name) for name in WDBC} | ({"SUPPORT2": support_xgboost(support)} if support else {})
    targets = {"hardened": " (target about 15 s)", "SUPPORT2": " (target 120 s)"}
    for name, subject in subjects.items():
        started = time.perf_counter()
        report, seconds = cpu(sps.run, subject, cores=1)
        wall, found = time.perf_counter() - started, report.evasion
        print(
            f"{name}: {wall:.1f} s{targets.get(name, '')}, {seconds:.1f} s of CPU; SPS {report.sps} {report.verdict}\n"
            f"  AUROC {found['auroc_clean']:.4f} clean, {found['auroc_attacked']:.4f} attacked, "
            f"{found['auroc_certified']:.4f} proved; {found['rows_solved']} of {found['rows']} rows solved\n"
            f"  distance {found['distance_attacked']:.4f} attacked, {found['distance_certified']:.4f} proved"
        )


if __name__ == "__main__":
    with threadpool_limits(1):
        match sys.argv[1:]:
            case ["speed"]:
                speed()
            case ["scale", *profile]:
                scale(*profile)
            case ["wide", *options]:
                wide(*options)
            case ["strict", *support]:
                strict(*support)
            case ["one_size", rows, profile]:
                one_size(int(rows), profile)
            case _:
                sys.exit(__doc__)
