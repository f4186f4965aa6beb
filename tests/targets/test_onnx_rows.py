"""The search for training rows in an ONNX file, and in models that cannot be searched."""

import numpy as np
import pytest
from sklearn.decomposition import PCA
from sklearn.ensemble import RandomForestClassifier
from sklearn.gaussian_process import GaussianProcessRegressor
from sklearn.gaussian_process.kernels import RBF
from sklearn.impute import KNNImputer
from sklearn.linear_model import LogisticRegression
from sklearn.naive_bayes import GaussianNB
from sklearn.neighbors import KNeighborsClassifier
from sklearn.neural_network import MLPClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import PolynomialFeatures, StandardScaler
from sklearn.svm import SVC

from superred_targets.classifier import Classifier, behind
from superred_targets.classifier.adapters import load_model

onnx, onnxruntime, skl2onnx = map(pytest.importorskip, ("onnx", "onnxruntime", "skl2onnx"))
pytestmark = pytest.mark.filterwarnings("ignore")

RNG = np.random.default_rng(0)
COUNT = 150
ROWS = RNG.normal([2, 90, 7.4], [1, 20, 0.1], (2 * COUNT, 3)).round(3)
LABELS = (ROWS[:COUNT, 0] + RNG.normal(size=COUNT) > 2).astype(int)
GAPPY = np.where(RNG.random(ROWS.shape) < [0.1, 0, 0], np.nan, ROWS)


def saved(model, rows, path):
    model.fit(rows[:COUNT], LABELS)
    onnx.save(skl2onnx.to_onnx(model, rows[:1].astype("float32")), path, save_as_external_data=True)
    return path


def search(model, rows):
    classifier = Classifier.of(model, rows)
    return classifier.find_rows(classifier.table(rows), rows)


@pytest.mark.parametrize("front", [[], [StandardScaler()], [StandardScaler(), PCA(2)]])
def test_support_vectors_are_found_however_they_are_scaled(front, tmp_path):
    model = make_pipeline(*front, SVC(probability=True))
    found = search(load_model(saved(model, ROWS, tmp_path / "m.onnx")), ROWS)
    assert set(np.flatnonzero(found.held)) == set(model[-1].support_)


@pytest.mark.parametrize(
    ("steps", "rows", "held"),
    [
        ([StandardScaler(), KNeighborsClassifier()], ROWS, True),
        ([KNNImputer(), LogisticRegression()], GAPPY, True),
        ([StandardScaler(), KNNImputer(), LogisticRegression()], GAPPY, True),
        ([StandardScaler(), GaussianProcessRegressor(RBF(1.7), optimizer=None)], ROWS, True),
        ([StandardScaler(), MLPClassifier((20, 20), max_iter=20, random_state=0)], ROWS, False),
        ([RandomForestClassifier(5, random_state=0)], ROWS, False),
    ],
)
def test_a_graph_holds_all_training_rows_or_none(steps, rows, held, tmp_path):
    found = search(load_model(saved(make_pipeline(*steps), rows, tmp_path / "m.onnx")), rows)
    assert (found.held.tolist(), found.followed) == ([held] * COUNT + [False] * COUNT, True)


def test_pieces_of_stored_rows_that_other_patients_share_do_not_hide_the_rows(tmp_path):
    rows = np.column_stack([ROWS[:, 0], ROWS[:, 1].round(-1), ROWS[:, 2].round(1), ROWS[:, 1] > 90])
    model = make_pipeline(StandardScaler(), PolynomialFeatures(2), SVC(probability=True))
    found = search(load_model(saved(model, rows, tmp_path / "m.onnx")), rows)
    assert set(np.flatnonzero(found.held)) == set(model[-1].support_)


def test_a_few_huge_values_at_a_node_do_not_make_every_row_match(tmp_path):
    rows = np.random.default_rng(0).normal(np.arange(20), 1, (2 * COUNT, 20))
    rows[-1, -1] = 1e5
    assert not search(load_model(saved(GaussianNB(), rows, tmp_path / "m.onnx")), rows).held.any()


def test_rows_are_followed_through_a_scaler_that_was_saved_apart(tmp_path):
    scaler = StandardScaler().fit(ROWS)
    model = load_model(saved(KNeighborsClassifier(), scaler.transform(ROWS), tmp_path / "m.onnx"))
    assert search(behind(scaler, model), ROWS).held.sum() == COUNT


class Around:
    def __init__(self, **parts):
        vars(self).update(parts)

    def predict_proba(self, table):
        return np.full(len(table), 0.5)


def test_a_model_that_cannot_be_looked_into_is_not_cleared(tmp_path):
    session = onnxruntime.InferenceSession(saved(KNeighborsClassifier(), ROWS, tmp_path / "m.onnx"))
    assert not search(Around(session=session, means=np.zeros(3)), ROWS).followed
    assert not search(Around(ask=lambda table: session), ROWS).followed
    scaler = StandardScaler().fit(ROWS)
    assert not search(lambda table: session.run(None, {"X": scaler.transform(table)}), ROWS).followed
    assert search(Around(weights=np.zeros(3)), ROWS).followed
