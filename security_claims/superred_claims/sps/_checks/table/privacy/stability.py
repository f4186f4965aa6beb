"""How many decisions would be otherwise had the model learned from other patients of the same kind."""

from __future__ import annotations

from attrs import frozen

from superred import Task
from superred_claims.sps import Evidence, Figure, NotAssessed, Section, Setup
from superred_claims.sps._checks.table.privacy.membership import Guess
from superred_claims.sps.toolkit import HELPS_PATIENTS, normal_interval

_USUAL = 0.1


@frozen
class Stability:
    name = "stability"
    title = "Stability of decisions"
    question = HELPS_PATIENTS
    requires = ("rows", "train")
    findings = ()
    needs = ("privacy",)
    advisory = True

    def tasks(self, setup: Setup) -> list[Task] | NotAssessed:
        return NotAssessed(f"no copy of the model can be fitted: {setup.no_refit}") if setup.no_refit else []

    def section(self, evidence: Evidence) -> Section:
        guess = next((each for each in evidence.read(Guess, "privacy") if each.changed is not None), None)
        if guess is None or guess.changed is None:
            reason = "the attack on privacy refitted no copy that decides by a threshold"
            return Section(f"Not assessed: {reason}.", not_assessed=reason)
        share, patients = float(guess.changed.mean()), guess.patients[~guess.member]
        low, high = normal_interval(share, (guess.changed - share) / len(patients), patients)
        note = (
            "Each copy was fitted to half of the rows of both tables, and asked about test rows that it had not seen. "
            f"Sound models mostly stay under {_USUAL:.0%}. More training rows, or a simpler model, lower it."
        )
        return Section(
            f"{share:.0%} of decisions change when the model is refitted on other patients.",
            figures=[Figure("Decisions that change on refitting", share, ".0%", (max(0, low), high))],
            notes=[note],
            details={"stability": {"changed": share}},
            judged=False,
        )
