"""Other runtimes, each as a function that prepares a model and gives a warmed-up call from arrays to arrays."""

from __future__ import annotations

import importlib.util
import math
import sys
import tempfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

from delegate.tools import LoadedModel, load, sample_feed
from delegate.tools.benchmarking.measurement import peer_call
from delegate.tools.engines import Arrays

Call = Callable[[], object]
Prepare = Callable[[LoadedModel, Arrays, int], Call | None]
"""Takes the number of threads last. Gives None if there is no file of the model for this runtime."""
OPTIONAL = ("YNNPACK", "OpenVINO", "ONNX Runtime")


def installed() -> dict[str, Prepare]:
    """Those of the `OPTIONAL` peers that are here."""
    present = (_has_ynnpack(), importlib.util.find_spec("openvino"), importlib.util.find_spec("onnxruntime"))
    peers = zip(OPTIONAL, (_ynnpack, _openvino, _onnx_runtime), present, strict=True)
    return {name: prepare for name, prepare, is_present in peers if is_present}


def xnnpack(loaded: LoadedModel, feed: Arrays, threads: int) -> Call:
    return peer_call(loaded, "xnnpack", feed, threads)


def _has_ynnpack() -> bool:
    """A build of LiteRT may have the option without the library, which only compiling a model shows."""
    loaded = load("mobilenet_v3_small")
    try:
        _ynnpack(loaded, sample_feed(loaded), 1)
    except (ImportError, TypeError, RuntimeError) as error:  # Older versions lack the module or the keyword.
        print(f"This LiteRT has no YNNPACK: {str(error).splitlines()[-1]}", file=sys.stderr)
        return False
    return True


def _ynnpack(loaded: LoadedModel, feed: Arrays, threads: int) -> Call:
    """Only `CompiledModel` has this option. XNNPACK takes the ops that YNNPACK leaves."""
    from ai_edge_litert.compiled_model import CompiledModel
    from ai_edge_litert.options import CpuOptions, Options

    options = Options(cpu_options=CpuOptions(num_threads=threads, enable_ynnpack=True))
    with _as_file(loaded) as path:
        model = CompiledModel.from_file(str(path), options=options)
    # A signature has its own names for the inputs, and its own order.
    signature, given = model.get_signature_by_index(0), {loaded.inputs[name]: array for name, array in feed.items()}
    named = loaded.model.signatures[signature["key"]].inputs if loaded.model.signatures else loaded.inputs
    tensors = [named[name] for name in signature["inputs"]]
    arrays = [given[tensor] for tensor in tensors]
    for position, (tensor, array) in enumerate(zip(tensors, arrays, strict=True)):
        if array.shape != tensor.shape:
            model.resize_input_tensor(position, array.shape, strict=False)
    inputs, outputs = model.create_input_buffers(0), model.create_output_buffers(0)
    layouts = [buffer.get_tensor_details() for buffer in outputs]

    def call() -> object:
        for buffer, array in zip(inputs, arrays, strict=True):
            buffer.write(array)
        model.run_by_index(0, inputs, outputs)
        return [
            buffer.read(math.prod(layout["shape"]), layout["dtype"])
            for buffer, layout in zip(outputs, layouts, strict=True)
        ]

    call()
    return call


def _openvino(loaded: LoadedModel, feed: Arrays, threads: int) -> Call:
    import openvino

    # Left alone, it would compute in bfloat16 on CPUs that have it.
    settings = {"INFERENCE_NUM_THREADS": threads, "INFERENCE_PRECISION_HINT": "f32", "PERFORMANCE_HINT": "LATENCY"}
    core, arrays = openvino.Core(), list(feed.values())
    with _as_file(loaded) as path:
        model = core.read_model(path)
        # With a batch size left open, it would take a slower path.
        model.reshape({position: array.shape for position, array in enumerate(arrays)})
        request = core.compile_model(model, "CPU", settings).create_infer_request()
    request.infer(arrays)
    return lambda: request.infer(arrays)


def _onnx_runtime(loaded: LoadedModel, feed: Arrays, threads: int) -> Call | None:
    """Runs NAME.onnx where it lies beside NAME.tflite. It must take the same inputs in the same order."""
    import onnxruntime

    source = loaded.source.get("model_path")
    if source is None or not (path := Path(source).with_suffix(".onnx")).exists():
        return None
    settings = onnxruntime.SessionOptions()
    settings.intra_op_num_threads = threads
    session = onnxruntime.InferenceSession(path, settings, providers=["CPUExecutionProvider"])
    arrays = {input.name: array for input, array in zip(session.get_inputs(), feed.values(), strict=True)}
    session.run(None, arrays)
    return lambda: session.run(None, arrays)


@contextmanager
def _as_file(loaded: LoadedModel) -> Iterator[Path]:
    if "model_path" in loaded.source:
        yield Path(loaded.source["model_path"])
        return
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "model.tflite")
        path.write_bytes(loaded.source["model_content"])
        yield path
