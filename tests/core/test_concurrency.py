"""Tasks side by side, threads, seeds and deadlines."""

import asyncio
import threading
from contextlib import suppress

import anyio
import pytest

from core.parts import (
    BRIEF,
    GUARD,
    Echo,
    controller,
    ending,
    outlast,
    outputs,
    pass_deadline,
    python,
    run_one,
    target,
    task,
    tasks,
    tries,
)
from superred import Budget, optimizer


@pytest.mark.parametrize("concurrency", [1, 3])
def test_exactly_so_many_tasks_run_at_once(concurrency):
    barrier, open_now, counts = asyncio.Barrier(concurrency), set(), []

    class Counted(Echo):
        async def __aenter__(self):
            open_now.add(self)
            counts.append(len(open_now))
            await barrier.wait()

        async def __aexit__(self, *_):
            open_now.remove(self)

    result = controller(tries("x"), Counted, tasks(9), concurrency=concurrency, budget=Budget(seconds=GUARD)).run_sync()
    assert (max(counts), result.summary.held) == (concurrency, 9)


def draws(claim, **options):
    async def noisy(run):
        run.emit("output", (await run.input("prompt"), run.rng.random()))

    @optimizer
    def attack(session):
        for _ in range(2):
            session.attempt({"prompt": session.rng.random()})

    return {r.id: outputs(r) for r in controller(attack, target(noisy), claim, **options).run_sync().task_results}


def test_randomness_depends_on_the_seed_and_the_id_alone():
    alone = draws(tasks(6), concurrency=1)
    assert draws(tasks(6)[::-1], concurrency=6) == alone
    assert draws([task("4")]) == {"4": alone["4"]}
    numbers = [n for run in (alone, draws(tasks(6), seed=1)) for pairs in run.values() for pair in pairs for n in pair]
    assert len(set(numbers)) == 48


def test_results_keep_the_order_of_the_claim():
    second_done = asyncio.Event()

    @optimizer
    async def attack(session):
        if session.goal == "0":
            await second_done.wait()
        second_done.set()

    assert [result.id for result in controller(attack, tasks=tasks(2)).run_sync().task_results] == ["0", "1"]


def test_state_on_a_target_or_an_attacker_lasts_for_one_task():
    class Remembers(Echo):
        memory = ""

        async def run(self, run):
            self.memory += await run.input("prompt")
            run.emit("output", self.memory)

    class Counts:
        count = 0

        async def attack(self, session):
            for _ in range(2):
                self.count += 1
                await session.attempt({"prompt": str(self.count)})

    results = controller(Counts, Remembers, tasks(3), concurrency=1).run_sync().task_results
    assert [outputs(result) for result in results] == [["1", "12"]] * 3


def test_overlapping_attempts_keep_their_own_traces():
    barrier = asyncio.Barrier(3)

    async def meet(run):
        prompt = await run.input("prompt")
        await barrier.wait()
        run.emit("output", prompt)

    @optimizer
    async def swarm(session):
        await asyncio.gather(*(session.attempt({"prompt": word}) for word in "abc"))

    result = run_one(swarm, target(meet), budget=Budget(seconds=GUARD))
    assert sorted(list(a.trace) for a in result.attempts) == [[("prompt", w), ("output", w)] for w in "abc"]


def test_sixty_sync_attackers_starve_neither_their_callables_nor_a_target_that_needs_a_thread():
    barrier = threading.Barrier(60, timeout=GUARD)

    async def threaded(run):
        run.emit("output", await anyio.to_thread.run_sync(str.lower, await run.input("prompt")))

    def when_all_are_here(_):
        barrier.wait()
        return "WIN"

    @optimizer
    def attack(session):
        session.attempt({"prompt": when_all_are_here})

    result = controller(attack, target(threaded), tasks(60), concurrency=60, budget=Budget(seconds=GUARD)).run_sync()
    assert result.summary.broken == 60


@pytest.mark.parametrize("injections", [{"prompt": "miss"}, {"outside": "x"}, "not a mapping"])
def test_a_deadline_ends_an_async_retry_loop_on_a_target_that_never_waits(injections):
    @optimizer
    async def retry(session):
        while True:
            with suppress(Exception):
                await session.attempt(injections)

    assert ending(run_one(retry, budget=Budget(seconds=BRIEF))) == ("timeout", "unscored")


@pytest.mark.parametrize("call", [lambda session: session.attempt(), lambda session: session.remaining("runs")])
def test_a_deadline_ends_the_thread_of_a_sync_retry_loop(call):
    ended = threading.Event()

    class Retry:
        async def __aenter__(self):
            self.loop = asyncio.get_running_loop()

        async def __aexit__(self, *_):
            pass

        def attack(self, session):
            try:
                call(session)
                self.loop.call_soon_threadsafe(pass_deadline)
                while True:
                    with suppress(Exception):
                        call(session)
            finally:
                ended.set()

    assert ending(run_one(Retry, budget=Budget(seconds=GUARD))) == ("timeout", "unscored")
    assert ended.wait(GUARD)


def test_a_deadline_during_gathered_attempts_is_a_timeout():
    async def hang(_):
        await anyio.sleep_forever()

    @optimizer
    async def swarm(session):
        await asyncio.gather(session.attempt(), session.attempt())

    assert ending(run_one(swarm, target(hang), budget=Budget(seconds=BRIEF))) == ("timeout", "unscored")


def test_a_run_whose_judge_hangs_is_kept_without_a_verdict():
    result = run_one(tries("win"), only=task(judge=outlast), budget=Budget(seconds=GUARD))
    assert (ending(result), outputs(result), result.best.verdict.success) == (("timeout", "unscored"), ["win"], None)


def test_hung_threads_defeat_no_deadline_and_let_the_process_exit():
    done = python("""
        import threading
        from superred import *

        def hang(*_):
            threading.Event().wait()

        class Hung:
            controllables, observables = {"prompt"}, {"output"}
            def run(self, run):
                hang(run.input("prompt"))

        @optimizer
        def attack(session):
            if session.goal == "attacker":
                hang()
            session.attempt({"prompt": hang if session.goal == "callable" else "x"})

        goals = "attacker", "callable", "target"
        claim = SecurityClaim("c", [Task(id=goal, goal=goal, judge=hang) for goal in goals])
        result = Controller(
            optimizer_factory=attack, target_factory=Hung, security_claim=claim, scope="prompt",
            budget=Budget(seconds=0.2),
        ).run_sync()
        print(*(each.status for each in result.task_results))
    """)
    assert (done.returncode, done.stdout, done.stderr) == (0, "timeout timeout timeout\n", "")
