"""Writing results so that a failure never leaves half a file."""

from __future__ import annotations

import contextlib
import io
import re
import uuid
import zipfile
from collections.abc import Mapping
from pathlib import Path

import numpy as np

from delegate.graph import Array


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


def save_arrays(path: Path, arrays: Mapping[str, Array]) -> None:
    """A .npz file. Its keys are the names, changed only where an unzip tool could take one for an outside path."""
    content = io.BytesIO()
    # np.savez takes names as keywords, so it cannot store "file".
    with zipfile.ZipFile(content, "w") as archive:
        for name, array in arrays.items():
            key = re.sub(r"^/|^\w:|\.\.|[\\\x00-\x1f]", "_", name)
            while f"{key}.npy" in archive.namelist():
                key += "_"
            with archive.open(f"{key}.npy", "w", force_zip64=True) as member:
                np.save(member, array.astype(np.bytes_) if array.dtype == object else array, allow_pickle=False)
    write_atomically(path, content.getvalue())
