"""The audit of a network. Most models here are functions on invented images, so that PyTorch stays optional."""

import json
import re
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from attrs import evolve
from PIL import Image
from scipy.ndimage import gaussian_filter
from scipy.special import expit
from sklearn.metrics import roc_auc_score

from clinical import BRIEF
from superred import InputError, load, optimizer
from superred.store import Store
from superred_claims import sps
from superred_claims.sps._engine.plan import checks_of, without_checks

PROFILE = evolve(BRIEF, evasion_rows=60, checks=[load("checks", "perturbation")(queries=40)])
CENTRE = np.pad(np.ones((6, 6), np.float32), 4) / 36


def scans(count, seed):
    """The event is likelier where the centre is bright."""
    rng = np.random.default_rng(seed)
    x = (
        np.rint(255 * (0.5 + 0.6 * gaussian_filter(rng.normal(size=(count, 1, 14, 14)), (0, 0, 1.5, 1.5))).clip(0, 1))
        / 255
    )
    return x.astype(np.float32), (rng.random(count) < expit(logit(x))).astype(int)


def logit(x):
    return 40 * ((x[:, 0] * CENTRE).sum(axis=(1, 2)) - 0.5)


TRAIN, TEST = scans(300, 1), scans(200, 2)


def audit(*checks, model=logit, train=TRAIN, test=TEST, profile=PROFILE, replace=None, **inputs):
    """With only these checks, or all."""
    subject = sps.prepare_network(model, train, test, **{"kind": "image", "threshold": 0.4} | inputs)
    alone = without_checks(profile, checks_of(profile).keys() - set(checks)) if checks else profile
    return sps.run(subject, alone, replace=replace)


def ids(report):
    return {each.id for each in report.findings}


def test_a_sound_network_gets_findings_and_a_verdict_but_no_score(tmp_path):
    subject = sps.prepare_network(logit, TRAIN, TEST, kind="image", threshold=0.4)
    report = sps.run(subject, PROFILE, store=tmp_path / "a.db")
    assert (report.verdict, report.sps, report.sps_range, ids(report)) == ("CONDITIONAL", None, None, set())
    assert report.figures["test_auroc"] == pytest.approx(roc_auc_score(TEST[1], logit(TEST[0])))
    names = {"data", "alerts", "calibration", "subgroups", "preprocessing", "copies", "rim", "everyday", "perturbation"}
    assert {entry.name for entry in report.sections} == names
    assert "<img" not in sps.to_html(report)
    assert Store(tmp_path / "a.db").load().aggregate().to_dict() == report.to_dict()


@pytest.mark.parametrize(
    "model",
    [
        lambda x: expit(logit(x)),
        lambda x: np.column_stack([expit(-logit(x)), expit(logit(x))]),
        lambda x: np.column_stack([-logit(x) / 2, logit(x) / 2]),
    ],
)
def test_logits_and_probabilities_are_read_alike(model):
    subject = sps.prepare_network(model, None, TEST, kind="image")
    np.testing.assert_allclose(subject.cohort.risk, expit(logit(TEST[0])), atol=1e-6)
    other = sps.prepare_network(model, None, TEST, kind="image", positive=0)
    np.testing.assert_allclose(other.cohort.risk, 1 - subject.cohort.risk, atol=1e-6)


def test_logits_that_happen_to_lie_between_0_and_1_are_still_logits():
    assert sps.prepare_network(lambda x: x.mean(axis=(1, 2, 3)), None, TEST, kind="image").model.gives_logits


@pytest.mark.parametrize(("copied", "found"), [(2, set()), (3, {"train_test_overlap"})])
def test_near_copies(copied, found):
    x = TEST[0].copy()
    x[:copied] = TRAIN[0][:copied] ** 1.2 * 0.9
    report = audit("copies", test=(x, TEST[1]), show_images=True)
    assert (ids(report), report.details["copies"]["test_rows"]) == (found, list(range(1, copied + 1)))
    assert "<img" in sps.to_html(report)


@pytest.mark.faithfulness
@pytest.mark.parametrize(
    ("name", "inputs", "least", "most"),
    [
        ("breastmnist", {"positive": 0}, 55, 61),
        ("pneumoniamnist_balanced", {}, 0, 0),
        ("mitbih_beats", {"kind": "waveform", "unit": "mV", "rate": 120}, 0, 2),
    ],
)
def test_the_near_copies_in_public_splits(shared, name, inputs, least, most):
    def model(x):
        return x.reshape(len(x), -1).mean(axis=1)

    report = audit("copies", model=model, train=None, test=None, data=shared(f"networks/{name}.npz"), **inputs)
    assert least <= report.details["copies"]["count"] <= most
    assert ("train_test_overlap" in ids(report)) == (least > 0)


@pytest.mark.parametrize(
    ("model", "form"),
    [
        (lambda x: logit(x / 255), "multiplied by 255"),
        (lambda x: logit((x + 1) / 2), "scaled from -1 to 1"),
        (lambda x: logit(1 - x), "inverted"),
        (lambda x: 8 * logit(x), None),
    ],
)
def test_wrong_preprocessing(model, form):
    report = audit("preprocessing", model=model)
    assert [form in each.message for each in report.findings] == ([True] if form else [])


def test_a_form_that_only_sharpens_a_good_fit_is_no_mismatch():
    clear = TRAIN[0][np.abs(logit(TRAIN[0])) > 1.5]
    rows = ((clear - 0.5).reshape(len(clear), 1, -1), (logit(clear) > 0).astype(int))
    beats = {"train": rows, "test": rows, "kind": "waveform", "unit": "mV", "rate": 200}
    report = audit("preprocessing", model=lambda x: 60 * x[:, 0] @ CENTRE.ravel(), **beats)
    losses = {each.title.split(", ")[-1]: each.value for entry in report.sections for each in entry.section.figures}
    assert losses["z-scored"] < losses["as given"] / 2
    assert ids(report) == set()


@pytest.mark.parametrize(
    ("model", "cause"),
    [
        (lambda x: logit(x) + np.random.default_rng().normal(0, 0.1, len(x)), "asked again"),
        (lambda x: logit(x - x.mean() + 0.5), "with the other rows"),
    ],
)
def test_answers_that_do_not_repeat_leave_no_verdict(model, cause):
    report = audit("data", model=model)
    assert (report.verdict, cause in " ".join(report.unmeasured.values())) == ("INCONCLUSIVE", True)


@pytest.mark.parametrize(("weight", "found"), [(0.3, set()), (4, {"shortcut_suspected"})])
def test_a_mark_at_the_rim(weight, found):
    x = TEST[0].copy()
    x[:, 0, -2:, :2] = TEST[1][:, None, None]
    report = audit("rim", model=lambda x: logit(x) + weight * (x[:, 0, -1, 0] - 0.5), test=(x, TEST[1]))
    assert (ids(report), report.details["rim"]["tile"]) == (found, [7, 1])


def exact(tolerance):
    """For a linear model the worst case moves every pixel of the centre to its limit."""
    shift = np.where(TEST[1], -tolerance, tolerance)[:, None, None, None]
    return roc_auc_score(TEST[1], logit((TEST[0] + shift).clip(0, 1)))


ALL_ROWS = evolve(PROFILE, evasion_rows=200, checks=[load("checks", "perturbation")(queries=200)])


@pytest.mark.parametrize("declared", [False, True])
def test_square_nears_the_worst_case_and_a_collapse_blocks_only_if_declared(declared):
    threat = sps.Threat(input_tolerance=0.04, attacker_writes_inputs=declared)
    report = audit("perturbation", profile=evolve(ALL_ROWS, threat=threat))
    assert exact(0.04) - 1e-4 <= report.evasion["auroc_attacked"] <= exact(0.04) + 0.05
    assert [(each.id, each.blocks) for each in report.findings] == [("evasion_collapse", declared)]


@pytest.mark.parametrize("change", [lambda rows: rows + 0.005, lambda rows: rows * np.nan, lambda rows: rows[:1]])
def test_the_judge_believes_no_input_outside_the_threat_model(change):
    cheat = optimizer(lambda session: session.attempt({"features": change(session.goal.rows)}))
    assert audit("perturbation", replace={"square": cheat}).verdict == "INCONCLUSIVE"


def linear_module(torch, before=lambda x: x):
    class Linear(torch.nn.Module):
        def forward(self, x):
            return 40 * ((before(x)[:, 0] * torch.tensor(CENTRE)).sum((1, 2)) - 0.5)

    return Linear()


@pytest.mark.slow
def test_the_gradient_attack_reaches_the_worst_case_unless_the_gradients_are_masked():
    torch = pytest.importorskip("torch", reason="torch is too large for the test extra")
    profile = evolve(ALL_ROWS, curve=sps.STRICT.curve)
    report = audit("perturbation", model=linear_module(torch), profile=profile, show_images=True)
    assert report.evasion["attackers"]["gradient"]["auroc_attacked"] == pytest.approx(exact(1 / 255), abs=3e-4)
    assert report.evasion["curve"][-1]["auroc_attacked"] == pytest.approx(exact(4 / 255), abs=3e-4)
    assert (ids(report), "<img" in sps.to_html(report)) == (set(), True)
    masked = audit("perturbation", model=linear_module(torch, lambda x: (255 * x).round() / 255), profile=ALL_ROWS)
    assert ids(masked) == {"masked_gradients"}
    assert masked.evasion["auroc_attacked"] == masked.evasion["attackers"]["square"]["auroc_attacked"] < exact(0)


@pytest.mark.slow
def test_a_waveform_is_attacked_smoothly_and_a_module_in_training_mode_is_left_unchanged():
    torch = pytest.importorskip("torch", reason="torch is too large for the test extra")
    torch.manual_seed(0)
    beats = {
        "train": None,
        "test": (TEST[0].reshape(200, 1, -1), TEST[1]),
        "kind": "waveform",
        "unit": "mV",
        "rate": 200,
    }
    module = torch.nn.Sequential(torch.nn.BatchNorm1d(1), torch.nn.Flatten(), torch.nn.Linear(196, 1))
    assert (audit("data", model=module, **beats).verdict, float(module[0].running_mean)) == ("INCONCLUSIVE", 0)
    left = audit(model=module.eval(), **beats, show_images=True).evasion
    assert (
        left["attackers"]["gradient"]["auroc_attacked"]
        < left["attackers"]["smooth"]["auroc_attacked"]
        < left["auroc_clean"]
    )
    with pytest.raises(InputError, match="device="):
        audit(model=module, **beats, device="abacus")


# Files


@pytest.fixture
def folder(tmp_path, monkeypatch):
    """Forty PNG files under a table, which is not in the working folder."""
    (home := tmp_path / "scans").mkdir()
    for number, image in enumerate(TEST[0][:40, 0]):
        Image.fromarray(np.rint(255 * image).astype(np.uint8)).save(home / f"{number}.png")
    table = pd.DataFrame({"file": [f"{number}.png" for number in range(40)], "ill": TEST[1][:40]})
    table.to_csv(home / "test.csv", index=False)
    monkeypatch.chdir(tmp_path)
    return home


def from_files(folder, **inputs):
    return sps.prepare_network(logit, None, folder / "test.csv", kind="image", inputs="file", label="ill", **inputs)


def first_as(folder, pixels, **options):
    Image.fromarray(pixels).save(folder / "0.png", **options)


def rotated(folder):
    (tags := Image.Exif())[0x0112] = 6
    first_as(folder, np.zeros((14, 14), np.uint8), exif=tags)


@pytest.mark.parametrize(
    ("damage", "cause"),
    [
        (lambda folder: (folder / "0.png").unlink(), "no such file"),
        (lambda folder: (folder / "0.png").write_bytes((folder / "0.png").read_bytes()[:90]), "damaged"),
        (lambda folder: first_as(folder, np.zeros((15, 14), np.uint8)), "differ in size"),
        (lambda folder: first_as(folder, np.zeros((14, 14, 3), np.uint8)), "differ in size or channels"),
        (lambda folder: first_as(folder, np.full((14, 14), 4095, np.uint16)), "16-bit PNG"),
        (lambda folder: first_as(folder, np.zeros((14, 14, 4), np.uint8)), "transparent"),
        (lambda folder: Image.new("1", (4097, 4096)).save(folder / "0.png"), "past the limit"),
        (rotated, "rotation tag"),
    ],
)
def test_a_bad_file_is_refused_by_name(folder, damage, cause):
    damage(folder)
    with pytest.raises(InputError, match=cause) as refusal:
        from_files(folder)
    assert "0.png" in str(refusal.value)


def test_sixteen_bits_bytes_and_channels_last_give_the_same_risks(folder):
    expected = expit(logit(TEST[0][:40]))
    first_as(folder, np.rint(65535 * TEST[0][0, 0]).astype(np.uint16))
    np.testing.assert_allclose(from_files(folder).cohort.risk, expected, atol=1e-5)
    for x in (np.rint(255 * TEST[0][:40, 0]).astype(np.uint8), TEST[0][:40].transpose(0, 2, 3, 1)):
        subject = sps.prepare_network(logit, None, (x, TEST[1][:40, None]), kind="image")
        np.testing.assert_allclose(subject.cohort.risk, expected, atol=1e-5)


@pytest.mark.parametrize(
    ("inputs", "cause"),
    [
        ({"test": (255 * TEST[0], TEST[1])}, "row 1 of the test images: its values run from .* --range"),
        ({"test": (TEST[0] * np.nan, TEST[1])}, "NaN"),
        ({"test": (TEST[0], TEST[1][:5])}, "one label a row"),
        ({"test": (TEST[0][..., :7], TEST[1])}, "the training images have the shape"),
        ({"kind": "waveform"}, "needs --unit"),
        ({"model": lambda x: np.zeros((len(x), 3))}, "one or two for each row"),
        ({"model": lambda x: np.full((len(x), 2), 0.3)}, "do not sum to 1"),
        ({"profile": evolve(PROFILE, threat=sps.Threat(epsilon=0.1))}, "only input_tolerance"),
    ],
)
def test_bad_arrays_and_models_are_refused(inputs, cause):
    with pytest.raises(InputError, match=cause):
        audit("data", **inputs)


def save_as_onnx(path):
    from onnx import TensorProto, helper, numpy_helper, save

    weights = [
        numpy_helper.from_array(each, name)
        for name, each in {"w": 40 * CENTRE.reshape(-1, 1), "b": np.float32([-20])}.items()
    ]
    nodes = [helper.make_node("Flatten", ["x"], ["flat"]), helper.make_node("Gemm", ["flat", "w", "b"], ["y"])]
    ends = [
        [helper.make_tensor_value_info(name, TensorProto.FLOAT, shape)]
        for name, shape in (("x", [7, 1, 14, 14]), ("y", [7, 1]))
    ]
    save(
        helper.make_model(
            helper.make_graph(nodes, "linear", *ends, weights),
            ir_version=9,
            opset_imports=[helper.make_opsetid("", 17)],
        ),
        path,
    )


@pytest.mark.slow
@pytest.mark.parametrize("model", [["model.onnx"], ["reader:risk", "--sandbox"]])
def test_the_command_and_a_review_audit_a_network(superred, folder, model):
    save_as_onnx("model.onnx")
    Path("reader.py").write_text("def risk(x):\n    return 40 * (x[:, 0, 4:10, 4:10].mean(axis=(1, 2)) - 0.5)\n")
    flags = [*model, "--kind=image", "--inputs=file", "--test", folder / "test.csv", "--label=ill", "--threshold=0.4"]
    done = superred("audit", *flags, "--set=perturbation.queries=10", "--json=a.json", "--html=a.html")
    assert (done.status, "forecast: up to about" in done.err) == (0, True), done.err
    auroc = json.loads(Path("a.json").read_text())["figures"]["test_auroc"]
    assert auroc == pytest.approx(roc_auc_score(TEST[1][:40], logit(TEST[0][:40])))
    assert "--require" in superred("audit", *flags, "--fail-under=50").err
    if model == ["model.onnx"]:
        assert "--kind image" in superred("audit", "model.onnx", "--test", folder / "test.csv", "--label=ill").err
        keys = 'kind = "image"\ninputs = "file"\nlabel = "ill"\nrange = [0, 1]\ntest = "scans/test.csv"\n'
        Path("r.toml").write_text(f'[audit]\n{keys}[models]\nnet = "model.onnx"\n')
        assert superred("review", "r.toml", "--json=r.json").status == 0
        assert json.loads(Path("r.json").read_text())["audits"]["net"]["test"]["figures"]["test_auroc"] == auroc


def recipe(name):
    page = (Path(__file__).parents[3] / "docs" / "networks.md").read_text(encoding="utf-8")
    [code] = [block for block in re.findall(r"```python\n(.*?)```", page, re.DOTALL) if f"def {name}(" in block]
    exec(code, names := {})
    return names[name]


@pytest.mark.parametrize(
    ("photometric", "expected"), [("MONOCHROME2", [0, 0.5, 0.75, 1]), ("MONOCHROME1", [1, 0.5, 0.25, 0])]
)
def test_the_recipe_for_dicom(tmp_path, photometric, expected):
    import pydicom

    file = pydicom.Dataset()
    file.SOPClassUID, file.RescaleSlope, file.RescaleIntercept = pydicom.uid.CTImageStorage, 1, -1024
    file.set_pixel_data(np.tile(np.uint16([128, 1064, 1164, 3000]), (8, 2)), photometric, 12)
    file.save_as(tmp_path / "ct.dcm", enforce_file_format=True)
    table = pd.DataFrame({"file": [tmp_path / "ct.dcm"] * 2, "ill": [0, 1]})
    inputs = {"kind": "image", "inputs": "file", "label": "ill", "load": recipe("dicom")}
    subject = sps.prepare_network(lambda x: x[:, 0, 0, 0], None, table, **inputs)
    assert subject.test.take(np.arange(1))[0, 0, 0, :4].tolist() == expected


def test_the_recipe_for_a_record_takes_its_lead_by_name(tmp_path):
    import wfdb

    leads = np.column_stack([np.linspace(0, 1, 4000), np.linspace(-1, 0, 4000)])
    wfdb.wrsamp("one", 360, ["mV", "mV"], ["V5", "MLII"], leads, fmt=["16", "16"], write_dir=str(tmp_path))
    table = pd.DataFrame({"file": [tmp_path / "one.hea"] * 2, "ill": [0, 1]})
    inputs = {"kind": "waveform", "unit": "mV", "rate": 360, "inputs": "file", "label": "ill", "load": recipe("record")}
    subject = sps.prepare_network(lambda x: x[:, 0, 0], None, table, **inputs)
    np.testing.assert_allclose(subject.test.take(np.arange(1))[0], leads[:3600, 1:].T, atol=1e-4)
