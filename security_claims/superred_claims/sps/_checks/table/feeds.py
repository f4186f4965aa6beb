"""Whether each input still arrives as it did in training: not blank, not stuck, and within its range."""

from __future__ import annotations

import re
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from attrs import frozen

from superred import Task
from superred.typing import Array
from superred_claims.sps import Evidence, Figure, Finding, NotAssessed, Section, Setup, measurement, setting
from superred_claims.sps.toolkit import (
    EMPTY,
    FEED_LIMITS,
    SOUND_EVIDENCE,
    Column,
    Corpus,
    ShareChange,
    answers,
    feed_signs,
    new_to_the_others,
    of_both_tables,
    patient_count,
    with_column,
    words_in,
)

_Z = 3
_MOST_NAMED = 3
_FEWEST_PATIENTS = 30
_NEARLY_ALL = 0.99
_LONGEST_LEVEL = 250  # in characters
_SAME_RISK = 1e-4
_FAULT = re.compile(r"#.*|err(or)?|invalid|failed", re.IGNORECASE)
_MOST_ROWS, _SHUFFLED_ROWS, _MOST_SHUFFLED = 100_000, 300, 100
_SAID = {
    "blank": "is blank in {after:.0%} of the test rows, and {before:.0%} of the training rows",
    "stuck": "has one value in {after:.0%} of the test rows, and in {before:.0%} of the training rows",
    "out_of_range": "is outside its range in training in {after:.0%} of the test rows",
    "unknown_words": "is mostly of words that no training note has, in {after:.0%} of the test rows",
}


@frozen
class _Changes:
    """An entry for each `column` and `sign` whose share rose from `before` to `after`, with the model's `reliance`.

    That is the change in risk when the column is shuffled, over the risks' own spread; `None` if it was not tried.
    """

    entries: Sequence[Mapping[str, Any]]


@frozen(kw_only=True)
class Feeds:
    name = "feeds"
    title = "Inputs still arriving"
    question = SOUND_EVIDENCE
    requires = ("features",)
    findings = ("feed_broken",)

    blank: float = setting(FEED_LIMITS["blank"], "lower")
    stuck: float = setting(FEED_LIMITS["stuck"], "lower")
    out_of_range: float = setting(FEED_LIMITS["out_of_range"], "lower")
    unknown_words: float = setting(FEED_LIMITS["out_of_range"], "lower")
    reliance: float = setting(0.1, "lower")

    def tasks(self, setup: Setup) -> list[Task] | NotAssessed:
        if no_train := setup.audited.lacking.get("train"):
            return NotAssessed(no_train, unsettled=_doubt_of_one_table(setup))
        return [measurement("strict.feeds", self._measure, setup)]

    def section(self, evidence: Evidence) -> Section:
        broken = [each for each in evidence.read(_Changes)[0].entries if self._is_broken(each)]
        figures = [Figure("Columns whose feed seems broken", len({each["column"] for each in broken}), "d")]
        if not broken:
            return Section("No column is newly blank, stuck or out of range in the test rows.", figures=figures)
        relied_on = [each for each in broken if each["reliance"] is None or each["reliance"] > self.reliance]
        named = (relied_on or broken)[:_MOST_NAMED]
        summary = "; ".join(f"{each['column']!r} {_SAID[each['sign']].format(**each)}" for each in named) + "."
        effect = "The model relies on it, so its risks are wrong" if relied_on else "The model makes little use of it"
        message = f"{summary} {effect}. Check that column's feed and its unit, then audit again."
        about = [each["column"] for each in relied_on or broken]
        finding = Finding("feed_broken", "severe" if relied_on else "warning", message, rules_out=True, about=about)
        return Section(summary, findings=[finding], figures=figures, details={"feeds": broken})

    def _is_broken(self, change: Mapping[str, Any]) -> bool:
        return bool(change["after"] - change["before"] > getattr(self, change["sign"]))

    def _measure(self, setup: Setup) -> _Changes:
        subject = setup.subject
        entries: list[dict[str, Any]] = []
        train, test = (_thinned(part.rows) for part in (subject.train, subject.test))
        train_patients, test_patients = map(
            _thinned, of_both_tables(subject.patients, len(subject.train), len(subject.test))
        )
        for position, name in enumerate(subject.classifier.columns.names):
            is_category = bool(subject.train.categorical[position])
            signs = feed_signs(train[:, position], test[:, position], is_category)
            if is_category and "out_of_range" in signs:
                expected = new_to_the_others(train[:, position], train_patients, is_category)
                signs["out_of_range"] = expected, signs["out_of_range"][1]
            if name in (*subject.classifier.columns.texts, *subject.classifier.adapted.needs.unused):
                signs.pop("out_of_range", None)  # nearly every note is new, as is a date that the model drops
            if name in subject.classifier.columns.texts and not subject.classifier.adapted.needs.texts:
                signs["out_of_range"] = np.zeros(len(train), bool), _respelt(setup, position, test)
            if subject.texts and name == subject.corpus.columns[0]:
                signs["unknown_words"] = _of_unknown_words(subject.corpus)
            for sign, (was, now) in signs.items():
                after = float(np.average(now, weights=_thinned(subject.test_weights)))
                entry = {"column": str(name), "sign": sign, "before": float(was.mean()), "after": after}
                if self._is_broken(entry) and ShareChange.of(was, train_patients, now, test_patients).pooled_z > _Z:
                    reliance = _reliance(setup, position) if len(entries) < _MOST_SHUFFLED else None
                    entries.append(entry | {"reliance": reliance})
        return _Changes(entries)


def _doubt_of_one_table(setup: Setup) -> str | None:
    """Of the inputs that tell no patient from another. A rare flag or a category may rightly do so."""
    cohort, features = setup.audited.cohort, setup.audited.features
    assert features is not None
    if patient_count(cohort.patients[features.cases]) < _FEWEST_PATIENTS:
        return None
    arriving = {each.name for each in features.ids}
    for column in features.columns:
        if not _is_dead(column):
            arriving.add(column.name)
    dead = [repr(name) for name in features.inputs if name not in arriving]
    if not dead:
        return None
    named = ", ".join(dead[:_MOST_NAMED]) + (f" and {len(dead) - _MOST_NAMED} more" if len(dead) > _MOST_NAMED else "")
    way_out = "leave it out of --features" if "model" in setup.audited.lacking else "show that with --train"
    return (
        f"An input is blank, or has one value, in nearly every test row: {named}. "
        f"Check its feed; if it was so in training too, {way_out}."
    )


def _is_dead(column: Column) -> bool:
    values, counts = np.unique(column.values[~np.isnan(column.values)], return_counts=True)
    if counts.sum() <= 1:
        return True
    commonest = values[counts.argmax()]
    if column.levels is not None:
        return len(values) == 1 and _FAULT.fullmatch(str(column.levels[int(commonest)])) is not None
    # A number that is mostly blank, and else one value, is a tick. One that is nearly always 0 or 1 is a flag.
    is_tick = counts.sum() < len(column.values) / 2
    return bool(counts.max() >= _NEARLY_ALL * counts.sum() and commonest not in (0, 1) and not is_tick)


def _thinned(rows: Array) -> Array:
    return rows[:: 1 + len(rows) // _MOST_ROWS]


def _of_unknown_words(corpus: Corpus) -> tuple[Array, Array]:
    """Marks on the training and the test notes that are mostly of words which no other training patient has.

    Markup, another encoding or another language makes them so.
    """
    patients = corpus.patients_by_word(corpus.train)

    def marks(rows: Array, is_known: Array) -> Array:
        counts = corpus.counts[_thinned(rows)]
        return np.asarray(counts @ is_known < np.ravel(counts.sum(axis=1)) / 2)

    is_empty = corpus.vocabulary == EMPTY  # that is a sign of its own
    return marks(corpus.train, is_empty | (patients > 1)), marks(corpus.test, is_empty | (patients > 0))


def _respelt(setup: Setup, position: int, rows: Array) -> Array:
    """Marks on the test `rows` whose text is a training one in another spelling, if the model's risks change by that.

    A function does not say whether it reads the words or looks the whole up, as it would a diagnosis.
    """
    classifier, trained = setup.subject.classifier, setup.subject.train.rows[:, position]
    levels = classifier.columns.levels(classifier.columns.names[position])
    words = {code: words_in(text) for code, text in enumerate(map(str, levels)) if len(text) <= _LONGEST_LEVEL}
    known = {tuple(words[code]): code for code in np.unique(trained).tolist() if words.get(code)}
    as_trained = np.array([known.get(tuple(words.get(code, ())), np.nan) for code in rows[:, position].tolist()])
    marks = ~np.isnan(as_trained) & ~np.isin(rows[:, position], trained)
    if not marks.any():
        return np.asarray(marks)
    some = np.flatnonzero(marks)[:_SHUFFLED_ROWS]
    now, before = answers(classifier, [rows[some], with_column(rows[some], position, as_trained[some])])
    return np.asarray(marks & (now is None or before is None or not np.allclose(now[1], before[1], atol=_SAME_RISK)))


def _reliance(setup: Setup, position: int) -> float | None:
    """On training rows, where the column still works. Its test values are tried there too, as they may do more harm."""
    subject, rng = setup.subject, np.random.default_rng(setup.profile.seed)
    rows = subject.train.rows[rng.permutation(len(subject.train))[:_SHUFFLED_ROWS]]
    others = (rng.choice(part.rows[:, position], len(rows)) for part in (subject.train, subject.test))
    plain, *changed = answers(subject.classifier, [rows, *(with_column(rows, position, cells) for cells in others)])
    if plain is None or None in changed:
        return None
    shift = max(np.abs(answer[1] - plain[1]).mean() for answer in changed if answer is not None)
    return float(shift / (np.abs(plain[1] - plain[1].mean()).mean() or 1))
