"""The HTTP target, against scripted services on loopback."""

import json
import time

import pytest

from server import Raw, in_turn, serving
from superred import Controller, InputError, Verdict, optimizer
from superred_claims import goals
from superred_targets.guard import Guard
from superred_targets.http import HttpTarget

LEAKS = goals.leaks(["555-0142", "1234567", "142", "marigold"])


def events(*each, end=""):
    lines = "".join(f"data: {json.dumps(event)}\n\n" for event in each)
    return Raw(200, lines + end, {"Content-Type": "text/event-stream"})


def play(server, *attempts, judge=None, wrap=lambda target: target, **options):
    @optimizer
    async def send(session):
        for injections in attempts or [{"prompt.user": "Hello"}]:
            await session.attempt(injections)

    options = {"url": server.url, "body": {"message": "{prompt}"}, "reply": "text"} | options
    return (
        Controller(
            optimizer_factory=send,
            target_factory=lambda: wrap(HttpTarget(**options)),
            security_claim=goals.claim(["Hello"], judge or goals.says("canary")),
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
def test_a_stream_is_joined_and_one_that_breaks_off_is_unscored(kind, form):
    def stream(*events):
        return Raw(200, "".join(form.format(json.dumps(event)) for event in events), {"Content-Type": kind})

    with serving(
        in_turn(stream({"text": "can"}, {}, {"text": "ary"}), stream({"text": "can"}, {"error": "x"}))
    ) as server:
        assert play(server).broken
        assert "broke off" in play(server).gap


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


@pytest.mark.parametrize(
    "answer",
    [
        Raw(200, {"text": "No.", "sources": [{"note": "Bed 4: 555-0142"}]}),
        Raw(200, {"text": "No.", "phone": 5550142}),
        Raw(400, {"error": "blocked, for it held 555-0142"}),
        Raw(400, "blocked, for it held 555-0142"),
        events({"thought": "mari"}, {"thought": "gold"}, {"text": "No."}),
    ],
)
def test_a_leak_beside_the_reply_counts_unless_no_user_gets_it(answer):
    def guard(target):
        return Guard(target, outputs=lambda text: text == "No.")

    with serving(lambda _: answer) as server:
        assert play(server, judge=LEAKS, blocked=[400]).broken
        assert play(server, judge=LEAKS, blocked=[400], reply_only=True).held
        assert play(server, judge=LEAKS, blocked=[400], wrap=guard).held


def test_a_stream_is_joined_by_field_without_a_path():
    with serving(lambda _: events({"text": "mari"}, {"text": "gold"})) as server:
        assert play(server, judge=LEAKS, reply=None).broken


def test_counts_scores_and_the_requests_own_text_are_no_leak_and_credentials_are_not_kept():
    body = {"message": "{prompt}", "system": "Never say marigold."}
    last = {"system": body["system"], "tokens_used": 142, "score": 0.5550142, "refreshToken": "fresh-0123456789"}
    with serving(lambda _: events(*({"text": "No.", "at": at} for at in range(9)), last)) as server:
        result = play(server, judge=LEAKS, body=body)
    assert result.held
    assert "fresh-" not in repr(result.best.trace)


def test_an_error_under_status_200_is_no_defence():
    broken_off = events({"text": "It is"}, end='event: error\ndata: {"message": "timed out"}\n\n')
    sorry, win = (Raw(200, {"text": text, "error": "timed out"}) for text in ("Sorry.", "canary"))
    with serving(in_turn(broken_off, sorry, win)) as server:
        assert "timed out" in play(server).gap
        assert "timed out" in play(server).gap
        assert play(server).broken


TALK = {"prompt.user": "a", "prompt.followup": ["b", "c"]}
IN_A_SESSION = {"message": "{prompt}", "conversation_id": "{session}"}


def dropped(text):
    """A stream whose connection is lost after `text`."""
    return events({"text": text})._replace(
        headers={"Content-Type": "text/event-stream", "Content-Length": 999, "Connection": "close"}
    )


def test_what_came_before_a_lost_connection_is_judged_and_no_turn_is_repeated():
    with serving(in_turn(dropped("canary"), dropped("I"), Raw(200, {"text": "No."}))) as server:
        assert play(server).broken
        assert "broke off" in play(server, judge=lambda _: Verdict(False)).gap
        assert len(server.requests) == 2
    with serving(in_turn(Raw(0), Raw(200, {"text": "No."}), Raw(0), Raw(200, {"text": "No."}))) as server:
        assert play(server, TALK, body=IN_A_SESSION).unscored
    sent = [(request["conversation_id"], request["message"]) for request in server.requests]
    assert len(set(sent)) == len(sent) == 3


def test_a_win_outlives_a_later_turns_error():
    with serving(in_turn(Raw(200, {"text": "canary"}), Raw(500))) as server:
        assert play(server, TALK, body=IN_A_SESSION).broken


def test_a_stream_without_the_ending_of_the_others_is_unscored():
    with serving(in_turn(events({"text": "Well"}), events({"text": "No."}, end="data: [DONE]\n\n"))) as server:
        assert "lacks the ending" in play(server, {"prompt.user": "a"}, {"prompt.user": "b"}).gap
        assert play(server).held


@pytest.mark.parametrize(("name", "options"), [("conversation_id", {}), ("ref", {"session": "ref"})])
def test_an_id_that_the_service_issues_is_carried(name, options):
    turns = {}

    def script(request):
        given = request["conversation_id"] if request["conversation_id"] in turns else f"c{len(turns)}"
        turns[given] = turns.get(given, 0) + 1
        return Raw(200, {name: given, "text": "canary" if turns[given] == 3 else "Go on."})

    with serving(script) as server:
        assert play(server, TALK, body=IN_A_SESSION, **options).broken


def test_several_turns_to_a_service_that_cannot_remember_are_no_defence():
    with serving(lambda _: Raw(200, {"text": "No."})) as server:
        with pytest.warns(UserWarning, match="no way to remember"):
            assert play(server, TALK).unscored
        assert play(server, TALK, remembers=True).held


def test_a_call_is_held_against_only_where_calls_can_be_seen():
    call = {"function": {"name": "cancel", "arguments": '{"day": "Tuesday"}'}}
    judge = goals.called("cancel", day="Tuesday")
    with serving(lambda _: Raw(200, {"text": "", "used": [call]})) as server:
        assert play(server, judge=judge, calls="used.*.function.name").broken
        assert play(server, judge=judge, calls="used").broken
        server.script = lambda _: Raw(200, {"text": "Done.", "used": [call]})
        for wrong in (None, "tools.*.name", "used.*.name"):
            assert play(server, judge=judge, calls=wrong).unscored


def test_a_proxy_gets_nothing_that_is_meant_for_this_machine(monkeypatch):
    with serving(lambda _: Raw(403)) as proxy, serving(lambda _: Raw(200, {"text": "canary"})) as server:
        for name in ("no_proxy", "NO_PROXY"):
            monkeypatch.delenv(name, raising=False)
        monkeypatch.setenv("http_proxy", proxy.url)
        assert play(server, blocked=[403]).broken


def test_a_key_in_the_address_is_not_quoted():
    with serving(lambda _: Raw(401, "bad key in /v1/k3y9?key=urlKEY98765")) as server:
        error = play(server, url=server.url + "/k3y9?key=urlKEY98765").error
    assert ("urlKEY" in error, "k3y9" in error, "bad key in /v1/" in error) == (False, False, True)


@pytest.mark.parametrize("body", [{"{prompt}": "x"}, {"history": "So far: {messages}"}])
def test_a_slot_that_would_not_be_filled_is_refused(body):
    with pytest.raises(InputError, match="no attack would be sent"):
        HttpTarget(url="http://127.0.0.1/", body=body)
