"""Time each op family alone beside LiteRT with XNNPACK, at batch 1 and 16, on shapes that no schedule was fitted to.

python benchmarks/layers.py [PART_OF_A_NAME ...]
"""

from __future__ import annotations

import sys
import tempfile
from collections.abc import Callable
from pathlib import Path

import numpy as np
import table

import delegate
from delegate import tools
from delegate.graph import Tensor, TensorType
from delegate.ops import REGISTRY, GraphBuilder
from delegate.tools.benchmarking.measurement import peer_call, usable_threads
from delegate.tools.benchmarking.timing import interleave
from delegate.tools.engines import Engine


class Layer(GraphBuilder):
    def __init__(self, batch: int) -> None:
        super().__init__()
        self.batch = batch

    def fed(self, *shape: int) -> Tensor:
        return self.input((self.batch, *shape))

    def stored(self, *shape: int) -> Tensor:
        return self.constant(np.random.default_rng(0).standard_normal(shape, np.float32))

    def __call__(self, name: str, *inputs: object, type: TensorType | None = None, **options: object) -> Tensor:
        return self.add(REGISTRY[name](**options), *inputs, type=type)


_HALVING = {"stride_w": 2, "stride_h": 2}
_WINDOW = {"filter_width": 3, "filter_height": 3}
LAYERS: dict[str, Callable[[Layer], Tensor]] = {
    "convolution 3x3": lambda a: a("CONV_2D", a.fed(45, 37, 52), a.stored(76, 3, 3, 52), a.stored(76)),
    "convolution 1x1": lambda a: a("CONV_2D", a.fed(61, 43, 100), a.stored(44, 1, 1, 100), a.stored(44)),
    "convolution 5x5/2": lambda a: a("CONV_2D", a.fed(151, 201, 3), a.stored(20, 5, 5, 3), a.stored(20), **_HALVING),
    "grouped convolution": lambda a: a("CONV_2D", a.fed(30, 30, 96), a.stored(96, 3, 3, 12), a.stored(96)),
    "depthwise 5x5": lambda a: a("DEPTHWISE_CONV_2D", a.fed(75, 51, 72), a.stored(1, 5, 5, 72), a.stored(72)),
    "transposed convolution": lambda a: a(
        "TRANSPOSE_CONV", [a.batch, 54, 70, 24], a.stored(24, 4, 4, 40), a.fed(27, 35, 40), **_HALVING
    ),
    "fully connected": lambda a: a("FULLY_CONNECTED", a.fed(1500), a.stored(1100, 1500), a.stored(1100)),
    "batch matmul": lambda a: a("BATCH_MATMUL", a.fed(6, 197, 50), a.fed(6, 197, 50), adj_y=True),
    "max pool": lambda a: a("MAX_POOL_2D", a.fed(101, 87, 40), **_HALVING, **_WINDOW),
    "average pool": lambda a: a("AVERAGE_POOL_2D", a.fed(51, 47, 88), stride_w=1, stride_h=1, **_WINDOW),
    "mean of pixels": lambda a: a("MEAN", a.fed(53, 59, 120), [1, 2]),
    "sum of rows": lambda a: a("SUM", a.fed(700, 531), [2]),
    "arg max": lambda a: a("ARG_MAX", a.fed(129, 129, 19), 3, type=TensorType.INT32),
    "softmax": lambda a: a("SOFTMAX", a.fed(300, 777)),
    "L2 norm": lambda a: a("L2_NORMALIZATION", a.fed(900, 300)),
    "broadcast add": lambda a: a("ADD", a.fed(90, 70, 52), a.fed(1, 1, 52)),
    "logistic": lambda a: a("LOGISTIC", a.fed(333_333)),
    "transpose": lambda a: a("TRANSPOSE", a.fed(67, 91, 45), [0, 3, 1, 2]),
    "concatenation": lambda a: a("CONCATENATION", a.fed(80, 60, 21), a.fed(80, 60, 40), axis=3),
    "pad": lambda a: a("PAD", a.fed(99, 77, 36), [[0, 0], [2, 1], [1, 2], [0, 0]]),
    "bilinear resize": lambda a: a("RESIZE_BILINEAR", a.fed(41, 53, 28), [100, 120]),
    "gather": lambda a: a("GATHER", a.fed(2000, 130), np.random.default_rng(0).integers(2000, size=1500), axis=1),
}


def ratio(build: Callable[[Layer], Tensor], batch: int, folder: Path) -> str:
    layer = Layer(batch)
    delegate.save(layer.finish(build(layer)), folder / "layer.tflite")
    loaded, threads = tools.load(str(folder / "layer.tflite")), usable_threads()
    feed = tools.sample_feed(loaded)
    if not (verdict := tools.verify(loaded, tools.Options(), feeds=[feed], num_threads=threads)).holds:
        raise RuntimeError(f"wrong answer: {verdict.divergence}")
    ours = Engine(loaded, tools.Options(), threads).bind(feed)
    times = interleave({"ours": ours, "peer": peer_call(loaded, "xnnpack", feed, threads)}, 3, 0.05)
    return f"{1e3 * times['ours']:.3f} ms, {times['peer'] / times['ours']:.2f}x"


def main(wanted: list[str]) -> None:
    table.head("layer", "batch 1", "batch 16")
    with tempfile.TemporaryDirectory() as folder:
        for name, build in LAYERS.items():
            if any(part in name for part in wanted or [""]):
                table.row(name, *(ratio(build, batch, Path(folder)) for batch in (1, 16)))


if __name__ == "__main__":
    main(sys.argv[1:])
