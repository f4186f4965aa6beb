"""Scores, times, blanks and categories, in each type that a file or a DataFrame may hold them in."""

import io
from datetime import date
from decimal import Decimal

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from PIL import Image

from superred import InputError
from superred_claims import sps
from superred_claims._tables.long import open_table
from superred_claims._tables.reader import read_table
from superred_claims._tables.times import DAY, read_times
from superred_claims.sps._subjects.tables import stack

pytestmark = pytest.mark.offline
LOG = {"risk": "risk", "label": "died", "threshold": 0.35}
STAYS = pd.DataFrame(
    {
        "stay": np.arange(200),
        "at": pd.date_range("2024-01-01", periods=200).astype(str),
        "risk": [0.1, 0.2, 0.35, 0.6] * 50,
        "died": [0, 0, 1, 1] * 50,
    }
)
NUMBERS = {
    **{
        kind: lambda risk, kind=kind: risk.astype(kind)
        for kind in ("float16", "float32", "Float32", "float[pyarrow]", str)
    },
    "category": lambda risk: risk.astype("float32").astype("category"),
    "Decimal": lambda risk: risk.astype(str).map(Decimal),
    "decimal128": lambda risk: risk.astype(str).map(Decimal).astype(pd.ArrowDtype(pa.decimal128(18, 6))),
}


def stored(table, path):
    if path.suffix:
        getattr(table, f"to_{path.suffix[1:]}")(path, index=False)
    return path if path.suffix else table


@pytest.mark.parametrize("name", ["frame", "log.parquet"])
@pytest.mark.parametrize("kind", NUMBERS)
def test_a_score_that_equals_the_threshold_alerts(tmp_path, kind, name):
    log = stored(STAYS.assign(risk=NUMBERS[kind](STAYS.risk)), tmp_path / name)
    assert sps.prepare_log(log, **LOG).cohort.predicted.tolist() == STAYS.died.tolist()


@pytest.mark.parametrize("kind", ["float32", "float64"])
@pytest.mark.parametrize(("score", "threshold"), [(0.35, 0.35), (0.3, float(np.float32(0.3)))])
def test_it_alerts_also_if_the_score_or_the_threshold_was_widened(kind, score, threshold):
    log = STAYS.assign(risk=np.float32([0.1, 0.2, score, 0.6] * 50).astype(kind))
    options = LOG | {"threshold": threshold}
    assert sps.prepare_log(log, **options).cohort.predicted.tolist() == STAYS.died.tolist()
    report = sps.monitor(None, log, log, at="at", every="1000d", **options).to_dict()
    assert 0.5 in [each["value"] for each in report["periods"][0]["checks"]["alerts"]["figures"].values()]


@pytest.mark.parametrize("name", ["frame", "log.parquet", "log.csv"])
@pytest.mark.parametrize("blank", ["", "N/A"])
@pytest.mark.parametrize("column", ["stay", "died"])
def test_a_blank_is_no_id_and_no_outcome(tmp_path, name, blank, column):
    log = stored(STAYS.assign(**{column: STAYS[column].astype(str).mask(STAYS.stay < 7, blank)}), tmp_path / name)
    with pytest.raises(InputError, match=r"(missing|blank) in 7"):
        sps.prepare_log(log, **LOG, patient="stay")


@pytest.mark.parametrize(
    ("cells", "days"),
    [
        (pd.array([date(1970, 1, 3), None], "date32[pyarrow]"), 2),
        (pd.array([date(1970, 1, 3), None], "date64[pyarrow]"), 2),
        (pd.array([pd.Timedelta("2D"), None], "duration[s][pyarrow]"), 2),
        (pd.PeriodIndex(["1970-02", None], freq="M"), 31),
        (["1 days 12:00:00", "NaT"], 1.5),
        (["1 day, 12:00:00", "#N/A"], 1.5),
        (["-1 days +12:00:00", ""], -0.5),
        (["P1DT12H0M0S", None], 1.5),
    ],
)
def test_times_in_their_own_types(cells, days):
    [times] = read_times(iter([pd.Series(cells, name="at")]), None)
    np.testing.assert_array_equal(times.values, [days * DAY, np.nan])


def test_a_bare_number_among_durations_is_refused():
    with pytest.raises(InputError, match="row 2, column 'at': '5'"):
        read_times(iter([pd.Series(["1 days", "5"], name="at")]), None)


@pytest.mark.parametrize(
    ("shown", "count", "expected"),
    [
        ("%td", np.float32(23406), "2024-01-31"),
        ("%tdCY", np.int16(23406), "2024-01-31"),
        ("%-td", np.int32(-1), "1959-12-31"),
        ("%d", np.float64(23406), "2024-01-31"),
        ("%tcHH", np.float64(23406.5 * DAY * 1000), "2024-01-31 12:00:00"),
        ("%tw", np.float32(64 * 52 + 1), "2024-01-08"),
        ("%tm", np.float32(64 * 12 + 1), "2024-02-01"),
        ("%tq", np.float32(64 * 4 + 1), "2024-04-01"),
        ("%th", np.float32(64 * 2 + 1), "2024-07-01"),
        ("%ty", np.int16(2024), "2024-01-01"),
    ],
)
def test_statas_dates_in_any_type_and_format(tmp_path, shown, count, expected):
    pd.DataFrame({"at": [count], "died": ["no"]}).to_stata(file := io.BytesIO(), write_index=False, version=118)
    before, tag, after = file.getvalue().partition(b"<formats>")
    (path := tmp_path / "ward.dta").write_bytes(before + tag + shown.encode().ljust(8, b"\0") + after[8:])
    assert sps.read_table(path)["at"].tolist() == [expected]


@pytest.mark.parametrize("year", ["0001", "1900", "2025", "2204"])
def test_a_wrong_year_is_left_out_of_a_logs_span_and_refused_by_the_monitor(year):
    log = STAYS.assign(at=STAYS["at"].mask(STAYS.stay == 7, f"{year}-01-08"))
    subject = sps.prepare_log(log, **LOG, patient="stay", at="at")
    assert subject.timeline.span == 199
    assert "1 rows have a time far from all the others, first row 8" in " ".join(subject.notes)
    with pytest.raises(InputError, match=f"first row 8, where 'at' is {year}-01-08"):
        sps.monitor(None, STAYS, log, at="at", **LOG)


@pytest.mark.parametrize("days", [[0] * 99 + [20], [0] * 50 + [400] * 50, [0] * 40 + [91] * 40 + [182] * 40 + [273]])
def test_a_short_pause_a_second_wave_or_a_new_quarter_is_no_stray(days):
    [times] = read_times(iter([pd.Series(pd.to_datetime(days, unit="D"))]), None)
    assert not times.strays().any()


def wards(tmp_path, *cells):
    (path := tmp_path / "wards.csv").write_text("ward,died\n" + "".join(f"{cell},0\n" for cell in cells))
    return sps.read_table(path, label="died")


def test_codes_and_words_are_a_category_also_beside_a_table_without_the_words(tmp_path):
    train = wards(tmp_path, 1, 2, 3, "ICU", 1, 2, "ICU")
    assert stack(train, wards(tmp_path, 3, 1)).ward.tolist() == ["1", "2", "3", "ICU", "1", "2", "ICU", "3", "1"]
    with pytest.raises(InputError, match="numbers in one table and text in the other"):
        stack(train, wards(tmp_path, 30, 1))


@pytest.mark.parametrize(
    "cells",
    [
        (1, 2, 3, "l"),
        (1, 2, 3, "<1", "<1"),
        (1.5, 2, 3, "high", "high"),
        (*range(21), "x", "x"),
        (1, 2, 3, "ward", "ward"),
    ],
)
def test_a_slip_a_bound_a_measurement_or_a_repeated_header_makes_no_category(tmp_path, cells):
    with pytest.raises(InputError, match="is text among numbers"):
        wards(tmp_path, *cells)


def test_a_transparent_png_of_16_bits_is_refused(tmp_path):
    Image.fromarray(np.arange(64, dtype=np.uint16).reshape(8, 8) * 1000).save(tmp_path / "a.png", transparency=0)
    table = pd.DataFrame({"file": [str(tmp_path / "a.png")] * 40, "y": [0, 1] * 20})
    with pytest.raises(InputError, match="transparent"):
        sps.prepare_network(lambda rows: rows.mean(axis=(1, 2, 3)), test=table, kind="image", inputs="file", label="y")


def test_long_ids_that_are_stored_as_decimals_stay_apart(tmp_path):
    ids = [10**17 + i for i in range(len(STAYS))]
    STAYS.assign(stay=list(map(Decimal, ids)), dose=Decimal("1.125")).to_parquet(path := tmp_path / "log.parquet")
    assert next(open_table(path, label="died", text=["stay"]).read(["stay"])).tolist() == list(map(str, ids))
    table = read_table(path)
    assert table.stay.tolist() == ids
    assert set(table.dose) == {1.125}


def test_a_parquet_log_loses_the_padding_of_its_names(tmp_path):
    STAYS.rename(columns={"risk": " risk "}).to_parquet(path := tmp_path / "log.parquet")
    log = open_table(path, label="died")
    assert log.names == list(STAYS)
    assert next(log.read(["risk"])).equals(STAYS.risk)
