"""A model that the user names in their own code, as `package.module:name` or `folder/file.py:name`."""

from __future__ import annotations

import re
import sys
from importlib import import_module
from operator import attrgetter
from pathlib import Path

from superred import InputError
from superred.errors import describe

_REFERENCE = re.compile(r"(?:(?P<file>.+\.py)|(?P<module>\w[\w.]*)):(?P<name>\w[\w.]*)")


def is_reference(path: Path) -> bool:
    return _REFERENCE.fullmatch(str(path)) is not None and not path.exists()


def located(path: Path) -> tuple[Path, str, str]:
    """The folder to look in first, the module's name, and the name in it. Without a file it is the working folder."""
    parts = _REFERENCE.fullmatch(str(path))
    assert parts is not None
    if not parts["file"]:
        return Path.cwd(), parts["module"], parts["name"]
    file = Path(parts["file"]).resolve()
    if not file.is_file():
        raise InputError("no such file; check the path")
    return file.parent, file.stem, parts["name"]


def imported(path: Path) -> object:
    """The object that `path` refers to."""
    folder, name, attribute = located(path)
    if str(folder) not in sys.path:
        sys.path.insert(0, str(folder))  # for good, since the module may import its neighbours as it predicts
    try:
        module = import_module(name)
    except (Exception, SystemExit) as error:
        if isinstance(error, ModuleNotFoundError) and f"{name}.".startswith(f"{error.name}."):
            raise InputError(f"there is no module {name!r} in this folder, or among the installed packages") from None
        raise InputError(f"importing {name!r} failed: {describe(error, 200)}") from error
    found = Path(getattr(module, "__file__", None) or name).resolve()
    own = folder / f"{name}.py"
    if own.is_file() and found != own.resolve():
        raise InputError(f"the name {name!r} is taken by {found}; rename your file")
    try:
        model: object = attrgetter(attribute)(module)
    except AttributeError:
        raise InputError(f"the module {name!r} has no {attribute!r}") from None
    return model
