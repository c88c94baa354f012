"""Saving the outputs of a run."""

from __future__ import annotations

import io
import re
import zipfile
from collections.abc import Mapping
from pathlib import Path

import numpy as np

from delegate.files import write_atomically
from delegate.graph import Array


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
