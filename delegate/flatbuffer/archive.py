"""Files attached to a model: a zip archive that follows the flatbuffer."""

from __future__ import annotations

import logging
import zipfile
from collections.abc import Mapping
from typing import BinaryIO

_logger = logging.getLogger(__name__)

_SIZE_LIMIT = 256 << 20
"""The most bytes in all the unpacked files. Labels and vocabularies take a few megabytes at most."""


def read_files(model_file: BinaryIO) -> dict[str, bytes] | None:
    """None for an archive that cannot be read. That is no error, since the model runs without its attachments."""
    try:
        if not zipfile.is_zipfile(model_file):
            return {}
        with zipfile.ZipFile(model_file) as archive:
            entries = [entry for entry in archive.infolist() if not entry.is_dir()]
            if sum(entry.file_size for entry in entries) > _SIZE_LIMIT:
                raise zipfile.BadZipFile(f"they unpack to over {_SIZE_LIMIT >> 20} MiB")
            return {entry.filename: _unpack(archive, entry) for entry in entries}
    except Exception as error:  # zipfile passes on whatever its codecs and the file's `seek` raise.
        _logger.warning("Ignoring the files attached to the model: %r", error)
        return None


def attach_files(model_file: BinaryIO, files: Mapping[str, bytes]) -> None:
    """Write the archive at the file's present position."""
    with zipfile.ZipFile(model_file, "w") as archive:
        for name, data in files.items():
            # A bare ZipInfo has a fixed date, so that the same model gives the same bytes.
            archive.writestr(zipfile.ZipInfo(name), data)


def _unpack(archive: zipfile.ZipFile, entry: zipfile.ZipInfo) -> bytes:
    if entry.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED):
        # zipfile cannot bound the memory that its other codecs take.
        raise zipfile.BadZipFile(f"{entry.filename!r} is neither stored nor deflated")
    # Asked for everything, zipfile would inflate past the size that the entry declares.
    with archive.open(entry) as file:
        return file.read(entry.file_size)
