"""Groups of patients over time, and the search for misjudged ones."""

import numpy as np
import pandas as pd
import pytest
from scipy.stats import chi2_contingency

from builders.live_log import LOG, REFERENCE, check, found, monitor, spoilt
from superred import InputError
from superred_claims.sps.toolkit import GroupShares


def with_people(table):
    return table.assign(sex=np.where(table.index % 3, "M", "F"), payer=np.where(table.index % 5, "public", "private"))


WITH, ACCEPTED = with_people(LOG), with_people(REFERENCE)


def groups_named(report):
    return [[each.about[0][0] for each in period.findings if each.id == "subgroup_gap"] for period in report.periods]


def lower_for(column, level):
    return spoilt(log=WITH, risk=lambda t: t.risk.mask(t[column] == level, t.risk / 3))


def test_sound_groups_pass_with_their_own_figures():
    report, women = monitor(WITH, ACCEPTED), WITH.query("month == 3 and sex == 'F'")
    assert [each.status for each in report.periods] == ["passed"] * 3
    now = {name: pair[1] for name, pair in check(report, "subgroups")["details"]["subgroups"]["sex F"].items()}
    assert now == {
        "alert_rate": round((women.risk >= 0.3).mean(), 2),
        "observed_over_expected": round(women.died.sum() / women.risk.sum(), 2),
        "missed_events": round((women.risk[women.died == 1] < 0.3).mean(), 2),
    }


@pytest.mark.parametrize("options", [{}, {"drop": "sex"}, {"label": "none", "drop": "died"}])
def test_one_sexs_risks_are_named_at_once_with_or_without_outcomes(options):
    assert groups_named(monitor(lower_for("sex", "F"), ACCEPTED, **options)) == [[], [], ["sex F"]]


def test_a_further_column_is_compared_if_it_is_named():
    log = lower_for("payer", "private")
    assert groups_named(monitor(log, ACCEPTED, groups="payer"))[2] == ["payer private"]
    assert check(monitor(log, ACCEPTED, groups="none"), "subgroups")["status"] == "not assessed"
    with pytest.raises(InputError, match="'payer', which must be a column of both"):
        monitor(log.drop(columns="payer"), ACCEPTED, groups="payer")


def test_a_change_in_everyone_names_no_group():
    report = monitor(spoilt(log=WITH, risk=lambda t: t.risk / 2), ACCEPTED)
    assert (report.exit_status, groups_named(report)[2]) == (1, [])


@pytest.mark.parametrize("points", [False, True])
def test_one_groups_lost_outcomes_are_named_for_risks_and_points(points):
    log = spoilt(log=WITH, died=lambda t: t.died * ((t.sex == "M") | (t.index % 4 == 0)))
    tables, options = (log, ACCEPTED), {}
    if points:
        tables, options = (
            (each.assign(risk=(20 * each.risk).round()) for each in tables),
            {"score": True, "threshold": 6},
        )
    assert groups_named(monitor(*tables, **options)) == [[], [], ["sex F"]]


def test_a_mended_group_is_cleared_in_the_next_period():
    log = WITH.assign(risk=WITH.risk.mask((WITH.sex == "F") & (WITH.month < 3), WITH.risk / 3))
    report = monitor(log, ACCEPTED)
    assert (groups_named(report), report.exit_status) == ([["sex F"], ["sex F"], []], 0)


def test_a_group_of_ten_patients_is_never_named():
    log, reference = (each.assign(site=np.where(each.index % 1000 < 10, "Rare", "Main")) for each in (LOG, REFERENCE))
    report = monitor(log[:1000].assign(risk=log.risk.mask(log.site == "Rare", 0.99)), reference)
    assert "Rare" not in str(report.to_dict()) + report.to_html()


def lost_on_a_high_dose(table):
    return table.assign(died=table.died * (table.dose < 0.7))


def test_the_search_names_what_is_new_and_not_what_the_reference_showed():
    log = lost_on_a_high_dose(LOG)
    [finding] = [each for each in monitor(log).periods[-1].findings if each.id == "misjudged_patients"]
    assert finding.message.startswith("It overstates the risk where dose is")
    assert not any(found(monitor(log, lost_on_a_high_dose(REFERENCE))))


def test_the_z_of_a_group_is_the_g_tests_and_counts_patients():
    before, after = np.arange(400) < 100, np.arange(300) < 30
    expected = chi2_contingency([[100, 300], [30, 270]], correction=False, lambda_="log-likelihood").statistic
    for copies in (1, 7):
        old, new = (
            GroupShares.of(each.repeat(copies), np.zeros(len(each) * copies), 1, np.arange(len(each)).repeat(copies))
            for each in (before, after)
        )
        assert new.z(old) == pytest.approx([-np.sqrt(expected)])
        assert new.z(old, np.log((30 / 270) / (100 / 300))) == pytest.approx([0], abs=1e-5)


def test_groups_that_the_reference_lacks_are_no_pass():
    respelt = WITH.assign(sex=WITH.sex.map({"F": "Female", "M": "Male"}))
    with pytest.raises(InputError, match="no value of 'sex' is in both"):
        monitor(respelt, ACCEPTED, drop="sex")
    assert ("feed_broken", "sex") in found(monitor(respelt, ACCEPTED))[0]
    subgroups = check(monitor(WITH.replace({"F": "Female"}), ACCEPTED, drop="sex"), "subgroups")
    assert (subgroups["status"], "sex Female" in subgroups["summary"]) == ("unsettled", True)


def alerted(women, of_women, months=1):
    """Two in five of 2,000 men raise an alert in each month."""
    month = pd.DataFrame({"sex": ["F"] * women + ["M"] * 2000})
    month["risk"] = np.repeat([0.9, 0.1, 0.9, 0.1], [of_women, women - of_women, 800, 1200])
    return pd.concat([month.assign(month=1 + each) for each in range(months)])


@pytest.mark.parametrize(
    ("women", "alerts", "named"), [(2000, 460, [True] * 3), (2000, 540, [False] * 3), (24, 3, [False, False, True])]
)
def test_a_groups_odds_of_an_alert_must_halve_and_a_small_one_is_pooled(women, alerts, named):
    report = monitor(alerted(women, alerts, 3), alerted(2000, 800).drop(columns="month"), label=None)
    assert [each == ["sex F"] for each in groups_named(report)] == named


def test_one_groups_missed_events_are_named_though_its_alerts_and_events_hold():
    log = WITH.assign(month=1, died=WITH.died.mask(WITH.sex == "F", np.roll(WITH.died, 3)))
    [finding] = [each for each in monitor(log, ACCEPTED).periods[0].findings if each.id == "subgroup_gap"]
    assert finding.message.startswith("Patients with sex F have far more events without an alert")


@pytest.mark.parametrize("groups", [[], ["unit"]])
def test_a_column_that_the_reference_left_blank_shows_no_change(groups):
    log, reference = (
        each.assign(unit=each.ward, died=each.died.mask(each.ward == "icu", 0)).drop(columns="ward")
        for each in (LOG, REFERENCE)
    )
    report = monitor(log, reference.assign(unit=None), groups=groups)
    assert not any(found(report))
    assert any("the reference leaves them blank: unit" in each for each in report.notes)
