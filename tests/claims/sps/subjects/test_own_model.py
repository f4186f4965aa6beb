"""The audited model is the user's own: it gives the library's risks from a CSV file, or the audit stops."""

import json
import pickle
import warnings
from types import SimpleNamespace

import catboost
import imblearn.pipeline
import joblib
import lightgbm
import numpy as np
import pandas as pd
import pytest
import skops.io
import statsmodels.api as sm
import xgboost
from hypothesis import Phase, given, settings
from hypothesis import strategies as st
from imblearn.over_sampling import SMOTE
from scipy.special import expit
from sklearn.compose import make_column_transformer
from sklearn.ensemble import RandomForestClassifier
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler

from clinical import BRIEF, from_csv, invented
from superred import InputError
from superred_claims import sps

WARD = invented()
NUMBERS = WARD[["lactate", "pulse", "smoker"]]
Y = WARD.died
NAMES = ["heart rate", "Na+ (mmol/L)", "num.co", "größe", "2nd dose", "Ward"]
LEVELS = [
    ["None", "mild", "severe"],
    ["01", "1", "02", "10"],
    ["NA", "null", "A", "a"],
    ["médical", "réa", "chirurgie"],
    [3, 7, 10, 250],
    [2, 1, 3],
    ["1", "2", "10"],
]


def halves(table, labels=Y):
    return (table[:250], labels[:250]), (table[250:], labels[250:])


def awkward(seed, ordered):
    """Two categories in any order of levels, around a flag and a number, with gaps in all but the flag."""
    rng = np.random.default_rng(seed)
    first, flag, number, second = rng.choice(NAMES, 4, replace=False).tolist()

    def category(ordered):
        levels = LEVELS[rng.integers(len(LEVELS))]
        levels = [levels[index] for index in rng.permutation(len(levels))]
        return pd.Categorical.from_codes(rng.integers(-1, len(levels), 160), levels, ordered)

    table = pd.DataFrame({first: category(ordered), flag: rng.integers(0, 2, 160), number: rng.normal(size=160)})
    table[second] = category(False)
    odds = table[number] + table[flag] + table[first].cat.codes % 2 * 2 - table[second].cat.codes
    table.loc[rng.random(160) < 0.2, number] = np.nan
    return table, (odds > odds.median()).astype(int)


def with_xgboost(table, labels, path):
    model = xgboost.XGBClassifier(n_estimators=4, n_jobs=1, enable_categorical=True).fit(table, labels)
    model.save_model(path.with_suffix(".json"))
    return model, table, path.with_suffix(".json")


def with_lightgbm(table, labels, path):
    options = {"min_child_samples": 3, "min_data_per_group": 3, "cat_smooth": 1, "verbose": -1, "n_jobs": 1}
    model = lightgbm.LGBMClassifier(n_estimators=4, **options).fit(table, labels)
    model.booster_.save_model(path)
    return model, table, path


def pickled(save):
    def again(table, labels, path):
        model, table, _ = save(table, labels, path)
        path.write_bytes(pickle.dumps(model))
        return model, table, path

    return again


def with_sklearn(table, labels, path):
    text = list(table.select_dtypes("category"))
    encode = make_column_transformer((OneHotEncoder(handle_unknown="ignore"), text), remainder=SimpleImputer())
    model = make_pipeline(encode, LogisticRegression()).fit(table, labels)
    skops.io.dump(model, path)
    return model, table, path


def filled(table):
    """For the libraries that take no gap in a category."""
    return table.fillna({name: table[name].cat.categories[0] for name in table.select_dtypes("category")})


def with_catboost(table, labels, path):
    table = filled(table)
    options = {"verbose": 0, "thread_count": 1, "allow_writing_files": False, "one_hot_max_size": 3}
    model = catboost.CatBoostClassifier(8, depth=3, **options)
    model.fit(table, labels, cat_features=list(table.select_dtypes("category"))).save_model(path)
    return model, table, path


def with_statsmodels(table, labels, path):
    table = filled(table).fillna(dict.fromkeys(table.select_dtypes(float), 0))
    formula = "y ~ " + " + ".join(f"Q({name!r})" for name in table)
    with warnings.catch_warnings(action="ignore"):
        results = sm.GLM.from_formula(formula, table.assign(y=labels), family=sm.families.Binomial()).fit(maxiter=2)
    results.save(path)
    return by_risk(results.predict), table, path


def with_imblearn(table, labels, path):
    encode, model = with_sklearn(table, labels, path)[0]
    model = imblearn.pipeline.make_pipeline(encode, SMOTE(random_state=0), model).fit(table, labels)
    joblib.dump(model, path)
    return model, table, path


def with_onnx(table, labels, path):
    from skl2onnx import to_onnx

    text = list(table.select_dtypes("category"))
    table = filled(table).astype(dict.fromkeys(table, "float32") | dict.fromkeys(text, str))
    encode = make_column_transformer((OneHotEncoder(), [0]), (SimpleImputer(), [1, 2]), (OneHotEncoder(), [3]))
    model = make_pipeline(encode, LogisticRegression()).fit(table, labels)
    path.write_bytes(to_onnx(model, table[:1].astype(dict.fromkeys(text, object))).SerializeToString())
    return model, table, path


def with_equation(table, labels, path):
    lines, total = ['link = "logit"', "[terms]"], 0
    for name, cells in table.items():
        if cells.dtype == "category":
            points = ", ".join(f'"{level}" = {code / 2}' for code, level in enumerate(cells.cat.categories))
            lines.append(f'"{name}" = {{ levels = {{ {points} }}, fill = "{cells.cat.categories[1]}" }}')
            total += cells.cat.codes.replace(-1, 1) / 2
        else:
            lines.append(f'"{name}" = {{ coefficient = -0.7, fill = 3 }}')
            total -= 0.7 * cells.fillna(3)
    path.write_text("\n".join(lines), encoding="utf-8")
    return by_risk(lambda _: expit(total)), table, path


def with_torch(table, labels, path):
    torch = pytest.importorskip("torch", reason="torch is too large for the test extra")
    table = table.select_dtypes("number").fillna(0)
    torch.manual_seed(len(table.columns[0]))
    model = torch.nn.Sequential(torch.nn.Linear(2, 3), torch.nn.Tanh(), torch.nn.Linear(3, 1))
    rows, outcomes = (torch.tensor(np.asarray(each, "float32")) for each in (table, labels))
    optimizer = torch.optim.Adam(model.parameters(), lr=0.05)
    for _ in range(100):  # an untrained one may do better with its columns swapped, and be refused
        optimizer.zero_grad()
        torch.nn.functional.binary_cross_entropy_with_logits(model(rows)[:, 0], outcomes).backward()
        optimizer.step()
    torch.save(model, path)
    return by_risk(lambda table: model(torch.tensor(table.to_numpy("float32"))).sigmoid().detach()), table, path


def in_mlflow(table, labels, path):
    path.mkdir()
    (path / "MLmodel").write_text("flavors:\n  lightgbm:\n    data: model.lgb\n")
    return *with_lightgbm(table, labels, path / "model.lgb")[:2], path


def by_risk(risk):
    return SimpleNamespace(predict_proba=lambda table: np.column_stack([1 - risk(table), risk(table)]))


FORMATS = {
    "xgboost": with_xgboost,
    "xgboost, pickled": pickled(with_xgboost),
    "lightgbm": with_lightgbm,
    "lightgbm, pickled": pickled(with_lightgbm),
    "sklearn": with_sklearn,
    "catboost": with_catboost,
    "catboost, pickled": pickled(with_catboost),
    "statsmodels": with_statsmodels,
    "imblearn": with_imblearn,
    "onnx": with_onnx,
    "equation": with_equation,
    "torch": with_torch,
    "mlflow": in_mlflow,
}


@pytest.mark.parametrize("name", FORMATS)
@settings(max_examples=8, phases=[Phase.generate])
@given(seed=st.integers(0, 10_000), ordered=st.booleans(), marker=st.sampled_from([None, -999]))
@pytest.mark.slow
def test_any_saved_model_gives_its_librarys_risks_from_a_csv_file(tmp_path_factory, name, seed, ordered, marker):
    folder = tmp_path_factory.mktemp("saved")
    table, labels = awkward(seed, ordered)
    model, table, path = FORMATS[name](table, labels, folder / "model")
    written = table.fillna({column: marker for column in table.select_dtypes(float) if marker})
    flags = ["--missing", marker] if marker else []
    subject = from_csv(path, written.assign(died=labels), folder, "--trust-pickle", *flags)
    np.testing.assert_allclose(subject.risk, model.predict_proba(table)[80:, 1], rtol=0, atol=1e-6)


@pytest.mark.parametrize("zipmap", [True, "columns"])
def test_onnx_keeps_its_levels_under_the_names_that_the_converter_gave(tmp_path, zipmap):
    from skl2onnx import to_onnx

    table = pd.DataFrame({"num.co": WARD.lactate.astype("float32"), "the ward": WARD.ward.replace("icu", "None")})
    encode = make_column_transformer((OneHotEncoder(), [1]), (StandardScaler(), [0]))
    model = make_pipeline(encode, LogisticRegression()).fit(table, Y)
    graph = to_onnx(model, table[:1].astype({"the ward": object}), options={"zipmap": zipmap})
    (tmp_path / "m.onnx").write_bytes(graph.SerializeToString())
    subject = from_csv(tmp_path / "m.onnx", table.assign(died=Y), tmp_path)
    np.testing.assert_allclose(subject.risk, model.predict_proba(table)[200:, 1], atol=1e-6)


def test_levels_that_the_file_does_not_hold_are_asked_for(tmp_path):
    table = NUMBERS.assign(ward=pd.Categorical(WARD.ward, ["surgical", "icu", "medical"]))
    model, _, path = with_xgboost(table, Y, tmp_path / "model")
    saved = json.loads(path.read_text())
    saved["learner"]["gradient_booster"]["model"].pop("cats", None)
    path.write_text(json.dumps(saved | {"version": [2, 1, 4]}))
    table = table.assign(died=Y, theirs=model.predict_proba(table)[:, 1])
    with warnings.catch_warnings(action="ignore"):
        with pytest.raises(InputError, match="--levels 'ward=icu,medical,surgical'"):
            from_csv(path, table, tmp_path)
        with pytest.raises(InputError, match="not the model that gave 'theirs'"):
            from_csv(path, table, tmp_path, "--risk", "theirs")
        subject = from_csv(path, table, tmp_path, "--levels", "ward=surgical,icu,medical")
    np.testing.assert_allclose(subject.risk, table.theirs[200:], atol=1e-6)


def test_a_models_own_marker_is_a_gap():
    table = WARD[["lactate", "albumin"]]
    marked = table.fillna(-999)
    for make in (
        lambda marker: xgboost.XGBClassifier(n_estimators=3, missing=marker),
        lambda marker: make_pipeline(SimpleImputer(missing_values=marker), LogisticRegression()),
    ):
        plain = sps.prepare(make(np.nan).fit(table, Y), *halves(table))
        subject = sps.prepare(make(-999).fit(marked, Y), *halves(marked))
        np.testing.assert_array_equal(subject.test.rows, plain.test.rows)
        np.testing.assert_allclose(subject.risk, plain.risk)


def test_a_model_that_learned_the_marker_as_a_number_gets_it_back():
    marked = WARD[["lactate", "albumin"]].fillna(-999)
    forest = RandomForestClassifier(5, random_state=0).fit(marked, Y)
    theirs = forest.predict_proba(marked)[:, 1]
    subject = sps.prepare(forest, *halves(marked.assign(theirs=theirs)), missing=-999, risk="theirs")
    np.testing.assert_array_equal(subject.risk, theirs[250:])
    assert np.isnan(subject.test.rows[:, 1]).sum() == WARD.albumin[250:].isna().sum()
    with pytest.raises(InputError, match="Give missing=-999"):
        sps.prepare(forest, *halves(marked))


@pytest.mark.parametrize("written", [lambda risk: risk, lambda risk: risk.round(3), lambda risk: (100 * risk).round(1)])
def test_the_users_own_risks_may_be_rounded_and_no_further_off(written):
    model = LogisticRegression().fit(NUMBERS.to_numpy(), Y)
    risk = model.predict_proba(NUMBERS.to_numpy())[:, 1]
    subject = sps.prepare(model, *halves(NUMBERS.assign(theirs=written(risk))), risk="theirs")
    assert subject.risks_checked["rows"] == 150
    risk[300] += 0.002
    with pytest.raises(InputError, match="differ in 1 of 150 test rows"):
        sps.prepare(model, *halves(NUMBERS.assign(theirs=written(risk))), risk="theirs")


@pytest.mark.parametrize("scaled", [["lactate", "pulse", "smoker"], ["pulse", "lactate"]])
@pytest.mark.parametrize("named", [True, False])
def test_a_scaler_saved_apart_stands_in_front_and_keeps_the_proofs(tmp_path, scaled, named):
    scaler = StandardScaler().fit(NUMBERS[scaled])
    table = NUMBERS.assign(**dict(zip(scaled, scaler.transform(NUMBERS[scaled]).T, strict=True)))
    table = table if named else table[scaled].to_numpy()
    model = xgboost.XGBClassifier(n_estimators=3).fit(table, Y)
    model.save_model(tmp_path / "m.json")
    skops.io.dump(scaler, tmp_path / "scaler.skops")
    subject = from_csv(tmp_path / "m.json", WARD, tmp_path, "--preprocess", tmp_path / "scaler.skops")
    np.testing.assert_allclose(subject.risk, model.predict_proba(table)[200:, 1], atol=1e-6)
    assert subject.target().internals.explains(subject.test.rows, subject.risk)


def test_text_for_a_model_of_numbers_points_to_its_encoder():
    encoder = OneHotEncoder(sparse_output=False).set_output(transform="pandas").fit(WARD[["ward"]])
    encoded = NUMBERS.join(encoder.transform(WARD[["ward"]]))
    model = LogisticRegression(max_iter=1000).fit(encoded, Y)
    subject = sps.prepare(model, *halves(WARD.drop(columns="died")), preprocess=encoder)
    np.testing.assert_allclose(subject.risk, model.predict_proba(encoded)[250:, 1])
    with pytest.raises(InputError, match=r"text in 'smoker'.*--preprocess"):
        sps.prepare(LogisticRegression().fit(NUMBERS, Y), *halves(NUMBERS.assign(smoker=WARD.ward)))


def test_a_linear_booster_is_audited_and_one_stopped_early_gets_a_note():
    rows = xgboost.DMatrix(NUMBERS, Y)
    linear = xgboost.train({"booster": "gblinear", "objective": "binary:logistic"}, rows, 3)
    np.testing.assert_allclose(sps.prepare(linear, *halves(NUMBERS)).risk, linear.predict(rows)[250:])
    stop = {"evals": [(xgboost.DMatrix(NUMBERS, 1 - Y), "other")], "early_stopping_rounds": 2, "verbose_eval": False}
    stopped = xgboost.train({"objective": "binary:logistic"}, rows, 9, **stop)
    assert any("chose 1 rounds, but all 3" in note for note in sps.prepare(stopped, *halves(NUMBERS)).notes)


def test_a_record_number_among_the_features_is_flagged():
    subject = sps.prepare(lambda table: expit(table.lactate - 2), *halves(NUMBERS.assign(number=np.arange(400))))
    assert "a record number, in 'number'." in " ".join(subject.notes)


def test_a_model_that_scales_by_its_batch_gets_no_score():
    report = sps.audit(lambda table: expit(table.lactate - table.lactate.mean()), *halves(NUMBERS), profile=BRIEF)
    assert (report.sps, report.verdict) == (None, "INCONCLUSIVE")
    assert "independent of its batch" in report.unmeasured["fgsm"]


def test_a_pickle_that_cannot_be_loaded_names_the_version_that_saved_it(tmp_path):
    import sklearn

    old = pickle.dumps(LogisticRegression().fit(NUMBERS, Y), protocol=0).replace(b"._logistic", b".logistic")
    (tmp_path / "m.pkl").write_bytes(old.replace(sklearn.__version__.encode(), b"0.21.3"))
    with pytest.raises(InputError, match=r"scikit-learn 0\.21\.3"):
        sps.load_model(tmp_path / "m.pkl", trust_pickle=True)
