"""Measure the auditor: how often each planted fault gets its finding, and how often a sound model gets one.

python benchmarks/verdicts.py ../shared/data/clinical [--seeds 2] [--only grades,sound] [--csv audits.csv]
"""

import argparse
import warnings
from pathlib import Path

import pandas as pd
import planted
from attrs import evolve
from joblib import Parallel, delayed
from sklearn.datasets import load_breast_cancer

from superred_claims import sps

# The attacks get smaller budgets than by default. No limit of a finding is changed.
PROFILE = evolve(
    sps.STRICT, curve=(), search_queries=200, boundary_queries=100, solver_steps=2000, refits=4, resamples=200
)
SUPPORT = "age num.co scoma avtisst hday meanbp wblc hrt resp temp pafi alb bili crea sod ph adlsc sex"
CLEVELAND = "age sex cp trestbps chol fbs restecg thalach exang oldpeak slope ca thal num"
NEVER_BLOCK = ("fragile_to_data_faults",)
PBC = "age sex ascites hepato spiders edema bili chol albumin alk.phos ast platelet protime stage"
ENOUGH_EVENTS = 100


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
    found = {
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


def audit(table_name, table, seed, plant, family, strength=None):
    finding, settings, _ = planted.FAULTS.get(plant, (None, None, None))
    setting = [] if strength is None else [settings[strength == "strong"]]
    with warnings.catch_warnings(action="ignore"):
        arguments = plant(planted.Trial.of(table, family, seed), *setting)
        profile = evolve(PROFILE, seed=seed, threat=arguments.pop("threat", PROFILE.threat))
        report = sps.audit(**arguments, label="y", profile=profile)
    found = {each.id: each for each in report.findings}
    return {
        "table": table_name,
        "seed": seed,
        "fault": plant.__name__,
        "family": family,
        "strength": strength or "sound",
        "finding": finding,
        "raised": finding in found,
        "caught": finding in found and (report.verdict != "PRODUCTION" or finding in NEVER_BLOCK),
        "test_events": min(report.subject["test_events"], report.subject["test_rows"] - report.subject["test_events"]),
        "ruled_out": any(each.rules_out for each in report.findings),
        "unsettled": [each.name for each in report.sections if each.section.unsettled],
        "verdict": report.verdict,
        "all": list(found),
        "severe": [name for name, each in found.items() if each.severity == "severe"],
        "blocking": [name for name, each in found.items() if each.blocks],
        "messages": [each.message for each in report.conditions],
    }


def count(flags):
    return f"{flags.sum()} of {len(flags)}"


def publish(audits):
    sound, faulty = audits[audits.strength == "sound"], audits[audits.strength != "sound"]
    if len(faulty):
        strong = faulty[faulty.strength == "strong"]
        print(faulty.groupby(["finding", "fault", "strength"], sort=False).caught.agg(count).unstack().to_string())
        print(pd.crosstab([strong.finding, strong.fault], strong.verdict).to_string())
        print(pd.crosstab(faulty.strength, faulty.verdict).to_string())
        print(strong.groupby("table", sort=False).caught.agg(count).to_string())
        print(
            f"Strong faults caught: {count(strong.caught)}; given PRODUCTION: {count(strong.verdict == 'PRODUCTION')}"
        )
    if len(sound):
        raised = pd.DataFrame({kind: sound[kind].explode().value_counts() for kind in ("all", "blocking", "severe")})
        print(f"Findings on {len(sound)} sound models:\n{raised.fillna(0).astype(int).to_string()}")
        print(f"With a severe finding: {count(sound.severe.map(bool))}; blocked: {count(sound.blocking.map(bool))}")
        print(pd.crosstab(sound.table, sound.verdict, margins=True).to_string())
        print(f"NOT RECOMMENDED for a finding: {count(sound.ruled_out)}; unsettled: {count(sound.unsettled.map(bool))}")
        each = sound["all"].map(len)
        print(f"Findings for each sound model:\n{each.groupby(sound.table).mean().round(2).to_string()}")
        print(f"With {ENOUGH_EVENTS} test events or more: {each[sound.test_events >= ENOUGH_EVENTS].mean():.2f}")


def _has_its_turn(case, turn):
    seed, plant, family, *strength = case
    families = planted.FAULTS[plant][2] if strength else [family]
    return family == families[(turn + seed) % len(families)]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--seeds", type=int, default=2, help="for each fault; sound models get twice as many")
    parser.add_argument("--first-seed", type=int, default=0)
    parser.add_argument("--only", help="names from planted.py, with commas between")
    parser.add_argument("--strengths", default="strong,weak")
    parser.add_argument("--one-family", action="store_true", help="plant each fault in its families by turns")
    parser.add_argument("--jobs", type=int, default=-1)
    parser.add_argument("--csv", type=Path, help="write a row for each audit")
    args = parser.parse_args()
    seeds = range(args.first_seed, args.first_seed + 2 * args.seeds)
    cases = [(seed, plant, family) for plant, family in planted.SOUND for seed in seeds]
    for plant, (_, _, families) in planted.FAULTS.items():
        cases += [
            (seed, plant, family, strength)
            for seed in seeds[: args.seeds]
            for family in families
            for strength in args.strengths.split(",")
        ]
    if args.only:
        names = args.only.split(",")
        cases = [case for case in cases if case[1].__name__ in names or case[-1] in names]
    jobs = [
        delayed(audit)(*table, *case)
        for turn, table in enumerate(tables(args.folder).items())
        for case in cases
        if not args.one_family or _has_its_turn(case, turn)
    ]
    audits = pd.DataFrame(Parallel(args.jobs)(jobs))
    if args.csv:
        audits.to_csv(args.csv, index=False)
    publish(audits)


if __name__ == "__main__":
    main()
