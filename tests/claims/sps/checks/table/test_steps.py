"""The effect of one wrong item."""

import numpy as np
import pytest

from builders import large_ward
from builders.large_ward import ITEMS, checklist, effects, status
from superred_claims import sps


def test_a_checklist_gets_a_whole_audit_and_the_exact_effect_of_one_wrong_step():
    report = sps.audit(checklist, ITEMS[:2400], ITEMS[2400:], label="died", threshold=0.3, profile=large_ward.PROFILE)
    assert (report.verdict, report.sps, status(report, "evasion")) == ("CONDITIONAL", None, "not assessed")
    assert effects(report) == {"narrow_threat": "blocks"}
    caught = ITEMS[2400:].query("died == 1")[lambda rows: checklist(rows) >= 0.3]
    lower = [
        checklist(caught.assign(**{name: (caught[name] - 1).clip(lower=0)})) for name in ("cough", "fever", "grade")
    ]
    assert report.details["steps"]["silenced"] == pytest.approx((np.min(lower, axis=0) < 0.3).mean())
