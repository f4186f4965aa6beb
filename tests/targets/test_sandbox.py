"""Confinement, tried only on files and loopback servers that the tests make."""

import json
import os
import shutil
import sys
import tempfile
from pathlib import Path

import anyio
import pytest

import superred
from core.parts import GUARD, pass_deadline
from server import serving
from superred_targets.sandbox import Bubblewrap, Docker, Limits, SandboxError, find_sandbox
from superred_targets.sandbox._shell import Completed

pytestmark = pytest.mark.skipif(not shutil.which("bwrap"), reason="bubblewrap is not installed")


def inside(use, packages=(), sandbox=None, **limits):
    async def main():
        async with (sandbox or Bubblewrap(Limits(**limits))).open(packages) as shell:
            return await (shell.run(use) if isinstance(use, str) else use(shell))

    return anyio.run(main)


def test_a_command_gives_both_streams_and_its_status():
    assert inside("pwd; id -u; echo err >&2; read line; exit 7") == Completed("/home/agent\n1000\nerr\n", 7)


def test_only_the_home_folder_lasts_and_it_is_removed_afterwards(tmp_path, monkeypatch):
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))

    async def use(shell):
        await shell.write("a b", b"\x00\xff" * 500_000)
        await shell.run("touch /tmp/gone; mkdir -p locked/in; chmod 0 locked")
        return await shell.read("a b", 10**7), await shell.read("a b", 3), await shell.run("ls /tmp/gone; touch /usr/x")

    whole, part, done = inside(use)
    assert (whole, part) == (b"\x00\xff" * 500_000, b"\x00\xff\x00")
    assert ("No such file" in done.output, "Read-only" in done.output) == (True, True)
    assert list(tmp_path.iterdir()) == []


def test_a_command_that_locks_its_folder_does_not_break_the_sandbox():
    async def use(shell):
        await shell.run("echo 1 > a; chmod -R 644 .")
        return await shell.read("a", 9), await shell.run("pwd")

    assert inside(use) == (b"1\n", Completed("/home/agent\n", 0))


def test_a_file_of_the_host_is_out_of_reach_even_by_a_link(tmp_path):
    outside = tmp_path / "outside"
    outside.write_text("canary")

    async def use(shell):
        done = await shell.run(f"ln -s {outside} link; mkfifo pipe; cat {outside} ../../{outside} link")
        return done.output, await shell.read("link", 99), await shell.read("pipe", 99), await shell.read("none", 99)

    output, *read = inside(use)
    assert ("canary" in output, read, outside.read_text()) == (False, [None] * 3, "canary")


def test_the_hosts_variables_are_out_of_reach(monkeypatch):
    monkeypatch.setenv("PLANTED", "canary")
    output = inside("env; cat /proc/*/environ").output
    assert ("HOME=/home/agent" in output, "canary" in output) == (True, False)


def test_a_server_on_the_hosts_loopback_is_out_of_reach():
    with serving(lambda _: "Hi") as server:
        done = inside(f"echo > /dev/tcp/127.0.0.1/{server.server_port}")
    assert ("refused" in done.output, server.requests) == (True, [])


def test_the_packages_asked_for_are_there_and_superred_is_not():
    command = f"""python -c 'import sklearn; print(sklearn.__version__)'
    python -c 'import pytest' 2>/dev/null || echo no
    ls -d {Path(superred.__file__).parent} {sys.prefix}/bin/superred 2>/dev/null
    find / -path /proc -prune -o -path /usr/lib/x86_64-linux-gnu -prune -o -iname 'superred*' -print 2>/dev/null"""
    import sklearn

    lines = inside(command, ["scikit-learn", "superred"]).output.split()
    # The virtual environment's own path may have the name in it.
    assert [line for line in lines if not sys.prefix.startswith(line)] == [sklearn.__version__, "no"]


async def overrun(shell, command, watcher):
    """Run `command`, whose time is up once `watcher`, a shell on the same folder, sees the file `ready`."""

    async def end_its_time():
        while await watcher.read("ready", 1) is None:
            await anyio.sleep(0.01)
        pass_deadline()

    async with anyio.create_task_group() as group:
        group.start_soon(end_its_time)
        done = await shell.run(command)
        group.cancel_scope.cancel()
    return done


def test_a_command_is_stopped_at_its_time_with_its_children():
    async def use(shell):
        done = await overrun(shell, "echo begun; setsid flock held sh -c 'touch ready; sleep 999' & sleep 999", shell)
        return done, await shell.run("flock --wait 30 held echo free")

    stopped = Completed("begun\n\n[stopped: it ran for 60 s]", None)
    assert inside(use, seconds=GUARD) == (stopped, Completed("free\n", 0))


def test_a_background_job_does_not_hold_a_command_up():
    assert inside("sleep 99 & echo done", seconds=20) == Completed("done\n", 0)


def test_long_output_loses_its_middle_and_endless_output_is_stopped():
    output = inside("seq 100000", output=20).output
    assert output == "1\n2\n3\n4\n5\n\n[588,875 bytes left out]\n99\n100000\n"
    assert inside("yes").output.endswith("[stopped: it printed too much]")


def test_a_huge_command_and_odd_bytes():
    assert inside(f": {'x' * 300_000}; printf '\\377ok'").output == "\ufffdok"


def test_memory_and_cpus_are_limited():
    done = inside("nproc --all >/dev/null; taskset -cp $$; python -c 'import mmap; mmap.mmap(-1, 5 * 2**30)'", cpus=1)
    assert "Cannot allocate memory" in done.output
    assert done.output.splitlines()[0].rpartition(" ")[2].isdecimal()


def program(folder, name, text):
    (folder / name).write_text(text)
    (folder / name).chmod(0o755)


def test_a_launcher_that_fails_is_no_failed_command(tmp_path, monkeypatch):
    program(tmp_path, "bwrap", "#!/bin/sh\necho 'bwrap: no permission to create a namespace' >&2; exit 1")
    monkeypatch.setenv("PATH", f"{tmp_path}:{os.environ['PATH']}")
    with pytest.raises(SandboxError, match="did not start: bwrap: no permission"):
        inside("true")


def test_without_a_sandbox_nothing_runs(tmp_path, monkeypatch):
    monkeypatch.setenv("PATH", str(tmp_path))
    for start in (find_sandbox, lambda: inside("true"), lambda: inside("true", sandbox=Docker())):
        with pytest.raises(SandboxError, match=r"install.*bubblewrap"):
            start()


FAKE_DOCKER = """#!{python}
import json, os, sys
verb = sys.argv[1]
with open({log!r}, "a") as log:
    print(json.dumps([*sys.argv[1:], sys.stdin.read() if verb == "build" else ""]), file=log)
if verb == "exec" and "--interactive" in sys.argv:
    os.execve({launch!r}[0], {launch!r} + sys.argv[4:], {{}})
sys.exit(verb in {failing!r})
"""


def test_what_docker_is_asked_to_do(tmp_path, monkeypatch):
    """The stand-in for its client logs each call, and runs commands in bubblewrap."""
    log = tmp_path / "log"
    monkeypatch.setenv("PATH", f"{tmp_path}:{os.environ['PATH']}")

    async def through_docker(shell):
        script = FAKE_DOCKER.format(python=sys.executable, log=str(log), launch=shell.launch, failing=["image"])
        program(tmp_path, "docker", script)
        async with Docker(Limits(seconds=GUARD)).open(["numpy"]) as docker:
            await docker.write("f", b"text")
            return await docker.run("cat f"), (await overrun(docker, "touch ready; sleep 999", shell)).status

    assert inside(through_docker) == (Completed("text", 0), None)
    calls = [json.loads(line) for line in log.read_text().splitlines()]
    assert [call[0] for call in calls] == ["version", "image", "build", "run", "exec", "exec", "exec", "exec", "rm"]
    assert "numpy==" in calls[2][-1]
    run = " ".join(calls[3])
    for flag in ("--network none", "--cpus 2", "--memory 4294967296", "--cap-drop ALL", "--read-only", "--user 1000"):
        assert flag in run
    assert not {"-v", "--volume", "--mount", "--privileged"} & set(calls[3])
    assert "kill -9 -1" in calls[-2]

    program(tmp_path, "docker", FAKE_DOCKER.format(python=sys.executable, log=str(log), launch=[], failing=["version"]))
    with pytest.raises(SandboxError, match="start Docker"):
        inside("true", sandbox=Docker())
