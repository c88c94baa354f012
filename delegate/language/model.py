"""The public language model."""

from __future__ import annotations

import itertools
import logging
import operator
import os
import random
import threading
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import numpy as np

from delegate.delegation.delegate import Delegate
from delegate.language.backend import CompiledBackend
from delegate.language.bundle import read_bundle
from delegate.language.decoder import Decoder
from delegate.language.metadata import Metadata
from delegate.language.sampling import Sampling
from delegate.language.streaming import decode_pieces, until_stop
from delegate.language.template import Message
from delegate.language.tokenizer import read_tokenizer

_logger = logging.getLogger(__name__)


class LanguageModel:
    """Generates text with the model in a .litertlm file. Further keywords are the options of `OpenCLDelegate`.

    The KV cache is kept between calls, so a prompt costs only the part in which it differs from the last exchange.
    Raises ModelError for a damaged file, and UnsupportedError for a kind of model that cannot be run.
    """

    def __init__(self, path: str | os.PathLike[str], num_threads: int | None = None, **options: Any) -> None:
        bundle, delegate = read_bundle(path), Delegate(**options)
        # The library builds a tokenizer without the GIL, in about the time that reading the model takes.
        with ThreadPoolExecutor(1) as pool:
            tokenizer = pool.submit(read_tokenizer, bundle)
            self._decoder = Decoder(bundle, lambda content: CompiledBackend(content, delegate, num_threads))
            known = range(self._decoder.vocabulary)
        with bundle.named_in_errors():
            self._tokenizer = tokenizer.result()
            self._metadata = Metadata(bundle.metadata, self._tokenizer)
        self._suppressed = np.array([token for token in self._metadata.suppressed_tokens if token in known], np.intp)
        self._lock = threading.Lock()

    @property
    def cache_length(self) -> int:
        """The most tokens that a prompt and its reply can have together."""
        return self._decoder.cache_length

    def generate(
        self,
        prompt: str | Sequence[Message],
        *,
        max_tokens: int | None = None,
        temperature: float | None = None,
        top_k: int | None = None,
        top_p: float | None = None,
        seed: int | None = None,
        raw: bool = False,
    ) -> Iterator[str]:
        """The reply to a user's message or to a whole conversation, in pieces as they are computed.

        It ends at a stop token, after `max_tokens`, or when the cache is full. Sampling defaults to the file's.
        With `raw`, the model continues the text of `prompt`, with no chat template.
        """
        if max_tokens is not None and operator.index(max_tokens) < 0:
            raise ValueError(f"max_tokens must not be negative, but is {max_tokens}")
        sampling = self._metadata.sampling.overridden(temperature, top_k, top_p)
        tokens = self.tokenize(prompt, raw=raw)
        if not tokens:
            raise ValueError("the prompt is empty, and the model has no start token")
        self._decoder.require_room(len(tokens))
        generator = random.Random(None if seed is None else operator.index(seed))
        reply = itertools.islice(self._continue(tokens, sampling, generator), max_tokens)
        return until_stop(decode_pieces(self._tokenizer, reply, tokens if raw else ()), self._metadata.stop_texts)

    def tokenize(self, prompt: str | Sequence[Message], *, raw: bool = False) -> list[int]:
        """The tokens that `generate` gives the model for this prompt."""
        if not raw:
            messages = [{"role": "user", "content": prompt}] if isinstance(prompt, str) else prompt
            prompt = self._metadata.template.render(messages)
        if not isinstance(prompt, str):
            raise ValueError("a raw prompt is a string, not a conversation")
        prompt.encode()  # Names the place of a lone surrogate, which the tokenizers refuse without saying why.
        tokens, start = self._tokenizer.encode(prompt), self._metadata.start_tokens
        # Most templates write the start token themselves.
        return tokens if tokens[: len(start)] == start else start + tokens

    def _continue(self, prompt: list[int], sampling: Sampling, generator: random.Random) -> Iterator[int]:
        tokens = list(prompt)
        while len(tokens) <= self.cache_length:
            with self._lock:
                logits = self._decoder.logits(tokens)
                logits[self._suppressed] = -np.inf
                token = sampling.choose(logits, generator)
            if token in self._metadata.stop_tokens:
                return
            yield token
            tokens.append(token)
        _logger.warning("The reply is cut short: the model's cache of %d tokens is full", self.cache_length)
