"""Whether the model was trained on the stated rows, and on no test rows.

If a copy that is fitted to those rows gives them away and the model does not, it must have learned from others. A
regression gives little away, but one that has seen the test rows ranks them better than such a copy does.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence

import numpy as np
from attrs import frozen

from superred import Task
from superred.typing import Array
from superred_claims.sps import (
    Evidence,
    Figure,
    Finding,
    NotAssessed,
    Section,
    Setup,
    StrictProfile,
    measurement,
    setting,
)
from superred_claims.sps._checks.table.privacy.membership import (
    COPY,
    FEWEST_ON_A_SIDE,
    Guess,
    attackers,
    on_the_model,
    task_of,
)
from superred_claims.sps.toolkit import SOUND_EVIDENCE, Auroc, bootstrap, interval, patients_by_class, standard_error
from superred_optimizers.tabular import Residual

_Z = 3
_SAME_RISK = 1e-6


@frozen(eq=False, kw_only=True)
class _Attack(Guess):
    """With that on the copy comes the model's `lead` over it in test AUROC, if only the test rows explain it.

    A copy that gives the model's very risks settles the matter. It is not attacked, and has no `scores`.
    """

    lead: float = 0.0


@frozen
class Copy:
    """The `auc` of an attack on a refitted copy, with its 95% `bounds`."""

    auc: float
    bounds: Sequence[float]

    @classmethod
    def among(cls, guesses: Sequence[Guess], profile: StrictProfile) -> Copy | None:
        """`None` if no copy was attacked."""
        return next((cls(*_auc(each, profile)) for each in guesses if each.attack == COPY and len(each.scores)), None)

    @property
    def figure(self) -> Figure:
        return Figure("AUC against a copy refitted on the stated training rows", self.auc, interval=self.bounds)

    def leaks_more_than(self, auc: float, bounds: Sequence[float], gap: float) -> bool:
        return self.auc - auc > gap and self.bounds[0] > bounds[1]


@frozen(kw_only=True)
class Training:
    name = "training"
    title = "Trained on these rows"
    question = SOUND_EVIDENCE
    requires = ("rows", "train")
    findings = ("train_mismatch",)
    attackers = staticmethod(attackers)

    gap: float = setting(0.05, "lower")
    lead: float = setting(0.02, "lower")

    def tasks(self, setup: Setup) -> list[Task] | NotAssessed:
        if setup.subject.from_paper:
            return []
        if setup.no_refit:
            return NotAssessed(f"no copy of the model can be fitted: {setup.no_refit}")
        if len(setup.subject.train) > setup.profile.refit_rows:  # on fewer rows, it would leak more for that alone
            return NotAssessed(f"a copy is fitted to at most {setup.profile.refit_rows:,} rows")
        if min(patients_by_class(setup.pool.member, setup.pool.patients)) < FEWEST_ON_A_SIDE:
            return NotAssessed("the tables have too few patients")
        on_the_copy = measurement(f"strict.training.{COPY}", _attack, setup, COPY)
        if "residual" in setup.replaced:  # both must meet the same attack
            return [measurement("strict.training.model", _attack, setup, "model"), on_the_copy]
        return [task_of(setup.pool.goal(setup.pool.rest(setup.profile.refit_rows), "residual"), setup), on_the_copy]

    def section(self, evidence: Evidence) -> Section:
        guesses = evidence.read(_Attack)
        if not guesses:
            return Section("superred itself trained the model, on the stated training rows.")
        if (copy := Copy.among(guesses, evidence.profile)) is None:
            return Section("A copy refitted on the stated training rows gives the same risks as the model.")
        strongest = max(on_the_model(guesses), key=lambda guess: Auroc(guess.member, guess.scores)())
        auc, bounds = _auc(strongest, evidence.profile)
        figures = [copy.figure, Figure("AUC against the model", auc, interval=bounds)]
        if copy.leaks_more_than(auc, bounds, self.gap):
            sign = f"gives them away with AUC {copy.auc:.2f}, and the model with only {auc:.2f}"
        elif (lead := max(each.lead for each in guesses)) > self.lead:
            sign = f"ranks them as well as the model does, and the test rows worse, by {lead:.2f} of AUROC"
        else:
            return Section(
                "The model bears the marks of the stated training rows as a refitted copy does.", figures=figures
            )
        summary = "It seems to have learned from more or other patients than the stated ones, perhaps the test's."
        message = (
            f"{summary} A copy refitted on the stated training rows {sign}. "
            "Give all the rows that it was trained on, and test rows that it never saw. A sample cannot show that the "
            "tables are apart: leave it out, and state that with --independent."
        )
        return Section(summary, findings=[Finding("train_mismatch", "warning", message, blocks=True)], figures=figures)


def _auc(guess: Guess, profile: StrictProfile) -> tuple[float, list[float]]:
    auc = Auroc(guess.member, guess.scores)
    return auc(), interval(bootstrap(auc, guess.patients, profile.resamples, [profile.seed, 1], guess.member), auc())


def _attack(setup: Setup, whose: str) -> _Attack:
    pool, train, seed = setup.pool, setup.subject.train, setup.profile.seed
    goal = pool.goal(pool.rest(setup.profile.refit_rows))
    # Not one of LiRA's light copies: it may give less away, and so excuse the model.
    risk_of = (setup.refit(train.rows, train.labels, seed) if whose == COPY else setup.subject.classifier).risk
    lead = 0.0
    if whose == COPY:
        on_test = risk_of(setup.subject.test.rows)
        if np.allclose(on_test, setup.subject.risk, rtol=_SAME_RISK, atol=0):
            return _Attack(attack=COPY, member=pool.member, scores=np.empty(0))
        lead = _lead_over(risk_of, on_test, setup)
    attempts = Residual().scores(goal, risk_of(np.vstack([goal.rows, goal.known.rows])), np.random.default_rng(seed))
    best = max(attempts, key=lambda scores: Auroc(pool.member, scores)())
    return _Attack(attack=whose, member=pool.member, scores=best, patients=pool.patients, lead=lead)


def _lead_over(copy: Callable[[Array], Array], on_test: Array, setup: Setup) -> float:
    subject, train, test = setup.subject, setup.subject.train, setup.subject.cohort
    own, other = (Auroc(test.labels, risk, test.weights) for risk in (test.risk, on_test))
    if own() - other() <= _Z * standard_error(own.influence() - other.influence(), test.patients, test.labels):
        return 0.0
    own_on_train, on_train = (Auroc(train.labels, each(train.rows))() for each in (subject.classifier.risk, copy))
    # A copy may have had worse luck. Then it is worse on the training rows too, or both are far better on those.
    if own_on_train > on_train or own_on_train - own() > (on_train - other()) / 2:
        return 0.0
    return float(own() - other())
