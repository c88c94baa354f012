"""`delegate benchmark`."""

from __future__ import annotations

import dataclasses
import sys
from collections.abc import Callable
from typing import Annotated, Any

import typer

from delegate import tools
from delegate.cli import flags, inputs
from delegate.cli.input_layers import layer_feed
from delegate.cli.terminal import say, show, show_json
from delegate.delegation.options import Options
from delegate.tools import Benchmark, Duration, GenerationBenchmark, LoadedModel
from delegate.tools.language.decoders import is_language_model
from delegate.tools.tables import Table, choice_table, placement_table, time_table
from delegate.tools.wording import size, summary

_DEFAULTS = Duration()
_DEFAULT_MODEL = "mobilenet_v2"
_SIGNATURE_FLAGS = {
    *vars(_DEFAULTS), "input_layer", "input_layer_shape", "input_layer_value_range", "input_layer_value_files",
    "use_gpu", "signature", "batch", "profile", "compare", "files", "shape", "sample_rate",
}  # fmt: skip


@flags.with_options()
def benchmark(
    options: Options,
    context: typer.Context,
    model: Annotated[str | None, typer.Argument(metavar="MODEL", help=flags.MODEL_HELP)] = None,
    files: inputs.Files = None,
    graph: Annotated[str | None, typer.Option(help="Another way to name the model.")] = None,
    num_runs: Annotated[int, typer.Option(help="The least number of timed runs.")] = _DEFAULTS.num_runs,
    min_secs: Annotated[float, typer.Option(help="The least time spent on them.")] = _DEFAULTS.min_secs,
    max_secs: Annotated[float, typer.Option(help="Stop after this long, whatever the count.")] = _DEFAULTS.max_secs,
    warmup_runs: Annotated[int, typer.Option(help="The least number of runs before them.")] = _DEFAULTS.warmup_runs,
    warmup_min_secs: Annotated[float, typer.Option(help="The least time spent on those.")] = _DEFAULTS.warmup_min_secs,
    num_threads: Annotated[int, typer.Option(min=-1, help="CPU threads; -1 or 0 for all.")] = -1,
    use_gpu: Annotated[bool, typer.Option(help="Use the delegate, on whichever --device, or NumPy alone.")] = True,
    gpu_precision_loss_allowed: Annotated[bool, typer.Option(help="The same as --precision float16.")] = False,
    input_layer: Annotated[str, typer.Option(metavar="A,B", help="The inputs that the next flag is about.")] = "",
    input_layer_shape: Annotated[str, typer.Option(metavar="1,4:1,8", help="Their shapes.")] = "",
    input_layer_value_range: Annotated[str, typer.Option(metavar="A,0,9:B,1,2", help="Ranges of the noise.")] = "",
    input_layer_value_files: Annotated[str, typer.Option(metavar="A:PATH,B:PATH", help="Files of raw values.")] = "",
    prefill_tokens: Annotated[int | None, typer.Option(min=1, help="A language model's prompt; 256.")] = None,
    decode_tokens: Annotated[int | None, typer.Option(min=1, help="The length of its reply; 256.")] = None,
    shape: inputs.Shapes = None,
    sample_rate: inputs.SampleRate = None,
    signature: flags.Signature = None,
    batch: flags.Batch = None,
    profile: Annotated[bool, typer.Option("--profile", "--enable-op-profiling", help="Time each kernel.")] = False,
    report_peak_memory_footprint: Annotated[bool, typer.Option(help="Show the process's peak memory.")] = False,
    require_full_delegation: Annotated[bool, typer.Option(help="Fail unless every node is delegated.")] = False,
    compare: Annotated[bool, typer.Option(help="Time NumPy and, where installed, LiteRT as well.")] = False,
    json: flags.Json = False,
) -> None:
    """Time a model; by default, the built-in MobileNet v2.

    Takes the flags of TFLite's benchmark_model, spelled either way: --num_runs=10 --use_gpu=true.
    A language model is timed in tokens a second, unless a signature is given.
    """
    if model is not None and graph is not None:
        raise typer.BadParameter("the model is named twice.", param_hint="--graph")
    duration = Duration(
        num_runs=num_runs,
        min_secs=min_secs,
        max_secs=max_secs,
        warmup_runs=warmup_runs,
        warmup_min_secs=warmup_min_secs,
    )
    if gpu_precision_loss_allowed:
        options = dataclasses.replace(options, precision="float16")
    model = next(name for name in (model, graph, _DEFAULT_MODEL) if name is not None)
    threads = num_threads if num_threads > 0 else None
    if prefill_tokens or decode_tokens or (signature is None and is_language_model(model)):
        _refuse_signature_flags(context)
        bundle = tools.load_language_model(model)
        speeds = tools.benchmark_generation(
            bundle,
            options,
            prefill_tokens=prefill_tokens,
            decode_tokens=decode_tokens,
            num_threads=threads,
            require_full_delegation=require_full_delegation,
        )
        _finish(dataclasses.asdict(speeds), lambda: _show_speeds(speeds), json, report_peak_memory_footprint)
        return
    loaded = inputs.load(model, signature, batch, shape)
    layer_flags = input_layer, input_layer_shape, input_layer_value_range, input_layer_value_files
    if any(layer_flags) and (files or (shape and input_layer_shape)):
        raise typer.BadParameter("the --input_layer flags and INPUT or --shape describe the same inputs twice.")
    feed = layer_feed(loaded, *layer_flags) if any(layer_flags) else inputs.one_feed(loaded, files, sample_rate)
    result = tools.benchmark(
        loaded,
        options,
        feed=feed,
        duration=duration,
        num_threads=threads,
        use_delegate=use_gpu,
        require_full_delegation=require_full_delegation,
        check=loaded.is_built_in,
        profile=profile,
        compare=compare,
    )
    if not input_layer_shape:
        inputs.warn_of_placeholders(loaded, files)
    _finish(result.as_dict(), lambda: _show(loaded, result), json, report_peak_memory_footprint)


def _refuse_signature_flags(context: typer.Context) -> None:
    for flag in context.command.params:
        if flag.name in _SIGNATURE_FLAGS and context.params[flag.name] not in (flag.default, ()):
            reason = "it is for timing one signature, which --signature names, and not for tokens a second."
            raise typer.BadParameter(reason, param_hint=flag.opts[0])


def _finish(record: dict[str, Any], show_text: Callable[[], None], json: bool, with_memory: bool) -> None:
    peak = _peak_memory() if with_memory else None
    if json:
        show_json(record | {"peak_memory_bytes": peak})
        return
    show_text()
    if peak is not None:
        say(f"Peak memory of the process: {size(peak)}")


def _show_speeds(result: GenerationBenchmark) -> None:
    say(f"{result.model}: {summary(result.report)}")
    say()
    say(f"Prefill speed:        {result.prefill_tokens_per_second:.2f} tokens/s, over {result.prefill_tokens}")
    say(f"Decode speed:         {result.decode_tokens_per_second:.2f} tokens/s, over {result.decode_tokens}")
    say(f"Init time:            {result.init_seconds:.4f} s")
    say(f"Time to first token:  {result.time_to_first_token_seconds:.4f} s")


def _show(loaded: LoadedModel, result: Benchmark) -> None:
    say(f"{loaded.title}: {summary(result.report) if result.report else 'on NumPy alone'}")
    if result.error is not None:
        say(f"The answer agrees with NumPy's, to a relative error of {result.error:.1e}.")
    if result.report:
        show(placement_table(result.report))
        show(choice_table(result.report))
    show(time_table(result.kernels))
    show(_comparison_table(result.comparison))
    timing = result.inference
    spread = f"least {timing.least / 1e3:.3f}, most {timing.most / 1e3:.3f}"
    say()
    say(f"Latency in ms over {timing.count} runs: median {timing.median / 1e3:.3f}, {spread}")
    say(result.line)


def _comparison_table(medians: dict[str, float]) -> Table:
    own = next(iter(medians.values()), 0.0)
    rows = [[name, f"{time / 1e3:.3f}", f"{time / own:.2f}x"] for name, time in medians.items()]
    return Table("Taking turns", ["engine", "median ms", "relative time"], "<>>", rows)


def _peak_memory() -> int:
    if sys.platform == "win32":
        raise ValueError("--report_peak_memory_footprint is not available on Windows")
    import resource

    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * (1 if sys.platform == "darwin" else 1024)
