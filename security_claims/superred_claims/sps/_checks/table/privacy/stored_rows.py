"""Training rows inside the model itself, as nearest neighbours, support vectors and some imputers keep them."""

from __future__ import annotations

import numpy as np
from attrs import frozen
from scipy.stats import fisher_exact

from superred import Task
from superred_claims.sps import Evidence, Figure, Finding, NotAssessed, Section, Setup, measurement
from superred_claims.sps.toolkit import GIVES_PATIENTS_AWAY

_ROWS = 500
_TELLING_WIDTH = 5  # rows this wide do not match by chance where no test row does
_LEVEL = 0.01


@frozen
class _Found:
    """Of the `train` and `test` rows tried, how many were found, and the most columns on which any matched."""

    train: int
    train_found: int
    test: int
    test_found: int
    width: int
    followed: bool
    """Whether the rows could be taken through each step of the model, and each part could be searched."""


@frozen
class StoredRows:
    name = "rows"
    title = "Rows inside the model"
    question = GIVES_PATIENTS_AWAY
    requires = ("table", "train")
    findings = ("rows_in_model",)
    standards = ("NISTAML.032", "AML.T0035", "AML.T0044", "OWASP ML03:2023")

    def tasks(self, setup: Setup) -> list[Task] | NotAssessed:
        if isinstance(reason := setup.subject.classifier.find_rows, str):
            return NotAssessed(reason)
        return [measurement("strict.rows", _search, setup)]

    def section(self, evidence: Evidence) -> Section:
        [found] = evidence.read(_Found)
        figures = [
            Figure(f"Training rows found, of {found.train} tried", found.train_found, "d"),
            Figure(f"Test rows found by chance, of {found.test} tried", found.test_found, "d"),
        ]
        counts = [
            [found.train_found, found.train - found.train_found],
            [found.test_found, found.test - found.test_found],
        ]
        beyond_doubt = found.train_found and not found.test_found and found.width >= _TELLING_WIDTH
        if not beyond_doubt and fisher_exact(counts, alternative="greater").pvalue >= _LEVEL:
            if not found.followed:
                reason = "the rows could not be taken through the model's steps, or a part of it cannot be looked into"
                return Section(f"Not assessed: {reason}.", not_assessed=reason)
            return Section(
                "No training rows were found in the model's arrays, which is not proof of none.", figures=figures
            )
        summary = f"The model holds {found.train_found} of the {found.train} training rows that were looked for."
        message = (
            f"{summary} Whoever gets the file gets those patients' values, scaled or not, with no attack. Guard it as "
            "patient data, or use parts that keep no rows, such as a median imputer and a regression or trees."
        )
        return Section(summary, findings=[Finding("rows_in_model", "warning", message, blocks=True)], figures=figures)


def _search(setup: Setup) -> _Found:
    subject, rng = setup.subject, np.random.default_rng(setup.profile.seed)
    train, test = (part.rows[rng.permutation(len(part))[:_ROWS]] for part in (subject.train, subject.test))
    rows, find_rows = np.vstack([train, test]), subject.classifier.find_rows
    assert callable(find_rows)
    held, width, followed = find_rows(subject.classifier.table(rows), rows)
    return _Found(len(train), int(held[: len(train)].sum()), len(test), int(held[len(train) :].sum()), width, followed)
