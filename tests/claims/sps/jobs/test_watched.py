"""A model that exits, crashes or hangs gives exit status 2, from every command."""

import json
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
from attrs import evolve, frozen
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, StandardScaler

from clinical import BRIEF
from superred import InputError
from superred_claims import sps
from superred_claims.sps._engine.plan import checks_of, without_checks
from superred_targets.classifier import Classifier

ENDS = {
    "exit": ("sys.exit(0)", "tried to end the program"),
    "quit": ("os._exit(0)", "ended early, with status 0"),
    "abort": ("os.abort()", "signal 6"),
    "segfault": ("ctypes.string_at(0)", "signal 11"),
    "hang": ("time.sleep(600)", "did not answer within 2 s"),
    "wait": ("subprocess.run(['sleep', '600'])", "did not answer within 2 s"),  # that program holds the output open
    "spin": ("re.match('(a+)+$', 'a' * 99 + 'b')", "did not answer within 2 s"),  # it keeps the interpreter's lock
}
VENDOR = """
import ctypes, os, re, subprocess, sys, time
import numpy as np

calls = 0
{at_import}

def predict(rows):
    global calls
    calls += 1
    if calls > {sound_calls}:
        {later}
    return 1 / (1 + np.exp(-np.asarray(rows, float).reshape(len(rows), -1)[:, 0]))
"""
TABLES = ["--test=test.csv", "--label=died", "--threshold=0.3"]
COMMANDS = {
    "audit": ["audit", "vendor:predict", *TABLES, "--drop=risk,month"],
    "harden": ["harden", "vendor:predict", *TABLES, "--drop=risk,month", "--train=train.csv", "--out=better.skops"],
    "monitor": ["monitor", "vendor:predict", *TABLES, "--log=train.csv", "--at=month", "--every=1", "--risk=risk"],
    "network": ["audit", "vendor:predict", "--kind=image", "--data=test.npz", "--threshold=0.3"],
}


def patients(seed):
    rng = np.random.default_rng(seed)
    table = pd.DataFrame({"lactate": rng.normal(size=300), "pulse": rng.normal(size=300), "month": 1})
    table["risk"] = 1 / (1 + np.exp(-table.lactate))
    return table.assign(died=(rng.random(300) < table.risk).astype(int))


@pytest.fixture
def command(tmp_path):
    def run(*arguments, at_import="", later="pass", sound_calls=0):
        (tmp_path / "vendor.py").write_text(VENDOR.format(at_import=at_import, later=later, sound_calls=sound_calls))
        argv = [sys.executable, "-m", "superred", *arguments]
        return subprocess.run(argv, cwd=tmp_path, capture_output=True, text=True, timeout=200)

    for seed, name in enumerate(("train", "test")):
        patients(seed).to_csv(tmp_path / f"{name}.csv", index=False)
    np.savez(
        tmp_path / "test.npz", test_images=np.random.default_rng(0).random((60, 1, 8, 8)), test_labels=np.arange(60) % 2
    )
    return run


def slow(*values):
    return pytest.param(*values, marks=pytest.mark.slow)


@pytest.mark.skipif(sys.platform == "win32", reason="signals are POSIX's")
@pytest.mark.parametrize(
    ("name", "end", "sound_calls"),
    [
        ("audit", "quit", 12),
        slow("audit", "exit", 12),
        slow("audit", "spin", 0),
        slow("monitor", "wait", 0),
        slow("harden", "abort", 3),
        slow("monitor", "segfault", 1),
        slow("monitor", "exit", 1),
        slow("network", "hang", 8),
        slow("network", "exit", 8),
    ],
)
def test_a_model_that_ends_in_a_call_gives_2(command, name, end, sound_calls):
    code, said = ENDS[end]
    limit = ["--timeout=2"] if "within" in said else []
    done = command(*COMMANDS[name], *limit, later=code, sound_calls=sound_calls)
    assert (done.returncode, said in done.stderr) == (2, True), done.stderr


@pytest.mark.slow
def test_a_model_that_hangs_as_it_is_imported_gives_2(command):
    done = command(*COMMANDS["audit"], "--timeout=2", at_import="time.sleep(600)")
    assert (done.returncode, "did not answer within 2 s" in done.stderr) == (2, True)


@pytest.mark.slow
def test_a_sound_model_keeps_its_report_and_its_status(command, tmp_path):
    done = command(*COMMANDS["monitor"], "--json=out.json")
    assert (done.returncode, json.loads((tmp_path / "out.json").read_text())["exit_status"]) == (0, 0)
    assert "train.csv" in done.stdout


@pytest.mark.slow
@pytest.mark.skipif(sys.platform == "win32", reason="it has no fork")
def test_a_fork_that_exits_does_not_go_on_with_the_job(command):
    done = command(*COMMANDS["monitor"], later="os.wait() if os.fork() else sys.exit(0)")
    assert (done.returncode, done.stdout.count("What was watched"), done.stderr) == (0, 1, "")


@pytest.mark.slow
def test_a_model_that_changes_folder_moves_none_of_the_users_paths(command, tmp_path):
    (tmp_path / "weights").mkdir()
    (tmp_path / "weights" / "out.json").write_text("the model's own")
    done = command(*COMMANDS["monitor"], "--json=out.json", at_import="os.chdir('weights')", later="open('out.json')")
    assert (done.returncode, (tmp_path / "weights" / "out.json").read_text()) == (0, "the model's own"), done.stderr
    assert json.loads((tmp_path / "out.json").read_text())["exit_status"] == 0


@pytest.mark.slow
def test_a_review_goes_on_after_a_model_that_ends_its_process(command, tmp_path):
    (tmp_path / "ward.toml").write_text(
        '[audit]\nlabel = "died"\nthreshold = 0.3\ntest = "test.csv"\n'
        '[models]\nvendor = "vendor:predict"\nlog = { risk = "risk" }\n'
    )
    done = command("review", "ward.toml", "--json=out.json", later="os._exit(0)")
    verdicts = json.loads((tmp_path / "out.json").read_text())["verdicts"]
    assert (done.returncode, verdicts["vendor"]) == (2, "INCONCLUSIVE")
    assert "ended early, with status 0" in done.stderr
    assert verdicts["log"] != "INCONCLUSIVE"


@frozen
class Remark:
    """It asks about a row that the model exits on, and would shrug off any failure."""

    name, title, findings, advisory = "remark", "A remark", (), True

    def tasks(self, setup):
        return [sps.measurement("odd", setup.subject.classifier.risk, np.full((1, 2), 1e9))]

    def section(self, evidence):
        return sps.Section("Asked.")


def exits_on_odd_rows(rows):
    if np.max(np.asarray(rows)) == 1e9:
        sys.exit()
    return 1 / (1 + np.exp(-np.asarray(rows)[:, 0]))


def test_from_python_an_exit_is_bad_input_even_in_an_advisory_check():
    test = patients(0).drop(columns=["risk", "month"])
    with pytest.raises(InputError, match="tried to end the program"):
        sps.prepare(lambda rows: sys.exit(), None, test, label="died")
    alone = evolve(BRIEF, checks=[*without_checks(BRIEF, checks_of(BRIEF)).checks, Remark()])
    with pytest.raises(InputError, match="tried to end the program"):
        sps.run(sps.prepare(exits_on_odd_rows, None, test, label="died"), alone)


@pytest.mark.parametrize(("step", "own"), [(StandardScaler(), False), (FunctionTransformer(lambda rows: rows), True)])
def test_a_step_of_the_users_own_is_found_in_a_librarys_pipeline(step, own):
    table = patients(0)
    model = make_pipeline(step, LogisticRegression()).fit(table[["lactate"]], table.died)
    assert Classifier.of(model, table[["lactate"]]).has_own_code == own
