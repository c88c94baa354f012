"""Tokens a second, measured as `litert-lm benchmark` does: one prompt into an empty cache, and then its reply."""

from __future__ import annotations

import random
import time
from dataclasses import dataclass

from delegate.delegation.options import Options
from delegate.delegation.report import Report
from delegate.language.bundle import Bundle
from delegate.language.sampling import Sampling
from delegate.tools.benchmarking.measurement import require_all_delegated
from delegate.tools.language.decoders import DelegatedDecoder, seeded_tokens

PREFILL_TOKENS = DECODE_TOKENS = 256
"""LiteRT-LM's defaults."""


@dataclass(frozen=True)
class GenerationBenchmark:
    """The result of `benchmark_generation`."""

    model: str
    report: Report
    prefill_tokens: int
    decode_tokens: int
    init_seconds: float
    """Loading, compiling, and a first run of each signature, which brings the weights into memory."""
    prefill_tokens_per_second: float
    """The time includes a last prefill's padding, and the count does not."""
    decode_tokens_per_second: float
    """The time includes choosing each token, greedily."""
    time_to_first_token_seconds: float
    """The prefill and the first step of decoding."""


def benchmark_generation(
    bundle: Bundle,
    options: Options | None = None,
    *,
    prefill_tokens: int | None = None,
    decode_tokens: int | None = None,
    num_threads: int | None = None,
    require_full_delegation: bool = False,
) -> GenerationBenchmark:
    """The prompt is seeded tokens, and no token stops the reply. Each count defaults to 256, or half a small cache."""
    start = time.perf_counter()
    decoder = DelegatedDecoder(bundle, options or Options(), num_threads)
    half = decoder.cache_length // 2
    prefill_tokens = min(PREFILL_TOKENS, half) if prefill_tokens is None else prefill_tokens
    decode_tokens = min(DECODE_TOKENS, half) if decode_tokens is None else decode_tokens
    if min(prefill_tokens, decode_tokens) < 1:
        raise ValueError(f"the numbers of tokens must be positive, not {prefill_tokens} and {decode_tokens}")
    decoder.require_room(prefill_tokens + decode_tokens)
    decoder.warm_up([*decoder.cut(prefill_tokens), 1])
    if require_full_delegation:
        require_all_delegated(decoder.report())
    tokens, greedy, generator = seeded_tokens(decoder, prefill_tokens + 1), Sampling(), random.Random()
    ready = time.perf_counter()
    decoder.prefill(tokens[:-1])
    prefilled, decoded = time.perf_counter(), []
    for _ in range(decode_tokens):
        tokens.append(greedy.choose(decoder.logits(tokens), generator))
        decoded.append(time.perf_counter())
    return GenerationBenchmark(
        bundle.name,
        decoder.report(),
        prefill_tokens,
        decode_tokens,
        init_seconds=ready - start,
        prefill_tokens_per_second=prefill_tokens / (prefilled - ready),
        decode_tokens_per_second=decode_tokens / (decoded[-1] - prefilled),
        time_to_first_token_seconds=decoded[0] - ready,
    )
