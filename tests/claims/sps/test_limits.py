"""Each finding begins at its stated limit, on both sides of it. The evidence is made by hand, so no model is asked."""

from types import SimpleNamespace

import numpy as np
import pytest
from attrs import evolve
from scipy.special import expit
from scipy.stats import norm

from superred import Verdict
from superred.tabular.goals import Labelled
from superred_claims import sps
from superred_claims.sps._checks.cohort.data.overlap import identities, overlap
from superred_claims.sps._checks.table.attacks.worst_case import WorstCase
from superred_claims.sps._engine.check import Evidence, Predictions
from superred_claims.sps._engine.plan import installed_checks
from superred_claims.sps._engine.terms import terms
from superred_claims.sps._sections import verdict as _verdict
from superred_claims.sps._sections.section import Component
from superred_claims.sps._stats import score

PROFILE = evolve(sps.STRICT, resamples=200)


def predictions(labels, risk, **changes):
    labels, risk = np.asarray(labels, int), np.asarray(risk, float)
    plain = Predictions(
        labels=labels,
        risk=risk,
        predicted=(risk >= 0.5).astype(int),
        cut=0.5,
        sample=np.arange(len(labels)),
        threat=[{"column": "pulse", "kind": "number", "rule": "1", "moves": True}],
        black_box=None,
        no_refit=None,
        percentile_auroc=False,
    )
    return evolve(plain, **changes)


def ranked(count, auroc):
    """`count` rows of each label, with normal scores that give this AUROC."""
    quantiles, shift = norm.ppf((np.arange(count) + 0.5) / count), norm.ppf(auroc) / np.sqrt(2)
    return np.repeat([1, 0], count), expit(np.concatenate([quantiles + shift, quantiles - shift]))


ORDINARY = predictions(*ranked(100, 0.8))


def evidence(name, test, **measured):
    """`measured` has, by check, the metrics of each attempt."""
    results = {
        check: [SimpleNamespace(labels={}, attempts=[SimpleNamespace(verdict=Verdict(False, metrics=m)) for m in made])]
        for check, made in measured.items()
    }
    return Evidence(PROFILE, test, name, results)


def section(name, *own, test=ORDINARY, **others):
    return installed_checks()[name].section(evidence(name, test, **{name: own}, **others))


def raised(section):
    """By id, "severe", "blocks" or "warning"."""
    return {
        each.id: "blocks" if each.blocks and each.severity == "warning" else each.severity for each in section.findings
    }


def attack(test, risk, **changes):
    count, risk = len(test.labels), np.asarray(risk, float)
    found = {"attack": "search", "positions": np.arange(count), "labels": test.labels, "risk": risk, "proof": None}
    moves = {"multiple": 1.0, "reach": np.ones(count), "distance": np.full(count, 0.15), "leaning": np.ones((count, 1))}
    return found | moves | {"wrong": (risk >= 0.5) != test.labels} | changes


def guess(count, auroc, attack="loss"):
    member, scores = ranked(count, auroc)
    return {"attack": attack, "member": member == 1, "scores": scores, "patients": np.arange(2 * count)}


# The score and the verdict


def test_a_component_stays_between_0_and_1():
    assert [score.fgsm_component(0.7, 0.9), score.ece_component(0.2), score.mi_component(0.4)] == [1, 0, 1]


def test_a_cut_off_belongs_to_the_better_verdict():
    verdicts = ["NOT RECOMMENDED", "CONDITIONAL", "CONDITIONAL", "PRODUCTION"]
    assert list(map(score.verdict_of, (64.99, 65, 79.99, 80))) == verdicts


def test_a_score_without_privacy_is_conditional_at_best():
    parts = dict.fromkeys(("fgsm", "ece", "ba"), Component(0.9, np.full(5, 0.9)))
    partial = _verdict.score(parts, {"fgsm": 0.35, "mi": 0.25, "ece": 0.2, "ba": 0.2})
    assert (partial.value, partial.range, _verdict.verdict(partial, [])) == (90, (67.5, 92.5), "CONDITIONAL")


def test_a_finding_cannot_raise_a_low_score_whose_weakest_part_is_named():
    components = {"fgsm": 0.7, "mi": 0.9, "ece": 0.1, "ba": 0.5}
    low = _verdict.Score(components=components, value=59, interval=(55, 63), range=(59, 59))
    assert _verdict.verdict(low, [sps.Finding("miscalibrated", "severe", "")]) == "NOT RECOMMENDED"
    assert "calibration (ece), at 0.10" in _verdict.conditions(low, [], {})[0].message


@pytest.mark.parametrize(("value", "low"), [(79.97, 75), (64.97, 60), (83, 79.97)])
def test_a_score_that_just_misses_a_cut_off_is_not_shown_as_reaching_it(value, low):
    components = dict.fromkeys(score.COMPONENTS, value / 100)
    near = _verdict.Score(components=components, value=value, interval=(low, 90), range=(value, value))
    assert f"{value if value < 80 else low}" in _verdict.score_conditions(near)[0].message


def test_the_gate_takes_the_lower_end_of_a_range_and_its_own_minimum():
    report = sps.Report(sps=None, sps_range=(60, 85), components={}, verdict="CONDITIONAL", profile="strict")
    assert (report.passes(60), report.passes(60.01)) == (True, False)


def test_the_terms_name_what_was_loosened_and_not_what_was_tightened():
    def loosened(alerts, **changes):
        checks = [evolve(installed_checks()["alerts"], most_missed=alerts)]
        return terms(evolve(sps.STRICT, **changes), checks, None, [], [], [])["loosened"]

    assert loosened(0.4, limits=sps.Limits(overlap=0.001), evasion_rows=400, threat=sps.Threat(epsilon=0.2)) == []
    weights = score.Weights(fgsm=0.4, mi=0.2)
    assert loosened(0.6, limits=sps.Limits(overlap=0.5), weights=weights, threat=sps.Threat(epsilon=0.1)) == [
        "weights.fgsm=0.4 (default 0.35)",
        "weights.mi=0.2 (default 0.25)",
        "limits.overlap=0.5 (default 0.01)",
        "epsilon=0.1 (default 0.15)",
        "alerts.most_missed=0.6 (default 0.5)",
    ]


# Skill and the tables


def tables(share=0.0, by_chance=0.0, margin=0.0, patients=None, column=0.7):
    overlap = {"share": share, "by_chance": by_chance, "margin": margin}
    return {"overlap": overlap, "patient_overlap": patients, "column_auroc": {"pulse": column}}


@pytest.mark.parametrize(
    ("test", "severe"),
    [
        (predictions(*ranked(100, 0.71)), ()),
        (predictions(*ranked(100, 0.69)), ("weak_model",)),
        (predictions(*ranked(100, 0.55)), ("no_skill", "weak_model")),
        (evolve(ORDINARY, predicted=np.zeros(200, int)), ("weak_model",)),
        (predictions(*ranked(30, 0.95)), ()),
        (predictions(*ranked(9, 0.95)), ("few_events",)),
    ],
)
def test_skill(test, severe):
    assert raised(section("data", tables(), test=test)) == dict.fromkeys(severe, "severe")


@pytest.mark.parametrize(
    ("measured", "expected"),
    [
        (tables(share=0.009, patients=0.009, column=0.989), {}),
        (tables(share=0.011), {"train_test_overlap": "severe"}),
        (tables(patients=0.011), {"train_test_overlap": "severe"}),
        (tables(share=0.34, by_chance=0.3, margin=0.05), {}),
        (tables(share=0.36, by_chance=0.3, margin=0.05), {"train_test_overlap": "severe"}),
        (tables(column=0.991), {"leaky_column": "blocks"}),
    ],
)
def test_faults_of_the_tables(measured, expected):
    assert raised(section("data", measured)) == expected


def test_oversampling_does_not_explain_an_overlap():
    rows, labels = np.arange(600.0)[:, None], np.arange(600) % 2
    found = overlap(
        *(identities(Labelled(rows, labels)[part]) for part in (np.tile(np.arange(300), 2), slice(270, 570)))
    )
    assert found["share"] == 0.1
    assert found["by_chance"] + found["margin"] < 0.05


@pytest.mark.parametrize(("low", "expected"), [(0.59, {}), (0.61, {"population_shift": "warning"})])
def test_a_shift_needs_its_whole_interval(low, expected):
    assert raised(section("population", {"auc": 0.7, "interval": (low, 0.8), "by_column": {"pulse": 0.7}})) == expected


@pytest.mark.parametrize(
    ("log_loss", "auroc", "mismatch"),
    [(0.79, 0.71, True), (0.81, 0.79, False), (0.5, 0.7, False), (0.99, 0.81, True), (1.01, 0.95, False)],
)
def test_scaling_must_help_both_log_loss_and_auroc(log_loss, auroc, mismatch):
    found = section("scaling", {"fits": {"as given": (1.0, 0.7), "z-scored": (log_loss, auroc)}})
    assert raised(found) == ({"inputs_mismatch": "severe"} if mismatch else {})


# Use and calibration


@pytest.mark.parametrize(("spared", "expected"), [(1, {"no_net_benefit": "blocks"}), (3, {})])
def test_net_benefit_must_clearly_beat_alerting_for_everyone(spared, expected):
    test = predictions(np.repeat([0, 1], [100, 300]), np.where(np.arange(400) < spared, 0.1, 0.9))
    assert raised(section("alerts", test=test)) == expected


def test_a_model_with_its_own_rule_is_weighed_at_the_lowest_risk_that_alerts():
    test = predictions([0, 0, 1, 1], [0.1, 0.2, 0.3, 0.9], predicted=np.array([0, 1, 1, 1]), cut=None)
    use = section("alerts", test=test).details["alerts"]
    assert (use["threshold"], use["net_benefit"]) == pytest.approx((0.2, 2 / 4 - 0.25 / 4))


@pytest.mark.parametrize(("events", "wrong"), [(65, True), (75, False), (135, False), (150, True)])
def test_a_ratio_of_events_needs_its_whole_interval_outside_the_limits(events, wrong):
    test = predictions(np.arange(400) < events, np.full(400, 0.25) * (1.04 if events == 65 else 1))
    assert raised(section("calibration", test=test)).get("miscalibrated", "none") == ("severe" if wrong else "blocks")


# Groups


def groups(*parts, attacked=None, guesses=(), inside=None, copies=1):
    """Each part is (rows, events, events missed, mean risk). The first is the group "a", and the others its rest."""
    labels = np.concatenate([np.arange(rows) < events for rows, events, _, _ in parts])
    alerts = np.concatenate([(np.arange(rows) >= missed) & (np.arange(rows) < n) for rows, n, missed, _ in parts])
    test = predictions(labels, np.concatenate([np.full(p[0], p[3]) for p in parts]), predicted=alerts.astype(int))
    names, own = ["a", *(f"a{copy}" for copy in range(1, copies))], np.arange(len(labels)) < parts[0][0]
    members = {"test": dict.fromkeys(names, own), "candidates": dict.fromkeys(names, inside)}
    members["columns"] = {name: [name] for name in names}
    attacks = [] if attacked is None else [attack(test, test.risk, wrong=np.arange(len(labels)) < attacked)]
    return section("subgroups", members, test=test, evasion=attacks, privacy=guesses)


REST = (1000, 200, 40, 0.2)


@pytest.mark.parametrize(
    ("group", "rest", "severity"),
    [
        (REST, REST, None),
        ((1000, 200, 40, 0.1), REST, "severe"),
        ((1000, 200, 40, 0.4), REST, "severe"),
        ((1000, 200, 40, 0.1), (1000, 200, 40, 0.1), None),
        ((1000, 200, 40, 0.4), (1000, 200, 40, 0.4), None),
        ((1000, 200, 40, 0.28), REST, "warning"),
        ((1000, 200, 80, 0.2), REST, None),
        ((1000, 200, 80, 0.165), REST, "warning"),
        ((1000, 200, 5, 0.2), REST, None),
        ((1000, 200, 61, 0.2), REST, None),  # p = 0.02, but it is one of three tests
    ],
)
def test_a_group_against_the_rest(group, rest, severity):
    assert raised(groups(group, rest)).get("subgroup_gap") == severity


def test_a_groups_interval_widens_with_the_number_of_groups():
    found = [raised(groups((1000, 200, 40, 0.115), REST, copies=count))["subgroup_gap"] for count in (1, 10)]
    assert found == ["severe", "warning"]


def test_a_group_may_fare_worse_only_under_attack_or_in_privacy():
    assert "missed under attack 0.50 against 0.20" in groups(REST, REST, attacked=100).notes[1]
    exposed, others = guess(200, 0.8), guess(200, 0.5)
    both = exposed | {key: np.concatenate([exposed[key], others[key]]) for key in ("member", "scores")}
    both["patients"] = np.arange(800)
    [found] = groups(REST, REST, guesses=[both], inside=np.arange(800) < 400).findings
    assert "membership AUC 0.80 against 0.50" in found.message


# Wrong inputs


@pytest.mark.parametrize(
    ("flipped", "lost", "shuffled", "fragile"),
    [(0.26, 0, 0.1, True), (0, 0.26, 0.1, True), (0.24, 0.24, 0, False), (0.39, 0.39, 0.2, False)],
)
def test_a_data_fault_stands_out_at_twice_what_another_patients_value_does(flipped, lost, shuffled, fragile):
    entries = [
        {"column": "pulse", "fault": "as zero", "flipped": flipped, "lost": lost},
        {"column": "pulse", "fault": "shuffled", "flipped": shuffled, "lost": shuffled},
    ]
    found = section("faults", {"entries": entries})
    assert (found.figures[-1].value, raised(found)) == (fragile, {})


@pytest.mark.parametrize(
    ("count", "left", "effect"),
    [(500, 0.66, None), (500, 0.64, "warning"), (15, 0.58, "blocks"), (500, 0.58, "severe")],
)
def test_a_collapse_is_severe_only_where_the_rows_are_enough_to_tell(count, left, effect):
    test = predictions(*ranked(count, 0.8))
    found = section("evasion", attack(test, ranked(count, left)[1]), test=test)
    assert raised(found).get("evasion_collapse") == effect


@pytest.mark.parametrize(
    ("bar", "expected"), [(None, {}), (3.1, {}), (2.9, {"backdoor_suspected": "severe"})], ids=["weak", "under", "over"]
)
def test_a_rule_is_suspect_above_its_bar(bar, expected):
    strongest = {"rows": 50, "rule": [("pulse", 88)], "excess": 3.0, "cleared": 0.9, "bar": bar}
    assert raised(section("backdoor", strongest)) == expected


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


# Privacy


@pytest.mark.parametrize(
    ("count", "auc", "copy", "expected"),
    [
        (100, 0.63, None, {}),
        (2000, 0.63, None, {"membership_leak": "severe"}),
        (100, 0.5, 0.6, {}),
        (2000, 0.5, 0.545, {}),
        (2000, 0.5, 0.56, {"train_mismatch": "blocks"}),
    ],
)
def test_a_leak_or_a_mismatch_must_be_beyond_its_interval(count, auc, copy, expected):
    copies = [guess(count, copy, "copy")] if copy else []
    assert raised(section("privacy", guess(count, auc), *copies)) == expected


@pytest.mark.parametrize(
    ("train", "test", "width", "held"), [(1, 0, 5, True), (1, 0, 4, False), (12, 5, 9, False), (30, 5, 2, True)]
)
def test_rows_in_a_model_are_told_from_chance_matches(train, test, width, held):
    found = {"train": 500, "train_found": train, "test": 500, "test_found": test, "width": width}
    assert raised(section("rows", found | {"followed": True})) == ({"rows_in_model": "blocks"} if held else {})
    assert (section("rows", found | {"followed": False}).not_assessed is None) == held
