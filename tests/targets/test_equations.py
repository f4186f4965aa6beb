"""Equations and points scores, typed as TOML."""

import math

import numpy as np
import pandas as pd
import pytest

from clinical import BRIEFLY, as_flags, invented
from superred import InputError
from superred_claims import sps
from superred_targets.classifier.adapters import adapt

# The Framingham general cardiovascular risk for women, over 10 years.
FRAMINGHAM = """
link = "cox"
baseline_survival = 0.95012
intercept = -26.1931
[terms]
age = { coefficient = 2.32888, log = true }
cholesterol = { coefficient = 1.20904, log = true }
hdl = { coefficient = -0.70833, log = true }
sbp = [{ coefficient = 2.76157, log = true }, { coefficient = 0.06106, log = true, times = "treated" }]
smoker = 0.52873
diabetes = 0.69154
"""
POINTS = """
name = "Ward score"
link = "none"
[terms]
pulse.bands = { "<= 50" = 1, ">= 131" = 3, ">= 91" = 1, ">= 111" = 2 }
lactate.bands = { "> 2" = 2 }
smoker.levels = { 0 = 0, 1 = 1 }
"""


@pytest.fixture
def typed(tmp_path):
    def write(text, encoding="utf-8"):
        (tmp_path / "score.toml").write_text(text, encoding=encoding)
        return tmp_path / "score.toml"

    return write


def test_framingham_gives_the_risk_of_its_formula(typed):
    woman = {"age": 61, "cholesterol": 180, "hdl": 47, "sbp": 124, "smoker": 1, "diabetes": 0}
    untreated, treated = adapt(sps.load_model(typed(FRAMINGHAM))).probabilities(
        pd.DataFrame(woman | {"treated": [0, 1]})
    )
    assert untreated == pytest.approx(0.1048, abs=5e-5)
    total = np.log([61, 180, 47, 124]) @ [2.32888, 1.20904, -0.70833, 2.82263] + 0.52873
    assert treated == pytest.approx(1 - 0.95012 ** math.exp(total - 26.1931))


@pytest.mark.parametrize(
    ("term", "cells", "added"),
    [
        (
            '{ bands = { "<= 8" = 3, "< 12" = 1, "≥ 25" = 4, "> 20" = 2 } }',
            [8, 8.1, 12, 20, 21, 25],
            [3, 1, 0, 0, 2, 4],
        ),
        ('{ bands = { "< 0.5" = 1, else = 5 }, fill = 0 }', [0.4, 0.5, None], [1, 5, 1]),
        ("{ levels = { true = 2, false = -1 } }", [1.0, 0.0], [2, -1]),
        ('{ levels = { 01 = 2, 1 = 3, None = 4 }, fill = "None" }', ["01", "1", "None", None], [2, 3, 4, 4]),
        ("{ coefficient = 2, min = 10, max = 40, divide = 10, center = 2, power = 2 }", [0, 20, 90], [2, 0, 8]),
        ("{ coefficient = 2, divide = 2, log = true, center = 1 }", [2], [-2]),
        ('{ coefficient = 3, times = { column = "x", bands = { "> 1" = 2 } } }', [1, 5], [0, 30]),
    ],
)
def test_each_kind_of_term_adds_what_it_says(typed, term, cells, added):
    model = sps.load_model(typed(f'link = "none"\n[terms]\nx = {term}'))
    assert adapt(model).scores(pd.DataFrame({"x": cells})).tolist() == added


@pytest.mark.parametrize("encoding", ["utf-8", "utf-16", "cp1252"])
def test_a_points_score_is_audited_with_proofs(typed, superred, tmp_path, encoding):
    table = invented(200)
    table["points"] = np.digitize(table.pulse, [91, 111, 131]) + (table.pulse <= 50) + 2 * (table.lactate > 2)
    table["points"] += table.smoker
    path = typed(f"{POINTS}# façade", encoding)
    subject = sps.prepare(path, None, table, label="died", score=True, threshold=3, risk="points")
    np.testing.assert_array_equal(subject.predicted, table.points >= 3)
    assert subject.target().internals.explains(subject.test.rows, subject.risk)
    if encoding == "utf-8":
        flags = [*as_flags(table, tmp_path), *BRIEFLY]
        assert superred("audit", path, *flags, "--score", "--threshold", 3, "--risk", "points").status == 0
        assert "--score" in superred("audit", path, *flags).err


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("[terms]\nage = 1", "link, above"),
        ('link = "logit"\nintercpt = 1\n[terms]\nage = 1', "unknown key 'intercpt'"),
        ('link = "logit"\n[terms]\nage = { coeficient = 1 }', "age.*unknown key 'coeficient'; did you mean"),
        ('link = "logit"\n[terms]\nnum.co = 1', "a dot needs quotes"),
        ('link = "logit"\n[terms]\nage = 1\nintercept = 2', "above \\[terms\\]"),
        ('link = "logit"\n[terms]\nage = "__import__(1)"', "age.*must be a number"),
        ('link = "logit"\n[terms]\nage = nan', "finite"),
        ('link = "logit"\n[terms]\nage = 0,5', "not valid TOML"),
        ('link = "logit"\n[terms]\nage = { log = true }', "give a coefficient"),
        ('link = "logit"\n[terms]\nage = { bands = { "40-60" = 1 } }', "write a band"),
        ('link = "logit"\n[terms]\nage = { bands = { "> 40" = 1, "< 60" = 2 } }', "overlaps"),
        ('link = "logit"\n[terms]\nage = { bands = { "> 40" = 1 }, log = true }', "do not go together"),
        ('link = "logit"\n[terms]\nsex = { levels = { 1 = 1, true = 2 } }', "twice"),
        ('link = "cox"\n[terms]\nage = 1', "baseline_survival"),
        ('link = "logit"', "terms is missing"),
    ],
)
def test_a_faulty_file_is_refused_with_the_cause(typed, text, cause):
    with pytest.raises(InputError, match=cause):
        sps.load_model(typed(text))


@pytest.mark.parametrize(
    ("term", "cause"),
    [
        ("albumin = 1", "'albumin' has blanks"),
        ("ward = 1", "holds text"),
        ("ward.levels = { icu = 1, medical = 0 }", "'surgical', which is not among"),
        ("smoker = { coefficient = 1, log = true }", "undefined"),
    ],
)
def test_a_cell_that_the_equation_does_not_cover_is_never_taken_for_zero(typed, term, cause):
    with pytest.raises(InputError, match=cause):
        sps.prepare(typed(f'link = "logit"\n[terms]\n{term}'), None, invented(60), label="died")
