"""Two audits side by side, such as a deployed model's and its successor's."""

from __future__ import annotations

import json
import math
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, TypeAlias

from superred import InputError
from superred.comparison import ReportComparison
from superred.stats import percentile_interval
from superred_claims.sps._engine.stored import attackers_in, findings_in, net_benefit_in
from superred_claims.sps._sections.verdict import STATES, VERDICTS

_Figures: TypeAlias = dict[str, tuple[Any, Any]]
"""By name, a value and its interval."""

_NO_ATTACK = ("units", "risk")  # keys of a rule that give the attacker nothing


def compare_audits(before: Mapping[str, Any], after: Mapping[str, Any]) -> ReportComparison:
    if before["profile"] != after["profile"]:
        raise InputError(f"a {before['profile']} audit cannot be compared with a {after['profile']} one")
    scores = main_rows(before, after)
    regressions = [
        f"{row['figure']} fell from {row['before']:.4g} to {row['after']:.4g}"
        for row in scores
        if row["difference"] is not None and (row["interval"] or [row["difference"]])[-1] < 0
    ]
    if VERDICTS.index(after["verdict"]) < VERDICTS.index(before["verdict"]):
        regressions.append(f"the verdict fell from {before['verdict']} to {after['verdict']}")
    answers = _answers(before, after)
    regressions += [
        f"the {row['figure']} went from {row['before']} to {row['after']}"
        for row in answers
        if STATES.index(row["after"]) < STATES.index(row["before"])
    ]
    had, has = findings_in(before), findings_in(after)
    notes = [f"No longer found: {name}." for name in had if name not in has]
    for name, finding in has.items():
        if name not in had or _weight(finding) > _weight(had[name]):
            grave = _weight(finding) and not finding.get("accepted")
            (regressions if grave else notes).append(f"New finding {name}: {finding['message']}")
    for difference, flatters in _unlike(before, after):
        (regressions if flatters else notes).append(f"The audits cannot be compared: {difference}.")
    verdicts = _in_words("verdict", before["verdict"], after["verdict"])
    return ReportComparison(
        rows=[*answers, verdicts, *scores, *_rows(_figures(before), _figures(after))],
        regressions=regressions,
        notes=[*notes, *_caveats(before, after)],
        complete="INCONCLUSIVE" not in (before["verdict"], after["verdict"]),
    )


def _in_words(name: str, before: str, after: str) -> dict[str, Any]:
    return {"figure": name, "before": before, "after": after, "difference": None, "interval": None}


def _answers(before: Mapping[str, Any], after: Mapping[str, Any]) -> list[dict[str, Any]]:
    """A row for each answer, if both audits are strict ones that give them."""
    if not all("answers" in report and "terms" in report for report in (before, after)):
        return []
    return [_in_words(f"{name} answer", state, after["answers"][name]) for name, state in before["answers"].items()]


def _weight(finding: Mapping[str, Any]) -> int:
    return 2 if finding["severity"] == "severe" else int(finding.get("blocks", False))


def _threat(report: Mapping[str, Any]) -> Any:
    """The threat model as the user stated it, without the keys that were left alone."""
    threat = _plain(report["settings"]).get("threat", {})
    rules = {
        name: {
            key: value
            for key, value in rule.items()
            if key not in _NO_ATTACK and value is not None and value is not False
        }
        for name, rule in threat.get("columns", {}).items()
    }
    rules = {name: rule for name, rule in rules.items() if rule}
    if threat.get("input_tolerance"):  # a network's, which is compared as a rule is
        rules["input_tolerance"] = threat["input_tolerance"]
    return threat.get("epsilon"), rules


def _assessed(report: Mapping[str, Any]) -> set[str]:
    return {name for name, check in report.get("checks", {}).items() if check["status"] != "not assessed"}


def _unlike(before: Mapping[str, Any], after: Mapping[str, Any]) -> Iterator[tuple[str, bool]]:
    """Each way in which the two models were not put to the same test, and whether it may flatter the later one."""
    if lost := attackers_in(before) - attackers_in(after):
        yield f"they had different attackers, and only the earlier faced {', '.join(sorted(lost))}", True
    if gained := attackers_in(after) - attackers_in(before):
        yield f"they had different attackers, and only the later faced {', '.join(sorted(gained))}", False
    if _threat(before) != _threat(after):
        (old_epsilon, old_rules), (new_epsilon, new_rules) = _threat(before), _threat(after)
        yield "they had different threat models", old_rules != new_rules or new_epsilon < old_epsilon


def _caveats(before: Mapping[str, Any], after: Mapping[str, Any]) -> Iterator[str]:
    if dropped := _assessed(before) - _assessed(after):
        yield f"Only the earlier audit assessed: {', '.join(sorted(dropped))}."
    old, new = _plain(before["settings"]), _plain(after["settings"])
    if changed := [name for name in old if name in new and name != "threat" and old[name] != new[name]]:
        yield f"The audits differ in their settings, which may explain the difference: {', '.join(changed)}."
    if before["figures"].get("threshold") != after["figures"].get("threshold"):
        yield "The audits used different thresholds, which may explain the difference."
    if before["hashes"].get("test_values") != after["hashes"].get("test_values"):
        yield "The audits used different test tables, which may explain the difference."
    if are_paired(before, after):
        yield "The audits have the same test rows, so a fall is a regression when its whole paired interval is below 0."
    elif "intervals" in before:
        yield (
            "A fall in the score, a part of it or AUROC is a regression when its whole interval is below 0. "
            "These intervals treat the audits as independent. On the same test rows, in the same order and with the "
            "same seed, new audits are paired, which shows a smaller fall."
        )
    else:
        yield "This profile has no intervals, so any fall counts as a regression."


def _plain(settings: Mapping[str, Any]) -> dict[str, Any]:
    """As JSON has them, whether they came from a file or a store."""
    plain: dict[str, Any] = json.loads(json.dumps(settings, default=str))
    return plain


def _scores(report: Mapping[str, Any]) -> _Figures:
    values = {"sps": report["sps"], **report["components"]}
    figures = {name: (value, report.get("intervals", {}).get(name)) for name, value in values.items()}
    return figures | {"test AUROC": (report["figures"].get("test_auroc"), report["figures"].get("test_auroc_interval"))}


def are_paired(before: Mapping[str, Any], after: Mapping[str, Any]) -> bool:
    old, new = (report.get("draws", {}).get("pairing") for report in (before, after))
    return old is not None and old == new


def main_rows(before: Mapping[str, Any], after: Mapping[str, Any]) -> list[dict[str, Any]]:
    """The changes in the score, its parts and AUROC. Paired audits get intervals from their draws, and net benefit."""
    rows = _rows(_scores(before), _scores(after))
    if not are_paired(before, after):
        return rows
    if before["terms"]["threshold"] == after["terms"]["threshold"]:  # another threshold weighs false alarms otherwise
        old, new = map(net_benefit_in, (before, after))
        rows = rows if old is None or new is None else [*rows, _row("net benefit", old, None, new, None)]
    same_attack = _threat(before) == _threat(after)  # or else the score moves surely, and not because of the model
    for row in (row for row in rows if same_attack or row["figure"] not in ("sps", *before["components"])):
        old, new = (report["draws"]["figures"].get(row["figure"]) for report in (before, after))
        if old and new and row["difference"] is not None:
            changes = [later - earlier for earlier, later in zip(old, new, strict=False)]
            row["interval"] = [round(end, 4) for end in percentile_interval(changes, row["difference"])]
    return rows


def _figures(report: Mapping[str, Any]) -> _Figures:
    """The numbers in each check's section."""
    return {
        f"{name}: {title}": (figure["value"], figure["interval"])
        for name, check in report.get("checks", {}).items()
        for title, figure in check["figures"].items()
        if not isinstance(figure["value"], str)
    }


def _rows(old: _Figures, new: _Figures) -> list[dict[str, Any]]:
    return [_row(name, *old[name], *new[name]) for name in old if name in new]


def _row(
    name: str, a: float | None, a_bounds: Sequence[float] | None, b: float | None, b_bounds: Sequence[float] | None
) -> dict[str, Any]:
    row: dict[str, Any] = {"figure": name, "before": a, "after": b, "difference": None, "interval": None}
    if a is not None and b is not None:
        row["difference"] = round(b - a, 4)
        if a_bounds and b_bounds:
            # Zou and Donner's method of variance estimates recovery, which keeps each interval's skew.
            down, up = math.hypot(b - b_bounds[0], a_bounds[1] - a), math.hypot(b_bounds[1] - b, a - a_bounds[0])
            row["interval"] = [round(b - a - down, 4), round(b - a + up, 4)]
    return row
