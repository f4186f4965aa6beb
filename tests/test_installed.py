"""Wheels that are really built and installed, offline, and used from outside the checkout."""

import os
import subprocess
import sys
import zipfile
from pathlib import Path

import pytest
from hatchling.builders.wheel import WheelBuilder

from superred import __version__

ROOT = Path(__file__).resolve().parents[1]
PACKAGES = {
    "superred": ROOT,
    "superred_targets": ROOT / "targets",
    "superred_optimizers": ROOT / "optimizers",
    "superred_claims": ROOT / "security_claims",
}


@pytest.fixture(scope="module")
def wheels(tmp_path_factory):
    folder = str(tmp_path_factory.mktemp("wheels"))
    projects = (ROOT, ROOT / "tests" / "plugin")
    return [next(WheelBuilder(str(each)).build(directory=folder, versions=["standard"])) for each in projects]


@pytest.fixture(scope="module")
def site(wheels, tmp_path_factory):
    folder = tmp_path_factory.mktemp("site")
    pip = [sys.executable, "-m", "pip", "install", "--quiet", "--disable-pip-version-check", "--no-compile"]
    subprocess.run([*pip, "--no-deps", "--no-index", "--target", folder, *wheels], check=True)
    return folder


@pytest.fixture
def python(site, tmp_path):
    """Run Python with the two wheels installed, and with whatever the test puts in `tmp_path`."""

    def run(*arguments, debug=""):
        env = os.environ | {"PYTHONPATH": os.pathsep.join([str(site), str(tmp_path)]), "SUPERRED_DEBUG": debug}
        command = [sys.executable, *arguments]
        return subprocess.run(command, cwd=tmp_path, env=env, capture_output=True, text=True, timeout=120)

    return run


def add_plugin(folder, source):
    (folder / "extra.py").write_text(f"from superred import *\n{source}\n")
    (info := folder / "extra-1.0.dist-info").mkdir()
    (info / "METADATA").write_text("Metadata-Version: 2.1\nName: extra\nVersion: 1.0\n")
    (info / "entry_points.txt").write_text("[superred]\nextra = extra\n")


def test_the_wheel_holds_the_four_typed_packages_and_nothing_else(wheels):
    with zipfile.ZipFile(wheels[0]) as wheel:
        names = {name for name in wheel.namelist() if not name.startswith(f"superred-{__version__}.dist-info/")}
    sources = {
        path.relative_to(folder).as_posix()
        for package, folder in PACKAGES.items()
        for path in (folder / package).rglob("*")
        if path.suffix in (".py", ".pyi", ".html", ".md")
    }
    assert names == sources | {f"{package}/py.typed" for package in PACKAGES}


def test_the_wheel_works_outside_the_checkout(python, site):
    done = python("-c", f"for name in {list(PACKAGES)}: print(__import__(name).__file__)")
    assert done.stdout.splitlines() == [str(site / package / "__init__.py") for package in PACKAGES]
    [script] = (path for path in site.glob("*/superred*") if path.parent.name in ("bin", "Scripts"))
    assert python(script, "--version").stdout == f"superred {__version__}\n"


def test_parts_are_listed_without_being_imported_and_each_loads(python):
    code = """if True:
        import sys
        from superred import available, load
        added = {"targets": "parrot", "optimizers": "say", "claims": "polite", "commands": "parrot"}
        print(all(name in available(kind) for kind, name in added.items()), "parrot_plugin.parts" in sys.modules)
        print(all(load(kind, name) for kind in added for name in available(kind)), "sps" in available("claims"))
    """
    done = python("-c", code)
    assert (done.stdout, done.stderr) == ("True False\nTrue True\n", "")


DONE = "onlooker: word done\n"
NO_SCORE = "no score: none of the 1 tasks of 'polite' was scored; task 'word': target: RuntimeError: the parrot fell"


@pytest.mark.parametrize(
    ("word", "status", "out", "line"),
    [
        ("hello", 0, DONE, None),
        ("rude", 1, DONE, None),
        ("warn", 0, DONE, "warning: old version"),
        ("crash", 2, "onlooker: word error\n", f"error: {NO_SCORE}"),
        ("bad-input", 2, "", "error: two lines \\x1b[2J"),
        ("no-file", 2, "", "error: [Errno 2] No such file or directory: 'absent.csv'"),
        ("bug", 2, "", "error: KeyError: 'oops' (set SUPERRED_DEBUG=1 for the traceback)"),
        ("interrupt", 130, "", "stopped: interrupted"),
    ],
)
def test_a_plugin_command_exits_with_a_status_and_at_most_one_line(python, word, status, out, line):
    done = python("-m", "superred", "parrot", word)
    assert (done.returncode, done.stdout, done.stderr) == (status, out, f"superred: {line}\n" if line else "")


def test_the_traceback_is_shown_on_request(python):
    assert 'raise KeyError("oops")' in python("-m", "superred", "parrot", "bug", debug="1").stderr


def test_help_lists_a_plugin_command_and_bad_usage_exits_with_2(python):
    assert "check that it is 100% polite" in python("-m", "superred", "--help").stdout
    assert [python("-m", "superred", *words).returncode for words in ([], ["nope"], ["parrot"])] == [2, 2, 2]


@pytest.mark.parametrize(
    ("source", "cause"),
    [
        ("import absent_module", "the plugin 'extra' was skipped: ModuleNotFoundError"),
        ("raise SystemExit(1)", "the plugin 'extra' was skipped: SystemExit"),
        ("@hookimpl\ndef superred_comands(): ...", "the plugin 'extra' was skipped: PluginValidationError"),
        ("@hookimpl\ndef superred_targets(): 1 / 0", "the targets of 'extra' were skipped: ZeroDivisionError"),
        ("@hookimpl\ndef superred_commands(): return ['x']", "the commands of 'extra' were skipped: AttributeError"),
        ("@hookimpl\ndef superred_run_started(): 1 / 0", "an onlooker failed in superred_run_started"),
    ],
)
def test_a_broken_plugin_costs_one_warning(python, tmp_path, source, cause):
    add_plugin(tmp_path, source)
    done = python("-m", "superred", "parrot", "hello")
    [line] = done.stderr.splitlines()
    assert (done.returncode, done.stdout) == (0, DONE)
    assert line.startswith(f"superred: warning: {cause}")


def test_a_command_is_loaded_only_if_it_is_named_or_listed(python, tmp_path):
    add_plugin(tmp_path, "@hookimpl\ndef superred_commands(): return {'x': 'absent:X'}")
    other, listed, named = (python("-m", "superred", word) for word in ("list", "--help", "x"))
    assert (other.returncode, other.stderr) == (0, "")
    assert (listed.returncode, named.returncode) == (0, 2)
    assert all("the command 'x' was skipped" in each.stderr for each in (listed, named))


def test_two_plugins_cannot_silently_share_a_name(python, tmp_path):
    add_plugin(tmp_path, "@hookimpl\ndef superred_targets(): return {'parrot': object}")
    done = python("-m", "superred", "parrot", "hello")
    assert done.returncode == 2
    assert "2 installed plugins offer 'parrot' among their targets" in done.stderr
