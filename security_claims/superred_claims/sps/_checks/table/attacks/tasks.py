"""The attacks that move test rows, as tasks. The judge checks each row, and leaves what became of it."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import numpy as np
from attrs import evolve, frozen

from superred import Optimizer, Scope, Task, Trace, Verdict
from superred.tabular.goals import CrossBoundary, Evade, Labelled, label_sign
from superred.typing import Array
from superred_claims.sps import Setup, StrictProfile
from superred_claims.sps.toolkit import (
    BLIND,
    LABELS_ONLY,
    WITH_SCORES,
    AllowedMoves,
    as_metrics,
    floats,
    moved_rows,
    screened,
    stratified,
    unusable,
)
from superred_optimizers.tabular import FGSM, Exact, LabelBoundary, ScoreSearch
from superred_targets.classifier import Classifier

FARTHEST = 1.0
"""A flip that takes more than this many SD counts as this many."""
SIDE_EFFORT = 0.25
"""The share of each attacker's cap that goes to an attack which is not scored."""
CROSS_CHECK = 0.05
"""The share of a search's cap that goes to testing a proof."""

_SCOPES = {
    "fgsm": BLIND,
    "search": WITH_SCORES,
    "boundary": LABELS_ONLY,
    "exact": Scope("features", observe={"output", "model.proba", "model.internals"}),
}
_WIDEST_CROSS_CHECK = 300  # in more columns, a brief search comes nowhere near a bound
_KNOWN_ROWS, _KNOWN_EVENTS = 20_000, 100
_CURVE_SHARE, _FEWEST_FOR_THE_CURVE = 0.4, 120
_CELLS_PER_CALL = 4_000_000


@frozen(eq=False, kw_only=True)
class Attack:
    """What one attempt did to m of the attacked rows, which stand at `positions` (m,) among them."""

    attack: str = ""
    """The attacker's name, from the task's labels."""
    positions: Array
    labels: Array
    risk: Array
    wrong: Array
    proof: Array | None
    """The attacker's bound on each row's risk or, if `multiple` is `None`, on its distance."""
    multiple: float | None = None
    """The multiple of the tolerance that the task allowed; `None` for a search for the nearest flip."""
    reach: Array | None = None
    """The multiple of the tolerance that each row used."""
    distance: Array | None = None
    """Each row's largest move, in SD."""
    leaning: Array | None = None
    """How much of the true label's probability each column's move takes on its own, as (m, d)."""


def attack_metrics(attack: Attack) -> dict[str, Any]:
    return {name: value for name, value in as_metrics(attack).items() if name != "attack"}


def attackers(profile: StrictProfile) -> dict[str, Callable[[], Optimizer]]:
    return {
        "fgsm": partial(FGSM, z_scored=profile.published.z_scored),
        "search": partial(ScoreSearch, queries=profile.search_queries),
        "boundary": partial(LabelBoundary, queries=profile.boundary_queries),
        "exact": partial(Exact, steps=profile.solver_steps, queries=profile.search_queries),
    }


def known_rows(setup: Setup) -> Labelled:
    """The rows that an attacker may learn from."""
    train = setup.subject.reference
    return train[stratified(train.labels, _KNOWN_ROWS, setup.profile.seed, at_least=_KNOWN_EVENTS)]


def evasion_tasks(setup: Setup, multiple: float) -> list[Task]:
    """Attacks at this multiple of the tolerance. There are none if nothing can move."""
    subject, scored = setup.subject, multiple == 1
    positions = np.arange(len(setup.attacked)) if scored else _curve_rows(setup)
    rows = subject.test[setup.attacked[positions]]
    region = setup.moves.region(rows.rows, multiple)
    if not (region.movable.any() or region.choices):
        return []
    judge = Judge(
        goal=Evade(region=region, labels=rows.labels, known=known_rows(setup), effort=1 if scored else SIDE_EFFORT),
        positions=positions,
        clean=subject.risk[setup.attacked[positions]],
        multiple=multiple,
        moves=setup.moves,
        classifier=subject.classifier,
    )
    return tasks_for(setup, f"evade_{multiple:.4g}x", "evade" if scored else "curve", judge, ["fgsm", "search"])


def _curve_rows(setup: Setup) -> Array:
    """The positions, among the attacked rows, of those for the curve: in each class, spread evenly over its risks."""
    labels, risk = setup.subject.test.labels[setup.attacked], setup.subject.risk[setup.attacked]
    size = max(_FEWEST_FOR_THE_CURVE, round(_CURVE_SHARE * setup.profile.evasion_rows))
    if len(labels) <= size:
        return np.arange(len(labels))
    chosen = []
    for label in (0, 1):
        in_order = np.flatnonzero(labels == label)[np.argsort(risk[labels == label], kind="stable")]
        count = min(len(in_order), size // 2)
        chosen.append(in_order[((np.arange(count) + 0.5) * len(in_order) / count).astype(int)])
    return np.sort(np.concatenate(chosen))


def distance_tasks(setup: Setup) -> list[Task]:
    """Searches for the nearest flip of each attacked row that the model gets right."""
    subject = setup.subject
    right = np.flatnonzero((subject.predicted == subject.test.labels)[setup.attacked])
    if not len(right):
        return []
    rows = subject.test[setup.attacked[right]]
    goal = CrossBoundary(
        region=setup.moves.region(rows.rows),
        labels=rows.labels,
        known=known_rows(setup),
        scale=setup.moves.sd,
        norm="linf",
        cap=FARTHEST,
    )
    judge = Judge(goal=goal, positions=right, clean=subject.risk[setup.attacked[right]], moves=setup.moves)
    return tasks_for(setup, "distance", "distance", judge, ["search", "boundary"])


def tasks_for(setup: Setup, name: str, role: str, judge: Judge, black_box_attacks: Sequence[str]) -> list[Task]:
    """The judge's goal for each of these attackers, and for the exact one if the model can be read.

    That one searches in full wherever its proof leaves room. The searches' own tasks then only cross-check the proofs
    that bear on the score.
    """
    effort, width = judge.goal.effort, judge.goal.rows.shape[1]
    efforts = dict.fromkeys(black_box_attacks, effort)
    if not setup.black_box:
        is_tested = effort == 1 and width <= _WIDEST_CROSS_CHECK
        efforts = dict.fromkeys(black_box_attacks if is_tested else (), CROSS_CHECK) | {"exact": effort}
        efforts |= {attack: effort for attack in black_box_attacks if attack in setup.replaced}
    return [
        Task(
            id=f"strict.{name}.{attack}",
            goal=evolve(judge.goal, attack=attack, effort=share),
            scope=_SCOPES[attack],
            judge=judge,
            labels={"role": role, "solver_first": not setup.black_box},
            slow=share == 1,
        )
        for attack, share in efforts.items()
    ]


@frozen(eq=False, kw_only=True)
class Judge:
    """Believes a row only if the threat model allows it, and takes its risk from the real model."""

    goal: Evade | CrossBoundary
    positions: Array
    clean: Array
    multiple: float | None = None
    moves: AllowedMoves | None = None
    classifier: Classifier | None = None

    def __call__(self, trace: Trace) -> Verdict:
        goal = self.goal
        rows = moved_rows(trace, goal.region)
        if isinstance(rows, Verdict):
            return rows
        risk, wrong = trace["model.proba"], trace["output"] != goal.labels
        proof = floats(trace["answer"], risk.shape) if "answer" in trace else None
        if "answer" in trace and (proof is None or np.isnan(proof).any()):
            return unusable(f"a proof must give `answer` as {len(risk)} numbers")
        found = Attack(positions=self.positions, labels=goal.labels, risk=risk, wrong=wrong, proof=proof)
        if self.moves is not None:
            steps = np.where(goal.region.movable, np.abs(rows - goal.rows), 0.0)
            reach = (steps / np.where(self.moves.tolerance > 0, self.moves.tolerance, 1)).max(axis=1)
            found = evolve(
                found,
                multiple=self.multiple,
                reach=reach if self.multiple is None else np.minimum(reach, self.multiple),
                distance=(steps / self.moves.sd).max(axis=1),
                leaning=self._effect_by_column(rows) if self.multiple == 1 and self.classifier else None,
            )
        harm = label_sign(goal.labels) * (self.clean - risk)
        return Verdict(success=bool(wrong.any()), score=float(harm.mean()), metrics=attack_metrics(found))

    def _effect_by_column(self, rows: Array) -> Array:
        """The harm (n, d) of each column's move alone. Of a wide table, only the columns that do the most have it."""
        goal, classifier, width = self.goal, self.classifier, rows.shape[1]
        assert classifier is not None
        groups = {int(column): choice.columns for choice in goal.region.choices for column in choice.columns}
        moved = np.flatnonzero((np.nan_to_num(rows - goal.rows) != 0).any(axis=0))
        effect = np.zeros(rows.shape)
        if not len(moved):
            return effect

        def harms(blocks: Sequence[Array]) -> Array:
            """Of each block of positions in `moved`, as (blocks, n)."""
            alone = np.zeros((len(blocks), width), bool)
            for mask, block in zip(alone, blocks, strict=True):
                mask[np.hstack([groups.get(column, column) for column in moved[block].tolist()])] = True
            batches = np.array_split(alone, min(len(alone), 1 + len(alone) * rows.size // _CELLS_PER_CALL))
            probes = (np.where(batch[:, None], rows, goal.rows).reshape(-1, width) for batch in batches)
            risk = np.concatenate([classifier.risk(probe) for probe in probes]).reshape(len(blocks), -1)
            return np.asarray(label_sign(goal.labels) * (self.clean - risk))

        kept = screened(len(moved), lambda blocks: harms(blocks).mean(axis=1))
        effect[:, moved[kept]] = harms(list(kept[:, None])).T
        return effect
