import ctypes
import functools
import itertools
import re
from fractions import Fraction

import numpy as np
import pytest

from delegate.devices.native.builtins import header_for
from delegate.devices.native.libraries import Unit
from delegate.devices.native.processors import architecture, usable_processors
from delegate.devices.native.toolchain import build_library
from tests.devices.native.building import PLATFORMS, loaded, platform_name
from tests.devices.native.library_formats import read_library

IS_X86 = architecture() == "x86_64"
# The oldest x86 has neither fused multiply-adds nor conversions of halves, so it takes the other side of each `#if`.
PROCESSORS = usable_processors()[:1] + usable_processors()[1:][-1:]
WIDTHS = ["", "2", "4", "8", "16"]
TYPES = {"char": "i1", "uchar": "u1", "short": "i2", "ushort": "u2", "int": "i4", "uint": "u4", "long": "i8"}
TYPES |= {"ulong": "u8", "float": "f4"}

EXACT = {"fabs": np.fabs, "floor": np.floor, "ceil": np.ceil, "trunc": np.trunc, "rint": np.rint, "sqrt": np.sqrt}
EXACT |= {"copysign": np.copysign, "fmod": np.fmod, "fmax": np.fmax, "fmin": np.fmin}
ROUNDED = {"log": np.log, "log1p": np.log1p, "expm1": np.expm1, "sin": np.sin, "cos": np.cos}
ROUNDED |= {"pow": np.power, "atan2": np.arctan2}
CONVERSIONS = [("float", kind) for kind in TYPES] + [("int", "uchar"), ("char", "int"), ("ulong", "float")]

# Each case has a result's type, its operands' type, and a statement. `#` stands for the width.
CASES = {
    name: ("float", "float", f"out[at] = {name}({', '.join(['x[at]', 'y[at]'][: function.nin])})")
    for name, function in (EXACT | ROUNDED).items()
}
CASES |= {f"{old}_{new}": (new, old, f"out[at] = convert_{new}#(x[at])") for old, new in CONVERSIONS}
CASES |= {
    "fma": ("float", "float", "out[at] = fma(x[at], y[at], z[at])"),
    "clamp": ("int", "int", "out[at] = min(max(x[at], y[at]), 5)"),
    "any": ("int", "int", "out[at] = any(x[at])"),
    "all": ("int", "int", "out[at] = all(x[at])"),
    "folded": ("int", "float", "out[at] = convert_int#((float#)(NAN)) | convert_int#((float#)(1e20f))"),
    "load_half": ("float", "ushort", "out[at] = vload_half#(at, (__global const half *)x)"),
    "store_half": ("ushort", "float", "vstore_half#(x[at], at, (__global half *)out)"),
}
OTHERS = """
EXPORTED void moved(__global short *out, __global const short *x) {
  short private_copy[8];
  vstore8(vload8(1, x + 1), 0, private_copy);
  vstore4(vload4(1, private_copy), 2, out + 1);
  vstorea_half4(vloada_half4(1, (__global const half *)x), 1, (__global half *)out);
}
EXPORTED void library_calls(__global uchar *restrict out, __global const uchar *restrict x, long size) {
  for (long at = 0; at < size; at++) out[at] = x[at];
  for (long at = 0; at < size; at++) out[size + at] = 7;
  for (long at = 0; at < size; at++) out[2 * size + at] = 0;
  volatile float large_frame[5000];
  large_frame[size] = 0;
}
EXPORTED void shift_up(__global uchar *x, long size) { for (long at = size; at > 0; at--) x[at] = x[at - 1]; }
EXPORTED void fill(__global float *x, long size) { for (long at = 0; at < size; at++) x[at] = 1.5f; }
"""

pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")


def program(widths):
    return OTHERS + "".join(
        f"EXPORTED void {name}_{width}(__global {result}# *out, __global const {kind}# *x,"
        f" __global const {kind}# *y, __global const {kind}# *z, long count) {{"
        f' _Pragma("nounroll") for (long at = 0; at < count; at++)'
        f" {statement}; }}\n".replace("#", width)
        for name, (result, kind, statement) in CASES.items()
        for width in widths
    )


@functools.cache
def library(processor):
    return loaded([Unit("cl", program(WIDTHS))], processor)


def aligned(values, dtype):
    """A copy that fills whole vectors of any width, by starting over."""
    values = np.resize(np.asarray(values, dtype), -(-len(values) // 16) * 16)
    room = np.empty(values.nbytes + 128, np.uint8)
    copy = room[-room.ctypes.data % 128 :][: values.nbytes].view(dtype)
    copy[:] = values
    return copy


def results(name, *operands):
    """The number of lanes and the result, for each processor and width."""
    result, kind, _ = CASES[name]
    arrays = [aligned(operand, TYPES[kind]) for operand in (operands * 3)[:3]]
    for processor, width in itertools.product(PROCESSORS, WIDTHS):
        out, lanes = aligned(np.ones(len(operands[0])), TYPES[result]), int(width or 1)
        function = getattr(library(processor), f"{name}_{width}")
        function(*(array.ctypes for array in (out, *arrays)), ctypes.c_long(len(out) // lanes))
        yield lanes, out[: len(operands[0])]


def assert_same(actual, expected):
    np.testing.assert_array_equal(actual, expected)
    np.testing.assert_array_equal(np.signbit(actual) & (actual == actual), np.signbit(expected) & (actual == actual))


def floats(count):
    """Operands: all combinations of special values, then any bits, then ordinary sizes."""
    sizes = [0, 1e-45, 1e-39, 2**-126, 1e-8, 0.5, 1 - 2**-24, 1, 1 + 2**-23, 1.5, 2, 2.5, 3, np.pi / 2, np.pi, 17.5]
    sizes += [88.72283, 88.72284, 2**17, 2**17 + 1, 2**23 + 1, 2**24, 2**31, 3.4028235e38, np.inf, np.nan]
    sizes += [252.89821, 52516.434, 16367173 * 2.0**72]  # Very near to multiples of pi/2.
    special = np.array(list(itertools.product(sizes + [-float(size) for size in sizes], repeat=count)), "f4").T
    random = np.random.default_rng(0)
    # Adding zero makes signalling NaNs quiet, since C leaves their meaning open.
    anything = random.integers(0, 2**32, (count, 20_000), "u4").view("f4") + np.float32(0)
    ordinary = random.normal(size=(count, 20_000)) * random.choice([0.3, 1, 30], (count, 20_000))
    return np.concatenate([special, anything, ordinary, np.round(ordinary[:, :2000])], axis=1, dtype="f4")


@pytest.mark.parametrize("name", EXACT)
def test_exact_functions(name):
    operands = floats(EXACT[name].nin)
    # Either zero is the greater of two.
    check = np.testing.assert_array_equal if name in ("fmax", "fmin") else assert_same
    for _, actual in results(name, *operands):
        check(actual, EXACT[name](*operands.astype("f8")).astype("f4"))


@pytest.mark.parametrize("name", ROUNDED)
def test_transcendental_functions_are_within_two_units_of_the_last_place(name):
    operands = floats(ROUNDED[name].nin)
    precise = ROUNDED[name](*operands.astype("f8"))
    rounded = precise.astype("f4")
    is_special = ~np.isfinite(rounded) | (precise == 0)
    unit = np.ldexp(1.0, np.maximum(np.frexp(precise)[1] - 24, -149))
    for _, actual in results(name, *operands):
        assert_same(actual[is_special], rounded[is_special])
        assert (abs(actual - precise) / unit)[~is_special].max() <= 2


def test_powers_that_a_float_holds_are_exact():
    cases = [(x, y) for x in range(-40, 41) for y in range(25) if abs(x**y) <= 2**24]
    cases += [(2, y) for y in range(-149, 128)] + [(x * x, 0.5) for x in range(4096)]
    for _, actual in results("pow", *np.transpose(cases)):
        np.testing.assert_array_equal(actual, [float(x) ** y for x, y in cases])


def test_a_huge_angle_does_not_change_its_neighbours():
    angles = np.linspace(-1e5, 1e5, 4096)
    mixed = np.where(np.arange(4096) % 2, angles, 1e30)
    for (_, alone), (_, beside) in zip(results("sin", angles), results("sin", mixed), strict=True):
        assert_same(beside[1::2], alone[1::2])


def test_fma_rounds_once():
    # The product is halfway between two floats, and the addend too small to show in a double.
    for _, actual in results("fma", [4097, 4097, -4097, -4097], [4097] * 4, [1e-20, -1e-20, 1e-20, -1e-20]):
        assert actual.tolist() == [4097**2 + 1, 4097**2 - 1, 1 - 4097**2, -1 - 4097**2]
    x, y = np.random.default_rng(0).normal(size=(2, 500)).astype("f4")
    errors = [Fraction(float(a)) * Fraction(float(b)) - Fraction(float(a * b)) for a, b in zip(x, y, strict=True)]
    for _, actual in results("fma", x, y, -(x * y)):
        assert actual.tolist() == errors
    x, y, z = np.array(list(itertools.product([0.0, -0.0, 1, -1, 2.0**127, np.inf, -np.inf, np.nan], repeat=3))).T
    for _, actual in results("fma", x, y, z):
        assert_same(actual, (x * y + z).astype("f4"))


@pytest.mark.parametrize(("old", "new"), CONVERSIONS)
def test_conversions(old, new):
    if old == "float":
        values = floats(1)[0]
        if new != "float":
            limits = np.iinfo(TYPES[new])
            values = values[(values.astype("f8") > limits.min - 1) & (values.astype("f8") < limits.max + 1)]
    else:
        values = np.random.default_rng(0).integers(0, 2**64, 1000, "u8").astype(TYPES[old])
    for _, actual in results(f"{old}_{new}", values):
        assert_same(actual, values.astype(TYPES[new]))


def test_conversions_out_of_range_are_the_processors_own():
    least, most = -(2**31), 2**31 - 1
    for _, actual in results("float_int", [np.nan, 1e20, -1e20]):
        assert actual.tolist() == ([least] * 3 if IS_X86 else [0, most, least])
    # A plain cast of these constants would have the store deleted.
    for _, actual in results("folded", [0]):
        assert actual.tolist() == [least if IS_X86 else most]


def test_every_half_loads():
    halves = np.arange(2**16, dtype="u2")
    for _, actual in results("load_half", halves):
        assert_same(actual, halves.view("f2").astype("f4"))


def test_halves_round_to_nearest_even():
    halves = np.append(np.arange(0x7C00, dtype="u2").view("f2").astype("f4"), np.float32(65536))
    ties = (halves[1:] + halves[:-1]) / 2
    values = np.concatenate([halves, ties, -ties, np.nextafter(ties, 0), np.nextafter(ties, np.inf), floats(1)[0]])
    for _, actual in results("store_half", values):
        assert_same(actual.view("f2").astype("f4"), values.astype("f2").astype("f4"))


def test_integer_limits():
    x, y = np.random.default_rng(0).integers(-10, 10, (2, 100))
    for _, actual in results("clamp", x, y):
        np.testing.assert_array_equal(actual, np.minimum(np.maximum(x, y), 5))


@pytest.mark.parametrize("name", ["any", "all"])
def test_any_and_all_read_sign_bits(name):
    one_lane = np.eye(17, 16, dtype=bool).ravel()
    is_negative = np.concatenate([one_lane, ~one_lane])
    for lanes, actual in results(name, np.where(is_negative, -(2**31), 2**31 - 1)):
        np.testing.assert_array_equal(actual[::lanes], getattr(np, name)(is_negative.reshape(-1, lanes), axis=1))


@pytest.mark.parametrize("processor", PROCESSORS, ids=lambda processor: processor.name)
def test_vector_loads_and_stores_count_offsets_in_vectors(processor):
    out, x = aligned(np.zeros(16), "i2"), aligned(np.arange(32), "i2")
    library(processor).moved(out.ctypes, x.ctypes)
    assert out.tolist() == [0, 0, 0, 0, 4, 5, 6, 7, 0, 13, 14, 15, 16, 0, 0, 0]


@pytest.mark.parametrize("size", [0, 5, 16, 53])
def test_loops_that_become_library_calls(size):
    out, x = np.ones(3 * size + 1, "u1"), np.arange(1, 100, dtype="u1")
    library(PROCESSORS[0]).library_calls(out.ctypes, x.ctypes, ctypes.c_long(size))
    assert out.tolist() == [*x[:size], *[7] * size, *[0] * size, 1]
    library(PROCESSORS[0]).shift_up(x.ctypes, ctypes.c_long(size))
    assert x.tolist() == [1, *range(1, size + 1), *range(size + 2, 100)]


@pytest.mark.parametrize("platform", PLATFORMS, ids=platform_name)
def test_no_platform_needs_a_library(platform):
    found = read_library(build_library([Unit("cl", program(["", str(platform.processor.lanes)]))], platform))
    assert "pow_" in found.exported
    assert not found.imported


def test_only_what_is_called_is_defined():
    header = header_for("float8 f(float8 x) { return log(x); }  // Not sin(x).")
    assert re.findall(r"BUILTIN (\w+) (log|log1p|sin|pow)\(", header) == [("float", "log"), ("float8", "log")]
