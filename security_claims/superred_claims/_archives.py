"""Hold compressed files, such as workbooks and skops files, to the limit on size."""

import gzip
import io
import zipfile
import zlib
from contextlib import suppress
from pathlib import Path

from superred import InputError
from superred.files import check_size, check_stream


def check_unpacked_size(path: Path) -> None:
    """Refuse an oversized file before the audit's libraries take seconds to load. Other faults are its reader's."""
    if not path.is_file():  # a pipe can be read only once
        return
    try:
        with suppress(OSError, EOFError, zlib.error, zipfile.BadZipFile):
            check_size(path.stat().st_size)
            if zipfile.is_zipfile(path):
                with zipfile.ZipFile(path) as archive:
                    _check_parts(archive)
            else:
                with gzip.open(path) as stream:
                    check_stream(stream)
    except InputError as error:
        raise InputError(f"{path}: {error}") from None


def _check_parts(archive: zipfile.ZipFile) -> None:
    check_size(sum(part.file_size for part in archive.infolist()))


def open_archive(data: bytes) -> zipfile.ZipFile:
    """The archive in `data`, once its parts are known to be whole and no larger than they are listed as."""
    archive = zipfile.ZipFile(io.BytesIO(data))
    _check_parts(archive)
    if damaged := archive.testzip():
        raise zipfile.BadZipFile(f"its part {damaged} is damaged")
    return archive
