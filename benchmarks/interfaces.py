"""Time each way into the delegate beside LiteRT with XNNPACK, on a small and a large built-in model.

python benchmarks/interfaces.py
"""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np
import table
from ai_edge_litert import interpreter as litert

import delegate
from delegate import zoo
from delegate.flatbuffer import write_model
from delegate.tools.benchmarking.measurement import usable_threads
from delegate.tools.benchmarking.timing import interleave

MODELS = ("mobilenet_v3_small", "resnet50")


def by_index(interpreter: Any) -> Callable[[], object]:
    interpreter.allocate_tensors()
    (source,), (result,) = interpreter.get_input_details(), interpreter.get_output_details()
    image = np.random.default_rng(0).random(source["shape"], np.float32)

    def call() -> object:
        interpreter.set_tensor(source["index"], image)
        interpreter.invoke()
        return interpreter.get_tensor(result["index"])

    return call


def by_name(interpreter: Any) -> Callable[[], object]:
    runner = interpreter.get_signature_runner()
    feed = {name: np.ones(detail["shape"], np.float32) for name, detail in runner.get_input_details().items()}
    return lambda: runner(**feed)


def ratios(content: bytes) -> dict[str, float]:
    def make(kind: Any, *delegates: Any, threads: int = usable_threads()) -> Any:
        return kind(model_content=content, experimental_delegates=list(delegates), num_threads=threads)

    ours, host, opencl = delegate.Interpreter, litert.Interpreter, delegate.OpenCLDelegate
    ways = {
        "`delegate.Interpreter`": by_index(make(ours, opencl())),
        "its signature runner": by_name(make(ours, opencl())),
        "`OpenCLDelegate` in LiteRT": by_index(make(host, opencl())),
        "`load_delegate` in LiteRT": by_index(make(host, litert.load_delegate(delegate.library_path()))),
        "ADD and MUL left to NumPy": by_index(make(ours, opencl(exclude_ops=["ADD", "MUL"]))),
        "ADD and MUL left to LiteRT": by_index(make(host, opencl(exclude_ops=["ADD", "MUL"]))),
    }
    alone = {"one": by_index(make(ours, opencl(), threads=1)), "one peer": by_index(make(host, threads=1))}
    times = interleave({"peer": by_index(make(host))} | ways | alone, 5, 0.1)
    return {way: times["peer"] / times[way] for way in ways} | {"one thread each": times["one peer"] / times["one"]}


def main() -> None:
    columns = [ratios(write_model(zoo.build(name))) for name in MODELS]
    table.head("way in", *MODELS)
    for way in columns[0]:
        table.row(way, *(f"{column[way]:.2f}x" for column in columns))


if __name__ == "__main__":
    main()
