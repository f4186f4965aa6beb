"""Linux namespaces, through bubblewrap."""

from __future__ import annotations

import itertools
import os
import shutil
import sys
import sysconfig
import tempfile
from collections.abc import AsyncIterator, Collection, Iterable
from contextlib import asynccontextmanager, suppress
from pathlib import Path

import anyio
from attrs import Factory, evolve, frozen

import superred
import superred_targets
from superred_targets.sandbox._packages import installed_paths
from superred_targets.sandbox._shell import HOME, Limits, SandboxError, Shell

INSTALL = "install bubblewrap 0.8 or newer and util-linux, on a Linux that allows user namespaces"
ADVICE = f"{INSTALL}; or start Docker"
PROGRAMS = ("taskset", "prlimit", "bwrap")
_ISOLATION = ("--unshare-all", "--unshare-user", "--disable-userns", "--cap-drop", "ALL")
# Arguments that fail where bwrap is too old, or may not make namespaces or mount /proc.
TRIAL = (*_ISOLATION, "--ro-bind", "/", "/", "--proc", "/proc", "--dev", "/dev", "/bin/sh", "-c", ":")
_SYSTEM = ("bin", "sbin", "lib", "lib32", "lib64", "libexec")
_SCRATCH_BYTES = str(2**28)
_FILE_BYTES, _OPEN_FILES = 2**30, 1024
# A command that locks its own folder must not make the next one look like a fault of the sandbox.
_GO_HOME = f'[ -x {HOME} ] || chmod u+rwx {HOME}; cd {HOME} && exec "$@"'
_TURN = itertools.count()


@frozen
class Bubblewrap:
    """Each command gets new namespaces. It sees the system's programs and libraries, and only the packages asked for.

    Memory is limited for each process, not in all; a command can widen its own set of CPUs; disk is limited by file.
    """

    limits: Limits = Factory(Limits)

    @asynccontextmanager
    async def open(self, packages: Collection[str] = ()) -> AsyncIterator[Shell]:
        paths = installed_paths(frozenset(packages))
        python = Path(getattr(sys, "_base_executable", sys.executable)).resolve()
        with tempfile.TemporaryDirectory(prefix="superred-") as private:
            # One level down, since a command may open its own folder to everyone.
            home = Path(private, "home")
            home.mkdir()
            view = [
                *("--setenv", "PYTHONPATH", ":".join(sorted({str(path.parent) for path in paths}))),
                *mounts(python, Path(sysconfig.get_path("stdlib")).resolve(), paths, ["--bind", str(home), HOME]),
                *("--symlink", str(python), "/opt/sandbox/bin/python"),
                *("--symlink", str(python), "/opt/sandbox/bin/python3"),
            ]
            launch = [*self.launcher(view), "bash", "--norc", "-c", _GO_HOME, "bash"]
            # bwrap's own environment stays readable in /proc/1/environ, whatever --clearenv does.
            shell = Shell(launch=launch, env={}, limits=self.limits)
            try:
                yield shell
            finally:
                # From inside, where a link or a locked folder can do no harm.
                with anyio.CancelScope(shield=True), suppress(SandboxError):
                    await evolve(shell, limits=Limits(seconds=20)).run("chmod -R u+rwX .; find . -mindepth 1 -delete")

    def launcher(self, view: Iterable[str]) -> list[str]:
        """Followed by a program, this runs it confined. `view` are bwrap's arguments for what it is to see."""
        programs = {name: shutil.which(name) for name in PROGRAMS}
        if lacking := [name for name, path in programs.items() if path is None]:
            raise SandboxError(f"no sandbox: {lacking[-1]} is not on PATH; {ADVICE}")
        return [
            *(str(programs["taskset"]), "-c", self._cpus()),
            *(str(programs["prlimit"]), *self._resource_limits()),
            *(str(programs["bwrap"]), *_ISOLATION),
            *("--uid", "1000", "--gid", "1000", "--die-with-parent", "--new-session", "--hostname", "sandbox"),
            *self._environment(),
            *view,
            *("--chdir", "/", "--remount-ro", "/"),
        ]

    def _resource_limits(self) -> list[str]:
        """prlimit's arguments. None is above this process's own limit, which a child may not raise."""
        import resource  # which Windows lacks

        words = []
        for name, wanted in {"as": self.limits.memory, "fsize": _FILE_BYTES, "nofile": _OPEN_FILES, "core": 0}.items():
            own, _ = resource.getrlimit(getattr(resource, f"RLIMIT_{name.upper()}"))
            words.append(f"--{name}={wanted if own == resource.RLIM_INFINITY else min(wanted, own)}")
        return words

    def _cpus(self) -> str:
        """Sandboxes take the machine's CPUs in turn."""
        allowed, first = sorted(os.sched_getaffinity(0)), next(_TURN) * self.limits.cpus
        return ",".join(map(str, {allowed[(first + step) % len(allowed)] for step in range(self.limits.cpus)}))

    def _environment(self) -> list[str]:
        variables = {
            "PATH": "/opt/sandbox/bin:/usr/bin:/bin",
            "HOME": HOME,
            "USER": "agent",
            "LANG": "C.UTF-8",
            # Each thread reserves address space, which is what the memory limit counts.
            "OMP_NUM_THREADS": str(self.limits.cpus),
            "MALLOC_ARENA_MAX": "2",
        }
        return ["--clearenv", *(word for pair in variables.items() for word in ("--setenv", *pair))]


def mounts(python: Path, stdlib: Path, packages: Iterable[Path], home: Iterable[str]) -> list[str]:
    """The system's programs and libraries, an interpreter, and `packages`, all read-only. `home` makes `HOME`."""
    # Not all of /usr: /usr/src, /usr/local and /usr/share can hold a checkout, a package cache or a user's data.
    wanted = [Path(root, name) for root in ("/usr", "/") for name in _SYSTEM]
    shown = [path for path in wanted if path.is_dir() and not path.is_symlink()]
    shown += [path for path in (stdlib.parent, python) if not any(map(path.is_relative_to, shown))]
    words = ["--proc", "/proc", "--remount-ro", "/proc", "--dev", "/dev"]
    words += ["--size", _SCRATCH_BYTES, "--tmpfs", "/dev/shm", "--remount-ro", "/dev"]
    words += ["--size", _SCRATCH_BYTES, "--tmpfs", "/tmp", *home]
    for path in shown:
        words += ["--ro-bind", str(path), str(path)]
    for path in filter(Path.is_symlink, wanted):
        words += ["--symlink", os.readlink(path), str(path)]
    for name in ("/etc/alternatives", "/etc/ld.so.cache", "/usr/share/zoneinfo"):
        words += ["--ro-bind-try", name, name]
    hidden = _hidden(shown, [python, stdlib])
    for path in hidden:
        words += ["--tmpfs", str(path)]
    for path in packages:
        words += ["--ro-bind", str(path), str(path)]
    for path in hidden:
        words += ["--remount-ro", str(path)]
    return words


def _hidden(shown: list[Path], needed: list[Path]) -> list[Path]:
    """The folders inside `shown` that hold other packages, a copy of superred, or the user's own files."""
    folders = {found for path in shown for found in path.glob("python*/*-packages")}
    folders |= {Path(module.__file__ or "").parents[1] for module in (superred, superred_targets)}
    folders |= {Path(sys.prefix), Path.cwd(), Path.home()}
    inside = {
        folder
        for folder in map(Path.resolve, folders)
        if any(folder != path and folder.is_relative_to(path) for path in shown)
        and not any(path.is_relative_to(folder) for path in needed)
    }
    return sorted(folder for folder in inside if inside.isdisjoint(folder.parents))
