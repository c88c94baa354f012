"""Choosing the next token from its logits."""

from __future__ import annotations

import math
import random
from dataclasses import dataclass

import numpy as np

from delegate.graph import Array


@dataclass(frozen=True)
class Sampling:
    """The logits are divided by `temperature`, cut to the `top_k` highest, and then to the share `top_p`."""

    temperature: float = 0.0
    """0 always takes the likeliest token."""
    top_k: int = 0
    """0 keeps all."""
    top_p: float = 1.0

    def __post_init__(self) -> None:
        if not 0 <= self.temperature < math.inf:
            raise ValueError(f"the temperature must be finite and not negative, but is {self.temperature}")
        if not isinstance(self.top_k, int | np.integer) or self.top_k < 0:
            raise ValueError(f"top_k must be a whole number that is not negative, but is {self.top_k}")
        if not 0 < self.top_p <= 1:
            raise ValueError(f"top_p must be above 0 and at most 1, but is {self.top_p}")

    def overridden(self, temperature: float | None, top_k: int | None, top_p: float | None) -> Sampling:
        """With the values that are given. Asking for a cut asks for sampling, so a temperature of 0 then becomes 1."""
        if temperature is None:
            temperature = self.temperature if top_k is None and top_p is None else self.temperature or 1.0
        return Sampling(temperature, self.top_k if top_k is None else top_k, self.top_p if top_p is None else top_p)

    def choose(self, logits: Array, generator: random.Random) -> int:
        best = int(logits.argmax())
        if not math.isfinite(logits[best]):
            raise RuntimeError(f"the model gave a logit of {logits[best]}: its weights are damaged, or it overflows")
        if self.temperature == 0 or self.top_k == 1:
            return best
        tokens = np.argpartition(logits, -self.top_k)[-self.top_k :] if 0 < self.top_k < len(logits) else None
        gaps = (logits if tokens is None else logits[tokens]) - logits[best]
        with np.errstate(over="ignore", under="ignore"):
            weights = np.exp(gaps.astype(np.float64) / self.temperature)
        place = self._draw(weights, generator.random())
        return place if tokens is None else int(tokens[place])

    def _draw(self, weights: Array, uniform: float) -> int:
        if self.top_p == 1:
            totals = np.cumsum(weights)
            return int(totals.searchsorted(uniform * totals[-1], "right"))
        whole = weights.sum()
        # The tokens below this weigh less, all together, than what is cut off. Leaving them out keeps the sort short.
        places = np.flatnonzero(weights >= (1 - self.top_p) * whole / len(weights))
        places = places[np.argsort(-weights[places])]
        totals = np.cumsum(weights[places])
        totals = totals[: totals.searchsorted(self.top_p * whole) + 1]
        return int(places[totals.searchsorted(uniform * totals[-1], "right")])
