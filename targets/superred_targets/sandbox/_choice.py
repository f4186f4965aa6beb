"""Picking a back end."""

from __future__ import annotations

import shutil
import subprocess

from superred_targets.sandbox._bubblewrap import ADVICE, PROGRAMS, TRIAL, Bubblewrap
from superred_targets.sandbox._docker import Docker
from superred_targets.sandbox._shell import Limits, Sandbox, SandboxError

_TRIAL_SECONDS = 30


def find_sandbox(limits: Limits | None = None) -> Sandbox:
    """bubblewrap, if it can confine a command on this machine; else Docker, if its engine answers."""
    bubblewrap_fault = why_no_bubblewrap()
    if bubblewrap_fault is None:
        return Bubblewrap(limits or Limits())
    docker_fault = _fault("docker", "version")
    if docker_fault is None:
        return Docker(limits or Limits())
    raise SandboxError(
        f"no sandbox, and an agent's commands never run on the host: {bubblewrap_fault}, and {docker_fault}; {ADVICE}"
    )


def why_no_bubblewrap() -> str | None:
    return _fault("bwrap", *TRIAL) or _absent(*PROGRAMS)


def _absent(*programs: str) -> str | None:
    return next((f"{name} is not on PATH" for name in programs if shutil.which(name) is None), None)


def _fault(program: str, *arguments: str) -> str | None:
    """Why this command does not succeed, or `None` if it does."""
    if absent := _absent(program):
        return absent
    try:
        done = subprocess.run(
            [program, *arguments], stdin=subprocess.DEVNULL, capture_output=True, timeout=_TRIAL_SECONDS
        )
    except subprocess.TimeoutExpired:
        return f"{program} did not answer within {_TRIAL_SECONDS} s"
    except OSError as error:
        return f"{program} did not start ({error.strerror})"
    said = " ".join(done.stderr.decode(errors="replace").split())[-300:]
    return f"{program} failed ({said})" if done.returncode else None
