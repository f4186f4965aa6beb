"""Columns that are newly blank, stuck or out of range in the test rows."""

import numpy as np
import pytest

from builders import large_ward
from builders.large_ward import effects


@pytest.mark.parametrize(
    ("changes", "expected"),
    [
        ({"pulse": large_ward.TEST.pulse.mask(large_ward.TEST.index % 3 == 0)}, {"feed_broken": "rules out"}),
        ({"pulse": large_ward.TEST.pulse.mask(large_ward.TEST.index % 5 == 0)}, {}),
        ({"pulse": large_ward.TEST.pulse.mask(large_ward.TEST.index % 2 == 0, 0)}, {"feed_broken": "rules out"}),
        ({"pulse": large_ward.TEST.pulse.mask(large_ward.TEST.index % 3 == 0, 0)}, {}),
        ({"pulse": large_ward.TEST.pulse * 4}, {"feed_broken": "rules out"}),
        ({"urea": np.nan}, {"feed_broken": "warns"}),
    ],
)
def test_a_broken_feed(changes, expected):
    assert effects(large_ward.audit("feeds", test=large_ward.TEST.assign(**changes))) == expected
