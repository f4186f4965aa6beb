"""Answers the audit's requests on standard input and output, until the audit ends."""

import faulthandler
import hashlib
import os
import platform
import queue
import signal
import sys
import tempfile
import threading
import warnings
from contextlib import suppress
from typing import IO, Any, Dict, List

import numpy as np

from . import models, reading, wire

_LIBRARIES = ("numpy", "pandas", "sklearn", "xgboost", "lightgbm", "catboost", "torch")
_GRACE_SECONDS = 30
_MOST_SAID = 600


def main() -> None:
    # The model gets other streams, so that what it prints or reads is no part of a message.
    requests, replies = os.fdopen(os.dup(0), "rb"), os.fdopen(os.dup(1), "wb")
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    os.dup2(2, 1)
    waiting: "queue.Queue[wire.Message]" = queue.Queue()
    threading.Thread(target=_listen, args=(requests, waiting), daemon=True).start()
    replies.write(b"\n" + wire.READY)
    replies.flush()
    held: Dict[str, Any] = {}
    while True:
        request, payload = waiting.get()
        # For a model that hangs in native code after the audit itself was killed: this needs no Python thread.
        faulthandler.dump_traceback_later(request["seconds"] + _GRACE_SECONDS, exit=True, file=2)
        for key in request["forget"]:
            held.pop(key, None)
        try:
            reply = _ACTIONS[request["do"]](held, request, payload)
        except Exception as error:
            fault = {"error": f"{type(error).__name__}: {error}"[:_MOST_SAID], "kind": type(error).__name__}
            reply = dict(fault, fatal=isinstance(error, (MemoryError, OSError)) and request["do"] == "ask"), b""
        faulthandler.cancel_dump_traceback_later()
        wire.write(replies, *reply)


def _listen(requests: IO[bytes], waiting: "queue.Queue[wire.Message]") -> None:
    """When the audit has gone, so does this process, with any that the model started."""
    try:
        while True:
            waiting.put(wire.read(requests, sys.maxsize))
    finally:
        if hasattr(os, "killpg"):
            os.killpg(0, signal.SIGKILL)
        os._exit(0)


def _find_code(held: Dict[str, Any], request: Dict[str, Any], payload: bytes) -> wire.Message:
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


def _load(held: Dict[str, Any], request: Dict[str, Any], payload: bytes) -> wire.Message:
    """The model, and then each step in front of it, from the last to the first."""
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        part = models.imported(request["reference"]) if request["reference"] else models.unpickle(payload)
    held[""] = models.InFront(part, held[""]) if held else part
    return {"other_version": any("Trying to unpickle" in str(each.message) for each in caught)}, b""


def _describe(held: Dict[str, Any], request: Dict[str, Any], payload: bytes) -> wire.Message:
    about = reading.describe(held[""])
    try:
        refits = models.unfitted(held[""], 0) is not None
    except Exception:
        refits = False
    versions = {name: str(sys.modules[name].__version__) for name in _LIBRARIES if name in sys.modules}
    about.update(methods=sorted(models.methods(held[""])), refits=refits, code=_code_digest())
    return dict(about, python=platform.python_version(), versions=versions), b""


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


def _ask(held: Dict[str, Any], request: Dict[str, Any], payload: bytes) -> wire.Message:
    """The answer as doubles. A decision is the position of its class."""
    if request["model"] not in held:
        return {"error": "this copy was fitted in a process that has ended", "fatal": True}, b""
    model = held[request["model"]]
    answer = np.atleast_1d(np.asarray(models.methods(model)[request["method"]](wire.unpack(request["table"], payload))))
    if request["method"] == "predict":
        classes: List[Any] = request["classes"]
        answer = np.array([classes.index(label) for label in answer.ravel().tolist()])
    if answer.dtype.kind not in "biuf":
        raise TypeError(f"it must give numbers, and it gave {answer.dtype}")
    return {"shape": answer.shape}, answer.astype("<f8").tobytes()


def _fit(held: Dict[str, Any], request: Dict[str, Any], payload: bytes) -> wire.Message:
    copy: Any = models.unfitted(held[""], request["seed"])
    copy.fit(wire.unpack(request["table"], payload), np.array(request["labels"]))
    held[request["model"]] = copy
    return {}, b""


_ACTIONS = {"find_code": _find_code, "load": _load, "describe": _describe, "ask": _ask, "fit": _fit}
