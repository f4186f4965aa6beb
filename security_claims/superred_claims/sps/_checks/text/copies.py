"""Test notes that are training notes, word for word or copied forward and edited."""

from __future__ import annotations

import math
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
_CONTAINED, _PARTLY = 0.8, 0.5  # of the shorter note's pairs of words
_ROWS_AT_ONCE = 5000
_SUMMARY = "{:.1%} of the test notes are copies of training notes, or nearly so."
_DOUBT = "{:.1%} of the test notes share a passage with a few training notes. These may be copies, or rarer templates."

_Pairs = set[tuple[str, str]]


@frozen(eq=False)
class _Compared:
    """Of the test rows at `positions` (m,): which are `long` enough, which `copies`, and which follow `templates`.

    The `doubtful` ones may be either.
    """

    positions: Array
    long: Array
    copies: Array
    templates: Array
    doubtful: Array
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
        faults = list(self._faults(found.copies, labels, patients, weights))
        suspect = found.copies | found.doubtful
        if not faults and not found.has_ids and any(self._faults(suspect, labels, patients, weights)):
            doubt = _DOUBT.format(np.average(suspect, weights=weights))
            return Section(doubt, unsettled=f"{doubt} The patients' ids (--patient) will show which.")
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
            next(iter(faults), _SUMMARY.format(share)),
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

    def _faults(self, copies: Array, labels: Array, patients: Array, weights: Array) -> Iterator[str]:
        """Among all notes, and in each class: oversampling before the split copies only the rarer one."""
        share = np.average(copies, weights=weights)
        if share > self.share and patient_count(patients[copies]) >= _FEWEST_COPIED:
            yield _SUMMARY.format(share)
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
        long, _, _, is_near = found[0]
        _, sure, doubtful, _ = np.any(found, axis=0)
        notes = corpus.notes[corpus.test[chosen]]
        others, events = (set(corpus.notes[corpus.train[subject.train.labels == label]]) for label in (0, 1))
        copies = sure | (doubtful & [note in others or note in events for note in notes])
        # A rare event that was oversampled before the split recurs as often as a template does.
        doubtful |= long & [note in events and note not in others for note in notes]
        return _Compared(chosen, long, copies, is_near & ~copies, doubtful & ~copies, has_ids)

    def _marks(self, corpus: Corpus, test: Array, has_ids: bool) -> tuple[Array, Array, Array, Array]:
        """Which of these rows (m,) are long enough, which are copies, which may be, and which are near to any note."""
        is_long = np.ravel(corpus.counts.sum(axis=1)) >= _FEWEST_WORDS
        train = corpus.train[is_long[corpus.train]]
        tfidf = TfidfTransformer().fit_transform(corpus.counts)
        owners, nearest = _neighbours(tfidf, train, test, corpus.patients, self.cosine)
        owners[~is_long[test]] = 0
        # Without ids, one patient's daily notes look like a small template.
        many = _TEMPLATE_PATIENTS if has_ids else max(_TEMPLATE_PATIENTS, int(_TEMPLATE_SHARE * len(train)))
        is_near = (owners > 0) & (owners < many)
        asked, is_partial = {}, np.zeros(len(test), bool)
        for row in np.flatnonzero(is_long[test] & (owners < many) & (nearest >= 0)):
            ours, theirs = (set(pairwise(words_in(note))) for note in corpus.notes[[test[row], nearest[row]]])
            shared, shorter = ours & theirs, min(len(ours), len(theirs))
            # A note that was copied forward and added to has a low cosine, but holds much of the older one.
            if is_near[row] or len(shared) >= max(_RARE_PAIRS, _PARTLY * shorter):
                asked[row] = shared, min(_RARE_PAIRS, math.ceil(_RARE_SHARE * shorter))
                is_partial[row] = not is_near[row] and len(shared) < _CONTAINED * shorter
        holders = np.zeros(len(test), int)
        holders[list(asked)] = _holders(corpus, list(asked.values()), many)
        copies = (holders > 0) & (holders < many)
        # Among stock sentences, chance gives a note several near ones about as often as one.
        if np.sum(owners[is_near] > 1) <= _SEVERAL_BY_CHANCE * is_near.sum():
            copies |= is_near
        stock = np.sum((owners + holders > 0) & ~copies)
        # Half a note may well be a template, so it counts only where it is one patient's, and templates are fewer.
        partly = copies & is_partial & (holders == 1)
        copies = (copies & ~is_partial) | (partly & (partly.sum() > stock))
        # Only ids tell a rare template from one patient's several notes. It is likely where common ones abound.
        doubtful = copies & (holders > 1)
        if not has_ids and stock <= doubtful.sum():
            doubtful &= holders >= many  # near by their cosine alone, as short forms may be by chance
        return is_long[test], copies & ~doubtful, doubtful, owners > 0


def _holders(corpus: Corpus, asked: list[tuple[_Pairs, int]], many: int) -> list[int]:
    """For each wording and number n, how many training patients have its nth rarest pair of words, up to `many`.

    Reports that are put together from stock sentences have few rare pairs, though few others have the same choice.
    """
    owners: dict[tuple[str, str], set[int]] = {pair: set() for pairs, _ in asked for pair in pairs}
    for note, patient in zip(corpus.notes[corpus.train], corpus.patients[corpus.train].tolist(), strict=True):
        for pair in owners.keys() & pairwise(words_in(note)) if owners else ():
            owners[pair].add(patient)
            if len(owners[pair]) >= many:
                del owners[pair]
    counts = [sorted(len(owners[pair]) for pair in pairs if pair in owners) for pairs, _ in asked]
    return [each[nth - 1] if len(each) >= nth else many for each, (_, nth) in zip(counts, asked, strict=True)]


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
