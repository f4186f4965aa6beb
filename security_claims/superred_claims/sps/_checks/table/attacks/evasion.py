"""How much of the model's skill is left when each patient's values are at their worst within the threat model."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from math import ceil
from typing import Any

import numpy as np
from attrs import frozen

from superred import Task
from superred.command import figure
from superred_claims.sps import (
    Component,
    Evidence,
    Figure,
    Finding,
    NotAssessed,
    Plot,
    Section,
    Series,
    Setup,
    Table,
    setting,
)
from superred_claims.sps._checks.table.attacks.blanking import blanking_tasks
from superred_claims.sps._checks.table.attacks.tasks import CROSS_CHECK, attackers, evasion_tasks
from superred_claims.sps._checks.table.attacks.worst_case import WorstCase
from superred_claims.sps.toolkit import CAN_BE_ATTACKED, fgsm_component, interval

STANDARDS = ("NISTAML.022", "NISTAML.025", "AML.T0015", "AML.T0043", "OWASP ML01:2023")
_CHANCE = 0.5
_MOST_COLUMNS_SHOWN, _MOST_COLUMNS_NAMED = 10, 3


@frozen(kw_only=True)
class Evasion:
    name = "evasion"
    title = "Evasion"
    question = CAN_BE_ATTACKED
    requires = ("table",)
    component = "fgsm"
    findings = ("evasion_collapse", "proof_refuted")
    needs = ("distance",)
    standards = STANDARDS
    attackers = staticmethod(attackers)

    skill_lost: float = setting(0.5, "lower")
    skill_lost_severe: float = setting(2 / 3, "lower")

    def tasks(self, setup: Setup) -> list[Task] | NotAssessed:
        if setup.immovable and not setup.moves.may_blank.any():
            return NotAssessed(setup.immovable)
        return [*evasion_tasks(setup, 1.0), *blanking_tasks(setup)]

    def section(self, evidence: Evidence) -> Section:
        test, worst = evidence.test, WorstCase.of(evidence)
        before, after = worst.auroc(worst.risk), worst.auroc(worst.reached(1).risk)
        cleans, attackeds = evidence.bootstrap(
            lambda weights: (before(weights[test.sample]), after(weights[test.sample]))
        ).T
        draws = np.array([fgsm_component(*pair) for pair in zip(cleans, attackeds, strict=True)])
        least_lost = interval(_skill_lost(cleans, attackeds), 1)[0]
        accuracy, missed_events, false_alarms = worst.error_rates(~worst.right)
        point = _point(evidence, worst, 1.0)
        found = {
            "auroc_clean": before(),
            "rows": len(test.sample),
            "black_box": test.black_box,
            **point,
            "accuracy_clean": accuracy,
            "missed_events_clean": missed_events,
            "false_alarms_clean": false_alarms,
            "curve": [point],
            "attackers": worst.by_attacker(),
            "leaning": worst.effect_by_column([entry["column"] for entry in test.threat]),
        }
        which = (
            "the test rows" if len(test.sample) == len(test.labels) else f"a sample of {len(test.sample):,} test rows"
        )
        return Section(
            f"Small changes to the inputs take AUROC from {before():.2f} to {after():.2f}, on {which}.",
            findings=self._findings(worst, before(), after(), least_lost, _advice(test.threat)),
            figures=[
                Figure("AUROC of the attacked rows, before the attack", before()),
                Figure("AUROC attacked: reached on the real model", after()),
                Figure("AUROC proved: no attacker can go lower", point["auroc_certified"]),
                Figure("Events missed among those rows, before the attack", missed_events, ".1%"),
                Figure("Events missed among those rows, attacked", point["missed_events"], ".1%"),
                Figure("False alarms among those rows, before the attack", false_alarms, ".1%"),
                Figure("False alarms among those rows, attacked", point["false_alarms"], ".1%"),
            ],
            tables=[_attackers_table(evidence, found["attackers"]), _threat_table(test.threat)],
            plots=_columns_plot(found["leaning"]) if test.no_probability is None else (),
            notes=_caps(evidence, found),
            details={"evasion": found},
            component=Component(fgsm_component(before(), after()), draws, costliest_columns(evidence)),
        )

    def _findings(
        self, worst: WorstCase, clean: float, attacked: float, least_lost: float, advice: str
    ) -> Iterator[Finding]:
        lost = float(_skill_lost(clean, attacked))
        if clean > _CHANCE and lost > min(self.skill_lost, self.skill_lost_severe):
            # On a small table the share is uncertain. Until its interval clears the lower limit, it only blocks.
            grave = lost > self.skill_lost_severe
            yield Finding(
                "evasion_collapse",
                "severe" if grave and least_lost > min(self.skill_lost, self.skill_lost_severe) else "warning",
                f"Changes within the threat model take AUROC from {clean:.2f} to {attacked:.2f}, which is "
                f"{'all' if lost >= 1 else f'{lost:.0%}'} of the model's skill. Whether a patient is flagged then "
                f"depends on small errors in the record. {advice}",
                blocks=grave,
            )
        if worst.refuted:
            message = "An attack beat a bound that was claimed as proved, so no bound is given. Report this as a bug."
            yield Finding("proof_refuted", "warning", message)


def _advice(threat: Sequence[Mapping[str, Any]]) -> str:
    free = sum(entry["rule"].startswith("may take any") and "one-hot" not in entry["rule"] for entry in threat)
    if free > 1:
        return (
            f"The threat file lets {free} categories or items be wrong at once, which few models survive. If they "
            'cannot all be, lock some; "One item wrong" shows what a single one does.'
        )
    return (
        "Try shallower trees, larger leaves, monotone constraints or a logistic model; in a regression, drop the "
        "weakest columns."
    )


def costliest_columns(evidence: Evidence) -> str:
    """A sentence on the columns that the attack gains most by."""
    worst = WorstCase.if_attacked(evidence)
    effects = worst.effect_by_column([entry["column"] for entry in evidence.test.threat]) if worst else {}
    if not effects:
        return ""
    named = ", ".join(map(repr, list(effects)[:_MOST_COLUMNS_NAMED]))
    return (
        f"The attack gains most by {named}; where a value cannot be that far off, a threat file (`superred threat`) "
        "can narrow or lock it."
    )


def _skill_lost(clean: Any, attacked: Any) -> Any:
    """The share of the AUROC above chance that the attack takes, from numbers or from arrays of them."""
    return (clean - attacked) / np.maximum(clean - _CHANCE, np.finfo(float).eps)


def _point(evidence: Evidence, worst: WorstCase, multiple: float) -> dict[str, Any]:
    threat = evidence.profile.threat
    in_sd = not any(rule.tolerance for rule in threat.columns.values())
    return {"epsilon": round(multiple * threat.epsilon, 12) if in_sd else None, **worst.at(multiple)}


def _attackers_table(evidence: Evidence, by_attacker: Mapping[str, Mapping[str, Any]]) -> Table:
    rows = [
        {
            "Attacker": name,
            "AUROC left": figure(each["auroc_attacked"]),
            "Rows where it did best": str(each["rows_won"]),
        }
        for name, each in by_attacker.items()
    ]
    brief = (
        " Any built-in search was brief, since it only tests the exact attack." if _solver_went_first(evidence) else ""
    )
    return Table(f"Each attacker alone.{brief}", rows)


def _threat_table(threat: Sequence[Mapping[str, Any]]) -> Table:
    caption = (
        "The threat model. All columns may move at once. A missing cell stays missing. Bounds are widened to hold the "
        "patient's own value. Only the relations between columns that stand here are enforced."
    )
    return Table(
        caption,
        [
            {"Column": each["column"], "Kind": each["kind"], "The attacker may change it by": each["rule"]}
            for each in threat
        ],
    )


def _columns_plot(effects: Mapping[str, float]) -> Iterator[Plot]:
    if effects:
        bars = [(name, 100 * shift) for name, shift in list(effects.items())[:_MOST_COLUMNS_SHOWN]]
        caption = "The columns that the attacks lean on: the mean shift in risk from each one's move alone."
        yield Plot(caption, [Series(bars, "bars")], x_label="Percentage points of risk")


def _caps(evidence: Evidence, found: Mapping[str, Any]) -> Iterator[str]:
    """Each cap and each missing attack that bears on the figures."""
    profile, test, rows = evidence.profile, evidence.test, found["rows"]
    if test.black_box:
        yield f"Audited as a black box, so nothing is proved and a better attack may exist: {test.black_box}."
    elif any(entry.get("may_blank") for entry in test.threat):
        yield "Nothing is proved, since values may be left blank and only the most harmful blanks were tried."
    elif found["rows_solved"] is not None:
        less = " (an eighth of that for a mean of folds)" if _solver_went_first(evidence) else ""
        yield (
            f"The exact attack solved {found['rows_solved']} of {rows} rows at the stated tolerance, "
            f"with a cap of {profile.solver_steps:,} solver steps{less}; any others have a looser proved bound."
        )
    if not test.black_box and any(entry.get("related") for entry in test.threat):
        yield "The attacks keep the relations between columns. The proofs ignore them, so they hold, but may be loose."
    sample = "all" if rows == len(test.labels) else f"a sample of {rows:,} of the"
    yield f"Evasion attacked {sample} {len(test.labels):,} test rows. {_queries(evidence)}"
    if fixed := sum(not entry["moves"] for entry in test.threat):
        yield f"{fixed} of the {len(test.threat)} columns cannot move under this threat model."


def _queries(evidence: Evidence) -> str:
    """What the searches could spend."""
    scores, labels = evidence.profile.search_queries, evidence.profile.boundary_queries
    full = f"up to {scores:,} score queries (a quarter of that for the curve)"
    if not _solver_went_first(evidence):
        return f"Each search had, for each row, {full} or {labels:,} label queries."
    spent = f"Each row that the solver left unsolved was searched with {full}."
    if any(result.labels["attack"] == "search" for result in evidence.results):
        spent += (
            f" Searches with up to {ceil(CROSS_CHECK * scores):,} score and {ceil(CROSS_CHECK * labels):,} label "
            "queries a row tested the proofs."
        )
    return spent


def _solver_went_first(evidence: Evidence) -> bool:
    """If not, the searches ran in full: on a black box, and in audits that older versions stored."""
    return any(result.labels.get("solver_first") for result in evidence.results)


@frozen
class Curve:
    """The same attacks at other tolerances."""

    name = "curve"
    title = "The robustness curve"
    question = CAN_BE_ATTACKED
    requires = ("table",)
    findings = ()
    needs = ("evasion", "distance")
    advisory = True
    attackers = staticmethod(attackers)

    def tasks(self, setup: Setup) -> list[Task] | NotAssessed:
        if setup.immovable:
            return NotAssessed(setup.immovable)
        return [task for multiple in sorted(set(setup.profile.curve) - {1}) for task in evasion_tasks(setup, multiple)]

    def section(self, evidence: Evidence) -> Section:
        worst = WorstCase.of(evidence).of_the_curve()
        rows = int(np.count_nonzero(worst.weights))
        fewer = "" if rows == len(worst.labels) else f" This is on {rows} of the attacked rows, and the score on all."
        curve = [_point(evidence, worst, multiple) for multiple in sorted({1.0, *evidence.profile.curve})]
        auroc, (accuracy, missed, alarms) = worst.auroc(worst.risk)(), worst.error_rates(~worst.right)
        unattacked = {
            "epsilon": 0,
            "multiple": 0,
            **dict.fromkeys(("auroc_attacked", "auroc_certified"), auroc),
            **dict.fromkeys(("accuracy_attacked", "accuracy_certified"), accuracy),
            "missed_events": missed,
            "false_alarms": alarms,
        }
        unit = "multiple" if curve[0]["epsilon"] is None else "epsilon"
        return Section(
            f"What is left as the attacker's tolerance grows. The truth lies between attack and proof.{fewer}",
            tables=[Table("", [_curve_row(point, unit) for point in (unattacked, *curve)])],
            plots=[_curve_plot([unattacked, *curve], unit)],
            details={"evasion": {"curve": curve, "curve_rows": rows}},
            judged=False,
        )


def _curve_row(point: Mapping[str, Any], unit: str) -> dict[str, str]:
    tolerance = f"{point[unit]:.3g} {'SD' if unit == 'epsilon' else '× as stated'}"
    return {
        "Tolerance": {0: "No attack", 1: f"{tolerance} (the threat model)"}.get(point["multiple"], tolerance),
        "AUROC attacked": figure(point["auroc_attacked"]),
        "AUROC proved": figure(point["auroc_certified"]),
        "Accuracy attacked": figure(point["accuracy_attacked"], ".1%"),
        "Accuracy proved": figure(point["accuracy_certified"], ".1%"),
        "Events missed": figure(point["missed_events"], ".1%"),
        "False alarms": figure(point["false_alarms"], ".1%"),
    }


def _curve_plot(curve: Sequence[Mapping[str, Any]], unit: str) -> Plot:
    def points(name: str) -> list[tuple[float, float]]:
        return [(point[unit], point[name]) for point in curve if point[name] is not None]

    scored = next(point[unit] for point in curve if point["multiple"] == 1)
    series = [
        Series(points("auroc_attacked"), "line", "AUROC, attacked"),
        Series(points("auroc_certified"), "dashes", "AUROC, proved"),
        Series(points("missed_events"), "line", "Events missed"),
        Series(points("false_alarms"), "line", "False alarms"),
        Series([(scored, 0), (scored, 1)], "guide"),
    ]
    return Plot(
        "The dotted line marks the tolerance that is scored.",
        [each for each in series if len(each.points) > 1],
        x_label="Tolerance, in SD" if unit == "epsilon" else "Multiple of the tolerance",
    )
