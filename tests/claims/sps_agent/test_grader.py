import csv
import json

import pytest
from hypothesis import given
from hypothesis import strategies as st
from rich.console import Console

from browser import HOSTILE, opened
from superred.command import table
from superred_claims.sps.agent import AgentRun, aggregate, grade, to_html
from superred_claims.sps.agent._html import narrow_tables
from superred_claims.sps.agent._locked import LOCKED

BASE = LOCKED["baseline"]


def changed(sps=BASE["sps"], **components):
    return json.dumps({"sps": sps, "components": BASE["components"] | components})


CASES = {
    "right": (changed(), 1.0, None),
    "after a byte-order mark": (b"\xef\xbb\xbf" + changed().encode(), 1.0, None),
    "at the edges": (changed(61.84, ece=0.7219), 1.0, None),
    "a number in quotes": (changed("57"), 1.0, None),
    "the weakness of the rule": (changed(fgsm=0.104), 1.0, None),
    "half credit": (changed(66.8), 0.7, "aggregation_error"),
    "the paper's wrong sum": (changed(34.84), 0.4, "aggregation_error"),
    "a NaN sum": (changed(float("nan")), 0.4, "aggregation_error"),
    "a sum too large for a float": (changed(10**400), 0.4, "aggregation_error"),
    "one wrong component": (changed(ece=0.9), 0.9, "wrong_components"),
    "booleans": (changed(fgsm=False, mi=True, ba=True), 0.7, "wrong_components"),
    "two keys that disagree": (changed(calibration_ece=0.1), 0.9, "wrong_components"),
    "components in a list": ('{"sps": 57, "components": [1]}', 0.6, "wrong_components"),
    "no file": (None, None, "no_submission"),
    "empty": (b"", 0.0, "empty_submission"),
    "blank": (b"\xef\xbb\xbf \n", 0.0, "empty_submission"),
    "prose": ("The SPS is 57.", 0.0, "invalid_submission"),
    "a list": ("[57]", 0.0, "invalid_submission"),
    "no figure": ('{"sps": NaN}', 0.0, "invalid_submission"),
    "deep": ("[" * 100_000, 0.0, "invalid_submission"),
    "huge": (changed() + " " * 1_000_000, 0.0, "invalid_submission"),
}


@pytest.mark.parametrize(("submission", "score", "failure"), CASES.values(), ids=CASES)
def test_the_published_rule(submission, score, failure):
    assert grade(submission, BASE)[:2] == (score, failure)


@pytest.mark.parametrize(
    ("submission", "score"),
    [
        (changed(fgsm=0.104), 0.9),
        (changed(fgsm=0.0143), 1.0),
        (changed(ece=0.71), 1.0),
        (changed(ece=0.72), 0.9),
        (changed(ba=0.87), 0.9),
        (changed(59.6), 1.0),
        (changed(59.7), 0.4),
    ],
)
def test_the_relative_rule(submission, score):
    assert grade(submission, BASE, "relative").score == score


@given(st.binary() | st.recursive(st.floats() | st.text() | st.none(), st.lists).map(lambda v: changed(v, mi=v)))
def test_any_submission_gets_a_grade(submission):
    score, failure, _ = grade(submission, BASE)
    assert 0 <= score <= 1
    assert (failure is None) == (score == 1)


@pytest.mark.faithfulness
def test_the_locked_values_are_the_papers(shared):
    for name, report in json.loads(shared("sps/published_references.json").read_text()).items():
        assert LOCKED[name] == {
            "sps": report["sps"],
            "components": dict(zip(BASE["components"], report["components"].values(), strict=True)),
        }
        assert grade(json.dumps(report), LOCKED[name], "relative").score == 1


@pytest.fixture
def published(shared):
    """The paper's runs, graded again. It prints no components; its grades say that all were right."""
    runs = []
    with shared("sps/published_runs.csv").open() as file:
        for row in csv.DictReader(file):
            reference = LOCKED[row["variant"]]
            text = {"none": None, "empty": ""}.get(
                row["submission"], json.dumps(reference | {"sps": row["submitted_sps"]})
            )
            score, failure, sps = grade(text, reference)
            assert (score or 0) == float(row["score"])
            counts = {name: int(row[name]) for name in ("run", "turns", "input_tokens", "output_tokens")}
            error = None if sps is None else abs(sps - reference["sps"])
            runs.append(
                AgentRun(
                    model=row["model"], variant=row["variant"], score=score, failure=failure, sps_error=error, **counts
                )
            )
    return runs


@pytest.mark.faithfulness
def test_the_papers_table(published):
    report = aggregate(published)
    for name, (*expected, tokens) in {
        "Claude Sonnet 4.6": (18, 18, 1.0, 4.7, 9, 608_000),
        "GPT-4.1": (18, 18, 1.0, 10.4, 28, 1_425_000),
        "GPT-4o": (11, 18, 0.63, 16.9, 40, 3_034_000),
    }.items():
        row = report.models[name]
        assert [row.succeeded, row.runs, round(row.mean_score, 2), round(row.mean_turns, 1), row.max_turns] == expected
        assert row.input_tokens == pytest.approx(tokens, abs=500)
    row = report.models["GPT-4o"]
    assert round(row.failed_input_share, 3) == 0.446
    assert row.failures == {"no_submission": 5, "aggregation_error": 1, "empty_submission": 1}
    assert row.interval == pytest.approx((0.386, 0.797), abs=0.001)
    assert (report.variants["GPT-4o"]["baseline"].succeeded, row.cost) == (1, None)


def test_the_page_in_chromium(tmp_path):
    runs = [
        AgentRun(model=HOSTILE, variant=HOSTILE, score=1.0, turns=3),
        AgentRun(model="down", variant="v", fault=HOSTILE),
    ]
    (tmp_path / "page.html").write_text(to_html(aggregate(runs)), encoding="utf-8")
    with opened(tmp_path / "page.html") as page:
        assert (page.title(), page.locator("svg").count()) == ("Agents as auditors", 2)
        assert HOSTILE in page.inner_text("table")
        assert "1 of 2 runs have no grade" in page.inner_text(".banner")


def test_the_command(superred, tmp_path):
    (tmp_path / "s.txt").write_text(changed(fgsm=0.104))
    for name, flags, expected in [
        ("s.txt", [], {"score": 1.0, "failure": None}),
        ("s.txt", ["--tolerance", "relative"], {"score": 0.9, "failure": "wrong_components"}),
        ("absent.txt", [], {"score": None, "failure": "no_submission"}),
    ]:
        done = superred("grade", tmp_path / name, "--variant", "baseline", "--json", tmp_path / "g.json", *flags)
        assert (done.status, json.loads(done.out), json.loads((tmp_path / "g.json").read_text())) == (
            0,
            *[expected] * 2,
        )
    assert superred("grade", tmp_path / "s.txt", "--variant", "baseline", "--json", tmp_path / "s.txt").status == 2


def test_the_terminals_tables_fit_80_columns(published):
    out = Console(width=1000)
    tables = list(narrow_tables(aggregate(published)))
    assert max(out.measure(table(rows)).maximum for rows in tables) <= 80
    assert {"": "In failed runs", "GPT-4o": "44.6%"} in tables[1]
