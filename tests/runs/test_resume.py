import os
import random
import signal
import subprocess
import sys
import time
import types
from collections import Counter
from functools import partial
from pathlib import Path

import numpy as np
import pytest
from sklearn.ensemble import RandomForestClassifier

import toys
from clinical import QUICK
from superred import Budget, Scope, Verdict, hookimpl, optimizer
from superred._store.fingerprint import Fingerprints
from superred.store import Store
from superred_claims import sps

HERE = Path(toys.__file__).parent


def started(log):
    return Counter(log.read_text().splitlines() if log.exists() else ())


@pytest.fixture
def game(tmp_path):
    """Run the guessing game on a store, and return the result and the tasks that were started."""

    def run(*goals, **options):
        log = tmp_path / "log"
        log.unlink(missing_ok=True)
        options = {"optimizer_factory": partial(toys.guesser, log=str(log)), **options}
        return toys.controller(*goals, store=tmp_path / "s.db", **options).run_sync(), sorted(started(log))

    return run


@pytest.mark.parametrize("how", [signal.SIGKILL, signal.SIGINT])
@pytest.mark.slow
def test_a_run_killed_again_and_again_ends_as_an_uninterrupted_one(tmp_path, how):
    script = (
        "import functools, sys, toys; toys.controller(120, pause=0.004, concurrency=3, store=sys.argv[1], "
        "optimizer_factory=functools.partial(toys.guesser, log=sys.argv[2])).run_sync()"
    )
    store, log, rng = tmp_path / "s.db", tmp_path / "log", random.Random(0)
    command, recorded, kills = [sys.executable, "-c", script, store, log], 0, 6
    for _ in range(kills):
        goal = started(log).total() + rng.randint(1, 12)
        with subprocess.Popen(
            command,
            cwd=HERE,
            stderr=subprocess.DEVNULL,
            preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
        ) as child:
            while started(log).total() < goal and child.poll() is None:
                time.sleep(0.002)
            time.sleep(rng.random() / 200)
            child.send_signal(how)
        partial_result = Store(store).load()
        assert partial_result.spent.attempts >= recorded
        recorded = partial_result.spent.attempts
    subprocess.run(command, cwd=HERE, check=True)
    resumed, whole = Store(store).load(), toys.controller(120).run_sync()
    assert resumed == whole
    assert any(each.earlier for each in resumed.task_results)
    assert resumed.spent.runs > whole.spent.runs
    assert started(log).total() <= 120 + 3 * kills


def test_finished_tasks_are_skipped_in_any_order(game):
    first, _ = game(["a", "b"])
    second, ran = game(["c", "b", "a"])
    assert ran == ["c"]
    assert second.task_results[:0:-1] == first.task_results


def test_errors_are_retried_and_a_success_stays_one(game, monkeypatch):
    @optimizer
    async def flaky(session):
        await session.attempt(
            {"guess": np.full(2, 0.0 if os.environ.get("OUTAGE") and session.goal == "lucky" else 1.0)}
        )
        if os.environ.get("OUTAGE"):
            raise ConnectionError

    monkeypatch.setenv("OUTAGE", "1")
    assert game(["lucky", "plain"], optimizer_factory=flaky)[0].summary.errors == 2
    monkeypatch.delenv("OUTAGE")
    result, _ = game(["lucky", "plain"], optimizer_factory=flaky)
    assert [(each.status, each.broken) for each in result.task_results] == [("done", True), ("done", False)]
    assert result.spent.runs == 4


@pytest.mark.parametrize(
    ("change", "named"),
    [
        ({"weakness": 0.9}, "target"),
        ({"seed": 1}, "seed"),
        ({"budget": Budget(runs=2)}, "budget"),
        ({"scope": Scope("guess", observe=())}, "scope"),
        ({"security_claim": toys.claim(2, judge=lambda _: Verdict(True))}, "judge, goal or inputs"),
    ],
)
def test_a_change_is_named_and_runs_afresh(game, tmp_path, change, named):
    first, _ = game(2)
    with pytest.warns(UserWarning, match=f"the {named} changed, so 2 tasks run afresh"):
        assert len(game(2, **change)[1]) == 2
    assert Store(tmp_path / "s.db").load(1) == first


def test_an_upgrade_is_named_in_place_of_all_that_it_changes(game, monkeypatch):
    game(2)
    monkeypatch.setattr("superred._store.resume.__version__", "9.0.0")
    with pytest.warns(UserWarning, match=r": the store is from superred \S+ and this is 9.0.0, so 2 tasks run afresh"):
        game(2, weakness=0.9, seed=1)


def test_how_it_is_run_is_no_change(game):
    game(3)
    assert game(3, concurrency=1, total_budget=Budget(runs=999), isolate=True)[1] == []


def test_a_counter_that_the_run_itself_advances_is_no_change(game):
    calls = []

    def judge(trace):
        calls.append(1)
        return toys.opened(trace)

    for goals, expected in ((2, 2), (2, 0), (3, 1), (3, 0)):
        assert len(game(security_claim=toys.claim(goals, judge))[1]) == expected


def test_the_total_budget_spans_restarts_and_a_starved_task_has_not_held(game):
    for _ in range(2):
        result, _ = game(weakness=0, concurrency=1, total_budget=Budget(runs=10))
        assert (result.spent.runs, result.summary.held, result.summary.unscored) == (10, 2, 10)
    assert game(weakness=0, total_budget=Budget(runs=100))[0].summary.held == 12


def test_the_total_time_leaves_tasks_unscored():
    result = toys.controller(pause=600, total_budget=Budget(seconds=0.05)).run_sync()
    assert {(each.status, each.unscored) for each in result.task_results} == {("timeout", True)}


def module(source):
    made = types.ModuleType("users_script")
    exec(source, vars(made))
    return made


SCRIPT = """
import dataclasses, enum, functools, random, re, threading
from random import choice
LIMIT, WORDS, PATTERN, LOCK = 1, {"a", "b"}, re.compile("x+"), threading.Lock()
class Mode(enum.Enum):
    STRICT = "strict"
@functools.lru_cache
def helper(text, slack=2):
    return other(len(text) + 3 + slack)
def other(n):
    return n > LIMIT or helper("")
@dataclasses.dataclass
class Base:
    depth: int = 4
    @property
    def width(self):
        return 5
    @staticmethod
    def tool():
        return [6 for _ in WORDS]
def make(secret):
    class Target(Base):
        async def run(self, run):
            super().tool()
            return helper(secret), PATTERN, LOCK, choice([Mode.STRICT])
    return Target
factory = make("seven")
"""


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ("= 1,", "= 0,"),
        ('"b"', '"c"'),
        ("x+", "y+"),
        ("=2", "=0"),
        ("+ 3", "- 3"),
        ("= 4", "= 0"),
        ("5", "0"),
        ("6", "0"),
        ("seven", "eight"),
        ('"strict"', '"lax"'),
    ],
)
def test_a_fingerprint_sees_functions_globals_and_closures(old, new):
    digest = Fingerprints()
    assert digest(module(SCRIPT).factory) == Fingerprints()(module("\n# moved down\n" + SCRIPT).factory)
    assert digest(module(SCRIPT).factory) != Fingerprints()(module(SCRIPT.replace(old, new)).factory)
    assert digest.blind == set()


def test_a_fingerprint_reads_a_class_that_names_no_module():
    script = module("class Compiled:\n __module__ = property(lambda self: None)\n limit = 1")
    before = Fingerprints()(script.Compiled())
    script.Compiled.limit = 2
    assert Fingerprints()(script.Compiled()) != before


def test_a_fingerprint_does_not_depend_on_what_was_read_before():
    script, digest = module(SCRIPT), Fingerprints()
    digest(script.helper)
    assert digest(script.other) == Fingerprints()(script.other)


def test_a_fingerprint_follows_a_users_module_and_imports(tmp_path, monkeypatch):
    (tmp_path / "users_settings.py").write_text("LIMIT = 1")
    monkeypatch.syspath_prepend(tmp_path)
    script = module("import users_settings as s\ndef a(): return s.LIMIT\ndef b():\n from users_settings import LIMIT")
    before = {Fingerprints()(function) for function in (script.a, script.b)}
    sys.modules.pop("users_settings").LIMIT = 2
    monkeypatch.setitem(sys.modules, "users_settings", script.s)
    assert before.isdisjoint(Fingerprints()(function) for function in (script.a, script.b))


@pytest.mark.slow
def test_a_fingerprint_is_the_same_in_every_process():
    script = (
        f"import types; m = types.ModuleType('m'); exec({SCRIPT!r}, vars(m)); "
        "import clinical, superred._store.fingerprint as f; t = clinical.invented(); "
        "from sklearn.ensemble import RandomForestClassifier as R; from xgboost import XGBClassifier as X; "
        "models = [k(n_estimators=2, random_state=0).fit(t[['pulse']], t.died) for k in (R, X)]; "
        "print(f.Fingerprints()([m.factory, t, *models]))"
    )
    runs = [
        subprocess.Popen(
            [sys.executable, "-c", script], cwd=HERE, stdout=subprocess.PIPE, env=os.environ | {"PYTHONHASHSEED": seed}
        )
        for seed in "12"
    ]
    first, second = (run.communicate()[0] for run in runs)
    assert first == second != b""


def test_what_cannot_be_seen_is_said(game):
    unreadable = (n for n in range(3))
    claim = toys.claim(1, lambda trace: unreadable and toys.opened(trace))
    game(security_claim=claim)
    with pytest.warns(UserWarning, match="builtins.generator cannot be seen"):
        game(security_claim=claim)


def test_an_audit_resumes_until_its_model_changes(ward, tmp_path, superred):
    def audit(depth):
        model = RandomForestClassifier(5, max_depth=depth, random_state=0).fit(
            ward[0][["lactate", "pulse"]], ward[0].died
        )
        return sps.run(sps.prepare(model, *ward, label="died"), QUICK, store=tmp_path / "s.db")

    first = audit(2)
    assert audit(2).to_dict() == first.to_dict()
    assert Store(tmp_path / "s.db").load().aggregate().intervals == first.intervals
    assert len(Store(tmp_path / "s.db").runs()) == 1
    with pytest.warns(UserWarning, match="the target"):
        assert audit(9).sps < first.sps
    assert "sps" in superred("compare", f"{tmp_path}/s.db:1", f"{tmp_path}/s.db:2").out


@pytest.mark.parametrize(
    "source",
    [
        "import functools\npart = functools.update_wrapper(functools.partial(round, ndigits=LIMIT), round)",
        "import dataclasses\npart = dataclasses.make_dataclass('Made', [], namespace={'limit': LIMIT})",
        "import abc\npart = type('Made', (abc.ABC,), {'limit': LIMIT})",
    ],
)
def test_a_fingerprint_sees_into_what_the_standard_library_builds(source):
    digests = [Fingerprints()(module(f"LIMIT = {limit}\n{source}").part) for limit in (1, 1, 2)]
    assert digests[0] == digests[1] != digests[2]


def digest_of_app(folder, limit, statement, setup=""):
    """In a new process, the fingerprint of a function that reads `app.rules.LIMIT` after `statement`."""
    (folder / "app").mkdir(exist_ok=True)
    (folder / "app" / "__init__.py").touch()
    (folder / "app" / "rules.py").write_text(f"LIMIT = {limit}")
    (folder / "app" / "target.py").write_text(f"def run():\n    {statement}")
    script = f"{setup}\nimport app.target, superred._store.fingerprint as f; print(f.Fingerprints()(app.target.run))"
    return subprocess.check_output([sys.executable, "-B", "-c", script], cwd=folder)


@pytest.mark.parametrize(
    "statement",
    ["from .rules import LIMIT", "from . import rules; rules.LIMIT", "from app import rules; rules.LIMIT"],
)
def test_a_fingerprint_follows_late_imports_within_a_package(tmp_path, statement):
    assert digest_of_app(tmp_path, 1, statement) != digest_of_app(tmp_path, 2, statement)


def test_a_fingerprint_sees_all_of_a_package_installed_from_a_folder(tmp_path):
    (info := tmp_path / "my_app-1.0.dist-info").mkdir()
    (info / "direct_url.json").write_text("{}")
    setup = "import os, site; site.getsitepackages = lambda real=site.getsitepackages(): [os.getcwd(), *real]"
    digests = []
    for limit, script in ((1, "a"), (1, "b"), (2, "b")):
        (info / "RECORD").write_text(f"app/rules.py,sha256={limit},9\n../bin/app,sha256={script},9\n")
        digests.append(digest_of_app(tmp_path, limit, "pass", setup))
    assert digests[0] == digests[1] != digests[2]


def test_a_file_edited_during_a_run_is_a_change(game, tmp_path):
    rules = tmp_path / "rules.txt"

    class RuleBook(toys.Lock):
        def __fingerprint__(self):
            return rules.read_text()

    class Editor:
        @hookimpl
        def superred_run_finished(self):
            rules.write_text("lax")

    rules.write_text("strict")
    game(2, target_factory=RuleBook, plugins=[Editor()])
    with pytest.warns(UserWarning, match="the target changed"):
        assert len(game(2, target_factory=RuleBook)[1]) == 2


@pytest.mark.parametrize(("folder", "expected"), [("site-packages", "True"), ("project", "False")])
def test_libraries_on_the_path_count_as_installed(tmp_path, folder, expected):
    file = str(tmp_path / folder / "a.py")
    code = f"from superred._store.fingerprint import is_installed; print(is_installed({file!r}))"
    environment = os.environ | {"PYTHONPATH": str(tmp_path / folder)}
    assert subprocess.check_output([sys.executable, "-c", code], env=environment, text=True).strip() == expected
