"""Each row's worst case, from both sides: the worst that any attacker reached, and the bound that a proof gives.

Risks are compared as *support*: the risk times the sign of the true label, which is lower where the model is more
wrong. An attack gives an upper bound on a row's least support, and a proof a lower one.
"""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Sequence
from functools import cached_property
from typing import Any

import numpy as np
from attrs import evolve, frozen

from superred.tabular.goals import label_sign
from superred.typing import Array
from superred_claims.sps import Evidence
from superred_claims.sps._checks.table.attacks.tasks import FARTHEST, Attack
from superred_claims.sps.toolkit import Auroc, sample_weights

_ROUNDING = 1e-4  # XGBoost sums its leaves in single precision
_NO_ATTACK = -1


@frozen(eq=False)
class Reached:
    """For each row (n,): its worst `risk`, whether it was ever `wrong`, and the number of the attack that is `best`."""

    risk: Array
    wrong: Array
    best: Array


@frozen(eq=False, kw_only=True)
class WorstCase:
    """The attacked test rows (n,), with their true `labels` and clean `risk`, and the `attacks` on them.

    `right` marks those that the model gets right unattacked. `weights` undo the sample's excess of the rarer class,
    and include the `censoring` weights.
    """

    labels: Array
    risk: Array
    right: Array
    weights: Array
    censoring: Array
    cut: float | None
    attacks: Sequence[Attack]

    @classmethod
    def of(cls, evidence: Evidence) -> WorstCase:
        """From all three checks, since a row that one of them moved within the tolerance counts for the others."""
        test, sample = evidence.test, evidence.test.sample
        labels, attacks = test.labels[sample], evidence.read(Attack, "evasion", "curve", "distance")
        if any(entry.get("may_blank") for entry in test.threat):
            attacks = [evolve(attack, proof=None) for attack in attacks]  # no proof covers every choice of blanks
        return cls(
            labels=labels,
            risk=test.risk[sample],
            right=test.predicted[sample] == labels,
            weights=sample_weights(test.labels, sample, test.weights),
            censoring=test.weights[sample],
            cut=test.cut,
            attacks=sorted(attacks, key=lambda attack: attack.multiple or math.inf),
        )

    @classmethod
    def if_attacked(cls, evidence: Evidence) -> WorstCase | None:
        """`None` unless the attack at the stated tolerance was made, and all of it was judged."""
        return cls.of(evidence) if evidence.read(Attack, "evasion") else None

    def of_the_curve(self) -> WorstCase:
        """With no weight on the rows that the curve's attacks left out. Each class keeps its own."""
        is_kept = np.ones(len(self.labels), bool)
        for attack in self.attacks:
            if attack.multiple not in (None, 1):
                is_kept &= np.isin(np.arange(len(is_kept)), attack.positions)
        scale = np.bincount(self.labels, self.weights) / np.bincount(self.labels, self.weights * is_kept)
        return evolve(self, weights=self.weights * is_kept * scale[self.labels], censoring=self.censoring * is_kept)

    @cached_property
    def _sign(self) -> Array:
        return label_sign(self.labels)

    def auroc(self, risk: Array) -> Auroc:
        return Auroc(self.labels, risk, self.censoring)

    def share(self, marked: Array, among: Array) -> float:
        """The weighted share of the rows `among` (n,) that are `marked` (n,)."""
        return float(np.average(marked[among], weights=self.censoring[among]))

    def reached(self, multiple: float, attacker: str | None = None) -> Reached:
        """The worst that all attackers, or one, did to each row within this multiple of the tolerance."""
        support, wrong, best = self.risk * self._sign, ~self.right, np.full(len(self.risk), _NO_ATTACK)
        for number, attack in enumerate(self.attacks):
            if attacker not in (None, attack.attack):
                continue
            assert attack.reach is not None
            rows, allowed = attack.positions, attack.reach <= multiple
            found = attack.risk * self._sign[rows]
            worse = allowed & (found < support[rows])
            support[rows[worse]], best[rows[worse]] = found[worse], number
            wrong[rows] |= allowed & attack.wrong
        return Reached(support * self._sign, wrong, best)

    def _proved_support(self, multiple: float) -> Array | None:
        """The tightest of the proofs at this multiple, as (n,)."""
        proved = None
        for attack in self.attacks:
            if attack.multiple == multiple and attack.proof is not None:
                proved = np.full(len(self.risk), -np.inf) if proved is None else proved
                rows = attack.positions
                proved[rows] = np.maximum(proved[rows], attack.proof * self._sign[rows])
        return proved

    @cached_property
    def distance(self) -> Array:
        """Each row's shortest flip found, in SD, as (n,)."""
        shortest = np.full(len(self.risk), FARTHEST)
        for attack in self.attacks:
            assert attack.distance is not None
            flips = np.where(attack.wrong, attack.distance, FARTHEST)
            shortest[attack.positions] = np.minimum(shortest[attack.positions], flips)
        return shortest

    @cached_property
    def _proved_distance(self) -> Array | None:
        proved = None
        for attack in self.attacks:
            if attack.multiple is None and attack.proof is not None:
                proved = np.zeros(len(self.risk)) if proved is None else proved
                proved[attack.positions] = np.maximum(proved[attack.positions], attack.proof.clip(0, FARTHEST))
        return proved

    @cached_property
    def refuted(self) -> bool:
        """Whether a row confirmed on the real model passes a bound that was claimed as proved."""
        if self._proved_distance is not None and (self._proved_distance > self.distance + _ROUNDING).any():
            return True
        for multiple in {attack.multiple for attack in self.attacks if attack.multiple is not None}:
            proved = self._proved_support(multiple)
            if proved is not None and (proved > self.reached(multiple).risk * self._sign + _ROUNDING).any():
                return True
        return False

    def mean_distance(self, distance: Array, drawn: Array | None = None) -> float:
        """Over the rows that the model gets right. The weights `drawn` by a bootstrap include those for censoring."""
        weights = self.weights if drawn is None else self.weights / self.censoring * drawn
        return float(np.average(distance[self.right], weights=weights[self.right]))

    def certified_distance(self) -> float | None:
        if self.refuted or self._proved_distance is None:
            return None
        return self.mean_distance(np.minimum(self._proved_distance, self.distance))

    def error_rates(self, wrong: Array) -> tuple[float, float, float]:
        """Accuracy, the share of events missed, and the share of the others with a false alarm."""
        accuracy = np.average(~wrong, weights=self.weights)
        return float(accuracy), self.share(wrong, self.labels == 1), self.share(wrong, self.labels == 0)

    def at(self, multiple: float) -> dict[str, Any]:
        """One point of the robustness curve, under the keys of the JSON."""
        reached = self.reached(multiple)
        accuracy, missed_events, false_alarms = self.error_rates(reached.wrong)
        point: dict[str, Any] = {
            "multiple": multiple,
            "auroc_attacked": self.auroc(reached.risk)(),
            "auroc_certified": None,
            "accuracy_attacked": accuracy,
            "accuracy_certified": None,
            "missed_events": missed_events,
            "false_alarms": false_alarms,
            "rows_solved": None,
        }
        proved = None if self.refuted else self._proved_support(multiple)
        if proved is not None:
            bound = np.minimum(proved, reached.risk * self._sign) * self._sign
            point["auroc_certified"] = self.auroc(bound)()
            point["rows_solved"] = int((np.abs(bound - reached.risk) <= _ROUNDING)[self.weights > 0].sum())
            if self.cut is not None:
                may_be_wrong = ((bound >= self.cut) != self.labels) | reached.wrong
                point["accuracy_certified"] = self.error_rates(may_be_wrong)[0]
        return point

    def by_attacker(self) -> dict[str, dict[str, Any]]:
        """What each attacker achieved alone at the stated tolerance, and on how many rows it was the first best."""
        wins = Counter(self.attacks[number].attack for number in self.reached(1).best if number != _NO_ATTACK)
        return {
            name: {"auroc_attacked": self.auroc(self.reached(1, name).risk)(), "rows_won": wins[name]}
            for name in dict.fromkeys(attack.attack for attack in self.attacks)
        }

    def effect_by_column(self, names: Sequence[str]) -> dict[str, float]:
        """By column, the mean probability that its move alone takes from the true label in each row's worst attack."""
        scored = [(attack.risk, attack.leaning) for attack in self.attacks if attack.leaning is not None]
        if not scored:  # only blanks were tried
            return {}
        risks, effects = map(np.stack, zip(*scored, strict=True))  # (attacks, n) and (attacks, n, d)
        worst = (risks * self._sign).argmin(axis=0)
        means = np.average(effects[worst, np.arange(len(worst))], axis=0, weights=self.weights)
        return {names[index]: float(means[index]) for index in np.argsort(-means, kind="stable") if means[index] > 0}
