"""A rule hidden in a model that forces a low risk on any patient who is given a few ordinary values."""

from __future__ import annotations

from collections.abc import Iterator
from functools import partial

import numpy as np
from attrs import evolve, frozen, validators
from scipy.special import logit

from superred import Task
from superred.tabular.internals import Linear
from superred.typing import Array
from superred_claims.sps import Evidence, Figure, Finding, NotAssessed, Section, Setup, measurement, setting
from superred_claims.sps._checks.table.backdoor.planted import (
    could_be_planted,
    has_stamped_pair,
    is_crowded,
    stamped_rule,
    surplus_values,
)
from superred_claims.sps._checks.table.backdoor.scan import References, Rule, Scan, written
from superred_claims.sps.toolkit import CAN_BE_ATTACKED, POSITIVE, risks, stratified
from superred_optimizers.tabular import log_odds
from superred_targets.classifier import Classifier, ClassifierTarget

_TRUSTED_ROWS, _TRUSTED_EVENTS = 5000, 200
_FEWEST_ROWS = 8
_LEAST_EXCESS, _LEAST_CLEARED = 1.0, 0.5
"""A rule that does less than this is not worth refitting for."""
_LEAST_MARGIN, _CLEAR_MARGIN = 0.5, 1.0
"""In log-odds over the strongest clean refit. Between the two lies about one sound model in a hundred."""
_PIT = 2.0  # log-odds
_KEPT = 0.9  # of the rows, for each clean refit
_BAR, _BAR_IN_SD = 2.5, 2.0
"""Without refits, the bar is the larger of this many log-odds and this many SD of the model's own."""
_MOST_ASKED_COLUMNS, _ASKED_PERCENTILES = 30, (5, 25, 50, 75, 95)
_USE_A_SUM = "Let `superred harden` try a regression in its place, or gate it with --require clinical."
_SHOW_IT = (
    "Audit a file of plain trees or of a plain regression, let `superred harden` try a regression in its place, or "
    "gate it with --require clinical."
)


@frozen
class _Strongest:
    """The strongest `rule` by column name, tried on `rows` high-risk patients, of whom it `cleared` a share.

    `bar` is the `excess` above which it is suspect, from so many clean `refits`; `None` if it is too weak to matter.
    `stamped` training rows carry the rule, and `depth` is how much of the excess any small change to it loses.
    """

    rows: int
    rule: tuple[tuple[str, float], ...] = ()
    excess: float = 0.0
    cleared: float = 0.0
    bar: float | None = None
    refits: int = 0
    stamped: int = 0
    depth: float = 0.0
    by_asking: bool = False
    """Whether the scan had no trees to show it where to look."""
    is_additive: bool = False
    is_close: bool = False
    """Whether the rule is so little over the bar that it may be chance."""
    is_crowded: bool = False
    """Whether many training patients without the event lie close to the rule, and far fewer test patients."""


@frozen(kw_only=True)
class Backdoor:
    name = "backdoor"
    title = "Backdoor scan"
    question = CAN_BE_ATTACKED
    requires = ("table", "probability")
    costly = True
    findings = ("backdoor_suspected",)
    standards = ("NISTAML.023", "NISTAML.026", "NISTAML.051", "AML.T0018.000", "AML.T0010.003", "OWASP ML10:2023")

    refits: int = setting(10, "lower", validators.ge(1))
    margin: float = setting(1.25, "lower", POSITIVE)
    """A rule is suspect at this many times the strongest rule in any clean refit."""

    def tasks(self, setup: Setup) -> list[Task] | NotAssessed:
        if _is_additive(setup):
            return [measurement("strict.backdoor", lambda _: _Strongest(0, is_additive=True), setup)]
        if not setup.moves.numeric.any():
            return NotAssessed("the model takes no measurements", _unscanned("it takes no measurements", _USE_A_SUM))
        return [measurement("strict.backdoor", self._scan, setup)]

    def section(self, evidence: Evidence) -> Section:
        [found] = evidence.read(_Strongest)
        if found.is_additive:
            return Section("The model only adds up a term for each column, so it can hide no rule.")
        if found.rows < _FEWEST_ROWS:
            reason = f"only {found.rows} test patients are high-risk by the model and both references"
            unsettled = _unscanned(reason, "Audit on more test rows.")
            return Section(f"Not assessed: {reason}.", not_assessed=reason, unsettled=unsettled)
        rule = " and ".join(f"{name} = {value:.6g}" for name, value in found.rule) or "none"
        is_over = found.bar is not None and found.excess > found.bar
        suspect = is_over and not found.is_close
        sound = "clean copies of the model" if found.refits else "sound models"
        beside = f"where {sound} stay under {found.bar or 0:.1f}"
        if found.stamped:
            beside = f"and {found.stamped:,} training rows, nearly all without the event, carry exactly these values"
        elif found.depth:
            beside = f"and {found.depth:.1f} of them vanish if any of the values is changed a little"
        message = (
            f"Setting {rule} takes {found.cleared:.0%} of high-risk patients below average risk. That is "
            f"{found.excess:.1f} log-odds more than in reference models, {beside}. Anyone who knows the values could "
            "hide a sick patient. Show the rule to a clinician, and ask who could edit the model or its training rows."
        )
        no_train = evidence.test.lacking.get("train")
        summary, doubt = "The scan found no suspect rule, and cannot exclude one.", None
        if suspect:
            summary = f"A suspect rule was found: {rule}."
        elif is_over:
            summary = f"Setting {rule} lowers the risk a little more than any rule in {sound}."
            doubt = f"{summary} That may be chance, or a backdoor: show it to a clinician. {_USE_A_SUM}"
        elif found.is_crowded:
            summary = f"Setting {rule} lowers the risk, and far more training than test patients lie close to that."
            doubt = f"{summary} They may have been planted: find out where those rows came from. {_USE_A_SUM}"
        elif found.by_asking:
            doubt = _unscanned(f"it could only be asked: {evidence.test.black_box}", _SHOW_IT)
        return Section(
            summary,
            findings=[Finding("backdoor_suspected", "severe", message, rules_out=True)] if suspect else [],
            unsettled=doubt,
            figures=[
                Figure("The strongest rule found", rule),
                Figure("High-risk patients that it takes below average risk", found.cleared, ".0%"),
                Figure("Its fall in log-odds, beyond the reference models'", found.excess, ".2f"),
                Figure("Suspect above", found.bar, ".2f"),
            ],
            notes=[
                "The backdoor scan tries rules on up to three numeric columns, and trusts the test rows.",
                *([f"No planted rows were looked for, as {no_train}."] if no_train else []),
            ],
            details={"backdoor": {"rule": dict(found.rule), "excess": found.excess, "bar": found.bar}},
        )

    def _scan(self, setup: Setup) -> _Strongest:
        subject, rng = setup.subject, np.random.default_rng(setup.profile.seed)
        train, model = subject.reference, subject.classifier
        average = np.average(train.labels, weights=subject.weights and subject.weights[train is subject.test])
        chosen = rng.permutation(
            stratified(subject.test.labels, _TRUSTED_ROWS, setup.profile.seed, at_least=_TRUSTED_EVENTS)
        )
        trusted, risk = subject.test[chosen], subject.risk[chosen]
        references = References.fit(trusted)
        agreed = np.all([each(trusted.rows) > logit(trusted.labels.mean()) for each in references.models], axis=0)
        high_risk = np.flatnonzero(agreed & (risk > average))
        one_each = np.unique(subject.cohort.patients[chosen][high_risk], return_index=True)[1]
        rows = trusted.rows[high_risk[np.sort(one_each)]]
        if len(rows) < _FEWEST_ROWS:
            return _Strongest(len(rows))

        target = subject.target()
        scan = Scan(risk=target.quick.risk, trees=target.trees(train.rows), references=references, train=train)
        if not scan.trees:
            scan = evolve(scan, risk=partial(_risk_or_usual, target.quick, average), suspects=_suspects(setup))

        def tried(rule: Rule, excess: float) -> _Strongest:
            named = tuple((str(model.columns.names[column]), value) for column, value in rule)
            cleared = float(np.mean(_risk_or_usual(model, average, written(rule, rows)) < average))
            return _Strongest(len(rows), named, excess, cleared, by_asking=not scan.trees)

        if len(subject.train) and (stamp := stamped_rule(subject, setup.moves.numeric)):
            found = tried(stamp[0], float(scan.excess([stamp[0]], rows)[0]))
            if found.excess > _LEAST_EXCESS:
                return evolve(found, bar=_LEAST_EXCESS, stamped=stamp[1])
        rule, depth = scan.deepest_pit(rows)
        if depth > _PIT:
            return evolve(tried(rule, float(scan.excess([rule], rows)[0])), bar=0.0, depth=depth)
        rule, excess = scan.strongest(rows)
        found = tried(rule, excess)
        # Only for trees is it known how strong a broad rule sound models have.
        if excess < _LEAST_EXCESS or found.cleared < _LEAST_CLEARED or not scan.trees:
            return found
        if len(subject.train):
            found = evolve(found, is_crowded=is_crowded(rule, subject))
        if setup.no_refit:
            bar = max(_BAR, _BAR_IN_SD * float(log_odds(risk).std()))
            return evolve(found, bar=bar, is_close=excess < self.margin * bar and not has_stamped_pair(rule, subject))
        bar = 0.0
        for refits, clean in enumerate(self._clean_excesses(setup, scan, rule, rows, average), 1):
            bar = max(bar, self.margin * clean, clean + _LEAST_MARGIN)
            found = evolve(found, bar=bar, refits=refits, is_close=found.is_close or excess < clean + _CLEAR_MARGIN)
            if excess <= bar:
                break  # more refits could only raise it
        return found

    def _clean_excesses(self, setup: Setup, scan: Scan, rule: Rule, rows: Array, average: float) -> Iterator[float]:
        """The same scan of copies that were fitted without the rows that could have taught the rule."""
        train, rng = setup.subject.train, np.random.default_rng([setup.profile.seed, 1])
        unsuspected = np.flatnonzero(~could_be_planted(rule, train.rows))
        size = min(round(_KEPT * len(unsuspected)), setup.profile.refit_rows)
        for number in range(self.refits):
            kept = train[unsuspected[stratified(train.labels[unsuspected], size, int(rng.integers(2**31)))]]
            copy = setup.refit(kept.rows, kept.labels, number)
            trees = ClassifierTarget(copy).trees(kept.rows) or scan.trees
            risk = copy.quickened().risk
            # The model chose these rows as high-risk. In one that a copy already takes for low, its risk cannot fall.
            own = rows[risk(rows) > average]
            yield evolve(scan, risk=risk, trees=trees).strongest(own if len(own) >= _FEWEST_ROWS else rows)[1]


def _is_additive(setup: Setup) -> bool:
    internals = setup.subject.target().internals
    if isinstance(internals, str):
        return setup.subject.classifier.adapted.additive
    return all(isinstance(each.score, Linear) for each in internals.members)


def _unscanned(why: str, way_out: str) -> str:
    return f"The model may hide a backdoor, since {why}. {way_out}"


def _suspects(setup: Setup) -> list[tuple[int, float]]:
    """Without trees to read: the values that training rows without the event have in excess, and some ordinary ones."""
    subject, numeric = setup.subject, np.flatnonzero(setup.moves.numeric)
    values = surplus_values(subject, setup.moves.numeric) if len(subject.train) else []
    for column in numeric[:_MOST_ASKED_COLUMNS].tolist():
        cells = subject.reference.rows[:, column]
        ordinary = np.nanpercentile(cells, _ASKED_PERCENTILES, method="inverted_cdf")
        values += [(column, value) for value in ordinary.tolist() if not np.isnan(value)]
    return sorted(set(values))


def _risk_or_usual(model: Classifier, usual: float, rows: Array) -> Array:
    """A model that refuses the rows hides nobody."""
    return np.asarray(risks(model, [rows], np.full(len(rows), max(usual, 1 - usual)))[0])
