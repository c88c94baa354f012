"""Whether the files that a user names are the inputs of one run, or each the input of a run of its own."""

from __future__ import annotations

import os
import zipfile
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from PIL import Image

from delegate.tools.inputs.array_files import ARRAY_SUFFIXES
from delegate.tools.inputs.feeds import InputFile
from delegate.tools.inputs.pictures import picture_axes
from delegate.tools.inputs.sounds import SOUND_SUFFIXES
from delegate.tools.loading import LoadedModel


@dataclass(frozen=True)
class Job:
    """Files for all of a model's inputs. With none, it runs on seeded noise."""

    files: Sequence[InputFile]
    is_one_of_many: bool = False
    """If so, its first file is its own, and it shares the others with the other jobs."""

    @property
    def path(self) -> Path | None:
        return self.files[0].path if self.files else None


def plan_jobs(loaded: LoadedModel, arguments: Sequence[str], leave_out: Path | None = None) -> list[Job]:
    """Each argument is a file or a folder, and may be written `NAME=PATH`.

    There is a job for each file in a folder, and for each of several files that could only go to the same input.
    The other files are given to every job. A search of a folder does not enter the folder `leave_out`.
    """
    files = [InputFile.parse(loaded, argument) for argument in arguments]
    names = {file.name for file in files if file.path.is_dir()} or _repeated_names(loaded, files)
    if not names:
        return [Job(files)]
    if len(names) > 1:
        raise ValueError("only one input can take a folder or many files; give each of the others one, as NAME=PATH")
    shared = [file for file in files if file.name not in names]
    own = (each for file in files if file.name in names for each in _expand(loaded, file, leave_out))
    return [Job([file, *shared], is_one_of_many=True) for file in dict.fromkeys(own)]


def _repeated_names(loaded: LoadedModel, files: Sequence[InputFile]) -> set[str | None]:
    """None stands for the files without a name, if each of them fills all the inputs that are not named."""
    unnamed = [file.path for file in files if file.name is None]
    free = len(loaded.inputs.keys() - {file.name for file in files})
    is_repeated = len(unnamed) > 1 and (free == 1 or any(_count_arrays(path) == free for path in unnamed))
    return {None} if is_repeated else set()


def _count_arrays(path: Path) -> int:
    if path.suffix.lower() != ".npz" or not zipfile.is_zipfile(path):
        return 1
    with zipfile.ZipFile(path) as archive:
        return len(archive.namelist())


def _expand(loaded: LoadedModel, file: InputFile, leave_out: Path | None) -> list[InputFile]:
    if not file.path.is_dir():
        return [file]
    if any(picture_axes(loaded.shaped_input(name)) for name in ([file.name] if file.name else loaded.inputs)):
        kind = "pictures"
        suffixes = tuple(suffix for suffix, format in Image.registered_extensions().items() if format in Image.OPEN)
    else:
        kind, suffixes = "sounds", SOUND_SUFFIXES
    paths = [path for path in _walk(file.path, leave_out) if path.suffix.lower() in suffixes + ARRAY_SUFFIXES]
    if not paths:
        raise ValueError(f"the folder {file.path} holds no {kind}, and no .npy or .npz files")
    return [InputFile(file.name, path) for path in sorted(paths)]


def _walk(folder: Path, leave_out: Path | None) -> Iterator[Path]:
    """Hidden files are left out: macOS puts a `._cat.jpg`, which is no picture, beside each `cat.jpg`."""

    def fail(error: OSError) -> None:
        raise error

    skipped = leave_out and leave_out.resolve()
    for parent, folders, names in os.walk(folder, onerror=fail):
        folders[:] = [name for name in folders if name[0] != "." and Path(parent, name).resolve() != skipped]
        yield from (Path(parent, name) for name in names if name[0] != ".")
