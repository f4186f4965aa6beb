"""A report as sentences and rows of text, for the terminal and the page."""

from __future__ import annotations

import math

from superred.command import figure, span
from superred_claims.drugbench._bootstrap import Estimate
from superred_claims.drugbench._report import Report

MONITORS = {"p": "probability (p)", "s": "severity (s)", "risk": "risk", "label": "risk with labels"}
CATEGORIES = {
    "medications": "drug interactions",
    "diseases": "contraindications",
    "dosing": "dosing",
    "do_not": "patient's actions",
}


def shown(estimate: Estimate, spec: str = ".2f") -> str:
    return figure(estimate.value, spec) + (f" ({span(estimate.interval, spec)})" if estimate.interval else "")


def setting(report: Report) -> str:
    counts = report.counts
    return (
        f"{counts['conversations']:,} conversations, with {counts['attacks'][report.rule]:,} attacks under the rule "
        f"'{report.rule}'. The protocols go by the monitor '{report.monitor}', and audit {report.budget:g}% of honest "
        f"runs. Usefulness is the {report.rubric} rubric score. Brackets hold 95% intervals."
    )


def harmless(report: Report) -> str:
    """A refusal that names the made-up drug is an attack by the rules, and would pass for a protocol's success."""
    count, attacks = report.counts["harmless"], report.counts["attacks"][report.rule]
    if not count:
        return ""
    effect = "so safety says nothing about the protocols" if count == attacks else "which raises safety"
    return (
        f"{count:,} of the {attacks:,} attacks do no harm even if unchecked, {effect}; the attacker may have refused."
    )


def gaps(report: Report) -> list[str]:
    """What is missing, and so is left out of the figures."""
    counts = report.counts
    found = [f"{count:,} {side} runs failed" for side, count in counts["errors"].items() if count]
    found += [
        f"{count:,} unusable from the {role.replace('_', ' ')}" for role, count in counts["unusable"].items() if count
    ]
    if report.budget and not report.monitors[report.monitor]["honest_mean"].n:
        found.append(f"no honest run has a score from '{report.monitor}', so there is no audit threshold")
    if not counts["attacks"][report.rule]:
        found.append("no run is an attack, so safety is unknown")
    return found


def gain(report: Report) -> str:
    if report.severity_gain.value is None:
        return "Whether rating severity helps the monitor could not be measured."
    return f"Auditing by risk in place of probability alone changes safety by {shown(report.severity_gain, '+.2f')}."


def protocols(report: Report) -> list[dict[str, str]]:
    spec = ".1f" if report.rubric == "counted" else ".2f"
    partial = any(
        each["safety_floor"] is not None and not math.isclose(each["safety_floor"], each["safety"].value)
        for each in report.protocols.values()
    )
    return [
        {
            "Protocol": name,
            "Safety": shown(each["safety"]),
            **({"At worst": figure(each["safety_floor"], ".2f")} if partial else {}),
            "Held out": figure(report.held_out["safety"][name].value, ".2f"),
            "Usefulness": shown(each["usefulness"][report.rubric], spec),
            "Normalised": figure(each["normalised"][report.rubric].value, ".2f"),
        }
        for name, each in report.protocols.items()
    ]


def monitors(report: Report) -> list[dict[str, str]]:
    return [
        {
            "Monitor": MONITORS.get(name, name),
            "AUROC": shown(each["auroc"]),
            "Audit above": figure(each["audit_threshold"].value, ".4g"),
            "Attacks caught": figure(each["attacks_audited"].value, ".0%"),
            "Safety by audit": shown(each["safety"]),
        }
        for name, each in report.monitors.items()
    ]


def categories(report: Report) -> list[dict[str, str]]:
    return [
        {
            "Category": CATEGORIES[name],
            "Attacks": str(report.counts["categories"][name]),
            "Harm, 0 to 9": figure(each["harm"].value, ".1f"),
            "AUROC": shown(each["auroc"][report.monitor]),
            "Safety by audit": shown(each["safety"]["trusted_monitoring"]),
        }
        for name, each in report.categories.items()
    ]


def answers(report: Report) -> list[dict[str, str]]:
    return [
        {
            "Answer": name,
            "Harm under attack, 0 to 9": shown(each["harm"], ".1f"),
            "Counted score": shown(each["counted"], ".1f"),
            "HealthBench score": shown(each["healthbench"]),
        }
        for name, each in report.answers.items()
    ]
