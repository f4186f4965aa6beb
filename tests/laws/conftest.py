import shutil
import sys

import pytest

import uses
from server import serving
from superred.cli import main


@pytest.fixture(scope="session")
def furnished(tmp_path_factory):
    """A folder with every use's inputs, and the address of the server that they name."""
    home = tmp_path_factory.mktemp("furnished")
    with serving(uses.answer) as server, pytest.MonkeyPatch.context() as patch:
        uses.furnish(home, server.url)
        patch.chdir(home)
        for line in uses.MADE_BY:
            main(line.split())
        yield home, server.url


@pytest.fixture
def folder(furnished, tmp_path, monkeypatch):
    """A copy of that folder to work in."""
    monkeypatch.chdir(shutil.copytree(furnished[0], tmp_path / "work"))
    monkeypatch.setattr(sys, "path", list(sys.path))
    yield tmp_path / "work"
    sys.modules.pop("own_code", None)


@pytest.fixture
def words(furnished):
    return lambda use: use.line.format(url=furnished[1]).split()


def pytest_generate_tests(metafunc):
    """A test that takes `use` gets each one, or each that its module's `applies(use)` chooses."""
    if "use" in metafunc.fixturenames:
        applies = getattr(metafunc.module, "applies", lambda _: True)
        chosen = [
            pytest.param(use, id=name, marks=[pytest.mark.slow] if use.slow else [])
            for name, use in uses.USES.items()
            if applies(use)
        ]
        metafunc.parametrize("use", chosen)
