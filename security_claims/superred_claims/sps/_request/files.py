"""The files that a request reads, so that no output replaces one."""

from __future__ import annotations

import os
import sys
from collections.abc import Iterator
from pathlib import Path

from superred_claims._tables.archives import check_unpacked_size
from superred_claims.sps._request.option import For
from superred_claims.sps._request.request import OPTIONS, Request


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
                if name == "model" and os.path.isdir(path):
                    files += path.rglob("*")
    return [path for path in files if os.path.isfile(path)]


def check_sizes(request: Request) -> None:
    """Refuse an oversized model or table at once. Its reader would too, but only after seconds of imports."""
    if request.subject != For.LOG:  # a log is read in pieces
        for source in (request.source.model, *request.tables.by_role.values()):
            if isinstance(source, Path):
                check_unpacked_size(source)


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
