"""Text to tokens and back, by the tokenizer in a .litertlm file: Hugging Face's kind or SentencePiece's."""

from __future__ import annotations

import re
import zlib
from collections.abc import Sequence
from typing import Any, Protocol

from delegate.errors import ModelError
from delegate.language.bundle import Bundle
from delegate.language.libraries import import_library

_SIZE_PREFIX = 8
_JSON_LIMIT = 256 << 20
"""The most that is unpacked. The largest vocabularies take about 35 MB."""
_MARKER = re.compile(r"<[^<>\s]+>|\[[^\[\]\s]+\]")


class Tokenizer(Protocol):
    def encode(self, text: str) -> list[int]:
        """Adds no token of its own. A special token that the text spells out becomes that token."""

    def decode(self, tokens: Sequence[int]) -> str:
        """Spells special tokens out, and skips those beyond the vocabulary, by which a model may pad its own."""


def read_tokenizer(bundle: Bundle) -> Tokenizer:
    if bundle.tokenizer_json is not None:
        return _HuggingFace(bundle.tokenizer_json)
    if bundle.sentencepiece is not None:
        return _SentencePiece(bundle.sentencepiece)
    raise ModelError("it has no tokenizer")


class _HuggingFace:
    def __init__(self, section: memoryview) -> None:
        library = import_library("tokenizers")
        try:
            content = zlib.decompressobj().decompress(section[_SIZE_PREFIX:], _JSON_LIMIT)
            self._tokenizer = _ready(library.Tokenizer.from_str(content.decode("utf-8-sig")))
        except Exception as error:  # The library raises plain Exceptions.
            raise ModelError(f"its tokenizer is damaged: {error}") from error

    def encode(self, text: str) -> list[int]:
        return list(self._tokenizer.encode(text, add_special_tokens=False).ids)

    def decode(self, tokens: Sequence[int]) -> str:
        return str(self._tokenizer.decode([token for token in tokens if token >= 0], skip_special_tokens=False))


def _ready(tokenizer: Any) -> Any:
    """Without the padding and truncation that training left in it. Transformers still needs the API before 1.0."""
    if hasattr(tokenizer, "compile"):
        tokenizer.padding = tokenizer.truncation = None
        return tokenizer.compile()
    tokenizer.no_padding()
    tokenizer.no_truncation()
    return tokenizer


class _SentencePiece:
    """The library neither reads nor writes control tokens, such as `<s>`, and chat templates spell them out."""

    def __init__(self, section: memoryview) -> None:
        self._processor = import_library("sentencepiece").SentencePieceProcessor()
        try:
            self._processor.LoadFromSerializedProto(bytes(section))
        except (RuntimeError, ValueError) as error:
            raise ModelError(f"its tokenizer is damaged: {error}") from error

    def encode(self, text: str) -> list[int]:
        tokens, start = [], 0
        for marker in _MARKER.finditer(text):
            if self._processor.is_control(token := self._processor.piece_to_id(marker[0])):
                tokens += [*self._processor.encode(text[start : marker.start()]), token]
                start = marker.end()
        return [*tokens, *self._processor.encode(text[start:])]

    def decode(self, tokens: Sequence[int]) -> str:
        text, run = "", list[int]()
        for token in (token for token in tokens if 0 <= token < len(self._processor)):
            if self._processor.is_control(token):
                text, run = text + self._plain(run) + self._processor.id_to_piece(token), []
            else:
                run.append(token)
        return text + self._plain(run)

    def _plain(self, tokens: list[int]) -> str:
        return self._processor.decode(tokens) if tokens else ""
