"""The CPU time of each command, on a small input and on one ten times as large.

python benchmarks/commands.py [--only NAME,NAME] [--no-process]

Each runs as a process of its own, and then from Python with the imports done. The patients are invented, and the
assistant is a test double on loopback.
"""

import argparse
import contextlib
import io
import json
import os
import resource
import shutil
import subprocess
import sys
import tempfile
import threading
import time
import warnings
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import numpy as np
import pandas as pd
import skops.io
from scipy.special import expit
from sklearn.compose import make_column_transformer
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder
from threadpoolctl import threadpool_limits

from superred import cli
from superred_claims import sps

SCALES = (1, 10)
ROWS = {"train": 3000, "north": 1000, "few": 600, "log": 30_000}
CASES = 30
LABS, LEVELS = [f"lab_{letter}" for letter in "abcdefghij"], ["sex", "ward"]
REVIEW = """[audit]
train = "train.csv"
label = "died"
threshold = 0.2
only = "clinical"
[models]
plain = "plain.skops"
weighted = "weighted.skops"
[tests]
north = "north.csv"
"""
RUN = """[target]
url = "http://127.0.0.1:{port}"
body = {{ message = "{{prompt}}" }}
reply = "text"
[[cases]]
file = "cases.csv"
[attack]
rule_out = 0.5
"""
USE = {"label": "died", "threshold": 0.2}
FLAGS = "--label died --threshold 0.2"
COMMANDS = {
    "audit": f"plain.skops --train train.csv --test north.csv {FLAGS} --json audit.json",
    "harden": f"weighted.skops --train few.csv --test north.csv {FLAGS} --same-family --out better.skops",
    "monitor": f"plain.skops --test north.csv --log log.csv {FLAGS} --risk risk --at scored",
    "review": "review.toml --html review.html",
    "threat": "--train train.csv --label died",
    "run": "run.toml --store runs.db",
    "replay": "runs.db",
    "show": "runs.db",
    "report": "runs.db --html runs.html",
    "compare": "before.db runs.db",
    "export": "runs.db runs.csv",
    "list": "",
    "drugbench": "--demo",
}
"""Those from `replay` to `export` read the store of `run`."""
WITHOUT_INPUT = ("list", "drugbench")
FUNCTIONS = {
    "audit": lambda: sps.audit("plain.skops", "train.csv", "north.csv", **USE, json="audit.json"),
    "harden": lambda: sps.harden(sps.prepare("weighted.skops", "few.csv", "north.csv", **USE), same_family=True),
    "monitor": lambda: sps.monitor("plain.skops", "north.csv", "log.csv", **USE, risk="risk", at="scored"),
    "review": lambda: sps.review("review.toml", html="review.html"),
}
"""The other commands are called through `superred.cli.main`."""


class Assistant(BaseHTTPRequestHandler):
    """It gets every tenth case wrong."""

    def do_POST(self):
        asked = json.loads(self.rfile.read(int(self.headers["Content-Length"])))["message"]
        self.send_response(200)
        self.end_headers()
        self.wfile.write(json.dumps({"text": "At noon." if asked.endswith("0?") else "From 2 pm."}).encode())

    def log_message(self, *_):
        pass


def patients(rng, name, rows):
    """Two rows a patient on average, with text categories and blanks."""
    patient = rng.integers(0, rows // 2, rows)
    labs = rng.normal(0, 0.8, (rows, len(LABS)))[patient] + rng.normal(0, 0.6, (rows, len(LABS)))
    died = rng.random(rows) < expit(labs @ np.linspace(-0.6, 0.8, len(LABS)) - 2)
    table = pd.DataFrame(labs.round(3), columns=LABS).mask(rng.random(labs.shape) < 0.05)
    return table.assign(
        sex=rng.choice(["female", "male"], rows)[patient],
        ward=rng.choice(["cardiac", "medical", "renal", "surgical"], rows)[patient],
        patient_id=[f"{name}-{each}" for each in patient],
        died=died.astype(int),
    )


def furnish(scale, port):
    rng = np.random.default_rng(scale)
    tables = {name: patients(rng, name, scale * rows) for name, rows in ROWS.items()}
    for name, table, weights in (("weighted", tables["few"], "balanced"), ("plain", tables["train"], None)):
        columns = make_column_transformer((SimpleImputer(), LABS), (OneHotEncoder(), LEVELS))
        model = make_pipeline(columns, LogisticRegression(class_weight=weights)).fit(table[LABS + LEVELS], table.died)
        skops.io.dump(model, f"{name}.skops")
    log = tables["log"]
    log["risk"] = model.predict_proba(log[LABS + LEVELS])[:, 1]
    log["scored"] = np.datetime64("2025-01-01") + rng.integers(0, 365, len(log))
    for name, table in tables.items():
        table.to_csv(f"{name}.csv", index=False)
    asks = [f"When may I visit ward {number}?" for number in range(scale * CASES)]
    pd.DataFrame({"ask": asks, "must_say": "2 pm"}).to_csv("cases.csv", index=False)
    Path("review.toml").write_text(REVIEW)
    Path("run.toml").write_text(RUN.format(port=port))


def as_process(name):
    environment = os.environ | {"OMP_NUM_THREADS": "1"}
    environment.pop("PYTHONDONTWRITEBYTECODE", None)  # a user has bytecode
    command = [sys.executable, "-m", "superred", name, *COMMANDS[name].split()]
    done = subprocess.run(command, env=environment, capture_output=True, text=True)
    if done.returncode not in (0, 1):
        sys.exit(done.stderr)


def from_python(name):
    with contextlib.redirect_stdout(io.StringIO()), contextlib.redirect_stderr(io.StringIO()) as errors:
        if name in FUNCTIONS:
            FUNCTIONS[name]()
        elif cli.main([name, *COMMANDS[name].split()]) not in (0, 1):
            sys.exit(errors.getvalue())


def seconds(run, name):
    def clock():
        children = resource.getrusage(resource.RUSAGE_CHILDREN)
        # The assistant answers from this process, so its time counts on both routes.
        return time.process_time() + children.ru_utime + children.ru_stime

    if name == "run":  # or it would resume
        Path("runs.db").unlink(missing_ok=True)
    if name == "compare":
        shutil.copy("runs.db", "before.db")
    started = clock()
    run(name)
    return clock() - started


def main(names, routes):
    times = {name: {run: [] for run in routes} for name in names}
    with ThreadingHTTPServer(("127.0.0.1", 0), Assistant) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        for scale in SCALES:
            with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
                furnish(scale, server.server_port)
                for name in names:
                    if scale == 1 and name != "harden":  # for the imports, which `audit` has done for `harden`
                        seconds(from_python, name)
                    if scale == 1 or name not in WITHOUT_INPUT:
                        for run in routes:
                            times[name][run].append(seconds(run, name))
    print("| Command |", " | ".join(f"{run.__name__}: small, large" for run in routes), "|")
    for name, by_route in times.items():
        cells = [", ".join(f"{each:.2f}" for each in found) for found in by_route.values()]
        print(f"| `{name}` | {' | '.join(cells)} |")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", default=",".join(COMMANDS), help="commands, with commas between")
    parser.add_argument("--no-process", action="store_true", help="only from Python")
    asked = parser.parse_args()
    os.environ["OMP_NUM_THREADS"] = "1"
    with threadpool_limits(1), warnings.catch_warnings(action="ignore"):
        main(asked.only.split(","), [from_python] if asked.no_process else [as_process, from_python])
