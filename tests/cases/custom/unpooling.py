import numpy as np

from delegate.ops import Padding
from delegate.ops.custom.unpooling import MaxPoolingWithArgmax2D, MaxUnpooling2D
from tests.support.case import Case, fed


def there_and_back(label, height, width, image):
    """Only XNNPACK runs these ops in LiteRT, and it keeps the places in a form of its own. So they stay inside."""

    def build(builder, random, x):
        window = width, height, width, height
        pooled, places = builder.add_node(MaxPoolingWithArgmax2D(Padding.SAME, *window), x).outputs
        return [pooled, builder.add(MaxUnpooling2D(Padding.VALID, *window), pooled, places)]

    return Case(f"MaxUnpooling2D-{label}", build, (image,), resolver="AUTO")


CASES = [
    there_and_back("twos", 2, 2, fed(1, 6, 8, 19)),
    there_and_back("oblong", 3, 2, fed(1, 6, 8, 4)),
    there_and_back("ties", 2, 2, fed(1, 4, 6, 8, values=np.random.default_rng(0).integers(1, 3, 192))),
]
