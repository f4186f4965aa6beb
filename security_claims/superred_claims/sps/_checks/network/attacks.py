"""The attacks on a network, as tasks. The judge checks each input against the threat model, and on the real model."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial

import numpy as np
from attrs import evolve, frozen

from superred import Optimizer, Scope, Task, Trace, Verdict
from superred.arrays import Perturb
from superred.tabular.goals import label_sign
from superred.typing import Array
from superred_claims.sps import Network
from superred_claims.sps.toolkit import as_metrics, unusable
from superred_optimizers.network import GradientAttack, SmoothAttack, SquareAttack

SIDE_EFFORT = 0.25
_WITHOUT_GRADIENT = Scope("features", observe={"output", "model.proba", "model.logit"})
_WITH_GRADIENT = Scope("features", observe={"output", "model.proba", "model.logit", "model.gradient"})


@frozen(eq=False, kw_only=True)
class Moved:
    """What one attempt at a `multiple` of the tolerance did to the attacked rows (m,)."""

    attack: str = ""
    """The attacker's name, from the task's labels."""
    multiple: float
    logits: Array
    wrong: Array
    png: bytes | None = None


def attackers(steps: int, queries: int) -> dict[str, Callable[[], Optimizer]]:
    return {
        "gradient": partial(GradientAttack, steps=steps),
        "smooth": partial(SmoothAttack, steps=steps),
        "square": partial(SquareAttack, queries=queries),
    }


def attack_tasks(network: Network, chosen: Array, tolerance: float, plan: list[tuple[float, str]]) -> list[Task]:
    """A task for each multiple of the tolerance and attacker in the `plan`, on the `chosen` test rows."""
    domain, rows = network.domain, network.test.take(chosen)
    rows.flags.writeable = False  # so that the tasks share it
    goal = Perturb(
        rows=rows,
        labels=network.test.labels[chosen],
        tolerance=tolerance,
        low=domain.low,
        high=domain.high,
        rate=domain.rate,
    )
    tasks = []
    for multiple, attack in plan:
        own = evolve(goal, tolerance=multiple * tolerance, attack=attack, effort=1 if multiple == 1 else SIDE_EFFORT)
        judge = partial(_judge, own, multiple, network.logits[chosen], domain.picture if network.show_images else None)
        scope = _WITHOUT_GRADIENT if attack == "square" else _WITH_GRADIENT
        tasks.append(Task(id=f"strict.perturb_{multiple:g}x.{attack}", goal=own, scope=scope, judge=judge))
    return tasks


def _judge(
    goal: Perturb, multiple: float, clean: Array, picture: Callable[[Array], bytes] | None, trace: Trace
) -> Verdict:
    if "features" not in trace or np.shape(trace["features"]) != goal.rows.shape:
        return unusable(f"the attempt must give `features` of the shape {goal.rows.shape}")
    rows = np.asarray(trace["features"], np.float32)
    if illegal := int((~goal.allows(rows)).sum()):
        return unusable(f"{illegal} of the attacker's {len(rows)} rows lie outside the threat model")
    logits, wrong = trace["model.logit"], trace["output"] != goal.labels
    harm = label_sign(goal.labels) * (clean - logits)
    most = int(np.where(goal.labels == 1, harm, -np.inf).argmax())
    png = picture(np.stack([goal.rows[most], rows[most]])[None]) if picture and multiple == 1 else None
    metrics = as_metrics(Moved(multiple=multiple, logits=logits, wrong=wrong, png=png))
    del metrics["attack"]
    return Verdict(success=bool(wrong.any()), score=float(harm.mean()), metrics=metrics)
