"""One grade, category or yes-or-no item entered one step wrong. Every step is tried, so the figure is exact."""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np
from attrs import frozen

from superred import Task
from superred.typing import Array
from superred_claims.sps import Evidence, Figure, NotAssessed, Section, Setup, Table, measurement
from superred_claims.sps.toolkit import SURVIVES_ERRORS, answers, share_interval, with_column

_MOST_VALUES = 20
_MOST_FIELDS = 300
_MOST_ALERTS = 300
_MOST_SHOWN = 10


@frozen
class _Silenced:
    """Of the true `alerts` that were tried, the share that any one step silences, and the share by field."""

    alerts: int
    share: float
    interval: tuple[float, float]
    by_field: dict[str, float]


@frozen
class Steps:
    name = "steps"
    title = "One item wrong"
    question = SURVIVES_ERRORS
    requires = ("table",)
    findings = ()

    def tasks(self, setup: Setup) -> list[Task] | NotAssessed:
        fields = list(_fields(setup))
        if not fields:
            return NotAssessed("the model takes no grades, categories or yes-or-no items that could be wrong")
        if len(fields) > _MOST_FIELDS:
            return NotAssessed(f"the model takes over {_MOST_FIELDS} grades, categories and yes-or-no items")
        if not (setup.subject.predicted & setup.subject.test.labels).any():
            return NotAssessed("the model catches no event")
        return [measurement("strict.steps", _measure, setup, fields)]

    def section(self, evidence: Evidence) -> Section:
        [found] = evidence.read(_Silenced)
        worst = sorted(found.by_field.items(), key=lambda field: -field[1])[:_MOST_SHOWN]
        rows = [{"Field": name, "True alerts that one step in it silences": f"{share:.0%}"} for name, share in worst]
        return Section(
            f"One grade or item, entered one step wrong, can silence {found.share:.0%} of the true alerts.",
            figures=[Figure("True alerts that one wrong step can silence", found.share, ".0%", found.interval)],
            tables=[Table(f"Each step was tried on {found.alerts:,} true alerts.", rows)],
            notes=["Sound models differ too much in this for a limit. Have staff confirm the fields at the top."],
            details={"steps": {"silenced": found.share, "by_field": found.by_field}},
            judged=False,
        )


def _fields(setup: Setup) -> Iterator[list[int]]:
    """The columns of each field that has steps, unless the threat model locks it. A one-hot group is one field."""
    seen: set[int] = set()
    for column, entry in enumerate(setup.moves.table):
        if column in seen or entry["kind"] not in ("category", "two-valued", "whole number"):
            continue
        group = setup.one_hot_group(column) if entry["kind"] == "two-valued" else [column]
        seen.update(group)
        is_locked = any(setup.moves.table[each]["rule"] == "locked" for each in group)
        if not is_locked and 1 < len(_options(setup, group)) <= max(_MOST_VALUES, len(group) + 1):
            yield group


def _options(setup: Setup, columns: list[int]) -> Array:
    """The values (k, m) that the field takes, in order."""
    cells = setup.subject.reference.rows[:, columns]
    cells = cells[~np.isnan(cells).any(axis=1)]
    return np.unique(cells)[:, None] if len(columns) == 1 else np.unique(cells, axis=0)


def _steps(setup: Setup, rows: Array, columns: list[int]) -> Iterator[Array]:
    """`rows` with the field at each other level, or a grade one step down and one up. A blank stays blank."""
    options, cells = _options(setup, columns), rows[:, columns]
    if setup.moves.table[columns[0]]["kind"] == "whole number":
        below, above = (
            np.searchsorted(options[:, 0], cells[:, 0]) - 1,
            np.searchsorted(options[:, 0], cells[:, 0], "right"),
        )
        options = np.array(
            [
                np.where(
                    (place >= 0) & (place < len(options)), options[place.clip(0, len(options) - 1), 0], cells[:, 0]
                )[:, None]
                for place in (below, above)
            ]
        )
    for option in options:
        yield with_column(rows, np.array(columns), np.where(np.isnan(cells), cells, option))


def _measure(setup: Setup, fields: list[list[int]]) -> _Silenced:
    subject, rng = setup.subject, np.random.default_rng(setup.profile.seed)
    chosen = rng.permutation(np.flatnonzero(subject.predicted & subject.test.labels))[:_MOST_ALERTS]
    rows, weights = subject.test.rows[chosen], subject.test_weights[chosen]
    steps = [(number, table) for number, columns in enumerate(fields) for table in _steps(setup, rows, columns)]
    silenced = np.zeros((len(fields), len(rows)), bool)
    for (number, _), answer in zip(steps, answers(subject.classifier, (table for _, table in steps)), strict=True):
        if answer is not None:
            silenced[number] |= answer[0] == 0
    by_any = np.asarray(silenced.any(axis=0))
    share = float(np.average(by_any, weights=weights))
    names = [" or ".join(setup.moves.table[column]["column"] for column in columns[:2]) for columns in fields]
    by_field = dict(zip(names, np.average(silenced, axis=1, weights=weights).tolist(), strict=True))
    return _Silenced(len(rows), share, share_interval(by_any, weights, subject.cohort.patients[chosen]), by_field)
