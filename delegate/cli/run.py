"""`delegate run`."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated

import numpy as np
import typer

from delegate.cli import flags, inputs
from delegate.cli.job_queue import JobQueue
from delegate.cli.result_text import one_line, show_in_full, show_origins
from delegate.cli.terminal import say, show, show_json
from delegate.delegation.options import Options
from delegate.flatbuffer import read_model
from delegate.graph import Tensor
from delegate.tools import LoadedModel
from delegate.tools.engines import Arrays, Engine
from delegate.tools.inputs.array_files import save_arrays
from delegate.tools.inputs.feeds import Feed, read_feeds
from delegate.tools.inputs.jobs import Job, plan_jobs
from delegate.tools.running.box_pictures import draw_boxes
from delegate.tools.running.labels import LabelFile
from delegate.tools.running.output_files import names_a_picture, save_picture
from delegate.tools.running.output_names import output_folder, output_paths
from delegate.tools.running.output_pictures import Range, draw_output
from delegate.tools.running.results import Reading, Result
from delegate.tools.tables import Table
from delegate.tools.task_bundles import is_task_bundle, read_models
from delegate.tools.wording import summary


@flags.with_options()
def run(
    options: Options,
    model: flags.ModelArgument,
    files: inputs.Files = None,
    output: Annotated[
        Path | None,
        typer.Option("--output", "-o", help="Save the outputs as .npz, .npy or a picture. {name} is the input's name."),
    ] = None,
    json: Annotated[
        bool, typer.Option("--json", help="Print a line of JSON for each input, and nothing else.")
    ] = False,
    labels: Annotated[
        Path | None, typer.Option(help="A text, CSV or JSON file of labels, in place of the model's.")
    ] = None,
    top: Annotated[
        int | None, typer.Option("--top", "--top-k", min=1, help="How many to show; 5 classes, or all boxes.")
    ] = None,
    threshold: Annotated[float | None, typer.Option(help="The least score to show; 0.3 for boxes.")] = None,
    mean: inputs.Mean = None,
    std: inputs.Deviation = None,
    sample_rate: inputs.SampleRate = None,
    hop: inputs.Hop = None,
    mask: Annotated[bool, typer.Option("--mask", help="Draw the output picture as a mask of classes.")] = False,
    output_range: Annotated[
        str | None, typer.Option(metavar="BLACK,WHITE", help="Draw the output picture as an image with this range.")
    ] = None,
    shape: inputs.Shapes = None,
    signature: flags.Signature = None,
    batch: flags.Batch = None,
    num_threads: flags.Threads = None,
) -> None:
    """Run a model on files, folders or seeded noise."""
    preparation = inputs.preparation(mean, std, sample_rate, hop)
    pixel_range = _pixel_range(output_range, mask, output is not None and names_a_picture(output))
    if not (files or output) and is_task_bundle(Path(model)):
        _list_bundle(Path(model), json)
        return
    loaded = inputs.load(model, signature, batch, shape)
    reading = Reading(LabelFile.decode(labels.read_bytes(), str(labels)) if labels else None, top, threshold)
    folder = output_folder(output) if output else None
    queue = JobQueue(plan_jobs(loaded, files or [], leave_out=folder), json)
    paths: Sequence[Path | None] = output_paths(output, queue.jobs) if output else [None] * len(queue.jobs)
    saver = _Saver(loaded, mask, pixel_range, makes_folders=folder is not None)
    runner = _Runner(loaded, Engine(loaded, options, num_threads), reading, saver, queue, json)
    with queue.shown():
        for job, path in zip(queue.jobs, paths, strict=True):
            with queue.attempting(job):
                runner.run(job, read_feeds(loaded, job.files, preparation), path)
    inputs.warn_of_placeholders(loaded, files)
    queue.require_success()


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


def _list_bundle(path: Path, json: bool) -> None:
    def shapes(tensors: Sequence[Tensor]) -> list[list[int]]:
        return [list(tensor.shape_signature or tensor.shape) for tensor in tensors]

    graphs = {name: read_model(content).subgraphs[0] for name, content in read_models(path).items()}
    if json:
        for name, graph in graphs.items():
            show_json({"model": name, "inputs": shapes(graph.inputs), "outputs": shapes(graph.outputs)})
        return
    rows = [[name, *(" ".join(map(str, shapes(side))) for side in (x.inputs, x.outputs))] for name, x in graphs.items()]
    say(f"{path.name} is a bundle. To use one of its models, write {path}:NAME")
    show(Table("Models", ["name", "inputs", "outputs"], "<<<", rows))


@dataclass(frozen=True)
class _Saver:
    loaded: LoadedModel
    mask: bool
    pixel_range: Range | None
    makes_folders: bool

    def save(self, path: Path, result: Result, outputs: Arrays) -> str:
        """Returns what was written, in words."""
        if self.makes_folders:
            path.parent.mkdir(parents=True, exist_ok=True)
        if not names_a_picture(path):
            save_arrays(path, outputs)
            return str(path)
        if result.detections and not (self.mask or self.pixel_range):
            if result.feed.picture is None:
                raise ValueError("boxes are drawn on the input's picture file, and none was given; name a .npz file")
            drawn = draw_boxes(result.feed.picture, result.detections.boxes)
        else:
            drawn = draw_output(self.loaded, result.feed.arrays, outputs, self.mask, self.pixel_range)
        save_picture(path, drawn.picture)
        return f"{path}: {drawn.treatment}"


@dataclass
class _Runner:
    """Runs jobs on one engine, and prints each result as it comes."""

    loaded: LoadedModel
    engine: Engine
    reading: Reading
    saver: _Saver
    queue: JobQueue
    json: bool
    has_printed: bool = False

    def run(self, job: Job, feeds: Iterator[Feed], path: Path | None) -> None:
        """State passes from one window of a sound to the next, but not from file to file."""
        self.engine.forget_state()
        windows: list[Arrays] = []
        written = None
        for feed in feeds:
            if path and feed.span and names_a_picture(path):
                raise typer.BadParameter("the outputs for a sound are saved as .npz or .npy.", param_hint="-o")
            outputs = self.engine.bind(feed.arrays)()
            result = Result.of(self.loaded, feed, outputs, self.reading)
            if path and feed.span:
                windows.append(outputs)
            elif path:
                written = self.saver.save(path, result, outputs)
            with self.queue.printing():
                self._print(job, result, outputs, path)
        if path and windows:
            stacked = {name: np.stack([each[name] for each in windows]) for name in outputs}
            written = f"{self.saver.save(path, result, stacked)}, with a first axis for the windows"
        if written and not self.json:
            with self.queue.printing():
                say(f"wrote {written}")

    def _print(self, job: Job, result: Result, outputs: Arrays, path: Path | None) -> None:
        span = result.feed.span
        if self.json:
            show_json({"file": job.path and str(job.path), **result.as_dict()} | ({"saved": str(path)} if path else {}))
            return
        if not self.has_printed:
            say(f"{self.loaded.title}: {summary(self.engine.report())}")
            show_origins(result.feed)
            self.has_printed = True
        place = [str(job.path)] if job.is_one_of_many else []
        place += [f"{span.start:.3f} to {span.end:.3f} s"] if span else []
        if place:
            say(f"{', '.join(place)}: {one_line(result)}")
        else:
            show_in_full(result, outputs)
