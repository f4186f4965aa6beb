"""A report that is shared gives no patient away, and a user's text in it never runs."""

import ast
import json
import re
import runpy

import numpy as np
import pandas as pd
import pytest
from attrs import evolve
from hypothesis import given
from hypothesis import strategies as st
from scipy.special import expit
from sklearn.compose import ColumnTransformer
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, StandardScaler
from xgboost import XGBClassifier

import clinical
from superred_claims import sps
from superred_claims.sps._jobs.harden.hardening import _input_ranges
from superred_claims.sps._jobs.harden.source import rebuilding_code
from superred_claims.sps._stats.disclosure import withheld
from superred_claims.sps._subjects.table.threat_template import threat_template

TRAIN, TEST = clinical.invented(600, 1), clinical.invented(600, 2)
NUMBERS = ["lactate", "pulse"]


def risk(rows):
    return expit(1.6 * (rows.lactate - 2) + (rows.pulse - 95) / 25 - 0.5)


def audit_by(levels):
    """`levels` gives each ethnicity's events and other rows; the rest of the test rows are "common"."""
    test = TEST.assign(ethnicity="common")
    for name, counts in levels.items():
        for died, count in zip((1, 0), counts, strict=True):
            test.loc[test.index[(test.died == died) & (test.ethnicity == "common")][:count], "ethnicity"] = name
    train, columns = TRAIN.assign(ethnicity="common"), [*NUMBERS, "ethnicity", "died"]
    return sps.audit(risk, train[columns], test[columns], label="died", threshold=0.5, profile=clinical.BRIEF)


@pytest.mark.parametrize(
    ("levels", "groups"),
    [
        ({"samoan": (1, 0), "black": (60, 90)}, {"common": 449, "black and rarer groups": 151}),
        ({"samoan": (1, 9), "tongan": (2, 0), "black": (60, 90)}, {"common": 438, "black": 150, "all others": 12}),
        ({"samoan": (0, 1)}, {"common and rarer groups": 600}),
        (
            {"irish": (3, 40), "black": (60, 90), "asian": (70, 90)},
            {"common": 247, "irish": 43, "black": 150, "asian": 160},
        ),
    ],
)
def test_no_small_count_of_a_group_is_shown_or_can_be_worked_out(levels, groups):
    report = audit_by(levels)
    assert not re.search("samoan|tongan", json.dumps(report.to_dict()) + sps.to_html(report))
    if "subgroups" not in report.details:
        _, table, _ = next(each for each in report.sections if each.name == "subgroups").section.tables
        assert [row["Group"] for row in table.rows] == [f"ethnicity {name}" for name in groups]
        return
    shown = report.details["subgroups"]
    assert {name: each["rows"] for name, each in shown.items()} == {f"ethnicity {k}": v for k, v in groups.items()}
    counts = [[each["events"], each["rows"] - each["events"]] for each in shown.values() if each["events"] is not None]
    left = np.array([TEST.died.sum(), (1 - TEST.died).sum()]) - np.sum(counts, axis=0)
    missed = [each["events"] * each["missed_events"] for each in shown.values() if each["missed_events"] is not None]
    missed_left = TEST.died.sum() * (1 - report.details["alerts"]["caught"]) - sum(missed)
    with_alarms = [each for each in shown.values() if each["false_alarms"] is not None]
    alarms = [(each["rows"] - each["events"]) * each["false_alarms"] for each in with_alarms]
    alarms.append((1 - TEST.died).sum() * report.details["alerts"]["false_alarms"] - sum(alarms))
    assert not [count for count in [*np.ravel(counts), *left, *missed, missed_left, *alarms] if 0.5 < count < 10.5]
    for each in shown.values():
        assert (each["alert_rate"] is None) == (None in (each["missed_events"], each["false_alarms"]))
    assert shown[next(name for name in shown if "common" in name)]["events"] > 10


@given(st.lists(st.tuples(st.integers(0, 30), st.integers(0, 30)), min_size=1, max_size=6))
def test_what_is_withheld_never_adds_up_to_a_small_count(cells):
    hidden = withheld({str(number): each for number, each in enumerate(cells)})
    shown = [each for number, each in enumerate(cells) if str(number) not in hidden]
    if shown:
        left = np.sum(cells, axis=0) - np.sum(shown, axis=0)
        assert not [count for count in [*np.ravel(shown), *left] if 1 <= count <= 10]
    if all(count == 0 or count > 10 for count in np.ravel(cells)):
        assert not hidden


def test_a_rare_level_is_named_in_neither_the_ranges_nor_the_threat_file():
    train = TRAIN.assign(ward=["burns"] * 10 + ["eyes"] * 11 + ["icu"] * 579, pulse=TRAIN.pulse.mask(TRAIN.index < 2))
    subject = sps.prepare(lambda rows: expit(rows.lactate - 2), train, TEST, label="died")
    ranges = _input_ranges(sps.Setup(subject, clinical.BRIEF))
    assert ranges["ward"] == {"values": ["eyes", "icu"], "may_be_missing": False, "rarer_values": True}
    template = threat_template(train)
    assert '"icu", "eyes", levels too rare to name.' in template
    assert ("burns" in template, "0.3%" in template) == (False, False)


class Quoting(LogisticRegression):
    """Its errors quote a row, as validators do."""

    def fit(self, X, y):
        if len(X) < len(TRAIN):
            raise ValueError(f"bad row: patient {X.iloc[0].to_dict()}")
        return super().fit(X, y)

    def predict_proba(self, X):
        if self.tol == 1e-5 and (X.pulse % 1 != 0).any():
            raise ValueError(f"bad row: patient {X.iloc[0].to_dict()}")
        return super().predict_proba(X)


@pytest.mark.parametrize(("tol", "verdict"), [(1e-5, "INCONCLUSIVE"), (1e-4, "CONDITIONAL")])
def test_a_models_own_error_reaches_the_terminal_and_no_file(tmp_path, tol, verdict):
    train, test = (table.assign(pulse=table.pulse + (table.index == 0) * 0.0) for table in (TRAIN, TEST))
    model = Quoting(tol=tol).fit(train[NUMBERS], train.died)
    subject = sps.prepare(model, train, test, label="died")
    with pytest.warns(UserWarning, match="bad row: patient {'lactate'"):
        report = sps.run(subject, evolve(clinical.BRIEF, refits=4), store=tmp_path / "audit.db")
    written = json.dumps(report.to_dict()) + sps.to_html(report)
    assert "only the terminal shows it" in written
    assert "bad row" not in written
    assert b"patient {'lactate'" not in b"".join(path.read_bytes() for path in tmp_path.iterdir())


HOSTILE = [
    "Death (coding: 1=yes)",
    "a coding: utf-7 +AAo-open('RAN','w')#",
    "x'], open('RAN', 'w'), ['\n\r\0\u202e\"\"\"",
]


@pytest.mark.parametrize("name", HOSTILE)
def test_a_name_is_only_ever_a_literal_in_the_rebuilding_code(tmp_path, monkeypatch, name):
    monkeypatch.chdir(tmp_path)
    table = TRAIN[NUMBERS].set_axis(["lactate", name], axis=1)
    scale = ColumnTransformer([("scaled", StandardScaler(), table.columns)])
    model = make_pipeline(scale, LogisticRegression(class_weight={np.int64(0): 1, np.int64(1): 2}))
    (tmp_path / "rebuild.py").write_text(rebuilding_code(model, name), encoding="utf-8")
    names = runpy.run_path("rebuild.py", {"X": table, "y": TRAIN.died})
    assert (names["Y_IS"], (tmp_path / "RAN").exists()) == (name, False)
    np.testing.assert_array_equal(
        names["model"].predict_proba(table), model.fit(table, TRAIN.died).predict_proba(table)
    )


@pytest.mark.parametrize(
    "model",
    [
        XGBClassifier(**{"a=open('RAN'), b": 1}),
        FunctionTransformer(lambda rows: rows),
        FunctionTransformer(kw_args={"names": pd.DataFrame(columns=["open('RAN')"]), "part": slice(1, None)}),
    ],
)
def test_what_is_no_literal_is_not_written_as_code(model):
    calls = [node.func for node in ast.walk(ast.parse(rebuilding_code(model))) if isinstance(node, ast.Call)]
    assert {getattr(each, "id", "fit") for each in calls} <= {type(model).__name__, "FILL_IN", "slice", "fit"}


def test_a_threat_file_names_no_level_that_a_few_patients_hold_in_many_rows(superred, tmp_path):
    stay = np.repeat(np.arange(100), 12)
    table = pd.DataFrame(
        {"stay_id": stay + 500, "ward": np.where(stay < 4, "burns", np.where(stay % 2, "icu", "medical"))}
    )
    table.to_csv(tmp_path / "train.csv", index=False)
    by_patient, by_row = (
        superred("threat", "--train", tmp_path / "train.csv", *more).out for more in ([], ["--patient=none"])
    )
    assert ("icu" in by_patient, "burns" in by_patient, "burns" in by_row) == (True, False, True)
