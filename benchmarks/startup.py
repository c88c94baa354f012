"""Time a new process up to its first answer, and take its peak memory, beside LiteRT. Linux only.

python benchmarks/startup.py [MODEL.tflite ...]
"""

from __future__ import annotations

import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import table

import delegate
from delegate import zoo

_RUN = """
import sys
from {module} import Interpreter
interpreter = Interpreter(sys.argv[1])
interpreter.allocate_tensors()
interpreter.invoke()
"""
_PEAK = "\nprint(next(line.split()[1] for line in open('/proc/self/status') if line.startswith('VmHWM')))"


def measured(program: str, model: Path, cache: str, runs: int) -> str:
    def run() -> tuple[float, float]:
        start, command = time.perf_counter(), [sys.executable, "-c", program + _PEAK, str(model)]
        done = subprocess.run(command, env=os.environ | {"XDG_CACHE_HOME": cache}, capture_output=True, check=True)
        return time.perf_counter() - start, int(done.stdout) / 1024

    return "{:.2f} s, {:.0f} MB".format(*min(run() for _ in range(runs)))


def main(files: list[str]) -> None:
    ours, theirs = (_RUN.format(module=module) for module in ("delegate", "ai_edge_litert.interpreter"))
    table.head("model", "empty cache", "warm cache", "LiteRT")
    with tempfile.TemporaryDirectory() as folder:
        built = [] if files else [Path(folder, f"{name}.tflite") for name in ("mobilenet_v2", "resnet50")]
        for path in built:
            delegate.save(zoo.build(path.stem), path)
        for model in [*built, *map(Path, files)]:
            with tempfile.TemporaryDirectory() as cache:
                turns = (ours, 1), (ours, 5), (theirs, 5)
                table.row(model.stem, *(measured(program, model, cache, runs) for program, runs in turns))


if __name__ == "__main__":
    main(sys.argv[1:])
