"""Reading users' files within a limit on size, and writing outputs whole or not at all."""

from __future__ import annotations

import io
import os
import re
import stat
import tempfile
import tomllib
import zipfile
from codecs import BOM_UTF8
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import IO, Any

from superred.errors import InputError

AnyPath = str | os.PathLike[str]

_LIMIT_VARIABLE = "SUPERRED_MAX_INPUT_MB"
_DEFAULT_LIMIT_MB = 1000
_MB = 10**6
_ENCODINGS = ("utf-8", "utf-8-sig", "utf-16", "cp1252")
# Exports of free text hold control bytes, which say nothing of the encoding. chardet would take them for a binary file.
_WITHOUT_CONTROLS = bytes.maketrans(bytes(range(1, 32)), b" " * 31)
NOT_TEXT = "this is damaged, or is not text in UTF-8, UTF-16 or Windows-1252; save it as UTF-8, uncompressed"
# Names of open descriptors, which are streams even where the shell has sent them to a file.
_DESCRIPTORS = ("/dev/stdout", "/dev/stderr", "/dev/fd/", "/proc/self/fd/")
_BESIDE_A_STORE = ("-journal", "-wal", "-shm", ".lock")
# tomllib's time and memory grow with the square of a dotted key's length.
_LONG_KEY = re.compile(r"""(?:\.[ \t]*[\w"'-]+[ \t]*){200}""")


def check_size(size: int) -> None:
    """Refuse content of `size` bytes, if that is over the limit on one input."""
    limit = os.environ.get(_LIMIT_VARIABLE, "").strip() or str(_DEFAULT_LIMIT_MB)
    if not limit.isdecimal():
        raise InputError(f"{_LIMIT_VARIABLE} must be a whole number of megabytes; got {limit!r}")
    if size > int(limit) * _MB:
        raise InputError(f"its content is over the limit of {int(limit):,} MB; set {_LIMIT_VARIABLE} to raise it")


def _chunks(stream: IO[bytes] | io.BufferedIOBase) -> Iterator[bytes]:
    size = 0
    while chunk := stream.read(_MB):
        size += len(chunk)
        check_size(size)
        yield chunk


def check_stream(stream: IO[bytes] | io.BufferedIOBase) -> None:
    """Read `stream` without keeping it, and refuse it as soon as it passes the limit."""
    for _ in _chunks(stream):
        pass


def expand(stream: IO[bytes] | io.BufferedIOBase) -> bytes:
    """All of `stream`, a decompressor such as `gzip.open`. It is measured first, so a refusal takes no memory."""
    check_stream(stream)
    stream.seek(0)
    return stream.read()


def check_archive(archive: zipfile.ZipFile) -> None:
    """Refuse an `archive` whose parts, as listed, are over the limit together."""
    check_size(sum(part.file_size for part in archive.infolist()))


def open_archive(data: bytes) -> zipfile.ZipFile:
    """The archive in `data`, once its parts are known to be whole and no larger than they are listed as."""
    archive = zipfile.ZipFile(io.BytesIO(data))
    check_archive(archive)
    if damaged := archive.testzip():
        raise zipfile.BadZipFile(f"its part {damaged} is damaged")
    return archive


def read_bytes(path: AnyPath) -> bytes:
    """The content of the file or pipe at `path`. An `InputError` gives the cause; the caller adds the name."""
    source = Path(path).expanduser()
    try:
        if source.is_dir():
            raise InputError("this is a folder; give a file")
        with source.open("rb") as file:
            check_size(os.fstat(file.fileno()).st_size)
            return b"".join(_chunks(file))
    except FileNotFoundError:
        raise InputError("no such file; check the path") from None
    except OSError as error:
        raise InputError(f"cannot be read: {error.strerror}") from error


def encoding_of(stream: IO[bytes]) -> str:
    """UTF-8, UTF-16 or Windows-1252, as the first line beyond ASCII shows it. So the text's length does not matter."""
    line = _first_line_beyond_ascii(stream)
    if not line:
        return "utf-8"
    import chardet

    # Without a line end, a last letter such as é would pass for UTF-8 that was cut short.
    sample = line.translate(_WITHOUT_CONTROLS) + b"\n"
    return chardet.detect(sample, include_encodings=_ENCODINGS, max_bytes=len(sample))["encoding"] or "utf-8"


def _first_line_beyond_ascii(stream: IO[bytes]) -> bytes:
    while block := stream.read(_MB).removeprefix(BOM_UTF8):
        if not block.isascii():
            lines = (block + stream.read(_MB)).splitlines()  # the line may end in the next block
            return next(line for line in lines if not line.isascii())
    return b""


def decode(data: bytes) -> str:
    """The text in `data`, in the encoding that `encoding_of` finds."""
    data = data.removeprefix(BOM_UTF8)  # which stays when another program adds lines in Windows-1252
    with suppress(UnicodeError):
        text = data.decode(encoding_of(io.BytesIO(data)))
        if "\0" not in text:
            return text
    raise InputError(NOT_TEXT)


def read_text(path: AnyPath) -> str:
    """The text at `path`, with `\\n` for every kind of line end. An `InputError` names the file and the cause."""
    try:
        return decode(read_bytes(path)).replace("\r\n", "\n").replace("\r", "\n")
    except InputError as error:
        raise InputError(f"{path}: {error}") from None


def parse_toml(text: str) -> dict[str, Any]:
    """The content of a TOML file. An `InputError` gives the line and the cause, and the caller adds the file's name."""
    text = text.replace("\r\n", "\n").replace("\r", "\n")
    try:
        if _LONG_KEY.search(text):
            raise RecursionError
        return tomllib.loads(text)
    except RecursionError:
        raise InputError("it is nested too deeply") from None
    except tomllib.TOMLDecodeError as error:
        place = re.search(r"at line (\d+)", str(error))
        line = text.split("\n")[int(place[1]) - 1] if place else ""
        hint = "; retype its no-break spaces as plain ones" if "\N{NO-BREAK SPACE}" in line else ""
        raise InputError(f"not valid TOML: {error}" + (f": {line[:120]!r}{hint}" if line else "")) from None


def check_outputs(outputs: Iterable[AnyPath | None], inputs: Iterable[AnyPath | None] = ()) -> None:
    """Refuse any of `outputs` that cannot be written, or would overwrite another or one of `inputs`."""
    taken = [_real(path) for path in inputs if path is not None]
    for path in filter(None, outputs):
        real = _real(path)
        with _writing(path):
            if real.is_dir():
                raise InputError(f"cannot write {path}: it is a folder")
            if not _is_stream(path):
                if not real.parent.is_dir():
                    raise InputError(f"cannot write {path}: the folder {real.parent} does not exist")
                _check_unprotected(real)
                tempfile.TemporaryFile(dir=real.parent).close()
            if any(real.samefile(other) if real.exists() and other.exists() else real == other for other in taken):
                raise InputError(f"cannot write {path}: the command uses that file for something else")
        for other in taken:
            _check_apart(real, other)
        taken.append(real)


def _check_apart(one: Path, other: Path) -> None:
    shorter, longer = sorted([str(one), str(other)], key=len)
    if any(longer == shorter + suffix for suffix in _BESIDE_A_STORE):
        raise InputError(f"cannot use both {shorter} and {longer}: a store takes such a name for a file of its own")


def write_file(path: AnyPath, content: str | bytes) -> None:
    """Write `content` to `path`, which only its owner can read. An older file stays until the new one is whole.

    Text is UTF-8. A link is followed, and a pipe or device is written to directly. An `OSError` names the file.
    """
    data = content.encode(errors="backslashreplace") if isinstance(content, str) else content
    try:
        if _is_stream(path):
            with Path(path).expanduser().open("ab") as stream:
                stream.write(data)
        else:
            _replace(_real(path), data)
    except OSError as error:
        raise OSError(error.errno, error.strerror, os.fspath(path)) from error


def _replace(real: Path, data: bytes) -> None:
    _check_unprotected(real)
    descriptor, draft = tempfile.mkstemp(dir=real.parent, prefix=".superred-", suffix=".part")
    try:
        with open(descriptor, "wb") as file:
            file.write(data)
            file.flush()
            os.fsync(descriptor)
        os.replace(draft, real)
    finally:
        Path(draft).unlink(missing_ok=True)


def _check_unprotected(real: Path) -> None:
    """Raise if the file may not be written: a rename would replace it all the same."""
    with suppress(FileNotFoundError):
        os.close(os.open(real, os.O_WRONLY))


def _real(path: AnyPath) -> Path:
    return Path(os.path.realpath(Path(path).expanduser()))


def _is_stream(path: AnyPath) -> bool:
    try:
        mode = Path(path).expanduser().stat().st_mode
    except (FileNotFoundError, NotADirectoryError):
        return False
    return not stat.S_ISREG(mode) or os.fspath(path).startswith(_DESCRIPTORS)


@contextmanager
def _writing(path: AnyPath) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise InputError(f"cannot write {path}: {str(error.strerror).lower()}") from error
