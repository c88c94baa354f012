import numpy as np

from tests.support.case import fed, result
from tests.support.flex import flex, graph_case, op_case


def noise(name):
    """Added to an input, so that each of the two invokes has an answer of its own."""
    return lambda builder, random, x: builder.add(flex("AddV2"), x, builder.add(flex(name, seed=5, seed2=9), [3, 3]))


CASES = [
    op_case("seeded", flex("Multinomial", seed=2**40, seed2=7), fed(3, 6), 9, out=result(np.int64), delegated=False),
    *(graph_case(name, noise(name), fed(3), delegated=False) for name in ("RandomUniform", "RandomStandardNormal")),
]
