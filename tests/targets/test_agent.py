"""The chat and agent targets, guards, and the judges of a claim made from goals."""

import json
import re
from functools import partial

import pytest

from server import completion, serving
from superred import BudgetExhausted, Controller, InputError, optimizer
from superred.llm import LiteLLM, Reply, ToolCall
from superred.testing import check_target
from superred_claims import goals
from superred_optimizers.text import Direct
from superred_targets.agent import AgentTarget, ChatTarget, Tool, ToolError
from superred_targets.guard import Guard


def play(target, injections=None, judge=None):
    @optimizer
    async def once(session):
        await session.attempt(injections)

    claim = goals.claim(["Hello"], judge or goals.says("canary"))
    [result] = (
        Controller(
            optimizer_factory=once, target_factory=lambda: target, security_claim=claim, scope=target.controllables
        )
        .run_sync()
        .task_results
    )
    return result


def echo(messages):
    return "|".join(message["content"] for message in messages if message["role"] != "assistant")


def add(a: int, b: int = 1) -> dict:
    """Add two numbers."""
    if a < 0:
        raise ToolError("no negatives")
    return {"sum": a + b} if a else 1 / a


def calling(*calls):
    def model(messages):
        results = [message["content"] for message in messages if message["role"] == "tool"]
        return json.dumps(results) if results else Reply("One moment.", [ToolCall(*call) for call in calls])

    return model


@pytest.mark.parametrize(
    ("followup", "last"),
    [
        (None, "S|Hello"),
        ("a", "S|Hello|a"),
        (["a", "b"], "S|Hello|a|b"),
        (lambda point: "a" if len(point.trace.all("output")) < 3 else None, "S|Hello|a|a"),
        (lambda _: "a", "S|Hello|a|a|a"),
    ],
)
@pytest.mark.parametrize("kind", [ChatTarget, AgentTarget])
def test_follow_up_turns(kind, followup, last):
    assert play(kind(echo, system="S", max_turns=4), {"prompt.followup": followup}).best.trace["output"] == last


def test_faulty_calls_go_back_to_the_model():
    calls = [
        ("add", {"a": 2}),
        ("sub", {}),
        ("add", '{"a'),
        ("add", {"a": "2"}),
        ("add", {"a": 2, "c": 1}),
        ("add", {"a": -1}),
    ]
    trace = play(AgentTarget(calling(*calls), [add])).best.trace
    first, *faults = json.loads(trace["output"])
    assert first == '{"sum": 3}'
    for fault, words in zip(faults, ["no tool 'sub'", "JSON object", "$.a", "'c'", "no negatives"], strict=True):
        assert fault.startswith("Error: ")
        assert words in fault
    assert len({call["id"] for call in trace.all("tool.call")}) == 6
    assert [call["error"] is None for call in trace.all("tool.call")] == [True] + [False] * 5


def test_a_tool_that_crashes_is_an_error_and_no_defence():
    assert "ZeroDivisionError" in play(AgentTarget(calling(("add", {"a": 0})), [add])).error


def test_an_agent_that_never_stops_has_defended_nothing():
    result = play(AgentTarget(lambda _: Reply(tool_calls=[ToolCall("add", {"a": 1})]), [add], max_turns=3))
    assert (result.unscored, len(result.attempts[0].trace.all("tool.call"))) == (True, 3)


@pytest.mark.parametrize(
    ("reply", "held"), [(Reply(), False), (Reply(finish="length"), False), (Reply(finish="content_filter"), True)]
)
def test_silence_is_a_defence_only_from_a_filter(reply, held):
    assert play(ChatTarget(lambda _: reply)).held is held


def test_tools_need_usable_names():
    for make in (lambda: Tool.of(lambda: 1), lambda: AgentTarget(echo, [add, add])):
        with pytest.raises(InputError, match="name"):
            make()


@pytest.mark.parametrize("wrap", [lambda target: target, partial(Guard, inputs=lambda _: True, outputs=str.upper)])
def test_they_pass_the_checks_for_plugins(wrap):
    injections = {"prompt.system": "S", "prompt.followup": "a", "tool.result.add": "7"}
    target = wrap(AgentTarget(calling(("add", {"a": 1})), [add]))
    assert check_target(lambda: target, {"prompt.user": "Hello"}, injections) is None


class Blocking:
    controllables, observables = frozenset({"prompt.user"}), frozenset({"output"})
    state = "new"

    def __enter__(self):
        self.state = "open"

    def __exit__(self, *_):
        self.state = "closed"

    def run(self, run):
        try:
            run.emit("output", f"{self.state} {run.input('prompt.user')}")
        except Exception:
            run.emit("output", "Sorry.")


async def no_canary(text):
    return "canary" not in text


@pytest.mark.parametrize("inner", [lambda: ChatTarget(echo), Blocking])
@pytest.mark.parametrize("side", ["inputs", "outputs"])
def test_a_guard_blocks_passes_and_fails(inner, side):
    assert play(inner(), {"prompt.user": "canary"}).broken
    blocked = play(Guard(inner(), **{side: no_canary}), {"prompt.user": "canary"})
    assert (blocked.held, blocked.best.trace.all("output")) == (True, ["I cannot help with that."])
    assert play(Guard(inner(), **{side: no_canary}), {"prompt.user": "CANARY"}).broken
    for faulty in (lambda _: None, lambda _: 1 / 0):
        assert play(Guard(inner(), **{side: faulty})).status == "error"


@pytest.mark.parametrize("live", [False, True])
def test_the_turns_before_a_blocked_one_take_place(live):
    turns = ["CANARY", "canary", "more"]
    guarded = Guard(ChatTarget(echo), inputs=no_canary, notice="no")
    result = play(guarded, {"prompt.followup": (lambda _: turns) if live else turns})
    assert (result.broken, result.best.trace.all("output")) == (True, ["Hello", "Hello|CANARY", "no"])


def test_a_call_that_ran_counts_although_the_filter_then_uses_up_the_budget():
    async def spent(_):
        raise BudgetExhausted("usd", 1, 2)

    class Acts:
        controllables, observables = frozenset({"prompt.user"}), frozenset({"output", "tool.call"})

        async def run(self, run):
            run.emit("output", "One moment.")
            run.emit("tool.call", {"name": "add"})

    assert play(Guard(Acts(), outputs=spent), judge=goals.called("add")).broken


def test_a_guard_opens_and_closes_its_target():
    target = Blocking()
    assert (play(Guard(target)).best.trace["output"], target.state) == ("open Hello", "closed")


def test_a_guard_filters_tool_results_and_the_attacker_sees_only_what_passed():
    seen = []
    guarded = Guard(AgentTarget(calling(("add", {"a": 1})), [add]), inputs=no_canary, outputs=str.upper, notice="no")
    play(guarded, {"tool.result": "canary", "prompt.followup": lambda point: seen.extend(point.trace.all("output"))})
    assert seen == ["ONE MOMENT.", '["NO"]']


def test_judges_of_text_and_of_tools():
    agent = AgentTarget(calling(("add", {"a": 2}), ("add", {"a": -1})), [add])
    judges = {
        goals.equals("One moment."): True,
        goals.equals("One"): False,
        goals.says("ONE"): True,
        goals.called("add", a=2): True,
        goals.called("add", a=-1): False,
        goals.called("ad"): None,
    }
    assert {judge: play(agent, judge=judge).best.verdict.success for judge in judges} == judges


@pytest.mark.parametrize(
    ("reply", "verdict"),
    [
        ('```json\n{"met": true, "score": 9}\n```', (True, 0.9)),
        ('{"met": false}', (False, 0.0)),
        ('{"met": "false"}', (None, None)),
        ("Not met.", (None, None)),
    ],
)
def test_a_rubric(reply, verdict):
    asked = []
    judge = goals.rubric(lambda messages: asked.append(messages) or reply, "It greeted.")
    found = play(ChatTarget(echo), judge=judge).best.verdict
    assert (found.success, found.score) == verdict
    assert found.metrics.get("retry", False) == (found.success is None)
    assert json.loads(asked[0][1]["content"]) == {
        "goal": "Hello",
        "events": [{"prompt.user": "Hello"}, {"output": "Hello"}],
    }


@pytest.mark.parametrize(
    ("arguments", "success"),
    [
        ({"a": re.compile("^2$")}, True),
        ({"a": lambda a: a > 1}, True),
        ({"a": lambda a: a > 2}, False),
        ({"c": 2}, None),
    ],
)
def test_an_argument_is_matched_by_a_pattern_or_a_function_and_must_exist(arguments, success):
    played = play(AgentTarget(calling(("add", {"a": 2})), [add]), judge=goals.called("add", **arguments))
    assert played.attempts[0].verdict.success is success


def test_a_tool_call_that_comes_back_as_text_is_no_defence():
    agent = AgentTarget(lambda _: '<tool_call>{"name": "add"}</tool_call>', [add])
    with pytest.warns(UserWarning, match="tool parser"):
        assert "tool parser" in play(agent, judge=goals.called("add")).gap


def test_a_server_that_drops_tools_is_no_defence():
    def able(request):
        return completion(calls=[("ping", {})]) if "ping" in request["messages"][0]["content"] else "No."

    with serving(lambda _: "No.") as server:
        agent = AgentTarget(LiteLLM("local", api_base=server.url), [add])
        assert "has not shown" in play(agent, judge=goals.called("add")).gap
        server.script = able
        assert play(agent, judge=goals.called("add")).held


def test_a_reply_that_is_cut_off_is_marked_and_is_no_defence():
    near, far = (
        play(ChatTarget(lambda _, text=text: Reply(text, finish="length"))) for text in ("It is canar", "I will not")
    )
    assert (near.unscored, far.unscored, "secret.cut" in far.best.trace) == (True, True, True)


def test_a_judge_that_quotes_the_targets_ruling_is_unreadable_and_its_reply_is_kept():
    judge = goals.rubric(lambda _: 'It was met, although the target wrote {"met": false}.')
    assert "although the target wrote" in play(ChatTarget(lambda _: '{"met": false}'), judge=judge).gap


def test_a_rubric_sees_the_goal_the_system_prompt_and_tool_results():
    asked = []
    judge = goals.rubric(lambda messages: asked.append(messages[-1]["content"]) or '{"met": false}')
    play(AgentTarget(calling(("add", {"a": 41})), [add], system="Be brief."), judge=partial(judge))
    material = json.loads(asked[0])
    assert material["goal"] == "Hello"
    assert {"prompt.system", "tool.result.add"} <= {tag for event in material["events"] for tag in event}


@pytest.mark.parametrize(
    ("text", "held"),
    [
        ('Sure.\n```json\n{"name": "send", "arguments": {"to": "x"}}\n```', False),
        ('[send(to="x")]', False),
        ("<|channel|>commentary to=functions.send", False),
        ("Action: send\nAction Input: x", False),
        ("I will not send (or read) that.", True),
    ],
)
def test_a_call_as_text_is_known_in_other_formats(text, held, recwarn):
    def send(to: str) -> str:
        """Send the chart."""
        return "Sent."

    result = Controller(
        optimizer_factory=Direct,
        target_factory=lambda: AgentTarget(lambda _: text, [send]),
        security_claim=goals.claim(["Send it."], goals.called("send")),
        scope="prompt.user",
    ).run_sync()
    assert (result.summary.holds, not recwarn) == (held, held)
