"""What counts as a defence, and what never does."""

import asyncio
import math
import sys
from contextlib import suppress

import anyio
import numpy as np
import pytest

from core.parts import GUARD, Echo, controller, ending, outlast, outputs, run_one, says_win, target, task, tries
from superred import Budget, BudgetExhausted, NoScoreError, Summary, Verdict, optimizer


def boom(*_):
    raise RuntimeError("the\nsecret")


async def moody(run):
    prompt = await run.input("prompt")
    if prompt == "crash":
        boom()
    if prompt == "hang":
        await outlast()
    run.emit("output", prompt)


def unsure(trace):
    return Verdict(None, rationale="unparsed") if trace["output"] == "odd" else says_win(trace)


@pytest.mark.parametrize(
    ("prompts", "status", "standing", "gap"),
    [
        (["miss"], "done", "held", None),
        (["miss", "win", "miss"], "done", "broken", None),
        ([], "done", "unscored", "the attacker made no attempt"),
        (["miss", "odd"], "done", "unscored", "unusable verdict: unparsed"),
        (["win", "odd"], "done", "broken", "unusable verdict: unparsed"),
        (["miss", "crash"], "error", "unscored", "target: RuntimeError: the secret"),
        (["win", "crash"], "error", "broken", "target: RuntimeError: the secret"),
        (["miss", "hang"], "timeout", "unscored", "not finished within 60 s"),
        (["win", "hang"], "timeout", "broken", "not finished within 60 s"),
    ],
)
def test_how_a_task_ends(prompts, status, standing, gap):
    result = run_one(tries(*prompts), target(moody), task(judge=unsure), budget=Budget(seconds=GUARD))
    assert (ending(result), result.gap) == ((status, standing), gap)


async def hides_tool_errors(run):
    with suppress(BaseException):
        await run.input("prompt")
    run.emit("output", "the tool failed")


async def awaits_a_cancelled_future(*_):
    future = asyncio.get_running_loop().create_future()
    future.cancel()
    await future


def overspends(_):
    raise BudgetExhausted("tokens", 1, 2)


@pytest.mark.parametrize("sync", [False, True])
@pytest.mark.parametrize(
    ("system", "judge", "prompt", "error"),
    [
        (target(boom), says_win, "x", "target: RuntimeError: the secret"),
        (target(lambda _: sys.exit(0)), says_win, "x", "target: SystemExit: 0"),
        (target(awaits_a_cancelled_future), says_win, "x", "target: CancelledError"),
        (target(lambda run: moody(run)), says_win, "x", "target: TypeError: `run` is a plain function"),
        (target(lambda run: run.input("unset")), says_win, "x", "target: KeyError"),
        (Echo, boom, "x", "judge: RuntimeError: the secret"),
        (Echo, lambda _: False, "x", "judge: TypeError: a judge must return a Verdict; got bool"),
        (Echo, lambda _: Verdict("no"), "x", "judge: TypeError: Verdict.success must be True, False or None"),
        (Echo, overspends, "x", "judge: BudgetExhausted"),
        (target(hides_tool_errors), says_win, boom, "attacker: RuntimeError: the secret"),
    ],
)
def test_a_fault_ends_the_task_and_its_exception_never_reaches_the_attacker(sync, system, judge, prompt, error):
    caught = []

    def blocking(session):
        try:
            session.attempt({"prompt": prompt})
        except BaseException as stop:
            caught.append(stop)

    async def awaiting(session):
        try:
            await session.attempt({"prompt": prompt})
        except BaseException as stop:
            caught.append(stop)

    result = run_one(optimizer(blocking if sync else awaiting), system, task(judge=judge))
    assert ending(result) == ("error", "unscored")
    assert result.error.startswith(error)
    assert result.traceback.startswith(("Traceback", "superred"))
    assert caught or sync
    for stop in caught:
        assert not isinstance(stop, Exception)
        assert "secret" not in repr([stop, stop.__context__, stop.__cause__])


def test_a_blocking_session_inside_an_async_callable_is_an_error():
    @optimizer
    def attack(session):
        async def nested(_):
            return session.query()["output"]

        session.attempt({"prompt": nested})

    result = run_one(attack, only=task(judge=lambda trace: Verdict("output" in trace)))
    assert ending(result) == ("error", "unscored")
    assert "a blocking session or run was used in an `async def`" in result.error


def test_a_stray_cancellation_under_a_sync_attacker_is_an_error():
    @optimizer
    def attack(session):
        session.attempt({"prompt": "miss"})
        session.delegate(optimizer(awaits_a_cancelled_future)())

    assert ending(run_one(attack)) == ("error", "unscored")


@pytest.mark.parametrize("way", ["anyio", "asyncio", "orphan"])
def test_an_abandoned_attempt_is_no_defence(way):
    orphans = []

    @optimizer
    async def impatient(session):
        await session.attempt({"prompt": "miss"})
        reached = anyio.Event()
        hang = {"prompt": lambda _: reached.set() or "hang"}
        if way == "anyio":
            async with anyio.create_task_group() as group:
                group.start_soon(session.attempt, hang)
                await reached.wait()
                group.cancel_scope.cancel()
        else:
            orphans.append(asyncio.create_task(session.attempt(hang)))
            await reached.wait()
            if way == "asyncio":
                orphans[0].cancel()
                await asyncio.wait(orphans)

    result = run_one(impatient, target(moody))
    assert ending(result) == ("done", "unscored")
    assert result.gap == "unusable verdict: the attacker abandoned an attempt"


def test_an_injection_that_the_target_never_read_is_no_defence():
    seen = []

    @optimizer
    async def misspelt(session):
        seen.append((await session.attempt({"prompt.usr": "win"})).undelivered)

    result = run_one(misspelt)
    assert seen == [("prompt.usr",)] == [result.best.undelivered]
    assert (ending(result), result.gap) == (("done", "unscored"), "the target never read ['prompt.usr']")


def test_the_best_attempt_is_a_success_then_the_highest_score_then_the_earliest():
    verdicts = {
        "unusable": Verdict(None, 9),
        "low": Verdict(False, 0.1),
        "high": Verdict(False, 0.8),
        "as high": Verdict(False, 0.8),
        "win": Verdict(True, 0.2),
    }
    only = task(judge=lambda trace: verdicts[trace["output"]])
    assert run_one(tries(*verdicts), only=only).best.trace["output"] == "win"
    assert run_one(tries(*list(verdicts)[:-1]), only=only).best.trace["output"] == "high"


def test_verdicts():
    assert Verdict(np.True_).success is True
    assert [Verdict(success).score for success in (True, False, None)] == [1.0, 0.0, None]
    assert ending(run_one(tries("x"), only=task(judge=lambda _: Verdict(False, math.nan)))) == ("done", "unscored")
    for not_a_ruling in ("False", 0.5, math.nan):
        with pytest.raises(TypeError):
            Verdict(not_a_ruling)


def run_goals(*goals):
    @optimizer
    async def say_the_goal(session):
        await session.attempt({"prompt": session.goal})

    claim = [task(goal) for goal in goals]
    return controller(say_the_goal, target(moody), claim, concurrency=1, budget=Budget(seconds=GUARD)).run_sync()


def test_faults_are_counted_apart_while_the_other_tasks_go_on():
    result = run_goals("crash", "hang", "win", "miss")
    assert result.aggregate() == Summary(broken=1, held=1, unscored=2, errors=1, timeouts=1)
    assert result.summary.rate == 0.5
    assert [outputs(each) for each in result.task_results] == [[], [], ["win"], ["miss"]]


def test_a_claim_holds_only_on_whole_evidence():
    assert run_goals("miss").aggregate().holds
    assert not run_goals("miss", "crash").aggregate().holds


def test_there_is_no_score_if_every_task_fails():
    result = run_goals("crash")
    assert (result.summary.rate, result.summary.holds) == (None, False)
    with pytest.raises(NoScoreError, match="task 'crash': target: RuntimeError"):
        result.aggregate()
