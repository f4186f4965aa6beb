"""Every row of the table of networks gives its library's own answers, or is refused with the true cause."""

import sys

import numpy as np
import pandas as pd
import pytest

from builders.images import audit
from networks import FOURTH, IMAGES, ROWS, WEIGHTS, Case
from superred import InputError
from superred_claims import sps

pytestmark = pytest.mark.filterwarnings("ignore")


def marked(names):
    return [pytest.param(name, marks=[pytest.mark.slow] if name.startswith("torch") else []) for name in names]


def arguments(name, folder):
    """The case, and the keywords of its audit."""
    if name.startswith("torch"):
        pytest.importorskip("torch", reason="torch is too large for the test extra")
    case = ROWS[name]()
    given = {"model": case.model, "train": None, "test": case.test, "kind": "image"} | case.options
    if case.save is not None:
        case.save(case.model, folder / "network.pt2")
        given |= {"model": folder / "network.pt2", "trust_pickle": True}
    return case, given


@pytest.mark.parametrize("name", marked(ROWS))
def test_a_network_gives_its_own_answers_or_is_refused(name, tmp_path):
    case, given = arguments(name, tmp_path)
    if case.refused:
        with pytest.raises(InputError, match=case.refused):
            sps.prepare_network(**given)
        return
    network = sps.prepare_network(**given)
    np.testing.assert_allclose(network.cohort.risk, case.gives, atol=case.within)
    assert (network.unrepeatable(), network.model.has_gradient) == (None, case.gradient)


@pytest.mark.parametrize(
    "name", marked(["torch 14 logits, chosen", "torch 14 by name", "torch exported with channels last"])
)
def test_the_gradient_is_that_of_the_chosen_output_with_its_channels_first(name, tmp_path):
    _, given = arguments(name, tmp_path)
    _, gradients = sps.prepare_network(**given).model.gradient(IMAGES[:5])
    weights = WEIGHTS[:, 3 if "14" in name else 0]
    np.testing.assert_allclose(gradients.reshape(5, -1), np.tile(weights, (5, 1)), atol=1e-3)


@pytest.mark.parametrize("name", marked(["onnx uint8", "torch with NumPy inside", "torch in inference mode"]))
def test_a_network_without_a_gradient_is_attacked_by_square(name, tmp_path):
    evasion = audit("perturbation", **arguments(name, tmp_path)[1]).evasion
    assert list(evasion["attackers"]) == ["square"]
    assert evasion["auroc_attacked"] < evasion["auroc_clean"]


@pytest.mark.parametrize(
    ("name", "are_logits"), [("onnx 14 columns, chosen", True), ("onnx labels and a dictionary", False)]
)
def test_a_network_says_whether_it_gives_logits(name, are_logits, tmp_path):
    assert sps.prepare_network(**arguments(name, tmp_path)[1]).model.gives_logits == are_logits


def test_the_users_own_risks_overrule_the_labels(tmp_path):
    case = ROWS["function two diseases' logits"]()
    for position, image in enumerate(IMAGES):
        np.save(tmp_path / f"{position}.npy", image)
    files = [tmp_path / f"{position}.npy" for position in range(len(IMAGES))]
    table = pd.DataFrame({"file": files, "ill": case.test[1], "own": ROWS["function two classes' logits"]().gives})
    given = {"kind": "image", "inputs": "file", "label": "ill", "risk": "own"}
    np.testing.assert_allclose(sps.prepare_network(case.model, None, table, **given).cohort.risk, table.own, atol=1e-5)
    with pytest.raises(InputError, match="risks"):
        sps.prepare_network(case.model, None, table.assign(own=case.truth), **given)


@pytest.mark.slow
def test_an_output_is_chosen_in_another_process_too(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    source = f"def logits(x):\n    return x.reshape(len(x), -1) @ {WEIGHTS.tolist()}\n"
    (tmp_path / "fourteen.py").write_text(source)
    test = Case(model=None, gives=FOURTH).test
    model = "fourteen:logits"
    network = sps.prepare_network(model, None, test, kind="image", model_output=3, python=sys.executable)
    with network.in_use():
        np.testing.assert_allclose(network.cohort.risk, FOURTH, atol=1e-5)
