"""A model that is loaded in another interpreter, or in a sandbox, and is asked there."""

from __future__ import annotations

import math
import os
import uuid
import warnings
import weakref
from collections.abc import Hashable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from superred import InputError
from superred.errors import ConfidentialError, describe
from superred.files import AnyPath
from superred.typing import Array
from superred_targets.classifier._portable import wire
from superred_targets.classifier._portable.outline import LEAF
from superred_targets.classifier._portable.reading import ANSWERS, Doubt
from superred_targets.classifier._portable.stored_rows import Found
from superred_targets.classifier.adapters import Adapted, ModelAdapter, Needs, Unavailable
from superred_targets.classifier.adapters._files import _content, foreign
from superred_targets.classifier.adapters._hosted.interpreter import Interpreter, Launch, ModelError, Part, find_python
from superred_targets.classifier.adapters._imported import is_reference, located
from superred_targets.classifier.adapters._pickle import PICKLE
from superred_targets.sandbox import Limits

_SECONDS = 300.0
_CALLS_PER_FIT = 10
_MOST_SAID = 600
_GIB = 2**30
_LEAST_GIB = 0.25


class HostedModel:
    """The model that an `interpreter` has loaded or, after `fit`, a copy of it that was fitted there."""

    def __init__(self, interpreter: Interpreter) -> None:
        self.interpreter, self.random_state, self._key = interpreter, 0, ""

    def fit(self, table: Any, labels: Array) -> None:
        about, cells = wire.pack(table)
        self._key = uuid.uuid4().hex
        weakref.finalize(self, self.interpreter.forgotten.append, self._key)
        request = {"do": "fit", "model": self._key, "seed": self.random_state, "table": about, "labels": labels}
        self.interpreter.request(request, cells, _CALLS_PER_FIT * self.interpreter.launch.timeout)

    def ask(self, method: str, table: Any, *more: Any) -> Any:
        about, cells = wire.pack(table)
        classes = self.interpreter.about["needs"]["classes"]
        request = {"do": "ask", "model": self._key, "method": method, "table": about, "classes": classes, "more": more}
        reply, numbers = self._request(request, cells)
        with _as_answer():
            answer = np.frombuffer(numbers, "<f8").reshape(reply["shape"]).copy()
            if method == "predict":
                return np.array([*classes, None], dtype=object)[answer.astype(int)]
            return answer if reply["columns"] is None else pd.DataFrame(answer, columns=reply["columns"])

    def respell(self, key: Hashable, cells: pd.Series) -> pd.Series:
        about, packed = wire.pack(cells.to_frame())
        reply, _ = self._request({"do": "respell", "key": key, "table": about}, packed)
        with _as_answer():
            return pd.Series(reply["cells"], index=cells.index, name=cells.name)

    def level_order(self, key: Hashable, levels: list[Any]) -> list[Any] | None:
        reply, _ = self._request({"do": "level_order", "key": key, "levels": levels})
        with _as_answer():
            return None if reply["levels"] is None else list(reply["levels"])

    def find_rows(self, table: Any, rows: Array) -> Found:
        (about, cells), doubles = wire.pack(table), rows.astype("<f8").tobytes()
        try:
            reply, _ = self._request({"do": "find_rows", "table": about, "rows_size": len(doubles)}, doubles + cells)
        except ModelError as error:
            raise ConfidentialError("the model could not be searched", str(error)) from None
        with _as_answer():
            return Found(np.array(reply["held"], bool).reshape(len(rows)), int(reply["width"]), bool(reply["followed"]))

    def doubts(self, table: Any) -> list[Doubt]:
        about, cells = wire.pack(table)
        try:
            reply, _ = self._request({"do": "doubts", "table": about}, cells)
        except ModelError as error:
            raise ConfidentialError("the model's trees could not be read", str(error)) from None
        with _as_answer():
            return [
                Doubt(str(cause)[:_MOST_SAID], bool(may_be_weights), tuple(map(float, means)))
                for cause, may_be_weights, means in reply["doubts"]
            ]

    def outline(self, table: Any) -> tuple[Array, Array]:
        about, cells = wire.pack(table)
        try:
            reply, numbers = self._request({"do": "outline", "model": self._key, "table": about}, cells)
        except ModelError:  # trees that cannot be read leave the scan "not assessed", as they do in this process
            return np.empty((0, 4)), np.empty((len(table), 0))
        with _as_answer():
            flat, features = np.split(np.frombuffer(numbers, "<f8"), [4 * reply["nodes"]])
            nodes = flat.reshape(-1, 4)
            splits = np.flatnonzero(nodes[:, 0] != LEAF)
            children = nodes[splits, 2]
            if not (children > splits).all() or not (np.diff(children) >= 2).all():
                raise ValueError("a walk of these nodes might never end")
            return nodes, features.reshape(len(table), -1)

    def _request(self, request: dict[str, Any], payload: bytes = b"") -> wire.Message:
        try:
            return self.interpreter.request(request, payload, self.interpreter.launch.timeout)
        except ModelError as error:
            if error.refused:
                raise InputError(str(error)) from None
            raise


@contextmanager
def _as_answer() -> Iterator[None]:
    try:
        yield
    except (ValueError, TypeError, LookupError):
        raise Unavailable("the model's process sent something that is no answer") from None


def load_hosted(
    model: Any,
    preprocess: Sequence[Any] = (),
    *,
    python: AnyPath | None = None,
    sandbox: bool = False,
    sandbox_read: Iterable[AnyPath] = (),
    trust_pickle: bool = False,
    timeout: float | None = None,
    sandbox_memory: float | None = None,
) -> HostedModel:
    """Load `model` behind the steps in `preprocess`, each a pickle's path or a `package.module:function`, in `python`.

    In a `sandbox` a pickle needs no trust, and sees of the user's files only its own modules and `sandbox_read`.
    A call may take `timeout` seconds, and a sandbox `sandbox_memory` GiB of address space.
    """
    readable = tuple(Path(os.path.abspath(Path(path).expanduser())) for path in sandbox_read)
    if absent := [path for path in readable if not path.exists()]:
        raise InputError(f"--sandbox-read {absent[0]}: no such file or folder")
    if timeout is not None and not 0 < timeout < math.inf:
        raise InputError(f"--timeout must be a number of seconds above 0; got {timeout}")
    if sandbox_memory is not None and not _LEAST_GIB <= sandbox_memory < 2**32:
        raise InputError(f"--sandbox-memory must be a number of GiB from {_LEAST_GIB} up; got {sandbox_memory}")
    memory = Limits().memory if sandbox_memory is None else int(sandbox_memory * _GIB)
    parts = tuple(_part(each, trusted=trust_pickle or sandbox) for each in (model, *reversed(preprocess)))
    launch = Launch(
        parts=parts,
        python=find_python(python),
        sandbox=sandbox,
        readable=readable,
        timeout=timeout or _SECONDS,
        memory=memory,
    )
    hosted = HostedModel(Interpreter(launch))
    try:
        _wrap(hosted)
    except Exception as error:
        hosted.interpreter.close()
        raise InputError(f"{parts[0].name}: its process did not describe a model ({describe(error, 200)})") from None
    if hosted.interpreter.about["other_version"]:
        warnings.warn(f"{parts[0].name}: {_OTHER_VERSION}", stacklevel=2)
    return hosted


def _part(source: Any, *, trusted: bool) -> Part:
    if not isinstance(source, str | os.PathLike):
        raise InputError(
            "--python and --sandbox load the model themselves: give a pickle's path or package.module:function, "
            f"and not a {type(source).__name__}"
        )
    path = Path(source).expanduser()
    try:
        if is_reference(path):
            folder, module, name = located(path)
            return Part(name=str(source), reference=f"{module}:{name}", folder=folder)
        content = _content(path)
    except InputError as error:
        raise InputError(f"{path}: {error}") from None
    except Exception as error:
        raise InputError(f"{path}: cannot be read ({describe(error, 200)}); copy or save it again") from None
    if advice := foreign(path, content):
        raise InputError(f"{path}: {advice}")
    if not PICKLE.match(content):
        raise InputError(
            f"{path}: --python and --sandbox take a pickle, a joblib file or package.module:function, and this is "
            "none; leave them out, or write a function that loads it"
        )
    if not trusted:
        raise InputError(
            f"{path}: this is a pickle or joblib file, and loading one can run any code, with --python too; "
            "pass --sandbox, or --trust-pickle if you trust its source"
        )
    return Part(name=str(path), content=content, folder=path.absolute().parent)


_OTHER_VERSION = "it was saved with another scikit-learn than the one that loaded it, so its risks may differ"


def _wrap(model: Any) -> Adapted | None:
    """The reading that was made over there. Where that has a function, its description has `True`."""
    if not isinstance(model, HostedModel):
        return None
    interpreter, about = model.interpreter, model.interpreter.about
    asks: dict[str, Any] = {name: partial(model.ask, name) if about[name] is True else None for name in ANSWERS}
    asks["probabilities"] = asks["probabilities"] or str(about["probabilities"])[:_MOST_SAID]
    notes = [str(note)[:_MOST_SAID] for note in about["notes"]]
    return Adapted(
        name=str(about["name"])[:100],
        needs=_needs(model),
        cut=about["cut"] and [None if cut is None else float(cut) for cut in about["cut"]].__getitem__,
        own_rule=bool(about["own_rule"]),
        link_assumed=bool(about["link_assumed"]),
        unfitted=partial(HostedModel, interpreter) if about["unfitted"] else None,
        notes=(*notes, _where(interpreter), *([f"The model: {_OTHER_VERSION}."] if about["other_version"] else [])),
        elsewhere=True,
        find_rows=model.find_rows if about["find_rows"] is True else str(about["find_rows"])[:_MOST_SAID],
        doubts=model.doubts if about["doubts"] else None,
        outline=model.outline if about["outline"] else None,
        close=interpreter.close,
        **asks,
    )


def _needs(model: HostedModel) -> Needs:
    told = model.interpreter.about["needs"]
    return Needs(
        names=None if told["names"] is None else list(map(str, told["names"])),
        width=None if told["width"] is None else int(told["width"]),
        classes=None if told["classes"] is None else list(told["classes"]),
        categories={key: list(levels) for key, levels in told["categories"]},
        unused=frozenset(told["unused"]),
        wants_category_dtype=bool(told["wants_category_dtype"]),
        unplaced_levels=[(list(keys), list(levels)) for keys, levels in told["unplaced_levels"]] or (),
        level_order={key: partial(model.level_order, key) for key, _ in told["level_order"]},
        verbatim=frozenset(told["verbatim"]),
        texts=frozenset(told["texts"]),
        missing_markers={key: float(marker) for key, marker in told["missing_markers"]},
        respell={key: partial(model.respell, key) for key, _ in told["respell"]},
    )


def _where(interpreter: Interpreter) -> str:
    about = interpreter.about
    versions = [f"{name.replace('sklearn', 'scikit-learn')} {version}" for name, version in about["versions"].items()]
    place = "a sandbox" if interpreter.launch.sandbox else "its own process"
    return f"The model ran in {place}, under Python {about['python']} with {', '.join(versions)}."


ADAPTER = ModelAdapter(wrap=_wrap, priority=-1)
