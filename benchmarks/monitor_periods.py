"""How the time of `monitor` grows with the number of periods, with common events and with rare ones.

Usage: python benchmarks/monitor_periods.py [PERIODS [ROWS_A_PERIOD]]
"""

import sys
import time

import numpy as np
import pandas as pd
from scipy.special import expit

from superred_claims import sps

REFERENCE_ROWS = 50_000
INTERCEPTS = {"Common events": -2.5, "Rare events": -8}


def patients(count, intercept, rng):
    table = pd.DataFrame(rng.normal(size=(count, 5)).round(2), columns=list("abcde"))
    table = table.assign(sex=rng.choice(["f", "m"], count), age=rng.integers(20, 90, count))
    risk = expit(table.a + table.b + intercept)
    return table.assign(risk=risk, died=(rng.random(count) < risk).astype(int))


def seconds(periods, rows, intercept):
    rng = np.random.default_rng(periods)
    reference, log = (patients(count, intercept, rng) for count in (REFERENCE_ROWS, periods * rows))
    options = {"at": "week", "every": 1, "risk": "risk", "label": "died", "threshold": reference.risk.quantile(0.9)}
    start = time.process_time()
    sps.monitor(None, reference, log.assign(week=log.index // rows), **options)
    return time.process_time() - start


if __name__ == "__main__":
    given = [int(each) for each in sys.argv[1:]]
    periods, rows = [*given, *(20, 2000)[len(given) :]]
    seconds(2, rows, -2.5)  # loads the libraries
    print(f"| | CPU s, {periods} periods | {10 * periods} periods | Ratio |\n|---|---|---|---|")
    for name, intercept in INTERCEPTS.items():
        few, many = (seconds(count, rows, intercept) for count in (periods, 10 * periods))
        print(f"| {name} | {few:.1f} | {many:.1f} | {many / few:.1f} |", flush=True)
