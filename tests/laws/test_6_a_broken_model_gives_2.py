"""Law 6: a model that raises, exits or hangs gives the exit status 2."""

import json
import subprocess
import sys

import pytest

import uses

FAULTS = {
    "raises": "raise RuntimeError('licence expired')",
    "exits": "sys.exit()",
    "ends the process": "os._exit(0)",
    "aborts": "os.abort()",
    "hangs": "time.sleep(600)",
}
# It breaks for good at this call, or on import.
BROKEN = """
import os, sys, time
from pathlib import Path
sound = {name}
def {name}(rows):
    with Path("calls").open("a") as calls:
        calls.write(".")
    if Path("calls").stat().st_size >= {call}:
        {fault}
    return sound(rows)
if {call} == 0:
    {fault}
"""


def applies(use):
    return use.model is not None


@pytest.mark.slow
@pytest.mark.parametrize("fault", FAULTS)
def test_a_model_that_breaks_gives_2(use, fault, folder, words):
    # Each use meets the faults at other calls, so that the table as a whole covers early and late ones.
    call = (0, 1, 2, 4)[(list(FAULTS).index(fault) + list(uses.USES.values()).index(use)) % 4]
    (folder / "own_code.py").write_text(uses.FUNCTION + BROKEN.format(name=use.model, call=call, fault=FAULTS[fault]))
    patience = ["--timeout", "5"] if fault == "hangs" else []
    if use.command == "review" and patience:
        (folder / "review.toml").write_text(uses.REVIEW.replace("own = { ", "own = { timeout = 5, "))
        patience = []
    command = [sys.executable, "-m", "superred", *words(use), *patience, "--json", "out.json"]
    done = subprocess.run(command, capture_output=True, text=True, timeout=300)
    assert done.returncode == 2, done.stderr
    if use.command == "review":
        verdicts = json.loads((folder / "out.json").read_text())["verdicts"]
        assert (verdicts["own"], verdicts["logged"] == "INCONCLUSIVE") == ("INCONCLUSIVE", False)
