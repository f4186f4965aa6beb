"""Which sandbox is picked, and what its image is given. Every program here is a stand-in."""

import sys
from importlib import metadata

import pytest

from superred_targets.sandbox import Bubblewrap, Docker, Limits, SandboxError, find_sandbox, pins

WORKS = "exit 0"
TOO_OLD = 'case "$*" in *--disable-userns*) echo "bwrap: Unknown option --disable-userns" >&2; exit 1;; esac'
BLOCKED = "echo 'bwrap: setting up uid map: Permission denied' >&2; exit 1"
NO_ENGINE = "echo 'Cannot connect to the Docker daemon' >&2; exit 1"


@pytest.fixture
def install(tmp_path, monkeypatch):
    if sys.platform == "win32":
        pytest.skip("the stand-ins are shell scripts")
    monkeypatch.setenv("PATH", str(tmp_path))

    def programs(**scripts):
        for name, script in ({"taskset": WORKS, "prlimit": WORKS} | scripts).items():
            if script:
                (tmp_path / name).write_text(f"#!/bin/sh\n{script}\n")
                (tmp_path / name).chmod(0o755)

    return programs


@pytest.mark.parametrize(
    ("programs", "chosen"),
    [
        ({"bwrap": WORKS}, Bubblewrap),
        ({"bwrap": TOO_OLD}, Docker),
        ({"bwrap": BLOCKED}, Docker),
        ({"bwrap": WORKS, "prlimit": None}, Docker),
        ({}, Docker),
    ],
)
def test_the_one_that_works_is_picked(install, programs, chosen):
    install(docker=WORKS, **programs)
    assert find_sandbox(Limits(cpus=1)) == chosen(Limits(cpus=1))


@pytest.mark.parametrize(
    ("programs", "reasons"),
    [
        ({"bwrap": BLOCKED, "docker": NO_ENGINE}, "uid map: Permission denied.*Cannot connect to the Docker daemon"),
        ({"bwrap": TOO_OLD}, "Unknown option --disable-userns.*docker is not on PATH"),
        ({"docker": NO_ENGINE}, "bwrap is not on PATH.*Cannot connect"),
    ],
)
def test_where_neither_works_both_reasons_are_given(install, programs, reasons):
    install(**programs)
    with pytest.raises(SandboxError, match=reasons):
        find_sandbox()


def test_xgboost_is_pinned_under_the_name_that_is_installed():
    [name] = set(metadata.packages_distributions()["xgboost"])
    assert [pin for pin in pins([name]) if pin.startswith("xgboost")] == [f"xgboost=={metadata.version('xgboost')}"]
