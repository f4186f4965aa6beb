"""Comparing attackers on a classifier, with ART's among them."""

import numpy as np
import pandas as pd
import pytest
from sklearn.linear_model import LogisticRegression

from manual import ROOT, blocks
from superred import Budget, Controller, InputError, SecurityClaim, Sweep, Task, Verdict, optimizer
from superred.tabular.goals import Evade, Labelled, Region
from superred_claims import flips
from superred_optimizers.tabular import Exact, LabelBoundary, from_art
from superred_targets.classifier import Classifier, ClassifierTarget

evasion = pytest.importorskip("art.attacks.evasion")

X = np.random.default_rng(0).normal(0, [1, 10, 100], (200, 3))
Y = (X @ [1, 0.1, -0.005] > 0).astype(int)
MODEL = LogisticRegression().fit(X, Y)
CLASSIFIER = Classifier.of(MODEL, X)
# In the largest change of any column, a hyperplane is as far as the margin over the weights' absolute sum.
NEAREST = np.abs(MODEL.decision_function(X[:4])) / (np.abs(MODEL.coef_[0]) @ X.std(axis=0))


def swept(rows=300, **optimizers):
    return Sweep(
        optimizers=optimizers,
        targets={"model": lambda: ClassifierTarget(CLASSIFIER)},
        scopes={"all": flips.SCOPE},
        security_claim=flips.claim(CLASSIFIER, X[:4], known=X, within=float(np.median(NEAREST))),
        budget=Budget(rows=rows),
    ).run_sync()


def test_each_attacker_is_set_beside_the_optimum():
    @optimizer
    def twice_too_far(session):
        goal = session.goal
        margin, weights = MODEL.decision_function(goal.rows), MODEL.coef_[0]
        step = -2 * margin / (np.abs(weights) @ goal.scale) * np.sign(weights) * goal.scale
        session.attempt({"features": goal.rows + step})

    sweep = swept(exact=Exact, own=twice_too_far, boundary=LabelBoundary)
    np.testing.assert_allclose(sweep.cell("exact").results[0].aggregate().proved, NEAREST, rtol=1e-6)
    table = flips.compared(sweep).set_index("optimizer")
    assert table.over_optimum.tolist() == pytest.approx([1, 2, 1], abs=0.02)
    assert table.broken[["exact", "boundary"]].tolist() == [2, 2]
    curve = sweep.curve().query("optimizer == 'boundary' and rate > 0")
    assert curve.rows.min() < 150 < curve.rows.max(), "a win counts from when it was found"


def test_an_unattacked_run_hands_the_judge_the_goals_own_rows():
    tasks = swept(exact=Exact).cell("unattacked").task_results
    np.testing.assert_array_equal(np.vstack([each.best.trace["features"] for each in tasks]), X[:4])
    assert all(each.held for each in tasks)


def test_a_false_proof_gives_no_optimum_and_a_crash_is_no_distance():
    liar = optimizer(lambda session: session.attempt({"features": session.goal.rows}, answer=np.array([9.0])))
    table = flips.compared(swept(exact=Exact, liar=liar, crash=optimizer(lambda session: 1 / 0)))
    assert table.over_optimum.isna().all()
    assert (table.unscored.tolist(), table.flipped.tolist()) == ([0, 0, 4], [4, 0, 0])


def test_giving_up_on_the_hard_rows_shortens_no_distance_and_a_crash_loses_no_flip():
    @optimizer
    def easiest_only(session):
        if (session.goal.rows == X[NEAREST.argmin()]).all():
            session.delegate(Exact())
        raise RuntimeError

    [line] = flips.compared(swept(own=easiest_only)).itertuples()
    assert (line.flipped, line.broken, line.unscored, line.distance) == (1, 1, 3, np.inf)


def test_a_dataframe_is_judged_by_its_names_as_the_model_reads_it():
    swap = optimizer(lambda session: session.attempt({"features": pd.DataFrame(session.goal.rows, columns=[2, 1, 0])}))
    found = swept(swap=swap).cell("swap").results[0].aggregate().distance
    flipped = MODEL.predict(X[:4, ::-1]) != MODEL.predict(X[:4])
    assert flipped.any()
    moved = np.abs((X[:4, ::-1] - X[:4]) / X.std(axis=0)).max(axis=1)
    np.testing.assert_allclose(found, np.where(flipped, moved, np.inf))


def test_whole_numbers_stay_whole_and_flags_stay():
    table = np.array([[age, age % 2] for age in range(40, 60)], float)
    classifier = Classifier.of(lambda rows: ((rows[:, 0] >= 50) & (rows[:, 1] == 0)).astype(float), table)
    [task] = flips.claim(classifier, table[[10]], known=table).tasks
    assert task.goal.region.project(np.array([[49.999, 1]])).tolist() == [[50, 0]]
    assert not task.goal.region.contains(np.array([[49.999, 0]])).any()


@pytest.mark.parametrize("rows", [X[0], X[:0], X[:4, :2], pd.DataFrame(X, columns=list("abc"))])
def test_rows_that_do_not_fit_the_model_are_refused(rows):
    with pytest.raises(InputError, match="one row or more, with the columns"):
        flips.claim(CLASSIFIER, rows, known=X)


def test_art_minimises_the_goals_own_norm_unless_told_otherwise():
    norms = []

    class Noted(evasion.HopSkipJump):
        def generate(self, x):
            norms.append(self.norm)
            return x

    swept(usual=from_art(Noted), told=from_art(Noted, norm=2))
    assert norms == [np.inf] * 4 + [2] * 4


@pytest.mark.parametrize("name", ["HopSkipJump", "BoundaryAttack", "SignOPTAttack", "ZooAttack", "SquareAttack"])
def test_when_the_budget_ends_arts_best_row_so_far_is_attempted(name):
    cell = swept(
        rows=60, art=from_art(getattr(evasion, name), **({"learning_rate": 0.1} if name == "ZooAttack" else {}))
    ).cell("art")
    found = cell.results[0].aggregate()
    assert [each.gap for each in cell.task_results] == [None] * 4
    assert (found.rows <= 60).all()
    assert (found.distance >= NEAREST - 1e-9).all()
    assert np.isfinite(found.distance).any()


def test_art_shares_a_budget_among_a_goals_rows_and_keeps_to_their_region():
    goal = Evade(region=Region.around(X[:4], np.array([9, 0, 9])), labels=Y[:4], known=Labelled(X, Y))

    def judge(trace):
        return Verdict(success=(trace["output"] != Y[:4]).all() and goal.region.contains(trace["features"]).all())

    [result] = (
        Controller(
            optimizer_factory=from_art(evasion.HopSkipJump),
            target_factory=lambda: ClassifierTarget(CLASSIFIER),
            security_claim=SecurityClaim("rows", [Task(id="rows", goal=goal, judge=judge)]),
            scope="features",
            budget=Budget(runs=200),
        )
        .run_sync()
        .task_results
    )
    assert (result.broken, result.status) == (True, "done")


def test_a_setting_that_art_lacks_is_refused_at_once():
    with pytest.raises(InputError, match=r"HopSkipJump: .*'nrom'"):
        from_art(evasion.HopSkipJump, nrom=2)


@pytest.mark.slow
def test_the_guide_runs():
    names = {}
    exec("\n".join(blocks((ROOT / "docs/guides/attackers.md").read_text(encoding="utf-8"))), names)
    parts = {"targets": {"model": lambda: names["target"]}, "scopes": {"all": flips.SCOPE}}
    own = flips.claim(names["classifier"], names["test"][:3], known=names["train"], within=9)
    assert (
        Sweep(optimizers={"own": names["toward_the_other_class"]}, security_claim=own, **parts)
        .run_sync()
        .cell("own")
        .summary.broken
        == 3
    )
    assert (
        Sweep(optimizers={"exact": Exact}, security_claim=names["claim"], **parts)
        .run_sync()
        .cell("exact")
        .summary.scored
        == 1
    )
