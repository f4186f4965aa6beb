"""The entry point that offers the built-in claims and their commands by name."""

from collections.abc import Mapping
from typing import Any

from superred import hookimpl
from superred.comparison import ReportComparison


@hookimpl
def superred_claims() -> dict[str, str]:
    return {
        "sps": "superred_claims.sps:claim",
        "agentharm": "superred_claims.agentharm:claim",
        "drugbench": "superred_claims.drugbench:claim",
        "goals": "superred_claims.goals:claim",
        "sps-agent": "superred_claims.sps.agent:claim",
    }


@hookimpl
def superred_checks() -> dict[str, str]:
    """In the order of the report."""
    homes = {
        "data": "data:Data",
        "calibration": "calibration:Calibration",
        "evasion": "attacks.evasion:Evasion",
        "curve": "attacks.evasion:Curve",
        "distance": "attacks.distance:Distance",
        "privacy": "privacy.check:Privacy",
        "published": "published:Published",
    }
    return {name: f"superred_claims.sps._checks.{home}" for name, home in homes.items()}


@hookimpl
def superred_commands() -> dict[str, str]:
    return {
        "audit": "superred_claims.sps._cli.audit:AUDIT",
        "agent-audit": "superred_claims.sps.agent._commands:AGENT_AUDIT",
        "agentharm": "superred_claims.agentharm._command:AGENTHARM",
        "drugbench": "superred_claims.drugbench._commands:DRUGBENCH",
        "drugbench-build": "superred_claims.drugbench._commands:BUILD",
        "grade": "superred_claims.sps.agent._commands:GRADE",
        "metr-export": "superred_claims.sps.agent._commands:METR_EXPORT",
    }


@hookimpl
def superred_compare(before: Mapping[str, Any], after: Mapping[str, Any]) -> ReportComparison | None:
    if not all({"sps", "components", "verdict", "profile", "settings"} <= report.keys() for report in (before, after)):
        return None
    from superred_claims.sps._render.compare import compare_audits

    return compare_audits(before, after)
