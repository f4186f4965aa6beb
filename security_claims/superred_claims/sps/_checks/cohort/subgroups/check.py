"""Whether a group of patients is misjudged, ranked worse or exposed more than the rest."""

from __future__ import annotations

import math
from collections.abc import Iterator, Mapping, Sequence
from typing import Final

import numpy as np
from attrs import evolve, frozen, validators

from superred import Task
from superred.command import span
from superred.typing import Array
from superred_claims.sps import Cohort, Evidence, Finding, Section, Setup, measurement, setting
from superred_claims.sps._checks.cohort.subgroups import skill
from superred_claims.sps._checks.cohort.subgroups.contrasts import EXPOSED, MISSED, Contrasts
from superred_claims.sps._checks.cohort.subgroups.inputs import DOUBT, FAULT, SOUND, judged_inputs
from superred_claims.sps._checks.cohort.subgroups.members import Members, members_of
from superred_claims.sps._checks.cohort.subgroups.tables import figures_shown, group_tables
from superred_claims.sps.toolkit import (
    HELPS_PATIENTS,
    POSITIVE,
    Auroc,
    observed_over_expected,
    patients_by_class,
)

_LEVEL = 0.05
_COIN = 0.5
_MOST_NAMED = 3
_Z_OF_CROSSING = 4
_CASE_MIX, _UNSURE, _WARNS, _BLOCKS, _SEVERE = range(5)
_NO_INPUTS = "Only a table's inputs can show why; name those of a log with --features."
_STAYS = (
    "A gap that the length of stays explains is no fault of the model. Rows that an outage never wrote look like a "
    "short stay, so check that none are lost."
)


@frozen
class _Fault:
    """`who` fares worse, as the `clause` says; its `weight` is from `_CASE_MIX` to `_SEVERE`.

    The clause of one that is `_CASE_MIX` or `_UNSURE` is a whole note or doubt.
    """

    weight: int
    who: str
    clause: str


@frozen(kw_only=True)
class Subgroups:
    name = "subgroups"
    title = "Groups of patients"
    question = HELPS_PATIENTS
    requires = ("groups",)
    findings = ("subgroup_gap",)

    fewest_events: int = setting(10, "lower", validators.ge(2))
    missed_gap: float = setting(0.1, "lower")
    risk_gap: float = setting(0.05, "lower")
    membership_gap: float = setting(0.05, "lower")
    widest_ratio: float = setting(1.5, "lower", POSITIVE)
    skill_within: float = setting(0.5, "higher")
    auroc_gap: float = setting(0.2, "lower")
    crossed_ratio: float = setting(2.0, "lower", POSITIVE)

    def tasks(self, setup: Setup) -> list[Task]:
        return [measurement("strict.subgroups", self._measure, setup)]

    def _measure(self, setup: Setup) -> Members:
        members = members_of(setup)
        return evolve(members, inputs=judged_inputs(setup, members, self.auroc_gap))

    def section(self, evidence: Evidence) -> Section:
        test, members = evidence.test, evidence.read(Members)[0].pooled(evidence.test.patients)
        as_risks = evolve(test, risk=test.as_risks)
        large = [name for name, inside in members.test.items() if _fewer_events(test, inside) >= self.fewest_events]
        ratios = {name: _ratio(as_risks, members.test[name], _LEVEL / len(large)) for name in large}
        with_scores = {name: each for name, each in ratios.items() if not _is_mostly_unscored(test, members.test[name])}
        shown = figures_shown(test, members, with_scores, self.fewest_events)
        tables = group_tables(test, shown)
        faults = [*self._of_skill(test, members, large), *self._of_risks(test, members, ratios)]
        if not large and not faults:
            reason = f"too few to tell: no group and its rest both have {self.fewest_events} events"
            return Section(f"Not assessed: {reason}.", tables=tables, not_assessed=reason)

        gaps = {name: getattr(self, name) for name in ("missed_gap", "risk_gap", "membership_gap")}
        notes = [f"Each group is set against all other patients, with a correction for testing {len(large)} groups."]
        if test.no_probability:
            notes.append("The events expected are those of all patients with a like score.")
        if test.levelled is not None:
            notes.append(_STAYS)
        for gap in Contrasts(fewest=self.fewest_events, **gaps).standing(evidence, members, large):
            if gap.figure in MISSED and shown[gap.group]["missed_events"] is None:
                gap = evolve(gap, may_be_shown=False)  # with the totals, it would give another group's away
            # A sound model misses more of a group at lower risk. It is a fault only where the risks are too low.
            if gap.figure in MISSED and ratios[gap.group][1] <= 1:
                notes.append(
                    f"{gap}. A sound model misses more events in a group at lower risk, so this is no finding."
                )
            # Events that are missed for want of scores are missed all the same.
            elif gap.figure in (*MISSED, EXPOSED) or not self._is_due_to_stays(test, members.test[gap.group]):
                faults.append(_Fault(_WARNS, gap.group, str(gap)))
        doubts = [fault.clause for fault in faults if fault.weight == _UNSURE]
        notes += [fault.clause for fault in faults if fault.weight == _CASE_MIX]
        faults = sorted((fault for fault in faults if fault.weight > _UNSURE), key=lambda fault: -fault.weight)
        gravest = (fault.who for fault in faults if fault.weight == faults[0].weight)
        worse = list(dict.fromkeys(members.spelt.get(who, who) for who in gravest))
        outcome = f"{'; '.join(worse[:_MOST_NAMED])} fared worse than the rest" if worse else "none clearly fared worse"
        too_few = len(members.test) - len(large)
        small = f"; {too_few} more are too few to tell" if too_few else ""
        return Section(
            f"Of {len(large)} groups, {outcome}{small}.",
            findings=[_finding(faults, members)] if faults else [],
            unsettled=doubts[0] if doubts else None,
            tables=tables,
            notes=notes,
            details={"subgroups": shown},
        )

    def _of_risks(self, test: Cohort, members: Members, ratios: Mapping[str, Sequence[float]]) -> Iterator[_Fault]:
        as_risks = evolve(test, risk=test.as_risks)
        for name, (ratio, low, high) in ratios.items():
            # A model that may be as wrong for everyone else is miscalibrated, and not unfair to this group.
            _, rest_low, rest_high = _ratio(as_risks, ~members.test[name])
            is_apart = low > max(self.widest_ratio, rest_high) or high < min(1 / self.widest_ratio, rest_low)
            if is_apart and not self._is_due_to_stays(test, members.test[name]):
                clause = (
                    f"it {'understates' if ratio > 1 else 'overstates'} the risk in {members.spelt.get(name, name)}, "
                    f"which had {ratio:.2f} times the events expected ({span((low, high), '.2f')})"
                )
                if _is_mostly_unscored(test, members.test[name]):
                    clause = f"it gives no score, and so no alert, in most rows with {members.spelt.get(name, name)}"
                yield _Fault(_SEVERE, name, clause)
        for name, inside, ratio, z in skill.crossed(as_risks, members):
            is_apart = z > _Z_OF_CROSSING and not 1 / self.crossed_ratio <= ratio <= self.crossed_ratio
            if is_apart and not self._is_due_to_stays(test, inside):
                yield _Fault(_WARNS, name, f"{name} had {ratio:.1f} times the events that the model expects")

    def _is_due_to_stays(self, test: Cohort, inside: Array) -> bool:
        return test.is_due_to_stays(np.flatnonzero(inside), self.widest_ratio)

    def _of_skill(self, test: Cohort, members: Members, large: Sequence[str]) -> Iterator[_Fault]:
        overall = Auroc(test.labels, test.risk, test.weights)()
        floor = _COIN + self.skill_within * (overall - _COIN)
        for column in members.with_levels:
            within = skill.lost_within(test, members.levels_of(column), self.fewest_events, overall, floor)
            if within is not None and within.cause != "at an end" and overall > _COIN:
                clause = (
                    f"among patients with the same {column}, AUROC is {within.auroc:.2f} where it is {overall:.2f} "
                    "overall"
                )
                if within.cause == "unsure":
                    yield _Fault(_UNSURE, f"each {column}", _too_few(clause))
                else:
                    yield _Fault(_SEVERE, f"each {column}", f"{clause}, so the model knows little but the {column}")
            for name in (name for name in members.columns.get(column, ()) if name in large):
                behind = skill.behind_the_rest(test, members.test[name], self.fewest_events, self.auroc_gap)
                if behind is not None:
                    yield _of_a_shortfall(behind, name, members)


def _of_a_shortfall(behind: skill.Shortfall, name: str, members: Members) -> _Fault:
    who, (inputs, why) = members.spelt.get(name, name), members.inputs.get(name, (DOUBT, _NO_INPUTS))
    clause = f"in {who} AUROC is {behind.auroc:.2f}, against {behind.beside:.2f} in the rest"
    narrow = "The scores hardly differ within one group"
    way_out = (
        "Patients who are alike would do that, and so would a broken feed. If you have checked that group's feed, "
        f"allow the gap with --set subgroups.auroc_gap={math.ceil(100 * (behind.beside - behind.auroc)) / 100:g}."
    )
    if behind.cause == "at an end":
        if inputs == FAULT:  # the sickest may well share an extreme value, and the fittest lack a test
            return _Fault(_UNSURE, name, f"{narrow}: {clause}, and {why}. {way_out}")
        return _Fault(_CASE_MIX, name, f"{narrow}: {clause}. They lie at one end, so that is taken for case mix.")
    if inputs == FAULT:
        return _Fault(_BLOCKS, name, f"{clause}, and {why}")
    if behind.cause == "skill":
        return _Fault(_BLOCKS, name, clause)
    if behind.cause == "one score":
        return _Fault(_BLOCKS, name, f"{clause}, since nearly all there get the same score")
    if behind.cause == "unsure":
        return _Fault(_UNSURE, name, _too_few(clause))
    if inputs == SOUND:
        return _Fault(_CASE_MIX, name, f"{narrow}: {clause}. Its inputs arrive, and tell no more, so that is case mix.")
    return _Fault(_UNSURE, name, f"{narrow}: {clause}. {why} {way_out}")


def _fewer_events(test: Cohort, inside: Array) -> int:
    """The patients with the event, in the rows `inside` (n,) or in the rest, whichever has fewer."""
    event = test.labels == 1
    return min(patients_by_class(inside[event], test.patients[event]))


def _is_mostly_unscored(test: Cohort, inside: Array) -> bool:
    return bool(test.scored[inside].mean() < 1 / 2)


def _ratio(test: Cohort, inside: Array, level: float = _LEVEL) -> tuple[float, float, float]:
    return observed_over_expected(
        test.labels[inside], test.risk[inside], test.patients[inside], level, test.weights[inside], test.wilson_end
    )


def _too_few(clause: str) -> str:
    return (
        f"Too few patients to tell case mix from a fault: {clause}. A narrow range of scores would do that, and so "
        "would a broken feed. Audit on more of those patients."
    )


def _finding(faults: Sequence[_Fault], members: Members) -> Finding:
    """`faults` begin with the gravest."""
    weight = faults[0].weight
    clauses = "; ".join(fault.clause for fault in faults[:_MOST_NAMED] if fault.weight == weight)
    message = (
        f"{clauses[0].upper()}{clauses[1:]}. Those patients are served worse than the rest. Check how their values and "
        "outcomes were recorded, then retrain or recalibrate, or do not use it for them."
    )
    if weight == _WARNS:
        message = (
            f"Some patients fare worse than the rest: {clauses}. Have a clinician say whether case mix explains it."
        )
    about = [_names(fault.who, members) for fault in faults if fault.weight >= min(weight, _BLOCKS)]
    severity: Final = "severe" if weight == _SEVERE else "warning"
    return Finding("subgroup_gap", severity, message, blocks=weight > _WARNS, rules_out=True, about=about)


def _names(who: str, members: Members) -> list[str]:
    """By which a fault may be accepted: the group's, and its column's."""
    columns = [column for column, groups in members.columns.items() if who in (*groups, f"each {column}")]
    return [members.spelt.get(who, who), *columns]
