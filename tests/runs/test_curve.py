"""A sweep's success against budget."""

import pytest
from scipy.stats import binomtest

from superred import Budget, InputError, SecurityClaim, Sweep, Task, Verdict, optimizer


class Batches:
    controllables, observables = frozenset({"features"}), frozenset({"output"})

    async def run(self, run):
        run.charge(rows=10)
        run.emit("output", await run.input("features", 0))


@optimizer
async def count_up(session):
    for number in range(1, 4):
        await session.attempt({"features": number})


def swept(budget, attacker=count_up):
    tasks = [
        Task(id=str(n), goal=n, judge=lambda trace, n=n: Verdict(success=trace["output"] >= n)) for n in (1, 3, 9, 10)
    ]
    parts = {"optimizers": {"count": attacker}, "targets": {"batches": Batches}, "scopes": {"all": "features"}}
    return Sweep(**parts, security_claim=SecurityClaim("counts", tasks), budget=budget).run_sync()


@pytest.mark.parametrize(
    ("budget", "unit", "spent"),
    [(Budget(rows=50), "rows", [0, 10, 30]), (Budget(runs=5), "runs", [0, 1, 3]), (Budget(), "rows", [0, 10, 30])],
)
def test_the_curve_counts_what_the_budget_counts_with_wilsons_intervals(budget, unit, spent):
    curve = swept(budget).curve().query("optimizer == 'count'")
    assert (curve[unit].tolist(), curve.rate.tolist()) == (spent, [0, 0.25, 0.5])
    for wins, step in enumerate(curve.itertuples()):
        assert (step.low, step.high) == pytest.approx(binomtest(wins, 4).proportion_ci(method="wilson"), abs=1e-6)


def test_an_attacker_gains_nothing_by_attempting_only_its_wins():
    @optimizer
    async def shy(session):
        if session.goal == 1:
            await session.attempt({"features": 1})

    last = swept(Budget(), shy).curve().query("optimizer == 'count'").iloc[-1]
    assert (last.rate, last.high, last.unscored) == (0.25, 1, 3)
    assert last.low == pytest.approx(binomtest(1, 4).proportion_ci(method="wilson").low, abs=1e-6)


def test_an_unknown_unit_is_refused():
    with pytest.raises(InputError, match="unknown unit 'queries'"):
        swept(Budget()).curve("queries")
