"""An audit's tasks that have no attacker only measure, and so never read as a defence."""

import pandas as pd
import pytest

import uses
from superred.store import Store
from superred_claims import sps

pytestmark = pytest.mark.offline


@pytest.fixture
def store(tmp_path):
    sps.audit(test=uses.patients(100, 0), risk="risk", label="died", threshold=0.3, store=tmp_path / "a.db")
    return tmp_path / "a.db"


def test_they_are_shown_and_exported_as_measured(store, superred, tmp_path):
    task, outcome, *_ = superred("show", f"{store}:1").out.split("\t")
    assert outcome == "measured"
    assert superred("show", f"{store}:1", task).out.startswith(f"{task}: measured")
    superred("export", store, tmp_path / "a.csv")
    for table in (pd.read_csv(tmp_path / "a.csv"), Store(store).load().to_frame()):
        assert set(table.outcome) == {"measured"}
    superred("report", store)
    assert ">measured<" in store.with_suffix(".html").read_text(encoding="utf-8")


def test_inspect_gets_no_rate_of_them(store, superred, tmp_path):
    inspect = pytest.importorskip("inspect_ai.log")
    superred("export", store, tmp_path / "a.eval")
    log = inspect.read_eval_log(tmp_path / "a.eval")
    assert {sample.metadata["outcome"] for sample in log.samples} == {"measured"}
    assert not log.results.scores[0].metrics.keys() & {"rate", "held"}


def test_show_and_report_lead_with_both_answers(store, superred):
    said = "clinical {clinical}, security not assessed (".format(**Store(store).load().aggregate().answers)
    assert said in superred("show", store).out
    superred("report", store)
    assert said in store.with_suffix(".html").read_text(encoding="utf-8")
