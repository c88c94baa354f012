"""Time the built-in models, and any files given, beside XNNPACK and the other runtimes that are installed.

    python benchmarks/peers.py [--no-zoo] [MODEL.tflite ...]

Engines take turns on the same threads, host array to host array, after our answer has been checked.
Needs ai-edge-litert. The other peers are LiteRT's YNNPACK option, OpenVINO, and ONNX Runtime where MODEL.onnx lies
beside the file. Prints Markdown tables, by model and by class, whose ratios are the peer's time over ours.
"""

from __future__ import annotations

import argparse
import functools
import sys

import collect
import peer_runtimes
import table
from peer_runtimes import Call, Prepare
from summary import HOSTED, OURS, XNNPACK, Result, classify, print_summary

from delegate import OpenCLDelegate, tools, zoo
from delegate.devices.native.cross import processor_named
from delegate.devices.native.processors import PROCESSORS
from delegate.tools.benchmarking.measurement import usable_threads
from delegate.tools.benchmarking.timing import interleave
from delegate.tools.engines import Arrays, Engine


def main() -> int:
    arguments = _parse_arguments()
    options = tools.Options.from_strings({"device": arguments.device, "precision": arguments.precision})
    threads = arguments.threads
    if arguments.cpu:
        PROCESSORS[:] = [processor_named(arguments.cpu)]
    others = {name: prepare for name, prepare in peer_runtimes.installed().items() if name not in arguments.without}
    engines = {HOSTED: functools.partial(_inside_litert, options), XNNPACK: peer_runtimes.xnnpack} | others
    results, devices, failures = [], set(), 0
    table.head("model", "delegated", *_headings(list(others)))
    for model in [*(zoo.NAMES if arguments.zoo else ()), *arguments.models]:
        try:
            loaded = tools.load(model)
            feed = tools.sample_feed(loaded, shapes=collect.listed_shapes(loaded))
            verdict = tools.verify(loaded, options, feeds=[feed], tolerance=arguments.tolerance, num_threads=threads)
            if not verdict.holds:
                raise RuntimeError(f"wrong answer: {verdict.divergence}")
        except (ValueError, RuntimeError) as error:
            print(f"{model}: {error}", file=sys.stderr)
            failures += 1
            continue
        calls = {OURS: Engine(loaded, options, threads).bind(feed)} | _working(engines, loaded, feed, threads)
        seconds = interleave(calls, arguments.rounds, arguments.seconds)
        result = Result(loaded.name.removesuffix(".tflite"), classify(loaded.model), seconds)
        failures += XNNPACK in seconds and HOSTED not in seconds
        delegated = f"{verdict.report.delegated_nodes}/{verdict.report.nodes}"
        table.row(result.model, delegated, *_cells(result, list(others)))
        results.append(result)
        devices.add(verdict.report.device or "NumPy")
    print_summary(results)
    print(f"\nOn {', '.join(devices)} with {threads} threads, beside {', '.join([XNNPACK, *others])}.")
    if failures:
        print(f"{failures} of the models failed, and are missing from the tables in whole or in part.")
    return 1 if failures else 0


def _parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("models", nargs="*", metavar="MODEL", help="files, or names of built-in models")
    parser.add_argument("--zoo", action=argparse.BooleanOptionalAction, default=True, help="all built-in models")
    parser.add_argument("--device", default="auto")
    parser.add_argument("--precision", default="float32", help="ours; the peers keep float32")
    parser.add_argument("--cpu", help="a lesser kind of processor to build for, such as x86-64-v3")
    parser.add_argument("--threads", type=int, default=usable_threads())
    parser.add_argument("--tolerance", type=float, help="the relative error allowed, as in `delegate verify`")
    parser.add_argument("--rounds", type=int, default=7, help="turns that each engine gets")
    parser.add_argument("--seconds", type=float, default=0.15, help="the length of a turn")
    parser.add_argument(
        "--without", action="append", default=[], choices=peer_runtimes.OPTIONAL, help="a peer to leave out"
    )
    return parser.parse_args()


def _inside_litert(options: tools.Options, loaded: tools.LoadedModel, feed: Arrays, threads: int) -> Call:
    call = Engine(loaded, "xnnpack", threads, experimental_delegates=[OpenCLDelegate(**vars(options))]).bind(feed)
    call()
    return call


def _working(engines: dict[str, Prepare], loaded: tools.LoadedModel, feed: Arrays, threads: int) -> dict[str, Call]:
    calls = {}
    for name, prepare in engines.items():
        try:
            if call := prepare(loaded, feed, threads):
                calls[name] = call
        except Exception as error:  # The peers' exceptions have no other base in common.
            print(f"{loaded.name} fails ({name}): {' '.join(str(error).split())[:200]}", file=sys.stderr)
    return calls


def _headings(others: list[str]) -> list[str]:
    own = ["ours, ms", f"{XNNPACK}, ms", "ratio", f"ratio {HOSTED}"]
    return [*own, *(f"{name}, ms" for name in others), "best peer", "ratio to it", "class"]


def _cells(result: Result, others: list[str]) -> list[str]:
    def time(engine: str) -> str:
        return f"{1e3 * result.seconds[engine]:.3f}" if engine in result.seconds else ""

    def ratio(peer: str | None, way: str = OURS) -> str:
        return f"{found:.2f}x" if (found := result.ratio(peer, way)) else ""

    own = [time(OURS), time(XNNPACK), ratio(XNNPACK), ratio(XNNPACK, HOSTED)]
    return [*own, *map(time, others), result.best_peer or "", ratio(result.best_peer), result.model_class]


if __name__ == "__main__":
    sys.exit(main())
