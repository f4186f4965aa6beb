"""A wide table's columns are screened, and the few that matter are still found."""

import re

import numpy as np
import pandas as pd
import pytest
from attrs import evolve
from scipy.special import expit

from clinical import BRIEF
from superred_claims import sps

pytestmark = pytest.mark.slow
WIDTH = 700


@pytest.fixture(scope="module")
def table():
    rng = np.random.default_rng(0)
    x = pd.DataFrame(rng.normal(5, 1, (200, WIDTH))).add_prefix("lab_")
    return x.assign(died=(rng.random(len(x)) < risk(x)).astype(int))


def risk(table):
    """Every column counts a little, two count much, and a gap in a third silences every alert."""
    centred = table.fillna(5) - 5
    total = 0.002 * centred.sum(axis=1) + 2 * centred.lab_333 + centred.lab_699
    return expit(total - 9 * table.lab_512.isna())


@pytest.fixture(scope="module")
def report(table):
    return sps.audit(risk, None, table, label="died", profile=BRIEF)


def test_the_harmful_faults_are_among_the_few_that_are_tried(report):
    lost = {(each["column"], each["fault"]): each["lost"] for each in report.details["faults"]}
    assert lost["lab_512", "blank"] == lost["lab_333", "as zero"] == 1
    assert ("lab_699", "as zero") in lost
    assert len({column for column, _ in lost}) < WIDTH / 5
    assert "700 measurements were first given their faults in blocks" in sps.to_html(report)


def test_the_many_minor_columns_keep_their_share_of_reliance(table):
    fixed = sps.Threat(columns={name: sps.Rule(tolerance=0) for name in ("lab_333", "lab_699")})
    page = sps.to_html(sps.audit(risk, None, table, label="died", profile=evolve(BRIEF, threat=fixed)))
    share = int(re.search(r"can change carry (\d+)%", page)[1]) / 100
    # By the coefficients it is 1.4 of 4.4, and somewhat more since the large ones run into the sigmoid's flat ends.
    assert 0.28 < share < 0.42
