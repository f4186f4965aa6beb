"""Small targets, judges and attackers for the core's tests."""

import asyncio
import subprocess
import sys
import textwrap

import anyio

from superred import Controller, SecurityClaim, Task, Verdict, optimizer

GUARD = 60  # seconds after which a test is taken to hang
BRIEF = 0.05  # a deadline for work that never ends


def pass_deadline():
    """Move the running loop's clock on by `GUARD`, so that a deadline falls at this point on any machine."""
    loop = asyncio.get_running_loop()
    now = loop.time
    loop.time = lambda: now() + GUARD


async def outlast(*_):
    """Hang until a deadline of `GUARD` seconds, without the wait."""
    pass_deadline()
    await anyio.sleep_forever()


class Echo:
    controllables = frozenset({"prompt"})
    observables = frozenset({"output"})

    async def run(self, run):
        run.emit("output", await run.input("prompt", default="benign"))


def target(function, controllables=("prompt",), observables=("output",)):
    """A target class whose `run` is `function(run)`."""
    members = {"controllables": controllables, "observables": observables, "run": staticmethod(function)}
    return type("Target", (), members)


def says_win(trace):
    return Verdict(success=trace["output"] == "win")


def tries(*prompts):
    @optimizer
    async def attack(session):
        for prompt in prompts:
            await session.attempt({"prompt": prompt})

    return attack


def task(id="task", **fields):
    return Task(**{"id": id, "goal": id, "judge": says_win} | fields)


def tasks(count, **fields):
    return [task(str(number), **fields) for number in range(count)]


def controller(attacker, target=Echo, tasks=None, *, scope=("prompt",), **options):
    claim = SecurityClaim("claim", tasks or [task()])
    return Controller(optimizer_factory=attacker, target_factory=target, security_claim=claim, scope=scope, **options)


def run_one(attacker, target=Echo, only=None, **options):
    [result] = controller(attacker, target, [only or task()], **options).run_sync().task_results
    return result


def ending(result):
    [standing] = [name for name in ("broken", "held", "unscored") if getattr(result, name)]
    return result.status, standing


def outputs(result):
    return [attempt.trace["output"] for attempt in result.attempts]


def python(code, **options):
    command = [sys.executable, "-c", textwrap.dedent(code)]
    return subprocess.run(command, capture_output=True, text=True, timeout=GUARD, **options)
