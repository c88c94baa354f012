"""Real plans for every processor and system. Most cannot run here, so their libraries and assembly are read."""

import functools
import re
from dataclasses import replace

import numpy as np
import pytest

from delegate.compiler.codegen.prelude import prelude_for
from delegate.compiler.instructions import DOT_PAIRS, FACTORS, MATRIX_PRODUCT
from delegate.devices.native.libraries import Unit
from delegate.devices.native.pool import pool_units
from delegate.devices.native.processors import PROCESSORS, usable_processors
from delegate.devices.native.program import units_of
from delegate.devices.native.toolchain import build_library
from tests.compiler.compiling import compiled, device_for
from tests.compiler.networks import Layers
from tests.devices.native.building import PLATFORMS, assembly, loaded, platform_name
from tests.devices.native.library_formats import read_library
from tests.support.engines import assert_same, oracle, run, to_bytes
from tests.support.rewriting import seeded_feed

FORMATS = {"float32": (np.float32, "float32"), "int8": (np.int8, "float32"), "float16": (np.float32, "float16")}


def name_of(processor):
    return processor.name


def network(dtype):
    add = Layers(dtype)
    x = add.depthwise(add.convolve(add.input(1, 12, 12, 3), 32))
    x = add("MAX_POOL_2D", add.convolve(x, 21, (1, 1)), filter_height=2, filter_width=2)
    return add.finish(add("SOFTMAX", x) if add.is_float else x)


def plan_for(graph, processor, precision="float32"):
    return compiled(graph, replace(device_for(processor).target_for(2), precision=precision)).plan


@functools.cache
def network_plan(processor, number_format):
    dtype, precision = FORMATS[number_format]
    return plan_for(network(dtype), processor, precision)


def assert_stands_alone(content, platform, exported):
    found = read_library(content)
    assert found[:4] == (platform.system, platform.processor.architecture, exported, set())
    # macOS on Arm loads no code without a signature.
    assert found.is_signed or (found.system, found.architecture) != ("darwin", "aarch64")


@pytest.mark.parametrize("platform", PLATFORMS, ids=platform_name)
def test_the_pool_builds(platform):
    exported = set(re.findall(r"^EXPORTED \w+ \*?(\w+)\(", pool_units()[0].source, re.MULTILINE))
    assert "run" in exported
    assert_stands_alone(build_library(pool_units(), platform), platform, exported)


@pytest.mark.parametrize("number_format", FORMATS)
@pytest.mark.parametrize("platform", PLATFORMS, ids=platform_name)
def test_plans_build_from_several_units(platform, number_format, monkeypatch):
    monkeypatch.setattr("delegate.devices.native.program._LEAST_UNIT", 1)
    plan = network_plan(platform.processor, number_format)
    assert ("vload_half" in plan.source) == (number_format == "float16")
    assert_stands_alone(build_library(units_of(plan.code, 2), platform), platform, {"entry", "alone"})


@pytest.mark.parametrize("number_format", FORMATS)
@pytest.mark.parametrize("processor", usable_processors(), ids=name_of)
def test_plans_for_each_processor_that_runs_here_give_litert_answer(processor, number_format):
    graph = network(FORMATS[number_format][0])
    feed, outputs = seeded_feed(graph), [np.empty(x.shape, x.type.dtype) for x in graph.outputs]
    device_for(processor).load(network_plan(processor, number_format)).bind(feed, outputs)()
    expected = run(oracle(to_bytes(graph)), feed)
    if number_format == "float16":
        # Three layers round their weights and results to 11 bits, and softmax turns that into a relative error.
        np.testing.assert_allclose(outputs[0], expected[0], rtol=2e-2)
    else:
        assert_same(outputs, expected)


@pytest.mark.parametrize("processor", usable_processors(), ids=name_of)
def test_dot_products_are_exact_at_the_limits_of_their_factors(processor):
    lanes, random = processor.lanes, np.random.default_rng(0)
    plain = FACTORS.keys() - {MATRIX_PRODUCT, DOT_PAIRS}  # These two need their own packing of the weights.
    for instruction in (each for each in processor.instructions if each.function in plain):
        sums = random.integers(-(2**31), 2**31, (500, lanes), np.int32)
        left, right = (
            random.choice(
                np.array([np.iinfo(dtype).min, np.iinfo(dtype).max, 1, 77], dtype), (500, lanes, 4 // dtype.itemsize)
            )
            for dtype in FACTORS[instruction.function]
        )
        left = np.repeat(left[:, :1], lanes, axis=1)  # As in a GEMM.
        expected = sums + (left.astype(np.int32) * right).sum(-1, np.int32)
        source = f"""EXPORTED void dot(__global int *sums, __global int *left, __global int *right) {{
          for (int at = 0; at < {len(sums)}; at++) vstore{lanes}({instruction.function}{lanes}(
              vload{lanes}(at, sums), vload{lanes}(at, left), vload{lanes}(at, right)), at, sums);
        }}"""
        library = loaded([Unit("cl", prelude_for(source, [instruction]) + source)], processor)
        library.dot(sums.ctypes, left.ctypes, right.ctypes)
        np.testing.assert_array_equal(sums, expected)


# The instruction at the heart of a float product, of an int8 product, and of an int8 depthwise layer.
MULTIPLY_ADDS = {
    "x86-64-v4-vbmi": (r"vfmadd.*zmm", r"vpdpbusd.*zmm", r"vpdpbusd.*zmm"),
    "x86-64-v4-vnni": (r"vfmadd.*zmm", r"vpdpbusd.*zmm", r"vpdpbusd.*zmm"),
    "x86-64-v4": (r"vfmadd.*zmm", r"vpmaddubsw.*zmm", r"vpmaddwd.*zmm"),
    "x86-64-v3-vnni": (r"vfmadd.*ymm", r"\{vex\}\s+vpdpbusd.*ymm", r"\{vex\}\s+vpdpbusd.*ymm"),
    "x86-64-v3": (r"vfmadd.*ymm", r"vpmaddubsw.*ymm", r"vpmaddwd.*ymm"),
    "x86-64-v2": ("mulps", "pmaddwd", "pmaddwd"),
    "armv8-i8mm": (r"fmla.*\.s\[", "smmla", "smlal"),
    "armv8-dotprod": (r"fmla.*\.s\[", r"sdot.*\.4b\[", "smlal"),
    "armv8": (r"fmla.*\.s\[", "sadalp", "smlal"),
}
INNERMOST_LOOP = re.compile(r"^(\.LBB\w+):.*\n((?:(?!\.LBB).*\n)*?)\t(?:j\w+|b\.\w+|cbnz)\t(?:\w+, )?\1$", re.MULTILINE)


@pytest.mark.parametrize("layer", range(3), ids=["float", "int8", "int8-depthwise"])
@pytest.mark.parametrize("processor", PROCESSORS, ids=name_of)
def test_hot_loops_use_the_processors_instructions_and_spill_nothing(processor, layer):
    add, instruction = Layers(np.int8 if layer else np.float32), re.compile(MULTIPLY_ADDS[processor.name][layer])
    x = add.input(1, 28, 28, 192)
    graph = add.finish(add.depthwise(x) if layer == 2 else add.convolve(x, 96, (1, 1)))
    (unit,) = units_of(plan_for(graph, processor).code, 1)
    loops = [body for _, body in INNERMOST_LOOP.findall(assembly(unit, processor))]
    hottest = max(loops, key=lambda body: len(instruction.findall(body)))
    # Products of pairs keep a mask and a vector of ones in registers too.
    assert len(instruction.findall(hottest)) >= (10 if "vpmaddubsw" in instruction.pattern else 12)
    assert not re.findall("Spill|Reload", hottest)
