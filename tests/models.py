"""The table of models: a row for each kind that a library can save, with that library's own answers."""

import pickle
from collections.abc import Callable
from functools import partial
from importlib import import_module
from typing import Any

import numpy as np
import pandas as pd
from attrs import field, frozen
from sklearn import calibration, dummy, ensemble, linear_model, model_selection, naive_bayes, neighbors, svm, tree
from sklearn.compose import make_column_transformer
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from sklearn.frozen import FrozenEstimator
from sklearn.neural_network import MLPClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler

from clinical import invented

WARD = invented(240)
NUMBERS = WARD[["lactate", "pulse"]].assign(pulse=(WARD.pulse - 95) / 25 + np.linspace(0, 0.01, len(WARD)))
Y = WARD.died
DAYS = 1 + 4 * Y + WARD.smoker
GRADE = Y * (1 + WARD.smoker)
TWO = np.column_stack([Y, WARD.smoker])
START = np.linspace(-2, 1, len(Y))
CUTOFF = 0.4


def as_pickle(model, path):
    path.write_bytes(pickle.dumps(model))


@frozen(kw_only=True)
class Case:
    """A fitted `model`, with what its library `gives` and `decides` for the rows; or why it is `refused`.

    `also` are its columns beside the numbers, `options` are `prepare`'s, and a note must have `said` those words.
    """

    model: Any
    gives: Any = None
    decides: Any = None
    refused: str | None = None
    said: str | None = None
    save: Callable = as_pickle
    also: dict = field(factory=dict)
    labels: Any = Y
    options: dict = field(factory=dict)


SCORE = {"score": True, "threshold": CUTOFF}
ROWS = {}
"""By name, which starts with the module that it needs: a function from a table of numbers to a case."""


def row(name, make, *arguments, **keywords):
    ROWS[name] = partial(make, *arguments, **keywords)


def own(model, table, **more):
    return Case(model=model, gives=model.predict_proba(table)[:, 1], decides=model.predict(table), **more)


def as_skops(model, path):
    import_module("skops.io").dump(model, path)


def sklearn(make, table):
    return own(make().fit(table, Y), table, save=as_skops)


def logistic():
    return linear_model.LogisticRegression()


def fixed(**settings):
    return model_selection.FixedThresholdClassifier(logistic(), **settings)


for name, make in {
    "logistic": logistic,
    "discriminant": LinearDiscriminantAnalysis,
    "bayes": naive_bayes.GaussianNB,
    "neighbours": neighbors.KNeighborsClassifier,
    "support vectors": lambda: svm.SVC(probability=True, random_state=0),
    "tree": lambda: tree.DecisionTreeClassifier(max_depth=3),
    "forest": lambda: ensemble.RandomForestClassifier(6, random_state=0),
    "boosting": lambda: ensemble.GradientBoostingClassifier(n_estimators=5),
    "histogram": lambda: ensemble.HistGradientBoostingClassifier(max_iter=5),
    "network": lambda: MLPClassifier((3,), solver="lbfgs", random_state=0),
    "constant": dummy.DummyClassifier,
    "stacking": lambda: ensemble.StackingClassifier([("a", logistic()), ("b", naive_bayes.GaussianNB())], cv=2),
    "calibrated": lambda: calibration.CalibratedClassifierCV(svm.LinearSVC(), cv=2),
    "search": lambda: model_selection.GridSearchCV(logistic(), {"C": [0.1, 1]}, cv=2),
    "threshold": lambda: fixed(threshold=0.2),
    "threshold on class 0": lambda: fixed(threshold=0.2, pos_label=0),
    "threshold on the margin": lambda: fixed(threshold=1.0, response_method="decision_function"),
    "threshold, tuned": lambda: model_selection.TunedThresholdClassifierCV(logistic(), cv=2),
    "threshold in a pipeline": lambda: make_pipeline(StandardScaler(), fixed(threshold=0.8)),
    "threshold in a search": lambda: model_selection.GridSearchCV(fixed(), {"threshold": [0.3]}, cv=2),
}.items():
    row(f"sklearn {name}", sklearn, make)


def sklearn_other(kind, table):
    if kind == "frozen threshold":
        return own(FrozenEstimator(fixed(threshold=0.3).fit(table, Y)), table)
    if kind == "encoder":
        encode = make_column_transformer((OneHotEncoder(), ["ward"]), remainder="passthrough")
        table = table.assign(ward=WARD.ward)
        return own(make_pipeline(encode, logistic()).fit(table, Y), table, also={"ward": WARD.ward})
    if kind == "three classes":
        model = logistic().fit(table, GRADE)
        gives = model.predict_proba(table)[:, 1:].sum(axis=1)
        return Case(model=model, gives=gives, labels=GRADE, options={"positive": [1, 2]})
    if kind == "margin":
        return Case(model=svm.LinearSVC().fit(table, Y), refused="no predict_proba")
    if kind == "regression":
        model = linear_model.Ridge().fit(table, Y)
        return Case(model=model, gives=model.predict(table), options=SCORE)
    if kind == "two targets":
        return Case(model=linear_model.Ridge().fit(table, TWO), refused="model.output", options=SCORE)
    model = MLPClassifier((3,), solver="lbfgs", random_state=0).fit(table, TWO)
    if kind == "two outcomes":
        return Case(model=model, refused="not the probabilities of 2 classes")
    return Case(model=model, gives=model.predict_proba(table)[:, 0], options={"model_output": 0})


for name in ("frozen threshold", "encoder", "three classes", "margin", "regression", "two targets", "two outcomes"):
    row(f"sklearn {name}", sklearn_other, name)
row("sklearn two outcomes, one chosen", sklearn_other, "chosen")
row("sklearn dictionary", lambda table: Case(model={"model": logistic().fit(table, Y)}, refused="dict is not a model"))


def as_json(model, path):
    model.save_model(path.with_suffix(".json"))
    path.with_suffix(".json").rename(path)


def xgboost_booster(objective, table, *, labels=Y, matrix=(), settings=(), **case):
    xgboost = import_module("xgboost")
    data = xgboost.DMatrix(table, labels, **dict(matrix))
    model = xgboost.train({"objective": objective, "max_depth": 2, **dict(settings)}, data, 4)
    gives = model.predict(xgboost.DMatrix(table))
    return Case(model=model, gives=gives if gives.ndim == 1 else gives[:, 1], save=as_json, **case)


for name in ("binary:logistic", "reg:logistic"):
    row(f"xgboost {name}", xgboost_booster, name)
for name in ("dart", "gblinear"):
    row(f"xgboost {name}", xgboost_booster, "binary:logistic", settings={"booster": name})
for name in (
    *("binary:hinge", "binary:logitraw", "count:poisson", "rank:pairwise", "rank:ndcg", "rank:map", "survival:cox"),
    *("reg:squarederror", "reg:squaredlogerror", "reg:absoluteerror", "reg:pseudohubererror", "reg:tweedie"),
    "reg:gamma",
):
    labels = DAYS if name in ("reg:gamma", "survival:cox") else Y
    row(f"xgboost {name}", xgboost_booster, name, labels=labels, refused=f"objective is {name}")
    row(f"xgboost {name}, as a score", xgboost_booster, name, labels=labels, options=SCORE)
row("xgboost multi:softprob", xgboost_booster, "multi:softprob", settings={"num_class": 2})
row("xgboost multi:softmax", xgboost_booster, "multi:softmax", settings={"num_class": 2}, refused="multi:softmax")
row("xgboost two outcomes", xgboost_booster, "binary:logistic", labels=TWO, refused="model.output")
row("xgboost second outcome", xgboost_booster, "binary:logistic", labels=TWO, options={"model_output": 1})
row(
    "xgboost two quantiles",
    xgboost_booster,
    "reg:quantileerror",
    settings={"quantile_alpha": [0.1, 0.9]},
    options=SCORE,
    refused="model.output",
)
row("xgboost weights", xgboost_booster, "binary:logistic", matrix={"weight": START + 3})
row("xgboost subsample", xgboost_booster, "binary:logistic", settings={"subsample": 0.7})
BALANCED = {"scale_pos_weight": 1.7, "subsample": 0.8}
row("xgboost class weight", xgboost_booster, "binary:logistic", settings=BALANCED)
row(
    "xgboost class weight, base_margin",
    xgboost_booster,
    "binary:logistic",
    settings=BALANCED,
    matrix={"base_margin": START - 1},
    said="base_margin",
)
row("xgboost base_margin", xgboost_booster, "binary:logistic", matrix={"base_margin": START}, said="base_margin")
row(
    "xgboost exposure", xgboost_booster, "count:poisson", matrix={"base_margin": START}, refused="base_m", options=SCORE
)


def xgboost_other(kind, table):
    xgboost, small = import_module("xgboost"), {"n_estimators": 4, "max_depth": 2}
    if kind == "classifier":
        return own(xgboost.XGBClassifier(**small).fit(table, Y), table, save=as_json)
    if kind == "forest":
        return own(xgboost.XGBRFClassifier(**small).fit(table, Y), table, save=as_json)
    if kind == "categories":
        also = {"grade": WARD.smoker * -4 + 7}
        table = table.assign(grade=pd.Categorical(also["grade"], [7, 3]))
        return own(xgboost.XGBClassifier(enable_categorical=True).fit(table, GRADE > 1), table, save=as_json, also=also)
    if kind == "logistic regressor":
        model = xgboost.XGBRegressor(objective="reg:logistic", **small).fit(table, Y)
        return Case(model=model, gives=model.predict(table), save=as_json)
    if kind == "hinge in a pipeline":
        model = make_pipeline(StandardScaler(), xgboost.XGBClassifier(objective="binary:hinge", **small))
        return Case(model=model.fit(table, Y), refused="objective is binary:hinge")
    if kind == "classifier, stopped":
        model = xgboost.XGBClassifier(early_stopping_rounds=2).fit(table, Y, eval_set=[(table, 1 - Y)], verbose=False)
        return own(model, table, save=as_json)
    data, watched = xgboost.DMatrix(table, Y), [(xgboost.DMatrix(table, 1 - Y), "other")]
    model = xgboost.train(
        {"objective": "binary:logistic"}, data, evals=watched, early_stopping_rounds=2, verbose_eval=0
    )
    return Case(model=model, gives=model.predict(data), save=as_json, said="Early stopping chose 1")


for name in ("classifier", "forest", "categories", "logistic regressor", "hinge in a pipeline", "classifier, stopped"):
    row(f"xgboost {name}", xgboost_other, name)
row("xgboost booster, stopped", xgboost_other, "stopped")


def as_text(model, path):
    getattr(model, "booster_", model).save_model(path)


def lightgbm_booster(objective, table, *, labels=Y, data=(), settings=(), **case):
    lightgbm = import_module("lightgbm")
    settings = {"objective": objective, "verbose": -1, **dict(settings)}
    model = lightgbm.train(settings, lightgbm.Dataset(table, labels, **dict(data)), 4)
    gives = model.predict(table)
    return Case(model=model, gives=gives if gives.ndim == 1 else gives[:, 1], save=as_text, **case)


for name in ("binary", "cross_entropy"):
    row(f"lightgbm {name}", lightgbm_booster, name)
for name, settings in {
    "dart": {"boosting": "dart"},
    "forest": {"boosting": "rf", "bagging_freq": 1, "bagging_fraction": 0.7},
    "linear trees": {"linear_tree": True},
    "from zero": {"boost_from_average": False, "sigmoid": 2},
}.items():
    row(f"lightgbm {name}", lightgbm_booster, "binary", settings=settings)
for name in ("regression", "regression_l1", "huber", "fair", "poisson", "quantile", "mape", "gamma", "tweedie"):
    row(f"lightgbm {name}", lightgbm_booster, name, labels=DAYS, refused=f"objective is {name}")
    row(f"lightgbm {name}, as a score", lightgbm_booster, name, labels=DAYS, options=SCORE)
row("lightgbm cross_entropy_lambda", lightgbm_booster, "cross_entropy_lambda", refused="cross_entropy_lambda")
row("lightgbm lambdarank", lightgbm_booster, "lambdarank", data={"group": [len(Y)]}, options=SCORE)
row("lightgbm multiclass", lightgbm_booster, "multiclass", settings={"num_class": 2})
row("lightgbm multiclassova", lightgbm_booster, "multiclassova", settings={"num_class": 2})
row("lightgbm init_score", lightgbm_booster, "binary", data={"init_score": START}, refused="init_score")


def lightgbm_other(kind, table):
    lightgbm, small = import_module("lightgbm"), {"n_estimators": 4, "verbose": -1}
    if kind == "regressing classifier":
        model = lightgbm.LGBMClassifier(objective="regression", **small).fit(table, Y)
        return Case(model=model, refused="objective is regression", save=as_text)
    if kind == "binary regressor":
        model = lightgbm.LGBMRegressor(objective="binary", **small).fit(table, Y)
        return Case(model=model, gives=model.predict(table), save=as_text)
    also = {"ward": WARD.ward} if kind == "categories" else {}
    table = table.assign(**{name: cells.astype("category") for name, cells in also.items()})
    return own(lightgbm.LGBMClassifier(**small).fit(table, Y), table, save=as_text, also=also)


for name in ("classifier", "categories", "regressing classifier", "binary regressor"):
    row(f"lightgbm {name}", lightgbm_other, name)


def as_cbm(model, path):
    model.save_model(path)


def catboost_model(kind, loss, **settings):
    quiet = {"depth": 2, "verbose": 0, "thread_count": 1, "allow_writing_files": False, "learning_rate": 0.4}
    return getattr(import_module("catboost"), f"CatBoost{kind}")(6, loss_function=loss, **quiet, **settings)


def catboost_classifier(loss, table, *, threshold=None, also=(), **settings):
    table = table.assign(**dict(also))
    model = catboost_model("Classifier", loss, **settings).fit(table, Y)
    if threshold:
        model.set_probability_threshold(threshold)
    return own(model, table, save=as_cbm, also=dict(also))


def catboost_regressor(loss, table, *, labels=Y, **case):
    model = catboost_model("Regressor", loss).fit(table, labels)
    gives = model.predict(table).reshape(len(table), -1)[:, 0]
    return Case(model=model, gives=gives, save=as_cbm, **{"options": SCORE, **case})


def catboost_other(kind, table):
    if kind == "threshold in a pipeline":
        model = make_pipeline(StandardScaler(), catboost_model("Classifier", "Logloss")).fit(table, Y == 1)
        model[-1].set_probability_threshold(0.3)
        gives = model.predict_proba(table)[:, 1]
        return Case(model=model, gives=gives, decides=gives > 0.3)
    if kind == "bare Poisson":  # its file gives the count, like a regressor's
        model = import_module("catboost").CatBoost(catboost_model("Regressor", "Poisson").get_params()).fit(table, DAYS)
        return Case(model=model, gives=model.predict(table), options=SCORE, said="its logarithm")
    if kind == "embedding":
        table = table.assign(vector=list(table.to_numpy()))
        model = catboost_model("Classifier", "Logloss", embedding_features=["vector"]).fit(table, Y)
        return Case(model=model, refused="embedding", save=as_cbm, also={"vector": Y * 0.5})
    return Case(model=catboost_model("Classifier", "MultiLogloss").fit(table, TWO), refused="model.out", save=as_cbm)


NOTE = pd.Series(np.where(GRADE > 1, "septic shock noted", "pale and cold"))
for name in ("Logloss", "CrossEntropy", "MultiClass", "Focal:focal_alpha=0.5;focal_gamma=2"):
    row(f"catboost {name}", catboost_classifier, name)
row("catboost threshold", catboost_classifier, "Logloss", threshold=0.2)
row("catboost categories", catboost_classifier, "Logloss", also={"grade": GRADE + 0}, cat_features=["grade"])
row(
    "catboost text",
    catboost_classifier,
    "Logloss",
    also={"ward": WARD.ward, "note": NOTE},
    cat_features=["ward"],
    text_features=["note"],
)
for name in (
    *("RMSE", "MAE", "MAPE", "Quantile", "Expectile:alpha=0.3", "Huber:delta=1", "Lq:q=2", "LogCosh"),
    *("LogLinQuantile", "Poisson", "Tweedie:variance_power=1.5"),
):
    row(f"catboost {name}", catboost_regressor, name, labels=DAYS)
row("catboost RMSE, as a risk", catboost_regressor, "RMSE", options={}, refused="loss is RMSE")
row("catboost RMSEWithUncertainty", catboost_regressor, "RMSEWithUncertainty", said="uncertainty")
row("catboost MultiRMSE", catboost_regressor, "MultiRMSE", labels=TWO, refused="model.output")
row("catboost MultiQuantile", catboost_regressor, "MultiQuantile:alpha=0.1,0.9", refused="model.output")
for name in ("threshold in a pipeline", "bare Poisson", "embedding", "MultiLogloss"):
    row(f"catboost {name}", catboost_other, name)


def statsmodels(kind, table, *, link=None, **case):
    api = import_module("statsmodels.api")
    if kind == "formula":
        table = table.assign(ward=WARD.ward)
        model = api.formula.logit("died ~ center(lactate) * pulse + C(ward)", table.assign(died=Y)).fit(disp=0)
        return Case(model=model, gives=model.predict(table), also={"ward": WARD.ward})
    matrix = api.add_constant(table)
    family = {"family": api.families.Binomial(getattr(api.families.links, link)())} if link else {}
    model = getattr(api, kind)(Y, matrix, **family, **({"groups": WARD.pulse} if kind == "GEE" else {})).fit()
    return Case(model=model, gives=model.predict(matrix), **case)


for name in ("Logit", "Probit", "formula"):
    row(f"statsmodels {name}", statsmodels, name)
for name in ("Logit", "Probit", "CLogLog", "LogLog", "Cauchy"):
    row(f"statsmodels GLM {name}", statsmodels, "GLM", link=name)
row("statsmodels GEE", statsmodels, "GEE", link="Logit")
for name in ("OLS", "GLM", "QuantReg"):
    row(f"statsmodels {name}, as a score", statsmodels, name, options=SCORE)
for name in ("MNLogit", "Poisson", "RLM"):
    row(f"statsmodels {name}", statsmodels, name, refused=f"does not read statsmodels' {name}")


def torch_module(kind, table):
    torch = import_module("torch")
    torch.manual_seed(0)
    nn, rows = torch.nn, torch.tensor(table.to_numpy("float32"))
    layer = nn.BatchNorm1d(4) if "batch" in kind else nn.Dropout()
    ending = {"sigmoid": [nn.Sigmoid()], "two heads": [nn.Sigmoid()], "softmax": [nn.Softmax(1)]}.get(kind, [])
    width = 2 if kind in ("softmax", "two heads", "first logit") else 1
    model = nn.Sequential(nn.Linear(2, 4), layer, nn.Tanh(), nn.Linear(4, width), *ending).train("training" in kind)
    outputs = model(rows).detach()
    case = {"gives": (outputs if ending else outputs.sigmoid())[:, 0 if kind == "first logit" else -1]}
    if kind == "two heads" or "training" in kind:
        case["refused"] = "model_output=" if kind == "two heads" else "traced or exported in training mode"
    if kind.startswith("traced"):
        return Case(model=torch.jit.trace(model, rows, check_trace=False), save=torch.jit.save, **case)
    if kind == "frozen":
        return Case(model=torch.jit.freeze(torch.jit.script(model)), save=torch.jit.save, **case)
    if kind.startswith("exported"):
        axes = ({0: torch.export.Dim("rows", min=3, max=16)},) if "range" in kind else None
        return Case(model=torch.export.export(model, (rows[:7],), dynamic_shapes=axes), save=torch.export.save, **case)
    return Case(model=model, save=torch.save, options={"model_output": 0} if kind == "first logit" else {}, **case)


for name in ("logit", "sigmoid", "softmax", "two heads", "first logit", "traced", "exported", "frozen"):
    row(f"torch {name}", torch_module, name)
for name in ("traced in training", "traced in training, by batch", "exported in training", "exported for a range"):
    row(f"torch {name}", torch_module, name)


def as_bytes(model, path):
    path.write_bytes(model.SerializeToString())


def onnx_converted(kind, table):
    model = svm.SVC(probability=True, random_state=0, class_weight={1: 4}) if kind == "own labels" else logistic()
    rows = table.to_numpy("float32")
    options = {"zipmap": {"dictionaries": True, "columns": "columns"}.get(kind, False)}
    graph = import_module("skl2onnx").to_onnx(model.fit(rows, Y), rows[:1], options=options)
    session = import_module("onnxruntime").InferenceSession(graph.SerializeToString())
    labels, *answers = session.run(None, {"X": rows})
    gives = [each[1] for each in answers[0]] if kind == "dictionaries" else answers[-1].reshape(len(rows), -1)[:, -1]
    return Case(model=graph, gives=gives, decides=labels, save=as_bytes)


def onnx_graph(kind, table, *, cells="FLOAT", rows=None, **case):
    """A risk and its spread, from the sum of a row."""
    onnx = import_module("onnx")
    make, types = onnx.helper, onnx.TensorProto
    nodes = [
        make.make_node("Cast", ["x"], ["numbers"], to=types.FLOAT),
        make.make_node("MatMul", ["numbers", "ones"], ["total"]),
        make.make_node("Sigmoid", ["total"], ["risk"]),
        make.make_node("Mul", ["risk", "risk"], ["spread"]),
    ]
    outputs = [make.make_tensor_value_info(name, types.FLOAT, [rows, 1]) for name in kind.split()]
    inputs = [make.make_tensor_value_info("x", getattr(types, cells), [rows, 2])]
    graph = make.make_graph(nodes, "g", inputs, outputs, [onnx.numpy_helper.from_array(np.ones((2, 1), "f"), "ones")])
    model = make.make_model(graph, ir_version=9, opset_imports=[make.make_opsetid("", 17)])
    total = table.to_numpy().astype(make.tensor_dtype_to_np_dtype(getattr(types, cells))).sum(axis=1, dtype=float)
    return Case(model=model, gives=1 / (1 + np.exp(-total)), save=as_bytes, **case)


for name in ("matrix", "dictionaries", "columns", "own labels"):
    row(f"skl2onnx {name}", onnx_converted, name)
for name in ("DOUBLE", "FLOAT16"):
    row(f"onnx {name}", onnx_graph, "risk", cells=name)
for name in ("INT64", "INT8", "BOOL"):
    row(f"onnx {name}", onnx_graph, "risk", cells=name, refused="a fraction")
for number in (1, 7):
    row(f"onnx {number} rows at a time", onnx_graph, "risk", rows=number)
row("onnx two outputs", onnx_graph, "risk spread", refused="model.output")
row("onnx two outputs, one chosen", onnx_graph, "risk spread", options={"model_output": "risk"})

# Nobody is censored before day 10, so the audit keeps every row.
TIME = np.ceil(np.random.default_rng(0).exponential(8, len(Y))) + 10 * (1 - Y)
BY_DAY_10 = {"time": "days", "horizon": 10}


def lifelines(kind, table, *, short=None):
    also = {"ward": WARD.ward} if kind == "strata" else {}
    times = np.where(WARD.ward == "icu", np.minimum(TIME, short or np.inf), TIME)
    fitter = getattr(import_module("lifelines"), "CoxPHFitter" if also else kind)()
    model = fitter.fit(table.assign(**also, days=times, died=Y), "days", "died", **({"strata": "ward"} if also else {}))
    gives = 1 - model.predict_survival_function(table.assign(**also), times=[10]).iloc[0].sort_index()
    refused = f"stratum ward = icu ends at {short}" if short else None
    return Case(model=model, gives=gives, refused=refused, also={**also, "days": TIME}, options=BY_DAY_10)


def sksurv(module, kind, table):
    model = getattr(import_module(f"sksurv.{module}"), kind)().fit(
        table, import_module("sksurv.util").Surv.from_arrays(Y, TIME)
    )
    gives = [1 - curve(10) for curve in model.predict_survival_function(table)]
    return Case(model=model, gives=gives, also={"days": TIME}, options=BY_DAY_10)


for name in ("CoxPHFitter", "WeibullAFTFitter", "strata"):
    row(f"lifelines {name}", lifelines, name)
row("lifelines short stratum", lifelines, "strata", short=5)
row("lifelines stratum of one day", lifelines, "strata", short=1)
row("sksurv Cox", sksurv, "linear_model", "CoxPHSurvivalAnalysis")
row("sksurv tree", sksurv, "tree", "SurvivalTree")


def in_mlflow(flavour, table):
    signature = import_module("mlflow.models").infer_signature(table)
    case = sklearn(logistic, table) if flavour == "sklearn" else ROWS[f"{flavour} classifier"](table)

    def save(model, path):
        import_module(f"mlflow.{flavour}").save_model(model, path, signature=signature, pip_requirements=[])

    return Case(model=case.model, gives=case.gives, decides=case.decides, save=save)


def mlflow_custom(table, *, pulse, **case):
    pyfunc = import_module("mlflow.pyfunc")

    class Custom(pyfunc.PythonModel):
        def predict(self, context, model_input):
            risk = 1 / (1 + np.exp(2 - model_input.lactate))
            return pd.DataFrame({"1": risk, "0": 1 - risk})

    def save(model, path):
        signature = import_module("mlflow.models").infer_signature(table.astype({"pulse": pulse}))
        pyfunc.save_model(path, python_model=model, signature=signature, pip_requirements=[])

    return Case(model=Custom(), gives=Custom().predict(None, table)["1"], save=save, **case)


for name in ("sklearn", "xgboost", "lightgbm"):
    row(f"mlflow {name}", in_mlflow, name)
row("mlflow custom", mlflow_custom, pulse="float32")
row("mlflow custom, of integers", mlflow_custom, pulse="int32", refused="a fraction")
