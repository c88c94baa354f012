"""From the files that a user names to a model's inputs."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path

from delegate.flatbuffer.metadata import InputDescription, read_description
from delegate.graph import Array, Tensor
from delegate.tools.engines import Arrays
from delegate.tools.inputs.array_files import load_arrays
from delegate.tools.inputs.conversion import fit, is_quantized
from delegate.tools.inputs.pictures import read_picture
from delegate.tools.loading import LoadedModel


@dataclass(frozen=True)
class Feed:
    """An array for each of a model's inputs, by name."""

    arrays: Arrays = field(default_factory=dict)
    origins: dict[str, str] = field(default_factory=dict)
    """For each input, where its values came from and what was done to them."""


def read_feed(loaded: LoadedModel, files: Sequence[str], mean: Sequence[float] = (), std: Sequence[float] = ()) -> Feed:
    """Each file is a .npy file, a .npz file or a picture, and may be written `NAME=PATH`.

    The arrays of a .npz file go to the inputs of their names. Unnamed ones fill the other inputs in order.
    `mean` and `std` are for pictures.
    """
    given = InputDescription(tuple(mean) or None, tuple(std) or None)
    entries = _assign(loaded, [entry for file in files for entry in _entries(loaded, file)])
    if (mean or std) and all(entry.array is not None for entry in entries.values()):
        raise ValueError("a mean and a deviation apply to pictures, and no input is one")
    feed = Feed()
    for name, entry in entries.items():
        tensor, path, array = loaded.inputs[name], entry.path, entry.array
        if array is None:
            picture = read_picture(path, tensor, given, _stated(loaded, tensor))
            feed.arrays[name], feed.origins[name] = picture.values, f"{path.name}, {picture.treatment}"
        else:
            remark = ", quantized" if array.dtype.kind == "f" and is_quantized(tensor) else ""
            feed.arrays[name], feed.origins[name] = fit(array, tensor, name), path.name + remark
    return feed


@dataclass(frozen=True)
class _Entry:
    name: str | None
    path: Path
    array: Array | None
    """None for a picture, which is read once its input is known."""


def _entries(loaded: LoadedModel, file: str) -> list[_Entry]:
    name = next((name for name in loaded.inputs if file.startswith(f"{name}=")), None)
    path = Path(file if name is None else file[len(name) + 1 :])
    if not path.exists():
        if name is None and "=" in file:
            loaded.input(file.partition("=")[0])
        raise ValueError(f"{path} does not exist")
    if path.suffix.lower() not in (".npy", ".npz"):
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


def _stated(loaded: LoadedModel, tensor: Tensor) -> InputDescription:
    """The normalization that the model's metadata asks for."""
    described = zip(loaded.model.subgraphs[0].inputs, read_description(loaded.model).inputs, strict=True)
    return dict(described).get(tensor, InputDescription())
