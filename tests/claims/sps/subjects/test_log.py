"""The audit of logged risks, with no model."""

import json

import numpy as np
import pandas as pd
import pytest
from attrs import evolve
from scipy.special import expit
from sklearn.metrics import roc_auc_score

from clinical import BRIEF, BRIEFLY
from superred import InputError
from superred.store import Store
from superred_claims import sps
from superred_claims._tables import delimited

BY_PATIENT = {"risk": "risk", "label": "died", "threshold": 0.5, "patient": "id", "at": "at", "event_at": "end"}
START = pd.Timestamp("2024-01-13")
# Patient, hour, risk, outcome and its hour.
SIX = pd.DataFrame(
    [
        *[("a", 0, 0.1, 1, 30), ("a", 24, 0.6, 1, 30), ("a", 28, 0.9, 1, 30)],
        *[("b", 0, 0.2, 1, 10), ("b", 10, 0.99, 1, 10)],
        ("c", 5, 0.8, 1, 2),
        *[("d", 0, 0.5, 0, None), ("d", 48, None, 0, None)],
        ("e", 1, 0.0, 0, None),
        ("f", 1, 0.3, 0, None),
    ],
    columns=["id", "at", "risk", "died", "end"],
)


def dated(form=None, zone=None):
    times = {name: (START + pd.to_timedelta(SIX[name], "h")).dt.tz_localize(zone) for name in ("at", "end")}
    return SIX.assign(**{name: each.dt.strftime(form) if form else each for name, each in times.items()})


def ward(stays=400, skill=1.5, longer=1, seed=0):
    rng = np.random.default_rng(seed)
    died = rng.random(stays) < 0.3
    lengths = rng.integers(3, 8, stays) * np.where(died, longer, 1)
    log = pd.DataFrame({"id": np.arange(stays), "died": died.astype(int), "end": np.where(died, lengths, np.nan)})
    log = log.assign(sex=rng.choice(["f", "m"], stays)).loc[np.repeat(log.index, lengths)].reset_index(drop=True)
    return log.assign(at=log.groupby("id").cumcount(), risk=expit(rng.normal(skill * log.died - 2)))


@pytest.mark.faithfulness
@pytest.mark.parametrize(
    ("flags", "auroc", "caught", "timing"),
    [
        ([], 0.7947, 0.37, None),
        (["--at=day", "--event-at=death_day"], 0.8680, 0.8286, (116, 32, 477)),
        (["--at=day", "--event-at=death_day", "--lead=365"], 0.6500, 0.4786, (67, 32, 863)),
    ],
)
def test_a_real_log_gives_the_known_figures(superred, shared, tmp_path, flags, auroc, caught, timing):
    log = ["--test", shared("clinical/pbcseq.csv"), "--risk=risk", "--label=died", "--threshold=0.3", "--patient=id"]
    done = superred("audit", *log, *flags, "--require=none", "--json", tmp_path / "a.json", *BRIEFLY)
    assert done.status == 0, done.err
    report = json.loads((tmp_path / "a.json").read_text())
    assert report["figures"]["test_auroc"] == pytest.approx(auroc, abs=5e-5)
    assert report["details"]["alerts"]["caught"] == pytest.approx(caught, abs=5e-5 if timing else 5e-3)
    if timing:
        keys = "events_caught", "patients_falsely_alerted", "median_lead_time"
        assert tuple(report["details"]["timing"][key] for key in keys) == timing


def test_nothing_that_needs_the_model_passes_and_the_gate_is_on_the_verdict(superred, tmp_path):
    ward().to_csv(tmp_path / "log.csv", index=False)
    audit = ["audit", "--test", tmp_path / "log.csv", "--risk=risk", "--label=died", "--threshold=0.5", *BRIEFLY]
    audit += ["--patient=id", "--at=at", "--event-at=end"]
    outputs = ["--json", tmp_path / "a.json", "--html", tmp_path / "a.html", "--store", tmp_path / "a.db"]
    assert superred(*audit, *outputs, "--require=conditional").status == 0
    report = json.loads((tmp_path / "a.json").read_text())
    assert (report["sps"], report["sps_range"], report["verdict"]) == (None, None, "CONDITIONAL")
    assessed = {name for name, check in report["checks"].items() if check["status"] != "not assessed"}
    assert assessed == {"data", "alerts", "timing", "subgroups", "misjudged", "reference"}
    stored = Store(tmp_path / "a.db").load().aggregate()
    assert (json.loads(json.dumps(stored.to_dict())), stored.passes(0)) == (report, False)
    assert superred(*audit, "--require=PRODUCTION").status == 1
    refused = superred(*audit, "--fail-under=0")
    assert (refused.status, "--require" in refused.err) == (2, True)
    assert superred("compare", tmp_path / "a.json", tmp_path / "a.db", "--fail-on-regression").status == 0


@pytest.mark.parametrize(
    ("lead", "highest", "lead_times"),
    [(None, [0.9, 0.2, -1], [6]), (2, [0.9, 0.2, -1], [6]), (6, [0.6, 0.2, -1], [6]), (10.5, [0.1, -1, -1], [])],
)
def test_each_patient_counts_once_at_the_highest_score_in_time(lead, highest, lead_times):
    log = sps.prepare_log(SIX.sample(frac=1, random_state=0).sort_values("id"), **BY_PATIENT, lead=lead)
    assert log.cohort.risk.tolist() == [*highest, 0.5, 0.0, 0.3]
    assert log.cohort.predicted.tolist() == [len(lead_times), 0, 0, 1, 0, 0]
    assert log.timeline.lead_times.tolist() == lead_times
    notes = " ".join(log.notes)
    assert f"{highest.count(-1)} patients with the event have no score in time" in notes
    assert "1 rows have no score" in notes
    assert "1 of them had the event at or before their first score" in notes


def test_alerts_are_counted_by_event_and_by_day():
    timing = sps.run(sps.prepare_log(dated(), **BY_PATIENT), BRIEF).details["timing"]
    assert (timing["alerts"], timing["alerts_per_event_caught"], timing["alerts_per_day"]) == (5, 5, 2.5)
    assert (timing["median_lead_time"], timing["unit"]) == (6, "hours")


def test_noise_that_long_stays_flatter_has_no_skill():
    report = sps.audit(test=ward(skill=0, longer=4), **BY_PATIENT, profile=BRIEF)
    assert report.figures["test_auroc"] == pytest.approx(report.figures["shuffled_auroc"], abs=0.06)
    assert report.figures["test_auroc_interval"][0] > 0.65
    assert (report.verdict, "no_skill" in [each.id for each in report.findings]) == ("NOT RECOMMENDED", True)


def test_points_by_row():
    log = ward().assign(points=lambda table: (10 * table.risk).round() - 3)
    report = sps.audit(test=log, risk="points", label="died", threshold=0, score=True, profile=BRIEF)
    assert report.figures["test_auroc"] == pytest.approx(roc_auc_score(log.died, log.points))
    assert report.details["alerts"]["caught"] == (log.points[log.died == 1] >= 0).mean()
    assert ("calibration" in report.terms["not_run"], report.terms["threshold"]) == (True, 0)


def test_a_logged_risk_with_censored_outcomes_is_weighted_as_a_models_is():
    table = ward().assign(days=lambda table: np.random.default_rng(0).integers(1, 99, len(table)))
    common = {"label": "died", "threshold": 0.3, "time": "days", "horizon": 50}
    of_model = sps.prepare(lambda rows: rows.risk, test=table[["risk", "died", "days"]], **common).cohort
    of_log = sps.prepare_log(table, risk="risk", **common).cohort
    np.testing.assert_allclose([of_log.risk, of_log.weights], [of_model.risk, of_model.weights])


SPELLINGS = ["%Y-%m-%dT%H:%M:%S", "%Y/%m/%d %H:%M", "%d/%m/%Y %H:%M", "%m/%d/%y %I:%M %p", "%d.%m.%Y %H:%M:%S"]
SPELLINGS += ["%d%b%Y:%H:%M:%S", "%b %d, %Y %I:%M %p", "%Y%m%d %H:%M"]


@pytest.mark.parametrize(
    "table",
    [
        dated(),
        dated(zone="Europe/Paris"),
        dated("%Y-%m-%d %H:%M:%S%z", "Asia/Kolkata").assign(end=dated(zone="Asia/Kolkata").end.dt.tz_convert("UTC")),
        *map(dated, SPELLINGS),
        dated("%d/%m/%Y %H:%M").replace(" 00:00", "", regex=True),
        SIX.assign(at=pd.to_timedelta(SIX["at"], "h"), end=pd.to_timedelta(SIX.end, "h")),
    ],
)
@pytest.mark.slow
def test_times_are_read_however_they_are_spelt(table):
    log = sps.prepare_log(table, **BY_PATIENT, lead="6 h")
    assert (log.cohort.risk[:3].tolist(), log.timeline.lead_times.tolist()) == ([0.6, 0.2, -1], [6])


def test_a_date_that_could_be_read_two_ways_needs_its_order():
    table = dated("%d/%m/%Y %H:%M").replace(r"^1(\d)/", r"0\1/", regex=True)
    with pytest.raises(InputError, match='date_order="dmy"'):
        sps.prepare_log(table, **BY_PATIENT)
    assert sps.prepare_log(table, **BY_PATIENT, date_order="dmy").timeline.span == 2
    assert sps.prepare_log(table, **BY_PATIENT, date_order="mdy").timeline.span == 61


def test_days_written_as_digits_are_dates():
    table = SIX.assign(at=20240131, end=np.where(SIX.died, 20240201, np.nan))
    assert sps.prepare_log(table, **BY_PATIENT).timeline.lead_times.tolist() == [24] * 3


def with_cell(table, column, value, row=1):
    return table.assign(**{column: table[column].astype(object).mask(table.index == row, value).infer_objects()})


@pytest.mark.parametrize(
    ("table", "options", "cause"),
    [
        (
            with_cell(dated("%Y-%m-%d %H:%M"), "at", "soon"),
            {},
            "row 2, column 'at': a text of 4 characters is not a time",
        ),
        (with_cell(dated("%d/%m/%Y %H:%M"), "at", "01/14/2024 00:00"), {}, "row 2, column 'at'"),
        (with_cell(dated("%Y-%m-%d %H:%M"), "at", "2024-02-30 00:00"), {}, "row 2, column 'at'"),
        (with_cell(SIX, "at", "late"), {}, "row 2, column 'at'"),
        (with_cell(dated("%Y-%m-%d %H:%M"), "at", "2024-01-14 00:00Z"), {}, "some have none"),
        (dated().assign(end=dated(zone="UTC").end), {}, "cannot be compared"),
        (dated().assign(end=SIX.end), {}, "cannot be compared"),
        (with_cell(SIX, "at", np.nan), {}, "missing in 1 rows"),
        (with_cell(SIX, "id", None), {}, "missing in 1 rows"),
        (with_cell(SIX, "died", 0), {}, "1 patients have two outcomes"),
        (with_cell(SIX, "died", np.nan, 5), {}, "blank in 1 of the 6 patients"),
        (with_cell(SIX, "end", np.nan, 5), {}, "1 patients have the event and no time"),
        (with_cell(SIX, "risk", 35), {}, "add score=True"),
        (with_cell(SIX, "risk", "high"), {}, "a text of 4 characters is text among numbers"),
        (SIX, {"lead": "6h"}, "plain number"),
        (SIX, {"lead": -1}, "from 0 up"),
        (dated(), {"lead": 6}, "with its unit"),
        (SIX, {"patient": "none"}, "at= needs patient="),
        (SIX, {"event_at": None, "lead": 1}, "lead= needs event_at="),
        (SIX, {"at": "when"}, "no column 'when'"),
        (SIX, {"groups": ["site"]}, "no column 'site'"),
        (SIX, {"threshold": None}, "also give threshold="),
    ],
)
def test_a_log_that_cannot_be_trusted_is_refused_with_the_cause(table, options, cause):
    with pytest.raises(InputError, match=cause):
        sps.prepare_log(table, **BY_PATIENT | options)


@pytest.mark.parametrize(
    ("table", "options", "note"),
    [
        (with_cell(SIX, "end", 29), {}, "1 patients have several times"),
        (with_cell(SIX, "end", 3, 6), {}, "1 patients without the event have a time"),
        (SIX, {"event_at": None}, "any score from after the event counts too"),
        (dated().assign(end=dated().end.dt.normalize()), {}, "no time of day"),
        (SIX, {"at": None, "event_at": None}, "1 of 10 rows have no score"),
    ],
)
def test_what_was_assumed_is_noted(table, options, note):
    assert note in " ".join(sps.prepare_log(table, **BY_PATIENT | options).notes)


@pytest.mark.parametrize("name", ["log.parquet", "log.csv", "long.csv", "long.csv.gz", "long european.csv"])
def test_every_kind_of_file_gives_the_same_patients(tmp_path, monkeypatch, name):
    table = ward().assign(id=lambda table: "p" + table.id.astype(str), risk=lambda table: table.risk.round(4))
    table = table.assign(**{each: START + pd.to_timedelta(table[each], "h") for each in ("at", "end")})
    if name.startswith("long"):
        monkeypatch.setattr(delimited, "_BLOCK", 10_000)
    if name.endswith("parquet"):
        table.to_parquet(tmp_path / name)
    elif "european" in name:
        text = table.to_csv(index=False, sep=";", decimal=",", date_format="%d.%m.%Y %H:%M", lineterminator="\r\n")
        (tmp_path / name).write_text(f"Scores of ward 3\r\n\r\n{text};;;;;\r\n", encoding="utf-8-sig", newline="")
    else:
        table.to_csv(tmp_path / name, index=False)
    read, expected = (sps.prepare_log(each, **BY_PATIENT, lead="2h") for each in (tmp_path / name, table))
    assert (read.hashes, read.notes) == (expected.hashes, expected.notes)
    np.testing.assert_array_equal(read.groups["sex"].test, expected.groups["sex"].test)


def test_the_papers_profile_and_harden_need_the_model():
    log = sps.prepare_log(ward(), **BY_PATIENT)
    for call in (lambda: sps.run(log, "published"), lambda: sps.harden(log, evolve(BRIEF))):
        with pytest.raises(InputError, match="the model cannot be asked"):
            call()
