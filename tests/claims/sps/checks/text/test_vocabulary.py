"""Record numbers and notes inside a model of text."""

import pandas as pd
import pytest
from sklearn.feature_extraction.text import HashingVectorizer, TfidfVectorizer
from sklearn.feature_selection import SelectKBest, chi2
from sklearn.linear_model import LogisticRegression
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline, make_union

from builders.notes import audited, figure, pipeline, tables

TRAIN, TEST = tables()


def numbered(count, written=lambda row: f"MRN {7_310_001 + 370 * row}"):
    return TRAIN.assign(note=[f"{written(row)} {note}" if row < count else note for row, note in enumerate(TRAIN.note)])


@pytest.mark.parametrize(("count", "status"), [(10, "passed"), (11, "warning")])
def test_eleven_record_numbers_block(count, status):
    train = numbered(count)
    entry = audited("vocabulary", pipeline(train, ngram_range=(1, 2)), train, TEST)
    assert (entry.status, figure(entry, "Rare identifiers")) == (status, count)
    assert all(each.blocks for each in entry.section.findings)


def test_numbers_that_the_model_left_out_or_that_many_share_are_none():
    train = numbered(400)
    assert audited("vocabulary", pipeline(train, min_df=2), train, TEST).status == "passed"
    for train in (numbered(400, lambda row: 1_234_567 + row % 20), numbered(400, lambda row: f"{100 + row}000")):
        assert audited("vocabulary", pipeline(train), train, TEST).status == "passed"


def test_a_vocabulary_that_cannot_be_read_is_asked():
    train = numbered(50)
    model = make_pipeline(HashingVectorizer(), LogisticRegression(solver="liblinear")).fit(train.note, train.event)
    assert figure(audited("vocabulary", model, train, TEST), "Rare identifiers") == 50
    assert (
        audited(
            "vocabulary", lambda texts: [0.5 ** (1 + sum(map(ord, each)) % 97 / 50) for each in texts], train, TEST
        ).status
        == "not assessed"
    )


@pytest.mark.parametrize("form", ["MRN_{}", "accession{}", "11010519{}01x", "ИБ{}", "A12B{}"])
def test_a_record_number_may_have_other_forms(form):
    train = numbered(30, lambda row: form.format(7_310_001 + 370 * row))
    assert figure(audited("vocabulary", pipeline(train), train, TEST), "Rare identifiers") == 30


@pytest.mark.parametrize(("first", "count"), [(12, 0), (123, 30)])
def test_a_record_number_in_groups_has_six_digits(first, count):
    train = numbered(30, lambda row: f"MRN {first}-{601 + 7 * row}")
    assert figure(audited("vocabulary", pipeline(train), train, TEST), "Rare identifiers") == count


def test_a_clean_vocabulary_does_not_speak_for_hashed_words_beside_it():
    train, words = numbered(50), make_union(TfidfVectorizer(min_df=11), HashingVectorizer(n_features=2**18))
    model = make_pipeline(words, LogisticRegression(solver="liblinear")).fit(train.note, train.event)
    assert figure(audited("vocabulary", model, train, TEST), "Rare identifiers") == 50


@pytest.mark.parametrize(
    "steps", [[TfidfVectorizer()], [HashingVectorizer(n_features=2**12)], [TfidfVectorizer(), SelectKBest(chi2, k=50)]]
)
def test_nearest_neighbours_keep_every_note(steps):
    model = make_pipeline(*steps, KNeighborsClassifier()).fit(TRAIN.note, TRAIN.event)
    assert "keeps 400 training notes" in audited("vocabulary", model, TRAIN, TEST).section.summary


@pytest.mark.parametrize(
    ("form", "settings"),
    [
        ("{}-{}-{}", {}),
        ("{}-{}-{}", {"token_pattern": r"\S+"}),
        ("NHS no. {} {}1 {}", {"ngram_range": (1, 3)}),
        ("({}) {}1-{}", {}),
        ("MRN: {}{}-{}", {}),
        ("MRN {} {} {}", {}),
        ("MRN is {}-{}1-{}0", {}),
        ("Her record number was {}{}-{}", {}),
        ("MRN 2-{0}-{2}", {}),
        ("Hospital number {} {}1 {}", {}),
        ("Chart no. {}{}/{}", {}),
        ("Medical Record Number: {}{}-{}", {}),
        ("{}{}{}", {"analyzer": "char_wb", "ngram_range": (4, 4)}),
    ],
)
def test_a_record_number_is_known_in_groups_or_in_pieces(form, settings):
    train = numbered(30, lambda row: form.format(123, 45, 6001 + 31 * row))
    assert figure(audited("vocabulary", pipeline(train, **settings), train, TEST), "Rare identifiers") == 30
    assert audited("vocabulary", pipeline(train, **settings), None, train).status != "passed"
    assert audited("vocabulary", pipeline(train, min_df=11, **settings), train, TEST).status == "passed"


def test_dates_and_readings_are_no_record_numbers():
    train = numbered(400, lambda row: f"{1600 + row}-03-12 12.03.{1600 + row} BP {100 + row}/80 {100 + row} 250 1000")
    assert audited("vocabulary", pipeline(train, ngram_range=(1, 3)), train, TEST).status == "passed"


@pytest.mark.parametrize("settings", [{"ngram_range": (1, 3)}, {"analyzer": "char_wb", "ngram_range": (4, 4)}])
@pytest.mark.parametrize(
    "form", ["on {1}0312", "T 37.{0}222", "load {0}417 copies/mL", "{0} 80 {1}", "{0} 300 {1}", "{2}0-500-1{2}0"]
)
def test_compact_dates_quantities_and_rows_of_readings_are_none(form, settings):
    train = numbered(100, lambda row: form.format(100 + row, 1925 + row, 10 + row % 90))
    assert figure(audited("vocabulary", pipeline(train, **settings), train, TEST), "Rare identifiers") == 0


@pytest.mark.parametrize(
    "form", ["2306{1}", "0623{1}", "{1}03120930", "{0}417 mIU/mL", "{0}417 U/L", "SBP {0}-210 {1}"]
)
def test_other_dates_units_and_ranges_are_none(form):
    train = numbered(30, lambda row: form.format(100 + row, 1925 + row))
    assert figure(audited("vocabulary", pipeline(train), train, TEST), "Rare identifiers") == 0


def test_an_nhs_number_is_known_by_its_check_digit():
    def with_check_digit(stem):
        return stem + str(-sum(int(digit) * (10 - place) for place, digit in enumerate(stem)) % 11)

    valid = [each for each in map(with_check_digit, map(str, range(943476591, 943476631))) if len(each) == 10]
    assert valid[0] == "9434765919"
    train = numbered(30, lambda row: f"{valid[row][:3]} {valid[row][3:6]} {valid[row][6:]}")
    assert figure(audited("vocabulary", pipeline(train), train, TEST), "Rare identifiers") == 30


@pytest.mark.parametrize(("longest", "count"), [(1, 0), (2, 400)])
def test_groups_that_are_each_common_are_known_only_side_by_side(longest, count):
    train = numbered(400, lambda row: f"MRN 460 {801 + row % 20} {701 + row // 20}.")
    entry = audited("vocabulary", pipeline(train, ngram_range=(1, longest)), train, TEST)
    assert figure(entry, "Rare identifiers") == count


@pytest.mark.parametrize("form", ["%d%m%y", "%m%d%y", "%y%m%d"])
def test_dates_of_six_digits_are_none_and_hide_no_record_number(form):
    days = pd.date_range("2023-01-01", periods=100, freq="5D").strftime(form)
    train = numbered(112, lambda row: days[row] if row < 100 else 734_501 + row)
    assert figure(audited("vocabulary", pipeline(train), train, TEST), "Rare identifiers") == 12


@pytest.mark.parametrize(("form", "count"), [("%d%m%y", 20), ("%m%d%y", 20), ("%y%m%d", 45)])
def test_dates_of_a_few_weeks_are_none(form, count):
    days = pd.date_range("2023-01-01", periods=count).strftime(form)
    train = numbered(count, lambda row: f"seen {days[row]}")
    assert figure(audited("vocabulary", pipeline(train), train, TEST), "Rare identifiers") == 0


@pytest.mark.parametrize("form", ["Patient no. {} 10/11/2023", "Patient no. 12{} 10:30", "Unit no. 1-{}"])
def test_a_short_number_takes_no_digits_from_a_date_or_a_time(form):
    train = numbered(30, lambda row: form.format(39 + row))
    assert figure(audited("vocabulary", pipeline(train, ngram_range=(1, 2)), train, TEST), "Rare identifiers") == 0


@pytest.mark.parametrize(
    ("form", "apart", "count"),
    [("%d%m%y-1456", "92D", 0), ("%d%m%y-1456", "93D", 100), ("%y%m%d-1456", "200D", 100), ("MRN %y%m%d", "5D", 100)],
)
def test_a_record_number_may_be_made_of_a_date(form, apart, count):
    days = pd.date_range("1940-01-01", periods=100, freq=apart).strftime(form)
    train = numbered(100, lambda row: days[row])
    assert figure(audited("vocabulary", pipeline(train), train, TEST), "Rare identifiers") == count


@pytest.mark.parametrize(("first", "step"), [(100_101, 1), (100_101, 13), (111_201, 1)])
def test_record_numbers_that_are_given_out_in_turn_are_no_dates(first, step):
    train = numbered(24, lambda row: first + step * row)
    assert figure(audited("vocabulary", pipeline(train), train, TEST), "Rare identifiers") == 24


@pytest.mark.parametrize(("added", "count"), [(0, 0), (100, 6)])
def test_a_snomed_code_is_known_by_its_check_digit(added, count):
    # Myocardial infarction, diabetes, hypertension, asthma, COVID-19, and a code of the US extension.
    codes = [22298006, 73211009, 38341003, 195967001, 840539006, 428041000124106]
    train = numbered(6, lambda row: codes[row] + added)
    assert figure(audited("vocabulary", pipeline(train), train, TEST), "Rare identifiers") == count


def test_readings_that_look_like_record_numbers_are_told_a_way_out():
    train = numbered(30, lambda row: f"platelets {234_567 + 911 * row}")
    [finding] = audited("vocabulary", pipeline(train), train, TEST).section.findings
    assert "--accept rows_in_model=REASON" in finding.message
