"""The search for patients whose risks are wrong."""

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from attrs import evolve
from scipy.special import expit, logit

from builders import large_ward
from superred import InputError
from superred_claims import sps
from superred_claims._tables.times import read_times
from superred_claims.sps._checks.cohort import misjudged
from superred_claims.sps._stats.ranks import risks_by_rank
from superred_claims.sps._subjects.log.stays import Stays
from superred_claims.sps.toolkit import Column, Hit, Outcomes, distinct_hits, search

INPUTS = ["lactate", "pulse", "ward"]


def log(odds_ratio=lambda rows: 1, count=3000, seed=0):
    rng = np.random.default_rng(seed)
    table = pd.DataFrame(rng.normal(size=(count, 2)).round(2), columns=INPUTS[:2])
    table = table.assign(ward=rng.choice(["CSRU", "Medical", "Trauma", "Cardiac"], count))
    table["risk"] = expit(1.3 * table.lactate + 0.6 * table.pulse - 1.2).round(5)
    return table.assign(died=(rng.random(count) < expit(logit(table.risk) + np.log(odds_ratio(table)))).astype(int))


def after_surgery(rows):
    return np.where(rows.ward == "CSRU", 0.2, 1.2)


def audit(table, **options):
    usual = {"risk": "risk", "threshold": 0.25, "features": INPUTS, "independent": True, "profile": large_ward.PROFILE}
    return sps.audit(test=table, label="died", **usual | options)


def sure(report):
    return [each for each in report.details["misjudged"] if each["weight"] == "sure"]


def test_true_risks_pass():
    report = audit(log())
    assert (report.answers["clinical"], report.details["misjudged"]) == ("passed", [])


def test_the_patients_are_named_as_the_table_spells_them_with_their_counts():
    table = log(after_surgery)
    inside = table[table.ward == "CSRU"]
    report = audit(table)
    sentence = (
        f"It overstates the risk where ward is CSRU: {inside.risk.sum():.0f} events were expected, "
        f"and there were {inside.died.sum()}."
    )
    [finding] = [each for each in report.findings if each.id == "misjudged_patients"]
    assert (finding.message.startswith(sentence), finding.blocks, finding.rules_out) == (True, True, False)
    assert report.answers["clinical"] == "open"


def test_a_pair_is_found_where_neither_column_shows_it_alone():
    [first, *_] = sure(audit(log(lambda rows: np.where((rows.pulse > 0) == (rows.ward < "D"), 3, 1 / 3), 6000)))
    assert ("pulse" in first["who"], "ward" in first["who"]) == (True, True)


def test_blanks_are_a_set_of_their_own():
    table = log(lambda rows: np.where(rows.index % 8 == 0, 5, 1))
    [first, *_] = sure(audit(table.assign(pulse=table.pulse.mask(table.index % 8 == 0))))
    assert (first["who"], first["direction"]) == ("pulse is blank", "understates")


@pytest.mark.parametrize(("odds_ratio", "is_found"), [(1.35, False), (1 / 1.35, False), (1.9, True), (1 / 1.9, True)])
def test_odds_within_the_limit_are_no_finding_however_many_patients_show_them(odds_ratio, is_found):
    table = log(lambda rows: np.where(rows.ward == "CSRU", odds_ratio, 1), 40_000)
    assert bool(sure(audit(table))) == is_found


def test_a_lesser_hit_is_shown_and_blocks_nothing():
    table = log(after_surgery)
    report = audit(table, set={"misjudged.level": 1e-300})
    [check] = [each for each in report.sections if each.name == "misjudged"]
    assert (check.status, "Worth a look: It overstates the risk where ward is CSRU" in check.section.summary) == (
        "passed",
        True,
    )


def test_the_order_of_rows_and_columns_and_repeated_rows_change_nothing():
    table = log(lambda rows: np.where(rows.pulse > 1, 2.6, 1), 2000).rename_axis("patient_id").reset_index()
    found = audit(table).details["misjudged"]
    assert found
    assert audit(table.sample(frac=1, random_state=0), features=INPUTS[::-1]).details["misjudged"] == found
    repeated = audit(pd.concat([table] * 3)).details["misjudged"]
    assert [(each["who"], each["weight"], each["patients"]) for each in repeated] == [
        (each["who"], each["weight"], each["patients"]) for each in found
    ]


def test_one_long_stay_is_no_set_of_patients():
    table = log(count=1000).rename_axis("patient_id").reset_index()
    unlucky = table[table.died == 1].nsmallest(3, "risk")
    assert not sure(audit(pd.concat([table, *[unlucky] * 100])))


def test_a_column_that_may_be_no_input_leaves_the_answer_open_and_asks():
    table = log()
    table["length_of_stay"] = np.random.default_rng(1).poisson(4 + 3 * table.died)
    report = audit(table, features=None)
    assert (report.answers["clinical"], report.findings) == ("open", ())
    assert "--features" in report.conditions[0].message
    for told in ({"features": INPUTS}, {"features": "none"}, {"features": None, "drop": ["length_of_stay"]}):
        assert audit(table, **told).answers["clinical"] == "passed"


def test_a_group_is_a_finding_without_features():
    table = log(after_surgery).rename(columns={"ward": "unit"})
    assert sure(audit(table, features=None))[0]["who"] == "unit is CSRU"


def test_without_features_an_age_is_searched_within_its_bands_too():
    age = np.random.default_rng(1).integers(18, 101, 6000)
    table = log(lambda rows: np.where(age > 96, 5, np.where(age >= 80, 0.75, 1)), 6000).assign(age=age)
    report = audit(table, features=None)
    assert [(each["weight"], each["columns"]) for each in report.details["misjudged"]] == [("doubtful", ["age"])]
    assert report.answers["clinical"] == "open"


def test_ids_and_times_are_not_searched_and_a_stray_word_stops_nothing(tmp_path):
    table = log().sort_values("died").reset_index(drop=True)
    table = table.assign(order_id=table.index + 10**6, scored_at=table.index, note=table.pulse.astype(object))
    table.loc[5, "note"] = "haemolysed"
    table.to_csv(tmp_path / "log.csv", index=False)
    assert audit(tmp_path / "log.csv", features=None).answers["clinical"] == "passed"


def test_a_column_that_a_function_does_not_read_is_no_finding():
    test = large_ward.TEST.assign(stay=np.random.default_rng(0).poisson(4 + 4 * large_ward.TEST.died))
    report = large_ward.audit("misjudged", train=None, test=test)
    assert (large_ward.status(report, "misjudged"), report.findings) == ("unsettled", ())


def test_points_go_through_the_same_search():
    table = log(after_surgery)
    report = audit(table.assign(risk=(5 * logit(table.risk)).round()), score=True, threshold=-5)
    assert sure(report)[0]["who"] == "ward is CSRU"


def test_a_count_of_up_to_ten_is_withheld():
    table = log(lambda rows: np.where(rows.ward == "CSRU", 0.015, 1))
    assert 0 < table.died[table.ward == "CSRU"].sum() <= 10
    [first, *_] = sure(report := audit(table))
    assert (first["events"], first["odds_ratio"]) == (None, None)
    assert "there were far fewer" in str(report.conditions)


def test_the_test_is_that_of_a_regression_with_an_offset():
    table = log(after_surgery, 400)
    rows = (table.ward == "CSRU").to_numpy()
    outcomes = Outcomes(table.died.to_numpy(), table.risk.to_numpy(), np.ones(400), np.arange(400))
    model = sm.GLM(table.died[rows], np.ones(rows.sum()), sm.families.Binomial(), offset=logit(table.risk[rows]))
    fit = model.fit()
    assert outcomes.shift(rows) == pytest.approx(fit.params.iloc[0], abs=1e-5)
    dispersion = max(1, (fit.resid_response**2).sum() / (fit.mu * (1 - fit.mu)).sum())
    root = np.sqrt(2 * (fit.llf - model.loglike(np.array([-0.4]))) / dispersion)
    assert outcomes.z(rows, -0.4) == pytest.approx(-root, rel=0.02)


@pytest.mark.faithfulness
def test_saps_overstates_the_risk_after_cardiac_surgery(shared):
    table = pd.read_csv(shared("clinical/icu2012.csv.gz")).query("set == 'c'")
    report = sps.audit(test=table, risk="saps", score=True, threshold=16, label="died", profile=large_ward.PROFILE)
    [first, *_] = sure(report)
    assert (first["who"], first["direction"], first["events"]) == ("unit is CSRU", "overstates", 45)
    assert first["expected"] == pytest.approx(152, rel=0.05)


def counted(*wards):
    """A log of units with so many patients and events, at stated risks of about a half."""
    parts = [pd.DataFrame({"unit": name, "died": np.arange(rows) < events}) for name, rows, events in wards]
    table = pd.concat(parts, ignore_index=True).astype({"died": int})
    return table.assign(risk=np.random.default_rng(0).uniform(0.49, 0.51, len(table)))


def test_a_count_that_shields_a_small_group_is_withheld_too():
    [first] = sure(audit(counted(("a", 14, 7), ("b", 200, 30), ("c", 400, 200), ("d", 400, 200)), features="none"))
    assert (first["who"], first["events"]) == ("unit is b", None)
    [first] = sure(audit(counted(("a", 24, 12), ("b", 200, 30), ("c", 400, 200), ("d", 400, 200)), features="none"))
    assert (first["who"], first["events"]) == ("unit is b", 30)


def test_a_set_that_is_a_group_but_for_a_few_patients_is_not_counted():
    table = counted(("a", 200, 20), ("b", 400, 200), ("c", 14, 7), ("d", 30, 15))
    table["sedated"] = table.index.isin(range(8, 200)).astype(int)
    [first, *_] = sure(audit(table, features=["sedated"]))
    assert (first["who"], first["patients"], first["events"]) == ("sedated is 1", None, None)


def test_weighted_events_are_called_an_estimate():
    table = log(after_surgery)
    table["died"] = table.died.mask((table.risk < 0.25) & (table.index % 2 == 0))
    assert "and there were an estimated" in str(audit(table, blank_label="unreviewed").conditions)


@pytest.mark.parametrize("name", ["gcs_day_1", "prothrombin_time"])
def test_a_measurement_that_sounds_like_a_time_is_searched(name):
    table = log(lambda rows: np.where(rows.pulse > 1.3, 6, 1)).rename(columns={"pulse": name})
    assert name in audit(table, features=None).details["misjudged"][0]["who"]


@pytest.mark.parametrize(("events", "weights"), [(68, ["sure"]), (76, ["lesser"]), (79, [])])
def test_the_odds_must_be_beyond_the_limit_at_one_in_a_hundred(events, weights):
    """Against 40 of 100, a half needs 28 events or fewer. The best of ten halves has about 6 under their mean."""
    table = counted(("a", 200, events), ("b", 800, 400)).assign(risk=0.5)
    found = audit(table, features="none", set={"seed": 0}).details["misjudged"]
    assert [each["weight"] for each in found] == weights


def hits_in(table, *columns):
    outcomes = Outcomes(table.died.to_numpy(), table.risk.to_numpy(), np.ones(len(table)), np.arange(len(table)))
    return search(outcomes, columns, 1.5, 0, 5)


@pytest.mark.parametrize(("size", "is_found"), [(19, False), (50, True)])
def test_a_set_needs_twenty_patients_in_the_half_that_chooses_it(size, is_found):
    table = counted(("a", size + 5, 0), ("b", 1000, 500))
    hits = hits_in(table, Column("unit", (table.unit == "a").to_numpy(float)))
    assert any(each.beyond < 0.01 for each in hits) == is_found


def test_a_set_is_tested_only_on_patients_who_had_no_part_in_choosing_it():
    table = counted(("a", 400, 200))
    noise = np.random.default_rng(1).normal(size=(60, len(table)))
    assert np.median([each.differs for each in hits_in(table, *(Column("x", each) for each in noise))]) > 0.2


def test_two_surprises_are_too_few():
    def z(events):
        labels = (np.arange(50) < events).astype(int)
        return Outcomes(labels, np.full(50, 1e-5), np.ones(50), np.arange(50)).z(np.ones(50, bool), 0)

    assert (z(2), z(4) > 5) == (0, True)


def test_values_outside_the_training_range_and_a_default_value_are_sets():
    table = counted(("a", 60, 0), ("b", 2000, 1000))
    values = np.random.default_rng(0).uniform(1, 2, len(table))
    for odd, who in ((np.resize([0, 3], 60), "x is outside its training range"), (np.full(60, 1.5), "x is 1.5")):
        column = Column("x", np.concatenate([odd, values[60:]]), trained_on=(1, 2))
        assert str(distinct_hits(hits_in(table, column))[0]) == who


@pytest.mark.parametrize(("in_csru", "named"), [(1 / 3, []), (1 / 20, ["ward is CSRU"])])
def test_where_all_risks_are_too_high_only_patients_who_stand_out_are_named(in_csru, named):
    report = audit(log(lambda rows: np.where(rows.ward == "CSRU", in_csru, 1 / 3)))
    assert "miscalibrated" in [each.id for each in report.findings]
    assert [each["who"] for each in sure(report)][:1] == named


def test_a_logs_exact_copies_count_once_without_an_id():
    table = log(count=300).assign(lactate=np.linspace(0, 9, 300))
    once, often = (audit(pd.concat([table] * times)).figures["test_auroc_interval"] for times in (1, 5))
    assert often == pytest.approx(once, abs=0.002)
    by_row = audit(pd.concat([table] * 5), patient="none").figures["test_auroc_interval"]
    assert np.ptp(by_row) == pytest.approx(np.ptp(once) / np.sqrt(5), rel=0.1)


@pytest.mark.parametrize(
    ("name", "options", "is_found"),
    [
        ("score_date", {}, True),
        ("when", {"at": "when", "patient": "stay"}, True),
        ("score_date", {"drop": "score_date"}, False),
        ("last_visit_date", {}, False),
    ],
)
def test_outcomes_that_are_not_yet_recorded_for_the_latest_patients(name, options, is_found):
    table = log().assign(stay=np.arange(3000))
    table[name] = (pd.Timestamp("2024-01-01") + pd.to_timedelta(table.stay // 30, "D")).astype(str)
    assert audit(table, **options).details["misjudged"] == []
    found = sure(audit(table.assign(died=table.died * (table.stay < 2550)), **options))
    assert any(f"days from {name} to the log's end is at most" in each["who"] for each in found) == is_found


@pytest.mark.parametrize(("name", "options"), [("number", {}), ("mrn", {}), ("mrn", {"patient": "mrn"})])
def test_a_record_number_among_a_logs_inputs_is_a_leak_if_the_risk_follows_it(name, options):
    table, rng = log(count=600), np.random.default_rng(0)
    followed = (table.risk + rng.normal(0, 0.3, 600)).rank().astype(int)
    for numbers, expected in ((followed, [((name,),)]), (rng.permutation(followed), [])):
        report = audit(table.assign(**{name: 3 * numbers}), features=[*INPUTS, name], **options)
        assert [tuple(each.about) for each in report.findings if each.id == "leaky_column"] == expected


def as_points(table):
    return audit(table.assign(risk=(4 * logit(table.risk)).round()), score=True, threshold=-4)


def test_a_set_that_gets_too_many_points_is_set_beside_the_others_with_as_many():
    table = log(count=2000)
    too_high = table.assign(risk=expit(logit(table.risk) + 1.5 * (table.ward == "CSRU")))
    [hit] = sure(as_points(too_high))
    assert (hit["who"], hit["ratio_to_others"]) == ("ward is CSRU", pytest.approx(np.exp(-1.5), abs=0.04))


def test_points_whose_highest_scores_have_fewer_events_are_misjudged():
    table = log(lambda rows: np.where(rows.risk > 0.6, 0.02, 1))
    assert "misjudged_patients" in [each.id for each in as_points(table).findings]


def test_two_halves_that_are_each_within_the_limit_pass_as_points_too():
    table = log(lambda rows: np.where(rows.ward.isin(["CSRU", "Trauma"]), 1.38, 1 / 1.38), count=30_000)
    table["ward"] = table.ward.isin(["CSRU", "Trauma"])
    assert sure(as_points(table)) == []


def test_the_odds_beside_others_who_rank_alike_are_those_of_statsmodels():
    rng = np.random.default_rng(0)
    level = np.arange(4000) % 3
    marked, odds = rng.random(4000) < np.where(level, 0.75, 0.25), level - 2.0
    labels = (rng.random(4000) < expit(odds + 1.2 * marked)).astype(int)
    outcomes = Outcomes(labels, expit(odds), np.ones(4000), np.arange(4000))
    levels, null = np.eye(3)[level], np.log(1.5) / 0.75
    free = sm.GLM(labels, np.column_stack([levels, marked]), sm.families.Binomial()).fit()
    held = sm.GLM(labels, levels, sm.families.Binomial(), offset=null * marked).fit()
    assert outcomes.ratio_to_others(marked) == pytest.approx(np.exp(free.params[-1]), rel=0.001)
    z = outcomes.z_to_others(marked, np.ones(4000, bool), np.log(1.5))
    assert z == pytest.approx(np.sqrt(held.deviance - free.deviance), rel=0.1)
    again = Outcomes(*(each.repeat(5) for each in (labels, expit(odds), np.ones(4000), np.arange(4000))))
    assert again.z_to_others(marked.repeat(5), np.ones(20_000, bool), np.log(1.5)) == pytest.approx(z, rel=0.02)


def test_points_whose_risk_rises_in_one_step_are_sound():
    table = log(count=2000)
    points = (2 * table.lactate).round()
    died = np.random.default_rng(1).random(2000) < np.where(points > 0, 0.5, 0.02)
    assert sure(audit(table.assign(risk=points, died=died), score=True, threshold=1)) == []


@pytest.mark.parametrize(("at_zero", "is_found"), [(0.003, False), (0.03, True)])
def test_a_risk_that_was_rounded_to_zero_allows_a_few_events(at_zero, is_found):
    risk = np.repeat([0, 0.01, 0.1, 0.3], [8000, 1000, 1000, 500])
    died = np.arange(len(risk)) % 1000 < 1000 * np.where(risk, risk, at_zero)
    died[-500:] = np.arange(500) < 150
    report = audit(pd.DataFrame({"risk": risk, "died": died}), features="none", threshold=0.05)
    assert (bool(sure(report)), report.meets("clinical")) == (is_found, not is_found)


@pytest.mark.parametrize(("step", "reach"), [(0.001, 0.0005), (0.25, 0.005)])
def test_a_risk_of_zero_or_one_moves_by_at_most_half_a_step(step, reach):
    risk = np.array([0, 0, step, 1 - step, 1, 1])
    outcomes = Outcomes(np.arange(6) % 2, risk, np.ones(6), np.arange(6))
    assert outcomes.unrounded().risk == pytest.approx(risk.clip(reach, 1 - reach))


def test_a_log_whose_named_inputs_are_all_blank_is_refused():
    with pytest.raises(InputError, match="names are blank"):
        audit(log(count=200).assign(pulse=np.nan), features=["pulse"])


@pytest.mark.parametrize(("count", "status"), [(79, "not assessed"), (80, "passed")])
def test_the_search_needs_eighty_patients(count, status):
    assert large_ward.status(audit(log(count=count)), "misjudged") == status


@pytest.mark.parametrize(("shared_rows", "count"), [(5, 2), (6, 1)])
def test_sets_that_share_most_patients_are_named_once(shared_rows, count):
    rows = np.arange(20) < 10
    assert len(distinct_hits([Hit((), np.roll(rows, by), 0, 0, 2, 30) for by in (0, 10 - shared_rows)])) == count


def test_ten_others_are_too_few_to_set_patients_beside():
    rows = np.arange(200)
    outcomes = Outcomes((rows >= 40).astype(int), np.full(200, 0.8), np.ones(200), rows)
    assert outcomes.z_to_others(rows >= 10, rows >= 0, np.log(1.5)) == 0


def test_patients_without_points_get_the_lowest_risk():
    table = log(count=200)
    risk = risks_by_rank(table.died.to_numpy(), table.risk.to_numpy(), np.ones(200), np.arange(200) > 0)
    assert risk[0] == risk.min()


def test_the_risks_of_points_follow_a_step():
    rng = np.random.default_rng(0)
    points = rng.integers(20, size=20_000)
    truth = np.where(points >= 16, 0.6, 0.03)
    risk = risks_by_rank((rng.random(20_000) < truth).astype(int), points, np.ones(20_000), points >= 0)
    assert np.abs(risk - truth).max() < 0.04


def test_the_very_top_of_a_score_is_a_set_of_its_own():
    rng = np.random.default_rng(0)
    points = rng.poisson(5, 2500)
    died = rng.random(2500) < np.where((points >= 7) & (points < 10), 0.5, 0.03)
    table = pd.DataFrame({"risk": points, "died": died, "sex": rng.choice(["f", "m"], 2500)})
    [first, *_] = sure(audit(table, score=True, threshold=7, features="none"))
    assert first["patients"] == (points >= 10).sum()


def stays(shift=0, lost=0, on_the_ward=3, in_the_icu=30, signals=(1.2, 1.2)):
    rng = np.random.default_rng(0)
    icu, died, usual = rng.random(3000) < 0.3, rng.random(3000) < 0.15, rng.normal(0, 0.7, 3000)
    stay = np.repeat(np.arange(3000), np.where(icu, in_the_icu, on_the_ward))
    reading = (np.where(icu, *signals) * died + usual + shift * icu)[stay] + rng.normal(0, 0.7, len(stay))
    died &= ~icu | (rng.random(3000) >= lost)
    table = pd.DataFrame({"stay": stay, "died": died[stay], "site": np.where(icu, "ICU", "ward")[stay]})
    return table.assign(risk=expit(1.2 * reading - 2.5), hour=table.groupby("stay").cumcount())


def by_patient(table):
    found = large_ward.effects(audit(table, features="none", patient="stay", at="hour"))
    return found.get("misjudged_patients"), found.get("subgroup_gap")


@pytest.mark.parametrize("copies", [1, 4])
def test_a_long_stay_has_a_higher_highest_score_by_chance_alone_and_a_short_one_is_missed_more(copies):
    assert by_patient(pd.concat([stays(on_the_ward=30, in_the_icu=1)] * copies)) == (None, "warns")


def test_an_older_store_which_cannot_allow_for_stays_blames_no_group_for_them():
    table = stays(on_the_ward=1)
    cohort = sps.prepare_log(table, risk="risk", label="died", patient="stay", at="hour", threshold=0.4).cohort
    in_the_icu = np.flatnonzero(table.groupby("stay").site.first() == "ICU")
    assert evolve(cohort, levelled=None).is_due_to_stays(in_the_icu, 1.5)
    assert not evolve(cohort, levelled=None, shuffled_auroc=None).is_due_to_stays(in_the_icu, 1.5)


@pytest.mark.parametrize(("fault", "gap"), [({"shift": 1}, "warns"), ({"lost": 0.7}, "rules out")])
def test_long_stays_hide_no_fault(fault, gap):
    assert by_patient(stays(**fault)) == ("blocks", gap)


def test_long_stays_do_not_excuse_a_site_whose_scores_say_less():
    assert by_patient(stays(signals=(0.8, 1.8), in_the_icu=60))[0] == "blocks"


def test_many_scores_may_rank_a_site_better_than_one_does():
    assert by_patient(stays(on_the_ward=1, signals=(1.4, 1.2)))[0] is None


def test_rows_after_the_event_make_no_stay_longer():
    def levelled(rows):
        times = read_times([rows.hour, rows.died_at], None)
        return Stays.of(rows.risk.values, rows.died.values * 1, rows.stay.values, times, None, []).levelled()

    table = stays().assign(died_at=lambda rows: np.where(rows.died, 2.5, np.nan))
    assert levelled(table) == pytest.approx(levelled(table[~(table.hour > table.died_at)]))


@pytest.mark.parametrize(
    ("excess", "explained", "unscored", "expected"),
    [(1.5, 1.5, 0, True), (0.3, 0.05, 0, False), (2, 1.5, 0, False), (1.5, 1.5, 0.6, False)],
)
def test_stays_must_explain_most_of_a_gap_and_leave_little_among_scored_patients(excess, explained, unscored, expected):
    rng = np.random.default_rng(0)
    odds, inside = rng.normal(-1, 1.5, 40_000), np.arange(40_000) < 10_000
    labels = (rng.random(40_000) < expit(odds)) * 1
    risk = np.where(np.arange(40_000) < unscored * 10_000, -1, expit(odds + excess * inside))
    levelled = expit(odds + (excess - explained) * inside)
    cohort = sps.Cohort(labels=labels, risk=risk, predicted=labels, cut=0.5, levelled=levelled, shuffled_auroc=0.5)
    assert cohort.is_due_to_stays(np.flatnonzero(inside), 1.5) == expected


def test_a_site_that_lost_its_scores_has_no_short_stays():
    table = stays(on_the_ward=30)
    assert by_patient(table.assign(risk=table.risk.mask((table.site == "ICU") & (table.hour > 1))))[0] == "blocks"


@pytest.mark.parametrize(("count", "is_kept"), [(110, False), (210, True)])
def test_beside_a_miscalibrated_whole_a_chosen_set_must_be_four_errors_out(count, is_kept, monkeypatch):
    # The odds are twice those stated, and in the set four times: z is near log(2) * sqrt(count * 2 / 9), 3.4 or 4.7.
    rows = np.arange(30_000) < count
    labels = np.where(rows, np.arange(30_000) % 3 > 0, np.arange(30_000) % 2) * 1
    outcomes = Outcomes(labels, np.full(30_000, 1 / 3), np.ones(30_000), np.arange(30_000))
    monkeypatch.setattr(misjudged, "search", lambda *_: [Hit((), rows, 0, 0, 4, 0)])
    assert bool(misjudged.Misjudged()._hits(outcomes, [], 0)) == is_kept
