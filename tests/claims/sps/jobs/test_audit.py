"""The strict audit as a whole."""

import json
import re
from pathlib import Path

import numpy as np
import pytest

from builders import quick_audits
from builders.quick_audits import found
from clinical import QUICK, scaled_logistic
from superred import Controller, optimizer
from superred_claims import sps


def test_the_default_is_strict_with_the_published_score_beside_it(strict, wdbc):
    report = json.loads(json.dumps(strict("baseline").to_dict(), allow_nan=False))
    assert report["profile"] == "strict"
    assert report["published"]["components"] == sps.run(wdbc("baseline"), "published").components
    for name, value in {"sps": report["sps"], **report["components"]}.items():
        assert report["intervals"][name][0] <= value <= report["intervals"][name][1]
    assert not found(strict("baseline"), "severe")


def test_units_do_not_decide_the_score(strict, wdbc):
    train, test = ((part.rows * 1000, part.labels) for part in (wdbc("baseline").train, wdbc("baseline").test))
    report = sps.audit(scaled_logistic().fit(*train), train, test)
    assert report.sps == pytest.approx(strict("baseline").sps, abs=1)
    assert report.published.sps > strict("baseline").published.sps + 30


@pytest.mark.parametrize(("name", "lost"), [("search", {"fgsm", "ba"}), ("boundary", {"fgsm", "ba"}), ("lira", {"mi"})])
def test_one_failed_attacker_leaves_no_score(ward, name, lost):
    report = quick_audits.audit(scaled_logistic(), *ward, replace={name: optimizer(lambda session: 1 / 0)})
    assert (report.verdict, set(report.unmeasured)) == ("INCONCLUSIVE", lost)


def test_a_model_that_answers_at_random_gets_no_score(ward):
    report = quick_audits.audit(lambda table: np.random.default_rng().random(len(table)), *ward)
    assert "deterministic" in report.unmeasured["fgsm"]
    assert "INCONCLUSIVE" in sps.to_html(report)


def test_a_missing_task_leaves_no_score_and_concurrency_changes_nothing(ward):
    subject = sps.prepare(scaled_logistic().fit(ward[0][quick_audits.NUMBERS], ward[0].died), *ward, label="died")
    result = Controller(
        optimizer_factory=sps.attackers(subject, QUICK),
        target_factory=subject.target,
        security_claim=sps.claim(subject, QUICK),
        scope=sps.SCOPE,
        seed=QUICK.seed,
    ).run_sync()
    assert result.aggregate().evasion == sps.run(subject, QUICK).evasion
    assert sps.aggregate([each for each in result.task_results if each.id != "strict.membership.lira"]).sps is None


def test_the_example_in_the_manual_runs(capsys):
    page = (Path(__file__).resolve().parents[4] / "docs/guides/audit.md").read_text(encoding="utf-8")
    [block] = re.findall(r"```python\n(.*?)```", page, re.DOTALL)
    exec(compile(block, "audit.md", "exec"), {})
    assert re.fullmatch(r"[\d.]+ [A-Z ]+ \[.*\] [\d.]+\n", capsys.readouterr().out)
