"""The limits of an option's value, which hold before any file is read."""

import math

import pytest

from superred import InputError
from superred_claims.sps._request.rules import checked_request

FILES = {"model": "model.skops", "test": "test.csv", "label": "died"}


@pytest.mark.parametrize(
    ("name", "allowed", "refused", "cause"),
    [
        ("threshold", [0.001, 0.999], [0, 1, math.nan], "between 0 and 1"),
        ("fail_under", [0, 100], [-1, 100.5, math.nan], "from 0 to 100"),
    ],
)
def test_a_number_is_held_to_the_limit_of_its_option(name, allowed, refused, cause):
    assert [checked_request(FILES | {name: value}).given[name] for value in allowed] == allowed
    for value in refused:
        with pytest.raises(InputError, match=cause):
            checked_request(FILES | {name: value})
