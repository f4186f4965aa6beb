"""Training and test rows mixed, for the checks that ask whether the two can be told apart."""

from __future__ import annotations

from functools import cached_property

import numpy as np
import pandas as pd
from attrs import frozen

from superred.tabular.goals import InferMembership, Labelled
from superred.typing import Array
from superred_claims.sps._stats.estimates import stratified
from superred_claims.sps._subjects.table.subject import Subject


@frozen(eq=False)
class Pool:
    """The training rows at the positions `inside` and the test rows at `outside`, shuffled to hide which is which."""

    subject: Subject
    inside: Array
    outside: Array
    seed: int

    @cached_property
    def order(self) -> Array:
        return np.random.default_rng([self.seed, len(self.inside)]).permutation(len(self.inside) + len(self.outside))

    def of(self, train: Array, test: Array) -> Array:
        """The pool's entries of two arrays that run over the two tables."""
        return np.concatenate([train[self.inside], test[self.outside]])[self.order]

    @property
    def member(self) -> Array:
        return self.order < len(self.inside)

    @cached_property
    def rows(self) -> Labelled:
        train, test = self.subject.train, self.subject.test
        return Labelled(self.of(train.rows, test.rows), self.of(train.labels, test.labels), train.categorical)

    @property
    def patients(self) -> Array:
        return self.of(*self.subject.patients) if self.subject.patients else np.arange(len(self.order))

    def goal(self, known: Pool, attack: str = "") -> InferMembership:
        """Tell this pool's members from its other rows, with the rows of `known` to learn from."""
        patients = None
        if self.subject.patients:
            # Numbered afresh, since the subject numbers the training patients first.
            patients = pd.factorize(np.concatenate([self.patients, known.patients]))[0]
        return InferMembership(
            rows=self.rows.rows, labels=self.rows.labels, known=known.rows, attack=attack, patients=patients
        )

    def rest(self, most: int) -> Pool:
        """Other rows of both tables, to bring this pool up to about `most`."""
        train, test = (
            np.setdiff1d(np.arange(len(self.subject.train)), self.inside),
            np.setdiff1d(np.arange(len(self.subject.test)), self.outside),
        )
        share, rng = max(0, most - len(self.order)) / max(1, len(train) + len(test)), np.random.default_rng(self.seed)
        return Pool(self.subject, train[rng.random(len(train)) < share], test[rng.random(len(test)) < share], self.seed)


def candidates(subject: Subject, size: int, seed: int) -> Pool:
    """Up to `size` training and as many test rows, with the same event rate: a difference would read as a leak."""
    outside = stratified(subject.test.labels, size, seed, at_least=20)
    wanted = np.bincount(subject.test.labels[outside])
    scale = min(size / len(outside), *(np.bincount(subject.train.labels) / wanted))
    rng = np.random.default_rng(seed)
    inside = [
        rng.permutation(np.flatnonzero(subject.train.labels == label))[: max(1, round(scale * wanted[label]))]
        for label in (0, 1)
    ]
    return Pool(subject, np.sort(np.concatenate(inside)), outside, seed)
