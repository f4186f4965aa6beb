"""Images that are not prepared as in training."""

import numpy as np
import pytest

from builders.images import CENTRE, TRAIN, audit, ids, logit


@pytest.mark.parametrize(
    ("model", "form"),
    [
        (lambda x: logit(x / 255), "multiplied by 255"),
        (lambda x: logit((x + 1) / 2), "scaled from -1 to 1"),
        (lambda x: logit(1 - x), "inverted"),
        (lambda x: 8 * logit(x), None),
    ],
)
def test_wrong_preprocessing(model, form):
    report = audit("preprocessing", model=model)
    assert [form in each.message for each in report.findings] == ([True] if form else [])


def test_a_form_that_only_sharpens_a_good_fit_is_no_mismatch():
    clear = TRAIN[0][np.abs(logit(TRAIN[0])) > 1.5]
    rows = ((clear - 0.5).reshape(len(clear), 1, -1), (logit(clear) > 0).astype(int))
    beats = {"train": rows, "test": rows, "kind": "waveform", "unit": "mV", "rate": 200}
    report = audit("preprocessing", model=lambda x: 60 * x[:, 0] @ CENTRE.ravel(), **beats)
    losses = {each.title.split(", ")[-1]: each.value for entry in report.sections for each in entry.section.figures}
    assert losses["z-scored"] < losses["as given"] / 2
    assert ids(report) == set()
