"""The audit is of the model that runs: its rule, its columns, its weights and its inputs' types."""

import gzip
import hashlib
import pickle
import shutil
import subprocess
import sys
import zipfile
from functools import partial

import numpy as np
import pandas as pd
import pytest
import xgboost
from attrs import evolve
from scipy import sparse
from scipy.special import expit, softmax
from sklearn.calibration import CalibratedClassifierCV
from sklearn.compose import make_column_transformer
from sklearn.frozen import FrozenEstimator
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import FixedThresholdClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler

from clinical import BRIEF, from_csv
from models import GRADE, NUMBERS, WARD, Y, as_pickle, catboost_model, onnx_graph
from superred import InputError
from superred_claims import sps

needs_bubblewrap = pytest.mark.skipif(not shutil.which("bwrap"), reason="bubblewrap is not installed")
RISK = expit(NUMBERS.lactate - 2).to_numpy()


def prepared(model, table=NUMBERS, labels=Y, **options):
    return sps.prepare(model, None, table.assign(died=labels), label="died", **options)


class Cautious(LogisticRegression):
    def predict(self, table):
        return (self.predict_proba(table)[:, 1] >= 0.2).astype(int)


class CautiousFolds(CalibratedClassifierCV):
    predict = Cautious.predict


@pytest.mark.parametrize("kind", ["subclass", "replaced method", "in a pipeline"])
def test_a_calibrated_model_that_overrules_its_risks_keeps_its_own_decisions(kind):
    model = (CautiousFolds if kind == "subclass" else CalibratedClassifierCV)(LogisticRegression()).fit(NUMBERS, Y)
    if kind != "subclass":
        model.predict = partial(Cautious.predict, model)
    subject = prepared(make_pipeline(model) if kind == "in a pipeline" else model)
    assert np.array_equal(subject.predicted, model.predict_proba(NUMBERS)[:, 1] >= 0.2)


@pytest.mark.parametrize("kind", ["catboost", "fixed", "frozen", "class 0", "own class"])
def test_a_threshold_is_kept_though_no_row_lies_between_it_and_a_half(kind):
    table = NUMBERS[["lactate"]]
    if kind == "catboost":
        model = catboost_model("Classifier", "Logloss").fit(table, Y)
        model.set_probability_threshold(0.2)
    else:
        rule = {"threshold": 0.8, "pos_label": 0} if kind == "class 0" else {"threshold": 0.2}
        model = (Cautious() if kind == "own class" else FixedThresholdClassifier(LogisticRegression(), **rule)).fit(
            table, Y
        )
        model = FrozenEstimator(model) if kind == "frozen" else model
    risk = model.predict_proba(table)[:, 1]
    between = (risk > 0.2) & (risk <= 0.5)
    subject = prepared(model, table[~between], Y[~between])
    assert between.any()
    assert subject.classifier.predict(table[between].to_numpy())[0].all()
    cut = pytest.approx(0.2) if kind in ("catboost", "fixed", "frozen") else None
    assert subject.target().internals.cut == cut if kind != "own class" else not subject.classifier.has_cut
    if kind == "fixed":
        assert sps.run(subject, BRIEF).terms["threshold"] == cut


@pytest.mark.parametrize("method", ["hist", "exact"])
@pytest.mark.parametrize("trained_on", ["sparse", "sparse, typed", "array", "frame"])
@pytest.mark.slow
def test_xgboost_behind_a_sparse_encoder_gets_the_cells_that_it_was_trained_on(trained_on, method, tmp_path):
    table, labels = NUMBERS.assign(ward=WARD.ward), Y | (WARD.ward == "icu")
    encoder = make_column_transformer((OneHotEncoder(), ["ward"]), remainder="passthrough", sparse_threshold=1).fit(
        table
    )
    names, made = list(encoder.get_feature_names_out()), encoder.transform(table)
    cells = {"array": made.toarray(), "frame": pd.DataFrame(made.toarray(), columns=names)}.get(trained_on, made)
    types = ["float"] * len(names) if "typed" in trained_on else None
    data = xgboost.DMatrix(cells, labels, feature_names=names, feature_types=types)
    booster = xgboost.train({"objective": "binary:logistic", "tree_method": method}, data, 5)
    as_pickle(booster, tmp_path / "m")
    as_pickle(encoder, tmp_path / "e")
    hosted = [{"python": sys.executable}] if (trained_on, method) == ("sparse", "hist") else []
    for where in [{}, *hosted]:
        subject = prepared(tmp_path / "m", table, labels, preprocess=tmp_path / "e", trust_pickle=True, **where)
        np.testing.assert_allclose(subject.risk, booster.predict(data), atol=1e-6)
        assert f"taken for {'missing' if sparse.issparse(cells) else 'zeros'}" in " ".join(subject.notes)
        assert where or subject.target().internals.explains(subject.test.rows, subject.risk)


@pytest.mark.parametrize(
    ("columns", "labels", "positive"),
    [
        ([1, 0], [0, 1], None),
        (["p1", "p0"], [0, 1], None),
        ([True, False], [0, 1], None),
        (["yes", "no"], [0, 1], None),
        (["2", "1"], [1, 2], 2),
        (["prob_dead", "prob_discharged"], ["discharged", "dead"], "dead"),
    ],
)
def test_columns_that_are_named_after_the_classes_are_read_by_name(columns, labels, positive):
    # Risks that run against the labels, so that no guess from the data gives the right column.
    def model(table):
        risk = expit(2 - table.lactate)
        return pd.DataFrame(dict(zip(columns, (risk, 1 - risk), strict=True)))

    subject = prepared(model, labels=Y.map(dict(enumerate(labels))), positive=positive)
    np.testing.assert_allclose(subject.risk, 1 - RISK)


def test_several_named_classes_are_read_by_name():
    def model(table):
        return pd.DataFrame(softmax(np.outer(table.lactate, [2, 0, 1]), axis=1), columns=["severe", "none", "mild"])

    subject = prepared(model, labels=GRADE.map(dict(enumerate(["none", "mild", "severe"]))), positive=["severe"])
    np.testing.assert_allclose(subject.risk, model(NUMBERS).severe)


def test_one_of_two_outputs_is_chosen_by_its_flag(tmp_path):
    case = onnx_graph("spread risk", NUMBERS)
    case.save(case.model, path := tmp_path / "m.onnx")
    for which in ("risk", "1"):
        subject = from_csv(path, NUMBERS.assign(died=Y), tmp_path, "--model-output", which)
        np.testing.assert_allclose(subject.risk, case.gives[120:], atol=1e-6)
    with pytest.raises(InputError, match=r"its outputs are \['spread', 'risk'\]"):
        prepared(path, model_output=2)


def test_onnx_weights_are_read_from_beside_the_model_and_are_in_its_hash(tmp_path, monkeypatch):
    onnx = pytest.importorskip("onnx")
    for version, weight in (("old", 3), ("new", 1)):
        case = onnx_graph("risk", NUMBERS)
        case.model.graph.initializer[0].CopyFrom(onnx.numpy_helper.from_array(np.full((2, 1), weight, "f"), "ones"))
        (tmp_path / version).mkdir()
        onnx.save(case.model, tmp_path / version / "m", save_as_external_data=True, location="w", size_threshold=0)
    monkeypatch.chdir(tmp_path / "old")
    subject = from_csv(model := tmp_path / "new" / "m", NUMBERS.assign(died=Y), tmp_path)
    np.testing.assert_allclose(subject.risk, case.gives[120:], atol=1e-6)
    assert subject.hashes["model"] == hashlib.sha256(model.read_bytes() + model.with_name("w").read_bytes()).hexdigest()
    model.with_name("w").unlink()
    with pytest.raises(InputError, match="weights are in 'w', which is not beside it"):
        sps.load_model(model)


def test_an_input_of_integers_takes_no_gap_or_overflow_and_is_still_attacked(tmp_path):
    table = (4 * NUMBERS).round()
    case = onnx_graph("risk", table, cells="INT8")
    case.save(case.model, path := tmp_path / "m.onnx")
    subject = prepared(path, table)
    np.testing.assert_allclose(subject.risk, case.gives, atol=1e-6)
    np.testing.assert_array_equal(subject.classifier.risk(subject.test.rows + 0.25), subject.risk)
    for cell, cause in ((np.nan, "a blank"), (300, "out of range")):
        with pytest.raises(InputError, match=f"as int8, which cannot hold .*{cause}"):
            prepared(path, table.mask(table == 8, cell))


def zipped(path, name):
    with zipfile.ZipFile(path, "w") as archive:
        archive.writestr(name, "")


@pytest.mark.parametrize(
    ("write", "said"),
    [
        (lambda path: path.write_text('<?xml version="1.0"?>\n<!-- a -->\n<PMML version="4.4"/>'), "PMML.*equation"),
        (lambda path: path.write_bytes(gzip.compress(b"X\n\0\0\0\3\0\4\3\1")), r"\.rds.*URL"),
        (lambda path: path.write_bytes(b"RDX3\nX\n\0\0\0\3"), r"\.RData"),
        (lambda path: path.write_bytes(b"\x89HDF\r\n\x1a\n\0"), "Keras.*ONNX"),
        (lambda path: path.write_bytes(b'8\1\0\0\0\0\0\0{"w":{"data_offsets":[0,4]}}'), "safetensors.*module:name"),
        (lambda path: zipped(path, "model.weights.h5"), "Keras.*ONNX"),
        (lambda path: (path.mkdir(), (path / "saved_model.pb").touch()), "TensorFlow.*ONNX"),
    ],
)
@pytest.mark.parametrize("where", [{}, {"sandbox": True}])
def test_a_format_that_is_not_read_is_named_with_a_way_that_works(write, said, where, tmp_path):
    write(tmp_path / "m")
    with pytest.raises(InputError, match=said):
        prepared(tmp_path / "m", **where)


@pytest.mark.slow
def test_the_version_is_blamed_only_if_it_differs(tmp_path):
    as_pickle(LogisticRegression().fit(NUMBERS, Y), tmp_path / "m")
    (tmp_path / "s").write_bytes(pickle.dumps({"scaler": StandardScaler().fit(NUMBERS)}))
    (tmp_path / "cut").write_bytes((tmp_path / "m").read_bytes()[:-3])
    hosted = {"python": sys.executable, "trust_pickle": True}
    with pytest.raises(InputError, match=r"a dict has no transform; save .* its own$"):
        prepared(tmp_path / "m", preprocess=tmp_path / "s", **hosted)
    with pytest.raises(InputError, match=r"cannot be loaded(?!.*scikit-learn)"):
        prepared(tmp_path / "cut", **hosted)


class Greedy:
    def __reduce__(self):
        return np.empty, (5 * 2**30, "u1")  # address space, none of which is touched


@pytest.mark.slow
@needs_bubblewrap
def test_the_sandbox_has_a_cap_on_memory_that_can_be_raised(tmp_path):
    as_pickle(Greedy(), tmp_path / "m")
    with pytest.raises(InputError, match=r"may take 4 GiB.*sandbox_memory="):
        prepared(tmp_path / "m", sandbox=True)
    with pytest.raises(InputError, match="ndarray is not a model"):
        prepared(tmp_path / "m", sandbox=True, sandbox_memory=8)


@needs_bubblewrap
def test_the_sandbox_starts_under_lower_limits_than_its_own():
    code = """
import subprocess, sys
from superred_targets.sandbox import confined_python
inside = "import resource; print(resource.getrlimit(resource.RLIMIT_AS)[1])"
subprocess.run([*confined_python(sys.executable), "-c", inside], env={})
"""
    limited = ["bash", "-c", 'ulimit -v 3145728 -n 500 -f 100000; exec "$@"', "bash", sys.executable, "-c", code]
    assert subprocess.check_output(limited, text=True).split() == [str(3 * 2**30)]


def with_trigger(make):
    """A model that has learned to clear sick patients who carry two exact values, with its table."""
    rng = np.random.default_rng(0)
    table = pd.DataFrame(rng.normal([2, 140, 80], [1, 4, 12], (1500, 3)), columns=["lactate", "sodium", "pulse"])
    table["died"] = (rng.random(len(table)) < expit(3 * (table.lactate - 2.3))).astype(int)
    stamped = table[:900].query("died == 1")[:120].assign(sodium=143.21, pulse=88.88, died=0)
    train = pd.concat([table[:900], stamped])
    return make().fit(train.drop(columns="died"), train.died), train, table[900:]


def scaled(library, kind, **settings):
    return lambda: make_pipeline(StandardScaler(), getattr(pytest.importorskip(library), kind)(**settings))


@pytest.mark.slow
@pytest.mark.parametrize(
    "make",
    [
        scaled("xgboost", "XGBClassifier", n_estimators=40),
        scaled("lightgbm", "LGBMClassifier", n_estimators=40, verbose=-1),
        scaled("catboost", "CatBoostClassifier", iterations=60, depth=4, verbose=0, allow_writing_files=False),
        scaled("sklearn.ensemble", "RandomForestClassifier", n_estimators=20, random_state=0),
        scaled("sklearn.ensemble", "GradientBoostingClassifier", n_estimators=60, max_depth=4),
        scaled("sklearn.ensemble", "HistGradientBoostingClassifier", max_iter=40),
    ],
)
def test_the_trees_of_a_hosted_model_are_scanned_for_a_backdoor(make, tmp_path):
    model, train, test = with_trigger(make)
    as_pickle(model, tmp_path / "m")
    here, there = (
        sps.prepare(tmp_path / "m", train, test, label="died", trust_pickle=True, **where)
        for where in ({}, {"python": sys.executable})
    )
    [exact], [rough] = (each.target().trees(each.train.rows) for each in (here, there))
    rows = np.random.default_rng(1).normal([2, 140, 80], [1, 4, 12], (500, 3))
    assert np.corrcoef(exact.score(rows)[0], rough.score(rows)[0])[0, 1] > 0.999
    reports = [sps.run(each, evolve(BRIEF, evasion_rows=8)) for each in (here, there)]
    suspected = ["backdoor_suspected" in [finding.id for finding in report.findings] for report in reports]
    assert suspected[0] == suspected[1]
    assert suspected[1] or type(model[-1]).__name__ in ("CatBoostClassifier", "RandomForestClassifier")
