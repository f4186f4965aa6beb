"""The time and memory of `monitor` on a long log of 20 columns in 12 months, beside evidently's drift preset.

Usage: python benchmarks/monitor_size.py ROWS [--csv] [--evidently PYTHON]

PYTHON is an interpreter with evidently 0.7.23, pyarrow and pandas 2.
"""

import os
import subprocess
import sys
import tempfile
from argparse import ArgumentParser
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.csv
import pyarrow.parquet as pq
from scipy.special import expit

REFERENCE_ROWS = ROWS_A_PIECE = 100_000
ROWS_A_STAY, MEASUREMENTS = 20, 18
EVIDENTLY = """
import sys
import pandas as pd
from evidently import Report
from evidently.presets import DataDriftPreset

reference, log = (pd.read_parquet(path) for path in sys.argv[1:])
inputs = [name for name in log if name not in ("stay", "scored", "risk", "died")]
for _, month in log.groupby(log.scored.dt.month):
    Report([DataDriftPreset()]).run(month[inputs], reference[inputs])
"""


def piece(number):
    """Invented stays, with 18 measurements and two categories."""
    rng, stays = np.random.default_rng(number), ROWS_A_PIECE // ROWS_A_STAY
    stay = np.arange(ROWS_A_PIECE) // ROWS_A_STAY
    values = rng.normal(size=(MEASUREMENTS, stays))[:, stay] + rng.normal(0, 0.3, (MEASUREMENTS, ROWS_A_PIECE))
    risk = expit(values[0] + values[1] - 3)
    return pa.table(
        {
            "stay": number * stays + stay,
            "scored": np.datetime64("2025-01-01T00:00:00") + rng.integers(0, 365 * 86_400, stays)[stay],
            "risk": risk,
            "died": (rng.random(stays) < risk[::ROWS_A_STAY])[stay].astype(int),
            **{f"x{index}": column.round(3) for index, column in enumerate(values)},
            "sex": pa.array(rng.choice(["f", "m"], stays)).take(stay),
            "ward": pa.array(rng.choice(["medical", "surgical", "icu"], stays)).take(stay),
        }
    )


def write(path, numbers):
    with (pyarrow.csv.CSVWriter if path.suffix == ".csv" else pq.ParquetWriter)(path, piece(0).schema) as writer:
        for number in numbers:
            writer.write_table(piece(number))


def measure(name, command):
    """Prints the CPU seconds and the peak of memory of the whole command."""
    child = subprocess.Popen(command, stdout=subprocess.DEVNULL, env=os.environ | {"DO_NOT_TRACK": "1"})
    _, status, usage = os.wait4(child.pid, 0)
    if status:
        sys.exit(f"{name} failed, or had a finding")
    print(f"| {name} | {usage.ru_utime + usage.ru_stime:.1f} | {usage.ru_maxrss / 1024:.0f} |", flush=True)


if __name__ == "__main__":
    parser = ArgumentParser()
    parser.add_argument("rows", type=int)
    parser.add_argument("--csv", action="store_true")
    parser.add_argument("--evidently")
    args = parser.parse_args()
    print(f"| {args.rows:,} rows | CPU s | Peak MiB |\n|---|---|---|")
    with tempfile.TemporaryDirectory() as folder:
        reference, log = Path(folder) / "reference.parquet", Path(folder) / ("log.csv" if args.csv else "log.parquet")
        write(reference, [0])
        write(log, range(1, args.rows // ROWS_A_PIECE + 1))
        flags = ["--at=scored", "--risk=risk", "--label=died", "--threshold=0.2", "--patient=stay"]
        measure("monitor", [sys.executable, "-m", "superred", "monitor", "--test", reference, "--log", log, *flags])
        if args.evidently:
            measure("evidently", [args.evidently, "-c", EVIDENTLY, reference, log])
