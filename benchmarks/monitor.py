"""How often and how soon `monitor` catches each fault, and how often a sound year gets a finding.

Usage: python benchmarks/monitor.py FOLDER [SOUND_YEARS [FAULTY_YEARS [FIRST_SEED]]]

FOLDER holds the public tables named in TABLES. The numbers of years are for each table and model.
"""

import sys
from collections import Counter, defaultdict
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

TABLES = {
    "support2.csv.gz": ("hospdead", "age sex dzgroup num.co scoma meanbp hrt resp temp wblc alb bili crea sod ph"),
    "pbcseq.csv": ("died", "age sex ascites hepato edema bili chol albumin alk.phos ast platelet protime"),
    "mgus2.csv": ("death", "age sex hgb creat mspike"),
    "covid_testing.csv.gz": ("result", "age gender clinic_name drive_thru_ind payor_group col_rec_tat rec_ver_tat"),
}
PERIODS, FIRST_FAULTY = 12, 6
SHAPES = {  # patients in the reference, patients in a period, and the mean of a patient's rows
    "One row a patient": (1500, 500, 1),
    "Eight rows a patient": (600, 200, 8),
    "A reference of 200": (200, 500, 1),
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
    """A model fitted to half of a table. Its patients are drawn from the other half."""

    def __init__(self, path, kind):
        label, names = TABLES[path.name]
        table, self.names, rng = pd.read_csv(path), names.split(), np.random.default_rng(0)
        table = table[self.names].assign(event=table[label].isin([1, "positive"]).astype(int))
        is_train = rng.random(len(table)) < 0.5
        train, self.pool = table[is_train], table[~is_train].reset_index(drop=True)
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

    def draw(self, rng, patients, rows_each):
        """A patient's rows share an outcome, and their measurements differ by about 3%."""
        patient = np.repeat(np.arange(patients), rng.geometric(1 / rows_each, patients))
        rows = self.pool.iloc[rng.integers(len(self.pool), size=patients)[patient]].reset_index(drop=True)
        if rows_each > 1:
            rows[self.measured] = rows[self.measured] * rng.lognormal(0, 0.03, (len(rows), len(self.measured)))
            rows["risk"] = self.risk(rows)
        return rows.assign(patient=patient)

    def spoil(self, rows, fault, rng):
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
        if fault == "Risks halved":
            return rows.assign(risk=rows.risk / 2)
        return rows.assign(risk=self.other.predict_proba(rows[self.names])[:, 1])

    def year(self, seed, shape, fault=None, with_model=False):
        """Each period's findings."""
        rng, (in_reference, in_period, rows_each) = np.random.default_rng(seed), SHAPES[shape]
        reference, log = self.draw(rng, in_reference, rows_each), self.draw(rng, PERIODS * in_period, rows_each)
        log["month"] = log.patient // in_period
        if fault:
            is_late = log.month >= FIRST_FAULTY
            log = pd.concat([log[~is_late], self.spoil(log[is_late], fault, rng)])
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


def faulty_years(hospitals, years, seed):
    print("\n| Fault | Named as | Years | Named | In its first period | Median periods | Any finding |\n|" + "---|" * 7)
    for number, (fault, ids) in enumerate(FAULTS.items(), len(SHAPES)):
        waits = defaultdict(list)
        for n, hospital in enumerate(hospitals):
            for year in range(years):
                shape = list(SHAPES)[year % 2]
                late = hospital.year([seed, number, n, year], shape, fault, "model_changed" in ids)[FIRST_FAULTY:]
                named = [any(f.id in ids and f.column in (None, hospital.strongest) for f in each) for each in late]
                waits["named"] += [named.index(True) + 1] if any(named) else []
                waits["any"] += [1] if any(late) else []
        named = waits["named"]
        cells = [len(hospitals) * years, len(named), named.count(1), f"{np.median(named):g}", len(waits["any"])]
        print(f"| {fault} | {' or '.join(f'`{each}`' for each in ids)} | {' | '.join(map(str, cells))} |", flush=True)


if __name__ == "__main__":
    given = [int(each) for each in sys.argv[2:]]
    sound, faulty, seed = [*given, *(8, 4, 1)[len(given) :]]
    hospitals = [Hospital(Path(sys.argv[1]) / name, kind) for name in TABLES for kind in ("regression", "trees")]
    sound_years(hospitals, sound, seed)
    if faulty:
        faulty_years(hospitals, faulty, seed)
