"""Where the model stops reading a long note. It is found by asking, so it needs no access to the tokeniser."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial

import numpy as np
from attrs import frozen

from superred import Task
from superred.typing import Array
from superred_claims.sps import Evidence, Figure, Section, Setup, measurement
from superred_claims.sps.toolkit import HELPS_PATIENTS, Corpus, words_in

_NOTES, _PLACES, _HALVINGS = 5, 9, 6
_PASSAGES, _PASSAGE_LENGTH, _PASSAGE_SHARE = 3, 300, 0.2
_SAME_ODDS = 1e-4  # relatively
_CONTRADICTION = 2  # notes differ in their letters to a token, but not by this factor


@frozen(eq=False)
class _Reach:
    """Of so many long `notes` that answered: how many characters the model reads from the `start`, and at the `end`.

    Both are `None` if it reads them whole. `lengths` (n,) are the test notes', and `words` their number a character.
    """

    column: str
    notes: int
    start: float | None
    end: float | None
    lengths: Array
    words: float


@frozen
class Truncation:
    name = "truncation"
    title = "Where it stops reading"
    question = HELPS_PATIENTS
    requires = ("text",)
    findings = ()

    def passes(self, setup: Setup) -> int:
        return _NOTES * (1 + _PLACES + _HALVINGS) * 2

    def tasks(self, setup: Setup) -> list[Task]:
        return [measurement("strict.truncation", _measure, setup)]

    def section(self, evidence: Evidence) -> Section:
        [reach] = evidence.read(_Reach)
        if not reach.notes:
            reason = "no passage that was put into the longest notes moved their risks"
            return Section(f"Not assessed: {reason}.", not_assessed=reason)
        method = f"A passage was put in at several places of the {reach.notes} longest notes in {reach.column!r}."
        if reach.start is None or reach.end is None:
            longest = f"{reach.lengths.max():,.0f} characters"
            return Section(f"It reads even the longest test notes to their end, at {longest}.", notes=[method])
        parts = {"first": reach.start, "last": reach.end}
        read = " and ".join(f"the {part} {size * reach.words:,.0f} words" for part, size in parts.items() if size)
        characters = reach.start + reach.end
        longer = float(np.mean(reach.lengths > characters))
        unread = float(np.sum((reach.lengths - characters).clip(0)) / reach.lengths.sum())
        return Section(
            f"It reads only about {read or 'none'} of a note; {longer:.0%} of the test notes are longer.",
            figures=[
                Figure("Characters that it reads, about", round(characters), ",d"),
                Figure("Test notes that are longer", longer, ".0%"),
                Figure("Text that it never sees", unread, ".0%"),
            ],
            notes=[f"{method} What is written beyond its reach, such as a later diagnosis, cannot change the risk."],
            details={"truncation": {"first_characters": reach.start, "last_characters": reach.end, "longer": longer}},
            judged=False,
        )


def _measure(setup: Setup) -> _Reach:
    corpus, risk = setup.subject.corpus, setup.subject.risk
    notes = corpus.table(corpus.test)[corpus.columns[0]].to_numpy()
    lengths = np.array(list(map(len, notes)))
    _, distinct = np.unique(notes, return_index=True)
    distinct = distinct[lengths[distinct] > 0]
    by_risk = distinct[np.argsort(risk[distinct], kind="stable")]
    passages = [
        " ".join(note[:_PASSAGE_LENGTH] for note in notes[rows[:_PASSAGES]]) for rows in (by_risk, by_risk[::-1])
    ]
    # A risk of exactly 0 or 1 may not move, whatever is read.
    order = np.lexsort((-lengths[distinct], np.isin(risk[distinct], (0, 1))))
    reaches = {}
    for row in distinct[order[:_NOTES]]:
        reach = _reach(partial(_are_read, corpus, corpus.test[row], notes[row], passages), lengths[row])
        if reach is not None:
            reaches[row] = reach
    cut = [reach for row, reach in reaches.items() if sum(reach) < lengths[row]]
    start = end = None
    if cut and max(map(sum, reaches.values())) <= _CONTRADICTION * sum(np.median(cut, axis=0)):
        start, end = np.median(cut, axis=0).tolist()
    words = sum(len(words_in(notes[row])) for row in reaches) / max(1, lengths[list(reaches)].sum())
    return _Reach(str(corpus.columns[0]), len(reaches), start, end, lengths, float(words))


def _are_read(corpus: Corpus, row: int, note: str, passages: list[str], places: Array) -> Array:
    """Whether the risk moves (m,) when any of the `passages` is put into the `note` at each of these places."""
    # A very long note would drown a short passage.
    long_enough = [f" {each} " * (1 + int(_PASSAGE_SHARE * len(note) / len(each))) for each in passages]
    changed = [note[:place] + passage + note[place:] for place in places for passage in long_enough]
    risk = corpus.predict(corpus.with_notes(np.full(1 + len(changed), row), [note, *changed]))[1]
    is_same = np.isclose(risk[1:], risk[0], _SAME_ODDS, 0) & np.isclose(1 - risk[1:], 1 - risk[0], _SAME_ODDS, 2e-7)
    return np.asarray(~is_same.reshape(len(places), -1).all(axis=1))


def _reach(are_read: Callable[[Array], Array], length: int) -> tuple[int, int] | None:
    """The characters that are read from the start and at the end of one note; `None` if nothing moves its risk."""
    places = np.linspace(0, length, _PLACES).astype(int)
    unread = np.flatnonzero(~are_read(places))
    if len(unread) == _PLACES:
        return None
    first, last = (unread[0], unread[-1]) if len(unread) else (0, 0)
    if len(unread) != last - first + 1:  # none, or scattered, as for trees that a word happens not to move
        return length, 0
    start = _edge(are_read, places[first - 1], places[first]) if first else 0
    end = length - _edge(are_read, places[last + 1], places[last]) if last < _PLACES - 1 else 0
    return start, end


def _edge(are_read: Callable[[Array], Array], read: int, unread: int) -> int:
    """Where reading stops, between a place that is `read` and one that is not."""
    for _ in range(max(_HALVINGS, int(abs(unread - read)).bit_length() - 3)):
        middle = (read + unread) // 2
        if are_read(np.array([middle]))[0]:
            read = middle
        else:
            unread = middle
    return int(read)
