"""`delegate verify`."""

from __future__ import annotations

import dataclasses
import math
from collections.abc import Iterator
from typing import Annotated, Any

import typer

from delegate import tools
from delegate.cli import flags, inputs
from delegate.cli.job_queue import JobQueue
from delegate.cli.terminal import say, show, show_json
from delegate.delegation.options import Options
from delegate.tools import LoadedModel
from delegate.tools.differences import Difference
from delegate.tools.engines import Arrays, Reference
from delegate.tools.inputs.feeds import Preparation, read_feeds
from delegate.tools.inputs.jobs import plan_jobs
from delegate.tools.language.decoders import is_language_model
from delegate.tools.tables import Table
from delegate.tools.verifying import Verdict
from delegate.tools.wording import counted, summary

_REFERENCES = {"numpy": "NumPy", "litert": "LiteRT's reference kernels"}
_LONGEST_NAME = 80
"""Exporters join the names of all the layers that they fused, and the last tells most."""


@flags.with_options(selection="all")
def verify(
    options: Options,
    model: flags.ModelArgument,
    files: inputs.Files = None,
    against: Annotated[Reference | None, typer.Option(help="By default, LiteRT where it is installed.")] = None,
    tolerance: Annotated[float | None, typer.Option(help="The relative error allowed of each output.")] = None,
    runs: Annotated[int, typer.Option(min=1, help="How many sets of seeded noise, if no input is given.")] = 3,
    seed: Annotated[int, typer.Option(min=0, help="The seed of the first.")] = 0,
    json: Annotated[bool, typer.Option("--json", help="Print lines of JSON: each bad file, then the verdict.")] = False,
    mean: inputs.Mean = None,
    std: inputs.Deviation = None,
    sample_rate: inputs.SampleRate = None,
    hop: inputs.Hop = None,
    shape: inputs.Shapes = None,
    signature: flags.Signature = None,
    batch: flags.Batch = None,
    num_threads: flags.Threads = None,
) -> None:
    """Check the delegate's answers against a reference.

    On a mismatch, it names the node that is wrong, or finds that the model amplifies the rounding of right ones.
    A language model is checked by its logits after a prefill and some decoding, unless a signature or inputs are given.
    """
    preparation = inputs.preparation(mean, std, sample_rate, hop)
    if preparation != Preparation() and not files:
        raise typer.BadParameter("--mean, --std, --sample-rate and --hop apply to input files, and none is given.")
    if is_language_model(model) and signature is None and batch is None and not files and not shape:
        bundle = tools.load_language_model(model)
        verdict = tools.verify_generation(
            bundle, options, against=against, tolerance=tolerance, seed=seed, num_threads=num_threads
        )
        _finish(bundle.name, verdict, json, "; with --signature, this looks for the node at fault")
        return
    loaded = inputs.load(model, signature, batch, shape)
    queue = JobQueue(plan_jobs(loaded, files or []), json)
    if files:
        feeds = _read(loaded, queue, preparation)
    else:
        feeds = (tools.sample_feed(loaded, seed + run) for run in range(runs))
    with queue.shown():
        verdict = tools.verify(
            loaded, options, feeds=feeds, against=against, tolerance=tolerance, num_threads=num_threads
        )
    _finish(loaded.title, verdict, json, _describe_fault(verdict))
    inputs.warn_of_placeholders(loaded, files)
    queue.require_success()


def _read(loaded: LoadedModel, queue: JobQueue, preparation: Preparation) -> Iterator[Arrays]:
    for job in queue.jobs:
        with queue.attempting(job):
            yield from (feed.arrays for feed in read_feeds(loaded, job.files, preparation))


def _finish(title: str, verdict: Verdict, json: bool, fault: str) -> None:
    reference, runs = _REFERENCES[verdict.reference], counted(verdict.runs, "run")
    if verdict.holds and verdict.reference == "numpy" and not verdict.report.delegated_nodes:
        raise RuntimeError("nothing is delegated, so NumPy was compared with itself; `delegate explain` says why")
    if json:
        show_json(_record(verdict))
    else:
        say(f"{title}: {summary(verdict.report)}")
        rows = [[name, f"{x.error:.1e}", f"{x.allowed:g}", x.detail] for name, x in verdict.outputs.items()]
        show(Table("Relative errors", ["output", "error", "allowed", ""], "<>><", rows))
        say()
    if not verdict.holds:
        raise RuntimeError(f"the answer differs from that of {reference}{fault}")
    if json:
        return
    if verdict.step_error is None:
        say(f"The answer agrees with that of {reference} in {runs}.")
    else:
        say(f"Every node is right: given the same inputs, it agrees with {reference} to {verdict.step_error:.1e}.")
        say(f"The model amplifies that rounding, which is why the outputs differ in {runs}.")


def _describe_fault(verdict: Verdict) -> str:
    if verdict.step_error is not None:
        return " by more than --tolerance. Every node is within it, but the model amplifies their rounding"
    if (divergence := verdict.divergence) is None:
        return ", but no node could be found at fault"
    node = f"node {divergence.node} ({divergence.op}) of subgraph {divergence.subgraph}"
    name, difference = divergence.tensor, divergence.difference
    name = name if len(name) <= _LONGEST_NAME else f"...{name[-_LONGEST_NAME:]}"
    error = f"{name!r} has a relative error of {difference.error:.1e}, {difference.detail}"
    if divergence.only_when_fused:
        return f". Each node is right alone, but once delegation reaches {node}, {error}"
    return f". The first to diverge is {node}: on the reference's own inputs, {error}"


def _record(verdict: Verdict) -> dict[str, Any]:
    def plain(difference: Difference) -> dict[str, Any]:
        return dataclasses.asdict(difference) | ({} if math.isfinite(difference.error) else {"error": None})

    found = verdict.divergence
    return {
        "holds": verdict.holds,
        "reference": verdict.reference,
        "runs": verdict.runs,
        "outputs": {name: plain(difference) for name, difference in verdict.outputs.items()},
        "step_error": verdict.step_error,
        "divergence": found and vars(found) | {"difference": plain(found.difference)},
    }
