"""What a model's metadata says about the inputs and outputs of its main subgraph.

That is its TFLITE_METADATA entry, or the file that Ultralytics' exporter attaches in its place.
"""

from __future__ import annotations

import itertools
import json
from collections.abc import Mapping
from dataclasses import dataclass, replace

from delegate.flatbuffer.generated.tflite_metadata_generated import (
    AssociatedFileType,
    ContentProperties,
    ProcessUnitOptions,
)
from delegate.flatbuffer.tables import Table, reading
from delegate.graph import Model

METADATA_KEY = "TFLITE_METADATA"


@dataclass(frozen=True)
class InputDescription:
    """The model expects (x - mean) / std. Each has one value in all or one for each channel, or is None."""

    mean: tuple[float, ...] | None = None
    std: tuple[float, ...] | None = None
    sample_rate: int | None = None
    channels: int | None = None
    """Of a sound, as the rate is."""


@dataclass(frozen=True)
class OutputDescription:
    """The content of label files, which have one label a line, or None."""

    labels: bytes | None = None
    """Names the indices along an axis, as for a classifier's scores."""
    value_labels: bytes | None = None
    """Names the values that the tensor holds, as for a detector's classes."""
    class_count: int | None = None
    """Stated only by a YOLO, whose table may have columns after those of its classes."""


@dataclass(frozen=True)
class Description:
    """One entry for each input and each output of the main subgraph, in their order."""

    inputs: tuple[InputDescription, ...]
    outputs: tuple[OutputDescription, ...]


def read_description(model: Model) -> Description:
    """What the model does not state is None. Raises ModelError if its metadata is corrupt."""
    graph = model.subgraphs[0]
    inputs: list[InputDescription] = []
    outputs: list[OutputDescription] = []
    if METADATA_KEY in model.metadata:
        with reading(memoryview(model.metadata[METADATA_KEY]), "ModelMetadata", b"M001", "metadata entry") as root:
            for main in root.tables("subgraph_metadata", "SubGraphMetadata")[:1]:
                inputs = [_input(table) for table in main.tables("input_tensor_metadata", "TensorMetadata")]
                described = main.tables("output_tensor_metadata", "TensorMetadata")
                outputs = [_output(table, model.files) for table in described]
    elif names := _ultralytics_names(model.files):
        inputs = [InputDescription(mean=(0.0,), std=(255.0,))]
        outputs = [OutputDescription(json.dumps(names).encode(), class_count=len(names))] * len(graph.outputs)
    return Description(
        tuple(itertools.islice(itertools.chain(inputs, itertools.repeat(InputDescription())), len(graph.inputs))),
        tuple(itertools.islice(itertools.chain(outputs, itertools.repeat(OutputDescription())), len(graph.outputs))),
    )


def _ultralytics_names(files: Mapping[str, bytes]) -> dict[str, str]:
    """The label of each class. Empty for a file of that name from anyone else."""
    try:
        stated = json.loads(files.get("metadata.json", b"{}"))
    except (ValueError, RecursionError):
        return {}
    is_theirs = isinstance(stated, dict) and stated.get("author") == "Ultralytics"
    return stated["names"] if is_theirs and isinstance(stated.get("names"), dict) else {}


def _input(tensor: Table) -> InputDescription:
    described, content = _normalization(tensor), tensor.table("content", "Content")
    is_sound = content and content.scalar("content_properties_type") == ContentProperties.AudioProperties
    if content and is_sound and (audio := content.table("content_properties", "AudioProperties")):
        return replace(
            described, sample_rate=audio.scalar("sample_rate") or None, channels=audio.scalar("channels") or None
        )
    return described


def _normalization(tensor: Table) -> InputDescription:
    for unit in tensor.tables("process_units", "ProcessUnit"):
        normalizes = unit.scalar("options_type") == ProcessUnitOptions.NormalizationOptions
        if normalizes and (options := unit.table("options", "NormalizationOptions")):
            mean, std = (tuple(options.array(name).tolist()) or None for name in ("mean", "std"))
            return InputDescription(mean, std)
    return InputDescription()


def _output(tensor: Table, files: Mapping[str, bytes]) -> OutputDescription:
    listed = tensor.tables("associated_files", "AssociatedFile")

    def first(kind: int) -> bytes | None:
        """Later files of a kind are translations."""
        return next((files.get(file.text("name")) for file in listed if file.scalar("type") == kind), None)

    return OutputDescription(
        first(AssociatedFileType.TENSOR_AXIS_LABELS), first(AssociatedFileType.TENSOR_VALUE_LABELS)
    )
