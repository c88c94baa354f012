"""Writing a file so that a failure never leaves half of it."""

from __future__ import annotations

import contextlib
import os
import stat
import uuid
from collections.abc import Iterator
from pathlib import Path
from typing import BinaryIO

NEW_FILE_MODE = 0o666


def write_atomically(path: Path, content: bytes) -> None:
    with replacing(path) as file:
        file.write(content)


@contextlib.contextmanager
def replacing(path: Path, mode: int = NEW_FILE_MODE) -> Iterator[BinaryIO]:
    """A file to write. The path keeps what it had unless the block ends without an error.

    A file that is replaced passes on its permissions. A new one gets `mode`, less the umask.
    """
    target = path.resolve()
    if target.exists() and not target.is_file():
        raise ValueError(f"could not write {path}: it is not a regular file")
    draft = target.with_name(f".{uuid.uuid4().hex}.part")
    try:
        previous = target.stat() if target.exists() else None
        # The draft of a private file is never open to others.
        with open(draft, "xb", opener=lambda name, flags: os.open(name, flags, 0o600 if previous else mode)) as file:
            yield file
        if previous:
            _inherit(draft, previous)
        draft.replace(target)
    except OSError as error:
        raise ValueError(f"could not write {path}: {error.strerror}") from error
    finally:
        with contextlib.suppress(OSError):
            draft.unlink()


def _inherit(draft: Path, previous: os.stat_result) -> None:
    # Only root may give a file away, and some file systems have neither owners nor modes.
    if os.name == "posix":
        for owner, group in ((-1, previous.st_gid), (previous.st_uid, -1)):
            with contextlib.suppress(OSError):
                os.chown(draft, owner, group)
    with contextlib.suppress(OSError):
        draft.chmod(stat.S_IMODE(previous.st_mode))
