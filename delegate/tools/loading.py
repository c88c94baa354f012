"""The model that a tool works on, and the names of its inputs and outputs."""

from __future__ import annotations

import functools
import os
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from typing import Any

from delegate import zoo
from delegate.flatbuffer import read_model, write_model
from delegate.flatbuffer.metadata import Description, read_description
from delegate.graph import Model, Shape, Tensor
from delegate.language.bundle import Bundle, is_bundle, read_bundle
from delegate.ops.control.resources import AssignVariable
from delegate.tools.task_bundles import choose_model, is_task_bundle, read_models, split_member


@dataclass(frozen=True)
class LoadedModel:
    """A model, and the part of it to run: a signature, or else the main subgraph. Make one with `load`."""

    name: str
    model: Model = field(repr=False)
    source: dict[str, Any] = field(repr=False)
    """`model_path` or `model_content`, as the keyword argument for our `Interpreter` or LiteRT's."""
    signature: str | None = None
    is_built_in: bool = False
    bundle: Bundle | None = None
    """The .litertlm file whose decoder this is, if any."""
    shapes: Mapping[str, Shape] = field(default_factory=dict)
    """Those that replace the stored shapes of inputs, by name."""

    def __post_init__(self) -> None:
        if self.signature is not None and self.signature not in self.model.signatures:
            known = list(self.model.signatures)
            raise ValueError(f"{self.name} has no signature {self.signature!r}; its signatures are {known}")
        for name, shape in self.shapes.items():
            if (tensor := self.input(name)).shape and len(shape) != tensor.rank:
                stored = list(tensor.shape_signature or tensor.shape)
                raise ValueError(
                    f"input {name!r} has {tensor.rank} axes, as in {stored}, so it cannot be {list(shape)}"
                )

    @property
    def title(self) -> str:
        return f"{self.name} ({zoo.NOTICE})" if self.is_built_in else self.name

    @property
    def subgraph(self) -> int:
        return 0 if self.signature is None else self.model.signatures[self.signature].subgraph

    @property
    def inputs(self) -> dict[str, Tensor]:
        if self.signature is None:
            return _by_name(self.model.subgraphs[0].inputs, "input")
        return self.model.signatures[self.signature].inputs

    @property
    def outputs(self) -> dict[str, Tensor]:
        if self.signature is None:
            return _by_name(self.model.subgraphs[0].outputs, "output")
        return self.model.signatures[self.signature].outputs

    def input(self, name: str) -> Tensor:
        """Raises ValueError, listing the inputs, if none has this name."""
        if name not in self.inputs:
            raise ValueError(f"{self.name} has no input {name!r}; its inputs are {list(self.inputs)}")
        return self.inputs[name]

    def with_shapes(self, shapes: Mapping[str, Shape]) -> LoadedModel:
        """The same model, for tools to run with these inputs at these shapes."""
        return replace(self, shapes={**self.shapes, **shapes})

    def shaped_input(self, name: str) -> Tensor:
        """The input, or a copy of it whose sizes are fixed at those of `with_shapes`."""
        tensor = self.input(name)
        return replace(tensor, shape=tuple(self.shapes[name]), shape_signature=None) if name in self.shapes else tensor

    @functools.cached_property
    def description(self) -> Description:
        """What its metadata says. Each input file and each result asks."""
        return read_description(self.model)

    @property
    def has_state(self) -> bool:
        """Whether a run can change the answer of the next."""
        return any(
            any(tensor.is_variable for tensor in graph.tensors)
            or any(isinstance(node.op, AssignVariable) for node in graph.nodes)
            for graph in self.model.subgraphs
        )


def load(model: str | os.PathLike[str], signature: str | None = None, batch: int | None = None) -> LoadedModel:
    """`model` is the name of a built-in model, or else a path. `batch` is for built-in ones.

    A .litertlm file gives the decoder that it holds, and by default its signature `decode`. A model in a .task
    bundle is written `BUNDLE:NAME`.
    """
    if isinstance(model, str) and model in zoo.ALL_NAMES:
        content = write_model(zoo.build(model, 1 if batch is None else batch))
        return LoadedModel(model, read_model(content), {"model_content": content}, signature, is_built_in=True)
    path, member = split_member(os.fspath(model))
    if not path.exists():
        raise ValueError(f"{os.fspath(model)!r} is neither a file nor a built-in model ({', '.join(zoo.ALL_NAMES)})")
    if batch is not None:
        raise ValueError("a batch size is for built-in models; give a file's inputs the shapes that you want")
    if is_task_bundle(path):
        models = read_models(path)
        name = choose_model(path, models, member)
        return LoadedModel(f"{path.name}:{name}", read_model(models[name]), {"model_content": models[name]}, signature)
    if is_bundle(path):
        bundle = read_bundle(path)
        with bundle.named_in_errors():
            decoder = read_model(bundle.decoder)
        return LoadedModel(path.name, decoder, {"model_content": bundle.decoder}, signature or "decode", bundle=bundle)
    return LoadedModel(path.name, read_model(path), {"model_path": str(path)}, signature)


def _by_name(tensors: Iterable[Tensor], role: str) -> dict[str, Tensor]:
    """Gives each tensor a distinct name, since a file may leave names out or repeat them."""
    named: dict[str, Tensor] = {}
    for position, tensor in enumerate(tensors):
        name = tensor.name or f"{role}_{position}"
        while name in named:
            name += f"_{position}"
        named[name] = tensor
    return named
