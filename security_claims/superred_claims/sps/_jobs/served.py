"""The audit of a service, where each row costs: a smaller attack, and a forecast of the rows to be sent."""

from __future__ import annotations

from attrs import evolve

from superred_claims.sps._checks.table.attacks.tasks import SIDE_EFFORT
from superred_claims.sps._engine.audit_tasks import forecast_passes
from superred_claims.sps._engine.check import Setup
from superred_claims.sps._engine.profile import STRICT, StrictProfile
from superred_claims.sps._paper.profiles import Profile
from superred_claims.sps._subjects.cohort import Audited
from superred_claims.sps._subjects.table.subject import Subject

SERVED = evolve(STRICT, search_queries=500, boundary_queries=200, curve=())
"""As many patients are attacked as ever, each with fewer queries, and only at the stated tolerance."""

_FAULTS_BY_COLUMN = 7  # each kind of data fault, a wrong step, and the shuffle that measures reliance
_ASKED_BY_COLUMN = 600  # whether the model uses it, and what it has learned of it
_SCANNED_COLUMNS, _SCANNED_BY_COLUMN = 30, 600  # for a backdoor
_MEMBERSHIP_ATTACKS = 3
_FEW_MORE = 5000  # the checks of scaling and of batches


def rows_forecast(subject: Subject, profile: Profile | StrictProfile) -> int:
    """About the most rows that the built-in checks send. An attack on a row stops early when it gains no more."""
    test = len(subject.test)
    if isinstance(profile, StrictProfile) and subject.texts:
        return int(float(f"{_of_text(Setup(subject, profile)):.2g}"))
    if isinstance(profile, StrictProfile) and profile.only:
        return int(float(f"{_of_the_clinical_answer(subject):.2g}"))
    paper = profile.published if isinstance(profile, StrictProfile) else profile
    rows = 3 * test + 3 * paper.fgsm_rows + 2 * paper.membership_rows + paper.walk_rows * (paper.walk_steps + 3)
    if isinstance(profile, StrictProfile):
        rows += _of_strict(Setup(subject, profile))
    return int(float(f"{rows:.2g}"))


def _of_text(setup: Setup) -> int:
    subject = setup.subject
    of_privacy = len(setup.pool.member) if len(subject.train) and not setup.profile.only else 0
    return 2 * len(subject.test) + of_privacy + forecast_passes(setup)


def _of_the_clinical_answer(subject: Subject) -> int:
    return 2 * len(subject.test) + len(subject.classifier.columns.names) * _ASKED_BY_COLUMN + _FEW_MORE


def _of_strict(setup: Setup) -> int:
    profile, test, (train, width) = setup.profile, len(setup.subject.test), map(int, setup.subject.train.rows.shape)
    attacked = len(setup.attacked)
    side = attacked * len(profile.curve) + min(test, profile.published.fgsm_rows)
    rows = attacked * (2 * profile.search_queries + profile.boundary_queries + 2 * width)
    rows += int(side * (SIDE_EFFORT * profile.search_queries + 2))
    rows += len(setup.probed) * width * _FAULTS_BY_COLUMN + _of_the_clinical_answer(setup.subject)
    rows += min(width, _SCANNED_COLUMNS) * _SCANNED_BY_COLUMN
    return rows + _MEMBERSHIP_ATTACKS * (min(train, profile.membership_rows) + min(test, profile.membership_rows))


def smaller_attack(subject: Audited, profile: Profile | StrictProfile) -> list[str]:
    """A note for the report, if a service got a smaller attack than a file would."""
    if not (isinstance(subject, Subject) and subject.classifier.adapted.quota and isinstance(profile, StrictProfile)):
        return []
    is_whole = profile.search_queries >= STRICT.search_queries and profile.boundary_queries >= STRICT.boundary_queries
    if is_whole or profile.only or subject.texts:
        return []
    return [
        "To send the service fewer rows, the attack was made smaller, which can only flatter the model. For the full "
        f"one, add --set search_queries={STRICT.search_queries} --set boundary_queries={STRICT.boundary_queries}."
    ]
