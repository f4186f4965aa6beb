import gzip
import io
import json
import pickle
import subprocess
import sys
import warnings
import zipfile

import joblib
import numpy as np
import pandas as pd
import pytest
import sklearn
import skops.io
import xgboost
from sklearn.calibration import CalibratedClassifierCV
from sklearn.compose import make_column_selector, make_column_transformer
from sklearn.ensemble import GradientBoostingClassifier, HistGradientBoostingClassifier, RandomForestClassifier
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LogisticRegression
from sklearn.neural_network import MLPClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, OneHotEncoder, StandardScaler

from superred import InputError
from superred_claims.sps import load_model

X = pd.DataFrame(np.random.default_rng(0).random((60, 3)), columns=["age", "crea", "sod"])
MIXED = X.assign(sex=pd.Categorical(["f", "m"] * 30))
Y = (X["age"] > 0.5).astype(int)
LINEAR = LogisticRegression().fit(X, Y)
BOOSTED = xgboost.XGBClassifier(n_estimators=3, n_jobs=1).fit(X, Y)


@pytest.fixture
def load(tmp_path):
    def load(content, **options):
        path = tmp_path / "model.json"
        path.write_bytes(content)
        return load_model(path, **options)

    return load


def raw(kind):
    return bytes(BOOSTED.get_booster().save_raw(kind))


def dumped(model, compress):
    file = io.BytesIO()
    joblib.dump(model, file, compress=compress)
    return file.getvalue()


def zipped(name, content):
    file = io.BytesIO()
    with zipfile.ZipFile(file, "w") as archive:
        archive.writestr(name, content)
    return file.getvalue()


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("suffix", ["json", "ubj"])
@pytest.mark.parametrize("wrapper", [True, False])
def test_xgboost_keeps_names_types_and_best_iteration(tmp_path, suffix, wrapper):
    model = xgboost.XGBClassifier(n_estimators=9, early_stopping_rounds=2, enable_categorical=True, n_jobs=1)
    model.fit(MIXED, Y, eval_set=[(MIXED, 1 - Y)], verbose=False)
    (model if wrapper else model.get_booster()).save_model(tmp_path / f"model.{suffix}")
    booster = load_model((tmp_path / f"model.{suffix}").rename(tmp_path / "model.pkl"))
    assert booster.feature_names == list(MIXED)
    assert booster.feature_types == ["float", "float", "float", "c"]
    assert booster.best_iteration == 0
    expected = model.predict_proba(MIXED)[:, 1]
    np.testing.assert_array_equal(booster.inplace_predict(MIXED, iteration_range=(0, 1)), expected)


def test_xgboost_json_after_an_editor_or_gzip(load):
    for content in (
        ("\n" + json.dumps(json.loads(raw("json")), indent=2)).encode("utf-8-sig"),
        gzip.compress(raw("json")),
    ):
        np.testing.assert_array_equal(load(content).inplace_predict(X), BOOSTED.predict_proba(X)[:, 1])


PICKLERS = {
    **{f"protocol {n}": lambda model, n=n: pickle.dumps(model, n) for n in range(6)},
    **{f"joblib {c}": lambda model, c=c: dumped(model, c) for c in [0, 3, "gzip", "bz2", "xz", "lzma"]},
}


@pytest.mark.parametrize("kind", PICKLERS)
def test_a_pickle_needs_trust(load, kind):
    content = PICKLERS[kind](LINEAR)
    with pytest.raises(InputError, match=r"can run any code.*--trust-pickle"):
        load(content)
    np.testing.assert_array_equal(load(content, trust_pickle=True).coef_, LINEAR.coef_)


def test_no_wrapping_unpickles_without_trust(load, tmp_path):
    witness = tmp_path / "ran"

    class Witness:
        def __reduce__(self):
            return witness.touch, ()

    content = pickle.dumps(Witness())
    wrapped = [gzip.compress(gzip.compress(content)), zipped("model.pkl", content), zipped("schema.json", content)]
    for form in [*(save(Witness()) for save in PICKLERS.values()), *wrapped]:
        with pytest.raises(InputError):
            load(form)
    assert not witness.exists()
    with pytest.raises(InputError, match="holds None"):
        load(content, trust_pickle=True)
    assert witness.exists()


PREPARE = make_column_transformer(
    (make_pipeline(SimpleImputer(), StandardScaler()), make_column_selector(dtype_include=np.number)),
    (make_pipeline(SimpleImputer(strategy="most_frequent"), OneHotEncoder()), ["sex"]),
)


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
@pytest.mark.parametrize(
    ("model", "rows"),
    [
        (LogisticRegression(), X),
        (RandomForestClassifier(3), X),
        (GradientBoostingClassifier(n_estimators=3), X),
        (HistGradientBoostingClassifier(max_iter=3), MIXED),
        (MLPClassifier(3, max_iter=5), X),
        (CalibratedClassifierCV(LogisticRegression(), cv=2), X),
        (CalibratedClassifierCV(LogisticRegression(), cv=2, method="isotonic"), X),
        (make_pipeline(PREPARE, xgboost.XGBClassifier(n_estimators=3, n_jobs=1)), MIXED),
    ],
)
def test_ordinary_skops_models_need_no_trust(load, model, rows):
    loaded = load(skops.io.dumps(model.fit(rows, Y)))
    np.testing.assert_array_equal(loaded.predict_proba(rows), model.predict_proba(rows))


def test_other_skops_types_are_named_and_need_trust(load):
    content = skops.io.dumps(FunctionTransformer(json.dumps))
    with pytest.raises(InputError, match=r"json\.dumps.*--trust-pickle"):
        load(content)
    assert load(content, trust_pickle=True).func is json.dumps


def warned(load, content):
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        load(content, trust_pickle=True)
    (warning,) = caught
    return str(warning.message)


@pytest.mark.parametrize("save", [pickle.dumps, skops.io.dumps, PICKLERS["joblib 3"]])
def test_other_versions_give_one_warning(load, monkeypatch, save):
    state = xgboost.Booster.__getstate__
    version = b"i%ci%ci%c}" % tuple(json.loads(raw("json"))["version"])

    def older(booster):
        return state(booster) | {"handle": state(booster)["handle"].replace(version, b"i\2i\1i\4}")}

    with monkeypatch.context() as patch:
        patch.setattr(sklearn.base, "__version__", "1.0.2")
        patch.setattr(xgboost.Booster, "__getstate__", older)
        content = save([RandomForestClassifier(5).fit(X, Y), BOOSTED])
    message = warned(load, content)
    assert f"scikit-learn 1.0.2 ({sklearn.__version__} is installed)" in message
    assert f"XGBoost 2.1.4 ({xgboost.__version__} is installed)" in message


def test_xgboost_json_of_another_version_warns(load):
    assert "XGBoost 2.1.4" in warned(load, json.dumps(json.loads(raw("json")) | {"version": [2, 1, 4]}).encode())


REFUSED = {
    "empty": (b"", "is empty"),
    "csv": (b"crea,died\n1.2,0\n", "not a model file"),
    "gzipped csv": (gzip.compress(b"crea,died\n1.2,0\n"), "not a model file"),
    "other json": (b'{"sps": 57}', "not an XGBoost model"),
    "config": (BOOSTED.get_booster().save_config().encode(), "save_model()"),
    "dump": (b'[{"nodeid": 0}]', "save_model()"),
    "hollow json": (b'{"learner": {"attributes": {}}}', "cannot be loaded"),
    "old binary": (b"binf\0\0\0?", "old binary format"),
    "zip": (zipped("a.txt", "a"), "not a skops file"),
    "cut json": (raw("json")[:-40], "cut short"),
    "cut ubj": (raw("ubj")[:-40], "cut short"),
    "cut pickle": (pickle.dumps(LINEAR)[:-40], "cut short"),
    "cut joblib": (dumped(LINEAR, 3)[:-40], "cut short"),
    "cut skops": (skops.io.dumps(LINEAR)[:-40], "cut short"),
    "missing module": (b"\x80\x02cward_models\nRisk\n.", "No module named 'ward_models'"),
    "missing class": (b"\x80\x02cjson\nRisk\n.", "'Risk'"),
}


@pytest.mark.parametrize("case", REFUSED)
def test_refusals_name_the_file_and_the_cause_in_one_line(load, case):
    content, cause = REFUSED[case]
    with pytest.raises(InputError, match=r"^[^\n]*model\.json: [^\n]*\Z") as error:
        load(content, trust_pickle=True)
    assert cause in str(error.value)
    assert "Stack trace" not in str(error.value)


def test_a_folder_or_a_missing_file(tmp_path):
    with pytest.raises(InputError, match="folder"):
        load_model(tmp_path)
    with pytest.raises(InputError, match="no such file"):
        load_model(tmp_path / "absent.json")


def test_a_pickle_imports_neither_xgboost_nor_skops(tmp_path):
    (tmp_path / "model").write_bytes(pickle.dumps([1]))
    code = (
        "import pathlib, sys; from superred_claims.sps import load_model;"
        "load_model(pathlib.Path('model'), trust_pickle=True); assert not {'xgboost', 'skops'} & set(sys.modules)"
    )
    subprocess.run([sys.executable, "-c", code], cwd=tmp_path, check=True)
