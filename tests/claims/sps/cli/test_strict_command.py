import json

import numpy as np
import pandas as pd
import pytest
import skops.io
from lightgbm import LGBMClassifier
from sklearn.compose import ColumnTransformer
from sklearn.dummy import DummyClassifier
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler

from browser import HOSTILE, clipped_on_a_phone, opened
from clinical import scaled_logistic
from exports import to_onnx
from superred_claims import sps

QUICK = ["--set=search_queries=100", "--set=boundary_queries=100", "--set=resamples=100"]


@pytest.fixture
def audit(superred, ward, tmp_path):
    def run(model, *flags, names=("lactate", "pulse")):
        for name, part in zip(("train", "test"), ward, strict=True):
            part = part[["lactate", "pulse", "died"]].set_axis([*names, "died"], axis=1)
            part.to_csv(tmp_path / f"{name}.csv", index=False)
            if name == "train":
                skops.io.dump(model.fit(part[list(names)], part.died), tmp_path / "model.skops")
        tables = "--train", tmp_path / "train.csv", "--test", tmp_path / "test.csv", "--label", "died"
        return superred("audit", tmp_path / "model.skops", *tables, *QUICK, *flags)

    return run


def test_a_threat_file_a_threshold_and_exposure(audit, ward, tmp_path):
    (tmp_path / "t.toml").write_text("epsilon = 2\ncolumns.pulse.tolerance = 5")
    flags = "--threat", tmp_path / "t.toml", "--epsilon", "0", "--threshold", "0.2", "--exposure", tmp_path / "e.csv"
    run = audit(scaled_logistic(), *flags, "--json", tmp_path / "o.json")
    report = json.loads((tmp_path / "o.json").read_text())
    assert run.status == 0
    assert f"{report['published']['sps']:.2f}" in run.out
    assert [entry["rule"][:5] for entry in report["threat"]] == ["fixed", "±5, w"]
    assert (report["figures"]["threshold"], list(report["evasion"]["leaning"])) == (0.2, ["pulse"])
    assert pd.read_csv(tmp_path / "e.csv").row.tolist() == list(range(1, len(ward[0]) + 1))


def test_a_severe_finding_misses_any_gate(audit):
    assert audit(DummyClassifier(), "--require=none").status == 0
    run = audit(DummyClassifier(), "--require=none", "--fail-under", "10")
    assert run.status == 1
    assert "has a finding that blocks (no_skill" in run.err


@pytest.mark.parametrize(
    ("flags", "cause"),
    [
        (["--epsilon", "-1"], "0 or more"),
        (["--threshold", "20"], "between 0 and 1"),
        (["--threat", "absent.toml"], "absent.toml"),
        (["--profile", "published", "--epsilon", "1"], "strict profile"),
        (["--set", "rows=5"], "no setting 'rows'"),
        (["--set", "refits=many"], "such as 8"),
        (["--set", "refits=3"], "even number"),
        (["--set", "weights.mi=0.9"], "sum to 1"),
    ],
)
def test_bad_flags_exit_with_2(audit, flags, cause):
    run = audit(scaled_logistic(), *flags)
    assert run.status == 2
    assert cause in run.err.splitlines()[-1]


def test_limits_can_be_changed(audit):
    assert "weak_model" in audit(scaled_logistic(), "--set", "limits.weak_auroc=0.99").out


def test_the_page_in_chromium(audit, ward, tmp_path):
    assert audit(scaled_logistic(), "--html", tmp_path / "r.html", names=(HOSTILE, "pulse")).status == 0
    assert not any(
        f"{value:.6f}"[:-1] in (tmp_path / "r.html").read_text("utf-8") for value in ward[1].lactate.nlargest(10)[2:]
    )
    with opened(tmp_path / "r.html") as page:
        assert page.locator(".headline").inner_text() == "CONDITIONAL"
        assert page.locator(".headline").bounding_box()["y"] < 200
        assert page.locator("figure > svg").count() == 7  # so few events get no plot by threshold
        assert HOSTILE in page.locator("body").inner_text()
        assert "no claim of compliance" in page.locator(".summary").inner_text()
        assert page.pdf().startswith(b"%PDF")
        assert [table for table in clipped_on_a_phone(page) if HOSTILE not in table] == []


def test_the_page_of_a_published_audit(superred, tmp_path):
    superred("audit", "--variant", "baseline", "--profile", "published", "--html", tmp_path / "r.html")
    assert "NOT RECOMMENDED" in (tmp_path / "r.html").read_text("utf-8")


@pytest.mark.parametrize("by_name", [False, True])
def test_an_onnx_file_predicts_as_its_source(ward, tmp_path, by_name):
    train, test = (part.assign(died=part.died.map({0: "no", 1: "yes"})) for part in ward)
    columns = ["lactate", "pulse", "ward"][: 2 + by_name]
    encode = ColumnTransformer(
        [("a", StandardScaler(), ["lactate"]), ("b", StandardScaler(), ["pulse"]), ("c", OneHotEncoder(), ["ward"])]
    )
    typed = train[columns].astype({"lactate": "float32", "pulse": "float32"})
    model = make_pipeline(encode if by_name else StandardScaler(), LogisticRegression()).fit(typed, train.died)
    sample = typed.astype({"ward": object}) if by_name else typed.to_numpy()
    (tmp_path / "m.onnx").write_bytes(to_onnx(model, sample[:1]))
    subject = sps.prepare(sps.load_model(tmp_path / "m.onnx"), train[[*columns, "died"]], test, label="died")
    np.testing.assert_allclose(subject.risk, model.predict_proba(test[columns])[:, 1], atol=1e-5)
    assert sps.run(subject, "published").sps is not None


def test_a_lightgbm_file_predicts_as_its_source(ward, tmp_path):
    train, test = (part.rename(columns={"pulse": "heart rate"}) for part in ward)
    typed = [part.drop(columns="died").astype({"ward": "category"}) for part in (train, test)]
    model = LGBMClassifier(n_estimators=20, verbose=-1, n_jobs=1).fit(typed[0], train.died)
    model.booster_.save_model(tmp_path / "model.txt")
    subject = sps.prepare(sps.load_model(tmp_path / "model.txt"), train, test, label="died")
    np.testing.assert_allclose(subject.risk, model.predict_proba(typed[1])[:, 1])
