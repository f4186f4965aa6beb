"""Test notes that are training notes, word for word or copied forward and edited."""

from __future__ import annotations

from collections.abc import Iterator
from itertools import pairwise
from typing import Any

import numpy as np
from attrs import evolve, frozen
from sklearn.feature_extraction.text import TfidfTransformer

from superred import Task
from superred.typing import Array
from superred_claims.sps import Evidence, Figure, Finding, Section, Setup, measurement, setting
from superred_claims.sps.toolkit import (
    SOUND_EVIDENCE,
    Corpus,
    patient_count,
    sample_weights,
    share_interval,
    stratified,
    words_in,
)

_FEWEST_WORDS = 10  # shorter notes are stock phrases, which recur
_FEWEST_TELLING = 0.25  # as a share of the test notes
_MOST_NOTES, _FEWEST_OF_A_CLASS = 1000, 300
_FEWEST_PATIENTS, _FEWEST_COPIED = 20, 3
_TEMPLATE_PATIENTS, _TEMPLATE_SHARE = 11, 0.01
_RARE_PAIRS, _RARE_SHARE = 20, 0.5  # of a note's pairs of words; one unusual stock sentence has fewer
_SEVERAL_BY_CHANCE = 0.2
_CONTAINED = 0.8  # of the shorter note's pairs of words
_ROWS_AT_ONCE = 5000

_Pairs = set[tuple[str, str]]


@frozen(eq=False)
class _Compared:
    """Of the test rows at `positions` (m,): which are `long` enough, which `copies`, and which follow `templates`."""

    positions: Array
    long: Array
    copies: Array
    templates: Array
    has_ids: bool


@frozen(kw_only=True)
class NoteCopies:
    name = "note_copies"
    title = "Copied notes"
    question = SOUND_EVIDENCE
    requires = ("text", "train")
    findings = ("train_test_overlap",)

    cosine: float = setting(0.8, "lower")
    share: float = setting(0.05, "lower")

    def tasks(self, setup: Setup) -> list[Task]:
        return [measurement("strict.note_copies", self._compare, setup)]

    def section(self, evidence: Evidence) -> Section:
        [found], test = evidence.read(_Compared), evidence.test
        labels, patients = test.labels[found.positions], test.patients[found.positions]
        weights = sample_weights(test.labels, found.positions)
        share, bounds = np.average(found.copies, weights=weights), share_interval(found.copies, weights, patients)
        summary = f"{share:.1%} of the test notes are copies of training notes, or nearly so."
        faults = [summary] if share > self.share and patient_count(patients[found.copies]) >= _FEWEST_COPIED else []
        faults += self._in_one_class(found.copies, labels, patients)
        telling = found.long & ~found.templates
        is_mostly_stock = np.average(telling, weights=weights) < _FEWEST_TELLING
        if not faults and (is_mostly_stock or patient_count(patients[telling]) < _FEWEST_PATIENTS):
            reason = (
                f"too few test notes have {_FEWEST_WORDS} words or more and follow no template; others recur by chance"
            )
            if found.templates.any() and not found.has_ids:
                reason += ", and without --patient a patient's many notes look like a template"
            return Section(f"Not assessed: {reason}.", not_assessed=reason)
        advice = "The model will do worse on new patients. Split by patient before any resampling, and retrain."
        if not found.has_ids:
            advice = f"If they only follow templates, the patients' ids (--patient) will show it. {advice}"
        findings = [
            Finding("train_test_overlap", "severe", f"{fault} {advice}", rules_out=True) for fault in faults[:1]
        ]
        return Section(
            next(iter(faults), summary),
            findings=findings,
            figures=[
                Figure("Test notes with a near copy in training", share, ".1%", bounds),
                Figure("Test notes that follow a common template", np.average(found.templates, weights=weights), ".1%"),
            ],
            notes=[
                f"{found.long.sum():,} test notes of {_FEWEST_WORDS} words or more were set beside each training note. "
                f"A near copy has a TF-IDF cosine of {self.cosine:g} or more, or one holds most of the other."
            ],
            details={"note_copies": {"share": float(share), "test_rows": (found.positions[found.copies] + 1).tolist()}},
        )

    def _in_one_class(self, copies: Array, labels: Array, patients: Array) -> Iterator[str]:
        """Oversampling before the split copies only the rarer class."""
        for label, notes in enumerate(("test notes without the event", "test events' notes")):
            own = labels == label
            if patient_count(patients[own & copies]) < _FEWEST_COPIED:
                continue
            if share_interval(copies[own], np.ones(own.sum()), patients[own])[0] > 2 * self.share:
                yield f"{copies[own].mean():.0%} of the {notes} are copies of training notes, or nearly so."

    def _compare(self, setup: Setup) -> _Compared:
        subject, corpus = setup.subject, setup.subject.corpus
        chosen = stratified(subject.test.labels, _MOST_NOTES, setup.profile.seed, at_least=_FEWEST_OF_A_CLASS)
        has_ids = subject.patients is not None and subject.ids_in_both
        # A new plan would hide a history that was copied forward beside it.
        apart = [evolve(corpus, columns=[name]) for name in corpus.columns if len(corpus.columns) > 1]
        found = [self._marks(each, corpus.test[chosen], has_ids) for each in (corpus, *apart)]
        long, _, is_near = found[0]
        copies = np.any([copied for _, copied, _ in found], axis=0)
        return _Compared(chosen, long, copies, is_near & ~copies, has_ids)

    def _marks(self, corpus: Corpus, test: Array, has_ids: bool) -> tuple[Array, Array, Array]:
        """Which of these rows (m,) are long enough, which are copies, and which are near to any training note."""
        is_long = np.ravel(corpus.counts.sum(axis=1)) >= _FEWEST_WORDS
        train = corpus.train[is_long[corpus.train]]
        tfidf = TfidfTransformer().fit_transform(corpus.counts)
        owners, nearest = _neighbours(tfidf, train, test, corpus.patients, self.cosine)
        owners[~is_long[test]] = 0
        # Without ids, one patient's daily notes look like a small template.
        many = _TEMPLATE_PATIENTS if has_ids else max(_TEMPLATE_PATIENTS, _TEMPLATE_SHARE * len(train))
        copies = (owners > 0) & (owners < many)
        # Among stock sentences, chance gives a note several near ones about as often as one.
        if np.sum(owners[copies] > 1) > _SEVERAL_BY_CHANCE * copies.sum():
            copies[copies] = _are_rare(corpus, [_pairs(note) for note in corpus.notes[test[copies]]], many)
        # A note that was copied forward and added to has a low cosine, but holds the older one.
        apart = np.flatnonzero(is_long[test] & (owners == 0) & (nearest >= 0))
        carried = {row: _carried(*corpus.notes[[test[row], nearest[row]]]) for row in apart}
        if carried := {row: pairs for row, pairs in carried.items() if pairs}:
            copies[list(carried)] = _are_rare(corpus, list(carried.values()), many)
        return is_long[test], copies, owners > 0


def _pairs(note: str) -> _Pairs:
    return set(pairwise(words_in(note)))


def _carried(one: str, other: str) -> _Pairs:
    """The pairs of words that two notes share, if they are many and nearly all of the shorter note's; else none."""
    first, second = _pairs(one), _pairs(other)
    shared = first & second
    return shared if len(shared) >= max(_RARE_PAIRS, _CONTAINED * min(len(first), len(second))) else set()


def _are_rare(corpus: Corpus, asked: list[_Pairs], many: float) -> list[bool]:
    """Whether much of each wording is such as some training patients have, but not `many`.

    Reports that are put together from stock sentences have little, though few others may have the same choice of them.
    """
    owners: dict[tuple[str, str], set[int]] = {pair: set() for pairs in asked for pair in pairs}
    for note, patient in zip(corpus.notes[corpus.train], corpus.patients[corpus.train].tolist(), strict=True):
        for pair in owners.keys() & pairwise(words_in(note)):
            owners[pair].add(patient)
            if len(owners[pair]) >= many:
                del owners[pair]
    rare = {pair for pair, patients in owners.items() if patients}
    return [len(pairs & rare) >= min(_RARE_PAIRS, _RARE_SHARE * len(pairs)) for pairs in asked]


def _neighbours(tfidf: Any, train: Array, test: Array, patients: Array, cosine: float) -> tuple[Array, Array]:
    """For each of the `test` rows (m,), how many patients have a row of `train` near it; and the nearest, or -1."""
    words = np.unique(tfidf[test].indices)
    asked = tfidf[test][:, words].T.toarray(order="C")
    near: list[set[int]] = [set() for _ in test]
    nearest, highest = np.full(len(test), -1), np.zeros(len(test))
    for start in range(0, len(train), _ROWS_AT_ONCE):
        rows = train[start : start + _ROWS_AT_ONCE]
        cosines = tfidf[rows][:, words] @ asked
        is_near, best = cosines >= cosine, cosines.max(axis=0)
        nearest = np.where(best > highest, rows[cosines.argmax(axis=0)], nearest)
        highest = np.maximum(best, highest)
        for note in np.flatnonzero(is_near.any(axis=0)):
            near[note].update(patients[rows[is_near[:, note]]].tolist())
    return np.array(list(map(len, near)), int), nearest
