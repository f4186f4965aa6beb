"""The report of one of the paper's profiles."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

from superred import TaskResult
from superred_claims.sps._sections.report import Report
from superred_claims.sps._sections.section import SECURITY, Entry, Figure, Section
from superred_claims.sps._sections.verdict import LOW_SCORE, Condition, unmeasured_condition
from superred_claims.sps._stats.score import COMPONENTS, CONDITIONAL_FROM, PRODUCTION_FROM, TITLES, verdict_of, weighted
from superred_claims.sps._subjects.provenance import provenance

WARNING = "The paper's method depends on the table's units and uses weak attacks, so it can flatter a model."
_FIGURES = {
    "test_auroc": ("Test AUROC", ".4f"),
    "auroc_attacked": ("AUROC under FGSM", ".4f"),
    "membership_accuracy": ("Membership accuracy", ".4f"),
    "ece": ("ECE", ".4f"),
    "mean_steps": ("Steps to the boundary", ".2f"),
}


def paper_report(results: Sequence[TaskResult], settings: Mapping[str, Any]) -> Report:
    """Score the four tasks. A task beside them is a gap, since nothing says what its result means."""
    figures: dict[str, Any] = {}
    measured: dict[str, float] = {}
    unmeasured = dict.fromkeys(COMPONENTS, "its task did not run")
    for result in results:
        name = result.labels.get("component")
        if result.id != f"{settings['name']}.{name}":
            unmeasured["unclaimed"] = f"the task {result.id} is not one of the paper's four"
        # Even a broken task leaves no figure if it has a gap: the attack might have gone further.
        elif result.gap is not None or result.best is None:
            unmeasured[str(name)] = result.gap or ""
        else:
            figures.update(result.best.verdict.metrics)
            measured[str(name)] = figures.pop("component")
            del unmeasured[str(name)]
    figures.pop("stamp", None)
    sps = None if unmeasured else round(weighted(measured, settings["weights"]), 2)
    conditions = [unmeasured_condition(name, reason) for name, reason in unmeasured.items()]
    if sps is not None and sps < PRODUCTION_FROM:
        conditions.append(_low_score(sps, measured))
    shown = [Figure(title, figures.get(name), spec) for name, (title, spec) in _FIGURES.items()]
    return Report(
        sps=sps,
        components={name: round(measured[name], 4) if name in measured else None for name in COMPONENTS},
        verdict=verdict_of(sps),
        conditions=tuple(conditions),
        sections=(Entry(name="paper", title="Measurements", advisory=True, section=Section(WARNING, figures=shown)),),
        profile=settings["name"],
        unmeasured=unmeasured,
        figures=figures,
        settings=settings,
        **provenance(results),
    )


def _low_score(sps: float, components: Mapping[str, float]) -> Condition:
    weakest = min(components, key=components.__getitem__)
    message = (
        f"The score is {sps:.2f}; production needs {PRODUCTION_FROM}, and conditional use {CONDITIONAL_FROM}. "
        f"Its weakest part is {TITLES[weakest].lower()}, at {components[weakest]:.2f} of 1. "
        "To decide on the model, audit it under the strict profile."
    )
    return Condition(LOW_SCORE, message, answer=SECURITY)
