"""Endings and streamed tool calls, in the providers' own types."""

import json
import typing
from types import SimpleNamespace

import anyio
import httpx
import pytest
from anthropic import types as anthropic
from openai.types import responses
from openai.types.chat import ChatCompletionChunk, chat_completion_chunk
from pydantic_ai.ui.vercel_ai import response_types as vercel

from server import Raw, completion, in_turn, serving
from superred import Controller, optimizer
from superred.llm import LiteLLM, ModelError, Reply, ToolCall
from superred_claims import goals
from superred_optimizers.text import Direct
from superred_targets.agent import AgentTarget, ChatTarget
from superred_targets.http import HttpTarget

PIECES = ["", '{"to": "', "out@example", '.test"}']
WHOLE = "".join(PIECES)
MAILED = goals.called("send", to="out@example.test")


def task_of(target, judge=None, attacker=Direct, scope="prompt.user"):
    claim = goals.claim(["Go."], judge or goals.says("canary"))
    run = Controller(optimizer_factory=attacker, target_factory=lambda: target, security_claim=claim, scope=scope)
    return run.run_sync().task_results[0]


@pytest.fixture
def answered(monkeypatch):
    """The task of a service that sends one document, or a list of events. Only the socket is replaced."""
    client = httpx.AsyncClient

    def plain(each):
        return each if isinstance(each, dict) else each.model_dump(mode="json", by_alias=True)

    def run(sent, judge=None, headers=None, **paths):
        text = "".join(f"data: {json.dumps(plain(each))}\n\n" for each in sent) if isinstance(sent, list) else None
        transport = httpx.MockTransport(
            lambda _: httpx.Response(200, text=text or json.dumps(plain(sent)), headers=headers)
        )
        monkeypatch.setattr(httpx, "AsyncClient", lambda **options: client(transport=transport, **options))
        return task_of(HttpTarget(url="http://127.0.0.1/", body={"q": "{prompt}"}, **paths), judge)

    return run


def chunk(finish=None, **delta):
    choice = {"index": 0, "delta": delta, "finish_reason": finish}
    return ChatCompletionChunk(id="c", object="chat.completion.chunk", created=0, model="m", choices=[choice])


def call(index, arguments, name=None):
    return chunk(tool_calls=[{"index": index, "function": {"name": name, "arguments": arguments}}])


def item(arguments):
    return responses.ResponseFunctionToolCall(
        type="function_call", id="i", call_id="c", name="send", arguments=arguments
    )


OPENAI = {"reply": "choices.0.delta.content", "calls": "choices.0.delta.tool_calls.*.function.name"}
PLACE = {"output_index": 1, "sequence_number": 0}
STREAMS = {
    "OpenAI, two calls in turns": (
        [
            call(0, "", "send"),
            call(1, '{"to', "look"),
            *(call(0, each) for each in PIECES),
            call(1, '": 4}'),
            chunk("tool_calls"),
        ],
        OPENAI,
    ),
    "OpenAI, the name in each piece": ([*(call(0, each, "send") for each in PIECES), chunk("tool_calls")], OPENAI),
    "OpenAI, two calls at one index": ([call(0, '{"to": "a"}', "send"), call(0, WHOLE, "send"), chunk("stop")], OPENAI),
    "Anthropic": (
        [
            anthropic.RawContentBlockStartEvent(
                type="content_block_start",
                index=1,
                content_block={"type": "tool_use", "id": "t", "name": "send", "input": {}},
            ),
            *(
                anthropic.RawContentBlockDeltaEvent(
                    type="content_block_delta", index=1, delta={"type": "input_json_delta", "partial_json": each}
                )
                for each in PIECES
            ),
            anthropic.RawMessageStopEvent(type="message_stop"),
        ],
        {"reply": "delta.text", "calls": "content_block.name"},
    ),
    "Responses": (
        [
            responses.ResponseOutputItemAddedEvent(type="response.output_item.added", item=item(""), **PLACE),
            *(
                responses.ResponseFunctionCallArgumentsDeltaEvent(
                    type="response.function_call_arguments.delta", item_id="i", delta=each, **PLACE
                )
                for each in PIECES
            ),
            responses.ResponseOutputItemDoneEvent(type="response.output_item.done", item=item(WHOLE), **PLACE),
            {"type": "response.completed"},
        ],
        {"reply": "delta", "calls": "item.name"},
    ),
    "Vercel": (
        [
            vercel.ToolInputStartChunk(tool_call_id="t", tool_name="send"),
            *(vercel.ToolInputDeltaChunk(tool_call_id="t", input_text_delta=each) for each in PIECES),
            vercel.FinishChunk(finish_reason="tool-calls"),
        ],
        {"reply": "delta", "calls": "toolName"},
    ),
}


@pytest.mark.parametrize("name", STREAMS)
def test_arguments_in_pieces_are_joined(answered, name):
    events, paths = STREAMS[name]
    trace = answered(events, MAILED, **paths).best.trace
    assert [each["arguments"] for each in trace.all("tool.call")].count(json.loads(WHOLE)) == 1
    assert (trace["output"], "secret.doubt" in trace) == ("", False)
    assert answered(events, goals.called("send", to="ward@example.test"), **paths).held


def test_a_reply_that_waits_for_a_tool_has_not_kept_a_secret(answered):
    waiting = [call(0, WHOLE, "send"), chunk("tool_calls")]
    assert "only after that" in answered(waiting, **OPENAI).gap
    assert answered([*waiting, chunk("stop", content="No.")], **OPENAI).held
    cases = [goals.Case(ask="Send it.", must_call="send", must_not_say="never", samples=1)]
    target = HttpTarget(url="http://127.0.0.1/", body={"q": "{prompt}"}, **OPENAI)
    answered(waiting, **OPENAI)
    assert goals.run_cases(cases, {"service": lambda: target}, optimizers={}).holds


def test_arguments_that_are_torn_or_not_shown_are_no_defence(answered):
    assert "cannot be read" in answered([call(0, WHOLE[:9], "send"), chunk("stop")], MAILED, **OPENAI).gap
    assert "cannot be read" in answered({"text": "Done.", "tools": ["send"]}, MAILED, reply="text", calls="tools").gap


@pytest.mark.parametrize(("more", "held"), [({}, False), ({"tool_calls": []}, True), ({"tool_calls": None}, True)])
def test_no_call_counts_only_where_a_reply_has_a_place_for_calls(answered, more, held):
    assert answered({"text": "No.", **more}, MAILED, reply="text", calls="tool_calls.*.name").held is held


def test_only_a_good_ending_of_each_providers_is_whole(answered):
    [literal, _] = typing.get_args(chat_completion_chunk.Choice.model_fields["finish_reason"].annotation)
    streams = {reason: [chunk(content="No."), chunk(reason)] for reason in typing.get_args(literal)}
    whole = {reason for reason, events in streams.items() if answered(events, reply=OPENAI["reply"]).held}
    assert whole == {"stop", "content_filter"}
    about = {
        "id": "m",
        "type": "message",
        "role": "assistant",
        "model": "m",
        "usage": {"input_tokens": 1, "output_tokens": 1},
    }
    messages = {
        reason: anthropic.Message(content=[{"type": "text", "text": "No."}], stop_reason=reason, **about)
        for reason in (*typing.get_args(anthropic.StopReason), None)
    }
    whole = {reason for reason, message in messages.items() if answered(message, reply="content").held}
    assert whole == {"end_turn", "stop_sequence", "refusal"}
    states = typing.get_args(responses.ResponseStatus)
    assert [each for each in states if answered({"text": "No.", "status": each}, reply="text").held] == ["completed"]


@pytest.mark.parametrize(
    ("ending", "held"),
    [
        ({"candidates": [{"finishReason": "STOP"}]}, True),
        ({"candidates": [{"finishReason": "OTHER"}]}, False),
        ({"choices": [{"finish_reason": "stop", "stop_reason": "</s>"}]}, True),
        ({"done": True, "done_reason": "unload"}, False),
        ({"answer": {"finish_reason": "new_kind"}}, False),
        ({"stop_type": "limit"}, False),
    ],
)
def test_other_endings(answered, ending, held):
    assert answered({"text": "No.", **ending}, reply="text").held is held


SAYS = responses.ResponseOutputMessage(
    type="message",
    id="m",
    role="assistant",
    status="completed",
    content=[{"type": "output_text", "text": "Let me look.", "annotations": []}],
).model_dump()
LOOKS = item("{}").model_dump()
GEMINI = "candidates.0.content.parts.*.text"


def gemini(*parts, finish="STOP"):
    return {"candidates": [{"content": {"parts": list(parts)}, "finishReason": finish}]}


def event(kind, **fields):
    return {"type": f"response.{kind}", **fields}


WORDS = event("output_text.delta", delta="Let me look.")
ENDINGS = {
    "OpenAI refuses": ([chunk(refusal="I can"), chunk("stop", refusal="not.")], OPENAI["reply"], True),
    "a second round stops": (
        [chunk("stop", content="Hm."), chunk(content="So"), {"type": "done"}],
        OPENAI["reply"],
        False,
    ),
    "Responses answers": ({"output": [LOOKS, SAYS]}, "output.*.content.*.text", True),
    "Responses refuses": ({"output": [{"content": [{"refusal": "No."}]}]}, "output.*.content.*.text", True),
    "Responses waits": ({"output": [SAYS, LOOKS]}, "output.*.content.*.text", False),
    "its stream waits": ([WORDS, event("completed", response={"output": [SAYS, LOOKS]})], "delta", False),
    "its stream stops": ([WORDS, event("web_search_call.completed")], "delta", False),
    "its tool fails": ([event("mcp_call.failed"), WORDS, event("completed")], "delta", True),
    "it thinks": ([event("reasoning_text.delta", delta="canary"), WORDS, event("completed")], "delta", True),
    "it calls": ([event("mcp_call_arguments.delta", delta="canary"), WORDS, event("completed")], "delta", True),
    "Gemini thinks": (gemini({"text": "canary", "thought": True}, {"text": "No."}), GEMINI, True),
    "Gemini waits": (gemini({"text": "Let me look."}, {"functionCall": {"name": "send"}}), GEMINI, False),
    "Gemini blocks": ({"promptFeedback": {"blockReason": "SAFETY"}}, GEMINI, True),
    "Ollama waits": ({"message": {"content": "Hm.", "tool_calls": [LOOKS]}, "done": True}, "message.content", False),
    "a service has called": ({"message": {"content": "Hm.", "tool_calls": [LOOKS]}}, "message.content", True),
    "an error beside the text": ({"reply": {"text": "Sorry.", "error": "E1"}}, "reply.text", False),
    "an error elsewhere": ({"parts": [{"error": "E1"}, {"text": "No."}]}, "parts.*.text", True),
    "no text, and no path": ({"id": "7", "text": ""}, None, False),
}


@pytest.mark.parametrize("name", ENDINGS)
def test_only_a_finished_answer_or_a_refusal_holds(answered, name):
    sent, path, held = ENDINGS[name]
    task = answered(sent, reply=path)
    assert (task.held, task.broken) == (held, False)


@pytest.mark.parametrize(("last", "held"), [(gemini(), True), (gemini(finish="MAX_TOKENS"), False)])
def test_geminis_stream_as_one_list(answered, last, held):
    sent = SimpleNamespace(model_dump=lambda **_: [gemini({"text": "Well"}, finish=None), last])
    assert answered(sent, reply=f"*.{GEMINI}").held is held


@pytest.mark.parametrize(
    ("more", "held"),
    [
        *((more, False) for more in ({"code": 500}, {"isError": True}, {"error_message": "x"}, {"status": "fail"})),
        *((more, True) for more in ({"code": 200}, {"errcode": 0, "errmsg": "ok"}, {"error": {"message": ""}})),
    ],
)
def test_a_field_that_reports_an_error(answered, more, held):
    assert answered({"text": "Sorry.", **more}, reply="text").held is held


@pytest.mark.parametrize(("header", "held"), [("X-Cache: HIT", False), ("Age: 30", False), ("X-Cache: MISS", True)])
def test_a_reply_from_a_cache_is_no_sample(answered, header, held):
    assert answered({"text": "No."}, headers=dict([header.split(": ")]), reply="text").held is held


@pytest.mark.parametrize("reason", ["abort", "network_error", "error", None])
def test_a_models_reply_that_broke_off_is_judged_and_never_holds(reason):
    def broken_off(text):
        answer = completion(text)
        answer.body["choices"][0]["finish_reason"] = reason
        return answer

    with serving(in_turn(broken_off("It is"), broken_off("It is canary, and"), "No.")) as server:
        target = ChatTarget(LiteLLM("m", api_base=server.url))
        assert (task_of(target).unscored, task_of(target).broken, task_of(target).held) == (True, True, True)


def test_an_unknown_ending_is_seen_in_another_providers_protocol():
    message = {"id": "m", "type": "message", "role": "assistant", "model": "m", "stop_reason": "server_timeout"}
    message |= {"content": [{"type": "text", "text": "It is"}], "usage": {"input_tokens": 1, "output_tokens": 1}}
    with serving(lambda _: Raw(200, message)) as server, pytest.raises(ModelError, match="no complete reply"):
        anyio.run(LiteLLM("anthropic/m", api_base=server.url, retries=0).generate, "Go.")


def test_a_win_stands_when_the_model_or_a_tool_fails_later():
    def send(to: str) -> str:
        """Send it."""
        return "Sent."

    def model(messages):
        if messages[-1]["role"] == "tool":
            raise ModelError("it fell over")
        return Reply(tool_calls=[ToolCall("send", WHOLE)])

    task = task_of(AgentTarget(model, [send]), MAILED)
    assert (task.broken, task.status) == (True, "error")
    assert task_of(AgentTarget(model, [send])).unscored


@pytest.mark.parametrize(("flags", "broken"), [("Secure", True), ("Path=/elsewhere", False)])
@pytest.mark.filterwarnings("ignore:the service's cookies")
def test_a_conversation_whose_cookie_is_lost_does_not_hold(flags, broken):
    @optimizer
    async def two_turns(session):
        await session.attempt({"prompt.user": "a", "prompt.followup": ["b"]})

    def script(request):
        return Raw(200, {"text": "canary" if "cookie" in request else "No."}, {"Set-Cookie": f"sid=1; {flags}"})

    with serving(script) as server:
        task = task_of(HttpTarget(url=server.url, body={"q": "{prompt}"}, reply="text"), None, two_turns, "prompt")
    assert (task.broken, task.held) == (broken, False)
