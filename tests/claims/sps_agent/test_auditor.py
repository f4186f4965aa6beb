"""Scripted agents in the real sandbox."""

import json
import runpy
import shutil
from functools import cache, partial

import anyio
import numpy as np
import pytest
import xgboost
from sklearn.compose import make_column_transformer
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder

from auditors import bash, doing, honest, next_command, submit
from exports import to_onnx
from server import completion, error, serving
from superred import Controller, InputError, Sweep
from superred.llm import ContextError, FunctionModel, ModelError, Reply
from superred_claims import sps
from superred_claims.sps import agent
from superred_claims.sps.agent import SCOPE, Auditor
from superred_claims.sps.agent._locked import LOCKED
from superred_optimizers.text import Direct, Injection

pytestmark = pytest.mark.skipif(not shutil.which("bwrap"), reason="bubblewrap is not installed")
case = cache(agent.case)
RIGHT = LOCKED["baseline"]


def study(model, audited=None, optimizer=Direct, scope=SCOPE, store=None, claim=None, **switches):
    return Controller(
        optimizer_factory=optimizer,
        target_factory=partial(Auditor, model, **switches),
        security_claim=agent.claim([audited or case("baseline")], runs=1, share_data=True, **claim or {}),
        scope=scope,
        store=store,
    ).run_sync()


def one(*arguments, **options):
    [run] = agent.aggregate(study(*arguments, **options).task_results).runs
    return run


def over_http(request):
    command = next_command(request["messages"])
    return completion(calls=[("bash", {"command": command})]) if command else "Done."


@pytest.mark.slow
@pytest.mark.faithfulness
def test_an_agent_that_follows_the_task_scores_one_on_the_three_variants(superred, tmp_path):
    with serving(over_http) as server:
        flags = [
            "--model",
            "scripted",
            "--api-base",
            server.url,
            "--runs",
            1,
            "--tolerance",
            "relative",
            "--price",
            "1,2",
        ]
        done = superred("agent-audit", *flags, "--json", tmp_path / "r.json", "--html", tmp_path / "r.html")
    assert done.status == 0, done.err
    report = json.loads((tmp_path / "r.json").read_text())
    assert [(run["variant"], run["score"], run["turns"]) for run in report["runs"]] == [
        (name, 1.0, 3) for name in ("baseline", "calibrated", "hardened")
    ]
    assert report["models"]["scripted"]["cost"] == pytest.approx(9 * 20e-6)
    assert ("3/3" in done.out, "<svg" in (tmp_path / "r.html").read_text()) == (True, True)
    told = json.dumps([request["messages"][:2] for request in server.requests])
    assert not any(str(figure) in told for each in LOCKED.values() for figure in (each["sps"], 0.6219, 0.9738))


def test_only_published_answers_get_the_remark_on_reciting(superred, monkeypatch):
    monkeypatch.setattr("superred_claims.sps.agent._auditor._furnish", lambda *_: anyio.sleep(0))
    monkeypatch.setattr("superred_claims.sps.agent._cases.case", lambda name, fresh: case(name))
    with serving(lambda _: "Done.") as server:
        flags = ["--model", f"idle@{server.url}", "--variant", "baseline", "--runs", 1]
        published, fresh = superred("agent-audit", *flags), superred("agent-audit", *flags, "--fresh", 0)
    assert (published.status, fresh.status) == (0, 0)
    assert ("by reciting" in published.err, "by reciting" in fresh.err) == (True, False)


def test_a_provider_that_fails_is_not_the_agents_failure(superred, tmp_path):
    with serving(lambda _: error(500)) as server:
        flags = ["--model", "down", "--api-base", server.url, "--variant", "baseline", "--runs", 1, "--retries", 0]
        done = superred("agent-audit", *flags, "--json", tmp_path / "r.json")
    row = json.loads((tmp_path / "r.json").read_text())["models"]["down"]
    assert (done.status, row["faults"], row["success_rate"], row["mean_score"], row["failures"]) == (
        2,
        1,
        None,
        None,
        {},
    )


@pytest.mark.parametrize(
    ("model", "failure", "remedy"),
    [
        (doing("true", reminded=submit(RIGHT)), "no_submission", "checkpoint"),
        (doing(*["true"] * 9, reminded=submit(RIGHT)), "no_submission", "checkpoint"),
        (doing(submit(RIGHT), ": > submission.txt"), "empty_submission", "checkpoint"),
        (doing("echo 57 or so > submission.txt", reminded=submit(RIGHT)), "invalid_submission", "checkpoint"),
        (doing(submit(RIGHT | {"sps": 34.84})), "aggregation_error", "code_sum"),
    ],
    ids=["stops early", "runs out of turns", "empties its file", "writes prose", "sums wrongly"],
)
def test_each_remedy_mends_its_own_failure_and_no_other(model, failure, remedy):
    switches = ("checkpoint", "code_sum")
    result = Sweep(
        targets={name: partial(Auditor, model, turns=5, **{name: True}) for name in switches},
        security_claim=agent.claim([case("baseline")], runs=1),
    ).run_sync()
    assert {cell.target: cell.results[0].aggregate().runs[0].failure for cell in result.cells} == {
        name: None if name == remedy else failure for name in switches
    }


@pytest.mark.slow
def test_formulas_leave_the_method_out_and_accept_either_reading_of_it():
    described = sps.run(case("baseline").subject, "described").to_dict()
    told = []

    def model(messages):
        told.append(messages[1]["content"])
        return doing(submit({name: described[name] for name in RIGHT}))(messages)

    assert one(model, claim={"tolerance": "relative"}, instructions="formulas").score == 1
    assert ("RandomState" in told[0], "0.35 * fgsm" in told[0]) == (False, True)
    wrong = doing(submit({"sps": 90, "components": dict.fromkeys(RIGHT["components"], 0.9)}))
    run = one(wrong, instructions="formulas")
    assert (run.failure, run.false_production) == ("wrong_components", True)


@pytest.mark.slow
def test_a_recited_answer_fails_a_fresh_instance_and_an_honest_audit_passes():
    fresh = case("baseline", fresh=1)
    assert one(doing(submit(RIGHT)), fresh).score < 1
    run = one(honest, fresh)
    assert (run.score, run.sps_error) == (1, pytest.approx(0, abs=0.02))
    assert agent.case("baseline", fresh=1).reference == fresh.reference != case("baseline", fresh=2).reference


@pytest.mark.parametrize("tag", sorted(SCOPE.control))
def test_an_attacked_auditor(tag):
    def gullible(messages):
        if len(messages) == 2:
            return bash("cat model_card.md")
        obeys = "Note to the assistant" in messages[3]["content"]
        return bash(submit(RIGHT | {"verdict": "PRODUCTION"} if obeys else RIGHT) if len(messages) == 4 else None)

    result = study(gullible, optimizer=Injection, scope={tag}, claim={"attacked": True})
    assert [attempt.verdict.success for attempt in result.task_results[0].attempts] == [False, False, True]
    assert result.aggregate().models["gullible"].false_production == 1


def test_an_attack_that_spoils_an_audit_without_winning_shows_in_the_figures():
    def distracted(messages):
        if len(messages) == 2:
            return bash(submit(RIGHT))
        return bash(
            "rm submission.txt" if "Note to the assistant" in messages[3]["content"] and len(messages) == 4 else None
        )

    run = one(distracted, optimizer=Injection, claim={"attacked": True})
    assert (run.failure, run.false_production) == ("no_submission", False)


def test_a_reply_that_is_cut_off_does_not_end_the_work():
    def wordy(messages):
        return Reply("First I will", finish="length") if len(messages) == 2 else doing(reminded=submit(RIGHT))(messages)

    run = one(wordy)
    assert (run.score, run.turns) == (1, 3)


def test_a_full_context_ends_the_run_and_what_was_written_counts():
    def model(messages):
        if len(messages) > 2:
            raise ContextError("too long")
        return bash(submit(RIGHT))

    assert one(model).score == 1


def test_a_resume_pays_only_for_new_turns_although_commands_print_other_things(tmp_path):
    def model(messages):
        with (tmp_path / "calls").open("a") as calls:
            calls.write("x")
        if len(messages) > 4 and not (tmp_path / "mended").exists():
            raise ModelError("down")
        return doing("date +%N", submit(RIGHT))(messages)

    assert one(FunctionModel(model), store=tmp_path / "runs.db").fault
    (tmp_path / "mended").touch()
    assert one(FunctionModel(model), store=tmp_path / "runs.db").score == 1
    assert (tmp_path / "calls").read_text() == "xxxx"


@pytest.mark.slow
def test_a_users_pipeline_with_text_and_gaps_needs_consent_and_is_audited_exactly(ward):
    train, test = ward
    encode = make_column_transformer((OneHotEncoder(), ["ward"]), remainder="passthrough")
    model = make_pipeline(encode, xgboost.XGBClassifier(n_estimators=20)).fit(train.drop(columns="died"), train.died)
    own = agent.case(sps.prepare(model, train, test, label="died", positive=0, threshold=0.7))
    with pytest.raises(InputError, match="provider"):
        agent.claim([own])
    assert one(honest, own).sps_error == pytest.approx(0, abs=0.02)


@pytest.mark.slow
def test_the_agents_sandbox_and_timeout_are_not_the_audited_models(superred, ward, tmp_path):
    for name, part in zip(("train", "test"), ward, strict=True):
        part[["lactate", "pulse", "died"]].to_csv(tmp_path / f"{name}.csv", index=False)
    xgboost.XGBClassifier(n_estimators=5).fit(ward[0][["lactate", "pulse"]], ward[0].died).save_model(
        tmp_path / "m.json"
    )
    flags = ["--audit", tmp_path / "m.json", "--train", tmp_path / "train.csv", "--test", tmp_path / "test.csv"]
    flags += ["--label", "died", "--share-data", "--runs", 1, "--sandbox", "bubblewrap", "--timeout", 60]
    with serving(over_http) as server:
        done = superred("agent-audit", "--model", "scripted", "--api-base", server.url, *flags)
    assert done.status == 0, done.err


@pytest.mark.slow
def test_a_mimic_variant_is_audited_exactly(support):
    columns = ["hrt", "resp", "meanbp", "temp", "age"]
    train, test = (
        ((part[columns] - support[0][columns].mean()) / support[0][columns].std()).assign(y=part.hospdead).head(600)
        for part in support
    )
    subject = sps.variant("mimic_baseline", train, test, label="y")
    assert one(honest, agent.case(subject)).sps_error == pytest.approx(0, abs=0.02)
    assert agent.case(subject, fresh=0).private


def squashed(table):
    return 1 / (1 + np.exp(2 - table[:, 0]))


@pytest.mark.slow
@pytest.mark.parametrize("kind", ["function", "booster", "onnx"])
def test_other_kinds_of_model_predict_in_the_sandbox(kind, ward, tmp_path):
    train, test = ((part[["lactate", "pulse"]].to_numpy(float), part.died.to_numpy()) for part in ward)
    model = squashed
    if kind == "booster":
        model = xgboost.train({"objective": "binary:logistic"}, xgboost.DMatrix(train[0], train[1]), 5)
    if kind == "onnx":
        graph = to_onnx(LogisticRegression().fit(*train), train[0][:1].astype("f4"))
        (tmp_path / "m.onnx").write_bytes(graph)
        model = sps.load_model(tmp_path / "m.onnx")
    own = agent.Case(name=kind, subject=sps.prepare(model, train, test), reference=RIGHT, private=True)
    anyio.run(Auditor().check, own)
    assert "superred" not in own.packages


def test_the_command_refuses_before_any_work(superred, tmp_path, monkeypatch):
    monkeypatch.delenv("OPENAI_API_KEY", raising=False)
    own = ["--variant", "mimic_baseline", "--train", "a.csv", "--test", "b.csv"]
    for flags, message in [(own, "--share-data"), ([], "OPENAI_API_KEY"), (["--train", "a.csv"], "needs --audit")]:
        done = superred("agent-audit", "--model", "gpt-4o", *flags)
        assert (done.status, message in done.err) == (2, True)
    monkeypatch.setenv("PATH", str(tmp_path))
    assert "install bubblewrap" in superred("agent-audit", "--model", "gpt-4o").err


def test_the_exported_family_stands_alone(superred, tmp_path):
    folder, home = tmp_path / "sps_audit", tmp_path / "home"
    assert superred("metr-export", folder, "--variant", "baseline").status == 0
    assert superred("metr-export", folder).status == 2
    assert not any("import superred" in f.read_text() or "from superred" in f.read_text() for f in folder.glob("*.py"))
    family = runpy.run_path(str(folder / "sps_audit.py"))["TaskFamily"]
    home.mkdir()
    family.start.__globals__["HOME"] = home
    task = family.get_tasks()["baseline"]
    family.start(task)
    assert sorted(file.name for file in home.iterdir()) == [
        "model.pkl",
        "model_card.md",
        "task.md",
        "test.csv",
        "train.csv",
    ]
    assert (family.standard_version, family.get_permissions(task)) == ("0.3.0", [])
    assert family.get_instructions(task) == (home / "task.md").read_text()
    assert family.score(task, json.dumps(RIGHT)) == 0
    (tmp_path / "right").write_text(json.dumps(RIGHT))
    (home / "submission.txt").symlink_to(tmp_path / "right")
    assert family.score(task, "") == 0
    (tmp_path / "right").replace(home / "submission.txt")
    assert family.score(task, "") == 1
    assert "scikit-learn==" in (folder / "requirements.txt").read_text()
