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
from delegate.tools import LoadedModel, load, sample_feed
from delegate.tools.engines import Arrays, Engine
from delegate.tools.inputs.array_files import save_arrays
from delegate.tools.inputs.conversion import dequantize
from delegate.tools.inputs.feeds import Feed, read_feed
from delegate.tools.running.classes import Classes, top_classes
from delegate.tools.running.labels import LabelFile
from delegate.tools.running.output_files import names_a_picture, save_picture
from delegate.tools.running.output_pictures import Range, draw_output
from delegate.tools.tables import Table
from delegate.tools.wording import summary

_SHOWN_VALUES = 6


@flags.with_options()
def run(
    options: Options,
    model: flags.ModelArgument,
    inputs: flags.InputsArgument = None,
    output: Annotated[
        Path | None, typer.Option("--output", "-o", help="Save the outputs as .npz, .npy or a picture.")
    ] = None,
    labels: Annotated[
        Path | None, typer.Option(help="A text, CSV or JSON file of labels, in place of the model's.")
    ] = None,
    top: Annotated[int, typer.Option("--top", "--top-k", min=1, help="How many classes to show.")] = 5,
    mean: Annotated[str | None, typer.Option(metavar="X|R,G,B", help="Subtracted from pixels of 0 to 255.")] = None,
    std: Annotated[str | None, typer.Option(metavar="X|R,G,B", help="Divides the pixels after that.")] = None,
    mask: Annotated[bool, typer.Option("--mask", help="Draw the output picture as a mask of classes.")] = False,
    output_range: Annotated[
        str | None, typer.Option(metavar="BLACK,WHITE", help="Draw the output picture as an image with this range.")
    ] = None,
    signature: flags.Signature = None,
    batch: flags.Batch = None,
    num_threads: flags.Threads = None,
) -> None:
    """Run a model once on the given inputs, or on seeded noise."""
    means, deviations = flags.numbers(mean, "--mean"), flags.numbers(std, "--std")
    wants_picture = output is not None and names_a_picture(output)
    pixel_range = _pixel_range(output_range, mask, wants_picture)
    loaded = load(model, signature, batch)
    label_file = LabelFile.decode(labels.read_bytes(), str(labels)) if labels else None
    if inputs or means or deviations:
        feed = read_feed(loaded, inputs or [], means, deviations)
    else:
        feed = Feed(sample_feed(loaded), dict.fromkeys(loaded.inputs, "seeded noise"))
    engine = Engine(loaded, options, num_threads)
    outputs = engine.bind(feed.arrays)()
    classes = top_classes(loaded, outputs, top, label_file)
    drawn = draw_output(loaded, feed.arrays, outputs, mask, pixel_range) if wants_picture else None
    if output and drawn:
        save_picture(output, drawn.picture)
    elif output:
        save_arrays(output, outputs)

    say(f"{loaded.title}: {summary(engine.report())}")
    _show(loaded, feed, outputs, classes)
    if output:
        say(f"wrote {output}: {drawn.treatment}" if drawn else f"wrote {output}")


def _pixel_range(text: str | None, mask: bool, wants_picture: bool) -> Range | None:
    if (mask or text is not None) and not wants_picture:
        raise typer.BadParameter("--mask and --output-range need -o with the name of a picture.")
    if text is None:
        return None
    if mask:
        raise typer.BadParameter("a mask has no range.", param_hint="--output-range")
    ends = flags.numbers(text, "--output-range")
    if len(ends) != 2 or ends[0] == ends[1] or not np.isfinite(ends).all():
        raise typer.BadParameter(f"{text!r} is not two different numbers.", param_hint="--output-range")
    return ends[0], ends[1]


def _show(loaded: LoadedModel, feed: Feed, outputs: Arrays, classes: dict[str, Classes]) -> None:
    for name, origin in feed.origins.items():
        say(f"input {name}: {origin}")
    for name, array in outputs.items():
        say(f"output {name}: {array.dtype} {list(array.shape)}, {_preview(dequantize(array, loaded.outputs[name]))}")
    for name, found in classes.items():
        if found.label_origin or len(outputs) == 1:
            show(_class_table(name, found))


def _preview(values: Array) -> str:
    if values.size > _SHOWN_VALUES and values.dtype.kind in "fiu":
        return f"from {values.min():.6g} to {values.max():.6g}"
    shown = [f"{x:.6g}" if isinstance(x, np.floating) else str(x) for x in values.ravel()[:_SHOWN_VALUES]]
    return " ".join(shown + ["..."] * (values.size > _SHOWN_VALUES)) or "empty"


def _class_table(name: str, classes: Classes) -> Table:
    title = f"Classes in {name}" + (f", with labels from {classes.label_origin}" if classes.label_origin else "")
    rows = [
        [item, entry.number, "" if entry.score is None else f"{entry.score:.4f}", entry.label]
        for item, entries in enumerate(classes.rows)
        for entry in entries
    ]
    wanted = [len(classes.rows) > 1, True, classes.rows[0][0].score is not None, classes.label_origin is not None]
    kept = [column for column, is_wanted in enumerate(wanted) if is_wanted]
    headings, alignment = ["item", "class", "score", "label"], "".join(">>><"[column] for column in kept)
    return Table(title, [headings[x] for x in kept], alignment, [[row[x] for x in kept] for row in rows])
