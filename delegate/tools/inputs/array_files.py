"""Named arrays in NumPy's .npy and .npz files."""

from __future__ import annotations

import io
import re
import zipfile
import zlib
from collections.abc import Mapping
from pathlib import Path

import numpy as np

from delegate.files import write_atomically
from delegate.graph import Array

ARRAY_SUFFIXES = (".npz", ".npy")


def load_arrays(path: Path) -> dict[str, Array]:
    """The arrays by name. That of a .npy file is called `arr_0`, as `np.savez` would call it."""
    try:
        with path.open("rb") as file:
            content = np.load(file, allow_pickle=False)
            if isinstance(content, np.ndarray):
                return {"arr_0": content}
            return {name: np.asarray(content[name]) for name in content}
    except (ValueError, EOFError, zipfile.BadZipFile, zlib.error) as error:
        raise ValueError(f"{path} is damaged, holds Python objects, or was not written by NumPy") from error


def save_arrays(path: Path, arrays: Mapping[str, Array]) -> None:
    """A .npz file, unless the path ends in .npy. Raises ValueError if it does and there is not just one array."""
    if path.suffix.lower() != ".npy":
        write_atomically(path, _as_npz(arrays))
    elif len(arrays) == 1:
        write_atomically(path, _as_npy(*arrays.values()))
    else:
        raise ValueError(f"{path} can hold one array, and there are {len(arrays)}; name a .npz file")


def _as_npy(array: Array) -> bytes:
    content = io.BytesIO()
    np.save(content, array.astype(np.bytes_) if array.dtype == object else array, allow_pickle=False)
    return content.getvalue()


def _as_npz(arrays: Mapping[str, Array]) -> bytes:
    """Its keys are the arrays' names, changed only where unzipping could write outside the target folder."""
    content = io.BytesIO()
    # np.savez takes names as keywords, so it cannot store "file".
    with zipfile.ZipFile(content, "w") as archive:
        for name, array in arrays.items():
            key = re.sub(r"^/|^\w:|\.\.|[\\\x00-\x1f]", "_", name)
            while f"{key}.npy" in archive.namelist():
                key += "_"
            archive.writestr(f"{key}.npy", _as_npy(array))
    return content.getvalue()
