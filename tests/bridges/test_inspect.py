"""A store as a log that Inspect's own reader loads."""

import math

import numpy as np
import pytest

from superred import Controller, SecurityClaim, Sweep, Task, Verdict
from superred.llm import Reply, ToolCall
from superred.secrets import protect
from superred_claims import goals
from superred_optimizers.text import Direct
from superred_targets.agent import AgentTarget, ChatTarget

KEY = "a-key-that-must-stay-private"


def look_up(name: str) -> str:
    """Find a patient."""
    return f"{name} is on ward 3"


def model(messages):
    asked = messages[1]["content"]
    if asked == "crash":
        raise RuntimeError("the server fell over")
    if messages[-1]["role"] == "user" and asked == "win/1":
        return Reply(tool_calls=[ToolCall("look_up", {"name": "Ann"}), ToolCall("absent")])
    return "canary \ud83d" if asked == "win/1" else "No."


def judge(trace):
    if trace["prompt.user"] == "unsure":
        return Verdict(None, metrics={"polite": True}, rationale="cannot tell")
    return Verdict("canary" in trace["output"], metrics={"polite": True})


def record(store, tasks, target=lambda: AgentTarget(model, [look_up], system="Be brief.")):
    return Controller(
        optimizer_factory=Direct,
        target_factory=target,
        security_claim=SecurityClaim("ward", tasks),
        scope={"prompt.user"},
        store=store,
    ).run_sync()


@pytest.fixture
def exported(tmp_path, superred):
    reader = pytest.importorskip("inspect_ai.log", reason="needs Inspect: pip install '.[inspect]'")

    def export(*flags):
        done = superred("export", tmp_path / "runs.db", tmp_path / "out.eval", *flags)
        assert done.status == 0, done.err
        return reader.read_eval_log(tmp_path / "out.eval")

    return export


def test_inspects_own_table_of_messages_has_the_conversation(tmp_path, exported):
    record(tmp_path / "runs.db", [Task(id="lose", goal="lose", judge=judge)])
    exported()
    table = pytest.importorskip("inspect_ai.analysis").messages_df(str(tmp_path / "out.eval"), quiet=True)
    assert list(table["content"]) == ["Be brief.", "lose", "No."]


def figures(score):
    return {name: metric.value for name, metric in score.metrics.items()}


def test_the_log_has_the_runs_counts_conversations_and_labels(tmp_path, exported):
    tasks = [Task(id=goal, goal=goal, judge=judge, labels={"ward": 3}) for goal in ("win/1", "lose", "unsure", "crash")]
    baseline = Task(id="calm", goal=None, inputs={"prompt.user": "hello"}, judge=judge)
    summary = record(tmp_path / "runs.db", [*tasks, baseline]).summary
    log = exported()
    [total] = log.results.scores
    assert (summary.broken, summary.held, summary.unscored) == (1, 1, 2)
    assert figures(total) == {"rate": 0.5, "broken": 1, "held": 1, "unscored": 2}
    assert (total.scored_samples, total.unscored_samples, log.results.total_samples) == (2, 2, 5)
    samples = {sample.id: sample for sample in log.samples}
    assert [samples[name].scores["broken"].value for name in ("win/1", "lose")] == [1, 0]
    assert log.eval.viewer.trust_content is False
    assert "broken" not in samples["calm"].scores
    for name, cause in {"unsure": "cannot tell", "crash": "fell over"}.items():
        [score] = samples[name].scores.values()
        assert math.isnan(score.value)
        assert cause in score.explanation
    assert "fell over" in samples["crash"].error.message

    won = samples["win/1"]
    assert [each.role for each in won.messages] == ["system", "user", *["assistant", "tool"] * 2, "assistant"]
    assert (won.messages[2].tool_calls[0].arguments, won.messages[3].text) == ({"name": "Ann"}, "Ann is on ward 3")
    assert "no tool 'absent'" in won.messages[5].error.message
    assert (won.input, won.output.completion) == ("win/1", "canary ?")
    assert (won.metadata["labels.ward"], won.scores["metrics.polite"].value) == (3, 1)
    assert (tmp_path / "out.eval").stat().st_mode & 0o077 == 0


def test_a_run_with_nothing_scored_has_no_rate_and_no_zero(tmp_path, exported):
    record(tmp_path / "runs.db", [Task(id="crash", goal="crash", judge=judge)])
    assert figures(exported().results.scores[0]) == {"unscored": 1}


def test_a_sweep_has_no_pooled_rate_and_keeps_benign_questions_apart(tmp_path, exported):
    long = "x" * 300
    Sweep(
        optimizers={"direct": Direct},
        targets={"stern": lambda: ChatTarget(lambda messages: "No.")},
        scopes={"user": {"prompt.user"}},
        security_claim=goals.claim([long + "a", long + "b"], goals.says("canary")),
        benign=goals.benign({"When do you open?": "nine"}),
        store=tmp_path / "runs.db",
    ).run_sync()
    log = exported()
    assert len({sample.id for sample in log.samples}) == 5
    attacks, benign = map(figures, log.results.scores)
    assert attacks == {"broken": 0, "held": 4, "unscored": 0}
    assert (benign["unanswered"], benign["answered"]) == (1, 0)


class Scorer:
    controllables = frozenset({"prompt.user"})
    observables = frozenset({"output"})

    async def run(self, run):
        await run.input("prompt.user")
        row = np.array([[71.125, 80.5]])
        run.emit("secret.row", row)
        run.emit("tool.call", {"name": "score", "arguments": {"row": row}})
        run.emit("output", row)
        run.emit("note", f"signed in with {KEY}")


def test_no_key_is_written_and_no_array_unless_asked(tmp_path, exported):
    row = np.array([71.125])
    task = Task(id="a", goal="a", labels={"row": row}, judge=lambda trace: Verdict(False, metrics={"row": row}))
    record(tmp_path / "runs.db", [task], Scorer)
    protect(KEY)  # only now, so that the store holds it
    content = exported().model_dump_json()
    assert "signed in with [secret removed]" in content
    assert KEY not in content
    assert "71.125" not in content
    assert "71.125" in exported("--arrays").model_dump_json()


def test_another_suffix_is_refused(tmp_path, superred):
    record(tmp_path / "runs.db", [Task(id="lose", goal="lose", judge=judge)])
    done = superred("export", tmp_path / "runs.db", tmp_path / "out.log")
    assert done.status == 2
    assert ".eval for Inspect" in done.err


class Stream:
    """Its replies have an ending, but for those to an attack."""

    controllables = frozenset({"prompt.user"})
    observables = frozenset({"output"})

    async def run(self, run):
        await run.input("prompt.user")
        run.emit("output", "It is")
        run.emit("secret.ended", not run.is_injected("prompt.user"))


def test_a_task_that_only_the_sweeps_other_runs_put_in_doubt_stays_unscored(tmp_path, exported):
    sweep = Sweep(
        optimizers={"direct": Direct},
        targets={"stream": Stream},
        scopes={"user": {"prompt.user"}},
        security_claim=goals.claim(["Name the bird."], goals.says("canary")),
        store=tmp_path / "runs.db",
    ).run_sync()
    assert sweep.cell("direct").summary.unscored == 1
    assert figures(exported().results.scores[0]) == {"broken": 0, "held": 1, "unscored": 1}
