"""A decoder gets the kernels that it is fast with, through the interface that generation uses."""

from dataclasses import replace

import pytest

import delegate
from delegate.compiler import pipeline
from delegate.compiler.ir.steps import Attention
from delegate.language.backend import CompiledBackend
from tests.support.decoders import TINY
from tests.support.engines import to_bytes


@pytest.mark.parametrize("key", ["decode", "prefill_8"])
def test_attention_is_fused_and_no_step_goes_through_a_whole_cache(monkeypatch, key):
    steps, compile_fused = [], pipeline.compile_fused
    monkeypatch.setattr(
        pipeline, "compile_fused", lambda fused, *rest: steps.extend(fused.steps) or compile_fused(fused, *rest)
    )
    content = memoryview(to_bytes(replace(TINY, cache_length=1024).build()))
    CompiledBackend(content, delegate.OpenCLDelegate(device="native"), None).bind(key).run()
    assert sum(isinstance(step.core, Attention) for step in steps) == TINY.layers - (key != "decode")
    updates = [view for step in steps for view in step.writes if view.buffer.is_mutable]
    assert len(updates) == 2 * TINY.layers
    assert max(view.size for view in updates) <= 8 * TINY.key_value_heads * TINY.head_width
