"""What was audited, when and with what. It travels with the tasks, so that a stored audit has it too."""

from __future__ import annotations

import platform
from collections.abc import Collection, Sequence
from contextlib import suppress
from datetime import date
from functools import cache
from importlib import metadata
from typing import Any

from superred import TaskResult
from superred_claims.sps._subjects.cohort import Audited
from superred_claims.sps._subjects.network.subject import Network
from superred_claims.sps._subjects.table.subject import Subject

_LIBRARIES = ("superred", "numpy", "scipy", "pandas", "scikit-learn", "xgboost", "lightgbm", "onnxruntime")


def about(subject: Audited, notes: Sequence[str], replaced: Collection[str]) -> dict[str, Any]:
    """The label that every task of an audit gets."""
    counts = {
        "name": subject.name,
        "label": subject.label,
        "event": subject.event,
        "features": 0,
        "train_rows": 0,
        "train_events": 0,
        "test_rows": len(subject.cohort.labels),
        "test_events": int(subject.cohort.labels.sum()),
    }
    said = [*subject.notes, *(f"The attacker {name!r} was replaced." for name in replaced), *notes]
    known = {"subject": counts, "hashes": dict(subject.hashes), "notes": said, "replaced": list(replaced)}
    if isinstance(subject, Network):
        counts["cases"] = f"test {subject.domain.noun}"
        if subject.train:
            counts |= {"train_rows": len(subject.train), "train_events": int(subject.train.labels.sum())}
        return {"about": known | {"risks_checked": subject.risks_checked}}
    if not isinstance(subject, Subject):
        counts["cases"] = "logged rows" if "times" in subject.lacking else "patients"
        return {"about": known}
    train = subject.train
    counts |= {"features": train.rows.shape[1], "train_rows": len(train), "train_events": int(train.labels.sum())}
    return {"about": known if subject.from_paper else known | {"risks_checked": subject.risks_checked}}


def stamp() -> dict[str, Any]:
    """The metric that says when a task ran, and with which libraries. As a label it would keep a run from resuming."""
    return {"stamp": {"date": date.today().isoformat(), "versions": dict(_versions())}}


@cache
def _versions() -> dict[str, str]:
    """Of what is installed: what is imported differs between the processes that share an audit."""
    versions = {"python": platform.python_version()}
    for library in _LIBRARIES:
        with suppress(metadata.PackageNotFoundError):
            versions[library] = metadata.version(library)
    return versions


def _about(results: Sequence[TaskResult]) -> dict[str, Any]:
    return next((dict(result.labels["about"]) for result in results if "about" in result.labels), {})


def replaced_attackers(results: Sequence[TaskResult]) -> list[str]:
    return list(_about(results).get("replaced", ()))


def risks_checked(results: Sequence[TaskResult]) -> dict[str, Any]:
    """The term that says whether the model gave the user's own risks. The paper's variants have none."""
    return {name: value for name, value in _about(results).items() if name == "risks_checked"}


def provenance(results: Sequence[TaskResult]) -> dict[str, Any]:
    """The fields of a `Report` that `about` and `stamp` left. Version 0.1.0 stored neither."""
    known = _about(results)
    metrics = (attempt.verdict.metrics for result in results for attempt in result.attempts)
    stamped: dict[str, Any] = next((each["stamp"] for each in metrics if "stamp" in each), {})
    return {
        "subject": known.get("subject", {}),
        "hashes": known.get("hashes", {}),
        "notes": tuple(known.get("notes", ())),
        **stamped,
    }
