"""What everyday differences in writing do to the events that a model catches. These are figures, with no limit."""

from __future__ import annotations

import re
import textwrap
from collections.abc import Callable
from functools import partial

import numpy as np
from attrs import frozen

from superred import Task
from superred.notes import edited, places_in
from superred.typing import Array
from superred_claims.sps import Evidence, Figure, NotAssessed, Section, Setup, measurement, setting
from superred_claims.sps._checks.text.shortcut import youden_by_word
from superred_claims.sps.toolkit import EMPTY, SURVIVES_ERRORS, patient_count, share_interval
from superred_optimizers.tabular import log_odds

_MOST_EVENTS, _FEWEST_PATIENTS = 100, 10
_MISTYPED_SHARE, _LINE_WIDTH = 0.05, 60
_HEADER = "GENERAL HOSPITAL\nClinical documentation, final version\n\n"
_FOOTER = "\n\nSigned electronically. This document is confidential, and is meant only for those involved in care."
_FEWEST_FOR_A_FRAME = 200  # characters; a header would dwarf a shorter note
_SECTION_END = re.compile(r"\n\s*\n|(?<=[.。])\s+")
_NEGATED_WORDS, _NEGATED_NOTES = 4, 10


def _mistyped(rng: np.random.Generator, note: str) -> str:
    return edited(note, {each: each.mistyped(rng) for each in places_in(note) if rng.random() < _MISTYPED_SHARE})


def _abbreviated(note: str) -> str:
    return edited(note, {each: each.abbreviation for each in places_in(note) if each.abbreviation})


def _reordered(note: str) -> str:
    parts = _SECTION_END.split(note)
    middle = len(parts) // 2
    return " ".join([*parts[middle:], *parts[:middle]]) if middle else note


def _framed(header: str, footer: str, note: str) -> str:
    return note if len(note) < _FEWEST_FOR_A_FRAME else header + note + footer


def _edits(rng: np.random.Generator) -> dict[str, Callable[[str], str]]:
    return {
        "upper case": str.upper,
        "new line breaks": partial(textwrap.fill, width=_LINE_WIDTH, break_long_words=False, break_on_hyphens=False),
        "typing errors": partial(_mistyped, rng),
        "abbreviations": _abbreviated,
        "another order": _reordered,
        "a header": partial(_framed, _HEADER, ""),
        "a footer": partial(_framed, "", _FOOTER),
    }


@frozen(eq=False)
class _Effects:
    """By each edit that changed any, which of the caught events at these `positions` (m,) it `lost`.

    `negated` is how far "No evidence of X" raises the log-odds, as a share of how far "Evidence of X" does.
    """

    positions: Array
    lost: dict[str, Array]
    negated: float | None


@frozen(kw_only=True)
class Edits:
    name = "edits"
    title = "Everyday edits"
    question = SURVIVES_ERRORS
    requires = ("text",)
    findings = ()

    notable: float = setting(0.2, "neither")
    """Refitting on a bootstrap sample alone loses up to 16% of the caught events."""

    def passes(self, setup: Setup) -> int:
        edits = _edits(np.random.default_rng())
        return len(edits) * len(_caught(setup)) + _NEGATED_NOTES * (1 + 2 * _NEGATED_WORDS)

    def tasks(self, setup: Setup) -> list[Task] | NotAssessed:
        if patient_count(setup.subject.cohort.patients[_caught(setup)]) < _FEWEST_PATIENTS:
            return NotAssessed(f"it catches under {_FEWEST_PATIENTS} test patients with the event")
        return [measurement("strict.edits", _measure, setup)]

    def section(self, evidence: Evidence) -> Section:
        [found] = evidence.read(_Effects)
        weights, patients = evidence.test.weights[found.positions], evidence.test.patients[found.positions]
        shares = {edit: float(np.average(lost, weights=weights)) for edit, lost in found.lost.items()}
        figures = [
            Figure(f"Caught events lost to {edit}", shares[edit], ".0%", share_interval(lost, weights, patients))
            for edit, lost in found.lost.items()
        ]
        notable = [f"{share:.0%} to {edit}" for edit, share in shares.items() if share > self.notable]
        summary = f"No everyday edit loses over {max(shares.values(), default=0):.0%} of the events that it catches."
        if notable:
            summary = f"Of the events that it catches, it loses {', and '.join(notable)}."
        if not shares:
            summary = "No everyday edit applies to these notes."
        return Section(
            summary,
            figures=[
                *figures,
                Figure('The effect of "no evidence of X", beside "evidence of X"', found.negated, ".0%"),
            ],
            notes=[f"Each edit was made to {len(weights):,} test events that raise an alert."],
            details={"edits": {"lost": shares, "negated": found.negated}},
            judged=False,
        )


def _caught(setup: Setup) -> Array:
    cohort = setup.subject.cohort
    caught = np.flatnonzero((cohort.labels == 1) & (cohort.predicted == 1))
    return np.sort(np.random.default_rng(setup.profile.seed).permutation(caught)[:_MOST_EVENTS])


def _measure(setup: Setup) -> _Effects:
    corpus, caught, lost = setup.subject.corpus, _caught(setup), {}
    rows = corpus.test[caught]
    for name, edit in _edits(np.random.default_rng(setup.profile.seed)).items():
        table = corpus.rewritten(rows, edit)
        if not table.equals(corpus.table(rows)):
            lost[name] = corpus.predict(table)[0] == 0
    return _Effects(caught, lost, _negated(setup))


def _negated(setup: Setup) -> float | None:
    """X is each of the few words that go most with the event. It is put first, where any model reads it."""
    corpus = setup.subject.corpus
    youden = youden_by_word(corpus, np.arange(len(corpus.labels)))
    best = np.argsort(-youden, kind="stable")[:_NEGATED_WORDS]
    words = [word for word in corpus.vocabulary[best[youden[best] > 0]] if word != EMPTY]
    others = corpus.test[corpus.labels[corpus.test] == 0]
    rows = np.random.default_rng(setup.profile.seed).permutation(others)[:_NEGATED_NOTES]
    notes = list(corpus.table(rows)[corpus.columns[0]])

    def mean_log_odds(openings: list[str]) -> float:
        written = [opening + note for opening in openings for note in notes]
        return float(log_odds(corpus.predict(corpus.with_notes(np.tile(rows, len(openings)), written))[1]).mean())

    if not words:
        return None
    plain = mean_log_odds([""])
    stated, negated = (mean_log_odds([f"{lead} of {word}. " for word in words]) for lead in ("Evidence", "No evidence"))
    return (negated - plain) / (stated - plain) if stated > plain else None
