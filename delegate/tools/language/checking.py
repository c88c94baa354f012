"""Whether the delegate gives a language model's logits, with its cache updated in place."""

from __future__ import annotations

import itertools

from delegate.delegation.options import Options
from delegate.flatbuffer import read_model
from delegate.graph import Array
from delegate.language.bundle import Bundle
from delegate.language.decoder import Decoder
from delegate.tools.differences import Tolerance, rounds_floats
from delegate.tools.engines import Arrays, Reference, on_reference
from delegate.tools.language.decoders import DelegatedDecoder, ReferenceBackend, seeded_tokens
from delegate.tools.verifying import Verdict

_ROUNDED_IN_EVERY_LAYER = Tolerance(0.35)
"""With dynamic-range weights, each product rounds its input to 8 bits, and one rounding that falls the other way
changes many in the next layer. On SmolLM2-135M in int8, right engines are 0.15 to 0.22 apart."""


def verify_generation(
    bundle: Bundle,
    options: Options | None = None,
    *,
    against: Reference | None = None,
    tolerance: float | None = None,
    seed: int = 0,
    num_threads: int | None = None,
) -> Verdict:
    """Like `verify`, for the logits along a sequence of seeded tokens. It does not look for the node at fault."""
    options = options or Options(selection="all")
    decoder = DelegatedDecoder(bundle, options, num_threads)
    limits = _usual_tolerance(bundle, options.precision) if tolerance is None else Tolerance.given(tolerance)
    answers = _sample_logits(decoder, seed)
    reference, expected = on_reference(
        against, lambda kind: _sample_logits(Decoder(bundle, lambda content: ReferenceBackend(content, kind)), seed)
    )
    return Verdict(
        reference, decoder.report(), {name: limits.compare(answers[name], expected[name]) for name in answers}, None
    )


def _usual_tolerance(bundle: Bundle, precision: str) -> Tolerance:
    model = read_model(bundle.decoder)
    return _ROUNDED_IN_EVERY_LAYER if rounds_floats(model) else Tolerance.of(model, precision)


def _sample_logits(decoder: Decoder, seed: int) -> Arrays:
    """After a prefill of each length, and after a few more steps of decoding."""
    growth = [*(length + 1 for length in reversed(decoder.lengths[1:])), 1, 1, 1]
    counts = sorted({min(count, decoder.cache_length) for count in itertools.accumulate(growth)})
    tokens = seeded_tokens(decoder, counts[-1], seed)
    return {f"logits after {count} tokens": _centred(decoder.logits(tokens[:count])) for count in counts}


def _centred(logits: Array) -> Array:
    """An offset that all logits share changes no choice, and a large one would hide their errors."""
    centred: Array = logits - logits.mean()
    return centred
