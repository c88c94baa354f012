"""`delegate tune`."""

from __future__ import annotations

import dataclasses
from typing import Annotated

import typer

from delegate.cli import flags, inputs
from delegate.cli.activity import Activity
from delegate.cli.terminal import say, show
from delegate.delegation.options import Options
from delegate.delegation.progress import Finding, observing
from delegate.delegation.tuning import search
from delegate.tools.engines import Engine
from delegate.tools.tables import Table
from delegate.tools.wording import counted, summary


@flags.with_options()
def tune(
    options: Options,
    model: flags.ModelArgument,
    files: inputs.Files = None,
    seconds: Annotated[float, typer.Option(min=0, help="Begin no kernel after this long.")] = search.USUAL_SECONDS,
    shape: inputs.Shapes = None,
    sample_rate: inputs.SampleRate = None,
    signature: flags.Signature = None,
    batch: flags.Batch = None,
    num_threads: flags.Threads = None,
) -> None:
    """Time several schedules for each kernel, and keep the fastest.

    Later runs on this device use them.
    """
    loaded, activity = inputs.load(model, signature, batch, shape), Activity()
    feed = inputs.one_feed(loaded, files, sample_rate)
    with observing(activity), search.budget(seconds):
        engine = Engine(loaded, dataclasses.replace(options, tune=True), num_threads)
        engine.bind(feed)()
    inputs.warn_of_placeholders(loaded, files)
    say(f"{loaded.title}: {summary(engine.report())}")
    if not engine.report().delegated_nodes:
        raise RuntimeError("nothing is delegated, so there is nothing to tune; `delegate explain` says why")
    faster = [finding for finding in activity.findings if finding.seconds < finding.usual_seconds]
    show(Table("Faster schedules", ["ops", "uses", "tried", "before us", "after us"], "<>>>>", list(map(_row, faster))))
    say()
    if not activity.kernels:
        say("No kernel is left to tune.")
    else:
        say(f"Timed {len(activity.findings)} of {counted(activity.kernels, 'kernel')}; {len(faster)} became faster.")
    if len(activity.findings) < activity.kernels:
        say("Run the command again to go on with the rest.")


def _row(finding: Finding) -> list[object]:
    times = (f"{1e6 * seconds:.1f}" for seconds in (finding.usual_seconds, finding.seconds))
    return [" ".join(finding.ops), finding.uses, finding.candidates, *times]
