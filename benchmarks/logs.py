"""The time and memory of a log's audit as it grows.

python benchmarks/logs.py [--by-row] [--csv] [--rows N ...]
"""

import argparse
import os
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.csv
import pyarrow.parquet as pq
from scipy.special import expit

SIZES = (1_000_000, 10_000_000)
ROWS_A_STAY, STAYS_A_PIECE = 200, 2500
MINUTE = np.timedelta64(60, "s")


def piece(first_stay):
    """Invented stays with a score every 15 minutes. Ids and times are text, which is the most work to read."""
    rng = np.random.default_rng(first_stay)
    died = rng.random(STAYS_A_PIECE) < 0.07
    admitted = np.datetime64("2024-01-01T00:00:00") + rng.integers(0, 365 * 86_400, STAYS_A_PIECE)
    stay, step = np.divmod(np.arange(STAYS_A_PIECE * ROWS_A_STAY), ROWS_A_STAY)
    died_at = pa.array(admitted + 15 * MINUTE * ROWS_A_STAY, mask=~died).cast(pa.string())
    return pa.table(
        {
            "stay": pa.array([f"stay-{first_stay + each:07}" for each in range(STAYS_A_PIECE)]).take(stay),
            "scored": pa.array(admitted[stay] + 15 * MINUTE * step).cast(pa.string()),
            "risk": expit(rng.normal(died - 4.0, 0.7)[stay] + rng.normal(0, 0.5, len(stay))),
            "died": died[stay].astype(int),
            "died_at": died_at.take(stay),
            "sex": pa.array(rng.choice(["f", "m"], STAYS_A_PIECE)).take(stay),
            "pulse": rng.normal(80, 15, len(stay)),
        }
    )


def write(path, rows):
    kind = pyarrow.csv.CSVWriter if path.suffix == ".csv" else pq.ParquetWriter
    with kind(path, piece(0).schema) as writer:
        for first_stay in range(0, rows // ROWS_A_STAY, STAYS_A_PIECE):
            writer.write_table(piece(first_stay))


def audit(path, by_row):
    """CPU seconds and the peak of memory in MiB, of the whole command."""
    flags = ["--risk=risk", "--label=died", "--threshold=0.1", "--patient=stay", "--require=none"]
    if not by_row:
        flags += ["--at=scored", "--event-at=died_at", "--lead=6h"]
    command = [sys.executable, "-m", "superred", "audit", "--test", path, *flags]
    _, status, usage = os.wait4(subprocess.Popen(command, stdout=subprocess.DEVNULL, cwd=path.parent).pid, 0)
    if status:
        sys.exit("the audit failed")
    return usage.ru_utime + usage.ru_stime, usage.ru_maxrss / 1024


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--by-row", action="store_true", help="and not by patient with a lead time")
    parser.add_argument("--csv", action="store_true", help="and not Parquet")
    parser.add_argument("--rows", type=int, nargs="+", default=SIZES, help="multiples of 500,000")
    asked = parser.parse_args()
    print("| Rows | Stays | CPU s | Peak MiB |\n|---|---|---|---|")
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "log.csv" if asked.csv else "log.parquet")
        for rows in asked.rows:
            write(path, rows)
            seconds, peak = audit(path, asked.by_row)
            print(f"| {rows:,} | {rows // ROWS_A_STAY:,} | {seconds:.1f} | {peak:.0f} |")
