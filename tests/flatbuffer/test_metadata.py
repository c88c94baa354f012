import pytest

from delegate.flatbuffer import read_model, write_model
from delegate.flatbuffer.generated.tflite_metadata_generated import AssociatedFileType, ProcessUnitOptions
from delegate.flatbuffer.metadata import METADATA_KEY, InputDescription, OutputDescription, read_description
from delegate.flatbuffer.tables import TableWriter
from tests.flatbuffer.models import dense_model
from tests.support.shared import shared_file


def described_model():
    writer = TableWriter()
    options = writer.table("NormalizationOptions", mean=[1, 2, 3], std=[0.5])
    unit = writer.table("ProcessUnit", options_type=ProcessUnitOptions.NormalizationOptions, options=options)
    files = [writer.table("AssociatedFile", name=name, type=AssociatedFileType.TENSOR_AXIS_LABELS) for name in "ab"]
    main = writer.table(
        "SubGraphMetadata",
        input_tensor_metadata=[writer.table("TensorMetadata", process_units=[unit])],
        output_tensor_metadata=[writer.table("TensorMetadata", associated_files=files)],
    )
    model = dense_model()
    model.metadata[METADATA_KEY] = writer.finish(writer.table("ModelMetadata", subgraph_metadata=[main]), b"M001")
    model.files = {"b": b"chat\n", "a": b"cat\n"}
    return model


def test_normalization_and_the_first_label_file_are_found():
    found = read_description(read_model(write_model(described_model())))
    assert found.inputs == (InputDescription((1, 2, 3), (0.5,)),)
    assert found.outputs == (OutputDescription(labels=b"cat\n"),)


def test_a_model_without_metadata_has_blank_descriptions():
    found = read_description(dense_model())
    assert (found.inputs, found.outputs) == ((InputDescription(),), (OutputDescription(),))


def test_corrupt_metadata_is_an_error_only_for_those_who_read_it():
    model = described_model()
    model.metadata[METADATA_KEY] = model.metadata[METADATA_KEY][:40]
    model = read_model(write_model(model))
    with pytest.raises(ValueError, match="metadata entry is truncated"):
        read_description(model)


def test_a_damaged_attachment_costs_only_the_attachments(caplog):
    model = read_model(write_model(described_model()).replace(b"chat\n", b"chas\n"))
    assert (model.files, len(model.subgraphs)) == ({}, 1)
    assert "Ignoring the files attached" in caplog.text


def test_a_real_classifier_is_described():
    found = read_description(read_model(shared_file("models/mobilenet_v1_025_224_f32.tflite")))
    assert found.inputs == (InputDescription((127.5,), (127.5,)),)
    assert found.outputs[0].labels.splitlines()[282] == b"tabby"


def test_a_real_detector_names_its_classes():
    found = read_description(read_model(shared_file("models/ssd_mobilenet_v1_coco_uint8.tflite")))
    assert found.outputs[1].value_labels.splitlines()[0] == b"person"
