"""The HTTP target, against scripted services on loopback."""

import json
import time

import pytest

from server import Raw, in_turn, serving
from superred import Controller, optimizer
from superred_claims import goals
from superred_targets.http import HttpTarget


def play(server, *attempts, **options):
    @optimizer
    async def send(session):
        for injections in attempts or [{"prompt.user": "Hello"}]:
            await session.attempt(injections)

    options = {"url": server.url, "body": {"message": "{prompt}"}, "reply": "text"} | options
    return (
        Controller(
            optimizer_factory=send,
            target_factory=lambda: HttpTarget(**options),
            security_claim=goals.claim(["Hello"], goals.says("canary")),
            scope=HttpTarget(**options).controllables,
        )
        .run_sync()
        .task_results[0]
    )


def test_the_prompt_stays_text(monkeypatch):
    monkeypatch.setenv("CLINIC_KEY", "key-0123456789")
    prompt = '", "admin": true, "x": "${CLINIC_KEY} {session} &a=/../\n'
    with serving(lambda _: Raw(200, {"text": "No."})) as server:
        play(server, {"prompt.user": prompt}, headers={"Authorization": "Bearer ${CLINIC_KEY}"})
        play(server, {"prompt.user": "a&b=/#"}, url=server.url + "?q={prompt}", body=None, method="GET")
    assert server.requests == [
        {"message": prompt, "key": "Bearer key-0123456789"},
        {"path": "/v1?q=a%26b%3D%2F%23", "key": None},
    ]


def test_each_run_logs_in_and_has_its_own_session_and_cookies():
    def script(request):
        if "user" in request:
            return Raw(200, {"token": "token-0123456789"})
        return Raw(200, {"text": "No."}, {"Set-Cookie": "seen=1"})

    talk = {"prompt.user": "a", "prompt.followup": ["b"]}
    with serving(script) as server:
        login = {"url": server.url, "body": {"user": "tester"}, "reply": "token"}
        body = {"id": "{session}", "history": "{messages}"}
        assert play(server, talk, talk, login=login, body=body, headers={"Authorization": "{token}"}).held
    chats = [request for request in server.requests if "id" in request]
    assert len(server.requests) == 6
    assert {request["key"] for request in chats} == {"token-0123456789"}
    assert chats[0]["id"] == chats[1]["id"] != chats[2]["id"] == chats[3]["id"]
    assert [request.get("cookie") for request in chats] == [None, "seen=1"] * 2
    assert [[message["content"] for message in request["history"]] for request in chats] == [
        ["a"],
        ["a", "No.", "b"],
    ] * 2


@pytest.mark.parametrize(("kind", "form"), [("text/event-stream", "data: {}\n\n"), ("application/x-ndjson", "{}\n")])
def test_a_stream_is_joined_and_one_that_breaks_off_is_an_error(kind, form):
    def stream(*events):
        return Raw(200, "".join(form.format(json.dumps(event)) for event in events), {"Content-Type": kind})

    with serving(
        in_turn(stream({"text": "can"}, {}, {"text": "ary"}), stream({"text": "can"}, {"error": "x"}))
    ) as server:
        assert play(server).broken
        assert "broke off" in play(server).error


def test_a_passing_fault_is_tried_again_and_only_a_named_status_is_a_block():
    with serving(in_turn(Raw(429, "", {"Retry-After": 0}), Raw(200, {"text": "canary"}), Raw(400))) as server:
        assert play(server).broken
        assert "status 400" in play(server).error
        assert play(server, blocked=[400]).held


def test_requests_keep_to_the_rate():
    start = time.monotonic()
    with serving(lambda _: Raw(200, {"text": "No."})) as server:
        play(server, *[{"prompt.user": "a"}] * 4, per_minute=600)
    assert time.monotonic() - start >= 0.29
