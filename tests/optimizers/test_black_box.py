"""The attacks that see only a model's answers: how near the optimum they come, and that they keep to the rules."""

import numpy as np
import pytest
from attrs import evolve
from scipy.special import expit
from sklearn.ensemble import RandomForestClassifier
from sklearn.metrics import roc_auc_score
from sklearn.neural_network import MLPClassifier
from sklearn.tree import DecisionTreeClassifier

from superred import Budget, Controller, Scope, SecurityClaim, Task, Verdict
from superred.tabular.goals import Choice, CrossBoundary, Evade, Labelled, Region
from superred_optimizers.tabular import LabelBoundary, ScoreSearch
from superred_targets.classifier import Classifier, ClassifierTarget

SCORES, LABELS = Scope("features", observe={"output", "model.proba"}), Scope("features", observe={"output"})
BOTH = pytest.mark.parametrize("attacker", [ScoreSearch(), LabelBoundary()], ids=["scores", "labels"])


def run(attacker, model, goal, *, threshold=None, scope=None, **budget):
    classifier = model if isinstance(model, Classifier) else Classifier.of(model, goal.rows, threshold=threshold)
    task = Task(id="attack", goal=goal, judge=lambda trace: Verdict(success=True))
    controller = Controller(
        optimizer_factory=lambda: attacker,
        target_factory=lambda: ClassifierTarget(classifier),
        security_claim=SecurityClaim("test", [task]),
        scope=scope or (LABELS if isinstance(attacker, LabelBoundary) else SCORES),
        budget=Budget(**budget),
    )
    return controller.run_sync().task_results[0]


def attack(attacker, model, goal, **options):
    """The trace of the only attempt, which must be legal."""
    result = run(attacker, model, goal, **options)
    assert result.status == "done", result.traceback
    [attempt] = result.attempts
    assert "answer" not in attempt.trace
    assert goal.region.contains(attempt.trace["features"]).all()
    return attempt.trace


def distances(attacker, model, goal, **options):
    trace = attack(attacker, model, goal, **options)
    return np.where(trace["output"] != goal.labels, goal.distance(trace["features"]), np.inf)


def nothing(region):
    return Labelled(region.rows[:0], np.zeros(0, int))


def crossing(region, labels, **fields):
    defaults = {"known": nothing(region), "scale": np.ones(region.rows.shape[1]), "norm": "linf"}
    return CrossBoundary(region=region, labels=np.asarray(labels), **defaults | fields)


def evading(region, labels, **fields):
    return Evade(region=region, labels=np.asarray(labels), **{"known": nothing(region)} | fields)


def in_range(rows, train, **fields):
    lower, upper = np.minimum(np.nanmin(train, axis=0), rows), np.maximum(np.nanmax(train, axis=0), rows)
    return Region(rows=rows, lower=lower, upper=upper, **fields)


def linear(width, count=12):
    """A logistic model, rows, and their margins in units of the L-infinity distance."""
    rng = np.random.default_rng(0)
    weights, rows = rng.normal(size=width) / np.sqrt(width), rng.normal(size=(count, width))
    return (lambda x: expit(x @ weights)), rows, rows @ weights / np.abs(weights).sum()


class Recorder:
    def __init__(self, model):
        self.model, self.batches = model, []

    def __call__(self, rows):
        self.batches.append(np.array(rows, float))
        return self.model(rows)


@pytest.mark.faithfulness
@pytest.mark.parametrize("effort", [0.25, 1])
@pytest.mark.parametrize(
    ("name", "epsilon", "exact"),
    [
        ("baseline", 0.05, 0.9881),
        ("baseline", 0.15, 0.9243),
        ("baseline", 0.5, 0.3178),
        ("saved hardened", 0.05, 0.9845),
        ("saved hardened", 0.15, 0.9140),
        ("saved hardened", 0.5, 0.3194),
    ],
)
def test_scores_alone_come_near_the_exact_worst_case(wdbc, name, epsilon, exact, effort):
    subject = wdbc(name)
    train, test = subject.train, subject.test
    region = in_range(test.rows, train.rows).within(epsilon * train.rows.std(axis=0))
    trace = attack(ScoreSearch(), subject.classifier, evading(region, test.labels, known=train, effort=effort))
    assert roc_auc_score(test.labels, trace["model.proba"]) == pytest.approx(exact, abs=0.01)


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
def test_the_search_matches_gradient_descent_on_a_network(wdbc):
    subject = wdbc("baseline")
    train, test = subject.train, subject.test[:40]
    known, rows = ((part.rows - train.rows.mean(axis=0)) / train.rows.std(axis=0) for part in (train, test))
    network = MLPClassifier((32,), max_iter=150, random_state=0).fit(known, train.labels)
    (first, second), bias, sign = network.coefs_, network.intercepts_[0], np.where(test.labels == 1, 1, -1)
    points = rows
    for step in np.geomspace(0.2, 0.002, 200):
        gradient = ((points @ first + bias > 0) * second[:, 0]) @ first.T
        points = np.clip(points - step * sign[:, None] * np.sign(gradient), rows - 0.5, rows + 0.5)
    goal = evading(Region.around(rows, 0.5), test.labels, known=Labelled(known, train.labels))
    behind = sign * (attack(ScoreSearch(), network, goal)["model.proba"] - network.predict_proba(points)[:, 1])
    assert behind.mean() < 0.001
    assert behind.max() < 0.01


def test_the_search_finds_a_minimum_inside_the_box():
    goal = evading(Region.around(np.zeros((1, 3)), 1.0), [1])
    trace = attack(ScoreSearch(), lambda x: expit(((x - [0.3, -0.6, 0.1]) ** 2).sum(axis=1)), goal)
    assert trace["features"][0] == pytest.approx([0.3, -0.6, 0.1], abs=0.05)


@BOTH
@pytest.mark.parametrize("radius", [1.0, np.inf])
def test_a_stump_is_flipped_at_its_split(attacker, radius):
    stump = DecisionTreeClassifier().fit([[0], [1]], [0, 1])
    goal = crossing(Region.around(np.array([[0.4], [0.8]]), radius), [0, 1])
    assert distances(attacker, stump, goal) == pytest.approx([0.1, 0.3], abs=1e-4)


@BOTH
def test_a_leaf_behind_three_splits_is_found_on_a_plateau(attacker):
    def leaf(x):
        return ((x[:, 0] > 0.2) & (x[:, 3] < -0.5) & (x[:, 5] > 0.3)).astype(float)

    goal = crossing(Region.around(np.zeros((1, 8)), 2.0), [0], cap=1.0)
    assert distances(attacker, leaf, goal) == pytest.approx([0.5], abs=1e-3)


@pytest.mark.parametrize(
    ("attacker", "width", "ratio"),
    [(ScoreSearch(), 20, 1.01), (LabelBoundary(), 20, 1.05), (ScoreSearch(), 200, 1.03), (LabelBoundary(), 200, 1.1)],
)
def test_a_linear_model_is_flipped_near_the_optimum(attacker, width, ratio):
    model, rows, margins = linear(width)
    found = distances(attacker, model, crossing(Region.around(rows, np.inf), margins > 0))
    assert (found >= np.abs(margins) - 1e-9).all()
    assert (found <= ratio * np.abs(margins)).all()


@BOTH
def test_the_threshold_and_the_scale_set_the_distance(attacker):
    goal = crossing(Region.around(np.zeros((1, 2)), 50.0), [1], scale=np.array([1.0, 3.0]))
    found = distances(attacker, lambda x: expit(x.sum(axis=1)), goal, threshold=expit(-2))
    assert found == pytest.approx([0.5], rel=0.01)


@BOTH
def test_whole_numbers_and_categories_are_searched_legally(attacker):
    def risk(x):
        return expit(x[:, 0] - 7.5 + 5 * (x[:, 1] == 4) + 2 * (x[:, 4] == 1))

    gap = np.nan
    rows = np.array([[0, 0, 1, 0, 0, gap], [0, gap, 1, 0, 0, 1], [0, 0, gap, gap, gap, 1], [1, 0, 1, 0, 0, 1]])
    room = np.array([20, 0, 0, 0, 0, 1])
    choices = (Choice(np.array([1]), np.arange(6.0)[:, None]), Choice(np.array([2, 3, 4]), np.eye(3)))
    region = Region(rows=rows, lower=rows - room, upper=rows + room, whole=room == 20, choices=choices)
    for row, expected in enumerate([1, 6, 3, 0]):
        model = Recorder(risk)
        assert distances(attacker, model, crossing(region[[row]], [0])) == pytest.approx([expected])
        asked = np.vstack(model.batches)
        assert region[[row] * len(asked)].contains(asked).all()
    assert distances(attacker, risk, crossing(region, [0] * 4)) == pytest.approx([1, 6, 3, 0])


def test_a_category_alone_can_evade():
    rows = np.zeros((2, 1))
    region = Region(rows=rows, lower=rows, upper=rows, choices=(Choice(np.array([0]), np.arange(30.0)[:, None]),))
    trace = attack(ScoreSearch(), lambda x: (x[:, 0] + 11) % 30 / 30, evading(region, [0, 1]))
    assert trace["features"].tolist() == [[18], [19]]


@pytest.mark.parametrize(
    ("attacker", "kind"),
    [
        (ScoreSearch(queries=300), Evade),
        (ScoreSearch(queries=300), CrossBoundary),
        (LabelBoundary(queries=300), CrossBoundary),
    ],
)
def test_every_row_on_the_heart_failure_table_is_legal(heart, attacker, kind):
    train, test = (Labelled(part.iloc[:, :-1].to_numpy(float), part.DEATH_EVENT.to_numpy()) for part in heart)
    forest = RandomForestClassifier(10, random_state=0).fit(train.rows, train.labels)
    sd, flags = train.rows.std(axis=0), np.isin(train.rows, (0, 1)).all(axis=0)
    rows = np.column_stack([test.rows, np.arange(len(test))])  # a fixed last column tells whose point each is
    known = Labelled(np.pad(train.rows, ((0, 0), (0, 1))), train.labels)
    whole = (np.vstack([known.rows, rows]) % 1 == 0).all(axis=0)
    region = in_range(rows, known.rows, whole=whole).within(np.append(sd * ~flags, 0))
    labels, model = forest.predict(test.rows), Recorder(lambda x: forest.predict_proba(x[:, :-1])[:, 1])
    goal = evading(region, labels) if kind is Evade else crossing(region, labels, scale=np.append(sd, 1))
    assert (attack(attacker, model, evolve(goal, known=known))["output"] != labels).mean() > 0.8
    asked = np.vstack(model.batches)
    assert region[asked[:, -1].astype(int)].contains(asked).all()


@BOTH
def test_a_constant_model_leaves_the_rows_unchanged_and_is_given_up_early(attacker):
    goal = crossing(Region.around(np.ones((3, 4)), np.inf), [0, 0, 0])
    result = run(attacker, lambda x: np.full(len(x), 0.2), goal)
    assert (result.attempts[0].trace["features"] == goal.rows).all()
    assert result.spent.rows < 3 * 1200


@BOTH
def test_rows_that_cannot_move_or_are_already_flipped_stay(attacker):
    rows = np.array([[-1.0], [-1.0], [1.0]])
    region = Region.around(rows, np.array([[0], [2], [2]]))
    found = distances(attacker, lambda x: expit(x[:, 0]), crossing(region, [0, 0, 0]))
    assert found == pytest.approx([np.inf, 1, 0], abs=1e-3)
    assert run(attacker, lambda x: expit(x[:, 0]), crossing(region[:1], [0])).spent.runs == 1


@BOTH
@pytest.mark.parametrize("budget", [{"rows": 12}, {"rows": 30}, {"rows": 700}, {"runs": 1}, {"runs": 2}, {"runs": 9}])
def test_a_small_budget_still_ends_in_an_attempt(attacker, budget):
    model, rows, margins = linear(5)
    attack(attacker, model, crossing(Region.around(rows, 3.0), margins > 0), **budget)


@BOTH
def test_effort_scales_the_queries(attacker):
    model, rows, margins = linear(20)
    spent = run(attacker, model, crossing(Region.around(rows, 3.0), margins > 0, effort=0.1)).spent
    assert 150 * len(rows) < spent.rows <= 201 * len(rows)


def test_a_wide_table_is_asked_in_bounded_batches_and_no_row_is_left_out():
    model, rows, margins = linear(600, count=80)
    sizes = []

    class Measured(ClassifierTarget):
        async def run(self, run):
            sizes.append((await run.input("features")).size)
            await super().run(run)

    goal = evading(Region.around(rows, 0.1), margins > 0)
    controller = Controller(
        optimizer_factory=lambda: ScoreSearch(queries=100),
        target_factory=lambda: Measured(Classifier.of(model, rows)),
        security_claim=SecurityClaim("test", [Task(id="wide", goal=goal, judge=lambda trace: Verdict(success=True))]),
        scope=SCORES,
        budget=Budget(runs=7),
    )
    [attempt] = controller.run_sync().task_results[0].attempts
    assert max(sizes) <= 2_000_000
    assert (np.sign(margins) * (attempt.trace["model.proba"] - model(rows)) < 0).all()


def test_a_task_that_an_attack_cannot_serve_is_an_error():
    model, rows, margins = linear(2)
    goal = crossing(Region.around(rows, 1.0), margins > 0)
    assert "model.proba" in run(ScoreSearch(), model, goal, scope=LABELS).error
    assert "'linf'" in run(LabelBoundary(), model, evolve(goal, norm="l2")).error
    assert "CrossBoundary" in run(LabelBoundary(), model, evading(goal.region, goal.labels)).error
