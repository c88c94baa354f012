"""`delegate explain`."""

from __future__ import annotations

from pathlib import Path
from typing import Annotated

import typer

from delegate import tools
from delegate.cli import flags, inputs
from delegate.cli.terminal import complain, say, show, show_json
from delegate.delegation.options import Options
from delegate.files import write_atomically
from delegate.tools import Explanation
from delegate.tools.explaining import tables
from delegate.tools.tables import choice_table, time_table
from delegate.tools.wording import summary


@flags.with_options()
def explain(
    options: Options,
    model: flags.ModelArgument,
    files: inputs.Files = None,
    json: flags.Json = False,
    source: Annotated[Path | None, typer.Option(metavar="FOLDER", help="Write the OpenCL source there.")] = None,
    html: Annotated[Path | None, typer.Option(metavar="FILE", help="Write a page with the graph in colour.")] = None,
    profile: Annotated[bool, typer.Option("--profile", help="Time each kernel as well.")] = False,
    shape: inputs.Shapes = None,
    sample_rate: inputs.SampleRate = None,
    signature: flags.Signature = None,
    batch: flags.Batch = None,
    num_threads: flags.Threads = None,
) -> None:
    """Show what runs where, and why."""
    loaded = inputs.load(model, signature, batch, shape)
    feed = inputs.one_feed(loaded, files, sample_rate)
    explanation = tools.explain(loaded, options, feed=feed, num_threads=num_threads, profile=profile)
    inputs.warn_of_placeholders(loaded, files)
    texts = {html: tools.render_page(explanation)} if html else {}
    if source:
        source.mkdir(parents=True, exist_ok=True)
        texts |= {source / name: text for name, text in explanation.sources.items()}
        if not explanation.sources:
            complain("warning", "there is no source to write, since no kernel was compiled")
    for path, text in texts.items():
        write_atomically(path, text.encode())
    if json:
        show_json(explanation.report.as_dict())
        return
    _show(explanation)
    for path in texts:
        say(f"wrote {path}")


def _show(explanation: Explanation) -> None:
    say(f"{explanation.title}: {summary(explanation.report)}")
    show(tables.partition_table(explanation))
    for note in explanation.size_notes:
        say(note)
    show(choice_table(explanation.report))
    show(tables.refusal_table(explanation))
    show(tables.fusion_table(explanation))
    show(time_table(explanation.times))
