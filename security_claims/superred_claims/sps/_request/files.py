"""The files that a request reads, so that no output replaces one."""

from __future__ import annotations

import os
import re
import sys
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from superred import InputError
from superred.files import read_bytes
from superred_claims._tables.archives import check_unpacked_size
from superred_claims.sps._request.option import For
from superred_claims.sps._request.request import OPTIONS, Request

# An ONNX file opens with its format version. A tensor that is kept apart has this key, then the length of a name.
_ONNX_START = b"\x08"
_ONNX_LOCATION = re.compile(rb"\x0a\x08location\x12([\x80-\xff]?[\x01-\x7f])")


def named_files(request: Request) -> list[Path]:
    """Those that its options name: as they stand, as a model's folder, or as the code in `module:function`."""
    files: list[Path] = []
    for name, value in request.given.items():
        if not OPTIONS[name].is_input:
            continue
        for source in value if OPTIONS[name].kind.repeats else [value]:
            if isinstance(source, str | Path):
                path = Path(os.path.expanduser(source)).absolute()
                files += [path, *_modules(str(source))]
                if name == "model":
                    files += _in_folder(path.parent if path.name == "MLmodel" else path)
    return [path for path in files if os.path.isfile(path)]


def named_and_implied_files(request: Request) -> list[Path]:
    """The `named_files`, and those that a model's files name. No model is loaded, as it may be meant for a sandbox."""
    files = named_files(request)
    for shown in request.hosting.sandbox_read:
        for path in Path(os.path.expanduser(shown)).absolute().rglob("*"):
            if path.name == "MLmodel":
                files += _in_folder(path.parent)
            elif path.suffix.lower() == ".onnx" or (os.path.isfile(path) and _onnx_weights(path)):
                files.append(path)
    return files + [weights for path in filter(os.path.isfile, files) for weights in _onnx_weights(path)]


def check_sizes(request: Request) -> None:
    """Refuse an oversized model or table at once. Its reader would too, but only after seconds of imports."""
    if request.subject != For.LOG:  # a log is read in pieces
        for source in (request.source.model, *request.tables.by_role.values()):
            if isinstance(source, Path):
                check_unpacked_size(source)


def _in_folder(folder: Path) -> Iterator[Path]:
    """All that a model's folder holds; but of MLflow's, only what its MLmodel file names. Reports may lie beside it."""
    with suppress(OSError):
        manifest = folder / "MLmodel"
        listing = manifest.read_text("utf-8", "replace") if manifest.is_file() else None
        for entry in folder.iterdir():
            if (
                listing is None
                or entry == manifest
                or re.search(rf"[\s/'\"]{re.escape(entry.name)}(?![\w.-])", listing)
            ):
                yield from (entry, *entry.rglob("*"))


def _onnx_weights(path: Path) -> set[Path]:
    """The files in which `path` keeps its weights, if it is an ONNX model under any name."""
    content = b""
    with suppress(OSError, InputError), path.open("rb") as file:  # the audit meets the same fault
        if file.read(1) == _ONNX_START:
            content = read_bytes(path)
    names = set()
    for found in _ONNX_LOCATION.finditer(content):
        length = sum((byte & 0x7F) << (7 * place) for place, byte in enumerate(found[1]))
        names.add(content[found.end() : found.end() + length].decode(errors="replace"))
    return {path.parent / name for name in names if os.path.isfile(path.parent / name)}


def _modules(reference: str) -> Iterator[Path]:
    """Where the code of `folder/file.py:name` or `package.module:name` may be."""
    module = reference.rpartition(":")[0]
    if module.endswith(".py"):
        yield Path(os.path.expanduser(module)).absolute()
    elif module and all(part.isidentifier() for part in module.split(".")):
        for folder in (".", *sys.path):
            home = Path(folder).absolute()
            for part in module.split("."):
                home /= part
                yield from (home.with_suffix(".py"), home / "__init__.py")
