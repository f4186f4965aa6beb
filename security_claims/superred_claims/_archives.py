"""An early look at the size of a compressed file, such as a workbook or a skops file."""

import gzip
import zipfile
import zlib
from contextlib import suppress
from pathlib import Path

from superred import InputError
from superred.files import check_archive, check_size, check_stream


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
