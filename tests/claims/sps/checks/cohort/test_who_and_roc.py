"""Who the patients were, each group's alerts, and the ROC curve."""

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import roc_curve as every_point
from statsmodels.stats.proportion import proportion_confint

import uses
from builders.large_ward import PROFILE, of_log
from superred import InputError
from superred_claims import sps
from superred_claims.sps._checks.cohort.alerts.roc import roc_curve

WARD = uses.patients(3000, 0)[:1500]


def section(report, name):
    return next(each.section for each in report.sections if each.name == name)


@pytest.mark.parametrize(("rows", "copies", "digits"), [(1500, 1, 6), (1500, 1, 1), (200, 12, 6), (40, 1, 6)])
def test_the_roc_curve_has_true_points_and_no_step_of_a_few_patients(rows, copies, digits):
    labels, risk = np.tile(WARD.died[:rows], copies), np.tile(WARD.risk[:rows].round(digits), copies)
    patients = np.tile(np.arange(rows), copies)
    curve = roc_curve(sps.Cohort(labels=labels, risk=risk, predicted=(risk >= 0.3) * 1, cut=0.3, patients=patients), [])
    true = np.column_stack(every_point(labels, risk, drop_intermediate=False)[:2])
    assert all(np.isclose(true, point).all(axis=1).any() for point in curve)
    assert (curve[0], curve[-1]) == ([0, 0], [1, 1])
    steps = np.diff(curve, axis=0) * np.bincount(WARD.died[:rows])
    assert not ((steps > 0.5) & (steps < 10.5)).any()
    assert len(curve) > 8 or rows < 1500


@pytest.mark.parametrize(("rows", "copies"), [(1500, 1), (400, 1), (400, 5)])
def test_no_small_count_lies_between_any_two_thresholds_that_are_shown(rows, copies):
    ward = WARD.iloc[np.tile(np.arange(rows), copies)]
    log = ward[["risk", "died"]].assign(patient_id=ward.index)
    report = sps.audit(test=log, risk="risk", label="died", threshold=0.27, set={"resamples": 100})
    found, totals = report.details["alerts"], np.bincount(WARD.died[:rows])
    table = [[each["false_alarms"], each["caught"]] for each in found["decision_curve"]]
    steps = np.diff(np.unique(np.round([*table, *found["roc"]] * totals), axis=0), axis=0)
    assert (len(table) > 1, ((steps > 0) & (steps < 11)).any()) == (True, False)
    for label, bars in enumerate(section(report, "alerts").plots[-1].series[:2]):
        edges, heights = np.transpose(bars.points)
        counts = np.histogram(WARD.risk[:rows][WARD.died[:rows] == label], edges)[0]
        assert heights[:-1] * 100 * np.diff(edges) * totals[label] == pytest.approx(counts)
        assert not ((counts > 0) & (counts < 11)).any()


def test_each_group_has_its_alerts_with_wilsons_interval():
    report = of_log(WARD.risk, WARD.died, sex=WARD.sex)
    women = WARD[WARD.sex == "female"]
    alert, shown = women.risk >= 0.25, report.details["subgroups"]["sex female"]
    for key, marks in {"alert_rate": alert, "false_alarms": alert[women.died == 0], "ppv": women.died[alert]}.items():
        expected = [marks.mean(), *proportion_confint(marks.sum(), len(marks), method="wilson")]
        assert [shown[key], *shown[f"{key}_interval"]] == pytest.approx(expected, abs=1e-4)
    who = section(report, "subgroups").tables[0].rows
    assert [row["Patients"].split()[0] for row in who] == ["1,500", str(len(women)), str(1500 - len(women))]


def test_an_audit_without_groups_still_says_who_the_patients_were():
    alerts = section(of_log(WARD.risk, WARD.died), "alerts")
    assert alerts.tables[0].rows[0]["With the event"] == f"{WARD.died.sum()} ({WARD.died.mean():.1%})"
    assert alerts.plots[0].caption.startswith("ROC curve")


def test_no_note_gives_a_share_that_the_table_withholds():
    """The middle group's share of events missed would give away the 5 that are caught in the first."""
    counts = {"a": (5, 60), "b": (15, 80), "c": (150, 20), "d": (150, 20)}
    rows = [
        (name, risk, died)
        for name, (caught, missed) in counts.items()
        for risk, events in ((0.5, caught), (0.2, missed))
        for died in [1] * events + [0] * round(events / risk - events)
    ]
    table = pd.DataFrame(rows, columns=["ward", "risk", "died"])
    report = of_log(table.risk, table.died, ward=table.ward)
    assert report.details["subgroups"]["ward b"]["missed_events"] is None
    [note] = [each for each in section(report, "subgroups").notes if each.startswith("ward b")]
    assert note.startswith("ward b, events missed more often")


@pytest.mark.parametrize("route", ["log", "model"])
@pytest.mark.parametrize("suffix", [".csv", ".parquet"])
def test_where_gives_the_report_of_those_rows_alone(tmp_path, route, suffix):
    table = uses.patients(800, 0).drop(columns="day").assign(unit=lambda each: np.resize([1, 2, 3, None], len(each)))
    file = tmp_path / f"all{suffix}"
    (table.to_csv if suffix == ".csv" else table.to_parquet)(file, index=False)
    (tmp_path / "model.toml").write_text(uses.EQUATION)
    source = {"risk": "risk"} if route == "log" else {"model": tmp_path / "model.toml", "only": "clinical"}
    options = {"label": "died", "threshold": 0.3, "patient": "stay", "profile": PROFILE, **source}
    chosen = sps.audit(test=file, where={"Unit": "1,3"}, **options)
    alone = sps.audit(test=table[table.unit.isin([1, 3])], **options)
    assert chosen.subject["test_rows"] == 400
    assert chosen.details["alerts"] == alone.details["alerts"]
    assert chosen.to_dict()["checks"]["misjudged"] == alone.to_dict()["checks"]["misjudged"]
    with pytest.raises(InputError, match="no test row has '4' in 'unit'"):
        sps.audit(test=file, where={"unit": "1,4"}, **options)


def test_where_tells_a_padded_code_from_the_plain_one():
    table = uses.patients(800, 0).drop(columns="day").assign(unit=np.resize(["01", "1", "1", "02"], 800))
    options = {"risk": "risk", "label": "died", "threshold": 0.3}
    kept = [len(sps.prepare_log(table, where={"unit": code}, **options).cohort.labels) for code in ("01", "1", "2")]
    assert kept == [200, 400, 200]
