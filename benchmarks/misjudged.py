"""How often `misjudged_patients` blocks risks that are true by construction, and how often it finds a planted set.

python benchmarks/misjudged.py [--trials 100] [--halvings 3]
"""

import argparse

import numpy as np
import pandas as pd
from scipy.special import expit, logit

from superred_claims import sps

HORIZON = 1.0


def patients(rng, count, width=12, intercept=-1.8):
    """Skewed and rounded measurements, flags, blanks, a sex and an age; `risk` is the true one."""
    cells = rng.normal(size=(count, width))
    risk = expit(intercept + cells[:, :4] @ [1.0, 0.7, -0.5, 0.4])
    cells[:, 1::4], cells[:, 2::4] = np.exp(cells[:, 1::4]), cells[:, 2::4].round()
    cells[:, 7::4] = np.where(rng.random(cells[:, 7::4].shape) < 0.2, np.nan, cells[:, 7::4] > 1)
    table = pd.DataFrame(cells).add_prefix("x")
    return table.assign(sex=rng.choice(["f", "m"], count), age=rng.integers(18, 95, count), risk=risk)


def with_outcomes(rng, table, odds_ratio=1.0):
    return table.assign(y=(rng.random(len(table)) < expit(logit(table.risk) + np.log(odds_ratio))).astype(int))


def plain(rng):
    return with_outcomes(rng, patients(rng, 1500)), {}


def few_patients(rng):
    return with_outcomes(rng, patients(rng, 200)), {}


def rare_events(rng):
    return with_outcomes(rng, patients(rng, 6000, intercept=-6)), {"threshold": 0.01}


def wide(rng):
    return with_outcomes(rng, patients(rng, 1500, width=300)), {}


def repeated_patients(rng):
    """Stays of 1 to hundreds of rows, in which one column changes."""
    table = with_outcomes(rng, patients(rng, 800)).rename_axis("patient_id").reset_index()
    table = table.loc[table.index.repeat(np.ceil(rng.lognormal(1, 1.3, len(table))).astype(int))]
    return table.assign(x5=rng.normal(size=len(table))), {}


def censoring(rng):
    table = patients(rng, 2000)
    event_at, end = rng.exponential(-HORIZON / np.log1p(-table.risk)), rng.uniform(0, 2 * HORIZON, len(table))
    followed = table.assign(y=(event_at <= end).astype(int), days=np.minimum(event_at, end))
    return followed, {"time": "days", "horizon": HORIZON}


def partly_reviewed(rng):
    table = with_outcomes(rng, patients(rng, 6000))
    unread = (table.risk < 0.2) & (rng.random(len(table)) < 0.9)
    return table.assign(y=table.y.mask(unread)), {"blank_label": "unreviewed"}


def points(rng):
    table = with_outcomes(rng, patients(rng, 4000))
    return table.assign(risk=(4 * logit(table.risk)).round()), {"score": True, "threshold": -6}


def planted_tenth(rng):
    """The odds are 4 times those stated in a tenth of the patients."""
    table = patients(rng, 1500)
    return with_outcomes(rng, table, np.where(table.x8 > 1.28, 4, 1)), {}


def planted_pair(rng):
    """The odds are a fifth of those stated for women over 65."""
    table = patients(rng, 1500)
    return with_outcomes(rng, table, np.where((table.sex == "f") & (table.age > 65), 0.2, 1)), {}


KINDS = (plain, few_patients, rare_events, wide, repeated_patients, censoring, partly_reviewed, points)
PLANTED = (planted_tenth, planted_pair)


def is_blocked(kind, seed, settings):
    table, options = kind(np.random.default_rng([seed, len(kind.__name__)]))
    inputs = [name for name in table if name.startswith("x")]
    options = {"threshold": 0.2, "set": {"resamples": 100, **settings}, **options}
    report = sps.audit(test=table, risk="risk", label="y", features=inputs, independent=True, **options)
    assert not report.unmeasured, report.unmeasured
    return "misjudged_patients" in [each.id for each in report.findings], report.answers["clinical"]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--trials", type=int, default=100)
    parser.add_argument("--first-seed", type=int, default=0)
    parser.add_argument("--halvings", type=int)
    args = parser.parse_args()
    settings = {"misjudged.halvings": args.halvings} if args.halvings else {}
    for kind in (*KINDS, *PLANTED):
        seeds = range(args.first_seed, args.first_seed + args.trials)
        blocked, answers = zip(*(is_blocked(kind, seed, settings) for seed in seeds), strict=True)
        states = ", ".join(f"{count} {state}" for state, count in pd.Series(answers).value_counts().items())
        print(f"{kind.__name__:18} blocked {sum(blocked)} of {len(blocked)}; the clinical answer: {states}", flush=True)


if __name__ == "__main__":
    main()
