"""Compressed files: an early look at their size, and the table inside one."""

import bz2
import gzip
import io
import lzma
import re
import zipfile
import zlib
from contextlib import suppress
from pathlib import Path, PurePosixPath

from superred import InputError
from superred.files import check_archive, check_size, check_stream, expand, open_archive

ZIP = b"PK\x03\x04"
_WORKBOOK_PART = re.compile(r"xl/.+|\[Content_Types\]\.xml|mimetype")
_MOST_NAMED = 5


def unpacked(data: bytes) -> bytes:
    """The file inside a zip, gzip, bzip2 or xz file. Anything else, and a workbook, is given back as it is."""
    if data.startswith(ZIP):
        data = _only_file(data)
    if data.startswith(b"\x1f\x8b"):
        return expand(gzip.GzipFile(fileobj=io.BytesIO(data)))
    if re.match(rb"BZh\d1AY&SY", data):
        return expand(bz2.BZ2File(io.BytesIO(data)))
    return expand(lzma.LZMAFile(io.BytesIO(data))) if data.startswith(b"\xfd7zXZ") else data


def _only_file(data: bytes) -> bytes:
    with zipfile.ZipFile(io.BytesIO(data)) as listing:
        files = [part.filename for part in listing.infolist() if not part.is_dir()]
    if any(map(_WORKBOOK_PART.fullmatch, files)):
        return data
    # macOS adds hidden files of its own.
    files = [name for name in files if not PurePosixPath(name).name.startswith(".")]
    if len(files) != 1:
        raise InputError(f"the zip file holds {len(files)} files, {files[:_MOST_NAMED]}; unpack it, and give the table")
    with open_archive(data) as archive:
        return archive.read(files[0])


def check_unpacked_size(path: Path) -> None:
    """Refuse an oversized file before the audit's libraries take seconds to load. Other faults are its reader's."""
    if not path.is_file():  # a pipe can be read only once
        return
    try:
        with suppress(OSError, EOFError, zlib.error, zipfile.BadZipFile):
            check_size(path.stat().st_size)
            if zipfile.is_zipfile(path):
                with zipfile.ZipFile(path) as archive:
                    check_archive(archive)
            else:
                with gzip.open(path) as stream:
                    check_stream(stream)
    except InputError as error:
        raise InputError(f"{path}: {error}") from None
