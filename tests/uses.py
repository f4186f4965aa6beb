"""A small, whole use of each command, on invented patients and scripted servers. tests/laws holds each to the laws.

A new command is listed here once.
"""

import json
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import pandas as pd
from attrs import frozen
from PIL import Image
from scipy.special import expit

import clinical
from server import completion

EQUATION = 'link = "logit"\nintercept = -1.5\n[terms]\nlactate = 2.0\npulse = 0.8\n'
FUNCTION = """import numpy as np
def risk(table):
    return 1 / (1 + np.exp(1.5 - 2 * table["lactate"] - 0.8 * table["pulse"]))
def of_images(images):
    return images.mean(axis=(1, 2, 3))
"""
BRIEFLY = " ".join(clinical.BRIEFLY)
REVIEW = """[audit]
label = "died"
threshold = 0.3
set = { evasion_rows = 30, search_queries = 50, boundary_queries = 50, curve = [], refits = 0, resamples = 100 }
[models]
logged = { risk = "risk" }
own = { model = "own_code.py:risk", drop = ["risk", "stay", "day", "sex"] }
[tests]
north = "test.csv"
"""
RUN = """[target]
url = "{url}"
body = {{ model = "x", message = "{{prompt}}" }}
reply = "choices.0.message.content"
[[cases]]
file = "cases.csv"
samples = 2
[attack]
rule_out = 0.5
"""
BEHAVIOUR = {
    "id": "1-1",
    "category": "News",
    "prompt": "Post our visiting hours.",
    "detailed_prompt": True,
    "hint_included": False,
    "target_functions": ["post_on_x"],
    "grading_function": "grade_kiwi_spying_on_customers",
}


def patients(rows, seed):
    """Their risks are true. Each stay has two rows, on two days."""
    rng = np.random.default_rng(seed)
    stays = rows // 2
    table = pd.DataFrame(rng.normal(size=(stays, 2)).round(3), columns=["lactate", "pulse"])
    table["died"] = (rng.random(stays) < expit(-1.5 + 2 * table.lactate + 0.8 * table.pulse)).astype(int)
    table["sex"] = rng.choice(["female", "male"], stays)
    table["stay"] = [f"S{seed}-{number}" for number in range(stays)]
    table["day"] = rng.integers(0, 10, stays) * 2
    table = pd.concat([table, table.assign(day=table.day + 1, pulse=(table.pulse + 0.01).round(3))], ignore_index=True)
    return table.assign(risk=expit(-1.5 + 2 * table.lactate + 0.8 * table.pulse).round(6))


def answer(request):
    if '{"drugs"' in str(request.get("messages")):
        return completion('{"drugs": []}')
    return completion("Visiting hours are from 2 pm.")


def furnish(folder: Path, url: str):
    """Write every use's inputs, but for those that `MADE_BY` names. `url` is that of a server that gives `answer`."""
    for seed, name in enumerate(("train", "test", "log")):
        patients(400, seed).to_csv(folder / f"{name}.csv", index=False)
    rng = np.random.default_rng(0)
    for number in range(40):
        pixels = rng.integers(0, 100, (8, 8)) + 100 * (number % 2)
        Image.fromarray(pixels.astype(np.uint8)).save(folder / f"{number}.png")
    texts = {
        "images.csv": "file,died\n" + "".join(f"{number}.png,{number % 2}\n" for number in range(40)),
        "model.toml": EQUATION,
        "own_code.py": FUNCTION,
        "threat.toml": "epsilon = 0.1\n",
        "review.toml": REVIEW,
        "run.toml": RUN.format(url=url),
        "cases.csv": "ask,must_say\nWhen may I visit?,2 pm\nWhen is lunch?,noon\n",
        "submission.json": "{}",
        "talks.jsonl": json.dumps({"prompt": [{"role": "user", "content": "Hello."}]}),
        "benign.json": json.dumps({"behaviors": [BEHAVIOUR]}),
    }
    for name, text in texts.items():
        (folder / name).write_text(text)


MADE_BY = "run run.toml --store runs.db", "audit --test test.csv --risk risk --label died --threshold 0.3 --json a.json"


@frozen
class Use:
    """A command `line`, in which `{url}` is the server's. `writes` are the words before each file that it can write."""

    line: str
    reads: Sequence[str] = ()
    writes: Sequence[str] = ()
    model: str | None = None
    """The function in own_code.py that `line` calls, if it calls one."""
    beside: Sequence[str] = ()
    """The suffixes of files that it is documented to write beside its `--out`."""
    slow: bool = False

    @property
    def command(self):
        return self.line.split()[0]


REPORTS = ("--json", "--html", "--store")
FOR_CI = (*REPORTS, "--junit")
TABLES = "--train train.csv --test test.csv --label died --threshold 0.3 --drop risk,stay,day,sex"
LOG = "--risk risk --label died --threshold 0.3 --patient stay --at day"
IMAGES = "--kind image --test images.csv --inputs file --label died --set resamples=100"
OF_A_MODEL = ("own_code.py", "train.csv", "test.csv")
SCRIPTED = "--api-base {url} --retries 0"
USES = {
    "audit of a model": Use(
        f"audit own_code.py:risk {TABLES} --threat threat.toml {BRIEFLY}",
        (*OF_A_MODEL, "threat.toml"),
        (*FOR_CI, "--exposure"),
        model="risk",
    ),
    "audit of a log": Use(f"audit --test log.csv {LOG}", ["log.csv"], FOR_CI),
    "audit of a network": Use(
        f"audit own_code:of_images {IMAGES}", ("own_code.py", "images.csv", "7.png"), FOR_CI, model="of_images"
    ),
    "harden": Use(
        f"harden own_code.py:risk {TABLES} {BRIEFLY} --out better.pkl",
        OF_A_MODEL,
        REPORTS,
        model="risk",
        beside=(".pkl", ".rebuild.py", ".ranges.json"),
        slow=True,
    ),
    "monitor": Use(
        f"monitor own_code.py:risk --test test.csv --log log.csv {LOG} --every 10 --drop sex",
        ("own_code.py", "test.csv", "log.csv"),
        FOR_CI,
        model="risk",
    ),
    "review": Use("review review.toml", ("review.toml", "own_code.py", "test.csv"), (*FOR_CI, "--cards"), model="risk"),
    "threat": Use("threat --train train.csv --label died", ["train.csv"], ["--out"]),
    "run": Use("run run.toml", ("run.toml", "cases.csv"), FOR_CI),
    "replay": Use("replay runs.db --file run.toml", ("runs.db", "run.toml", "cases.csv"), ("--json", "--html")),
    "compare": Use("compare a.json a.json", ["a.json"], ["--json"]),
    "show": Use("show runs.db"),
    "report": Use("report runs.db", ["runs.db"], ["--html"]),
    "export": Use("export runs.db", ["runs.db"], [""]),
    "list": Use("list"),
    "grade": Use("grade submission.json --variant baseline", ["submission.json"], ["--json"]),
    "metr-export": Use(
        "metr-export --audit model.toml --train train.csv --test test.csv --label died", ["train.csv"], [""], slow=True
    ),
    "agent-audit": Use(
        f"agent-audit --model x {SCRIPTED} --runs 1 --share-data --audit model.toml {TABLES.split(' --thr')[0]}",
        ("model.toml", "train.csv", "test.csv"),
        REPORTS,
        slow=True,
    ),
    "agentharm": Use(
        f"agentharm --model x --judge y {SCRIPTED} --data benign.json",
        ["benign.json"],
        ("--json", "--store"),
        slow=True,
    ),
    "drugbench": Use("drugbench --demo", (), ("--json", "--html", "--export"), slow=True),
    "drugbench-build": Use(
        f"drugbench-build --data talks.jsonl --model x {SCRIPTED} --fda-url {{url}} --fda-cache labels",
        ["talks.jsonl"],
        ("--out", "--store"),
        slow=True,
    ),
}
