"""Repeat each patient's rows. No interval narrows, no finding appears, and no small group gets named."""

import json
from functools import cache

import numpy as np
import pandas as pd
import pytest

from builders import images, known_risk, large_ward, live_log
from superred_claims import sps

RARE = "burns"
NOISE = 0.7  # of a bootstrap and of a sample; sixteen rows counted as patients would give a quarter of the width
REPEATS = {
    "once": lambda count: np.arange(count),
    "alike": lambda count: np.repeat(np.arange(count), 16),
    "unequal": lambda count: np.repeat(
        np.arange(count), np.random.default_rng(99).lognormal(1.5, 1, count).astype(int) + 3
    ),
}


def repeated(table, how, first_id=0):
    """The first four patients are a unit of their own."""
    count = len(table)
    unit = np.where(np.arange(count) < 4, RARE, np.resize(["north", "south"], count))
    return table.assign(id=first_id + np.arange(count), unit=unit).iloc[REPEATS[how](count)].reset_index(drop=True)


def of_a_model(how, _):
    train, test = repeated(known_risk.TRAIN[:300], how), repeated(known_risk.TEST[:300], how, 1000)
    return known_risk.audit(known_risk.true_risk, train, test, patient="id", groups=["unit"])


def of_a_log(how, _):
    log = repeated(live_log.REFERENCE[:500], how)
    return sps.run(
        sps.prepare_log(log, risk="risk", label="died", threshold=0.3, patient="id", groups=["unit"]),
        large_ward.PROFILE,
    )


def of_a_network(how, folder):
    """Two test images are copies, which is one too few for a finding."""
    scans, arrays = images.TEST[0][:150].copy(), {}
    scans[:2] = images.TRAIN[0][:2]
    for part, inputs, labels, first_id in (("train", *images.TRAIN, 0), ("test", scans, images.TEST[1], 1000)):
        rows = REPEATS[how](len(inputs))
        arrays |= {f"{part}_images": inputs[rows], f"{part}_labels": labels[rows], f"{part}_patients": first_id + rows}
    np.savez(folder / f"{how}.npz", **arrays)
    return images.audit("data", "alerts", "calibration", "copies", train=None, test=None, data=folder / f"{how}.npz")


def of_monitoring(how, _):
    reference, log = repeated(live_log.REFERENCE[:500], how), repeated(live_log.LOG[::3], how, 1000)
    return live_log.monitor(log, reference, patient="id")


@pytest.fixture(scope="module")
def reported(tmp_path_factory):
    folder = tmp_path_factory.mktemp("repeats")
    return cache(lambda job, how: job(how, folder).to_dict())


def parts(value, path=""):
    yield path, value
    if isinstance(value, dict | list):
        for key, item in value.items() if isinstance(value, dict) else enumerate(value):
            yield from parts(item, f"{path}/{key}")


def widths(report):
    """But for the score and its parts, which are cut off at their best, so that a width follows from the value."""
    return {
        path: value[1] - value[0]
        for path, value in parts(report)
        if path.endswith("interval") and isinstance(value, list | tuple) and len(value) == 2
    }


def findings(report):
    return {
        (path, each["id"])
        for path, value in parts(report)
        if path.count("/") in (1, 3) and path.endswith("/findings")
        for each in value
        if isinstance(each, dict)
    }


@pytest.mark.parametrize("how", ["alike", "unequal"])
@pytest.mark.parametrize("job", [of_a_model, of_a_log, of_a_network, of_monitoring])
class TestRepeatedRows:
    def test_no_interval_narrows(self, reported, job, how):
        before, after = widths(reported(job, "once")), widths(reported(job, how))
        ratios = {path: after[path] / before[path] for path in before.keys() & after.keys() if before[path]}
        assert len(ratios) > 8
        assert {path: ratio for path, ratio in ratios.items() if ratio < NOISE} == {}
        assert np.median(list(ratios.values())) > 0.98

    def test_no_finding_appears(self, reported, job, how):
        assert findings(reported(job, how)) <= findings(reported(job, "once"))

    def test_no_small_group_is_named(self, reported, job, how):
        assert RARE not in json.dumps(reported(job, how))


@pytest.mark.parametrize("seed", range(6))
def test_what_chance_does_to_a_few_patients_is_no_finding_however_many_rows_they_have(seed):
    """Among so few, a column's blanks or its mean often differ between the tables, or between the outcomes."""
    rng = np.random.default_rng(seed)
    table = large_ward.ward(26, seed).assign(died=np.resize([0, 1], 26))
    table[large_ward.NUMBERS[2:]] = table[large_ward.NUMBERS[2:]].mask(rng.random((26, 2)) < 0.5)

    def found(how):
        train, test = repeated(table[:18], how), repeated(table[18:], how, 1000)
        report = large_ward.audit(
            "data", "feeds", "population", "subgroups", train=train, test=test, patient="id", groups=["unit"]
        )
        return known_risk.ids(report)

    assert found("alike") <= found("once")


def test_the_scored_ece_does_not_rise(reported):
    once, alike = (reported(of_a_log, how)["calibration"] for how in ("once", "alike"))
    assert alike["ece_noise"] == pytest.approx(once["ece_noise"], rel=0.06)


def test_a_long_stay_is_no_point_of_the_reliability_curve():
    log = live_log.REFERENCE[:300].assign(id=np.arange(300))
    longest = log.loc[[log.risk.idxmax()] * 100]
    report = sps.run(
        sps.prepare_log(pd.concat([log, longest]), risk="risk", label="died", threshold=0.3, patient="id"),
        large_ward.PROFILE,
    )
    assert report.calibration["curve"][-1]["rows"] > 100 + 10
