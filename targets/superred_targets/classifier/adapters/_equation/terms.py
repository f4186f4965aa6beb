"""An equation or a points score as its TOML file states it, and its arithmetic. See docs/reference/inputs.md."""

from __future__ import annotations

import re
from typing import Annotated, Any

import numpy as np
import pandas as pd
from attrs import field, fields, frozen
from pydantic import BeforeValidator, Field, FiniteFloat

from superred.typing import Array

_CONDITION = re.compile(r"\s*([<>]=?)\s*([-+]?(?:\d+\.?\d*|\.\d+))\s*")
_OTHERWISE = "else"
_LINKS = ("logit", "probit", "cloglog", "cox", "none")
_LINK_ADVICE = 'say what the sum is: "logit" for log-odds, "probit", "cloglog", "cox", or "none" for points'

_Points = Annotated[dict[str, FiniteFloat], Field(min_length=1)]


def spelling(level: Any) -> str:
    """The same for a key of the file and for a cell: 1, 1.0, "1" and True are one level."""
    text = str(level).strip()
    return {"true": "1", "false": "0"}.get(text.lower()) or re.sub(r"^(-?\d+)\.0$", r"\1", text)


@frozen(kw_only=True)
class Value:
    """What is made of a column: a number for each of its `levels` or `bands`, or else the steps below, in order."""

    levels: _Points | None = None
    bands: _Points | None = None
    fill: FiniteFloat | str | None = None
    min: FiniteFloat | None = None
    max: FiniteFloat | None = None
    divide: Annotated[FiniteFloat, Field(gt=0)] = 1.0
    log: bool = False
    center: FiniteFloat = 0.0
    power: FiniteFloat = 1.0

    def __attrs_post_init__(self) -> None:
        given = {each.name for each in fields(type(self)) if getattr(self, each.name) != each.default}
        given -= {"fill", "times", "column"}
        if (self.levels or self.bands) and len(given) > 1:
            keys = " and ".join(sorted(given))
            raise ValueError(f"{keys} do not go together; levels and bands give their own points")
        if self.min is not None and self.max is not None and self.min > self.max:
            raise ValueError("min is above max")
        if self.levels is None and isinstance(self.fill, str):
            raise ValueError("fill must be a number, without quotes")
        if self.levels is not None:
            known = set(map(spelling, self.levels))
            if len(known) < len(self.levels):
                raise ValueError("a level is given twice, in different spellings")
            if self.fill is not None and spelling(self.fill) not in known:
                raise ValueError("fill must be one of the levels")
        self.steps()

    @property
    def is_linear(self) -> bool:
        """A category's levels count as linear, since each is a column of 0 and 1."""
        return self.bands is None and self.min is None and self.max is None and not self.log and self.power == 1

    def steps(self) -> tuple[Array, Array]:
        """The bands as the least number (k,) in each but the first, rising, and the points (k + 1,) of each."""
        bands = dict(self.bands or {})
        otherwise = bands.pop(_OTHERWISE, 0.0)
        below: list[tuple[float, float]] = []
        above: list[tuple[float, float]] = []
        for condition, points in bands.items():
            match = _CONDITION.fullmatch(condition.replace("≥", ">=").replace("≤", "<="))
            if match is None:
                raise ValueError(f'write a band as "< 90", "<= 90", "> 90", ">= 90" or "else"; got {condition!r}')
            sign, limit = match[1], float(match[2])
            edge = limit if sign in ("<", ">=") else float(np.nextafter(limit, np.inf))
            (below if sign.startswith("<") else above).append((edge, points))
        below, above = sorted(below), sorted(above)
        if len(dict(below)) < len(below) or len(dict(above)) < len(above):
            raise ValueError("a band is given twice")
        if below and above and below[-1][0] > above[0][0]:
            raise ValueError('a band with "<" overlaps one with ">"; count from one end, as in "< 40", "< 60", "else"')
        rising = [*(points for _, points in below), otherwise, *(points for _, points in above)]
        return np.array([edge for edge, _ in (*below, *above)]), np.array(rising)

    def of(self, cells: pd.Series) -> Array:
        """The values (n,) of a column's `cells`."""
        if self.fill is None and cells.isna().any():
            raise ValueError(f"column {cells.name!r} has blanks; give its term the value to assume, as fill = ...")
        if self.levels is not None:
            known = {spelling(level): value for level, value in self.levels.items()}
            codes, found = pd.factorize(cells)
            if unknown := [level for level in found if spelling(level) not in known]:
                raise ValueError(f"column {cells.name!r} holds {unknown[0]!r}, which is not among its term's levels")
            values = np.array([known.get(spelling(level), np.nan) for level in (*found, self.fill)])
            return np.asarray(values[codes])  # a blank's code is -1
        try:
            numbers = cells.to_numpy(float, na_value=np.nan if self.fill is None else self.fill)
        except ValueError:
            raise ValueError(f"column {cells.name!r} holds text; give its term levels = {{ ... }}") from None
        if self.bands is not None:
            edges, points = self.steps()
            return np.asarray(points[np.searchsorted(edges, numbers, side="right")])
        numbers = numbers.clip(-np.inf if self.min is None else self.min, self.max) / self.divide
        with np.errstate(all="ignore"):
            values = ((np.log(numbers) if self.log else numbers) - self.center) ** self.power
        if not np.isfinite(values).all():
            raise ValueError(f"column {cells.name!r} holds a value at which its log or power is undefined; give a min")
        return np.asarray(values)


@frozen(kw_only=True)
class Partner(Value):
    """The other column of an interaction."""

    column: str


def _partner(given: Any) -> Any:
    return {"column": given} if isinstance(given, str) else given


@frozen(kw_only=True)
class Term(Value):
    coefficient: FiniteFloat | None = None
    times: Annotated[Partner, BeforeValidator(_partner)] | None = None

    def __attrs_post_init__(self) -> None:
        super().__attrs_post_init__()
        if self.coefficient is None and not self.levels and not self.bands:
            raise ValueError("give a coefficient, levels or bands")

    def added(self, table: pd.DataFrame, column: str) -> Array:
        """What the term of `column` adds to each row's sum, as (n,)."""
        product = self.of(table[column])
        if self.coefficient is not None:
            product = self.coefficient * product
        return product if self.times is None else product * self.times.of(table[self.times.column])


def _terms(given: Any) -> list[Any]:
    """A column has one term or a list of them, and a bare number is a coefficient."""
    listed = given if isinstance(given, list) else [given]
    return [each if isinstance(each, dict) else {"coefficient": each} for each in listed]


def _link(given: Any) -> str:
    return str(given).strip().lower()


_Terms = Annotated[list[Term], Field(min_length=1), BeforeValidator(_terms)]


@frozen(kw_only=True)
class Equation:
    name: str = "Equation"
    link: str = field(default="", converter=_link)
    intercept: FiniteFloat = 0.0
    baseline_survival: Annotated[float, Field(gt=0, lt=1)] | None = None
    terms: Annotated[dict[str, _Terms], Field(min_length=1)]

    def __attrs_post_init__(self) -> None:
        if self.link not in _LINKS:
            raise ValueError(f"link, above [terms], must {_LINK_ADVICE}")
        if stray := sorted(self.terms.keys() & {"intercept", "baseline_survival"}):
            raise ValueError(f"move {stray[0]} above [terms]")
        if (self.link == "cox") != (self.baseline_survival is not None):
            raise ValueError('link = "cox" and baseline_survival go together')

    @property
    def every_term(self) -> list[tuple[str, Term]]:
        return [(column, term) for column, terms in self.terms.items() for term in terms]

    @property
    def every_value(self) -> list[tuple[str, Value]]:
        """The terms and their partners, each with its column."""
        return [*self.every_term, *((term.times.column, term.times) for _, term in self.every_term if term.times)]

    @property
    def columns(self) -> list[str]:
        return list(dict.fromkeys(column for column, _ in self.every_value))

    def parts(self, table: Any) -> Array:
        """What each term adds for each row of `table`, as (n, terms)."""
        table = table if isinstance(table, pd.DataFrame) else pd.DataFrame(table, columns=self.columns)
        return np.column_stack([term.added(table, column) for column, term in self.every_term])

    def total(self, table: Any) -> Array:
        return np.asarray(self.intercept + self.parts(table).sum(axis=1))
