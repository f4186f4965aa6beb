"""A store outlives `kill -9` at any moment. Set SUPERRED_TEST_KILLS for a longer trial."""

import os
import random
import signal
import sqlite3
import subprocess
import sys
import time
from contextlib import closing
from pathlib import Path, PureWindowsPath

import pytest

from superred import Controller, InputError, SecurityClaim, StoreError, Task, Verdict, optimizer
from superred._store.schema import local_uri
from superred.files import check_outputs
from superred.store import Store

pytestmark = pytest.mark.offline
TASKS = 20


class Echo:
    controllables, observables = frozenset({"x"}), frozenset({"output"})

    async def run(self, run):
        run.emit("output", await run.input("x"))


@optimizer
async def once(session):
    await session.attempt({"x": 1})


def run(store):
    claim = SecurityClaim("c", [Task(id=str(n), goal=n, judge=lambda trace: Verdict(True)) for n in range(TASKS)])
    options = {"scope": "x", "store": store, "security_claim": claim}
    return Controller(optimizer_factory=once, target_factory=Echo, **options).run_sync()


def kill_a_run(store, moment, delay):
    """Kill a run `delay` seconds after a moment in its life, and say whether it was still alive."""
    log, journal = Path(f"{store}-wal").exists, Path(f"{store}-journal").exists
    signs = {"any": [], "opening": [journal], "writing": [log], "closing": [log, journal]}[moment]
    if not (child := os.fork()):
        try:
            run(store)
        finally:
            os._exit(0)
    for sign in signs:
        while not sign():
            if os.waitpid(child, os.WNOHANG)[0]:
                return False
    time.sleep(delay)
    os.kill(child, signal.SIGKILL)
    return os.WIFSIGNALED(os.waitpid(child, 0)[1])


def trial(folder, kills):
    draws, killed, journals = random.Random(0), 0, 0
    run(folder / "first.db")
    while killed < kills:
        store = folder / f"{draws.getrandbits(64)}.db"
        if finished_before := draws.random() < 0.5:
            run(store)
        moment = draws.choice(["any", "opening", "writing", "closing"])
        killed += kill_a_run(store, moment, draws.uniform(0, 0.02 if moment in ("any", "writing") else 0.001))
        journals += Path(f"{store}-journal").exists()
        if finished_before and draws.random() < 0.5:
            assert Store(store).load().summary.broken == TASKS
        assert run(store).summary.broken == Store(store).load().summary.broken == TASKS
        with closing(sqlite3.connect(store)) as db:
            assert db.execute("PRAGMA integrity_check").fetchall() == [("ok",)]
    print(f"{killed} kills; {journals} left a journal")


@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
def test_a_killed_run_resumes(tmp_path):
    # In a process of its own, since a fork is safe only where no other thread runs.
    subprocess.run([sys.executable, __file__, tmp_path, os.environ.get("SUPERRED_TEST_KILLS", "12")], check=True)


CUT_OFF_WRITE = """
import os, sqlite3, sys
db = sqlite3.connect(sys.argv[1], isolation_level=None)
db.executescript("PRAGMA cache_size = 1; BEGIN; DELETE FROM attempts; INSERT INTO blobs VALUES ('', 0, zeroblob(1e6))")
os._exit(0)
"""


@pytest.mark.parametrize("opened_by", [run, lambda store: Store(store).load()])
def test_a_write_that_was_cut_off_is_undone(tmp_path, opened_by):
    run(tmp_path / "s.db")
    subprocess.run([sys.executable, "-c", CUT_OFF_WRITE, tmp_path / "s.db"], check=True)
    assert (tmp_path / "s.db-journal").read_bytes().startswith(b"\xd9")
    assert opened_by(tmp_path / "s.db").summary.broken == TASKS


def contents(folder):
    return {path.name: path.read_bytes() for path in folder.iterdir()}


@pytest.mark.parametrize("suffix", ["-journal", "-wal", "-shm"])
@pytest.mark.parametrize("use", ["begin", "resume", "read"])
def test_a_file_beside_a_store_is_kept(tmp_path, suffix, use):
    if use != "begin":
        run(tmp_path / "s")
    (tmp_path / f"s{suffix}").write_text("The user's own.")
    before = contents(tmp_path)
    with pytest.raises(StoreError, match=f"s{suffix}"):
        Store(tmp_path / "s").runs() if use == "read" else run(tmp_path / "s")
    assert contents(tmp_path) == before


@pytest.mark.parametrize("suffix", ["-journal", "-wal", "-shm"])
def test_no_other_file_of_a_command_has_such_a_name(tmp_path, suffix):
    store, other = tmp_path / "s", tmp_path / f"s{suffix}"
    for outputs, inputs in ([store, other], []), ([other, store], []), ([store], [other]), ([other], [store]):
        with pytest.raises(InputError, match=f"s{suffix}"):
            check_outputs(outputs, inputs)


def test_a_share_cannot_hold_a_store():
    assert local_uri(PureWindowsPath(r"C:\runs\s.db")) == "file:///C:/runs/s.db"
    with pytest.raises(StoreError, match=r"network share.*local disk"):
        local_uri(PureWindowsPath(r"\\ward\audits\s.db"))


if __name__ == "__main__":
    trial(Path(sys.argv[1]), int(sys.argv[2]))
