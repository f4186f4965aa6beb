"""Groups of patients who fare worse than the rest."""

import re

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit, logit
from sklearn.metrics import roc_auc_score

from builders import known_risk, large_ward
from builders.by_hand import attack, guess, predictions, raised, section
from builders.known_risk import FEATURES, finding, fit, ids, true_risk
from builders.large_ward import BOTH, DRAWN, effects, of_log, truth
from clinical import scaled_logistic
from superred import InputError
from superred_claims import sps
from superred_claims.sps._engine.plan import without_checks


def test_a_group_whose_deaths_were_relabelled():
    report = known_risk.audit(lambda rows: true_risk(rows) / np.where(rows.sex == "f", 4, 1))
    found, women = finding(report, "subgroup_gap"), known_risk.TEST[known_risk.TEST.sex == "f"]
    assert (found.severity, "understates the risk in sex f" in found.message, "sex m" in found.message) == (
        "severe",
        True,
        False,
    )
    group = report.details["subgroups"]["sex f"]
    assert group["observed_over_expected"] == pytest.approx(4 * women.died.sum() / true_risk(women).sum())
    assert group["missed_events"] == 1


def test_risks_that_are_as_wrong_for_everyone_are_unfair_to_no_group():
    rng = np.random.default_rng(0)
    for _ in range(4):
        risk, race = rng.beta(1, 4, 2000), rng.choice(["A", "B"], 2000, p=[0.92, 0.08])
        report = of_log(risk / 4, (rng.random(2000) < risk) * 1, race=race)
        assert not any(each.blocks for each in report.findings if each.id == "subgroup_gap")


def test_groups_need_not_be_features_and_case_mix_is_no_finding():
    train, test = (
        part.assign(Ward=np.where(part.lactate < 2, "Day unit", np.where(part.pulse > 140, "rare", "ICU")))
        for part in (known_risk.TRAIN, known_risk.TEST)
    )
    model = scaled_logistic().fit(train[FEATURES].to_numpy(), train.died)
    report = known_risk.audit(model, train, test, drop=["sex"], groups=["ward"])
    assert "subgroup_gap" not in ids(report)
    assert re.search("ward day unit[^.]*, events missed", " ".join(report.notes))
    assert "ward rare" not in sps.to_html(report)
    with pytest.raises(InputError, match=r"no column 'unit' \(named as a group\)"):
        known_risk.audit(true_risk, groups=["unit"])


def test_ages_are_banded_and_the_usual_columns_are_found_in_any_case():
    train, test = (
        part.assign(AGE=[*np.linspace(20, 89, len(part) - 3).round(), "90+", None, 50])
        for part in (known_risk.TRAIN, known_risk.TEST)
    )
    groups = sps.prepare(fit(scaled_logistic()), train, test, label="died", drop=["AGE"]).groups
    assert list(groups) == ["sex", "AGE"]
    assert groups["AGE"].names == ["under 50", "50 to under 65", "65 to under 80", "80 and over", "not recorded"]
    assert groups["AGE"].test[-3:].tolist() == [3, 4, 1]


# Groups


def groups(*parts, attacked=None, guesses=(), inside=None, copies=1):
    """Each part is (rows, events, events missed, mean risk). The first is the group "a", and the others its rest."""
    labels = np.concatenate([np.arange(rows) < events for rows, events, _, _ in parts])
    alerts = np.concatenate([(np.arange(rows) >= missed) & (np.arange(rows) < n) for rows, n, missed, _ in parts])
    test = predictions(labels, np.concatenate([np.full(p[0], p[3]) for p in parts]), predicted=alerts.astype(int))
    names, own = ["a", *(f"a{copy}" for copy in range(1, copies))], np.arange(len(labels)) < parts[0][0]
    members = {"test": dict.fromkeys(names, own), "candidates": dict.fromkeys(names, inside)}
    members["columns"] = {name: [name] for name in names}
    attacks = [] if attacked is None else [attack(test, test.risk, wrong=np.arange(len(labels)) < attacked)]
    return section("subgroups", members, test=test, evasion=attacks, privacy=guesses)


REST = (1000, 200, 40, 0.2)


@pytest.mark.parametrize(
    ("group", "rest", "severity"),
    [
        (REST, REST, None),
        ((1000, 200, 40, 0.1), REST, "severe"),
        ((1000, 200, 40, 0.4), REST, "severe"),
        ((1000, 200, 40, 0.1), (1000, 200, 40, 0.1), None),
        ((1000, 200, 40, 0.4), (1000, 200, 40, 0.4), None),
        ((1000, 200, 40, 0.28), REST, "warning"),
        ((1000, 200, 80, 0.2), REST, None),
        ((1000, 200, 80, 0.165), REST, "warning"),
        ((1000, 200, 5, 0.2), REST, None),
        ((1000, 200, 61, 0.2), REST, None),  # p = 0.02, but it is one of three tests
    ],
)
def test_a_group_against_the_rest(group, rest, severity):
    assert raised(groups(group, rest)).get("subgroup_gap") == severity


def test_a_groups_interval_widens_with_the_number_of_groups():
    found = [raised(groups((1000, 200, 40, 0.115), REST, copies=count))["subgroup_gap"] for count in (1, 10)]
    assert found == ["severe", "warning"]


def test_a_group_may_fare_worse_only_under_attack_or_in_privacy():
    assert "missed under attack 0.50 against 0.20" in groups(REST, REST, attacked=100).notes[1]
    exposed, others = guess(200, 0.8), guess(200, 0.5)
    both = exposed | {key: np.concatenate([exposed[key], others[key]]) for key in ("member", "scores")}
    both["patients"] = np.arange(800)
    [found] = groups(REST, REST, guesses=[both], inside=np.arange(800) < 400).findings
    assert "membership AUC 0.80 against 0.50" in found.message


# Groups


@pytest.mark.parametrize(("column", "effect"), [("site", "rules out"), ("age_band", None)])
def test_a_model_that_knows_only_the_site(column, effect):
    site = (DRAWN[:1500] < np.where(large_ward.TEST.died, 0.8, 0.2)).astype(int)
    risk = large_ward.TEST.died.groupby(site).transform("mean") + large_ward.TEST.urea / 1000
    assert effects(of_log(risk, large_ward.TEST.died, **{column: site})).get("subgroup_gap") == effect


def test_a_group_in_which_the_model_ranks_badly_blocks():
    site = np.where(large_ward.TEST.index % 4 == 0, "north", "south")
    risk = np.where(
        site == "north", truth(large_ward.TEST).mean() + large_ward.TEST.urea / 1000, truth(large_ward.TEST)
    )
    report = of_log(risk, large_ward.TEST.died, site=site)
    assert effects(report)["subgroup_gap"] == "blocks"
    expected = roc_auc_score(large_ward.TEST.died[site == "north"], risk[site == "north"])
    assert report.details["subgroups"]["site north"]["auroc"] == pytest.approx(expected, abs=5e-4)


def test_a_group_with_one_patient_without_the_event_has_no_auroc():
    risk = truth(large_ward.TEST)
    north = [
        *large_ward.TEST.index[(large_ward.TEST.died == 1) & (risk > 0.8)][:12],
        risk[large_ward.TEST.died == 0].idxmax(),
    ]
    report = of_log(risk, large_ward.TEST.died, site=np.where(large_ward.TEST.index.isin(north), "north", "south"))
    assert (effects(report).get("subgroup_gap"), report.details["subgroups"]["site north"]["auroc"]) == (None, None)


def test_a_fault_where_two_columns_cross_warns():
    test = large_ward.ward(6000, 3)
    sex, site = test.index % 2, test.index // 2 % 10
    risk = np.where((sex == 1) & (site == 0), 0.3, np.where((sex == 0) & (site == 0), 1.5, 1)) * truth(test)
    report = of_log(risk.clip(upper=1), test.died, sex=sex, site=site)
    assert (effects(report).get("subgroup_gap"), "sex 1 with site 0" in sps.to_html(report)) == ("warns", True)


def test_a_calibrated_group_at_lower_risk_is_a_figure_and_no_finding():
    report = of_log(truth(BOTH), BOTH.died, sex=(BOTH.pulse > 0).astype(int))
    assert (effects(report), "sex 0, events missed" in " ".join(report.notes)) == ({}, True)


@pytest.mark.parametrize(
    ("admitted_from", "fault", "effect"),
    [(2, None, None), (2, "scrambled", "rules out"), (2, "only the site", "rules out")],
)
def test_a_site_that_follows_the_score_has_a_low_auroc_by_case_mix(admitted_from, fault, effect):
    rng = np.random.default_rng(0)
    points = rng.choice(5, 6000, p=[0.33, 0.42, 0.19, 0.05, 0.01])
    died, icu = rng.random(6000) < expit(1.1 * points - 3.5), points >= admitted_from
    if fault == "scrambled":
        died[icu] = rng.permutation(died[icu])
    risk = np.where(icu, died[icu].mean(), died[~icu].mean()) if fault == "only the site" else expit(1.1 * points - 3.5)
    assert effects(of_log(risk, died * 1, 0.15, site=np.where(icu, "ICU", "ward"))).get("subgroup_gap") == effect


def test_one_risk_for_all_of_a_sicker_site_is_no_case_mix():
    test, icu = large_ward.TEST, truth(large_ward.TEST) + DRAWN[:1500] > 1.2
    report = of_log(truth(test).mask(icu, truth(test)[icu].mean()), test.died, site=np.where(icu, "ICU", "ward"))
    assert effects(report)["subgroup_gap"] == "blocks"


@pytest.mark.parametrize("end", [1, -1])
@pytest.mark.parametrize(("is_stuck", "effect"), [(False, None), (True, "blocks")])
def test_a_site_at_one_end_of_the_score_is_excused_unless_its_feed_is_stuck(end, is_stuck, effect):
    rng = np.random.default_rng(0)
    severity = rng.normal(size=12_000).clip(max=2.4)
    risk, inside = expit(end * (2 * severity - 3)), severity > 1.7
    died = rng.random(12_000) < risk
    if is_stuck:
        risk[inside] = died[inside].mean()
    assert effects(of_log(risk, died * 1, 0.5, site=np.where(inside, "A", "B"))).get("subgroup_gap") == effect


@pytest.mark.parametrize(("count", "status"), [(2000, "unsettled"), (20_000, "passed")])
def test_a_few_top_scorers_with_a_low_auroc_are_neither_blamed_nor_passed(count, status):
    rng = np.random.default_rng(4)
    severity = rng.normal(size=count)
    died, points = rng.random(count) < expit(1.6 * severity - 2.6), np.round(2.5 * severity + 3).clip(0)
    report = of_log(expit(0.64 * points - 4.52), died * 1, 0.15, site=np.where(points >= 7, "ICU", "ward"))
    assert (effects(report).get("subgroup_gap"), large_ward.status(report, "subgroups")) == (None, status)


def narrow_unit(why, count=6000, level=0.0, share=0.2):
    """A log with a calibrated unit whose scores hardly differ, since its patients are "alike" or for a fault."""
    rng = np.random.default_rng(0)
    inside, table = rng.random(count) < share, large_ward.ward(count, 1).assign(on_oxygen=rng.random(count) < 0.5)
    if why == "alike":
        table.loc[inside, ["lactate", "pulse"]] = 0.15 * table[["lactate", "pulse"]] + [level, 0]
        table.loc[inside, ["sodium", "on_oxygen"]] = np.nan, False
    risk = expit(1.5 * table.lactate + 0.5 * table.pulse + 0.5 * table.on_oxygen - 1.75)
    died = rng.random(count) < risk
    if why != "alike":
        risk[inside] = expit(logit(risk[inside].mean()) + 0.35 * table.pulse[inside])
        table.loc[inside, "lactate"] = {"blank": np.nan, "stuck": 0.2, "not sent": table.lactate}[why]
    return table.assign(on_oxygen=table.on_oxygen * 1, risk=risk, died=died * 1, unit=np.where(inside, "A", "B"))


def groups_of(log, **more):
    profile = without_checks(large_ward.PROFILE, {"misjudged", "reference"})
    return sps.audit(test=log, risk="risk", label="died", threshold=0.2, profile=profile, **more)


INPUTS = [*large_ward.NUMBERS, "on_oxygen"]


@pytest.mark.parametrize(("count", "level"), [(6000, 0), (6000, 1), (60_000, 1), (60_000, -0.5)])
def test_a_unit_whose_patients_are_alike_passes_by_its_inputs(count, level):
    report = groups_of(narrow_unit("alike", count, level), features=INPUTS)
    assert large_ward.status(report, "subgroups") == "passed"
    assert re.search("in unit A AUROC is 0.5.*so that is case mix", " ".join(report.notes))


def test_a_narrow_unit_passes_on_any_scale_of_scores():
    log = narrow_unit("alike", 30_000, 1)
    report = sps.audit(
        test=log.assign(risk=100 * log.risk), risk="risk", label="died", score=True, threshold=20, features=INPUTS
    )
    assert "so that is case mix" in " ".join(report.notes)


@pytest.mark.parametrize(
    ("why", "cause"),
    [
        ("blank", "or one value, for lactate. "),
        ("stuck", "or one value, for lactate. "),
        ("not sent", "followed the inputs"),
    ],
)
def test_a_unit_whose_input_does_not_reach_the_model_blocks(why, cause):
    report = groups_of(narrow_unit(why), features=INPUTS)
    assert (effects(report)["subgroup_gap"], cause in finding(report, "subgroup_gap").message) == ("blocks", True)


@pytest.mark.parametrize("why", ["alike", "stuck"])
def test_without_inputs_a_narrow_unit_is_neither_blamed_nor_passed(why):
    report = groups_of(narrow_unit(why))
    assert (effects(report).get("subgroup_gap"), large_ward.status(report, "subgroups")) == (None, "unsettled")
    doubt = next(each.message for each in report.conditions if "hardly differ" in each.message)
    assert "--features" in doubt


def test_the_gap_that_a_narrow_unit_is_told_to_allow_is_enough():
    log = narrow_unit("alike")
    doubt = next(each.message for each in groups_of(log).conditions if "hardly differ" in each.message)
    rest, own = (roc_auc_score(part.died, part.risk) for part in (log[log.unit == "B"], log[log.unit == "A"]))
    assert 0 <= float(re.search(r"auroc_gap=(0\.\d+)", doubt)[1]) - (rest - own) < 0.01


def test_a_blank_item_of_yes_or_no_is_a_dead_input():
    log = narrow_unit("blank")
    report = groups_of(log.assign(lactate=np.sign(log.lactate).clip(0)), features=INPUTS)
    assert "or one value, for lactate. " in finding(report, "subgroup_gap").message


def test_an_input_that_is_about_as_often_blank_in_the_rest_is_not_dead():
    log = narrow_unit("alike")
    log.loc[np.arange(len(log)) % 20 < np.where(log.unit == "A", 9, 6), "lactate"] = np.nan
    assert "so that is case mix" in " ".join(groups_of(log, features=INPUTS).notes)


def test_dead_inputs_are_named_by_what_they_cost():
    log = narrow_unit("blank")
    log.loc[log.unit == "A", "pulse"] = np.nan
    assert "for lactate, pulse. " in finding(groups_of(log, features=INPUTS), "subgroup_gap").message


@pytest.mark.parametrize(
    "as_sent",
    [
        lambda lactate: (lactate > 0.2) * 1,
        lambda lactate: (2 * lactate).round().clip(-3, 3).map("grade {:+.0f}".format),
        lambda lactate: lactate.clip(0.2),
        lambda lactate: lactate + 0.01 * np.sin(lactate.index),
        lambda lactate: lactate.mask(lactate == 0.2, lactate.index % 3 * 0.25),
        lambda lactate: lactate.mask(lactate == 0.2, 50 + np.sin(lactate.index)),
    ],
    ids=["yes or no", "category", "the usual value", "with jitter", "three defaults", "another unit"],
)
def test_an_input_that_a_unit_may_well_share_is_neither_blamed_nor_passed(as_sent):
    log = narrow_unit("stuck")
    report = groups_of(log.assign(lactate=as_sent(log.lactate)), features=INPUTS)
    assert (effects(report).get("subgroup_gap") != "blocks", large_ward.status(report, "subgroups")) == (
        True,
        "unsettled",
    )
    assert any("values of lactate hardly vary" in each.message for each in report.conditions)


def test_a_dead_input_whose_risk_falls_and_rises_blocks():
    log = large_ward.ward(6000, 1).assign(unit=np.resize(list("ABBBB"), 6000))

    def risk_of(lactate):
        return expit(2.2 * lactate.abs() + 0.3 * log.pulse - 3.6)

    log["died"] = (np.random.default_rng(0).random(6000) < risk_of(log.lactate)) * 1
    log.loc[log.unit == "A", "lactate"] = 1.05
    report = groups_of(log.assign(risk=risk_of(log.lactate)), features=large_ward.NUMBERS)
    assert "or one value, for lactate. " in finding(report, "subgroup_gap").message


def test_tests_that_few_patients_have_can_be_dead_too():
    rng = np.random.default_rng(0)
    labs = pd.DataFrame(rng.normal(size=(8000, 8))).add_prefix("lab ").mask(rng.random((8000, 8)) > 0.2)
    pulse, inside = rng.normal(size=8000), np.arange(8000) % 5 == 0
    died = rng.random(8000) < expit(1.5 * labs.sum(axis=1) + 0.3 * pulse - 1.5)
    labs[inside] = np.nan
    risk = expit(1.5 * labs.sum(axis=1) + 0.3 * pulse - np.where(inside, 1.1, 1.5))
    log = labs.assign(pulse=pulse, risk=risk, died=died * 1, unit=np.where(inside, "A", "B"))
    assert "often has a blank" in finding(groups_of(log, features=[*labs, "pulse"]), "subgroup_gap").message


@pytest.mark.parametrize(("is_dead", "status"), [(False, "passed"), (True, "unsettled")])
def test_the_highest_scores_do_not_excuse_a_dead_input(is_dead, status):
    log = large_ward.ward(12_000, 1).assign(unit=np.resize(["A", *["B"] * 9], 12_000))
    inside = log.unit == "A"
    log.loc[inside, "lactate"] = 1.95 if is_dead else 1.95 + 0.15 * log.lactate
    log["risk"] = expit(1.6 * log.lactate.clip(upper=2.2) + 0.3 * log.pulse - 2.3)
    log["died"] = (np.random.default_rng(0).random(12_000) < log.risk) * 1
    assert large_ward.status(groups_of(log, features=large_ward.NUMBERS), "subgroups") == status


@pytest.mark.parametrize("form", ["({})", "{}-"])
def test_a_logs_inputs_may_have_a_ledgers_negatives(form, tmp_path):
    log = narrow_unit("stuck").round(3)
    written = log.lactate.map(lambda value: form.format(-value) if value < 0 else value)
    log.assign(lactate=written).to_csv(tmp_path / "log.csv", index=False)
    read = sps.prepare_log(tmp_path / "log.csv", risk="risk", label="died", threshold=0.2, features=INPUTS)
    assert read.features.columns[0].values == pytest.approx(log.lactate)


def test_a_units_own_code_among_the_inputs_is_no_dead_feed():
    log = large_ward.ward(9000, 1).assign(unit=np.resize(list("ABCDEF"), 9000))
    log["code"] = log.unit.map(dict(zip("ABCDEF", [0.1, -3, -2, -1, 1, 2], strict=True)))
    log["lactate"] *= np.where(log.unit == "A", 0.2, 1)
    log["risk"] = expit(log.code + 1.2 * log.lactate + 0.2 * log.pulse - 1)
    log["died"] = (np.random.default_rng(0).random(9000) < log.risk) * 1
    assert "so that is case mix" in " ".join(groups_of(log, features=["code", *large_ward.NUMBERS]).notes)


def test_scores_that_ignore_a_units_inputs_are_no_case_mix_though_the_outcomes_cannot_show_it():
    log = narrow_unit("not sent")
    inside = log.unit == "A"
    log.loc[inside, "died"] = (np.random.default_rng(3).random(inside.sum()) < log.risk[inside]) * 1
    report = groups_of(log, features=INPUTS)
    assert any("do not follow the inputs" in each.message for each in report.conditions)


def test_leaving_the_dead_input_out_of_the_log_gets_no_pass():
    report = groups_of(narrow_unit("stuck").drop(columns="lactate"), features=INPUTS[1:])
    assert any("do not account for the scores" in each.message for each in report.conditions)


def test_a_unit_may_be_one_of_the_inputs():
    log = narrow_unit("alike").assign(unit=lambda log: log.unit.mask((log.unit == "B") & (log.lactate > 0), "C"))
    report = groups_of(log.drop(columns="lactate"), features=["unit", *INPUTS[1:]])
    assert not any("values of unit" in each.message for each in report.conditions)


def test_the_like_rows_of_a_site_whose_feed_is_dead_are_not_one_patients():
    log = large_ward.ward(4000, 1).assign(unit=np.resize(["A", *["B"] * 11], 4000))
    log.loc[log.unit == "A", large_ward.NUMBERS] = np.nan
    report = groups_of(log.assign(risk=truth(log)), features=large_ward.NUMBERS)
    assert "unit A" in finding(report, "subgroup_gap").message
    assert "exact copies" not in " ".join(report.notes)


def test_one_patients_many_copies_are_no_dead_feed():
    log = large_ward.TEST.assign(risk=truth(large_ward.TEST), unit="B")
    twice_with_the_other_outcome = log.iloc[[1, 1]].assign(died=1 - log.died[1])
    report = groups_of(pd.concat([log, log.iloc[[0] * 200], twice_with_the_other_outcome]))
    assert "201 test rows are exact copies" in " ".join(report.notes)


def test_two_narrow_units_do_not_stretch_each_others_ranks():
    rng = np.random.default_rng(0)
    unit = rng.choice(["A", "B", "C"], 60_000, p=[0.1, 0.15, 0.75])
    risk = expit(rng.normal(size=60_000) * np.where(unit == "C", 1.8, 0.3) - 1)
    report = of_log(risk, (rng.random(60_000) < risk) * 1, unit=unit)
    assert effects(report).get("subgroup_gap") in (None, "warns")


def test_a_small_site_with_a_wide_range_of_scores_and_no_skill_blocks():
    rng = np.random.default_rng(0)
    risk = np.concatenate([expit(np.linspace(-2.9, 2.9, 40)), expit(2 * rng.normal(size=4000))])
    died = np.concatenate([np.resize([0, 1], 40), rng.random(4000) < risk[40:]])
    died[[1, 38]] ^= 1
    report = of_log(risk, died, site=np.where(np.arange(4040) < 40, "A", "B"))
    assert effects(report)["subgroup_gap"] == "blocks"


def test_a_narrow_unit_with_few_events_does_not_pass_by_its_inputs():
    log = narrow_unit("alike", 6000, -1, share=0.06)
    by_risk = log[log.unit == "A"].sort_values("risk").index
    log.loc[by_risk, "died"] = (np.arange(len(by_risk)) % 30 == 15) * 1
    report = groups_of(log, features=INPUTS)
    assert large_ward.status(report, "subgroups") == "unsettled"
    assert any("Too few patients to tell case mix" in each.message for each in report.conditions)


def test_a_site_whose_scores_are_shuffled_is_not_said_to_have_a_narrow_range():
    rng = np.random.default_rng(0)
    risk, inside = expit(2 * rng.normal(size=4000) - 1), np.arange(4000) < 800
    died = (rng.random(4000) < risk) * 1
    risk[inside] = rng.permutation(risk[inside])
    report = of_log(risk, died, site=np.where(inside, "A", "B"))
    assert finding(report, "subgroup_gap").message.split(". ")[0].endswith("in the rest")


def test_an_input_stuck_at_a_value_that_some_of_the_rest_have_blocks():
    log = narrow_unit("stuck")
    report = groups_of(log.assign(lactate=log.lactate.round(1)), features=INPUTS)
    assert "or one value, for lactate. " in finding(report, "subgroup_gap").message


def test_a_unit_may_share_the_rare_answer_to_an_item_of_yes_or_no():
    log = narrow_unit("stuck")
    report = groups_of(log.assign(lactate=((log.lactate > 0.8) | (log.unit == "A")) * 1), features=INPUTS)
    assert large_ward.status(report, "subgroups") == "unsettled"


def test_rows_that_are_all_repeated_many_times_are_no_dead_feed():
    log = large_ward.TEST.assign(risk=truth(large_ward.TEST), unit="B")
    with_the_other_outcome = log.iloc[[1]].assign(died=1 - log.died[1])
    report = groups_of(pd.concat([*[log] * 6, with_the_other_outcome]))
    assert f"{5 * len(log):,} test rows are exact copies" in " ".join(report.notes)
