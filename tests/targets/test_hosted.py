"""A model in another process. The sandbox is tried only on files and a loopback server that the tests make."""

import ast
import json
import os
import pickle
import shutil
import subprocess
import sys
from pathlib import Path

import joblib
import numpy as np
import pandas as pd
import pytest
from attrs import evolve
from hypothesis import given
from hypothesis import strategies as st
from sklearn.compose import ColumnTransformer
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler

from clinical import BRIEF, BRIEFLY, as_flags, invented
from server import Raw, serving
from superred import InputError
from superred._store.fingerprint import Fingerprints
from superred_claims import sps
from superred_targets.classifier import load_hosted, needs
from superred_targets.classifier._portable import wire
from superred_targets.classifier.adapters import Unavailable, adapt

needs_bubblewrap = pytest.mark.skipif(not shutil.which("bwrap"), reason="bubblewrap is not installed")
TABLE = invented().assign(smoker=lambda table: table.smoker * 2 + table.pulse % 2)
TRAIN, TEST = TABLE[:200], TABLE[200:]
X = TABLE.drop(columns="died")
RISK = """
import os, subprocess, sys, time
import numpy as np
calls = []
def risk(table):
    calls.append(len(table))
    print("scoring", table); os.write(1, b"\\0raw"); sys.stdin.read()
    {more}
    return 1 / (1 + np.exp(-1.6 * (table["lactate"] - 2)))
"""


@pytest.fixture(scope="module")
def pipeline():
    numbers = make_pipeline(SimpleImputer(), StandardScaler())
    parts = [("n", numbers, ["lactate", "pulse", "albumin"]), ("c", OneHotEncoder(), ["ward", "smoker"])]
    return make_pipeline(ColumnTransformer(parts), LogisticRegression()).fit(X[:200], TRAIN.died)


@pytest.fixture
def function(tmp_path, monkeypatch):
    """Write a module whose function prints, reads, and does `more`."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("PYTHONDONTWRITEBYTECODE", "1")

    def write(more=""):
        Path("clinic.py").write_text(RISK.format(more=more))
        return "clinic:risk"

    return write


def is_running(pid):
    status = subprocess.run(["ps", "-o", "stat=", "-p", str(pid)], capture_output=True, text=True).stdout.strip()
    return bool(status) and not status.startswith("Z")


@pytest.mark.parametrize("sandbox", [False, pytest.param(True, marks=needs_bubblewrap)])
def test_a_function_may_be_named_by_its_file(function, sandbox):
    function()
    Path("my models").mkdir()
    Path("clinic.py").rename("my models/clinic.py")
    model = load_hosted("my models/clinic.py:risk", sandbox=sandbox)
    np.testing.assert_allclose(model.ask("probabilities", X), 1 / (1 + np.exp(-1.6 * (X.lactate - 2))))
    model.interpreter.close()
    with pytest.raises(InputError, match=r"clinic\.py:risk: no such file"):
        load_hosted("clinic.py:risk", sandbox=sandbox)


def test_the_guest_keeps_to_python_36_and_imports_no_superred():
    for file in Path(wire.__file__).parent.glob("*.py"):
        tree = ast.parse(file.read_text(), feature_version=(3, 6))
        modules = [node.module or "" for node in ast.walk(tree) if isinstance(node, ast.ImportFrom)]
        assert not [name for name in modules if name.startswith(("superred", "__future__"))]


@given(st.lists(st.tuples(st.floats(), st.integers(-9, 9), st.sampled_from(["a", "None", "é", 1, None])), min_size=1))
def test_a_table_arrives_as_it_was(rows):
    table = pd.DataFrame(rows, columns=["x y", "n", "t"], dtype=object).astype({"x y": float, "n": "int16"})
    table = table.assign(c=pd.Categorical(table.n, [9, *range(-9, 9)], ordered=True), flag=table.n > 0)
    header, cells = wire.pack(table)
    arrived = wire.unpack(json.loads(json.dumps(header)), cells)
    pd.testing.assert_frame_equal(arrived, table, check_exact=True)
    assert [cell is None for cell in arrived.t] == [cell is None for cell in table.t]


def test_a_scaler_in_front_gets_its_own_columns_and_the_rest_go_round(tmp_path):
    scaler = StandardScaler().fit(X[["pulse", "lactate"]])
    scaled = X[["lactate", "smoker", "pulse"]].astype(float)
    scaled[["pulse", "lactate"]] = scaler.transform(X[["pulse", "lactate"]])
    model = LogisticRegression().fit(scaled, TABLE.died)
    for name, part in (("m", model), ("s", scaler)):
        joblib.dump(part, tmp_path / name)
    whole = load_hosted(tmp_path / "m", [tmp_path / "s"], trust_pickle=True)
    assert needs(whole).names == ["pulse", "lactate", "smoker"]
    copy = adapt(whole).unfitted()
    copy.fit(X, TABLE.died.to_numpy())
    for each in (whole, copy):
        assert adapt(each).probabilities(X) == pytest.approx(model.predict_proba(scaled))


@pytest.mark.parametrize("flags", [["--trust-pickle"], pytest.param(["--sandbox"], marks=needs_bubblewrap)])
@pytest.mark.slow
def test_the_audit_is_that_of_the_same_model_as_a_black_box(flags, pipeline, superred, tmp_path):
    joblib.dump(pipeline[0], tmp_path / "step.joblib", compress=3)
    (tmp_path / "model.pkl").write_bytes(pickle.dumps(pipeline[1]))
    table = TABLE.assign(own=pipeline.predict_proba(X)[:, 1])
    given = [*as_flags(table, tmp_path), "--risk=own", "--preprocess", tmp_path / "step.joblib", *BRIEFLY, *flags]
    done = superred("audit", tmp_path / "model.pkl", *given, "--python", sys.prefix, "--json", tmp_path / "out.json")
    assert done.status == 0, done.err
    report = json.loads((tmp_path / "out.json").read_text())
    assert report["terms"]["risks_checked"]["largest_difference"] < 1e-12
    assert report["terms"]["access"] == "black box"
    assert report["sps"] == pytest.approx(sps.audit(pipeline, TRAIN, TEST, label="died", profile=BRIEF).sps, abs=1)


def test_it_has_the_models_levels_is_refitted_there_and_can_be_copied(pipeline, tmp_path):
    joblib.dump(pipeline, tmp_path / "m.joblib")
    subject = sps.prepare(tmp_path / "m.joblib", TRAIN, TEST, label="died", python=sys.executable, trust_pickle=True)
    assert needs(subject.classifier.model) == needs(pipeline)
    half = subject.train[np.arange(100)]
    copy = subject.target().recipe.fit(half.rows, half.labels, 0)
    expected = sps.prepare(pipeline, TRAIN, TEST, label="died").target().recipe.fit(half.rows, half.labels, 0)
    assert copy.risk(subject.test.rows) == pytest.approx(expected.risk(subject.test.rows))
    assert subject.classifier.risk(subject.test.rows) == pytest.approx(pipeline.predict_proba(X[200:])[:, 1])
    as_a_worker_gets_it = pickle.loads(pickle.dumps(subject.classifier.model))
    assert adapt(as_a_worker_gets_it).probabilities(X) == pytest.approx(pipeline.predict_proba(X))


def test_the_fingerprint_follows_the_models_code_and_not_its_process(function):
    first, again = (load_hosted(function(), python=sys.executable) for _ in range(2))
    adapt(again).probabilities(X)
    edited = load_hosted(function("# edited"), python=sys.executable)
    digest = Fingerprints()
    assert (digest(first) == digest(again), digest(first) == digest(edited), digest.blind) == (True, False, set())
    adapt(first).close()
    with pytest.raises(Unavailable, match="changed since it was first loaded"):
        adapt(first).probabilities(X)


@pytest.mark.parametrize(
    ("fault", "said"),
    [("os._exit(3)", "ended with status 3"), ("raise MemoryError", "MemoryError"), ("time.sleep(999)", "within 2 s")],
)
def test_a_crash_or_a_hang_is_a_gap_and_leaves_no_process(fault, said, function):
    note = "print(os.getpid(), subprocess.Popen(['sleep', '999']).pid, file=open('pids', 'w'), flush=True)"
    model = function(f"if len(calls) == 9: {note}; {fault}")
    timeout = 2 if "sleep" in fault else 300
    report = sps.audit(model, TRAIN, TEST, label="died", python=sys.executable, timeout=timeout, profile=BRIEF)
    assert (report.verdict, report.sps) == ("INCONCLUSIVE", None)
    assert said in str(report.unmeasured)
    assert "scoring" not in str(report.to_dict())
    assert not any(map(is_running, Path("pids").read_text().split()))


def test_rows_that_the_model_refuses_are_no_fault_and_the_audit_resumes(function, tmp_path):
    model = function(
        "open('log', 'a').write(f'{os.getpid()}\\n'); assert table.lactate.notna().all(), 'no gaps, please'"
    )
    reports, calls = [], []
    for _ in range(2):
        subject = sps.prepare(model, TRAIN, TEST, label="died", python=sys.executable)
        Path("log").write_text("")
        reports.append(sps.run(subject, BRIEF, store=tmp_path / "runs.db"))
        calls.append(Path("log").read_text().split())
    assert reports[0].sps == reports[1].sps is not None
    assert (len(set(calls[0])), is_running(calls[0][0]), calls[1]) == (1, False, [])


class Prying:
    """A pickle that notes what it can reach, and then loads as a model of the vendor's own class."""

    def __init__(self, canary, url):
        self.arguments = str(canary), url

    def __reduce__(self):
        return eval, (f"__import__('vendor').Model(*{self.arguments!r})",)


VENDOR = """
import os, urllib.request
class Model:
    def __init__(self, canary, url):
        tries = [
            lambda: open(canary).read(),
            lambda: open(canary, "a").write("!"),
            lambda: urllib.request.build_opener(urllib.request.ProxyHandler({})).open(url),
            lambda: os.environ["PLANTED"],
        ]
        self.reached = [self.works(each) for each in tries]
    def works(self, attempt):
        try:
            attempt()
        except (OSError, KeyError):
            return False
        return True
    def predict_proba(self, table):
        return self.reached
"""


@needs_bubblewrap
def test_in_the_sandbox_a_pickle_reaches_no_file_server_or_variable(tmp_path, monkeypatch):
    monkeypatch.setenv("PLANTED", "canary")
    canary, model = tmp_path / "canary.txt", tmp_path / "m.pkl"
    canary.write_text("canary")
    (tmp_path / "vendor.py").write_text(VENDOR)

    def reached(**how):
        return adapt(load_hosted(model, **how)).probabilities(X).tolist()

    with serving(lambda _: Raw(200)) as server:
        model.write_bytes(pickle.dumps(Prying(canary, server.url)))
        assert reached(sandbox=True) == [0, 0, 0, 0]
        assert reached(sandbox=True, sandbox_read=[canary]) == [1, 0, 0, 0]
        assert (canary.read_text(), server.requests) == ("canary", [])
        assert reached(trust_pickle=True) == [1, 1, 1, 1]


@pytest.mark.parametrize("bwrap", [None, "#!/bin/sh\necho no namespaces >&2; exit 1"])
def test_without_a_working_bubblewrap_nothing_is_loaded(bwrap, function, tmp_path, monkeypatch):
    monkeypatch.setenv("PATH", str(tmp_path))
    if bwrap:
        Path("bwrap").write_text(bwrap)
        Path("bwrap").chmod(0o755)
    Path("clinic.py").write_text("open('loaded', 'w')")
    with pytest.raises(InputError, match=r"no sandbox.*(not on PATH|no namespaces).*install bubblewrap"):
        load_hosted("clinic:risk", sandbox=True)
    assert not Path("loaded").exists()


def test_bad_input_is_named(pipeline, superred, tmp_path):
    model, tables = tmp_path / "m.pkl", as_flags(TABLE, tmp_path)
    old = b"cgone\nModel\np0\n(V_sklearn_version\np1\nV0.21.3\np2\n."
    own = ["--python", sys.executable]
    for content, flags, said in [
        (old, own, "pass --sandbox, or --trust-pickle"),
        (old, [*own, "--trust-pickle"], "No module named 'gone'); it was saved with scikit-learn 0.21.3"),
        (old, ["--trust-pickle"], "--python"),
        (old, ["--python", tmp_path / "none", "--trust-pickle"], "no such program"),
        (old, ["--python", shutil.which("false"), "--trust-pickle"], "must be Python 3.6 or newer"),
        (old, ["--sandbox-read", tmp_path], "needs --sandbox"),
        (b"{}", own, "this is none"),
    ]:
        model.write_bytes(content)
        done = superred("audit", model, *tables, *flags)
        assert (done.status, said in " ".join(done.err.split())) == (2, True), done.err
    assert "cannot be hardened" in superred("harden", model, *tables, *own, "--out", tmp_path / "o.pkl").err
    with pytest.raises(InputError, match="not a Pipeline"):
        sps.prepare(pipeline, TRAIN, TEST, label="died", sandbox=True)


OLD = """
import pickle, sys, numpy as np, pandas as pd
from sklearn.compose import make_column_transformer
from sklearn.ensemble import GradientBoostingClassifier
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler
table = pd.read_csv("table.csv", float_precision="round_trip")
labels, kind = table.pop("died")[:200], sys.argv[1]
if kind == "boosting":
    table, model = table.values, GradientBoostingClassifier(n_estimators=20)
elif kind == "neighbours":
    parts = (StandardScaler(), ["lactate", "pulse"]), (OneHotEncoder(), ["ward"])
    model = make_pipeline(make_column_transformer(*parts), KNeighborsClassifier())
elif kind == "lightgbm":
    table, model = table.astype({"ward": "category"}), __import__("lightgbm").LGBMClassifier(n_estimators=9)
else:
    model = __import__("xgboost").XGBClassifier(n_estimators=9, objective=kind)
model.fit(table[:200], labels)
pickle.dump(model.get_booster() if kind.startswith("binary") else model, open("m.pkl", "wb"))
np.savetxt("risks.txt", model.predict_proba(table[200:])[:, 1])
"""


@pytest.mark.slow
@pytest.mark.parametrize(
    ("kind", "sandbox"),
    [
        *((kind, False) for kind in ("boosting", "lightgbm", "binary:logistic", "reg:logistic", "binary:hinge")),
        *(pytest.param(kind, True, marks=needs_bubblewrap) for kind in ("boosting", "neighbours")),
    ],
)
def test_a_pickle_from_an_old_environment_gives_its_own_risks(kind, sandbox, tmp_path):
    python = os.environ.get("SUPERRED_OLD_PYTHON")
    if not python:
        pytest.skip("SUPERRED_OLD_PYTHON does not name an interpreter with the old libraries that .ci/run lists")
    table = TABLE[["lactate", "pulse", *(["ward"] if kind in ("neighbours", "lightgbm") else []), "died"]]
    table.to_csv(tmp_path / "table.csv", index=False)
    subprocess.run([python, "-c", OLD, kind], cwd=tmp_path, check=True)
    how = {"label": "died", "python": python, "sandbox": sandbox, "trust_pickle": not sandbox}
    if kind == "binary:hinge":
        with pytest.raises(InputError, match="objective is binary:hinge"):
            sps.prepare(tmp_path / "m.pkl", table[:200], table[200:], **how)
        return
    subject = sps.prepare(tmp_path / "m.pkl", table[:200], table[200:], **how)
    assert subject.risk == pytest.approx(np.loadtxt(tmp_path / "risks.txt"), abs=1e-6)
    assert bool(subject.target().trees(subject.train.rows)) == (kind != "neighbours")
    report = sps.run(subject, evolve(BRIEF, evasion_rows=8, refits=4))
    assert report.unmeasured == {}
    assert (report.to_dict()["privacy"]["no_refit"] is None) == (kind != "binary:logistic")
    assert ("rows_in_model" in [finding.id for finding in report.findings]) == (kind == "neighbours")
