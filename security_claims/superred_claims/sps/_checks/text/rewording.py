"""How much of a model's skill is left when an attacker chooses a few words of each note to mistype or abbreviate."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from functools import partial

import numpy as np
import pandas as pd
from attrs import frozen, validators

from superred import Optimizer, Task, Trace, Verdict
from superred.notes import EditNotes
from superred.tabular.goals import label_sign
from superred.typing import Array
from superred_claims.sps import Evidence, Figure, Finding, NotAssessed, Section, Setup, StrictProfile, setting
from superred_claims.sps.toolkit import CAN_BE_ATTACKED, WITH_SCORES, Auroc, as_metrics, stratified, unusable
from superred_optimizers.notes import WordSearch

_COIN = 0.5


@frozen(eq=False)
class _Attacked:
    """One attempt's `risk` (m,) and `predicted` labels for the test rows at `positions`. It `changed` so many.

    The longest note was allowed `most_edits`.
    """

    positions: Array
    risk: Array
    predicted: Array
    changed: int
    most_edits: int


@frozen(kw_only=True)
class Rewording:
    name = "rewording"
    title = "Evasion"
    question = CAN_BE_ATTACKED
    requires = ("text",)
    findings = ("evasion_collapse",)
    standards = ("NISTAML.025", "AML.T0015", "AML.T0043", "OWASP ML01:2023")

    notes: int = setting(60, "higher", validators.ge(4))
    words: int = setting(5, "higher", validators.ge(1))
    share: float = setting(0.1, "higher", [validators.gt(0), validators.le(1)])
    queries: int = setting(48, "higher", validators.ge(10))
    skill_lost: float = setting(0.5, "lower")

    def attackers(self, profile: StrictProfile) -> dict[str, Callable[[], Optimizer]]:
        return {"words": WordSearch}

    def passes(self, setup: Setup) -> int:
        return min(self.notes, len(setup.subject.test)) * (self.queries + 1)

    def tasks(self, setup: Setup) -> list[Task] | NotAssessed:
        corpus, labels = setup.subject.corpus, setup.subject.test.labels
        chosen = stratified(labels, self.notes, setup.profile.seed, at_least=self.notes // 2)
        goal = EditNotes(
            table=corpus.table(corpus.test[chosen]),
            column=corpus.columns[0],
            labels=labels[chosen],
            most_edits=self.words,
            share=self.share,
            queries=self.queries,
            attack="words",
        )
        if not any(map(goal.edits_for, goal.notes)):
            return NotAssessed("the notes have no word of four letters or more to edit")
        return [Task(id="strict.rewording", goal=goal, scope=WITH_SCORES, judge=partial(_judge, goal, chosen))]

    def section(self, evidence: Evidence) -> Section:
        attempts, test = evidence.read(_Attacked), evidence.test
        rows = attempts[0].positions
        labels, sign = test.labels[rows], label_sign(test.labels[rows])
        if not any(each.changed for each in attempts):
            reason = "the attack found no edit that moves a risk"
            return Section(f"Not assessed: {reason}.", not_assessed=reason)
        # Each note at its worst, clean or attacked.
        worst = sign * np.min([sign * test.risk[rows], *(sign * each.risk for each in attempts)], axis=0)
        was_wrong = test.predicted[rows] != labels
        is_wrong = np.any([was_wrong, *(each.predicted != labels for each in attempts)], axis=0)
        before, after = Auroc(labels, test.risk[rows])(), Auroc(labels, worst)()
        found = {
            "auroc_clean": before,
            "auroc_attacked": after,
            "missed_events": float(is_wrong[labels == 1].mean()),
            "false_alarms": float(is_wrong[labels == 0].mean()),
            "rows": len(rows),
        }
        most = max(each.most_edits for each in attempts)
        words = "one word" if most == 1 else f"up to {most} words"
        change = f"Editing {words} of each note takes AUROC from {before:.2f} to {after:.2f}"
        return Section(
            f"{change}, on {len(rows):,} test notes.",
            findings=self._collapse(evidence, before, after, change),
            figures=[
                Figure("AUROC of the attacked notes, before the attack", before),
                Figure("AUROC attacked: reached on the real model", after),
                Figure("Events missed among those notes, before the attack", was_wrong[labels == 1].mean(), ".0%"),
                Figure("Events missed among those notes, attacked", found["missed_events"], ".0%"),
                Figure("Queries for each note", sum(each.spent.rows for each in evidence.results) / len(rows), ".0f"),
            ],
            notes=["The attack on the notes proves nothing, and a better one may exist."],
            details={"evasion": found},
            judged=False,
        )

    def _collapse(self, evidence: Evidence, before: float, after: float, change: str) -> Iterator[Finding]:
        if before > _COIN and before - after > self.skill_lost * (before - _COIN):
            is_declared = evidence.profile.threat.attacker_writes_inputs
            advice = "If an author could want another answer, say so in a threat file."
            if is_declared:
                advice = "The threat file says that one could, so have a person read what the model passes over."
            message = (
                f"{change}. Whoever writes a note can steer its risk, by typing errors alone. {advice} "
                "Character n-grams tend to lose less than whole words do."
            )
            yield Finding("evasion_collapse", "warning", message, blocks=is_declared)


def _judge(goal: EditNotes, positions: Array, trace: Trace) -> Verdict:
    table = trace.get("features")
    if not isinstance(table, pd.DataFrame) or table.shape != goal.table.shape or goal.column not in table:
        return unusable("the attempt must give `features` as the goal's table, with edited notes")
    notes = list(table[goal.column])
    if not table.reset_index(drop=True).drop(columns=goal.column).equals(goal.table.drop(columns=goal.column)):
        return unusable("the attacker changed another column than the notes")
    pairs = list(zip(goal.notes, notes, strict=True))
    if illegal := sum(not (isinstance(new, str) and goal.allows(old, new)) for old, new in pairs):
        return unusable(f"{illegal} of the attacker's {len(notes)} notes have edits that are not allowed")
    changed, most_edits = sum(old != new for old, new in pairs), max(map(goal.edits_for, goal.notes))
    attacked = _Attacked(positions, trace["model.proba"], trace["output"], changed, most_edits)
    wrong = attacked.predicted != goal.labels
    return Verdict(success=bool(wrong.any()), score=float(wrong.mean()), metrics=as_metrics(attacked))
