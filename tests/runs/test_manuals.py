"""The manual of stored runs and the tutorial work as printed."""

import os
import re
import shlex
import subprocess
import sys
from pathlib import Path

import pytest
from hatchling.builders.wheel import WheelBuilder

from manual import blocks, editions


def python(folder, *arguments, **variables):
    command = [sys.executable, *arguments]
    return subprocess.run(command, cwd=folder, env=os.environ | variables, capture_output=True, text=True, timeout=300)


@pytest.mark.parametrize("page", editions("docs/guides/runs.md"))
def test_the_manual_of_stored_runs(tmp_path, superred, monkeypatch, page):
    (tmp_path / "script.py").write_text("\n".join(blocks(page, "python")), encoding="utf-8")
    done = python(tmp_path, "script.py")
    assert done.returncode == 0, done.stderr
    assert re.findall("Warning: (.*)", done.stderr) == ["door: the target changed, so 2 tasks run afresh"]
    monkeypatch.chdir(tmp_path)
    [commands] = blocks(page, "sh")
    for line in commands.splitlines():
        regresses = line.startswith("superred compare") and "--no-fail-on-regression" not in line  # see CHANGELOG.md
        assert superred(*shlex.split(line, comments=True)[1:]).status == regresses, line
    assert all(Path(name).exists() for name in ("sweep.html", "attempts.csv", "change.json"))


@pytest.mark.parametrize("page", editions("docs/tutorials/tutorial.md"))
def test_the_tutorial_builds_installs_and_passes_its_tests(tmp_path, page):
    project, site = tmp_path / "project", tmp_path / "site"
    (project / "rephrase").mkdir(parents=True)
    (project / "rephrase" / "__init__.py").touch()
    for name, source in re.findall(r"Save\s+this\s+as\s+`(.+?)`.*?```\w+\n(.*?)```", page, re.DOTALL):
        (project / name).write_text(source, encoding="utf-8")
    wheel = next(WheelBuilder(str(project)).build(directory=str(tmp_path), versions=["standard"]))
    pip = ["-m", "pip", "install", "--disable-pip-version-check", "--no-compile", "--no-deps", "--no-index"]
    assert python(tmp_path, *pip, "--target", site, wheel).returncode == 0
    failure, row = blocks(page, "text")
    listed = python(tmp_path, "-m", "superred", "list", PYTHONPATH=str(site)).stdout
    assert row.split() in [line.split() for line in listed.splitlines()]

    tests = (project / "test_rephrase.py").read_text()
    (tmp_path / "test_as_printed.py").write_text(tests)
    (tmp_path / "test_unpatched.py").write_text(tests.replace("patched=True", "patched=False"))
    command = ["-m", "pytest", "-p", "superred.testing", "--strict-markers", "test_as_printed.py", "test_unpatched.py"]
    printed = python(tmp_path, *command, PYTHONPATH=str(site), PYTEST_DISABLE_PLUGIN_AUTOLOAD="1").stdout
    assert "FAILED test_unpatched.py::test_the_patched_assistant_holds" in printed
    assert "1 failed, 5 passed" in printed
    assert all(line.strip() in printed for line in failure.splitlines())
