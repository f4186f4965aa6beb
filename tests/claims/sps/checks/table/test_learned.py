"""What a model has learned, and how stable its decisions are."""

import numpy as np
import pytest
from attrs import evolve
from scipy.special import expit
from sklearn.linear_model import LogisticRegression
from sklearn.tree import DecisionTreeClassifier

from builders import large_ward
from builders.large_ward import NUMBERS, TEST, TRAIN, truth


def learned(model, test=TEST):
    report = large_ward.audit("learned", model=model, train=None, test=test)
    assert report.findings == ()
    return next(each.section for each in report.sections if each.name == "learned")


def test_the_leading_columns_are_plotted_with_their_true_slopes():
    section = learned(truth)
    assert [plot.x_label for plot in section.plots] == ["lactate", "pulse"]
    values, percents = np.array(section.plots[0].series[0].points).T
    assert np.polyfit(values, np.log(percents / (100 - percents)), 1)[0] == pytest.approx(1.5, abs=0.01)
    assert section.details["learned"]["questions"] == []


@pytest.mark.parametrize(("slope", "is_asked"), [(0.5, False), (1.1, True)])
def test_a_risk_that_rises_and_then_falls_is_put_to_a_clinician(slope, is_asked):
    section = learned(lambda rows: expit(rows.lactate.clip(upper=1.2) - slope * (rows.lactate - 1.2).clip(lower=0) - 1))
    assert ("rises with 'lactate'" in section.summary) == is_asked


@pytest.mark.parametrize(("odds_ratio", "is_asked"), [(18, False), (22, True)])
def test_an_item_that_decides_alone_is_put_to_a_clinician(odds_ratio, is_asked):
    test = TEST.assign(palliated=np.arange(len(TEST)) % 9 == 0).astype({"palliated": int})
    section = learned(lambda rows: expit(rows.pulse + np.log(odds_ratio) * rows.palliated - 2), test)
    assert (f"'palliated' alone multiplies the odds by {odds_ratio}" in section.summary) == is_asked


def test_a_tree_on_few_rows_is_unstable_and_a_regression_is_not():
    def changed(model, train):
        model.fit(train[NUMBERS], train.died)
        report = large_ward.audit(
            "privacy", "stability", model=model, train=train, profile=evolve(large_ward.PROFILE, refits=4)
        )
        return report.details["stability"]["changed"]

    other = DecisionTreeClassifier(random_state=0).fit(TEST[NUMBERS][:800], TEST.died[:800])
    tree = DecisionTreeClassifier(random_state=0).fit(TRAIN[NUMBERS][:150], TRAIN.died[:150])
    by_hand = np.mean(tree.predict(TEST[NUMBERS][800:]) != other.predict(TEST[NUMBERS][800:]))
    assert changed(DecisionTreeClassifier(random_state=0), TRAIN[:150]) == pytest.approx(by_hand, abs=0.05)
    assert changed(LogisticRegression(), TRAIN) < 0.05


def test_reviewed_charts_stand_for_the_unread_ones_in_the_plots():
    unread = (truth(TEST) < 0.25) & (TEST.index % 10 > 0)
    test = TEST.assign(died=TEST.died.mask(unread))
    report = large_ward.audit("learned", train=None, test=test, blank_label="unreviewed")
    [plot, _] = next(each.section.plots for each in report.sections if each.name == "learned")
    values, percents = np.array(plot.series[0].points).T
    assert np.polyfit(values, np.log(percents / (100 - percents)), 1)[1] == pytest.approx(-1.5, abs=0.25)
