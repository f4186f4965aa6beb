"""The threat model as a user states it: in Python, or in a TOML file."""

from __future__ import annotations

import math
from collections.abc import Mapping
from numbers import Real
from pathlib import Path
from typing import Any

from attrs import Attribute, field, frozen

from superred import InputError
from superred.files import parse_toml, read_text
from superred.settings import respelt, structured


def _is_finite(value: Any) -> bool:
    return isinstance(value, Real) and not isinstance(value, bool) and math.isfinite(value)


def _finite(_: object, attribute: Attribute[Any], value: Any) -> None:
    if value is not None and not _is_finite(value):
        hint = ", without quotes or a unit" * isinstance(value, str)
        raise InputError(f"{attribute.name} must be a finite number{hint}; got {value!r}")


def _not_negative(_: object, attribute: Attribute[Any], value: Any) -> None:
    if value is not None and value < 0:
        raise InputError(f"{attribute.name} must be 0 or more; got {value!r}")


def _levels(value: Any) -> bool | tuple[Any, ...]:
    if not isinstance(value, bool | list | tuple):
        raise InputError(f"may_change must be true, false or a list of levels; got {value!r}")
    return value if isinstance(value, bool) else tuple(value)


def _units(units: Any) -> dict[str, tuple[float, float]]:
    """By a unit's name, the factor and the offset that turn the column's own values into it."""
    advice = 'units gives each unit a factor, or a factor and an offset, as in units = { "F" = [1.8, 32] }'
    if not isinstance(units, Mapping):
        raise InputError(f"{advice}; got {units!r}")
    pairs = {str(name): tuple(each) if isinstance(each, list | tuple) else (each, 0) for name, each in units.items()}
    for name, pair in pairs.items():
        if len(pair) != 2 or not all(map(_is_finite, pair)) or not pair[0]:
            raise InputError(f"{advice}; got {units[name]!r} for {name!r}")
    return {name: (float(factor), float(offset)) for name, (factor, offset) in pairs.items()}


def _gaps(above: Any) -> dict[str, float]:
    """By another column, how far above it this one stays."""
    if isinstance(above, str | list | tuple):
        above = dict.fromkeys([above] if isinstance(above, str) else map(str, above), 0)
    if not isinstance(above, Mapping) or not all(map(_is_finite, above.values())):
        raise InputError(f'above takes a column, or gaps, as in above = {{ "diastolic" = 10 }}; got {above!r}')
    return {name: float(gap) for name, gap in above.items()}


@frozen(kw_only=True)
class Rule:
    """What an attacker may do to one column, in the column's own units.

    Args:
        tolerance: How far a number may move.
        min: The lowest value that it may reach.
        max: The highest.
        above: Another column, or several, that it never falls below; or by each of those, the least gap.
        may_change: For a category: `True` if it may take any of its levels, or a list of those that it may take.
        locked: Whether it stays as it is.
        may_blank: Whether it may be left unrecorded.
        units: Other units in which it might arrive by mistake, each with a factor or a pair (factor, offset).
        risk: For the remedy of monotone trees: whether the risk "rises" or "falls" with it, or may go "either" way.
    """

    tolerance: float | None = field(default=None, validator=[_finite, _not_negative])
    min: float | None = field(default=None, validator=_finite)
    max: float | None = field(default=None, validator=_finite)
    above: Any = field(factory=dict, converter=_gaps, hash=False)
    may_change: bool | tuple[Any, ...] = field(default=False, converter=_levels)
    locked: bool = False
    may_blank: bool = False
    units: Mapping[str, Any] = field(factory=dict, converter=_units, hash=False)
    risk: str | None = None

    def __attrs_post_init__(self) -> None:
        if self.risk not in (None, "rises", "falls", "either"):
            raise InputError(f'risk must be "rises", "falls" or "either"; got {self.risk!r}')
        for name in ("locked", "may_blank"):
            if not isinstance(getattr(self, name), bool):
                raise InputError(f"{name} must be true or false; got {getattr(self, name)!r}")
        if self.locked and (self.tolerance or self.may_change or self.may_blank):
            raise InputError("a locked column can have no tolerance, and may not change or be blank")
        if self.min is not None and self.max is not None and self.min > self.max:
            raise InputError(f"min ({self.min}) is above max ({self.max})")


@frozen(kw_only=True)
class Threat:
    """What an attacker, or an error of measurement, may do to a patient's values.

    Args:
        epsilon: How far each numeric column may move, in training SD, within its training range.
        columns: By column, a `Rule` in the place of that.
        input_tolerance: For a network: how far each value may move, in the inputs' own units. By default, a 255th of an
            image's range, or 25 µV.
        attacker_writes_inputs: For a network or text: whether someone could change them, so that a collapse blocks.

    Examples:
        >>> from attrs import evolve
        >>> from superred_claims import sps
        >>> rules = {"heart_rate": sps.Rule(tolerance=5, min=20, max=250), "age": sps.Rule(locked=True)}
        >>> profile = evolve(sps.STRICT, threat=sps.Threat(epsilon=0.1, columns=rules))
        >>> profile.threat.columns["heart_rate"].tolerance == 5
        True
    """

    epsilon: float = field(default=0.15, validator=[_finite, _not_negative])
    columns: Mapping[Any, Rule] = field(factory=dict)
    input_tolerance: float | None = field(default=None, validator=_finite)
    attacker_writes_inputs: bool = False

    def __attrs_post_init__(self) -> None:
        if self.input_tolerance is not None and self.input_tolerance <= 0:
            raise InputError(f"input_tolerance must be above 0; got {self.input_tolerance!r}")
        if not isinstance(self.attacker_writes_inputs, bool):
            raise InputError(f"attacker_writes_inputs must be true or false; got {self.attacker_writes_inputs!r}")

    def for_text(self) -> dict[str, Any]:
        """The threat to a model of text, as a report lists a column's. Raises `InputError` if more was stated."""
        if self != Threat(attacker_writes_inputs=self.attacker_writes_inputs):
            raise InputError("the threat to a model of text has no tolerances or rules, only attacker_writes_inputs")
        return {"column": "each note", "kind": "text", "moves": True, "rule": "a few typing errors or abbreviations"}

    @classmethod
    def load(cls, path: Path | str) -> Threat:
        """Read a TOML file with an optional `epsilon` and a table `[columns.NAME]` for each rule."""
        text = read_text(path)
        try:
            content = respelt(parse_toml(text), ["columns"])
            threat = structured(cls, content)
        except InputError as error:
            raise InputError(f"{path}: {error}") from None
        # A failed export or a lost line must not pass for the default.
        if not content:
            raise InputError(f"{path}: it is empty; give an epsilon, or a table [columns.NAME]")
        for name, rule in content.get("columns", {}).items():
            if not rule:
                raise InputError(f"{path}: the rule of column {name!r} is empty; give a key such as tolerance = 5")
        return threat
