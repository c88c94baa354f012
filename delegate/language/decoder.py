"""From tokens to the logits of the next one, over a KV cache that is kept from call to call."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterable, Iterator

from delegate.graph import Array
from delegate.language.backend import Backend
from delegate.language.bundle import Bundle
from delegate.language.signatures import signature_lengths
from delegate.language.step import Step

_RUN_COST = 16
"""What a run costs besides its tokens, in tokens. Each reads all the weights, which on a CPU takes about as long as
the arithmetic for this many."""


class Decoder:
    """Each call takes the whole sequence, and runs only the part that the cache does not hold already."""

    def __init__(self, bundle: Bundle, open_backend: Callable[[memoryview], Backend]) -> None:
        """`open_backend` is given the content of the decoder, and then that of the embedder if there is one."""
        with bundle.named_in_errors():
            self._backend = open_backend(bundle.decoder)
            self._embedder = None if bundle.embedder is None else open_backend(bundle.embedder)
            self._keys, self.cache_length = signature_lengths(self._backend.signatures, self._embedder is not None)
        self._steps: dict[int, Step] = {}
        self._cached: list[int] = []

    @property
    def vocabulary(self) -> int:
        return self._step(1).outputs["logits"].size

    @property
    def lengths(self) -> list[int]:
        """The numbers of tokens that the signatures take, in rising order. The first is decoding's 1."""
        return sorted(self._keys)

    def logits(self, tokens: list[int]) -> Array:
        """Those of the token that follows `tokens`. The next call writes over the array."""
        self.require_room(len(tokens))
        self.prefill(tokens[:-1])
        step = self._step(1)
        step.run(tokens[-1:], len(self._cached))
        self._cached.append(tokens[-1])
        return step.outputs["logits"].reshape(-1)

    def prefill(self, tokens: list[int]) -> None:
        """Make the cache hold exactly `tokens`."""
        if tokens == self._cached:
            return
        self.require_room(len(tokens))
        del self._cached[_common_length(tokens, self._cached) :]
        for length in self.cut(len(tokens) - len(self._cached)):
            # A step that would pass the end of the cache moves back, and computes some tokens again.
            start = min(len(self._cached), self.cache_length - length)
            part = tokens[start : start + length]
            del self._cached[start:]
            self._step(length).run(part, start)
            self._cached += part

    def warm_up(self, lengths: Iterable[int]) -> None:
        """Empty the cache, and run the signatures of these lengths once, which compiles them."""
        self._cached.clear()
        for length in set(lengths):
            self._step(length).run([], 0)

    def require_room(self, count: int) -> None:
        if count > self.cache_length:
            raise ValueError(
                f"{count} tokens do not fit in the model's cache of {self.cache_length}: "
                "use fewer, or export the model with a greater cache_length"
            )

    def cut(self, count: int) -> Iterator[int]:
        """The lengths of the steps that take `count` tokens. The last may be padded."""
        while count > 0:
            _, length = min((math.ceil(count / each) * (each + _RUN_COST), each) for each in self._keys)
            yield length
            count -= length

    def _step(self, length: int) -> Step:
        if length not in self._steps:
            self._steps[length] = Step(self._backend, self._keys[length], self._embedder)
        return self._steps[length]


def _common_length(first: list[int], second: list[int]) -> int:
    differences = (place for place, (one, other) in enumerate(zip(first, second, strict=False)) if one != other)
    return next(differences, min(len(first), len(second)))
