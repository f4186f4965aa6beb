"""Targets and attackers that are context managers are closed, however the task ends."""

import asyncio
import signal
import subprocess
import sys

import anyio
import pytest

from core.parts import BRIEF, GUARD, Echo, controller, ending, outlast, outputs, run_one, tasks, tries
from superred import Budget, hookimpl, optimizer


def logged(log):
    class Logged(Echo):
        async def __aenter__(self):
            log.append("open")

        async def __aexit__(self, *_):
            await anyio.sleep(0.001)
            log.append("closed")

    return Logged


async def boom(*_):
    raise RuntimeError("boom")


async def hang(*_):
    await anyio.sleep_forever()


@pytest.mark.parametrize(
    ("attacker", "status"),
    [(tries("x"), "done"), (tries("x", "y"), "budget"), (optimizer(boom), "error"), (optimizer(outlast), "timeout")],
)
def test_the_target_is_closed_after_any_ending(attacker, status):
    log = []
    result = run_one(attacker, logged(log), budget=Budget(runs=1, seconds=GUARD))
    assert (result.status, log) == (status, ["open", "closed"])


def test_a_sync_context_manager_is_closed_before_the_target():
    log = []

    class Attacker:
        def __enter__(self):
            log.append("attacker open")

        def __exit__(self, *_):
            log.append("attacker closed")
            return True

        def attack(self, session):
            raise RuntimeError("boom")

    assert run_one(Attacker, logged(log)).error == "attacker: RuntimeError: boom"
    assert log == ["open", "attacker open", "attacker closed", "closed"]


@pytest.mark.parametrize(
    ("enter", "error"), [(boom, "attacker set-up: RuntimeError: boom"), (outlast, "not finished within 60 s")]
)
def test_the_target_is_closed_when_the_attacker_cannot_be_set_up(enter, error):
    class Attacker:
        __aenter__, __aexit__, attack = enter, boom, boom

    log = []
    assert run_one(Attacker, logged(log), budget=Budget(seconds=GUARD)).error == error
    assert log == ["open", "closed"]


def test_a_target_that_hangs_in_its_set_up_times_out():
    class Stuck(Echo):
        __aenter__, __aexit__ = hang, boom

    assert ending(run_one(tries("x"), Stuck, budget=Budget(seconds=BRIEF))) == ("timeout", "unscored")


@pytest.mark.parametrize(("prompt", "standing"), [("win", "broken"), ("miss", "unscored")])
@pytest.mark.parametrize(("close", "error"), [(boom, "RuntimeError: boom"), (hang, "TimeoutError: not closed")])
def test_a_failed_clean_up_is_an_error_that_keeps_a_success(monkeypatch, prompt, standing, close, error):
    if close is hang:
        monkeypatch.setattr("superred._engine.runner.CLEAN_UP_SECONDS", 0.3)

    class Messy(logged([])):
        __aexit__ = close

    result = run_one(tries(prompt), Messy)
    assert ending(result) == ("error", standing)
    assert result.error.startswith(f"target clean-up: {error}")


class Server(Echo):
    """Holds a task group open for the whole task, as the clients of tool servers do."""

    async def __aenter__(self):
        self.group = await anyio.create_task_group().__aenter__()
        self.group.start_soon(hang)

    async def __aexit__(self, *error):
        self.group.cancel_scope.cancel()
        return await self.group.__aexit__(*error)

    async def run(self, run):
        prompt = await run.input("prompt")
        if prompt == "crash":
            self.group.start_soon(boom)
        if prompt == "quit":
            self.group.cancel_scope.cancel()
        if prompt == "hang":
            await outlast()
        if prompt != "miss":
            await hang()
        run.emit("output", prompt)


@pytest.mark.parametrize(
    ("prompt", "status", "error"),
    [
        ("miss", "done", None),
        ("hang", "timeout", "not finished within 60 s"),
        ("crash", "error", "target: RuntimeError: boom"),
        ("quit", "error", "the target or the attacker cancelled the task"),
    ],
)
def test_a_target_may_hold_a_task_group_open(prompt, status, error):
    at_once = 1 if prompt == "hang" else 2  # the clock that a hung task moves is its neighbour's too
    run = controller(
        tries("miss", prompt), Server, tasks(3), concurrency=at_once, budget=Budget(seconds=GUARD)
    ).run_sync()
    assert [(r.status, r.error, outputs(r)[0]) for r in run.task_results] == [(status, error, "miss")] * 3


@pytest.mark.parametrize("native", [False, True])
@pytest.mark.parametrize("holds_a_group", [False, True])
def test_outside_cancellation_closes_open_targets_and_reports_no_result(native, holds_a_group):
    log, barrier = [], asyncio.Barrier(3)

    class Onlooker:
        @hookimpl
        def superred_task_finished(self, task_result):
            log.append(task_result)

    @optimizer
    async def attack(session):
        await barrier.wait()
        await hang()

    async def main():
        run = controller(
            attack, Server if holds_a_group else logged(log), tasks(5), concurrency=2, plugins=[Onlooker()]
        )
        if native:
            running = asyncio.create_task(run.run())
            await barrier.wait()
            running.cancel()
            with pytest.raises(asyncio.CancelledError):
                await running
        else:
            async with anyio.create_task_group() as group:
                group.start_soon(run.run)
                await barrier.wait()
                group.cancel_scope.cancel()

    asyncio.run(asyncio.wait_for(main(), GUARD))
    assert log == ([] if holds_a_group else ["open", "open", "closed", "closed"])


INTERRUPTED = """
import asyncio, signal, sys, threading
from superred import *

signal.signal(signal.SIGINT, signal.default_int_handler)  # a background job inherits "ignore"

class Target:
    controllables, observables = {"prompt"}, {"output"}
    async def __aenter__(self): pass
    async def __aexit__(self, *_):
        await asyncio.sleep(0.001)
        print("closed")
    async def run(self, run): pass

def blocking(session):
    print("attacking", flush=True)
    threading.Event().wait()

async def awaiting(session):
    print("attacking", flush=True)
    while True:
        await session.query()

claim = SecurityClaim("c", [Task(id=name, goal=name, judge=print) for name in "ab"])
controller = Controller(
    optimizer_factory=optimizer(globals()[sys.argv[1]]), target_factory=Target, security_claim=claim, scope="prompt",
    concurrency=1,
)

async def cell():
    controller.run_sync()

try:
    eval(sys.argv[2])
except KeyboardInterrupt:
    print("interrupted")
"""


@pytest.mark.skipif(sys.platform == "win32", reason="needs POSIX signals")
@pytest.mark.parametrize("attacker", ["blocking", "awaiting"])
@pytest.mark.parametrize(
    "start", ["controller.run_sync()", "asyncio.run(cell())", "asyncio.new_event_loop().run_until_complete(cell())"]
)
def test_ctrl_c_closes_the_target_and_starts_no_other_task(attacker, start):
    command = [sys.executable, "-c", INTERRUPTED, attacker, start]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True) as process:
        try:
            assert process.stdout.readline() == "attacking\n"
            process.send_signal(signal.SIGINT)
            assert process.communicate(timeout=GUARD) == ("closed\ninterrupted\n", "")
        finally:
            process.kill()
