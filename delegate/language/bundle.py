"""A .litertlm file: a header that lists sections, which hold .tflite models, a tokenizer and metadata."""

from __future__ import annotations

import contextlib
import os
import struct
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path

from delegate.errors import ModelError, UnsupportedError
from delegate.flatbuffer.other_formats import identify_format
from delegate.flatbuffer.reader import IDENTIFIER, map_file
from delegate.flatbuffer.tables import Table, reading

MAGIC = b"LITERTLM"
PREAMBLE = struct.Struct("<8sIII4xQ")
"""The magic, the three parts of the format's version, and where the header ends."""

_MAJOR_VERSION = 1
_TEXT_PROPERTY = 9
_MODEL_SECTION, _WEIGHTS_SECTION = 3, 7
_OTHER_SECTIONS = {4: "sentencepiece", 5: "metadata", 6: "tokenizer_json"}
_MODEL_ROLES = {"prefill_decode": "decoder", "embedder": "embedder"}
_OPTIONAL_ROLES = ("mtp_drafter", "mtp_aux")
"""Models for speculative decoding, which changes the speed and not the text."""


@dataclass(frozen=True)
class Bundle:
    """The sections that we use, as views of the mapped file, which must not change while they are in use."""

    name: str
    decoder: memoryview = field(repr=False)
    """A .tflite model with signatures for prefill and decoding."""
    embedder: memoryview | None = field(default=None, repr=False)
    metadata: memoryview | None = field(default=None, repr=False)
    sentencepiece: memoryview | None = field(default=None, repr=False)
    tokenizer_json: memoryview | None = field(default=None, repr=False)

    def named_in_errors(self) -> contextlib.AbstractContextManager[None]:
        return _naming(self.name)


def is_bundle(path: str | os.PathLike[str]) -> bool:
    """By its content, or else by its name, so that a damaged one is refused as what it was meant to be."""
    if not Path(path).is_file():
        return False
    with Path(path).open("rb") as file:
        start = file.read(len(MAGIC))
    return start == MAGIC or (Path(path).suffix == ".litertlm" and start[4:] != IDENTIFIER)


def read_bundle(path: str | os.PathLike[str]) -> Bundle:
    """Raises ModelError if the file is damaged, and UnsupportedError if it is not a model of text alone."""
    try:
        with Path(path).open("rb") as file, _naming(os.fspath(path)):
            return Bundle(Path(path).name, **_read_sections(map_file(file)))
    except OSError as error:
        raise ModelError(f"could not open {os.fspath(path)!r}: {error.strerror}") from error


@contextlib.contextmanager
def _naming(name: str) -> Iterator[None]:
    try:
        yield
    except (ModelError, UnsupportedError) as error:
        raise type(error)(f"{name}: {error}") from error


def _read_sections(content: memoryview) -> dict[str, memoryview]:
    sections, refused = {}, []
    with reading(_header(content), "BundleHeader", None, "header") as header:
        listing = header.table("contents", "BundleSections")
        for section in listing.tables("sections", "BundleSection") if listing else ():
            kind, span = section.scalar("kind"), _span(content, section.scalar("begin"), section.scalar("end"))
            if kind in _OTHER_SECTIONS:
                sections[_OTHER_SECTIONS[kind]] = span
            elif kind == _WEIGHTS_SECTION:
                refused.append("weights that are stored apart from their model")
            elif kind == _MODEL_SECTION and (role := _role(section)) not in _OPTIONAL_ROLES:
                if role in _MODEL_ROLES:
                    sections[_MODEL_ROLES[role]] = span
                else:
                    refused.append(role.replace("_", " "))
    if refused:
        raise UnsupportedError(f"only a text decoder and its embedder are supported, and it has: {', '.join(refused)}")
    if "decoder" not in sections:
        raise ModelError("it holds no language model")
    return sections


def _header(content: memoryview) -> memoryview:
    if content[: len(MAGIC)] != MAGIC:
        tflite = "it is a .tflite model, which has no tokenizer" if content[4:8] == IDENTIFIER else None
        reason = tflite or identify_format(content) or f"it does not begin with {MAGIC.decode()}"
        raise ModelError(f"not a .litertlm file: {reason}")
    _, major, minor, _, end = PREAMBLE.unpack(_span(content, 0, PREAMBLE.size))
    if major != _MAJOR_VERSION:
        raise ModelError(f"it has format version {major}.{minor}, and only {_MAJOR_VERSION}.x is known")
    return _span(content, PREAMBLE.size, end)


def _span(content: memoryview, begin: int, end: int) -> memoryview:
    if not begin <= end <= len(content):
        raise ModelError(f"it is truncated or corrupt: it refers to bytes {begin} to {end}, and has {len(content)}")
    return content[begin:end]


def _role(section: Table) -> str:
    for entry in section.tables("properties", "BundleProperty"):
        is_role = entry.text("key") == "model_type" and entry.scalar("value_type") == _TEXT_PROPERTY
        if is_role and (value := entry.table("value", "BundleText")):
            return value.text("value").lower().removeprefix("tf_lite_")
    return "prefill_decode"  # The first files held one model, and gave it no role.
