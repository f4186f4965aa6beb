"""What compression, noise and the like do to a network's decisions. There is no limit, so these are figures."""

from __future__ import annotations

from contextlib import suppress

import numpy as np
from attrs import frozen
from scipy.special import expit

from superred import InputError, Task
from superred_claims.sps import Evidence, Figure, Network, Section, Setup, Table, measurement
from superred_claims.sps.toolkit import SURVIVES_ERRORS, Auroc, sample_weights

_ROWS = 300
_FAULTS = 8


@frozen
class _Effects:
    """By fault, the share of decisions that change and the AUROC, on so many `rows` whose own AUROC is `clean`."""

    by_fault: dict[str, tuple[float, float]]
    rows: int
    clean: float


@frozen
class Everyday:
    name = "everyday"
    title = "Everyday faults"
    question = SURVIVES_ERRORS
    requires = ("arrays",)
    findings = ()

    def passes(self, setup: Setup) -> int:
        return _FAULTS * len(setup.network.sample(setup.network.test, _ROWS, setup.profile.seed))

    def tasks(self, setup: Setup) -> list[Task]:
        return [measurement("strict.everyday", _measure, setup.network, setup.profile.seed)]

    def section(self, evidence: Evidence) -> Section:
        [found] = evidence.read(_Effects)
        if not found.by_fault:
            return Section("The model refuses every faulty input that was tried.", judged=False)
        changed = {fault: share for fault, (share, _) in found.by_fault.items()}
        worst = max(changed, key=changed.__getitem__)
        rows = [
            {"Fault": fault, "Decisions changed": f"{share:.0%}", "AUROC": f"{auroc:.2f}"}
            for fault, (share, auroc) in found.by_fault.items()
        ]
        return Section(
            f"The faults change {min(changed.values()):.0%} to {changed[worst]:.0%} of decisions; the most: {worst}.",
            figures=[Figure("Decisions changed by the worst fault", changed[worst], ".0%")],
            tables=[
                Table(f"Each fault on {found.rows:,} test rows, whose AUROC is {found.clean:.2f} without it.", rows)
            ],
            notes=["An inverted image or a reversed lead misleads any model. Check for them before it is asked."],
            details={
                "everyday": {fault: {"changed": each[0], "auroc": each[1]} for fault, each in found.by_fault.items()}
            },
            judged=False,
        )


def _measure(network: Network, seed: int) -> _Effects:
    chosen, cohort, by_fault = network.sample(network.test, _ROWS, seed), network.cohort, {}
    labels, weights = cohort.labels[chosen], sample_weights(cohort.labels, chosen)
    for fault, rows in network.domain.faults(network.test.take(chosen), np.random.default_rng(seed)):
        with suppress(InputError):  # to refuse a faulty input is safe
            logits = network.model.logits(rows)
            changed = (expit(logits) >= cohort.cut) != cohort.predicted[chosen]
            by_fault[fault] = float(np.average(changed, weights=weights)), Auroc(labels, logits)()
    return _Effects(by_fault, len(chosen), Auroc(labels, network.logits[chosen])())
