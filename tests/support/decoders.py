"""A tiny language model, and a way to run it through signature runners."""

from dataclasses import replace

import numpy as np

from delegate.zoo import Llama
from tests.support.engines import oracle, to_bytes

HIDDEN = -0.7 * float(np.finfo(np.float32).max)
TINY = Llama(
    layers=2, heads=4, key_value_heads=2, head_width=32, hidden_width=96, vocabulary=320, cache_length=96,
    prefill_lengths=(8,),
)  # fmt: skip
TALKER = replace(TINY, tied_embeddings=False)
"""For tests of text. With a shared table, seeded weights soon repeat one token."""


def step(interpreter, key, tokens, start=0, cache=None):
    """Runs a signature on tokens at consecutive positions, under a causal mask. Returns its outputs by name."""
    runner = interpreter.get_signature_runner(key)
    details = runner.get_input_details()
    positions = np.arange(start, start + len(tokens), dtype=np.int32)
    mask = np.arange(details["mask"]["shape"][-1]) <= positions[:, None]
    if details["mask"]["dtype"] != np.bool_:
        mask = np.where(mask, 0, HIDDEN).astype(np.float32)
    caches = {
        name: cache[name] if cache else np.zeros(detail["shape"], detail["dtype"])
        for name, detail in details.items()
        if name.startswith("kv_cache")
    }
    return runner(tokens=np.int32([tokens]), input_pos=positions, mask=mask[None, None], **caches)


def decode_each(interpreter, tokens, start=0, cache=None):
    """The logits after each token, decoded one at a time."""
    logits = []
    for position, token in enumerate(tokens, start):
        cache = step(interpreter, "decode", [token], position, cache)
        logits.append(cache["logits"].ravel())
    return np.array(logits)


def greedy_letters(prompt, count):
    """LiteRT's likeliest lower-case letters after the prompt's tokens, decoded one at a time."""
    interpreter, tokens, cache = oracle(to_bytes(TALKER.build())), list(prompt), None
    for position in range(len(prompt) + count - 1):
        cache = step(interpreter, "decode", tokens[position : position + 1], position, cache)
        if position == len(tokens) - 1:
            tokens.append(ord("a") + int(cache["logits"].ravel()[ord("a") : ord("z") + 1].argmax()))
    return bytes(tokens[len(prompt) :]).decode()
