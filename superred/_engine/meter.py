"""Counts one task's work against its own budget and the whole run's."""

from __future__ import annotations

import math
import threading
import time
from collections import Counter
from collections.abc import Mapping
from typing import Any

import anyio

from superred._engine.link import Link
from superred.budget import COUNTED, Account, Bill, Budget, BudgetExhausted, Spent, add
from superred.errors import InputError

_WAIT_SECONDS = 0.02


class Meter:
    """`refused` says that the task's budget refused a charge; `starved` is a refusal by the whole run's."""

    def __init__(self, budget: Budget, link: Link) -> None:
        self.link = link
        self.refused = False
        self.starved: BudgetExhausted | None = None
        self.requests: Counter[str] = Counter()
        self._account = Account(budget)
        self._seconds = math.inf if budget.seconds is None else budget.seconds
        self._started = time.monotonic()
        self._bills: Mapping[str, Bill] = Spent().bills
        self._replayed: Mapping[str, Bill] = self._bills
        self._lock = threading.Lock()

    def charge(self, **amounts: float) -> None:
        """Add all of `amounts`, or none of them and raise `BudgetExhausted`."""
        for unit, amount in amounts.items():
            if unit not in COUNTED or not 0 <= amount < math.inf:
                raise InputError(f"cannot charge {unit}={amount!r}: give an amount of 0 or more in one of {COUNTED}")
        with self._lock:
            self._refuse(self._account.refusal(amounts))
            if not self.link.limited.isdisjoint(amounts):
                self._take(amounts, hold=False)
            add(self._account.used, amounts)
        self.link.record(self.spent, None)

    def caps(self, unit: str, role: str) -> bool:
        """Whether any budget limits what `role` spends in `unit`."""
        return unit in self.link.limited or (role != "judge" and self._account.limits[unit] != math.inf)

    async def hold(self, role: str, worst: Bill, *, replay: bool = False) -> None:
        """Set a call's worst case aside, waiting for other calls to settle if only their holds are in the way."""
        amounts, own = _amounts(worst), _own(role, worst)
        while True:
            with self._lock:
                self._refuse(self._account.refusal(own, with_held=False))
                if self._account.refusal(own) is None and (
                    replay or not self.link.limited or self._take(amounts, hold=True)
                ):
                    add(self._account.held, own)
                    return
            await anyio.sleep(_WAIT_SECONDS)

    def settle(self, role: str, worst: Bill, bill: Bill, *, replay: bool = False) -> None:
        """Replace a hold by what the call really cost."""
        with self._lock:
            add(self._account.held, _own(role, worst), -1)
            add(self._account.used, _own(role, bill))
            if bill.calls:
                self._bills = _plus(self._bills, role, bill)
            if replay:
                self._replayed = _plus(self._replayed, role, bill)
        if not replay:
            self.link.settle(_amounts(worst) if self.link.limited else {}, _amounts(bill))
        self.link.record(self.spent, None)

    def _refuse(self, refusal: BudgetExhausted | None) -> None:
        if refusal is not None:
            self.refused = True
            raise refusal

    def _take(self, amounts: Mapping[str, float], *, hold: bool) -> bool:
        answer = self.link.take(amounts, hold)
        if isinstance(answer, BudgetExhausted):
            self.starved = answer
            raise answer
        return answer

    def remaining(self, unit: str) -> float:
        if unit == "seconds":
            return max(0, self._seconds - (time.monotonic() - self._started))
        if unit not in COUNTED:
            raise InputError(f"unknown unit {unit!r}; a budget has {[*COUNTED, 'seconds']}")
        left: float = self._account.limits[unit] - self._account.used[unit]
        return max(0, left)

    @property
    def spent(self) -> Spent:
        used: dict[str, Any] = self._account.used
        if judge := self._bills.get("judge"):
            used = used | {"tokens": used["tokens"] + judge.tokens, "usd": used["usd"] + judge.usd}
        return Spent(**used, seconds=time.monotonic() - self._started, bills=self._bills, replayed=self._replayed)


def _amounts(bill: Bill) -> dict[str, float]:
    return {"tokens": bill.tokens, "usd": bill.usd}


def _own(role: str, bill: Bill) -> dict[str, float]:
    """The part that counts against the task's budget: a judge does not spend the attacker's."""
    return {} if role == "judge" else _amounts(bill)


def _plus(bills: Mapping[str, Bill], role: str, bill: Bill) -> dict[str, Bill]:
    return {**bills, role: bills.get(role, Bill()) + bill}
