"""An acceptance covers what it names."""

import json

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit

from superred import InputError
from superred_claims import sps

RNG = np.random.default_rng(0)
ODDS = RNG.normal(-1.5, 1.3, 6000)
LOG = pd.DataFrame({"race": RNG.choice(["A", "B"], 6000, p=[0.88, 0.12]), "age": RNG.integers(30, 88, 6000)})
LOG["died"] = RNG.random(6000) < expit(ODDS)
BY_AGE, BY_RACE = -1.6 * (LOG.age >= 80), -1.6 * (LOG.race == "B")


def gap(shift, accept, **options):
    log = LOG.assign(risk=expit(ODDS + shift))
    report = sps.audit(test=log, risk="risk", label="died", threshold=0.15, accept=accept, **options)
    [finding] = [each for each in report.findings if each.id == "subgroup_gap"]
    return finding


@pytest.mark.parametrize("named", ["", ":age", ":Age 80 and over", ":*"])
def test_a_finding_on_one_group_is_accepted_by_any_of_its_names(named):
    assert gap(BY_AGE, {f"subgroup_gap{named}": "A geriatrician sees them"}).accepted == "A geriatrician sees them"


@pytest.mark.parametrize("named", ["race", "age under 50", "agee"])
def test_another_name_covers_nothing(named):
    assert gap(BY_AGE, {f"subgroup_gap:{named}": "why"}).accepted is None


@pytest.mark.parametrize(
    ("accept", "reasons"),
    [
        ({"subgroup_gap:age": "old"}, None),
        ({"subgroup_gap:age": "old", "subgroup_gap:race b": "few"}, {"old", "few"}),
        ({"subgroup_gap:age": "old", "subgroup_gap": "the other"}, {"old", "the other"}),
        ({"subgroup_gap:*": "all"}, {"all"}),
    ],
)
def test_a_finding_on_two_groups_stands_until_both_are_accepted(accept, reasons):
    accepted = gap(BY_AGE + BY_RACE, accept).accepted
    assert (accepted and set(accepted.split("; "))) == reasons


def test_one_that_names_neither_of_two_is_refused_and_the_report_is_kept(tmp_path):
    with pytest.raises(InputError, match=r"subgroup_gap:(race B|age 80 and over)=REASON"):
        gap(BY_AGE + BY_RACE, {"subgroup_gap": "why"}, json=tmp_path / "out.json")
    report = json.loads((tmp_path / "out.json").read_text())
    [finding] = [each for each in report["findings"] if each["id"] == "subgroup_gap"]
    assert (report["verdict"], finding["accepted"]) == ("NOT RECOMMENDED", None)
    assert sorted(finding["about"]) == ["age 80 and over", "race B"]


@pytest.mark.parametrize("acceptance", ["no_skill:age", "low_score:age", "no_such:age"])
def test_a_name_does_not_make_a_finding_acceptable(acceptance):
    with pytest.raises(InputError, match=acceptance.partition(":")[0]):
        gap(BY_AGE, {acceptance: "why"})
