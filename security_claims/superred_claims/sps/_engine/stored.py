"""What the released formats fixed by name. Nothing else outside a check knows a check by its name."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from superred import TaskResult

# Version 0.1.0 stored no plan. It marked each task with a role, and measured the tables in the clean task.
_CHECK_OF_ROLE = {
    "clean": "data",
    "evade": "evasion",
    "distance": "distance",
    "curve": "curve",
    "membership": "privacy",
    "recheck": "published",
}
_NEWER_CHECK = "this audit was stored before the check existed"
_NO_TRAINING_ROWS = "the training rows were not given"
_COPY_TASK = "strict.membership.copy"
_NO_READABLE_TREES = "the scan needs trees that can be read"
_UNSCANNED = "The model was not scanned for a backdoor. Audit it again with this version."

PRIVACY = "privacy"
"""The check that a review judges once for each model."""


def top_level_details() -> dict[str, Any]:
    """The details that stand at the top of the JSON, and as fields of a report, whatever was measured."""
    unattacked = dict.fromkeys(("auroc_clean", "auroc_attacked", "auroc_certified"))
    return {"figures": {}, "evasion": unattacked, "privacy": {}, "calibration": {}}


def stored_plan(labels: Mapping[str, Any], results: Sequence[TaskResult], installed: Iterable[str]) -> dict[str, Any]:
    """By check, the fields of its part of an audit's plan. `installed` are the names of today's checks."""
    if "plan" in labels:
        return _with_later_checks(dict(labels["plan"]))
    plan: dict[str, Any] = {name: {"not_assessed": _NEWER_CHECK} for name in installed}
    plan["calibration"] = {}
    plan["backdoor"] = {"not_assessed": _NEWER_CHECK, "unsettled": _UNSCANNED}
    for role, name in _CHECK_OF_ROLE.items():
        ids = [result.id for result in results if result.labels.get("role") == role]
        missing = len(ids) < labels["tasks_by_role"].get(role, 0)
        if name == "published":
            ids += [result.id for result in results if "component" in result.labels]
        plan[name] = {"tasks": ids, "error": "a task did not run" if missing else None}
    return plan


def _with_later_checks(plan: dict[str, Any]) -> dict[str, Any]:
    """Up to 5b706e8, patients were not searched, privacy attacked the copy, and only trees had the backdoor scan."""
    if "misjudged" in plan:
        return plan
    plan["misjudged"] = {"not_assessed": _NEWER_CHECK}
    if _COPY_TASK in plan.get("privacy", {}).get("tasks", ()):
        plan["training"] = plan["privacy"]
    if plan.get("backdoor", {}).get("not_assessed") == _NO_READABLE_TREES:
        plan["backdoor"] = {**plan["backdoor"], "unsettled": _UNSCANNED}
    return plan


def unstored_predictions(clean: TaskResult) -> dict[str, Any]:
    """The fields of `Predictions` that an older store's clean task lacks, as that audit had them."""
    metrics = clean.attempts[0].verdict.metrics
    lacking = {"train": _NO_TRAINING_ROWS} if metrics.get("no_refit") == _NO_TRAINING_ROWS else {}
    older = {"lacking": lacking, "percentile_auroc": True, "wilson_end": False, "no_shortcuts": True}
    older["allows_for_rounding"] = False
    return {name: value for name, value in older.items() if name not in metrics}


def attackers_in(report: Mapping[str, Any]) -> set[str]:
    """The attackers behind a report's JSON. They are read from its figures, since version 0.1.0 wrote no terms."""
    names = [*report.get("evasion", {}).get("attackers", ()), *report.get("privacy", {}).get("auc_by_attack", ())]
    replaced = report.get("terms", {}).get("replaced", ())
    return {f"a replaced {name}" if name in replaced else name for name in (each.split()[0] for each in names)}


def control_in(report: Mapping[str, Any]) -> float | None:
    """At most how well the columns alone tell the training rows from the test rows, as an AUC."""
    highest: float | None = report.get("details", {}).get("population", {}).get("auc_interval", [None])[-1]
    return highest


def findings_in(report: Mapping[str, Any]) -> dict[str, Any]:
    """By id. Up to 5b706e8, a score near a cut-off was among them."""
    return {each["id"]: each for each in report.get("findings", ()) if each["id"] != "verdict_uncertain"}


def net_benefit_in(report: Mapping[str, Any]) -> Any:
    return report.get("details", {}).get("alerts", {}).get("net_benefit")
