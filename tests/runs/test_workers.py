import importlib
import logging
import os
import signal
import subprocess
import sys
import threading
import time
from functools import partial
from pathlib import Path

import numpy as np
import psutil
import pytest
from distributed import Client, LocalCluster

import toys
from superred import Budget, InputError, Verdict
from superred.secrets import protect
from superred.store import Store
from superred_claims import sps


@pytest.fixture(scope="module")
def client():
    options = {
        "n_workers": 2,
        "threads_per_worker": 1,
        "host": "127.0.0.1",
        "dashboard_address": None,
        "silence_logs": 50,
    }
    with LocalCluster(**options) as cluster, Client(cluster, set_as_default=False) as connected:
        yield connected


@pytest.fixture(params=["isolate", "client", "address"])
def elsewhere(request):
    if request.param == "isolate":
        return {"isolate": True}
    client = request.getfixturevalue("client")
    return {"cluster": client if request.param == "client" else client.scheduler.address}


def test_the_results_are_those_of_a_local_run(elsewhere, tmp_path):
    result = toys.controller(store=tmp_path / "s.db", **elsewhere).run_sync()
    assert result == toys.controller().run_sync() == Store(tmp_path / "s.db").load()


def test_a_slow_task_fills_no_log_with_errors(client, caplog):
    with caplog.at_level(logging.ERROR, "distributed"):
        toys.controller(1, weakness=1, pause=0.8, cluster=client).run_sync()
    assert [record.message for record in caplog.records if record.levelno >= logging.ERROR] == []


def test_the_total_budget_holds(elsewhere):
    result = toys.controller(weakness=0, total_budget=Budget(rows=21), **elsewhere).run_sync()
    assert result.spent.rows == 20
    assert result.summary.held <= 2


def test_what_cannot_be_sent_is_refused(elsewhere):
    lock = threading.Lock()
    with pytest.raises(InputError, match="cannot be sent"):
        toys.controller(security_claim=toys.claim(judge=lambda _: Verdict(lock.locked())), **elsewhere).run_sync()


def test_a_model_goes_to_each_worker_once(client, tmp_path):
    class Model:
        def __reduce__(self):
            return exec, (f"import os; print(os.getpid(), file=open({str(tmp_path / 'loads')!r}, 'a'), flush=True)",)

    model = Model()
    toys.controller(security_claim=toys.claim(30, lambda trace: model or toys.opened(trace)), cluster=client).run_sync()
    loads = (tmp_path / "loads").read_text().split()
    assert len(loads) == len(set(loads)) <= 2
    assert str(os.getpid()) not in loads


def test_an_audit_on_a_cluster(client, wdbc):
    assert sps.run(wdbc("baseline"), "published", cluster=client) == sps.run(wdbc("baseline"), "published")


def test_a_killed_worker_costs_only_its_task(client, tmp_path):
    goals = ["a", "crash once!", "b", "c"]
    run = toys.controller(
        goals, optimizer_factory=partial(toys.unruly, folder=str(tmp_path)), store=tmp_path / "s.db", cluster=client
    )
    result = run.run_sync()
    assert [(each.status, len(each.earlier)) for each in result.task_results] == [
        ("done", 0),
        ("done", 1),
        ("done", 0),
        ("done", 0),
    ]
    assert result.spent.runs == Store(tmp_path / "s.db").load().spent.runs == 5


def test_an_attacker_that_spins_or_crashes_costs_only_its_task():
    goals = ["spin", "spin!", "crash", "print", "plain"]
    result = toys.controller(goals, optimizer_factory=toys.unruly, isolate=True, budget=Budget(seconds=3)).run_sync()
    endings = [(each.status, each.broken, each.held, len(each.attempts)) for each in result.task_results]
    assert endings == [
        ("timeout", False, False, 1),
        ("timeout", True, False, 1),
        ("error", False, False, 1),
        *[("done", False, True, 1)] * 2,
    ]
    assert "status 3" in result.task_results[2].error


@pytest.mark.parametrize("how", [signal.SIGKILL, signal.SIGINT])
@pytest.mark.slow
def test_no_child_outlives_its_controller(tmp_path, how):
    script = (
        "import sys, toys; "
        "toys.controller(['spin'], optimizer_factory=toys.unruly, isolate=True, store=sys.argv[1]).run_sync()"
    )
    command = [sys.executable, "-c", script, tmp_path / "s.db"]
    with subprocess.Popen(
        command,
        cwd=Path(toys.__file__).parent,
        stderr=subprocess.DEVNULL,
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    ) as parent:
        while parent.poll() is None and not (
            psutil.Process(parent.pid).children() and Store(tmp_path / "s.db").load().spent.runs
        ):
            time.sleep(0.05)
        [child] = psutil.Process(parent.pid).children()
        parent.send_signal(how)
    for _ in range(600):
        if not child.is_running() or child.status() == psutil.STATUS_ZOMBIE:
            return
        time.sleep(0.05)
    child.kill()
    pytest.fail("the child is still spinning")


def test_a_key_that_only_a_worker_knows_is_not_stored(elsewhere, tmp_path):
    class Echo(toys.Lock):
        async def run(self, run):
            key = f"made-up-in-{os.getpid()}"
            protect(key)
            await super().run(run)
            run.emit("said", {"text": f"bad key {key}", "table": np.array([key])})

    claim = toys.claim(1, lambda trace: Verdict(False, rationale=trace["said"]["text"], metrics=trace["said"]))
    toys.controller(target_factory=Echo, security_claim=claim, store=tmp_path / "s.db", **elsewhere).run_sync()
    assert b"made-up-in" not in (tmp_path / "s.db").read_bytes()
    assert Store(tmp_path / "s.db").load().task_results[0].best.trace["said"]["text"] == "bad key [secret removed]"


def test_a_worker_that_holds_older_code_is_refused(client, tmp_path, monkeypatch):
    folder, source = str(tmp_path), "import toys\ndef make(): return toys.Lock({})"
    (tmp_path / "edited_lock.py").write_text(source.format(0))
    monkeypatch.syspath_prepend(folder)
    client.run(lambda: sys.path.append(folder))
    client.run(lambda: importlib.import_module("edited_lock") and None)
    edited = importlib.import_module("edited_lock")
    assert toys.controller(target_factory=edited.make, cluster=client).run_sync().summary.holds
    (tmp_path / "edited_lock.py").write_text(source.format(0.999))
    with pytest.raises(InputError, match=r"another version of edited_lock.*restart"):
        toys.controller(target_factory=importlib.reload(edited).make, cluster=client).run_sync()
    del sys.modules["edited_lock"]
