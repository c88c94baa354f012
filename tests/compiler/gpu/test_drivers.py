"""What each vendor's driver is given: its schedules, its build options, its probes and its dialect."""

import re
from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pyopencl as cl
import pytest

from delegate.compiler import instructions
from delegate.compiler.instructions import offered
from delegate.devices.opencl import probes
from delegate.devices.opencl.device import build_options, gpu_target
from delegate.passes import infer_shapes
from tests.compiler.compiling import CPU, compiled, opencl_device
from tests.compiler.gpu import models
from tests.compiler.gpu.targets import TARGETS, pose_as
from tests.support.comparing import compare
from tests.support.rewriting import Sketch


def reported(vendor, name, platform="rusticl", **changes):
    """As Mesa describes every GPU, unless changed."""
    fields = {"type": cl.device_type.GPU, "local_mem_type": cl.device_local_mem_type.GLOBAL, "single_fp_config": 6}
    fields |= {"max_compute_units": 96, "max_work_group_size": 1024, "max_work_item_sizes": [1024] * 3}
    fields |= {"local_mem_size": 32768, "version": "OpenCL 3.0 "}
    return SimpleNamespace(vendor=vendor, name=name, platform=SimpleNamespace(name=platform), **fields | changes)


@pytest.mark.parametrize(
    ("device", "has_local_memory"),
    [
        (reported("AMD", "AMD Radeon RX 7900 XTX (radeonsi, navi31, ACO)"), True),
        (reported("Intel", "Mesa Intel(R) Arc(tm) A770 Graphics (DG2)"), True),
        (reported("Qualcomm", "FD660"), True),
        (reported("Mesa", "Apple M1 (G13G B1)"), True),
        (reported("Arm", "Mali-G610 (Panfrost)"), False),
        (reported("ARM", "Mali-G78 r1p1", "ARM Platform", local_mem_type=cl.device_local_mem_type.LOCAL), False),
        (reported("Broadcom", "V3D 7.1"), False),
        (reported("Imagination", "PowerVR", "PowerVR", local_mem_type=cl.device_local_mem_type.LOCAL), True),
    ],
    ids=lambda x: getattr(x, "name", ""),
)
def test_the_vendor_decides_whether_local_memory_is_used(device, has_local_memory):
    assert gpu_target(device).has_local_memory == has_local_memory


@pytest.mark.parametrize(
    ("device", "delays_loads", "spills_early"),
    [
        (reported("NVIDIA Corporation", "H100"), True, False),
        (reported("AMD", "Radeon RX 7900 XTX"), False, False),
        (reported("Intel", "Arc A770"), False, True),
        (reported("Qualcomm", "FD660"), False, True),
        (reported("Intel", "Xeon", type=cl.device_type.CPU), False, False),
    ],
    ids=lambda x: getattr(x, "name", ""),
)
def test_the_vendor_decides_how_loops_are_written(device, delays_loads, spills_early):
    target = gpu_target(device)
    assert (target.delays_loads, target.spills_early) == (delays_loads, spills_early)


@pytest.mark.parametrize(("depth", "is_used"), [(65792, True), (65796, False)])
def test_a_saturating_dot_product_takes_only_sums_that_cannot_overflow(depth, is_used):
    target = replace(TARGETS["integrated"], instructions=(instructions.KHRONOS_DOT,), launch_rounds=10**6)
    infer_shapes(graph := models.products([(4, depth, 4)], np.int8))
    assert ("dot_acc_sat" in compiled(graph, target).plan.source) == is_used


def test_intels_vector_engines_are_counted_in_cores():
    assert gpu_target(reported("Intel", "Arc A770", "Intel(R) OpenCL Graphics", max_compute_units=512)).workers == 32


def test_options_follow_what_the_device_has():
    old, rounding = reported("Apple", "M1", version="OpenCL 1.2 "), cl.device_fp_config.CORRECTLY_ROUNDED_DIVIDE_SQRT
    assert (build_options(old), gpu_target(old).rounds_correctly) == (["-w"], False)
    new = reported("NVIDIA", "H100", version="OpenCL 3.0 CUDA", single_fp_config=rounding)
    assert build_options(new) == ["-w", "-cl-fp32-correctly-rounded-divide-sqrt", "-cl-std=CL3.0"]
    assert gpu_target(new).rounds_correctly


@pytest.mark.parametrize(
    ("platform", "extensions", "expected"),
    [
        ("NVIDIA CUDA", "cl_khr_fp64", [instructions.PTX_DP4A]),
        ("AMD Accelerated Parallel Processing", "", [instructions.AMD_SUDOT4, instructions.AMD_SDOT4]),
        ("ARM Platform", "cl_khr_fp16 cl_arm_integer_dot_product_int8 ", [instructions.ARM_DOT]),
        ("rusticl", "cl_khr_integer_dot_product", [instructions.KHRONOS_DOT]),
        ("rusticl", "cl_khr_fp16", []),
    ],
)
def test_a_driver_is_offered_only_its_own_instructions(platform, extensions, expected):
    assert offered("gpu", platform, extensions) == expected


def test_mesa_as_a_cpu_is_offered_nothing_of_clangs():
    assert offered("cpu", "rusticl", "cl_khr_integer_dot_product") == []


_SIGNED = "int4 p = convert_int4(as_char4(x)) * convert_int4(as_char4(y)); return sum + p.x + p.y + p.z + p.w;"
_BUILT_INS = f"""static inline int signed_dot(int x, int y, int sum) {{ {_SIGNED} }}
#define __builtin_amdgcn_sudot4(x_signed, x, y_signed, y, sum, clamps) signed_dot(x, y, sum)
#define __builtin_amdgcn_sdot4(x, y, sum, clamps) signed_dot(x, y, sum)
#define arm_dot_acc(x, y, sum) signed_dot(as_int(x), as_int(y), sum)
#define arm_dot(x, y) signed_dot(as_int(x), as_int(y), 0)
"""


def emulated(instruction):
    return instruction._replace(template=_BUILT_INS + instruction.template)


@pytest.mark.parametrize("name", ["AMD_SUDOT4", "AMD_SDOT4", "ARM_DOT_ACC", "ARM_DOT"])
def test_the_probe_takes_the_first_candidate_that_builds_and_is_exact(name, monkeypatch):
    right = emulated(getattr(instructions, name))
    wrong = right._replace(template=right.template.replace("as_char4(y)); return", "as_uchar4(y)); return"))
    broken = right._replace(template="not OpenCL")
    monkeypatch.setattr(probes, "offered", lambda *_: [broken, wrong, right])
    assert probes.working_instructions(opencl_device(), "gpu", 4) == (right,)


@pytest.mark.parametrize("name", ["nvidia", "mali"])
def test_layers_are_right_with_a_signed_dot_product(name, monkeypatch):
    pose_as(monkeypatch, replace(TARGETS[name], instructions=(emulated(instructions.ARM_DOT_ACC),)))
    compare(models.block(np.int8), "gpu-schedules")


def transposition():
    sketch = Sketch()
    return sketch.finish(sketch("TRANSPOSE", sketch.input(33, 35), [1, 0]))


@pytest.mark.parametrize("target", [CPU, TARGETS["mali"], TARGETS["nvidia"]], ids=["cpu", "mali", "nvidia"])
def test_a_driver_gets_plain_opencl(target):
    for graph in (models.block(), models.block(np.int8), transposition(), models.products([(20, 1024, 1024)])):
        infer_shapes(graph)
        assert not re.findall(r"__builtin\w+|aligned\(1\)", compiled(graph, target).plan.source)
