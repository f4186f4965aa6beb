"""`superred monitor` and `sps.monitor`: their inputs, their gate and their outputs."""

import json
import re

import numpy as np
import pandas as pd
import pytest
import skops.io
from attrs import frozen
from sklearn.metrics import roc_auc_score

from browser import HOSTILE, clipped_on_a_phone, opened
from builders.live_log import INPUTS, LOG, REFERENCE, check, found, monitor, spoilt, ward
from superred import InputError
from superred.store import Store
from superred_claims import sps
from superred_claims._tables import delimited

FLAGS = ["--at=month", "--every=1", "--risk=risk", "--label=died", "--threshold=0.3"]


@pytest.fixture
def command(superred, tmp_path):
    def run(log, *flags, reference=REFERENCE):
        reference.to_csv(tmp_path / "test.csv", index=False)
        log.to_csv(tmp_path / "log.csv", index=False)
        tables = [f"--{name}={tmp_path / name}.csv" for name in ("test", "log")]
        done = superred("monitor", *tables, *FLAGS, "--json", tmp_path / "out.json", *flags)
        done.json = json.loads((tmp_path / "out.json").read_text()) if (tmp_path / "out.json").exists() else None
        return done

    return run


def test_a_sound_log_passes_with_the_librarys_figures():
    report, last = monitor(), LOG[LOG.month == 3]
    assert [(each.period, each.rows, each.status) for each in report.periods] == [(n, 1000, "passed") for n in "123"]
    assert (report.columns, report.exit_status) == (INPUTS, 0)
    figures = check(report, "performance")["figures"]
    assert figures["AUROC"]["value"] == pytest.approx(roc_auc_score(last.died, last.risk))
    assert figures["Events for each one expected"]["value"] == pytest.approx(last.died.sum() / last.risk.sum())
    [alerts] = check(report, "alerts")["figures"].values()
    assert alerts["value"] == pytest.approx((last.risk >= 0.3).mean())


def test_in_a_notebook_each_period_has_a_row():
    report = monitor(spoilt(pulse=np.nan)[:2500])
    table = report.to_frame()
    assert table.groupby("period").status.first().tolist() == [each.status for each in report.periods]
    assert table.query("id == 'feed_broken'").column.tolist() == ["pulse"]
    assert "feed_broken" in report._repr_html_()


@pytest.mark.parametrize("repeated", ["log", "reference"])
def test_rows_of_one_patient_count_once(repeated):
    tables = {"log": LOG.assign(stay=LOG.index), "reference": REFERENCE.assign(stay=REFERENCE.index)}
    tables[repeated] = ward(60, 7).rename_axis("stay").reset_index().loc[np.repeat(range(60), 50)]
    assert not any(found(monitor(**tables, patient="stay")))
    assert any(found(monitor(**tables, drop="stay", patient="none")))


def test_ids_and_times_are_not_watched_and_an_absent_column_is_named():
    def more(table, first):
        days = pd.Timestamp("2020-01-01") + pd.to_timedelta(first + table.index // 9, "D")
        return table.assign(visitId=first + table.index // 2, line=first + table.index, seen=days.astype(str))

    report = monitor(more(LOG, 5000).drop(columns="dose"), more(REFERENCE, 0), drop=["ward"])
    assert (report.columns, any(found(report))) == (["lactate", "pulse"], False)
    assert "visitId, line, seen" in report.notes[0]
    assert "dose" in report.notes[1]


@pytest.mark.parametrize(
    ("every", "names"),
    [
        (None, ["2024-12", "2025-01", "2025-02"]),
        ("quarter", ["2024-Q4", "2025-Q1"]),
        ("week", ["2025-W01", "2025-W02", "2025-W03", "2025-W04", "2025-W05", "2025-W06"]),
        (30, ["2024-12-30", "2025-01-29"]),
    ],
)
def test_dated_periods_include_the_empty_ones(every, names):
    log = LOG[:300].assign(month=["2024-12-30 08:00"] * 100 + ["2025-02-03 00:00"] * 200)
    periods = monitor(log, every=every).periods
    assert [each.period for each in periods] == names
    assert [each.rows for each in periods] == [100, *[0] * (len(names) - 2), 200]
    assert all([finding.id for finding in each.findings] == ["scoring_stopped"] for each in periods[1:-1])


@pytest.mark.slow
def test_the_command_reads_a_model_and_text_as_the_audit_does(command, deployed, tmp_path):
    model, log = deployed
    skops.io.dump(model, tmp_path / "model.skops")
    reference = REFERENCE.assign(risk=model.predict_proba(REFERENCE[INPUTS])[:, 1])
    done = command(log, tmp_path / "model.skops", reference=reference)
    assert (done.status, [each["status"] for each in done.json["periods"]]) == (0, ["passed"] * 3)


def test_the_gate_holds_a_finding_until_a_period_with_enough_rows_passes(command):
    mended = LOG.assign(pulse=LOG.pulse.mask(LOG.month == 2))
    assert command(mended).status == 0
    assert monitor(mended[:2020]).exit_status == 1
    assert monitor(spoilt(pulse=np.nan)[:2020]).exit_status == 1
    assert monitor(mended[:2020], accept={"feed_broken": "The monitors are being replaced"}).exit_status == 0
    assert command(LOG[::50]).status == 2
    assert monitor(reference=REFERENCE[:40]).exit_status == 2


@pytest.mark.parametrize(("patients", "enough"), [(49, False), (50, True)])
def test_a_pass_needs_fifty_patients_however_many_rows_they_have(patients, enough):
    log = LOG[:200].assign(stay=np.arange(200) % patients)
    report = monitor(log, REFERENCE.assign(stay=REFERENCE.index), patient="stay")
    assert (report.periods[0].enough_rows, report.exit_status != 2) == (enough, enough)


def test_the_json_names_the_column_and_hides_small_counts(command):
    log = spoilt(2, pulse=np.nan)[:2007]
    done = command(log.assign(risk=log.risk.mask((log.month == 2) & (log.index > 1006), 0.01)))
    _, second, third = done.json["periods"]
    assert done.status == 1
    assert second["findings"][0].keys() >= {"id", "severity", "message", "blocks", "accepted", "column"}
    assert [each["column"] for each in second["findings"]][:2] == ["pulse", None]
    assert [each["value"] for each in second["checks"]["alerts"]["figures"].values()] == [None]
    assert (third["rows"], third["patients"]) == (None, None)
    assert not any(
        each["figures"] or each["details"] or each["status"] == "passed" for each in third["checks"].values()
    )
    assert re.search(r"3 +under 11", done.out)


@pytest.mark.parametrize("suffix", [".parquet", ".csv"])
def test_a_long_file_gives_what_its_table_gives(suffix, tmp_path, monkeypatch):
    monkeypatch.setattr(delimited, "_BLOCK", 50_000)
    monkeypatch.setattr("superred_claims.sps._subjects.periods.prepare._MOST_SAMPLED", 500)
    log, path = spoilt(pulse=np.nan).sample(frac=1, random_state=0).round(4), tmp_path / f"log{suffix}"
    getattr(log, f"to_{suffix[1:]}")(path, index=False)
    report = monitor(path)
    assert report.to_dict()["periods"] == monitor(log).to_dict()["periods"]
    assert found(report) == [set(), set(), {("feed_broken", "pulse")}]
    assert any("at most 500 random rows" in note for note in report.notes)


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"every": "month"}, "holds numbers and no dates"),
        ({"every": 0}, "every= is a number above 0"),
        ({"every": 0.0001}, "the limit is 1,000"),
        ({"log": spoilt(month=np.nan)}, "missing in 1,000 rows"),
        ({"log": LOG[:0]}, "no rows"),
        ({"log": LOG.assign(died="dead")}, "write them alike"),
        ({"reference": REFERENCE.drop(columns="risk")}, "no MODEL was given"),
        ({"drop": ["pluse"]}, "neither table has the column 'pluse'"),
        ({"accept": {"feed": "typo"}}, "no check raises it"),
    ],
)
def test_bad_input_names_its_cause(changes, message):
    with pytest.raises(InputError, match=message):
        monitor(**changes)


@frozen
class Count:
    rows: int


@frozen
class Volume:
    name, title, findings = "volume", "Rows scored", ("fewer_rows",)
    fewest: int = 900

    def tasks(self, setup):
        return [sps.measurement("count", lambda: Count(len(setup.period)))]

    def section(self, evidence):
        is_low = evidence.read(Count)[0].rows < self.fewest
        return sps.Section("Counted.", findings=[sps.Finding("fewer_rows", "warning", HOSTILE)] * is_low)


def test_a_users_check_gates_and_its_failure_is_no_pass():
    assert found(monitor(LOG[:2500], checks=[Volume()])) == [set(), set(), {("fewer_rows", None)}]
    broken = monitor(checks=[Volume(fewest="many")])
    assert (broken.exit_status, broken.periods[-1].status) == (2, "unsettled")


@frozen
class Remark(Volume):
    advisory = True


def test_the_failure_of_a_check_that_only_remarks_leaves_the_gate_open_and_the_period_unsettled():
    report = monitor(LOG[:1000], checks=[Remark(fewest="many")])
    assert (report.exit_status, report.periods[-1].status) == (0, "unsettled")


@frozen
class Vital(Volume):
    unacceptable = ("fewer_rows",)


def test_a_finding_that_its_check_calls_unacceptable_cannot_be_accepted():
    accept = {"fewer_rows": "a ward closed"}
    assert monitor(LOG[:2500], checks=[Volume()], accept=accept).exit_status == 0
    with pytest.raises(InputError, match="fewer_rows cannot be accepted"):
        monitor(LOG[:2500], checks=[Vital()], accept=accept)


def test_a_stored_run_gives_its_report_and_is_shown_by_its_verdict(superred, tmp_path):
    store, page = tmp_path / "runs.db", tmp_path / "page.html"
    report = monitor(spoilt(pulse=np.nan), store=store)
    assert (report.exit_status, report.to_dict()["format"]) == (1, 1)
    assert Store(store).load().aggregate().to_dict() == report.to_dict()
    shown = superred("show", store).out
    assert "gate missed" in shown
    assert "broken" not in shown.lower()
    assert superred("report", store, "--html", page).status == 0
    assert "gate missed" in page.read_text()
    assert "Every task held" not in page.read_text()
    assert superred("export", store, tmp_path / "tasks.csv").status == 0


@pytest.mark.slow
def test_a_store_resumes_only_the_same_rows_and_settings(command, tmp_path):
    store, log = f"--store={tmp_path / 'runs.db'}", spoilt(pulse=lambda t: t.pulse.mask(t.index % 10 < 3))
    first = command(log, store)
    assert (first.status, command(log, store).json) == (1, first.json)
    assert command(LOG, store).status == 0
    assert command(log, store, "--set=feeds.blank=0.5").status == 0


@pytest.mark.slow
def test_the_page_draws_each_figure_and_keeps_text_as_text(tmp_path):
    log, reference = (each.rename(columns={"pulse": HOSTILE}) for each in (spoilt(pulse=np.nan)[:2500], REFERENCE))
    (path := tmp_path / "page.html").write_text(monitor(log, reference, checks=[Volume()]).to_html(), encoding="utf-8")
    with opened(path) as page:
        assert HOSTILE in page.locator(".banner").inner_text()
        assert page.locator(".cells").nth(1).inner_text().split() == ["✓", "✓", "✕"]
        assert page.locator("figure svg").count() == 7
        assert clipped_on_a_phone(page) == []
