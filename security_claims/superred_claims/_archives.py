"""Open the zip archives that workbooks and skops files are, within the limit on size."""

import io
import zipfile

from superred.files import check_size


def open_archive(data: bytes) -> zipfile.ZipFile:
    """The archive in `data`, once its parts are known to be whole and no larger than they are listed as."""
    archive = zipfile.ZipFile(io.BytesIO(data))
    check_size(sum(part.file_size for part in archive.infolist()))
    if damaged := archive.testzip():
        raise zipfile.BadZipFile(f"its part {damaged} is damaged")
    return archive
