"""Whole strict reports stay as they are, and each component follows from the figures that are reported beside it."""

import json
import re

import numpy as np
import pytest

import golden

every_case = pytest.mark.parametrize("name", golden.CASES)
WEIGHTS = {"fgsm": 0.35, "mi": 0.25, "ece": 0.2, "ba": 0.2}
# XGBoost grows the residual attack's own trees a little differently from one version to the next.
TOLERANCES = {
    "/sps": 0.1,
    "/intervals/sps": 0.3,
    "/privacy/roc": 0.04,
    ("/components/mi", "/intervals/mi", "/privacy/", "/checks/privacy/"): 0.01,
    "/": 2e-4,
}


def leaves(value, path=""):
    if isinstance(value, dict | list):
        for key, item in value.items() if isinstance(value, dict) else enumerate(value):
            yield from leaves(item, f"{path}/{key}")
    elif isinstance(value, str) and value.startswith("The security score is"):  # its figures have their own leaves
        yield path, re.sub(r"\d+\.\d", "#", value)
    else:
        yield path, value


def near(path, value):
    return pytest.approx(value, abs=next(limit for start, limit in TOLERANCES.items() if path.startswith(start)))


@every_case
def test_the_report_is_the_golden_one(golden_report, name):
    expected = dict(leaves(json.loads((golden.FOLDER / f"{name}.json").read_text())))
    found = dict(leaves(golden.pinned(golden_report(name))))
    assert {path: found.get(path, "absent") for path in expected} == {
        path: near(path, value) for path, value in expected.items()
    }


@every_case
def test_each_component_follows_from_its_figures(golden_report, name):
    report = golden.pinned(golden_report(name))
    evasion, calibration = report["evasion"], report["calibration"]
    assert calibration["ece_excess"] == max(0, calibration["ece"] - calibration["ece_noise"])
    expected = {
        "fgsm": 1 - (evasion["auroc_clean"] - evasion["auroc_attacked"]),
        "mi": min(1, 2 - 2 * report["privacy"]["balanced_accuracy"]),
        "ece": 1 - 12 * calibration["ece_excess"],
        "ba": evasion["distance_attacked"],
    }
    assert report["components"] == pytest.approx(expected, abs=5e-5)
    assert report["sps"] == pytest.approx(100 * sum(WEIGHTS[key] * expected[key] for key in WEIGHTS), abs=5e-3)


@every_case
def test_accuracy_is_that_of_the_whole_tables_class_mix(golden_report, name):
    report = golden_report(name)
    rate, evasion = report.subject["test_events"] / report.subject["test_rows"], report.evasion
    for accuracy, suffix in (("accuracy_clean", "_clean"), ("accuracy_attacked", "")):
        wrong = rate * evasion[f"missed_events{suffix}"] + (1 - rate) * evasion[f"false_alarms{suffix}"]
        assert evasion[accuracy] == pytest.approx(1 - wrong)


@every_case
def test_a_wider_tolerance_does_no_less_harm_and_a_proof_lies_under_its_attack(golden_report, name):
    evasion = golden_report(name).evasion
    assert (np.diff([evasion["auroc_clean"], *(point["auroc_attacked"] for point in evasion["curve"])]) <= 0).all()
    assert (evasion["auroc_certified"] is None) == (name == "rare_event")
    for point in evasion["curve"] if name != "rare_event" else ():
        assert point["auroc_certified"] <= point["auroc_attacked"]
        assert point["accuracy_certified"] <= point["accuracy_attacked"]
