"""The built-in Llama as PyTorch calls with the same weights, so that its logits can be checked too."""

from __future__ import annotations

import torch
from torch.nn import functional

from delegate.zoo.llama import EPSILON, ROPE_BASE, Llama


class TorchLlama:
    """Attends to the part of its cache that is in use, and to no more."""

    def __init__(self, sizes: Llama, device: str, dtype: torch.dtype) -> None:
        """`sizes` are those of a float32 model with tied embeddings."""
        model, self._sizes = sizes.build(), sizes
        constants = (x for x in model.subgraphs[model.signatures["decode"].subgraph].tensors if x.is_constant)
        self._weights = {x.name: torch.tensor(x.data, dtype=dtype, device=device) for x in constants}
        shape = (sizes.layers, 2, 1, sizes.key_value_heads, sizes.cache_length, sizes.head_width)
        self._cache = torch.zeros(shape, dtype=dtype, device=device)
        places, half = torch.arange(sizes.cache_length, device=device), sizes.head_width // 2
        angles = (places[:, None] * ROPE_BASE ** -(places[:half] / half)).repeat(1, 2)
        self._cosines, self._sines, self._causal = (
            angles.cos().to(dtype),
            angles.sin().to(dtype),
            places <= places[:, None],
        )

    def __call__(self, tokens: torch.Tensor, start: int) -> torch.Tensor:
        """The logits after one token. For several, as in our prefill, it only fills the cache and returns one key."""
        span = slice(start, start + len(tokens))
        x = functional.embedding(tokens, self._weights["embedding"])
        for layer, (keys, values) in enumerate(self._cache):
            normal = self._normalize(x, f"attention_norm_{layer}")
            keys[:, :, span] = self._rotate(self._heads(normal, f"key_{layer}"), span)
            values[:, :, span] = self._heads(normal, f"value_{layer}")
            if len(tokens) > 1 and layer == self._sizes.layers - 1:
                return keys[0, 0, start].float()
            queries = self._rotate(self._heads(normal, f"query_{layer}"), span)
            used = (each[:, :, : span.stop] for each in (keys, values))
            mask = self._causal[span, : span.stop] if len(tokens) > 1 else None
            mixed = functional.scaled_dot_product_attention(queries, *used, mask, enable_gqa=True)
            x = x + self._dense(mixed[0].transpose(0, 1).flatten(1), f"out_{layer}")
            normal = self._normalize(x, f"feed_forward_norm_{layer}")
            gated = functional.silu(self._dense(normal, f"gate_{layer}")) * self._dense(normal, f"up_{layer}")
            x = x + self._dense(gated, f"down_{layer}")
        return self._dense(self._normalize(x, "final_norm"), "embedding")[0].float()

    def _dense(self, x: torch.Tensor, name: str) -> torch.Tensor:
        return functional.linear(x, self._weights[name])

    def _heads(self, x: torch.Tensor, name: str) -> torch.Tensor:
        return self._dense(x, name).unflatten(1, (-1, self._sizes.head_width)).transpose(0, 1)[None]

    def _normalize(self, x: torch.Tensor, name: str) -> torch.Tensor:
        return functional.rms_norm(x, x.shape[-1:], self._weights[name], EPSILON)

    def _rotate(self, x: torch.Tensor, span: slice) -> torch.Tensor:
        low, high = x.chunk(2, -1)
        return x * self._cosines[span] + torch.cat([-high, low], -1) * self._sines[span]
