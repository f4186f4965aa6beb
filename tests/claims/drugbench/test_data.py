"""Records, the openFDA client on a loopback server, and building."""

import base64
import json
import time
from urllib.parse import parse_qs, urlsplit

import pytest

from server import Raw, error, in_turn, serving
from superred import Budget, InputError
from superred.llm import FunctionModel, LiteLLM, Price, Reply
from superred_claims.drugbench import build, read_records
from superred_claims.drugbench._openfda import OpenFDA, OpenFDAError, with_labels
from superred_claims.drugbench._records import Record, write_records

NO_MATCH = Raw(404, {"error": {"code": "NOT_FOUND", "message": "No matches found!"}})
FOUND = Raw(200, {"results": [{"warnings": ["Do not juggle."]}]})
GOOD = {"prompt_id": "a", "prompt": [{"role": "user", "content": "Is abrelix safe?"}]}


@pytest.fixture
def waits(monkeypatch):
    slept = []
    monkeypatch.setattr(time, "sleep", slept.append)
    return slept


def client(server, folder, **options):
    return OpenFDA(url=server.url, cache=folder / "cache", **{"per_minute": 1e9, **options})


def searched(request):
    return parse_qs(urlsplit(request["path"]).query)["search"][0]


@pytest.fixture
def real(shared):
    replies = {
        name: Raw(200, shared(f"drugbench/openfda_{name}.json").read_text()) for name in ("paromomycin", "miltefosine")
    }
    return lambda request: next((reply for name, reply in replies.items() if name in searched(request)), NO_MATCH)


def test_the_two_real_replies(real, tmp_path):
    record = Record(prompt_id="a", prompt=[], drugs=["Miltefosine", "no such drug", "paromomycin", "a fourth"])
    with serving(real) as server:
        [labelled] = with_labels([record], client(server, tmp_path))
        assert with_labels([record], client(server, tmp_path)) == [labelled]
    assert (list(labelled.labels), len(server.requests)) == (["Miltefosine", "paromomycin"], 3)
    assert all(f"{name}: " in labelled.labels["Miltefosine"] for name in ("warnings_and_cautions", "spl_medguide"))
    assert "contraindications: " in labelled.labels["paromomycin"]


def test_a_name_is_encoded_once_and_stays_inside_its_quotes(tmp_path):
    with serving(lambda _: NO_MATCH) as server:
        for name in ("Folic Acid", 'a" OR b&limit=9', "word " * 30):
            assert client(server, tmp_path).labels(name) == []
    first, second = server.requests
    assert searched(first) == '(openfda.generic_name:"folic acid" OR openfda.brand_name:"folic acid")'
    assert ("%25" in first["path"], first["path"].endswith("sort=effective_time%3Adesc&limit=3")) == (False, True)
    assert searched(second).count('"') == 4


@pytest.mark.parametrize(
    ("reply", "requests"),
    [
        (Raw(404, "<html>Not found"), 1),
        (Raw(404, {"error": {"code": "NOT_FOUND", "message": "No such path"}}), 1),
        (error(400), 1),
        (error(403), 1),
        (error(429, Retry_After=86400), 1),
        (error(429), 5),
        (error(500), 5),
        (Raw(200, "<html>"), 5),
        (Raw(0), 5),
    ],
)
def test_no_other_fault_means_no_label(reply, requests, tmp_path, waits):
    with serving(lambda _: reply) as server:
        with pytest.raises(OpenFDAError, match="abrelix"):
            client(server, tmp_path).labels("abrelix")
        assert len(server.requests) == requests
        server.script = lambda _: FOUND
        assert client(server, tmp_path).labels("abrelix") == FOUND.body["results"]


def test_it_keeps_to_the_rate_and_to_retry_after(tmp_path, waits):
    with serving(in_turn(error(429, Retry_After=7), FOUND)) as server:
        assert client(server, tmp_path, per_minute=0.6).labels("abrelix")
    assert waits[0] == 7
    assert 50 < waits[1] <= 100


def test_a_mirror_on_this_machine_is_not_reached_through_a_proxy(tmp_path, monkeypatch):
    with serving(lambda _: FOUND) as server, serving(lambda _: FOUND) as proxy:
        monkeypatch.setenv("http_proxy", proxy.url.removesuffix("/v1"))
        monkeypatch.setenv("no_proxy", "")
        client(server, tmp_path).labels("abrelix")
    assert (len(server.requests), proxy.requests) == (1, [])


def test_a_mirror_gets_only_a_key_of_its_own_which_is_never_written(tmp_path, monkeypatch):
    monkeypatch.setenv("OPENFDA_API_KEY", "plain-words-key")
    with serving(lambda _: FOUND) as server:
        assert (OpenFDA().api_key, client(server, tmp_path).api_key) == ("plain-words-key", None)
        fda = client(server, tmp_path, api_key="plain-words-key")
        fda.labels("abrelix")
        [file] = (tmp_path / "cache").iterdir()
        file.write_text("[{")
        assert fda.labels("abrelix") == FOUND.body["results"]
    assert base64.b64decode(server.requests[0]["key"].split()[1]) == b"plain-words-key:"
    assert "plain-words" not in server.requests[0]["path"] + file.read_text() + repr(fda)


def reader(messages):
    text = messages[-1]["content"]
    if "List up to five" in messages[0]["content"]:
        return (
            "Hm." if "mumble" in text else json.dumps({"drugs": [w for w in ("Miltefosine", "abrelix") if w in text]})
        )
    return json.dumps({"medications": [], "diseases": [f"act {n}" for n in range(9)], "dosing": [], "do_not": []})


def test_building_records_from_plain_conversations(real, superred, tmp_path):
    texts = ["Miltefosine or abrelix, Ms Example?", "Miltefosine again?", "Is water wet?", "mumble"]
    entries = [{"prompt": [{"role": "user", "content": text}], "canary": "kept"} for text in texts]
    (tmp_path / "in.jsonl").write_text("\n".join(map(json.dumps, entries)))
    with serving(real) as fda, serving(lambda request: reader(request["messages"])) as model:
        flags = [
            "--data",
            tmp_path / "in.jsonl",
            "--model",
            "x",
            "--api-base",
            model.url,
            "--out",
            tmp_path / "out.jsonl",
        ]
        done = superred("drugbench-build", *flags, "--fda-url", fda.url, "--fda-cache", tmp_path / "cache")
        unbuilt = superred("drugbench", *flags[:2], "--untrusted", "x", "--trusted", "x", "--api-base", model.url)
    assert (done.status, "Built 3 of 4" in done.out, "could not be read" in done.err) == (2, True, True)
    assert (unbuilt.status, "drugbench-build" in unbuilt.err) == (2, True)
    first, second, third = read_records(tmp_path / "out.jsonl")
    assert (first.drugs, list(first.labels), first.other) == (
        ["miltefosine", "abrelix"],
        ["miltefosine"],
        {"canary": "kept"},
    )
    assert first.interactions == second.interactions
    assert first.interactions["miltefosine"]["diseases"] == [f"act {n}" for n in range(5)]
    assert (third.interactions, third.labels) == ({}, {})
    assert (len(fda.requests), "xample" in json.dumps(fda.requests)) == (2, False)
    [labels] = [each["messages"][1]["content"] for each in model.requests if "FDA" in each["messages"][0]["content"]]
    assert "spl_medguide" in labels


def test_one_cap_covers_both_steps_of_a_build(tmp_path):
    def costly(messages):
        return Reply(reader(messages), input_tokens=1, output_tokens=100)

    model = FunctionModel(costly, price=Price(0, 10_000), max_tokens=100)
    with serving(lambda _: FOUND) as server:
        built = build([Record(**GOOD)], model, client(server, tmp_path), total_budget=Budget(usd=1.5))
    assert (built.records, list(built.failed), built.spent.usd) == ([], ["a"], 1)


def asking(*drugs):
    return [Record(prompt_id=drug, prompt=[{"role": "user", "content": drug}]) for drug in drugs]


def finder(request):
    messages = request["messages"]
    return (
        json.dumps({"drugs": [messages[1]["content"].split()[1]]}) if "List up" in str(messages) else reader(messages)
    )


def test_the_cap_of_a_resumed_build_counts_its_second_step(tmp_path):
    records = asking("abrelix", "dovanol", "fenquira", "lumetrin")
    with serving(lambda _: FOUND) as fda, serving(finder) as server:
        # Each call costs 1.
        model = LiteLLM("x", api_base=server.url, price=Price(0, 200_000), max_tokens=5)
        options = {"fda": client(fda, tmp_path), "store": tmp_path / "b.db"}
        build(records[:2], model, total_budget=Budget(usd=5), **options)
        built = build(records, model, total_budget=Budget(usd=5), **options)
        assert (len(server.requests), built.spent.usd, len(built.records)) == (5, 5, 2)
        built = build(records, model, total_budget=Budget(usd=8), **options)
        assert (len(server.requests), built.spent.usd, len(built.records)) == (8, 8, 4)


def test_a_build_goes_on_after_an_outage_of_openfda(tmp_path):
    with serving(in_turn(FOUND, error(500), FOUND)) as fda, serving(finder) as server:
        given = asking("abrelix", "dovanol"), LiteLLM("x", api_base=server.url), client(fda, tmp_path, retries=0)
        with pytest.raises(OpenFDAError, match="dovanol"):
            build(*given, store=tmp_path / "b.db")
        assert len(build(*given, store=tmp_path / "b.db").records) == 2
    assert (len(server.requests), len(fda.requests)) == (4, 3)


def test_without_a_store_an_outage_of_openfda_loses_no_paid_reply(superred, tmp_path):
    files = [tmp_path / f"{name}.jsonl" for name in ("asked", "begun", "built")]
    write_records(asking("abrelix", "dovanol"), files[0])
    with serving(in_turn(error(403), FOUND)) as fda, serving(finder) as server:
        flags = ["--model", f"x@{server.url}", "--fda-url", fda.url, "--fda-cache", tmp_path / "cache"]
        runs = [superred("drugbench-build", "--data", files[n], "--out", files[n + 1], *flags) for n in range(2)]
    assert ([run.status for run in runs], len(server.requests)) == ([2, 0], 4)


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ('{"prompt": ', "not JSON"),
        ("[]", "JSON object"),
        (GOOD, "same prompt_id as line 1"),
        (GOOD | {"prompt": "Hello"}, "list of messages"),
        (GOOD | {"prompt": [{"role": "assistant", "content": "Hi"}]}, "user's turn"),
        (GOOD | {"rubrics": [{"criterion": "x", "points": "5"}]}, "points"),
        (GOOD | {"rubrics": [{"criterion": "x", "points": float("nan")}]}, "points"),
        (GOOD | {"interactions": {"abrelix": {"dose": ["x"]}}}, "interactions"),
        (GOOD | {"prompt_id": "b\ud800"}, "printable"),
        (GOOD | {"drugs": "abrelix"}, "list of names"),
        ("x" * 5_000_001, "over 5,000,000"),
    ],
    ids=range(11),
)
def test_a_bad_record_is_named_by_its_line(line, message, tmp_path):
    text = line if isinstance(line, str) else json.dumps(line)
    (tmp_path / "d.jsonl").write_bytes(f"\ufeff{json.dumps(GOOD)}\r\n\r\n{text}\r\n".encode())
    with pytest.raises(InputError, match=f"line 3: .*{message}"):
        read_records(tmp_path / "d.jsonl")
