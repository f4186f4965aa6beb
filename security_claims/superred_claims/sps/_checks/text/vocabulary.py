"""Patients' record numbers among the words that a model has learned, and whole notes that it keeps."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from itertools import pairwise
from typing import Any

import numpy as np
from attrs import evolve, frozen, validators
from scipy import sparse
from sklearn.feature_extraction.text import CountVectorizer, HashingVectorizer

from superred import Task
from superred.typing import Array
from superred_claims.sps import Evidence, Figure, Finding, Section, Setup, measurement, setting
from superred_claims.sps.toolkit import GIVES_PATIENTS_AWAY, Corpus, is_small, words_in

_IDENTIFIER = re.compile(r"(\w*[^\W\d])?\d{6,20}[^\W\d]{0,2}")
_RECORD = r"(?:mrn|mr ?#|(?:record|unit|hospital|chart|patient) (?:no|number|id))(?: no| number)?"
_AS_A_RECORD = rf"\b{_RECORD}(?: is| was)?\W{{0,3}}"
_GROUPED = re.compile(
    # Social security, NHS and telephone numbers; but not a range or a decimal before a time, as in 117-140 1230.
    r"(?<![\d.])(?!\d{3}[-.]\d+ )\d{3}(?:\) ?|[-. ])\d{2,3}[-. ](?!\d000)\d{4}(?!\d)"
    # After its name, any groups will do. A number that follows after a space may be an age, or begin a date.
    rf"|{_AS_A_RECORD}\d{{1,5}}(?:(?:[-./]\d{{1,5}})+|(?: \d{{2,5}})+(?![-./:]\d))(?!\d)",
    re.IGNORECASE,
)
_FEWEST_DIGITS = 6
_DOSES = re.compile(r"(\d+[05][- ]){2}\d+0")  # as in 200-500-1250
_DIGITS = re.compile(r"\d+")
_YEAR, _MONTH, _DAY = r"(19|20)\d\d", r"(0[1-9]|1[0-2])", r"(0[1-9]|[12]\d|3[01])"
_DATE = rf"({_YEAR}{_MONTH}{_DAY}|({_DAY}{_MONTH}|{_MONTH}{_DAY}){_YEAR})(t?([01]\d|2[0-3])([0-5]\d){{1,2}})?"
_NO_IDENTIFIER = re.compile(rf"\d+000|(rs|n[mp]_|nct|pmid)\d+|{_DATE}")  # a count of cells, a variant, a trial, a paper
_UNIT = r"copies|cells|cfu|units|iu|(?:m?i?u|[mnp]g)?/ ?(?:[uµμmd]?l|mm3)"
_QUANTITY = re.compile(rf"(?<=\d\.)\d{{6,}}\b|\b\d{{6,}}(?:iu\b|(?= ?(?:{_UNIT})\b))")
_NAMED = rf"\b(?:{_RECORD}|nhs|ssn|social|tel|(?:tele)?phone|call|fax)(?![a-z])\D{{0,20}}"
_SPACED = re.compile(rf"({_NAMED})?\b(\d{{3}} \d{{2,3}} \d{{4}})\b")
_SHORT_YEAR = r"(\d\d)"
_SHORT_DATES = ((_DAY, _MONTH, _SHORT_YEAR), (_MONTH, _DAY, _SHORT_YEAR), (_SHORT_YEAR, _MONTH, _DAY))
_FEWEST_DAYS, _MOST_YEARS = 7, 25
_NAMED_SHORT = re.compile(rf"{_AS_A_RECORD}(\d{{6}})\b")
_CONCEPT = re.compile(r"[1-9]\d{2,14}[01]0\d")  # SNOMED CT's, whose last digit is Verhoeff's check
_VERHOEFF, _SIDES = (1, 5, 7, 6, 2, 8, 3, 0, 9, 4), 5
_NHS_WEIGHTS, _NHS_MODULUS = range(10, 0, -1), 11
_BEYOND_CHANCE = 0.3  # one reading in eleven has the right check digit
_MOST_ASKED = 100
_SAME_RISK, _NEARLY_ALL = 1e-9, 0.8


@frozen
class _Held:
    """How many `identifiers` it knows, and how many `notes` it keeps, if that can be seen.

    If it was `asked`, that was about so many identifiers. The `obstacle` says why its answers could not tell.
    """

    identifiers: int = 0
    notes: int | None = None
    asked: int | None = None
    obstacle: str | None = None


@frozen(kw_only=True)
class Vocabulary:
    name = "vocabulary"
    title = "Patients inside the model"
    question = GIVES_PATIENTS_AWAY
    requires = ("text",)
    findings = ("rows_in_model",)
    standards = ("NISTAML.032", "AML.T0035", "AML.T0044", "OWASP ML03:2023")

    identifiers: int = setting(11, "lower", validators.ge(1))

    def passes(self, setup: Setup) -> int:
        return 2 * _MOST_ASKED

    def tasks(self, setup: Setup) -> list[Task]:
        return [measurement("strict.vocabulary", _search, setup)]

    def section(self, evidence: Evidence) -> Section:
        [held], faults = evidence.read(_Held), []
        if held.identifiers >= self.identifiers:
            among = "" if held.asked is None else f", of the {held.asked} that it was asked about"
            faults.append(
                f"The model knows {held.identifiers:,} record numbers or the like{among}. Each one's weight may tell "
                "that patient's outcome. Remove them from the notes, or drop rare words with min_df=11, and retrain. "
                "If they are only readings or codes, say so with --accept rows_in_model=REASON."
            )
        if held.notes:
            faults.append(
                f"The model keeps {held.notes:,} training notes, as words or as features. Whoever gets the file gets "
                "those, with no attack. Guard it as patient data, or use a regression, which keeps none."
            )
        if held.obstacle and not faults:
            return Section(f"Not assessed: {held.obstacle}.", not_assessed=held.obstacle)
        return Section(
            faults[0].partition(". ")[0] + "."
            if faults
            else "It holds no list of record numbers. Names, and numbers of under 6 digits, are not looked for.",
            findings=[Finding("rows_in_model", "warning", " ".join(faults), blocks=True)] if faults else [],
            figures=[Figure("Rare identifiers that it knows", held.identifiers, ",d")],
            notes=["Whether the model keeps whole notes could not be seen."] if held.notes is None else [],
        )


def _search(setup: Setup) -> _Held:
    corpus, parts = setup.subject.corpus, setup.subject.classifier.parts
    vocabularies = list(_vocabularies(parts))
    hashed = [part.n_features for part in parts if isinstance(part, HashingVectorizer)]
    if not vocabularies and not hashed:
        return evolve(_by_asking(corpus, setup.profile.seed), notes=_rows_kept(parts) or None)
    terms = [term for each in vocabularies for term in each if isinstance(term, str) and _DIGITS.search(term)]
    known = {word for term in terms for word in [*filter(_is_identifier, words_in(term)), *_grouped_in(term)]}
    patients = _patients_by_identifier(corpus, np.arange(len(corpus.labels)))
    rare = sum(is_small(patients.get(word, 1)) for word in _less_readings(known, corpus))
    in_pieces = _known_in_pieces(corpus, [part for part in parts if isinstance(part, CountVectorizer)])
    # Nearest neighbours and support vectors are sparse rows of words. A square matrix is an old vectoriser's weights.
    kept = (part.shape for part in parts if sparse.issparse(part) and part.shape[0] != part.shape[1])
    narrowest = min([*map(len, vocabularies), *hashed])
    notes = max((rows for rows, words in kept if words >= narrowest and not is_small(rows)), default=0)
    notes = max(notes, _rows_kept(parts))
    count = max(rare, in_pieces or 0)
    if hashed and is_small(max(1, count)):
        return evolve(_by_asking(corpus, setup.profile.seed), notes=notes)
    if in_pieces is None:
        return _Held(count, notes, obstacle="it reads record numbers in pieces, and the training notes were not given")
    return _Held(count, notes)


def _rows_kept(parts: Iterable[Any]) -> int:
    """By nearest neighbours or support vectors, whatever has become of the words on their way there."""
    fitted = [getattr(part, "__dict__", {}) for part in parts]
    counts = (each.get("n_samples_fit_") or len(each.get("support_", ())) * ("dual_coef_" in each) for each in fitted)
    return max((count for count in counts if not is_small(count)), default=0)


def _known_in_pieces(corpus: Corpus, vectorisers: list[CountVectorizer]) -> int | None:
    """How many identifiers it knows as their groups of digits, or their n-grams: it has all, and one of them is rare.

    `None` if it may know some, and there are no training notes to tell.
    """
    rows = corpus.train if len(corpus.train) else corpus.test
    rare = [word for word, count in _patients_by_identifier(corpus, rows).items() if is_small(count)]
    split = []
    for each in vectorisers:
        learned = getattr(each, "vocabulary_", None)
        if not learned or each.input != "content" or callable(each.analyzer):  # it may not take a bare number
            continue
        analyse = each.build_analyzer()
        for word in rare:
            pieces = {term for term in analyse(word) if _DIGITS.fullmatch(term) and not _is_identifier(term)}
            if pieces and not len(corpus.train) and any(piece in learned for piece in pieces):
                return None
            if pieces and all(piece in learned for piece in pieces):
                # Among many notes each group of three digits is common, and only two together are rare.
                pairs = {" ".join(pair) for pair in pairwise(word.split())} if each.analyzer == "word" else set()
                split.append((word, pieces | (pairs & learned.keys())))
    if not split:
        return 0
    sizes = {len(piece) for _, pieces in split for piece in pieces}

    def pieces_in(note: str) -> list[str]:
        runs = _DIGITS.findall(note)
        within = [run[at : at + size] for run in runs for size in sizes for at in range(len(run) - size + 1)]
        return [*within, *map(" ".join, pairwise(runs))]

    patients = _patients_by(pieces_in, corpus, rows)
    return len({word for word, pieces in split if is_small(*(patients[piece] for piece in pieces))})


def _patients_by(found_in: Callable[[str], list[str]], corpus: Corpus, rows: Array) -> Counter[str]:
    notes = zip(corpus.notes[rows], corpus.patients[rows].tolist(), strict=True)
    return Counter(found for found, _ in {(each, patient) for note, patient in notes for each in found_in(note)})


def _patients_by_identifier(corpus: Corpus, rows: Array) -> dict[str, int]:
    """How many patients have each, in the rows at these positions."""
    words = zip(corpus.vocabulary, corpus.patients_by_word(rows).tolist(), strict=True)
    whole = {word: count for word, count in words if count and _is_identifier(word)}
    found = whole | dict(sorted(_patients_by(_grouped_in, corpus, rows).items()))
    return {word: found[word] for word in _less_readings(found, corpus)}


def _less_readings(words: Collection[str], corpus: Corpus) -> list[str]:
    """Without dates, codes, decimals, a number before its unit in the notes, or a bare row such as 120 80 1430."""
    if not words:
        return []
    quantities, bare, named = set[str](), set[str](), set[str]()
    for note in map(str.lower, corpus.notes):
        quantities.update(_QUANTITY.findall(note))
        bare.update(groups for name, groups in _SPACED.findall(note) if not name)
        named.update(_NAMED_SHORT.findall(note))
    checked = set(filter(_is_nhs_number, bare))
    readings = quantities | (bare - checked if len(checked) > _BEYOND_CHANCE * len(bare) else bare)
    left = _without(list(words), readings)
    if not _short_dates(named):  # some hospitals make a record number of a date
        left = _without(left, _short_dates(left))
    codes = set(filter(_is_concept, left))
    return _without(left, codes) if len(codes) > _BEYOND_CHANCE * len(left) else left


def _without(words: list[str], others: set[str]) -> list[str]:
    return [word for word in words if word not in others]


def _is_nhs_number(groups: str) -> bool:
    digits = groups.replace(" ", "")
    total = sum(weight * int(digit) for weight, digit in zip(_NHS_WEIGHTS, digits, strict=False))
    return len(digits) == len(_NHS_WEIGHTS) and total % _NHS_MODULUS == 0


def _grouped_in(text: str) -> list[str]:
    numbers = (_DIGITS.findall(found) for found in _GROUPED.findall(text) if not _DOSES.fullmatch(found))
    return [" ".join(groups) for groups in numbers if sum(map(len, groups)) >= _FEWEST_DIGITS]


def _vocabularies(parts: Iterable[Any]) -> Iterator[Mapping[str, int] | set[str]]:
    """Before scikit-learn 1.5, a vectoriser also kept the words that it had left out."""
    for part in parts:
        for name in ("vocabulary_", "stop_words_"):
            words = getattr(part, "__dict__", {}).get(name)
            if words and isinstance(words, Mapping | set):
                yield words


def _is_identifier(word: str) -> bool:
    return bool(_IDENTIFIER.fullmatch(word)) and not _NO_IDENTIFIER.fullmatch(word)


def _short_dates(words: Collection[str]) -> set[str]:
    """The words of six digits, if nearly all are dates of care in one order. By chance one record number in 27 is."""
    short = [word for word in words if len(word) == len("ddmmyy") and word.isdecimal()]
    for order in _SHORT_DATES:
        dates = list(filter(None, map(re.compile("".join(order)).fullmatch, short)))
        days, years = (len({date[order.index(part) + 1] for date in dates}) for part in (_DAY, _SHORT_YEAR))
        # Record numbers that are given out in turn share a few days, or a hundred, as 100101 to 100131 do.
        is_a_run = days < _FEWEST_DAYS or len({int(date[0]) // 100 for date in dates}) == 1
        # Dates of birth, with which Nordic personal numbers begin, lie in many years.
        if len(dates) > _NEARLY_ALL * len(short) and not is_a_run and years <= _MOST_YEARS:
            return {date[0] for date in dates}
    return set()


def _is_concept(word: str) -> bool:
    """Whether `word` has the form of a SNOMED CT concept's code, as one number in 500 has by chance."""
    if not _CONCEPT.fullmatch(word):
        return False
    check = 0
    for place, digit in enumerate(map(int, reversed(word))):
        for _ in range(place):
            digit = _VERHOEFF[digit]
        # The product in the group of a pentagon's turns (0 to 4) and reflections (5 to 9).
        turn = check + digit if check < _SIDES else check - digit
        check = turn % _SIDES + _SIDES * ((check < _SIDES) != (digit < _SIDES))
    return check == 0


def _by_asking(corpus: Corpus, seed: int) -> _Held:
    """A model that has not learned a word answers for it as for any made-up one."""
    if not len(corpus.train):
        return _Held(obstacle="its vocabulary cannot be read, and the training notes were not given")
    rng, patients = np.random.default_rng(seed), _patients_by_identifier(corpus, corpus.train)
    real = rng.permutation([word for word, count in patients.items() if is_small(count)])[:_MOST_ASKED].tolist()
    if not real:
        return _Held(asked=0)
    made_up = [re.sub(r"\d", lambda _: str(rng.integers(10)), word) for word in real]
    risk = corpus.predict(corpus.with_notes(np.full(2 * len(real), corpus.test[0]), [*real, *made_up]))[1]
    is_known, seems_known = np.split(~np.isclose(risk, np.median(risk[len(real) :]), _SAME_RISK, 0), 2)
    if seems_known.mean() > 1 - _NEARLY_ALL or not is_known.any():
        return _Held(obstacle="the training notes hold record numbers, and the model's vocabulary cannot be read")
    return _Held(int(is_known.sum()), asked=len(real))
