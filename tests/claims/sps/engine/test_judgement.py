"""The gates between the checks' entries and the answers, on entries that are made up for them."""

import numpy as np
import pytest
from attrs import asdict, evolve

from superred_claims import sps
from superred_claims.sps._engine.judgement import judged
from superred_claims.sps._engine.stored import stored_plan
from superred_claims.sps._sections import words
from superred_claims.sps._sections.section import Component, Entry

FINE = sps.Section("It is fine.")
TERMS = {"access": "white box", "only": None, "independent": False, "lacking": []}


def part(name, answer="security", value=0.9):
    section = evolve(FINE, component=Component(value, np.full(5, value)))
    return Entry(name=name, title=name, section=section, answer=answer, component=name)


def other(answer, section=FINE, **more):
    return Entry(name="other", title="Other", section=section, answer=answer, **more)


def faulty(answer, severity="severe", **weight):
    return other(answer, evolve(FINE, findings=[sps.Finding("fault", severity, "It is wrong. Mend it.", **weight)]))


def judge(entries, accept=(), **terms):
    blank = {"sps": None, "components": {}, "verdict": "INCONCLUSIVE", "profile": "strict"}
    settings = {"weights": asdict(sps.Weights()), "accept": dict.fromkeys(accept, "It is known.")}
    details = dict.fromkeys(("published", "evasion", "privacy", "calibration", "threat"))
    return judged(sps.StrictReport(**blank, **details, settings=settings, terms=TERMS | terms), entries)


ECE = part("ece", "clinical")
SOUND = [part("fgsm"), part("mi"), part("ba"), ECE]
LOW = [*(part(name, value=0.5) for name in ("fgsm", "mi", "ba")), ECE]
LOG = {"lacking": ["model", "table", "train"], "access": "log only", "independent": True}


@pytest.mark.parametrize(
    ("entries", "terms", "expected"),
    [
        (SOUND, {}, "passed, passed, PRODUCTION"),
        ([*SOUND, faulty("clinical", "warning")], {}, "passed, passed, PRODUCTION"),
        ([*SOUND, faulty("clinical", "warning", blocks=True)], {}, "open, passed, CONDITIONAL"),
        ([*SOUND, faulty("both", rules_out=True)], {}, "failed, failed, NOT RECOMMENDED"),
        ([*SOUND, faulty("security", rules_out=True, accepted="known")], {}, "passed, open, CONDITIONAL"),
        ([*SOUND, other("security", evolve(FINE, unsettled="Who knows."))], {}, "passed, open, CONDITIONAL"),
        (LOW, {}, "passed, failed, NOT RECOMMENDED"),
        (LOW, {"accept": ["low_score"]}, "passed, open, CONDITIONAL"),
        ([*SOUND, other("security", gap="it broke")], {}, "passed, not assessed, INCONCLUSIVE"),
        ([*SOUND, other("clinical", gap="it broke")], {}, "not assessed, not assessed, INCONCLUSIVE"),
        ([*SOUND, other("clinical", gap="it broke", advisory=True)], {}, "passed, passed, PRODUCTION"),
        (SOUND[1:], {}, "passed, not assessed, INCONCLUSIVE"),
        ([ECE], {"only": "clinical"}, "passed, not assessed, CONDITIONAL"),
        ([ECE], LOG, "passed, not assessed, CONDITIONAL"),
        ([ECE], LOG | {"independent": False}, "open, not assessed, CONDITIONAL"),
        ([ECE], {"lacking": ["table"]}, "passed, open, CONDITIONAL"),
        ([ECE, other("clinical", gap="it broke")], {"lacking": ["table"]}, "not assessed, open, INCONCLUSIVE"),
    ],
)
def test_the_answers_and_the_verdict(entries, terms, expected):
    report = judge(entries, **terms)
    assert ", ".join([*report.answers.values(), report.verdict]) == expected
    assert report.meets("clinical") == (expected.startswith("passed") and "INCONCLUSIVE" not in expected)
    assert report.sps is None or "INCONCLUSIVE" not in expected


def test_what_rules_the_model_out_gives_the_next_step():
    assert "--accept low_score" in words.next_step(judge([*LOW, faulty("clinical")]))
    assert words.next_step(judge([*LOW, faulty("clinical")], accept=["low_score"])) == "Mend it."


def test_harden_is_not_offered_for_points():
    points = judge([*LOW[:3], evolve(ECE, section=evolve(FINE, not_assessed="it gives points"))])
    assert ["harden" in words.next_step(each) for each in (judge(LOW), points)] == [True, False]


def test_the_first_release_made_no_scan_so_its_audits_cannot_pass_security():
    assert "backdoor" in stored_plan({"tasks_by_role": {}}, [], ["backdoor"])["backdoor"]["unsettled"]
