"""A model's columns, for the checks that look at them beside its risks."""

from __future__ import annotations

from collections.abc import Collection, Hashable

import numpy as np

from superred.tabular.goals import Labelled
from superred.typing import Array
from superred_claims.sps._stats.clauses import Column
from superred_claims.sps._subjects.cohort import Features
from superred_claims.sps._subjects.table.coding import used_columns
from superred_claims.sps._subjects.table.probing import answers, with_column
from superred_targets.classifier import Classifier

_ROWS_ASKED, _MOST_COLUMNS_ASKED = 50, 300
_SAME_RISK = 1e-7


def features_of(classifier: Classifier, train: Labelled, test: Labelled, hidden: Collection[Hashable]) -> Features:
    """Without the `hidden` columns, whose values no report may show."""
    used = {name: place for name, place in used_columns(classifier).items() if name not in hidden}
    columns = []
    for name, place in used.items():
        if test.categorical[place]:
            columns.append(
                Column(str(name), test.rows[:, place], [str(each) for each in classifier.columns.levels(name)])
            )
        else:
            columns.append(Column(str(name), test.rows[:, place], trained_on=_range(train.rows[:, place])))
    wants = classifier.adapted.needs
    takes_any_table = wants.names is None and wants.width is None and len(used) <= _MOST_COLUMNS_ASKED
    asked = used_columns(classifier) if takes_any_table else {}
    asked = {name: place for name, place in asked.items() if name not in classifier.columns.texts}
    unread = [str(name) for name, place in asked.items() if not _is_read(classifier, test, place)]
    inputs = [each.name for each in columns if each.name not in unread]
    return Features(cases=np.arange(len(test)), columns=columns, inputs=inputs, unread=unread)


def _range(cells: Array) -> tuple[float, float] | None:
    filled = cells[~np.isnan(cells)]
    return (float(filled.min()), float(filled.max())) if len(filled) else None


def _is_read(classifier: Classifier, test: Labelled, place: int) -> bool:
    """A function is handed every column, and shows only by its answers which it reads."""
    rows, cells = test.rows[:: 1 + len(test) // _ROWS_ASKED], test.rows[:, place]
    values = [*(_range(cells) or ()), *([np.nan] if np.isnan(cells).any() else [])]
    if len(set(values)) == 1 and not test.categorical[place]:  # its own cells would change nothing
        values += [0.0, 2 * np.nan_to_num(values[0]) + 1]
    plain, *changed = answers(classifier, [rows, *(with_column(rows, place, value) for value in values)])
    return plain is None or any(each is None or np.abs(each[1] - plain[1]).max() > _SAME_RISK for each in changed)
