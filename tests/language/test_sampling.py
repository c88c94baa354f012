import random

import numpy as np
import pytest

from delegate.language.sampling import Sampling

SHARES = np.array([0.05, 0.4, 0.1, 0.3, 0.15])


@pytest.mark.parametrize(
    ("sampling", "weights"),
    [
        (Sampling(), [0, 1, 0, 0, 0]),
        (Sampling(1e-320), [0, 1, 0, 0, 0]),
        (Sampling(1), SHARES),
        (Sampling(0.5), SHARES**2),
        (Sampling(1, top_k=1), [0, 1, 0, 0, 0]),
        (Sampling(1, top_k=3), [0, 0.4, 0, 0.3, 0.15]),
        (Sampling(1, top_k=99), SHARES),
        (Sampling(1, top_p=0.8), [0, 0.4, 0, 0.3, 0.15]),
        (Sampling(1, top_p=1e-30), [0, 1, 0, 0, 0]),
        (Sampling(1, top_k=3, top_p=0.8), [0, 0.4, 0, 0.3, 0]),
    ],
    ids=str,
)
def test_tokens_are_drawn_in_their_shares(sampling, weights):
    logits, generator = np.float32([*np.log(SHARES) + 500, -np.inf]), random.Random(0)
    counts = np.bincount([sampling.choose(logits, generator) for _ in range(4000)], minlength=6)
    expected = np.append(weights, 0) / np.sum(weights)
    np.testing.assert_allclose(counts / 4000, expected, atol=0.025)
    assert not counts[expected == 0].any()


@pytest.mark.parametrize("values", [(-1,), (np.nan,), (np.inf,), (1, -1), (1, 2.5), (1, 0, 0), (1, 0, 1.5)])
def test_bad_values_are_refused(values):
    with pytest.raises(ValueError, match="must be"):
        Sampling(*values)


def test_a_logit_that_is_no_number_is_an_error():
    with pytest.raises(RuntimeError, match="a logit of nan"):
        Sampling().choose(np.float32([1, np.nan]), random.Random())


def test_given_values_replace_the_file_s():
    assert Sampling(0.7, 40, 0.9).overridden(None, 0, None) == Sampling(0.7, 0, 0.9)
    assert Sampling().overridden(None, None, None) == Sampling()
    assert Sampling().overridden(None, None, 0.5) == Sampling(1, 0, 0.5)
    assert Sampling(0.7).overridden(0, 5, None) == Sampling(0, 5)
