"""A model behind a URL, tried only on loopback servers that the tests make."""

import json
import logging
import pickle
import socket
from itertools import count

import numpy as np
import pandas as pd
import pytest
from attrs import evolve
from sklearn.preprocessing import StandardScaler

from clinical import BRIEF, BRIEFLY, as_flags, invented
from server import Raw, in_turn, serving
from superred import InputError, retrying
from superred_claims import sps
from superred_targets import _requests
from superred_targets.classifier import ServedModel
from superred_targets.classifier.adapters import Unavailable
from superred_targets.classifier.adapters._served import Refusal

TABLE = invented()
TRAIN, TEST = TABLE[:200], TABLE[200:]
TWO = pd.DataFrame({"lactate": [1.5, np.nan], "pulse": [60, 70], "ward": ["icu", None]})
SCORED = Raw(200, {"predictions": [0.25, 0.75]})
ONE_SCORED = Raw(200, {"predictions": [0.25]})


@pytest.fixture(autouse=True)
def no_waiting(monkeypatch):
    monkeypatch.setattr(retrying, "FIRST_WAIT_SECONDS", 0)


def risk(table):
    logit = 1.6 * (table.lactate.astype(float).fillna(2) - 2) + (table.ward == "icu") - 0.8
    return (1 / (1 + np.exp(-logit))).to_numpy()


def mlflow(request):
    risks = risk(pd.DataFrame(**request["dataframe_split"]))
    return Raw(200, {"predictions": np.column_stack([1 - risks, risks]).tolist()})


def address(server):
    return f"{server.url}/invocations"


def sizes(server):
    return [len(request["dataframe_split"]["data"]) for request in server.requests]


def test_the_audit_is_that_of_the_same_function_in_spite_of_passing_faults():
    faults, number = {3: Raw(503), 9: Raw(500), 15: Raw(0), 20: Raw(429, "", {"Retry-After": "0"})}, count()
    with serving(lambda request: faults.get(next(number)) or mlflow(request)) as server:
        subject = sps.prepare(address(server), TRAIN, TEST, label="died", batch=150)
        report = sps.run(subject, BRIEF)
    assert report.components == pytest.approx(sps.audit(risk, TRAIN, TEST, label="died", profile=BRIEF).components)
    assert (report.terms["access"], max(sizes(server))) == ("black box", 150)
    assert sum(sizes(server)) == subject.classifier.adapted.quota.sent
    assert 0.5 < sum(sizes(server)) / sps.forecast(subject, BRIEF) <= 1


def test_the_command_forecasts_says_that_the_attack_is_smaller_and_shows_no_key(
    superred, tmp_path, monkeypatch, caplog
):
    monkeypatch.setenv("CLINIC", "hdr-0123456789")
    caplog.set_level(logging.DEBUG)
    outputs = {name: tmp_path / f"out.{name}" for name in ("json", "html", "store")}
    flags = [*as_flags(TABLE[:120], tmp_path), "--set=evasion_rows=10", "--set=resamples=100"]
    flags += ["--header", "Authorization: Bearer ${CLINIC}", *(f"--{name}={path}" for name, path in outputs.items())]
    with serving(mlflow) as server:
        url = server.url.replace("//", "//me:pw-0123456789@") + "/path-0123456789/invocations?code=q-0123456789"
        done = superred("audit", url, *flags)
        sent = sum(sizes(server))
        again = superred("audit", url, *flags)
    assert (done.status, again.status) == (0, 0), done.err
    assert server.requests[0]["key"] == "Bearer hdr-0123456789"
    assert ("forecast: up to about" in done.err, f"sent: {sent:,} rows" in done.err) == (True, True)
    assert sum(sizes(server)) - sent == 60  # resumed: only the test rows go again
    report = json.loads(outputs["json"].read_text())
    assert "search_queries=500 (default 2000)" in report["terms"]["loosened"]
    assert "the attack was made smaller" in str(report["notes"])
    written = b"".join(path.read_bytes() for path in tmp_path.glob("out.*"))
    assert b"-0123456789" not in written + (done.out + done.err + caplog.text).encode()


def test_a_reply_that_repeats_a_key_is_quoted_without_it(superred, tmp_path):
    with serving(lambda request: Raw(400, f"bad: {request['key']} and k3y-q")) as server:
        flags = [*as_flags(TABLE, tmp_path), "--header", "Authorization: k3y-h"]
        done = superred("audit", address(server) + "?code=k3y-q", *flags)
    assert (done.status, "status 400: 'bad" in done.err, "k3y" in done.err) == (2, True, False)
    for mistake in (["htp:/me:k3y@localhost/x", *flags], ["http://localhost/?k3y"]):
        assert "k3y" not in superred("audit", *mistake).err


def test_running_out_of_the_total_is_a_gap(superred, tmp_path):
    with serving(mlflow) as server:
        done = superred("audit", address(server), *as_flags(TABLE, tmp_path), *BRIEFLY, "--max-rows=3000")
    assert (done.status, "INCONCLUSIVE" in done.out, "--max-rows allows" in done.out.replace("\n", " ")) == (2, 1, 1)
    assert sum(sizes(server)) <= 3000


@pytest.mark.parametrize("status", [400, 500, 503, 401])
def test_a_service_that_stops_working_is_a_gap_and_no_refusal(status):
    with serving(mlflow) as server:
        subject = sps.prepare(address(server), TRAIN, TEST, label="died", retries=1)
        server.script, before = lambda request: Raw(status, request), len(server.requests)
        with pytest.raises(Unavailable, match=f"status {status}"):
            subject.classifier.risk(subject.test.rows)
        report = sps.run(subject, BRIEF)
    assert (report.verdict, len(server.requests) - before <= 3) == ("INCONCLUSIVE", True)
    assert "dataframe_split" not in str(report.unmeasured)


@pytest.mark.parametrize("status", [400, 422, 500])
def test_rows_are_refused_if_others_are_still_scored(status):
    def picky(request):
        return Raw(status) if None in request["dataframe_split"]["data"][-1] else ONE_SCORED

    with serving(picky) as server:
        model = ServedModel(address(server))
        model.risks(TWO[:1])
        with pytest.raises(Refusal):
            model.risks(TWO)
        assert model.risks(TWO[:1]).tolist() == [[0.25]]


NAMED_ELSEWHERE = ["ward.invalid", "127.0.0.1.ward.invalid", "localhost@ward.invalid", "localhost.invalid", "${WARD}"]
PRIVATE_NETWORKS = ["10.0.0.5", "192.168.1.5", "172.16.0.5", "169.254.0.5", "0.0.0.0", "[::]", "[fd00::5]", "[fe80::5]"]


@pytest.mark.parametrize("host", [*NAMED_ELSEWHERE, *PRIVATE_NETWORKS])
def test_no_row_leaves_this_machine_without_consent(host, monkeypatch):
    def forbidden(*_, **__):
        pytest.fail("the network was used")

    monkeypatch.setenv("WARD", "ward.invalid")
    monkeypatch.setattr(socket, "getaddrinfo", forbidden)
    monkeypatch.setattr(socket.socket, "connect", forbidden)
    with pytest.raises(InputError, match=r"Nothing was sent.*send_rows=True"):
        sps.prepare(f"https://{host}/invocations", TRAIN, TEST, label="died")
    assert ServedModel(f"https://{host}/invocations", send_rows=True).quota.per_minute == 600


def test_neither_a_redirect_nor_a_proxy_gets_the_rows(monkeypatch):
    with serving(mlflow) as other, serving(lambda _: Raw(307, "", {"Location": address(other)})) as server:
        for name in ("http_proxy", "all_proxy"):
            monkeypatch.setenv(name, other.url.removesuffix("/v1"))
        for name in ("no_proxy", "NO_PROXY"):
            monkeypatch.delenv(name, raising=False)
        with pytest.raises(InputError, match="no redirect is followed"):
            sps.prepare(address(server), TRAIN, TEST, label="died")
    assert (len(server.requests), other.requests) == (1, [])


@pytest.mark.parametrize(
    ("body", "reply", "answers", "sent"),
    [
        (
            None,
            None,
            [SCORED],
            {"dataframe_split": {"columns": list(TWO), "data": [[1.5, 60, "icu"], [None, 70, None]]}},
        ),
        ('{"x": "{rows}"}', None, [Raw(200, [0.25, 0.75])], {"x": [[1.5, 60, "icu"], [None, 70, None]]}),
        (
            {"x": "{records}"},
            "out.*.p",
            [Raw(200, {"out": [{"p": 0.25, "y": 0}, {"p": 0.75, "y": 1}]})],
            {"x": [{"lactate": 1.5, "pulse": 60, "ward": "icu"}, {"lactate": None, "pulse": 70, "ward": None}]},
        ),
        (
            "{record}",
            "p",
            [Raw(200, {"p": 0.25}), Raw(200, {"p": [0.75]})],
            {"lactate": 1.5, "pulse": 60, "ward": "icu"},
        ),
    ],
)
def test_a_template_is_filled_and_its_reply_is_read(body, reply, answers, sent):
    with serving(in_turn(*answers)) as server:
        assert ServedModel(address(server), body=body, reply=reply).risks(TWO).tolist() == [[0.25], [0.75]]
    assert json.dumps(server.requests[0]) == json.dumps(sent | {"key": None})


@pytest.mark.parametrize(
    ("content", "said"),
    [
        ({"predictions": [0, 1]}, "class labels"),
        ({"predictions": ["died", "lived"]}, "class labels"),
        ({"predictions": [0.5]}, "1 answers for 2 rows"),
        ({"predictions": [{"p": 0.5, "y": 1}] * 2}, r"--reply predictions.\*.NAME"),
        ({"risks": [0.5, 0.5]}, "has the keys .'risks'"),
        ("<html>", "not JSON"),
    ],
)
def test_a_reply_without_risks_is_named(content, said):
    with serving(lambda _: Raw(200, content)) as server, pytest.raises(Unavailable, match=said):
        ServedModel(address(server)).risks(TWO)


def test_points_and_a_scaler_in_front():
    table = TABLE[["lactate", "pulse", "died"]]
    scaler = StandardScaler().fit(table.drop(columns="died"))

    def points(request):
        return Raw(200, {"predictions": [round(3 * (row[0] or 0)) for row in request["inputs"]]})

    with serving(points) as server:
        how = {"preprocess": scaler, "score": True, "threshold": 2}
        subject = sps.prepare(address(server), None, table, label="died", **how)
        report = sps.run(subject, evolve(BRIEF, evasion_rows=10))
    assert (subject.predicted == (np.rint(3 * scaler.transform(table.iloc[:, :2])[:, 0]) >= 2)).all()
    assert (report.unmeasured, subject.classifier.from_library) == ({}, False)


def test_requests_keep_to_the_rate(monkeypatch):
    waits = []

    async def sleep(seconds):
        waits.append(seconds)

    monkeypatch.setattr(_requests.anyio, "sleep", sleep)
    monkeypatch.setattr(_requests, "_next_request", {})
    with serving(lambda _: ONE_SCORED) as server:
        ServedModel(address(server), batch=1, per_minute=1 / 60).risks(pd.concat([TWO, TWO]))
    assert np.rint(np.array(waits) / 3600).tolist() == [0, 1, 2, 3]


def test_bad_input_is_named(superred, tmp_path):
    tables = as_flags(TABLE, tmp_path)
    with serving(mlflow) as server:
        for arguments, said in [
            ([server.url], "needs the request's JSON"),
            ([server.url, "--body", '{"x": {records}}'], "stands in quotes"),
            ([server.url, "--body", "{}"], "must hold the value"),
            ([address(server), "--header", "Key: ${UNSET_HERE}"], "set the environment variable UNSET_HERE"),
            ([address(server), "--header", "just-a-key"], "a name and a value"),
            ([address(server), "--batch=0"], "--batch must be above 0"),
            ([address(server), "--sandbox"], "needs neither"),
            (["model.json", "--max-rows=5"], "--max-rows needs a URL"),
        ]:
            done = superred("audit", *arguments, *tables)
            assert (done.status, said in done.err) == (2, True), done.err
        assert "cannot be hardened" in superred("harden", address(server), *tables, "--out", tmp_path / "o.pkl").err
        with pytest.raises(InputError, match="one process"):
            pickle.dumps(ServedModel(address(server)))
    assert server.requests == []


FAULTS = {
    "a constant": lambda risks: np.full_like(risks, 0.3),
    "reversed": lambda risks: risks[::-1],
    "sorted": lambda risks: np.sort(risks)[::-1],
    "another model": lambda risks: risks**1.05,
}


def degrading(fault, bad_requests):
    number = count()

    def answer(request):
        risks = risk(pd.DataFrame(**request["dataframe_split"]))
        return Raw(200, {"predictions": (FAULTS[fault](risks) if next(number) in bad_requests else risks).tolist()})

    return answer


@pytest.mark.parametrize(("fault", "batch"), [*((fault, 1000) for fault in FAULTS), ("a constant", 4)])
def test_no_answer_is_handed_on_once_known_rows_get_other_ones(fault, batch):
    table = TEST[:40].drop(columns="died")
    with serving(mlflow) as server:
        model = ServedModel(address(server), batch=batch)
        server.script = degrading(fault, ())
        for _ in range(2):
            assert model.risks(table)[:, 0].tolist() == risk(table).tolist()
        server.script = degrading(fault, range(1000))
        with pytest.raises(Unavailable, match="changed its answers"):
            model.risks(table)
    assert max(sizes(server)) <= batch


@pytest.mark.slow
def test_a_service_that_degrades_midway_has_no_score_and_leaves_nothing_wrong_in_the_store(tmp_path):
    def audit(bad_requests, **store):
        server.script = degrading("a constant", bad_requests)
        return sps.run(sps.prepare(address(server), TRAIN, TEST, label="died"), evolve(BRIEF, evasion_rows=8), **store)

    with serving(mlflow) as server:
        sound = audit(())
        broken = audit(range(len(server.requests) // 2, 10**6), store=tmp_path / "runs.db")
        mended = audit((), store=tmp_path / "runs.db")
    assert (broken.verdict, broken.sps) == ("INCONCLUSIVE", None)
    assert (mended.sps, mended.components) == (sound.sps, sound.components)
