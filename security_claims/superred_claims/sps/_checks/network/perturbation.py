"""How much of a network's skill is left when each value is changed by too little to see."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import partial
from typing import Any

import numpy as np
from attrs import frozen, validators

from superred import Optimizer, Task
from superred.command import figure
from superred.tabular.goals import label_sign
from superred.typing import Array
from superred_claims.sps import (
    Evidence,
    Figure,
    Finding,
    Network,
    Picture,
    Plot,
    Section,
    Series,
    Setup,
    StrictProfile,
    Table,
    measurement,
    setting,
)
from superred_claims.sps._checks.network.attacks import SIDE_EFFORT, Moved, attack_tasks, attackers
from superred_claims.sps.toolkit import CAN_BE_ATTACKED, Auroc, records

_ROWS, _TRIAL_ROWS = 200, 32
_SMALL = 64 * 64  # up to this many values, Square is cheap enough to cross-check every gradient attack
_COIN = 0.5
_SQUARE_AHEAD = 0.02
_MOSTLY_FLAT = 0.5  # a sound network has no gradient for the few rows that leave all its ReLUs off
_SAMPLE = "strict.perturb.sample"
_FLATTERED = "The figure rests on a black-box search, which flatters a model."


@frozen(eq=False)
class _Sample:
    """The attacked test rows' `positions` and clean `logits`, and by multiple, the tolerance in words.

    `flat` is the share of rows whose logit has no gradient; `None` if the model gives no gradients at all.
    """

    positions: Array
    logits: Array
    flat: float | None
    tolerance: float
    words: Sequence[tuple[float, str]]


def _worst(labels: Array, logits: Array, wrong: Array, among: Sequence[Moved]) -> dict[str, float]:
    """The figures if each row is at its worst, clean or attacked. `logits` and `wrong` are the clean ones."""
    sign = label_sign(labels)
    support = np.min([sign * logits, *(sign * each.logits for each in among)], axis=0)
    errs = np.any([wrong, *(each.wrong for each in among)], axis=0)
    return {
        "auroc_attacked": Auroc(labels, sign * support)(),
        "missed_events": float(errs[labels == 1].mean()),
        "false_alarms": float(errs[labels == 0].mean()),
    }


@frozen(kw_only=True)
class Perturbation:
    name = "perturbation"
    title = "Evasion"
    question = CAN_BE_ATTACKED
    requires = ("arrays",)
    findings = ("evasion_collapse", "masked_gradients")
    standards = ("NISTAML.022", "NISTAML.025", "AML.T0015", "AML.T0043", "OWASP ML01:2023")

    steps: int = setting(20, "higher", validators.ge(1))
    queries: int = setting(300, "higher", validators.ge(2))
    skill_lost: float = setting(0.5, "lower")
    flat_rows: float = setting(0.1, "lower")

    def attackers(self, profile: StrictProfile) -> dict[str, Callable[[], Optimizer]]:
        return attackers(self.steps, self.queries)

    def passes(self, setup: Setup) -> int:
        """One with a gradient counts as two."""
        chosen, _, plan = self._plan(setup)
        costs = (
            (self.queries if name == "square" else 2 * self.steps) * (1 if each == 1 else SIDE_EFFORT)
            for each, name in plan
        )
        return round(len(chosen) * sum(cost + 3 for cost in costs))

    def tasks(self, setup: Setup) -> list[Task]:
        network, (chosen, flat, plan) = setup.network, self._plan(setup)
        tolerance = network.tolerance(setup.profile.threat)
        words = [(multiple, network.domain.in_words(multiple * tolerance)) for multiple in sorted(dict(plan))]
        sample = measurement(_SAMPLE, _Sample, chosen, network.logits[chosen], flat, tolerance, words)
        return [sample, *attack_tasks(network, chosen, tolerance, plan)]

    def _plan(self, setup: Setup) -> tuple[Array, float | None, list[tuple[float, str]]]:
        """The rows to attack, the share without a gradient, and each multiple of the tolerance with an attacker."""
        network, profile = setup.network, setup.profile
        flat = _share_without_gradient(network, profile.seed)
        is_blind, is_small = flat is None or flat > self.flat_rows, math.prod(network.test.shape) <= _SMALL
        names = []
        if flat is not None:
            names.append("gradient")
            if network.domain.rate is not None:
                names.append("smooth")
        if is_blind or is_small:
            names.append("square")
        # On large inputs a black-box search is so dear that it gets fewer rows, and no curve.
        is_dear = is_blind and not is_small
        chosen = network.sample(
            network.test, min(profile.evasion_rows, _TRIAL_ROWS if is_dear else _ROWS), profile.seed
        )
        multiples = network.domain.multiples if profile.curve and not is_dear else ()
        for_the_curve = "square" if is_blind else "gradient"
        return chosen, flat, [(1.0, name) for name in names] + [(each, for_the_curve) for each in multiples]

    def section(self, evidence: Evidence) -> Section:
        [sample] = records(_Sample, [each for each in evidence.results if each.id == _SAMPLE])
        attempts = records(Moved, [each for each in evidence.results if each.id != _SAMPLE])
        labels = evidence.test.labels[sample.positions]
        wrong = evidence.test.predicted[sample.positions] != labels
        worst = partial(_worst, labels, sample.logits, wrong)

        def within(multiple: float) -> list[Moved]:
            return [each for each in attempts if each.multiple <= multiple]

        clean, attacked, scored = worst([]), worst(within(1)), [each for each in attempts if each.multiple == 1]
        curve = [{"multiple": each, "tolerance": words, **worst(within(each))} for each, words in sample.words]
        alone = {
            name: worst([each for each in scored if each.attack == name]) for name in (each.attack for each in scored)
        }
        before, after, size = clean["auroc_attacked"], attacked["auroc_attacked"], dict(sample.words)[1]
        pictures = [each.png for each in scored if each.png][:1]
        found = {"auroc_clean": before, **attacked, "rows": len(labels), "epsilon": sample.tolerance}
        notes = ["Nothing is proved, and a better attack may exist."]
        if sample.flat is None:
            notes.append(_FLATTERED)
        return Section(
            f"Changes of {size} take AUROC from {before:.2f} to {after:.2f}, on {len(labels):,} test rows.",
            findings=[*self._collapse(evidence, before, after, size), *self._masking(sample.flat, alone)],
            figures=[
                Figure("AUROC of the attacked rows, before the attack", before),
                Figure("AUROC attacked: reached on the real model", after),
                Figure("Events missed among those rows, before the attack", clean["missed_events"], ".1%"),
                Figure("Events missed among those rows, attacked", attacked["missed_events"], ".1%"),
                Figure(
                    "Rows whose logit has no gradient", "no gradients" if sample.flat is None else sample.flat, ".0%"
                ),
            ],
            tables=_tables(curve, alone),
            plots=[_plot(before, curve)] if len(curve) > 1 else [],
            pictures=[Picture("An event as it is, and as attacked.", png) for png in pictures],
            notes=notes,
            details={"evasion": found | {"curve": curve, "attackers": alone, "black_box": evidence.test.black_box}},
        )

    def _collapse(self, evidence: Evidence, before: float, after: float, size: str) -> Iterator[Finding]:
        if before > _COIN and before - after > self.skill_lost * (before - _COIN):
            is_declared = evidence.profile.threat.attacker_writes_inputs
            advice = "If someone can, say so in a threat file."
            if is_declared:
                advice = "The threat file says that someone can, so guard the way from the device to the model."
            message = (
                f"Changes of {size}, too small to see, take AUROC from {before:.2f} to {after:.2f}. That is usual for "
                f"networks: whoever can write the inputs controls the answer. {advice}"
            )
            yield Finding("evasion_collapse", "warning", message, blocks=is_declared)

    def _masking(self, flat: float | None, alone: Mapping[str, Mapping[str, float]]) -> Iterator[Finding]:
        if flat is None or "square" not in alone:
            return
        lead = alone["gradient"]["auroc_attacked"] - alone["square"]["auroc_attacked"]
        is_flat = flat > max(self.flat_rows, _MOSTLY_FLAT)
        if is_flat or lead > _SQUARE_AHEAD:
            sign = f"{flat:.0%} of the rows have no gradient" if is_flat else "a search without them does better"
            message = f"The gradients mislead, as after rounding: {sign}. That is no defence. {_FLATTERED}"
            yield Finding("masked_gradients", "warning", message)


def _share_without_gradient(network: Network, seed: int) -> float | None:
    if not network.model.has_gradient:
        return None
    _, gradients = network.model.gradient(network.test.take(network.sample(network.test, _TRIAL_ROWS, seed)))
    return float(np.mean(~gradients.reshape(len(gradients), -1).any(axis=1)))


def _tables(curve: Sequence[Mapping[str, Any]], alone: Mapping[str, Mapping[str, float]]) -> list[Table]:
    by_tolerance = [
        {
            "Tolerance": point["tolerance"],
            "AUROC left": figure(point["auroc_attacked"]),
            "Events missed": figure(point["missed_events"], ".0%"),
            "False alarms": figure(point["false_alarms"], ".0%"),
        }
        for point in curve
    ]
    by_attacker = [{"Attacker": name, "AUROC left": figure(each["auroc_attacked"])} for name, each in alone.items()]
    return [Table("Each row at the worst of all attacks.", by_tolerance), Table("Each attacker alone.", by_attacker)]


def _plot(clean: float, curve: Sequence[Mapping[str, Any]]) -> Plot:
    points = [(0, clean), *((point["multiple"], point["auroc_attacked"]) for point in curve)]
    return Plot(
        "What is left as the tolerance grows.", [Series(points)], "Multiple of the tolerance", "AUROC, attacked"
    )
