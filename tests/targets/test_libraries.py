"""Each library's models give that library's own risks, with proofs where they can be read, or say why they do not."""

import json
import pickle
import sys

import catboost
import joblib
import lightgbm
import numpy as np
import pytest
import skops.io
import statsmodels.api as sm
import statsmodels.formula.api as smf
import xgboost
from imblearn.over_sampling import SMOTE
from imblearn.pipeline import make_pipeline
from scipy.special import expit
from sklearn.ensemble import GradientBoostingClassifier
from sklearn.linear_model import LogisticRegression
from sklearn.preprocessing import FunctionTransformer, StandardScaler
from sklearn.tree import DecisionTreeClassifier

from clinical import BRIEF, from_csv, invented
from superred import InputError
from superred_claims import sps
from superred_targets.classifier import check_adapter

WARD = invented(240)
WARD["grade"] = np.where(WARD.died == 1, 3, 7) + 5 * (WARD.pulse % 3 == 0)
NUMBERS, Y = WARD[["lactate", "pulse", "smoker"]], WARD.died
QUIET = {"depth": 3, "verbose": 0, "thread_count": 1, "allow_writing_files": False}


def prepared(model, table=WARD, **options):
    return sps.prepare(model, table[:120], table[120:], label="died", **options)


def assert_gives(subject, risks, *, black_box=None):
    """The risks are those of the test rows, and there are proofs, unless it is a `black_box` for that reason."""
    np.testing.assert_allclose(subject.risk, np.asarray(risks)[120:], rtol=0, atol=1e-6)
    internals = subject.target().internals
    if black_box is None:
        assert not isinstance(internals, str), internals
        assert internals.explains(subject.test.rows, subject.risk)
    else:
        assert black_box in internals


@pytest.mark.parametrize("named", [True, False])
def test_catboost_passes_the_check_with_whole_number_categories(tmp_path, named):
    table = WARD.drop(columns="died") if named else WARD.drop(columns="died").to_numpy()
    model = catboost.CatBoostClassifier(8, one_hot_max_size=4, class_weights={0: 1, 1: 2}, cat_features=[4, 5], **QUIET)
    risks = model.fit(table, Y).predict_proba(table)[:, 1]
    check_adapter("catboost", model, table, Y, risks)
    model.save_model(tmp_path / "m.cbm")
    assert_gives(from_csv(tmp_path / "m.cbm", WARD, tmp_path), risks)


@pytest.mark.parametrize("one_hot", [2, 9])
@pytest.mark.parametrize("trained", ["{}", "{}.0", "{:02}"])
def test_catboosts_codes_are_spelt_as_in_training(tmp_path, one_hot, trained):
    table = NUMBERS.assign(grade=WARD.grade.map(trained.format))
    model = catboost.CatBoostClassifier(8, one_hot_max_size=one_hot, **QUIET).fit(table, Y, cat_features=["grade"])
    model.save_model(tmp_path / "m.cbm")
    for written in ["{:02}"] if trained == "{:02}" else ["{}", "{}.0", "{:02}"]:
        subject = from_csv(tmp_path / "m.cbm", WARD.assign(grade=WARD.grade.map(written.format)), tmp_path)
        assert_gives(subject, model.predict_proba(table)[:, 1], black_box="target statistics" if one_hot == 2 else None)


def test_a_gap_in_catboosts_category_is_the_text_that_it_learned_or_an_error():
    gaps = WARD.assign(grade=WARD.grade.astype(str).mask(WARD.grade == 3))
    for gap in ("nan", "unknown"):
        table = gaps[["pulse", "grade"]].fillna(gap)
        model = catboost.CatBoostClassifier(8, **QUIET).fit(table, Y, cat_features=["grade"])
        if gap == "nan":
            np.testing.assert_allclose(prepared(model, gaps).risk, model.predict_proba(table)[120:, 1])
    with pytest.raises(InputError, match="what stood for a blank in training"):
        prepared(model, gaps)


@pytest.mark.parametrize(("names", "positive"), [(["well", "dead"], "dead"), ([False, True], None), ([0.0, 1.0], None)])
def test_catboosts_file_keeps_its_classes_and_threshold(tmp_path, names, positive):
    labels = Y.map(dict(enumerate(names)))
    model = catboost.CatBoostClassifier(8, **QUIET).fit(NUMBERS, labels)
    model.set_probability_threshold(0.3)
    model.save_model(tmp_path / "m.cbm")
    subject = prepared(tmp_path / "m.cbm", WARD.assign(died=labels), positive=positive)
    second = model.predict_proba(NUMBERS)[:, 1]
    assert_gives(subject, 1 - second if positive else second)
    np.testing.assert_array_equal(subject.predicted, (second[120:] > 0.3) != bool(positive))
    assert subject.target().internals.cut == pytest.approx(0.7 if positive else 0.3)


def test_regressions_are_scores_with_proofs():
    trees = catboost.CatBoostRegressor(8, **QUIET).fit(NUMBERS, 10 * Y)
    for model in (trees, smf.ols("I(10 * died) ~ lactate + ward", WARD).fit()):
        subject = prepared(model, score=True, threshold=4)
        np.testing.assert_array_equal(subject.predicted, model.predict(NUMBERS if model is trees else WARD)[120:] >= 4)
        assert subject.target().internals.explains(subject.test.rows, subject.risk)
        with pytest.raises(InputError, match="score=True"):
            prepared(model)


@pytest.mark.parametrize(("library", "start"), [("catboost", b"CBM1"), ("lightgbm", b"tree\nversion=v4")])
def test_an_absent_library_is_named(tmp_path, monkeypatch, library, start):
    monkeypatch.setitem(sys.modules, library, None)
    (tmp_path / "m").write_bytes(start)
    with pytest.raises(InputError, match=f"pip install {library}"):
        sps.load_model(tmp_path / "m")


@pytest.mark.parametrize("named", [True, False])
@pytest.mark.parametrize("constant", [None, "first", "last"])
@pytest.mark.parametrize("kind", ["Logit", "Probit", "GLM"])
def test_statsmodels_takes_a_matrix_with_or_without_its_constant(kind, constant, named):
    table = NUMBERS if named else NUMBERS.to_numpy()
    matrix = sm.add_constant(table, prepend=constant == "first") if constant else table
    model = sm.GLM(Y, matrix, family=sm.families.Binomial()) if kind == "GLM" else getattr(sm, kind)(Y, matrix)
    results = model.fit(disp=0)
    assert_gives(prepared(results, WARD if named else NUMBERS.assign(died=Y)), results.predict(matrix))


@pytest.mark.parametrize(
    ("terms", "black_box"),
    [
        ("lactate + C(smoker) + C(ward, Treatment('medical')) + standardize(pulse)", None),
        ("0 + ward + Q('lactate')", None),
        ("lactate + np.log(pulse)", "np.log(pulse) is not linear"),
        ("lactate * ward", "lactate:ward is not linear"),
        ("lactate + I(pulse > 100)", "is not linear"),
        ("lactate + I(lactate + pulse)", "is not linear"),
        ("lactate + bs(pulse, df=4, lower_bound=0, upper_bound=200)", "is not linear"),
    ],
)
@pytest.mark.parametrize("dump", [pickle.dump, joblib.dump])
def test_a_saved_formula_has_proofs_where_it_is_linear(tmp_path, terms, black_box, dump):
    results = smf.logit(f"died ~ {terms}", WARD).fit(disp=0)
    with (tmp_path / "m.pkl").open("wb") as file:
        dump(results, file)
    subject = from_csv(tmp_path / "m.pkl", WARD, tmp_path, "--trust-pickle")
    assert_gives(subject, results.predict(WARD), black_box=black_box)


@pytest.mark.parametrize("kind", ["Logit", "GLM"])
@pytest.mark.parametrize("offset", [None, WARD.smoker])
def test_statsmodels_may_be_saved_without_its_data(tmp_path, kind, offset):
    matrix, family = sm.add_constant(NUMBERS), {"family": sm.families.Binomial()} if kind == "GLM" else {}
    results = getattr(sm, kind)(Y, matrix, offset=offset, **family).fit(disp=0)
    risks = results.predict(matrix)
    results.save(tmp_path / "m.pkl", remove_data=True)
    if offset is None:
        assert_gives(prepared(tmp_path / "m.pkl", NUMBERS.assign(died=Y), trust_pickle=True), risks)
    else:
        with pytest.raises(InputError, match="offset"):
            prepared(tmp_path / "m.pkl", NUMBERS.assign(died=Y), trust_pickle=True)


def test_a_formula_by_formulaic_is_read_too(monkeypatch):
    pytest.importorskip("statsmodels", minversion="0.15")
    monkeypatch.setattr("statsmodels.formula.options.formula_engine", "formulaic")
    table = WARD.rename(columns={"pulse": "heart rate"})
    results = smf.logit("died ~ center(`heart rate`) + lactate + C(smoker) + ward", table).fit(disp=0)
    assert_gives(prepared(results, table), results.predict(table))


@pytest.mark.parametrize("names", [["no", "yes"], [False, True]])
def test_a_glm_of_an_outcome_in_words_predicts_the_first_of_them(names):
    table = WARD.assign(died=Y.map(dict(enumerate(names))))
    results = smf.glm("died ~ lactate", table, family=sm.families.Binomial()).fit()
    assert_gives(prepared(results, table), 1 - results.predict(table))


@pytest.mark.parametrize(
    ("model", "cause"),
    [
        (lambda: smf.logit("died ~ lactate", WARD), "not been fitted"),
        (lambda: smf.logit("died ~ lactate + albumin", WARD).fit(disp=0), "a blank in 'albumin'"),
        (lambda: smf.logit("died ~ lactate", WARD, offset=WARD.smoker).fit(disp=0), "offset"),
        (lambda: smf.glm("died ~ lactate", WARD, family=sm.families.Poisson()).fit(), "no probabilities"),
    ],
)
def test_what_statsmodels_cannot_give_is_said(model, cause):
    with pytest.raises(InputError, match=cause):
        prepared(model())


def test_an_oversampled_pipeline_with_a_logarithm_has_proofs_and_refits():
    table = NUMBERS.abs()
    trees = DecisionTreeClassifier(max_depth=4)
    model = make_pipeline(FunctionTransformer(np.log1p), StandardScaler(), SMOTE(), trees).fit(table, Y)
    check_adapter("sklearn", model, table, Y, model.predict_proba(table)[:, 1])


def test_the_backdoor_scan_stays_where_a_logarithm_is_defined():
    table = np.exp(3 * NUMBERS[["lactate"]]).assign(pulse=NUMBERS.pulse)
    trees = GradientBoostingClassifier(n_estimators=10, random_state=0)
    model = make_pipeline(FunctionTransformer(np.log), trees).fit(table[:120], Y[:120])
    assert sps.run(prepared(model, table.assign(died=Y)), BRIEF).unmeasured == {}


@pytest.fixture
def own_code(tmp_path, monkeypatch):
    (tmp_path / "hospital").mkdir()
    (tmp_path / "hospital" / "sepsis.py").write_text("def risk(table):\n    return table.pulse / 200\n")
    (tmp_path / "broken.py").write_text("import absent_library\n")
    (tmp_path / "json.py").write_text("risk = None\n")
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", sys.path.copy())
    yield tmp_path
    for name in ("hospital", "hospital.sepsis", "sepsis"):
        sys.modules.pop(name, None)


@pytest.mark.parametrize("name", ["hospital.sepsis:risk", "hospital/sepsis.py:risk"])
def test_a_function_is_named_by_its_module_or_file(own_code, name):
    assert_gives(from_csv(name, WARD, own_code), WARD.pulse / 200, black_box="cannot read")


@pytest.mark.parametrize(
    ("name", "cause"),
    [
        ("hospital.stroke:risk", "no module 'hospital.stroke'"),
        ("hospital.sepsis:score", "has no 'score'"),
        ("broken:risk", "importing 'broken' failed.*absent_library"),
        ("json:risk", "rename your file"),
    ],
)
def test_a_wrong_name_is_explained(own_code, name, cause):
    with pytest.raises(InputError, match=cause):
        sps.load_model(name)


def logged(folder, flavour, entry, columns=()):
    """The MLmodel file as MLflow writes it, less what is not read."""
    inputs = json.dumps([{"type": "double", "name": name, "required": True} for name in columns])
    signature = f"signature:\n  inputs: '{inputs}'\n" if len(columns) else ""
    (folder / "MLmodel").write_text(f"flavors:\n  python_function: {{}}\n  {flavour}:\n    {entry}\n{signature}")
    return folder


def test_an_mlflow_folder_needs_trust_only_for_a_pickle(tmp_path):
    model = LogisticRegression().fit(NUMBERS, Y)
    (tmp_path / "model.pkl").write_bytes(pickle.dumps(model))
    skops.io.dump(model, tmp_path / "model.skops")
    risks = model.predict_proba(NUMBERS)[:, 1]
    assert_gives(prepared(logged(tmp_path, "sklearn", "pickled_model: model.skops")), risks)
    assert_gives(prepared(logged(tmp_path, "sklearn", "pickled_model: model.pkl"), trust_pickle=True), risks)
    for flavour in ("sklearn", "custom"):
        with pytest.raises(InputError, match="trust_pickle=True"):
            prepared(logged(tmp_path, flavour, "pickled_model: model.pkl") / "MLmodel")


@pytest.mark.parametrize("flavour", ["xgboost", "lightgbm"])
def test_mlflows_signature_names_the_columns_of_a_model_that_knows_none(tmp_path, flavour):
    rows = NUMBERS.to_numpy()
    if flavour == "xgboost":
        booster = xgboost.XGBClassifier(n_estimators=3).fit(rows, Y).get_booster()
    else:
        booster = lightgbm.LGBMClassifier(n_estimators=3, verbose=-1).fit(rows, Y).booster_
    booster.save_model(tmp_path / "model.json")
    subject = prepared(logged(tmp_path, flavour, "data: model.json", NUMBERS.columns), WARD[WARD.columns[::-1]])
    assert_gives(subject, getattr(booster, "inplace_predict", booster.predict)(rows))


@pytest.mark.parametrize(("name", "cause"), [("../model.json", "in the folder"), ("gone.json", "lacks gone.json")])
def test_an_mlflow_folder_must_hold_its_model(tmp_path, name, cause):
    with pytest.raises(InputError, match=cause):
        sps.load_model(logged(tmp_path, "xgboost", f"data: {name}"))


@pytest.fixture
def torch():
    torch = pytest.importorskip("torch", reason="torch is too large for the test extra")
    torch.manual_seed(0)
    return torch


def network(torch, outputs, *ending):
    nn = torch.nn
    return nn.Sequential(nn.Linear(3, 4), nn.BatchNorm1d(4), nn.Tanh(), nn.Dropout(), nn.Linear(4, outputs), *ending)


def outputs_of(torch, module):
    return module.eval()(torch.tensor(NUMBERS.to_numpy("float32"))).detach().numpy()


@pytest.mark.parametrize(
    ("outputs", "ending", "said", "risk"),
    [
        (1, None, "logits", lambda out: expit(out[:, 0])),
        (2, None, "logits", lambda out: expit(out[:, 1] - out[:, 0])),
        (1, "Sigmoid", "probabilities", lambda out: out[:, 0]),
        (2, "Softmax", "probabilities", lambda out: out[:, 1]),
        (2, "LogSoftmax", "exponential", lambda out: np.exp(out[:, 1])),
    ],
)
def test_a_modules_last_step_tells_what_it_gives_and_the_report_says_so(torch, outputs, ending, said, risk):
    last = [getattr(torch.nn, ending)(*[1] * (outputs - 1))] if ending else []
    module = network(torch, outputs, *last)
    subject = prepared(module, NUMBERS.assign(died=Y))
    assert module.training
    assert said in " ".join(subject.notes)
    assert "training mode" in " ".join(subject.notes)
    np.testing.assert_allclose(subject.risk, risk(outputs_of(torch, module))[120:], atol=1e-6)


def test_a_module_that_ends_otherwise_gives_only_a_score(torch):
    table = NUMBERS.assign(died=Y)
    with pytest.raises(InputError, match="logits or probabilities"):
        prepared(network(torch, 1, torch.nn.Hardtanh(0, 1)), table)
    for module in (network(torch, 1, torch.nn.ELU()), network(torch, 1)):
        own = outputs_of(torch, module)[:, 0]  # an untrained module may do better with its columns swapped
        subject = prepared(module, table.assign(own=own), risk="own", score=True, threshold=0)
        np.testing.assert_allclose(subject.classifier.scores(subject.test.rows), outputs_of(torch, module)[120:, 0])


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("how", ["save", "old", "script", "export"])
def test_torchs_files_need_trust_and_may_stand_behind_a_scaler(torch, tmp_path, how):
    module, path, scaler = network(torch, 1).eval(), tmp_path / "m.pt2", StandardScaler().fit(NUMBERS)
    if how == "export":
        torch.export.save(torch.export.export(module, (torch.zeros(7, 3),)), path)
    elif how == "script":
        torch.jit.script(module).save(path)
    else:
        torch.save(module, path, _use_new_zipfile_serialization=how == "save")
    with pytest.raises(InputError, match=r"PyTorch file.*--trust-pickle"):
        sps.load_model(path)
    risks = module(torch.tensor(scaler.transform(NUMBERS)).float()).sigmoid().detach()[:, 0]
    assert_gives(prepared(path, preprocess=scaler, trust_pickle=True), risks, black_box="cannot read")


def test_weights_alone_are_no_model(torch, tmp_path):
    torch.save(network(torch, 1).state_dict(), tmp_path / "m.pt")
    with pytest.raises(InputError, match=r"state_dict.*module:name"):
        sps.load_model(tmp_path / "m.pt", trust_pickle=True)
