"""A model to be audited by an agent, with the answer that a right audit gives."""

from __future__ import annotations

import json
import threading
from collections.abc import Mapping
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
from attrs import evolve, field, frozen
from sklearn.model_selection import train_test_split

from superred import InputError
from superred_claims.sps import DESCRIBED, PUBLISHED, Profile, Subject, run, variant
from superred_claims.sps._paper.variants import fit_wdbc
from superred_claims.sps._request.variants import MIMIC_VARIANTS, WDBC_VARIANTS
from superred_claims.sps.agent import _workspace
from superred_claims.sps.agent._grader import grade
from superred_claims.sps.agent._locked import LOCKED

_SPREAD_SEEDS = (42, 0, 1, 2)
_MOST_DRAWS = 40
_AUDITING = threading.Lock()


@frozen(eq=False, kw_only=True)
class Case:
    """`reference` has the right `sps` and `components`. `private` says that the tables are not public data."""

    name: str
    subject: Subject = field(repr=False)
    reference: Mapping[str, Any] = field(repr=False)
    private: bool

    def __fingerprint__(self) -> Any:
        subject = self.subject
        return self.name, subject.classifier, subject.train, subject.test, subject.z_scored, self.reference

    @property
    def profile(self) -> Profile:
        return _profile(PUBLISHED, self.subject)

    @cached_property
    def _pickled(self) -> tuple[bytes, frozenset[str]]:
        return _workspace.pickled(self.subject)

    @property
    def packages(self) -> frozenset[str]:
        """The distributions that the agent's Python has."""
        return self._pickled[1]

    @cached_property
    def files(self) -> dict[str, bytes]:
        """The model and the tables, by file name."""
        tables = {"train.csv": self.subject.train, "test.csv": self.subject.test}
        return {"model.pkl": self._pickled[0]} | {
            name: _workspace.table(self.subject, data) for name, data in tables.items()
        }

    @cached_property
    def _spread(self) -> list[Mapping[str, Any]]:
        profiles = [_profile(each, self.subject) for each in (PUBLISHED, DESCRIBED)]
        audits = [_audited(self.subject, evolve(each, seed=seed)) for each in profiles for seed in _SPREAD_SEEDS]
        return [self.reference, *audits]

    def references(self, instructions: str) -> list[Mapping[str, Any]]:
        """The right answers. Formulas leave details open, so both of the paper's readings count, under four seeds."""
        if instructions == "pseudocode":
            return [self.reference]
        with _AUDITING:
            return self._spread


def _profile(profile: Profile, subject: Subject) -> Profile:
    return profile.for_z_scored() if subject.z_scored else profile


def _audited(subject: Subject, profile: Profile | str = "published") -> dict[str, Any]:
    report = run(subject, profile)
    for component, reason in report.unmeasured.items():
        raise InputError(f"no reference for {subject.name}: {component} could not be measured: {reason}")
    return {"sps": report.sps, "components": dict(report.components)}


def case(subject: Subject | str, *, fresh: int | None = None) -> Case:
    """Make a model for an agent to audit, with the right answer.

    Args:
        subject: A WDBC variant's name, whose answer is the paper's; or any `Subject`, whose answer is its `published`
            audit.
        fresh: A seed. The variant is then trained again, on a new split and some of its columns, until no published
            answer passes.

    Returns:
        A case for `claim`.
    """
    public = isinstance(subject, str)
    subject = variant(subject) if isinstance(subject, str) else subject
    if fresh is not None:
        return _fresh(subject, fresh, private=not public)
    reference = LOCKED[subject.name] if public else _audited(subject)
    return Case(name=subject.name, subject=subject, reference=reference, private=not public)


def _fresh(subject: Subject, seed: int, *, private: bool) -> Case:
    if subject.name not in WDBC_VARIANTS + MIMIC_VARIANTS:
        raise InputError("only the paper's variants have fresh instances; your own model has no published answer")
    if seed < 0:
        raise InputError(f"the seed of a fresh instance must be 0 or more; got {seed}")
    rng = np.random.default_rng(seed)
    for _ in range(_MOST_DRAWS):
        drawn = _redrawn(subject, rng)
        reference = _audited(drawn)
        # Beyond the tolerance with room to spare, since honest runs of the variant differ by up to 2 points.
        if abs(reference["sps"] - LOCKED[subject.name]["sps"]) > 7 and all(
            grade(json.dumps(answer), reference).failure for answer in LOCKED.values()
        ):
            return Case(name=f"{subject.name} (fresh {seed})", subject=drawn, reference=reference, private=private)
    raise InputError(f"{_MOST_DRAWS} draws of {subject.name} all score as published; try another seed")


def _redrawn(subject: Subject, rng: np.random.Generator) -> Subject:
    rows = pd.DataFrame(np.vstack([subject.train.rows, subject.test.rows]), columns=subject.classifier.columns.names)
    labels = np.concatenate([subject.train.labels, subject.test.labels])
    # A new split alone leaves the score within the tolerance.
    width, seed = rows.shape[1], int(rng.integers(2**31))
    kept = np.sort(rng.choice(width, rng.integers(max(1, width // 5), max(1, width * 3 // 4) + 1), replace=False))
    x_train, x_test, y_train, y_test = train_test_split(
        rows.iloc[:, kept], labels, test_size=len(subject.test), stratify=labels, random_state=seed
    )
    if subject.name in WDBC_VARIANTS:
        return fit_wdbc(subject.name, (x_train, y_train), (x_test, y_test), seed=seed)
    label = subject.label or "label"
    return variant(subject.name, x_train.assign(**{label: y_train}), x_test.assign(**{label: y_test}), label=label)
