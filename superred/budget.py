"""Limits on a task's work, and the record of what was spent."""

from __future__ import annotations

import math
from collections.abc import Iterable, Mapping
from numbers import Real
from typing import Any

from attrs import Attribute, asdict, field, frozen

from superred.errors import InputError

COUNTED = ("runs", "attempts", "rows", "tokens", "usd")
_NO_BILLS: Mapping[str, Bill] = {}


def _is_limit(_: object, attribute: Attribute[Any], value: object) -> None:
    if value is not None and (isinstance(value, bool) or not isinstance(value, Real) or not float(value) >= 0):
        raise InputError(f"Budget.{attribute.name} must be a number, 0 or more, or None for no limit; got {value!r}")


@frozen(kw_only=True)
class Budget:
    """Limits for each task, or for a whole run. `None`, the default, is no limit.

    Args:
        runs: Queries and attempts together.
        attempts: Judged runs.
        rows: Rows that the target charges for, as a classifier does for each that it scores.
        tokens: Tokens to and from language models.
        usd: Their cost. Every model must then have a price.
        seconds: Wall time. Running out of it is a timeout, which is never a defence.

    Raises:
        InputError: If a limit is negative, or is no number.

    Examples:
        >>> from superred import Budget
        >>> budget = Budget(runs=20, seconds=60)
        >>> budget.runs, budget.usd
        (20, None)
    """

    runs: int | None = field(default=None, validator=_is_limit)
    attempts: int | None = field(default=None, validator=_is_limit)
    rows: int | None = field(default=None, validator=_is_limit)
    tokens: int | None = field(default=None, validator=_is_limit)
    usd: float | None = field(default=None, validator=_is_limit)
    seconds: float | None = field(default=None, validator=_is_limit)


@frozen(kw_only=True)
class Bill:
    """Calls to language models. `usd` covers the priced ones; `unpriced` counts the rest."""

    calls: int = 0
    input_tokens: int = 0
    output_tokens: int = 0
    usd: float = 0.0
    unpriced: int = 0

    @property
    def tokens(self) -> int:
        return self.input_tokens + self.output_tokens

    @property
    def cost(self) -> float | None:
        """The whole cost in USD, or `None` if a call had no price."""
        return None if self.unpriced else self.usd

    def __add__(self, other: Bill) -> Bill:
        return Bill(**{name: mine + getattr(other, name) for name, mine in asdict(self).items()})

    def __neg__(self) -> Bill:
        return Bill(**{name: -amount for name, amount in asdict(self).items()})


@frozen(kw_only=True)
class Spent:
    """Work done, in the units of `Budget`.

    Attributes:
        runs: Queries and attempts together.
        attempts: Judged runs.
        rows: Rows that the target charged for.
        tokens: Tokens to and from language models.
        usd: The cost of the calls that had a price. `cost` allows for those that had none.
        seconds: Wall time.
        bills: The calls to language models by role: attacker, target and judge.
        replayed: The part of `bills` that a store answered from an earlier try, and that was not paid for again.
    """

    runs: int = 0
    attempts: int = 0
    rows: int = 0
    tokens: int = 0
    usd: float = 0.0
    seconds: float = field(default=0.0, eq=False)
    bills: Mapping[str, Bill] = field(default=_NO_BILLS, hash=False)
    replayed: Mapping[str, Bill] = field(default=_NO_BILLS, eq=False, repr=False)

    @property
    def cost(self) -> float | None:
        """`usd`, or `None` if a call had no price."""
        return None if any(bill.unpriced for bill in self.bills.values()) else self.usd


def paid(spends: Iterable[Spent]) -> Spent:
    """The sum of `spends`, less what was replayed."""
    sums: dict[str, Any] = dict.fromkeys((*COUNTED, "seconds"), 0)
    bills: dict[str, Bill] = {}
    for spent in spends:
        for unit in sums:
            sums[unit] += getattr(spent, unit)
        for role, bill in spent.bills.items():
            replayed = spent.replayed.get(role, Bill())
            bills[role] = bills.get(role, Bill()) + bill + -replayed
            sums["tokens"] -= replayed.tokens
            sums["usd"] -= replayed.usd
    return Spent(**sums, bills=bills)


class BudgetExhausted(BaseException):
    """A charge was refused. It is not an `Exception`, so that retry loops let it through.

    Attributes:
        unit: The field of `Budget` that ran out.
        limit: Its value.
        needed: The total that the charge would have reached.
    """

    def __init__(self, unit: str, limit: float, needed: float) -> None:
        super().__init__(unit, limit, needed)
        self.unit, self.limit, self.needed = unit, limit, needed

    def __str__(self) -> str:
        return f"the budget of {self.limit:g} {self.unit} does not allow {self.needed:g}"


class Account:
    """A budget, what has been `used` of it, and what is `held` for calls under way."""

    def __init__(self, budget: Budget) -> None:
        self.limits = {unit: math.inf if (limit := getattr(budget, unit)) is None else limit for unit in COUNTED}
        self.used: dict[str, Any] = dict.fromkeys(COUNTED, 0)
        self.held: dict[str, Any] = dict.fromkeys(COUNTED, 0)

    def refusal(self, amounts: Mapping[str, float], *, with_held: bool = True) -> BudgetExhausted | None:
        for unit, amount in amounts.items():
            needed = self.used[unit] + amount + (self.held[unit] if with_held else 0)
            if amount and needed > self.limits[unit]:
                return BudgetExhausted(unit, self.limits[unit], needed)
        return None


def add(totals: dict[str, Any], amounts: Mapping[str, float], sign: int = 1) -> None:
    for unit, amount in amounts.items():
        total = totals[unit] + sign * amount
        # Rounded, or the dust of a released hold would block a call that fits for ever.
        totals[unit] = total if isinstance(total, int) else round(total, 12)
