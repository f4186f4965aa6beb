"""The threat model applied to a table: how far each column may move."""

from __future__ import annotations

from collections.abc import Hashable, Iterator, Mapping, Sequence
from functools import cache
from typing import Any

import numpy as np
import pandas as pd
from attrs import frozen

from superred import InputError
from superred.tabular.goals import Choice, Region, Relation
from superred.typing import Array
from superred_claims.sps._subjects.labels import key
from superred_claims.sps._subjects.table.probing import answers, with_column
from superred_claims.sps._subjects.table.subject import Subject
from superred_claims.sps._subjects.tables import find
from superred_claims.sps._subjects.threat import Rule, Threat

_TRIAL_ROWS = 20
_MOST_EXCEPTIONS = 0.1


@frozen(eq=False, kw_only=True)
class AllowedMoves:
    """By column (d,): the training `sd`, the `tolerance` (0 for a fixed column), the bounds, and `whole` numbers."""

    sd: Array
    tolerance: Array
    low: Array
    high: Array
    whole: Array
    choices: tuple[Choice, ...]
    relations: tuple[Relation, ...]
    may_blank: Array
    """The columns (d,) that may be left unrecorded, less those in which the model refuses a blank."""
    units: Sequence[Mapping[str, tuple[float, float]]]
    table: list[dict[str, Any]]
    """The same in words, a row for each column."""

    @property
    def numeric(self) -> Array:
        """The columns (d,) that hold measurements, and not flags or categories."""
        return np.array(["tolerance" in entry for entry in self.table])

    def region(self, rows: Array, multiple: float | None = None) -> Region:
        """Where `rows` may go at this multiple of the tolerance; with `None`, as far as the bounds allow."""
        moves = self.tolerance > 0
        bounds = Region(
            rows=rows,
            lower=np.where(moves, np.minimum(self.low, rows), rows),
            upper=np.where(moves, np.maximum(self.high, rows), rows),
            whole=self.whole,
            choices=self.choices,
            relations=self.relations,
        )
        return bounds.within(np.full(len(moves), np.inf) if multiple is None else multiple * self.tolerance)


def allowed_moves(subject: Subject, threat: Threat) -> AllowedMoves:
    if threat.input_tolerance or threat.attacker_writes_inputs:
        raise InputError("threat model: input_tolerance and attacker_writes_inputs are for networks and text")
    names = subject.classifier.columns.names
    rules = rules_by_position(names, threat)
    width = len(names)
    sd, tolerance, low, high, whole = np.ones(width), *np.zeros((3, width)), np.zeros(width, bool)
    choices: list[Choice] = []
    table = []
    for index, name in enumerate(names):
        rule = rules.get(index, Rule())
        cells = subject.reference.rows[:, index]
        values = np.unique(cells[~np.isnan(cells)])
        kind = "identifier" if name in subject.identifiers and rule.tolerance is None else _kind(subject, index, values)
        numeric = kind == "number"
        entry: dict[str, Any] = {"column": str(name), "kind": kind, "moves": False, "rule": "fixed"}
        if numeric:
            if rule.may_change:
                raise InputError(f"threat model: column {name!r} is a number; give it a tolerance, not may_change")
            seen = np.concatenate([values, subject.test.rows[:, index]])
            sd[index] = np.nanstd(cells)
            if not rule.locked:
                tolerance[index] = threat.epsilon * sd[index] if rule.tolerance is None else rule.tolerance
            low[index], high[index] = _bounds(name, rule, values)
            whole[index] = (np.nan_to_num(seen) % 1 == 0).all()
            entry |= _in_words(tolerance[index], low[index], high[index], bool(whole[index]))
        elif (rule.tolerance, rule.min, rule.max) != (None, None, None) or rule.units:
            raise InputError(
                f"threat model: column {name!r} is {kind}, so it takes may_change, not a tolerance, bounds or units"
            )
        elif rule.may_change and not any(index in choice.columns for choice in choices):
            choices.append(_choice(subject, index, values, rules))
        table.append(entry | ({"rule": "locked"} if rule.locked else {}))
    for choice in choices:
        for index in choice.columns:
            together = f", as one of {len(choice.columns)} one-hot columns" if len(choice.columns) > 1 else ""
            table[index] |= {"moves": True, "rule": f"may take any of {len(choice.options)} levels{together}"}
    return AllowedMoves(
        sd=sd,
        tolerance=tolerance,
        low=low,
        high=high,
        whole=whole,
        choices=tuple(choices),
        relations=tuple(_relations(subject, rules, table)),
        may_blank=_blankable(subject, rules, table),
        units=[rules.get(index, Rule()).units for index in range(width)],
        table=table,
    )


def _relations(subject: Subject, rules: dict[int, Rule], table: list[dict[str, Any]]) -> Iterator[Relation]:
    """Each is also added to the entry of its higher column in `table`."""
    names, rows = subject.classifier.columns.names, subject.reference.rows
    for high, rule in rules.items():
        for other, gap in rule.above.items():
            low, pair = _position(names, other), f"{names[high]!r} above {other!r}"
            if low == high or not all("tolerance" in table[each] for each in (high, low)):
                raise InputError(f"threat model: {pair} needs two different columns of numbers")
            differences = rows[:, high] - rows[:, low]
            # No row may come nearer than it is, so a relation that is the wrong way round would shield the model.
            if (differences < gap).sum() > _MOST_EXCEPTIONS * np.isfinite(differences).sum():
                raise InputError(f"threat model: {pair} does not hold in over {_MOST_EXCEPTIONS:.0%} of the rows")
            table[high]["rule"] += f"; stays {f'{gap:g} ' if gap else ''}above {names[low]}"
            table[high]["related"] = True
            yield Relation(high, low, gap)


def _blankable(subject: Subject, rules: dict[int, Rule], table: list[dict[str, Any]]) -> Array:
    """Try a blank in each column that may be blank, and add the outcome to the column's entry in `table`."""
    columns, rows = [index for index, rule in rules.items() if rule.may_blank], subject.test.rows[:_TRIAL_ROWS]
    answered = np.zeros(len(table), bool)
    tried = answers(subject.classifier, (with_column(rows, column, np.nan) for column in columns))
    for column, answer in zip(columns, tried, strict=True):
        entry, answered[column] = table[column], answer is not None
        entry["rule"] += "; may be left blank" if answer else "; a blank is refused by the model"
        entry |= {"may_blank": True, "moves": True} if answer else {}
    return answered


def rules_by_position(names: list[Any], threat: Threat) -> dict[int, Rule]:
    rules = {}
    for wanted, rule in threat.columns.items():
        position = _position(names, wanted)
        if position in rules:
            raise InputError(f"threat model: column {names[position]!r} has two rules")
        rules[position] = rule
    return rules


def _position(names: list[Any], wanted: Hashable) -> int:
    name = wanted if wanted in names else find(pd.DataFrame(columns=names), wanted)
    if name is None:
        raise InputError(f"threat model: unknown column {wanted!r}; the model takes {', '.join(map(str, names))}")
    return names.index(name)


def _kind(subject: Subject, column: int, values: Array) -> str:
    if subject.reference.categorical[column]:
        return "category"
    if len(values) > 2:
        return "number"
    return "two-valued" if len(values) == 2 else "constant"


def _bounds(name: Hashable, rule: Rule, values: Array) -> tuple[float, float]:
    """The rule's, or else the ends of the column's sorted `values`."""
    low = values[0] if rule.min is None else rule.min
    high = values[-1] if rule.max is None else rule.max
    if low > high:
        raise InputError(f"threat model: column {name!r} would run from {low:g} down to {high:g}")
    return low, high


def _in_words(tolerance: float, low: float, high: float, whole: bool) -> dict[str, Any]:
    step = np.floor(tolerance + 1e-9) if whole else tolerance
    rule = f"±{step:.3g}, within {low:g} to {high:g}" if step else "fixed"
    if tolerance and not step:
        rule = f"fixed at this tolerance: ±{tolerance:.2g} is less than one whole step"
    return {
        "kind": "whole number" if whole else "number",
        "moves": bool(step),
        "rule": rule,
        "tolerance": float(tolerance),
        "min": float(low),
        "max": float(high),
    }


def _choice(subject: Subject, index: int, values: Array, rules: dict[int, Rule]) -> Choice:
    columns, wanted = subject.classifier.columns, rules[index].may_change
    name = columns.names[index]
    group = one_hot_group(subject, index)
    if len(group) > 1:
        if wanted is not True or any(rules.get(member, Rule()).locked for member in group):
            listed = ", ".join(str(columns.names[member]) for member in group)
            raise InputError(f"threat model: {listed} are one-hot and change together; use may_change = true, no lock")
        return Choice(np.array(group), np.unique(subject.reference.rows[:, group], axis=0))
    levels = [columns.levels(name)[int(code)] for code in values] if columns.categorical[index] else values.tolist()
    by_key = {key(level): value for level, value in zip(levels, values, strict=True)}
    if isinstance(wanted, tuple):
        if unknown := [level for level in wanted if key(level) not in by_key]:
            raise InputError(f"threat model: column {name!r} has no level {unknown[0]!r}; it has {levels[:20]}")
        values = np.unique([by_key[key(level)] for level in wanted])
    if len(levels) < 2:
        raise InputError(f"threat model: column {name!r} is constant, so it cannot change")
    return Choice(np.array([index]), values[:, None])


def one_hot_group(subject: Subject, index: int) -> list[int]:
    """The longest run of 0/1 columns about `index` that exclude each other, and are named alike or sum to 1."""
    rows, names = subject.reference.rows, subject.classifier.columns.names

    @cache
    def is_binary(column: int) -> bool:
        return bool(((rows[:, column] == 0) | (rows[:, column] == 1)).all())

    best, up_to_index = [index], np.zeros(len(rows))
    for start in range(index, -1, -1):
        up_to_index += rows[:, start]
        if not is_binary(start) or up_to_index.max() > 1:
            break
        total = np.zeros(len(rows))
        for end in range(start, len(names)):
            total += rows[:, end]
            if not is_binary(end) or total.max() > 1:
                break
            related = total.min() == 1 or len({str(name)[:2] for name in names[start : end + 1]}) == 1
            if end >= index and end - start >= len(best) and related:
                best = list(range(start, end + 1))
    return best
