"""`superred monitor` and `sps.monitor`: each rule, what it cannot tell, its inputs, and its outputs."""

import json
import re

import numpy as np
import pandas as pd
import pytest
import skops.io
from attrs import frozen
from scipy.special import expit, logit
from sklearn.compose import make_column_transformer
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import roc_auc_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder

from browser import HOSTILE, clipped_on_a_phone, opened
from clinical import BRIEF, scaled_logistic
from superred import InputError
from superred.store import Store
from superred_claims import sps
from superred_claims._tables import delimited

INPUTS = ["lactate", "pulse", "dose", "ward"]
FLAGS = ["--at=month", "--every=1", "--risk=risk", "--label=died", "--threshold=0.3"]


def ward(rows, seed, months=1):
    """Invented patients, whose `risk` is true. Most have a `dose` of 0."""
    rng = np.random.default_rng(seed)
    table = pd.DataFrame(
        {
            "lactate": rng.normal(2, 1, rows),
            "pulse": rng.integers(50, 140, rows).astype(float),
            "dose": rng.lognormal(0, 0.5, rows) * (rng.random(rows) < 0.25),
            "ward": rng.choice(["icu", "medical", "None"], rows),
            "month": 1 + np.arange(rows) * months // rows,
        }
    )
    table["risk"] = expit(1.2 * (table.lactate - 2) + (table.pulse - 95) / 40 - 1)
    return table.assign(died=(rng.random(rows) < table.risk).astype(float))


REFERENCE, LOG = ward(3000, 0).drop(columns="month"), ward(3000, 1, months=3)


def monitor(log=LOG, reference=REFERENCE, model=None, **changes):
    usual = {"at": "month", "every": 1, "risk": "risk", "label": "died", "threshold": 0.3}
    return sps.monitor(model, reference, log, **usual | changes)


def spoilt(first=3, log=LOG, **changes):
    return pd.concat([log[log.month < first], log[log.month >= first].assign(**changes)])


def found(report):
    return [{(each.id, each.column) for each in period.findings} for period in report.periods]


def check(report, name, period=-1):
    return report.to_dict()["periods"][period]["checks"][name]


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


@pytest.mark.parametrize(
    ("column", "change", "finding"),
    [
        ("pulse", lambda t: t.pulse.mask(t.index % 10 < 3), "feed_broken"),
        ("pulse", lambda t: t.pulse.mask(t.index % 10 < 2), None),
        ("pulse", 139.0, "feed_broken"),
        ("pulse", lambda t: t.pulse.mask(t.index % 4 == 0, 999), "feed_broken"),
        ("pulse", lambda t: t.pulse.mask(t.index % 7 == 0, 999), None),
        ("dose", 0.0, "feed_broken"),
        ("ward", lambda t: t.ward.replace("icu", "critical care"), "feed_broken"),
        ("ward", lambda t: t.ward.str.upper(), None),
        ("lactate", lambda t: t.lactate + 1.2, "population_shift"),
        ("lactate", lambda t: t.lactate + 0.7, None),
        ("dose", lambda t: t.dose * 2.2, "population_shift"),
    ],
)
def test_a_faulty_column_is_named_in_its_first_period(column, change, finding):
    assert found(monitor(spoilt(**{column: change}))) == [set(), set(), {(finding, column)} if finding else set()]


def test_in_a_notebook_each_period_has_a_row():
    report = monitor(spoilt(pulse=np.nan)[:2500])
    table = report.to_frame()
    assert table.groupby("period").status.first().tolist() == [each.status for each in report.periods]
    assert table.query("id == 'feed_broken'").column.tolist() == ["pulse"]
    assert "feed_broken" in report._repr_html_()


def test_risks_and_outcomes_are_held_to_the_reference():
    halved = monitor(spoilt(risk=lambda t: t.risk / 2))
    assert {("alert_rate_shift", None), ("performance_drop", None)} <= found(halved)[2]
    assert found(monitor(spoilt(died=lambda t: t.died.to_numpy()[::-1])))[1:] == [set(), {("performance_drop", None)}]
    assert found(monitor(spoilt(risk=lambda t: t.risk.mask(t.index % 2 == 0))))[2] == {("feed_broken", None)}


@pytest.mark.parametrize(("side", "word"), [(1, "under"), (-1, "over")])
def test_nudged_scores_are_told_from_a_drift(side, word):
    is_nudged = (side * (logit(LOG.risk) - logit(0.3))).between(0, 0.6) & (LOG.index % 2 == 0)
    [finding] = monitor(LOG.assign(risk=LOG.risk.mask(is_nudged, 0.3 - side * 0.01))).periods[-1].findings
    assert finding.id == "threshold_bunching"
    assert f"just {word} the threshold" in finding.message
    narrow = [each.assign(risk=expit(logit(0.3) + (each.lactate - 2) / 2)) for each in (LOG, REFERENCE)]
    drifted = narrow[0].assign(risk=expit(logit(narrow[0].risk) - side * 0.5))
    assert check(monitor(drifted, narrow[1]), "bunching")["status"] == "unsettled"


def test_points_have_no_expected_events_and_may_pile_up():
    log, reference = (each.assign(risk=(10 * each.risk).round()) for each in (LOG, REFERENCE))
    report = monitor(log, reference, score=True, threshold=4)
    assert not any(found(report))
    assert list(check(report, "performance")["figures"]) == ["AUROC"]
    nudged = log.assign(risk=log.risk.mask((log.risk == 4) & (log.index % 2 == 0), 3))
    assert found(monitor(nudged, reference, score=True, threshold=4))[2] == {("threshold_bunching", None)}


@pytest.mark.parametrize(
    "log",
    [
        LOG.drop(columns="died"),
        LOG.assign(died=np.nan),
        LOG.assign(died=LOG.died.mask((LOG.died == 0) & (LOG.index % 2 == 0))),
    ],
)
def test_an_unknown_outcome_is_no_survival(log):
    report = monitor(log)
    assert not any(found(report))
    assert {each.status for each in report.periods} == {"unsettled"}
    assert (check(report, "performance")["figures"], check(report, "feeds")["status"]) == ({}, "passed")


@pytest.mark.parametrize(("unknown", "judged"), [(100, True), (101, False), (250, False)])
def test_a_period_is_judged_only_if_at_most_a_tenth_of_its_outcomes_are_unknown(unknown, judged):
    month = LOG[:1000]
    report = monitor(month.assign(died=month.died.mask(month.index < unknown)))
    assert bool(check(report, "performance")["figures"]) == judged


def test_young_rows_are_not_judged_and_an_older_fall_still_stands():
    early_zeros = spoilt(died=lambda t: t.died * (t.index % 3 == 0))
    assert monitor(early_zeros).exit_status == 1
    assert not any(found(monitor(early_zeros, outcome_after=1)))
    assert monitor(spoilt(2, died=lambda t: t.died * (t.index % 3 == 0)), outcome_after=1).exit_status == 1


def test_rare_events_are_pooled_over_periods():
    log = LOG.assign(month=1 + LOG.index // 60)[:480]
    report = monitor(log)
    assert check(report, "performance", 0)["figures"] == {}
    first = max(month for month in range(1, 9) if log.died[log.month >= month].sum() >= 100)
    pooled = log[log.month >= first]
    auroc = check(report, "performance")["figures"]["AUROC"]["value"]
    assert auroc == pytest.approx(roc_auc_score(pooled.died, pooled.risk))


@pytest.mark.parametrize("repeated", ["log", "reference"])
def test_rows_of_one_patient_count_once(repeated):
    tables = {"log": LOG.assign(stay=LOG.index), "reference": REFERENCE.assign(stay=REFERENCE.index)}
    tables[repeated] = ward(60, 7).rename_axis("stay").reset_index().loc[np.repeat(range(60), 50)]
    assert not any(found(monitor(**tables, patient="stay")))
    assert any(found(monitor(**tables, drop="stay")))


@pytest.mark.parametrize("rows", [1, 2, 5])
def test_the_first_rows_of_a_period_are_no_stuck_feed(rows):
    report = monitor(LOG[: 2000 + rows])
    assert (report.exit_status, report.periods[-1].status) == (0, "unsettled")


def test_a_column_of_many_levels_is_not_broken_by_new_ones():
    log, reference = (
        each.assign(ward=np.random.default_rng(len(each)).integers(4000, size=len(each)))
        for each in (LOG[1:], REFERENCE)
    )
    assert not any(found(monitor(*(each.assign(ward="code " + each.ward.astype(str)) for each in (log, reference)))))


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
    assert all(each.status == "unsettled" for each in periods[1:-1])


def encoded_model(table):
    encode = make_column_transformer((OneHotEncoder(), ["ward"]), remainder="passthrough")
    return make_pipeline(encode, LogisticRegression(max_iter=500)).fit(table[INPUTS], table.died)


@pytest.fixture(scope="module")
def deployed():
    model = encoded_model(REFERENCE)
    return model, LOG.assign(risk=model.predict_proba(LOG[INPUTS])[:, 1].round(3))


def test_another_model_is_told_from_rounding(deployed):
    (model, log), other, reference = deployed, encoded_model(REFERENCE[:1000]), REFERENCE.drop(columns="risk")
    log = spoilt(log=log, risk=lambda t: other.predict_proba(t[INPUTS])[:, 1])
    report = monitor(log, reference.drop(columns="died"), model, label=None)
    assert [check(report, "model", n)["status"] for n in range(3)] == ["passed", "passed", "failed"]
    with pytest.raises(InputError, match="this is not the model that gave 'risk'"):
        monitor(log, REFERENCE, model)


def test_rows_that_the_model_cannot_score_are_no_pass(deployed):
    (model, log), reference = deployed, REFERENCE.drop(columns="risk")
    report = monitor(spoilt(log=log, ward=lambda t: t.ward.replace("icu", "new")), reference, model)
    assert (found(report)[2], check(report, "model")["status"]) == ({("feed_broken", "ward")}, "unsettled")
    report = monitor(log.drop(columns="dose"), reference, model)
    assert [check(report, name)["status"] for name in ("feeds", "model")] == ["unsettled"] * 2


@pytest.mark.slow
def test_the_command_reads_a_model_and_text_as_the_audit_does(command, deployed, tmp_path):
    model, log = deployed
    skops.io.dump(model, tmp_path / "model.skops")
    reference = REFERENCE.assign(risk=model.predict_proba(REFERENCE[INPUTS])[:, 1])
    done = command(log, tmp_path / "model.skops", reference=reference)
    assert (done.status, [each["status"] for each in done.json["periods"]]) == (0, ["passed"] * 3)


def test_the_gate_looks_at_the_latest_period_with_enough_rows_and_after(command):
    mended = LOG.assign(pulse=LOG.pulse.mask(LOG.month == 2))
    assert command(mended).status == 0
    assert monitor(mended[:2020]).exit_status == 1
    assert monitor(spoilt(pulse=np.nan)[:2020]).exit_status == 1
    assert monitor(mended[:2020], accept={"feed_broken": "The monitors are being replaced"}).exit_status == 0
    assert command(LOG[::50]).status == 2
    assert monitor(reference=REFERENCE[:40]).exit_status == 2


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
        ({"every": 0}, "--every is a number above 0"),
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
def test_a_column_recorded_after_the_outcome_passes_its_audit_and_is_caught_live():
    def as_extracted(table, seed):
        return table.assign(treated=1.0 * (np.random.default_rng(seed).random(len(table)) < 0.1 + 0.5 * table.died))

    names, train, test = ["lactate", "pulse", "treated"], as_extracted(ward(3000, 2), 2), as_extracted(REFERENCE, 3)
    model = scaled_logistic().fit(train[names], train.died)
    train, test = (each[[*names, "died"]] for each in (train, test))
    audit = sps.audit(model, train, test, label="died", threshold=0.3, profile=BRIEF)
    assert audit.meets("CONDITIONAL")
    assert [each.id for each in audit.findings if each.severity == "severe" or "treated" in each.message] == []
    for treated, finding in ((0.0, ("feed_broken", "treated")), (test.treated.to_numpy(), ("performance_drop", None))):
        honest = LOG.assign(treated=treated)
        assert finding in found(monitor(honest.assign(risk=model.predict_proba(honest[names])[:, 1]), test, model))[0]


@pytest.mark.slow
def test_the_change_of_age_in_the_covid_tests_is_a_shift(shared):
    table = pd.read_csv(shared("clinical/covid_testing.csv.gz")).query("result != 'invalid'")
    names, early = ["age", "drive_thru_ind", "orderset"], table[table.pan_day < 28]
    model = LogisticRegression().fit(early[names], early.result)
    log = table[table.pan_day >= 28].assign(risk=lambda t: model.predict_proba(t[names])[:, 1])
    report = monitor(log, early, model, at="pan_day", every=14, label="result", threshold=0.05)
    of_age = [[id for id, column in each if column == "age"] for each in found(report)]
    assert of_age == [[]] * 4 + [["population_shift"]] * 2
    assert [round(check(report, "population", n)["details"]["median_moves"]["age"], 1) for n in (4, 5)] == [1.3, 1.6]


@pytest.mark.slow
def test_the_page_draws_each_figure_and_keeps_text_as_text(tmp_path):
    log, reference = (each.rename(columns={"pulse": HOSTILE}) for each in (spoilt(pulse=np.nan)[:2500], REFERENCE))
    (path := tmp_path / "page.html").write_text(monitor(log, reference, checks=[Volume()]).to_html(), encoding="utf-8")
    with opened(path) as page:
        assert HOSTILE in page.locator(".banner").inner_text()
        assert page.locator(".cells").first.inner_text().split() == ["✓", "✓", "✕"]
        assert page.locator("figure svg").count() == 5
        assert clipped_on_a_phone(page) == []
