"""The columns that flags name: groups, ids, the split, times and the user's own risks."""

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit, logit

from clinical import invented
from superred import InputError
from superred_claims import sps

TABLE = invented(600)
TRAIN, TEST = TABLE[:300], TABLE[300:]
RACES = np.random.default_rng(0).choice(["Asian", "Black", "White"], len(TABLE))


def risk(table):
    return expit(1.6 * (table.lactate - 2))


def prepared(table, **inputs):
    return sps.prepare(risk, table[:300], table[300:], label="died", **inputs)


def names_of_test_rows(groups):
    return [list(groups.names)[code] for code in groups.test]


@pytest.mark.parametrize("dtype", [int, float, str])
def test_twenty_codes_are_levels_and_more_are_a_measurement(dtype):
    rows = np.arange(len(TABLE))
    table = TABLE.assign(site=(rows % 20).astype(dtype), stay=(rows % 21).astype(dtype))
    groups = prepared(table, groups=["site", "stay"]).groups
    assert names_of_test_rows(groups["site"]) == [str(row % 20) for row in rows[300:]]
    assert len(groups["stay"].names) == 4


@pytest.mark.parametrize("options", [{}, {"dtype": float}, {"prefix": "cat__Race"}, {"dummy_na": True}])
@pytest.mark.parametrize("groups", [None, ["race"]])
def test_one_hot_columns_are_the_groups_that_they_were_made_from(options, groups):
    table = pd.get_dummies(TABLE.assign(race=RACES, race_score=TABLE.pulse), columns=["race"], **options)
    assert names_of_test_rows(prepared(table, groups=groups).groups["race"]) == [each.lower() for each in RACES[300:]]


def test_the_level_that_an_encoder_drops_is_a_group_too():
    table = TABLE.assign(race=RACES, sex=np.where(TABLE.smoker, "M", "F"))
    groups = prepared(pd.get_dummies(table, columns=["race", "sex"], drop_first=True)).groups
    assert names_of_test_rows(groups["sex"]) == np.where(TEST.smoker, "m", "not m").tolist()
    assert [name == "none of the listed" for name in names_of_test_rows(groups["race"])] == list(RACES[300:] == "Asian")


@pytest.mark.parametrize(("column", "groups"), [("site", ["site"]), ("race", None)])
def test_a_group_that_only_the_test_table_has(column, groups):
    subject = sps.prepare(risk, TRAIN, TEST.assign(**{column: RACES[300:]}), label="died", groups=groups)
    assert names_of_test_rows(subject.groups[column]) == [each.lower() for each in RACES[300:]]


def test_ids_that_differ_in_case_are_two_patients_and_that_is_said():
    subject = prepared(TABLE.assign(id=[f"{letter}{n}" for letter in "aA" for n in range(300)]), patient="id")
    assert not np.isin(*subject.patients).any()
    assert any("letter case" in note for note in subject.notes)


@pytest.mark.parametrize(
    ("column", "train", "test"),
    [
        ("part", "Training set", "Test set"),
        ("part", "TRAINSET", "hold-out"),
        ("part", "Derivation cohort", "External validation"),
        ("isTest", "N", "Y"),
        ("ISTRAIN", "T", "F"),
        ("in training", True, False),
    ],
)
def test_spellings_of_the_split(column, train, test):
    data = TABLE.assign(**{column: [train] * 400 + [test] * 200})
    assert sps.prepare(risk, data=data, split=column, label="died").test.labels.tolist() == TABLE.died[400:].tolist()


@pytest.mark.parametrize(
    ("column", "marks"), [("not_test", [1, 0]), ("fold", ["Y", "N"]), ("part", ["not test", "test"])]
)
def test_a_split_that_could_mean_the_reverse_is_refused(column, marks):
    with pytest.raises(InputError, match="write train or test"):
        sps.prepare(risk, data=TABLE.assign(**{column: marks * 300}), split=column, label="died")


DAYS = pd.Series(np.arange(len(TABLE)) % 240 / 4)
DURATIONS = pd.to_timedelta(DAYS, unit="D")


@pytest.mark.parametrize(
    "stay",
    [DURATIONS, DURATIONS.astype("timedelta64[s]"), DURATIONS.astype("duration[ns][pyarrow]"), DURATIONS.map(str)],
    ids=["timedelta", "seconds", "arrow", "text"],
)
def test_durations_are_days(stay):
    subject = prepared(TABLE.assign(stay=stay), time="stay", horizon=30)
    assert subject.test.labels.sum() == ((TEST.died == 1) & (DAYS[300:] <= 30)).sum()
    assert any("read in days" in note for note in subject.notes)


def test_dates_are_no_times():
    with pytest.raises(InputError, match="holds dates"):
        prepared(TABLE.assign(stay=pd.Timestamp("2020-01-01") + DURATIONS), time="stay", horizon=30)


@pytest.mark.parametrize(
    ("recorded", "cause"),
    [(lambda p: np.maximum(p, 1 - p).round(4), "predicted class,"), (logit, "log-odds"), (np.round, "only 0 and 1")],
)
def test_another_quantity_in_place_of_risks_is_named(recorded, cause):
    with pytest.raises(InputError, match=f"risk='own' holds .*{cause}"):
        prepared(TABLE.assign(own=recorded(risk(TABLE))), risk="own")


def test_a_word_can_mark_a_gap():
    rows = prepared(TABLE, missing=["icu", "-999"]).test.rows
    assert np.isnan(rows[:, 4]).tolist() == (TEST.ward == "icu").tolist()


def test_a_link_in_any_case(tmp_path):
    (tmp_path / "m.toml").write_text('link = "Logit"\nintercept = -3.2\n[terms]\nlactate = 1.6\n')
    assert sps.prepare(tmp_path / "m.toml", None, TEST, label="died").risk == pytest.approx(risk(TEST).to_numpy())


@pytest.mark.parametrize(
    "words",
    [
        *(f"audit --{flag}" for flag in ("train", "test", "data", "threat", "body", "python", "store")),
        "harden --test",
        "threat --train",
        "replay --file",
        "drugbench --scores",
    ],
)
def test_a_second_input_does_not_replace_the_first(superred, words):
    command, flag = words.split()
    done = superred(command, flag, "north", flag, "south")
    assert (done.status, f"{flag} was given twice" in done.err) == (2, True)
