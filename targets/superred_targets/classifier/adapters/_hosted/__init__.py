"""A model that is loaded in another interpreter, or in a sandbox, and is asked there."""

from __future__ import annotations

import math
import os
import re
import uuid
import warnings
import weakref
from collections.abc import Iterable, Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from attrs import evolve

from superred import InputError
from superred.errors import describe
from superred.files import AnyPath
from superred.tabular.goals import Array
from superred_targets.classifier.adapters import Adapted, ModelAdapter, Needs, Unavailable
from superred_targets.classifier.adapters._files import _content
from superred_targets.classifier.adapters._hosted.guest import wire
from superred_targets.classifier.adapters._hosted.interpreter import Interpreter, Launch, Part, find_python
from superred_targets.classifier.adapters._lightgbm import _needs as lightgbm_needs
from superred_targets.classifier.adapters._pickle import PICKLE

_REFERENCE = re.compile(r"\w+(\.\w+)*:\w+(\.\w+)*")
_SECONDS = 300.0
_CALLS_PER_FIT = 10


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

    def ask(self, method: str, table: Any) -> Array:
        about, cells = wire.pack(table)
        classes = self.interpreter.about["classes"]
        request = {"do": "ask", "model": self._key, "method": method, "table": about, "classes": classes}
        reply, numbers = self.interpreter.request(request, cells, self.interpreter.launch.timeout)
        try:
            answer = np.frombuffer(numbers, "<f8").reshape(reply["shape"])
            return np.array(classes, dtype=object)[answer.astype(int)] if method == "predict" else answer.copy()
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
) -> HostedModel:
    """Load `model` behind the steps in `preprocess`, each a pickle's path or a `package.module:function`, in `python`.

    In a `sandbox` a pickle needs no trust, and sees of the user's files only its own modules and `sandbox_read`.
    A call may take `timeout` seconds.
    """
    readable = tuple(Path(os.path.abspath(Path(path).expanduser())) for path in sandbox_read)
    if absent := [path for path in readable if not path.exists()]:
        raise InputError(f"--sandbox-read {absent[0]}: no such file or folder")
    if timeout is not None and not 0 < timeout < math.inf:
        raise InputError(f"--timeout must be a number of seconds above 0; got {timeout}")
    parts = tuple(_part(each, trusted=trust_pickle or sandbox) for each in (model, *reversed(preprocess)))
    launch = Launch(
        parts=parts, python=find_python(python), sandbox=sandbox, readable=readable, timeout=timeout or _SECONDS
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
    if _REFERENCE.fullmatch(str(source)) and not path.exists():
        return Part(name=str(source), folder=Path.cwd())
    try:
        content = _content(path)
    except InputError as error:
        raise InputError(f"{path}: {error}") from None
    except Exception as error:
        raise InputError(f"{path}: cannot be read ({describe(error, 200)}); copy or save it again") from None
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
    if not isinstance(model, HostedModel):
        return None
    interpreter, about = model.interpreter, model.interpreter.about
    name, ask = str(about["name"])[:100], {method: partial(model.ask, method) for method in about["methods"]}
    why_not = (
        f"the model ({name}) gives no probabilities: it has no predict_proba; give a function that returns its "
        "risks, as package.module:function; or audit its score, with --score"
    )
    return Adapted(
        name=name,
        probabilities=ask.get("probabilities", why_not),
        predict=ask.get("predict"),
        scores=ask.get("scores"),
        needs=_needs(about),
        unfitted=partial(HostedModel, interpreter) if about["refits"] else None,
        notes=(_where(interpreter), *([f"The model: {_OTHER_VERSION}."] if about["other_version"] else [])),
        elsewhere=True,
        close=interpreter.close,
    )


def _needs(about: Mapping[str, Any]) -> Needs:
    categories = {key: list(levels) for key, levels in about["categories"]}
    needs = Needs(
        names=None if about["names"] is None else list(map(str, about["names"])),
        width=None if about["width"] is None else int(about["width"]),
        classes=None if about["classes"] is None else list(about["classes"]),
        categories=categories,
        unused=frozenset(about["unused"]),
        missing_markers={key: float(marker) for key, marker in about["markers"]},
    )
    if about["category_dtype"]:
        return evolve(needs, wants_category_dtype=True, verbatim=frozenset(categories))
    return needs if about["lightgbm"] is None else lightgbm_needs(about["lightgbm"], needs)


def _where(interpreter: Interpreter) -> str:
    about = interpreter.about
    versions = [f"{name.replace('sklearn', 'scikit-learn')} {version}" for name, version in about["versions"].items()]
    place = "a sandbox" if interpreter.launch.sandbox else "its own process"
    return f"The model ran in {place}, under Python {about['python']} with {', '.join(versions)}."


ADAPTER = ModelAdapter(wrap=_wrap, priority=-1)
