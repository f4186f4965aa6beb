"""A model that the audit would ask in another way than its system does is refused, and a sound one is not."""

import sys

import numpy as np
import pandas as pd
import pytest
import xgboost
from scipy import sparse
from scipy.special import expit
from sklearn.calibration import CalibratedClassifierCV
from sklearn.compose import make_column_transformer
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, OneHotEncoder, StandardScaler

from models import as_pickle
from superred import InputError
from superred_claims import sps

RNG = np.random.default_rng(0)
COUNT = 800
X = pd.DataFrame(RNG.normal(size=(2 * COUNT, 3)).round(2), columns=["lactate", "pulse", "urea"]).assign(
    icu=RNG.integers(2, size=2 * COUNT), stays=RNG.poisson(1, 2 * COUNT)
)
OTHER_SCORE = RNG.normal(size=2 * COUNT)
Y = (RNG.random(2 * COUNT) < expit(-1.8 + 2 * X.lactate + 0.5 * X.pulse + X.icu + OTHER_SCORE)).astype(int)
GAPPY = X.assign(urea=X.urea.mask(RNG.random(2 * COUNT) < 0.2))
TRAIN, LABELS = GAPPY[:COUNT], Y[:COUNT]
WEIGHTS = {"weight": RNG.gamma(2, 1, COUNT)}
BALANCED = {"weight": np.where(LABELS, 0.5 / LABELS.mean(), 0.5 / (1 - LABELS.mean()))}
OF_A_COLUMN, FROM_OUTSIDE = -1.8 + 2 * TRAIN.lactate, OTHER_SCORE[:COUNT] - 1.5
SUBSAMPLED, BAGGED = {"subsample": 0.7}, {"bagging_freq": 1, "bagging_fraction": 0.7}


def boosted(settings=(), cells=TRAIN, **data):
    settings = {"objective": "binary:logistic", "max_depth": 3, "eta": 0.2, **dict(settings)}
    trained = xgboost.train(settings, xgboost.DMatrix(cells, LABELS, feature_names=list(X), **data), 25)
    return xgboost.Booster(model_file=trained.save_raw("json"))


def light(settings=(), **data):
    lightgbm = pytest.importorskip("lightgbm")
    settings = {"objective": "binary", "verbose": -1, "max_depth": 3, **dict(settings)}
    return lightgbm.train(settings, lightgbm.Dataset(TRAIN, LABELS, **data), 25)


def cat(**data):
    catboost = pytest.importorskip("catboost")
    model = catboost.CatBoostClassifier(10, 0.2, 3, verbose=0, thread_count=1, allow_writing_files=False)
    return model.fit(catboost.Pool(TRAIN, LABELS, **data))


def continued_cat():
    model = cat().copy()
    later = type(model)(50, 0.5, 3, verbose=0, thread_count=1, allow_writing_files=False, early_stopping_rounds=2)
    return later.fit(TRAIN, LABELS, eval_set=(GAPPY[COUNT:], Y[COUNT:]), init_model=model)


def prepared(model, table=GAPPY, labels=Y, **options):
    table = table.assign(died=labels)
    return sps.prepare(model, table[:COUNT], table[COUNT:], label="died", **options)


MISREAD = {
    "base_margin": [
        lambda: boosted(base_margin=FROM_OUTSIDE, **WEIGHTS),
        lambda: boosted(SUBSAMPLED, base_margin=FROM_OUTSIDE),
        lambda: boosted(SUBSAMPLED | {"scale_pos_weight": 2.37}, base_margin=FROM_OUTSIDE),
        lambda: boosted(SUBSAMPLED, base_margin=OF_A_COLUMN, **WEIGHTS),
    ],
    "sparse matrix": [
        lambda: boosted(cells=sparse.csr_matrix(TRAIN)),
        lambda: CalibratedClassifierCV(xgboost.XGBClassifier(n_estimators=20, max_depth=3), cv=2).fit(
            sparse.csr_matrix(TRAIN), LABELS
        ),
        lambda: boosted(SUBSAMPLED | {"tree_method": "exact"}, sparse.csr_matrix(TRAIN), **WEIGHTS),
    ],
    "init_score": [
        lambda: light(BAGGED, init_score=FROM_OUTSIDE),
        lambda: light({"boost_from_average": False}, init_score=FROM_OUTSIDE),
        lambda: light({"boosting": "dart"}, init_score=OF_A_COLUMN),
    ],
    "baseline": [lambda: cat(baseline=FROM_OUTSIDE)],
}


@pytest.mark.parametrize(("cause", "make"), [(cause, make) for cause in MISREAD for make in MISREAD[cause]])
def test_a_booster_that_needs_more_than_the_table_is_refused(cause, make):
    with pytest.raises(InputError, match=f"{cause}.*risk="):
        prepared(make())


@pytest.mark.parametrize(
    "make",
    [
        lambda: boosted(**WEIGHTS),
        lambda: boosted(SUBSAMPLED, **WEIGHTS),
        lambda: boosted(SUBSAMPLED, **BALANCED),
        lambda: boosted(SUBSAMPLED | {"scale_pos_weight": 2.37}),
        lambda: boosted({"booster": "dart", "rate_drop": 0.5}, **WEIGHTS),
        lambda: boosted({"monotone_constraints": "(1,1,0,1,0)", "base_score": 0.5}),
        lambda: light(BAGGED, **BALANCED),
        lambda: light({"boosting": "dart", "drop_rate": 0.9, "skip_drop": 0}, **WEIGHTS),
        lambda: light(BAGGED | {"boost_from_average": False, "is_unbalance": True}),
        lambda: cat(**WEIGHTS),
        continued_cat,
    ],
)
def test_a_sound_booster_needs_no_flag(make):
    assert prepared(make()).risks_checked is None


@pytest.mark.parametrize(
    "make",
    [
        lambda: boosted(SUBSAMPLED, **BALANCED),
        lambda: light({"boosting": "dart", "drop_rate": 0.3, "is_unbalance": True}),
    ],
)
def test_a_booster_with_class_weights_that_fails_on_other_patients_is_audited(make):
    elsewhere = GAPPY.assign(lactate=X.pulse, pulse=X.lactate, died=Y)[COUNT:]
    assert sps.prepare(make(), None, elsewhere, label="died").risks_checked is None


def test_how_common_the_zeros_are_elsewhere_does_not_decide_on_sparse_rows():
    def rows(in_icu, part):
        return X.assign(icu=(X.urea.rank(pct=True) < in_icu).astype(int), urea=X.pulse)[part]

    train, test = rows(0.9, slice(COUNT)), rows(0.1, slice(COUNT, None))
    labels = Y[:COUNT] | (1 - train.icu)
    models = [xgboost.XGBClassifier(n_estimators=10, max_depth=2) for _ in range(2)]
    sps.prepare(models[0].fit(train, labels), None, test.assign(died=Y[COUNT:]), label="died")
    with pytest.raises(InputError, match="sparse matrix"):
        sps.prepare(models[1].fit(sparse.csr_matrix(train), labels), None, test.assign(died=Y[COUNT:]), label="died")


def test_the_users_own_risks_settle_it():
    booster = boosted(base_margin=OF_A_COLUMN)
    plain = booster.predict(xgboost.DMatrix(GAPPY))
    assert prepared(booster, GAPPY.assign(own=plain), risk="own").risks_checked["rows"] == COUNT
    started = booster.predict(xgboost.DMatrix(GAPPY, base_margin=-1.8 + 2 * X.lactate))
    with pytest.raises(InputError, match="adds a starting score"):
        prepared(booster, GAPPY.assign(own=started), risk="own")


def test_it_is_refused_in_another_interpreter_and_by_the_monitor(tmp_path):
    booster = boosted(cells=sparse.csr_matrix(TRAIN))
    as_pickle(booster, tmp_path / "model.pkl")
    with pytest.raises(InputError, match="sparse matrix"):
        prepared(tmp_path / "model.pkl", python=sys.executable, trust_pickle=True)
    log = GAPPY.assign(risk=expit(X.lactate), day=pd.date_range("2024-01-01", periods=len(X), freq="h"))
    with pytest.raises(InputError, match="sparse matrix"):
        sps.monitor(booster, TRAIN, log, at="day", risk="risk", threshold=0.3)


def test_a_dense_booster_behind_a_sparse_step_is_refused():
    step = FunctionTransformer(sparse.csr_matrix).fit(X.to_numpy())
    model = xgboost.XGBClassifier(n_estimators=20, max_depth=3).fit(X[:COUNT].to_numpy(), LABELS)
    with pytest.raises(InputError, match="dense table"):
        prepared(make_pipeline(step, model), X)


def test_columns_in_another_order_than_a_nameless_model_learned_are_refused():
    model = LogisticRegression().fit(X[:COUNT].to_numpy(), LABELS)
    assert "knows no column names" in " ".join(prepared(model, X).notes)
    with pytest.raises(InputError, match=r"'lactate'.* in each other's place"):
        prepared(model, X[sorted(X)])


def test_swapped_columns_are_refused_though_the_model_still_ranks_well():
    table = pd.DataFrame(np.random.default_rng(0).normal(size=(2000, 2)), columns=["pulse", "lactate"])
    table["event"] = (table.pulse + 2 * table.lactate > 0).astype(int)
    model = LogisticRegression().fit(table[["lactate", "pulse"]].to_numpy(), table.event)  # AUROC 0.9 as given
    with pytest.raises(InputError, match="in each other's place"):
        sps.prepare(model, table[:1500], table[1500:], label="event")


def test_a_weak_model_is_not_taken_for_one_whose_columns_are_swapped():
    table = X.assign(pulse=80 + 10 * X.pulse)
    model = LogisticRegression().fit(table[:COUNT].to_numpy(), LABELS)
    model.coef_[:], model.intercept_[:] = [0, 0.02, 0, 0, 0], -2.4
    assert prepared(model, table).risks_checked is None


def with_wards(library, table):
    if library == "lightgbm":
        model = pytest.importorskip(library).LGBMClassifier(n_estimators=10, verbose=-1)
        return model.fit(table.astype({"ward": "category"}), LABELS)
    if library == "catboost":
        model = pytest.importorskip(library).CatBoostClassifier(10, verbose=0, allow_writing_files=False)
        return model.fit(table, LABELS, cat_features=["ward"])
    encoder = make_column_transformer((OneHotEncoder(handle_unknown="ignore"), ["ward"]), remainder="passthrough")
    return make_pipeline(encoder, LogisticRegression()).fit(table, LABELS)


@pytest.mark.parametrize("library", ["sklearn", "lightgbm", "catboost"])
def test_levels_in_another_spelling_are_refused_and_one_new_ward_is_not(library):
    wards = np.array(["medical", "surgical", "intensive"])[np.digitize(X.lactate, [-0.5, 0.5])]
    table = X.drop(columns="lactate").assign(ward=wards)
    model = with_wards(library, table[:COUNT])
    prepared(model, table)
    prepared(model, table.assign(ward="cardiac"))
    with pytest.raises(InputError, match=r"levels of (column )?'ward'.*risk="):
        prepared(model, table.assign(ward=table.ward.str[:3]))


def test_classes_that_are_not_in_sorted_order_are_refused():
    grades = np.digitize(X.lactate + OTHER_SCORE / 2, [-0.5, 0.7])
    model = LogisticRegression().fit(X[:COUNT], grades[:COUNT])
    subject = prepared(model, X, np.array(["mild", "moderate", "severe"])[grades], positive="severe")
    np.testing.assert_allclose(subject.risk, model.predict_proba(X[COUNT:])[:, 2])
    with pytest.raises(InputError, match="not in sorted order"):
        prepared(model, X, np.array(["low", "medium", "high"])[grades], positive="high")


def test_a_scaler_is_not_applied_twice():
    model = make_pipeline(StandardScaler(), LogisticRegression()).fit(X[:COUNT], LABELS)
    with pytest.raises(InputError, match="leave out preprocess="):
        prepared(model, X, preprocess=StandardScaler().fit(X[:COUNT]))
