"""A change in the patients over time."""

import pandas as pd
import pytest
from sklearn.linear_model import LogisticRegression

from builders.live_log import check, found, monitor


@pytest.mark.slow
def test_the_change_of_age_in_the_covid_tests_is_a_shift(shared):
    table = pd.read_csv(shared("clinical/covid_testing.csv.gz")).query("result != 'invalid'")
    names, early = ["age", "drive_thru_ind", "orderset"], table[table.pan_day < 28]
    model = LogisticRegression().fit(early[names], early.result)
    log = table[table.pan_day >= 28].assign(risk=lambda t: model.predict_proba(t[names])[:, 1])
    report = monitor(log, early, model, at="pan_day", every=14, label="result", threshold=0.05)
    of_age = [[id for id, column in each if column == "age" and id != "subgroup_gap"] for each in found(report)]
    assert of_age == [[]] * 3 + [["population_shift"]] * 3
    spread = early.age[early.age <= 3 * early.age.quantile(0.95)].std(ddof=0)  # the 5th percentile is 0
    moved = (log.age[log.pan_day >= 98].median() - early.age.median()) / spread
    assert check(report, "population")["details"]["median_moves"]["age"] == pytest.approx(moved, abs=1e-3)
