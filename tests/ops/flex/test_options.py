"""Reading and writing the NodeDef of a Flex op, and the options of MediaPipe's landmark ops."""

import contextlib
import dataclasses
import os
import subprocess
import sys

import numpy as np
import pytest
from flatbuffers import flexbuffers

import delegate
from delegate.errors import ModelError
from delegate.flatbuffer import read_model
from delegate.flatbuffer.operators import CUSTOM
from delegate.graph import NO_EXTRAS
from delegate.ops import Opaque
from delegate.ops.flex.generated.node_def_pb2 import NodeDef
from delegate.ops.flex.node_def import wrapped
from tests.cases import CASES
from tests.support.engines import assert_same, engine, run, to_bytes
from tests.support.flex import flex

BY_NAME = {case.name: case for case in CASES}
CONVOLUTION, CROP = BY_NAME["FlexConv2D-strided"], BY_NAME["Landmarks2TransformMatrix-odd-subset"]


def options_of(case):
    return case.model().subgraphs[0].nodes[0].op.to_custom_options()


def with_options(case, options, version=None):
    model = case.model()
    (node,) = model.subgraphs[0].nodes
    node.version = version or read_model(to_bytes(model)).subgraphs[0].nodes[0].version
    node.op = Opaque(node.op.name, CUSTOM, custom_options=options)
    return to_bytes(model)


def node_def_in(options):
    return NodeDef.FromString(flexbuffers.GetRoot(options).AsVector[1].AsStringBytes)


def convolution_with(**attributes):
    """Each attribute is given as the fields of its message."""
    node_def = node_def_in(options_of(CONVOLUTION))
    for name, fields in attributes.items():
        node_def.attributes[name].CopyFrom(type(node_def.attributes[name])(**fields))
    return with_options(CONVOLUTION, wrapped("Conv2D", node_def.SerializeToString()))


def test_the_bytes_of_tensorflows_converter_are_read():
    options = (
        b"\x0bMultinomial\x00I\x12\x0bMultinomial\x1a\x00\x1a\x00*\x07\n\x01T\x12\x020\x01"
        b"*\x0b\n\x05seed2\x12\x02\x18\x07*\n\n\x04seed\x12\x02\x18\x03*\x12\n\x0coutput_dtype\x12\x020\x03"
        b"2\x00\x00\x02XL\x14\x14\x04(\x01"
    )
    op = type(flex("Multinomial")).from_custom_options(options)
    assert (op.seed, op.seed2) == (3, 7)
    written, original = node_def_in(op.to_custom_options()), node_def_in(options)
    original.ClearField("debug_info")
    assert written == original


@pytest.mark.parametrize("edited", [False, True])
@pytest.mark.parametrize("extras", [False, True])
def test_saving_keeps_the_attributes_that_only_tensorflow_reads(tmp_path, edited, extras):
    (path := tmp_path / "model.tflite").write_bytes(convolution_with(T={"type": 1}, use_cudnn_on_gpu={"flag": True}))
    model = delegate.load(path)
    (node,) = model.subgraphs[0].nodes
    node.op = dataclasses.replace(node.op, dilations=(1, 2, 1, 1)) if edited else node.op
    node.extras = node.extras if extras else NO_EXTRAS
    delegate.save(model, saved := tmp_path / "saved.tflite")
    attributes = node_def_in(delegate.load(saved).subgraphs[0].nodes[0].op.to_custom_options()).attributes
    assert (attributes["T"].type, attributes["use_cudnn_on_gpu"].flag) == (1, True)
    assert list(attributes["strides"].list.integers) == [1, 2, 1, 1]
    assert list(attributes["dilations"].list.integers) == [1, 2 if edited else 1, 1, 1]


@pytest.mark.parametrize(
    ("content", "complaint"),
    [
        (with_options(CONVOLUTION, b""), "not a flexbuffer vector"),
        (with_options(CONVOLUTION, flexbuffers.Dumps({"strides": 2})), "not a flexbuffer vector"),
        (with_options(CONVOLUTION, wrapped("Conv2D", b"\x2a\x7f")), "NodeDef is damaged"),
        (with_options(CONVOLUTION, flex("Erf").to_custom_options()), "NodeDef is of the op 'Erf'"),
        (convolution_with(strides={"integer": 2}), "attribute strides must be of the kind 'list'"),
        (with_options(CROP, flexbuffers.Dumps({"subset_idxs": 3})), "not a flexbuffer map of numbers"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_malformed_options_are_named(content, complaint):
    with pytest.raises(ModelError, match=f"node 0: the options of .* are invalid: .*{complaint}"):
        read_model(content)


@pytest.mark.parametrize(
    ("content", "complaint"),
    [
        (convolution_with(data_format={"text": b"NCHW"}), "'FlexConv2D' with the attribute data_format='NCHW'"),
        (convolution_with(fused={"flag": True}), "'FlexConv2D' with the attribute 'fused'"),
        (convolution_with(strides={"list": {"integers": [2, 1, 1, 1]}}), "strides must be 4 positive numbers"),
        (convolution_with(padding={"text": b"EXPLICIT"}), "are not paddings"),
        (with_options(CROP, options_of(CROP), version=1), r"version 1 \(only 2 is known\)"),
        (with_options(CROP, options_of(CROP), version=3), r"version 3 \(only 2 is known\)"),
        (with_options(CROP, flexbuffers.Dumps({"subset_idxs": [10]})), "no landmark 10 among 10"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_options_that_cannot_be_obeyed_are_refused(content, complaint):
    with pytest.raises(RuntimeError, match=complaint):
        engine(content, "numpy")[0].allocate_tensors()


@pytest.mark.parametrize("case", [CONVOLUTION, CROP], ids=lambda case: case.name)
def test_a_function_of_the_users_replaces_our_custom_op(case):
    """Programs that brought their own before we had these ops must keep working."""
    content, (feed, _), seen = to_bytes(case.model()), case.feeds(), []
    op = read_model(content).subgraphs[0].nodes[0].op

    def own(x, *others, options):
        seen.append(type(op).from_custom_options(options))
        return -x

    assert_same(run(delegate.Interpreter(model_content=content, custom_ops={op.name: own}), feed), [-feed[0]])
    assert seen == [op]


@pytest.mark.parametrize(
    "name",
    [
        "FlexConv2D-explicit",
        "FlexMaxPool3D-valid",
        "FlexStridedSlice-rank-6",
        "FlexEinsum-ellipsis",
        "Landmarks2TransformMatrix-odd-subset",
        "TransformTensorBilinear-turned",
    ],
)
def test_mutated_options_run_or_are_refused(name):
    case, random = BY_NAME[name], np.random.default_rng(0)
    content, options, (feed, _) = to_bytes(case.model()), options_of(case), case.feeds()
    start, refused = content.index(options), 0
    positions = [*range(start, start + len(options))] * int(os.environ.get("MUTATION_ROUNDS", 2))
    for position in positions:
        mutated = bytearray(content)
        mutated[position] = random.choice([0, 1, 127, 128, 255, random.integers(256)])
        with contextlib.suppress(ModelError, RuntimeError):
            run(engine(bytes(mutated), "numpy")[0], feed)
            continue
        refused += 1
    assert 0 < refused < len(positions)


def test_a_model_without_flex_ops_does_not_pay_for_importing_them():
    program = (
        "import sys; from delegate.ops import REGISTRY; REGISTRY['SVDF']; "
        "print([name for name in ('delegate.ops.flex.base', 'google.protobuf') if name in sys.modules])"
    )
    assert subprocess.check_output([sys.executable, "-c", program], text=True).strip() == "[]"
