import dataclasses
import functools

import numpy as np
import pytest

import delegate
from delegate.graph import Node, Tensor
from delegate.language.backend import CompiledBackend, Ports
from delegate.language.bundle import Bundle
from delegate.language.decoder import Decoder
from delegate.language.masks import CausalMask
from delegate.language.signatures import signature_lengths
from delegate.language.step import Step
from delegate.ops.elementwise.arithmetic import Add
from delegate.ops.elementwise.casting import Cast
from delegate.tools import Options
from delegate.tools.language.decoders import DelegatedDecoder, ReferenceBackend
from tests.support.bundles import models
from tests.support.decoders import TALKER, decode_each
from tests.support.engines import oracle, to_bytes

TOKENS = np.random.default_rng(0).integers(TALKER.vocabulary, size=TALKER.cache_length).tolist()


def bundle(**changes):
    return Bundle("tiny", *(memoryview(content) for _, content, _ in models(**changes)))


def on_litert(tiny):
    return Decoder(tiny, lambda content: ReferenceBackend(content, "litert"))


@functools.cache
def expected():
    """LiteRT's logits after each token, with no prefill and none of the code under test."""
    return decode_each(oracle(models()[0][1]), TOKENS)


def assert_logits(decoder, count):
    np.testing.assert_allclose(decoder.logits(TOKENS[:count]), expected()[count - 1], rtol=0, atol=3e-5)


@pytest.fixture
def steps(monkeypatch):
    """The length, the start and the number of real tokens of each step that runs."""
    runs, run = [], Step.run

    def recording(step, tokens, start):
        runs.append((step.length, start, len(tokens)))
        run(step, tokens, start)

    monkeypatch.setattr(Step, "run", recording)
    return runs


@pytest.mark.parametrize("schedules", ["cpu", "gpu"])
@pytest.mark.parametrize(
    "changes", [{}, {"prefill_lengths": (8, 32), "boolean_mask": True, "separate_embedder": True}], ids=str
)
def test_the_device_gives_litert_s_logits_onward_backward_and_at_the_end_of_the_cache(changes, schedules):
    decoder = DelegatedDecoder(bundle(**changes), Options(schedules=schedules, selection="all"), None)
    for count in (1, 2, 21, 22, 23, 60, 5, 5, 91, 96, 95):
        assert_logits(decoder, count)
    assert decoder.report().delegated_nodes == decoder.report().nodes > 0


def test_only_what_the_cache_lacks_is_run(steps):
    decoder = on_litert(bundle(prefill_lengths=(8, 32)))
    for count, ran in [
        (39, [(32, 0, 32), (8, 32, 6), (1, 38, 1)]),
        (40, [(1, 39, 1)]),
        (42, [(1, 40, 1), (1, 41, 1)]),
        (10, [(1, 9, 1)]),
        (70, [(32, 10, 32), (32, 42, 27), (1, 69, 1)]),
        (96, [(32, 64, 31), (1, 95, 1)]),
    ]:
        steps.clear()
        assert_logits(decoder, count)
        assert steps == ran


def test_a_sequence_that_branches_off_does_not_see_the_old_branch():
    decoder = on_litert(bundle())
    decoder.logits([*TOKENS[:4], *TOKENS[:30]])
    assert_logits(decoder, 12)


def test_an_interrupted_step_is_run_again(monkeypatch):
    decoder, run = on_litert(bundle()), Step.run
    decoder.logits(TOKENS[:90])

    def spoiling(step, tokens, start):
        run(step, [], start)
        raise KeyboardInterrupt

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(Step, "run", spoiling)
        decoder.logits(TOKENS)
    assert_logits(decoder, 96)


def test_an_embedder_of_one_token_serves_a_prefill():
    single = dataclasses.replace(TALKER, prefill_lengths=()).build_embedder()
    decoder = bundle(separate_embedder=True).decoder
    assert_logits(on_litert(Bundle("tiny", decoder, memoryview(to_bytes(single)))), 14)


def test_a_model_with_no_prefill_decodes_its_prompt():
    assert_logits(on_litert(bundle(prefill_lengths=())), 6)


def test_cache_beyond_the_last_step_is_not_written():
    backend = CompiledBackend(bundle().decoder, delegate.OpenCLDelegate(), None)
    Decoder(bundle(), lambda content: backend).logits(TOKENS[:14])
    keys = backend._state["kv_cache_k_0"].read(2 * 96 * 32, np.float32).reshape(2, 96, 32)
    assert keys[:, :14].all() and not keys[:, 16:].any()


@pytest.mark.parametrize("dtype", [np.float32, np.float16, np.bool_])
@pytest.mark.parametrize("rows", [1, 4])
def test_the_mask_is_causal_wherever_it_was_before(dtype, rows):
    mask = CausalMask(array := np.zeros((1, 1, rows, 20), dtype))
    for start in (0, 1, 9, 16, 14, 2, 2, 0):
        mask.move_to(start)
        seen = np.arange(20) <= start + np.arange(rows)[:, None]
        assert np.array_equal(array[0, 0] if dtype is np.bool_ else array[0, 0] == 0, seen)
        assert dtype is np.bool_ or (array[0, 0][~seen] < np.finfo(dtype).min / 2).all()


def signature(length=1, cache=64, **changes):
    inputs = {"tokens": (1, length), "input_pos": (length,), "mask": (1, 1, length, cache), "k": (1, 2, cache, 8)}
    return Ports({name: shape for name, shape in (inputs | changes).items() if shape}, ["k", "logits"])


def test_signatures_for_another_length_of_cache_are_left_out():
    signatures = {"decode": signature(), "prefill_8": signature(8), "prefill_8_cache_128": signature(8, 128)}
    assert signature_lengths(signatures, has_embedder=False) == ({1: "decode", 8: "prefill_8"}, 64)


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"per_layer_embeddings": (1, 1, 4, 8)}, "not supported: per_layer_embeddings"),
        ({"mask": None}, "lacks the inputs: mask"),
        ({"tokens": None, "embeddings": (1, 1, 8)}, "takes embeddings, and the file has no embedder"),
        ({"tokens": (2, 1)}, "of one sequence"),
        ({"k": (1, 2, 16, 8)}, "ring buffers and recurrent state are not supported: 'k'"),
        ({"k": None}, "does not return its KV cache"),
    ],
)
def test_a_decoder_that_we_cannot_feed_is_refused_by_name(changes, message):
    with pytest.raises(delegate.UnsupportedError, match=message):
        signature_lengths({"decode": signature(**changes)}, has_embedder=False)


def test_a_boolean_mask_that_the_exporter_adds_to_the_scores_still_hides():
    model = dataclasses.replace(TALKER, boolean_mask=True).build()
    for graph in model.subgraphs:
        for node in [node for node in graph.nodes if node.op.name == "SELECT_V2"]:
            mask, scores, _ = node.inputs
            graph.tensors.append(ones := Tensor(f"{scores.name}_mask", scores.type, mask.shape))
            graph.nodes.insert(graph.nodes.index(node), Node(Cast(), [mask], [ones]))
            node.op, node.inputs = Add(), [scores, ones]
    faulty = Bundle("tiny", memoryview(content := to_bytes(model)))
    assert np.abs(decode_each(oracle(content), TOKENS[:3]) - expected()[:3]).max() > 0.1
    for decoder in (DelegatedDecoder(faulty, Options(selection="all"), None), on_litert(faulty)):
        assert_logits(decoder, 14)
