"""Time the built-in models, and any files given, beside XNNPACK and (where installed) OpenVINO.

    python benchmarks/peers.py [--no-zoo] [MODEL.tflite ...]

Engines take turns on the same threads, host array to host array, after our answer has been checked.
Needs ai-edge-litert. Prints a Markdown table, whose ratios are the peer's time over ours.
"""

from __future__ import annotations

import argparse
import importlib.util
import statistics
import sys
import tempfile
from collections.abc import Callable
from pathlib import Path

import table

from delegate import tools, zoo
from delegate.tools.benchmarking.measurement import peer_call, usable_threads
from delegate.tools.benchmarking.timing import interleave
from delegate.tools.engines import Arrays, Engine


def main() -> int:
    arguments = _parse_arguments()
    options, threads = tools.Options.from_strings({"device": arguments.device}), arguments.threads
    peers = {"XNNPACK": _xnnpack} | ({"OpenVINO": _openvino} if importlib.util.find_spec("openvino") else {})
    ratios: dict[str, list[float]] = {name: [] for name in peers}
    devices, failures = set(), 0
    table.head("model", "delegated", "ours, ms", *(heading for name in peers for heading in (f"{name}, ms", "ratio")))
    for model in [*(zoo.NAMES if arguments.zoo else ()), *arguments.models]:
        try:
            loaded = tools.load(model)
            feed = tools.sample_feed(loaded)
            verdict = tools.verify(loaded, options, feeds=[feed], tolerance=arguments.tolerance, num_threads=threads)
            if not verdict.holds:
                raise RuntimeError(f"wrong answer: {verdict.divergence}")
        except (ValueError, RuntimeError) as error:
            print(f"{model}: {error}", file=sys.stderr)
            failures += 1
            continue
        calls = {"ours": Engine(loaded, options, threads).bind(feed)} | _working(peers, loaded, feed, threads)
        times = interleave(calls, arguments.rounds, arguments.seconds)
        cells = [loaded.name, f"{verdict.report.delegated_nodes}/{verdict.report.nodes}", f"{1e3 * times['ours']:.3f}"]
        for name in peers:
            if name in times:
                ratios[name].append(times[name] / times["ours"])
            cells += [f"{1e3 * times[name]:.3f}", f"{ratios[name][-1]:.2f}x"] if name in times else ["", ""]
        table.row(*cells)
        devices.add(verdict.report.device or "NumPy")
    means = [f"{statistics.geometric_mean(found):.2f}x" if found else "" for found in ratios.values()]
    table.row("geometric mean", "", "", *(cell for mean in means for cell in ("", mean)))
    print(f"\nOn {', '.join(devices)} with {threads} threads.")
    return 1 if failures else 0


def _parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("models", nargs="*", metavar="MODEL", help="files, or names of built-in models")
    parser.add_argument("--zoo", action=argparse.BooleanOptionalAction, default=True, help="all built-in models")
    parser.add_argument("--device", default="auto")
    parser.add_argument("--threads", type=int, default=usable_threads())
    parser.add_argument("--tolerance", type=float, help="the relative error allowed, as in `delegate verify`")
    parser.add_argument("--rounds", type=int, default=7, help="turns that each engine gets")
    parser.add_argument("--seconds", type=float, default=0.15, help="the length of a turn")
    return parser.parse_args()


def _working(peers: dict[str, Callable], loaded: tools.LoadedModel, feed: Arrays, threads: int) -> dict[str, Callable]:
    calls = {}
    for name, prepare in peers.items():
        try:
            calls[name] = prepare(loaded, feed, threads)
        except Exception as error:  # OpenVINO's exceptions have no other base in common.
            print(f"{name} cannot run {loaded.name}: {' '.join(str(error).split())[:200]}", file=sys.stderr)
    return calls


def _xnnpack(loaded: tools.LoadedModel, feed: Arrays, threads: int) -> Callable:
    return peer_call(loaded, "xnnpack", feed, threads)


def _openvino(loaded: tools.LoadedModel, feed: Arrays, threads: int) -> Callable:
    import openvino

    # Left alone, it would compute in bfloat16 on CPUs that have it.
    settings = {"INFERENCE_NUM_THREADS": threads, "INFERENCE_PRECISION_HINT": "f32", "PERFORMANCE_HINT": "LATENCY"}
    core, arrays = openvino.Core(), list(feed.values())
    with tempfile.TemporaryDirectory() as folder:
        path = Path(loaded.source.get("model_path") or Path(folder, "model.tflite"))
        if loaded.is_built_in:
            path.write_bytes(loaded.source["model_content"])
        model = core.read_model(path)
        # With a batch size left open, it would take a slower path.
        model.reshape({position: array.shape for position, array in enumerate(arrays)})
        request = core.compile_model(model, "CPU", settings).create_infer_request()
    request.infer(arrays)
    return lambda: request.infer(arrays)


if __name__ == "__main__":
    sys.exit(main())
