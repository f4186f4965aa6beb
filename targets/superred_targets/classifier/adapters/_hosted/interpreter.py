"""The user's interpreter, with their model loaded in it."""

from __future__ import annotations

import hashlib
import os
import re
import shutil
import sys
import threading
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

from attrs import field, frozen

from superred import InputError
from superred.files import check_size, read_bytes
from superred_targets.classifier._portable import wire
from superred_targets.classifier.adapters import Unavailable
from superred_targets.classifier.adapters._hosted.process import Process
from superred_targets.classifier.adapters._versions import PICKLED_VERSION
from superred_targets.sandbox import confined_python

_GUEST = Path(wire.__file__).parent
# The guest is imported under another name, so that nothing else of superred's is needed, or seen.
_START = """import sys
sys.path[:] = filter(None, sys.path)
import importlib, types
sys.modules["_superred"] = types.ModuleType("_superred")
sys.modules["_superred"].__path__ = [sys.argv.pop()]
import numpy
was, sys.dont_write_bytecode = sys.dont_write_bytecode, True
serve = importlib.import_module("_superred.serve")
sys.dont_write_bytecode = was
serve.main()
"""
_LEAST_SECONDS_TO_LOAD = 120
# What Python, the loader, C++ and OpenBLAS say when they get no more address space.
_OUT_OF_MEMORY = re.compile(r"MemoryError|allocat|failed to map|bad_alloc|can't start new thread", re.IGNORECASE)


class ModelError(Exception):
    """The model raised an exception, and lives on. It was `refused` if the message is the whole cause.

    `sklearn` is the version that was imported there, if any was.
    """

    refused, sklearn = False, None


@frozen(kw_only=True)
class Part:
    """A model or a step in front of it: the `content` of a pickle, or a `reference` as `module:function`."""

    name: str
    reference: str | None = None
    content: bytes = field(default=b"", repr=False)
    folder: Path
    """Where its own modules are."""


@frozen(kw_only=True)
class Launch:
    """All that it takes to load the same model again. `parts` start with the model."""

    parts: tuple[Part, ...]
    python: str
    sandbox: bool
    readable: tuple[Path, ...]
    timeout: float
    memory: int
    """The bytes that a sandbox may take."""


class Interpreter:
    """Loads the model when it is first asked. After a fault it stays `Unavailable`, until `close`.

    A copy in another process loads the model for itself, and makes sure that it is the same.
    """

    def __init__(self, launch: Launch, about: Mapping[str, Any] | None = None) -> None:
        self.launch, self._lock = launch, threading.Lock()
        self._process: Process | None = None
        self._fault: str | None = None
        self.forgotten: list[str] = []
        """The refitted copies that nothing uses any more."""
        if about is None:
            self._process, about = _started(launch)
        self.about = about

    def __reduce__(self) -> tuple[Any, ...]:
        return Interpreter, (self.launch, self.about)

    def __deepcopy__(self, _: object) -> Interpreter:
        return self

    def __fingerprint__(self) -> Any:
        return [hashlib.sha256(part.content).hexdigest() for part in self.launch.parts], dict(self.about)

    def request(self, header: dict[str, Any], payload: bytes, seconds: float) -> wire.Message:
        with self._lock:
            if self._fault is not None:
                raise Unavailable(self._fault)
            try:
                forget = [self.forgotten.pop() for _ in range(len(self.forgotten))]
                return _request(self._running(), header | {"forget": forget}, payload, seconds)
            except Unavailable as error:
                self._fault = "; ".join([str(error), *_memory_advice(self.launch, str(error))])
                raise Unavailable(self._fault) from None

    def close(self) -> None:
        process, self._process, self._fault = self._process, None, None
        if process is not None:
            process.stop()

    def _running(self) -> Process:
        if self._process is None or not self._process.stop.alive:
            try:
                process, about = _started(self.launch)
            except InputError as error:  # which a check would take for a refusal of its rows
                raise Unavailable(str(error)) from None
            if repr(about) != repr(self.about):  # as text, since a level may be NaN
                process.stop()
                raise Unavailable("the model's code or its libraries have changed since it was first loaded")
            self._process = process
        return self._process


def find_python(given: str | os.PathLike[str] | None) -> str:
    """By its path, its environment's folder, or its name. A link is kept, since it tells the environment."""
    path = os.path.expanduser(sys.executable if given is None else given)
    candidates = [os.path.join(path, inner) for inner in ("bin/python", "Scripts/python.exe", "python.exe")]
    found = next(filter(None, map(shutil.which, [path, *candidates])), None)
    if found is None:
        raise InputError(f"--python {path}: no such program; give the python of the environment that saved the model")
    return os.path.abspath(found)


def _request(process: Process, header: dict[str, Any], payload: bytes, seconds: float) -> wire.Message:
    reply, answer = process.request({"forget": [], **header, "seconds": seconds}, payload, seconds)
    if "error" in reply:
        cause = " ".join(str(reply["error"]).split())[:600]
        if reply.get("fatal"):
            raise Unavailable(cause)
        error = ModelError(cause)
        error.refused, error.sklearn = bool(reply.get("refused")), reply.get("sklearn")
        raise error
    return reply, answer


def _started(launch: Launch) -> tuple[Process, dict[str, Any]]:
    """A process that has loaded the model, and what it says of it."""
    own_folders = list(dict.fromkeys(part.folder for part in launch.parts))
    if launch.sandbox:
        argv = confined_python(launch.python, [_GUEST, *launch.readable], memory=launch.memory)
        folders, sources = [path for path in launch.readable if path.is_dir()], _sources(own_folders)
    else:
        argv, folders, sources = [launch.python], [*own_folders, Path.cwd()], {}
    try:
        # bwrap's own environment can be read from inside, so it gets none.
        process = Process([*argv, "-c", _START, str(_GUEST)], {} if launch.sandbox else None)
    except OSError as error:
        raise InputError(f"--python {launch.python} cannot be run: {error.strerror}") from None
    seconds, part = max(launch.timeout, _LEAST_SECONDS_TO_LOAD), None
    try:
        _request(process, {"do": "find_code", "folders": folders, "sources": sources}, b"", seconds)
        other_version = False
        for part in launch.parts:
            request = {"do": "load", "reference": part.reference}
            other_version |= bool(_request(process, request, part.content, seconds)[0].get("other_version"))
        part = launch.parts[0]
        return process, _request(process, {"do": "describe"}, b"", seconds)[0] | {"other_version": other_version}
    except (ModelError, Unavailable) as error:
        process.stop()
        if isinstance(error, ModelError) and error.refused and part is not None:
            raise InputError(f"{part.name}: {error}") from None
        said = process.last_words() if isinstance(error, Unavailable) else ""
        cause = f"{error}: {said}" if said else str(error)
        raise InputError(_explain(launch, part, cause, getattr(error, "sklearn", None))) from None


def _memory_advice(launch: Launch, cause: str) -> list[str]:
    if not launch.sandbox or not _OUT_OF_MEMORY.search(cause):
        return []
    return [f"the sandbox may take {launch.memory / 2**30:g} GiB, or less under ulimit -v: see --sandbox-memory"]


def _explain(launch: Launch, part: Part | None, cause: str, sklearn: str | None) -> str:
    """`sklearn` is the version over there, if it is known."""
    where = f"{launch.python}{', in the sandbox' if launch.sandbox else ''}"
    advice = _memory_advice(launch, cause)
    if part is None:
        return (
            f"cannot start {where} ({cause}); {advice[0] if advice else 'it must be Python 3.6 or newer, with numpy'}"
        )
    if advice:
        return f"{part.name}: cannot be loaded by {where} ({cause}); {advice[0]}"
    saved = PICKLED_VERSION.search(part.content)
    if saved and saved[1].decode() != sklearn:
        advice.append(f"it was saved with scikit-learn {saved[1].decode()}, so --python must have that")
    if "'__main__'" in cause:
        advice = [
            "its class was defined in the training script: load it in a module, as docs/guides/elsewhere.md shows"
        ]
    elif launch.sandbox and re.match("ModuleNotFound|Import|FileNotFound", cause):
        advice.append("name any further code or file that it needs with --sandbox-read")
    elif re.match("ModuleNotFound|Import", cause):
        advice.append("its own modules must be installed there, or lie beside it or in the current folder")
    return "; ".join([f"{part.name}: cannot be loaded by {where} ({cause})", *advice])


def _sources(folders: list[Path]) -> dict[str, str]:
    """The Python files in `folders`, which a sandbox gets without the tables and keys that lie beside them."""
    files = {file.relative_to(folder).as_posix(): file for folder in reversed(folders) for file in _modules(folder)}
    check_size(sum(file.stat().st_size for file in files.values()))
    return {name: read_bytes(file).decode("latin-1") for name, file in files.items()}


def _modules(folder: Path) -> Iterator[Path]:
    """No link is followed, since one in a vendor's folder may lead anywhere."""
    for path in sorted(folder.glob("*")):
        if path.is_symlink() or not os.access(path, os.R_OK):
            continue
        if path.suffix == ".py" and path.is_file():
            yield path
        elif os.path.isfile(path / "__init__.py"):
            yield from _modules(path)
