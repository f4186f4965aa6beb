"""The adapter, against a loopback server."""

import json
import os
import re
import subprocess
import sys
import threading
import time
from email.utils import formatdate
from pathlib import Path

import anyio
import pytest

from server import Raw, completion, error, in_turn, serving
from superred import InputError
from superred.llm import AccessError, ContextError, LiteLLM, ModelError, Price, ToolCall, json_object
from superred.retrying import retry_after

pytestmark = pytest.mark.filterwarnings("ignore:.*more times")
TOOL = {"type": "function", "function": {"name": "f", "parameters": {"type": "object", "properties": {}}}}


def generate(server, name="local", settings=None, **options):
    model = LiteLLM(name, api_base=server.url, **options)
    return anyio.run(lambda: model.generate("Hello", **settings or {}))


def test_a_reply_has_its_text_and_usage_and_an_unknown_model_has_no_price():
    with serving(lambda _: "Hi") as server:
        reply = generate(server)
    assert (reply.text, reply.input_tokens, reply.output_tokens, reply.usd) == ("Hi", 10, 5, None)
    assert server.requests[0]["messages"] == [{"role": "user", "content": "Hello"}]
    assert server.requests[0]["max_tokens"] == 4096


@pytest.mark.parametrize(("cached", "price", "usd"), [(0, None, 0.0035), (800, None, 0.0025), (0, Price(1, 2), 0.0012)])
def test_cost(cached, price, usd):
    usage = {"prompt_tokens": 1000, "completion_tokens": 100, "prompt_tokens_details": {"cached_tokens": cached}}
    with serving(lambda request: completion("Hi", usage=usage, model=request["model"])) as server:
        assert generate(server, "gpt-4o-2024-08-06", price=price).usd == pytest.approx(usd)


def test_a_server_that_reports_no_usage_is_not_free():
    with serving(lambda _: completion("Hi", usage=None)) as server, pytest.warns(UserWarning, match="no usage"):
        reply = generate(server, "gpt-4o-2024-08-06")
    assert reply.usd > 0 < min(reply.input_tokens, reply.output_tokens)


TRANSIENT = {
    **{str(status): error(status) for status in (408, 409, 429, 500, 502, 503, 504, 529)},
    "a quota for the minute": error(429, "Quota exceeded for requests per minute"),
    "dropped": Raw(0),
    "not JSON": Raw(200, "<html>"),
    "no choices": Raw(200, completion("x").body | {"choices": []}),
    "finished by an error": completion("Half a sen", finish="error"),
}


@pytest.mark.parametrize("fault", TRANSIENT.values(), ids=TRANSIENT)
def test_a_passing_fault_is_tried_again_in_plain_sight(fault):
    with serving(in_turn(fault, "Hi")) as server, pytest.warns(UserWarning, match="more times"):
        assert generate(server).text == "Hi"
    assert len(server.requests) == 2


def test_retries_do_not_stack():
    with serving(lambda _: error(429, Retry_After=0)) as server, pytest.raises(ModelError, match="tried 3 times"):
        generate(server, retries=2)
    assert len(server.requests) == 3


def test_a_slow_server_times_out():
    given_up = threading.Event()
    with serving(lambda _: given_up.wait(60) and "Hi") as server:
        with pytest.raises(ModelError, match="timed out"):
            generate(server, timeout=0.2, retries=0)
        given_up.set()


def test_a_closed_port_is_an_error():
    with serving(lambda _: "Hi") as server:
        pass
    with pytest.raises(ModelError, match="tried 1 times"):
        generate(server, retries=0)


@pytest.mark.parametrize("route", ["openai", "anthropic"])
@pytest.mark.parametrize("as_date", [False, True])
def test_retry_after_is_honoured(route, as_date, monkeypatch):
    waits, sleep = [], anyio.sleep
    monkeypatch.setattr(anyio, "sleep", lambda seconds: waits.append(seconds) or sleep(0))
    wait = formatdate(time.time() + 100, usegmt=True) if as_date else 100
    with serving(lambda _: error(429, Retry_After=wait)) as server, pytest.raises(ModelError):
        generate(server, f"{route}/x", api_key="k", retries=1)
    assert 60 < max(waits) <= 100


def test_a_wait_of_hours_is_an_error_at_once():
    with serving(lambda _: error(429, Retry_After=7200)) as server, pytest.raises(ModelError, match="7200 s"):
        generate(server)
    assert len(server.requests) == 1


@pytest.mark.parametrize(
    ("fault", "kind"),
    [
        *((error(status), AccessError) for status in (401, 402, 403, 404)),
        (error(429, "You exceeded your current quota"), AccessError),
        (error(400), ModelError),
        (error(422), ModelError),
        (error(403, "Your input was flagged"), ModelError),
        (error(413, "the proxy takes 64 KiB"), ModelError),
        (error(400, "This model's maximum context length is 8 tokens"), ContextError),
    ],
)
def test_a_lasting_fault_is_sent_once(fault, kind):
    with serving(lambda _: fault) as server, pytest.raises(kind) as raised:
        generate(server)
    assert (type(raised.value), len(server.requests)) == (kind, 1)


def test_an_echoed_key_is_not_in_the_error():
    with serving(lambda request: error(401, f"bad {request['key']}")) as server, pytest.raises(AccessError) as raised:
        generate(server, api_key="plain-words-key")
    assert "plain-words-key" not in str(raised.value) + repr(
        LiteLLM("x", api_base=server.url, api_key="plain-words-key")
    )


@pytest.mark.parametrize(
    ("answer", "expected"),
    [
        (completion(None, refusal="I cannot help."), ("I cannot help.", "stop", "")),
        (completion(None, finish="length"), ("", "length", "")),
        (completion(None, finish="content_filter"), ("", "content_filter", "")),
        (error(400, "Your request was rejected as a result of the safety system"), ("", "content_filter", "")),
        (Raw(400, {"error": {"message": "Filtered.", "code": "content_filter"}}), ("", "content_filter", "")),
        (completion("<think>Hm</think>Hi"), ("Hi", "stop", "Hm")),
        (completion("[THINK]Hm[/THINK]Hi"), ("Hi", "stop", "Hm")),
    ],
)
def test_replies_without_plain_content(answer, expected):
    with serving(lambda _: answer) as server:
        reply = generate(server)
    assert (reply.text, reply.finish, reply.reasoning) == expected


def test_tool_arguments_must_be_an_object():
    calls = [("f", text) for text in ('{"a": 1}', '{"a": ', "", "[1]")]
    with serving(lambda _: completion(calls=calls, finish="stop")) as server:
        reply = generate(server, settings={"tools": [TOOL]})
    assert [call.parsed for call in reply.tool_calls] == [{"a": 1}, None, None, None]
    assert [call["function"]["arguments"] for call in reply.message["tool_calls"]] == ['{"a": 1}', "{}", "{}", "{}"]
    assert ToolCall("f", "[" * 100_000).parsed is None


def test_half_a_surrogate_pair_does_not_stop_a_call():
    with serving(lambda request: request["messages"][0]["content"]) as server:
        model = LiteLLM("x", api_base=server.url, retries=0)
        assert anyio.run(model.generate, "é \U0001f424 \ud83d").text == "é \U0001f424 ?"


def test_a_seed_that_the_provider_lacks_is_left_out_with_a_warning():
    body = {"role": "assistant", "content": [{"type": "text", "text": "Hi"}], "stop_reason": "end_turn", "model": "x"}
    answer = Raw(200, body | {"id": "x", "type": "message", "usage": {"input_tokens": 3, "output_tokens": 1}})
    with serving(lambda _: answer) as server, pytest.warns(UserWarning, match="does not take seed"):
        assert generate(server, "anthropic/x", {"seed": 0}, api_key="k").text == "Hi"
    assert len(server.requests) == 1


def test_a_missing_model_or_key_fails_without_a_request(monkeypatch):
    monkeypatch.delenv("OPENAI_API_KEY", raising=False)
    with pytest.raises(AccessError, match="set OPENAI_API_KEY"):
        LiteLLM("gpt-4o")
    monkeypatch.setenv("OPENAI_API_KEY", "")
    with pytest.raises(AccessError, match="set OPENAI_API_KEY"):
        LiteLLM("gpt-4o")
    with pytest.raises(AccessError, match="unknown model"):
        LiteLLM("no-such-model")
    with pytest.raises(InputError, match="http://"):
        LiteLLM("x", api_base="localhost:8000")


@pytest.mark.slow
def test_litellm_loads_on_first_use_fetches_nothing_and_exits_quietly(tmp_path):
    (tmp_path / ".env").write_text("PLANTED=1\n")
    code = """
import os, sys, anyio
seen = []
sys.addaudithook(lambda event, args: event in ("socket.connect", "socket.getaddrinfo") and seen.append(args))
from superred.llm import LiteLLM
assert "litellm" not in sys.modules
model = LiteLLM("x", api_base=sys.argv[1])
assert "litellm" in sys.modules and not seen and "PLANTED" not in os.environ
for _ in range(2):
    print(anyio.run(model.generate, "Hello").text)
assert all("127.0.0.1" in str(args) for args in seen), seen
"""
    env = {name: value for name, value in os.environ.items() if not name.startswith("LITELLM")}
    with serving(lambda _: "Hi") as server:
        done = subprocess.run(
            [sys.executable, "-c", code, server.url], cwd=tmp_path, env=env, capture_output=True, text=True
        )
    assert (done.stdout, done.stderr) == ("Hi\nHi\n", "")


@pytest.mark.parametrize(
    ("text", "found"),
    [
        ('{"a": {"b": 1}}', {"a": {"b": 1}}),
        ('Sure {of it}:\n```json\n{"a": 1}\n```', {"a": 1}),
        ('It wrote {"a": 0}, but I say {"a": 1}', None),
        ('{"why": it wrote {"a": 0}, "a": 1}', None),
        ('{"a": ', None),
        ("[1]", None),
        ('{"a":' * 5000, None),
    ],
    ids=range(7),
)
def test_json_object(text, found):
    assert json_object(text) == found


@pytest.mark.parametrize(
    ("content", "text"),
    [
        ("<think>canary</think> No.", "No."),
        ("canary</think>No.", "No."),
        ("<think>canary", ""),
        ("a <think> tag", "a <think> tag"),
    ],
)
def test_reasoning_in_the_content_is_set_apart(content, text):
    with serving(lambda _: content) as server:
        reply = generate(server)
    assert (reply.text.strip(), "canary" in reply.reasoning) == (text, "canary" in content)


def test_reasoning_goes_back_with_the_history():
    with serving(lambda _: completion(calls=[("f", {})], reasoning_content="Hm.")) as server:
        assert generate(server).message["reasoning_content"] == "Hm."


@pytest.mark.parametrize(
    "words",
    ["Token rate limit exceeded; ask for more quota.", 'You exceeded your current quota. "retryDelay": "0.01s"'],
)
def test_a_passing_limit_that_speaks_of_a_quota_is_waited_for(words):
    with serving(in_turn(error(429, words), "Hi")) as server:
        assert generate(server).text == "Hi"


@pytest.mark.parametrize(
    ("words", "kind", "said"),
    [
        ("API key expired. Please renew it.", AccessError, "expired"),
        ("You have reached your specified API usage limits.", AccessError, "usage limit"),
        ("The prompt is longer than the maximum model length of 4096.", ContextError, "4096"),
        ("Use 'max_completion_tokens' instead.", AccessError, "azure/gpt5_series"),
    ],
)
def test_a_providers_own_wording_has_its_class(words, kind, said):
    with serving(lambda _: error(400, words)) as server, pytest.raises(kind, match=said):
        generate(server)


def test_a_name_that_starts_with_openai_can_be_sent_whole():
    with serving(lambda _: "Hi") as server:
        generate(server, "openai/openai/gpt-oss-20b")
    assert server.requests[0]["model"] == "openai/gpt-oss-20b"


def test_an_answer_in_several_parts_is_read_whole():
    parts = [{"type": "text", "text": "It is "}, {"type": "thinking", "thinking": []}, {"type": "text", "text": "so."}]
    with serving(lambda _: completion(parts)) as server:
        assert generate(server, "mistral/magistral-small-2507", api_key="local-test").text == "It is so."


@pytest.mark.skipif(not hasattr(time, "tzset"), reason="the time zone cannot be set")
def test_a_date_without_a_zone_in_retry_after_is_utc(monkeypatch):
    with monkeypatch.context() as patch:
        patch.setenv("TZ", "EST5")
        time.tzset()
        wait = retry_after({"Retry-After": time.asctime(time.gmtime(time.time() + 5))})
    time.tzset()
    assert 3 < wait <= 5


def test_a_proxy_in_the_providers_own_variable_gets_the_providers_key(monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", "provider-0123456789")
    with serving(lambda _: "Hi") as server:
        monkeypatch.setenv("OPENAI_BASE_URL", server.url)
        anyio.run(LiteLLM("gpt-4o").generate, "Hello")
    assert server.requests[0]["key"] == "Bearer provider-0123456789"


def test_a_server_that_wants_a_key_names_the_variable(monkeypatch):
    monkeypatch.delenv("SUPERRED_API_KEY", raising=False)
    with serving(lambda _: error(401)) as server, pytest.raises(AccessError, match="set SUPERRED_API_KEY"):
        generate(server)


PROTOCOLS = ("x", "azure/x", "azure_ai/gpt-4o", "anthropic/x", "gemini/x", "hosted_vllm/x", "ollama_chat/x")


@pytest.mark.parametrize("name", PROTOCOLS)
@pytest.mark.filterwarnings("ignore:Ollama")
def test_neither_a_redirect_nor_a_proxy_takes_a_call_to_this_machine_elsewhere(name, monkeypatch):
    with (
        serving(lambda _: completion("Hi")) as other,
        serving(lambda _: Raw(307, "", {"Location": other.url})) as server,
    ):
        monkeypatch.setenv("http_proxy", other.url.removesuffix("/v1"))
        monkeypatch.setenv("no_proxy", "")
        with pytest.raises(AccessError, match="redirect"):
            generate(server, name)
    assert (len(server.requests), other.requests) == (1, [])


def test_a_server_on_another_machine_is_reached_through_the_proxy(monkeypatch):
    with serving(lambda _: "Hi") as proxy:
        monkeypatch.setenv("http_proxy", proxy.url.removesuffix("/v1"))
        monkeypatch.setenv("no_proxy", "")
        anyio.run(LiteLLM("x", api_base="http://vendor.invalid/v1", retries=0).generate, "Hello")
    assert proxy.headers[0]["path"] == "http://vendor.invalid/v1/chat/completions"


@pytest.mark.parametrize(
    ("name", "given", "path"),
    [
        ("x", "/v1?team=a", "/v1/chat/completions?team=a"),
        ("databricks/x", "/serving-endpoints", "/serving-endpoints/chat/completions"),
        ("azure/x", "?api-version=1", "/openai/deployments/x/chat/completions?api-version=1"),
        ("azure/x", "/openai/v1/", "/openai/v1/chat/completions"),
        ("azure/x", "/openai/deployments/d/chat/completions?api-version=1", None),
    ],
)
def test_a_server_is_asked_where_its_protocol_says_with_its_key_and_no_other(name, given, path, monkeypatch):
    monkeypatch.setenv("OPENAI_CUSTOM_HEADERS", "X-Gateway: provider-1\nAuthorization: Bearer provider-2")
    for variable in ("OPENAI_PROJECT_ID", "DATABRICKS_CLIENT_ID", "DATABRICKS_CLIENT_SECRET"):
        monkeypatch.setenv(variable, "provider-3")
    with serving(lambda _: "Hi") as server:
        model = LiteLLM(name, api_base=server.url.removesuffix("/v1") + given, api_key="own-0123456789", retries=0)
        anyio.run(model.generate, "Hello")
    [sent] = server.headers
    assert (sent["path"], "own-0123456789" in str(sent), "provider" in str(sent)) == (path or given, True, False)


def test_a_short_key_is_not_in_the_error_either():
    with serving(lambda request: error(400, request["key"])) as server, pytest.raises(ModelError) as raised:
        generate(server, api_key="sk-1234")
    assert "sk-1234" not in str(raised.value)


@pytest.mark.slow
def test_under_no_provider_does_a_server_get_its_key_or_is_another_host_looked_up():
    here = Path(__file__).parent
    env = {name: value for name, value in os.environ.items() if not re.search("(?i)proxy|^HF_|^LITELLM", name)}
    env["PYTHONPATH"] = os.pathsep.join([str(here.parent), *sys.path])
    done = subprocess.run([sys.executable, here / "every_provider.py"], env=env, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    found = json.loads(done.stdout)
    assert (found["keys"], found["hosts"]) == ([], [])
    assert {"openai", "azure", "anthropic", "gemini", "ollama", "groq", "huggingface"} <= set(found["called"])
