"""Model adapters: a third party's works as the built-in ones do, and all pass the same check."""

import json
import pickle
import subprocess
import sys
from functools import partial
from importlib import import_module
from pathlib import Path

import lightgbm
import numpy as np
import pandas as pd
import pytest
import xgboost
from attrs import evolve
from scipy.special import expit
from sklearn.calibration import CalibratedClassifierCV
from sklearn.ensemble import RandomForestClassifier
from sklearn.frozen import FrozenEstimator
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from superred import InputError, plugins
from superred.tabular.internals import Internals
from superred_claims import sps
from superred_claims.sps.agent._workspace import pickled
from superred_targets.classifier import Classifier, ClassifierTarget, check_adapter, platt_scaled
from superred_targets.classifier.adapters import Tree, TreeRules, _lookup, logistic, tree_score

RNG = np.random.default_rng(0)
X = pd.DataFrame(RNG.normal(size=(400, 3)), columns=["lactate", "age", "sodium"])
POINTS = {"lactate": 2.0, "age": 1.0, "sodium": -0.5}
RISK = expit(X.to_numpy() @ list(POINTS.values()) - 0.25)
Y = (RNG.random(len(X)) < RISK).astype(int)


def forget_plugins():
    plugins._installed.cache_clear()
    _lookup.adapters.cache_clear()


@pytest.fixture
def example(tmp_path, monkeypatch):
    """The example's module, installed by an entry point."""
    (info := tmp_path / "scorecards-1.0.dist-info").mkdir()
    (info / "METADATA").write_text("Metadata-Version: 2.1\nName: scorecards\nVersion: 1.0\n")
    (info / "entry_points.txt").write_text("[superred]\nscorecards = scorecard_adapter\n")
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.syspath_prepend(Path(__file__).parents[2] / "examples")
    forget_plugins()
    yield import_module("scorecard_adapter")
    forget_plugins()


@pytest.fixture
def card(tmp_path):
    (tmp_path / "card.json").write_text(json.dumps({"scorecard": {"points": POINTS, "base": -0.25}}))
    return tmp_path / "card.json"


def alter(example, monkeypatch, **changes):
    """Have the example's adapter give these fields instead."""

    def wrap(model):
        adapted = example.wrap(model)
        return adapted and evolve(adapted, **changes)

    monkeypatch.setattr(example, "ADAPTER", evolve(example.ADAPTER, wrap=wrap))


def test_a_third_partys_file_is_audited_with_proofs_and_refits(example, card, superred, tmp_path):
    table = X.assign(died=Y)[["sodium", "died", "age", "lactate"]]
    table[:200].to_csv(tmp_path / "train.csv", index=False)
    table[200:].to_csv(tmp_path / "test.csv", index=False)
    tables = ["--train", tmp_path / "train.csv", "--test", tmp_path / "test.csv", "--label", "died"]
    done = superred("audit", card, *tables, "--json", tmp_path / "report.json")
    assert done.status == 0, done.err
    report = json.loads((tmp_path / "report.json").read_text())

    twin = LogisticRegression(max_iter=1000).fit(X, Y)
    twin.coef_, twin.intercept_ = np.array([list(POINTS.values())]), np.array([-0.25])
    expected = sps.run(sps.prepare(twin, table[:200], table[200:], label="died")).to_dict()
    assert report["evasion"]["auroc_certified"] < report["evasion"]["auroc_clean"]
    for figure in ("auroc_clean", "auroc_attacked", "auroc_certified", "distance_certified"):
        assert report["evasion"][figure] == pytest.approx(expected["evasion"][figure], abs=1e-6)
    assert report["privacy"].keys() == expected["privacy"].keys()
    assert report["components"] == pytest.approx(expected["components"], abs=1e-4)
    assert "scorecard" in superred("list").out


def test_without_its_adapter_the_file_is_refused(card):
    with pytest.raises(InputError, match="not an XGBoost model"):
        sps.load_model(card)


def test_the_advice_on_an_unknown_file_names_each_adapters_formats(example, tmp_path):
    (tmp_path / "notes").write_text("no model")
    with pytest.raises(InputError, match=r"a scorecard's JSON.*XGBoost's save_model"):
        sps.load_model(tmp_path / "notes")


def test_a_third_partys_model_is_read_behind_a_scaler(example):
    model = make_pipeline(StandardScaler().set_output(transform="pandas"), example.Scorecard()).fit(10 * X + 5, Y)
    last = model.steps[-1][1]
    # What a pipeline asks of its last step.
    last.predict_proba, last.fitted_ = last.risk, True
    last.__sklearn_tags__ = LogisticRegression().__sklearn_tags__
    classifier = Classifier.of(model, 10 * X + 5)
    internals = ClassifierTarget(classifier).internals
    assert isinstance(internals, Internals), internals
    assert internals.members[0].score.weights == pytest.approx(np.array([*last.points.values()]) / model[0].scale_)


def test_a_third_partys_trees_are_read_with_their_marker_for_a_gap(example, card, monkeypatch):
    def risk(table):
        return expit(np.where((table["age"] < 0.1) & (table["age"] != -999), -1.0, 1.0))

    def internals(features, event):
        nodes = {"feature": [1, 0, 0], "cut": [0.1, 0, 0], "missing_left": [0] * 3, "value": [0, -1.0, 1.0]}
        nodes |= {"left": [1, -1, -1], "right": [2, -1, -1]}
        stump = Tree(**{name: np.array(values) for name, values in nodes.items()})
        return [logistic(tree_score([stump], features, TreeRules(missing_marker=-999)), event)]

    alter(example, monkeypatch, probabilities=risk, internals=internals, unfitted=None)
    table = X[:5].assign(age=[-999, np.nextafter(-999, 0), np.nextafter(-999, -1000), 0.1, np.nan])
    check_adapter("scorecard", card, table, Y[:5], expit([1, -1, -1, 1, 1]))


class Stuck:
    def fit(self, table, labels):
        pass

    def predict_proba(self, table):
        return np.full(len(table), 0.5)


def test_the_example_passes_the_check(example, card):
    assert check_adapter("scorecard", card, X, Y, RISK) is None


@pytest.mark.parametrize(
    ("changes", "fault"),
    [
        ({"name": " "}, "no name"),
        ({"probabilities": lambda table: 1 - RISK[: len(table)]}, "differ from the library's"),
        ({"probabilities": lambda table: RISK[: len(table)]}, "asked about alone"),
        ({"probabilities": "it gives only classes"}, "only classes"),
        ({"internals": lambda features, event: 1 / 0}, "ZeroDivisionError"),
        ({"unfitted": lambda: 1 / 0}, "cannot be refitted"),
        ({"unfitted": Stuck}, "does not learn"),
    ],
)
def test_the_check_names_an_adapters_fault(example, card, monkeypatch, changes, fault):
    alter(example, monkeypatch, **changes)
    with pytest.raises(AssertionError, match=fault):
        check_adapter("scorecard", card, X, Y, RISK)


@pytest.mark.parametrize(
    ("changes", "fault"),
    [
        ({"load": lambda file: json.loads(file.content)}, "`load` must return None"),
        ({"wrap": lambda model: "mine"}, "`wrap` must return None"),
        ({"priority": -9}, "not an XGBoost model"),
    ],
)
def test_the_check_notices_an_adapter_that_takes_too_much_or_comes_too_late(example, card, monkeypatch, changes, fault):
    monkeypatch.setattr(example, "ADAPTER", evolve(example.ADAPTER, **changes))
    with pytest.raises(AssertionError, match=fault):
        check_adapter("scorecard", card, X, Y, RISK)


def test_wrong_internals_prove_nothing(example, card, monkeypatch):
    other = example.wrap(example.Scorecard(POINTS | {"age": 1.001}, -0.25))
    alter(example, monkeypatch, internals=other.internals)
    classifier = Classifier.of(sps.load_model(card), X)
    assert ClassifierTarget(classifier).internals == "the model does not predict what its internals say"


def test_a_broken_adapter_costs_a_warning(example, monkeypatch):
    monkeypatch.setattr(example, "ADAPTER", "absent_library:ADAPTER")
    with pytest.warns(UserWarning, match="'scorecard' was skipped: ModuleNotFoundError"):
        assert Classifier.of(LogisticRegression().fit(X, Y), X).adapted.name == "LogisticRegression"


def baseline(table):
    return expit(table["lactate"])


def boosted():
    return xgboost.XGBClassifier(n_estimators=5, max_depth=2)


def forest():
    return RandomForestClassifier(3, max_depth=2)


@pytest.mark.parametrize(
    ("adapter", "model", "name"),
    [
        ("sklearn", make_pipeline(StandardScaler(), LogisticRegression()), "LogisticRegression"),
        ("sklearn", make_pipeline(StandardScaler(), boosted()), "XGBoost model"),
        ("sklearn", GridSearchCV(forest(), {"max_depth": [2]}, cv=2), "RandomForestClassifier"),
        ("sklearn", CalibratedClassifierCV(FrozenEstimator(boosted().fit(X, Y))), "XGBoost model, calibrated"),
        ("sklearn", platt_scaled(forest(), folds=2), "RandomForestClassifier, calibrated"),
        ("xgboost", boosted(), "XGBoost model"),
        ("lightgbm", lightgbm.LGBMClassifier(n_estimators=5, verbose=-1), "LightGBM model"),
    ],
)
def test_built_in_adapters_pass_the_check_and_name_the_subject(adapter, model, name):
    model.fit(X, Y)
    check_adapter(adapter, model, X, Y, model.predict_proba(X)[:, 1])
    assert sps.prepare(model, (X, Y), (X, Y)).name == name


@pytest.mark.parametrize(
    ("function", "name"),
    [(baseline, "baseline()"), (partial(baseline), "baseline()"), (lambda table: baseline(table), "Python function")],
)
def test_a_function_is_named_so_that_it_cannot_pass_for_a_variant(function, name):
    check_adapter("function", function, X, Y, baseline(X))
    assert sps.prepare(function, (X, Y), (X, Y)).name == name


def test_built_in_adapters_pass_the_check_on_their_files(tmp_path):
    to_onnx = pytest.importorskip("skl2onnx", exc_type=ImportError).to_onnx
    trees, light = boosted().fit(X, Y), lightgbm.LGBMClassifier(n_estimators=5, verbose=-1).fit(X, Y)
    linear = LogisticRegression().fit(X.to_numpy(), Y)
    trees.save_model(tmp_path / "xgboost.ubj")
    light.booster_.save_model(tmp_path / "lightgbm.txt")
    (tmp_path / "onnx.onnx").write_bytes(to_onnx(linear, X.to_numpy(np.float32)[:1]).SerializeToString())
    (tmp_path / "sklearn.pkl").write_bytes(pickle.dumps(linear))
    for file, model in {
        "xgboost.ubj": trees,
        "lightgbm.txt": light,
        "onnx.onnx": linear,
        "sklearn.pkl": linear,
    }.items():
        table = X.to_numpy() if model is linear else X
        check_adapter(Path(file).stem, tmp_path / file, table, Y, model.predict_proba(table)[:, 1])

    content, packages = pickled(sps.prepare(sps.load_model(tmp_path / "onnx.onnx"), (X, Y), (X, Y)))
    assert "onnxruntime" in packages
    code = "import pickle, sys; pickle.load(sys.stdin.buffer); assert 'superred' not in sys.modules"
    subprocess.run([sys.executable, "-c", code], input=content, check=True)
