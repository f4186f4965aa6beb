"""How often and how soon `monitor` catches each fault, and how often a sound year gets a finding.

Usage: python benchmarks/monitor.py FOLDER [SOUND_YEARS [FAULTY_YEARS [FIRST_SEED [FAULT]]]]

FOLDER holds the public tables named in TABLES. The numbers of years are for each table and model. FAULT is
the first words of one fault's name.
"""

import sys
from collections import Counter
from pathlib import Path

import numpy as np
import pandas as pd
from scipy.special import expit, logit
from sklearn.compose import make_column_selector, make_column_transformer
from sklearn.ensemble import HistGradientBoostingClassifier
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler

from superred_claims import sps

TABLES = {  # the label, the inputs, and the columns of sex, age and any other group
    "support2.csv.gz": (
        "hospdead",
        "age sex dzgroup num.co scoma meanbp hrt resp temp wblc alb bili crea sod ph",
        "sex age race",
    ),
    "icu2012.csv.gz": ("died", "Age sex unit GCS HR Temp BUN Creatinine WBC HCO3 Na Lactate", "sex Age"),
    "covid_testing.csv.gz": (
        "result",
        "age gender clinic_name drive_thru_ind payor_group col_rec_tat rec_ver_tat",
        "gender age",
    ),
}
TRAINING_ROWS = 1600
SEASON = 0.15
"""In midwinter a patient is this much likelier, in log-odds, for each SD of risk and of age, and for the event."""
PERIODS, FIRST_FAULTY = 12, 6
SHAPES = {  # patients in the reference, patients in a period, and the mean of a patient's rows
    "One row a patient": (1500, 400, 1),
    "Eight rows a patient": (600, 200, 8),
    "A reference of 200": (200, 400, 1),
}
FAULTS = {  # with the findings that name each
    "Strongest column blank": ["feed_broken"],
    "Strongest column stuck": ["feed_broken"],
    "Strongest column 2.2 times too high": ["feed_broken", "population_shift"],
    "Strongest column from the wrong patient": ["performance_drop"],
    "Risks halved": ["alert_rate_shift"],
    "Events halved": ["performance_drop"],
    "Half of near alerts nudged under": ["threshold_bunching"],
    "A quarter of near alerts nudged under": ["threshold_bunching"],
    "Half of near misses nudged over": ["threshold_bunching"],
    "Another model deployed": ["model_changed"],
    "One sex's risks fall to a third": ["subgroup_gap"],
    "Events lost in the strongest column's worst fifth": ["misjudged_patients"],
}


def fitted(kind, rows, labels):
    encode = make_column_transformer(
        (
            make_pipeline(SimpleImputer(strategy="median"), StandardScaler()),
            make_column_selector(dtype_include="number"),
        ),
        (OneHotEncoder(handle_unknown="ignore", sparse_output=False), make_column_selector(dtype_exclude="number")),
    )
    trees = HistGradientBoostingClassifier(max_iter=40, max_depth=3, random_state=0)
    return make_pipeline(encode, trees if kind == "trees" else LogisticRegression(max_iter=1000)).fit(rows, labels)


class Hospital:
    """A model fitted to part of a table. Each year deals the other patients to its reference and its periods."""

    def __init__(self, path, kind):
        label, names, groups = TABLES[path.name]
        table, self.names, rng = pd.read_csv(path), names.split(), np.random.default_rng(0)
        self.sex, self.age, *_ = groups.split()
        table = table.drop_duplicates("subject_id") if "subject_id" in table else table
        event = table[label].isin([1, "positive"]).astype(int)
        table = table[list(dict.fromkeys([*self.names, *groups.split()]))].assign(event=event)
        table = table.sample(frac=1, random_state=0)
        train, self.pool = table[:TRAINING_ROWS], table[TRAINING_ROWS:].reset_index(drop=True)
        self.model = fitted(kind, train[self.names], train.event)
        self.other = fitted(kind, train[self.names][::2], train.event[::2])
        self.pool["risk"] = self.risk(self.pool)
        self.threshold = float(self.pool.risk.quantile(0.75))
        self.measured = [
            name for name in self.pool[self.names].select_dtypes("number") if self.pool[name].nunique() > 10
        ]
        shuffled = {name: self.pool.assign(**{name: rng.permutation(self.pool[name])}) for name in self.measured}
        self.strongest = max(shuffled, key=lambda name: np.abs(self.risk(shuffled[name]) - self.pool.risk).mean())

    def risk(self, rows):
        return self.model.predict_proba(rows[self.names])[:, 1]

    def stays(self, patients, rows_each, rng):
        """A patient's rows share an outcome, and their measurements but for age differ by about 3%."""
        rows = patients.loc[patients.index.repeat(rng.geometric(1 / rows_each, len(patients)))]
        rows = rows.rename_axis("patient").reset_index()
        if rows_each > 1:
            varied = [name for name in self.measured if name != self.age]
            rows[varied] = rows[varied] * rng.lognormal(0, 0.03, (len(rows), len(varied)))
            rows["risk"] = self.risk(rows)
        return rows

    def months(self, patients, rng):
        """Winter has older and sicker patients, and more events than their risks explain."""
        traits = pd.DataFrame({"odds": logit(patients.risk.clip(1e-4, 1 - 1e-4)), "age": patients[self.age]})
        traits = ((traits - traits.mean()) / traits.std()).fillna(0).clip(-3, 3)
        tilt = SEASON * (traits.sum(axis=1) + patients.event).to_numpy()
        winter = np.cos(2 * np.pi * (np.arange(PERIODS) + rng.integers(PERIODS)) / PERIODS)
        return (np.outer(tilt, winter) + rng.gumbel(size=(len(patients), PERIODS))).argmax(axis=1)

    def spoil(self, rows, fault, sex, rng):
        column, odds = self.strongest, logit(rows.risk) - logit(self.threshold)
        if fault.startswith("Strongest"):
            cells = rows[column]
            spoilt = {"blank": np.nan, "stuck": cells.median(), "high": 2.2 * cells, "patient": rng.permutation(cells)}
            rows = rows.assign(**{column: spoilt[fault.split()[-1]]})
            return rows.assign(risk=self.risk(rows))
        if "nudged" in fault:
            side = 1 if fault.endswith("under") else -1
            moved = (side * odds).between(0, 0.6) & (rng.random(len(rows)) < (0.5 if "Half" in fault else 0.25))
            landed = expit(logit(self.threshold) - side * rng.uniform(0, 0.2, len(rows)))
            return rows.assign(risk=rows.risk.mask(moved, landed))
        if fault == "Events halved":
            return rows.assign(event=rows.event * (rng.random(rows.patient.max() + 1) < 0.5)[rows.patient])
        if fault.startswith("One sex"):  # the other's rise, so that the events expected stay the same
            inside = rows[self.sex] == sex
            rise = 1 + 2 / 3 * rows.risk[inside].sum() / rows.risk[~inside].sum()
            return rows.assign(risk=(rows.risk * np.where(inside, 1 / 3, rise)).clip(upper=0.99))
        if fault.startswith("Events lost"):
            worst = rows[column] * np.sign(rows[column].corr(rows.risk))
            return rows.assign(event=rows.event * ~(worst >= worst.quantile(0.8)))
        if fault == "Risks halved":
            return rows.assign(risk=rows.risk / 2)
        return rows.assign(risk=self.other.predict_proba(rows[self.names])[:, 1])

    def year(self, seed, shape, fault=None, with_model=False, sex=None):
        """Each period's findings."""
        rng, (in_reference, in_period, rows_each) = np.random.default_rng(seed), SHAPES[shape]
        dealt = self.pool.sample(in_reference + PERIODS * in_period, random_state=rng)
        logged = dealt[in_reference:].assign(month=lambda patients: self.months(patients, rng))
        reference, log = (self.stays(each, rows_each, rng) for each in (dealt[:in_reference], logged))
        if fault:
            is_late = log.month >= FIRST_FAULTY
            log = pd.concat([log[~is_late], self.spoil(log[is_late], fault, sex, rng)])
        columns = {"at": "month", "risk": "risk", "label": "event", "patient": "patient"}
        model = self.model if with_model else None
        report = sps.monitor(model, reference, log, every=1, threshold=self.threshold, **columns)
        assert not report.incomplete, report.incomplete
        return [period.findings for period in report.periods]


def sound_years(hospitals, years, seed):
    print("| Sound years | Years | With a finding | Which |\n|---|---|---|---|")
    for number, shape in enumerate(SHAPES):
        found = [
            {each.id for period in hospital.year([seed, number, n, year], shape, None, year == 0) for each in period}
            for n, hospital in enumerate(hospitals)
            for year in range(years)
        ]
        which = ", ".join(f"`{name}` {n}" for name, n in Counter(name for ids in found for name in ids).items())
        print(f"| {shape} | {len(found)} | {sum(map(bool, found))} | {which} |", flush=True)


def names_it(finding, ids, hospital, sex):
    if finding.id == "subgroup_gap":
        return finding.id in ids and finding.about[0][0] == f"{hospital.sex} {sex}"
    return finding.id in ids and finding.column in (None, hospital.strongest)


def faulty_years(hospitals, years, seed, only=None):
    print("\n| Fault | Named as | Years | Named | In its first period | Within three | Any finding |\n|" + "---|" * 7)
    for number, (fault, ids) in enumerate(FAULTS.items(), len(SHAPES)):
        if only and not fault.startswith(only):
            continue
        waits, with_any = [], 0
        for n, hospital in enumerate(hospitals):
            sexes = hospital.pool[hospital.sex].value_counts().index
            for year in range(years):
                shape, sex = list(SHAPES)[year % 2], sexes[year // 2 % 2]
                late = hospital.year([seed, number, n, year], shape, fault, "model_changed" in ids, sex)[FIRST_FAULTY:]
                named = [any(names_it(finding, ids, hospital, sex) for finding in each) for each in late]
                waits += [named.index(True) + 1] if any(named) else []
                with_any += any(late)
        cells = [len(hospitals) * years, len(waits), waits.count(1), sum(wait <= 3 for wait in waits), with_any]
        print(f"| {fault} | {' or '.join(f'`{each}`' for each in ids)} | {' | '.join(map(str, cells))} |", flush=True)


if __name__ == "__main__":
    given = [int(each) for each in sys.argv[2:5]]
    sound, faulty, seed = [*given, *(8, 4, 1)[len(given) :]]
    hospitals = [Hospital(Path(sys.argv[1]) / name, kind) for name in TABLES for kind in ("regression", "trees")]
    if sound:
        sound_years(hospitals, sound, seed)
    if faulty:
        faulty_years(hospitals, faulty, seed, *sys.argv[5:])
