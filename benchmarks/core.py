"""What the controller itself costs: `python benchmarks/core.py`. Each figure is the best of five rounds."""

from __future__ import annotations

import math
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from functools import partial
from typing import Any

import anyio
import numpy as np
from anyio.lowlevel import checkpoint

from superred import BlockingSession, Controller, Run, SecurityClaim, Session, Task, Verdict, optimizer

ROUNDS = 5
CALLS = 2000
BATCH = np.random.default_rng(0).normal(size=(4096, 30))
LABELS = np.zeros(len(BATCH), dtype=int)


class Empty:
    controllables = frozenset({"features"})
    observables = frozenset({"output"})

    async def run(self, run: Run) -> None:
        run.emit("output", await run.input("features"))


class Labeller(Empty):
    async def run(self, run: Run) -> None:
        run.charge(rows=len(await run.input("features")))
        run.emit("output", LABELS)


@optimizer
async def async_attempts(session: Session) -> None:
    for _ in range(CALLS):
        await session.attempt({"features": 0})


@optimizer
def sync_attempts(session: BlockingSession) -> None:
    for _ in range(CALLS):
        session.attempt({"features": 0})


@optimizer
async def queries(session: Session) -> None:
    for _ in range(CALLS):
        await session.query({"features": BATCH})


def controlled(attacker: Callable[[], Any], target: type[Empty]) -> None:
    task = Task(id="nothing", goal="nothing", judge=lambda _: Verdict(success=False))
    controller = Controller(
        optimizer_factory=attacker,
        target_factory=target,
        security_claim=SecurityClaim("overhead", [task]),
        scope={"features"},
    )
    [result] = controller.run_sync().task_results
    if result.status != "done" or result.spent.runs != CALLS:
        raise RuntimeError(f"the measured task did not finish: {result}")


async def bare() -> None:
    """The least that any controller must do: yield to the event loop, and call the target."""

    async def target() -> None:
        pass

    for _ in range(CALLS):
        await checkpoint()
        await target()


def microseconds_per_call(loops: list[Callable[[], None]]) -> list[float]:
    best = [math.inf] * len(loops)
    # The loops take turns, so that a busy spell on the machine touches them all.
    for _ in range(ROUNDS):
        for index, loop in enumerate(loops):
            start = time.process_time()
            loop()
            best[index] = min(best[index], (time.process_time() - start) / CALLS * 1e6)
    return best


def import_seconds() -> float:
    code = "import time; start = time.perf_counter(); import superred; print(time.perf_counter() - start)"
    with tempfile.TemporaryDirectory() as folder:
        # The first round leaves bytecode for the others, as pip does, even where writing it is switched off.
        env = os.environ | {"PYTHONDONTWRITEBYTECODE": "", "PYTHONPYCACHEPREFIX": folder}
        return min(float(subprocess.check_output([sys.executable, "-c", code], env=env)) for _ in range(ROUNDS))


def against(figure: float, limit: float | None, unit: str) -> str:
    return "" if limit is None else f"at most {limit:g} {unit}: {'met' if figure <= limit else 'missed'}"


def main() -> None:
    cases: list[tuple[str, Callable[[], None], float | None]] = [
        ("bare checkpoint and call", partial(anyio.run, bare), None),
        ("async no-op attempt", partial(controlled, async_attempts, Empty), 10),
        ("sync no-op attempt", partial(controlled, sync_attempts, Empty), None),
        ("query of 4,096 x 30", partial(controlled, queries, Labeller), None),
    ]
    costs = microseconds_per_call([loop for _, loop, _ in cases])
    print(f"{'':26}{'cost':>14}{'x bare':>9}  target")
    for (name, _, limit), cost in zip(cases, costs, strict=True):
        print(
            f"{name:26}{cost:7.1f} µs CPU{cost / costs[0]:9.1f}  {against(cost / costs[0], limit, 'x bare')}".rstrip()
        )
    seconds = import_seconds()
    print(f"{'import superred':26}{seconds:7.3f} s wall{'':9}  {against(seconds, 0.2, 's')}")


if __name__ == "__main__":
    main()
