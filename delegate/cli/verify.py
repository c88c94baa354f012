"""`delegate verify`."""

from __future__ import annotations

from typing import Annotated

import typer

from delegate import tools
from delegate.cli import flags
from delegate.cli.terminal import say, show
from delegate.delegation.options import Options
from delegate.tools.engines import Reference
from delegate.tools.inputs.feeds import read_feed
from delegate.tools.language.decoders import is_language_model
from delegate.tools.tables import Table
from delegate.tools.verifying import Divergence, Verdict
from delegate.tools.wording import counted, summary

_REFERENCES = {"numpy": "NumPy", "litert": "LiteRT's reference kernels"}


@flags.with_options(selection="all")
def verify(
    options: Options,
    model: flags.ModelArgument,
    inputs: flags.InputsArgument = None,
    against: Annotated[Reference | None, typer.Option(help="By default, LiteRT where it is installed.")] = None,
    tolerance: Annotated[float | None, typer.Option(help="The relative error allowed of each output.")] = None,
    runs: Annotated[int, typer.Option(min=1, help="How many sets of seeded noise, if no input is given.")] = 3,
    seed: Annotated[int, typer.Option(min=0, help="The seed of the first.")] = 0,
    signature: flags.Signature = None,
    batch: flags.Batch = None,
    num_threads: flags.Threads = None,
) -> None:
    """Check the delegate's answers against a reference.

    On a mismatch, it names the first node that diverges. A language model is checked by its logits after a prefill
    and some decoding, unless a signature or inputs are given.
    """
    if is_language_model(model) and signature is None and batch is None and not inputs:
        bundle = tools.load_language_model(model)
        verdict = tools.verify_generation(
            bundle, options, against=against, tolerance=tolerance, seed=seed, num_threads=num_threads
        )
        _show(bundle.name, verdict, 1, "; with --signature, this looks for the node at fault")
        return
    loaded = tools.load(model, signature, batch)
    if inputs:
        feeds = [read_feed(loaded, inputs).arrays]
    else:
        feeds = [tools.sample_feed(loaded, seed + run) for run in range(runs)]
    verdict = tools.verify(loaded, options, feeds=feeds, against=against, tolerance=tolerance, num_threads=num_threads)
    _show(loaded.title, verdict, len(feeds), _describe(verdict.divergence))


def _show(title: str, verdict: Verdict, runs: int, fault: str) -> None:
    reference = _REFERENCES[verdict.reference]
    say(f"{title}: {summary(verdict.report)}")
    rows = [[name, f"{x.error:.1e}", f"{x.allowed:g}", x.detail] for name, x in verdict.outputs.items()]
    show(Table("Relative errors", ["output", "error", "allowed", ""], "<>><", rows))
    say()
    if not verdict.holds:
        raise RuntimeError(f"the answer differs from that of {reference}{fault}")
    if verdict.reference == "numpy" and not verdict.report.delegated_nodes:
        raise RuntimeError("nothing is delegated, so NumPy was compared with itself; `delegate explain` says why")
    say(f"The answer agrees with that of {reference} in {counted(runs, 'run')}.")


def _describe(divergence: Divergence | None) -> str:
    if divergence is None:
        return ", but did not when it was run again"
    node = f"node {divergence.node} ({divergence.op}) of subgraph {divergence.subgraph}"
    difference = divergence.difference
    error = f"{divergence.tensor!r} has a relative error of {difference.error:.1e}, {difference.detail}"
    if divergence.only_when_fused:
        return f". Each node is right alone, but once delegation reaches {node}, {error}"
    return f". The first to diverge is {node}: {error}"
