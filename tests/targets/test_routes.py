"""Every row of the table of models, by every route, gives its library's own answers or is truly refused."""

import os
import shutil
import sys
from functools import cache
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
from sklearn.preprocessing import StandardScaler

from clinical import BRIEF
from models import CUTOFF, NUMBERS, ROWS, as_pickle
from superred import InputError
from superred_claims import sps
from superred_targets.classifier.adapters._hosted import interpreter
from superred_targets.classifier.adapters._hosted.process import Process

os.environ["MLFLOW_DISABLE_TELEMETRY"] = "true"
pytestmark = pytest.mark.filterwarnings("ignore")

HOSTED = {"python": {"python": sys.executable}, "sandbox": {"sandbox": True}}
ROUTES = ["object", "file", "preprocess", "python", "sandbox", "sandbox, preprocess"]
QUICK = (
    *("sklearn threshold in a search", "sklearn two outcomes", "xgboost binary:hinge", "xgboost base_margin"),
    *("xgboost categories", "lightgbm init_score", "catboost Poisson", "catboost text", "statsmodels MNLogit"),
)
VERDICTS = ["INCONCLUSIVE", "NOT RECOMMENDED", "CONDITIONAL", "PRODUCTION"]
SCALER = StandardScaler().fit(NUMBERS)
HALF = len(NUMBERS) // 2


@pytest.fixture(scope="module")
def started():
    processes = {}
    yield processes
    for process in processes.values():
        process.stop()


@pytest.fixture(autouse=True)
def one_process_for_each_route(started, monkeypatch):
    """Importing the libraries takes far longer than a row does, so each guest forgets its model and takes the next."""

    def lent(argv, env):
        is_sandbox = env is not None
        if is_sandbox not in started or not started[is_sandbox].stop.alive:
            started[is_sandbox] = Process(argv, env)
        process = started[is_sandbox]

        def request(header, payload, seconds):
            return process.request(header | ({"forget": [""]} if header["do"] == "find_code" else {}), payload, seconds)

        def stop():
            pass

        stop.alive = True
        return SimpleNamespace(request=request, stop=stop, last_words=process.last_words)

    monkeypatch.setattr(interpreter, "Process", lent)


@cache
def fitted(name, scaled):
    pytest.importorskip(name.split()[0], exc_type=ImportError)
    return ROWS[name](pd.DataFrame(SCALER.transform(NUMBERS), columns=NUMBERS.columns) if scaled else NUMBERS)


def routes_of(name):
    """What no pickle holds cannot be hosted. An ONNX graph or an MLflow folder is no object either."""
    library = name.split()[0]
    if library in ("onnx", "skl2onnx", "mlflow"):
        return ["file", "preprocess"]
    return ROUTES[:3] if name.startswith(("torch traced", "torch exported", "torch frozen")) else ROUTES


def prepared(name, route, folder, shift=0):
    """The models were fitted to all rows. With a `shift`, the test rows are new to them."""
    where = route.split(",")[0]
    if where == "sandbox" and not shutil.which("bwrap"):
        pytest.skip("bubblewrap is not installed")
    case = fitted(name, "preprocess" in route)
    model, options = folder / f"{where}.pt2", {"trust_pickle": where != "sandbox", **HOSTED.get(where, {})}
    if route == "object":
        model = case.model
    else:
        (as_pickle if where in HOSTED else case.save)(case.model, model)
    if "preprocess" in route:
        as_pickle(SCALER, folder / "scaler")
        options["preprocess"] = folder / "scaler"
    table = NUMBERS.assign(**case.also, died=case.labels)
    test = table[HALF:].assign(lactate=table.lactate + shift)
    return sps.prepare(model, table[:HALF], test, label="died", **options, **case.options)


@pytest.mark.parametrize(
    ("name", "route"),
    [
        pytest.param(name, route, marks=() if name in QUICK and route != "python" else pytest.mark.slow)
        for name in ROWS
        for route in routes_of(name)
    ],
)
def test_a_model_gives_its_own_answers(name, route, tmp_path):
    case = fitted(name, "preprocess" in route)
    if case.refused:
        with pytest.raises(InputError, match=case.refused):
            prepared(name, route, tmp_path)
        return
    subject, gives = prepared(name, route, tmp_path), np.asarray(case.gives, float)[HALF:]
    is_score = "score" in case.options
    found = subject.classifier.scores(subject.test.rows) if is_score else subject.risk
    np.testing.assert_allclose(found, gives, rtol=0, atol=1e-6)
    decides = gives >= CUTOFF if is_score else gives > 0.5
    np.testing.assert_array_equal(subject.predicted, decides if case.decides is None else np.ravel(case.decides)[HALF:])
    notes = " ".join(subject.notes)
    assert case.said in notes if case.said else "--risk settles it" not in notes


@pytest.mark.parametrize(
    "name",
    [
        "sklearn neighbours",
        *(
            pytest.param(name, marks=pytest.mark.slow)
            for name in (
                *("sklearn support vectors", "sklearn logistic", "sklearn threshold", "sklearn forest"),
                *("xgboost classifier", "lightgbm categories", "catboost threshold", "statsmodels formula"),
            )
        ),
    ],
)
def test_no_route_gives_a_better_verdict_or_hides_a_blocking_finding(name, tmp_path):
    here, there = (sps.run(prepared(name, route, tmp_path, shift=0.01), BRIEF) for route in ("object", "sandbox"))
    assert (there.unmeasured, there.terms["threshold"]) == ({}, here.terms["threshold"])
    assert VERDICTS.index(there.verdict) <= VERDICTS.index(here.verdict)
    blocking = [{finding.id for finding in report.findings if finding.blocks} for report in (here, there)]
    assert blocking[0] <= blocking[1]
    assert ("rows_in_model" in blocking[1]) == name.endswith(("neighbours", "vectors", "formula"))
