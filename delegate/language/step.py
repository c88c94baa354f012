"""Feeding one signature of a decoder: its tokens or their embeddings, their positions, and the mask."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from delegate.errors import ModelError
from delegate.graph import Array
from delegate.language.backend import Backend
from delegate.language.masks import CausalMask


class Step:
    """A signature with its buffers. It takes `length` tokens at a time, and writes their keys and values."""

    def __init__(self, backend: Backend, key: str, embedder: Backend | None) -> None:
        self._inputs, self.outputs, self._run = backend.bind(key)
        self.length = len(self._inputs["input_pos"])
        self._offsets = np.arange(self.length)
        self._mask = CausalMask(self._inputs["mask"])
        self._tokens = self._inputs["tokens"][0] if "tokens" in self._inputs else np.zeros(self.length, np.int32)
        embeddings = self._inputs.get("embeddings")
        self._embed = None if embedder is None or embeddings is None else _Embedding(embedder, embeddings)

    def run(self, tokens: Sequence[int], start: int) -> None:
        """Rows beyond `tokens` are padding. What they write is hidden from later steps until those write over it."""
        self._tokens[: len(tokens)] = tokens
        self._tokens[len(tokens) :] = 0
        if self._embed:
            self._embed(self._tokens)
        self._inputs["input_pos"][:] = self._offsets + start
        self._mask.move_to(start)
        if (bounds := self._inputs.get("param_tensor")) is not None:
            # The exporter's attention composites take the range to write, and the end of the range to read.
            bounds.flat[:3] = start, start + self.length, start + self.length
        self._run()


class _Embedding:
    """Fills `embeddings` by a separate embedder: in one run if it takes that many tokens, or else one at a time."""

    def __init__(self, embedder: Backend, embeddings: Array) -> None:
        keys = {
            tuple(ports.inputs.values()): key for key, ports in embedder.signatures.items() if len(ports.outputs) == 1
        }
        key = keys.get((embeddings.shape[:2],)) or keys.get(((1, 1),))
        if key is None:
            raise ModelError(f"no signature of the embedder takes one token, or {embeddings.shape[1]}")
        inputs, outputs, self._run = embedder.bind(key)
        (self._tokens,), (self._result,) = inputs.values(), outputs.values()
        if self._result.shape != (*self._tokens.shape, embeddings.shape[2]):
            shapes = f"{list(self._result.shape)}, and the decoder takes {list(embeddings.shape)}"
            raise ModelError(f"the embedder does not fit the decoder: it gives the shape {shapes}")
        self._parts = embeddings.reshape(-1, *self._result.shape)

    def __call__(self, tokens: Array) -> None:
        for part, chunk in zip(self._parts, tokens.reshape(-1, *self._tokens.shape), strict=True):
            self._tokens[:] = chunk
            self._run()
            part[:] = self._result
