"""Any Python installation, confined by bubblewrap."""

from __future__ import annotations

import json
import subprocess
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from superred_targets.sandbox._bubblewrap import INSTALL, Bubblewrap, mounts
from superred_targets.sandbox._choice import why_no_bubblewrap
from superred_targets.sandbox._shell import HOME, Limits, SandboxError

_WHERE = """import sys
sys.path[:] = filter(None, sys.path)
import json, os
print("\\n" + json.dumps([sys.executable, sys.prefix, os.path.dirname(os.__file__), sys.path]))
"""
_WHERE_SECONDS = 120
_HOME_BYTES = str(2**28)
_FEW_PROCESSES = 'ulimit -u 512 2>/dev/null; exec "$@"'


def confined_python(python: str, readable: Iterable[Path] = (), *, memory: int | None = None) -> list[str]:
    """The command that stands for `python`, with no network, and no files but its installed packages and `readable`.

    Each of its processes may take `memory` bytes of address space: by default, as much as `Limits` says.
    Start it with an empty environment, from a thread that outlives it. Raises `SandboxError` if it cannot be confined.
    """
    if fault := why_no_bubblewrap():
        raise SandboxError(f"no sandbox, so the model was not loaded: {fault}; {INSTALL}")
    executable, prefix, stdlib, search_path = _where(python)
    program, stdlib = Path(executable).resolve(), Path(stdlib)
    # Not the whole prefix, nor the folder of an editable install: either can be a project, with its data and keys.
    packages = [Path(entry) for entry in search_path if Path(entry).name.endswith(("-packages", ".egg"))]
    packages += [Path(prefix, "pyvenv.cfg"), *([] if stdlib == stdlib.resolve() else [stdlib.parent])]
    shown = [*filter(Path.exists, packages), *readable]
    view = mounts(program, stdlib.resolve(), shown, ["--size", _HOME_BYTES, "--tmpfs", HOME])
    # Python finds its environment by the name that it was started under.
    if Path(prefix, "pyvenv.cfg").exists() and Path(executable) != program:
        if not any(map(Path(executable).is_relative_to, shown)):
            view += ["--symlink", str(program), executable]
        program = Path(executable)
    # The user's own site-packages would be looked for under the sandbox's home.
    if own := [str(path) for path in packages if path.name.endswith("-packages") and not path.is_relative_to(prefix)]:
        view += ["--setenv", "PYTHONPATH", ":".join(own)]
    launcher = Bubblewrap(Limits() if memory is None else Limits(memory=memory)).launcher(view)
    return [*launcher, "bash", "--norc", "-c", _FEW_PROCESSES, "bash", str(program)]


def _where(python: str) -> Any:
    """The interpreter's own account of its files, since `python` may be a launcher. No model is loaded for this."""
    try:
        done = subprocess.run(
            [python, "-E", "-c", _WHERE], stdin=subprocess.DEVNULL, capture_output=True, timeout=_WHERE_SECONDS
        )
        return json.loads(done.stdout.splitlines()[-1])
    except (OSError, subprocess.TimeoutExpired, ValueError, IndexError):
        raise SandboxError(f"{python} does not run as Python, so it cannot be put in the sandbox") from None
