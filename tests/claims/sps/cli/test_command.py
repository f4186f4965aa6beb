import hashlib
import json

import joblib
import pytest
import skops.io
from sklearn.ensemble import RandomForestClassifier
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder
from sklearn.svm import LinearSVC
from xgboost import XGBClassifier

import clinical
from superred.cli import main
from superred_claims import sps


def save(folder, train, test, suffix="csv"):
    for name, table in (("train", train), ("test", test)):
        table.to_parquet(folder / f"{name}.parquet") if suffix == "parquet" else table.to_csv(
            folder / f"{name}.{suffix}", index=False
        )
    return "--train", folder / f"train.{suffix}", "--test", folder / f"test.{suffix}", "--profile", "published"


@pytest.fixture
def files(tmp_path, ward):
    train, test = ward
    XGBClassifier(n_estimators=20).fit(train[["lactate", "pulse"]], train.died).save_model(tmp_path / "model.ubj")
    return tmp_path / "model.ubj", *save(tmp_path, train, test), "--label", "died"


def test_the_three_variants_stand_side_by_side(superred, tmp_path):
    run = superred("audit", "--profile", "published", "--json", tmp_path / "out.json")
    reports = json.loads((tmp_path / "out.json").read_text())
    assert run.status == 0
    assert list(reports) == ["baseline", "calibrated", "hardened"]
    score_line = next(line for line in run.out.splitlines() if "Security Posture Score" in line)
    assert score_line.split()[-3:] == [f"{report['sps']:.2f}" for report in reports.values()]
    assert "not a clinical validation" in run.out


def test_the_json_of_one_audit(superred, files, tmp_path):
    run = superred("audit", *files, "--json", tmp_path / "out.json")
    report = json.loads((tmp_path / "out.json").read_text())
    assert (run.status, list(report)[:4]) == (0, ["answers", "sps", "components", "verdict"])
    assert list(report["components"]) == ["fgsm", "mi", "ece", "ba"]
    assert report["hashes"]["model"] == hashlib.sha256(files[0].read_bytes()).hexdigest()
    assert {"superred", "scikit-learn", "xgboost"} <= report["versions"].keys()
    assert "The event is died = 1" in run.out


@pytest.mark.parametrize(("minimum", "status"), [(50, 0), (65, 1), (101, 2), ("nan", 2)])
def test_the_gate(superred, minimum, status):
    assert (
        superred("audit", "--variant", "baseline", "--profile", "published", "--fail-under", minimum).status == status
    )


@pytest.mark.slow
@pytest.mark.parametrize("suffix", ["csv.gz", "parquet"])
def test_a_named_column_pipeline_on_support2(superred, support, tmp_path, suffix):
    model = clinical.support_xgboost(support[0])
    joblib.dump(model, tmp_path / "model.joblib")
    tables = save(tmp_path, *support, suffix)
    run = superred(
        "audit", tmp_path / "model.joblib", *tables, "--label", "hospdead", "--trust-pickle", "--json", tmp_path / "o"
    )
    report = json.loads((tmp_path / "o").read_text())
    assert (run.status, report["subject"]["features"]) == (0, 27)
    assert report["figures"]["test_auroc"] == pytest.approx(0.828, abs=0.01)
    assert report["components"] == sps.audit(model, *support, label="hospdead", profile="published").components


def test_a_nameless_forest_on_the_heart_failure_table(superred, heart, tmp_path):
    train, test = ((part.drop(columns=["time", "DEATH_EVENT"]).to_numpy(), part.DEATH_EVENT) for part in heart)
    model = RandomForestClassifier(30, random_state=0).fit(*train)
    skops.io.dump(model, tmp_path / "model.skops")
    arguments = "audit", tmp_path / "model.skops", *save(tmp_path, *heart), "--label", "death_event"
    assert "--drop" in superred(*arguments).err
    run = superred(*arguments, "--drop", "time")
    assert run.status == 0
    assert f"{sps.audit(model, train, test, profile='published').sps:.2f}" in run.out


def test_a_mimic_variant_from_files(superred, support, tmp_path):
    columns = ["hrt", "age", "scoma"]
    tables = (
        ((part[columns] - part[columns].mean()) / part[columns].std()).assign(y=part.hospdead) for part in support
    )
    arguments = "audit", "--variant", "mimic_baseline", *save(tmp_path, *tables)
    assert "no column 'hospital_expire_flag'" in superred(*arguments).err
    assert superred(*arguments, "--label", "y").status == 0
    unscaled = save(tmp_path, *(part[[*columns, "hospdead"]] for part in support))
    assert (
        "do not look z-scored" in superred("audit", "--variant", "mimic_baseline", *unscaled, "--label", "hospdead").out
    )


@pytest.mark.parametrize(
    ("extra", "cause"),
    [
        (["--label", "dead"], "no column 'dead'"),
        (["--drop", "nothing"], "no column 'nothing'"),
        (["--drop", "ward, pulse"], "takes 'pulse'"),
        (["--positive", "7"], "not a label"),
        (["--test", "absent.csv"], "given twice"),
        (["--variant", "baseline"], "not both"),
        (["--json", "no/such/folder/out.json"], "does not exist"),
    ],
)
def test_bad_input_gets_one_line_and_no_score(superred, files, extra, cause):
    run = superred("audit", *files, *extra)
    assert (run.status, run.out, len(run.err.splitlines())) == (2, "", 1)
    assert cause in run.err


def test_an_input_is_never_overwritten(superred, files):
    before = files[2].read_bytes()
    assert superred("audit", *files, "--json", files[2]).status == 2
    assert files[2].read_bytes() == before


def test_tables_without_a_model_are_not_ignored(superred, files):
    assert "needs a MODEL" in superred("audit", *files[1:]).err


def test_a_pickle_needs_trust_and_a_model_needs_probabilities(superred, files, ward, tmp_path):
    joblib.dump(LinearSVC().fit(ward[0][["lactate"]], ward[0].died), tmp_path / "svm.pkl")
    assert "--trust-pickle" in superred("audit", tmp_path / "svm.pkl", *files[1:]).err
    assert "no probabilities" in superred("audit", tmp_path / "svm.pkl", *files[1:], "--trust-pickle").err


def test_an_incomplete_audit_exits_with_2_even_under_a_gate(superred, files, ward, tmp_path):
    model = make_pipeline(OneHotEncoder(), LogisticRegression()).fit(ward[0][["ward"]], ward[0].died)
    skops.io.dump(model, tmp_path / "m.skops")
    run = superred("audit", tmp_path / "m.skops", *files[1:], "--fail-under", "0", "--json", tmp_path / "o")
    assert run.status == 2
    assert "INCONCLUSIVE" in run.out
    assert json.loads((tmp_path / "o").read_text())["sps"] is None


def test_column_names_stay_text_in_the_terminal(superred, files, ward, tmp_path):
    tables = save(tmp_path, *(part.assign(**{"[red]x\x1b[2J": 1}) for part in ward))
    run = superred("audit", files[0], *tables, "--label", "died")
    assert "[red]x\\x1b[2J" in run.out
    assert "\x1b" not in run.out


def test_no_threat_file_is_written_from_an_infinite_value(tmp_path, capsys):
    (tmp_path / "train.csv").write_text("pulse,died\n60,0\ninf,1\n80,0\n")
    assert main(["threat", "--train", str(tmp_path / "train.csv"), "--label", "died"]) == 2
    assert "'pulse' of the training table holds an infinite value" in capsys.readouterr().err
