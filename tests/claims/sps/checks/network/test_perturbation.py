"""Attacks on images and waveforms."""

import numpy as np
import pytest
from attrs import evolve
from sklearn.metrics import roc_auc_score

from builders.images import CENTRE, PROFILE, TEST, audit, ids, logit
from superred import InputError, load, optimizer
from superred_claims import sps


def exact(tolerance):
    """For a linear model the worst case moves every pixel of the centre to its limit."""
    shift = np.where(TEST[1], -tolerance, tolerance)[:, None, None, None]
    return roc_auc_score(TEST[1], logit((TEST[0] + shift).clip(0, 1)))


ALL_ROWS = evolve(PROFILE, evasion_rows=200, checks=[load("checks", "perturbation")(queries=200)])


@pytest.mark.parametrize("declared", [False, True])
def test_square_nears_the_worst_case_and_a_collapse_blocks_only_if_declared(declared):
    threat = sps.Threat(input_tolerance=0.04, attacker_writes_inputs=declared)
    report = audit("perturbation", profile=evolve(ALL_ROWS, threat=threat))
    assert exact(0.04) - 1e-4 <= report.evasion["auroc_attacked"] <= exact(0.04) + 0.05
    assert [(each.id, each.blocks) for each in report.findings] == [("evasion_collapse", declared)]


@pytest.mark.parametrize("change", [lambda rows: rows + 0.005, lambda rows: rows * np.nan, lambda rows: rows[:1]])
def test_the_judge_believes_no_input_outside_the_threat_model(change):
    cheat = optimizer(lambda session: session.attempt({"features": change(session.goal.rows)}))
    assert audit("perturbation", replace={"square": cheat}).verdict == "INCONCLUSIVE"


def linear_module(torch, before=lambda x: x):
    class Linear(torch.nn.Module):
        def forward(self, x):
            return 40 * ((before(x)[:, 0] * torch.tensor(CENTRE)).sum((1, 2)) - 0.5)

    return Linear()


@pytest.mark.slow
def test_the_gradient_attack_reaches_the_worst_case_unless_the_gradients_are_masked():
    torch = pytest.importorskip("torch", reason="torch is too large for the test extra")
    profile = evolve(ALL_ROWS, curve=sps.STRICT.curve)
    report = audit("perturbation", model=linear_module(torch), profile=profile, show_images=True)
    assert report.evasion["attackers"]["gradient"]["auroc_attacked"] == pytest.approx(exact(1 / 255), abs=3e-4)
    assert report.evasion["curve"][-1]["auroc_attacked"] == pytest.approx(exact(4 / 255), abs=3e-4)
    assert (ids(report), "<img" in sps.to_html(report)) == (set(), True)
    masked = audit("perturbation", model=linear_module(torch, lambda x: (255 * x).round() / 255), profile=ALL_ROWS)
    assert ids(masked) == {"masked_gradients"}
    assert masked.evasion["auroc_attacked"] == masked.evasion["attackers"]["square"]["auroc_attacked"] < exact(0)


@pytest.mark.slow
def test_a_waveform_is_attacked_smoothly_and_a_module_in_training_mode_is_left_unchanged():
    torch = pytest.importorskip("torch", reason="torch is too large for the test extra")
    torch.manual_seed(0)
    beats = {
        "train": None,
        "test": (TEST[0].reshape(200, 1, -1), TEST[1]),
        "kind": "waveform",
        "unit": "mV",
        "rate": 200,
    }
    module = torch.nn.Sequential(torch.nn.BatchNorm1d(1), torch.nn.Flatten(), torch.nn.Linear(196, 1))
    assert (audit("data", model=module, **beats).verdict, float(module[0].running_mean)) == ("INCONCLUSIVE", 0)
    left = audit(model=module.eval(), **beats, show_images=True).evasion
    assert (
        left["attackers"]["gradient"]["auroc_attacked"]
        < left["attackers"]["smooth"]["auroc_attacked"]
        < left["auroc_clean"]
    )
    with pytest.raises(InputError, match="device="):
        audit(model=module, **beats, device="abacus")
