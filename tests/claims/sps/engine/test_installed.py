"""Checks that a plugin offers."""

import pytest
from attrs import frozen

from superred_claims.sps._engine import plan


@frozen
class Stale:
    name = "stale_values"


@pytest.mark.parametrize("kind", ["checks", "monitors"])
def test_a_check_goes_by_its_own_name_whatever_its_key(monkeypatch, kind):
    monkeypatch.setattr(plan, "installed", lambda _: {"my-check": Stale})
    assert plan.installed_checks(kind) == plan.checks_as_run({}, [], kind) == {"stale_values": Stale()}
