"""Which columns are free text that the model reads."""

from __future__ import annotations

import re
from collections.abc import Hashable, Sequence

import numpy as np
import pandas as pd

from superred import InputError
from superred.typing import Array
from superred_claims.sps._request.request import Request
from superred_claims.sps._request.url import Url
from superred_claims.sps._subjects.labels import listed
from superred_claims.sps._subjects.roles.names import is_personal
from superred_claims.sps._subjects.table.corpus import words_in
from superred_claims.sps._subjects.table.probing import answers, with_column
from superred_claims.sps._subjects.tables import find, pick
from superred_targets.classifier import Classifier, Needs

LONGEST_NOTE = 1_000_000
"""In characters."""

_FEWEST_NOTES, _ROWS_A_NOTE = 21, 10  # fewer may be a category's levels
_FEWEST_WORDS, _NOTES_LOOKED_AT = 3, 200
_ROWS_FIRST_ASKED = 50
_SAME_RISK = 1e-6
_LETTER = r"[^\W\d_]"
_IS_PHRASE = re.compile(rf"(?=\D*$).*{_LETTER}\W*\s\W*{_LETTER}").match
_HAS_LETTERS = re.compile(_LETTER * 2).search


def text_columns(table: pd.DataFrame, wants: Needs, request: Request) -> list[Hashable]:
    """Those of `table` that the user or the model names; else those that look like notes, which it may not read."""
    by_key = dict(zip(range(table.shape[1]) if wants.names is None else table.columns, table.columns, strict=True))
    vectorised = [name for key, name in by_key.items() if key in wants.texts]
    if "text" in request.declined:
        if any(looks_like_notes(table[name]) for name in (table.columns if takes_text_alone(wants) else vectorised)):
            raise InputError("the model has a vectoriser that reads notes, so leave out --text none")
        return []
    if request.tables.text:
        pick(table[:0], list(request.tables.text), "model's", "named by --text")
        stated = [find(table, name) for name in request.tables.text]
    else:
        stated = []
    if takes_text_alone(wants):
        return [_the_only(stated or _likeliest(table))]
    if stated or isinstance(request.source.model, Url):  # a service is sent no notes on a guess
        return list(dict.fromkeys([*stated, *vectorised]))
    unexplained = [name for key, name in by_key.items() if key not in {*wants.categories, *wants.unused}]
    return [
        name
        for name in unexplained
        if name in vectorised or looks_like_notes(table[name]) or _looks_like_short_notes(table[name])
    ]


def takes_text_alone(wants: Needs) -> bool:
    return bool(wants.texts) and wants.names is None and wants.width is None


def _likeliest(table: pd.DataFrame) -> list[Hashable]:
    of_words = [name for name, cells in table.items() if _is_of_strings(cells) and cells.nunique() >= _FEWEST_NOTES]
    return [name for name in of_words if looks_like_notes(table[name])] or of_words


def _the_only(names: Sequence[Hashable]) -> Hashable:
    if len(names) != 1:
        which = f"it could be any of {listed(list(names))}" if names else "the table seems to have none"
        raise InputError(f"the model takes one column of text, and {which}; name it with --text")
    return names[0]


def _is_of_strings(cells: pd.Series) -> bool:
    return any(isinstance(cell, str) for cell in cells.dropna()[:_NOTES_LOOKED_AT])


def looks_like_notes(cells: pd.Series) -> bool:
    if not _is_of_strings(cells) or is_personal(cells.name):
        return False
    notes = sorted(map(str, cells.dropna().unique()))
    if len(notes) < max(_FEWEST_NOTES, cells.count() / _ROWS_A_NOTE):
        return False
    some = notes[:: 1 + len(notes) // _NOTES_LOOKED_AT]
    return bool(np.mean([sum(map(bool, map(_HAS_LETTERS, words_in(note)))) for note in some]) >= _FEWEST_WORDS)


def _looks_like_short_notes(cells: pd.Series) -> bool:
    """Whether most cells are phrases of their own, without digits. As a category, each would be a new level."""
    if not _is_of_strings(cells) or is_personal(cells.name):
        return False
    phrases = sum(isinstance(cell, str) and bool(_IS_PHRASE(cell)) for cell in cells.dropna().unique())
    return bool(phrases >= max(_FEWEST_NOTES, cells.count() / 2))


def check_lengths(table: pd.DataFrame, texts: Sequence[Hashable]) -> None:
    for name in texts:
        longest = max((len(cell) for cell in table[name] if isinstance(cell, str)), default=0)
        if longest > LONGEST_NOTE:
            raise InputError(
                f"a note in column {name!r} has {longest:,} characters, and the limit is {LONGEST_NOTE:,}; "
                "shorten it, or leave its row out"
            )


def those_read(classifier: Classifier, rows: Array, request: Request) -> list[Hashable]:
    """Its columns of text, less any that were only guessed, and whose notes change no risk of these `rows` (n, d)."""
    columns, wants = classifier.columns, classifier.adapted.needs
    if request.tables.text or len(columns.names) == 1:
        return columns.texts
    return [name for name in columns.texts if name in wants.texts or _is_read(classifier, rows, name)]


def _is_read(classifier: Classifier, rows: Array, name: Hashable) -> bool:
    place = classifier.columns.names.index(name)
    for some in (rows[:_ROWS_FIRST_ASKED], rows):  # a rule may wait for a rare word
        # The others come from both tables, since a broken feed may leave no test note that the model can read.
        others = np.random.default_rng(0).integers(len(classifier.columns.levels(name)), size=len(some))
        plain, moved = answers(classifier, [some, with_column(some, place, others)])
        if plain is None or moved is None or np.abs(plain[1] - moved[1]).max() > _SAME_RISK:
            return True
    return False
