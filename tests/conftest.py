import os
import sys
from functools import cache
from pathlib import Path
from types import SimpleNamespace

import pandas as pd
import pytest
from hypothesis import settings

import clinical
import golden
from superred.cli import main
from superred_claims import sps

# Audits then stay on one core, since the tests are themselves spread over the cores.
os.environ.setdefault("OMP_NUM_THREADS", "1")
# The README installs without bytecode. If none is written, each test's subprocess compiles the libraries again.
os.environ.pop("PYTHONDONTWRITEBYTECODE", None)
sys.dont_write_bytecode = False

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=60, database=None)
settings.load_profile("seeded")

SHARED = Path(__file__).resolve().parents[2] / "shared" / "data"


def pytest_collection_modifyitems(items):
    for item in items:
        if not item.get_closest_marker("smoke"):
            item.add_marker(pytest.mark.offline)


@pytest.fixture(scope="session")
def shared():
    """Find a file of the outside data sets, or skip the test."""

    def find(name):
        if not (SHARED / name).exists():
            pytest.skip(f"../shared/data/{name} is absent: outside data is not shipped with the project")
        return SHARED / name

    return find


@pytest.fixture(scope="session")
def support(shared):
    """SUPPORT2's training and test rows."""
    return clinical.halves(pd.read_csv(shared("clinical/support2.csv.gz")), "hospdead")


@pytest.fixture(scope="session")
def heart(shared):
    """The heart-failure table's training and test rows."""
    return clinical.halves(pd.read_csv(shared("clinical/heart_failure_clinical_records_dataset.csv")), "DEATH_EVENT")


@pytest.fixture(scope="session")
def ward():
    return clinical.halves(clinical.invented(), "died")


@pytest.fixture(scope="session")
def wdbc():
    """The WDBC variants by name, each trained once. "saved hardened" has the same trees under every XGBoost."""
    return cache(lambda name: golden.saved_hardened() if name == "saved hardened" else sps.variant(name))


@pytest.fixture(scope="session")
def golden_report():
    return cache(lambda name: sps.run(*golden.CASES[name]()))


@pytest.fixture
def superred(capsys):
    """Run the command in this process, and return its exit status, output and errors."""

    def run(*arguments):
        try:
            status = main([str(argument) for argument in arguments])
        except SystemExit as stop:
            status = stop.code
        return SimpleNamespace(status=status, **capsys.readouterr()._asdict())

    return run
