"""Whether the model's answers show who was in its training data."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np
from attrs import evolve, frozen

from superred import Task
from superred_claims.sps import Component, Evidence, Figure, Finding, Plot, Section, Series, Setup, setting
from superred_claims.sps._checks.table.privacy import membership
from superred_claims.sps._checks.table.privacy.training import Copy
from superred_claims.sps.toolkit import GIVES_PATIENTS_AWAY, Auroc, bootstrap, interval, mi_component

_TO_RAISE_IT = "Shallower trees, larger leaves or a stronger penalty would show less of the training patients."


@frozen
class _Control:
    """What the check of the population measured: how well the columns alone tell training rows from test rows."""

    auc: float
    interval: tuple[float, float]


@frozen(kw_only=True)
class Privacy:
    name = "privacy"
    title = "Privacy"
    question = GIVES_PATIENTS_AWAY
    requires = ("rows", "train")
    component = "mi"
    findings = ("membership_leak",)
    standards = ("NISTAML.033", "AML.T0024.000", "OWASP ML04:2023")
    attackers = staticmethod(membership.attackers)

    mismatch_gap: float = setting(0.05, "lower")
    control_auc: float = setting(0.6, "neither")

    def tasks(self, setup: Setup) -> list[Task]:
        return membership.tasks(setup)

    def section(self, evidence: Evidence) -> Section:
        profile, guesses = evidence.profile, evidence.read(membership.Guess)
        member, patients = guesses[0].member, guesses[0].patients
        attacks = membership.by_name(membership.on_the_model(guesses))
        hits = membership.held_out_hits(member, attacks, profile.seed, patients)
        found = membership.figures(member, attacks, patients)
        auc = Auroc(member, attacks[found["attack"]])
        accuracy = membership.balanced_accuracy(member, hits, np.ones(len(member)))
        accuracies, aucs = bootstrap(
            lambda weights: (membership.balanced_accuracy(member, hits, weights), auc(weights)),
            patients,
            profile.resamples,
            [profile.seed, 1],
            member,
        ).T
        found = {
            "balanced_accuracy": accuracy,
            "auc_interval": interval(aucs, auc()),
            "no_refit": evidence.test.no_refit,
            **found,
        }
        section = Section(
            f"An attacker tells training patients from others with AUC {auc():.2f}, where guessing gives 0.5.",
            findings=_leak(found, profile.limits.membership_auc, evidence.test.has_notes),
            figures=[
                Figure("Balanced accuracy, on records that the attack was not tuned on", accuracy),
                Figure("AUC of the strongest attack", auc(), interval=found["auc_interval"]),
                Figure("The strongest attack", found["attack"].split()[0]),
                *(_found_at(rate, found[f"tpr_at_{rate}pct_fpr"]) for rate in ("1", "0.1")),
            ],
            plots=[_roc_plot(found)],
            notes=[_cap(evidence, found)],
            details={"privacy": found},
            component=Component(
                mi_component(accuracy), np.array([mi_component(each) for each in accuracies]), _TO_RAISE_IT
            ),
        )
        for control in evidence.read(_Control, "population"):
            if control.interval[0] > self.control_auc and found["auc_interval"][0] <= control.interval[1]:
                return _unsettled(section, control)
        copy = Copy.among(evidence.read(membership.Guess, "training"), profile)
        if copy is None:
            return section
        section = evolve(section, figures=[*section.figures, copy.figure])
        if not copy.leaks_more_than(found["auc"], found["auc_interval"], self.mismatch_gap):
            return section
        reason = "the stated training rows do not seem to be the ones that the model learned from"
        return evolve(section, summary=f"Not assessed: {reason}.", component=None, not_assessed=reason)


def _unsettled(section: Section, control: _Control) -> Section:
    """What looks like a leak is then no part of the score either."""
    reason = (
        f"The columns alone tell training rows from test rows, with AUC {control.auc:.2f}, and the attack does not "
        "clearly do better, so it shows little about a leak. Held-out rows from the same source as the training rows "
        "would settle it."
    )
    component = None if section.findings else section.component
    return evolve(section, summary=reason, findings=(), unsettled=reason, component=component)


def _leak(found: Mapping[str, Any], limit: float, reads_text: bool) -> Iterator[Finding]:
    low, high = found["auc_interval"]
    how = "fewer rare words, a stronger penalty" if reads_text else "shallower trees, larger leaves"
    if low > limit:
        yield Finding(
            "membership_leak",
            "severe",
            f"The model's answers show who was in its training data: attack AUC {found['auc']:.2f} (95% interval "
            f"{low:.2f} to {high:.2f}). That discloses that a person was a patient, unless the test rows are only from "
            f"another time or site. Regularise it ({how}) or train with differential privacy, "
            "and restrict who may query it.",
        )


def _found_at(rate: str, share: float | None) -> Figure:
    return Figure(
        f"Training patients found at {rate}% false positives", "too few test rows" if share is None else share, ".1%"
    )


def _roc_plot(found: Mapping[str, Any]) -> Plot:
    floor = 0.5 / max(found["members"], found["non_members"])
    curve = Series([(wrongly, max(floor, rightly)) for wrongly, rightly in found["roc"]], "steps")
    return Plot(
        "Membership inference, on log axes. On the dotted line the attacker does no better than chance.",
        [Series([(floor, floor), (1, 1)], "guide"), curve],
        "Others wrongly picked",
        "Training patients found",
        percent=True,
        logarithmic=True,
    )


def _cap(evidence: Evidence, found: Mapping[str, Any]) -> str:
    tested, profile = (
        f"Privacy was tested on {found['members']:,} training and {found['non_members']:,} test rows",
        evidence.profile,
    )
    if found["no_refit"]:
        return f"{tested}. The model was not refitted, so its leak may be larger: {found['no_refit']}."
    return f"{tested}, with up to {profile.refits} copies refitted on halves of at most {profile.refit_rows:,} rows."
