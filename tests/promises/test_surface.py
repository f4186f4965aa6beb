"""A program written against a release keeps working."""

import inspect
from pathlib import Path

import pytest

import surface

LISTS = sorted((Path(__file__).parents[1] / "fixtures").glob("*/surface.txt"))


def test_no_released_name_parameter_or_flag_is_gone():
    released = {line for path in LISTS for line in path.read_text(encoding="utf-8").splitlines()}
    assert {"superred:Task.id", "command audit --fail-under", "plugin claims sps"} <= released
    assert surface.broken(sorted(released)) == []


def test_what_is_gone_is_noticed():
    gone = [
        "superred.absent:Task",
        "superred:Absent",
        "superred:Task.absent",
        "superred:Absent.id",
        "superred:compare(absent)",
        "superred:Controller.absent(self)",
        "plugin claims absent",
        "command audit --absent",
        "command audit --profile absent",
        "command compare without #1",
    ]
    assert surface.broken(gone) == gone


@pytest.mark.parametrize(
    ("now", "compatible"),
    [
        (lambda a, b=1, *, c=1: 0, True),
        (lambda a=1, b=1, c=1, d=1, *, e=1: 0, True),
        (lambda a, b=1: 0, False),
        (lambda a, b, *, c=1: 0, False),
        (lambda a, b=1, *, c=1, d: 0, False),
        (lambda a, c=1, b=1: 0, False),
        (lambda a, *, b=1, c=1: 0, False),
        (lambda a, /, b=1, *, c=1: 0, False),
        (lambda z, b=1, *, c=1: 0, False),
    ],
)
def test_a_signature_may_only_grow(now, compatible):
    assert surface.accepts(inspect.signature(now), inspect.signature(lambda a, b=1, *, c=1: 0)) is compatible
