"""What everyday faults of the data do to decisions."""

import pytest
from attrs import evolve

from builders import known_risk, large_ward
from builders.by_hand import raised, section
from builders.known_risk import finding, true_risk
from builders.large_ward import effects
from superred_claims import sps


def test_data_faults_by_hand():
    units = sps.Threat(columns={"urea": sps.Rule(units={"mg/dL": 6}), "sodium": sps.Rule(units={"offset": [1, 5]})})
    report = known_risk.audit(true_risk, threat=units)
    faults = {(each["column"], each["fault"]): each for each in report.details["faults"]}
    before = true_risk(known_risk.TEST) >= 0.25
    assert faults["urea", "in mg/dL"]["flipped"] == pytest.approx(
        (before != (true_risk(known_risk.TEST.assign(urea=6 * known_risk.TEST.urea)) >= 0.25)).mean()
    )
    assert faults["lactate", "as zero"]["lost"] == pytest.approx(
        (true_risk(known_risk.TEST.assign(lactate=0)) < 0.25)[before & (known_risk.TEST.died == 1)].mean()
    )
    assert (faults["sodium", "in offset"]["flipped"], faults["urea", "blank"]["flipped"]) == (0, None)
    assert not finding(report, "fragile_to_data_faults").blocks


# Wrong inputs


@pytest.mark.parametrize(
    ("flipped", "lost", "shuffled", "fragile"),
    [(0.26, 0, 0.1, True), (0, 0.26, 0.1, True), (0.24, 0.24, 0, False), (0.39, 0.39, 0.2, False)],
)
def test_a_data_fault_stands_out_at_twice_what_another_patients_value_does(flipped, lost, shuffled, fragile):
    entries = [
        {"column": "pulse", "fault": "as zero", "flipped": flipped, "lost": lost},
        {"column": "pulse", "fault": "shuffled", "flipped": shuffled, "lost": shuffled},
    ]
    found = section("faults", {"entries": entries})
    assert (found.figures[-1].value, raised(found)) == (fragile, {})


@pytest.mark.parametrize(
    ("rule", "expected"),
    [
        (sps.Rule(tolerance=0.1), {}),
        (sps.Rule(may_blank=True), {"fragile_to_data_faults": "warns"}),
        (sps.Rule(units={"g": 0.001}), {"fragile_to_data_faults": "warns"}),
    ],
)
def test_a_data_fault_is_a_finding_only_if_the_threat_file_names_it(rule, expected):
    assert (
        effects(
            large_ward.audit("faults", profile=evolve(large_ward.PROFILE, threat=sps.Threat(columns={"lactate": rule})))
        )
        == expected
    )
