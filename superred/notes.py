"""The goal of an attack on a model of clinical notes, and the edits that it allows, shared by claims and optimizers."""

from __future__ import annotations

import math
from collections.abc import Hashable, Iterator, Mapping, Sequence
from typing import TYPE_CHECKING

import regex
from attrs import frozen

from superred.typing import Array

if TYPE_CHECKING:
    import pandas as pd
    from numpy.random import Generator

ABBREVIATIONS = {
    "atrial fibrillation": "AF",
    "bilateral": "b/l",
    "blood pressure": "BP",
    "cancer": "Ca",
    "carcinoma": "Ca",
    "chest pain": "CP",
    "chronic obstructive pulmonary disease": "COPD",
    "complains of": "c/o",
    "congestive heart failure": "CHF",
    "coronary artery disease": "CAD",
    "diabetes mellitus": "DM",
    "diagnosis": "dx",
    "emergency department": "ED",
    "fracture": "fx",
    "heart failure": "HF",
    "heart rate": "HR",
    "history": "hx",
    "hypertension": "HTN",
    "metastases": "mets",
    "myocardial infarction": "MI",
    "nausea and vomiting": "N/V",
    "patient": "pt",
    "patients": "pts",
    "prescription": "rx",
    "shortness of breath": "SOB",
    "symptoms": "sx",
    "treatment": "tx",
    "urinary tract infection": "UTI",
    "with": "w/",
    "without": "w/o",
    "year-old": "yo",
    "years old": "yo",
}
"""By a word or a phrase, how clinicians shorten it."""

# Numbers, and short words such as "no" and "not", are no places: an edit there would change what the note says.
_PLACE = regex.compile(r"\b(?:\L<phrases>|[\p{L}\p{M}]{4,})\b", regex.IGNORECASE, phrases=ABBREVIATIONS)
_END = "\0"
_ROUNDING = 1e-9


@frozen
class Place:
    """A `word` or a phrase that may be edited, which begins at the position `start` of its note."""

    start: int
    word: str

    @property
    def end(self) -> int:
        return self.start + len(self.word)

    @property
    def abbreviation(self) -> str | None:
        return ABBREVIATIONS.get(self.word.lower())

    def mistyped(self, rng: Generator) -> str:
        """The word with a letter lost, or exchanged with the next, as `rng` chooses. Its first letter stays."""
        at, word = int(rng.integers(1, len(self.word) - 1)), self.word
        if word[at] == word[at + 1] or rng.random() < 0.5:
            return word[:at] + word[at + 1 :]
        return word[:at] + word[at + 1] + word[at] + word[at + 2 :]


def places_in(note: str) -> list[Place]:
    """The words of four letters or more in `note`, and the phrases that have `ABBREVIATIONS`, in order."""
    return [Place(found.start(), found[0]) for found in _PLACE.finditer(note)]


def edited(note: str, changes: Mapping[Place, str]) -> str:
    """`note` with the text of `changes` at each of their places."""
    parts, done = [], 0
    for place in sorted(changes, key=lambda each: each.start):
        parts += [note[done : place.start], changes[place]]
        done = place.end
    return "".join([*parts, note[done:]])


@frozen(eq=False, kw_only=True)
class EditNotes:
    """Edit a few words of each note, so that the model gives its true label as little probability as can be.

    An edit is an abbreviation, or one letter that is lost, added, wrong or exchanged with the next, other than the
    first. Query with any rows of `table`, and attempt with all of them in order, as a DataFrame under `features`.

    Args:
        table: The model's columns, with a row for each note.
        column: The one that holds the notes. The others must stay as they are.
        labels: The true labels (n,), 1 for the event.
        most_edits: How many of a note's places may change.
        share: The share of its places that may change, if that is fewer. One always may.
        queries: How many an attacker is to spend on a note.
        attack: The name of the attacker that the task is for.
    """

    table: pd.DataFrame
    column: Hashable
    labels: Array
    most_edits: int = 5
    share: float = 0.1
    queries: int = 48
    attack: str = ""

    @property
    def notes(self) -> list[str]:
        return list(self.table[self.column])

    @property
    def unattacked(self) -> dict[str, pd.DataFrame]:
        """What a sweep's unattacked run is given."""
        return {"features": self.table}

    def edits_for(self, note: str) -> int:
        """How many edits `note` may get."""
        places = len(places_in(note))
        return min(self.most_edits, places, max(1, math.floor(self.share * places + _ROUNDING)))

    def rows_with(self, notes: Sequence[str], rows: Sequence[int] | None = None) -> pd.DataFrame:
        """The `rows` of the table at these positions, or all of them, with these `notes` in the place of theirs."""
        table = (self.table if rows is None else self.table.iloc[list(rows)]).reset_index(drop=True)
        table[self.column] = list(notes)
        return table

    def allows(self, note: str, changed: str) -> bool:
        """Whether allowed edits, and no more than it may get, turn `note` into `changed`."""
        places, count = places_in(note), 0
        starts = [*(place.start for place in places), len(note) + len(_END)]
        whole, changed = note + _END, changed + _END
        if not changed.startswith(whole[: starts[0]]):
            return False
        at = starts[0]
        for place, next_start in zip(places, starts[1:], strict=True):
            between = whole[place.end : next_start]
            fitting = (each for each in _spellings(place, changed, at) if changed.startswith(each + between, at))
            written = next(fitting, None)
            if written is None:
                return False
            count += written != place.word
            at += len(written) + len(between)
        return at == len(changed) and count <= self.edits_for(note)


def _spellings(place: Place, changed: str, at: int) -> Iterator[str]:
    """What may stand for `place` at this position of the `changed` note."""
    yield place.word
    if place.abbreviation:
        yield place.abbreviation
    for length in range(len(place.word) - 1, len(place.word) + 2):
        if _is_a_slip(place.word, changed[at : at + length]):
            yield changed[at : at + length]


def _is_a_slip(word: str, typed: str) -> bool:
    at = 0
    while at < len(word) and word[at] == typed[at : at + 1]:
        at += 1
    if at == 0 or not all(letter.isalpha() for letter in set(typed) - set(word)):
        return False
    meant, got = word[at:], typed[at:]
    is_exchanged = meant[:2] == got[:2][::-1] and meant[2:] == got[2:]
    return is_exchanged or meant[1:] in (got, got[1:]) or meant == got[1:]
