"""MediaPipe's .task bundles: zip archives of models, of other files and of further bundles."""

from __future__ import annotations

import re
import zipfile
import zlib
from collections.abc import Iterator, Mapping
from io import BytesIO
from pathlib import Path

_MODEL = re.compile(rb".{4}TFL3", re.DOTALL)
_ARCHIVE = re.compile(rb"\0*PK\x03\x04")
"""MediaPipe pads the start of a bundle, so that the models in it are aligned."""
_START = 64
"""How many bytes are enough to tell a model from a bundle."""
_MOST_DEPTH = 4
_MOST_BYTES = 4 << 30


def is_task_bundle(path: Path) -> bool:
    """A model with attached files is a zip archive too, but does not begin as one."""
    if not path.is_file():
        return False
    with path.open("rb") as file:
        return bool(_ARCHIVE.match(file.read(_START)))


def split_member(model: str) -> tuple[Path, str | None]:
    """`BUNDLE:NAME` as its two parts. Anything else is a path, which may have colons of its own."""
    bundle, _, member = model.rpartition(":")
    if not Path(model).exists() and is_task_bundle(Path(bundle)):
        return Path(bundle), member
    return Path(model), None


def read_models(path: Path) -> dict[str, bytes]:
    """The models by name. One in an inner bundle is called `inner.task/model.tflite`."""
    try:
        models = dict(_models_in(path, 1))
    except (zipfile.BadZipFile, zlib.error, EOFError, RuntimeError) as error:
        raise ValueError(f"could not read the bundle {path}: {error}") from error
    if not models:
        raise ValueError(f"{path} is a zip archive with no .tflite model in it")
    return models


def choose_model(path: Path, models: Mapping[str, bytes], wanted: str | None) -> str:
    """The full name of a model. `wanted` may leave out the inner bundles and the suffix, or be None if there is one."""
    if wanted in models:
        return str(wanted)
    endings = (f"/{wanted}", f"/{wanted}.tflite")
    found = [name for name in models if wanted is None or f"/{name}".endswith(endings)]
    if len(found) == 1:
        return found[0]
    problem = "holds several models" if found else f"has no model {wanted!r}"
    raise ValueError(f"{path} {problem}; write {path}:NAME with one of {', '.join(found or models)}")


def _models_in(source: Path | BytesIO, depth: int) -> Iterator[tuple[str, bytes]]:
    with zipfile.ZipFile(source) as archive:
        if depth > _MOST_DEPTH or sum(entry.file_size for entry in archive.infolist()) > _MOST_BYTES:
            raise zipfile.BadZipFile(f"it nests over {_MOST_DEPTH} deep, or unpacks to over {_MOST_BYTES >> 30} GiB")
        for entry in archive.infolist():
            with archive.open(entry) as file:
                content = file.read(entry.file_size)
            if _MODEL.match(content):
                yield entry.filename, content
            elif _ARCHIVE.match(content[:_START]):
                for name, model in _models_in(BytesIO(content), depth + 1):
                    yield f"{entry.filename}/{name}", model
