"""Which column plays which part, where the user has not said."""

from functools import partial

import numpy as np
import pandas as pd
import pytest
from sklearn.linear_model import LogisticRegression

from superred import InputError
from superred_claims import sps
from superred_claims.sps._request.option import For
from superred_claims.sps._request.request import Request
from superred_claims.sps._subjects.roles.identifiers import identifiers
from superred_claims.sps._subjects.roles.people import who_they_are

PATIENTS = 200
LOG = {"risk": "risk", "label": "died", "threshold": 0.3}


def people(seed=0):
    rng = np.random.default_rng(seed)
    risk = rng.beta(1, 2, PATIENTS)
    return pd.DataFrame({"risk": risk, "died": (rng.random(PATIENTS) < risk).astype(int)})


def visits(**columns):
    """Three rows for each patient. Each of `columns` has a value for each patient, or for each row."""
    table = people().loc[np.repeat(np.arange(PATIENTS), 3)].reset_index(drop=True)
    return table.assign(**{name: np.repeat(cells, len(table) // len(cells)) for name, cells in columns.items()})


def patient_count(table, **options):
    return len(np.unique(sps.prepare_log(table, **LOG, **options).cohort.patients))


IDS = np.arange(PATIENTS) * 7 + 1000


@pytest.mark.parametrize(
    "name",
    [
        *("patient_id", "PatientID", "Patient No.", "PAT_ID", "patientid", "patient_nbr", "subject_id", "person_id"),
        *("MRN", "medical record number", "NHS Number", "USUBJID", "id", "patient", "study_id", "uniquepid"),
        *(
            "hadm_id",
            "icustay_id",
            "PAT_ENC_CSN_ID",
            "encounter_id",
            "visit_occurrence_id",
            "patientunitstayid",
            "stay",
        ),
    ],
)
def test_a_column_of_ids_is_used_and_named(name):
    log = sps.prepare_log(visits(**{name: IDS}), **LOG)
    assert len(np.unique(log.cohort.patients)) == PATIENTS
    assert f"Rows with the same {name!r} were taken for one patient's" in " ".join(log.notes)
    assert patient_count(visits(**{name: IDS}), patient="none") == 3 * PATIENTS


RANDOM = np.random.default_rng(1).integers(1, 60, 3 * PATIENTS)


@pytest.mark.parametrize(
    ("name", "cells"),
    [
        *((name, RANDOM) for name in ("stay", "visit", "visit_number", "hospital_id", "admission_source_id", "lipid")),
        *((name, RANDOM) for name in ("PT", "chi", "num_patients")),
        *((name, RANDOM % 5) for name in ("study_id", "visit_id", "patient_code", "PID")),
        ("patient", RANDOM % 2),
        ("patient_class", RANDOM),
        ("subject", RANDOM / 7),
        ("id", np.arange(3 * PATIENTS)),
    ],
)
def test_a_count_a_code_or_a_rows_number_is_no_patient(name, cells):
    log = sps.prepare_log(visits(**{name: cells}), **LOG)
    assert (len(np.unique(log.cohort.patients)), len(log.notes)) == (3 * PATIENTS, name == "hospital_id")


def test_a_patient_wins_over_a_stay_and_two_rivals_are_asked_about():
    table = visits(stay_id=IDS, patient_id=IDS // 14, hour=np.tile([0, 1, 2], PATIENTS))
    assert patient_count(table) == len(set(IDS // 14))
    assert patient_count(visits(patient_id=IDS, mrn=IDS + 5)) == PATIENTS
    for rivals, options in ((table, {"at": "hour"}), (visits(patient_id=IDS, mrn=IDS // 14), {})):
        with pytest.raises(InputError, match=r"each of .*'patient_id'.*patient=.*patient=\"none\""):
            patient_count(rivals, **options)


def test_a_row_without_an_inferred_id_is_a_patient_of_its_own(tmp_path):
    table = visits(patient_id=[f"P{each}" if each % 2 else str(each) for each in IDS])
    table.loc[:5, "patient_id"] = None
    table.to_csv(tmp_path / "log.csv", index=False)
    assert patient_count(tmp_path / "log.csv") == PATIENTS - 2 + 6


@pytest.mark.parametrize(
    ("columns", "count"),
    [
        ({"patient_id": IDS, "mrn": np.where(IDS % 20, IDS, np.nan)}, PATIENTS),
        ({"patient_id": np.arange(3 * PATIENTS), "episode_id": RANDOM}, 3 * PATIENTS),
        ({"pid": np.arange(3 * PATIENTS), "stay_id": IDS}, PATIENTS),
        ({"mrn": np.where(IDS % 2, IDS, 0)}, PATIENTS // 2 * 4),
        ({"mrn": np.where(IDS % 2, IDS.astype(str), "UNKNOWN")}, PATIENTS // 2 * 4),
        ({"subject": people().risk.to_numpy().argsort().argsort() // 20}, 10),
    ],
)
def test_ids_with_gaps_placeholders_or_few_values(columns, count):
    assert patient_count(visits(**columns)) == count


def overlap(train, test, **options):
    model = LogisticRegression().fit(train[["risk"]], train.died)
    subject = sps.prepare(model, train, test, label="died", **options)
    return float(np.isin(subject.patients[1], subject.patients[0]).mean()) if subject.ids_in_both else None


@pytest.mark.parametrize("ids", [range(1, PATIENTS + 1), [f"P{1001 + each}" for each in range(PATIENTS)]])
def test_tables_that_were_numbered_apart_cannot_show_who_is_in_both(ids):
    first, second = (people(seed).assign(patient_id=ids).drop(seed + 5) for seed in (0, 1))
    assert overlap(first, second) is None
    assert overlap(first, first.assign(risk=first.risk + 0.001)) == 1
    assert overlap(first, second, patient="patient_id") > 0.99


def test_ids_are_shared_though_spelt_apart_or_though_no_column_tells_patients_apart():
    assert overlap(people().assign(PatientID=IDS), people().assign(patient_id=IDS)) == 1
    first, second = (people(seed).assign(patient_id=np.arange(PATIENTS) // 4) for seed in (0, 1))
    assert overlap(first, second) == 1


def test_ids_in_an_index_count_and_ids_in_one_table_show_no_overlap():
    table = people().assign(mrn=IDS)
    assert overlap(table[:150].set_index("mrn"), table[100:].set_index("mrn")) == 0.5
    assert overlap(people(1), table) is None


SEX = np.tile(["f", "m"], PATIENTS // 2)
AGE = np.linspace(20, 90, PATIENTS).round()


@pytest.mark.parametrize(
    ("columns", "groups"),
    [
        *(({name: SEX}, [name]) for name in ("patient_sex", "GenderCode", "SEX_CD", "sex at birth", "race_ethnicity")),
        *(({name: AGE}, [name]) for name in ("age_years", "anchor_age", "Age (years)", "maternal_age")),
        ({"is_male": SEX == "m"}, ["is_male"]),
        ({"patient_sex_f": SEX == "f", "patient_sex_m": SEX == "m"}, ["patient_sex"]),
        ({"donor_sex": SEX, "recipient_sex": SEX[::-1]}, ["donor_sex", "recipient_sex"]),
        ({"age_group": AGE // 30, "age": AGE, "sex": SEX}, ["age", "sex"]),
        ({"age_at_death": AGE, "age_x_sex": AGE, "sex_hormone": AGE / 7, "stage": SEX, "dosage": AGE}, []),
    ],
)
def test_groups_are_found_by_the_words_of_their_names(columns, groups):
    assert list(sps.prepare_log(people().assign(**columns), **LOG).groups) == groups


def test_named_groups_add_to_the_usual_unless_those_are_declined():
    table = people().assign(age_years=AGE, ward=SEX)
    found = sps.prepare_log(table, **LOG, groups=["ward"]).groups
    assert (list(found), next(iter(found["age_years"].names))) == (["age_years", "ward"], "under 50")
    assert list(sps.prepare_log(table, **LOG, groups=["none", "ward"]).groups) == ["ward"]


def timed(name, offset, dates):
    table = visits(stay_id=IDS, hour=np.tile([0, 1, 2], PATIENTS)).rename(columns={"hour": "scored"})
    table[name] = np.where(table.died == 1, offset + table.stay_id % 3 / 10, np.nan)
    if dates:
        for column in ("scored", name):
            table[column] = (pd.Timestamp("2024-03-01") + pd.to_timedelta(table[column], "h")).dt.strftime("%F %R")
    return table


@pytest.mark.parametrize("dates", [False, True])
@pytest.mark.parametrize("name", ["died_at", "deathtime", "t0", "OnsetDTTM"])
@pytest.mark.parametrize("options", [{"at": "scored"}, {}])
def test_scores_from_after_an_unnamed_event_are_refused(name, dates, options):
    late = people().died.sum()
    with pytest.raises(InputError, match=rf"{late} scores came at or after it.*event_at='{name}'.*event_at=\"none\""):
        sps.prepare_log(timed(name, 1.5, dates), **LOG, **options)
    assert sps.prepare_log(timed(name, 1.5, dates), **LOG, **options, event_at="none")
    assert sps.prepare_log(timed(name, 2.5, dates), **LOG, **options)


def test_a_time_that_is_not_the_events_is_left_alone():
    table = visits(stay_id=IDS, hour=np.tile([0, 1, 2], PATIENTS), admit_time=np.zeros(PATIENTS), died_score=AGE / 50)
    assert sps.prepare_log(table, **LOG, at="hour")


def dated(hours):
    """For `stays`: so many hours into each."""
    return (pd.Timestamp("2024-03-13 08:00") + pd.to_timedelta(hours + DAYS * 24, "h")).strftime("%F %R")


DAYS, HOURS = np.repeat(np.arange(PATIENTS), 3), np.tile([0, 1, 2], PATIENTS)
DIED = visits().died == 1


def stays(**columns):
    return visits(stay_id=IDS, scored_at=dated(HOURS)).assign(**columns)


def death(hours):
    return pd.Series(dated(hours)).where(DIED)


@pytest.mark.parametrize(
    "table",
    [
        stays(symptom_onset=dated(-50)),
        stays(dod=death(3).str[:10], deathtime=death(3)),
        stays(died_at=death(3), subject_id=np.where(DAYS < 20, DAYS // 2, DAYS)),
    ],
)
def test_an_earlier_onset_a_date_alone_or_an_earlier_stay_makes_no_score_late(table):
    assert sps.prepare_log(table, **LOG)


@pytest.mark.parametrize(
    "table",
    [
        stays(died_at=death(1.5)).drop(columns="stay_id"),
        stays(died_at=death(1.5))[HOURS == 2],
        stays(died_at=death(1.5), subject_id=DAYS // 2),
        stays(died_at=death(1.5).mask(DIED.index == DIED.idxmax(), "unknown")),
        stays(died_at=death(1.5).fillna("1900-01-01 00:00")),
        stays(died_at=death(1.5), scored_at=dated(HOURS) + "Z"),
        stays(died_at=death(1.5), scored_at=dated(HOURS).where(DIED.index != DIED.idxmax())),
        stays(dod=death(1.5).str[:10], died_at=death(1.5)),
        stays(hours_to_death=np.where(DIED, 1.5 - HOURS, np.nan)),
    ],
)
def test_late_scores_are_seen_in_an_untidy_log(table):
    with pytest.raises(InputError, match=rf"'(died_at|hours_to_death)' seems .* {people().died.sum()} scores came"):
        sps.prepare_log(table, **LOG)


@pytest.mark.parametrize(
    ("name", "cells", "is_id"),
    [
        ("patient_name", [f"Canary {each % 12}" for each in range(600)], True),
        ("contact", [f"canary{each // 6}@example.org" for each in range(600)], True),
        ("account_number", np.arange(600) // 6 * 7919 + 17, True),
        ("address", ["rural", "urban", "suburban"] * 20, False),
        ("apnea_hypopnea_index", RANDOM[:100], False),
        ("platelets", np.random.default_rng(0).normal(260_000, 45_000, 100).astype(int), False),
        ("condition_concept_id", RANDOM * 991 + 4_000_000, False),
    ],
)
def test_identifiers_are_known_without_a_column_of_patients(name, cells, is_id):
    assert bool(identifiers(pd.DataFrame({name: cells}), Request.of({}, For.TABLE))) == is_id


def test_a_code_that_patients_share_is_no_identifier_and_a_stays_order_is():
    table = pd.DataFrame({"patient_id": np.arange(600) // 20, "icd": [f"I{each}" for each in RANDOM]})
    assert identifiers(table.assign(order_id=table.patient_id * 3), Request.of({}, For.TABLE)) == [
        "patient_id",
        "order_id",
    ]


def test_names_and_record_numbers_are_told_from_measurements():
    rng = np.random.default_rng(0)
    of_patients = {
        "patient_id": IDS,
        "surname": [f"Canary {number % 150}" for number in range(PATIENTS)],
        "label": [f"Canary {number}" for number in range(PATIENTS)],
        "account": rng.choice(np.arange(8_100_003, 8_900_000, 7), PATIENTS, replace=False),
    }
    measured = {
        "platelets": rng.choice(np.arange(25, 850) * 1000, PATIENTS, replace=False),
        "charges": rng.choice(200_000, PATIENTS, replace=False),
        "clinic_name": [f"Clinic {number % 30}" for number in range(PATIENTS)],
        "admission_source_id": IDS % 4,
        "age": AGE,
    }
    table = visits(**of_patients, **measured)
    assert identifiers(table, Request.of({}, For.TABLE)) == list(of_patients)
    assert identifiers(table, Request.of({"not_id": "Account"}, For.TABLE)) == list(of_patients)[:-1]


# By SOURCES.md: the column of patients' ids if it repeats, the groups, and the record numbers.
REAL = {
    "support2.csv.gz": (None, ["age", "sex", "race"], []),
    "heart_failure_clinical_records_dataset.csv": (None, ["age", "sex"], []),
    "hcvdat0.csv": (None, ["Age", "Sex"], []),
    "mgus2.csv": (None, ["age", "sex"], ["id"]),
    "pbcseq.csv": ("id", ["age", "sex"], ["id"]),
    "covid_testing.csv.gz": ("subject_id", ["gender", "age"], ["subject_id"]),
    "icu2012.csv.gz": (None, ["sex", "Age", "unit"], ["record_id"]),
}


@pytest.mark.parametrize("name", REAL)
def test_what_is_inferred_of_real_tables(name, shared):
    table, request = sps.read_table(shared(f"clinical/{name}")), Request.of({}, For.TABLE)
    who = who_they_are(table[::2], table[1::2], request, [])
    assert (who.column, list(who.groups), identifiers(table, request)) == REAL[name]


def test_a_real_log_with_no_score_after_the_event_needs_no_flag(shared):
    for options in ({}, {"at": "day"}):
        assert patient_count(shared("clinical/pbcseq.csv"), **options) == 312


def ended(*others):
    """A relapse on day 10 for two in ten, each of the `others` on day 5 for one in ten, and the rest are followed."""
    status = ["relapse"] * 2 + list(others)
    rows = [(each, 10 if each == "relapse" else 5) for each in status] + [(others[0], 30)] * (10 - len(status))
    return pd.DataFrame(rows * 20, columns=["died", "days"]).assign(risk=np.linspace(0.1, 0.9, 200))


@pytest.mark.parametrize(
    ("others", "incidence"),
    [
        (("Censored", "death"), 9 / 10 * 2 / 8),
        (("alive", "lost to follow-up"), 2 / 8),
        (("dead",), 2 / 10),
        (("well",), 2 / 9),
    ],
)
def test_labels_in_words_show_what_is_censoring(others, incidence):
    cohort = sps.prepare_log(ended(*others), **LOG, positive="relapse", time="days", horizon=20).cohort
    assert np.average(cohort.labels, weights=cohort.weights) == pytest.approx(incidence)


def test_labels_that_do_not_show_it_are_asked_about():
    with pytest.raises(InputError, match=r"'censored', 'transplant'.*censored="):
        sps.prepare_log(ended("censored", "transplant"), **LOG, positive="relapse", time="days", horizon=20)


def test_exact_copies_of_fine_rows_are_one_patient():
    table = people().assign(pulse=np.random.default_rng(0).normal(size=PATIENTS))
    thrice, request = pd.concat([table] * 3), Request.of({}, For.TABLE)
    assert len(set(who_they_are(None, thrice, request, []).patients[1])) == PATIENTS
    assert who_they_are(None, thrice.round(), request, []).patients is None
    assert who_they_are(None, thrice, Request.of({"patient": "none"}, For.TABLE), []).patients is None


@pytest.mark.parametrize(
    ("name", "is_a_site"),
    [
        *((name, True) for name in ("site", "Hospital", "hospital_id", "hospitalid", "study_centre", "first_careunit")),
        *((name, False) for name in ("hospital_los", "units", "hospital_death", "site_of_infection", "unit_price")),
    ],
)
def test_a_site_is_a_group_and_a_quantity_is_not(name, is_a_site):
    assert (name in sps.prepare_log(visits(**{name: RANDOM % 4}), **LOG).groups) == is_a_site


def test_an_age_of_999_is_not_recorded():
    groups = sps.prepare_log(
        visits(age=np.where(np.arange(3 * PATIENTS) < 30, 999, np.arange(3 * PATIENTS) % 70 + 20)), **LOG
    ).groups["age"]
    assert {list(groups.names)[each] for each in groups.test[:30]} == {"not recorded"}


def test_points_of_999_raise_no_alert():
    points = np.where(np.arange(3 * PATIENTS) < 30, 999, np.arange(3 * PATIENTS) % 15)
    options = LOG | {"risk": "points", "score": True, "threshold": 7}
    with pytest.raises(InputError, match="missing=999"):
        sps.prepare_log(visits(points=points), **options)
    assert not sps.prepare_log(visits(points=points), **options, missing=999).cohort.predicted[:30].any()


@pytest.mark.parametrize("name", ["PrimaryMrn", "PatientICN", "patient_deiden_id", "patient_id_x", "ENCNTR_ID"])
def test_a_warehouses_ids_are_known(name):
    assert patient_count(visits(**{name: IDS})) == PATIENTS


@pytest.mark.parametrize(
    ("columns", "groups"),
    [
        ({"race___1": SEX == "f", "race___2": SEX == "m"}, ["race"]),
        ({"redcap_data_access_group": SEX, "facility_id": SEX}, ["redcap_data_access_group", "facility_id"]),
        ({"AGEGRP": AGE // 30, "SEXN": SEX}, ["AGEGRP", "SEXN"]),
        ({"gender_concept_id": 0, "gender_source_value": SEX}, ["gender_source_value"]),
    ],
)
def test_groups_are_found_as_redcap_omop_and_trials_name_them(columns, groups):
    assert list(sps.prepare_log(people().assign(**columns), **LOG).groups) == groups


def test_ids_that_restart_at_each_site_are_other_patients():
    order = np.random.default_rng(0).permutation(PATIENTS)
    table = people().assign(site=np.arange(PATIENTS) // 100, patient_id=np.arange(PATIENTS) % 100).iloc[order]
    assert overlap(table[:150], table[150:]) == 0
    assert overlap(table[:150], table[100:]) == 0.5
    assert overlap(table[:150], table[150:], patient="patient_id") > 0.5
    assert patient_count(pd.concat([table] * 3)) == PATIENTS


def test_a_patient_who_is_seen_at_two_sites_is_one():
    table = people().assign(patient_id=np.arange(PATIENTS))
    assert overlap(table.assign(site="north"), table.assign(site="south", risk=table.risk + 0.001)) == 1


@pytest.mark.parametrize(
    ("scored", "event"), [("ScoreInstant", "DeathInstant"), ("created", "DTHDTC"), ("scored", "arrest")]
)
def test_dates_are_known_by_their_cells(scored, event, tmp_path):
    table = visits(stay_id=IDS).assign(troponin=np.where(HOURS, "0.5", "<0.1"), **{scored: dated(HOURS)})
    table.assign(**{event: death(1.5)}).to_csv(tmp_path / "log.csv", index=False)
    with pytest.raises(InputError, match=rf"{people().died.sum()} scores came.*at='{scored}' event_at='{event}'"):
        sps.prepare_log(tmp_path / "log.csv", **LOG)
    assert sps.prepare_log(table.assign(**{event: death(3), "Admitted": dated(-5)}), **LOG)


def test_a_count_from_the_event_shows_late_scores():
    with pytest.raises(InputError, match=rf"'hours_from_onset' seems .* {people().died.sum()} scores came after"):
        sps.prepare_log(stays(hours_from_onset=HOURS - 1.5), **LOG)
    assert sps.prepare_log(stays(hours_from_onset=HOURS + 1.5), **LOG)


UNTIMED = visits(stay_id=IDS, days=np.where(IDS % 3, IDS % 50 + 1, 9999)).assign(hour=HOURS)


@pytest.mark.parametrize("options", [{"time": "days", "horizon": 20}, {"at": "hour", "event_at": "days"}])
def test_an_event_at_9999_is_refused(options):
    with pytest.raises(InputError, match=r"9999 in 'days'.*not_missing=9999"):
        sps.prepare_log(UNTIMED, **LOG, **options)
    assert sps.prepare_log(UNTIMED, **LOG, **options, not_missing=9999)
    assert sps.prepare_log(UNTIMED[~DIED | (UNTIMED.days < 9999)], **LOG, **options)


def test_so_it_is_in_a_table_and_as_a_date():
    model = LogisticRegression().fit(UNTIMED[["risk"]], UNTIMED.died)
    with pytest.raises(InputError, match="9999 in 'days'"):
        sps.prepare(model, None, UNTIMED, label="died", time="days", horizon=20)
    table = stays(died_at=death(1.5).where(IDS.repeat(3) % 3 > 0, "9999-12-31 00:00"))
    with pytest.raises(InputError, match="have the event and no time"):
        sps.prepare_log(table, **LOG, at="scored_at", event_at="died_at")


@pytest.mark.parametrize("labels", [(0, 1, 9), (0, 1, -1), ("No", "Yes", "Unknown")])
def test_an_unknown_outcome_is_not_taken_for_no_event(labels):
    table = people()
    model = LogisticRegression().fit(table[["risk"]], table.died)
    table["died"] = np.array(labels)[np.where(table.index % 4, table.died, 2)]
    options = {"label": "died", "threshold": 0.3, "positive": labels[1]}
    for prepare in (partial(sps.prepare_log, table, risk="risk"), partial(sps.prepare, model, None, table)):
        with pytest.raises(InputError, match=r"in 50 rows.*blank_label="):
            prepare(**options)
        assert len(prepare(**options, blank_label="no-event").cohort.labels) == PATIENTS
        assert len(prepare(**options, blank_label="unreviewed").cohort.labels) == PATIENTS - 50


def test_a_risk_of_minus_one_can_be_named_as_no_score():
    table = people().assign(risk=lambda table: table.risk.mask(table.index < 30, -1))
    with pytest.raises(InputError, match="missing="):
        sps.prepare_log(table, **LOG)
    assert sps.prepare_log(table, **LOG, missing=-1).cohort.unscored.sum() == 30


def test_text_among_numbers_that_no_model_reads_is_no_fault(tmp_path):
    path, table = tmp_path / "eicu.csv", people().assign(age=np.where(AGE > 85, "> 89", AGE.astype(str)))
    table.to_csv(path, index=False)
    model = LogisticRegression().fit(table[["risk"]], table.died)
    for subject in (sps.prepare_log(path, **LOG), sps.prepare(model, None, path, label="died")):
        ages = subject.groups["age"]
        assert (ages.test == list(ages.names).index("80 and over")).sum() == (AGE >= 80).sum()
    with pytest.raises(InputError, match="text among numbers"):
        sps.prepare(LogisticRegression().fit(table.assign(age=AGE)[["age"]], table.died), None, path, label="died")


def with_clocks(table):
    for name, whole in (("score", dated(HOURS)), ("death", table.pop("died_at"))):
        table[f"{name}_date"], table[f"{name}_time"] = whole.str[:10], whole.str[11:16]
    return table.drop(columns="scored_at", errors="ignore")


def test_a_date_is_read_with_its_time_of_day_from_another_column():
    sps.prepare_log(with_clocks(stays(died_at=death(2.5))), **LOG)
    with pytest.raises(InputError, match=rf"'death_date' seems .* {people().died.sum()} scores came .* in one column"):
        sps.prepare_log(with_clocks(stays(died_at=death(1.5))), **LOG)


def test_a_marker_in_a_countdown_is_no_late_score():
    sps.prepare_log(stays(hours_to_death=np.where(DIED & (HOURS > 0), 9 - HOURS, -999)), **LOG)
