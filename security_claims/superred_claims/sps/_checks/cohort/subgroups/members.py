"""Which rows belong to which group."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Mapping, Sequence
from itertools import takewhile

import numpy as np
from attrs import evolve, field, frozen

from superred.typing import Array
from superred_claims.sps import Setup
from superred_claims.sps.toolkit import pooled

OTHERS = "all others"


@frozen(eq=False)
class Members:
    """By a group's name, which `test` rows and which of the privacy check's `candidates` belong to it."""

    test: Mapping[str, Array]
    candidates: Mapping[str, Array]
    columns: Mapping[str, Sequence[str]] = field()
    """By a column's name, those of its groups."""
    with_levels: Sequence[str] = ()
    """The columns whose groups are levels, and not bands of a measurement."""
    spelt: Mapping[str, str] = field(factory=dict)
    """By a group's name, how the table spells it."""
    inputs: Mapping[str, Sequence[str]] = field(factory=dict)
    """By a `pooled` group with a low AUROC, what `judged_inputs` says of it."""

    @columns.default
    def _from_the_rows(self) -> dict[str, list[str]]:
        """Older stores do not say. But a column's groups come together, and hold each row once."""
        columns, names = {}, []
        for name, inside in self.test.items():
            names.append(name)
            if sum(self.test[each].sum() for each in names) == len(inside):
                words = zip(*(each.split(" ")[:-1] for each in names), strict=False)
                shared = takewhile(lambda same_place: len(set(same_place)) == 1, words)
                columns[" ".join(each[0] for each in shared)], names = names, []
        return columns

    def levels_of(self, column: str) -> list[Array]:
        """Marks (n,) on the test rows of each of its groups, but for the pool of the small ones."""
        return [self.test[name] for name in self.columns.get(column, ()) if name != f"{column} {OTHERS}"]

    def pooled(self, patients: Array) -> Members:
        """With no group so small that its name would point to one of the test rows' `patients` (n,)."""
        pools = {
            column: pooled({name: self.test[name] for name in names}, f"{column} {OTHERS}", patients)
            for column, names in self.columns.items()
        }

        def joined(marks: Mapping[str, Array]) -> dict[str, Array]:
            every = (pool for by_name in pools.values() for pool in by_name.items()) if marks else ()
            return {name: np.any([marks[part] for part in parts], axis=0) for name, parts in every}

        columns = {name: list(each) for name, each in pools.items()}
        return evolve(self, test=joined(self.test), candidates=joined(self.candidates), columns=columns)


def members_of(setup: Setup) -> Members:
    pool = None if {"rows", "train"} & setup.audited.lacking.keys() else setup.pool
    test, candidates, columns = {}, {}, defaultdict(list)
    for column, groups in setup.audited.groups.items():
        for number, level in enumerate(groups.names):
            if (groups.test == number).any():
                test[f"{column} {level}"] = groups.test == number
                columns[column].append(f"{column} {level}")
                if pool is not None:
                    candidates[f"{column} {level}"] = pool.of(groups.train, groups.test) == number
    every = setup.audited.groups.items()
    spelt = {f"{name} {level}": f"{name} {text}" for name, each in every for level, text in each.spelt.items()}
    return Members(test, candidates, dict(columns), [name for name, each in every if not each.banded], spelt)
