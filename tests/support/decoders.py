"""A tiny language model, and a way to run it through signature runners."""

import numpy as np

from delegate.zoo import Llama

HIDDEN = -0.7 * float(np.finfo(np.float32).max)
TINY = Llama(
    layers=2, heads=4, key_value_heads=2, head_width=16, hidden_width=96, vocabulary=320, cache_length=96,
    prefill_lengths=(8,),
)  # fmt: skip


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
