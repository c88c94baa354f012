"""Check, then time, the built-in models beside the same networks in PyTorch, host array to host array.

    python benchmarks/gpu.py [MODEL ...]

PyTorch runs eagerly and as a CUDA graph, through pinned memory, with cuDNN's search on and in the faster of its two
memory formats. Float32 is compared with TF32 off, and TF32 is shown beside it; int8 is compared with its float16.
The language model `llama` runs at batch 1, with a row for a prefill of 128 tokens and one for the token after 256.
Its int8 and int4 are those of its weights.
Needs torch and downloads nothing. Prints a Markdown table, whose ratios are PyTorch's time over ours.
"""

from __future__ import annotations

import argparse
import functools
import statistics
import sys
from collections import defaultdict
from collections.abc import Callable, Iterator

import numpy as np
import table
import torch
from torch_llama import TorchLlama
from torch_twin import Twin

from delegate import tools, zoo
from delegate.graph import Array
from delegate.language.decoder import Decoder
from delegate.tools.benchmarking.checking import rounding_tolerance
from delegate.tools.benchmarking.timing import interleave, repeat
from delegate.tools.differences import Tolerance
from delegate.tools.engines import Engine
from delegate.tools.language.decoders import DelegatedDecoder, ReferenceBackend, seeded_tokens

FORMATS = ("float32", "float16", "int8", "int4")
_LLAMA, _CONTEXT = "llama", 256
_PEERS = ("eager", "graph", "TF32 eager", "TF32 graph")
_REDUCED = 3e-2
"""The least error allowed of PyTorch's float16, which also sums in halves here and there, and of TF32."""


def main() -> int:
    arguments = _parse_arguments()
    torch.set_grad_enabled(False)
    torch.backends.cudnn.benchmark = True
    ratios, failures, devices = defaultdict(list), 0, set()
    table.head("model", "batch", "format", "ours, ms", *(f"{peer}, ms" for peer in _PEERS))
    for model, batch, number_format in _cases(arguments):
        try:
            measure = _measure_llama if model.startswith(_LLAMA) else _measure
            device, times = measure(model, batch, number_format, arguments)
        except RuntimeError as error:
            print(f"{model} at batch {batch} in {number_format}: {error}", file=sys.stderr)
            failures += 1
            continue
        devices.add(device)
        ours = times.pop("ours")
        cells = [f"{1e3 * times[x]:.3f} ({times[x] / ours:.2f}x)" if x in times else "" for x in _PEERS]
        table.row(model, str(batch), number_format, f"{1e3 * ours:.3f}", *cells)
        # The means are those of whole networks, which a step of a language model is not.
        for peer, time in () if model.startswith(_LLAMA) else times.items():
            ratios[batch, number_format, peer].append(time / ours)
    for batch, number_format in dict.fromkeys(key[:2] for key in ratios):
        found = [ratios.get((batch, number_format, peer)) for peer in _PEERS]
        means = [f"{statistics.geometric_mean(each):.2f}x" if each else "" for each in found]
        table.row("geometric mean", str(batch), number_format, "", *means)
    theirs = torch.cuda.get_device_name() if arguments.torch_device == "cuda" else "the CPU"
    print(f"\nOurs on {', '.join(devices)}; PyTorch {torch.__version__} on {theirs}.")
    return 1 if failures else 0


def _parse_arguments() -> argparse.Namespace:
    floats = [name for name in zoo.NAMES if not name.endswith("_int8")] + [_LLAMA]
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("models", nargs="*", default=floats, metavar="MODEL", help=", ".join(floats))
    parser.add_argument("--batches", nargs="+", type=int, default=[1, 32])
    parser.add_argument("--formats", nargs="+", choices=FORMATS, default=FORMATS)
    parser.add_argument("--device", default="gpu", help="our OpenCL device")
    parser.add_argument("--schedules", choices=["auto", "gpu", "cpu"], default="auto")
    parser.add_argument("--torch-device", choices=["cuda", "cpu"], default="cuda")
    parser.add_argument("--rounds", type=int, default=3, help="turns that each engine gets")
    parser.add_argument("--seconds", type=float, default=0.1, help="the length of a turn")
    arguments = parser.parse_args()
    if unknown := set(arguments.models) - set(floats):
        parser.error(f"not built-in float models: {', '.join(unknown)}")
    if arguments.torch_device == "cuda" and not torch.cuda.is_available():
        parser.error("PyTorch finds no CUDA device; to try the script, add --device cpu --torch-device cpu")
    return arguments


def _cases(arguments: argparse.Namespace) -> Iterator[tuple[str, int, str]]:
    for batch in arguments.batches:
        for number_format in arguments.formats:
            for model in arguments.models:
                if not number_format.startswith("float") and f"{model}_{number_format}" not in zoo.ALL_NAMES:
                    continue
                if model != _LLAMA:
                    yield model, batch, number_format
                elif batch == 1:
                    yield from ((f"{model} {phase}", batch, number_format) for phase in ("prefill", "decode"))


def _options(number_format: str, arguments: argparse.Namespace) -> tools.Options:
    precision = "float16" if number_format == "float16" else "float32"
    texts = {"device": arguments.device, "schedules": arguments.schedules, "precision": precision}
    return tools.Options.from_strings(texts)


def _measure(model: str, batch: int, number_format: str, arguments: argparse.Namespace) -> tuple[str, dict[str, float]]:
    original = tools.load(model, batch=batch)
    loaded = tools.load(f"{model}_int8", batch=batch) if number_format == "int8" else original
    options = _options(number_format, arguments)
    engine = Engine(loaded, options)
    feed = tools.sample_feed(loaded)
    ours = engine.bind(feed)
    (answer,) = ours().values()
    _check("our", answer, *_reference(loaded, options.precision))
    if refused := engine.report().refused:
        raise RuntimeError(f"{len(refused)} nodes are not delegated: {refused[0].reason}")
    calls = {"ours": ours} | _torch_calls(original, number_format, arguments.torch_device)
    return engine.report().device, interleave(calls, arguments.rounds, arguments.seconds)


def _measure_llama(
    row: str, batch: int, number_format: str, arguments: argparse.Namespace
) -> tuple[str, dict[str, float]]:
    bundle = tools.load_language_model(_LLAMA if number_format.startswith("float") else f"{_LLAMA}_{number_format}")
    options = _options(number_format, arguments)
    if not (verdict := tools.verify_generation(bundle, options, against="numpy")).holds:
        raise RuntimeError(f"our logits have a relative error of {max(x.error for x in verdict.outputs.values()):.1e}")
    if refused := verdict.report.refused:
        raise RuntimeError(f"{len(refused)} nodes are not delegated: {refused[0].reason}")
    decoder = DelegatedDecoder(bundle, options, None)
    tokens, is_prefill = seeded_tokens(decoder, _CONTEXT + 1), row.endswith("prefill")
    length = decoder.lengths[-1] if is_prefill else 1
    start = _CONTEXT - length if is_prefill else _CONTEXT
    timed = np.array(tokens[start : start + length])

    def ours() -> None:
        decoder.prefill(tokens[:start])  # Runs nothing after the first time: it takes back the timed tokens.
        decoder.prefill(tokens[: start + length])

    calls, device = {"ours": ours}, arguments.torch_device
    dtype = torch.float32 if number_format == "float32" else torch.float16
    twin = TorchLlama(zoo.DECODERS[_LLAMA], device, dtype)
    _check_torch_llama(twin, tokens, device, _REDUCED if dtype is torch.float16 else 1e-3)
    for name, tf32, as_graph in _torch_modes(device, dtype):
        calls[name] = _host_to_host(functools.partial(twin, start=start), timed, device, tf32, as_graph)
    return verdict.report.device, interleave(calls, arguments.rounds, arguments.seconds)


def _check_torch_llama(twin: TorchLlama, tokens: list[int], device: str, allowed: float) -> None:
    """This also fills its cache."""
    torch.backends.cuda.matmul.allow_tf32 = False
    reference = Decoder(tools.load_language_model(_LLAMA), lambda content: ReferenceBackend(content, "numpy"))
    twin(torch.tensor(tokens[:-1], device=device), 0)
    logits = twin(torch.tensor(tokens[-1:], device=device), len(tokens) - 1).cpu().numpy()
    _check("PyTorch's", logits[None], reference.logits(tokens)[None], Tolerance(allowed))


def _reference(loaded: tools.LoadedModel, precision: str) -> tuple[Array, Tolerance]:
    """NumPy's answer for the first and the last item, and the error that `precision` accounts for.

    For a whole batch it would take longer than all the timing.
    """
    ends = {name: _ends(array) for name, array in tools.sample_feed(loaded).items()}
    expected = Engine(loaded, "numpy").bind(ends)()
    (answer,) = expected.values()
    return answer, rounding_tolerance(loaded, precision, ends, expected)


def _ends(batch: Array) -> Array:
    return batch[sorted({0, len(batch) - 1})]


def _check(whose: str, answer: Array, expected: Array, tolerance: Tolerance) -> None:
    if not (difference := tolerance.compare(_ends(answer), expected)).holds:
        raise RuntimeError(f"{whose} answer has a relative error of {difference.error:.1e}, {difference.detail}")


def _torch_calls(loaded: tools.LoadedModel, number_format: str, device: str) -> dict[str, Callable[[], Array]]:
    (array,) = tools.sample_feed(loaded).values()
    expected, half = _reference(loaded, "float16")
    reduced = Tolerance(max(half.floats, _REDUCED))
    dtype = torch.float32 if number_format == "float32" else torch.float16
    graph = loaded.model.subgraphs[0]
    twins = [Twin(graph, device, dtype, layout) for layout in (torch.contiguous_format, torch.channels_last)]
    calls = {}
    for name, tf32, as_graph in _torch_modes(device, dtype):
        candidates = [_host_to_host(twin, array, device, tf32, as_graph) for twin in twins]
        calls[name] = min(candidates, key=lambda call: min(repeat(call, 5, 0, 1)))
        is_reduced = tf32 or dtype is torch.float16
        _check(f"PyTorch's {name}", calls[name](), expected, reduced if is_reduced else Tolerance.of(loaded.model))
    return calls


def _torch_modes(device: str, dtype: torch.dtype) -> Iterator[tuple[str, bool, bool]]:
    """The name of each column, whether it allows TF32, and whether it is a CUDA graph."""
    for tf32 in (False, True) if device == "cuda" and dtype is torch.float32 else (False,):
        for mode in ("eager", "graph") if device == "cuda" else ("eager",):
            yield f"TF32 {mode}" if tf32 else mode, tf32, mode == "graph"


def _host_to_host(
    twin: Callable[[torch.Tensor], torch.Tensor], array: Array, device: str, tf32: bool, as_graph: bool
) -> Callable[[], Array]:
    is_cuda = device == "cuda"
    staged = torch.from_numpy(array).pin_memory() if is_cuda else torch.from_numpy(array.copy())
    x = staged.to(device)

    def compute() -> torch.Tensor:
        torch.backends.cuda.matmul.allow_tf32 = torch.backends.cudnn.allow_tf32 = tf32
        return twin(x.copy_(staged, non_blocking=True))

    result = torch.empty(compute().shape, pin_memory=is_cuda)

    def work() -> None:
        result.copy_(compute(), non_blocking=True)

    launch = _captured(work) if as_graph else work
    staged_view, result_view = staged.numpy(), result.numpy()

    def call() -> Array:
        np.copyto(staged_view, array)
        launch()
        if is_cuda:
            torch.cuda.current_stream().synchronize()
        return result_view.copy()

    call.keeps = work  # A CUDA graph holds bare addresses of the tensors in this closure.
    return call


def _captured(work: Callable[[], None]) -> Callable[[], None]:
    """PyTorch asks for a warm-up on a side stream before a capture."""
    side = torch.cuda.Stream()
    side.wait_stream(torch.cuda.current_stream())
    with torch.cuda.stream(side):
        for _ in range(3):
            work()
    torch.cuda.synchronize()
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        work()
    return graph.replay


if __name__ == "__main__":
    sys.exit(main())
