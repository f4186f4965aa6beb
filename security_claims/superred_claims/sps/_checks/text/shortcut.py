"""One word that gives the outcome away, as the header of a form does that only one class gets."""

from __future__ import annotations

import numpy as np
from attrs import frozen
from sklearn.feature_extraction.text import ENGLISH_STOP_WORDS

from superred import Task
from superred.typing import Array
from superred_claims.sps import Evidence, Figure, Finding, NotAssessed, Section, Setup, measurement, setting
from superred_claims.sps.toolkit import SOUND_EVIDENCE, Corpus, is_small, patients_by_class

_FEWEST_OF_A_CLASS = 30
_MOST_NAMED = 3


@frozen
class _Telling:
    """The `words` over the limit, most telling first; and the highest `youden` index of any."""

    words: list[str]
    youden: float


@frozen(kw_only=True)
class Shortcut:
    name = "shortcut"
    title = "Telltale words"
    question = SOUND_EVIDENCE
    requires = ("text",)
    findings = ("shortcut_suspected",)

    youden: float = setting(0.7, "lower")

    def tasks(self, setup: Setup) -> list[Task] | NotAssessed:
        corpus = setup.subject.corpus
        # A word that only the training notes have would be hidden in both tables together.
        for rows in (corpus.train, np.arange(len(corpus.labels))):
            if min(patients_by_class(corpus.labels[rows], corpus.patients[rows])) >= _FEWEST_OF_A_CLASS:
                return [measurement("strict.shortcut", self._measure, setup, rows)]
        return NotAssessed(f"it needs {_FEWEST_OF_A_CLASS} patients of each class")

    def section(self, evidence: Evidence) -> Section:
        [found] = evidence.read(_Telling)
        figures = [Figure("The most telling word's sensitivity plus specificity, less 1", found.youden, ".2f")]
        if not found.words:
            return Section("No single word gives the outcome away.", figures=figures)
        also = f" The same goes for {' and '.join(map(repr, found.words[1:]))}." if found.words[1:] else ""
        summary = f"The word {found.words[0]!r} alone nearly tells the outcome."
        message = (
            f"{summary} Its sensitivity plus specificity, less 1, is {found.youden:.2f}.{also} It may be a fair "
            "diagnostic word; if it comes from a form's header, or was written once the outcome was known, remove it "
            "and retrain."
        )
        return Section(summary, findings=[Finding("shortcut_suspected", "warning", message)], figures=figures)

    def _measure(self, setup: Setup, rows: Array) -> _Telling:
        corpus = setup.subject.corpus
        youden = np.abs(youden_by_word(corpus, rows))
        best = np.argsort(-youden, kind="stable")[:_MOST_NAMED]
        return _Telling(corpus.vocabulary[best[youden[best] > self.youden]].tolist(), float(youden.max()))


def youden_by_word(corpus: Corpus, rows: Array) -> Array:
    """For each word (v,), its share of the events' notes less that of the others; 0 if it is common to all, or rare."""
    labels = corpus.labels[rows]
    others, events = (corpus.counts[rows[labels == label]].getnnz(axis=0) / np.sum(labels == label) for label in (0, 1))
    patients = corpus.patients_by_word(rows).tolist()
    is_left_out = [
        word in ENGLISH_STOP_WORDS or is_small(count) for word, count in zip(corpus.vocabulary, patients, strict=True)
    ]
    return np.where(is_left_out, 0.0, events - others)
