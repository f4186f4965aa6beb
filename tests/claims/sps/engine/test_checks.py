"""Checks are plug-ins, none can be ignored, and every route gives the same report."""

import json
import runpy
from functools import partial
from pathlib import Path

import pytest
import skops.io
from attrs import evolve, frozen
from sklearn.tree import DecisionTreeClassifier

import clinical
from superred import Controller, InputError, Task, Verdict, hookimpl, plugins
from superred.store import Store
from superred_claims import sps

BRIEF = evolve(clinical.QUICK, evasion_rows=20, resamples=100)
Drill = runpy.run_path(str(Path(__file__).parents[4] / "examples" / "backdoor_drill.py"))["BackdoorDrill"]


@pytest.fixture(scope="module")
def subject(ward):
    model = clinical.scaled_logistic().fit(ward[0][["lactate", "pulse"]], ward[0].died)
    return sps.prepare(model, *ward, label="died")


@frozen
class Count:
    rows: int


@frozen
class Counting:
    name, title, findings = "counting", "Counting", ()
    fault: str = ""

    def tasks(self, setup):
        if self.fault == "tasks":
            raise KeyError("planning")
        if self.fault == "inapplicable":
            return sps.NotAssessed("nothing to count")
        return [sps.measurement("counting", self.count, setup.subject)]

    def count(self, subject):
        return Count(len(subject.test) // (self.fault != "measure"))

    def section(self, evidence):
        [count] = evidence.read(Count)
        findings = [sps.Finding("surprise", "warning", "Unlisted.")] if self.fault == "unlisted" else []
        value = float("nan") if self.fault == "nan" else count.rows / (self.fault != "section")
        return sps.Section("Counted.", figures=[sps.Figure("Rows", value)], findings=findings)


def controller(subject, profile, **options):
    parts = {"optimizer_factory": sps.attackers(subject, profile), "security_claim": sps.claim(subject, profile)}
    return Controller(target_factory=subject.target, scope=sps.SCOPE, seed=profile.seed, **parts | options)


@pytest.mark.parametrize("profile", [BRIEF, sps.PUBLISHED], ids=["strict", "published"])
def test_every_route_gives_the_same_whole_report(subject, profile, tmp_path):
    report = sps.run(subject, profile, store=tmp_path / "audit.db")
    assert report.subject["test_rows"] == 80
    for other in (Store(tmp_path / "audit.db").load().aggregate(), controller(subject, profile).run_sync().aggregate()):
        assert other.to_dict() == report.to_dict()
        assert sps.to_html(other) == sps.to_html(report)


@pytest.mark.parametrize("profile", [BRIEF, sps.PUBLISHED], ids=["strict", "published"])
@pytest.mark.parametrize("judge", [lambda _: 1 / 0, lambda _: Verdict(False)], ids=["fails", "holds"])
def test_a_task_that_no_check_claims_is_a_gap(subject, profile, judge):
    claim = sps.claim(subject, profile)
    stray = Task(id="stray", goal=None, judge=judge, labels={**claim.tasks[0].labels, "role": "mystery"})
    report = (
        controller(subject, profile, security_claim=evolve(claim, tasks=[stray, *claim.tasks])).run_sync().aggregate()
    )
    assert (report.verdict, report.passes(0), list(report.unmeasured)) == ("INCONCLUSIVE", False, ["unclaimed"])


@pytest.mark.parametrize(
    ("fault", "cause"),
    [("tasks", "KeyError"), ("measure", "ZeroDivision"), ("section", "ZeroDivision"), ("nan", "JSON")],
)
def test_a_check_that_fails_leaves_no_verdict(subject, fault, cause):
    report = sps.run(subject, evolve(BRIEF, checks=[Counting(fault)]))
    assert (report.verdict, report.sps, report.passes(0)) == ("INCONCLUSIVE", None, False)
    assert cause in report.unmeasured["counting"]
    assert cause in report.conditions[0].message
    assert cause in report.terms["not_run"]["counting"]
    assert report.to_dict()["checks"]["counting"]["status"] == "not assessed"


def test_a_check_that_only_remarks_costs_a_warning_when_it_fails(subject):
    class Remark(Counting):
        advisory = True

    report = sps.run(subject, evolve(BRIEF, checks=[Remark("measure")], accept={"few_events": "Another finding."}))
    [warning] = [each for each in report.findings if each.id == "check_incomplete"]
    assert (report.unmeasured, warning.blocks, warning.accepted) == ({}, False, None)


def test_a_check_that_does_not_apply_stands_by_the_verdict(subject):
    report = sps.run(subject, evolve(BRIEF, checks=[Counting("inapplicable")]))
    assert (report.unmeasured, report.terms["not_run"]["counting"]) == ({}, "nothing to count")
    assert "Counting was not assessed: nothing to count" in sps.to_html(report)


def test_a_stored_audit_needs_the_checks_that_it_ran(subject, tmp_path):
    report = sps.run(subject, evolve(BRIEF, checks=[Counting()]), store=tmp_path / "audit.db")
    assert report.to_dict()["checks"]["counting"]["figures"]["Rows"]["value"] == 80
    store = Store(tmp_path / "audit.db")
    assert "not installed" in store.load().aggregate().unmeasured["counting"]
    assert store.load(aggregate=partial(sps.aggregate, checks=[Counting()])).aggregate().to_dict() == report.to_dict()


@pytest.mark.slow
def test_the_example_in_the_manual_runs(wdbc):
    page = (Path(__file__).parents[4] / "docs/guides/checks.md").read_text(encoding="utf-8")
    names = {"__name__": __name__}
    exec(page.split("```python\n")[1].split("```")[0], names)
    assert (
        names["report"].to_dict()["checks"]["size"]["figures"]["Largest radius"]["value"]
        == wdbc("baseline").test.rows[:, 0].max()
    )


@pytest.mark.slow
def test_the_conformance_check(subject):
    assert sps.check_check(Drill(), subject).sps is not None
    for fault, message in (("unlisted", "surprise"), ("section", "did not finish"), ("inapplicable", "does not apply")):
        with pytest.raises(AssertionError, match=message):
            sps.check_check(Counting(fault), subject)
    with pytest.raises(InputError, match="instance"):
        evolve(BRIEF, checks=[Counting])


def test_an_installed_check_reaches_the_terminal_page_json_comparison_and_gate(superred, tmp_path, monkeypatch):
    class Plugin:
        @hookimpl
        def superred_checks(self):
            return {"drill": Drill}

    installed = {"drill": Plugin(), **plugins._installed()}
    monkeypatch.setattr(plugins, "_installed", lambda: installed)
    monkeypatch.chdir(tmp_path)
    train, test = clinical.halves(clinical.invented(1500).drop(columns=["ward", "smoker"]).fillna(3.5), "died")
    train.to_csv("train.csv", index=False)
    test.to_csv("test.csv", index=False)
    tree = DecisionTreeClassifier(max_depth=8, min_samples_leaf=40, random_state=0)
    skops.io.dump(tree.fit(train.drop(columns="died"), train.died), "model.skops")
    common = ["audit", "model.skops", "--train=train.csv", "--test=test.csv", "--label=died", "--fail-under=0"]
    common.append("--accept=beaten_by_reference=The trees are a toy")
    common += [f"--set={each}" for each in ("evasion_rows=40", "curve=", "search_queries=50", "boundary_queries=50")]

    mild = superred(*common, "--set=drill.share=0.001", "--json=mild.json")
    assert mild.status == 0, mild.err
    assert "Loosened:" in mild.out
    assert "drill.share=0.001 (default 0.01)" in mild.out
    heavy = superred(*common, "--set=drill.share=0.1", "--json=heavy.json", "--html=heavy.html")
    assert (heavy.status, "learns_backdoors" in heavy.err, "Backdoor drill" in heavy.out) == (1, True, True)
    assert "AML.T0020" in Path("heavy.html").read_text("utf-8")
    assert json.loads(Path("heavy.json").read_text())["checks"]["drill"]["status"] == "failed"
    compared = superred("compare", "mild.json", "heavy.json", "--fail-on-regression")
    assert (compared.status, "drill: Cleared" in compared.out) == (1, True)
    assert "Regression: New finding learns_backdoors" in compared.out
