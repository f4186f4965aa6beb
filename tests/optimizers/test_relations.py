"""Relations between columns: in a region, for the attackers, and in an audit."""

import numpy as np
import pandas as pd
import pytest
from attrs import evolve
from hypothesis import given
from hypothesis import strategies as st
from scipy.optimize import linprog
from scipy.special import expit
from sklearn.linear_model import LogisticRegression

from clinical import QUICK
from superred import InputError
from superred.tabular.goals import Region, Relation
from superred_claims import sps


def pressures(rows, **fields):
    return evolve(Region.around(np.array(rows, float), 30), relations=(Relation(0, 1, 10),), **fields)


@pytest.mark.parametrize(
    ("row", "point", "is_legal"),
    [
        ([120, 80], [100, 90], True),
        ([120, 80], [100, 91], False),
        ([85, 80], [95, 90], True),  # it began nearer than the gap
        ([85, 80], [94, 90], False),
        ([np.nan, 80], [np.nan, 110], True),
    ],
)
def test_a_point_that_breaks_a_relation_is_outside_the_region(row, point, is_legal):
    assert pressures([row]).contains(np.array([point], float)).tolist() == [is_legal]


def test_only_as_much_of_a_move_is_taken_back_as_is_needed():
    assert pressures([[120, 80]]).project(np.array([[90.0, 110.0]])).tolist() == [[105, 95]]


@given(st.integers(0, 10_000), st.booleans())
def test_any_point_projects_into_a_chain_of_relations(seed, is_whole):
    rng = np.random.default_rng(seed)
    rows = np.rint(rng.normal([120, 95, 80], 10, (20, 3)))
    region = evolve(Region.around(rows, 25), relations=(Relation(0, 1, 5), Relation(1, 2)), whole=np.full(3, is_whole))
    assert region.contains(region.project(rows + rng.normal(0, 30, rows.shape))).all()


def ward(count, seed):
    rng = np.random.default_rng(seed)
    low, pulse = rng.normal(80, 10, count), rng.uniform(10, 30, count)
    return pd.DataFrame({"systolic": low + pulse, "diastolic": low, "died": rng.random(count) < expit(4 - pulse / 4)})


TRAIN, TEST = ward(300, 0), ward(80, 1)
MODEL = LogisticRegression().fit(TRAIN[["systolic", "diastolic"]], TRAIN.died)


def audited(above, **options):
    free = {"tolerance": 8, "min": 0, "max": 300}
    threat = sps.Threat(columns={"systolic": sps.Rule(above=above, **free), "diastolic": sps.Rule(**free)})
    return sps.audit(MODEL, TRAIN, TEST, label="died", threat=threat, profile=QUICK, **options)


def test_the_attack_reaches_the_optimum_of_a_linear_programme_and_the_proof_says_what_it_ignored():
    report, alerts = audited({"Diastolic": 10}), []
    for row in TEST[~TEST.died].itertuples():
        bounds = [(cell - 8, cell + 8) for cell in (row.systolic, row.diastolic)]
        alerts.append(MODEL.intercept_[0] - linprog(-MODEL.coef_[0], [[-1, 1]], [-10], bounds=bounds).fun > 0)
    assert not report.unmeasured
    assert report.evasion["false_alarms"] == pytest.approx(np.mean(alerts), abs=0.02)
    assert report.evasion["rows_solved"] < report.evasion["rows"]
    assert any("The proofs ignore them" in note for note in report.notes)


def test_the_judge_refuses_an_attacker_that_ignores_a_relation():
    class Heedless:
        def attack(self, session):
            region = session.goal.region
            session.attempt({"features": np.column_stack([region.lower[:, 0], region.upper[:, 1]])})

    assert "outside the threat model" in str(audited("diastolic", replace={"fgsm": Heedless}).unmeasured)


@pytest.mark.parametrize(
    ("above", "said"), [({"diastolic": 15}, "does not hold"), ("mean", "unknown column"), ("systolic", "two different")]
)
def test_a_relation_that_cannot_be_meant_is_refused(above, said):
    with pytest.raises(InputError, match=said):
        audited(above)


@pytest.mark.parametrize("radius", [np.nan, -1])
def test_a_filled_cell_needs_a_radius(radius):
    with pytest.raises(InputError, match="nanstd"):
        Region.around(np.array([[1.0, 2.0]]), np.array([1, radius]))
    assert Region.around(np.array([[1.0, np.nan]]), np.array([1, radius])).movable.tolist() == [[True, False]]
