import numpy as np
import pytest

from delegate import zoo
from delegate.tools.differences import Tolerance
from delegate.tools.inputs.conversion import dequantize, fit
from delegate.zoo.pictures import seeded_picture
from tests.support.engines import engine, oracle, run, to_bytes

MILLIONS_OF_WEIGHTS = {
    "mobilenet_v1": 4.2,
    "mobilenet_v2": 3.5,
    "mobilenet_v3_small": 2.5,
    "efficientnet_b0": 5.3,
    "resnet50": 25.5,
    "inception_v3": 23.8,
    "bert": 22.4,
}


def feeds(tensor):
    """A picture and noise, or two texts."""
    random = np.random.default_rng(1)
    if tensor.rank == 2:
        return [[random.integers(30000, size=tensor.shape, dtype=np.int32)] for _ in range(2)]
    return [[fit(x, tensor, "x")] for x in (seeded_picture(tensor.shape, random), random.uniform(-1, 1, tensor.shape))]


@pytest.mark.parametrize("name", zoo.NAMES)
def test_it_has_the_published_size_and_its_answer_depends_on_its_input(name):
    (graph,) = (model := zoo.build(name)).subgraphs
    weights = sum(tensor.size for tensor in graph.tensors if tensor.is_constant)
    assert round(weights / 1e6, 1) == MILLIONS_OF_WEIGHTS[name.removesuffix("_int8")]
    answers = run(oracle(to_bytes(model), "AUTO"), *feeds(graph.inputs[0]))
    picture, noise = (dequantize(answer, graph.outputs[0]) for answer in answers)
    assert np.linalg.norm(picture - noise) > 0.1 * np.linalg.norm(picture)
    assert 0.2 < picture.std() < 5
    assert len(np.unique(picture)) >= 50


def test_an_int8_model_is_near_its_float_one():
    answers = []
    for name in ("mobilenet_v2", "mobilenet_v2_int8"):
        (graph,) = (model := zoo.build(name)).subgraphs
        (answer,) = run(oracle(to_bytes(model), "AUTO"), feeds(graph.inputs[0])[0])
        answers.append(dequantize(answer, graph.outputs[0]))
    assert Tolerance(0.1).compare(*answers).holds


@pytest.mark.parametrize("name", ["mobilenet_v3_small", "bert"])
def test_a_batch_equals_single_runs(name):
    single, batched = zoo.build(name), zoo.build(name, batch=2)
    pair = feeds(single.subgraphs[0].inputs[0])
    (together,) = run(engine(to_bytes(batched), "numpy")[0], [np.concatenate([x for (x,) in pair])])
    assert Tolerance(1e-4).compare(together, np.concatenate(run(oracle(to_bytes(single), "AUTO"), *pair))).holds


def test_the_weights_are_seeded():
    assert to_bytes(zoo.build("mobilenet_v3_small")) == to_bytes(zoo.build("mobilenet_v3_small"))


@pytest.mark.parametrize(("arguments", "message"), [(["vgg"], "those are mobilenet_v1"), (["bert", 0], "positive")])
def test_bad_arguments(arguments, message):
    with pytest.raises(ValueError, match=message):
        zoo.build(*arguments)
