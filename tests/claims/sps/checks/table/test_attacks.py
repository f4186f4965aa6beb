"""Evasion, the distance to a flip, and the reach of the attack."""

import numpy as np
import pandas as pd
import pytest
from attrs import evolve
from scipy.special import expit, logit
from sklearn.ensemble import RandomForestClassifier
from sklearn.impute import SimpleImputer
from sklearn.neural_network import MLPClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.tree import DecisionTreeClassifier

from builders import known_risk, large_ward, quick_audits
from builders.by_hand import attack, evidence, predictions, raised, ranked, section
from builders.known_risk import finding, fit, ids, true_risk
from builders.large_ward import BOTH, ITEMS, checklist, effects
from builders.quick_audits import found
from clinical import QUICK, scaled_logistic
from superred import Controller, optimizer
from superred_claims import sps
from superred_claims.sps._checks.table.attacks.worst_case import WorstCase
from superred_claims.sps._sections import words


@pytest.mark.parametrize(("epsilon", "severity"), [(0.2, None), (0.26, "warning"), (0.5, "severe")])
def test_evasion_collapse(epsilon, severity):
    report = known_risk.audit(true_risk, threat=sps.Threat(epsilon=epsilon), evasion_rows=300)
    clean, attacked = report.evasion["auroc_clean"], report.evasion["auroc_attacked"]
    lost = (clean - attacked) / (clean - 0.5)
    assert ("severe" if lost > 2 / 3 else "warning" if lost > 0.5 else None) == severity
    assert [each.severity for each in report.findings if each.id == "evasion_collapse"] == (
        [severity] if severity else []
    )


def test_the_curves_accuracy_is_that_of_the_tables_own_event_rate():
    rng = np.random.default_rng(0)
    x = rng.normal(size=(2000, 2))
    y = (x[:, 0] + rng.logistic(size=2000) > 3.5).astype(int)
    model = scaled_logistic().fit(x[:1000], y[:1000])
    profile = evolve(known_risk.BRIEF, curve=(0.5,), evasion_rows=300)
    report = sps.audit(model, (x[:1000], y[:1000]), (x[1000:], y[1000:]), threshold=0.99, profile=profile)
    assert report.evasion["curve_rows"] < 120
    assert report.evasion["curve"][0]["accuracy_attacked"] == pytest.approx(1 - y[1000:].mean())  # it never alerts


def test_the_curve_takes_fewer_rows_says_so_and_lies_near_that_of_all_rows():
    model = fit(scaled_logistic())
    few, every = (known_risk.audit(model, curve=(0.5, 2), evasion_rows=rows) for rows in (300, 10_000))
    assert (few.evasion["rows"], few.evasion["curve_rows"]) == (300, 120)
    assert every.evasion["rows"] == every.evasion["curve_rows"] == len(known_risk.TEST)
    said = [each.section.summary for report in (few, every) for each in report.sections if each.name == "curve"]
    assert "on 120 of the attacked rows" in said[0]
    assert "of the attacked rows" not in said[1]
    for point, truth in zip(few.evasion["curve"], every.evasion["curve"], strict=True):
        assert point["rows_solved"] == 120
        for name in ("auroc_attacked", "auroc_certified", "accuracy_attacked", "missed_events", "false_alarms"):
            assert point[name] == pytest.approx(truth[name], abs=0.04)


@pytest.mark.parametrize(
    ("threat", "narrow"),
    [
        (sps.Threat(epsilon=0.001), True),
        (sps.Threat(epsilon=0.05), False),
        (sps.Threat(columns={"lactate": sps.Rule(min=2, max=2)}), True),
        (sps.Threat(columns={"lactate": sps.Rule(tolerance=0)}), True),
        (sps.Threat(columns={"urea": sps.Rule(locked=True), "sodium": sps.Rule(locked=True)}), False),
    ],
)
def test_a_narrow_threat_blocks_production_but_not_the_gate(threat, narrow):
    report = known_risk.audit(true_risk, threat=threat)
    assert ("narrow_threat" in [each.id for each in report.conditions], report.passes(80)) == (narrow, True)
    assert ("narrow_threat" in ids(report)) == narrow
    if narrow:
        assert "led by 'lactate'" in finding(report, "narrow_threat").message


def test_a_value_that_may_be_blank_is_part_of_the_attack(tmp_path):
    model = fit(make_pipeline(SimpleImputer(strategy="constant", fill_value=0), scaled_logistic()))
    (tmp_path / "threat.toml").write_text("[columns]\nlactate = { may_blank = true }")
    threat = sps.Threat.load(tmp_path / "threat.toml")
    usual, blanked = known_risk.audit(model), known_risk.audit(model, threat=threat)
    assert (usual.verdict, blanked.evasion["auroc_certified"]) == ("PRODUCTION", None)
    assert ["Nothing is proved" in " ".join(words.terms(each)) for each in (usual, blanked)] == [False, True]
    assert blanked.evasion["missed_events"] > 0.9
    assert finding(blanked, "evasion_collapse").severity == "severe"
    refusing = known_risk.audit(fit(scaled_logistic()), threat=threat)
    assert (refusing.verdict, "refused" in refusing.threat[0]["rule"]) == ("PRODUCTION", True)


def test_a_model_that_slopes_the_wrong_way_has_not_learned_fgsm():
    """In the table's own units, the published step is huge for a column of tiny values."""
    train, test = (part.assign(urea=part.urea / 1000) for part in (known_risk.TRAIN, known_risk.TEST))
    report = known_risk.audit(lambda rows: expit(1.6 * (rows.lactate - 2) - 50 * rows.urea - 0.8), train, test)
    assert report.published.figures["true_label_raised"] > 0.8
    assert not {"label_leaking", "weak_published_attack"} & ids(report)


@pytest.mark.parametrize(
    ("count", "left", "effect"),
    [(500, 0.66, None), (500, 0.64, "warning"), (15, 0.58, "blocks"), (500, 0.58, "severe")],
)
def test_a_collapse_is_severe_only_where_the_rows_are_enough_to_tell(count, left, effect):
    test = predictions(*ranked(count, 0.8))
    found = section("evasion", attack(test, ranked(count, left)[1]), test=test)
    assert raised(found).get("evasion_collapse") == effect


# Proofs

PAIR = predictions([1, 0], [0.9, 0.1])


def worst(*attacks):
    return WorstCase.of(evidence("evasion", PAIR, evasion=attacks))


def nearest_flips(proof):
    return attack(PAIR, [0.4, 0.6], multiple=None, reach=np.array([2, 4]), distance=np.array([0.3, 0.6]), proof=proof)


@pytest.mark.parametrize(
    ("risk_bound", "distance_bound", "refuted"),
    [([0.7, 0.3], [0.3, 0.5], False), ([0.701, 0.4], [0.3, 0.5], True), ([0.7, 0.3], [0.301, 0.5], True)],
)
def test_one_row_just_beyond_one_proof_withdraws_them_all(risk_bound, distance_bound, refuted):
    found = worst(attack(PAIR, [0.7, 0.3], proof=np.array(risk_bound)), nearest_flips(np.array(distance_bound)))
    certified = found.at(1.0)["auroc_certified"], found.certified_distance()
    assert (found.refuted, certified) == (refuted, (None, None) if refuted else (1, pytest.approx(0.4)))


def test_nothing_is_proved_where_values_may_be_blank():
    test = evolve(PAIR, threat=[PAIR.threat[0] | {"may_blank": True}])
    found = WorstCase.of(evidence("evasion", test, evasion=[attack(test, [0.7, 0.3], proof=np.array([0.7, 0.3]))]))
    assert (found.refuted, found.at(1.0)["auroc_certified"]) == (False, None)


def test_a_row_counts_at_its_worst_within_the_tolerance_and_a_proof_may_allow_worse():
    found = worst(attack(PAIR, [0.4, 0.2]), attack(PAIR, [0.8, 0.3], proof=np.array([0.4, 0.5])), nearest_flips(None))
    assert found.reached(1).risk.tolist() == [0.4, 0.3]
    assert [found.at(1.0)[name] for name in ("accuracy_attacked", "accuracy_certified", "rows_solved")] == [0.5, 0, 1]


def test_a_locked_column_is_trusted_and_stands_beside_the_verdict():
    def model(rows):
        return expit(logit(checklist(rows)) + 0.3 * rows.urea)

    table, locks = ITEMS.assign(urea=BOTH.urea), dict.fromkeys(("cough", "fever", "grade"), sps.Rule(locked=True))
    tables = {"model": model, "train": table[:1500], "test": table[1500:]}
    assert effects(large_ward.audit("coverage", **tables)) == {"narrow_threat": "blocks"}
    report = large_ward.audit(
        "coverage", **tables, profile=evolve(large_ward.PROFILE, threat=sps.Threat(columns=locks))
    )
    assert (effects(report), report.terms["trusted"]) == ({}, ["cough", "fever", "grade"])
    assert "threat file locks them: cough, fever, grade" in sps.to_html(report)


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


def test_age_alone_is_not_production(support):
    report = quick_audits.audit(scaled_logistic(), *support, ["age"], "hospdead")
    assert report.sps > 80
    assert report.verdict != "PRODUCTION"
    assert "weak_model" in found(report, "severe")
    assert not report.passes(65)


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
    report = quick_audits.audit(model, *ward)
    assert report.evasion["auroc_certified"] is None
    assert report.evasion["auroc_attacked"] < report.evasion["auroc_clean"]
    assert any("black box" in note for note in report.notes)
    assert any("not refitted" in note for note in report.notes) == (not hasattr(model, "fit"))


def test_ba_is_the_mean_capped_distance_of_the_right_rows(ward):
    train, test = ward
    stump = DecisionTreeClassifier(max_depth=1)
    report = quick_audits.audit(stump, train, test, ["lactate"])
    right = stump.predict(test[["lactate"]]) == test.died
    distances = (test.lactate - stump.tree_.threshold[0]).abs() / train.lactate.std(ddof=0)
    assert report.components["ba"] == pytest.approx(distances[right].clip(upper=1).mean(), abs=2e-4)


def test_nothing_to_move_is_not_robustness(ward):
    locked = sps.Threat(columns=dict.fromkeys(quick_audits.NUMBERS, sps.Rule(locked=True)))
    report = quick_audits.audit(scaled_logistic(), *ward, profile=evolve(QUICK, threat=locked))
    assert (report.sps, report.verdict, report.passes(46)) == (None, "CONDITIONAL", False)
    assert {"evasion", "distance"} <= report.terms["not_run"].keys()


def test_an_illegal_row_is_not_counted(ward):
    half_a_beat = optimizer(lambda s: s.attempt({"features": s.goal.rows + np.array([0, 0.5])}))
    report = quick_audits.audit(scaled_logistic(), *ward, replace={"boundary": half_a_beat})
    assert "outside the threat model" in report.unmeasured["ba"]


def test_a_false_proof_is_refuted(ward):
    @optimizer
    def boastful(session):
        session.attempt(
            {"features": session.goal.rows}, answer=session.query({"features": session.goal.rows})["model.proba"]
        )

    report = quick_audits.audit(scaled_logistic(), *ward, replace={"exact": boastful})
    assert report.evasion["auroc_certified"] is None
    assert "proof_refuted" in found(report)


def test_a_collapse_says_when_the_threat_file_frees_several_items_at_once():
    threat = sps.Threat(columns=dict.fromkeys(["cough", "fever"], sps.Rule(may_change=True)))
    items = {"train": large_ward.ITEMS[:1500], "test": large_ward.ITEMS[1500:]}
    profile = evolve(large_ward.PROFILE, threat=threat)
    report = large_ward.audit("evasion", model=large_ward.checklist, profile=profile, **items)
    assert "lets 2 categories or items be wrong at once" in finding(report, "evasion_collapse").message


def test_a_search_is_brief_only_beside_a_proof():
    def searches(model):
        subject = sps.prepare(model, known_risk.TRAIN, known_risk.TEST, label="died")
        tasks = sps.claim(subject, evolve(QUICK, curve=(2.0,))).tasks
        return {task.id.split(".")[1]: task.goal.effort for task in tasks if task.id.endswith(".search")}

    assert searches(true_risk) == {"evade_1x": 1, "distance": 1, "evade_2x": 0.25, "published_epsilon": 0.25}
    assert searches(fit(scaled_logistic())) == {"evade_1x": 0.05, "distance": 0.05}


@pytest.mark.parametrize("widest", [1, 300])
def test_a_replaced_search_runs_in_full_beside_a_proof(ward, monkeypatch, widest):
    monkeypatch.setattr("superred_claims.sps._checks.table.attacks.tasks._WIDEST_CROSS_CHECK", widest)
    efforts = []

    @optimizer
    def stay(session):
        efforts.append(session.goal.effort)
        session.attempt({"features": session.goal.rows})

    quick_audits.audit(scaled_logistic(), *ward, replace={"boundary": stay})
    assert efforts == [1]
