"""The file that each job's outputs go to."""

from __future__ import annotations

import os
from collections import Counter
from collections.abc import Sequence
from pathlib import Path

from delegate.tools.inputs.jobs import Job

PLACEHOLDER = "{name}"


def output_folder(pattern: Path) -> Path | None:
    """The folder that holds all the files of a pattern. None for the name of one file."""
    return Path(str(pattern).partition(PLACEHOLDER)[0] + "_").parent if PLACEHOLDER in str(pattern) else None


def output_paths(pattern: Path, jobs: Sequence[Job]) -> list[Path]:
    """`{name}` stands for a job's file, counted from the folder that holds them all, without its suffix.

    Files that differ only in their suffixes keep them. Raises ValueError if an input would be overwritten.
    """
    if PLACEHOLDER in str(pattern):
        paths = [Path(str(pattern).replace(PLACEHOLDER, name)) for name in _names(jobs)]
    elif len(jobs) == 1:
        paths = [pattern]
    else:
        example = Path("results", PLACEHOLDER + (pattern.suffix or ".npz"))
        raise ValueError(f"{len(jobs)} inputs cannot all be saved as {pattern}; write -o '{example}'")
    inputs = {file.path.resolve() for job in jobs for file in job.files}
    for path in paths:
        if path.resolve() in inputs:
            raise ValueError(f"{path} is an input, so the outputs are not saved there")
    return paths


def _names(jobs: Sequence[Job]) -> list[str]:
    paths = [Path(os.path.normpath(Path.cwd() / (job.path or "noise"))) for job in jobs]
    root = os.path.commonpath([path.parent for path in paths])
    whole = [str(path.relative_to(root)) for path in paths]
    short = [str(Path(name).with_suffix("")) for name in whole]
    # Some file systems ignore case.
    uses = Counter(name.casefold() for pair in zip(short, whole, strict=True) for name in set(pair))
    return [stem if uses[stem.casefold()] == 1 else name for stem, name in zip(short, whole, strict=True)]
