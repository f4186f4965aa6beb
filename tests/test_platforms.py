"""What is installed on each platform, and the audit where the tree solver is not."""

import json
import subprocess
import sys
import tomllib
from pathlib import Path

import pytest
from packaging.requirements import Requirement

PROJECT = tomllib.loads((Path(__file__).parents[1] / "pyproject.toml").read_text(encoding="utf-8"))["project"]


@pytest.mark.parametrize(
    ("system", "machine", "has_wheel"),
    [
        ("linux", "x86_64", True),
        ("win32", "AMD64", True),
        ("darwin", "x86_64", True),
        ("darwin", "arm64", True),
        ("linux", "aarch64", False),
        ("linux", "ppc64le", False),
        ("win32", "ARM64", False),
    ],
)
def test_each_platform_gets_plain_xgboost_and_veritas_only_as_a_wheel(system, machine, has_wheel):
    platform = {"sys_platform": system, "platform_machine": machine}
    needs = map(Requirement, PROJECT["dependencies"])
    names = {need.name for need in needs if need.marker is None or need.marker.evaluate(platform)}
    assert {name for name in names if name.startswith("xgboost")} == {"xgboost"}
    assert ("dtai-veritas" in names) is has_wheel


WITHOUT_VERITAS = """
import json, sys
sys.modules["veritas"] = None

from attrs import evolve
from sklearn.tree import DecisionTreeClassifier
import clinical
from superred_claims import sps

train, test = clinical.halves(clinical.invented(200)[["lactate", "pulse", "died"]], "died")
for model in clinical.scaled_logistic(), DecisionTreeClassifier(max_depth=3, random_state=0):
    model.fit(train.drop(columns="died"), train.died)
    print(json.dumps(sps.audit(model, train, test, label="died", profile=evolve(clinical.QUICK, refits=0)).to_dict()))
"""


def test_without_veritas_a_linear_model_has_proofs_and_trees_are_a_black_box():
    printed = subprocess.check_output([sys.executable, "-c", WITHOUT_VERITAS], cwd=Path(__file__).parent)
    linear, trees = map(json.loads, printed.splitlines())
    assert (linear["unmeasured"], trees["unmeasured"]) == ({}, {})
    assert linear["evasion"]["auroc_certified"] == pytest.approx(linear["evasion"]["auroc_attacked"], abs=0.01)
    assert (trees["evasion"]["auroc_certified"], trees["evasion"]["distance_certified"]) == (None, None)
    assert [sum("dtai-veritas" in note for note in report["notes"]) for report in (linear, trees)] == [0, 1]
