"""Compressed files: an early look at their size, and the table inside one."""

import bz2
import gzip
import io
import lzma
import re
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path, PurePosixPath
from typing import IO, Any

from superred import InputError
from superred.errors import describe
from superred.files import check_archive, check_size, check_stream

ZIP = b"PK\x03\x04"
_WORKBOOK_PART = re.compile(r"xl/.+|\[Content_Types\]\.xml|mimetype")
_MOST_NAMED = 5
_DECOMPRESSORS: dict[bytes, Any] = {rb"\x1f\x8b": gzip.open, rb"BZh\d1AY&SY": bz2.open, rb"\xfd7zXZ": lzma.open}
_MARK_BYTES = 10
_DAMAGE = (OSError, EOFError, zlib.error, lzma.LZMAError, zipfile.BadZipFile)


@contextmanager
def parsing(kind: str | None = None, faults: tuple[type[Exception], ...] = (Exception,)) -> Iterator[None]:
    """Around a library's reader, and none of our own work. The readers share no exception type for a damaged file."""
    try:
        yield
    except (InputError, MemoryError):
        raise
    except faults as error:
        what = "" if kind is None else f" as {kind}"
        raise InputError(f"cannot be read{what} ({describe(error)}); save the table again as CSV UTF-8") from error


@contextmanager
def unpacked(source: Path | bytes) -> Iterator[IO[bytes]]:
    """The file inside a zip, gzip, bzip2 or xz file. Anything else, and a workbook, is given as it is."""
    with parsing(faults=_DAMAGE), ExitStack() as stack:
        stream: IO[bytes] = stack.enter_context(source.open("rb") if isinstance(source, Path) else io.BytesIO(source))
        if _start(stream).startswith(ZIP):
            with parsing("a compressed file or workbook"):
                stream = stack.enter_context(_only_file(stream))
        start = _start(stream)
        for mark, decompressor in _DECOMPRESSORS.items():
            if re.match(mark, start):
                stream = stack.enter_context(decompressor(stream))
        yield stream


def _start(stream: IO[bytes]) -> bytes:
    stream.seek(0)
    start = stream.read(_MARK_BYTES)
    stream.seek(0)
    return start


def _only_file(stream: IO[bytes]) -> IO[bytes]:
    archive = zipfile.ZipFile(stream)
    files = [part.filename for part in archive.infolist() if not part.is_dir()]
    if any(map(_WORKBOOK_PART.fullmatch, files)):
        return stream
    # macOS adds hidden files of its own.
    files = [name for name in files if not PurePosixPath(name).name.startswith(".")]
    if len(files) != 1:
        raise InputError(f"the zip file holds {len(files)} files, {files[:_MOST_NAMED]}; unpack it, and give the table")
    return archive.open(files[0])


def check_unpacked_size(path: Path) -> None:
    """Refuse an oversized file before the audit's libraries take seconds to load. Other faults are its reader's."""
    if not path.is_file():  # a pipe can be read only once
        return
    try:
        with suppress(*_DAMAGE):
            check_size(path.stat().st_size)
            if zipfile.is_zipfile(path):
                with zipfile.ZipFile(path) as archive:
                    check_archive(archive)
            else:
                with gzip.open(path) as stream:
                    check_stream(stream)
    except InputError as error:
        raise InputError(f"{path}: {error}") from None
