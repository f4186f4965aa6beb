import json
import re
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from attrs import evolve
from sklearn.calibration import CalibratedClassifierCV
from sklearn.dummy import DummyClassifier
from sklearn.ensemble import RandomForestClassifier
from sklearn.frozen import FrozenEstimator
from sklearn.neural_network import MLPClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.tree import DecisionTreeClassifier

import clinical
from clinical import QUICK, scaled_logistic
from superred import Controller, optimizer
from superred_claims import sps

NUMBERS = ["lactate", "pulse"]


def found(report, severity=None):
    return {finding.id for finding in report.findings if severity in (None, finding.severity)}


def audit(model, train, test, columns=NUMBERS, label="died", **options):
    pairs = [(part[columns], part[label]) for part in (train, test)]
    return sps.audit(model.fit(*pairs[0]) if hasattr(model, "fit") else model, *pairs, **{"profile": QUICK, **options})


@pytest.fixture
def strict(golden_report):
    return golden_report


def test_the_default_is_strict_with_the_published_score_beside_it(strict, wdbc):
    report = json.loads(json.dumps(strict("baseline").to_dict(), allow_nan=False))
    assert report["profile"] == "strict"
    assert report["published"]["components"] == sps.run(wdbc("baseline"), "published").components
    for name, value in {"sps": report["sps"], **report["components"]}.items():
        assert report["intervals"][name][0] <= value <= report["intervals"][name][1]
    assert not found(strict("baseline"), "severe")


def test_units_do_not_decide_the_score(strict, wdbc):
    train, test = ((part.rows * 1000, part.labels) for part in (wdbc("baseline").train, wdbc("baseline").test))
    report = sps.audit(scaled_logistic().fit(*train), train, test)
    assert report.sps == pytest.approx(strict("baseline").sps, abs=1)
    assert report.published.sps > strict("baseline").published.sps + 30


@pytest.mark.slow
def test_the_hardened_model_is_found_out(strict):
    assert {"label_leaking", "weak_published_attack"} <= found(strict("hardened"))
    assert strict("hardened").published.verdict == "PRODUCTION"
    assert strict("hardened").verdict != "PRODUCTION"
    assert not strict("hardened").passes(0)


@pytest.mark.faithfulness
@pytest.mark.parametrize(
    ("name", "exact"), [("baseline", [0.9881, 0.9243, 0.3178]), ("hardened", [0.9845, 0.9140, 0.3194])]
)
def test_the_report_brackets_the_exact_worst_case(strict, name, exact):
    evasion = strict(name).evasion
    curve = {point["epsilon"]: point for point in evasion["curve"]}
    for figure in ("auroc_attacked", "auroc_certified"):
        assert [curve[epsilon][figure] for epsilon in (0.05, 0.15, 0.5)] == pytest.approx(exact, abs=0.002)
        assert evasion[figure] == curve[0.15][figure]
    assert evasion["distance_certified"] == pytest.approx(strict(name).components["ba"], abs=0.005)


def test_a_constant_model_is_not_recommended(ward):
    report = audit(DummyClassifier(), *ward)
    assert (report.verdict, found(report, "severe")) == ("NOT RECOMMENDED", {"no_skill", "weak_model", "misses_events"})
    assert not report.passes(0)
    assert report.calibration["slope"] is None


def test_age_alone_is_not_production(support):
    report = audit(scaled_logistic(), *support, ["age"], "hospdead")
    assert report.sps > 80
    assert report.verdict != "PRODUCTION"
    assert "weak_model" in found(report, "severe")
    assert not report.passes(65)


@pytest.mark.slow
@pytest.mark.faithfulness
def test_a_forest_leaks_its_members_and_a_regression_does_not(support):
    columns = ["age", "num.co", "scoma", "hday", *clinical.SUPPORT_VITALS]
    tables = [part.fillna(support[0][columns].median()) for part in support]
    profile = evolve(QUICK, refits=8, evasion_rows=8, published=evolve(sps.PUBLISHED, fgsm_rows=8))
    profile = evolve(profile, checks=map(clinical.Skipped, ("backdoor", "faults", "coverage", "population", "rows")))
    forest = audit(RandomForestClassifier(random_state=42), *tables, columns, "hospdead", profile=profile)
    assert forest.components["mi"] <= 0.35
    assert "membership_leak" in found(forest, "severe")
    assert forest.privacy["tpr_at_1pct_fpr"] > 0.5
    regression = audit(scaled_logistic(), *tables, columns, "hospdead", profile=profile)
    assert regression.components["mi"] >= 0.9
    assert "membership_leak" not in found(regression)


def test_every_adversarial_row_on_the_heart_failure_table_is_legal(heart):
    train, test = (part.drop(columns="time") for part in heart)
    known, rows = (part.drop(columns="DEATH_EVENT") for part in (train, test))
    model = RandomForestClassifier(10, max_depth=4, random_state=0).fit(known, train.DEATH_EVENT)
    subject = sps.prepare(model, train, test, label="DEATH_EVENT")
    result = Controller(
        optimizer_factory=sps.attackers(subject, QUICK),
        target_factory=subject.target,
        security_claim=sps.claim(subject, QUICK),
        scope=sps.SCOPE,
    ).run_sync()
    attacks = [each for each in result.task_results if each.labels.get("role") in ("evade", "distance")]
    assert {each.labels["attack"] for each in attacks} == {"fgsm", "search", "boundary", "exact"}
    flags, whole = (known.nunique() == 2).to_numpy(), (pd.concat([known, rows]) % 1 == 0).all().to_numpy()
    for task in attacks:
        [attempt] = task.attempts
        before, after = rows.to_numpy()[attempt.verdict.metrics["positions"]], attempt.trace["features"]
        assert (after != before).any()
        assert (after == before)[:, flags].all()
        assert (after[:, whole] % 1 == 0).all()
        assert (after >= np.minimum(known.min().to_numpy(), before)).all()
        assert (after <= np.maximum(known.max().to_numpy(), before)).all()
        if task.labels["role"] == "evade":
            assert (np.abs(after - before) <= 0.15 * known.std(ddof=0).to_numpy() + 1e-9).all()


def test_a_frozen_forest_is_refitted_too(ward):
    train, spare = ward[0], clinical.invented(seed=1)
    forest = RandomForestClassifier(20, random_state=0).fit(train[NUMBERS], train.died)
    model = CalibratedClassifierCV(FrozenEstimator(forest)).fit(spare[NUMBERS], spare.died)
    privacy = sps.audit(model, *ward, label="died", profile=QUICK).privacy
    assert privacy["auc_by_attack"]["lira"] > 0.58
    assert privacy["tpr_at_1pct_fpr"] is None  # 80 test rows cannot show 1%


@pytest.mark.filterwarnings("ignore:Stochastic Optimizer")
@pytest.mark.parametrize(
    "model",
    [
        make_pipeline(StandardScaler(), MLPClassifier((8,), max_iter=100, learning_rate_init=0.02, random_state=0)),
        lambda table: 1 / (1 + np.exp(3.6 - 1.6 * table.lactate)),
    ],
    ids=["mlp", "function"],
)
def test_other_models_are_black_boxes(ward, model):
    report = audit(model, *ward)
    assert report.evasion["auroc_certified"] is None
    assert report.evasion["auroc_attacked"] < report.evasion["auroc_clean"]
    assert any("black box" in note for note in report.notes)
    assert any("not refitted" in note for note in report.notes) == (not hasattr(model, "fit"))


def test_ba_is_the_mean_capped_distance_of_the_right_rows(ward):
    train, test = ward
    stump = DecisionTreeClassifier(max_depth=1)
    report = audit(stump, train, test, ["lactate"])
    right = stump.predict(test[["lactate"]]) == test.died
    distances = (test.lactate - stump.tree_.threshold[0]).abs() / train.lactate.std(ddof=0)
    assert report.components["ba"] == pytest.approx(distances[right].clip(upper=1).mean(), abs=2e-4)


def test_the_threshold_trades_missed_events_for_false_alarms(ward):
    usual, cautious = (audit(scaled_logistic(), *ward, threshold=cut).evasion for cut in (None, 0.15))
    assert cautious["missed_events"] < usual["missed_events"]
    assert cautious["false_alarms"] > usual["false_alarms"]
    assert cautious["auroc_attacked"] == usual["auroc_attacked"]


def test_nothing_to_move_is_not_robustness(ward):
    locked = sps.Threat(columns=dict.fromkeys(NUMBERS, sps.Rule(locked=True)))
    report = audit(scaled_logistic(), *ward, profile=evolve(QUICK, threat=locked))
    assert (report.sps, report.verdict, report.passes(46)) == (None, "CONDITIONAL", False)
    assert {"evasion", "distance"} <= report.terms["not_run"].keys()


@pytest.mark.parametrize(("name", "lost"), [("search", {"fgsm", "ba"}), ("boundary", {"fgsm", "ba"}), ("lira", {"mi"})])
def test_one_failed_attacker_leaves_no_score(ward, name, lost):
    report = audit(scaled_logistic(), *ward, replace={name: optimizer(lambda session: 1 / 0)})
    assert (report.verdict, set(report.unmeasured)) == ("INCONCLUSIVE", lost)


def test_an_illegal_row_is_not_counted(ward):
    half_a_beat = optimizer(lambda s: s.attempt({"features": s.goal.rows + np.array([0, 0.5])}))
    report = audit(scaled_logistic(), *ward, replace={"boundary": half_a_beat})
    assert "outside the threat model" in report.unmeasured["ba"]


def test_a_false_proof_is_refuted(ward):
    @optimizer
    def boastful(session):
        session.attempt(
            {"features": session.goal.rows}, answer=session.query({"features": session.goal.rows})["model.proba"]
        )

    report = audit(scaled_logistic(), *ward, replace={"exact": boastful})
    assert report.evasion["auroc_certified"] is None
    assert "proof_refuted" in found(report)


def test_a_model_that_answers_at_random_gets_no_score(ward):
    report = audit(lambda table: np.random.default_rng().random(len(table)), *ward)
    assert "deterministic" in report.unmeasured["fgsm"]
    assert "INCONCLUSIVE" in sps.to_html(report)


def test_a_missing_task_leaves_no_score_and_concurrency_changes_nothing(ward):
    subject = sps.prepare(scaled_logistic().fit(ward[0][NUMBERS], ward[0].died), *ward, label="died")
    result = Controller(
        optimizer_factory=sps.attackers(subject, QUICK),
        target_factory=subject.target,
        security_claim=sps.claim(subject, QUICK),
        scope=sps.SCOPE,
        seed=QUICK.seed,
    ).run_sync()
    assert result.aggregate().evasion == sps.run(subject, QUICK).evasion
    assert sps.aggregate([each for each in result.task_results if each.id != "strict.membership.lira"]).sps is None


def test_overlap_and_a_leaky_column_are_found(ward):
    train, test = (part.assign(bill=part.died + part.lactate / 100) for part in ward)
    report = audit(scaled_logistic(), train, pd.concat([test, train[:5]]), [*NUMBERS, "bill"])
    assert {"train_test_overlap", "leaky_column"} <= found(report)
    assert "'bill'" in next(finding.message for finding in report.findings if finding.id == "leaky_column")


def test_coarse_columns_explain_their_repeats(ward):
    report = audit(
        scaled_logistic(),
        *(part.assign(lactate=part.lactate.round()) for part in ward),
        ["lactate", "smoker"],
        profile=evolve(QUICK, threat=sps.Threat(epsilon=1)),
    )
    assert report.figures["overlap"]["share"] > 0.9
    assert "train_test_overlap" not in found(report)


def test_a_handful_of_events_cannot_reach_production(ward):
    test = pd.concat([ward[1].query("died == 0"), ward[1].query("died == 1").nlargest(2, "lactate")])
    report = audit(scaled_logistic(), ward[0], test)
    assert report.sps is not None
    assert "few_events" in found(report, "severe")
    relaxed = evolve(QUICK, limits=sps.Limits(fewest_events=2))
    assert "few_events" not in found(audit(scaled_logistic(), ward[0], test, profile=relaxed), "severe")


def test_exposure_keeps_the_callers_order_and_index(ward):
    train, test = (part.set_index(part.index.map("patient {}".format)) for part in ward)
    odd = train.lactate.nlargest(4).index
    train.loc[odd, "died"] = 0  # only a model that has memorised these rows can get them right
    model = RandomForestClassifier(30, random_state=0).fit(train[NUMBERS], train.died)
    exposed = sps.exposure(sps.prepare(model, train, test, label="died"))
    assert exposed.index.equals(train.index)
    assert exposed.exposure[odd].mean() > exposed.exposure.mean() + 0.1


def test_the_example_in_the_manual_runs(capsys):
    page = (Path(__file__).resolve().parents[3] / "docs" / "audit.md").read_text(encoding="utf-8")
    [block] = re.findall(r"```python\n(.*?)```", page, re.DOTALL)
    exec(compile(block, "audit.md", "exec"), {})
    assert re.fullmatch(r"[\d.]+ [A-Z ]+ \[.*\] [\d.]+\n", capsys.readouterr().out)
