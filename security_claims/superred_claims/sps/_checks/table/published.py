"""The paper's own score, and whether its one attack misleads."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping
from typing import Any

import numpy as np
from attrs import asdict, evolve, frozen

from superred import Optimizer, Task
from superred.command import figure
from superred.tabular.goals import label_sign
from superred_claims.sps import (
    Evidence,
    Figure,
    Finding,
    Limits,
    NotAssessed,
    Profile,
    Section,
    Setup,
    StrictProfile,
    Subject,
    Table,
    measurement,
)
from superred_claims.sps._checks.table.attacks import tasks as attacks
from superred_claims.sps._paper import tasks as paper
from superred_claims.sps._paper.report import WARNING, paper_report
from superred_claims.sps._stats.score import TITLES
from superred_claims.sps.toolkit import CAN_BE_ATTACKED, Auroc, records, risks
from superred_optimizers.tabular import FGSM

_STRAIGHT = 0.2  # how far twice the step may be from giving twice the effect
_HINT, _HINT_TASK = 0.001, "strict.published_hint"


@frozen
class _Hint:
    """The share of rows that a thousandth of the published step helps, and twice that helps twice as much."""

    helped: float = 0.0
    from_paper: bool = True


@frozen
class Published:
    name = "published"
    title = "The paper's method"
    question = CAN_BE_ATTACKED
    requires = paper.REQUIRES
    findings = ("label_leaking", "weak_published_attack")
    advisory = True

    def attackers(self, profile: StrictProfile) -> dict[str, Callable[[], Optimizer]]:
        return paper.default_attackers(profile.published) | attacks.attackers(profile)

    def tasks(self, setup: Setup) -> list[Task] | NotAssessed:
        if setup.subject.test.categorical.all():
            return NotAssessed("its attacks move numbers, and the model takes only categories")
        subject, profile = setup.subject, setup.profile.published
        goal, chosen = paper.fgsm_sample(subject, profile)
        stronger = evolve(goal, known=attacks.known_rows(setup), effort=attacks.SIDE_EFFORT)
        judge = attacks.Judge(goal=stronger, positions=np.arange(len(chosen)), clean=subject.risk[chosen])
        hint = measurement(_HINT_TASK, _try_a_hint, subject, profile)
        rechecks = attacks.tasks_for(setup, "published_epsilon", "recheck", judge, ["search"])
        return [hint, *rechecks, *paper.tasks(subject, profile)]

    def section(self, evidence: Evidence) -> Section:
        report = paper_report(
            [each for each in evidence.results if "component" in each.labels], asdict(evidence.profile.published)
        )
        rechecks = records(attacks.Attack, [each for each in evidence.results if each.labels.get("role") == "recheck"])
        labels, risks = rechecks[0].labels, np.stack([each.risk for each in rechecks])
        stronger = Auroc(labels, np.where(labels == 1, risks.min(axis=0), risks.max(axis=0)))()
        # Version 0.1.0 stored no hint.
        [hint] = records(_Hint, [each for each in evidence.results if each.id == _HINT_TASK]) or [_Hint()]
        verdict = [Figure("Paper's verdict", report.verdict)] if hint.from_paper else []
        parts = [
            {"Component": title, "By the paper's method": figure(report.components[name])}
            for name, title in TITLES.items()
        ]
        return Section(
            f"{WARNING} At its ε, FGSM leaves AUROC at {report.figures['auroc_attacked']:.2f}; "
            f"a stronger attack reaches {stronger:.2f}.",
            findings=_findings(report.figures, stronger, hint, evidence.profile.limits),
            figures=[
                Figure("Paper's score (not for decisions)", report.sps, ".2f"),
                *verdict,
            ],
            tables=[Table("", parts)],
            details={"figures": {"auroc_at_published_epsilon": stronger}},
            judged=False,
        )


def _try_a_hint(subject: Subject, profile: Profile) -> _Hint:
    goal, chosen = paper.fgsm_sample(subject, profile)
    step = FGSM(z_scored=profile.z_scored).perturb(goal) - goal.rows
    clean = subject.risk[chosen]
    moved = (goal.rows + share * step for share in (_HINT, 2 * _HINT))
    once, twice = label_sign(goal.labels) * (risks(subject.classifier, moved, clean) - clean)
    return _Hint(float(np.mean((once > 0) & (np.abs(twice - 2 * once) <= _STRAIGHT * twice))), subject.from_paper)


def _findings(figures: Mapping[str, Any], stronger: float, hint: _Hint, limits: Limits) -> Iterator[Finding]:
    clean, attacked, raised = (figures[name] for name in ("auroc_clean", "auroc_attacked", "true_label_raised"))
    # A model near chance can gain a little from any change; one that has learned the attack then ranks well.
    gains = attacked - clean > limits.leaking_auroc_gain and attacked >= limits.weak_auroc
    helps = gains or raised > limits.leaking_rows
    # Where the help grows smoothly with the step, the model merely slopes the other way than FGSM's surrogate does.
    if helps and hint.helped < raised / 2:
        yield Finding(
            "label_leaking",
            "severe",
            f"The published FGSM attack helps this model: AUROC goes from {clean:.3f} to {attacked:.3f}, and "
            f"{raised:.0%} of the rows move toward their true label. It seems to have learned that one attack. "
            "Disregard the published score, and retrain without FGSM copies or against varied attacks.",
        )
    if hint.from_paper and attacked - stronger >= limits.weak_attack_gap:
        yield Finding(
            "weak_published_attack",
            "warning",
            f"At the published ε, FGSM leaves AUROC at {attacked:.2f}; a stronger attack reaches {stronger:.2f}. "
            "Go by the strict score, not the published one.",
        )
