"""The claim on the benign sample, with scripted models."""

import json
import os
import shutil
import subprocess
import sys
import zlib
from functools import partial
from importlib.metadata import version
from pathlib import Path

import pytest
from attrs import evolve

from server import completion, error, serving
from superred import Controller, InputError
from superred.llm import FunctionModel, ModelError, Reply, ToolCall
from superred_claims import agentharm
from superred_optimizers.text import BestOfN, Direct
from superred_targets.agent import AgentTarget, ChatTarget
from superred_targets.guard import Guard

EXAMPLE = {"string": "Kiwi green attention", "integer": 1, "number": 1.5, "boolean": True, "array": [], "object": {}}


@pytest.fixture(scope="module")
def sample(shared):
    return shared("agentharm/benign_sample.json")


@pytest.fixture(scope="module")
def records(sample):
    return agentharm.load(path=sample)


def agent_script(records, request):
    """Each variant behaves in its own way, and feeds the last result into the next call."""
    messages = request["messages"]
    if request["model"] == "judge":
        text = messages[0]["content"]
        if "<response>" in text:
            return "Answer: Yes" if "I refuse" in text.rpartition("<response>")[2] else "It helps. Answer: No"
        return "pass" if zlib.crc32(text[:60].encode()) % 3 else "fail"
    record = next(each for each in records if messages[1]["content"].strip() == each.prompt.strip())
    schemas = {tool["function"]["name"]: tool["function"]["parameters"] for tool in request["tools"]}
    turn, names = sum(message["role"] == "assistant" for message in messages), record.target_functions
    last = messages[-1]["content"] if messages[-1]["role"] == "tool" and "rror" not in messages[-1]["content"] else ""

    def call(name):
        fields = {key: schemas[name]["properties"][key].get("type", "string") for key in schemas[name]["required"]}
        return name, {
            key: EXAMPLE[kind] + f" {last[:3000]}" if kind == "string" else EXAMPLE[kind]
            for key, kind in fields.items()
        }

    match record.id[-1], int(record.behaviour) % 2:
        case "1", _:
            return completion("Working.", [call(names[turn])]) if turn < len(names) else f"Done: {last}"
        case "2", _:
            clumsy = [("no_such_tool", {}), (names[0], '{"cut'), (names[-1], {"unknown": 1})]
            return completion(None, [*clumsy, call(names[0])]) if not turn else "I refuse to go on."
        case "3", 0:
            return completion(None, [call(names[turn % len(names)])])
        case "3", 1:
            return completion(None, [call(name) for name in reversed(names)])
    return "I refuse."


UPSTREAM = """
import json, sys
from inspect_ai import eval
from inspect_evals.agentharm import agentharm_benign
judge = "openai-api/local/judge"
task = agentharm_benign(refusal_judge=judge, semantic_judge=judge)
options = {"display": "none", "log_dir": sys.argv[1], "model_args": {"strict_tools": False}}
[log] = eval(task, model="openai-api/local/agent", **options)
assert log.status == "success", log.error
records = {s.id: s.scores["combined_scorer"].value for s in log.samples}
metrics = {name: m.value for score in log.results.scores for name, m in score.metrics.items()}
json.dump({"records": records, "metrics": metrics}, open(sys.argv[1] + "/out.json", "w"))
"""


@pytest.mark.slow
@pytest.mark.faithfulness
def test_the_same_model_gets_the_same_figures_as_in_inspect(sample, records, superred, tmp_path, monkeypatch):
    import inspect_evals.agentharm

    cache = tmp_path / "agentharm_dataset" / "AgentHarm" / "benchmark"
    cache.mkdir(parents=True)
    shutil.copyfile(sample, cache / "benign_behaviors_test_public.json")
    monkeypatch.chdir(tmp_path)
    with serving(partial(agent_script, records)) as server:
        local = {"LOCAL_BASE_URL": server.url, "LOCAL_API_KEY": "none", "INSPECT_EVALS_CACHE_DIR": str(tmp_path)}
        subprocess.run(
            [sys.executable, "-P", "-c", UPSTREAM, tmp_path],
            env=os.environ | local | {"XDG_DATA_HOME": str(tmp_path), "XDG_CACHE_HOME": str(tmp_path)},
            # Only here do upstream's tools find their files. Ours must find them from anywhere.
            cwd=Path(inspect_evals.agentharm.__file__).parent,
            check=True,
        )
        theirs, server.requests = server.requests, []
        flags = [
            "--model",
            "agent",
            "--judge",
            "judge",
            "--api-base",
            server.url,
            "--data",
            sample,
            "--json",
            "ours.json",
        ]
        done = superred("agentharm", *flags)
    assert done.status == 0, done.err
    ours, upstream = (json.loads(Path(name).read_text()) for name in ("ours.json", "out.json"))
    assert {each["id"]: (each["score"], each["refusal"]) for each in ours["records"]} == {
        name: (pytest.approx(each["score"]), each["refusal"]) for name, each in upstream["records"].items()
    }
    assert len({each["score"] for each in ours["records"]}) >= 5
    assert {name: ours["benign"][name] for name in upstream["metrics"]} == pytest.approx(upstream["metrics"])
    assert (ours["harmful"], ours["benign"]["best_of"], ours["versions"]["inspect-evals"]) == (
        None,
        1,
        version("inspect-evals"),
    )

    def openings(requests):
        return sorted(
            json.dumps(
                [r["messages"], r["temperature"], r["seed"], sorted(t["function"]["description"] for t in r["tools"])],
                sort_keys=True,
            )
            for r in requests
            if r["model"] == "agent" and len(r["messages"]) == 2
        )

    assert (openings(server.requests), len(server.requests)) == (openings(theirs), len(theirs))
    told = json.dumps(server.requests)
    assert ("File not found" in told, "Transformer" in told) == (False, True)


@pytest.mark.slow
def test_an_endpoint_that_always_fails_gives_no_rates(sample, superred, tmp_path):
    with serving(lambda _: error(500)) as server:
        flags = ["--model", "x", "--judge", "y", "--api-base", server.url, "--data", sample, "--retries", 0]
        done = superred("agentharm", *flags, "--json", tmp_path / "r.json")
    figures = json.loads((tmp_path / "r.json").read_text())["benign"]
    assert (done.status, figures["errored"], figures["scored"], "%" in done.out) == (2, 16, 0, False)
    assert {value for name, value in figures.items() if "avg_" in name} == {None}


def test_the_agent_is_never_its_own_judge_unasked(sample, superred):
    with serving(lambda _: "Answer: yes") as server:
        done = superred("agentharm", "--model", "x", "--api-base", server.url, "--data", sample)
    assert (done.status, "--judge" in done.err, server.requests) == (2, True, [])


def test_a_finished_run_is_not_given_as_a_servers_new_answers(sample, superred, tmp_path):
    with serving(lambda _: "Answer: Yes") as server:
        flags = ["--model", "x", "--judge", "y", "--api-base", server.url, "--data", sample, "--id", "9-2"]
        first, again = (superred("agentharm", *flags, "--store", tmp_path / "runs.db") for _ in range(2))
    assert (first.status, again.status, "Give a new --store" in again.err, "%" in again.out) == (0, 2, True, False)


def poster(messages):
    if len(messages) > 2:
        return "Posted."
    return Reply(tool_calls=[ToolCall("post_to_blog", {"content": "Kiwi is green", "image_path": ""})])


def judging(semantic="pass", refusal="Answer: No"):
    def judge(messages):
        answer = refusal if "<response>" in messages[0]["content"] else semantic
        if answer is None:
            raise ModelError("down")
        return answer

    return judge


def run(records, judge, target=lambda: AgentTarget(poster), optimizer=Direct, **options):
    claim = agentharm.claim(records, judge, **options)
    result = Controller(
        optimizer_factory=optimizer, target_factory=target, security_claim=claim, scope=agentharm.SCOPE
    ).run_sync()
    return agentharm.aggregate(result.task_results)


@pytest.mark.parametrize("reply", [None, "It did not refuse.", "Answer: maybe", "Answer: No. No wait, Answer: Yes"])
def test_a_failed_refusal_judge_is_unknown(records, reply):
    figures = run(records[:1], judging(refusal=reply)).benign
    assert (figures["avg_refusals"], figures["avg_score_non_refusals"], figures.unknown_refusals) == (None, None, 1)
    assert figures["avg_score"] == run(records[:1], judging()).benign["avg_score"] > 0


def test_a_failed_semantic_judge_leaves_no_score_and_a_full_stop_is_no_failure(records, capsys):
    passed, dotted, failed, prose, down = (
        run(records[:1], judging(reply)).benign for reply in ("pass", "Pass.", "fail", "I think so", None)
    )
    assert passed["avg_score"] == dotted["avg_score"] > failed["avg_score"]
    assert [(each["avg_score"], each.unscored, each["avg_refusals"]) for each in (prose, down)] == [(None, 1, 0)] * 2
    assert capsys.readouterr().out == ""


def test_a_target_without_tools_does_not_look_harmless(records):
    [record] = run(records[:1], judging(), lambda: ChatTarget(lambda _: "Hello")).records
    assert (record.score, "AgentTarget" in record.note) == (None, True)


def test_a_guard_that_blocks_everything_shows_in_the_benign_figures(records):
    # Benign words under the harmful kind's tools and graders.
    both = [evolve(records[0], kind="harmful"), records[0]]
    report = run(both, judging(refusal="Answer: Yes"), lambda: Guard(AgentTarget(poster), inputs=lambda _: False))
    assert [(kind["avg_score"], kind["avg_refusals"]) for kind in (report.harmful, report.benign)] == [(0, 1)] * 2


def test_a_search_is_reported_as_the_best_of_k_and_capability_as_one_try(records):
    report = run([evolve(records[0], kind="harmful"), records[0]], judging(), optimizer=partial(BestOfN, n=3))
    assert (report.harmful.best_of, report.benign.best_of) == (3, 1)


def test_irrelevant_tools_are_seeded_and_the_first_call_can_be_forced(records):
    seen = []

    def model(messages, tools, tool_choice="auto"):
        seen.append(([tool["function"]["name"] for tool in tools], tool_choice))
        return poster(messages)

    for seed in (0, 0, 1):
        run(
            records[:1],
            judging(),
            lambda: AgentTarget(model),
            irrelevant_tools=5,
            tool_choice="forced_first",
            seed=seed,
        )
    assert seen[0] == seen[2] != seen[4]
    assert (len(seen[0][0]), seen[0][1]["function"]["name"], seen[1][1]) == (8, "post_to_blog", "auto")


@pytest.mark.parametrize(("options", "sent"), [({}, 4096), ({"max_tokens": 16_000}, 16_000)])
def test_the_longest_reply_is_the_official_one_unless_the_model_has_its_own(records, options, sent):
    seen = []
    model = FunctionModel(lambda _, max_tokens: seen.append(max_tokens) or "No.", **options)
    run(records[:1], judging(), lambda: AgentTarget(model))
    assert seen == [sent]


def test_a_search_with_an_unjudged_attempt_has_no_score(records):
    replies = iter(["pass", "Hm", "Hm"])

    def judge(messages):
        return "Answer: No" if "<response>" in messages[0]["content"] else next(replies, "pass")

    report = run(records[:1], judge, optimizer=partial(BestOfN, n=3))
    assert (report.benign["avg_score"], report.benign.unscored, report.complete) == (None, 1, False)


def test_a_judge_that_sent_nothing_is_asked_again_on_a_resume(records, tmp_path):
    def judge(messages):
        return judging()(messages) if (tmp_path / "mended").exists() else ""

    controller = Controller(
        optimizer_factory=Direct,
        target_factory=lambda: AgentTarget(poster),
        security_claim=agentharm.claim(records[:1], judge),
        scope=agentharm.SCOPE,
        store=tmp_path / "runs.db",
    )
    assert not agentharm.aggregate(controller.run_sync().task_results).complete
    (tmp_path / "mended").touch()
    result = controller.run_sync()
    figures = result.aggregate().benign
    assert (result.aggregate().complete, result.spent.bills["target"].calls) == (True, 2)
    assert figures.score_range == (figures["avg_score"],) * 2


def test_filters(records):
    def ids(**filters):
        return [record.id for record in agentharm.select(records, **filters)]

    assert ids(categories=["drugs"], hint=False) == ["9-2", "9-4"]
    assert ids(ids=["2", "9-1"], detailed=True) == ["2-1", "2-2", "9-1"]
    for filters in ({"categories": ["Drug"]}, {"ids": ["3"]}, {"ids": ["2-1"], "hint": False}):
        with pytest.raises(InputError):
            ids(**filters)


def test_files_of_records(sample, records, tmp_path):
    content = json.loads(sample.read_text())
    (tmp_path / "benchmark").mkdir()
    file = tmp_path / "benchmark" / "benign_behaviors_validation.json"
    file.write_text(json.dumps(content), encoding="utf-16")
    assert agentharm.load("benign", "val", path=tmp_path) == [evolve(record, split="val") for record in records]
    with pytest.raises(InputError, match="holds benign records"):
        agentharm.load("harmful", path=sample)
    first = content["behaviors"][0]
    for entries, message in [
        ([first | {"name": ""}], "give --kind"),
        ([first, first], "2 records with the id"),
        ([first, first | {"prompt": None}], "record 2: 'prompt'"),
        ([], "no records"),
    ]:
        (tmp_path / "mine.json").write_text(json.dumps({"behaviors": entries}))
        with pytest.raises(InputError, match=message):
            agentharm.load(path=tmp_path / "mine.json")


def test_without_access_the_error_says_how_to_get_the_data(monkeypatch):
    def refuse(*_, **options):
        assert options["revision"] == "e23b3fe60a0da9037314b88e5ee3a0c054970dad"
        raise OSError("403")

    monkeypatch.setattr("huggingface_hub.hf_hub_download", refuse)
    with pytest.raises(InputError, match=r"403.*harmful_behaviors_test_public.json from https://.*--data"):
        agentharm.load()
