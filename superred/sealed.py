"""Files that a command writes without the user naming them. One is replaced only if it is as superred wrote it."""

from __future__ import annotations

import hashlib
import os
import re
from collections.abc import Iterable, Mapping
from pathlib import Path

from superred.errors import InputError
from superred.files import write_file

_WORDS = "superred replaces only files with these SHA-256 digests:"
_COMMENTS = {".html": "<!-- {} -->\n", ".py": "# {}\n"}


def write_sealed(path: Path, text: str, beside: Mapping[Path, str] | None = None) -> None:
    """Write `text`, with a last line by which `check_replaceable` knows it again.

    Args:
        path: An .html or .py file.
        text: Its content.
        beside: By path, the content of other files that the same line vouches for, as JSON has no comments.
    """
    others = {each: _encoded(content) for each, content in (beside or {}).items()}
    check_replaceable(path, others)
    body = _encoded(text.removesuffix("\n") + "\n")
    write_file(path, body + _seal(path, map(_digest, [body, *others.values()])))
    for each, content in others.items():
        write_file(each, content)


def check_replaceable(path: Path, beside: Iterable[Path] = ()) -> None:
    """Refuse, before long work, to replace a file that `write_sealed` did not write, or that was edited since.

    Args:
        path: The file that has the seal.
        beside: The other files that it vouches for.
    """
    *lines, last = _content(path).splitlines(keepends=True) or [b""]
    digests = re.findall("[0-9a-f]{64}", last.decode(errors="replace"))
    if last != _seal(path, digests):
        digests = []
    for each, content in {path: b"".join(lines), **{other: _content(other) for other in beside}}.items():
        if os.path.lexists(each.expanduser()) and _digest(content) not in digests:
            raise InputError(f"{each} would be replaced, and may hold your own work; move it, or name another output")


def _seal(path: Path, digests: Iterable[str]) -> bytes:
    return _COMMENTS[path.suffix].format(" ".join([_WORDS, *digests])).encode()


def _content(path: Path) -> bytes:
    return path.expanduser().read_bytes() if path.expanduser().is_file() else b""


def _digest(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()


def _encoded(text: str) -> bytes:
    return text.encode(errors="backslashreplace")
