"""Real models for which LiteRT cannot be asked directly, or need not be."""

import flatbuffers
import numpy as np
import pytest
from ai_edge_litert import schema_py_generated as schema

from tests.support.engines import assert_fully_delegated, assert_same, engine, oracle, run
from tests.support.shared import shared_file

OWN_PATHS = ["numpy", "cpu-schedules", "gpu-schedules"]


def answers(content, path, feed):
    interpreter, opencl = engine(content, path)
    results = run(interpreter, feed)
    if opencl:
        assert_fully_delegated(opencl)
    return results


@pytest.mark.parametrize("path", OWN_PATHS)
def test_arms_int16_model_gives_its_published_output(path):
    content = shared_file("models/arm_kws_dscnn_int16.tflite").read_bytes()
    feed, expected = (np.load(shared_file(f"inputs/arm_kws_int16_{role}.npy")) for role in ("input", "expected"))
    assert_same(answers(content, path, [feed]), [expected])


@pytest.mark.parametrize("path", OWN_PATHS)
def test_a_bias_with_an_impossible_quantized_axis_runs_as_a_mended_copy_does_in_litert(path):
    file = shared_file("models/micro_person_detect_int8.tflite")
    mended = schema.ModelT.InitFromPackedBuf(file.read_bytes(), 0)
    for tensor in mended.subgraphs[0].tensors:
        if len(tensor.shape) == 1 and tensor.quantization:
            tensor.quantization.quantizedDimension = 0
    builder = flatbuffers.Builder()
    builder.Finish(mended.Pack(builder), b"TFL3")
    feed = [np.random.default_rng(0).integers(-128, 128, (1, 96, 96, 1), np.int8)]
    assert_same(answers(file.read_bytes(), path, feed), run(oracle(bytes(builder.Output())), feed))
