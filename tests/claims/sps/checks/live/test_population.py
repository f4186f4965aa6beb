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
    of_age = [[id for id, column in each if column == "age"] for each in found(report)]
    assert of_age == [[]] * 4 + [["population_shift"]] * 2
    assert [round(check(report, "population", n)["details"]["median_moves"]["age"], 1) for n in (4, 5)] == [1.3, 1.6]
