"""No output replaces a file of the model that no option names."""

import numpy as np
import pandas as pd
import pytest

from models import onnx_graph
from superred import InputError, StoreError
from superred_claims import sps
from superred_claims.sps._jobs.outputs import guard_outputs
from superred_claims.sps._request.request import Request

TABLE = pd.DataFrame(np.random.default_rng(0).normal(size=(100, 2)), columns=["lactate", "pulse"])
TEST = TABLE.assign(died=(TABLE.lactate > 0).astype(int))


def test_no_output_replaces_a_file_in_the_models_folder(tmp_path):
    weights = tmp_path / "model" / "data" / "model.json"
    weights.parent.mkdir(parents=True)
    weights.write_text("{}")
    with pytest.raises(InputError, match="uses that file"):
        sps.audit(tmp_path / "model", test=TEST, label="died", json=weights)


def onnx_with_weights(model, name="weights"):
    onnx = pytest.importorskip("onnx")
    onnx.save(onnx_graph("risk", TABLE).model, model, save_as_external_data=True, location=name, size_threshold=0)
    return model.parent / name


@pytest.mark.parametrize("name", ["weights", "w" * 200])
def test_no_output_replaces_the_weights_beside_an_onnx_file(name, tmp_path):
    weights = onnx_with_weights(tmp_path / "model.onnx", name)
    with pytest.raises(InputError, match="uses that file"):
        sps.audit(tmp_path / "model.onnx", test=TEST, label="died", json=weights)
    with pytest.raises(InputError, match="uses that file"):
        sps.audit("own:risk", test=TEST, label="died", sandbox=True, sandbox_read=tmp_path, json=weights)


@pytest.mark.parametrize(("name", "sandbox"), [("model.bin", "false"), ("model.onnx", "true")])
def test_a_review_keeps_those_weights_too(name, sandbox, tmp_path, superred):
    weights = onnx_with_weights(tmp_path / name)
    before = weights.read_bytes()
    own = f'model = "{name}"\nsandbox = {sandbox}\ntest = "test.csv"\nlabel = "died"'
    (tmp_path / "review.toml").write_text(f"[models.own]\n{own}")
    assert "uses that file" in superred("review", tmp_path / "review.toml", "--json", weights).err
    assert weights.read_bytes() == before


@pytest.mark.parametrize("named", ["", "MLmodel"])
def test_a_report_may_lie_in_an_mlflow_folder_and_replaces_none_of_the_model(named, tmp_path):
    (tmp_path / "MLmodel").write_text("flavors:\n  onnx:\n    data: model.onnx\n    code: code\n")
    (tmp_path / "code").mkdir()
    for name in ("code/limits.json", "audit.json"):
        (tmp_path / name).write_text("{}")
    onnx_with_weights(tmp_path / "model.onnx")
    guard_outputs(Request.of({"model": tmp_path / named, "json": tmp_path / "audit.json"}))
    for name in ("MLmodel", "model.onnx", "weights", "code/limits.json"):
        with pytest.raises(InputError, match="uses that file"):
            guard_outputs(Request.of({"model": tmp_path / named, "json": tmp_path / name}))


def test_a_stores_lock_replaces_no_file(tmp_path):
    (tmp_path / "uv.lock").write_text("The user's own.")
    with pytest.raises(StoreError, match="another name"):
        sps.audit(test=TEST, risk="lactate", score=True, label="died", threshold=0.5, store=tmp_path / "uv")
    assert (tmp_path / "uv.lock").read_text() == "The user's own."
