"""`superred review`: several models on several tables, from one file."""

import json
from datetime import date, timedelta

import numpy as np
import pytest
import skops.io
from xgboost import XGBClassifier

import clinical
import uses
from browser import HOSTILE, clipped_on_a_phone, opened

NUMBERS = ["lactate", "pulse"]
FILE = """
[use]
purpose = "Flag adults for a senior review on their third day"
population = "General wards"
owner = "Acute medicine"
event_rate = [0.35, 0.45]

[audit]
train = "train.csv"
label = "died"
threshold = 0.25
set.evasion_rows = 20
set.search_queries = 20
set.boundary_queries = 20
set.solver_steps = 200
set.curve = []
set.refits = 0
set.resamples = 100
set.alerts.most_missed = 0.45

[models]
lasso = "lasso.skops"
boosted = "boosted.json"

[tests]
north = "north.csv"
south = "south.csv"

[accept.evasion_collapse]
reason = "Values come straight from the laboratory"
owner = "Clinical safety"
until = 2099-06-30
"""
LOGS = """
[audit]
label = "died"
threshold = 0.25
set.resamples = 100
[models]
vendor = { risk = "low" }
[tests]
north = "north.csv"
[accept.miscalibrated]
reason = "Only the order is used"
owner = "Clinical safety"
until = UNTIL
[accept.misses_events]
reason = "A nurse screens too"
owner = "Clinical safety"
until = 2099-06-30
"""


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("review")
    train, north, south = (clinical.invented(500, seed)[[*NUMBERS, "died"]] for seed in (1, 2, 3))
    model = clinical.scaled_logistic().fit(train[NUMBERS], train.died)
    skops.io.dump(model, folder / "lasso.skops")
    XGBClassifier(n_estimators=10, max_depth=1).fit(train[["lactate"]], train.died).save_model(folder / "boosted.json")
    train.to_csv(folder / "train.csv", index=False)
    north.assign(low=model.predict_proba(north[NUMBERS])[:, 1] / 2).to_csv(folder / "north.csv", index=False)
    south[(south.died == 1) | (south.index % 3 == 0)].to_csv(folder / "south.csv", index=False)  # cases and controls
    return folder


def written(folder, text, name="review.toml"):
    (folder / name).write_text(text, encoding="utf-8")
    return folder / name


@pytest.mark.slow
def test_each_model_is_audited_on_each_table_and_one_that_fails_loses_no_other(superred, folder, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    text = FILE.replace("[models]", '[models]\nlost = "absent.skops"').replace(
        "General wards", HOSTILE.replace('"', "'")
    )
    command = "review", written(folder, text), "--json=r.json", "--html=r.html", "--store=r.db", "--require=CONDITIONAL"
    assert superred(*command).status == 2
    report = json.loads((tmp_path / "r.json").read_text())
    audits = report["audits"]
    assert {model: list(by_table) for model, by_table in audits.items()} == {
        model: ["north", "south"] for model in ("lost", "lasso", "boosted")
    }
    assert (report["verdicts"]["lost"], report["verdicts"]["lasso"]) == ("INCONCLUSIVE", "NOT RECOMMENDED")
    assert audits["lasso"]["north"]["verdict"] != "NOT RECOMMENDED"
    mismatched = [name for name, each in audits["lasso"].items() if each["checks"]["prevalence"]["findings"]]
    assert mismatched == ["south"]
    assert audits["lasso"]["north"]["settings"]["checks"]["alerts"]["most_missed"] == 0.45
    [auroc] = [each for each in report["differences"] if (each["table"], each["figure"]) == ("north", "AUROC")]
    aurocs = [audits[model]["north"]["figures"]["test_auroc"] for model in ("lasso", "boosted")]
    assert (auroc["better"], auroc["difference"]) == ("lasso", pytest.approx(aurocs[1] - aurocs[0], abs=1e-4))
    assert {each["figure"] for each in report["spread"]} == {"AUROC", "net benefit", "score"}
    with opened(tmp_path / "r.html") as page:
        first = page.locator(".decision").first.inner_text()
        assert all(each in first for each in ("senior review", "Clinical safety", "2099-06-30", "Signature", "<"))
        assert (page.locator("article").count(), clipped_on_a_phone(page)) == (6, [])

    monkeypatch.setattr("superred._engine.runner.Runner.run", lambda *_: pytest.fail("a task ran again"))
    assert superred(*command).status == 2
    assert json.loads((tmp_path / "r.json").read_text()) == report


@pytest.mark.parametrize(("days", "status"), [(0, 0), (-1, 1)])
def test_an_acceptance_counts_up_to_its_last_day(superred, folder, days, status):
    file = written(folder, LOGS.replace("UNTIL", str(date.today() + timedelta(days))))
    done = superred("review", file, "--require", "CONDITIONAL")
    assert (done.status, "expired" in done.out) == (status, status == 1)


@pytest.mark.slow
def test_several_files_give_one_inventory_and_each_runs_its_own_code(superred, folder, tmp_path):
    for name, column in (("a", "lactate"), ("b", "pulse")):
        (tmp_path / name).mkdir()
        written(tmp_path / name, f"def risk(rows):\n    return (rows.{column} / 200).clip(0, 1)\n", "own.py")
        settings = FILE[FILE.index("label =") : FILE.index("[models]")]
        text = f"[audit]\ntest = {json.dumps(str(folder / 'south.csv'))}\n{settings}[models]\nown = 'own:risk'\n"
        written(tmp_path / name, text, f"{name}.toml")
    files = tmp_path / "a" / "a.toml", tmp_path / "b" / "b.toml"
    done = superred("review", *files, "--require=none", "--json", tmp_path / "r.json", "--html", tmp_path / "r.html")
    assert done.status == 0, done.err
    audits = json.loads((tmp_path / "r.json").read_text())["audits"]
    figures = [audits[f"{name}: own"]["test"]["figures"] for name in "ab"]
    for each, column in zip(figures, NUMBERS, strict=True):
        assert each["test_auroc"] == pytest.approx(each["column_auroc"][column], abs=0.06)
    assert "Inventory of 2 reviews" in (tmp_path / "r.html").read_text(encoding="utf-8")


@pytest.mark.parametrize(
    ("old", "new", "cause"),
    [
        ("threshold", "treshold", "did you mean 'threshold'"),
        ("[use]", "[usage]", "unknown key 'usage'"),
        ("population", "patients", "use: unknown key 'patients'"),
        ('"lasso.skops"', '{ model = "lasso.skops", trust = true }', "[models.lasso]: unknown key 'trust'"),
        ('"lasso.skops"', "{ threshold = 0.1 }", "give `model`"),
        ("threshold = 0.25", "threshold = [0.1, 0.2]", "takes one value"),
        ("threshold = 0.25", 'threshold = "high"', "`threshold` takes a number"),
        ("threshold = 0.25", 'trust_pickle = "no"', "is true or false"),
        ("threshold = 0.25", 'json = "each.json"', "each.json"),
        ("[0.35, 0.45]", "[35, 45]", "event_rate is the lowest"),
        ("until = 2099-06-30", "", "until is missing"),
        ('owner = "Clinical safety"', "", "owner is missing"),
        ("accept.evasion_collapse", "accept.evasion", "cannot accept 'evasion'"),
        ("accept.evasion_collapse", "accept.no_skill", "cannot be accepted"),
        ("reason = ", 'models = ["laso"]\nreason = ', "there is no model 'laso'"),
        ("accept.evasion_collapse]", 'accept.low_score]\ncolumns = ["pulse"]', "is about no column"),
        ("[audit]", 'card.model_develper = "Us"\n[audit]', "did you mean 'ModelDeveloper'"),
        ("[audit]", 'card.summary.laso = "Ours"\n[audit]', "there is no model 'laso'"),
        ('"lasso.skops"', '{ risk = "low", train = "train.csv" }', "`train` needs a MODEL"),
        ("refits = 0", "refit = 0", "no setting 'refit'"),
        ('label = "died"', "", "also give `label`"),
    ],
)
def test_a_faulty_file_is_refused_before_any_audit(superred, folder, monkeypatch, old, new, cause):
    monkeypatch.setattr(
        "superred_claims.sps._jobs.review.requested.reviewed", lambda *_, **__: pytest.fail("an audit ran")
    )
    done = superred("review", written(folder, FILE.replace(old, new)))
    assert (done.status, cause in done.err) == (2, True), done.err


def test_no_output_replaces_an_input_of_the_file(superred, folder):
    assert superred("review", written(folder, FILE), "--json", folder / "north.csv").status == 2
    assert (folder / "north.csv").read_text().startswith("lactate")


@pytest.mark.parametrize("command", ["review", "monitor"])
def test_no_output_replaces_the_weights_beside_an_onnx_model(superred, folder, command):
    onnx = pytest.importorskip("onnx")
    rows, risk = (onnx.helper.make_tensor_value_info(name, onnx.TensorProto.FLOAT, [None, 1]) for name in "xy")
    steps = [onnx.helper.make_node("MatMul", ["x", "w"], ["z"]), onnx.helper.make_node("Sigmoid", ["z"], ["y"])]
    graph = onnx.helper.make_graph(
        steps, "g", [rows], [risk], [onnx.numpy_helper.from_array(np.ones((1, 1), "f"), "w")]
    )
    model, weights = folder / f"{command}.onnx", folder / f"{command}.data"
    whole = onnx.helper.make_model(graph, ir_version=8, opset_imports=[onnx.helper.make_opsetid("", 13)])
    onnx.save(whole, model, save_as_external_data=True, location=weights.name, size_threshold=0)
    before, north = weights.read_bytes(), folder / "north.csv"
    arguments = {
        "review": [written(folder, FILE.replace("boosted.json", model.name))],
        "monitor": [model, "--test", north, "--log", north, "--at=pulse", "--risk=low", "--threshold=0.25"],
    }
    done = superred(command, *arguments[command], "--json", weights)
    assert (done.status, f"cannot write {weights}" in done.err, weights.read_bytes()) == (2, True, before), done.err


@pytest.mark.parametrize(("flag", "status"), [("--json", 2), ("--html", 2), ("--store", 0)])
def test_only_a_store_may_be_the_store_that_a_file_names(superred, tmp_path, flag, status):
    uses.patients(200, 0).to_csv(tmp_path / "log.csv", index=False)
    (tmp_path / "ward").mkdir()
    (file := tmp_path / "ward" / "review.toml").write_text(
        '[audit]\ntest = "../log.csv"\nlabel = "died"\nthreshold = 0.3\nstore = "../kept.db"\n'
        '[models]\nvendor = { risk = "risk" }\n'
    )
    (other := tmp_path / "other.toml").write_text(file.read_text().replace("../", ""))
    for files in [other], [file, other]:
        assert superred("review", *files, "--require", "none", flag, tmp_path / "kept.db").status == status
