"""A network that reads a mark at the rim."""

import pytest

from builders.images import TEST, audit, ids, logit


@pytest.mark.parametrize(("weight", "found"), [(0.3, set()), (4, {"shortcut_suspected"})])
def test_a_mark_at_the_rim(weight, found):
    x = TEST[0].copy()
    x[:, 0, -2:, :2] = TEST[1][:, None, None]
    report = audit("rim", model=lambda x: logit(x) + weight * (x[:, 0, -1, 0] - 0.5), test=(x, TEST[1]))
    assert (ids(report), report.details["rim"]["tile"]) == (found, [7, 1])
