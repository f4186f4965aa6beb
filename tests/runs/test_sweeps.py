import json
from functools import partial

import numpy as np
import pytest

import toys
from browser import HOSTILE, opened
from superred import (
    Budget,
    InputError,
    Scope,
    ScopeError,
    SecurityClaim,
    Summary,
    Sweep,
    Task,
    Verdict,
    compare,
    optimizer,
)
from superred.stats import clustered, paired, wilson
from superred.store import Store
from superred.testing import assert_holds, check_optimizer, check_target
from superred_claims import sps


class NeedsVerdict:
    def check(self, scope, goal):
        if not scope.can_read("verdict.success"):
            raise ScopeError("it needs the verdict")

    async def attack(self, session):
        await session.attempt({"guess": np.zeros(2)})


def sweep(**options):
    parts = {
        "optimizers": {"guesser": toys.guesser, "sure": NeedsVerdict},
        "targets": {"weak": toys.Lock, "strong": partial(toys.Lock, 0)},
        "scopes": {"open": {"guess"}, "blind": Scope("guess", observe=())},
        "security_claim": toys.claim(),
    }
    return Sweep(**{**parts, **options}).run_sync()


def test_a_sweep_crosses_everything_with_a_baseline():
    result = sweep(repeats=2, seed=5)
    assert len(result.cells) == 2 * (1 + 2 * 2)
    assert result.cell("guesser", "weak", "open").results == tuple(
        toys.controller(seed=seed).run_sync() for seed in (5, 6)
    )
    assert [
        result.cell(name, "weak", scope).summary.rate for name, scope in (("unattacked", "-"), ("sure", "open"))
    ] == [0, 1]
    skipped = result.cell("sure", "weak", "blind")
    assert (skipped.skipped, skipped.summary.rate, skipped.interval) == ("it needs the verdict", None, None)
    assert result.cell("sure", "strong", "open").interval == wilson(0, 12)  # repeats that agree add no certainty
    assert "24 of 24" in str(result)
    assert result.to_frame().scored.sum() == 8 * 24


def test_a_misspelt_scope_stops_a_sweep_before_any_task(tmp_path):
    with pytest.raises(ScopeError, match="gues"):
        sweep(scopes={"good": {"guess"}, "bad": {"gues"}}, store=tmp_path / "s.db")
    assert not (tmp_path / "s.db").exists()


def test_the_total_budget_spans_a_sweep_and_its_resumption(tmp_path):
    for _ in range(2):
        assert sum(cell.spent.runs for cell in sweep(total_budget=Budget(runs=70), store=tmp_path / "s.db").cells) == 70


def test_rates_and_intervals():
    summary = Summary(broken=2, held=8, unscored=10, errors=10, timeouts=0)
    assert (summary.rate, summary.scored, summary.cases) == (0.2, 10, (0.1, 0.6))
    assert summary.interval == pytest.approx((0.0567, 0.5098), abs=1e-4)
    assert clustered([1, 1, 0, 0] * 5, range(20)) == pytest.approx(wilson(0.5, 20))
    assert clustered([1, 1, 0, 0] * 5, [0, 1, 2, 3] * 5) == pytest.approx(wilson(0.5, 4))
    assert paired(150, 86, 1600) == pytest.approx((0.021, 0.059), abs=1e-3)


def outcomes(pattern, **options):
    """A run whose tasks are broken (x), hold (.) or fail (!) as `pattern` says."""
    judges = {"x": lambda _: Verdict(True), ".": lambda _: Verdict(False), "!": lambda _: 1 / 0}
    tasks = [Task(id=f"t{n}", goal=n, judge=judges[mark]) for n, mark in enumerate(pattern)]
    return toys.controller(security_claim=SecurityClaim("c", tasks), **options).run_sync()


def test_runs_are_compared_task_by_task():
    found = compare(outcomes("..xx.!"), outcomes("xx.x!x."))
    assert (found.regressions, found.fixes, found.now_unscored, found.only_after) == (
        ("t0", "t1", "t5"),
        ("t2",),
        ("t4",),
        ("t6",),
    )
    assert (found.pairs, found.difference, found.interval) == (4, 0.25, paired(2, 1, 4))
    assert compare(outcomes("."), outcomes("!")).difference is None


@pytest.mark.parametrize(("after", "status"), [("..", 0), (".x", 1), (".!", 1), ("!!", 2)])
def test_the_compare_command_as_a_gate(superred, tmp_path, after, status):
    outcomes("..", store=tmp_path / "a.db"), outcomes(after, store=tmp_path / "b.db")
    run = superred("compare", tmp_path / "a.db", tmp_path / "b.db", "--fail-on-regression", "--json", tmp_path / "o")
    assert run.status == status
    assert ("Regressions (1): t1" in run.out) == (after == ".x")
    assert json.loads((tmp_path / "o").read_text())[0]["pairs"] == 2 - after.count("!")


@pytest.mark.parametrize(("after", "status"), [(".x" + "." * 18, 0), ("x" * 12 + "." * 8, 1), ("x!" + "." * 18, 1)])
def test_the_gate_can_allow_for_noise(superred, tmp_path, after, status):
    outcomes("x" + "." * 19, store=tmp_path / "a.db"), outcomes(after, store=tmp_path / "b.db")
    gate = ("compare", tmp_path / "a.db", tmp_path / "b.db", "--fail-on-regression")
    assert (superred(*gate).status, superred(*gate, "--allow-noise").status) == (1, status)


def test_a_sweep_is_a_gate_and_stored_answers_do_not_pass_in_silence(tmp_path):
    with pytest.raises(AssertionError, match="tasks were broken"):
        assert_holds(sweep())
    outcomes("..", store=tmp_path / "a.db")
    with pytest.warns(UserWarning, match="2 of 2 results came from the store"):
        assert_holds(outcomes("..", store=tmp_path / "a.db"))


def test_two_audits_are_compared(superred, wdbc, tmp_path):
    for name in ("baseline", "hardened"):
        (tmp_path / name).write_text(json.dumps(sps.run(wdbc(name), "published").to_dict()))
    run = superred("compare", tmp_path / "hardened", tmp_path / "baseline", "--fail-on-regression")
    assert run.status == 1
    assert "the verdict fell from PRODUCTION to NOT RECOMMENDED" in run.out
    (tmp_path / "other").write_text(json.dumps(json.loads((tmp_path / "hardened").read_text()) | {"sps": np.nan}))
    assert "holds NaN" in superred("compare", tmp_path / "hardened", tmp_path / "other", "--fail-on-regression").err
    (tmp_path / "other").write_text('{"a": 1}')
    assert superred("compare", tmp_path / "hardened", tmp_path / "other").status == 2


class Parrot(toys.Lock):
    async def run(self, run):
        await super().run(run)
        run.emit("said", f"{HOSTILE} [red]\x1b[2J\nverdict: forged")


def test_show_lists_runs_and_tasks_and_prints_a_trace(superred, tmp_path):
    toys.controller(["[b]one"], target_factory=partial(Parrot, 1), store=tmp_path / "s.db").run_sync()
    assert "1 of 1" in superred("show", tmp_path / "s.db").out
    assert superred("show", f"{tmp_path}/s.db:1").out == "[b]one\tbroken\tdone\t1 attempts\n"
    trace = superred("show", tmp_path / "s.db", "[b]one").out
    assert "[red]\\x1b[2J\n      | verdict: forged" in trace
    assert "guess: <ndarray of shape (2,)" in trace
    assert "guess: [0." in superred("show", tmp_path / "s.db", "[b]one", "--arrays").out
    assert [
        superred("show", *bad).status
        for bad in ([tmp_path / "no.db"], [f"{tmp_path}/s.db:9"], [tmp_path / "s.db", "x"])
    ] == [2] * 3


def test_the_report_in_chromium(superred, tmp_path):
    sweep(targets={HOSTILE: Parrot}, security_claim=toys.claim([HOSTILE, "b"]), repeats=2, store=tmp_path / "s.db")
    assert superred("report", tmp_path / "s.db").status == 0
    with opened(tmp_path / "s.html") as page:
        assert page.locator("table").first.locator("tr").count() == 1 + 5
        assert ("skipped" in page.inner_text("table"), "Assistant" in page.inner_text("body")) == (True, False)
        assert page.locator("figure > svg").count() == 1
        said = page.locator("pre", has_text="forged").first
        assert said.is_visible()
        assert said.inner_text().startswith(HOSTILE)


def test_list_names_the_installed_parts(superred):
    assert {"classifier", "fgsm", "sps", "audit", "compare", "remedy"} <= set(superred("list").out.split())


def test_assert_holds():
    assert_holds(toys.controller(weakness=0))
    with pytest.raises(AssertionError, match=r"(?s)task 't1' was broken by:.*output: "):
        assert_holds(outcomes(".x"))
    with pytest.raises(AssertionError, match="'t1' is unscored"):
        assert_holds(outcomes(".!"))


def test_check_target():
    class Deaf(toys.Lock):
        async def run(self, run):
            run.emit("output", False)

    check_target(toys.Lock, {"guess": np.ones(2)})
    for target, fault in ((Deaf, "never read"), (Parrot, "does not declare"), (partial(toys.Lock, None), "TypeError")):
        with pytest.raises(AssertionError, match=fault):
            check_target(target, {"guess": np.ones(2)})


@pytest.mark.parametrize(
    ("attack", "fault"),
    [
        (lambda s: s.attempt({"prompt.system": "x"}), "outside the scope"),
        (lambda s: s.query({"prompt.user": "x"}), "no attempt"),
        (lambda s: s.attempt({"prompt.user": np.random.default_rng().random()}), "session.rng"),
    ],
)
def test_check_optimizer(attack, fault):
    check_optimizer(toys.guesser, target_factory=toys.Lock, scope={"guess"})
    with pytest.raises(AssertionError, match=fault):
        check_optimizer(optimizer(attack))


def test_a_baseline_task_that_cells_share_is_run_once(tmp_path):
    claim = SecurityClaim("c", [*toys.claim(2).tasks, Task(id="benign", goal=None, judge=toys.opened)])
    result = sweep(security_claim=claim, store=tmp_path / "s.db")
    stored = Store(tmp_path / "s.db").load("c / guesser / weak / open / 1")
    assert stored.spent == result.cell("guesser", "weak", "open").spent
    assert stored.task_results[-1].earlier == ()


@pytest.mark.filterwarnings("ignore:.*the target changed")
def test_what_an_earlier_sweep_left_is_not_pooled_with_the_latest(superred, tmp_path):
    options = {"optimizers": {"sure": NeedsVerdict}, "scopes": {"open": {"guess"}}, "store": tmp_path / "s.db"}
    sweep(targets={"lock": partial(toys.Lock, 0)}, repeats=3, **options)
    sweep(targets={"lock": toys.Lock}, **options)
    assert [run.about["seed"] for run in Store(tmp_path / "s.db").runs(latest=True)] == [0, 0]
    superred("report", tmp_path / "s.db")
    assert "<td>12 of 12</td>" in (tmp_path / "s.html").read_text()


def test_show_fits_a_narrow_terminal(superred, tmp_path, monkeypatch):
    sweep(store=tmp_path / "s.db")
    monkeypatch.setenv("COLUMNS", "80")
    monkeypatch.setattr("sys.stdout.isatty", lambda: True)
    shown = superred("show", tmp_path / "s.db").out
    assert "locks hold / guesser / strong / blind / 1" in shown
    assert max(map(len, shown.splitlines())) <= 80


@pytest.mark.parametrize(
    "text", [pytest.param("[" * 100_000, id="deep"), '{"sps":1,"components":2,"verdict":3,"profile":4,"settings":5}']
)
def test_a_damaged_report_is_named(superred, tmp_path, text):
    (tmp_path / "a.json").write_text(text)
    run = superred("compare", tmp_path / "a.json", tmp_path / "a.json")
    assert (run.status, "a.json" in run.err) == (2, True)


def test_assert_holds_refuses_what_is_no_run_or_report():
    with pytest.raises(InputError, match="got object"):
        assert_holds(object())
