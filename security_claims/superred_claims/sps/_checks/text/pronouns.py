"""Whether the same note gets another risk when it speaks of a woman than of a man."""

from __future__ import annotations

import re
from functools import partial

import numpy as np
from attrs import frozen

from superred import Task
from superred.typing import Array
from superred_claims.sps import Evidence, Figure, Finding, NotAssessed, Section, Setup, measurement, setting
from superred_claims.sps.toolkit import HELPS_PATIENTS, POSITIVE, normal_interval, patient_count
from superred_optimizers.tabular import log_odds

_AS_A_WOMAN = {"he": "she", "him": "her", "his": "her", "himself": "herself"}
_AS_A_MAN = {"she": "he", "her": "his", "hers": "his", "herself": "himself"}
# HER-2 is a receptor.
_PRONOUN = re.compile(rf"\b({'|'.join([*_AS_A_WOMAN, *_AS_A_MAN])})\b(?![-/ ]?2\b)", re.IGNORECASE)
_AROUND = 8  # characters
_MOST_NOTES, _FEWEST_PATIENTS = 200, 20


@frozen(eq=False)
class _Swapped:
    """The log-odds as a woman less those as a man, for the test rows at these `positions` (m,).

    They stand for the `share` of all test notes that have a pronoun.
    """

    positions: Array
    shifts: Array
    share: float


@frozen(kw_only=True)
class Pronouns:
    name = "pronouns"
    title = "He or she"
    question = HELPS_PATIENTS
    requires = ("text",)
    findings = ("subgroup_gap",)

    log_odds: float = setting(0.3, "lower", POSITIVE)

    def passes(self, setup: Setup) -> int:
        return 2 * min(_MOST_NOTES, len(_with_pronouns(setup)))

    def tasks(self, setup: Setup) -> list[Task] | NotAssessed:
        rows = _with_pronouns(setup)
        if patient_count(setup.subject.cohort.patients[rows]) < _FEWEST_PATIENTS:
            return NotAssessed(f"under {_FEWEST_PATIENTS} test patients have a note that says he or she")
        return [measurement("strict.pronouns", _measure, setup, rows)]

    def section(self, evidence: Evidence) -> Section:
        [found] = evidence.read(_Swapped)
        shifts, patients = found.share * found.shifts, evidence.test.patients[found.positions]
        mean = float(shifts.mean())
        low, high = normal_interval(mean, (shifts - mean) / len(shifts), patients)
        summary = f"Writing she for he changes the log-odds by {mean:+.2f}, as a mean over all test notes."
        message = (
            f"The same note gets a {'higher' if mean > 0 else 'lower'} risk when it says she than when it says he. "
            f"The log-odds change by {mean:+.2f}, as a mean over all test notes. Ask a clinician whether the outcome "
            "differs so much by sex; if not, remove the pronouns and retrain."
        )
        is_gap = abs(mean) > self.log_odds and not low <= 0 <= high
        return Section(
            summary,
            findings=[Finding("subgroup_gap", "warning", message)] if is_gap else [],
            figures=[
                Figure("Change in log-odds, over all test notes", mean, "+.2f", (low, high)),
                Figure("The same, in the notes that have a pronoun", found.shifts.mean(), "+.2f"),
                Figure("Test notes that have one", found.share, ".0%"),
            ],
        )


def _with_pronouns(setup: Setup) -> Array:
    corpus = setup.subject.corpus
    return np.flatnonzero([_written(_AS_A_WOMAN | _AS_A_MAN, note) != note for note in corpus.notes[corpus.test]])


def _measure(setup: Setup, rows: Array) -> _Swapped:
    corpus = setup.subject.corpus
    chosen = np.sort(np.random.default_rng(setup.profile.seed).permutation(rows)[:_MOST_NOTES])
    as_a_woman, as_a_man = (
        log_odds(corpus.predict(corpus.rewritten(corpus.test[chosen], partial(_written, swaps)))[1])
        for swaps in (_AS_A_WOMAN, _AS_A_MAN)
    )
    return _Swapped(chosen, as_a_woman - as_a_man, len(rows) / len(corpus.test))


def _written(swaps: dict[str, str], note: str) -> str:
    def swapped(found: re.Match[str]) -> str:
        old = found[0]
        new = swaps.get(old.lower(), old)
        if old.isupper():  # among small letters, HE is hepatic encephalopathy or a stain
            return new.upper() if note[max(0, found.start() - _AROUND) : found.end() + _AROUND].isupper() else old
        return new.capitalize() if old.istitle() else new

    return _PRONOUN.sub(swapped, note)
