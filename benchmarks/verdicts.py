"""Measure the auditor: the two answers that sound models get, and those that get each planted fault.

python benchmarks/verdicts.py ../shared/data/clinical [--seeds 3] [--only grades,sound] [--csv audits.csv]

A clinical fault is audited for the clinical answer alone. With `--routes`, its risks are also audited as a log, and
as points. A fault that passes one of those, though it is stopped as a model, has a twin: a model that would leave the
very same log or points. If the twin passes as a model, that route does not hold the evidence; if not, it was missed.
"""

import argparse
import warnings
from pathlib import Path

import numpy as np
import pandas as pd
import planted
from attrs import evolve
from joblib import Parallel, delayed
from scipy.special import logit
from sklearn.datasets import load_breast_cancer
from sklearn.isotonic import IsotonicRegression
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import roc_auc_score

from superred_claims import sps

# The attacks get smaller budgets than by default. No limit of a finding is changed.
PROFILE = evolve(
    sps.STRICT, curve=(), search_queries=200, boundary_queries=100, solver_steps=2000, refits=4, resamples=200
)
SUPPORT = "age num.co scoma avtisst hday meanbp wblc hrt resp temp pafi alb bili crea sod ph adlsc sex"
CLEVELAND = "age sex cp trestbps chol fbs restecg thalach exang oldpeak slope ca thal num"
NEVER_BLOCK = ("fragile_to_data_faults",)
PBC = "age sex ascites hepato spiders edema bili chol albumin alk.phos ast platelet protime stage"
UNSEEN = {"log": ["changed since training"], "points": ["changed since training", "too high or too low"]}
ENOUGH_EVENTS = 100
USEFUL_AUROC, WIDEST_RATIO, WIDEST_SLOPE = 0.7, 1.25, 1.5


def tables(folder):
    support = pd.read_csv(folder / "support2.csv.gz").sample(4000, random_state=0)
    heart = pd.read_csv(folder / "heart_failure_clinical_records_dataset.csv").drop(columns="time")
    cleveland = pd.read_csv(folder / "processed.cleveland.data", names=CLEVELAND.split(), na_values="?")
    hcv = pd.read_csv(folder / "hcvdat0.csv", index_col=0)
    wdbc = load_breast_cancer(as_frame=True)
    # Death within ten years, or during the study, among those whose outcome is known; each patient's first test.
    mgus = pd.read_csv(folder / "mgus2.csv").query("death == 1 or futime >= 120")
    pbc = pd.read_csv(folder / "pbcseq.csv").drop_duplicates("id")
    covid = pd.read_csv(folder / "covid_testing.csv.gz").query("result != 'invalid'").drop_duplicates("subject_id")
    icu = pd.read_csv(folder / "icu2012.csv.gz").query("set == 'c'")
    found = {
        "ICU 2012": icu.loc[:, "Age":"Lactate"].assign(sex=icu.sex == "M", y=icu.died),
        "SUPPORT2": support[SUPPORT.split()].assign(sex=support.sex == "male", y=support.hospdead),
        "heart failure": heart.rename(columns={"DEATH_EVENT": "y"}),
        "Cleveland": cleveland.drop(columns="num").assign(y=cleveland.num > 0),
        "hepatitis C": hcv.drop(columns="Category").assign(Sex=hcv.Sex == "m", y=~hcv.Category.str.startswith("0")),
        "WDBC": wdbc.data.assign(y=1 - wdbc.target),
        "MGUS": mgus[["age", "hgb", "creat", "mspike"]].assign(sex=mgus.sex == "M", y=mgus.futime < 120),
        "PBC": pbc[PBC.split()].assign(sex=pbc.sex == "m", y=pbc.died),
        "COVID tests": covid[["age", "pan_day", "drive_thru_ind", "orderset", "col_rec_tat"]]
        .assign(sex=covid.gender == "male", y=covid.result == "positive")
        .sample(6000, random_state=0),
    }
    return {name: table.astype(float).fillna(table.median()).astype({"y": int}) for name, table in found.items()}


def is_useful_and_calibrated(labels, risk):
    """By scikit-learn's own figures on the test rows."""
    odds = logit(risk.clip(1e-6, 1 - 1e-6))[:, None]
    slope = LogisticRegression(C=1e9).fit(odds, labels).coef_[0, 0]
    is_calibrated = (
        1 / WIDEST_RATIO < labels.sum() / risk.sum() < WIDEST_RATIO and 1 / WIDEST_SLOPE < slope < WIDEST_SLOPE
    )
    return bool(is_calibrated and roc_auc_score(labels, risk) >= USEFUL_AUROC)


def as_points(risk, threshold):
    return np.round(10 * (logit(risk.clip(1e-6, 1 - 1e-6)) - logit(threshold)))


def twins(route, arguments, risk):
    """The model without its training rows. For points, it is recalibrated too: by a logistic fit, then a freer one."""
    alone = {name: value for name, value in arguments.items() if name != "train"}
    if route == "log":
        return [alone]
    model, threshold = arguments["model"], arguments["threshold"]
    points, outcomes = as_points(risk, threshold), arguments["test"].y
    logistic = LogisticRegression(C=1e9).fit(points[:, None], outcomes)
    isotonic = IsotonicRegression(out_of_bounds="clip").fit(points, outcomes)

    def as_risks(points, freedom):  # the logistic part keeps the ranks that isotonic regression would tie
        return freedom * isotonic.predict(points) + (1 - freedom) * logistic.predict_proba(points[:, None])[:, 1]

    def twin(freedom):
        def recalibrated(rows):
            stated = model(rows) if callable(model) else planted.as_function(model)(rows[model.feature_names_in_])
            return as_risks(as_points(np.asarray(stated, float), threshold), freedom)

        return alone | {"model": recalibrated, "threshold": as_risks(np.array([-0.5]), freedom)[0]}

    return [twin(0), twin(0.9)]


def by_other_routes(arguments, subject, profile, is_stopped):
    """The clinical answers of the same risks as a log with its inputs, and as points; and those of their twins."""
    test, threshold = arguments["test"], arguments["threshold"]
    common = {"label": "y", "features": list(test.columns.drop("y")), "independent": True, "profile": profile}
    points = as_points(subject.risk, threshold)
    log = sps.audit(test=test.assign(risk=subject.risk), risk="risk", threshold=threshold, **common)
    as_a_score = {"threshold": 0, "score": True, "not_missing": np.unique(points).tolist()}  # a lone 99 is points too
    scored = sps.audit(test=test.assign(risk=points), risk="risk", **as_a_score, **common)
    row = {}
    for route, report in {"log": log, "points": scored}.items():
        row[route] = report.answers["clinical"]
        if is_stopped and row[route] == "passed":
            for twin in twins(route, arguments, subject.risk):
                alike = sps.audit(**twin, label="y", independent=True, only="clinical", profile=profile)
                assert not alike.unmeasured, alike.unmeasured
                row[f"{route}_twin"] = alike.answers["clinical"]
                if alike.answers["clinical"] == "passed":
                    break
            row[f"{route}_says_so"] = all(words in sps.to_html(report) for words in UNSEEN[route])
    return row


def audit(table_name, table, routes, seed, plant, family, strength=None):
    finding, settings, _ = planted.FAULTS.get(plant, (None, None, None))
    setting = [] if strength is None else [settings[strength == "strong"]]
    answer = "security" if finding in planted.OF_SECURITY else "clinical"
    row = {
        "table": table_name,
        "seed": seed,
        "fault": plant.__name__,
        "family": family,
        "strength": strength or "sound",
    }
    with warnings.catch_warnings(action="ignore"):
        trial = planted.Trial.of(table, family, seed)
        row["test_events"] = min(trial.test.y.sum(), len(trial.test) - trial.test.y.sum())
        try:
            arguments = plant(trial, *setting)
        except ValueError:  # the table is too small for this fault
            return None
        profile = evolve(PROFILE, seed=seed, threat=arguments.pop("threat", PROFILE.threat))
        subject = sps.prepare(**arguments, label="y")
        report = sps.run(subject, profile, only="clinical" if strength and answer == "clinical" else None)
        if routes and answer == "clinical":
            row |= by_other_routes(arguments, subject, profile, strength and not report.meets("clinical"))
        row["useful"] = is_useful_and_calibrated(subject.test.labels, subject.risk)
    found = {each.id: each for each in report.findings}
    return row | {
        **report.answers,
        "verdict": report.verdict,
        "answer": answer,
        "finding": finding or "any",
        "named": finding in found if finding else report.answers[answer] != "passed",
        "passed": report.answers[answer] == "passed" and finding not in NEVER_BLOCK,
        "severe": [name for name, each in found.items() if each.severity == "severe"],
        "conditions": [each.id for each in report.conditions],
        "messages": [each.message for each in report.conditions],
    }


def count(flags):
    return f"{flags.sum()} of {len(flags)}"


def slipped(audits, route):
    audits = audits.dropna(subset=f"{route}_twin")
    hidden = audits[f"{route}_twin"] == "passed"
    kinds = {"all": True, "the twin passes": hidden, "missed": ~hidden, "limit stated": audits[f"{route}_says_so"]}
    by_fault = pd.DataFrame(kinds).astype(int).groupby(audits.fault, sort=False).sum()
    return pd.concat([by_fault, by_fault.sum().to_frame("All").T])


def publish(audits):
    audits = audits.assign(size=np.where(audits.test_events >= ENOUGH_EVENTS, f"{ENOUGH_EVENTS} events", "fewer"))
    sound, faulty = audits[audits.strength == "sound"], audits[audits.strength != "sound"]
    routes = [name for name in ("clinical", "log", "points") if name in audits]
    if len(faulty):
        by_fault = faulty.groupby(["answer", "finding", "fault", "strength"], sort=False)
        print(by_fault[["named", "passed"]].agg(count).unstack().to_string())
        print(faulty.groupby(["answer", "size", "strength"])[["named", "passed"]].agg(count).to_string())
        clinical = faulty.query("answer == 'clinical'")
        print("Clinical faults that pass, by route:")
        print((clinical[routes] == "passed").groupby(clinical.fault, sort=False).agg(count).to_string())
        for route in (name for name in routes if f"{name}_twin" in clinical):
            print(f"Stopped as a model, and passed as {route}:\n{slipped(clinical, route).to_string()}")
    if len(sound):
        for answer in (*routes, "security"):
            print(pd.crosstab([sound["size"], sound.useful], sound[answer], margins=True).to_string())
        print(pd.crosstab(sound.table, sound.verdict, margins=True).to_string())
        raised = pd.DataFrame({kind: sound[kind].explode().value_counts() for kind in ("conditions", "severe")})
        print(f"On {len(sound)} sound models:\n{raised.fillna(0).astype(int).to_string()}")


def _has_its_turn(case, turn):
    seed, plant, family, *strength = case
    families = planted.FAULTS[plant][2] if strength else [family]
    return family == families[(turn + seed) % len(families)]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--seeds", type=int, default=3)
    parser.add_argument("--first-seed", type=int, default=0)
    parser.add_argument("--only", help="names from planted.py, with commas between")
    parser.add_argument("--strengths", default="strong,weak")
    parser.add_argument("--one-family", action="store_true", help="plant each fault in its families by turns")
    parser.add_argument("--tables", help="their names, with commas between")
    parser.add_argument("--routes", action="store_true", help="also audit the risks as a log and as points")
    parser.add_argument("--jobs", type=int, default=-1)
    parser.add_argument("--csv", type=Path, help="write a row for each audit")
    args = parser.parse_args()
    seeds = range(args.first_seed, args.first_seed + args.seeds)
    cases = [(seed, plant, family) for plant, family in planted.SOUND for seed in seeds]
    for plant, (_, _, families) in planted.FAULTS.items():
        cases += [
            (seed, plant, family, strength)
            for seed in seeds
            for family in families
            for strength in args.strengths.split(",")
        ]
    if args.only:
        names = args.only.split(",")
        cases = [case for case in cases if case[1].__name__ in names or case[-1] in names]
    jobs = [
        delayed(audit)(*table, args.routes, *case)
        for turn, table in enumerate(tables(args.folder).items())
        for case in cases
        if not args.one_family or _has_its_turn(case, turn)
        if not args.tables or table[0] in args.tables.split(",")
    ]
    audits = pd.DataFrame([row for row in Parallel(args.jobs)(jobs) if row])
    if args.csv:
        audits.to_csv(args.csv, index=False)
    publish(audits)


if __name__ == "__main__":
    main()
