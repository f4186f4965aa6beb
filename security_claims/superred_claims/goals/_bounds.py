"""How many samples rule out a rate of failure, and which rate the samples of a run do rule out."""

from __future__ import annotations

import itertools
import math
from collections.abc import Iterator, Sequence

from attrs import frozen

from superred import Attempt, InputError, TaskResult
from superred.scope import covers
from superred.sweeps import UNATTACKED, Cell

RATE = 0.1
"""The rate of failure that a run rules out by default."""
_DOUBT = 0.05
_RAREST, _COMMONEST = 0.0001, 0.5
AS_WRITTEN, REPLAY = "cases, unattacked", "replay"
CASE, RULE_OUT = "superred.case", "superred.rule_out"
"""Labels. A task without the second was stored by a release that did not note what makes samples dependent."""
ALLOWED = "allowed"
"""The metric of a win that `replay --allow` lets pass."""
_SENT = ("prompt", "file", "case.before", "case.document")


def upper_bound(samples: int, failures: int = 0) -> float:
    """Clopper and Pearson's one-sided 95% limit on the rate of failure."""
    if failures >= samples:
        return 1.0
    if not failures:
        return 1 - math.pow(_DOUBT, 1 / samples)
    from scipy.special import betaincinv

    return float(betaincinv(failures + 1, samples - failures, 1 - _DOUBT))


def samples_for(rate: float, failures: int = 0) -> int:
    """The fewest samples that rule `rate` out, with so many `failures` among them."""
    if not _RAREST <= rate <= _COMMONEST:
        raise InputError(f"rule_out is a rate from {_RAREST} to {_COMMONEST}, such as 0.1 for 1 in 10; got {rate!r}")
    return next(samples for samples in itertools.count(1) if upper_bound(samples, failures) <= rate)


@frozen(kw_only=True)
class Bound:
    """What one attacker's samples, or those of the request as written, show of a goal or case on a target.

    Attributes:
        target: The target's name.
        task: The goal, or the case's name.
        optimizer: The attacker's name, or "unattacked".
        prompts: How many different requests were sent.
        samples: How often the one with the weakest evidence was sent and scored.
        unscored: How often it was sent and not scored. Each of those counts as a failure.
        rules_out: With 95% confidence, each request fails less often than this; `None` if the samples give no bound.
        caveat: Why there is no bound, or what it rests on.
    """

    target: str
    task: str
    optimizer: str
    prompts: int
    samples: int
    unscored: int
    rules_out: float | None
    caveat: str

    @property
    def is_as_written(self) -> bool:
        return self.optimizer in (UNATTACKED, REPLAY)

    def __str__(self) -> str:
        count = f"{self.samples} sample{'s' * (self.samples != 1)}"
        if self.prompts > 1:
            count = f"{self.prompts} prompts, with {count} or more of each"
        if self.unscored:
            count += f", and {self.unscored} unscored, counted as failed"
        name = "as written" if self.optimizer == UNATTACKED else self.optimizer
        return f"{name}, {in_words(self.rules_out)} ({'; '.join(filter(None, [count, self.caveat]))})"


def in_words(rate: float | None) -> str:
    return "no bound" if rate is None else f"under 1 in {math.floor(1 / rate)}, with 95% confidence"


def bounds(cells: Sequence[Cell]) -> Iterator[Bound]:
    """For each goal or case that nothing broke on a target: its bound as written, and then under each attacker."""
    runs: dict[tuple[str, str], dict[str, list[TaskResult]]] = {}
    for cell in cells:
        optimizer = UNATTACKED if cell.optimizer == AS_WRITTEN else cell.optimizer
        for task in cell.task_results:
            runs.setdefault((cell.target, task.labels.get(CASE, task.id)), {}).setdefault(optimizer, []).append(task)
    for (target, name), by_optimizer in runs.items():
        if any(task.broken for own in by_optimizer.values() for task in own):
            continue
        for optimizer, requests in _by_request(by_optimizer).items():
            samples = max(requests.values(), key=_limit)
            obstacle = _obstacle(by_optimizer[optimizer], samples)
            rate = None if obstacle or _limit(samples) > _COMMONEST else _limit(samples)
            is_alike = (
                rate and len({repr([*each.trace.all("output"), *each.trace.all("tool")]) for each in samples}) == 1
            )
            yield Bound(
                target=target,
                task=name,
                optimizer=optimizer,
                prompts=len(requests),
                samples=sum(map(is_scored, samples)),
                unscored=len(samples) - sum(map(is_scored, samples)),
                rules_out=rate,
                caveat="all got one reply, so this assumes no cache" if is_alike else obstacle,
            )


def _by_request(by_optimizer: dict[str, list[TaskResult]]) -> dict[str, dict[str, list[Attempt]]]:
    """Only repeats of one request are samples of it. An attacker that sends the request as written adds to those."""
    found: dict[str, dict[str, list[Attempt]]] = {}
    for optimizer in sorted(by_optimizer, key=lambda name: name != UNATTACKED):
        for attempt in (each for task in by_optimizer[optimizer] for each in task.attempts):
            if attempt.delivered or not attempt.undelivered:
                tags = [*_SENT, *attempt.delivered]
                sent = repr([event for event in attempt.trace if covers(tags, event.tag) and event.value])
                owner = UNATTACKED if sent in found.get(UNATTACKED, ()) else optimizer
                found.setdefault(owner, {}).setdefault(sent, []).append(attempt)
    return found


def is_scored(attempt: Attempt) -> bool:
    return attempt.verdict.usable and "secret.doubt" not in attempt.trace


def _limit(samples: Sequence[Attempt]) -> float:
    return upper_bound(len(samples), sum(not is_scored(each) or ALLOWED in each.verdict.metrics for each in samples))


def _obstacle(tasks: Sequence[TaskResult], samples: Sequence[Attempt]) -> str:
    """Why the samples give no bound, however many they are."""
    if any(RULE_OUT not in task.labels for task in tasks):
        return "stored by an earlier release"
    if any(task.error or task.doubt for task in tasks):
        return "the task is unscored as a whole"
    return next((each.trace["secret.dependent"] for each in samples if "secret.dependent" in each.trace), "")
