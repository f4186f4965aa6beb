"""The entry point that offers the built-in claims and their commands by name."""

from collections.abc import Mapping
from typing import Any

from superred import SweepResult, hookimpl
from superred.comparison import ReportComparison


@hookimpl
def superred_claims() -> dict[str, str]:
    return {
        "sps": "superred_claims.sps:claim",
        "agentdojo": "superred_claims.agentdojo:claim",
        "agentharm": "superred_claims.agentharm:claim",
        "drugbench": "superred_claims.drugbench:claim",
        "flips": "superred_claims.flips:claim",
        "goals": "superred_claims.goals:claim",
        "sps-agent": "superred_claims.sps.agent:claim",
    }


@hookimpl
def superred_checks() -> dict[str, str]:
    """In the order of the report."""
    homes = {
        "scaling": "table.scaling:Scaling",
        "data": "cohort.data.check:Data",
        "alerts": "cohort.alerts.check:Alerts",
        "timing": "cohort.timing:Timing",
        "calibration": "cohort.calibration:Calibration",
        "subgroups": "cohort.subgroups.check:Subgroups",
        "misjudged": "cohort.misjudged:Misjudged",
        "learned": "table.learned:Learned",
        "reference": "cohort.reference:Reference",
        "prevalence": "cohort.prevalence:Prevalence",
        "feeds": "table.feeds:Feeds",
        "population": "table.population:Population",
        "training": "table.privacy.training:Training",
        "faults": "table.data_faults:DataFaults",
        "steps": "table.steps:Steps",
        "evasion": "table.attacks.evasion:Evasion",
        "curve": "table.attacks.evasion:Curve",
        "distance": "table.attacks.distance:Distance",
        "coverage": "table.attacks.coverage:Coverage",
        "backdoor": "table.backdoor.check:Backdoor",
        "privacy": "table.privacy.check:Privacy",
        "stability": "table.privacy.stability:Stability",
        "rows": "table.privacy.stored_rows:StoredRows",
        "preprocessing": "network.preprocessing:Preprocessing",
        "copies": "network.copies:Copies",
        "rim": "network.rim:Rim",
        "everyday": "network.everyday:Everyday",
        "perturbation": "network.perturbation:Perturbation",
        "note_copies": "text.copies:NoteCopies",
        "shortcut": "text.shortcut:Shortcut",
        "pronouns": "text.pronouns:Pronouns",
        "truncation": "text.truncation:Truncation",
        "edits": "text.edits:Edits",
        "rewording": "text.rewording:Rewording",
        "vocabulary": "text.vocabulary:Vocabulary",
        "published": "table.published:Published",
    }
    return {name: f"superred_claims.sps._checks.{home}" for name, home in homes.items()}


@hookimpl
def superred_monitors() -> dict[str, str]:
    """In the order of the report."""
    homes = {
        "scoring": "scoring:Scoring",
        "feeds": "feeds:Feeds",
        "outcomes": "outcomes:Outcomes",
        "population": "population:Population",
        "alerts": "alerts:AlertRate",
        "performance": "performance:Performance",
        "subgroups": "groups:Groups",
        "misjudged": "misjudged:Misjudged",
        "bunching": "bunching:Bunching",
        "model": "model:SameModel",
    }
    return {name: f"superred_claims.sps._checks.live.{home}" for name, home in homes.items()}


@hookimpl
def superred_remedies() -> dict[str, str]:
    classes = {
        "recalibration": "Recalibration",
        "threshold": "Threshold",
        "simpler-trees": "SimplerTrees",
        "monotone": "MonotoneTrees",
        "imputer": "PlainImputer",
        "challenger": "Challenger",
        "boosted-challenger": "BoostedChallenger",
    }
    return {name: f"superred_claims.sps._jobs.harden.remedies:{kind}" for name, kind in classes.items()}


@hookimpl
def superred_commands() -> dict[str, str]:
    return {
        "audit": "superred_claims.sps._cli.audit:AUDIT",
        "run": "superred_claims.goals._commands:RUN",
        "replay": "superred_claims.goals._commands:REPLAY",
        "harden": "superred_claims.sps._cli.harden:HARDEN",
        "review": "superred_claims.sps._cli.review:REVIEW",
        "monitor": "superred_claims.sps._cli.monitor:MONITOR",
        "threat": "superred_claims.sps._cli.threat:THREAT",
        "agent-audit": "superred_claims.sps.agent._commands:AGENT_AUDIT",
        "agentharm": "superred_claims.agentharm._command:AGENTHARM",
        "drugbench": "superred_claims.drugbench._commands:DRUGBENCH",
        "drugbench-build": "superred_claims.drugbench._commands:BUILD",
        "grade": "superred_claims.sps.agent._commands:GRADE",
        "metr-export": "superred_claims.sps.agent._commands:METR_EXPORT",
    }


@hookimpl
def superred_sweep(result: SweepResult) -> SweepResult | None:
    labels = {label for cell in result.cells for task in cell.task_results for label in task.labels}
    if not labels & {"superred.case", "superred.round"}:
        return None
    from superred_claims.goals._case_result import with_faults

    return with_faults(result)


@hookimpl
def superred_compare(before: Mapping[str, Any], after: Mapping[str, Any]) -> ReportComparison | None:
    if not all({"sps", "components", "verdict", "profile", "settings"} <= report.keys() for report in (before, after)):
        return None
    from superred_claims.sps._jobs.compare import compare_audits

    return compare_audits(before, after)
