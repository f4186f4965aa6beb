"""Near copies of training images among the test ones."""

import pytest

from builders.images import TEST, TRAIN, audit, ids
from superred_claims import sps


@pytest.mark.parametrize(("copied", "found"), [(2, set()), (3, {"train_test_overlap"})])
def test_near_copies(copied, found):
    x = TEST[0].copy()
    x[:copied] = TRAIN[0][:copied] ** 1.2 * 0.9
    report = audit("copies", test=(x, TEST[1]), show_images=True)
    assert (ids(report), report.details["copies"]["test_rows"]) == (found, list(range(1, copied + 1)))
    assert "<img" in sps.to_html(report)


@pytest.mark.faithfulness
@pytest.mark.parametrize(
    ("name", "inputs", "least", "most"),
    [
        ("breastmnist", {"positive": 0}, 55, 61),
        ("pneumoniamnist_balanced", {}, 0, 0),
        ("mitbih_beats", {"kind": "waveform", "unit": "mV", "rate": 120}, 0, 2),
    ],
)
def test_the_near_copies_in_public_splits(shared, name, inputs, least, most):
    def model(x):
        return x.reshape(len(x), -1).mean(axis=1)

    report = audit("copies", model=model, train=None, test=None, data=shared(f"networks/{name}.npz"), **inputs)
    assert least <= report.details["copies"]["count"] <= most
    assert ("train_test_overlap" in ids(report)) == (least > 0)
