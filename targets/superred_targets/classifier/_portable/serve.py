"""Answers the audit's requests on standard input and output, until the audit ends."""

import faulthandler
import hashlib
import importlib.util
import io
import os
import platform
import queue
import signal
import sys
import tempfile
import threading
import warnings
from contextlib import suppress
from functools import reduce
from typing import IO, Any, Dict, NamedTuple

import numpy as np

from . import outline, wire
from .in_front import fitted_to
from .kinds import Chain
from .lookup import read
from .reading import ANSWERS, Reading, Refused, seeded
from .stored_rows import finder

_LIBRARIES = ("numpy", "pandas", "sklearn", "xgboost", "lightgbm", "catboost", "torch")
_GRACE_SECONDS = 30
_MOST_SAID = 600
_OLD_JOBLIB = "sklearn.externals.joblib"  # scikit-learn had its own copy until 0.23


class _Held(NamedTuple):
    model: Any
    reading: Reading


_Models = Dict[str, _Held]
"""The user's model under the key "", and the copies that were fitted here."""


def main() -> None:
    # The model gets other streams, so that what it prints or reads is no part of a message.
    requests, replies = os.fdopen(os.dup(0), "rb"), os.fdopen(os.dup(1), "wb")
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    os.dup2(2, 1)
    waiting: "queue.Queue[wire.Message]" = queue.Queue()
    threading.Thread(target=_listen, args=(requests, waiting), daemon=True).start()
    replies.write(b"\n" + wire.READY)
    replies.flush()
    held: _Models = {}
    while True:
        request, payload = waiting.get()
        # For a model that hangs in native code after the audit itself was killed: this needs no Python thread.
        faulthandler.dump_traceback_later(request["seconds"] + _GRACE_SECONDS, exit=True, file=2)
        for key in request["forget"]:
            held.pop(key, None)
        try:
            reply = _ACTIONS[request["do"]](held, request, payload)
        except Exception as error:
            reply = _fault(error, request["do"]), b""
        faulthandler.cancel_dump_traceback_later()
        wire.write(replies, *reply)


def _fault(error: Exception, action: str) -> Dict[str, Any]:
    is_refusal = isinstance(error, Refused)
    return {
        "error": (str(error) if is_refusal else f"{type(error).__name__}: {error}")[:_MOST_SAID],
        "refused": is_refusal,
        "fatal": isinstance(error, (MemoryError, OSError)) and action in ("ask", "find_rows"),
        "sklearn": getattr(sys.modules.get("sklearn"), "__version__", None),
    }


def _listen(requests: IO[bytes], waiting: "queue.Queue[wire.Message]") -> None:
    """When the audit has gone, so does this process, with any that the model started."""
    try:
        while True:
            waiting.put(wire.read(requests, sys.maxsize))
    finally:
        if hasattr(os, "killpg"):
            os.killpg(0, signal.SIGKILL)
        os._exit(0)


def _find_code(held: _Models, request: Dict[str, Any], payload: bytes) -> wire.Message:
    """Make the user's own modules importable: those in `folders`, and the `sources` that a sandbox is handed."""
    with suppress(ImportError):  # first, so that none of those can take its place
        import pandas  # noqa: F401
    sys.path[:0] = request["folders"]
    if request["sources"]:
        sys.path.insert(0, tempfile.mkdtemp())
    for name, source in request["sources"].items():
        path = os.path.join(sys.path[0], name)
        os.makedirs(os.path.dirname(path), exist_ok=True)
        with open(path, "wb") as file:
            file.write(source.encode("latin-1"))
    return {}, b""


def _load(held: _Models, request: Dict[str, Any], payload: bytes) -> wire.Message:
    """The model, and then each step in front of it, from the last to the first."""
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        part = _imported(request["reference"]) if request["reference"] else _unpickled(payload)
    model = Chain(fitted_to(part, held[""].model, read), held[""].model) if held else part
    held[""] = _Held(model, read(model))
    return {"other_version": any("Trying to unpickle" in str(each.message) for each in caught)}, b""


def _unpickled(content: bytes) -> Any:
    """Either joblib reads plain pickles too."""
    loader = "joblib" if importlib.util.find_spec("joblib") else "pickle"
    return importlib.import_module(_OLD_JOBLIB if _OLD_JOBLIB.encode() in content else loader).load(io.BytesIO(content))


def _imported(reference: str) -> Any:
    module, _, name = reference.partition(":")
    return reduce(getattr, name.split("."), importlib.import_module(module))


def _describe(held: _Models, request: Dict[str, Any], payload: bytes) -> wire.Message:
    """The reading in plain values. A function becomes `True`, and is called by a request of its own."""
    model, reading = held[""]
    about = {name: True if callable(value) else value for name, value in reading._asdict().items()}
    about["needs"] = {name: _listed(value) for name, value in reading.needs._asdict().items()}
    about["cut"] = reading.cut and [reading.cut(0), reading.cut(1)]
    find_rows = finder(model)
    about["find_rows"] = callable(find_rows) or find_rows
    about["outline"] = outline.has_trees(model)
    versions = {name: str(sys.modules[name].__version__) for name in _LIBRARIES if name in sys.modules}
    return dict(about, code=_code_digest(), python=platform.python_version(), versions=versions), b""


def _listed(value: Any) -> Any:
    """JSON has no sets, and would make text of a key that is a position."""
    if isinstance(value, dict):
        return [[key, True if callable(each) else each] for key, each in value.items()]
    return sorted(value) if isinstance(value, frozenset) else value


def _code_digest() -> str:
    """Of every module that loading the model imported: the source, or the size of a compiled one."""
    digest = hashlib.sha256()
    for name, module in sorted(sys.modules.items()):
        path = getattr(module, "__dict__", {}).get("__file__")
        if isinstance(path, str) and os.path.isfile(path):
            digest.update(ascii((name, os.path.getsize(path))).encode())
            if path.endswith(".py"):
                with open(path, "rb") as file:
                    digest.update(file.read())
    return digest.hexdigest()


def _ask(held: _Models, request: Dict[str, Any], payload: bytes) -> wire.Message:
    """The answer as doubles, with its columns' names if it has any. A decision is the position of its class."""
    if request["model"] not in held:
        return {"error": "this copy was fitted in a process that has ended", "fatal": True}, b""
    assert request["method"] in ANSWERS
    method = getattr(held[request["model"]].reading, request["method"])
    given = method(wire.unpack(request["table"], payload), *request["more"])
    answer = np.atleast_1d(np.asarray(given))
    if request["method"] == "predict":
        positions = {label: position for position, label in enumerate(request["classes"])}
        answer = np.array([positions.get(label, -1) for label in answer.ravel().tolist()])
    if answer.dtype.kind not in "biuf":
        raise TypeError(f"it must give numbers, and it gave {answer.dtype}")
    columns = list(given.columns) if hasattr(given, "columns") else None
    return {"shape": answer.shape, "columns": columns}, answer.astype("<f8").tobytes()


def _fit(held: _Models, request: Dict[str, Any], payload: bytes) -> wire.Message:
    unfitted = held[""].reading.unfitted
    assert unfitted is not None
    copy = seeded(unfitted(), request["seed"])
    copy.fit(wire.unpack(request["table"], payload), np.array(request["labels"]))
    held[request["model"]] = _Held(copy, read(copy))
    return {}, b""


def _respell(held: _Models, request: Dict[str, Any], payload: bytes) -> wire.Message:
    cells = wire.unpack(request["table"], payload).iloc[:, 0]
    return {"cells": held[""].reading.needs.respell[request["key"]](cells).tolist()}, b""


def _level_order(held: _Models, request: Dict[str, Any], payload: bytes) -> wire.Message:
    return {"levels": held[""].reading.needs.level_order[request["key"]](request["levels"])}, b""


def _find_rows(held: _Models, request: Dict[str, Any], payload: bytes) -> wire.Message:
    """The payload is the rows as doubles, and then the table."""
    size, find_rows = request["rows_size"], finder(held[""].model)
    assert callable(find_rows)
    rows = np.frombuffer(payload[:size], "<f8").reshape(request["table"]["rows"], -1)
    return dict(find_rows(wire.unpack(request["table"], payload[size:]), rows)._asdict()), b""


def _doubts(held: _Models, request: Dict[str, Any], payload: bytes) -> wire.Message:
    doubts = held[""].reading.doubts
    assert doubts is not None
    return {"doubts": doubts(wire.unpack(request["table"], payload))}, b""


def _outline(held: _Models, request: Dict[str, Any], payload: bytes) -> wire.Message:
    model = held[request["model"]].model
    nodes, features = outline.nodes(model), outline.features(model, wire.unpack(request["table"], payload))
    return {"nodes": len(nodes)}, nodes.astype("<f8").tobytes() + features.astype("<f8").tobytes()


_ACTIONS = {
    "find_code": _find_code,
    "load": _load,
    "describe": _describe,
    "ask": _ask,
    "fit": _fit,
    "respell": _respell,
    "level_order": _level_order,
    "find_rows": _find_rows,
    "doubts": _doubts,
    "outline": _outline,
}
