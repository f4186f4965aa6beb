"""The inputs of a network's audit, from arrays and files."""

import json
import re
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from attrs import evolve
from PIL import Image
from scipy.special import expit
from scipy.stats import rankdata
from sklearn.metrics import roc_auc_score

from builders.images import CENTRE, PROFILE, TEST, TRAIN, audit, ids, logit
from superred import InputError
from superred.store import Store
from superred_claims import sps


def test_a_sound_network_gets_findings_and_a_verdict_but_no_score(tmp_path):
    subject = sps.prepare_network(logit, TRAIN, TEST, kind="image", threshold=0.4)
    report = sps.run(subject, PROFILE, store=tmp_path / "a.db")
    assert (report.verdict, report.sps, report.sps_range, ids(report)) == ("CONDITIONAL", None, None, set())
    assert report.figures["test_auroc"] == pytest.approx(roc_auc_score(TEST[1], logit(TEST[0])))
    names = {
        "misjudged",
        "data",
        "alerts",
        "calibration",
        "subgroups",
        "reference",
        "feeds",
        "preprocessing",
        "copies",
        "rim",
        "everyday",
        "perturbation",
    }
    assert {entry.name for entry in report.sections} == names
    assert "<img" not in sps.to_html(report)
    assert Store(tmp_path / "a.db").load().aggregate().to_dict() == report.to_dict()


def test_logits_that_happen_to_lie_between_0_and_1_are_still_logits():
    assert sps.prepare_network(lambda x: x.mean(axis=(1, 2, 3)), None, TEST, kind="image").model.reading.are_logits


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


def test_rows_that_name_one_file_are_one_patient(folder):
    pd.concat([pd.read_csv(folder / "test.csv")] * 3).to_csv(folder / "test.csv", index=False)
    assert [len(set(from_files(folder, **said).cohort.patients)) for said in ({}, {"patient": "none"})] == [40, 120]


def first_as(folder, pixels, **options):
    Image.fromarray(pixels).save(folder / "0.png", **options)


def rotated(folder):
    (tags := Image.Exif())[0x0112] = 6
    first_as(folder, np.zeros((14, 14), np.uint8), exif=tags)


@pytest.mark.parametrize(
    ("damage", "cause"),
    [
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


@pytest.mark.parametrize("load", [None, np.load])
@pytest.mark.parametrize("note", ["canary", "canary coughs. " * 40])
def test_a_cell_that_names_no_file_is_refused_by_its_row(note, load):
    table = pd.DataFrame({"note": note, "ill": [0, 1] * 20})
    with pytest.raises(InputError, match="row 1 of the test images: no such file") as refusal:
        sps.prepare_network(logit, None, table, kind="image", inputs="note", label="ill", load=load)
    assert "canary" not in str(refusal.value)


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
        ({"test": (255 * TEST[0], TEST[1])}, "row 1 of the test images: its values run from .* range="),
        ({"test": (TEST[0] * np.nan, TEST[1])}, "NaN"),
        ({"test": (TEST[0], TEST[1][:5])}, "one label a row"),
        ({"test": (TEST[0][..., :7], TEST[1])}, "the training images have the shape"),
        ({"kind": "waveform"}, "needs unit="),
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
    page = (Path(__file__).parents[4] / "docs/guides/networks.md").read_text(encoding="utf-8")
    [code] = [block for block in re.findall(r"```python\n(.*?)```", page, re.DOTALL) if f"def {name}(" in block]
    exec(code, names := {})
    return names[name]


def lookup_table(entries):
    import pydicom

    table = pydicom.Dataset()
    table.add_new("LUTDescriptor", "US", [len(entries), 0, 12])
    table.add_new("LUTData", "US", entries)
    return [table]


# By DICOM's PS3.3, C.11.2.1.2, this window takes -160 to black and 240 to white.
WINDOW = {"WindowCenter": 40.5, "WindowWidth": 401}
HOUNSFIELD = {"RescaleSlope": 1, "RescaleIntercept": -1024}


@pytest.mark.parametrize("photometric", ["MONOCHROME2", "MONOCHROME1"])
@pytest.mark.parametrize(
    ("stored", "tags", "window", "expected"),
    [
        (np.uint16([128, 1064, 1164, 3000]), HOUNSFIELD | WINDOW, None, [0, 0.5, 0.75, 1]),
        (np.uint16([128, 1064, 1164, 3000]), HOUNSFIELD, (40.5, 401), [0, 0.5, 0.75, 1]),
        (np.uint16([0, 20, 39, 300]), WINDOW, None, [0.4, 0.45, 0.4975, 1]),
        (np.int16([-2000, -60, 40, 2000]), WINDOW, None, [0, 0.25, 0.5, 1]),
        (
            np.uint16([0, 1000, 2000, 4095]),
            {"WindowCenter": [2000.5, 9], "WindowWidth": [4001, 9]},
            None,
            [0, 0.25, 0.5, 1],
        ),
        (np.uint16([0, 819, 1638, 4095]), {}, None, [0, 0.2, 0.4, 1]),
        (np.uint16([0, 1, 2, 9]), {"VOILUTSequence": [0, 819, 3276]} | WINDOW, None, [0, 0.2, 0.8, 0.8]),
    ],
)
def test_the_recipe_for_dicom(tmp_path, photometric, stored, tags, window, expected):
    import pydicom

    file = pydicom.Dataset()
    file.SOPClassUID = pydicom.uid.CTImageStorage
    file.set_pixel_data(np.tile(stored, (8, 2)), photometric, 12)
    for name, value in tags.items():
        setattr(file, name, lookup_table(value) if name == "VOILUTSequence" else value)
    file.save_as(tmp_path / "ct.dcm", enforce_file_format=True)
    table = pd.DataFrame({"file": [tmp_path / "ct.dcm"] * 2, "ill": [0, 1]})
    inputs = {"kind": "image", "inputs": "file", "label": "ill", "load": partial(recipe("dicom"), window=window)}
    subject = sps.prepare_network(lambda x: x[:, 0, 0, 0], None, table, **inputs)
    shown = 1 - np.array(expected) if photometric == "MONOCHROME1" else expected
    np.testing.assert_allclose(subject.test.take(np.arange(1))[0, 0, 0, :4], shown, atol=1e-6)


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize(("unit", "in_a_millivolt"), [("mV", 1), ("uV", 1000), ("V", 0.001)])
def test_the_recipe_for_a_record_takes_its_lead_by_name_and_in_millivolts(tmp_path, unit, in_a_millivolt):
    import wfdb

    leads = np.column_stack([np.linspace(0, 1, 4000), np.linspace(-1, 0, 4000)])
    stored = leads * [1, in_a_millivolt]
    wfdb.wrsamp("one", 360, ["mV", unit], ["V5", "MLII"], stored, fmt=["16", "16"], write_dir=str(tmp_path))
    table = pd.DataFrame({"file": [tmp_path / "one.hea"] * 2, "ill": [0, 1]})
    inputs = {"kind": "waveform", "unit": "mV", "rate": 360, "inputs": "file", "label": "ill", "load": recipe("record")}
    subject = sps.prepare_network(lambda x: x[:, 0, 0], None, table, **inputs)
    np.testing.assert_allclose(subject.test.take(np.arange(1))[0], leads[:3600, 1:].T, atol=1e-4)


def test_a_softmax_in_half_precision_has_the_ties_of_its_own_column():
    def half(images):
        odds = 40 * (images.mean(axis=(1, 2, 3)) - 0.3)
        return np.column_stack([expit(-odds), expit(odds)]).astype(np.float16)

    images = np.linspace(0, 1, 60, dtype=np.float32)[:, None, None, None] * np.ones((1, 1, 8, 8), np.float32)
    risk = sps.prepare_network(
        half, None, (images, np.arange(60) % 3 + np.arange(60) // 30 > 1), kind="image"
    ).cohort.risk
    assert rankdata(risk).tolist() == rankdata(half(images)[:, 1].clip(1e-12)).tolist()
