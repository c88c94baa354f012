from dataclasses import replace

import numpy as np
import pytest

from delegate import zoo
from tests.support.decoders import TINY, decode_each, step
from tests.support.engines import assert_fully_delegated, engine, oracle, to_bytes

TOKENS = np.random.default_rng(0).integers(TINY.vocabulary, size=12).tolist()


def litert(**changes):
    return oracle(to_bytes(replace(TINY, **changes).build()), "AUTO")


def after_a_prefill(interpreter):
    return decode_each(interpreter, TOKENS[8:], 8, step(interpreter, "prefill_8", TOKENS[:8]))


def distance(logits, expected):
    return np.linalg.norm(logits - expected) / np.linalg.norm(expected)


@pytest.mark.parametrize("changes", [{}, {"boolean_mask": True}])
def test_a_prefill_equals_decoding_each_token(changes):
    assert distance(after_a_prefill(litert(**changes)), decode_each(litert(), TOKENS)[8:]) < 1e-5


def test_the_logits_depend_on_earlier_tokens_and_their_order():
    logits = decode_each(litert(), TOKENS)[-1]
    assert 0.5 < logits.std() < 2
    assert distance(decode_each(litert(), [*TOKENS[-2::-1], TOKENS[-1]])[-1], logits) > 0.2


@pytest.mark.parametrize(("weights", "limit"), [("int8", 0.1), ("int4", 0.6)])
def test_quantized_weights_are_near_the_floats(weights, limit):
    assert 0 < distance(after_a_prefill(litert(weights=weights)), after_a_prefill(litert())) < limit


# Quantized products round their inputs to 8 bits, and a rounding that falls the other way spreads.
@pytest.mark.parametrize("path", ["cpu-schedules", "gpu-schedules"])
@pytest.mark.parametrize(("weights", "limit"), [("float32", 1e-5), ("int8", 0.05), ("int4", 0.05)])
def test_the_device_gives_the_logits_of_litert(weights, limit, path):
    interpreter, opencl = engine(to_bytes(replace(TINY, weights=weights).build()), path)
    assert distance(after_a_prefill(interpreter), after_a_prefill(litert(weights=weights))) < limit
    assert_fully_delegated(opencl)


def test_it_is_built_by_name_for_one_sequence():
    assert list(zoo.build("llama_int4").signatures) == ["prefill_128", "decode"]
    with pytest.raises(ValueError, match="one sequence at a time"):
        zoo.build("llama", batch=2)
