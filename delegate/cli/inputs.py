"""The arguments and flags that say what a model is given."""

from __future__ import annotations

import re
from collections.abc import Sequence
from typing import Annotated, TypeAlias

import typer

from delegate import tools
from delegate.cli import flags
from delegate.cli.terminal import complain
from delegate.graph import Shape
from delegate.tools import LoadedModel
from delegate.tools.engines import Arrays
from delegate.tools.inputs.feeds import Preparation, read_feeds
from delegate.tools.inputs.jobs import plan_jobs

Files: TypeAlias = Annotated[
    list[str] | None,
    typer.Argument(
        metavar="INPUT", help="Pictures, sounds, .npy or .npz files or folders, in the model's order or as NAME=PATH."
    ),
]
Shapes: TypeAlias = Annotated[
    list[str] | None, typer.Option(metavar="NAME=1,80,60", help="An input's shape. Repeat it for other inputs.")
]
Mean: TypeAlias = Annotated[str | None, typer.Option(metavar="X|R,G,B", help="Subtracted from pixels of 0 to 255.")]
Deviation: TypeAlias = Annotated[str | None, typer.Option(metavar="X|R,G,B", help="Divides the pixels after that.")]
SampleRate: TypeAlias = Annotated[
    int | None, typer.Option(min=1, max=10**6, metavar="HZ", help="The rate that the model takes sound at.")
]
Hop: TypeAlias = Annotated[
    float | None, typer.Option(metavar="SECONDS", help="From one window of a sound to the next; a window's length.")
]

_SIZES = re.compile(r"\s*[0-9]{1,9}\s*(,\s*[0-9]{1,9}\s*)*")


def load(model: str, signature: str | None, batch: int | None, shapes: Sequence[str] | None) -> LoadedModel:
    """The model, with the shapes that `--shape` gives."""
    loaded = tools.load(model, signature, batch)
    given: dict[str, Shape] = {}
    for text in shapes or ():
        name, sizes = flags.named_shape(text, list(loaded.inputs))
        if not _SIZES.fullmatch(sizes):
            raise typer.BadParameter(f"{sizes!r} is not sizes separated by commas.", param_hint="--shape")
        if name in given:
            raise typer.BadParameter(f"input {name!r} is given two shapes.", param_hint="--shape")
        given[name] = tuple(map(int, sizes.split(",")))
    return loaded.with_shapes(given)


def preparation(mean: str | None, std: str | None, sample_rate: int | None, hop: float | None) -> Preparation:
    return Preparation(tuple(flags.numbers(mean, "--mean")), tuple(flags.numbers(std, "--std")), sample_rate, hop)


def one_feed(loaded: LoadedModel, files: Sequence[str] | None, sample_rate: int | None) -> Arrays:
    """For commands that run a model on one set of inputs: the first that the files give, or else seeded noise."""
    job = plan_jobs(loaded, files or [])[0]
    return next(read_feeds(loaded, job.files, Preparation(sample_rate=sample_rate))).arrays


def warn_of_placeholders(loaded: LoadedModel, files: Sequence[str] | None) -> None:
    """A converter stores 1 for each open size. A batch of one is usual, but a picture of one pixel says little."""
    for name in () if files else loaded.inputs:
        tensor = loaded.shaped_input(name)
        if (-1, 1) in zip((tensor.shape_signature or ())[1:], tensor.shape[1:], strict=False):
            complain("warning", f"input {name!r} got the placeholder {list(tensor.shape)}; --shape gives it another")
