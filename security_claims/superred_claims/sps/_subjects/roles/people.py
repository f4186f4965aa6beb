"""Who the rows of a training and a test table are."""

from __future__ import annotations

from collections.abc import Collection, Hashable, Mapping
from typing import Any

import numpy as np
from attrs import frozen

from superred.typing import Array
from superred_claims.sps._request.option import For
from superred_claims.sps._request.request import Request
from superred_claims.sps._subjects.cohort import Grouping
from superred_claims.sps._subjects.roles.groups import groupings
from superred_claims.sps._subjects.roles.patients import copies_in, patients_in
from superred_claims.sps._subjects.tables import pick, whole


@frozen(eq=False, kw_only=True)
class People:
    """`patients` has a number for each training row and each test row, by a `column` of ids or by copies."""

    column: Hashable | None
    patients: tuple[Array, Array] | None
    ids_in_both: bool
    groups: Mapping[str, Grouping]


def who_they_are(
    train: Any, test: Any, request: Request, notes: list[str], features: Collection[Hashable] = ()
) -> People:
    """From the whole tables: dropped columns count too. Without `train`, the test table stands in for it."""
    tables = [whole(table) for table in (train, test) if table is not None]
    if request.people.patient is not None:
        for table, part in zip(reversed(tables), ("test", "training"), strict=False):
            pick(table, [request.people.patient], part, "the patient's id")
    found = patients_in(tables, request, notes, features)
    groups = groupings(tables[0], tables[-1], request, notes)
    if found is not None:
        patients = found.numbers[0], found.numbers[-1]
        return People(column=found.column, patients=patients, ids_in_both=found.in_every_table, groups=groups)
    may_have_copies = request.subject != For.NETWORK and "patient" not in request.declined
    copies = copies_in(tables[-1], notes) if may_have_copies else None
    if copies is None:
        return People(column=None, patients=None, ids_in_both=False, groups=groups)
    of_train = np.arange(len(tables[0])) + len(copies)
    return People(column=None, patients=(of_train, copies), ids_in_both=False, groups=groups)
