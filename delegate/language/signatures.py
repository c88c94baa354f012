"""Which signatures an exported language model has, and whether we know how to feed them."""

from __future__ import annotations

from collections.abc import Mapping

from delegate.errors import ModelError, UnsupportedError
from delegate.language.backend import Ports

DECODE = "decode"
_RANKS = {"tokens": 2, "embeddings": 3, "input_pos": 1, "mask": 4, "param_tensor": 4}
"""The inputs that we know how to fill."""


def signature_lengths(signatures: Mapping[str, Ports], has_embedder: bool) -> tuple[dict[int, str], int]:
    """The signature for each number of tokens, and the length of the cache. Raises for a model that we cannot feed."""
    decode = signatures.get(DECODE)
    if decode is None or "logits" not in decode.outputs:
        known = list(signatures)
        raise ModelError(f"not a language model: no signature {DECODE!r} gives logits; its signatures are {known}")
    _require_known_inputs(DECODE, decode, has_embedder)
    cache_length = decode.inputs["mask"][-1]
    _require_whole_cache(decode, cache_length)
    keys = {}
    for key, ports in signatures.items():
        # A file may have each signature for several lengths of cache. We use those that share `decode`'s.
        if key.startswith("prefill") and ports.state == decode.state:
            _require_known_inputs(key, ports, has_embedder)
            if 0 < (length := ports.inputs["input_pos"][0]) <= cache_length:
                keys[length] = key
    return keys | {1: DECODE}, cache_length


def _require_known_inputs(key: str, ports: Ports, has_embedder: bool) -> None:
    given = {name: shape for name, shape in ports.inputs.items() if name not in ports.outputs}
    if unknown := [name for name, shape in given.items() if len(shape) != _RANKS.get(name)]:
        raise UnsupportedError(f"the signature {key!r} has inputs that are not supported: {', '.join(unknown)}")
    source = "embeddings" if "embeddings" in given else "tokens"
    if source == "embeddings" and not has_embedder:
        raise UnsupportedError(f"the signature {key!r} takes embeddings, and the file has no embedder")
    if missing := [name for name in (source, "input_pos", "mask") if name not in given]:
        raise UnsupportedError(f"the signature {key!r} lacks the inputs: {', '.join(missing)}")
    length = 1 if key == DECODE else given["input_pos"][0]
    if given[source][:2] != (1, length) or given["mask"][:3] != (1, 1, length):
        raise UnsupportedError(f"the signature {key!r} does not take {length} tokens of one sequence: it takes {given}")


def _require_whole_cache(decode: Ports, cache_length: int) -> None:
    """Padding a prefill and going back to an earlier token both need a cache with a place for every position."""
    if not decode.state:
        raise UnsupportedError(f"the signature {DECODE!r} does not return its KV cache")
    for name, shape in decode.state.items():
        if cache_length not in shape:
            raise UnsupportedError(
                f"ring buffers and recurrent state are not supported: {name!r} has the shape {list(shape)}, "
                f"with no place for each of {cache_length} tokens"
            )
