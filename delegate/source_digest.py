"""A digest of this package's own code, since any edit may change what it generates."""

from __future__ import annotations

import contextlib
import hashlib
import os
from pathlib import Path

_GENERATING_NOTHING = {"__pycache__", "cli", "language", "tools", "zoo"}


def _digest() -> str:
    digest = hashlib.sha256()
    for folder, folders, names in os.walk(Path(__file__).parent):
        folders[:] = sorted(set(folders) - _GENERATING_NOTHING)
        for name in sorted(name for name in names if name.endswith((".py", ".pyc", ".cl", ".c"))):
            # An editor's lock file is a link to nowhere. Path's methods would take twice as long.
            with contextlib.suppress(OSError), open(f"{folder}/{name}", "rb", buffering=0) as file:  # noqa: PTH123
                digest.update(file.read())
    return digest.hexdigest()


SOURCE_DIGEST = _digest()
"""Taken at import, so that it describes the code that runs even if the package is upgraded meanwhile."""
