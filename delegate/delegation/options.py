"""The delegate's options. Keywords, `load_delegate` strings and command-line flags all come from this record."""

from __future__ import annotations

import functools
import os
import re
import typing
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, fields
from pathlib import Path
from typing import Any, Literal

from delegate.cache import default_folder
from delegate.flatbuffer.operators import BUILTIN_CODES
from delegate.ops import REGISTRY


def _option(name: str, default: Any, help: str) -> Any:
    return field(default_factory=lambda: _from_environment(name, default), metadata={"default": default, "help": help})


@dataclass(frozen=True, kw_only=True)
class Options:
    """Raises ValueError, naming the option, for a value that it cannot take.

    The default of each is in the environment variable DELEGATE_<NAME>, if that is set.
    """

    device: str | int = _option(
        "device", "auto", "auto, gpu, cpu, native, an index from `delegate devices`, or part of a name."
    )
    precision: Literal["float32", "float16"] = _option(
        "precision",
        "float32",
        "float16 stores weights and the tensors between nodes as halves. Arithmetic stays float32.",
    )
    selection: Literal["auto", "all"] = _option(
        "selection",
        "auto",
        "auto leaves out partitions too small to repay a launch; all delegates everything that it can.",
    )
    max_delegated_partitions: int | None = _option(
        "max_delegated_partitions", None, "Delegate only this many partitions, the largest first."
    )
    min_nodes_per_partition: int = _option("min_nodes_per_partition", 0, "Leave out partitions with fewer nodes.")
    first_delegate_node_index: int = _option("first_delegate_node_index", 0, "Leave out the nodes before this one.")
    last_delegate_node_index: int | None = _option(
        "last_delegate_node_index", None, "Leave out the nodes after this one."
    )
    exclude_ops: tuple[str, ...] = _option("exclude_ops", (), "Names of ops that stay off the device, such as ADD.")
    schedules: Literal["auto", "gpu", "cpu"] = _option(
        "schedules", "auto", "Force one family of schedules. gpu needs an OpenCL device."
    )
    plans: Literal["auto", "exact"] = _option(
        "plans", "auto", "auto serves sizes that vary from one plan; exact compiles each size when it comes."
    )
    tune: bool = _option(
        "tune", False, "Time candidate schedules before compiling. Results on record are used regardless."
    )
    strict: bool = _option("strict", False, "Raise an error where a partition would fall back to another engine.")
    cache_dir: str | os.PathLike | None = _option(  # type: ignore[type-arg]  # noqa: RUF009
        "cache_dir", None, "Where compiled plans and tuning results live. By default, the user's cache."
    )

    def __post_init__(self) -> None:
        given: Any = self.exclude_ops or ()
        names = given if isinstance(given, Iterable) and not isinstance(given, str) else [given]
        object.__setattr__(self, "exclude_ops", tuple(names))
        hints = _hints()
        for option in fields(self):
            _validate(option.name, getattr(self, option.name), hints[option.name])
        if self.cache_dir is not None and (not (path := os.fsdecode(self.cache_dir)) or "\0" in path):
            raise ValueError(f"cache_dir must be the path of a folder, not {path!r}")
        for name in self.exclude_ops:
            if not isinstance(name, str) or (name not in BUILTIN_CODES and name not in REGISTRY):
                raise ValueError(f"exclude_ops: {name!r} is not the name of an op, such as 'CONV_2D'")

    @property
    def cache_folder(self) -> Path:
        if self.cache_dir is None:
            return default_folder()
        return Path(os.path.expanduser(os.fsdecode(self.cache_dir))).absolute()  # noqa: PTH111  # Path's may raise.

    @property
    def opens_sizes(self) -> bool:
        """The tuner's results hold for one size."""
        return self.plans == "auto" and not self.tune

    @classmethod
    def from_keywords(cls, keywords: Mapping[str, Any]) -> Options:
        """Like the constructor, but an unknown name is a ValueError that lists the known ones."""
        known = [option.name for option in fields(cls)]
        for name in keywords:
            if name not in known:
                raise ValueError(f"{name!r} is not an option; the options are {', '.join(known)}")
        return cls(**keywords)

    @classmethod
    def from_strings(cls, texts: Mapping[str, str]) -> Options:
        """Options as `load_delegate` passes them. Op names are separated by commas, and no limit is `None`."""
        hints = _hints()
        return cls.from_keywords({name: _parse(text.strip(), hints.get(name)) for name, text in texts.items()})


@functools.cache
def _hints() -> dict[str, Any]:
    return typing.get_type_hints(Options)


def _from_environment(name: str, default: Any) -> Any:
    variable = f"DELEGATE_{name.upper()}"
    if not (text := os.environ.get(variable, "").strip()):
        return default
    _validate(variable, value := _parse(text, _hints()[name]), _hints()[name])
    return value


def _parse(text: str, hint: Any) -> Any:
    """The value that the text spells, or else the text itself, for validation to judge."""
    if typing.get_origin(hint) is tuple:
        # LiteRT's load_delegate applies str() to a list, so brackets and quotes may surround the names.
        return tuple(re.findall(r"[^\s,'\"()\[\]]+", text))
    if hint is bool:
        return {"true": True, "1": True, "false": False, "0": False}.get(text.lower(), text)
    accepted = (hint, *typing.get_args(hint))
    if int in accepted and re.fullmatch(r"-?[0-9]+", text):
        return int(text)
    return None if type(None) in accepted and text.lower() == "none" else text


def _validate(name: str, value: Any, hint: Any) -> None:
    origin = typing.get_origin(hint)
    if origin is Literal:
        if value not in typing.get_args(hint):
            raise ValueError(f"{name} must be one of {', '.join(typing.get_args(hint))}, not {value!r}")
    elif origin is not tuple and (isinstance(value, bool) != (hint is bool) or not isinstance(value, hint)):
        raise ValueError(f"{name} must be of type {getattr(hint, '__name__', hint)}, not {value!r}")
    elif isinstance(value, int) and value < 0:
        raise ValueError(f"{name} must not be negative, but is {value}")
