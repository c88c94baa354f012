"""From the files that a user names to a model's inputs."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

from PIL import Image

from delegate.flatbuffer.metadata import InputDescription
from delegate.graph import Array
from delegate.tools.engines import Arrays
from delegate.tools.errors import SettingError
from delegate.tools.inputs.array_files import ARRAY_SUFFIXES, load_arrays
from delegate.tools.inputs.conversion import fit, is_quantized
from delegate.tools.inputs.pictures import read_picture
from delegate.tools.inputs.samples import sample_feed
from delegate.tools.inputs.sounds import SOUND_SUFFIXES, Span, read_windows
from delegate.tools.loading import LoadedModel


@dataclass(frozen=True)
class InputFile:
    name: str | None
    """The input that it is for. None for the next that has no file."""
    path: Path

    @classmethod
    def parse(cls, loaded: LoadedModel, argument: str) -> InputFile:
        """From `PATH` or `NAME=PATH`."""
        name = next((name for name in loaded.inputs if argument.startswith(f"{name}=")), None)
        path = Path(argument if name is None else argument[len(name) + 1 :])
        if name is None and "=" in argument and not path.exists():
            loaded.input(argument.partition("=")[0])
        return cls(name, path)


@dataclass(frozen=True)
class Preparation:
    """What the user says about turning pictures and sounds into inputs. It overrides the model's metadata."""

    mean: tuple[float, ...] = ()
    std: tuple[float, ...] = ()
    sample_rate: int | None = None
    hop: float | None = None


@dataclass
class Feed:
    """An array for each of a model's inputs, by name."""

    arrays: Arrays = field(default_factory=dict)
    origins: dict[str, str] = field(default_factory=dict)
    """For each input, where its values came from and what was done to them."""
    picture: Image.Image | None = None
    """The first picture among them, as its file has it."""
    span: Span | None = None
    """The part of a sound that it holds."""


def read_feeds(loaded: LoadedModel, files: Sequence[InputFile], preparation: Preparation) -> Iterator[Feed]:
    """One feed, or one for each window if a file is a sound. With no files it is seeded noise.

    The arrays of a .npz file go to the inputs of their names. Unnamed ones fill the other inputs in order.
    """
    entries = _assign(loaded, [entry for file in files for entry in _entries(file)]) if files else {}
    sounds = {name: entry.path for name, entry in entries.items() if entry.path.suffix.lower() in SOUND_SUFFIXES}
    others = {name: entry for name, entry in entries.items() if name not in sounds}
    if (preparation.mean or preparation.std) and all(entry.array is not None for entry in others.values()):
        raise ValueError("a mean and a deviation apply to pictures, and no input is one")
    if (preparation.sample_rate or preparation.hop is not None) and not sounds:
        raise ValueError("a sample rate and a hop apply to sounds, and no input is one")
    if len(sounds) > 1:
        raise SettingError("only one input can be a sound; give the others as .npy files")
    if not files:
        yield Feed(sample_feed(loaded), dict.fromkeys(loaded.inputs, "seeded noise"))
        return
    feed = _read_whole(loaded, others, preparation)
    if not sounds:
        yield feed
    for name, path in sounds.items():
        tensor, stated = loaded.shaped_input(name), _stated(loaded, name)
        for window in read_windows(path, tensor, stated, preparation.sample_rate, preparation.hop):
            origins = feed.origins | {name: f"{path.name}, {window.treatment}"}
            yield replace(feed, arrays=feed.arrays | {name: window.values}, origins=origins, span=window.span)


@dataclass(frozen=True)
class _Entry:
    name: str | None
    path: Path
    array: Array | None
    """None for a picture or a sound, which is read once its input is known."""


def _read_whole(loaded: LoadedModel, entries: dict[str, _Entry], preparation: Preparation) -> Feed:
    given, feed = InputDescription(preparation.mean or None, preparation.std or None), Feed()
    for name, entry in entries.items():
        tensor, path, array = loaded.shaped_input(name), entry.path, entry.array
        if array is None:
            picture = read_picture(path, tensor, given, _stated(loaded, name))
            feed.arrays[name], feed.origins[name] = picture.values, f"{path.name}, {picture.treatment}"
            feed.picture = feed.picture or picture.original
        else:
            remark = ", quantized" if array.dtype.kind == "f" and is_quantized(tensor) else ""
            feed.arrays[name], feed.origins[name] = fit(array, tensor, name), path.name + remark
            if name in loaded.shapes and feed.arrays[name].shape != tensor.shape:
                raise ValueError(f"--shape makes input {name!r} {list(tensor.shape)}, but got {list(array.shape)}")
    return feed


def _entries(file: InputFile) -> list[_Entry]:
    name, path = file.name, file.path
    if not path.exists():
        raise ValueError(f"{path} does not exist")
    if path.suffix.lower() not in ARRAY_SUFFIXES:
        return [_Entry(name, path, None)]
    arrays = load_arrays(path)
    if name is not None and len(arrays) != 1:
        raise ValueError(f"{path} holds {len(arrays)} arrays, but is given for the one input {name!r}")
    if name is not None or list(arrays) == [f"arr_{position}" for position in range(len(arrays))]:
        return [_Entry(name, path, array) for array in arrays.values()]
    return [_Entry(key, path, array) for key, array in arrays.items()]


def _assign(loaded: LoadedModel, entries: Sequence[_Entry]) -> dict[str, _Entry]:
    """The entry for each input, by its name."""
    named = [entry.name for entry in entries if entry.name is not None]
    for name in named:
        loaded.input(name)
        if named.count(name) > 1:
            raise ValueError(f"input {name!r} is given twice")
    if len(entries) != len(loaded.inputs):
        wanted = ", ".join(f"{name!r} {list(tensor.shape)}" for name, tensor in loaded.inputs.items())
        raise ValueError(f"got {len(entries)} inputs, but {loaded.name} takes {len(loaded.inputs)}: {wanted}")
    others = (name for name in loaded.inputs if name not in named)
    return {next(others) if entry.name is None else entry.name: entry for entry in entries}


def _stated(loaded: LoadedModel, name: str) -> InputDescription:
    """What the model's metadata says about the input."""
    described = zip(loaded.model.subgraphs[0].inputs, loaded.description.inputs, strict=True)
    return dict(described).get(loaded.inputs[name], InputDescription())
