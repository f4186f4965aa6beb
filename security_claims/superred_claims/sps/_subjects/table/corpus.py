"""A subject's notes: as text, as words, and as something to ask the model about."""

from __future__ import annotations

import unicodedata
from collections.abc import Callable, Hashable, Sequence
from functools import cache, cached_property
from typing import Any

import numpy as np
import pandas as pd
from attrs import frozen
from scipy import sparse
from sklearn.feature_extraction.text import CountVectorizer

from superred.typing import Array
from superred_targets.classifier import Classifier

_UNSPACED = r"[\p{Han}\p{Hiragana}\p{Katakana}\p{Thai}\p{Lao}\p{Khmer}\p{Myanmar}]"
_ASCII_SIGNS = {code: " " for code in range(128) if not chr(code).isalnum() and chr(code) != "_"}

EMPTY = "(an empty note)"
"""The one word that a note without any is counted as having."""


def words_in(note: str) -> list[str]:
    """The words of `note`, in lower case. In a script without spaces, each pair of neighbouring letters is one."""
    if note.isascii():  # the same words, several times sooner
        return note.lower().translate(_ASCII_SIGNS).split()
    plain = unicodedata.normalize("NFKC", note).casefold()
    word, pair = _patterns()
    return [*word.findall(plain), *pair.findall(plain, overlapped=True)]


@cache
def _patterns() -> tuple[Any, Any]:
    import regex

    return regex.compile(rf"[\w--{_UNSPACED}]+", regex.V1), regex.compile(_UNSPACED * 2)


def length_of(column: Hashable) -> str:
    """The name that a `column` of notes has where it is compared by their lengths."""
    return f"the length of {column}"


def _words_or_empty(note: str) -> list[str]:
    return words_in(note) or [EMPTY]


@frozen(eq=False)
class Corpus:
    """The free text of a subject. Its rows are numbered through both tables, with the training rows first.

    Attributes:
        columns: The names of the columns of text, with that of most text first.
        train: The positions of the training rows.
        test: Those of the test rows.
        labels: Each row's (n,) outcome.
        patients: A number for each row (n,), which the rows of one patient share.
    """

    _classifier: Classifier
    _rows: Array
    columns: Sequence[Hashable]
    train: Array
    test: Array
    labels: Array
    patients: Array

    @cached_property
    def notes(self) -> Array:
        """Each row's (n,) text. Where it has several columns of it, they are joined by line breaks."""
        table = self._classifier.columns.decode(self._rows)
        by_row = zip(*(table[name] for name in self.columns), strict=True)
        return np.array(["\n".join(filter(None, notes)) for notes in by_row], object)

    @property
    def vocabulary(self) -> Array:
        """Every word (v,) of the notes, by `words_in`. A report may show only those that enough patients have."""
        return self._counted[0]

    @property
    def counts(self) -> Any:
        """How often each row has each word, as a sparse matrix (n, v)."""
        return self._counted[1]

    @cached_property
    def _counted(self) -> tuple[Array, Any]:
        counter = CountVectorizer(analyzer=_words_or_empty, dtype=np.float32)
        counts = counter.fit_transform(self.notes)
        return counter.get_feature_names_out(), counts

    def patients_by_word(self, rows: Array) -> Array:
        """How many patients have each word (v,), in the rows at these positions."""
        _, patient = np.unique(self.patients[rows], return_inverse=True)
        shape = (patient.max(initial=0) + 1, len(self.labels))
        theirs = sparse.csr_matrix((np.ones(len(rows), np.float32), (patient, rows)), shape)
        return np.asarray((theirs @ self.counts).getnnz(axis=0))

    def table(self, rows: Array) -> pd.DataFrame:
        """The model's columns for the rows at these positions, with a blank note as an empty one."""
        return self._classifier.columns.decode(self._rows[rows])

    def rewritten(self, rows: Array, rewrite: Callable[[str], str]) -> pd.DataFrame:
        """`table(rows)`, with what `rewrite` makes of each note that is not empty."""
        table = self.table(rows)
        for name in self.columns:
            table[name] = pd.Series([note and rewrite(note) for note in table[name]], dtype=object)
        return table

    def with_notes(self, rows: Array, notes: Sequence[str]) -> pd.DataFrame:
        """`table(rows)`, with these `notes` in the first of the `columns`."""
        table = self.table(rows)
        table[self.columns[0]] = pd.Series(list(notes), dtype=object)
        return table

    def predict(self, table: pd.DataFrame) -> tuple[Array, Array]:
        """The model's decisions (m,) and risks (m,) for a `table` of its columns, whose notes may be new."""
        classifier = self._classifier.with_notes(table)
        return classifier.predict(classifier.columns.encode(table))
