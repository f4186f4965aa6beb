"""Hardening finds the remedy on the training rows, never wins by hiding, and hands over an ordinary model."""

import json
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
import skops.io
from attrs import evolve
from scipy.special import expit
from sklearn.base import clone
from sklearn.compose import make_column_selector, make_column_transformer
from sklearn.ensemble import HistGradientBoostingClassifier, RandomForestClassifier
from sklearn.impute import KNNImputer, SimpleImputer
from sklearn.linear_model import LogisticRegression
from sklearn.neural_network import MLPClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler
from xgboost import XGBClassifier

import clinical
from browser import clipped_on_a_phone, opened
from superred import InputError
from superred_claims import sps
from superred_claims.sps._jobs.harden import hardening, remedies
from superred_claims.sps._jobs.harden.draft import first_draft, fitted
from superred_claims.sps._jobs.harden.report import hardening_page
from superred_claims.sps._jobs.harden.search import Search
from superred_claims.sps._jobs.harden.source import rebuilding_code

SETTINGS = {"evasion_rows": 100, "search_queries": 60, "boundary_queries": 20, "solver_steps": 200, "resamples": 100}
BRIEF = evolve(sps.STRICT, curve=(), refits=0, **SETTINGS)
NUMBERS = ["lactate", "pulse"]
TRAIN, TEST = clinical.invented(600, 1), clinical.invented(600, 2)


def subject_of(model, columns=NUMBERS, test=TEST, threshold=0.4, **options):
    fitted_model = model.fit(TRAIN[columns], TRAIN.died)
    return sps.prepare(fitted_model, TRAIN, test, label="died", threshold=threshold, **options)


def weighted():
    return make_pipeline(StandardScaler(), LogisticRegression(class_weight={0: 1, 1: 12}))


def rebuilt(code, columns=NUMBERS, find="model", **names):
    names = {"X": TRAIN[columns], "y": TRAIN.died} | names
    exec(code, names)
    return names[find]


@pytest.fixture(scope="module")
def mended():
    return sps.harden(subject_of(weighted()), BRIEF, same_family=True)


@pytest.mark.slow
def test_a_model_with_two_faults_is_mended_from_the_command(superred, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    columns = [*NUMBERS, "albumin"]
    skops.io.dump(make_pipeline(KNNImputer(), weighted()).fit(TRAIN[columns], TRAIN.died), "model.skops")
    TRAIN.to_csv("train.csv", index=False)
    TEST.to_csv("test.csv", index=False)
    common = [
        "--train=train.csv",
        "--test=test.csv",
        "--label=died",
        "--threshold=0.4",
        "--set=curve=",
        "--set=refits=0",
    ]
    common += [f"--set={name}={value}" for name, value in SETTINGS.items()]
    arguments = "harden", "model.skops", *common, "--same-family", "--out=better.skops", "--json=h.json", "--store=h.db"
    run = superred(*arguments, "--html=h.html")
    assert run.status == 0, run.err
    report = json.loads((tmp_path / "h.json").read_text())
    assert {"miscalibrated", "rows_in_model"} <= set(report["change"]["mended"])
    assert report["change"]["sps"] == pytest.approx(report["after"]["sps"] - report["before"]["sps"], abs=0.02)
    assert 0 < report["change"]["sps_interval"][0] < report["change"]["sps"]
    assert not any("challenger" in each["remedies"] for each in report["candidates"])

    code = "import sys, skops.io as io; io.load('better.skops', trusted=io.get_untrusted_types(file='better.skops'));"
    subprocess.run(
        [sys.executable, "-c", code + "sys.exit(any('superred' in name for name in sys.modules))"], check=True
    )
    again = rebuilt((tmp_path / "better.rebuild.py").read_text(), columns)
    np.testing.assert_allclose(
        sps.load_model("better.skops").predict_proba(TEST[columns]), again.predict_proba(TEST[columns])
    )
    ranges = json.loads((tmp_path / "better.ranges.json").read_text())
    assert ranges["pulse"] == {"min": 50, "max": 139, "may_be_missing": False}
    assert ranges["albumin"]["may_be_missing"]
    audit = superred("audit", "better.skops", *common, "--fail-under=80")
    assert (audit.status, f"{report['after']['sps']:.2f}" in audit.out) == (0, True)

    # A second run finds every audit in the store.
    monkeypatch.setattr("superred._engine.runner.Runner.run", lambda *_: pytest.fail("a task ran again"))
    assert superred(*arguments).status == 0
    assert json.loads((tmp_path / "h.json").read_text()) == report
    with opened(tmp_path / "h.html") as page:
        assert "needs its own clinical validation" in page.locator(".banner").inner_text()
        assert page.locator("figure > svg").count() == 1
        assert clipped_on_a_phone(page) == []


@pytest.mark.slow
def test_the_test_rows_do_not_change_the_choice_and_can_refuse_it(mended):
    # Here the weighted model's risks are right, so taking its weights away does harm.
    risk = weighted().fit(TRAIN[NUMBERS], TRAIN.died).predict_proba(TEST[NUMBERS])[:, 1]
    other = TEST.assign(died=(np.random.default_rng(0).random(len(TEST)) < risk).astype(int))
    refused = sps.harden(subject_of(weighted(), test=other), BRIEF, same_family=True)
    assert (refused.choice, refused.candidates) == (mended.choice, mended.candidates)
    assert (mended.improved, refused.model, refused.code) == (True, None, None)
    assert "of net benefit" in refused.reason


def test_a_sound_model_is_left_as_it_is():
    result = sps.harden(subject_of(clinical.scaled_logistic()), BRIEF)
    assert (result.model, result.after, result.choice) == (None, None, None)
    assert "left as it is" in result.reason


class Hide:
    findings = ("miscalibrated",)

    def propose(self, draft, setup):
        network = MLPClassifier((2,), activation="identity", solver="lbfgs", random_state=0)
        return {
            "hidden": evolve(draft, model=make_pipeline(StandardScaler(), network)),
            "silent": evolve(draft, model=make_pipeline(StandardScaler(), LogisticRegression(tol=1e9))),
            "broken": evolve(draft, model=LogisticRegression(max_iter=-1)),
        }


def test_a_remedy_is_a_plug_in_and_cannot_win_by_hiding(monkeypatch):
    monkeypatch.setattr("superred_claims.sps._jobs.harden.hardening.installed", lambda kind: {})
    result = sps.harden(subject_of(weighted()), BRIEF, remedies={"hide": Hide()})
    outcomes = {each["name"]: each["outcome"] for each in result.candidates}
    assert outcomes["hidden"] == "nothing can be proved about it"
    assert ("of AUROC" in outcomes["silent"], "it failed" in outcomes["broken"]) == (True, True)
    assert result.notes[0] == "An error kept these candidates out, and one of them may be better: broken."
    assert (result.model, result.choice) == (None, "retrained as it is")
    assert "no gain: the score changes by +0.0" in result.reason


@pytest.mark.slow
def test_a_file_without_a_recipe_gets_a_threshold_that_it_carries_unless_one_was_stated():
    train, test = (clinical.invented(1500, seed).query("died == 0 or index % 6 == 0") for seed in (1, 3))
    trees = XGBClassifier(n_estimators=8, max_depth=1, n_jobs=1).fit(train[NUMBERS], train.died)
    stated = sps.harden(
        sps.prepare(trees.get_booster(), train, test, label="died", threshold=0.5), BRIEF, same_family=True
    )
    assert not any("threshold" in each["remedies"] for each in stated.candidates)
    assert "Your threshold of 0.5 was kept" in " ".join(stated.notes)
    result = sps.harden(sps.prepare(trees.get_booster(), train, test, label="died"), BRIEF, same_family=True)
    assert ("misses_events" in result.change["mended"], result.improved) == (True, True)
    assert "cannot be refitted" in result.notes[0]
    alerts = result.model.predict(test[NUMBERS])
    assert alerts[test.died == 1].mean() == result.after.details["alerts"]["caught"] > 0.6
    again = rebuilt(result.code, original=trees, X=train[NUMBERS], y=train.died)
    assert (again.predict(test[NUMBERS]) == alerts).all()


@pytest.mark.parametrize("positive", [1, 0])
@pytest.mark.parametrize(
    "trees",
    [XGBClassifier(n_estimators=10, n_jobs=1), RandomForestClassifier(5), HistGradientBoostingClassifier(max_iter=10)],
    ids=["xgboost", "forest", "histogram"],
)
def test_monotone_trees_follow_the_threat_file_through_the_preprocessing(trees, positive):
    columns = ["ward", "pulse", "lactate"]
    encode = make_column_transformer((StandardScaler(), NUMBERS), (OneHotEncoder(), ["ward"]))
    subject = subject_of(make_pipeline(encode, clone(trees)), columns, positive=positive)
    setup = sps.Setup(subject, evolve(BRIEF, threat=sps.Threat(columns={"pulse": sps.Rule(risk="falls")})))
    [draft] = remedies.MonotoneTrees().propose(first_draft(setup), setup).values()
    assert ("only rises with lactate" if positive else "only falls with lactate") in draft.notes[0]
    model = fitted(draft, subject, "monotone").classifier
    for column, way in ((1, -1), (2, 1 if positive else -1)):
        raised = subject.test.rows + 2 * (np.arange(3) == column)
        assert (way * (model.risk(raised) - model.risk(subject.test.rows)) >= 0).all()
    assert np.ptp(model.risk(subject.test.rows)) > 0.5
    assert len(remedies.SimplerTrees().propose(draft, setup)) >= 2


def test_the_challenger_takes_the_same_table_with_its_text_and_gaps():
    columns = list(TRAIN.columns[:-1])
    subject = sps.prepare(lambda rows: expit(rows.lactate - 2), TRAIN, TEST, label="died")
    setup = sps.Setup(subject, BRIEF)
    assert remedies.Recalibration().propose(first_draft(setup), setup) == {}
    dropped = []
    for draft in remedies.Challenger().propose(first_draft(setup), setup).values():
        model = rebuilt(rebuilding_code(draft.model), columns)
        np.testing.assert_allclose(fitted(draft, subject, "challenger").risk, model.predict_proba(TEST[columns])[:, 1])
        assert model.predict_proba(TRAIN[columns])[:, 1].mean() == pytest.approx(TRAIN.died.mean(), abs=0.002)
        dropped.append((model[-1].coef_ == 0).any())
    assert dropped == [False, True]


@pytest.mark.parametrize("columns", [["albumin"], ["lactate", "albumin"]])
def test_the_challenger_takes_the_models_marker_for_a_gap(columns):
    train, test = (table.fillna({"albumin": -999}) for table in (TRAIN, TEST))
    trees = XGBClassifier(n_estimators=2, missing=-999, n_jobs=1).fit(train[columns], train.died)
    subject = sps.prepare(trees, train, test, label="died")
    setup = sps.Setup(subject, BRIEF)
    filling, _, provable = remedies.Challenger().propose(first_draft(setup), setup).values()
    on_gaps = make_pipeline(SimpleImputer(strategy="median"), StandardScaler(), LogisticRegression())
    risk = on_gaps.fit(TRAIN[columns], TRAIN.died).predict_proba(TEST[columns])[:, 1]
    np.testing.assert_allclose(fitted(filling, subject, "challenger").risk, risk)
    assert sps.Setup(fitted(provable, subject, "challenger"), BRIEF).black_box is None
    assert "takes -999 in albumin for a measurement" in provable.notes[0]


def test_a_better_model_comes_with_what_it_costs(mended):
    old, new = (round(100 * report.details["alerts"]["caught"]) for report in (mended.before, mended.after))
    assert f"it catches {new}, where the original caught {old}." in mended.notes[0]
    assert mended.before.conditions
    worse = evolve(mended.before, findings=(*mended.before.findings, sps.Finding("odd", "warning", "It is odd.")))
    left, warning = hardening._left_to_mend(mended.before, worse)
    assert "Between it and PRODUCTION: miscalibrated (severe)" in left
    assert warning == "New warning, odd: It is odd."
    banners = {
        verdict: hardening_page(evolve(mended, after=evolve(mended.after, verdict=verdict))).html()
        for verdict in ("PRODUCTION", "CONDITIONAL")
    }
    assert [verdict for verdict, html in banners.items() if "banner good" in html] == ["PRODUCTION"]


def test_a_candidate_that_gains_too_little_says_so(mended, monkeypatch):
    monkeypatch.setattr("superred_claims.sps._jobs.harden.search.run", lambda *_, **__: mended.before)
    offered = {"recalibration": remedies.Recalibration()}
    search = Search(sps.Setup(subject_of(weighted()), BRIEF), offered, sps.Losses(), lambda _: None, {})
    assert search.choose().name == "as it is"
    assert [each.outcome for each in search.candidates[1:]] == [
        "it gains under a point, after its penalties",
        "another did better",
    ]


@pytest.mark.parametrize(
    ("auroc", "net_benefit", "points"), [(0.02, 0.01, 0), (-0.008, -0.001, 8), (-0.001, -0.003, 6), (0.01, -0.005, 10)]
)
def test_a_candidate_pays_for_the_usefulness_that_it_loses(auroc, net_benefit, points, mended, monkeypatch):
    def fit(self, candidate):
        candidate.auroc, candidate.net_benefit_change = 0.8 + auroc, net_benefit

    monkeypatch.setattr(Search, "_fit", fit)
    search = Search(sps.Setup(subject_of(weighted()), BRIEF), {}, sps.Losses(), lambda _: None, {})
    [original] = search.candidates
    original.auroc, original.reports = 0.8, [mended.before]
    candidate = evolve(original)
    assert search._is_useful(candidate)
    assert original.merit(1) - candidate.merit(1) == pytest.approx(points)


def test_the_code_says_which_labels_the_better_model_learned(mended):
    assert rebuilt(mended.code, find="Y_IS") == "1 where died is 1, and 0 elsewhere"
    train, test = (table.rename(columns={"ward": "wa\nrd"}) for table in (TRAIN, TEST))
    model = LogisticRegression(max_iter=1000).fit(train[NUMBERS], train["wa\nrd"])
    subject = sps.prepare(model, train, test, label="wa\nrd", positive=["icu", "surgical"])
    code = rebuilding_code(LogisticRegression(), hardening._labels(subject))
    assert rebuilt(code, find="Y_IS") == "1 where wa\nrd is icu or surgical, and 0 elsewhere"


def test_the_better_model_is_said_to_hold_the_preprocessing(mended, superred, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("superred_claims.sps._jobs.requested.subject_of", lambda *_: None)
    monkeypatch.setattr(sps, "harden", lambda *_, **__: mended)
    tables = "--train=a.csv", "--test=b.csv", "--label=died"
    run = superred("harden", "m.skops", *tables, "--preprocess=scaler.skops", "--out=better.pkl")
    assert "audit it without --preprocess" in run.out


def test_the_code_rebuilds_awkward_settings():
    select = make_column_selector(dtype_include=np.number)
    model = make_pipeline(
        make_column_transformer((KNNImputer(), select), (OneHotEncoder(), ['wa"rd\n'])),
        XGBClassifier(max_depth=np.int64(2), monotone_constraints=(1,), missing=-999.0, n_estimators=3),
    )
    table = TRAIN[["lactate", "ward"]].set_axis(["lactate", 'wa"rd\n'], axis=1)
    names = {"X": table, "y": TRAIN.died}
    exec(rebuilding_code(model), names)
    np.testing.assert_array_equal(
        names["model"].predict_proba(table), model.fit(table, TRAIN.died).predict_proba(table)
    )


@pytest.mark.parametrize(
    ("flags", "cause"),
    [
        (["--out=m.skops"], "give the MODEL"),
        (["--variant=baseline", "--out=m.txt"], "must end in"),
        (["--variant=baseline", "--out=m.skops", "--profile=published"], "belongs to"),
        (["--variant=baseline", "--out=m.skops", "--max-auroc-loss=nan"], "from 0 to 1"),
        (["--variant=baseline", "--out=m.skops", "--json=m.ranges.json"], "something else"),
    ],
)
def test_bad_flags_are_refused_before_the_work(superred, flags, cause, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    run = superred("harden", *flags)
    assert (run.status, cause in run.err) == (2, True)


@pytest.mark.parametrize("name", ["m.ranges.json", "m.rebuild.py"])
def test_a_users_file_beside_the_output_is_kept(superred, name, tmp_path, monkeypatch):
    monkeypatch.setattr(sps, "harden", lambda *_, **__: pytest.fail("the work began"))
    (tmp_path / name).write_text("{}")
    run = superred("harden", "--variant=baseline", "--out", tmp_path / "m.skops")
    assert (run.status, f"{name} would be replaced" in run.err, (tmp_path / name).read_text()) == (2, True, "{}")


def test_too_few_events_to_cross_validate():
    train = pd.concat([TRAIN[TRAIN.died == 0], TRAIN[TRAIN.died == 1][:5]])
    subject = sps.prepare(LogisticRegression().fit(train[NUMBERS], train.died), train, TEST, label="died")
    with pytest.raises(InputError, match="at least 6 of each class"):
        sps.harden(subject, BRIEF)
