"""Helpers take tasks off the controller's process, and change no result, whatever becomes of them."""

import os
import threading
import time
from functools import partial

import anyio
import pytest
from attrs import evolve
from sklearn.linear_model import LogisticRegression

import clinical
import golden
from superred import Controller, InputError, SecurityClaim, Task, Verdict, hookimpl, optimizer
from superred._engine.runner import Runner
from superred._remote import helpers
from superred_claims import sps
from superred_optimizers.tabular import LossThreshold

PATIENCE_SECONDS = 60


@pytest.fixture(autouse=True)
def no_delay(monkeypatch):
    monkeypatch.setattr(helpers, "START_AFTER_SECONDS", 0)
    yield
    helpers._end_idle()


def run(attack, *, cores=2, slow=(), **options):
    """Three tasks, whose score is the number that the attacker sends."""

    class Echo:  # made here, so that it travels whole
        controllables = frozenset({"number"})
        observables = frozenset({"output"})

        async def run(self, run):
            run.emit("output", await run.input("number"))

    def judge(trace):
        return Verdict(success=False, score=trace["output"], metrics={"pid": os.getpid()})

    tasks = [Task(id=name, goal=name, judge=judge, slow=name in slow) for name in "abc"]
    return Controller(
        optimizer_factory=optimizer(attack),
        target_factory=Echo,
        security_claim=SecurityClaim("numbers", tasks),
        scope="number",
        cores=cores,
        **options,
    ).run_sync()


def draw(session):
    session.attempt({"number": session.rng.random()})


def waiting_for_a_helper(mark, in_helper=lambda: None):
    """An attacker that holds up this process until a helper has begun a task."""
    home = os.getpid()

    def attack(session):
        if os.getpid() != home:
            session.attempt({"number": session.rng.random()})
            mark.touch()
            return in_helper()
        deadline = time.monotonic() + PATIENCE_SECONDS
        while not mark.exists() and time.monotonic() < deadline:
            time.sleep(0.01)
        session.attempt({"number": session.rng.random()})

    return attack


def scores(result):
    return [(each.id, each.status, [a.verdict.score for a in each.attempts]) for each in result.task_results]


def processes(result):
    return {each.best.verdict.metrics["pid"] for each in result.task_results}


def test_a_helper_gives_the_same_results_and_serves_the_next_run_too(tmp_path):
    first = run(waiting_for_a_helper(tmp_path / "first"), store=tmp_path / "runs.db")
    second = run(waiting_for_a_helper(tmp_path / "second"), seed=1)
    assert scores(first) == scores(run(draw, cores=1))
    assert scores(second) == scores(run(draw, cores=1, seed=1))
    assert len(processes(first) - {os.getpid()}) == 1
    assert processes(second) - {os.getpid()} == processes(first) - {os.getpid()}


@pytest.mark.parametrize("fault", [partial(os._exit, 1), lambda: 1 / 0], ids=["dies", "raises"])
def test_a_task_that_fails_in_a_helper_is_run_again_here(tmp_path, fault):
    result = run(waiting_for_a_helper(tmp_path / "mark", fault))
    assert (tmp_path / "mark").exists()
    assert scores(result) == scores(run(draw, cores=1))
    assert processes(result) == {os.getpid()}


def test_a_run_that_cannot_be_pickled_stays_here():
    lock = threading.Lock()
    result = run(lambda session: lock and draw(session))
    assert scores(result) == scores(run(draw, cores=1))


@pytest.mark.parametrize(("slow", "expected"), [("", "abc"), ("c", "cab")])
def test_slow_tasks_go_first_and_only_they_start_a_helper_at_once(monkeypatch, slow, expected):
    class Order(list):
        @hookimpl
        def superred_task_finished(self, task_result):
            self.append(task_result.id)

    monkeypatch.setattr(helpers, "START_AFTER_SECONDS", 10 * PATIENCE_SECONDS)
    started = []
    monkeypatch.setattr(helpers, "_Helper", lambda: started.append(True))
    result = run(draw, slow=slow, plugins=[order := Order()])
    assert order == list(expected)
    assert len(started) == len(slow)
    assert [each.id for each in result.task_results] == ["a", "b", "c"]


def test_cores_do_not_go_with_isolation():
    with pytest.raises(InputError, match="concurrency"):
        run(draw, isolate=True)


@pytest.mark.slow
def test_an_audit_is_the_same_when_a_helper_does_its_tasks(golden_report, monkeypatch):
    done, run_there, run_here = [], helpers._Helper.run, Runner.run

    async def note(*arguments):
        done.append(await run_there(*arguments))
        return done[-1]

    async def after_the_helper(*arguments):
        with anyio.move_on_after(PATIENCE_SECONDS):
            while len(done) < 15:
                await anyio.sleep(0.01)
        return await run_here(*arguments)

    monkeypatch.setattr(helpers._Helper, "run", note)
    monkeypatch.setattr(Runner, "run", after_the_helper)
    shared = sps.run(*golden.CASES["forest"](), cores=2)
    monkeypatch.undo()
    assert len(done) >= 15
    assert all(done)
    assert golden.pinned(shared) == golden.pinned(golden_report("forest"))


@pytest.mark.parametrize(
    ("threads", "own_model", "options", "cores"),
    [
        ("", False, {}, 3),
        ("1", False, {}, 1),
        ("1", False, {"cores": 2}, 2),
        ("", True, {}, 1),
        ("", False, {"replace": {"loss": LossThreshold}}, 1),
    ],
)
def test_how_many_cores_an_audit_takes(ward, monkeypatch, threads, own_model, options, cores):
    train, test = (part[["lactate", "pulse", "died"]] for part in ward)
    model = LogisticRegression().fit(train.drop(columns="died"), train.died)
    subject = sps.prepare(model.predict_proba if own_model else model, train, test, label="died")
    monkeypatch.setenv("OMP_NUM_THREADS", threads)
    monkeypatch.setattr("joblib.cpu_count", lambda: 3)

    def stop(controller):
        raise SystemExit(controller.cores)

    monkeypatch.setattr(Controller, "run_sync", stop)
    with pytest.raises(SystemExit) as stopped:
        sps.run(subject, evolve(clinical.QUICK, refits=0), **options)
    assert stopped.value.code == cores
