"""Two audits side by side."""

import json
import re

import pytest
from scipy.special import expit, logit

from builders import known_risk, large_ward
from builders.known_risk import fit
from builders.large_ward import of_log, truth
from clinical import scaled_logistic
from superred_claims import sps
from superred_claims.sps._jobs.compare import compare_audits


@pytest.mark.parametrize(
    ("changes", "said"), [({"threat": sps.Threat(epsilon=0.1)}, "threat models"), ({"refits": 0}, "lira")]
)
def test_audits_on_other_terms_cannot_be_compared(superred, tmp_path, changes, said):
    for name, settings in (("a", {"refits": 4}), ("b", {"refits": 4} | changes)):
        (tmp_path / name).write_text(json.dumps(known_risk.audit(fit(scaled_logistic()), **settings).to_dict()))
    for pair, status in (("ab", 1), ("ba", 0)):
        run = superred("compare", *(tmp_path / name for name in pair), "--fail-on-regression")
        assert (run.status, bool(re.search(f"cannot be compared: .*{said}", run.out))) == (status, True)
        assert run.out.startswith("B fails the comparison with A." if status else "No regression was seen.")
    assert "cannot be compared" not in superred("compare", tmp_path / "a", tmp_path / "a").out


# The clinician's question


def test_a_sure_loss_on_the_same_rows_is_a_regression():
    old, new = (
        of_log(expit(logit(truth(large_ward.TEST)) + noise * large_ward.TEST.urea), large_ward.TEST.died).to_dict()
        for noise in (0, 0.5)
    )
    old, new = json.loads(json.dumps([old, new]))
    assert any("test AUROC fell" in each for each in compare_audits(old, new).regressions)
    assert not any("test AUROC" in each for each in compare_audits(old, new | {"draws": {}}).regressions)
    assert compare_audits(old, old).regressions == []
