"""Writing a file so that a failure never leaves half of it."""

from __future__ import annotations

import contextlib
import uuid
from pathlib import Path


def write_atomically(path: Path, content: bytes) -> None:
    """The path keeps what it had unless all of `content` is written."""
    target = path.resolve()
    if target.exists() and not target.is_file():
        raise ValueError(f"could not write {path}: it is not a regular file")
    draft = target.with_name(f".{uuid.uuid4().hex}.part")
    try:
        draft.write_bytes(content)
        draft.replace(target)
    except OSError as error:
        raise ValueError(f"could not write {path}: {error.strerror}") from error
    finally:
        with contextlib.suppress(OSError):
            draft.unlink()
