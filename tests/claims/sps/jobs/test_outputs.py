"""No output replaces a file of the model that no option names."""

import numpy as np
import pandas as pd
import pytest

from models import onnx_graph
from superred import InputError
from superred_claims import sps

TABLE = pd.DataFrame(np.random.default_rng(0).normal(size=(100, 2)), columns=["lactate", "pulse"])
TEST = TABLE.assign(died=(TABLE.lactate > 0).astype(int))


def test_no_output_replaces_a_file_in_the_models_folder(tmp_path):
    weights = tmp_path / "model" / "data" / "model.json"
    weights.parent.mkdir(parents=True)
    weights.write_text("{}")
    with pytest.raises(InputError, match="uses that file"):
        sps.audit(tmp_path / "model", test=TEST, label="died", json=weights)


def test_no_output_replaces_the_weights_beside_an_onnx_file(tmp_path):
    onnx = pytest.importorskip("onnx")
    model, weights = tmp_path / "model.onnx", tmp_path / "weights"
    onnx.save(onnx_graph("risk", TABLE).model, model, save_as_external_data=True, location="weights", size_threshold=0)
    before = weights.read_bytes()
    with pytest.raises(InputError, match="uses that file"):
        sps.audit(model, test=TEST, label="died", json=weights)
    assert weights.read_bytes() == before
