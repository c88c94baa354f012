"""`delegate run`."""

from __future__ import annotations

from pathlib import Path
from typing import Annotated

import numpy as np
import typer

from delegate.cli import flags
from delegate.cli.terminal import say, show
from delegate.delegation.options import Options
from delegate.graph import Array
from delegate.tools import load, sample_feed
from delegate.tools.engines import Engine
from delegate.tools.inputs.array_files import save_arrays
from delegate.tools.inputs.conversion import dequantize
from delegate.tools.inputs.feeds import Feed, read_feed
from delegate.tools.running.classes import Classes, top_classes
from delegate.tools.running.labels import parse_labels
from delegate.tools.tables import Table
from delegate.tools.wording import summary

_SHOWN_VALUES = 6


@flags.with_options()
def run(
    options: Options,
    model: flags.ModelArgument,
    inputs: flags.InputsArgument = None,
    output: Annotated[Path | None, typer.Option("--output", "-o", help="Save the outputs, as .npz or .npy.")] = None,
    labels: Annotated[Path | None, typer.Option(help="A file with one label a line, in place of the model's.")] = None,
    top: Annotated[int, typer.Option("--top", "--top-k", min=1, help="How many classes to show.")] = 5,
    mean: Annotated[str | None, typer.Option(metavar="X|R,G,B", help="Subtracted from pixels of 0 to 255.")] = None,
    std: Annotated[str | None, typer.Option(metavar="X|R,G,B", help="Divides the pixels after that.")] = None,
    signature: flags.Signature = None,
    batch: flags.Batch = None,
    num_threads: flags.Threads = None,
) -> None:
    """Run a model once on the given inputs, or on seeded noise."""
    means, deviations = flags.numbers(mean, "--mean"), flags.numbers(std, "--std")
    loaded = load(model, signature, batch)
    names = parse_labels(labels.read_bytes(), str(labels)) if labels else None
    if inputs or means or deviations:
        feed = read_feed(loaded, inputs or [], means, deviations)
    else:
        feed = Feed(sample_feed(loaded), dict.fromkeys(loaded.inputs, "seeded noise"))
    engine = Engine(loaded, options, num_threads)
    outputs = engine.bind(feed.arrays)()
    classes = top_classes(loaded, outputs, top, names)
    if output:
        save_arrays(output, outputs)

    say(f"{loaded.title}: {summary(engine.report())}")
    for name, origin in feed.origins.items():
        say(f"input {name}: {origin}")
    for name, array in outputs.items():
        say(f"output {name}: {array.dtype} {list(array.shape)}, {_glimpse(dequantize(array, loaded.outputs[name]))}")
    for name, found in classes.items():
        if found.labels or len(outputs) == 1:
            show(_class_table(name, found))
    if output:
        say(f"wrote {output}")


def _glimpse(values: Array) -> str:
    if values.size > _SHOWN_VALUES and values.dtype.kind in "fiu":
        return f"from {values.min():.6g} to {values.max():.6g}"
    shown = [f"{x:.6g}" if isinstance(x, np.floating) else str(x) for x in values.ravel()[:_SHOWN_VALUES]]
    return " ".join(shown + ["..."] * (values.size > _SHOWN_VALUES)) or "empty"


def _class_table(name: str, classes: Classes) -> Table:
    title = f"Classes in {name}" + (f", with labels from {classes.labels.origin}" if classes.labels else "")
    rows = [
        [item, entry.number, "" if entry.score is None else f"{entry.score:.4f}", entry.label]
        for item, entries in enumerate(classes.rows)
        for entry in entries
    ]
    wanted = [len(classes.rows) > 1, True, classes.rows[0][0].score is not None, classes.labels is not None]
    kept = [column for column, is_wanted in enumerate(wanted) if is_wanted]
    headings, alignment = ["item", "class", "score", "label"], "".join(">>><"[column] for column in kept)
    return Table(title, [headings[x] for x in kept], alignment, [[row[x] for x in kept] for row in rows])
